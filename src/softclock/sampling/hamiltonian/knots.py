"""A force for the conditional prior, whose density jumps wherever an age passes a knot.

Each jump is spread over a ramp, on which an age counts partly in the slot on either side. The `ramp` is its half-width,
as a share of the knot's age. The Metropolis step uses the true density, and so pays only for the ages that lie on a
ramp at a trajectory's two ends, however many knots they have passed.
"""

import math

from softclock.arrays import Record
from softclock.jit import inline_kernel, inner_kernel
from softclock.model.time_priors import log_kernel, log_mass
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.knots import find_slot
from softclock.sampling.posterior.state import State

DIGAMMA_OFFSET = 0.56  # log(n + this) is close to the slope of log n!


@inner_kernel
def count_on_ramps(state: State, own: Hamiltonian, ramp: float) -> None:
    knots = own.knots
    _sort_knots(own)
    measure_slots(state, own)
    for interval in own.intervals:
        if not interval.is_knot:
            interval.slot = slot = find_slot(knots, knots.size, interval.slot, interval.value)
            knots[slot].count += 1
            first = end = slot + 1
            while first > 1 and interval.value < knots[first - 1].age * (1 + ramp):
                first -= 1
            while end < knots.size - 1 and interval.value > knots[end].age * (1 - ramp):
                end += 1
            interval.first_ramp, interval.end_ramp = first, end
            for index in range(first, end):
                place = _place_on_ramp(interval, knots[index], ramp)
                upwards = 0.5 + place * (0.75 - 0.25 * place * place) - (index <= slot)
                knots[index].count += upwards
                knots[index - 1].count -= upwards


@inline_kernel
def _place_on_ramp(interval: Record, knot: Record, ramp: float) -> float:
    """From -1 to 1."""
    return (interval.value / knot.age - 1) / ramp


@inline_kernel
def _sort_knots(own: Hamiltonian) -> None:
    """By insertion, as the order seldom changes. Their counts are cleared."""
    knots = own.knots
    for index in range(1, knots.size):
        moving, place = knots[index].interval, index
        age, knots[index - 1].count = own.intervals[moving].value, 0.0
        while knots[place - 1].age > age:
            knots[place].interval, knots[place].age = knots[place - 1].interval, knots[place - 1].age
            place -= 1
        knots[place].interval, knots[place].age = moving, age


@inner_kernel
def measure_slots(state: State, own: Hamiltonian) -> float:
    """Returns the log of their normaliser, for the counts as they stand."""
    kind, constants, parameters, total = state.scalars[0].time_prior, state.time_constants, state.hyperparameters, 0.0
    for index, knot in enumerate(own.knots):
        knot.log_kernel = log_kernel(kind, constants, parameters, knot.age)
        if index:
            below = own.knots[index - 1]
            width = knot.age - below.age
            below.log_mass = log_mass(kind, constants, parameters, width, below.log_kernel, knot.log_kernel)
            total -= below.count * below.log_mass
    return total


@inner_kernel
def ramps_error(state: State, own: Hamiltonian, ramp: float) -> float:
    """The true log density less that with ramps. The state must be scored, at the intervals' ages."""
    count_on_ramps(state, own, ramp)
    error = state.scalars[0].slots_term
    for knot in own.knots[:-1]:
        error -= math.lgamma(knot.count + 1) - knot.count * knot.log_mass
    return error


@inline_kernel
def add_slots(own: Hamiltonian, ramp: float) -> None:
    """The derivatives of the slots' log factors, n! / K^n, to each interval's `d_value`."""
    knots = own.knots
    for index in range(1, knots.size):
        knot, below = knots[index], knots[index - 1]
        own.intervals[knot.interval].d_value -= below.count * math.exp(knot.log_kernel - below.log_mass)
        if index < knots.size - 1:
            own.intervals[knot.interval].d_value += knot.count * math.exp(knot.log_kernel - knot.log_mass)
            knot.jump = math.log((knot.count + DIGAMMA_OFFSET) / (below.count + DIGAMMA_OFFSET))
            knot.jump += below.log_mass - knot.log_mass
    for interval in own.intervals:
        for index in range(interval.first_ramp, interval.end_ramp):
            knot = knots[index]
            slope = knot.jump * 0.75 * (1 - _place_on_ramp(interval, knot, ramp) ** 2) / (ramp * knot.age)
            interval.d_value += slope
            own.intervals[knot.interval].d_value -= slope * interval.value / knot.age
