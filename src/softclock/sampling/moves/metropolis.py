"""Propose, score, and accept or reject: a sweep of moves against the quadratic likelihood."""

import math

import numpy as np

from softclock.jit import bare_kernel, inline_kernel
from softclock.sampling.moves.ages import (
    LEAP,
    LENGTH,
    RATE,
    RIDGE,
    SLIDE,
    SPREAD,
    SQUEEZE,
    STRETCH,
    SWAP,
    WARP,
    follow,
    scale_branch,
    scale_parameter,
    settle,
    shift_lengths,
    slide_age,
    spread,
    squeeze_ages,
    stretch_ages,
    swap_ages,
    warp_ages,
)
from softclock.sampling.moves.jumps import draw_leap
from softclock.sampling.posterior.ages import close_ages, score_ages, update_ages
from softclock.sampling.posterior.quadratic import close_branches, update_quadratic
from softclock.sampling.posterior.rates import (
    close_locus,
    close_over_loci,
    close_rates,
    scale_mu,
    scale_sigma2,
    update_over_loci,
    update_rates,
)
from softclock.sampling.posterior.state import MU, SIGMA2, Record, Records, State

TARGET_ACCEPTANCE = 0.31
# Tuning overlooks this share of the jumps. On rough ground long steps pay, though few are taken.
FORGIVEN = 0.9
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
def adapt(move: Record, log_ratio: float, gain: float) -> None:
    chance = math.exp(min(log_ratio, 0.0)) if log_ratio < math.inf else 0.0
    move.step = min(move.step * (1 + gain * (chance - TARGET_ACCEPTANCE)), LARGEST_STEP)


@inline_kernel
def _jumps(state: State, move: Record) -> float:
    """What a move loses by taking ages across the conditional prior's knots."""
    whole = state.whole[0]
    root = state.nodes[whole.root]
    if not whole.knots_moved or move.kind == SQUEEZE or root.age != root.old_age:
        return 0.0
    return min(whole.normaliser - whole.old_normaliser, 0.0)


@inline_kernel
def propose_move(state: State, move: Record, entries: Records, step: float) -> tuple[float, float, float]:
    """The log Jacobian, and the changes in log prior and quadratic."""
    whole, kind = state.whole[0], move.kind
    log_jacobian = prior = quadratic = 0.0
    if kind == SLIDE:
        log_jacobian = slide_age(state, move, entries, step)
    elif kind in (STRETCH, LEAP):
        log_jacobian = stretch_ages(state, move, entries, step)
    elif kind == WARP:
        log_jacobian = warp_ages(state, move, entries, step)
    elif kind == SQUEEZE:
        log_jacobian = squeeze_ages(state, move, step)
    elif kind == SWAP:
        swap_ages(state, move, step)
    if whole.n_nodes:
        prior = update_ages(state)
        if not prior > -math.inf:
            return 0.0, -math.inf, 0.0

    for locus in range(move.first_locus, move.end_locus):
        first_piece, first_branch = whole.n_pieces, whole.n_branches
        if kind == LENGTH:
            scale_branch(state, move.branch, state.loci[locus].sigma2, step)
        elif kind == RIDGE:
            log_jacobian = shift_lengths(state, move, entries, step)
        else:
            if move.branch >= 0:
                prior += scale_parameter(state, move.branch, step)
            if move.mu_weight != 0:
                scale_mu(state, locus, move.mu_weight * step)
            if move.sigma2_weight != 0:
                scale_sigma2(state, locus, move.sigma2_weight * step)
            if kind == SPREAD:
                log_jacobian += spread(state, move, entries, locus)
            else:
                follow(state, move, entries, locus, step * math.sqrt(state.loci[locus].sigma2) if kind == RATE else 0.0)
            settle(state, first_branch)
        prior += update_rates(state, locus, first_piece)
        quadratic += update_quadratic(state, locus, first_branch)

    for row, weight in ((MU, move.mu_weight), (SIGMA2, move.sigma2_weight)):
        if weight != 0 or (state.over_loci[row].relative and state.nodes[whole.root].touched):
            state.over_loci[row].log_bar += move.bars * weight * step
            prior += update_over_loci(state, row)
    return log_jacobian, prior, quadratic


@inline_kernel
def close(state: State, first_locus: int, end_locus: int, accepted: bool) -> None:
    """Keep or undo everything that was touched."""
    if state.whole[0].n_nodes:
        close_ages(state, accepted)
    close_rates(state, accepted)
    close_branches(state, accepted)
    for locus in range(first_locus, end_locus):
        close_locus(state.loci[locus], accepted)
    close_over_loci(state.over_loci[MU], accepted)
    close_over_loci(state.over_loci[SIGMA2], accepted)


@bare_kernel
def update_birth_rate(state: State, rng: np.random.Generator) -> None:
    """Each age tells about as much of it as one exponential draw does, so the step needs no tuning."""
    whole = state.whole[0]
    before, log_birth = score_ages(state), whole.log_birth
    whole.log_birth += 2.5 * bactrian(rng) / math.sqrt(whole.root)
    change = score_ages(state) - before
    if accepts(change, rng):
        whole.log_prior += change
    else:
        whole.log_birth = log_birth
        score_ages(state)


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
            if move.kind == LEAP:
                step, log_hastings = draw_leap(state, move.first_anchor, move.end_anchor, rng)
            else:
                step, log_hastings = move.step * bactrian(rng), 0.0
            log_jacobian, prior, quadratic = propose_move(state, move, entries, step)
            log_ratio = log_hastings + log_jacobian + prior + power * quadratic
            accepted = accepts(log_ratio, rng)
            if gain > 0 and not move.fixed:
                adapt(move, log_ratio - FORGIVEN * _jumps(state, move), gain * min(move.period, 2))
            close(state, move.first_locus, move.end_locus, accepted)
            if accepted:
                state.whole[0].log_prior += prior
