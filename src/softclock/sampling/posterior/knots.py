"""The conditional prior. Calibrated ages are knots that cut time into slots; n ages in one of mass K add n! / K^n."""

import math

from softclock.arrays import Floats, Record, Records
from softclock.jit import inline_kernel, vector_kernel
from softclock.model.time_priors import log_kernel, log_mass
from softclock.sampling.posterior.state import State


@inline_kernel
def calibration_row(node: Record) -> int:
    return node.fallback if node.wrong else node.calibration


@inline_kernel
def update_knots(state: State) -> None:
    """The counts follow from the touched nodes' ages. So once those are undone, this puts the counts back."""
    scalars, knots = state.scalars[0], state.knots
    first, last = knots.size, 0  # the places that knots leave, pass or take
    if scalars.rescoring:
        _list_knots(state)
        first, last = 1, scalars.n_knots - 1
    for position in range(scalars.n_nodes):
        index = state.touched_nodes[position]
        node = state.nodes[index]
        if node.is_knot:
            if not scalars.rescoring and node.age != knots[node.slot].age:
                slot = find_slot(knots, scalars.n_knots, node.slot - 1, node.age)
                first, last = min(first, node.slot, slot + 1), max(last, node.slot, slot)
        elif index > scalars.root and node.age != state.counted_ages[index]:
            was = find_slot(knots, scalars.n_knots, node.slot, state.counted_ages[index])
            node.slot, state.counted_ages[index] = find_slot(knots, scalars.n_knots, was, node.age), node.age
            if node.slot != was:
                scalars.slots_term += _add_to_slot(state, knots[was], -1) + _add_to_slot(state, knots[node.slot], 1)
    if first <= last:
        slots = range(first - 1, min(last + 1, scalars.n_knots - 1))
        scalars.slots_term = 0.0 if scalars.rescoring else scalars.slots_term - _slots_term(state, slots)
        _sort_knots(state, first, last)
        _measure_slots(state, slots)
        scalars.slots_term += _slots_term(state, slots)


@inline_kernel
def _list_knots(state: State) -> None:
    scalars = state.scalars[0]
    scalars.n_knots = 1
    state.knots[0].log_kernel = log_kernel(scalars.time_prior, state.time_constants, state.hyperparameters, 0.0)
    for index in range(scalars.root, state.nodes.size):
        node = state.nodes[index]
        node.slot, node.is_knot = 0, calibration_row(node) >= 0
        state.counted_ages[index] = math.inf if node.is_knot else node.age
        if node.is_knot:
            state.knots[scalars.n_knots].node, state.knots[scalars.n_knots].age = index, math.nan
            scalars.n_knots += 1


@inline_kernel
def find_slot(knots: Records, n_knots: int, slot: int, age: float) -> int:
    while slot > 0 and age < knots[slot].age:
        slot -= 1
    while slot < n_knots - 2 and age >= knots[slot + 1].age:
        slot += 1
    return slot


@inline_kernel
def _add_to_slot(state: State, knot: Record, number: int) -> float:
    knot.count += number
    return state.log_factorial[knot.count] - state.log_factorial[knot.count - number] - number * knot.log_mass


@inline_kernel
def _slots_term(state: State, slots: range) -> float:
    total = 0.0
    for knot in state.knots[slots.start : slots.stop]:
        if knot.count:
            total += state.log_factorial[knot.count] - knot.count * knot.log_mass
    return total


@inline_kernel
def _sort_knots(state: State, first: int, last: int) -> None:
    """By insertion, as the order seldom changes. Each gets the number of ages between it and the knot below these."""
    nodes, knots, younger = state.nodes, state.knots, 0
    ages, low = state.counted_ages[state.scalars[0].root :], knots[first - 1].age
    for position in range(first, last + 1):
        moving, place = knots[position].node, position
        age, younger = nodes[moving].age, younger + knots[position - 1].count
        n_below = younger if age == knots[position].age else _count_between(ages, low, age)
        while place > first and nodes[knots[place - 1].node].age > age:
            knots[place].node, knots[place].n_below = knots[place - 1].node, knots[place - 1].n_below
            place -= 1
        knots[place].node, knots[place].n_below = moving, n_below
    knots[first - 1].n_below = 0
    if last + 1 < state.scalars[0].n_knots:
        knots[last + 1].n_below = younger + knots[last].count


@inline_kernel
def _measure_slots(state: State, slots: range) -> None:
    for slot in slots:
        below, above = state.knots[slot], state.knots[slot + 1]
        node = state.nodes[above.node]
        node.slot, below.count = slot + 1, above.n_below - below.n_below
        if node.age != above.age or node.age - below.age != below.width:
            above.age, above.log_kernel, below.width = node.age, node.log_kernel, node.age - below.age
            below.log_mass = log_mass(
                state.scalars[0].time_prior,
                state.time_constants,
                state.hyperparameters,
                below.width,
                below.log_kernel,
                above.log_kernel,
            )


@vector_kernel
def _count_between(ages: Floats, low: float, high: float) -> int:
    count = 0
    for index in range(ages.size):
        count += (low <= ages[index]) & (ages[index] < high)
    return count
