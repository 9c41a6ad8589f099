"""Calibrations that conflict make separate modes, which the chains must find and weigh as quadrature does."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import reference_posterior as reference
from scipy import integrate, stats
from small_models import SIX, assert_mean, model_of

from softclock.model.calibrations import Calibration
from softclock.model.loci import BranchFit
from softclock.model.specification import FossilError, Likelihood, LocusPrior
from softclock.sampling.ensemble import run_ensemble
from softclock.sampling.sample import finished_chains, sample
from softclock.sampling.settings import ChainSettings

RATIOS = np.array([0] * 6 + [1, 0.6, 0.25, 0.5, 0.3])
HEIGHT = 0.2
ROOTS = np.geomspace(0.3, 3, 1500)


def clocklike(fossils, sites=1e9, **others):
    """The sequences fix the ratios of the ages, and leave only the scale."""
    model = model_of(SIX, fossils, **others)
    lengths = model.loci[0].tree.branch_lengths(HEIGHT * model.tree.durations(RATIOS))
    locus = replace(model.loci[0], fit=BranchFit(lengths, 0 * lengths, -np.diag(sites / lengths)))
    return replace(model, loci=(locus,), likelihood=Likelihood.APPROXIMATE, rate_prior=LocusPrior(1, 3))


def density_of_root(model, calibrations=None):
    """Of its log."""
    times = [reference.log_time_prior(model, root * RATIOS, calibrations) for root in ROOTS]
    return np.exp(times) * ROOTS**5 * stats.gamma(1, scale=1 / 3).pdf(HEIGHT / ROOTS) * HEIGHT / ROOTS


def rivals(freedom):
    return {7: ("B", 0.3, 3), 9: ("ST", 0.15, 0.001, 0, 5), 11: ("ST", 0.45, 0.003, 0, freedom)}


@pytest.mark.parametrize("freedom", [4, 5, 8])
def test_rival_calibrations_get_their_weights(freedom):
    model = clocklike(rivals(freedom))
    density = density_of_root(model)
    young = density[ROOTS < 1].sum() / density.sum()
    draws = sample(model, ChainSettings(1, ess=1000))["t_n7"]
    assert (draws < 1).mean() == pytest.approx(young, abs=4 * np.sqrt(young * (1 - young) / 1000) + 1e-3)


def test_emcee_weighs_them_too():
    model = clocklike(rivals(5), sites=1e7)
    density = density_of_root(model)
    young = density[ROOTS < 1].sum() / density.sum()
    draws = run_ensemble(model, ChainSettings(1, ess=300)).draws["t_n7"]
    assert (draws < 1).mean() == pytest.approx(young, abs=4 * np.sqrt(young * (1 - young) / 300))


@pytest.mark.parametrize("tail", [0.025, 1e-300])
def test_rival_sets_of_fossils_get_their_weights(tail):
    """One fossil puts the root at 0.6 and one at 1.5. Neither can pass an ancestor, so no set's prior is truncated."""
    fallback = Calibration.of("B", 0.55, 2, 1e-300, 1e-300)
    fossils = {9: ("B", 0.147, 0.153, tail, tail), 11: ("B", 0.44, 0.46, tail, tail)}
    model = clocklike(fossils)
    model = replace(
        model, calibrations={6: fallback, **model.calibrations}, root_age=fallback, fossil_error=FossilError(1, 10, 0)
    )
    total, wrong = np.zeros(len(ROOTS)), np.zeros(len(ROOTS))
    for first, second in product((False, True), repeat=2):
        right = {node: model.calibrations[node] for node, holds in ((6, True), (8, first), (10, second)) if holds}
        n_right = first + second
        chance = integrate.quad(lambda e, n=n_right: stats.beta(1, 10).pdf(e) * (1 - e) ** n * e ** (2 - n), 0, 1)[0]
        part = chance * density_of_root(model, right)
        total, wrong = total + part, wrong + part * (not first)
    chains = finished_chains(model, ChainSettings(1, ess=2000))
    assert_mean(chains.draws["t_n7"], total @ ROOTS / total.sum(), slack=0.01)
    assert chains.fossil_errors[8] == pytest.approx(wrong.sum() / total.sum(), abs=4 * np.sqrt(0.25 / 2000) + 0.01)
