"""The conditional prior without its jumps, for when there are no data.

It is exactly this. Every node has a uniform quantile, and the root 1. The calibrated ages come from their densities,
in the order of their quantiles. Any other age divides the kernel's mass in its slot as its quantile divides the slot's.
Given the ages, the slots' widths in quantiles are Dirichlet. A trajectory draws those, and then moves the quantiles,
whose density is flat, and the calibrated ages, whose order it keeps.

The intervals are the calibrated ages, then their quantiles but the root's, and then the other nodes' quantiles.
"""

import math

import numpy as np

from softclock.arrays import Record, Records
from softclock.jit import inline_kernel, inner_kernel, merged_kernel
from softclock.model.time_priors import log_mass
from softclock.model.time_priors.birth_death import GROWTH, SAMPLED_BIRTH, sampled_birth_from, saturating
from softclock.model.time_priors.estimated import kernel_shape
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.knots import find_slot
from softclock.sampling.posterior.state import State

SMALL_STEP = 1e-6  # of a finite difference, in a logarithm


@merged_kernel
def _uncalibrated(own: Hamiltonian) -> Records:
    return own.intervals[2 * own.slots.size - 1 :]


@inner_kernel
def draw_quantiles(state: State, own: Hamiltonian, rng: np.random.Generator) -> None:
    total = 0.0
    for rank in range(own.slots.size):
        slot, node = own.slots[own.slots.size - 1 - rank], state.knots[rank + 1].node
        slot.age, slot.quantile = own.nodes[node].age_interval, own.nodes[node].interval
        slot.low_quantile, slot.width = total, rng.standard_gamma(state.knots[rank].count + 1.0)
        own.intervals[slot.age].value, total = state.nodes[node].age, total + slot.width
    for index, slot in enumerate(own.slots):
        slot.low_quantile, slot.width = slot.low_quantile / total, slot.width / total
        if index:
            own.intervals[slot.quantile].value = own.slots[index - 1].low_quantile
            _link_calibrated(own, index)
    for interval in _uncalibrated(own)[::-1]:
        _read_quantile(state, own, interval)
        _link_uncalibrated(state, own, interval)


@inline_kernel
def _link_calibrated(own: Hamiltonian, index: int) -> None:
    """To its nearest neighbours among those before it, which are the root and the tighter calibrations."""
    slots, above, below = own.slots, index - 1, index + 1
    while slots[above].age > slots[index].age:
        above -= 1
    while below < slots.size and slots[below].age > slots[index].age:
        below += 1
    age, quantile = own.intervals[slots[index].age], own.intervals[slots[index].quantile]
    age.high, quantile.high = slots[above].age, slots[above].quantile
    age.low, quantile.low = (slots[below].age, slots[below].quantile) if below < slots.size else (-1, -1)


@inline_kernel
def _link_uncalibrated(state: State, own: Hamiltonian, interval: Record) -> None:
    """To its oldest calibrated descendant."""
    node, interval.low = state.nodes[interval.node], -1
    for child in (node.left, node.right):
        if child > state.scalars[0].root:
            low = own.nodes[child].interval
            low = low if state.nodes[child].is_knot else own.intervals[low].low
            if low >= 0 and (interval.low < 0 or own.intervals[low].value > own.intervals[interval.low].value):
                interval.low = low


@inline_kernel
def _read_quantile(state: State, own: Hamiltonian, interval: Record) -> None:
    scalars, node = state.scalars[0], state.nodes[interval.node]
    rank = find_slot(state.knots, scalars.n_knots, node.slot, node.age)
    knot, interval.slot = state.knots[rank], own.slots.size - 1 - rank
    constants, height, slot = state.time_constants, node.age - knot.age, own.slots[interval.slot]
    below = log_mass(scalars.time_prior, constants, state.hyperparameters, height, knot.log_kernel, node.log_kernel)
    interval.value = slot.low_quantile + slot.width * math.exp(below - knot.log_mass)


@inline_kernel
def quantiles_log_factor(state: State, own: Hamiltonian) -> float:
    """The Jacobian and the widths' density, which together cancel all but the calibrations in the prior on ages."""
    total = -state.scalars[0].slots_term
    for interval in _uncalibrated(own):
        total -= state.nodes[interval.node].log_kernel
    return total


@inner_kernel
def _prepare_slots(state: State, own: Hamiltonian) -> float:
    """Returns the kernel's growth."""
    constants, parameters = state.time_constants, state.hyperparameters
    if state.scalars[0].n_time_parameters:
        growth, sampled_birth = kernel_shape(constants, parameters[0].value, parameters[1].value)
    else:
        growth, sampled_birth = constants[GROWTH], constants[SAMPLED_BIRTH]
    age = quantile = 0.0
    for slot in own.slots[::-1]:
        slot.low_age, slot.low_quantile = age, quantile
        age, quantile = own.intervals[slot.age].value, own.intervals[slot.quantile].value if slot.quantile >= 0 else 1.0
        slot.sampled_birth = sampled_birth_from(growth, sampled_birth, slot.low_age)
        slot.whole, slot.width = saturating(-growth, age - slot.low_age), quantile - slot.low_quantile
    return growth


@inline_kernel
def _part(slot: Record, share: float) -> float:
    """The kernel's u at the age that has this share of the slot's mass below it; `whole` is u at the top."""
    return share * slot.whole / (1 + slot.sampled_birth * slot.whole * (1 - share))


@inline_kernel
def _age(own: Hamiltonian, growth: float, interval: Record) -> float:
    slot = own.slots[interval.slot]
    part = _part(slot, interval.share)
    return slot.low_age + (math.log1p(growth * part) / growth if growth else part)


@inline_kernel
def place_by_quantiles(state: State, own: Hamiltonian) -> None:
    growth, slots = _prepare_slots(state, own), own.slots
    for interval in own.intervals[: slots.size]:
        state.nodes[interval.node].age = interval.value
    for interval in _uncalibrated(own):
        while interval.slot > 0 and interval.value > slots[interval.slot - 1].low_quantile:
            interval.slot -= 1
        while interval.value < slots[interval.slot].low_quantile:
            interval.slot += 1
        interval.share = (interval.value - slots[interval.slot].low_quantile) / slots[interval.slot].width
        state.nodes[interval.node].age = _age(own, growth, interval)


@inline_kernel
def pull_back_quantiles(state: State, own: Hamiltonian) -> None:
    """From `d_age` to the intervals and the kernel's parameters."""
    for index in range(state.scalars[0].n_time_parameters):
        parameter, place = state.hyperparameters[index], own.numbers.size - state.hyperparameters.size + index
        parameter.value *= 1 + SMALL_STEP
        growth, parameter.value = _prepare_slots(state, own), own.exponentials[place]
        for interval in _uncalibrated(own):
            change = _age(own, growth, interval) - state.nodes[interval.node].age
            own.gradient[place] += own.nodes[interval.node].d_age * change / SMALL_STEP
    growth = _prepare_slots(state, own)
    for interval in own.intervals[: own.slots.size]:
        interval.d_value = own.nodes[interval.node].d_age
    for interval in _uncalibrated(own):
        _pull_back(own, growth, interval)


@inline_kernel
def _kernel(slot: Record, growth: float, part: float) -> float:
    """Over that at the slot's lower end."""
    return (1 + growth * part) / (1 + slot.sampled_birth * part) ** 2


@inline_kernel
def _pull_back(own: Hamiltonian, growth: float, interval: Record) -> None:
    slot, share = own.slots[interval.slot], interval.share
    d_mass = own.nodes[interval.node].d_age / _kernel(slot, growth, _part(slot, share))
    interval.d_value = d_mass * slot.whole / ((1 + slot.sampled_birth * slot.whole) * slot.width)
    own.intervals[slot.age].d_value += d_mass * share * _kernel(slot, growth, slot.whole)
    if slot.quantile >= 0:
        own.intervals[slot.quantile].d_value -= interval.d_value * share
    if interval.slot + 1 < own.slots.size:
        below = own.slots[interval.slot + 1]
        own.intervals[below.age].d_value += d_mass * (1 - share)
        own.intervals[below.quantile].d_value -= interval.d_value * (1 - share)
