"""Whole chains against targets that are known by quadrature, or from MCMCtree."""

from dataclasses import astuple, replace
from itertools import product

import numpy as np
import pytest
import reference_posterior as reference
from scipy import integrate, stats
from scipy.special import digamma
from small_models import NAMES, SIX, assert_mean, model_of, with_sigma2_prior

from softclock.errors import InputError
from softclock.model.calibrations import Calibration
from softclock.model.priors import Beta, LocusPrior
from softclock.model.specification import FossilError
from softclock.model.time_priors import BirthDeath, EstimatedBirthDeath, Flat, SerialBirthDeath
from softclock.sampling.sample import finished_chains, sample
from softclock.sampling.settings import ChainSettings

SETTINGS = ChainSettings(seed=1, ess=3000)
GRID_ERROR = 1e-3


def quadrature(model, build_ages, calibrations=None, low=0.0, high=2.2, points=60):
    """Over the root's age and one other's share of the way up to it: the mass, and the two means."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    sums = np.zeros(3)
    for (x, x_weight), (y, y_weight) in product(zip((nodes + 1) / 2, weights, strict=True), repeat=2):
        root = low + (high - low) * x
        age = low + (root - low) * y
        density = np.exp(reference.log_time_prior(model, np.array(build_ages(root, age)), calibrations))
        sums += density * x_weight * y_weight * (root - low) * np.array([1, root, age])
    return sums[0], sums[1] / sums[0], sums[2] / sums[0]


@pytest.mark.parametrize(
    ("multiplicative", "means"),
    [(False, [1.013, 0.551, 0.302, 0.513, 0.294]), (True, [0.976, 0.617, 0.297, 0.521, 0.253])],
)
def test_mcmctrees_prior_means(multiplicative, means):
    fossils = {7: ("B", 0.8, 1.2, 0.05, 0.1), 9: ("L", 0.2, 0.1, 0.5), 10: ("B", 0.3, 0.7)}
    draws = sample(model_of(SIX, fossils, time_prior=BirthDeath(2, 1, 0.3, multiplicative=multiplicative)), SETTINGS)
    for number, mean in enumerate(means, 7):
        assert_mean(draws[f"t_n{number}"], mean, slack=0.002)


@pytest.mark.parametrize("iid", [False, True])
@pytest.mark.parametrize("clock", NAMES[1:])
def test_without_data_the_rates_follow_their_prior(clock, iid):
    model = model_of(subsets=[None] * 3, clock=clock, iid=iid)
    draws = sample(model, replace(SETTINGS, branch_rates=True))
    for column, mean in {"t_n7": 1, "mu2": 0.4, "sigma2_3": 0.4, "r_g1_n2": 0.4, "r_g3_n10": 0.4}.items():
        assert_mean(draws[column], mean)
    assert_mean(draws["mu1"] ** 2, 8 * 9 / 400 * 6 * (1 / 5 if iid else 3 / 16))


def test_dated_tips():
    tips = np.array([0.1, 0.3, 0])
    model = model_of("((a,b),c);", {4: ("G", 20, 20)}, time_prior=SerialBirthDeath(2, 1, 0, psi=1.8), tip_ages=tips)
    _, root, inner = quadrature(model, lambda *ages: [*tips, *ages], low=0.3)
    draws = sample(model, SETTINGS)
    assert_mean(draws["t_n4"], root, GRID_ERROR)
    assert_mean(draws["t_n5"], inner, GRID_ERROR)


@pytest.mark.parametrize("sampling", [0, 0.4])
def test_under_the_conditional_prior_estimated_rates_keep_their_priors(sampling):
    process = EstimatedBirthDeath(sampling, turnover_prior=Beta(2, 3))
    model = model_of(SIX, {7: ("G", 400, 10), 10: ("G", 20, 2)}, [None] * 2, "mixed", time_prior=process)
    draws = sample(model, SETTINGS)
    assert_mean(draws["t_n10"], 10)
    for row in model.hyperparameters:
        first, second = astuple(row.prior)
        law = stats.beta(first, second) if row.name == "turnover" else stats.gamma(first, scale=1 / second)
        assert_mean(law.cdf(draws[row.name] / draws["t_n7"] ** row.time_power), 0.5)


@pytest.mark.parametrize("iid", [False, True])
def test_sigma2_relative_to_the_roots_age_leaves_that_age_alone(iid):
    model = model_of(SIX, {7: ("G", 4, 0.1)}, [None] * 2, clock=3, iid=iid)
    draws = sample(with_sigma2_prior(model, relative=True), SETTINGS)
    assert_mean(draws["t_n7"], 40)
    assert_mean(draws["sigma2_1"] * draws["t_n7"], 0.4)


def test_braced_nodes_share_an_age_whose_calibration_counts_once():
    model = model_of(
        "((a,b),(c,d));", {5: ("G", 20, 20), 6: ("G", 8, 10)}, braces=((5, 6),), clock=2, time_prior=Flat()
    )
    _, root, inner = quadrature(model, lambda root, age: [0, 0, 0, 0, root, age, age])
    draws = sample(model, SETTINGS)
    assert (draws["t_n6"] == draws["t_n7"]).all()
    assert_mean(draws["t_n5"], root, GRID_ERROR)
    assert_mean(draws["t_n6"], inner, GRID_ERROR)


def test_braced_nodes_above_dated_tips():
    tips, process = np.array([0.1, 0, 0.3, 0.05]), SerialBirthDeath(2, 1, 0, psi=1.8)
    model = model_of("((a,b),(c,d));", {5: ("G", 20, 20)}, braces=((5, 6),), tip_ages=tips, clock=2, time_prior=process)
    _, root, inner = quadrature(model, lambda root, age: [*tips, root, age, age], low=0.3)
    draws = sample(model, SETTINGS)
    assert (draws["t_n6"] == draws["t_n7"]).all() and draws["t_n6"].min() > 0.3
    assert_mean(draws["t_n5"], root, GRID_ERROR)
    assert_mean(draws["t_n6"], inner, GRID_ERROR)


@pytest.mark.parametrize("multiplicative", [False, True])
def test_fossil_errors(multiplicative):
    """Without data each set of right fossils keeps its prior chance, if its normaliser is right."""
    process, fallback = BirthDeath(2, 1, 0.3, multiplicative=multiplicative), Calibration.of("G", 30, 25)
    model = model_of("((a,b),c);", {4: ("G", 40, 50), 5: ("G", 20, 25)}, time_prior=process)
    model = replace(model, fossil_error=FossilError(2, 3, 1), root_age=fallback)
    both_right = integrate.quad(lambda e: stats.beta(2, 3).pdf(e) * (1 - e) / (1 + e), 0, 1)[0]
    one_right, fossils = (1 - both_right) / 2, model.calibrations
    subsets = [(both_right, fossils), (one_right, {3: fossils[3]}), (one_right, fossils | {3: fallback})]
    means = sum(
        chance * np.array(quadrature(model, lambda *ages: [0, 0, 0, *ages], right, points=40)[1:])
        for chance, right in subsets
    )
    chains = finished_chains(model, SETTINGS)
    for column, mean in zip(("t_n4", "t_n5", "pFossilErr"), (*means, 0.4), strict=True):
        assert_mean(chains.draws[column], mean, GRID_ERROR)
    assert chains.fossil_errors == pytest.approx({3: one_right, 4: one_right}, abs=4 * np.sqrt(0.25 / 3000))


def test_chains_start_inside_hard_bounds_that_leave_little_room():
    hard = (1e-300, 1e-300)
    fossils = {7: ("B", 0.1, 0.51, *hard), 9: ("B", 0.5, 3, *hard), 10: ("B", 0.001, 0.002, *hard)}
    draws = sample(model_of(SIX, fossils), replace(SETTINGS, ess=200))
    assert 0.5 < draws["t_n9"].min() < draws["t_n7"].max() < 0.51
    with pytest.raises(InputError, match="hard maximum on"):
        sample(model_of(SIX, fossils | {9: ("B", 0.6, 3, *hard)}), SETTINGS)


def test_both_parts_of_a_mixture_are_visited():
    fossils = {4: ("B", 0.9, 1.1), 5: ("S2N", 0.5, 0.2, 0.01, 0, 0.5, 0.01, 0)}
    assert_mean(sample(model_of("((a,b),c);", fossils), replace(SETTINGS, ess=1000))["t_n5"], 0.35)


def test_a_prior_that_lets_sigma2_all_but_vanish_does_not_trap_the_ages():
    model = with_sigma2_prior(model_of("((a,b),c);", clock=3), LocusPrior(0.05, 0.05))
    draws = sample(model, ChainSettings(1, burnin=2000, sampfreq=50, nsample=4000, ess=None))
    assert_mean(draws["t_n5"], 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_that_falls_by_many_powers_of_ten_keeps_its_prior(seed):
    model = replace(model_of("((a,b),c);", clock=2), rate_prior=LocusPrior(0.05, 1))
    draws = sample(model, ChainSettings(seed, burnin=2000, sampfreq=20, nsample=4000, ess=None))
    assert_mean(np.log(draws["mu"]), digamma(0.05))
