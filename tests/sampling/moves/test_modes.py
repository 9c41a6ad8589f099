"""Calibrations that conflict make separate modes, which the chains must find and weigh as quadrature does."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import reference_posterior as reference
from scipy import integrate, stats
from small_models import SIX, assert_mean, model_of, with_sigma2_prior

from softclock.analyses.evolving import evolve_alignment
from softclock.analyses.hessian import fit_loci
from softclock.model.calibrations import Calibration
from softclock.model.loci import BranchFit
from softclock.model.priors import LocusPrior
from softclock.model.specification import FossilError, Likelihood
from softclock.model.substitution import Substitution
from softclock.model.time_priors import BirthDeath
from softclock.parallel import Executor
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
        model,
        calibrations={6: fallback, **model.calibrations},
        root_age=fallback,
        root_has_fossil=False,
        fossil_error=FossilError(1, 10, 0),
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


LADDER = "((((((a,b),c),d),e),f),(g,h));"
AGES = np.array([0] * 8 + [1, 0.8, 0.62, 0.45, 0.3, 0.15, 0.5])


@cache
def against_the_clock():
    """Rates that vary by 1%, and two tight calibrations of which only one can hold at such a sigma2."""
    fossils = {9: ("B", 0.3, 5), 11: ("ST", 0.62, 0.006, 0, 5), 15: ("ST", 0.9, 0.006, 0, 5)}
    model = model_of(LADDER, fossils, clock=2, time_prior=BirthDeath(multiplicative=True))
    pieces = HEIGHT * model.tree.durations(AGES) * np.exp(np.random.default_rng(1).normal(0, 0.01, len(AGES)))
    lengths = model.loci[0].tree.branch_lengths(pieces)
    locus = replace(model.loci[0], fit=BranchFit(lengths, 0 * lengths, -np.diag(1e9 / lengths)))
    model = replace(model, loci=(locus,), likelihood=Likelihood.APPROXIMATE, rate_prior=LocusPrior(1, 3))
    return with_sigma2_prior(model, LocusPrior(1, 10))


def log_density_at_known_lengths(model, points):
    """Of the log ages, log mu, log sigma2, and the difference of the log rates on the root's two sides."""
    tree, locus = model.tree, model.loci[0]
    ages = np.hstack([np.zeros((len(points), 8)), np.exp(points[:, :7])])
    (log_mu, log_sigma2, difference), (left, right) = points[:, 7:].T, tree.children[tree.root]
    durations, lengths = tree.durations(ages), locus.fit.lengths[locus.tree.branch_of_piece]
    with np.errstate(all="ignore"):
        log_rates = np.log(lengths / durations)
        log_rates[:, left] = np.log(lengths[left] / (durations[:, left] + durations[:, right] * np.exp(difference)))
        log_rates[:, right] = log_rates[:, left] + difference
        clock = stats.norm(log_mu - np.exp(log_sigma2) / 2, np.exp(log_sigma2 / 2))
        total = clock.logpdf(log_rates[:, tree.upward].T).sum(axis=0) + points[:, :7].sum(axis=1) - 6 * points[:, 0]
    total += sum(calibration.log_density(ages[:, node]) for node, calibration in model.calibrations.items())
    total += log_mu - 3 * np.exp(log_mu) + log_sigma2 - 10 * np.exp(log_sigma2)
    return np.where((durations >= 0).all(axis=1), total, -np.inf)


@cache
def share_of_large_sigma2():
    """By importance sampling. The chains give it no more than the places to look."""
    model, rng = against_the_clock(), np.random.default_rng(1)
    draws = sample(model, ChainSettings(9, ess=2000, branch_rates=True))
    columns = [draws["mu"], draws["sigma2"], draws["r_n15"] / draws["r_n10"]]
    points = np.log(np.concatenate([draws.ages, np.stack(columns, axis=2)], axis=2)).reshape(-1, 10)
    large, old = points[:, 8] > np.log(0.005), points[:, 0] > np.log(1.4)
    groups = [points[members] for members in (large, ~large & old, ~large & ~old) if members.sum() > 50]
    parts = [stats.multivariate_t(group.mean(axis=0), np.cov(group.T), 4) for group in groups]
    points = np.concatenate([part.rvs(300_000, rng) for part in parts])
    logs = log_density_at_known_lengths(model, points) - np.logaddexp.reduce([part.logpdf(points) for part in parts])
    weights = np.exp(logs - logs.max())
    assert weights.sum() ** 2 / (weights**2).sum() > 5000
    between_modes = (np.log(0.002) < points[:, 8]) & (points[:, 8] < np.log(0.01))
    assert weights[between_modes].sum() < 0.005 * weights.sum()
    return weights[points[:, 8] > np.log(0.005)].sum() / weights.sum()


@pytest.mark.parametrize(
    ("sampler", "seed"),
    [("metropolis", 1), ("metropolis", 2), ("metropolis", 3), pytest.param("emcee", 1, marks=pytest.mark.slow)],
)
def test_modes_that_differ_in_sigma2_get_their_weights(sampler, seed):
    model, settings, expected = against_the_clock(), ChainSettings(seed, ess=600), share_of_large_sigma2()
    sigma2 = (run_ensemble(model, settings).draws if sampler == "emcee" else sample(model, settings))["sigma2"]
    assert 0.1 < expected < 0.9
    assert (sigma2 > 0.005).mean() == pytest.approx(expected, abs=4 * np.sqrt(0.25 / 600 + 0.25 / 5000))


@pytest.mark.slow
def test_the_exact_likelihood_weighs_them_as_its_close_approximation_does():
    model, rng = against_the_clock(), np.random.default_rng(1)
    (locus,), substitution = model.loci, Substitution()
    data = evolve_alignment(locus.tree, substitution, locus.fit.lengths, np.zeros(0), 2_000_000, rng)
    model = replace(model, loci=(replace(locus, data=data, fit=None),), substitution=substitution)
    models = replace(model, likelihood=Likelihood.EXACT), fit_loci(model, Executor(1)).model
    exact, approximate = ((sample(each, ChainSettings(1, ess=400))["sigma2"] > 0.005).mean() for each in models)
    assert 0.1 < approximate < 0.9 and exact == pytest.approx(approximate, abs=4 * np.sqrt(0.5 / 400))
