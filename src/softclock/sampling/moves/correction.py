"""Sampling the exact likelihood by surrogate transitions (Liu 2001, section 9.4.3).

A block of moves runs against a quadratic surrogate, forwards or backwards at random, which makes it reversible. One
Metropolis step on exact / surrogate then keeps or undoes the whole block. The surrogate affects only the speed.
"""

from typing import Any, NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.jit import bare_kernel, merged_kernel
from softclock.likelihood.incremental import accept, propose
from softclock.sampling.moves.metropolis import accepts
from softclock.sampling.posterior.state import State, copy_state, record

BLOCK = record(integers="start stop first_locus end_locus tried accepted")


class Correction(NamedTuple):
    data: Any  # and `work`: see likelihood.incremental
    work: Any
    backup: State
    coordinates: Floats  # room for one locus's branch lengths and parameters
    blocks: Records
    passes: int  # through a block, before it is corrected
    n_plain: int  # single moves in each iteration that ignore the surrogate, and so reach tails that it lacks
    plain_moves: Ints  # to draw those from


@bare_kernel
def propose_locus(state: State, correction: Correction, index: int) -> float:
    locus = state.loci[index]
    for row in range(locus.first_branch, locus.end):
        correction.coordinates[row - locus.first_branch] = state.coordinates[row].value
    parameters = correction.coordinates[locus.first_parameter - locus.first_branch :]
    return propose(correction.data, correction.work, index, correction.coordinates, parameters)


@merged_kernel
def correct(
    state: State, correction: Correction, first_locus: int, end_locus: int, weight: float, rng: np.random.Generator
) -> bool:
    """Judge what has changed since the backup, by moves that gave the surrogate this `weight`."""
    change = 0.0
    for index in range(first_locus, end_locus):
        locus, before = state.loci[index], correction.backup.loci[index]
        locus.exact = propose_locus(state, correction, index)
        change += locus.exact - before.exact - weight * (locus.quadratic - before.quadratic)
    if not accepts(state.scalars[0].power * change, rng):
        copy_state(correction.backup, state, first_locus, end_locus)
        return False
    for index in range(first_locus, end_locus):
        accept(correction.data, correction.work, index)
    return True
