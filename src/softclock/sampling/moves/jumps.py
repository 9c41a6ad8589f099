"""Steps that carry ages from one mode of the posterior to another.

Calibrations that conflict make a mode for each side that may win, far narrower than the distance between them, so no
tuned step would cross. A jump scales one age, a clade's or all of them, so that one of the calibrated nodes among them
lands on a draw from its calibration. Some jumps are blind, to reach ages at which no calibration holds.
"""

import math

import numpy as np

from softclock.arrays import Record, Records
from softclock.jit import inline_kernel
from softclock.model.specification import Model
from softclock.sampling.posterior.state import State

N_BINS = 64  # of equal mass, in the histogram that stands for a calibration
BLIND_SHARE, BLIND_STEP = 0.3, 0.5  # blind steps are Laplace, in the log of the height

# A calibrated node, with the quantiles of its log height above its oldest tip.
HISTOGRAM = np.dtype([("node", "i8"), ("quantiles", "f8", (N_BINS + 1,))], align=True)


def histograms_of(model: Model) -> Records:
    """In the order of the nodes, so that a clade's are consecutive."""
    floors = model.free_ages.floors
    histograms, shares = np.zeros(len(model.calibrations), HISTOGRAM), np.linspace(0.002, 0.998, N_BINS + 1)
    for histogram, (node, calibration) in zip(histograms, sorted(model.calibrations.items()), strict=True):
        below = calibration.cdf(floors[node])
        heights = calibration.quantile(below + (1 - below) * shares) - floors[node]
        histogram["node"], histogram["quantiles"] = (
            node,
            np.log(heights.clip(1e-300)) + 1e-9 * shares,
        )  # no bin is empty
    return histograms


@inline_kernel
def draw_jump(state: State, first: int, end: int, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the factor on the heights, and the log Hastings ratio. It moves the nodes of these histograms."""
    if rng.random() < BLIND_SHARE:
        step = math.copysign(BLIND_STEP * math.log1p(-rng.random()), rng.random() - 0.5)
    else:
        histogram, place = state.histograms[first + int(rng.random() * (end - first))], rng.random() * N_BINS
        low, high = histogram.quantiles[int(place)], histogram.quantiles[int(place) + 1]
        step = low + (high - low) * (place - int(place)) - _log_height(state, histogram)
    forth = back = 0.0
    for index in range(first, end):
        histogram = state.histograms[index]
        here = _log_height(state, histogram)
        forth += _density(histogram, here + step)
        back += _density(histogram, here)
    blind = BLIND_SHARE * math.exp(-abs(step) / BLIND_STEP) / (2 * BLIND_STEP)
    aimed = (1 - BLIND_SHARE) / (end - first)
    return step, math.log((blind + aimed * back) / (blind + aimed * forth))


@inline_kernel
def _log_height(state: State, histogram: Record) -> float:
    return math.log(state.nodes[histogram.node].age - state.nodes[histogram.node].floor)


@inline_kernel
def _density(histogram: Record, log_height: float) -> float:
    low, high = 0, N_BINS
    if not histogram.quantiles[low] <= log_height < histogram.quantiles[high]:
        return 0.0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if histogram.quantiles[middle] <= log_height else (low, middle)
    return 1 / (N_BINS * (histogram.quantiles[high] - histogram.quantiles[low]))
