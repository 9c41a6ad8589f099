"""The priors on branch rates, mu and sigma2, kept up to date as they move."""

import math

from softclock.arrays import Record
from softclock.jit import inline_kernel
from softclock.model.clocks import branch_log_density, log_constant, sisters_log_constant, sisters_log_density
from softclock.model.priors import loci_log_density
from softclock.sampling.posterior.lineages import lineage_effects
from softclock.sampling.posterior.state import MU, SIGMA2, State, duration, keep_or_undo, touch_parents, touch_piece

LEAST_SIGMA2 = 1e-12  # of its prior mean
STEEP_FALL = 0.01  # a total that one move cuts to this share is summed afresh


@inline_kernel
def mu_piece(state: State, locus: int) -> int:
    return locus * state.nodes.size + state.scalars[0].root


@inline_kernel
def update_durations(state: State) -> float:
    """The change in the part of an inherited clock's density that all loci share."""
    scalars, nodes, change = state.scalars[0], state.nodes, 0.0
    touch_parents(state)
    for position in range(scalars.n_nodes):
        index = state.touched_nodes[position]
        if index >= scalars.root:
            node = nodes[index]
            stem, left, right = duration(nodes, index), duration(nodes, node.left), duration(nodes, node.right)
            node.clock_term = sisters_log_constant(scalars.clock, stem, left, right)
            change += node.clock_term - node.old_clock_term
    return state.loci.size * change


@inline_kernel
def update_branches(state: State, locus: int) -> float:
    """The change in the density of rates that are not inherited, from the pieces that are touched but not scored."""
    scalars, own, change = state.scalars[0], state.loci[locus], 0.0
    log_mu = state.pieces[mu_piece(state, locus)].log_rate
    for position in range(scalars.scored_pieces, scalars.n_pieces):
        piece = state.pieces[state.touched_pieces[position]]
        if piece.node != scalars.root:
            time, expected = duration(state.nodes, piece.node), log_mu + lineage_effects(state, piece.node)[1]
            piece.term = branch_log_density(
                scalars.clock, piece.log_rate - expected, time, own.sigma2, own.clock_constant
            )
            change += piece.term - piece.old_term
    return change


@inline_kernel
def update_sisters(state: State, locus: int) -> float:
    """The same for inherited rates, where two sisters' term is kept on their stem."""
    scalars, nodes, pieces, own = state.scalars[0], state.nodes, state.pieces, state.loci[locus]
    base, change = locus * nodes.size, 0.0
    for position in range(scalars.scored_pieces, scalars.n_pieces):
        parent = nodes[pieces[state.touched_pieces[position]].node].parent
        if parent >= 0:
            touch_piece(state, base + parent)
    for position in range(scalars.scored_pieces, scalars.n_pieces):
        stem = pieces[state.touched_pieces[position]]
        if stem.node >= scalars.root:
            left, right = nodes[stem.node].left, nodes[stem.node].right
            stem.term = sisters_log_density(
                scalars.clock,
                pieces[base + left].log_rate - stem.log_rate,
                pieces[base + right].log_rate - stem.log_rate,
                duration(nodes, stem.node),
                duration(nodes, left),
                duration(nodes, right),
                own.sigma2,
                own.clock_constant,
            )
            change += stem.term - stem.old_term
    return change


@inline_kernel
def set_sigma2(state: State, locus: Record, log_sigma2: float) -> None:
    """The clock sees a floor. Rates any closer would differ by less than their rounding, and trap the chain."""
    prior = state.over_loci[SIGMA2]
    locus.log_sigma2, locus.sigma2 = log_sigma2, max(math.exp(log_sigma2), LEAST_SIGMA2 * prior.shape / prior.rate)
    locus.clock_constant = log_constant(state.scalars[0].clock, locus.sigma2)


@inline_kernel
def scale_mu(state: State, locus: int, step: float) -> None:
    """The move must go on to touch every piece of the locus."""
    piece = state.pieces[mu_piece(state, locus)]
    piece.log_rate += step
    _replace_in_total(state, MU, piece.old_log_rate, piece.log_rate)


@inline_kernel
def scale_sigma2(state: State, locus: int, step: float) -> None:
    own = state.loci[locus]
    set_sigma2(state, own, own.log_sigma2 + step)
    _replace_in_total(state, SIGMA2, own.old_log_sigma2, own.log_sigma2)


@inline_kernel
def _replace_in_total(state: State, row: int, old_log: float, new_log: float) -> None:
    prior = state.over_loci[row]
    prior.total += math.exp(new_log) - math.exp(old_log)
    prior.total_log += new_log - old_log
    if prior.total < STEEP_FALL * prior.old_total:
        _sum(state, row)


@inline_kernel
def _sum(state: State, row: int) -> None:
    prior = state.over_loci[row]
    prior.total = prior.total_log = 0.0
    for locus in range(state.loci.size):
        log_value = state.pieces[mu_piece(state, locus)].log_rate if row == MU else state.loci[locus].log_sigma2
        prior.total += math.exp(log_value)
        prior.total_log += log_value


@inline_kernel
def sum_over_loci(state: State) -> None:
    """From scratch, between moves: running totals lose their digits when a large value turns small."""
    for row in range(state.over_loci.size):
        _sum(state, row)
        keep_or_undo(state.over_loci[row], True)


@inline_kernel
def update_over_loci(state: State) -> float:
    root, change = state.nodes[state.scalars[0].root], 0.0
    for prior in state.over_loci:
        total, total_log, log_bar = prior.total, prior.total_log, prior.log_bar
        moved = total != prior.old_total or total_log != prior.old_total_log or log_bar != prior.old_log_bar
        if moved or state.scalars[0].rescoring or (prior.relative and root.touched):
            prior.term = over_loci_log_prior(prior, state.loci.size, total, total_log, root.age)
            change += prior.term - prior.old_term
    return change


@inline_kernel
def over_loci_log_prior(prior: Record, n_loci: int, total: float, total_log: float, root_age: float) -> float:
    log_bar = prior.log_bar
    if prior.relative:
        log_age = math.log(root_age)
        total, total_log, log_bar = total * root_age, total_log + n_loci * log_age, log_bar + log_age
    return loci_log_density(prior.shape, prior.rate, prior.concentration, prior.iid, n_loci, total, total_log, log_bar)
