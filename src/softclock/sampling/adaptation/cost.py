"""Rough costs, in CPU seconds of a current server core.

They set the length of a round, which must not hang on the clock, and so the draws of a resumed run.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.model.loci import Alignment
from softclock.model.specification import Likelihood, Model
from softclock.sampling.moves.ages import SQUEEZE, SWAP
from softclock.sampling.posterior.state import Records
from softclock.sampling.target import LEAST_GIVE

PER_MOVE, PER_AGE, PER_PIECE, PER_BRANCH, PER_MATRIX_ENTRY = 60e-9, 25e-9, 15e-9, 50e-9, 0.05e-9
PER_PARTIAL, PER_TRANSITION = 0.02e-9, 5e-9  # for each pair of states, in each rate class


def sweep_seconds(model: Model, moves: Records, gives: Floats) -> float:
    entries = np.minimum(np.maximum(moves["stop"] - moves["start"], 1) / moves["period"], len(model.tree.parent))
    entries /= np.where(moves["kind"] == SQUEEZE, min(max(len(model.calibrations) / 3, 1), 20), 1)
    entries /= np.where(moves["kind"] == SWAP, 30, 1)
    per_entry = PER_AGE + (moves["end_locus"] - moves["first_locus"]) * piece_seconds(
        model, float(np.mean(gives > LEAST_GIVE))
    )
    return float(moves["repeats"] @ (PER_MOVE / moves["period"] + entries * per_entry)) + _length_seconds(model)


def piece_seconds(model: Model, share_following: float) -> float:
    if model.likelihood in (Likelihood.NONE, Likelihood.FIXED):
        return PER_PIECE
    return PER_PIECE + share_following * (PER_BRANCH + PER_MATRIX_ENTRY * model.tree.n_nodes)


def _length_seconds(model: Model) -> float:
    return len(model.loci) * model.tree.n_nodes * piece_seconds(model, 1)


def likelihood_seconds(model: Model) -> float:
    """For one exact evaluation of every locus."""
    total = 0.0
    for locus in model.loci:
        if isinstance(locus.data, Alignment) and model.substitution:
            pairs = locus.data.alphabet.n_states**2 * model.substitution.n_classes
            total += pairs * locus.tree.n_branches * (PER_PARTIAL * len(locus.data.weights) + PER_TRANSITION)
    return total
