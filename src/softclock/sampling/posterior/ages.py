"""The prior on ages, kept up to date as ages move."""

import math

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel, vector_kernel
from softclock.model.birth_death import log_kernel, log_kernel_mass
from softclock.model.calibrations import calibration_log_density
from softclock.model.clocks import sister_determinant
from softclock.model.locus_prior import gamma_log_density
from softclock.model.specification import Clock
from softclock.sampling.posterior.state import (
    CONDITIONAL,
    MULTIPLICATIVE,
    NO_KERNEL,
    Record,
    Records,
    State,
    duration,
    touch_node,
)

CORRELATED = int(Clock.CORRELATED)


@inline_kernel
def update_ages(state: State) -> float:
    """The change in all that depends on the touched nodes' ages alone. Children of moved nodes must be touched too."""
    whole, nodes = state.whole[0], state.nodes
    for position in range(whole.n_nodes):
        index = state.touched_nodes[position]
        if index != whole.root:
            if not duration(nodes, index) > 0:
                return -math.inf
            nodes[index].log_duration = math.log(duration(nodes, index))
            if whole.clock == CORRELATED:
                touch_node(state, nodes[index].parent)

    change = 0.0
    for position in range(whole.n_nodes):
        index = state.touched_nodes[position]
        if index >= whole.root:
            change += _update_node(state, index)
    if not change > -math.inf:
        return change
    if whole.construction == CONDITIONAL:
        whole.knots_moved = True
        update_slots(state)
    elif whole.construction == MULTIPLICATIVE and nodes[whole.root].age != nodes[whole.root].old_age:
        whole.normaliser = _multiplicative_normaliser(whole, nodes)
    return change + whole.normaliser - whole.old_normaliser


@inline_kernel
def _update_node(state: State, index: int) -> float:
    whole, nodes = state.whole[0], state.nodes
    node = nodes[index]
    if node.age == node.old_age and whole.clock != CORRELATED:
        return 0.0
    if node.age != node.old_age and whole.construction != NO_KERNEL:
        node.log_kernel = log_kernel(whole.growth, whole.crowding, node.age)
    node.term = 0.0 if node.is_knot else node.log_kernel
    if node.calibration >= 0:
        node.term += calibration_log_density(state.calibrations[node.calibration], node.age)
    if whole.clock == CORRELATED:
        determinant = sister_determinant(
            duration(nodes, index), duration(nodes, node.left), duration(nodes, node.right)
        )
        node.term -= state.loci.size * math.log(determinant) / 2
    return node.term - node.old_term


@inline_kernel
def _multiplicative_normaliser(whole: Record, nodes: Records) -> float:
    root = nodes[whole.root]
    total, start, log_mass = 0.0, -1.0, 0.0
    for index in range(whole.root + 1, nodes.size):
        if nodes[index].neighbour != start:
            start = nodes[index].neighbour
            at_start = log_kernel(whole.growth, whole.crowding, start)
            log_mass = log_kernel_mass(whole.growth, root.age - start, at_start, root.log_kernel)
        total -= log_mass
    if whole.samples_birth:
        total += gamma_log_density(
            whole.birth_prior_shape, whole.birth_prior_rate, whole.log_birth + math.log(root.age)
        )
    return total


@inline_kernel
def update_slots(state: State) -> None:
    """Count the uncalibrated ages between knots. Called again after a rejection, it puts the counts back."""
    whole, knots, knot_moved = state.whole[0], state.knots, False
    for position in range(whole.n_nodes):
        index = state.touched_nodes[position]
        node = state.nodes[index]
        if node.is_knot:
            knot_moved |= node.age != knots[node.slot].age
        elif index > whole.root and node.age != state.counted_ages[index]:
            was = _find_slot(knots, whole.n_knots, node.slot, state.counted_ages[index])
            node.slot, state.counted_ages[index] = _find_slot(knots, whole.n_knots, was, node.age), node.age
            if node.slot != was:
                whole.normaliser += _add_to_slot(state, knots[was], -1) + _add_to_slot(state, knots[node.slot], 1)
    if knot_moved:
        _move_knots(state)


@inline_kernel
def _find_slot(knots: Records, n_knots: int, slot: int, age: float) -> int:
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
def _move_knots(state: State) -> None:
    whole, nodes, knots = state.whole[0], state.nodes, state.knots
    younger = 0
    for position in range(1, whole.n_knots):  # an insertion sort, as the order seldom changes
        moving, place = knots[position].node, position
        age, younger = nodes[moving].age, younger + knots[position - 1].count
        n_below = younger if age == knots[position].age else _count_below(state.counted_ages[whole.root :], age)
        while place > 1 and nodes[knots[place - 1].node].age > age:
            knots[place].node, knots[place].n_below = knots[place - 1].node, knots[place - 1].n_below
            place -= 1
        knots[place].node, knots[place].n_below = moving, n_below

    whole.normaliser = 0.0
    for slot in range(whole.n_knots - 1):
        below, above = knots[slot], knots[slot + 1]
        node = nodes[above.node]
        node.slot, below.count = slot + 1, above.n_below - below.n_below
        if node.age != above.age or node.age - below.age != below.width:
            above.age, above.log_kernel, below.width = node.age, node.log_kernel, node.age - below.age
            below.log_mass = log_kernel_mass(whole.growth, below.width, below.log_kernel, above.log_kernel)
        if below.count:
            whole.normaliser += state.log_factorial[below.count] - below.count * below.log_mass


@vector_kernel
def _count_below(ages: Floats, limit: float) -> int:
    count = 0
    for index in range(ages.size):
        count += ages[index] < limit
    return count


@bare_kernel
def score_ages(state: State) -> float:
    """What `update_ages` keeps track of, from scratch."""
    whole, knots = state.whole[0], state.knots
    whole.n_knots, whole.normaliser, whole.old_normaliser = 1, 0.0, 0.0
    if whole.samples_birth:
        birth = math.exp(whole.log_birth)
        whole.growth, whole.crowding = whole.growth_per_birth * birth, whole.crowding_per_birth * birth
    for index in range(state.nodes.size):
        node = touch_node(state, index)
        node.old_age, node.old_term, node.slot = math.nan, 0.0, 0
        node.is_knot = index == whole.root or (whole.construction == CONDITIONAL and node.calibration >= 0)
        state.counted_ages[index] = math.inf if node.is_knot else node.age
        if node.is_knot:
            knots[whole.n_knots].node, knots[whole.n_knots].age = index, math.nan
            whole.n_knots += 1
    total = update_ages(state)
    close_ages(state, True)
    return total


@inline_kernel
def close_ages(state: State, accepted: bool) -> None:
    whole, nodes = state.whole[0], state.nodes
    for position in range(whole.n_nodes):
        node = nodes[state.touched_nodes[position]]
        node.touched = False
        if accepted:
            node.old_age, node.old_log_duration = node.age, node.log_duration
            node.old_log_kernel, node.old_term = node.log_kernel, node.term
        else:
            node.age, node.log_duration = node.old_age, node.old_log_duration
            node.log_kernel, node.term = node.old_log_kernel, node.old_term
    if accepted:
        whole.old_normaliser = whole.normaliser
    else:
        if whole.knots_moved:
            update_slots(state)
        whole.normaliser = whole.old_normaliser
    whole.n_nodes, whole.knots_moved = 0, False
