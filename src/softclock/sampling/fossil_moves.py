"""Moves on which calibrations are right, and on the chance that one is wrong."""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.fossil_errors import Normaliser, chance_of_enough, log_normaliser
from softclock.model.specification import Model
from softclock.sampling.metropolis import accepts
from softclock.sampling.state import State
from softclock.sampling.time_prior import score_ages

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

    @classmethod
    def of(cls, model: Model, normaliser: Normaliser) -> "Fossils":
        assert model.fossil_error
        nodes, order = normaliser.nodes.tolist(), list(model.calibrations)
        fallible, error = fallible_nodes(model), model.fossil_error
        choices = [(len(order) if node == model.tree.root else -1, order.index(node)) for node in fallible]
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
        )


def fallible_nodes(model: Model) -> list[int]:
    """The root's fossil can be wrong only if RootAge stands behind it."""
    root = model.tree.root
    root_has_both = model.root_age is not None and model.calibrations[root] is not model.root_age
    return [node for node in sorted(model.calibrations) if node != root or root_has_both]


@inline_kernel
def _log_normaliser(state: State, fossils: Fossils) -> tuple[float, int]:
    """For the calibrations that are right now; also their number."""
    subset = n_right = 0
    for index in range(fossils.rows.size):
        row = fossils.rows[index]
        fossils.right[row] = state.nodes[fossils.normaliser.nodes[row]].calibration == fossils.choices[index, 1]
        subset, n_right = 2 * subset + fossils.right[row], n_right + fossils.right[row]
    if fossils.remembered.size and not math.isnan(fossils.remembered[subset]):
        return fossils.remembered[subset], n_right
    value = log_normaliser(fossils.normaliser, fossils.right, fossils.integrals)
    if fossils.remembered.size:
        fossils.remembered[subset] = value
    return value, n_right


@bare_kernel
def update_fossils(state: State, fossils: Fossils, rng: np.random.Generator) -> None:
    whole, n_fossils = state.whole[0], fossils.rows.size
    prior = score_ages(state)
    normaliser, n_right = _log_normaliser(state, fossils)
    log_odds = math.log1p(-whole.fossil_error) - math.log(whole.fossil_error)
    for _ in range(n_fossils if fossils.remembered.size else n_fossils // 4):
        index = int(rng.random() * n_fossils)
        node = state.nodes[fossils.normaliser.nodes[fossils.rows[index]]]
        was = node.calibration
        node.calibration = fossils.choices[index, 0] + fossils.choices[index, 1] - was
        new_prior = score_ages(state)
        new_normaliser, new_n_right = _log_normaliser(state, fossils)
        log_ratio = new_prior - prior - new_normaliser + normaliser + (new_n_right - n_right) * log_odds
        if new_n_right >= fossils.least_right and accepts(log_ratio, rng):
            whole.log_prior += new_prior - prior
            prior, normaliser, n_right = new_prior, new_normaliser, new_n_right
        else:
            node.calibration = was
    score_ages(state)

    error = rng.beta(fossils.p + n_fossils - n_right, fossils.q + n_right)
    before = chance_of_enough(n_fossils, fossils.least_right, whole.fossil_error)
    if 0 < error < 1 and accepts(math.log(before / chance_of_enough(n_fossils, fossils.least_right, error)), rng):
        whole.fossil_error = error
