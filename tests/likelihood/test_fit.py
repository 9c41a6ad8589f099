"""Maximum-likelihood branch lengths and their Hessian."""

from dataclasses import replace

import numpy as np
import pytest
from likelihood.loci import MODELS, model, simulated
from scipy import optimize

from softclock.likelihood import surface
from softclock.likelihood.exact import gradient, log_likelihood
from softclock.likelihood.fit import fit_branches, fit_with_hessian
from softclock.likelihood.pruning import pattern_log_likelihoods
from softclock.model.loci import DNA, Alignment, Locus


def gain_by_scipy(locus, substitution, estimate):
    """How much higher another optimiser gets from our estimate."""
    n_branches, likelihood = len(estimate.lengths), surface.surface_of(locus, substitution)

    def objective(point):
        value, derivatives = likelihood.value_and_gradient(point[:n_branches], point[n_branches:])
        return -value, -derivatives

    start = np.concatenate([estimate.lengths, estimate.parameters])
    bounds = [(1e-9, 50)] * n_branches + [(0.005, 999)] * len(estimate.parameters)
    return -optimize.minimize(objective, start, jac=True, bounds=bounds).fun - estimate.log_likelihood


@pytest.mark.parametrize("substitution", [*(model(name, 4) for name in MODELS), model("JC69"), None])
@pytest.mark.parametrize(
    ("n_tips", "n_sites", "scale"), [(2, 100, 0.3), (4, 10, 0.1), (12, 200, 0.003), (12, 200, 1.5)]
)
def test_fit_reaches_a_maximum(substitution, n_tips, n_sites, scale):
    locus, *truth = simulated(substitution, n_tips, n_sites, n_sites, scale=scale, ambiguous=0.1)
    estimate = fit_branches(locus, substitution)
    assert estimate.log_likelihood == pytest.approx(log_likelihood(locus, substitution, *estimate[:2]))
    assert estimate.log_likelihood >= log_likelihood(locus, substitution, *truth)
    assert gain_by_scipy(locus, substitution, estimate) < 0.01


def test_ten_million_sites_give_the_true_values():
    substitution = model("HKY85", 5)
    locus, lengths, parameters = simulated(substitution, 6, 10**7, 1)
    estimate, fit = fit_with_hessian(substitution, locus)
    assert estimate.lengths == pytest.approx(lengths, rel=0.01)
    assert estimate.parameters == pytest.approx(parameters, rel=0.02)
    assert np.abs(fit.gradient / np.sqrt(-np.diag(fit.hessian))).max() < 0.005


def test_identical_sequences_get_lengths_of_zero():
    tree = simulated(model("JC69"), 5, 1, 1)[0].tree
    locus = Locus(tree, Alignment(DNA, np.tile(np.arange(4, dtype=np.uint8), (5, 1)), np.full(4, 25.0)))
    estimate, fit = fit_with_hessian(model("HKY85", 4), locus)
    assert not estimate.lengths.any()
    assert (fit.gradient < 0).all()


def test_two_species_get_the_jukes_cantor_distance():
    tree = simulated(model("JC69"), 2, 1, 1)[0].tree
    locus = Locus(tree, Alignment(DNA, np.array([[0, 0], [0, 2]], np.uint8), np.array([90.0, 10.0])))
    assert fit_branches(locus, model("JC69")).lengths == pytest.approx([-0.75 * np.log(1 - 0.4 / 3)], rel=1e-4)


def test_a_species_without_data_adds_nothing_to_the_hessian():
    locus, _, _ = simulated(model("K80"), 6, 300, 2)
    patterns = locus.data.patterns.copy()
    patterns[2] = len(DNA.symbols) - 1
    _, fit = fit_with_hessian(model("K80"), Locus(locus.tree, replace(locus.data, patterns=patterns)))
    assert np.abs(fit.hessian[locus.tree.branch[2]]).max() < 1e-6


@pytest.mark.parametrize("name", ["HKY85", "empirical+F"])
def test_hessian_is_the_outer_product_of_site_scores_in_any_number_of_blocks(name, monkeypatch):
    monkeypatch.setattr(surface, "GRADIENT_BLOCK", 1)
    monkeypatch.setattr(surface, "_SCORE_BLOCK", 1)
    substitution = model(name, 4)
    locus, _, _ = simulated(substitution, 20, 150, 3, scale=0.2, ambiguous=0.05)
    (lengths, parameters, _), fit = fit_with_hessian(substitution, locus)
    moved = lengths + 1e-7 * np.vstack([np.zeros(len(lengths)), np.eye(len(lengths))])
    by_pattern = pattern_log_likelihoods(locus.tree, locus.data, substitution, moved, parameters)
    scores = (by_pattern[1:] - by_pattern[0]) / 1e-7
    assert fit.hessian == pytest.approx(-(scores * locus.data.weights) @ scores.T, rel=1e-3, abs=0.01)
    assert fit.gradient == pytest.approx(scores @ locus.data.weights, abs=0.01)
    assert fit.gradient == pytest.approx(gradient(locus, substitution, lengths, parameters)[: len(lengths)])
