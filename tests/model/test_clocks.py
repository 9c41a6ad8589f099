import math

import numpy as np
import pytest
from numba import njit
from scipy import stats
from small_models import model_of

import softclock
from softclock.model.clocks import CLOCKS, GammaRates, IndependentRates, branch_log_density, log_constant
from softclock.reporting.methods import methods_paragraph
from softclock.reporting.references import cited_in


@njit
def _of_log_rate(index, deviation, sigma2):
    return branch_log_density(index, deviation, 0.5, sigma2, log_constant(index, sigma2))


def log_density(clock, rate, sigma2):
    return _of_log_rate(CLOCKS.index(clock), math.log(rate), sigma2) - math.log(rate)


@pytest.mark.parametrize(("clock", "expected"), [(IndependentRates, -0.704853492), (GammaRates, -0.581407210)])
def test_worked_values(clock, expected):
    assert log_density(clock, 1.3, 0.2) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("sigma2", [20, 1, 0.01, 1.01e-4, 0.99e-4, 1e-6])
def test_the_gamma_density_is_scipys(sigma2):
    law = stats.gamma(1 / sigma2, scale=sigma2)
    for rate in law.ppf([0.001, 0.4, 0.999]):
        assert log_density(GammaRates, rate, sigma2) == pytest.approx(law.logpdf(rate), abs=1e-7)


def test_gamma_rates_that_hardly_vary_are_normal():
    assert log_density(GammaRates, 1 + 1e-7, 1e-14) == pytest.approx(stats.norm(0, 1e-7).logpdf(1e-7), abs=1e-5)


def test_gamma_rates_are_drawn_from_that_density():
    tree, rng = model_of().tree, np.random.default_rng(1)
    rates = np.concatenate([GammaRates.draw(tree, np.zeros(11), 0.7, rng) for _ in range(500)])
    assert stats.kstest(rates, stats.gamma(1 / 0.7, scale=0.7).cdf).pvalue > 0.001


def test_the_gamma_clock_works_in_every_command(tmp_path):
    truth = softclock.simulate(tips=5, sites=300, model="JC69", clock="Gamma", sigma2=0.3, seed=1, out=tmp_path)
    assert "clock = gamma" in truth.control.read_text() and "gamma rates" in str(softclock.check(truth.control))
    comparison = softclock.compare(truth.control, vary={"clock": [2, "gamma"]}, ess=400)
    ours, walkers = comparison.runs["clock=gamma"], softclock.run(truth.control, sampler="emcee", ess=400)
    assert comparison.trusted and walkers.converged
    errors = ours.draws.values.std(axis=(0, 1)) * np.sqrt(2 / 400)
    assert (abs(ours.summary["mean"] - walkers.summary["mean"]) < 4 * errors).all()
    assert sum(name.startswith(("Drummond", "Lepage")) for name in cited_in(methods_paragraph(ours))) == 2
    assert softclock.simulate(truth.control, seed=2).scenario.clock is GammaRates

    # Both clocks tend to the strict one.
    found = softclock.evidence(truth.control, vary={"clock": [1, "gamma"]}, sigma2_gamma=(10, 1e6), ess=200).table
    assert abs(np.diff(found["log_evidence"])[0]) < 4 * np.hypot(*found["se"])
