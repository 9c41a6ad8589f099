"""Moves on which calibrations are right, and on the chance that one is wrong."""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints, Record, Records
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.calibrations import calibration_log_density
from softclock.model.fossil_errors import Normaliser, chance_of_enough, fallible_nodes, log_normaliser
from softclock.model.specification import Model
from softclock.sampling.moves.ages import stretch_ages
from softclock.sampling.moves.jumps import draw_jump
from softclock.sampling.moves.kinds import JUMP
from softclock.sampling.moves.metropolis import accepts, complete
from softclock.sampling.posterior.ages import rescore_ages
from softclock.sampling.posterior.state import State, keep_or_undo
from softclock.sampling.posterior.update import close, log_posterior_ratio, score_ages

MOST_REMEMBERED = 16  # fossils, for which every subset's normaliser is kept


class Fossils(NamedTuple):
    normaliser: Normaliser
    nodes: Ints  # whose calibrations may be wrong
    rows: Ints  # of the normaliser, for each
    p: float
    q: float
    least_right: int
    right: Bools
    integrals: Floats
    remembered: Floats  # log normalisers, by the bits of a subset
    jumps: Ints  # the moves to draw from for `jump_with_fossils`

    @classmethod
    def of(cls, model: Model, normaliser: Normaliser, moves: Records) -> "Fossils":
        assert model.fossil_error
        nodes, fallible, error = normaliser.nodes.tolist(), fallible_nodes(model), model.fossil_error
        jumps = np.flatnonzero(moves["kind"] == JUMP)
        of_the_tree = jumps[moves["mu_weight"][jumps] != 0]
        return cls(
            normaliser,
            np.array(fallible, dtype=np.int64),
            np.array([nodes.index(node) for node in fallible], dtype=np.int64),
            float(error.p),
            float(error.q),
            error.least_right,
            np.isin(nodes, list(model.calibrations)),
            np.ones((len(nodes) + 1, normaliser.carry.shape[1] + 1)),
            np.full(2 ** len(fallible) if len(fallible) <= MOST_REMEMBERED else 0, math.nan),
            np.concatenate([jumps, np.tile(of_the_tree, len(jumps) // 2)]),
        )


@inline_kernel
def _n_right(state: State, fossils: Fossils) -> int:
    count = 0
    for index in fossils.nodes:
        count += not state.nodes[index].wrong
    return count


@inline_kernel
def _log_normaliser(state: State, fossils: Fossils) -> float:
    """For the calibrations that are right now."""
    subset = 0
    for index, row in enumerate(fossils.rows):
        fossils.right[row] = not state.nodes[fossils.nodes[index]].wrong
        subset = 2 * subset + fossils.right[row]
    if fossils.remembered.size and not math.isnan(fossils.remembered[subset]):
        return fossils.remembered[subset]
    value = log_normaliser(fossils.normaliser, fossils.right, fossils.integrals)
    if fossils.remembered.size:
        fossils.remembered[subset] = value
    return value


@bare_kernel
def _log_weight(state: State, fossils: Fossils) -> float:
    """The prior's factor for the set of calibrations that are right now."""
    error, n_right = state.scalars[0].fossil_error, _n_right(state, fossils)
    if n_right < fossils.least_right:
        return -math.inf
    return n_right * (math.log1p(-error) - math.log(error)) - _log_normaliser(state, fossils)


@bare_kernel
def decide(state: State, log_ratio: float, rng: np.random.Generator) -> bool:
    """End a move on all loci."""
    accepted = accepts(log_ratio, rng)
    close(state, 0, state.loci.size, accepted)
    return accepted


@bare_kernel
def flip_fossils(state: State, fossils: Fossils, rng: np.random.Generator) -> None:
    n_fossils, weight = fossils.nodes.size, _log_weight(state, fossils)
    for _ in range(n_fossils if fossils.remembered.size else n_fossils // 4):
        node = state.nodes[fossils.nodes[int(rng.random() * n_fossils)]]
        node.wrong = 1 - node.wrong
        rescore_ages(state)
        new_weight = _log_weight(state, fossils) if score_ages(state) else -math.inf
        if decide(state, log_posterior_ratio(state, 0.0) + new_weight - weight, rng):
            weight = new_weight


@bare_kernel
def redraw_fossil_error(state: State, fossils: Fossils, rng: np.random.Generator) -> None:
    """From its conditional distribution, but for the demand that enough fossils be right."""
    scalars, n_fossils, n_right = state.scalars[0], fossils.nodes.size, _n_right(state, fossils)
    before = chance_of_enough(n_fossils, fossils.least_right, scalars.fossil_error)
    scalars.fossil_error = error = rng.beta(fossils.p + n_fossils - n_right, fossils.q + n_right)
    log_ratio = math.log(before / chance_of_enough(n_fossils, fossils.least_right, error))
    keep_or_undo(scalars, 0 < error < 1 and accepts(log_ratio, rng))


@bare_kernel
def jump_with_fossils(state: State, fossils: Fossils, move: Record, entries: Records, rng: np.random.Generator) -> bool:
    """Jump, and draw afresh which of the calibrations that it moves are wrong.

    One at a time they could not change sides: a tight fossil that holds is a thousand times likelier right than wrong.
    """
    moved = range(state.histograms[move.first_histogram].node, state.histograms[move.end_histogram - 1].node + 1)
    step, log_ratio = draw_jump(state, move.first_histogram, move.end_histogram, rng)
    log_ratio += release_fossils(state, fossils, moved)
    log_ratio += stretch_ages(state, move, entries, step)
    state.scalars[0].n_moved = state.scalars[0].n_nodes
    log_ratio += redraw_fossils(state, fossils, moved, rng)
    log_ratio += complete(state, move, entries, step, state.scalars[0].power) if score_ages(state) else -math.inf
    return decide(state, log_ratio, rng)


@bare_kernel
def release_fossils(state: State, fossils: Fossils, nodes: range) -> float:
    """Before the ages move: these nodes' part in the log ratio. `redraw_fossils` gives their part after."""
    log_ratio = -_log_weight(state, fossils)
    for index in fossils.nodes:
        if nodes.start <= index < nodes.stop:
            chance = _chance_right(state, state.nodes[index])
            log_ratio += math.log(1 - chance if state.nodes[index].wrong else chance)
    return log_ratio


@bare_kernel
def redraw_fossils(state: State, fossils: Fossils, nodes: range, rng: np.random.Generator) -> float:
    rescore_ages(state)
    for index in fossils.nodes:
        if nodes.start <= index < nodes.stop:
            state.nodes[index].wrong = not rng.random() < _chance_right(state, state.nodes[index])
    return -release_fossils(state, fossils, nodes)


@inline_kernel
def _chance_right(state: State, node: Record) -> float:
    """Roughly, at the ages as they are: without its fossil, an inner node's age is about uniform below the root's."""
    error, if_wrong = state.scalars[0].fossil_error, -math.log(state.nodes[state.scalars[0].root].age)
    if node.fallback >= 0:
        if_wrong = calibration_log_density(state.calibrations[node.fallback], node.age)
    odds = math.exp(if_wrong - calibration_log_density(state.calibrations[node.calibration], node.age))
    return (1 - error) / (1 - error + error * odds)
