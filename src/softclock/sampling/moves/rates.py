"""Proposals on one locus, and how its rates follow the ages and mu.

When those move, a well-measured branch keeps its length and a poorly measured one keeps its rate: its log length takes
the share `shrinkage` of the change. That is the same for a move and its reverse, so this is a shear, with Jacobian 1.
"""

import math

from softclock.arrays import Ints, Record, Records
from softclock.jit import inline_kernel
from softclock.model.priors import gamma_log_density
from softclock.sampling.posterior.lineages import lineage_effects
from softclock.sampling.posterior.quadratic import summed_log_length
from softclock.sampling.posterior.state import State, touch_coordinate, touch_piece

LEAST_SHRINKAGE = 0.2  # a smaller share is not worth an evaluation of the likelihood, and counts as 0
NO_CHANGE = 1e-13


@inline_kernel
def scale_length(state: State, row: int, sigma2: float, step: float) -> None:
    branch = touch_coordinate(state, row)
    piece = state.pieces[branch.piece]
    step /= math.sqrt(1 / (sigma2 * state.nodes[piece.node].span) + piece.precision)
    branch.log_value += step
    shift_pieces(state, branch, step)


@inline_kernel
def shift_lengths(state: State, move: Record, entries: Records, step: float) -> float:
    """Along a straight line in the lengths themselves, as the likelihood's ridges run."""
    log_jacobian = 0.0
    for position in range(move.start, move.stop):
        branch = touch_coordinate(state, entries[position].node)
        ratio = 1 + entries[position].weight * step / branch.value
        if not ratio > 0:
            return -math.inf
        branch.log_value += math.log(ratio)
        shift_pieces(state, branch, branch.log_value - branch.old_log_value)
        log_jacobian -= branch.log_value - branch.old_log_value
    return log_jacobian


@inline_kernel
def scale_substitution_parameter(state: State, row: int, step: float) -> None:
    parameter = touch_coordinate(state, row)
    parameter.log_value += step
    before = gamma_log_density(parameter.shape, parameter.rate, parameter.old_log_value)
    state.scalars[0].prior_change += gamma_log_density(parameter.shape, parameter.rate, parameter.log_value) - before


@inline_kernel
def push_rate(state: State, move: Record, entries: Records, locus: int, step: float) -> None:
    """Move the first entry's rate. The others follow, but for the clades below a rate that the data hold."""
    sigma2, position = state.loci[locus].sigma2, move.start
    push = step * math.sqrt(sigma2)
    while position < move.stop:
        entry = entries[position]
        change = _follow_piece(state, locus * state.nodes.size + entry.node, push, sigma2, position > move.start)
        position, push = position + (1 if change else entry.clade_size), 0.0
    _settle(state)


@inline_kernel
def follow(state: State, move: Record, nodes: Ints, locus: int) -> None:
    """Carry the changes in durations, lineage effects and mu into these nodes' rates, parents first."""
    own, base = state.loci[locus], locus * state.nodes.size
    sigma2 = own.sigma2 if own.sigma2 == own.old_sigma2 else math.sqrt(own.sigma2 * own.old_sigma2)
    together = move.together and not state.lineages.size  # those have taken what a clade shares
    for position in range(nodes.size):
        if nodes[position] == state.scalars[0].root:
            touch_piece(state, base + nodes[position])
        else:
            _follow_piece(
                state, base + nodes[position], 0.0, sigma2 * (not move.non_centred), together and position > 0
            )
    _settle(state)


@inline_kernel
def parent_piece(state: State, index: int) -> Record:
    """That about whose rate the clock scatters this piece's: its stem, or else mu."""
    scalars, node = state.scalars[0], state.pieces[index].node
    return state.pieces[index - node + (state.nodes[node].parent if scalars.inherited else scalars.root)]


@inline_kernel
def _follow_piece(state: State, index: int, push: float, sigma2: float, together: bool) -> float:
    """Returns the change in its log rate."""
    piece, parent = touch_piece(state, index), parent_piece(state, index)
    node, change = state.nodes[piece.node], parent.log_rate - parent.old_log_rate + push
    old_effect, effect = lineage_effects(state, piece.node)
    change += effect - old_effect
    stretch = node.log_duration - node.old_log_duration + change
    if piece.branch >= 0 and abs(stretch) > NO_CHANGE:
        branch, is_whole_branch = state.coordinates[piece.branch], piece.sibling == index
        if is_whole_branch or together:
            share = shrinkage(node, piece.clade_precision if together else piece.precision, sigma2)
            change -= (1 - share) * stretch
            if share > 0 and is_whole_branch:
                touch_coordinate(state, piece.branch).log_value += share * stretch
            elif share > 0 and not branch.unsettled:
                _unsettle(state, piece.branch, 1.0)
        else:
            _unsettle(
                state, piece.branch, shrinkage(state.nodes[state.pieces[branch.piece].node], piece.precision, sigma2)
            )
    piece.log_rate += change
    return change


@inline_kernel
def shrinkage(node: Record, precision: float, sigma2: float) -> float:
    """The prior's share of the precision of a log rate."""
    ratio = 1 + sigma2 * node.span * precision
    return 1 / ratio if ratio * LEAST_SHRINKAGE < 1 else 0.0


@inline_kernel
def _unsettle(state: State, row: int, share: float) -> None:
    branch = touch_coordinate(state, row)
    branch.unsettled, branch.shrinkage = True, share


@inline_kernel
def _settle(state: State) -> None:
    """Scale the pieces of each compound branch together, so that its length takes only its share of their change."""
    for position in range(state.scalars[0].scored_coordinates, state.scalars[0].n_coordinates):
        branch = state.coordinates[state.touched_coordinates[position]]
        if branch.unsettled:
            stretch, branch.unsettled = summed_log_length(state, branch) - branch.log_value, False
            branch.log_value += branch.shrinkage * stretch
            shift_pieces(state, branch, (branch.shrinkage - 1) * stretch)


@inline_kernel
def shift_pieces(state: State, branch: Record, step: float) -> None:
    index = branch.piece
    while True:
        piece = touch_piece(state, index)
        piece.log_rate += step
        index = piece.sibling
        if index == branch.piece:
            return
