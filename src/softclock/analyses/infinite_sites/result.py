"""The posterior's limit for infinitely long sequences, summarised."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.units import unit_name
from softclock.formats.table import format_screen
from softclock.model.parameters import age_column
from softclock.runs.result import STATISTICS, Result, Table, left_out, table_of
from softclock.runs.verdict import Verdict
from softclock.sampling.draws import Draws

NOT_THE_POSTERIOR = "These ages are the limit for infinitely long sequences, not the posterior for the data at hand."
_N_QUANTILES = 2000


class RootAge(NamedTuple):
    """A distribution on a grid of cells."""

    edges: Floats
    masses: Floats

    @property
    def middles(self) -> Floats:
        return np.sqrt(self.edges[1:] * self.edges[:-1])

    @property
    def density(self) -> Floats:
        return self.masses / np.diff(self.edges)

    @property
    def width(self) -> float:
        return float(np.ptp(self.quantile([0.025, 0.975])))

    def quantile(self, probability: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(probability, float), np.append(0, self.masses.cumsum()), self.edges))

    def reciprocal(self) -> "RootAge":
        return RootAge(1 / self.edges[::-1], self.masses[::-1])

    def statistics(self) -> Floats:
        """The `STATISTICS`."""
        starts = np.linspace(1e-9, 0.05 - 1e-9, _N_QUANTILES)
        intervals = self.quantile(np.column_stack([starts, starts + 0.95]))
        shortest = intervals[np.ptp(intervals, axis=1).argmin()]
        return np.array([self.masses @ self.middles, *self.quantile([0.5, 0.025, 0.975]), *shortest])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StrictLimit(Result):
    """Every age is a multiple of the root's, and every rate of its reciprocal.

    The summaries come from quadrature. `draws` are evenly spaced quantiles in ascending order, for plots.
    """

    root_age: RootAge

    @classmethod
    def of(cls, analysis: Analysis, root_age: RootAge, ratios: Floats, roots: Floats) -> "StrictLimit":
        ages = root_age.quantile((np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES)[:, None]
        rates = [f"mu{locus + 1}" for locus in range(len(roots))] if len(roots) > 1 else ["mu"]
        columns = (*map(age_column, analysis.model.tree.internal), *rates)
        return cls(analysis, Draws(columns, np.hstack([ages * ratios, roots / ages])[None]), root_age=root_age)

    def _of_sampling(self) -> Verdict:
        return Verdict("converged", "Computed by quadrature, so there is no Monte Carlo error.", 0)

    @cached_property
    def summary(self) -> Table:
        row, n_ages = self.draws.values[0, 0], self.draws.ages.shape[2]
        ages = np.outer(self.root_age.statistics(), row[:n_ages] / row[0])
        rates = np.outer(self.root_age.reciprocal().statistics(), row[n_ages:] * row[0])
        statistics = dict(zip(STATISTICS, np.hstack([ages, rates]), strict=True))
        checks = dict.fromkeys(("ess", "ess_bulk", "ess_tail", "rhat"), np.full(len(row), np.nan))
        return table_of({"column": self.draws.columns, **statistics, **checks, **self._labels(row)})

    @property
    def relative_width(self) -> float:
        """The slope of the infinite-sites plot."""
        return self.root_age.width / float(self.summary["mean"][0])

    def __repr__(self) -> str:
        return f"<StrictLimit {self.analysis.name}>"

    def __str__(self) -> str:
        rows = []
        for row, name in self.notable_rows(48).items():
            node, mean, lower, upper = self.ages[row][["node", "mean", "lower", "upper"]].tolist()
            rows.append([node, name, mean, lower, upper, upper - lower])
        table = format_screen(["node", "clade", "mean", "2.5%", "97.5%", "width"], rows)
        lines = [f"Ages in the limit of infinitely many sites ({unit_name(self.analysis.time_scale)})", table]
        closing = f"Every interval's width is {self.relative_width:.1%} of its node's age. {self.verdict}"
        return "\n".join([*lines, *left_out(len(rows), len(self.ages), "ages.tsv"), "", closing])


@dataclass(frozen=True, eq=False, repr=False)
class RelaxedLimit(Result):
    """A sample with the branch lengths fixed."""

    @classmethod
    def of(cls, sampled: Result) -> "RelaxedLimit":
        return cls(**{field.name: getattr(sampled, field.name) for field in fields(sampled)})

    def __str__(self) -> str:
        return super().__str__().replace("\n", ", in the limit of infinitely many sites\n", 1)


Limit = StrictLimit | RelaxedLimit


class AveragedLimit(NamedTuple):
    example: Limit  # at the posterior's mean distances, or at one draw's branch lengths
    widths: Floats  # set of branch lengths x internal node

    @property
    def width(self) -> Floats:
        return np.sqrt((self.widths**2).mean(axis=0))

    @property
    def width_error(self) -> Floats:
        return (self.widths**2).std(axis=0, ddof=1) / np.sqrt(len(self.widths)) / (2 * self.width)
