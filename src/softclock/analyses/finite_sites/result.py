"""Interval widths against sequence length (dos Reis & Yang 2013, figures 6, 9 and 10)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from softclock.analyses.uncertainty.result import Uncertainty
from softclock.arrays import Floats, Ints
from softclock.config.analysis import Analysis
from softclock.config.units import shown, unit_name
from softclock.formats.findings import counted
from softclock.formats.table import format_screen, printable
from softclock.runs.result import Table, left_out, table_of
from softclock.runs.width_fit import fit_widths
from softclock.runs.widths import Intervals

_MISFIT = 0.1  # of w^2 - w_inf^2: the law holds only as n grows, so no point may outweigh the others without end
_SCREEN_LENGTHS = 7
BELOW, BEYOND, NEVER = "below the shortest length", "extrapolated", "never"


class Replicates(NamedTuple):
    lengths: Ints
    intervals: Intervals  # each field is length x replicate x node
    n_gave_up: int = 0

    def average(self, values: Floats, own_error: Floats) -> tuple[Floats, Floats]:
        """Over the replicates, with its standard error. A few may agree by chance, but `own_error` is the least."""
        count = values.shape[1]
        variance = np.maximum(values.var(axis=1, ddof=min(count - 1, 1)), (own_error**2).mean(axis=1))
        return values.mean(axis=1), np.sqrt(variance / count)

    @property
    def widths(self) -> tuple[Floats, Floats]:
        return self.average(self.intervals.width, self.intervals.width_error)

    @property
    def squared_widths(self) -> tuple[Floats, Floats]:
        return self.average(self.intervals.width**2, 2 * self.intervals.width * self.intervals.width_error)


class Approach(NamedTuple):
    """w^2 - w_inf^2 = c / (n + n0), the paper's equation 1, in which the priors are worth n0 sites. By node."""

    c: Floats
    n0: Floats
    c_error: Floats

    @classmethod
    def fitted(cls, lengths: Ints, excess: Floats, error: Floats) -> "Approach":
        """By weighted least squares; `excess` and `error` are length x node."""
        weights = 1 / (error**2 + (_MISFIT * excess) ** 2 + 1e-300)
        offsets = np.array([0, *np.geomspace(lengths.min() / 100, lengths.max(), 200)])
        shapes = 1 / (lengths + offsets[:, None])
        products, norms = shapes @ (weights * excess), shapes**2 @ weights
        best = (products.clip(0) ** 2 / norms).argmax(axis=0), np.arange(excess.shape[1])
        return cls((products / norms)[best].clip(0), offsets[best[0]], norms[best] ** -0.5)

    def excess(self, lengths: ArrayLike) -> Floats:
        return self.c / (np.asarray(lengths, dtype=float)[:, None] + self.n0)


@dataclass(frozen=True, eq=False, repr=False)
class FiniteSites:
    whole: Uncertainty  # of all the sites
    n_sites: int
    replicates: Replicates
    target: float  # the u_S to be reached

    @property
    def analysis(self) -> Analysis:
        return self.whole.analysis

    @property
    def n_replicates(self) -> int:
        return self.replicates.intervals.mean.shape[1]

    @property
    def lengths(self) -> Ints:
        """The last is the whole alignment's."""
        return np.append(self.replicates.lengths, self.n_sites)

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """Length x node, averaged over the replicates; in Ma where the time unit is known."""
        unit, replicates = float(shown(1, self.analysis.time_scale)), self.replicates
        whole, ages = self.whole.table, self.whole.posterior.ages
        curves = {
            name: np.vstack([unit * getattr(replicates.intervals, name).mean(axis=1), ages[name]])
            for name in ("mean", "lower", "upper")
        }
        for name, values in zip(("w", "w_error"), replicates.widths, strict=True):
            curves[name] = np.vstack([unit * values, whole[name]])
        squares, errors = replicates.squared_widths
        squares = np.vstack([unit**2 * squares, whole["w"] ** 2])
        errors = np.vstack([unit**2 * errors, 2 * whole["w"] * whole["w_error"]])
        curves["excess"] = squares - whole["w_inf"] ** 2
        curves["excess_error"] = np.hypot(errors, 2 * whole["w_inf"] * whole["w_inf_error"])
        curves["u_S"] = (curves["excess"] / squares).clip(0)
        return curves

    @cached_property
    def table(self) -> Table:
        """A row for each length and node. `excess` is the mean of w^2, less w_inf^2."""
        whole, count = self.whole.table, self.n_replicates
        columns: dict[str, ArrayLike] = {
            "sites": np.repeat(self.lengths, len(whole)),
            "replicates": np.repeat([count] * len(self.replicates.lengths) + [1], len(whole)),
            **{name: np.tile(whole[name], len(self.lengths)) for name in ("node", "name")},
            **{name: values.ravel() for name, values in self.curves.items()},
            **{name: np.tile(whole[name], len(self.lengths)) for name in ("w_inf", "unit")},
        }
        return table_of(columns)

    @cached_property
    def slopes(self) -> Table:
        """Of the infinite-sites plot, at each length and then in the limit."""
        fits = list(map(fit_widths, self.curves["mean"], self.curves["w"]))
        fits.append(fit_widths(self.whole.table["mean"], self.whole.table["w_inf"]))
        slope, r_squared = np.array(fits).T
        return table_of({"sites": [*self.lengths, math.inf], "slope": slope, "r_squared": r_squared})

    @cached_property
    def approach(self) -> Approach:
        return Approach.fitted(self.lengths, self.curves["excess"], self.curves["excess_error"])

    @cached_property
    def needed(self) -> Table:
        """For each node, the sites at which u_S falls to `target`; NaN where it does so below the lengths tried."""
        whole, (c, n0, c_error) = self.whole.table, self.approach
        with np.errstate(divide="ignore", invalid="ignore"):
            per_unit = (1 - self.target) / self.target / whole["w_inf"] ** 2
            sites = c * per_unit - n0
            error = per_unit * np.hypot(c_error, 2 * c * whole["w_inf_error"] / whole["w_inf"])
        cases = [whole["w_inf"] == 0, ~(sites > self.lengths[0]), sites > self.n_sites]
        columns: dict[str, ArrayLike] = {
            **{name: whole[name] for name in ("node", "name", "w_inf")},
            "c": c,
            "n0": n0,
            "target_u_S": np.full(len(whole), self.target),
            "sites_needed": np.select(cases[:2], [math.inf, math.nan], sites.round()),
            "sites_error": np.where(cases[0] | cases[1], math.nan, error.round()),
            "note": np.select(cases, [NEVER, BELOW, BEYOND], ""),
        }
        return table_of(columns)

    def needed_texts(self) -> list[str]:
        """To two digits, which is as much as is known."""
        return [
            {NEVER: NEVER, BELOW: f"under {self.lengths[0]:,}"}.get(note) or _rough(sites)
            for sites, note in self.needed[["sites_needed", "note"]].tolist()
        ]

    @property
    def advice(self) -> str:
        if self.whole.limit is None:
            return self.whole.advice
        sites, total = np.nan_to_num(self.needed["sites_needed"]), f"{self.n_sites:,}"
        goal, n_short = f"u_S = {self.target:g}", int((sites > self.n_sites).sum())
        slowest = f"about {_rough(sites.max())} sites, for {printable(str(self.needed['name'][sites.argmax()]))}"
        if not sites.any():
            text = f"Every node reaches {goal} with under {self.lengths[0]:,} sites."
        elif not n_short:
            text = f"With its {total} sites, the alignment has reached {goal} at every node; it takes {slowest}."
        else:
            text = (
                f"With {total} sites, {counted(n_short, 'node is', 'nodes are')} short of {goal}. To reach it "
                f"everywhere takes {slowest}; that is an extrapolation."
            )
        if self.analysis.model.lineage_variances:
            text += (
                " These are longer sequences of the same loci; `softclock uncertainty` says what more loci would do."
            )
        elif self.analysis.model.clock.relaxed:
            text += " These are longer sequences of the same loci; more loci would lower the limit itself."
        return text

    @property
    def converged(self) -> bool:
        return self.whole.converged and not self.replicates.n_gave_up

    @property
    def trusted(self) -> bool:
        return self.converged and self.whole.trusted

    @property
    def verdict(self) -> str:
        failed = self.replicates.n_gave_up
        own = f"NOT CONVERGED. --ess gave up in {failed} of them." if failed else "Each reached its effective size."
        return f"{self.whole.verdict}\nThe replicates: {own}"

    @property
    def exit_status(self) -> int:
        return 3 if self.replicates.n_gave_up else self.whole.exit_status

    def __repr__(self) -> str:
        return f"<FiniteSites {self.analysis.name}: {len(self.lengths)} lengths>"

    def __str__(self) -> str:
        whole, nodes = self.whole.table, self.whole.posterior.notable_rows(28)
        at = np.unique(np.linspace(0, len(self.lengths) - 1, _SCREEN_LENGTHS).round().astype(int))
        needed, widths = self.needed_texts(), np.vstack([self.curves["w"][at], whole["w_inf"]])
        rows = [[whole["node"][node], name, *widths[:, node], needed[node]] for node, name in nodes.items()]
        rows.append(["slope", "", *self.slopes["slope"][[*at, -1]], ""])
        lengths = [f"{length:,}" for length in self.lengths[at]]
        table = format_screen(["node", "clade", *lengths, "infinite", f"for u_S = {self.target:g}"], rows, digits=3)
        title = (
            f"Width of the 95% interval ({unit_name(self.analysis.time_scale)}) by number of sites, averaged over "
            f"{counted(self.n_replicates, 'replicate')}"
        )
        closing = [*left_out(len(nodes), len(whole), "finite_sites.tsv"), "", self.advice, "", self.verdict]
        return "\n".join([title, table, *closing])


def _rough(sites: float) -> str:
    return f"{float(f'{sites:.2g}'):,.0f}"
