"""A wrong gradient would only slow the chains, so it is held to the density here. moves/test_moves.py has the move."""

from dataclasses import replace

import numpy as np
import pytest
from small_models import SIX, assert_mean, draw_position, model_of, with_made_up_fits

from softclock.jit import kernel
from softclock.model.calibrations import Calibration
from softclock.model.priors import Gamma
from softclock.model.specification import FossilError, Transform
from softclock.model.time_priors import AgeRatios, BirthDeath, EstimatedBirthDeath, SerialBirthDeath
from softclock.parallel import Executor
from softclock.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from softclock.sampling.chains import Chains
from softclock.sampling.hamiltonian.gradient import find_gradient, find_slots_gradient, read_point, write_point
from softclock.sampling.hamiltonian.knots import ramps_error
from softclock.sampling.hamiltonian.layout import SLOPE, new_hamiltonian, unit_metric
from softclock.sampling.hamiltonian.metric import fit_links, low_rank_metric
from softclock.sampling.hamiltonian.scope import suits_trajectories
from softclock.sampling.hamiltonian.velocity import draw_velocity, kick
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.sample import finished_chains, prior_of_ages
from softclock.sampling.settings import ChainSettings
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics, tuned_state

FOSSILS = {7: ("G", 20, 20), 8: ("B", 0.4, 0.9, 0.025, 0), 10: ("SN", 0.5, 0.2, 1)}
TIP_AGES = np.array([0.1, 0, 0.2, 0.05, 0.15, 0])
RAMP = 0.5  # wide enough for ages to lie on two
ESTIMATED = EstimatedBirthDeath(0.3, diversification_prior=Gamma(2, 1))
CASES = {
    "independent": {"clock": 2, "time_prior": BirthDeath(2, 3, 0.4), "transform": Transform.SQRT},
    "correlated": {"clock": 3, "iid": True, "time_prior": BirthDeath(2, 1, 0.2), "power": 0.6},
    "mixed": {"clock": "mixed", "time_prior": ESTIMATED, "transform": Transform.LOG},
    "one locus": {"clock": "mixed", "time_prior": EstimatedBirthDeath(), "subsets": [[0, 1, 3, 5]]},
    "multiplicative": {"clock": 3, "time_prior": replace(ESTIMATED, multiplicative=True), "transform": Transform.NONE},
    "no data": {"clock": 3, "time_prior": ESTIMATED},
    "ratios": {"clock": "mixed", "time_prior": AgeRatios(), "tip_ages": TIP_AGES},
    "dated, braced": {
        "clock": 2,
        "time_prior": SerialBirthDeath(2, 1, 0, psi=1),
        "tip_ages": TIP_AGES,
        "braces": ((8, 10),),
    },
}


@kernel
def visit(state, own, rng, read):
    """The log density with ramps, at the state or else at the coordinates; and if `read`, the gradient there."""
    density = read_point(state, own, rng) if read else write_point(state, own, rng)
    gradient, found = np.zeros(own.gradient.size), read
    if own.knots.size:
        density -= ramps_error(state, own, RAMP)
        found = found and find_slots_gradient(state, own, RAMP)
        gradient += own.gradient
    found = found and find_gradient(state, own, 0.0)
    return density, found, gradient + own.gradient


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_is_that_of_the_density(case):
    rng, given = np.random.default_rng(3), {"subsets": [None, [0, 3, 5], [1, 2, 4]]} | CASES[case]
    model = model_of(SIX, None if "braces" in given else FOSSILS, **given)
    model = model if case == "no data" else with_made_up_fits(model, rng, 200)
    ages = np.array([*given.get("tip_ages", np.zeros(6)), 1, 0.7, 0.4, 0.55, 0.3])
    ages[10] = ages[8] if "braces" in given else ages[10]
    target, position = Target(model), draw_position(model, rng, ages)
    state = tuned_state(target, Quadratics.of(target, None, Executor(1)).loci, position)
    own = new_hamiltonian(target, state, position, unit_metric(model))
    assert own.by_quantiles or (own.branches["contraction"] < 1).any()

    evaluate_at(state, position)
    density, found, by_point = visit(state, own, rng, True)
    gradient, again = np.concatenate([by_point, own.noise_gradient - own.noise]), position.copy()
    assert found
    assert visit(state, own, rng, False)[0] == pytest.approx(density, abs=1e-7)
    write_position(state, False, again)
    if model.uses_data:
        target.part(again, "lnL")[:] = 0
    assert again == pytest.approx(position, abs=1e-9)

    point, noise, differences = own.point.copy(), own.noise.copy(), []
    for step in 1e-5 * np.eye(len(gradient)):
        ends = []
        for sign in (1, -1):
            own.point[:], own.noise[:] = point + sign * step[: len(point)], noise + sign * step[len(point) :]
            ends.append(visit(state, own, rng, False)[0])
        differences.append((ends[0] - ends[1]) / 2e-5)
    # The multiplicative kernel is binned, and sums are shifted roughly.
    assert gradient == pytest.approx(differences, rel=2e-3, abs=0.03)


def test_the_metric_of_a_gaussian_is_its_covariance(monkeypatch):
    monkeypatch.setattr("softclock.sampling.hamiltonian.metric.LEAST_FACTOR", 2)
    rng = np.random.default_rng(1)
    factor = np.diag(rng.uniform(0.01, 0.3, 12)) @ (np.eye(12) + np.ones((12, 12)) / 2)
    noise = rng.normal(size=(2000, 12))
    scales, directions = low_rank_metric(noise @ factor.T, -noise @ np.linalg.inv(factor))
    vectors, gains = directions[:, :-1], directions[:, -1] - 1
    found = scales[:, None] * (np.eye(12) + vectors.T * gains @ vectors)
    assert np.linalg.cond(factor / scales[:, None]) > 6
    assert np.linalg.cond(np.linalg.solve(found, factor)) < 1.7


def test_links_hold_a_clade_that_the_data_hold():
    """The root is loose, its child is pinned, and that one's child keeps its ratio."""
    rng = np.random.default_rng(1)
    log_heights = rng.normal(0, [0.01, 0.0005, 0.01], (500, 3)) + np.log([2, 1, 0.5])
    log_heights[:, 2] += log_heights[:, 1]
    ratios = np.exp(np.diff(log_heights))
    coordinates = np.column_stack([log_heights[:, 0], np.log(ratios / (1 - ratios))])
    (slopes, by_parent, by_own), residuals = fit_links(coordinates, log_heights, np.zeros(500), np.array([-1, 0, 1]))
    assert slopes == pytest.approx([0, -2, 0], abs=0.1)
    assert np.array([by_parent[1], by_own[1]]) == pytest.approx([1, 0.5], abs=0.03)
    assert residuals[:, 1].std() < coordinates[:, 1].std() / 10


@kernel
def velocities_and_responses(own, rng, n_draws):
    size = own.velocity.size
    velocities, responses = np.empty((n_draws, size)), np.empty((size, size))
    for draw in range(n_draws + size):
        draw_velocity(own, rng)
        for index in range(size):
            own.gradient[index] = index == draw - n_draws
            if draw < n_draws:
                velocities[draw, index] = own.velocity[index]
        if draw >= n_draws:
            kick(own, 1.0)
            for index in range(size):
                responses[draw - n_draws, index] = own.work[index]
    return velocities, responses


def test_velocities_have_the_covariance_that_forces_act_through():
    rng, model = np.random.default_rng(1), model_of(SIX, FOSSILS, clock=2, time_prior=BirthDeath(multiplicative=True))
    target, position, metric = Target(model), draw_position(model, rng), unit_metric(model)
    metric[SLOPE:] = rng.uniform(-1, 1, metric[SLOPE:].shape)
    direction = np.linalg.qr(rng.normal(size=(metric.shape[1] - 1, 1)))[0]
    own = new_hamiltonian(target, target.state([]), position, np.vstack([metric, np.append(direction, 2)]))
    velocities, responses = velocities_and_responses(own, rng, 20_000)
    assert responses == pytest.approx(responses.T)
    whitened = np.linalg.solve(np.linalg.cholesky(responses), velocities.T)
    assert np.cov(whitened) == pytest.approx(np.eye(len(responses)), abs=4 * np.sqrt(2 / len(velocities)))


def ladder(n_tips, **given):
    newick = "(" * (n_tips - 1) + "t0," + ",".join(f"t{index})" for index in range(1, n_tips)) + ";"
    return model_of(newick, {n_tips + 1: ("B", 0.9, 1.1), n_tips + 20: ("B", 0.1, 0.7)}, **given)


def test_models_without_a_gradient_get_no_trajectories():
    model = ladder(40, clock=2)
    assert suits_trajectories(model)
    assert suits_trajectories(prior_of_ages(ladder(40, clock="gamma")))
    fallible = replace(model, fossil_error=FossilError(1, 10), root_age=Calibration.of("U", 2))
    strict = with_made_up_fits(ladder(40), np.random.default_rng(1), 10)
    assert not any(map(suits_trajectories, (fallible, strict, ladder(40, clock="gamma"), model_of(clock=2))))


@pytest.fixture
def always_slow(monkeypatch):
    monkeypatch.setattr("softclock.sampling.chains.SLOW_SHARE", 0)


@pytest.mark.parametrize("way", ["quantiles", "ramps"])
def test_trajectories_sample_the_conditional_prior(always_slow, way):
    """On a ladder the order is fixed, so ages lie evenly between the calibrated ones on average."""
    model = ladder(40, clock=3)
    if way == "ramps":
        model = replace(with_made_up_fits(model, np.random.default_rng(1), 1), power=1e-9)
    chains = finished_chains(model, ChainSettings(1, ess=1500))
    ages = chains.draws.ages
    assert chains.progress.metric is not None
    assert_mean(ages[..., 19], model.calibrations[59].quantile(np.arange(0.0005, 1, 0.001)).mean())
    assert_mean((ages[..., 5] - ages[..., 19]) / (ages[..., 0] - ages[..., 19]), 14 / 19)
    assert_mean(ages[..., 30] / ages[..., 19], 9 / 20)
    assert_mean(chains.draws["sigma2"], 0.4)


def test_a_run_with_trajectories_resumes_to_the_bit(always_slow, tmp_path):
    model = with_made_up_fits(
        ladder(32, clock=3, time_prior=BirthDeath(multiplicative=True)), np.random.default_rng(1), 30
    )
    settings, path = (
        ChainSettings(2, burnin=400, sampfreq=1, nsample=80, chains=2, ess=None),
        tmp_path / "checkpoint.npz",
    )
    whole = Chains(model, settings, Executor(2))
    while whole.progress.metric is None and not whole.finished:
        whole.advance()
    write_checkpoint(path, Checkpoint("", 80, False, whole.progress))
    resumed = Chains(model, settings, Executor(1), read_checkpoint(path).progress)
    for chains in (whole, resumed):
        while not chains.finished:
            chains.advance()
    assert resumed.progress.metric is not None
    assert np.array_equal(resumed.draws.values, whole.draws.values)


def test_trajectories_end_if_their_steps_are_too_short(always_slow, monkeypatch):
    monkeypatch.setattr("softclock.sampling.chains.shortest_step", lambda _: 1)
    chains, tried = Chains(ladder(32, clock=2), ChainSettings(1, ess=50), Executor(1)), False
    while not chains.finished:
        chains.advance()
        tried |= chains.sampler.hamiltonian is not None
    assert tried
    assert chains.sampler.hamiltonian is None


def test_a_very_long_chain_gets_no_trajectories(always_slow):
    chains = Chains(
        ladder(32, clock=2), ChainSettings(1, burnin=400, sampfreq=100, nsample=20_000, ess=None), Executor(1)
    )
    while chains.progress.window < 3:
        chains.advance()
    assert chains.progress.metric is None
