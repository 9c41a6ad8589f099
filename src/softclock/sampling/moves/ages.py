"""Proposals. Each changes the state in place by a symmetric `step` and returns its log Jacobian, if it has one.

The chain's coordinates are ages and the logarithms of everything else. When ages or mu move, a well-measured branch
keeps its length and a poorly measured one keeps its rate: its log length takes the share `give` of the change. As
`give` is the same for a move and its reverse, that is a shear, with Jacobian 1.
"""

import math

from softclock.jit import inline_kernel
from softclock.model.locus_prior import gamma_log_density
from softclock.sampling.posterior.rates import CORRELATED
from softclock.sampling.posterior.state import (
    Record,
    Records,
    State,
    duration,
    record,
    touch_branch,
    touch_node,
    touch_piece,
)

(
    SLIDE,  # one age, between its children and its parent
    STRETCH,  # many ages, each by its own weight
    LEAP,  # a stretch that is aimed at a calibration
    WARP,  # the ages of a clade within a slice of time
    SQUEEZE,  # a calibrated age, with all ages between it and the next calibrated ones
    SWAP,  # the ages of two calibrated nodes that are near each other in time
    LENGTH,  # one branch of a locus tree
    RIDGE,  # branch lengths that the data cannot tell apart
    RATE,  # one piece, which its descendants follow under the correlated clock
    SCALE,  # only what the move's weights name
    SPREAD,  # sigma2, with the rates that the data leave free
) = range(11)
MOVE = record(
    reals="step mu_weight sigma2_weight cut",
    # start, stop: its entries. node: for SQUEEZE and SWAP. branch: for LENGTH, or a substitution parameter; else -1.
    # first_anchor, end_anchor: the calibrated nodes that a LEAP moves.
    # It runs when the sweep's number plus its own index is a multiple of `period`, a power of 2.
    # key: names the move, so that its step outlasts a new schedule.
    integers="kind first_locus end_locus start stop node branch first_anchor end_anchor period repeats key",
    # bars: mu_bar and sigma2_bar go along. loose: every branch keeps its rate. fixed: its step is not tuned.
    # together: all branches below the first change alike, so each is held by its descendants' data too.
    flags="bars loose together fixed",
)
# A node that a move concerns, parents first; for RIDGE, a branch.
# Nodes that share an age have one `leader`, for the Jacobian.
ENTRY = record(reals="weight", integers="node clade_size", flags="leader")
NO_CHANGE = 1e-13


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
    """Slide all of a clade's ages above `cut` of its parent's. They keep their order, however close they lie."""
    top = state.nodes[entries[move.start].node]
    high = state.nodes[top.parent].age
    low, factor = top.floor + move.cut * (high - top.floor), math.exp(step)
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
    """The conditional prior pins a knot between the crowds on its two sides; this takes the crowds along."""
    knot = state.nodes[move.node]
    if not knot.is_knot:
        return 0.0
    low, middle = state.knots[knot.slot - 1].age, knot.age
    high = state.knots[knot.slot + 1].age if knot.parent >= 0 else math.inf
    moved, slope = _warped(middle, low, high, math.exp(step))
    below, above = (moved - low) / (middle - low), (high - moved) / (high - middle) if knot.parent >= 0 else 1.0
    n_below = n_above = 0
    for index in range(state.whole[0].root, state.nodes.size):
        node = state.nodes[index]
        if low < node.age < high:
            _touch_with_children(state, index)
            if node.age < middle:
                node.age, n_below = low + (node.age - low) * below, n_below + 1
            elif node.age > middle:
                node.age, n_above = high - (high - node.age) * above, n_above + 1
    knot.age = moved
    return math.log(slope) + n_below * math.log(below) + n_above * math.log(above)


@inline_kernel
def swap_ages(state: State, move: Record, step: float) -> None:
    """With the knot `step` places away. No count changes, so knots can pass each other with a crowd between them."""
    knot = state.nodes[move.node]
    slot = knot.slot + round(step)
    if knot.is_knot and slot != knot.slot and 0 < slot < state.whole[0].n_knots - 1:
        other = state.knots[slot].node
        _touch_with_children(state, move.node)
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
            log_jacobian += entry.leader * weight * step
    return log_jacobian


@inline_kernel
def scale_branch(state: State, index: int, sigma2: float, step: float) -> None:
    branch = touch_branch(state, index)
    piece = state.pieces[branch.piece]
    step /= math.sqrt(1 / (sigma2 * state.nodes[piece.node].span) + piece.precision)
    branch.log_length += step
    _shift_pieces(state, branch, step)


@inline_kernel
def shift_lengths(state: State, move: Record, entries: Records, step: float) -> float:
    """Along a straight line in the lengths themselves, as the likelihood's ridges run."""
    log_jacobian = 0.0
    for position in range(move.start, move.stop):
        branch = touch_branch(state, entries[position].node)
        ratio = 1 + entries[position].weight * step / branch.length
        if not ratio > 0:
            return -math.inf
        branch.log_length += math.log(ratio)
        _shift_pieces(state, branch, branch.log_length - branch.old_log_length)
        log_jacobian -= branch.log_length - branch.old_log_length
    return log_jacobian


@inline_kernel
def scale_parameter(state: State, index: int, step: float) -> float:
    """Returns the change in its prior."""
    parameter = touch_branch(state, index)
    parameter.log_length += step
    before = gamma_log_density(parameter.shape, parameter.rate, parameter.old_log_length)
    return gamma_log_density(parameter.shape, parameter.rate, parameter.log_length) - before


@inline_kernel
def follow(state: State, move: Record, entries: Records, locus: int, push: float) -> None:
    """Carry the changes in durations, in mu and in ancestors' rates into the rates. The first entry gets `push`."""
    whole, nodes, pieces = state.whole[0], state.nodes, state.pieces
    base, correlated = locus * nodes.size, whole.clock == CORRELATED
    sigma2 = 0.0 if move.loose else _midway_sigma2(state.loci[locus])
    position = move.start
    while position < move.stop:
        entry = entries[position]
        node = nodes[entry.node]
        position += 1
        if move.kind in (SQUEEZE, SWAP) and not node.touched:
            continue
        piece = touch_piece(state, base + entry.node)
        if entry.node == whole.root:
            continue
        anchor = pieces[base + (node.parent if correlated else whole.root)]
        drift, push = anchor.log_rate - anchor.old_log_rate + push, 0.0
        stretch = node.log_duration - node.old_log_duration + drift
        if piece.branch >= 0 and abs(stretch) > NO_CHANGE:
            whole_branch = piece.sibling == base + entry.node
            together = move.together and position > move.start + 1
            if whole_branch or together:
                give = _give(state, node, piece.clade_precision if together else piece.precision, sigma2)
                drift -= (1 - give) * stretch
                if give > 0 and whole_branch:
                    touch_branch(state, piece.branch).log_length += give * stretch
                elif give > 0 and not state.branches[piece.branch].unsettled:
                    _unsettle(state, piece.branch, 1.0)
            else:
                first = nodes[pieces[state.branches[piece.branch].piece].node]
                _unsettle(state, piece.branch, _give(state, first, piece.precision, sigma2))
        piece.log_rate += drift
        if (move.kind == RATE and drift == 0) or (move.kind == WARP and node.age == node.old_age):
            position += entry.clade_size - 1


@inline_kernel
def spread(state: State, move: Record, entries: Records, locus: int) -> float:
    """After a change in sigma2, keep each log rate at the same quantile of its approximate conditional posterior."""
    whole, nodes, pieces, variance = state.whole[0], state.nodes, state.pieces, state.loci[locus]
    base, correlated = locus * nodes.size, whole.clock == CORRELATED
    sigma2, log_jacobian = _midway_sigma2(variance), 0.0
    for position in range(move.start, move.stop):
        index = entries[position].node
        node, piece = nodes[index], touch_piece(state, base + index)
        if index == whole.root or _give(state, node, piece.clade_precision, sigma2) == 0:
            continue
        anchor = pieces[base + (node.parent if correlated else whole.root)]
        span = (duration(nodes, index) + duration(nodes, node.parent)) / 2 if correlated else 1.0
        old_mean, old_variance = _conditional(piece, node, anchor.old_log_rate, variance.old_sigma2 * span)
        new_mean, new_variance = _conditional(piece, node, anchor.log_rate, variance.sigma2 * span)
        widening = math.sqrt(new_variance / old_variance)
        piece.log_rate = new_mean + widening * (piece.log_rate - old_mean)
        log_jacobian += math.log(widening)
        if piece.sibling != base + index:
            _unsettle(state, piece.branch, 1.0)
        elif piece.branch >= 0:
            touch_branch(state, piece.branch).log_length += piece.log_rate - piece.old_log_rate
    return log_jacobian


@inline_kernel
def _conditional(piece: Record, node: Record, anchor: float, prior_variance: float) -> tuple[float, float]:
    variance = prior_variance / (1 + prior_variance * piece.precision)
    pull = anchor / prior_variance - 0.5 + piece.precision * (piece.estimate - node.log_duration)
    return pull * variance, variance


@inline_kernel
def _midway_sigma2(locus: Record) -> float:
    return locus.sigma2 if locus.sigma2 == locus.old_sigma2 else math.sqrt(locus.sigma2 * locus.old_sigma2)


@inline_kernel
def _give(state: State, node: Record, precision: float, sigma2: float) -> float:
    """A small share is not worth an evaluation of the likelihood, and counts as 0."""
    stiffness = 1 + sigma2 * node.span * precision
    return 1 / stiffness if stiffness * state.whole[0].least_give < 1 else 0.0


@inline_kernel
def _unsettle(state: State, index: int, give: float) -> None:
    branch = touch_branch(state, index)
    branch.unsettled, branch.give = True, give


@inline_kernel
def settle(state: State, first_touched: int) -> None:
    """Scale the pieces of each compound branch together, so that its length takes only its share of their change."""
    for position in range(first_touched, state.whole[0].n_branches):
        branch = state.branches[state.touched_branches[position]]
        if branch.unsettled:
            stretch = summed_log_length(state, branch) - branch.log_length
            branch.log_length += branch.give * stretch
            _shift_pieces(state, branch, (branch.give - 1) * stretch)


@inline_kernel
def summed_log_length(state: State, branch: Record) -> float:
    total, index = 0.0, branch.piece
    while True:
        piece = state.pieces[index]
        total += math.exp(piece.log_rate + state.nodes[piece.node].log_duration)
        index = piece.sibling
        if index == branch.piece:
            return math.log(total)


@inline_kernel
def _shift_pieces(state: State, branch: Record, step: float) -> None:
    index = branch.piece
    while True:
        piece = touch_piece(state, index)
        piece.log_rate += step
        index = piece.sibling
        if index == branch.piece:
            return
