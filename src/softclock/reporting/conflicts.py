"""Each calibration against its effective prior and its posterior (dos Reis & Yang 2013, section 3).

The flags are rules of thumb that say where to look. They are not tests.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.units import shown, unit_name
from softclock.formats.table import format_cell
from softclock.model.calibrations import Calibration
from softclock.model.parameters import age_column
from softclock.runs.result import node_name
from softclock.sampling.draws import Draws

TRUNCATED, STRAINED, CONTRADICTED, CONFLICT = "truncated", "strained", "contradicted", "conflict"

_RESHAPED = 0.2  # the largest gap between the two distribution functions
# A sample's median lies this many standard deviations inside a bound: 0.7 if it decays from it, and 1.7 if it is flat.
_PRESSING, _TOUCHING = 0.9, 2.0
_CRUSHED = 0.15  # of the prior's width: what is left of a posterior that only a hard bound holds back
_TIED = 0.5  # correlation of two log ages
_PINNED = 0.5  # of the width that the two priors leave to the log of the ratio
_NARROW = 0.65  # of the prior's relative width


@dataclass(frozen=True, eq=False)
class CalibrationReview:
    """Ages are in the model's time unit."""

    node: int
    calibration: Calibration
    posterior: Floats | None
    prior: Floats | None
    flags: dict[str, str] = field(default_factory=dict)  # each with its explanation

    @property
    def doubtful(self) -> bool:
        """Truncation and strain are common in sound analyses; the other flags are not."""
        return CONTRADICTED in self.flags or CONFLICT in self.flags

    @property
    def expected_range(self) -> Floats:
        """The 95% range before the data."""
        tails = [0.025, 0.975]
        return self.calibration.quantile(tails) if self.prior is None else np.quantile(self.prior, tails)

    @cached_property
    def relative_width(self) -> float:
        """Of the log age before the data. Fossil errors widen the prior, but the bounds are no nearer for that."""
        ranges = self.expected_range, self.calibration.quantile([0.025, 0.975])
        return min(math.log(upper / lower) if lower > 0 else math.inf for lower, upper in ranges)


def review_calibrations(analysis: Analysis, draws: Draws, prior: Draws | None = None) -> list[CalibrationReview]:
    """Root first. Where the analysis uses no data, `draws` are the prior."""
    posterior = draws if analysis.model.uses_data else None
    prior = draws if posterior is None else prior

    def ages(sample: Draws | None, node: int) -> Floats | None:
        return sample[age_column(node)].ravel() if sample else None

    reviews = [
        CalibrationReview(node, calibration, ages(posterior, node), ages(prior, node))
        for node, calibration in sorted(analysis.model.calibrations.items())
    ]
    for review in reviews:
        _flag_truncation(review, analysis)
        _flag_contradiction(review, analysis)
    _flag_conflicts(reviews, analysis)
    return reviews


def review_table(reviews: list[CalibrationReview], analysis: Analysis) -> tuple[list[str], list[list[object]]]:
    """A header and rows for calibrations.tsv, in Ma where the time unit is known."""
    header = ["node", "name", "calibration", "minimum", "maximum"]
    header += [f"{sample}_{value}" for sample in ("prior", "posterior") for value in ("mean", "lower", "upper")]
    rows = []
    for review in reviews:
        ages = [*review.calibration.limits]
        for sample in (review.prior, review.posterior):
            ages += [math.nan] * 3 if sample is None else [sample.mean(), *np.quantile(sample, [0.025, 0.975])]
        names = age_column(review.node), node_name(analysis, review.node), str(review.calibration)
        rows.append([*names, *shown(ages, analysis.time_scale), ", ".join(review.flags)])
    return [*header, "flags"], rows


def _flag_truncation(review: CalibrationReview, analysis: Analysis) -> None:
    if review.prior is None:
        return
    shares = np.linspace(0.01, 0.99, 99)
    if np.abs(review.calibration.cdf(np.quantile(review.prior, shares)) - shares).max() > _RESHAPED:
        written = review.calibration.quantile([0.025, 0.975])
        review.flags[TRUNCATED] = (
            f"Its 95% range is {_ages(written, analysis)} as written, "
            f"but {_ages(review.expected_range, analysis)} in the prior that the tree makes of it."
        )


def _flag_contradiction(review: CalibrationReview, analysis: Analysis) -> None:
    if review.posterior is None:
        return
    bounded = review.calibration.kind in ("L", "U", "B")
    for side, limit in enumerate(review.calibration.limits):
        inside = _depth(review.posterior, limit, side)
        before = math.inf if review.prior is None else _depth(review.prior, limit, side)
        if inside < min(_PRESSING if bounded else 0, before - 0.5):
            beyond = np.mean(review.posterior > limit if side else review.posterior < limit)
            bound = ("minimum", "maximum")[side] if bounded else ("2.5% limit", "97.5% limit")[side]
            place = f"{beyond:.0%} of the posterior lies beyond" if beyond > 0.1 else "the posterior piles up against"
            width = np.ptp(np.quantile(review.posterior, [0.025, 0.975]))
            crushed = limit == review.calibration.hard_limits[side] and width < _CRUSHED * np.ptp(review.expected_range)
            review.flags[CONTRADICTED if beyond > 0.5 or crushed else STRAINED] = (
                f"The sequences and the other calibrations favour {('a younger', 'an older')[side]} age: "
                f"{place} its {bound} of {_ages([limit], analysis)}."
            )


def _flag_conflicts(reviews: list[CalibrationReview], analysis: Analysis) -> None:
    """The data tie the ratio of two ages, so that one's minimum and the other's maximum leave the scale little room."""
    touching = [
        [
            (review, np.log(review.posterior), review.calibration.limits[side])
            for review in reviews
            if review.posterior is not None
            and review.posterior.min() > 0
            and _depth(review.posterior, review.calibration.limits[side], side) < _TOUCHING
        ]
        for side in (0, 1)
    ]
    pairs = []
    for floor, floor_ages, minimum in touching[0]:
        for ceiling, ceiling_ages, maximum in touching[1]:
            if floor is ceiling or not _tied((floor, ceiling), floor_ages, ceiling_ages):
                continue
            room = math.log(maximum / minimum) - (ceiling_ages - floor_ages).mean()
            expected = min(floor.relative_width, ceiling.relative_width)
            width = max(np.ptp(np.quantile(ages, [0.025, 0.975])) for ages in (floor_ages, ceiling_ages))
            if room < 0 or max(room, width) < _NARROW * expected:
                pairs.append((room, floor, ceiling))
    for room, floor, ceiling in sorted(pairs, key=lambda pair: pair[0]):
        text = (
            f"At the ratio of ages that the sequences give, the minimum on {node_name(analysis, floor.node)} and the "
            f"maximum on {node_name(analysis, ceiling.node)} {'cannot both hold' if room < 0 else 'nearly meet'}. "
            "Intervals squeezed between them can be falsely narrow; check both fossils."
        )
        for review in (floor, ceiling):
            review.flags.setdefault(CONFLICT, text)


def _tied(pair: tuple[CalibrationReview, CalibrationReview], floor_ages: Floats, ceiling_ages: Floats) -> bool:
    """Two ages in a known ratio rise and fall together, unless bounds on both sides leave them no room to."""
    if np.corrcoef(floor_ages, ceiling_ages)[0, 1] >= _TIED:
        return True
    if not all(review.flags.keys() & {STRAINED, CONTRADICTED} for review in pair):
        return False
    free = math.hypot(*(review.relative_width for review in pair))
    return bool(np.ptp(np.quantile(ceiling_ages - floor_ages, [0.025, 0.975])) < _PINNED * free)


def _depth(ages: Floats, limit: float, side: int) -> float:
    """How many standard deviations the median lies inside a minimum (side 0) or a maximum (side 1)."""
    if not 0 < limit < math.inf or not np.ptp(ages):
        return math.inf
    return float((np.median(ages) - limit) / ages.std()) * (-1 if side else 1)


def _ages(ages: Floats | list[float], analysis: Analysis) -> str:
    scale = analysis.time_scale
    text = " to ".join(format_cell(age, 3) for age in shown(ages, scale))
    return f"{text} {unit_name(scale)}" if scale.ma_per_unit else text
