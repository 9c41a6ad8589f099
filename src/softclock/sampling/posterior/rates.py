"""The priors on branch rates, mu and sigma2, kept up to date as they move."""

import math

from softclock.jit import inline_kernel
from softclock.model.clocks import correlated_log_density, independent_log_density
from softclock.model.locus_prior import loci_log_density
from softclock.model.specification import Clock
from softclock.sampling.posterior.state import MU, SIGMA2, Record, State, duration, touch_piece

STRICT, INDEPENDENT, CORRELATED = map(int, Clock)
LEAST_SIGMA2 = 1e-12  # of its prior mean
STEEP_FALL = 0.01  # a total that one move cuts to this share is summed afresh


@inline_kernel
def clock_sigma2(state: State, log_sigma2: float) -> float:
    """What the clock sees. Rates any closer would differ by less than their rounding, and trap the chain."""
    prior = state.over_loci[SIGMA2]
    return max(math.exp(log_sigma2), LEAST_SIGMA2 * prior.shape / prior.rate)


@inline_kernel
def update_rates(state: State, locus: int, first_touched: int) -> float:
    """The change in the clock's density, from the pieces of this locus that were touched from `first_touched` on."""
    whole, nodes, pieces = state.whole[0], state.nodes, state.pieces
    base, variance, change = locus * nodes.size, state.loci[locus], 0.0
    log_sigma2 = math.log(variance.sigma2) if whole.clock != STRICT else 0.0
    if whole.clock == INDEPENDENT:
        log_mu = pieces[base + whole.root].log_rate
        for position in range(first_touched, whole.n_pieces):
            piece = pieces[state.touched_pieces[position]]
            if piece.node != whole.root:
                piece.term = independent_log_density(piece.log_rate - log_mu, variance.sigma2, log_sigma2)
                change += piece.term - piece.old_term
    elif whole.clock == CORRELATED:
        for position in range(first_touched, whole.n_pieces):
            parent = nodes[pieces[state.touched_pieces[position]].node].parent
            if parent >= 0:
                touch_piece(state, base + parent)
        for position in range(first_touched, whole.n_pieces):
            piece = pieces[state.touched_pieces[position]]
            if piece.node >= whole.root:
                left, right = nodes[piece.node].left, nodes[piece.node].right
                piece.term = correlated_log_density(
                    pieces[base + left].log_rate - piece.log_rate,
                    pieces[base + right].log_rate - piece.log_rate,
                    duration(nodes, piece.node),
                    duration(nodes, left),
                    duration(nodes, right),
                    variance.sigma2,
                    log_sigma2,
                )
                change += piece.term - piece.old_term
    return change


@inline_kernel
def scale_mu(state: State, locus: int, step: float) -> None:
    piece, prior = touch_piece(state, locus * state.nodes.size + state.whole[0].root), state.over_loci[MU]
    piece.log_rate += step
    prior.total += math.exp(piece.log_rate) - math.exp(piece.old_log_rate)
    prior.total_log += step
    if prior.total < STEEP_FALL * prior.old_total:
        prior.total = _total_mu(state)


@inline_kernel
def scale_sigma2(state: State, locus: int, step: float) -> None:
    variance, prior = state.loci[locus], state.over_loci[SIGMA2]
    variance.log_sigma2 += step
    variance.sigma2 = clock_sigma2(state, variance.log_sigma2)
    prior.total += math.exp(variance.log_sigma2) - math.exp(variance.old_log_sigma2)
    prior.total_log += step
    if prior.total < STEEP_FALL * prior.old_total:
        prior.total = _total_sigma2(state)


@inline_kernel
def _total_mu(state: State) -> float:
    total = 0.0
    for locus in range(state.loci.size):
        total += math.exp(state.pieces[locus * state.nodes.size + state.whole[0].root].log_rate)
    return total


@inline_kernel
def _total_sigma2(state: State) -> float:
    total = 0.0
    for locus in range(state.loci.size):
        total += math.exp(state.loci[locus].log_sigma2)
    return total


@inline_kernel
def update_over_loci(state: State, row: int) -> float:
    prior, n_loci = state.over_loci[row], state.loci.size
    total, total_log, log_bar = prior.total, prior.total_log, prior.log_bar
    if prior.relative:
        age = state.nodes[state.whole[0].root].age
        total, total_log, log_bar = total * age, total_log + n_loci * math.log(age), log_bar + math.log(age)
    prior.term = loci_log_density(
        prior.shape, prior.rate, prior.concentration, prior.iid, n_loci, total, total_log, log_bar
    )
    return prior.term - prior.old_term


@inline_kernel
def sum_over_loci(state: State) -> None:
    """From scratch: running totals lose their digits when a large value turns small."""
    mu, sigma2 = state.over_loci[MU], state.over_loci[SIGMA2]
    mu.total, sigma2.total = _total_mu(state), _total_sigma2(state)
    mu.total_log = sigma2.total_log = 0.0
    for locus in range(state.loci.size):
        mu.total_log += state.pieces[locus * state.nodes.size + state.whole[0].root].log_rate
        sigma2.total_log += state.loci[locus].log_sigma2
    mu.old_total, mu.old_total_log = mu.total, mu.total_log
    sigma2.old_total, sigma2.old_total_log = sigma2.total, sigma2.total_log


@inline_kernel
def close_rates(state: State, accepted: bool) -> None:
    for position in range(state.whole[0].n_pieces):
        piece = state.pieces[state.touched_pieces[position]]
        piece.touched = False
        if accepted:
            piece.old_log_rate, piece.old_term = piece.log_rate, piece.term
        else:
            piece.log_rate, piece.term = piece.old_log_rate, piece.old_term
    state.whole[0].n_pieces = 0


@inline_kernel
def close_locus(locus: Record, accepted: bool) -> None:
    if accepted:
        locus.old_log_sigma2, locus.old_sigma2, locus.old_quadratic = locus.log_sigma2, locus.sigma2, locus.quadratic
    else:
        locus.log_sigma2, locus.sigma2, locus.quadratic = locus.old_log_sigma2, locus.old_sigma2, locus.old_quadratic


@inline_kernel
def close_over_loci(prior: Record, accepted: bool) -> None:
    if accepted:
        prior.old_total, prior.old_total_log = prior.total, prior.total_log
        prior.old_log_bar, prior.old_term = prior.log_bar, prior.term
    else:
        prior.total, prior.total_log = prior.old_total, prior.old_total_log
        prior.log_bar, prior.term = prior.old_log_bar, prior.old_term
