"""The compiled log posterior against the formulas."""

from dataclasses import replace

import numpy as np
import pytest
import reference_posterior as reference
from scipy import stats
from small_models import SIX, draw_position, model_of, with_made_up_fits

from softclock.likelihood.approximation import Quadratic
from softclock.model.birth_death import kernel_median, kernel_quantiles, kernel_shape
from softclock.model.loci import BranchFit
from softclock.model.specification import BirthDeath, Gamma, Transform
from softclock.sampling.posterior.ages import score_ages
from softclock.sampling.posterior.position import LOG_MU_BAR, LOG_SIGMA2_BAR, go_to
from softclock.sampling.target import Target

FOSSILS = {7: ("B", 0.8, 1.2, 0.05, 0.1), 9: ("L", 0.2, 0.1, 0.5), 10: ("B", 0.3, 0.7)}
PROCESSES = [(1, 1, 0), (1, 1, 0.1), (2, 1, 0.3), (1, 3, 0.5), (2, 1, 0), (0.5, 2, 0)]


def time_prior(model, ages):
    state = Target(model).state([])
    state.nodes["age"] = ages
    return score_ages(state)


def random_ages(rng):
    target = Target(model_of())
    return target.all_ages(draw_position(target, rng)[target.fields.ages])


@pytest.mark.parametrize(("multiplicative", "expected"), [(False, 5.421681), (True, 3.403395)])
def test_mcmctrees_value_of_the_time_prior(multiplicative, expected):
    model = model_of(SIX, FOSSILS, birth_death=BirthDeath(2, 1, 0.3, multiplicative=multiplicative))
    assert time_prior(model, [0] * 6 + [1, 0.6, 0.25, 0.5, 0.3]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_time_prior(process, multiplicative):
    model, rng = model_of(SIX, FOSSILS, birth_death=BirthDeath(*process, 0, multiplicative)), np.random.default_rng(1)
    for ages in (random_ages(rng) for _ in range(20)):
        assert time_prior(model, ages) == pytest.approx(reference.log_time_prior(model, ages))


@pytest.mark.parametrize("process", [(2, 1, 0, 1.8), (1, 2, 0.4, 0.3), (2, 1, 0.2, 0)], ids=str)
def test_time_prior_with_dated_tips(process):
    rng = np.random.default_rng(2)
    for ages in (random_ages(rng) for _ in range(20)):
        ages[:6] = ages[model_of().tree.parent[:6]] * rng.random(6)
        model = model_of(SIX, FOSSILS, birth_death=BirthDeath(*process), tip_ages=ages[:6])
        assert time_prior(model, ages) == pytest.approx(reference.log_time_prior(model, ages))


def test_time_prior_stays_finite_for_ages_in_millions_of_years():
    model = model_of(SIX, {7: ("B", 900, 1100), 10: ("B", 300, 700)}, birth_death=BirthDeath(2, 1, 0.3))
    # Far from the present the kernel is exp(-t) / 0.36, so one age above a knot is exponential.
    ages = np.array([0] * 6 + [1000, 600, 250, 500, 300.0])
    later = ages + np.eye(11)[7]
    assert time_prior(model, ages) - time_prior(model, later) == pytest.approx(1)


@pytest.mark.parametrize("iid", [False, True])
@pytest.mark.parametrize("subsets", [[None], [None, [0, 2, 3], [0, 1, 2]]], ids=["one locus", "three loci"])
@pytest.mark.parametrize("clock", [1, 2, 3])
def test_whole_prior_up_to_a_constant(clock, subsets, iid):
    model, rng, gaps = model_of(subsets=subsets, clock=clock, iid=iid), np.random.default_rng(3), []
    target = Target(model)
    state, fields = target.state([]), target.fields
    for position in (draw_position(target, rng) for _ in range(5)):
        ages, exp = target.all_ages(position[fields.ages]), np.exp(position)
        expected = reference.log_time_prior(model, ages)
        expected += reference.log_prior_over_loci(model.rate_prior, exp[fields.log_mu], exp[LOG_MU_BAR])
        if clock > 1:
            expected += reference.log_prior_over_loci(model.sigma2_prior, exp[fields.log_sigma2], exp[LOG_SIGMA2_BAR])
            loci = zip(position[fields.log_rates].reshape(len(subsets), -1), exp[fields.log_sigma2], strict=True)
            expected += sum(reference.log_clock(model, ages, *locus) for locus in loci)
        gaps.append(go_to(state, position) - expected)
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("iid", [False, True])
def test_priors_that_are_relative_to_the_roots_age(iid):
    model, rng, gaps = model_of(subsets=[None] * 2, clock=3, iid=iid), np.random.default_rng(3), []
    process, tips = BirthDeath(2, 1, 0, 1.8, birth_prior=Gamma(1.5, 0.3)), rng.uniform(0, 1e-3, 6)
    model = replace(model, sigma2_prior=replace(model.sigma2_prior, relative=True), birth_death=process, tip_ages=tips)
    target = Target(model)
    state, fields = target.state([]), target.fields
    for position in (draw_position(target, rng) for _ in range(5)):
        position[fields.log_birth] = rng.normal()
        ages, exp = target.all_ages(position[fields.ages]), np.exp(position)
        birth, root = exp[fields.log_birth.start], ages[6]
        fixed = replace(model, birth_death=BirthDeath(birth, birth / 2, 0, 0.9 * birth))
        expected = reference.log_time_prior(fixed, ages) + stats.loggamma(1.5).logpdf(np.log(0.3 * birth * root))
        expected += reference.log_prior_over_loci(model.rate_prior, exp[fields.log_mu], exp[LOG_MU_BAR])
        scaled = root * exp[fields.log_sigma2], root * exp[LOG_SIGMA2_BAR]
        expected += reference.log_prior_over_loci(model.sigma2_prior, *scaled)
        loci = zip(position[fields.log_rates].reshape(2, -1), exp[fields.log_sigma2], strict=True)
        expected += sum(reference.log_clock(model, ages, *locus) for locus in loci)
        gaps.append(go_to(state, position) - expected)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_the_kernels_median_and_quantiles(process):
    process, ages = BirthDeath(*process), np.array([0.4, 1.1, 2.5])
    masses = np.array([reference.kernel(process, age)[0] for age in (0.3, *ages, 3)])
    assert reference.kernel(process, kernel_median(process, False, 3.0))[0] == pytest.approx(masses[-1] / 2)
    found = kernel_quantiles(*map(float, kernel_shape(process, False)), np.full(3, 0.3), ages, 3.0)
    assert found == pytest.approx((masses[1:-1] - masses[0]) / (masses[-1] - masses[0]))


@pytest.mark.parametrize("n_states", [4, 20])
@pytest.mark.parametrize("transform", Transform)
def test_approximate_likelihood(transform, n_states):
    rng = np.random.default_rng(4)
    model = with_made_up_fits(model_of(subsets=[None, [0, 2, 3, 5]], clock=2), rng, 100)
    target, fits = Target(model), [locus.fit for locus in model.loci]
    quadratics = [Quadratic.of(fit, transform, n_states) for fit in fits]
    state, position = target.state(quadratics), draw_position(target, rng)
    go_to(state, position)
    points = target.coordinates(position)
    expected = [
        reference.approximate_log_likelihood(fit, transform, n_states, at) for fit, at in zip(fits, points, strict=True)
    ]
    assert state.loci["quadratic"] == pytest.approx(expected, rel=1e-6)


def test_a_hessian_that_curves_upwards_is_flattened_there_only():
    fit = BranchFit(np.full(3, 0.1), np.zeros(3), -np.array([[1, 1.1, 0], [1.1, 1, 0], [0, 0, 1]]))
    repaired = Quadratic.of(fit, Transform.NONE, 4)
    assert repaired.positive_curvature == pytest.approx(0.1, abs=1e-6)
    assert np.linalg.eigvalsh(repaired.curvature) == pytest.approx([-2.1, -1, 0], abs=1e-6)
    sound = replace(fit, hessian=-np.ones((3, 3)))
    assert Quadratic.of(sound, Transform.NONE, 4).positive_curvature == 0
