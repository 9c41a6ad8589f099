"""After a change in sigma2, mu or the ages, each rate keeps its quantile of a Gaussian conditional posterior.

A lineage effect counts here as a factor on the branch's duration, and not on its rate.
"""

import math

from softclock.arrays import Record, Records
from softclock.jit import inline_kernel
from softclock.sampling.moves.rates import parent_piece, shift_pieces, shrinkage
from softclock.sampling.posterior.lineages import lineage_effects
from softclock.sampling.posterior.quadratic import summed_log_length
from softclock.sampling.posterior.rates import mu_piece
from softclock.sampling.posterior.state import State, touch_coordinate, touch_piece


@inline_kernel
def spread_rates(state: State, locus: int) -> float:
    """Returns the log Jacobian."""
    base, log_jacobian = locus * state.nodes.size, 0.0
    touch_piece(state, mu_piece(state, locus))
    for node in state.preorder:
        if not state.pieces[base + node].touched:  # a compound branch goes with the first of its pieces
            log_jacobian += _spread_branch(state, base + node, state.loci[locus])
    return log_jacobian


@inline_kernel
def _spread_branch(state: State, index: int, locus: Record) -> float:
    piece, parent = touch_piece(state, index), parent_piece(state, index)
    node, is_compound = state.nodes[piece.node], piece.sibling != index
    old_span, span = _spans(state.nodes, node) if state.scalars[0].inherited else (1.0, 1.0)
    old_prior, prior = locus.old_sigma2 * old_span, locus.sigma2 * span
    old_effect, effect = lineage_effects(state, piece.node)
    old_log_time, log_time = node.old_log_duration + old_effect, node.log_duration + effect
    old_log_rate = piece.log_rate - old_effect
    if is_compound:
        old_log_time, log_time = _log_durations(state, index)
        old_log_rate = state.coordinates[piece.branch].log_value - old_log_time

    log_rate, log_jacobian = old_log_rate + (old_log_time - log_time), 0.0
    if shrinkage(node, piece.clade_precision, min(locus.old_sigma2, locus.sigma2)) > 0:
        old_mean, old_variance = _conditional(piece, old_log_time, parent.old_log_rate, old_prior)
        mean, variance = _conditional(piece, log_time, parent.log_rate, prior)
        widening = math.sqrt(variance / old_variance)
        at_its_length, log_rate = log_rate, mean + widening * (old_log_rate - old_mean)
        log_jacobian = math.log(widening)
        if piece.branch >= 0:
            touch_coordinate(state, piece.branch).log_value += log_rate - at_its_length
    if is_compound:
        return log_jacobian + _spread_pieces(state, index, math.sqrt(prior / old_prior))
    piece.log_rate = log_rate + effect
    return log_jacobian


@inline_kernel
def _spread_pieces(state: State, first: int, widening: float) -> float:
    """The data say nothing of their differences, so those widen as the prior does, at the branch's length."""
    index, n_others = first, -1
    origin = state.pieces[first].log_rate - lineage_effects(state, state.pieces[first].node)[0]
    while index != first or n_others < 0:
        piece = touch_piece(state, index)
        old_effect, effect = lineage_effects(state, piece.node)
        piece.log_rate = origin + effect + widening * (piece.log_rate - old_effect - origin)
        index, n_others = piece.sibling, n_others + 1
    branch = state.coordinates[state.pieces[first].branch]
    shift_pieces(state, branch, branch.log_value - summed_log_length(state, branch))
    return n_others * math.log(widening)


@inline_kernel
def _spans(nodes: Records, node: Record) -> tuple[float, float]:
    """From the midpoint of its stem to its own, before and after."""
    above = nodes[node.parent]
    top = nodes[above.parent] if above.parent >= 0 else above
    return (top.old_age - node.old_age) / 2, (top.age - node.age) / 2


@inline_kernel
def _log_durations(state: State, first: int) -> tuple[float, float]:
    """Of a compound branch, before and after."""
    index, before, after = first, 0.0, 0.0
    while True:
        node, (old_effect, effect) = (
            state.nodes[state.pieces[index].node],
            lineage_effects(state, state.pieces[index].node),
        )
        before += (state.nodes[node.parent].old_age - node.old_age) * math.exp(old_effect)
        after += (state.nodes[node.parent].age - node.age) * math.exp(effect)
        index = state.pieces[index].sibling
        if index == first:
            return math.log(before), math.log(after)


@inline_kernel
def _conditional(piece: Record, log_time: float, parent_log_rate: float, prior_variance: float) -> tuple[float, float]:
    variance = prior_variance / (1 + prior_variance * piece.precision)
    return (parent_log_rate / prior_variance - 0.5 + piece.precision * (piece.estimate - log_time)) * variance, variance
