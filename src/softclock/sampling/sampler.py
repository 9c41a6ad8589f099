"""A tuned sampler, and the task that takes one chain through one round."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.errors import AnalysisError
from softclock.likelihood.incremental import accept, workspace
from softclock.model.fossil_errors import Normaliser
from softclock.model.specification import Likelihood
from softclock.model.time_priors import AgeRatios
from softclock.sampling.adaptation.cost import likelihood_seconds, sweep_seconds
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.adaptation.ridges import ridges
from softclock.sampling.adaptation.schedule import Schedule
from softclock.sampling.adaptation.slots import hindered_groups
from softclock.sampling.hamiltonian.layout import new_hamiltonian
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.hamiltonian.trajectory import follow_trajectory
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.moves.correction import Correction, propose_locus
from softclock.sampling.moves.fossils import Fossils
from softclock.sampling.moves.kinds import SUBSTITUTION
from softclock.sampling.moves.modes import Modes
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics, tuned_state

MOST_PASSES = 4
TRAJECTORY_SWEEPS = 2  # roughly what an iteration with a trajectory costs
DRIFT_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Sampler:
    target: Target
    state: State  # each round works on a copy
    moves: Records
    entries: Records
    passes: int  # through each block, under the exact likelihood
    sweep_seconds: float
    hamiltonian: Hamiltonian | None

    @classmethod
    def tuned(
        cls,
        target: Target,
        quadratics: Quadratics,
        centre: Floats,
        regression: Regression | None,
        repeats: Floats,
        metric: Floats | None = None,
    ) -> "Sampler":
        """`centre` is a typical position. With a `metric`, each iteration has a Hamiltonian trajectory."""
        model, state = target.model, tuned_state(target, quadratics.loci, centre)
        precisions = state.pieces["precision"].reshape(len(model.loci), -1).clip(0, 1e100)
        variances = np.outer(target.variances(centre), state.nodes["span"])
        shrinkages, points = 1 / (1 + variances * precisions), target.coordinates(centre)

        schedule = Schedule(target, repeats, with_trajectory=metric is not None)
        schedule.add_ages(target.ages(centre), regression)
        if model.time_prior.conditional and len(model.calibrations) > 1:
            schedule.add_squeezes(target.ages(centre), precisions.sum(axis=0))
            schedule.add_ranks(hindered_groups(model, target.ages(centre), regression) if regression else [])
        elif isinstance(model.time_prior, AgeRatios):
            schedule.add_oldest_slices(target.ages(centre))
        schedule.add_whole_tree(regression)
        schedule.add_time_prior(precisions.sum(axis=0))
        if model.lineage_variances:
            schedule.add_lineages(state, target.variances(centre))
        for index, couplings in enumerate(quadratics.couplings):
            found: Iterable[tuple[int, Ints, Floats]] = ()
            if model.clock.relaxed and model.has_likelihood and model.power > 0:
                branch_variances = model.loci[index].tree.branch_lengths(variances[index])
                found = ridges(quadratics.loci[index], points[index], 1 / (model.power * branch_variances))
            if model.clock.relaxed:
                schedule.add_rates(index, state, shrinkages[index], found)
            schedule.add_locus(index, state, couplings)
        schedule.add_ridge_ages()
        seconds = sweep_seconds(model, schedule.moves, shrinkages)
        hamiltonian = None
        if metric is not None:
            schedule.add_trajectory()
            seconds, hamiltonian = TRAJECTORY_SWEEPS * seconds, new_hamiltonian(target, state, centre, metric)
        passes = round(likelihood_seconds(model) / seconds) if model.likelihood == Likelihood.EXACT else 1
        return cls(
            target, state, schedule.moves, schedule.entries, min(max(passes, 1), MOST_PASSES), seconds, hamiltonian
        )


class Chain(NamedTuple):
    position: Floats
    random_state: dict[str, Any]


class Task(NamedTuple):
    chain: Chain
    plan: Round
    steps: Floats
    blocks: Records | None  # None: sample the quadratic itself
    columns: dict[str, int] | None = None  # None: whole positions
    modes: Modes | None = None


class RoundResult(NamedTuple):
    chain: Chain
    draws: Floats
    steps: Floats
    blocks: Records | None
    log_length_sums: Floats
    times_wrong: Floats  # for each internal node, the draws in which its fossil was wrong


def advance(sampler: Sampler, exact_data: Any, normaliser: Normaliser | None, task: Task) -> RoundResult:
    """Everything but the position is computed afresh, so that a resumed run repeats an unbroken one to the bit."""
    target, state, moves = sampler.target, sampler.state.copy(), sampler.moves.copy()
    table, position = target.model.parameters, task.chain.position.copy()
    moves["step"] = task.steps
    rng = np.random.Generator(np.random.PCG64(0))
    rng.bit_generator.state = task.chain.random_state
    first = evaluate_at(state, position) + state.loci["quadratic"].sum()
    if not math.isfinite(first):
        raise AnalysisError("the chain stands where the posterior is 0; look for hard bounds that leave no room")

    correction = None if task.blocks is None else _correction(sampler, state, exact_data, task.blocks)
    fossils = None if normaliser is None else Fossils.of(target.model, normaliser, moves)
    modes = task.modes and task.modes._replace(point=task.modes.point.copy())
    width = max(table.size_without_rates, max(task.columns.values()) + 1) if task.columns else table.size
    draws, sums = np.empty((task.plan.n_draws, width)), np.zeros(len(state.pieces))
    hamiltonian, kept = sampler.hamiltonian and sampler.hamiltonian.copy(), 0
    # Called from the compiled loop, trajectories would be compiled anew with each of its variants.
    for plan in task.plan.singly() if hamiltonian else [task.plan]:
        if hamiltonian:
            follow_trajectory(state, hamiltonian, moves, plan.gain, rng)
        iterate(state, moves, sampler.entries, correction, fossils, modes, plan, rng, draws[kept:], sums)
        kept += plan.n_draws
    write_position(state, correction is not None, position)

    running = state.scalars["log_prior"][0] + state.loci["quadratic"].sum()
    fresh = evaluate_at(state, position) + state.loci["quadratic"].sum()
    if not abs(running - fresh) < DRIFT_TOLERANCE * (1 + 1e-2 * (abs(first) + abs(fresh))):
        raise AnalysisError(f"the running log posterior {running} has drifted from {fresh}; please report this fault")
    return RoundResult(
        Chain(position, dict(rng.bit_generator.state)),
        target.values(draws, task.columns) if task.columns else draws,
        moves["step"],
        None if correction is None else correction.blocks,
        sums,
        target.part(draws, "wrong").sum(axis=0) if fossils else np.zeros(target.model.tree.n_tips - 1),
    )


def _correction(sampler: Sampler, state: State, data: Any, blocks: Records) -> Correction:
    moves, loci = sampler.moves, state.loci
    active = np.flatnonzero(moves["end_locus"] > 0)
    of_parameters = active[moves["kind"][active] == SUBSTITUTION]
    plain = np.concatenate([active, np.tile(of_parameters, 2 * len(active) // max(len(of_parameters), 1))])
    n_plain = max(len(blocks) // 4, len(of_parameters) // 2, 1)
    room = np.zeros((loci["end"] - loci["first_branch"]).max())
    correction = Correction(data, workspace(data), state.copy(), room, blocks.copy(), sampler.passes, n_plain, plain)
    for index, locus in enumerate(loci):
        locus["exact"] = propose_locus(state, correction, index)
        accept(data, correction.work, index)
    if not np.isfinite(loci["exact"]).all():
        raise AnalysisError(
            "the data are impossible at the chain's branch lengths; check rgene_gamma and the time unit"
        )
    return correction
