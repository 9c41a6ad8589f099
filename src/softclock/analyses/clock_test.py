"""The likelihood-ratio test of the strict clock (Felsenstein 1981), for each locus and for all together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import chdtrc

from softclock.analyses.run.root_check import RootedLengths, own_dates
from softclock.analyses.writing import destination_of
from softclock.arrays import Floats
from softclock.config.data import DUMMY_SITES, species_with_data
from softclock.config.load import Needs, load_with
from softclock.errors import InputError
from softclock.formats.findings import listing
from softclock.formats.newick import format_newick
from softclock.formats.table import Row, format_screen, format_tsv
from softclock.likelihood.clock_fit import fit_clock
from softclock.likelihood.fit import Estimate, fit_branches
from softclock.model.loci import Alignment, Locus
from softclock.model.substitution import Substitution, describe
from softclock.model.tree import Tree
from softclock.parallel import Executor
from softclock.runs.destination import Destination

LEVEL = 0.05
SMALL_SPREAD = 0.05  # of root-to-tip distances
_MOST_DRAWN_LOCI, _MOST_DRAWN_TIPS = 12, 1000


@dataclass(frozen=True, eq=False)
class LocusTest:
    tree: Tree
    lengths: Floats  # above each node, without a clock
    free: Estimate
    clock: Estimate
    freedom: int  # 0 where the locus has too few species to be tested
    spread: float  # how far root-to-tip distances stray from the clock: their standard deviation over their mean

    @property
    def statistic(self) -> float:
        return max(2 * (self.free.log_likelihood - self.clock.log_likelihood), 0.0) if self.freedom else 0.0

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, self.statistic)) if self.freedom else np.nan


@dataclass(frozen=True, eq=False)
class ClockTest:
    control: str
    model_name: str
    loci: tuple[LocusTest, ...]
    folder: Path | None = None

    @property
    def statistic(self) -> float:
        return sum(locus.statistic for locus in self.loci)

    @property
    def freedom(self) -> int:
        return sum(locus.freedom for locus in self.loci)

    @property
    def p_value(self) -> float:
        """Of a clock in every locus, each with its own rate and its own ages."""
        return float(chdtrc(self.freedom, self.statistic))

    @property
    def rejecting_loci(self) -> list[int]:
        """Numbered from 1; with Bonferroni's correction."""
        n_tests = sum(locus.freedom > 0 for locus in self.loci)
        return [number for number, locus in enumerate(self.loci, 1) if locus.p_value < LEVEL / n_tests]

    @property
    def rejected(self) -> bool:
        return self.p_value < LEVEL

    @property
    def advice(self) -> str:
        shown = f"p = {self.p_value:.2g}" if self.p_value > 1e-300 else "p < 1e-300"
        culprits = self.rejecting_loci if len(self.loci) > 1 else []
        alone = f"{'locus' if len(culprits) == 1 else 'loci'} {listing(culprits)}"
        compare = f"softclock compare {self.control} --vary clock="
        if not self.rejected and not culprits:
            return (
                f"The strict clock is not rejected ({shown}), so clock = 1 is a fair choice. Short or very similar "
                f"sequences hide rate variation; `{compare}1,mixed` shows whether it would matter."
            )
        if not self.rejected:
            return (
                f"The strict clock is not rejected over all loci ({shown}), but it is in {alone}. "
                "Check those data, or use clock = mixed."
            )
        verdict = f"The strict clock is rejected ({shown})" + (f", also in {alone} alone" if culprits else "")
        spread = max(locus.spread for locus in self.loci if locus.freedom)
        if spread < SMALL_SPREAD:
            return (
                f"{verdict}, though root-to-tip distances vary by only {spread:.1%}: long alignments detect even "
                f"slight departures. clock = mixed is safe; `{compare}1,mixed` shows whether the dates differ."
            )
        return (
            f"{verdict}. Use a relaxed clock. clock = mixed estimates how far rates are independent (clock = 2) or "
            f"correlated (clock = 3); `{compare}mixed,2,3` shows whether the dates differ."
        )

    def table(self) -> tuple[Row, list[Row]]:
        """A header, a row for each locus, and one for all."""
        header = ["locus", "species", "lnL_free", "lnL_clock", "statistic", "df", "p", "spread"]
        logs = np.array([[locus.free.log_likelihood, locus.clock.log_likelihood] for locus in self.loci])
        rows: list[Row] = [
            [number, locus.tree.n_tips, *pair, locus.statistic, locus.freedom, locus.p_value, locus.spread]
            for number, (locus, pair) in enumerate(zip(self.loci, logs, strict=True), 1)
        ]
        if len(rows) > 1:
            rows.append(["all", None, *logs.sum(axis=0), self.statistic, self.freedom, self.p_value, None])
        return header, rows

    def __str__(self) -> str:
        title = f"Likelihood-ratio test of the strict clock, under {self.model_name}:"
        written = [f"Results are in {self.folder}"] if self.folder else []
        return "\n\n".join([title, format_screen(*self.table()), self.advice, *written])


def clock_test(
    path: str | Path,
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> ClockTest:
    """Fit each locus's alignment with and without a clock. Calibrations and priors play no part."""
    analysis = load_with(path, overrides | {"usedata": 1}, needs=Needs.DATA)
    analysis.announce()
    model = analysis.model
    if all(isinstance(locus.data, Alignment) and locus.data.n_sites <= DUMMY_SITES for locus in model.loci):
        raise InputError(
            f"{path}: the test needs the real alignment, of over {DUMMY_SITES} sites; name it with seqfile"
        )
    if not any(_freedom(model.constraints.tip_ages, locus) for locus in model.loci):
        raise InputError(f"{path}: no locus can test the clock; that takes three species, or four with dated tips")
    with destination_of(analysis, write, out) as destination:
        with Executor(threads, scheduler, n_tasks=len(model.loci)) as executor:
            tests = tuple(executor.map(_test_locus, model.loci, model.substitution, model.constraints.tip_ages))
        has_sequences = any(isinstance(locus.data, Alignment) for locus in model.loci)
        model_name = describe(model.substitution) if model.substitution and has_sequences else "Brownian motion"
        result = ClockTest(str(path), model_name, tests)
        if not destination:
            return result
        destination.write("clock_test.tsv", format_tsv(*result.table(), digits=10))
        trees = (format_newick(test.tree, test.lengths, number_format=".8g") + "\n" for test in tests)
        destination.write("unconstrained_trees.nwk", "".join(trees))
        if report:
            _write_page(result, destination)
        return replace(result, folder=destination.folder)


def _freedom(tip_ages: Floats | None, locus: Locus) -> int:
    """2s - 3 branches against s - 1 heights, and a rate if the tips are dated."""
    return max(len(species_with_data(locus)) - 2 - (own_dates(locus, tip_ages) is not None), 0)


def _test_locus(substitution: Substitution | None, tip_ages: Floats | None, locus: Locus) -> LocusTest:
    free, freedom = fit_branches(locus, substitution), _freedom(tip_ages, locus)
    clock = fit_clock(locus, substitution, free, own_dates(locus, tip_ages)) if freedom else free
    tree, lengths, found, first = RootedLengths.of(locus, free.lengths, tip_ages)
    # The root slides along its branch to where the tips best fit a clock.
    lengths[tree.children[tree.root][1]] += lengths[first] - found.places[first]
    lengths[first] = found.places[first]
    spread = float(found.spreads[first] / found.heights[first]) if found.heights[first] else 0.0
    return LocusTest(tree, lengths, free, clock, freedom, spread if freedom else np.nan)


def _drawn(tests: Sequence[LocusTest]) -> list[int]:
    """As many loci as can be drawn quickly, those least like a clock first."""
    ranked = sorted(range(len(tests)), key=lambda index: -tests[index].statistic / max(tests[index].freedom, 1))
    n_tips = np.cumsum([tests[index].tree.n_tips for index in ranked])
    return sorted(ranked[: np.clip(np.count_nonzero(n_tips <= _MOST_DRAWN_TIPS), 1, _MOST_DRAWN_LOCI)])


def _write_page(result: ClockTest, destination: Destination) -> None:
    from softclock.reporting.page import Page
    from softclock.reporting.time_tree import plot_phylogram, tree_figure_size

    page = Page(f"Test of the strict clock: {Path(result.control).stem}")
    page.notice(result.advice.replace("`", ""), "warning" if result.rejected or result.rejecting_loci else "good")
    page.heading("Likelihood ratios")
    page.paragraph(
        f"Each locus is fitted under {result.model_name}, with free branch lengths and with a strict clock. The "
        "statistic is twice the difference in log likelihood, and p comes from the chi-squared distribution. Spread "
        "is the standard deviation of the root-to-tip distances about the clock, over their mean."
    )
    page.table(*result.table())
    page.heading("Trees without a clock")
    drawn = _drawn(result.loci)
    page.paragraph(
        "Under a clock, tips of the same age would line up. Branch lengths are estimated on the unrooted tree; the "
        "root is drawn on the species tree's root branch, where it best balances the two sides."
        + (f" Shown are the {len(drawn)} loci least like a clock." if len(drawn) < len(result.loci) else "")
    )
    for index in drawn:
        test = result.loci[index]
        caption = f"Maximum-likelihood branch lengths of locus {index + 1}."
        with page.figure(f"unconstrained_locus{index + 1}", caption, tree_figure_size(test.tree)) as figure:
            plot_phylogram(figure.add_subplot(), test.tree, test.lengths)
    page.write(destination, "clock_test.html")
