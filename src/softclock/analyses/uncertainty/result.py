"""Each date's uncertainty, split between the fossils and the sequences (dos Reis & Yang 2013, section 1)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from softclock.analyses.infinite_sites.result import AveragedLimit, RelaxedLimit, StrictLimit
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.units import shown, unit_name
from softclock.formats.table import Row, format_screen, printable
from softclock.model.parameters import age_column
from softclock.runs.result import Result, Table, left_out, node_name, table_of
from softclock.runs.widths import Intervals

EXCEEDS, EXCEEDS_BY_CHANCE = "w_inf exceeds w", "w_inf exceeds w, within Monte Carlo error"
_CHANCE = 3  # standard errors
_UNSETTLED = 0.1  # a smaller difference between shares is not worth a word
_SCREEN_CALIBRATIONS = 5
_SOURCES = {  # of variance: in words, and what would lessen it
    "fossils": ("the calibrations and priors", "more precise fossils"),
    "fossils and rates": ("the calibrations, priors and variation in rates", "more precise fossils or more loci"),
    "rates": ("variation in rates", "more loci"),
    "fossils and lineages": ("the calibrations, priors and lineages' rates", "more and more precise fossils"),
    "lineages": ("the lineages' rates", "fossils on more nodes"),
    "loci": ("the loci's own rates", "more loci"),
    "sites": ("the finite sequences", "more sites"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    posterior: Result
    averaged: AveragedLimit | None  # None where the limit is a point
    scale_widths: Floats | None = None  # w_0, under a relaxed clock
    of_loci: AveragedLimit | None = None  # for infinitely many loci as well, where several share lineage effects

    @property
    def limit(self) -> StrictLimit | RelaxedLimit | None:
        return self.averaged.example if self.averaged else None

    @property
    def analysis(self) -> Analysis:
        return self.posterior.analysis

    @cached_property
    def table(self) -> Table:
        """A row for each internal node, root first; in Ma where the time unit is known.

        `u_rates`, under a relaxed clock, is the part of `u_F` that is due to variation in rates: an approximation.
        Under the mixed clock `u_F` is also split into `u_loci`, which more loci remove, and `u_neither`.
        """
        ages, scale = self.posterior.ages, self.analysis.time_scale
        finite = Intervals.of(self.posterior.draws)
        w, w_inf, w_inf_error, spread = finite.width, np.zeros(len(ages)), np.zeros(len(ages)), {}
        if averaged := self.averaged:
            w_inf, w_inf_error = averaged.width, averaged.width_error
            low, high = shown(np.quantile(averaged.widths, [0.1, 0.9], axis=0), scale)
            spread = {"w_inf_low": low, "w_inf_high": high} if isinstance(self.limit, StrictLimit) else {}
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = w_inf / w
            error = 2 * ratio * np.hypot(w_inf_error, ratio * finite.width_error) / w
            u_f = np.minimum(ratio**2, 1)
            w_0 = self.scale_widths
            rates = {} if w_0 is None else {"w_0": shown(w_0, scale), "u_rates": (u_f - (w_0 / w) ** 2).clip(0)}
            if self.analysis.model.lineage_variances:
                w_loci = self.of_loci.width if self.of_loci else w_inf
                neither = np.minimum((w_loci / w) ** 2, u_f)
                rates |= {"w_loci": shown(w_loci, scale), "u_loci": u_f - neither, "u_neither": neither}
        notes = np.select([ratio**2 > 1 + _CHANCE * error, ratio > 1], [EXCEEDS, EXCEEDS_BY_CHANCE], "")
        columns: dict[str, ArrayLike] = {
            **{column: ages[column] for column in ("node", "name", "mean")},
            "w": shown(w, scale),
            "w_inf": shown(w_inf, scale),
            "u_S": 1 - u_f,
            "u_F": u_f,
            "w_error": shown(finite.width_error, scale),
            "w_inf_error": shown(w_inf_error, scale),
            "u_error": error,
            **rates,
            **spread,
            "note": notes,
            "unit": ages["unit"],
            "status": [self.status] * len(ages),
        }
        return table_of(columns)

    @cached_property
    def shares(self) -> dict[str, Floats]:
        """Of each node's variance, by source. They add up to 1."""
        table = self.table
        if not self.analysis.model.clock.relaxed:
            return {"fossils": table["u_F"], "sites": table["u_S"]}
        if self.analysis.model.lineage_variances:
            neither = {"fossils and lineages": table["u_neither"]}
            if self.scale_widths is not None:
                fossils = np.minimum(table["u_F"] - table["u_rates"], table["u_neither"])
                neither = {"fossils": fossils, "lineages": table["u_neither"] - fossils}
            return neither | ({"loci": table["u_loci"]} if self.of_loci else {}) | {"sites": table["u_S"]}
        if self.scale_widths is None:
            return {"fossils and rates": table["u_F"], "sites": table["u_S"]}
        return {"fossils": table["u_F"] - table["u_rates"], "rates": table["u_rates"], "sites": table["u_S"]}

    @cached_property
    def calibrations(self) -> Table:
        """The most precise first. `precision` is the width over the midpoint, and NaN without a maximum."""
        analysis = self.analysis
        nodes, densities = np.array(list(analysis.model.calibrations)), analysis.model.calibrations.values()
        lower, upper = shown([density.limits for density in densities], analysis.time_scale).T
        rows = self.table[nodes - analysis.model.tree.root]
        with np.errstate(invalid="ignore"):
            precision = 2 * (upper - lower) / (upper + lower)
        columns: dict[str, ArrayLike] = {
            "node": list(map(age_column, nodes)),
            "name": [node_name(analysis, node) for node in nodes],
            "calibration": list(map(str, densities)),
            "minimum": lower,
            "maximum": upper,
            "precision": precision,
            "posterior_precision": rows["w"] / rows["mean"],
        }
        return table_of(columns)[np.argsort(precision, kind="stable")]

    def precision_rows(self) -> list[Row]:
        """`calibrations` for reading: without the densities, and with empty cells for want of a maximum."""
        rows = self.calibrations.tolist()
        return [[node, name, *(x if math.isfinite(x) else None for x in values)] for node, name, _, *values in rows]

    @property
    def _samples(self) -> dict[str, Result]:
        limits = {"The limit": self.limit, "The limit of many loci": self.of_loci and self.of_loci.example}
        return {"The run": self.posterior} | {
            name: one for name, one in limits.items() if isinstance(one, RelaxedLimit)
        }

    @property
    def fractions(self) -> list[str]:
        """The columns of shares that are worth showing."""
        others = ["u_loci", "u_neither"] if self.of_loci else ["u_rates"] * (self.scale_widths is not None)
        return ["u_S", "u_F", "u_error", *others]

    @property
    def converged(self) -> bool:
        return all(sample.converged for sample in self._samples.values())

    @property
    def status(self) -> str:
        return self.posterior.status if self.converged else "NOT CONVERGED"

    @property
    def trusted(self) -> bool:
        return self.converged and self.posterior.trusted

    @property
    def verdict(self) -> str:
        return "\n".join(f"{label}: {sample.verdict}" for label, sample in self._samples.items())

    @property
    def exit_status(self) -> int:
        return max(sample.exit_status for sample in self._samples.values())

    @property
    def advice(self) -> str:
        """Whether more sites, more loci or better fossils would help."""
        if self.limit is None:
            return (
                "Dated tips measure the rate, so under the strict clock all the uncertainty is due to the sequences, "
                "and longer ones would keep narrowing every interval."
            )
        means = {source: float(np.mean(shares)) for source, shares in self.shares.items()}
        split = ", ".join(f"{_SOURCES[source][0]} for {share:.0%}" for source, share in means.items())
        gains = 1 - np.sqrt(self.table["u_F"])
        ranked = sorted(means, key=lambda source: -means[source])
        cures = " and ".join(_SOURCES[source][1] for source in ranked if means[source] > means[ranked[0]] - _UNSETTLED)
        text = (
            f"On average over the nodes, {split.replace(' for ', ' account for ', 1)} of the variance. "
            f"{cures.capitalize()} would help most. "
            f"Infinitely long sequences would narrow the intervals by {gains.mean():.0%} on average"
        )
        if len(gains) > 1 and gains.max() >= 0.005:
            text += f", and at most by {gains.max():.0%}, for {printable(str(self.table['name'][gains.argmax()]))}"
        if self.of_loci:
            gain = 1 - np.sqrt(self.table["u_neither"]).mean()
            text += f". With infinitely many loci too, they would narrow by {gain:.0%}"
        return f"{text}."

    @property
    def caveats(self) -> list[str]:
        caveats = []
        if self.of_loci:
            caveats.append("More sites remove u_S, and more loci u_loci as well. Only fossils can lower u_neither.")
        elif self.analysis.model.lineage_variances:
            caveats.append(
                "With one locus, all variation in rates (u_rates) counts as the lineages', which no data remove. "
                "Give genes as separate loci to see what more of them would."
            )
        elif self.scale_widths is not None:
            caveats.append("u_rates, the part of u_F that only more loci remove, is an approximation.")
        elif self.analysis.model.clock.relaxed:
            caveats.append("u_F includes variation in rates, whose part is not estimated with fossilerror.")
        if EXCEEDS in self.table["note"]:
            caveats.append("A width is no exact measure of variance, so w_inf can exceed w. There u_F is 1.")
        return caveats

    def __repr__(self) -> str:
        return f"<Uncertainty {self.analysis.name}: mean u_F {self.table['u_F'].mean():.2f}>"

    def __str__(self) -> str:
        fractions, rows = self.fractions, []
        for at, name in self.posterior.notable_rows(32).items():
            row = self.table[at]
            shares = [f"{row[column]:.2f}" for column in fractions]
            note = row["note"].replace(", within Monte Carlo error", " (by chance)")
            rows.append([row["node"], name, row["mean"], row["w"], row["w_inf"], *shares, note])
        best = [row[:-1] for row in self.precision_rows()[:_SCREEN_CALIBRATIONS]]
        lines = [
            f"Interval widths ({unit_name(self.analysis.time_scale)}), and the shares of the variance due to "
            "sequences (u_S) and fossils (u_F)",
            format_screen(["node", "clade", "mean", "w", "w_inf", *fractions, ""], rows),
            *left_out(len(rows), len(self.table), "uncertainty.tsv"),
            *self.caveats,
            "\nThe most precise calibrations (width over midpoint), which set the limit",
            format_screen(["node", "clade", "minimum", "maximum", "precision"], best, digits=3),
        ]
        return "\n".join([*lines, "", self.advice, "", self.verdict])
