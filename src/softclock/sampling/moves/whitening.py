"""The mixed clock's lineage effects as white noise, under their Gaussian conditional distribution.

Given the loci's rates that distribution is exact. Given the data, each branch length's estimate counts as a Gaussian
observation. A move that keeps the noise while it changes the variances acts as if the effects were integrated out, so
it mixes however small a variance is. One that draws the noise afresh is a Gibbs step.

One pass up the tree gathers what the descendants show of each effect, and one pass down conditions each on those
before it. Gaussian factors are held in information form: exp(potential x - precision x^2 / 2).
"""

import math

import numpy as np

from softclock.arrays import Record
from softclock.jit import bare_kernel, inline_kernel
from softclock.sampling.posterior.lineages import lineage_variances
from softclock.sampling.posterior.rates import mu_piece
from softclock.sampling.posterior.state import State, duration

Pair = tuple[float, float]  # a precision and a potential, or a mean and a variance


@bare_kernel
def convert_lineages(state: State, given_data: bool, to_noise: bool) -> float:
    """From effects to noise, or back. Returns the log Jacobian."""
    _observe(state, given_data)
    _pass_up(state)
    log_volume = 0.0
    for index in range(state.scalars[0].root, state.nodes.size):
        log_volume += _convert_children(state, index, to_noise)
    return -log_volume if to_noise else log_volume


@inline_kernel
def redraw_noise(state: State, rng: np.random.Generator) -> float:
    """Returns the log Hastings ratio."""
    several, squares = state.loci.size > 1, 0.0
    for index in state.preorder[1:]:
        own = state.lineages[index]
        squares -= own.inherited_noise**2 + own.independent_noise**2
        own.inherited_noise, own.independent_noise = rng.standard_normal(), rng.standard_normal() if several else 0.0
        squares += own.inherited_noise**2 + own.independent_noise**2
    return squares / 2


@inline_kernel
def _observe(state: State, given_data: bool) -> None:
    for own in state.lineages:
        own.seen_precision = own.seen_potential = 0.0
    for locus in range(state.loci.size):
        sigma2, base = state.loci[locus].sigma2, locus * state.nodes.size
        expected = state.pieces[mu_piece(state, locus)].log_rate - sigma2 / 2
        for index in range(state.nodes.size):
            piece, own = state.pieces[base + index], state.lineages[index]
            precision, log_rate = 1 / sigma2, piece.log_rate
            if given_data:
                if not piece.precision > 0:
                    continue
                precision = 1 / (sigma2 + 1 / piece.precision)
                log_rate = piece.estimate - math.log(_branch_duration(state, base + index))
            own.seen_precision += precision
            own.seen_potential += precision * (log_rate - expected)


@inline_kernel
def _branch_duration(state: State, first: int) -> float:
    index, total = first, 0.0
    while True:
        total += duration(state.nodes, state.pieces[index].node)
        index = state.pieces[index].sibling
        if index == first:
            return total


@inline_kernel
def _half_variance(state: State, node: int) -> float:
    """Of the inherited effect, between either end of a branch and its midpoint."""
    return lineage_variances(state)[0] * duration(state.nodes, node) / 2


@inline_kernel
def _before_step(factor: Pair, variance: float) -> Pair:
    """The factor on a value, from that on its sum with a log-normal step's log."""
    precision, potential = factor
    share = 1 / (1 + variance * precision)
    return precision * share, (potential + precision * variance / 2) * share


@inline_kernel
def _after_step(normal: Pair, variance: float) -> Pair:
    return normal[0] - variance / 2, normal[1] + variance


@inline_kernel
def _conditioned(normal: Pair, factor: Pair) -> Pair:
    mean, variance = normal
    share = 1 / (1 + variance * factor[0])
    return (mean + variance * factor[1]) * share, variance * share


@inline_kernel
def _at_top(state: State, node: int) -> Pair:
    """What its clade shows of the inherited effect at the top of its branch."""
    own = state.lineages[node]
    return _before_step((own.below_precision, own.below_potential), _half_variance(state, node))


@inline_kernel
def _pass_up(state: State) -> None:
    for index in state.preorder[:0:-1]:
        own, node = state.lineages[index], state.nodes[index]
        precision, potential = _before_step((own.seen_precision, own.seen_potential), lineage_variances(state)[1])
        if node.left >= 0:
            left, right = _at_top(state, node.left), _at_top(state, node.right)
            below = _before_step((left[0] + right[0], left[1] + right[1]), _half_variance(state, index))
            precision, potential = precision + below[0], potential + below[1]
        own.below_precision, own.below_potential = precision, potential


@inline_kernel
def _convert_children(state: State, index: int, to_noise: bool) -> float:
    node, independent = state.nodes[index], lineage_variances(state)[1]
    left, right = state.lineages[node.left], state.lineages[node.right]
    to_left, to_right = _half_variance(state, node.left), _half_variance(state, node.right)
    at_split = _after_step((state.lineages[index].inherited, 0.0), _half_variance(state, index))
    given_right = _conditioned(at_split, _at_top(state, node.right))
    log_volume = _convert(left, _after_step(given_right, to_left), independent, to_noise)
    given_left = _conditioned(at_split, (1 / to_left, left.inherited / to_left + 0.5))
    return log_volume + _convert(right, _after_step(given_left, to_right), independent, to_noise)


@inline_kernel
def _convert(own: Record, prior: Pair, independent: float, to_noise: bool) -> float:
    """Returns the log of the product of its effects' conditional standard deviations."""
    mean, first = _conditioned(prior, (own.below_precision, own.below_potential))
    if to_noise:
        own.inherited_noise = (own.inherited - mean) / math.sqrt(first)
    else:
        own.inherited = own.effect = mean + math.sqrt(first) * own.inherited_noise
    if not independent:
        return math.log(first) / 2
    mean, second = _conditioned(
        _after_step((own.inherited, 0.0), independent), (own.seen_precision, own.seen_potential)
    )
    if to_noise:
        own.independent_noise = (own.effect - mean) / math.sqrt(second)
    else:
        own.effect = mean + math.sqrt(second) * own.independent_noise
    return math.log(first * second) / 2
