"""Moves on which calibrations are right, and on the chance that one is wrong."""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.calibrations import calibration_log_density
from softclock.model.fossil_errors import Normaliser, chance_of_enough, log_normaliser
from softclock.model.specification import Model
from softclock.sampling.moves.ages import LEAP
from softclock.sampling.moves.jumps import draw_leap
from softclock.sampling.moves.metropolis import accepts, close, propose_move
from softclock.sampling.posterior.ages import score_ages
from softclock.sampling.posterior.state import Record, Records, State, copy_state

MOST_REMEMBERED = 16  # fossils, for which every subset's normaliser is kept


class Fossils(NamedTuple):
    normaliser: Normaliser
    rows: Ints  # of the normaliser, for each calibration that may be wrong
    choices: Ints  # for each, its row of State.calibrations when wrong and when right
    p: float
    q: float
    least_right: int
    right: Bools
    integrals: Floats
    remembered: Floats  # log normalisers, by the bits of a subset
    leaps: Ints  # the moves to draw from for `leap_with_fossils`
    backup: State

    @classmethod
    def of(cls, model: Model, normaliser: Normaliser, state: State, moves: Records) -> "Fossils":
        assert model.fossil_error
        nodes, order = normaliser.nodes.tolist(), list(model.calibrations)
        fallible, error = fallible_nodes(model), model.fossil_error
        choices = [(len(order) if node == model.tree.root else -1, order.index(node)) for node in fallible]
        leaps = np.flatnonzero(moves["kind"] == LEAP)
        of_the_tree = leaps[moves["mu_weight"][leaps] != 0]
        return cls(
            normaliser,
            np.array([nodes.index(node) for node in fallible], dtype=np.int64),
            np.array(choices, dtype=np.int64).reshape(-1, 2),
            float(error.p),
            float(error.q),
            error.least_right,
            np.isin(nodes, order),
            np.ones((len(nodes) + 1, normaliser.carry.shape[1] + 1)),
            np.full(2 ** len(fallible) if len(fallible) <= MOST_REMEMBERED else 0, math.nan),
            np.concatenate([leaps, np.tile(of_the_tree, len(leaps) // 2)]),
            state.copy(),
        )


def fallible_nodes(model: Model) -> list[int]:
    """The root's fossil can be wrong only if RootAge stands behind it."""
    root = model.tree.root
    root_has_both = model.root_age is not None and model.calibrations[root] is not model.root_age
    return [node for node in sorted(model.calibrations) if node != root or root_has_both]


@inline_kernel
def _node(state: State, fossils: Fossils, index: int) -> Record:
    return state.nodes[fossils.normaliser.nodes[fossils.rows[index]]]


@inline_kernel
def _n_right(state: State, fossils: Fossils) -> int:
    count = 0
    for index in range(fossils.rows.size):
        count += _node(state, fossils, index).calibration == fossils.choices[index, 1]
    return count


@inline_kernel
def _log_normaliser(state: State, fossils: Fossils) -> float:
    """For the calibrations that are right now."""
    subset = 0
    for index in range(fossils.rows.size):
        row = fossils.rows[index]
        fossils.right[row] = _node(state, fossils, index).calibration == fossils.choices[index, 1]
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
    error, n_right = state.whole[0].fossil_error, _n_right(state, fossils)
    if n_right < fossils.least_right:
        return -math.inf
    return n_right * (math.log1p(-error) - math.log(error)) - _log_normaliser(state, fossils)


@bare_kernel
def update_fossils(state: State, fossils: Fossils, rng: np.random.Generator) -> None:
    whole, n_fossils = state.whole[0], fossils.rows.size
    prior = score_ages(state)
    weight = _log_weight(state, fossils)
    for _ in range(n_fossils if fossils.remembered.size else n_fossils // 4):
        index = int(rng.random() * n_fossils)
        node = _node(state, fossils, index)
        was = node.calibration
        node.calibration = fossils.choices[index, 0] + fossils.choices[index, 1] - was
        new_prior, new_weight = score_ages(state), _log_weight(state, fossils)
        if accepts(new_prior - prior + new_weight - weight, rng):
            whole.log_prior += new_prior - prior
            prior, weight = new_prior, new_weight
        else:
            node.calibration = was
    score_ages(state)
    n_right = _n_right(state, fossils)
    error = rng.beta(fossils.p + n_fossils - n_right, fossils.q + n_right)
    before = chance_of_enough(n_fossils, fossils.least_right, whole.fossil_error)
    if 0 < error < 1 and accepts(math.log(before / chance_of_enough(n_fossils, fossils.least_right, error)), rng):
        whole.fossil_error = error


@bare_kernel
def leap_with_fossils(state: State, fossils: Fossils, move: Record, entries: Records, rng: np.random.Generator) -> bool:
    """Let go of the calibrations that the leap moves, leap, and draw afresh which of them are right.

    One at a time they could not change sides: a tight fossil that holds is a thousand times likelier right than wrong.
    """
    whole, n_loci = state.whole[0], state.loci.size
    copy_state(state, fossils.backup, 0, n_loci)
    before, log_ratio = score_ages(state), -_log_weight(state, fossils)
    for index in range(fossils.rows.size):
        if _is_moved(state, fossils, move, index):
            node, chance = _node(state, fossils, index), _chance_right(state, fossils, index)
            log_ratio += math.log(chance if node.calibration == fossils.choices[index, 1] else 1 - chance)
            node.calibration = fossils.choices[index, 0]
    change = score_ages(state) - before
    step, log_hastings = draw_leap(state, move.first_anchor, move.end_anchor, rng)
    log_jacobian, prior, quadratic = propose_move(state, move, entries, step) if change > -math.inf else (0.0, 0.0, 0.0)
    close(state, 0, n_loci, True)
    if change + prior > -math.inf:
        change += prior - score_ages(state)
        for index in range(fossils.rows.size):
            if _is_moved(state, fossils, move, index):
                chance = _chance_right(state, fossils, index)
                right = rng.random() < chance
                log_ratio -= math.log(chance if right else 1 - chance)
                _node(state, fossils, index).calibration = fossils.choices[index, int(right)]
        change += score_ages(state)
        log_ratio += log_hastings + log_jacobian + change + _log_weight(state, fossils) + whole.power * quadratic
        if accepts(log_ratio, rng):
            whole.log_prior += change
            return True
    copy_state(fossils.backup, state, 0, n_loci)
    return False


@inline_kernel
def _is_moved(state: State, fossils: Fossils, move: Record, index: int) -> bool:
    node = fossils.normaliser.nodes[fossils.rows[index]]
    return state.anchors[move.first_anchor].node <= node <= state.anchors[move.end_anchor - 1].node


@inline_kernel
def _chance_right(state: State, fossils: Fossils, index: int) -> float:
    """Roughly, at the ages as they are: without its fossil, an inner node's age is about uniform below the root's."""
    whole, age = state.whole[0], _node(state, fossils, index).age
    fallback, own = fossils.choices[index, 0], fossils.choices[index, 1]
    if_wrong = -math.log(state.nodes[whole.root].age)
    if fallback >= 0:
        if_wrong = calibration_log_density(state.calibrations[fallback], age)
    odds = math.exp(if_wrong - calibration_log_density(state.calibrations[own], age))
    return (1 - whole.fossil_error) / (1 - whole.fossil_error + whole.fossil_error * odds)
