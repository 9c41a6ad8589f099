"""Propose, score, and accept or reject: a sweep of moves against the quadratic likelihood."""

import math

import numpy as np

from softclock.arrays import Ints, Record, Records
from softclock.jit import bare_kernel, inline_kernel, merged_kernel
from softclock.sampling.moves import kinds
from softclock.sampling.moves.ages import (
    shift_ranks,
    slide_age,
    squeeze_ages,
    stretch_ages,
    stretch_knots,
    swap_ages,
    warp_ages,
)
from softclock.sampling.moves.hyperparameters import (
    keep_quantiles,
    keep_ratio_quantiles,
    sharpen_kernel,
    slide_hyperparameter,
)
from softclock.sampling.moves.jumps import draw_jump
from softclock.sampling.moves.lineages import follow_lineages
from softclock.sampling.moves.rates import follow, push_rate, scale_length, scale_substitution_parameter, shift_lengths
from softclock.sampling.moves.spread import spread_rates
from softclock.sampling.moves.whitening import convert_lineages, redraw_noise
from softclock.sampling.posterior.hyperparameters import scale_hyperparameter
from softclock.sampling.posterior.rates import scale_mu, scale_sigma2
from softclock.sampling.posterior.state import State, touch_node, touch_piece
from softclock.sampling.posterior.update import close, log_posterior_ratio, score_ages, score_locus

TARGET_ACCEPTANCE = 0.31
# Tuning overlooks this share of the prior's discontinuities. Across them long steps pay, though few are taken.
OVERLOOKED = 0.9
TOLERATED = 1.0  # what they cost beyond this is judged first, so that a hopeless move costs no rates
LARGEST_STEP = 8.0
SHORT_STEPS, LONG_STEPS = 0.05, 0.15


@inline_kernel
def bactrian(rng: np.random.Generator) -> float:
    """A two-humped step (Yang & Rodriguez 2013), but now and then a short or a long one, for funnels and tails."""
    draw = 2 * rng.random() - 1
    size = abs(draw)
    if size < SHORT_STEPS:
        size = 0.5 * (size / SHORT_STEPS) ** 3
    else:
        size += 0.45 + max(size - 1 + LONG_STEPS, 0.0) * (2 / LONG_STEPS)
    return math.copysign(size, draw)


@inline_kernel
def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    return log_ratio < math.inf and (log_ratio >= 0 or rng.random() < math.exp(log_ratio))


@inline_kernel
def adapt(move: Record, log_ratio: float, gain: float, acceptance: float, largest: float) -> None:
    chance = math.exp(min(log_ratio, 0.0)) if log_ratio < math.inf else 0.0
    move.step = min(move.step * (1 + gain * (chance - acceptance)), largest)


@inline_kernel
def _discontinuities(state: State, move: Record) -> float:
    """What a move gains by taking ages across the conditional prior's knots."""
    scalars = state.scalars[0]
    root = state.nodes[scalars.root]
    if (
        not scalars.knots_moved
        or scalars.rescoring
        or move.kind in (kinds.SQUEEZE, kinds.RANKS)
        or root.age != root.old_age
    ):
        return 0.0
    return scalars.slots_term - scalars.old_slots_term


@inline_kernel
def _propose_ages(state: State, move: Record, entries: Records, step: float) -> float:
    if move.kind == kinds.SLIDE:
        return slide_age(state, move, entries, step)
    if move.kind in (kinds.STRETCH, kinds.JUMP):
        return stretch_ages(state, move, entries, step)
    if move.kind == kinds.WARP:
        return warp_ages(state, move, entries, step)
    if move.kind == kinds.SQUEEZE:
        return squeeze_ages(state, move, step)
    if move.kind == kinds.RANKS:
        return shift_ranks(state, move, entries, step)
    if move.kind == kinds.KNOTS:
        return stretch_knots(state, move, entries, step)
    if move.kind == kinds.SWAP:
        swap_ages(state, move, step)
    elif move.kind == kinds.LINEAGE:
        for entry in entries[move.start : move.stop]:
            touch_node(state, entry.node)
    elif move.kind in (kinds.TIME_PRIOR, kinds.QUANTILES, kinds.SPREAD, kinds.EFFECTS):
        return _propose_hyperparameters(state, move, entries, step)
    return 0.0


@inline_kernel
def _propose_hyperparameters(state: State, move: Record, entries: Records, step: float) -> float:
    log_jacobian = sharpen_kernel(state, step) if move.keeps_peak else 0.0
    for entry in entries[move.start : move.stop]:
        if move.sigma2_weight:  # all variances alike
            scale_hyperparameter(state, entry.node, entry.weight * step)
        else:
            log_jacobian += slide_hyperparameter(state, entry.node, entry.weight * step)
    if move.kind == kinds.QUANTILES:
        log_jacobian += keep_ratio_quantiles(state) if state.scalars[0].of_ratios else keep_quantiles(state)
    return log_jacobian


@merged_kernel
def _moved_nodes(state: State, move: Record) -> Ints:
    return state.preorder if move.kind >= kinds.SCALE else state.touched_nodes[: state.scalars[0].n_moved]


@inline_kernel
def _propose_lineages(state: State, move: Record, step: float) -> float:
    if move.effects != kinds.FOLLOWING:
        for index in state.preorder:
            touch_node(state, index)
        return convert_lineages(state, move.effects == kinds.GIVEN_DATA, False)
    of_all_loci = move.end_locus - move.first_locus == state.loci.size
    if of_all_loci and not move.non_centred and (move.kind < kinds.LENGTH or move.mu_weight != 0):
        follow_lineages(state, _moved_nodes(state, move), move.together, step if move.kind == kinds.LINEAGE else 0.0)
    return 0.0


@inline_kernel
def _propose_locus(state: State, move: Record, entries: Records, locus: int, step: float) -> float:
    if move.kind == kinds.LENGTH:
        scale_length(state, move.index, state.loci[locus].sigma2, step)
    elif move.kind == kinds.RIDGE:
        return shift_lengths(state, move, entries, step)
    elif move.kind == kinds.RATE:
        push_rate(state, move, entries, locus, step)
    elif move.kind == kinds.SPREAD or move.effects == kinds.GIVEN_DATA:
        return spread_rates(state, locus)
    elif move.kind == kinds.EFFECTS:
        for index in range(locus * state.nodes.size, (locus + 1) * state.nodes.size):
            touch_piece(state, index)
    else:
        if move.kind == kinds.SUBSTITUTION:
            scale_substitution_parameter(state, move.index, step)
        follow(state, move, _moved_nodes(state, move), locus)
    return 0.0


@inline_kernel
def shift_means(state: State) -> None:
    """Take mu_bar and sigma2_bar along with the loci."""
    for prior in state.over_loci:
        prior.log_bar += (prior.total_log - prior.old_total_log) / state.loci.size


@inline_kernel
def complete(state: State, move: Record, entries: Records, step: float, power: float) -> float:
    """The rest of a move whose ages are scored. Returns the log of its Metropolis ratio, less their Jacobian."""
    for locus in range(move.first_locus, move.end_locus if move.mu_weight else 0):
        scale_mu(state, locus, move.mu_weight * step)
    for locus in range(move.first_locus, move.end_locus if move.sigma2_weight else 0):
        scale_sigma2(state, locus, move.sigma2_weight * step)
    log_jacobian = _propose_lineages(state, move, step) if state.lineages.size else 0.0
    for locus in range(move.first_locus, move.end_locus):
        log_jacobian += _propose_locus(state, move, entries, locus, step)
        score_locus(state, locus)
    if move.kind == kinds.MEAN:
        state.over_loci[move.index].log_bar += step
    elif move.with_means:
        shift_means(state)
    return log_jacobian + log_posterior_ratio(state, power)


@merged_kernel
def _try(state: State, move: Record, entries: Records, power: float, gain: float, rng: np.random.Generator) -> bool:
    """Judged by delayed acceptance: the prior's jumps, and then the rest."""
    if move.kind == kinds.JUMP:
        step, log_ratio = draw_jump(state, move.first_histogram, move.end_histogram, rng)
    else:
        step, log_ratio = move.step * bactrian(rng), 0.0
    if move.effects != kinds.FOLLOWING:
        log_ratio += convert_lineages(state, move.effects == kinds.GIVEN_DATA, True)
        log_ratio += redraw_noise(state, rng) if move.effects == kinds.REDRAWN else 0.0
    log_ratio += _propose_ages(state, move, entries, step)
    state.scalars[0].n_moved = state.scalars[0].n_nodes
    possible = score_ages(state)
    jumps = _discontinuities(state, move)
    first_stage = jumps - min(max(jumps, -TOLERATED), TOLERATED)
    if not accepts(first_stage, rng):
        return False
    log_ratio += complete(state, move, entries, step, power) if possible else -math.inf
    if gain > 0 and not move.untuned:
        smooth = log_ratio - OVERLOOKED * min(jumps, 0.0)
        adapt(move, smooth, gain * min(move.period, 2), TARGET_ACCEPTANCE, LARGEST_STEP)
    return accepts(log_ratio - first_stage, rng)


@bare_kernel
def sweep(
    state: State,
    moves: Records,
    entries: Records,
    order: range,
    number: int,
    power: float,
    gain: float,
    rng: np.random.Generator,
) -> None:
    """Try the moves in `order` that are due in sweep `number` (all if that is -1). `gain` adapts their steps."""
    for index in order:
        move = moves[index]
        if number >= 0 and (number + index) & (move.period - 1):
            continue
        for _ in range(move.repeats):
            close(state, move.first_locus, move.end_locus, _try(state, move, entries, power, gain, rng))
