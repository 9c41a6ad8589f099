"""Proposals on the ages. Each touches the nodes that it moves and their children, parents first."""

import math

from softclock.arrays import Record, Records
from softclock.jit import inline_kernel
from softclock.sampling.posterior.hyperparameters import scale_hyperparameter
from softclock.sampling.posterior.knots import find_slot
from softclock.sampling.posterior.state import State, touch_node


@inline_kernel
def slide_age(state: State, move: Record, entries: Records, step: float) -> float:
    """On the logit scale between the oldest child and the youngest parent; the root, on the log of its height."""
    nodes = state.nodes
    low, high, age = 0.0, math.inf, 0.0
    for position in range(move.start, move.stop):
        node = touch_node(state, entries[position].node)
        if entries[position].weight != 0:
            age, low = node.age, max(low, nodes[node.left].age, nodes[node.right].age)
            if node.parent >= 0:
                high = min(high, nodes[node.parent].age)
    age, slope = _warped(age, low, high, math.exp(step))
    for position in range(move.start, move.stop):
        if entries[position].weight != 0:
            nodes[entries[position].node].age = age
    return math.log(slope)


@inline_kernel
def warp_ages(state: State, move: Record, entries: Records, step: float) -> float:
    """Slide all of a clade's ages above `cut` of its parent's. They keep their order, however close they lie.

    For the whole tree, `cut` is itself a height.
    """
    top = state.nodes[entries[move.start].node]
    high = state.nodes[top.parent].age if top.parent >= 0 else math.inf
    low, factor = top.floor + move.cut * (high - top.floor if top.parent >= 0 else 1.0), math.exp(step)
    position, log_jacobian = move.start, 0.0
    while position < move.stop:
        node = touch_node(state, entries[position].node)
        if node.age > low:
            node.age, slope = _warped(node.age, low, high, factor)
            log_jacobian += math.log(slope)
            position += 1
        else:
            position += entries[position].clade_size
    return log_jacobian


@inline_kernel
def squeeze_ages(state: State, move: Record, step: float) -> float:
    """The conditional prior pins a knot between the ages on its two sides; this takes those along, in their order.

    It reaches to the knots that are `move.reach` places away. With none above, all older ages shift alike.
    """
    knot, scalars = state.nodes[move.index], state.scalars[0]
    if not knot.is_knot:
        return 0.0
    low, middle = state.knots[max(knot.slot - move.reach, 0)].age, knot.age
    high = state.knots[knot.slot + move.reach].age if knot.slot + move.reach < scalars.n_knots else math.inf
    moved, slope = _warped(middle, low, high, math.exp(step))
    below, above = (moved - low) / (middle - low), 1 - (moved - middle) / (high - middle)
    n_below = n_above = 0
    for index in range(scalars.root, state.nodes.size):
        counted, node = state.counted_ages[index], state.nodes[index]  # the first is far quicker to read
        if (low < counted < high or counted == math.inf) and low < node.age < high:
            _touch_with_children(state, index)
            n_below, n_above = n_below + (node.age < middle), n_above + (node.age > middle)
            node.age = moved + (node.age - middle) * (below if node.age < middle else above)
    return math.log(slope) + n_below * math.log(below) + n_above * math.log(above)


@inline_kernel
def stretch_knots(state: State, move: Record, entries: Records, step: float) -> float:
    """Every other age keeps its share of the way through its slot, so none passes a knot and the prior stays smooth."""
    nodes, knots, log_jacobian = state.nodes, state.knots, 0.0
    for position in range(move.start, move.stop):
        node = touch_node(state, entries[position].node)
        if node.is_knot:
            node.age *= math.exp(entries[position].weight * step)
            log_jacobian += entries[position].weight * step
    for slot in range(state.scalars[0].n_knots - 1):
        slope = _stretched_slot(state, slot)[1]
        if not slope > 0:
            return -math.inf
        log_jacobian += knots[slot].count * math.log(slope)
    for node in nodes[state.scalars[0].root :]:
        if not node.is_knot:
            slot = find_slot(knots, state.scalars[0].n_knots, node.slot, node.age)
            low, slope = _stretched_slot(state, slot)
            node.age = low + (node.age - knots[slot].age) * slope
    return log_jacobian


@inline_kernel
def _stretched_slot(state: State, slot: int) -> tuple[float, float]:
    """Its new lower end, and its new width over the old."""
    low = state.nodes[state.knots[slot].node].age if slot else 0.0
    return low, (state.nodes[state.knots[slot + 1].node].age - low) / state.knots[slot].width


@inline_kernel
def shift_ranks(state: State, move: Record, entries: Records, step: float) -> float:
    """Uncalibrated ages each pass the same number of the others, as if those lay evenly in each slot.

    The conditional prior is flat in that measure. So a tight group enters and leaves a narrow slot freely, where a
    step in time would miss it, or be trapped in it.
    """
    members, log_jacobian = entries[move.start : move.stop], 0.0
    for entry in members:
        node = touch_node(state, entry.node)
        if entry.weight != 0:
            node.slot = find_slot(state.knots, state.scalars[0].n_knots, node.slot, node.age)
            state.knots[node.slot].count -= 1
    for entry in members:
        if entry.weight != 0:
            log_jacobian += math.log(_shift_rank(state, state.nodes[entry.node], step * move.reach))
    for entry in members:
        if entry.weight != 0:
            state.knots[state.nodes[entry.node].slot].count += 1
    return log_jacobian


@inline_kernel
def _shift_rank(state: State, node: Record, step: float) -> float:
    """Returns the slope of that map."""
    knots, slot = state.knots, node.slot
    density = (knots[slot].count + 1) / knots[slot].width
    rank = (node.age - knots[slot].age) * density + step
    while rank < 0 and slot > 0:
        slot -= 1
        rank += knots[slot].count + 1
    while rank >= knots[slot].count + 1 and slot < state.scalars[0].n_knots - 2:
        rank -= knots[slot].count + 1
        slot += 1
    spacing = knots[slot].width / (knots[slot].count + 1)
    node.age = knots[slot].age + rank * spacing
    return density * spacing


@inline_kernel
def swap_ages(state: State, move: Record, step: float) -> None:
    """With a knot some places away. No count changes, so knots can pass each other with many ages between them."""
    knot = state.nodes[move.index]
    slot = knot.slot + round(step * move.reach)
    if knot.is_knot and slot != knot.slot and 0 < slot < state.scalars[0].n_knots - 1:
        other = state.knots[slot].node
        _touch_with_children(state, move.index)
        _touch_with_children(state, other)
        knot.age, state.nodes[other].age = state.nodes[other].age, knot.age


@inline_kernel
def _touch_with_children(state: State, index: int) -> None:
    node = touch_node(state, index)
    touch_node(state, node.left)
    touch_node(state, node.right)


@inline_kernel
def _warped(age: float, low: float, high: float, factor: float) -> tuple[float, float]:
    """The age with its odds between the two ends multiplied by `factor`, and the slope of that map."""
    shrink = 1 / (1 + (age - low) / (high - low) * (factor - 1))
    return low + (age - low) * factor * shrink, factor * shrink * shrink


@inline_kernel
def stretch_ages(state: State, move: Record, entries: Records, step: float) -> float:
    """Scale each node's height above its oldest tip."""
    log_jacobian, weight, factor = 0.0, 0.0, 1.0
    for position in range(move.start, move.stop):
        entry = entries[position]
        node = touch_node(state, entry.node)
        if entry.weight != 0:
            if entry.weight != weight:
                weight, factor = entry.weight, math.exp(entry.weight * step)
            node.age = node.floor + (node.age - node.floor) * factor
            log_jacobian += node.leader * weight * step
    for index in range(state.hyperparameters.size if move.time_weight else 0):
        scale_hyperparameter(state, index, move.time_weight * state.hyperparameters[index].time_power * step)
    return log_jacobian
