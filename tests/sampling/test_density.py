"""The compiled log posterior against the formulas."""

from dataclasses import replace

import numpy as np
import pytest
import reference_posterior as reference
from small_models import SIX, draw_position, model_of, with_made_up_fits

from softclock.likelihood.approximation import Quadratic
from softclock.model.loci import BranchFit
from softclock.model.specification import BirthDeath, Transform
from softclock.sampling.position import LOG_MU_BAR, LOG_SIGMA2_BAR, go_to
from softclock.sampling.target import Target
from softclock.sampling.time_prior import score_ages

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
    assert repaired.bulge == pytest.approx(0.1, abs=1e-6)
    assert np.linalg.eigvalsh(repaired.curvature) == pytest.approx([-2.1, -1, 0], abs=1e-6)
    sound = replace(fit, hessian=-np.ones((3, 3)))
    assert Quadratic.of(sound, Transform.NONE, 4).bulge == 0
