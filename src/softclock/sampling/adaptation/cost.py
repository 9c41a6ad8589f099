"""Rough costs, in CPU seconds of a current server core.

They set the length of a round, which must not hang on the clock, and so the draws of a resumed run.
"""

import numpy as np

from softclock.arrays import Floats, Records
from softclock.likelihood.hessian import is_sparse
from softclock.model.loci import Alignment
from softclock.model.specification import Likelihood, Model
from softclock.sampling.moves.kinds import QUANTILES, SCALE, SQUEEZE, SWAP, TIME_PRIOR
from softclock.sampling.moves.rates import LEAST_SHRINKAGE

PER_MOVE, PER_AGE, PER_PIECE, PER_BRANCH, PER_MATRIX_ENTRY = 60e-9, 25e-9, 15e-9, 50e-9, 0.05e-9
PER_SPARSE_ROW = 20e-9
PER_PARTIAL, PER_TRANSITION = 0.02e-9, 5e-9  # for each pair of states, in each rate class


def sweep_seconds(model: Model, moves: Records, shrinkages: Floats) -> float:
    everywhere = (moves["kind"] >= SCALE) | np.isin(moves["kind"], (SQUEEZE, SWAP, TIME_PRIOR, QUANTILES))
    entries = np.where(everywhere, model.tree.n_nodes, moves["stop"] - moves["start"]).clip(1) / moves["period"]
    entries /= np.where(moves["kind"] == SQUEEZE, min(max(len(model.calibrations) / 3, 1), 20), 1)
    entries /= np.where(moves["kind"] == SWAP, 30, 1)
    per_entry = PER_AGE + (moves["end_locus"] - moves["first_locus"]) * piece_seconds(
        model, float(np.mean(shrinkages > LEAST_SHRINKAGE))
    )
    return float(moves["repeats"] @ (PER_MOVE / moves["period"] + entries * per_entry)) + _length_seconds(model)


def piece_seconds(model: Model, share_following: float) -> float:
    if model.likelihood in (Likelihood.NONE, Likelihood.FIXED):
        return PER_PIECE
    sparse = model.likelihood == Likelihood.EXACT and any(map(is_sparse, model.loci))
    per_row = PER_SPARSE_ROW if sparse else PER_MATRIX_ENTRY * model.tree.n_nodes
    return PER_PIECE + share_following * (PER_BRANCH + per_row)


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
