"""Each move alone must leave a known target as it is.

Exact draws from the prior, weighted by a weak likelihood, are draws from the posterior. A right move changes no
weighted mean. What the moves are tuned to is set at random, as it must never matter.
"""

from functools import cache

import numpy as np
import pytest
from small_models import NAMES, SIX, draw_position, model_of, with_made_up_fits

from softclock.model.priors import Gamma
from softclock.model.time_priors import AgeRatios, EstimatedBirthDeath
from softclock.parallel import Executor
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.adaptation.modes import fit_mode, modes_of
from softclock.sampling.adaptation.roles import ROLES
from softclock.sampling.adaptation.schedule import Schedule
from softclock.sampling.hamiltonian.layout import metric_width, new_hamiltonian
from softclock.sampling.hamiltonian.trajectory import follow_trajectory
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.moves.kinds import EFFECTS, LINEAGE
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics

N_DRAWS, SWEEPS, LARGEST_Z = 2500, 12, 4.5
OF_RELAXED_CLOCKS = {"length", "ridge", "rate", "all rates", "sigma2", "spread", "every sigma2", "sigma2_bar", "modes"}
OF_RELAXED_CLOCKS |= {"age on a ridge"}
OF_RATES = {"time prior", "time prior with ages"}
OF_EFFECTS = {role for role, (kind, _) in ROLES.items() if kind in (LINEAGE, EFFECTS)} | {"variance with rates"}
OF_KNOTS = {"squeeze", "swap", "knots with mu", "wide squeeze", "ranks"}
SLICES = {"slice", "oldest slice"}
# Substitution parameters need the exact likelihood: test_calibration_by_simulation.py has them.
LEFT_OUT = {clock: OF_RATES | OF_EFFECTS for clock in NAMES} | {
    "strict": OF_RATES | OF_EFFECTS | OF_RELAXED_CLOCKS | {"trajectory"},
    "gamma": OF_RATES | OF_EFFECTS | {"trajectory"},
    "mixed": set(),  # with estimated birth and death rates
    "one locus": set(),  # the same, with no independent effect and an unknown sampled fraction
    "constrained": OF_KNOTS | OF_EFFECTS | SLICES,  # dated tips, a braced pair and estimated rates, all at once
    "constrained, mixed": OF_KNOTS | SLICES,
    "ratios": OF_KNOTS,  # with dated tips
}
SLOW = ("independent", "one locus", "constrained")  # "mixed" and "constrained, mixed" have all their moves
CASES = [
    pytest.param(case, role, marks=[pytest.mark.slow] * (case in SLOW))
    for case in LEFT_OUT
    for role in (*ROLES, "modes")
    if role not in {"substitution", "ramp", *LEFT_OUT[case]}
]
TIP_AGES = np.array([0.1, 0, 0.2, 0.05, 0.15, 0])


@cache
def setting(clock):
    rng = np.random.default_rng(list(LEFT_OUT).index(clock) + 1)
    subsets = [[0, 1, 2, 3, 5]] if clock == "one locus" else [None, [0, 2, 3, 5]]
    fossils = {7: ("G", 20, 20), 8: ("G", 5, 7), 10: ("S2N", 0.5, 0.5, 0.12, 0, 0.65, 0.12, 0)}
    if clock.startswith("constrained"):
        given = {"tip_ages": TIP_AGES, "braces": ((8, 10),), "time_prior": EstimatedBirthDeath(multiplicative=True)}
        model = model_of(SIX, None, subsets, "mixed" if "mixed" in clock else 3, iid=True, **given)
    elif clock == "ratios":
        given = {"tip_ages": TIP_AGES, "time_prior": AgeRatios()}
        model = model_of(SIX, {7: fossils[7], 8: fossils[8]}, subsets, "mixed", iid=True, **given)
    elif clock in ("mixed", "one locus"):
        process = EstimatedBirthDeath(0.3 * (clock == "mixed"), diversification_prior=Gamma(2, 1))
        model = model_of(SIX, fossils, subsets, "mixed", iid=True, time_prior=process)
    else:
        model = model_of(SIX, fossils, subsets, clock, iid=True)
    model = with_made_up_fits(model, rng, 1.5)
    target, n_ages = Target(model), len(model.free_ages.groups)
    state = target.state(Quadratics.of(target, None, Executor(1)).loci)
    for name in ("precision", "clade_precision"):
        state.pieces[name] = rng.choice([0, 1, 4, 1000], len(state.pieces)) * (state.pieces["branch"] >= 0)
    for branch, piece in enumerate(state.coordinates["piece"]):
        state.pieces["precision"][state.pieces["branch"] == branch] = state.pieces["precision"][piece]
    state.pieces["estimate"], state.nodes["span"] = rng.normal(-2, 0.5, len(state.pieces)), rng.uniform(0.5, 2, 11)

    parents = np.array([-1, 0, 1, 0, 3])[:n_ages]
    regression = Regression(parents, rng.uniform(0.7, 1.2, n_ages), np.full(n_ages, 0.1), rng.normal(-1, 0.3, n_ages))
    schedule, ages = Schedule(target, np.array([1, 2, 1, 4, 1])[:n_ages]), np.array([0] * 6 + [1, 0.6, 0.3, 0.6, 0.3])
    schedule.add_ages(ages, regression)
    schedule.add_ranks([[8], [10], [8, 10]] if model.time_prior.conditional else [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("softclock.sampling.adaptation.schedule.LARGE_TREE", 0)
        patch.setattr("softclock.sampling.adaptation.schedule.WIDER", 2)
        patch.setattr("softclock.sampling.adaptation.schedule.SLICE_NODES", 2)
        schedule.add_squeezes(ages, np.zeros(11))
        schedule.add_oldest_slices(ages)
        schedule.add_whole_tree(regression)
    schedule.add_time_prior(np.zeros(11))
    if model.lineage_variances:
        for name in ("span", "precision", "n_loci", "clade_precision"):
            state.lineages[name] = rng.choice([0.5, 1, 4, 100], 11)
        schedule.add_lineages(state, np.ones(1))
    for locus in range(len(subsets)):
        if model.clock.relaxed:
            schedule.add_rates(locus, state, np.ones(11), [(0, np.array([0, 2, 3]), np.array([0.05, -0.04, 0.02]))])
        schedule.add_locus(locus, state, np.zeros(0))
    schedule.add_ridge_ages()
    schedule.add_trajectory()
    moves = schedule.moves
    moves["period"], moves["step"] = 1, moves["step"].clip(0.3)
    moves["cut"] = rng.uniform(0, 0.5, len(moves))

    positions, weights = np.array([draw_position(model, rng) for _ in range(N_DRAWS)]), np.empty(N_DRAWS)
    for index, position in enumerate(positions):
        evaluate_at(state, position)
        weights[index] = np.exp(state.loci["quadratic"].sum())
    assert weights.sum() ** 2 / (weights**2).sum() > N_DRAWS / 5
    return target, state, moves, schedule.entries, positions, weights


def features(target, positions):
    """Every parameter, each branch's log duration, and the spread and mean of the rates."""
    tree, log_rates = target.model.tree, np.array([target.log_rates(position) for position in positions])
    durations = tree.durations(target.ages(positions))[:, tree.upward]
    sampled = np.delete(positions, target.model.parameters.places["lnL"], axis=1)
    return np.hstack([sampled, np.log(durations), log_rates.var(axis=2), log_rates.mean(axis=2)])


def any_hamiltonian(target, state, positions, rng):
    """With a metric that is not the best, and has links, a direction that it stretches and one that it shrinks."""
    size = metric_width(target.model) - 1
    directions = np.linalg.qr(rng.normal(size=(size, 2)))[0].T
    rows = np.vstack([rng.uniform(0.1, 0.3, (2, size)), rng.uniform(-0.7, 0.7, (3, size)), directions])
    metric = np.column_stack([rows, [0, 0, 0, 0, 0, 1.5, 0.6]])
    milder = state.copy()  # no step would be taken with observations far tighter than the likelihood
    milder.pieces["precision"] = state.pieces["precision"].clip(0, 12)
    return new_hamiltonian(target, milder, positions[0], metric)._replace(most_steps=4, speed=2.0)


def two_modes(target, positions):
    """Any two will do: of the draws with a small sigma2, and of the rest."""
    small = target.part(positions, "sigma2")[:, 0] < -1.2
    return modes_of(target, np.array([fit_mode(target, positions[half]) for half in (small, ~small)]))


@pytest.mark.parametrize(("clock", "role"), [*CASES, ("one locus", "keeps_peak"), ("constrained", "keeps_peak")])
def test_move_keeps_the_posterior(clock, role):
    target, state, moves, entries, positions, weights = setting(clock)
    chosen = moves[role] != 0 if role == "keeps_peak" else moves["key"] >> 48 == [*ROLES, "modes"].index(role)
    moves, rng = moves[-2:] if role == "trajectory" else moves[chosen], np.random.default_rng(7)
    hamiltonian = any_hamiltonian(target, state, positions, rng) if role == "trajectory" else None
    modes, moved = two_modes(target, positions) if role == "modes" else None, positions.copy()
    sweeps = SWEEPS * (5 if modes else 1)  # tuning at random leaves few such jumps accepted
    plan, nothing, no_sums = Round(0, sweeps, sweeps + 1, 0.0), np.zeros((0, 1)), np.zeros(0)
    for position in moved:
        evaluate_at(state, position)
        for _ in range(sweeps if hamiltonian else 0):
            follow_trajectory(state, hamiltonian, moves, 0.0, rng)
        iterate(state, moves, entries, None, None, modes, plan, rng, nothing, no_sums)
        write_position(state, False, position)

    running = state.scalars["log_prior"][0], *state.loci["quadratic"]
    assert running == pytest.approx((evaluate_at(state, moved[-1]), *state.loci["quadratic"]))
    before, after = features(target, positions), features(target, moved)
    changing = (abs(after - before) > 1e-9).mean(axis=0) > 0.05
    assert changing.any()
    centre = before.mean(axis=0)
    for change in (after - before, (after - centre) ** 2 - (before - centre) ** 2):
        weighted = weights[:, None] * change[:, changing]
        assert abs(weighted.mean(axis=0) / weighted.std(axis=0)).max() * np.sqrt(N_DRAWS) < LARGEST_Z
