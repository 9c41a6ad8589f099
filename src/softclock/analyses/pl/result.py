"""What `pl` returns, and its tables."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from softclock import __version__
from softclock.arrays import Floats
from softclock.config.units import date_text, has_dates, shown, unit_name
from softclock.formats.findings import Species, counted, listing
from softclock.formats.newick import format_newick
from softclock.formats.table import format_screen, printable
from softclock.model.parameters import age_column
from softclock.penalized.cross_validation import CrossValidation
from softclock.penalized.dating import Dating, rate_summary
from softclock.penalized.fit import Fit
from softclock.penalized.input.jobs import Input
from softclock.penalized.input.r8s_output import format_transcript
from softclock.penalized.input.treepl import PRIME_LINES
from softclock.penalized.problem import Method

FORMAT_VERSION = 1
MOST_NODES_SHOWN = 20
Table = dict[str, Any]  # columns by their headings


def rows_of(table: Table) -> Iterator[tuple[Any, ...]]:
    """NaN becomes an empty cell."""
    columns = (np.where(np.isnan(c), None, c).tolist() if isinstance(c, np.ndarray) else c for c in table.values())  # type: ignore[call-overload]
    return zip(*columns, strict=True)


@dataclass(eq=False)
class PenalizedResult:
    """Ages are in Ma where the time unit is known, and rates are per site and per the unit of those ages."""

    input: Input
    datings: list[Dating]  # one for each `divtime` of an r8s file; the last is the result
    seconds: float = 0.0
    files: list[Path] = field(default_factory=list)

    @property
    def dating(self) -> Dating:
        return self.datings[-1]

    @property
    def fit(self) -> Fit:
        return self.dating.fit

    @property
    def objective(self) -> float:
        return self.fit.objective

    @property
    def smoothing(self) -> float | None:
        return self.fit.estimator.smoothing if self.fit.estimator.method == Method.PL else None

    @property
    def validation(self) -> CrossValidation | None:
        return next((dating.validation for dating in reversed(self.datings) if dating.validation), None)

    @cached_property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for dating in self.datings for warning in dating.warnings()))

    def shown(self, ages: Any) -> Floats:
        return shown(ages, self.input.time_scale)

    def per_unit(self, rates: Floats) -> Floats:
        return rates / self.shown(1.0)

    def age(self, *names: str) -> float:
        """Of a named clade, or of the common ancestor of tips."""
        problem = self.fit.problem
        nodes = [node for node, name in problem.clade_names.items() if (name,) == names]
        node = nodes[0] if nodes else problem.tree.mrca(Species(problem.tree.names).tips(names, ["age"] * len(names)))
        return float(self.shown(self.fit.ages[node]))

    @cached_property
    def newick(self) -> str:
        problem = self.fit.problem
        return format_newick(problem.tree, self.shown(problem.tree.durations(self.fit.ages)), problem.clade_names)

    @cached_property
    def ages(self) -> Table:
        """A row for each internal node."""
        fit, problem, tree, scale = self.fit, self.fit.problem, self.fit.problem.tree, self.input.time_scale
        ages, lower, upper = (values[tree.root :] for values in (fit.ages, problem.lower, problem.upper))
        held_at = np.select([lower == upper, ages == lower, ages == upper], ["fixed", "minimum", "maximum"], "")
        table: Table = {
            "node": [age_column(node) for node in tree.internal],
            "name": [problem.clade_names.get(node, "") for node in tree.internal],
            "clade": [tree.describe(node) for node in tree.internal],
            "age": self.shown(ages),
        }
        if intervals := self.dating.intervals:
            table["lower"], table["upper"] = self.shown(intervals.limits.T)
            table["replicates"] = intervals.support.tolist()
        if has_dates(scale):
            table["date"] = [date_text(age, scale) for age in ages]
        return table | {
            "minimum": self.shown(np.where(lower > 0, lower, np.nan)),
            "maximum": self.shown(np.where(upper < np.inf, upper, np.nan)),
            "held_at": held_at.tolist(),
            "rate": self.per_unit(fit.mean_rates[tree.root :]),
        }

    @cached_property
    def rates(self) -> Table:
        """A row for each branch, named by the node below it."""
        fit, tree = self.fit, self.fit.problem.tree
        below = np.flatnonzero(tree.parent >= 0)
        table: Table = {
            "node": [*tree.names, *self.ages["node"][1:]],
            "duration": self.shown(tree.durations(fit.ages)[below]),
            "substitutions": np.nansum(fit.problem.counts[below], axis=1),
            "rate": self.per_unit(fit.mean_rates[below]),
        }
        loci = enumerate(fit.rates[below].T if fit.problem.n_loci > 1 else (), 1)
        return table | {f"rate_{number}": self.per_unit(rates) for number, rates in loci}

    @property
    def rate_summary(self) -> Table:
        summary = rate_summary(self.fit)
        columns = {key: values if key == "ratio" else self.per_unit(values) for key, values in summary.items()}
        return {"locus": list(range(1, self.fit.problem.n_loci + 1))} | columns

    @property
    def scores(self) -> Table:
        trials = self.validation.trials if self.validation else ()
        return {
            "smoothing": np.array([trial.estimator.smoothing for trial in trials]),
            "score": np.array([trial.score for trial in trials]),
            "squared_error": np.array([trial.squared_error for trial in trials]),
        }

    @property
    def tip_scores(self) -> Table:
        """At the best smoothing, largest first."""
        assert self.validation
        best, tips = self.validation.best, self.validation.tips
        assert best.fit
        order = np.argsort(-best.terms, kind="stable")
        return {
            "tip": [best.fit.problem.tree.names[tip] for tip in tips[order]],
            "score": best.terms[order],
            "share": best.terms[order] / (best.score or 1),
        }

    @property
    def unit(self) -> str:
        return unit_name(self.input.time_scale)

    @property
    def rate_unit(self) -> str:
        per = {"Ma": "Myr", "time units": "time unit", "years": "year", "days": "day"}
        return f"substitutions per site per {per.get(self.unit, self.unit.removeprefix('units of '))}"

    @property
    def headline(self) -> str:
        fit, problem = self.fit, self.fit.problem
        loci = f" and {problem.n_loci} loci" if problem.n_loci > 1 else ""
        gamma = f", gamma rates of shape {problem.shape:g}" if np.isfinite(problem.shape) else ""
        trees = f" The first of {len(self.dating.fits):,} trees is shown." if len(self.dating.fits) > 1 else ""
        return (
            f"Dated {problem.tree.n_tips:,} tips{loci} by {fit.estimator}{gamma}. The result is a verified optimum, "
            f"the best of {counted(fit.starts, 'start')}, with objective {fit.objective:.10g}.{trees}"
        )

    @property
    def scale_remark(self) -> str:
        anchor, scales = self.dating.job.anchor, self.dating.scale_range()
        if not anchor or not scales:
            return ""
        least, most = (f"{scale:.3g}" for scale in scales)
        freedom = "no other scale" if least == most else f"all ages to be multiplied by anything from {least} to {most}"
        return (
            f"Ranges alone do not set the time scale, so the most precise calibration, on "
            f"{self.fit.problem.describe(anchor.node)}, is fixed at its median, {self.shown(anchor.age):.5g}, and the "
            f"others' 95% limits are bounds. The limits allow {freedom}."
        )

    @property
    def validation_remark(self) -> str:
        if not (validation := self.validation):
            return ""
        best, tips = validation.best, self.tip_scores
        n_tips = len(validation.tips)
        which = f"a random {n_tips:,} of the tips" if validation.subset else counted(n_tips, "tip")
        clock, nprs = ("none" if each.failure else f"{each.score:.6g}" for each in (validation.clock, validation.nprs))
        shares = [f"{name} {share:.0%}" for name, share in zip(tips["tip"][:3], tips["share"], strict=False)]
        verdict = " The clock predicts as well as any smoothing." if validation.clock.score <= best.score else ""
        return (
            f"Leaving out {which} in turn, smoothing {best.estimator.smoothing:g} scores best: {best.score:.6g}, "
            f"against {clock} for the clock and {nprs} for NPRS.{verdict} The largest shares of the score: "
            f"{listing(shares)}."
        )

    @property
    def interval_remark(self) -> str:
        if not (intervals := self.dating.intervals):
            return ""
        return (
            f"The 95% intervals come from {intervals.replicates:,} {intervals.source}. They show the noise in the "
            "branch lengths only, not the uncertainty of the calibrations or of the smoothing."
        )

    @property
    def transcript(self) -> str:
        """The lines that r8s or treePL would print for scripts to read."""
        if self.input.requests is None:
            return PRIME_LINES if self.input.prime else ""
        runs = zip(self.datings, self.input.requests, self.input.tree_names, strict=True)
        return "\n\n".join(filter(None, (format_transcript(*run) for run in runs)))

    def record(self) -> str:
        """fit.json."""
        fit, validation, anchor = self.fit, self.validation, self.dating.job.anchor
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "program": "softclock",
            "program_version": __version__,
            "method": fit.estimator.method.name.lower(),
            "penalty": None if fit.estimator.method == Method.LF else fit.estimator.penalty,
            "neighbour_penalty": fit.estimator.neighbours,
            "smoothing": self.smoothing,
            "objective": fit.objective,
            "converged": True,  # anything else is an error, and no result
            "starts": fit.starts,
            "optima": fit.optima,
            "seed": self.dating.job.settings.seed,
            "gamma": fit.problem.shape,
            "sites": fit.problem.sites.tolist(),
            "age_unit": self.unit,
            "fixed_for_scale": anchor and age_column(anchor.node),
            "scale_range": self.dating.scale_range(),
            "rates": [dict(zip(self.rate_summary, row, strict=True)) for row in rows_of(self.rate_summary)],
            "cross_validation": validation and {
                "smoothing": validation.best.estimator.smoothing,
                "score": validation.best.score,
                "clock_score": validation.clock.score,
                "nprs_score": validation.nprs.score,
                "tips": len(validation.tips),
            },
            "inputs": {str(path): checksum for path, checksum in self.input.inputs.items()},
            "seconds": round(self.seconds, 3),
            "notices": self.input.notices,
            "warnings": [*self.input.warnings, *self.warnings],
        }  # fmt: skip
        # JSON has no NaN and no infinity.
        return json.dumps(json.loads(json.dumps(record), parse_constant=lambda _: None), indent=2) + "\n"

    def __str__(self) -> str:
        def prose(text: str) -> str:
            return textwrap.fill(printable(text), 110, break_on_hyphens=False)

        parts = []
        if self.validation:
            rows = [(f"{value:g}", score) for value, score, _ in rows_of(self.scores)]
            parts += [format_screen(("smoothing", "score"), rows, 6), prose(self.validation_remark)]
        parts += [prose(self.headline), prose(self.scale_remark), self._screen_ages(), prose(self.interval_remark)]
        rates = format_screen(list(self.rate_summary), rows_of(self.rate_summary))
        return "\n\n".join(filter(None, [*parts, f"Rates, in {self.rate_unit}:\n{rates}", self.transcript]))

    def age_rows(self, most: int) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Headings and rows, without empty columns: the named and calibrated nodes, and the oldest that fit."""
        problem, root = self.fit.problem, self.fit.problem.tree.root
        notable = (problem.lower > 0) | (problem.upper < np.inf)
        notable[[root, *problem.clade_names]] = True
        rows = sorted(np.lexsort((-self.fit.ages[root:], ~notable[root:]))[:most].tolist())
        table = {key: c[rows] if isinstance(c, np.ndarray) else [c[at] for at in rows] for key, c in self.ages.items()}
        table = {key: c for key, c in table.items() if (np.isfinite(c).any() if isinstance(c, np.ndarray) else any(c))}
        return [key.replace("_", " ") for key in table], list(rows_of(table))

    def _screen_ages(self) -> str:
        header, rows = self.age_rows(MOST_NODES_SHOWN)
        total = len(self.ages["node"])
        part = f" ({len(rows)} of {total:,} nodes; ages.tsv has all)" if len(rows) < total else ""
        return f"Ages, in {self.unit}{part}:\n" + format_screen(header, rows)
