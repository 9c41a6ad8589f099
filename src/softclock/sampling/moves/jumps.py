"""Steps that carry ages from one mode of the posterior to another.

Calibrations that conflict make a mode for each side that may win, far narrower than the distance between them, so no
tuned step would cross. A leap scales one age, a clade's or all of them, so that one of the calibrated nodes among them
lands on a draw from its calibration. Some leaps are blind, to reach ages at which no calibration holds.
"""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.specification import Model
from softclock.sampling.posterior.state import Record, Records, State

N_BINS = 64  # of equal mass, in the histogram that stands for a calibration
BLIND_SHARE, BLIND_STEP = 0.3, 0.5  # blind steps are Laplace, in the log of the height

# A calibrated node, with the quantiles of its log height above its oldest tip.
ANCHOR = np.dtype([("node", "i8"), ("quantiles", "f8", (N_BINS + 1,))], align=True)


def anchors_of(model: Model, floors: Floats) -> Records:
    """In the order of the nodes, so that a clade's are consecutive."""
    anchors, shares = np.zeros(len(model.calibrations), ANCHOR), np.linspace(0.002, 0.998, N_BINS + 1)
    for anchor, (node, calibration) in zip(anchors, sorted(model.calibrations.items()), strict=True):
        below = calibration.cdf(floors[node])
        heights = calibration.quantile(below + (1 - below) * shares) - floors[node]
        anchor["node"], anchor["quantiles"] = node, np.log(heights.clip(1e-300)) + 1e-9 * shares  # no bin is empty
    return anchors


@inline_kernel
def draw_leap(state: State, first: int, end: int, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the factor on the heights, and the log Hastings ratio. It moves the anchors from `first` to `end`."""
    if rng.random() < BLIND_SHARE:
        step = math.copysign(BLIND_STEP * math.log1p(-rng.random()), rng.random() - 0.5)
    else:
        anchor, place = state.anchors[first + int(rng.random() * (end - first))], rng.random() * N_BINS
        low, high = anchor.quantiles[int(place)], anchor.quantiles[int(place) + 1]
        step = low + (high - low) * (place - int(place)) - _log_height(state, anchor)
    forth = back = 0.0
    for index in range(first, end):
        anchor = state.anchors[index]
        here = _log_height(state, anchor)
        forth += _histogram_density(anchor, here + step)
        back += _histogram_density(anchor, here)
    blind = BLIND_SHARE * math.exp(-abs(step) / BLIND_STEP) / (2 * BLIND_STEP)
    aimed = (1 - BLIND_SHARE) / (end - first)
    return step, math.log((blind + aimed * back) / (blind + aimed * forth))


@inline_kernel
def _log_height(state: State, anchor: Record) -> float:
    return math.log(state.nodes[anchor.node].age - state.nodes[anchor.node].floor)


@inline_kernel
def _histogram_density(anchor: Record, log_height: float) -> float:
    low, high = 0, N_BINS
    if not anchor.quantiles[low] <= log_height < anchor.quantiles[high]:
        return 0.0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if anchor.quantiles[middle] <= log_height else (low, middle)
    return 1 / (N_BINS * (anchor.quantiles[high] - anchor.quantiles[low]))
