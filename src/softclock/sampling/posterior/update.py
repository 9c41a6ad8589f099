"""The steps of every move: score the ages, then each locus, then what the loci share, and keep or undo it all."""

import math

from softclock.arrays import Floats, Ints, Records
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.priors import gamma_log_density
from softclock.sampling.posterior.ages import rescore_ages, update_ages
from softclock.sampling.posterior.hyperparameters import update_hyperparameters
from softclock.sampling.posterior.knots import update_knots
from softclock.sampling.posterior.lineages import update_lineages
from softclock.sampling.posterior.quadratic import end_shifts, restart_quadratic, update_quadratic
from softclock.sampling.posterior.rates import (
    mu_piece,
    set_sigma2,
    sum_over_loci,
    update_branches,
    update_durations,
    update_over_loci,
    update_sisters,
)
from softclock.sampling.posterior.state import State, keep_or_undo, touch_piece


@inline_kernel
def score_ages(state: State) -> bool:
    """False if they are impossible. Then nothing else may be scored."""
    scalars = state.scalars[0]
    if scalars.n_nodes:
        scalars.prior_change += update_ages(state)
        if scalars.inherited and scalars.prior_change > -math.inf:
            scalars.prior_change += update_durations(state)
    return scalars.prior_change > -math.inf


@inline_kernel
def score_locus(state: State, locus: int) -> None:
    """All that was touched since the last call must be of this locus."""
    scalars = state.scalars[0]
    if scalars.inherited:
        scalars.prior_change += update_sisters(state, locus)
    elif scalars.relaxed:
        scalars.prior_change += update_branches(state, locus)
    scalars.quadratic_change += update_quadratic(state, locus)
    scalars.scored_pieces, scalars.scored_coordinates = scalars.n_pieces, scalars.n_coordinates


@inline_kernel
def log_posterior_ratio(state: State, power: float) -> float:
    """Scores what the loci share."""
    scalars = state.scalars[0]
    scalars.prior_change += update_over_loci(state) + update_hyperparameters(state)
    if state.lineages.size:
        scalars.prior_change += update_lineages(state)
    scalars.log_prior += scalars.prior_change
    return scalars.prior_change + power * scalars.quadratic_change


@inline_kernel
def close(state: State, first_locus: int, end_locus: int, keep: bool) -> None:
    """The one way to end a move on these loci."""
    scalars = state.scalars[0]
    end_shifts(state, keep)
    _close_touched(state.nodes, state.touched_nodes, scalars.n_nodes, keep)
    _close_touched(state.pieces, state.touched_pieces, scalars.n_pieces, keep)
    _close_touched(state.coordinates, state.touched_coordinates, scalars.n_coordinates, keep)
    _close_range(state.loci, first_locus, end_locus, keep)
    _close_range(state.over_loci, 0, state.over_loci.size, keep)
    _close_range(state.hyperparameters, 0, state.hyperparameters.size, keep)
    for position in range(scalars.n_nodes if state.lineages.size else 0):
        keep_or_undo(state.lineages[state.touched_nodes[position]], keep)
    if scalars.knots_moved and not keep:
        update_knots(state)
    keep_or_undo(scalars, keep)
    scalars.n_nodes = scalars.n_moved = scalars.n_pieces = scalars.n_coordinates = 0
    scalars.scored_pieces = scalars.scored_coordinates = 0
    scalars.prior_change = scalars.quadratic_change = 0.0
    scalars.knots_moved = scalars.rescoring = False


@inline_kernel
def _close_touched(records: Records, touched: Ints, count: int, keep: bool) -> None:
    for position in range(count):
        records[touched[position]].touched = False
        keep_or_undo(records[touched[position]], keep)


@inline_kernel
def _close_range(records: Records, start: int, stop: int, keep: bool) -> None:
    for index in range(start, stop):
        keep_or_undo(records[index], keep)


@bare_kernel
def evaluate(state: State) -> float:
    """Afresh, as one move from a state whose every term is 0. Returns the log prior, given which fossils are wrong."""
    scalars = state.scalars[0]
    scalars.log_prior = scalars.old_normaliser = scalars.old_slots_term = 0.0
    for parameter in state.hyperparameters:
        parameter.value, parameter.old_term = math.exp(parameter.log_value), 0.0
    for lineage in state.lineages:
        lineage.old_term = 0.0
        if state.loci.size == 1:
            lineage.inherited = lineage.effect
    for node in state.nodes:
        node.old_term = node.old_clock_term = 0.0
    rescore_ages(state)
    if score_ages(state):
        for locus in range(state.loci.size):
            _restart_locus(state, locus)
            score_locus(state, locus)
    sum_over_loci(state)
    for prior in state.over_loci:
        prior.old_term = 0.0
    log_posterior_ratio(state, 0.0)
    close(state, 0, state.loci.size, True)
    return scalars.log_prior


@inline_kernel
def _restart_locus(state: State, index: int) -> None:
    scalars, locus, n_nodes = state.scalars[0], state.loci[index], state.nodes.size
    if scalars.relaxed:
        set_sigma2(state, locus, locus.log_sigma2)
    for piece in range(index * n_nodes, (index + 1) * n_nodes):
        touch_piece(state, piece).old_term = 0.0
        if not scalars.relaxed:
            state.pieces[piece].log_rate = state.pieces[mu_piece(state, index)].log_rate
    for parameter in state.coordinates[locus.first_parameter : locus.end]:
        scalars.prior_change += gamma_log_density(parameter.shape, parameter.rate, parameter.log_value)
    restart_quadratic(state, index)


def evaluate_at(state: State, position: Floats) -> float:
    state.memory[state.addresses] = position
    return evaluate(state)


@bare_kernel
def write_position(state: State, exact: bool, out: Floats) -> None:
    """The rates are left out if `out` has no room for them."""
    scalars = state.scalars[0]
    scalars.log_likelihood = 0.0
    for locus in state.loci:
        scalars.log_likelihood += locus.exact if exact else locus.quadratic
    for index in range(out.size):
        out[index] = state.memory[state.addresses[index]]
