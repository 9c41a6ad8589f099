"""The search for modes that differ in sigma2: pilot chains that cannot jump stay in the one nearest their start."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.model.fossil_errors import Normaliser
from softclock.model.parameters import Role
from softclock.parallel import Executor
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.iterations import Round
from softclock.sampling.moves.kinds import JUMP
from softclock.sampling.moves.modes import Modes
from softclock.sampling.sampler import Chain, Sampler, Task, advance
from softclock.sampling.start import start
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics, fit_regression, log_heights

CLOCK_LIKE = 0.02  # a variance of log rates, from root to tip, far below what conflicting calibrations would need
TAIL = 0.005  # of a calibration: an age beyond this contradicts it
N_STARTS, SHORT, LONG, N_DRAWS = 8, 160, 800, 160  # the second and third are iterations
APART = 4.0  # standard deviations, in some coordinate, between two modes


class Pilot(NamedTuple):
    chain: Chain
    positions: Floats  # its latest draws


def find_modes(
    target: Target,
    quadratics: Quadratics,
    normaliser: Normaliser | None,
    positions: list[Floats],
    seed: int,
    executor: Executor,
) -> list[Floats]:
    """Positions in each. The pilots start from `positions` and elsewhere, and need concave quadratics."""
    pilots = []
    for index in range(len(positions) + N_STARTS):
        rng = np.random.Generator(np.random.PCG64([seed, index, N_STARTS]))
        position = positions[index] if index < len(positions) else start(target, quadratics.loci, rng, index % 2 == 1)
        pilots.append(Pilot(Chain(position, dict(rng.bit_generator.state)), position[None]))
    found: list[Pilot] = []  # the short pilots too, as a long one may leave a minor mode
    for length in (SHORT, LONG):
        pilots = _distinct(target, list(executor.map(_explore, pilots, target, quadratics, normaliser, length)))
        if len(found := found + pilots) == 1:
            break
    return [pilot.positions for pilot in found]


def modes_of(target: Target, regressions: Floats | None) -> Modes | None:
    if regressions is None or len(regressions) < 2:
        return None
    parents, of_node = _parents(target), _first_age(target) + target.model.free_ages.group_of
    return Modes(np.ascontiguousarray(regressions), parents, of_node, np.zeros(len(parents)))


def fit_mode(target: Target, positions: Floats) -> Floats:
    points = _points(target, positions)
    fit = Regression.fit(points, points[:, 0], _parents(target))
    deviations = np.sqrt(np.append(points[:, 0].var() + 1e-12, fit.residual[1:]))
    return np.column_stack([points.mean(axis=0), fit.on_mu, fit.on_parent, deviations])


def is_in_conflict(target: Target, position: Floats) -> bool:
    """Clock-like against a calibration. Only then is the search worth its time."""
    model, ages = target.model, target.ages(position)
    rows = model.parameters.with_role(Role.CLOCK, Role.HYPERPARAMETER)
    variance = sum(
        np.exp(target.part(position, row.name)).mean() / ages[model.tree.root] ** row.time_power
        for row in rows
        if row.name == "sigma2" or row in model.lineage_variances
    )
    if not (model.clock.relaxed and model.uses_data and variance < CLOCK_LIKE):
        return False
    return any(not TAIL < calibration.cdf(ages[node]) < 1 - TAIL for node, calibration in model.calibrations.items())


def _explore(target: Target, quadratics: Quadratics, normaliser: Normaliser | None, length: int, pilot: Pilot) -> Pilot:
    regression = fit_regression(target, pilot.positions) if len(pilot.positions) > 1 else None
    repeats = np.ones(len(target.model.free_ages.groups))
    sampler = Sampler.tuned(target, quadratics, pilot.positions.mean(axis=0), regression, repeats)
    sampler = replace(sampler, moves=sampler.moves[sampler.moves["kind"] != JUMP])
    plan = Round(0, length, length // N_DRAWS, 0.2 * SHORT / length + 0.05)
    result = advance(sampler, None, normaliser, Task(pilot.chain, plan, sampler.moves["step"], None))
    return Pilot(result.chain, result.draws[N_DRAWS // (4 if regression else 2) :])


def _distinct(target: Target, pilots: list[Pilot]) -> list[Pilot]:
    """The narrowest first, as a pilot that has passed from one mode to another would hide both."""
    points = [_points(target, pilot.positions) for pilot in pilots]
    means, deviations = np.mean(points, axis=1), np.std(points, axis=1) + 1e-12
    kept: list[int] = []
    for index in np.argsort(np.log(deviations).sum(axis=1)).tolist():
        if all((abs(means[index] - means[other]) > APART * deviations[other]).any() for other in kept):
            kept.append(index)
    return [pilots[index] for index in kept]


def _points(target: Target, positions: Floats) -> Floats:
    names = "mu", "sigma2", *(row.name for row in target.model.hyperparameters)
    return np.hstack([*(target.part(positions, name) for name in names), log_heights(target, positions)])


def _first_age(target: Target) -> int:
    return 2 * len(target.model.loci) + len(target.model.hyperparameters)


def _parents(target: Target) -> Ints:
    """Of a point's coordinates: the one before, or an age's parent's."""
    tree, free_ages, first_age = target.model.tree, target.model.free_ages, _first_age(target)
    return np.append(np.arange(-1, first_age), first_age + free_ages.group_of[tree.parent[free_ages.leaders[1:]]])
