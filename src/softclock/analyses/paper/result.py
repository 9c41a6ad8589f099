"""The tables of dos Reis & Yang (2013), recomputed, beside the published values."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softclock.analyses.finite_sites.result import FiniteSites, Replicates
from softclock.analyses.infinite_sites.result import StrictLimit
from softclock.analyses.paper import published
from softclock.formats.findings import counted
from softclock.formats.table import Row, format_screen
from softclock.runs.result import Table
from softclock.runs.verdict import Judged
from softclock.runs.widths import Intervals

PAIR_DIFFERENCES = 0.55  # the share of the sites at which the two sequences of figures 3 and 4 differ
PAIR_DISTANCE = -0.75 * math.log(1 - PAIR_DIFFERENCES / 0.75)
TITLES = {1: "two species", 2: "three species", 3: "nine species"}
# Agreement allows for our error, and for the published value's: its replicates, its one finite chain, and its rounding.
STANDARD_ERRORS, THEIR_CHAIN, ROUNDING = 4, 0.001, 0.0005
_COLUMNS = ("sites", "node", "statistic", "published", "ours", "error", "agrees")
_ROW = np.dtype(list(zip(_COLUMNS, (float, int, "U5", float, float, float, bool), strict=True)))


class Experiment(NamedTuple):
    prior: Replicates  # independent samples of the prior, as of no sites
    finite: Replicates
    limit: StrictLimit  # at the true distances


@dataclass(frozen=True, eq=False, repr=False)
class Paper(Judged):
    experiments: dict[int, Experiment]  # by the table's number
    # The rest is computed only for the figures.
    pair: StrictLimit | None = None  # of the two sequences of figures 3 and 4
    primates: dict[str, FiniteSites] = field(default_factory=dict)
    conflicts: dict[str, StrictLimit] = field(default_factory=dict)

    @cached_property
    def tables(self) -> dict[int, Table]:
        """By number: a row for each published value. `error` is the standard error of ours."""
        return {number: _compared(number, experiment) for number, experiment in self.experiments.items()}

    @property
    def converged(self) -> bool:
        gave_up = any(each.prior.n_gave_up + each.finite.n_gave_up for each in self.experiments.values())
        return not gave_up and not any(each.exit_status for each in self.primates.values())

    @property
    def agrees(self) -> bool:
        return all(table["agrees"].all() for table in self.tables.values())

    @property
    def verdict(self) -> str:
        agrees = np.concatenate([table["agrees"] for table in self.tables.values()])
        replicates = counted(self.experiments[1].finite.intervals.mean.shape[1], "replicate")
        text = f"With {replicates}, {agrees.sum()} of the {len(agrees)} values agree within Monte Carlo error."
        text += " The others are marked with *." * (not agrees.all())
        return text if self.converged else f"NOT CONVERGED. --ess gave up in some runs. {text}"

    def side_by_side(self, number: int) -> tuple[Row, list[Row]]:
        """A header, and two rows for each length."""
        columns = published.COLUMNS[number]
        labels = {"mean": "t{}", "lower": "2.5%", "upper": "97.5%", "width": "w{}"}
        rows: list[Row] = []
        for cells in self.tables[number].reshape(-1, len(columns)):
            sites = f"{cells['sites'][0]:,.0f}" if math.isfinite(cells["sites"][0]) else "infinite"
            rows.append([sites, "here", *(f"{cell['ours']:.3f}{'*' * (not cell['agrees'])}" for cell in cells)])
            rows.append(["", "published", *(f"{value:.3f}" for value in cells["published"])])
        return ["sites", "", *(labels[statistic].format(node) for statistic, node in columns)], rows

    def __repr__(self) -> str:
        return f"<Paper: {self.verdict}>"

    def __str__(self) -> str:
        tables = [f"Table {number}: {TITLES[number]}\n{format_screen(*self.side_by_side(number))}" for number in TITLES]
        return "\n\n".join([*tables, self.verdict])


def _compared(number: int, experiment: Experiment) -> Table:
    limit = experiment.limit.ages
    exact = Intervals(limit["mean"], limit["lower"], limit["upper"], np.zeros(len(limit)))
    samples = [
        Intervals(*(values[at] for values in part.intervals))
        for part in experiment[:2]
        for at in range(len(part.lengths))
    ]
    samples.append(Intervals(*np.array(exact)[:, None]))
    rows = []
    for (sites, values), sample in zip(published.TABLES[number].items(), samples, strict=True):
        for (statistic, node), theirs in zip(published.COLUMNS[number], values, strict=True):
            found = getattr(sample, statistic)[:, node - 1]
            # A few replicates may agree by chance; a width's own error is about the least that any of these has.
            least = sample.width_error[:, node - 1].mean() / (4 if statistic == "mean" else 2)
            spread = max(found.std(ddof=min(len(found) - 1, 1)), least)
            error = spread / math.sqrt(len(found))
            their_errors = spread / math.sqrt(published.REPLICATES), THEIR_CHAIN * sample.width[:, node - 1].mean()
            agrees = abs(found.mean() - theirs) <= STANDARD_ERRORS * math.hypot(error, *their_errors) + ROUNDING
            rows.append((sites, node, statistic, theirs, found.mean(), error, agrees))
    return np.array(rows, _ROW)
