"""A density's integral, by bridge sampling from a normalised reference (Bennett 1976; Meng & Wong 1996)."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from softclock.analyses.evidence.result import LARGEST_MISMATCH, LEAST_SHARED, Integral
from softclock.arrays import Floats
from softclock.sampling.stepping_stones import log_mean_error

WIDEST_RATIO = 1e6  # a log ratio beyond this, from the median, counts as infinite


def bridge_between(sampled: Floats, drawn: Floats, seed: int) -> Integral:
    """From the log of density over reference: at the chains' draws, chain x draw, and at as many of the reference's.

    Each draw is weighed by the chance that it came from the other sample. No weight exceeds 1, so unlike in importance
    sampling or the harmonic mean no rare draw can upset the estimate or its error.
    """
    middle = float(np.median(sampled))
    own, other = ((each - middle).clip(-WIDEST_RATIO, WIDEST_RATIO) for each in (sampled, drawn.reshape(1, -1)))
    level = brentq(lambda x: expit(other - x).mean() - expit(x - own).mean(), -2 * WIDEST_RATIO, 2 * WIDEST_RATIO)
    sides = (own - level, expit(level - own) + 1e-100), (other - level, expit(other - level) + 1e-100)
    errors = [log_mean_error(weights) for _, weights in sides]
    overlap = float(sides[0][1].mean())
    return Integral(
        log_mass=middle + level,
        variance=sum(variance for variance, _ in errors),
        overlap=2 * overlap,
        ess=min(min(size, overlap * drawn.size) for _, size in errors),
        mismatch=_mismatch(*sides),
        n_draws=drawn.size,
        seed=seed,
    )


def problem_of(bridge: Integral) -> str:
    """What its two densities do, if that makes it unreliable."""
    if not bridge.ess >= LEAST_SHARED:
        return f"overlap too little, in {bridge.ess:.0f} effective draws of {bridge.n_draws:,}"
    if not bridge.mismatch <= LARGEST_MISMATCH:
        return f"disagree where they overlap, by {bridge.mismatch:.1f} standard errors"
    return ""


def _mismatch(*sides: tuple[Floats, Floats]) -> float:
    """Once weighted, both samples are of one distribution. So a mean must agree: this is its gap in standard errors.

    It does not agree if the chains have not the density's distribution, or the reference's draws have not theirs.
    """
    means, variance = [], 1e-12
    for logs, weights in sides:
        values = np.tanh(logs / 2)
        means.append(np.average(values, weights=weights))
        variance += log_mean_error(1 + (values - means[-1]) * weights / weights.mean())[0]
    return float(abs(means[0] - means[1]) / math.sqrt(variance))
