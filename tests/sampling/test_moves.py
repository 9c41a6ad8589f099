"""Each move alone must leave a known target as it is.

Exact draws from the prior, weighted by a weak likelihood, are draws from the posterior. A right move changes no
weighted mean. What the moves are tuned to is set at random, as it must never matter.
"""

from functools import cache

import numpy as np
import pytest
from small_models import SIX, draw_position, model_of, with_made_up_fits

from softclock.parallel import Executor
from softclock.sampling.adaptation.directions import AgeRegression
from softclock.sampling.adaptation.schedule import ROLES, Schedule
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.posterior.position import go_to, write_position
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics

N_DRAWS, SWEEPS, LARGEST_Z = 2500, 12, 4.5
OF_RELAXED_CLOCKS = {"length", "ridge", "rate", "all rates", "sigma2", "spread", "every sigma2", "sigma2_bar"}
# Substitution parameters need the exact likelihood: test_calibration_by_simulation.py has them.
CASES = [
    (clock, role)
    for clock in (1, 2, 3)
    for role in ROLES
    if role != "parameter" and (clock > 1 or role not in OF_RELAXED_CLOCKS)
]


@cache
def setting(clock):
    rng = np.random.default_rng(clock)
    fossils = {7: ("G", 20, 20), 8: ("G", 5, 7), 10: ("S2N", 0.5, 0.5, 0.12, 0, 0.65, 0.12, 0)}
    model = with_made_up_fits(model_of(SIX, fossils, [None, [0, 2, 3, 5]], clock, iid=True), rng, 1.5)
    target = Target(model)
    state = target.state(Quadratics.of(target, None, Executor(1)).loci)
    for name in ("precision", "clade_precision"):
        state.pieces[name] = rng.choice([0, 1, 4, 1000], len(state.pieces)) * (state.pieces["branch"] >= 0)
    for branch in range(len(state.branches)):
        state.pieces["precision"][state.pieces["branch"] == branch] = state.pieces["precision"][
            state.branches["piece"][branch]
        ]
    state.pieces["estimate"], state.nodes["span"] = rng.normal(-2, 0.5, len(state.pieces)), rng.uniform(0.5, 2, 11)

    regression = AgeRegression(
        np.array([-1, 0, 1, 0, 3]), rng.uniform(0.7, 1.2, 5), np.full(5, 0.1), rng.normal(-1, 0.3, 5)
    )
    schedule = Schedule(target)
    schedule.add_ages(np.array([0] * 6 + [1, 0.6, 0.3, 0.6, 0.3]), regression, np.array([1, 2, 1, 4, 1]))
    schedule.add_squeezes(np.zeros(11))
    schedule.add_whole_tree(regression)
    for locus in range(2):
        if clock > 1:
            schedule.add_rates(locus, state, np.ones(11), [(0, np.array([0, 2, 3]), np.array([0.05, -0.04, 0.02]))])
        schedule.add_locus(locus, state, np.zeros(0))
    moves = schedule.moves
    moves["period"], moves["step"] = 1, moves["step"].clip(0.3)
    moves["cut"] = rng.uniform(0, 0.5, len(moves))

    positions, weights = np.array([draw_position(target, rng) for _ in range(N_DRAWS)]), np.empty(N_DRAWS)
    for index, position in enumerate(positions):
        go_to(state, position)
        weights[index] = np.exp(state.loci["quadratic"].sum())
    assert weights.sum() ** 2 / (weights**2).sum() > N_DRAWS / 5
    return target, state, moves, schedule.entries, positions, weights


def features(target, positions):
    """Every coordinate, each branch's log duration, the spread of the rates, and their squares."""
    fields, tree = target.fields, target.model.tree
    durations = tree.durations(target.all_ages(positions[:, fields.ages]))[:, tree.upward]
    spread = positions[:, fields.log_rates].reshape(len(positions), 2, -1).var(axis=2)
    return np.hstack(
        [positions[:, 2:], np.log(durations), spread, positions[:, fields.log_rates].mean(axis=1)[:, None]]
    )


@pytest.mark.parametrize(("clock", "role"), CASES)
def test_move_keeps_the_posterior(clock, role):
    target, state, moves, entries, positions, weights = setting(clock)
    moves, rng, moved = moves[moves["key"] >> 48 == list(ROLES).index(role)], np.random.default_rng(7), positions.copy()
    plan, nothing = Round(0, SWEEPS, SWEEPS + 1, 0.0), np.zeros((0, 1))
    for position in moved:
        go_to(state, position)
        iterate(state, moves, entries, None, None, plan, rng, nothing, nothing[:, 0].copy())
        write_position(state, False, position)

    running = state.whole["log_prior"][0], *state.loci["quadratic"]
    assert running == pytest.approx((go_to(state, moved[-1]), *state.loci["quadratic"]))
    before, after = features(target, positions), features(target, moved)
    changing = (abs(after - before) > 1e-9).mean(axis=0) > 0.05
    assert changing.any()
    centre = before.mean(axis=0)
    for change in (after - before, (after - centre) ** 2 - (before - centre) ** 2):
        weighted = weights[:, None] * change[:, changing]
        assert abs(weighted.mean(axis=0) / weighted.std(axis=0)).max() * np.sqrt(N_DRAWS) < LARGEST_Z
