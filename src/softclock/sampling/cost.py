"""Rough costs, in CPU seconds of a current server core and in bytes.

They set the length of a round, which must not hang on the clock, and give the forecast of a run.
"""

from typing import NamedTuple

import numpy as np

from softclock.analysis import Analysis
from softclock.arrays import Floats
from softclock.model.loci import Alignment
from softclock.model.specification import Clock, Likelihood, Model
from softclock.sampling import state as layout
from softclock.sampling.moves import MOVE, SQUEEZE, SWAP
from softclock.sampling.state import Records
from softclock.sampling.target import LEAST_GIVE, Target

PER_MOVE, PER_AGE, PER_PIECE, PER_BRANCH, PER_MATRIX_ENTRY = 60e-9, 25e-9, 15e-9, 50e-9, 0.05e-9
PER_PARTIAL, PER_TRANSITION = 0.02e-9, 5e-9  # for each pair of states, in each rate class
ITERATIONS_PER_EFFECTIVE_DRAW = 20
START_UP_SECONDS, START_UP_BYTES = 1.5, 300e6
ENTRIES_PER_NODE = 14


class Forecast(NamedTuple):
    seconds: float  # of CPU, as the chain is set
    bytes: float
    seconds_for_ess: float  # under --ess 1000, or the ESS that is set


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


def forecast(analysis: Analysis, threads: int = 1) -> Forecast:
    model, chain, target = analysis.model, analysis.chain, Target(analysis.model)
    n_nodes, n_loci = model.tree.n_nodes, len(model.loci)
    following = 1 if model.clock == Clock.STRICT else 0.5
    iteration = n_nodes * (
        PER_MOVE * (1 + n_loci) + ENTRIES_PER_NODE * (PER_AGE + n_loci * piece_seconds(model, following))
    )
    squares = sum(locus.tree.n_branches**2 for locus in model.loci) * (model.likelihood != Likelihood.NONE)
    per_chain = n_nodes * n_loci * (layout.PIECE.itemsize + layout.BRANCH.itemsize + 2 * MOVE.itemsize)
    shared = 16 * squares
    if model.likelihood == Likelihood.EXACT:
        iteration += likelihood_seconds(model) * (3 + np.log2(n_nodes) / 2)
        per_chain, shared = 2 * per_chain + _partials_bytes(model), 56 * squares

    ess = chain.ess or 1000
    for_ess = START_UP_SECONDS + iteration * (ess * ITERATIONS_PER_EFFECTIVE_DRAW + 800 * chain.chains)
    as_counted = START_UP_SECONDS + iteration * (chain.chains * chain.burnin + chain.sampfreq * chain.nsample)
    n_columns = len(target.columns()) + chain.branch_rates * target.relaxed * n_nodes * n_loci
    draws = 24 * n_columns * (8 * ess if chain.ess else chain.nsample)
    memory = START_UP_BYTES + shared + (1 + min(threads, chain.chains)) * per_chain + draws
    return Forecast(for_ess if chain.ess else as_counted, memory, for_ess)


def _partials_bytes(model: Model) -> int:
    """Twice over, for undoing a move; subtrees share about half of their patterns."""
    classes = model.substitution.n_classes if model.substitution else 1
    alignments = [locus.data for locus in model.loci if isinstance(locus.data, Alignment)]
    return sum(8 * classes * data.alphabet.n_states * data.patterns.size // 2 for data in alignments)
