"""Ordered values as free coordinates: each is the logit of its place between two earlier ones.

With nothing above it, it is the log of its height.
"""

import math

from softclock.arrays import Record, Records
from softclock.jit import inline_kernel, inner_kernel
from softclock.sampling.hamiltonian.state import Hamiltonian


@inline_kernel
def _low_end(intervals: Records, interval: Record) -> float:
    """Also sets its width."""
    interval.at_floor = interval.low < 0 or intervals[interval.low].value < interval.floor
    interval.at_ceiling = interval.high < 0 or intervals[interval.high].value > interval.ceiling
    low = interval.floor if interval.at_floor else intervals[interval.low].value
    interval.width = (interval.ceiling if interval.at_ceiling else intervals[interval.high].value) - low
    return low


@inner_kernel
def read_intervals(own: Hamiltonian) -> float:
    """From values to coordinates. Returns the log Jacobian of the reverse."""
    log_jacobian = 0.0
    for index, interval in enumerate(own.intervals):
        height = interval.value - _low_end(own.intervals, interval)
        rest, width = (1.0, 1.0) if interval.width == math.inf else (interval.width - height, interval.width)
        own.point[own.numbers.size + index] = math.log(height / rest)
        log_jacobian += math.log(height * rest / width)
    return log_jacobian


@inline_kernel
def place_intervals(own: Hamiltonian) -> bool:
    """False if one has no room."""
    for index, interval in enumerate(own.intervals):
        low, odds = _low_end(own.intervals, interval), math.exp(own.point[own.numbers.size + index])
        interval.ratio, interval.d_value = odds if interval.width == math.inf else odds / (1 + odds), 0.0
        interval.value = low + (odds if interval.width == math.inf else interval.width * interval.ratio)
        if not low < interval.value < low + interval.width:
            return False
    return True


@inline_kernel
def pull_back_intervals(own: Hamiltonian, jacobian: float) -> None:
    """From `d_value` to the gradient, with `jacobian` times the Jacobian's."""
    for index in range(own.intervals.size - 1, -1, -1):
        interval = own.intervals[index]
        ratio, d_high, slope = interval.ratio, 0.0, interval.d_value * interval.ratio + jacobian
        if interval.width < math.inf:
            d_high = interval.d_value * ratio + jacobian / interval.width
            slope = interval.d_value * interval.width * ratio * (1 - ratio) + jacobian * (1 - 2 * ratio)
        own.gradient[own.numbers.size + index] = slope
        if not interval.at_ceiling:
            own.intervals[interval.high].d_value += d_high
        if not interval.at_floor:
            own.intervals[interval.low].d_value += interval.d_value - d_high
