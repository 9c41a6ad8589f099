"""A tuned sampler, and the task that takes one chain through one round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.errors import AnalysisError
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.incremental import accept, workspace
from softclock.model.fossil_errors import Normaliser
from softclock.model.specification import Clock, Likelihood
from softclock.sampling.correction import Correction, propose_locus
from softclock.sampling.cost import likelihood_seconds, sweep_seconds
from softclock.sampling.directions import AgeRegression
from softclock.sampling.fossil_moves import Fossils
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.moves import SCALE
from softclock.sampling.position import go_to, write_position
from softclock.sampling.schedule import schedule
from softclock.sampling.state import Records, State
from softclock.sampling.target import Target

MOST_PASSES = 4
DRIFT_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Sampler:
    target: Target
    state: State  # each round works on a copy
    moves: Records
    entries: Records
    passes: int  # through each block, under the exact likelihood
    sweep_seconds: float

    @classmethod
    def tuned(
        cls,
        target: Target,
        quadratics: Sequence[Quadratic],
        ridges: Floats,
        centre: Floats,
        regression: AgeRegression | None,
    ) -> "Sampler":
        """`centre` is a typical position."""
        model, tree, fields = target.model, target.model.tree, target.fields
        state, durations = target.state(quadratics), tree.durations(target.all_ages(centre[fields.ages]))
        if model.clock == Clock.CORRELATED:
            state.nodes["span"] = (durations + durations[tree.parent]) / 2
        pieces = state.pieces.reshape(len(model.loci), tree.n_nodes)
        log_lengths = target.log_lengths(centre)
        for own, locus, quadratic, point, logs in zip(
            pieces, model.loci, quadratics, target.coordinates(centre), log_lengths, strict=False
        ):
            seen = locus.tree.branch_of_piece >= 0
            slope, precision = np.array(quadratic.near(point))[:, locus.tree.branch_of_piece[seen]]
            own["precision"][seen] = math.inf if model.likelihood == Likelihood.FIXED else model.power * precision
            own["estimate"][seen] = logs[seen] + (slope / precision.clip(1e-9)).clip(-3, 3)
        sigma2 = np.exp(centre[fields.log_sigma2]) * target.relaxed
        gives = 1 / (1 + sigma2[:, None] * state.nodes["span"] * pieces["precision"].clip(0, 1e100))
        moves, entries = schedule(target, state, gives, regression, ridges)
        seconds = sweep_seconds(model, moves, gives)
        passes = round(likelihood_seconds(model) / seconds) if model.likelihood == Likelihood.EXACT else 1
        return cls(target, state, moves, entries, min(max(passes, 1), MOST_PASSES), seconds)


class Chain(NamedTuple):
    position: Floats
    random_state: dict[str, Any]


class Task(NamedTuple):
    chain: Chain
    plan: Round
    steps: Floats
    blocks: Records | None  # None: sample the quadratic itself
    columns: dict[str, int]


class Outcome(NamedTuple):
    chain: Chain
    draws: Floats
    steps: Floats
    blocks: Records | None
    log_length_sums: Floats
    times_wrong: Floats  # for each internal node, the draws in which it lacked its own calibration


def advance(sampler: Sampler, exact_data: Any, normaliser: Normaliser | None, task: Task) -> Outcome:
    """Everything but the position is computed afresh, so that a resumed run repeats an unbroken one to the bit."""
    target, state, moves = sampler.target, sampler.state.copy(), sampler.moves.copy()
    fields, position = target.fields, task.chain.position.copy()
    moves["step"] = task.steps
    rng = np.random.Generator(np.random.PCG64(0))
    rng.bit_generator.state = task.chain.random_state
    first = go_to(state, position) + state.loci["quadratic"].sum()
    if not math.isfinite(first):
        raise AnalysisError("the chain stands where the posterior is 0; look for hard bounds that leave no room")

    correction = None if task.blocks is None else _correction(sampler, state, exact_data, task.blocks)
    fossils = None if normaliser is None else Fossils.of(target.model, normaliser)
    width = max(fields.log_rates.start, max(task.columns.values()) + 1)
    draws, sums = np.empty((task.plan.n_draws, width)), np.zeros(len(state.pieces))
    iterate(state, moves, sampler.entries, correction, fossils, task.plan, rng, draws, sums)
    write_position(state, correction is not None, position)

    running = state.whole["log_prior"][0] + state.loci["quadratic"].sum()
    fresh = go_to(state, position) + state.loci["quadratic"].sum()
    if not abs(running - fresh) < DRIFT_TOLERANCE * (1 + 1e-2 * (abs(first) + abs(fresh))):
        raise AnalysisError(f"the running log posterior {running} has drifted from {fresh}; please report this fault")
    return Outcome(
        Chain(position, dict(rng.bit_generator.state)),
        target.values(draws, task.columns),
        moves["step"],
        None if correction is None else correction.blocks,
        sums,
        (draws[:, fields.calibrations] != target.calibration_rows[target.model.tree.root :]).sum(axis=0),
    )


def _correction(sampler: Sampler, state: State, data: Any, blocks: Records) -> Correction:
    moves, loci = sampler.moves, state.loci
    active = np.flatnonzero((moves["period"] > 0) & (moves["end_locus"] > 0))
    of_parameters = active[(moves["kind"][active] == SCALE) & (moves["branch"][active] >= 0)]
    plain = np.concatenate([active, np.tile(of_parameters, 2 * len(active) // max(len(of_parameters), 1))])
    n_plain = max(len(blocks) // 4, len(of_parameters) // 2, 1)
    room = np.zeros((loci["end_branch"] - loci["first_branch"]).max())
    correction = Correction(data, workspace(data), state.copy(), room, blocks.copy(), sampler.passes, n_plain, plain)
    for index, locus in enumerate(loci):
        locus["exact"] = propose_locus(state, correction, index)
        accept(data, correction.work, index)
    if not np.isfinite(loci["exact"]).all():
        raise AnalysisError(
            "the data are impossible at the chain's branch lengths; check rgene_gamma and the time unit"
        )
    return correction
