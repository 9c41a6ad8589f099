"""The numpy likelihood against brute force and textbook formulas."""

from itertools import product

import numpy as np
import pytest
from likelihood.loci import MODELS, dense_hessian, model, simulated
from scipy import linalg, special, stats

from softclock.likelihood.exact import gradient, log_likelihood
from softclock.likelihood.pruning import node_lengths
from softclock.model.discrete_gamma import class_rates
from softclock.model.loci import DNA, Alignment, Locus
from softclock.model.substitution import Process, parameter_names, parameter_priors, state_counts


def scipy_rates(alpha, n_classes):
    cuts = special.gammaincinv(alpha, np.arange(n_classes + 1) / n_classes)
    return n_classes * np.diff(special.gammainc(alpha + 1, cuts))


def brute_force(locus, substitution, lengths, parameters):
    """Sums over the states of all ancestors."""
    tree, alignment = locus.tree.tree, locus.data
    process = Process.of(substitution, state_counts(alignment))
    total = np.zeros(len(alignment.weights))
    for rate in scipy_rates(parameters[-1], substitution.n_classes):
        matrices = [linalg.expm(process.rate_matrix(parameters) * rate * b) for b in node_lengths(locus.tree, lengths)]
        for states in product(range(alignment.alphabet.n_states), repeat=len(tree.internal)):
            state = dict(zip(tree.internal, states, strict=True))
            chance = process.frequencies[state[tree.root]]
            for node in tree.upward:
                row = matrices[node][state[tree.parent[node]]]
                seen = alignment.alphabet.compatible[alignment.patterns[node]] @ row if node < tree.n_tips else None
                chance = chance * (row[state[node]] if seen is None else seen)
            total += chance
    return alignment.weights @ np.log(total / substitution.n_classes)


@pytest.mark.parametrize("name", MODELS)
def test_pruning_equals_the_sum_over_ancestors(name):
    substitution = model(name, 3)
    locus, lengths, parameters = simulated(substitution, 5 if MODELS.index(name) < 8 else 3, 40, 1, ambiguous=0.1)
    expected = brute_force(locus, substitution, lengths, parameters)
    assert log_likelihood(locus, substitution, lengths, parameters) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("alpha", [1e-3, 0.02, 0.3, 1.0, 1.01, 7.0, 100.0, 1e3, 1e5])
@pytest.mark.parametrize("n_classes", [2, 5, 50])
def test_class_rates_equal_scipys(alpha, n_classes):
    expected = scipy_rates(alpha, n_classes)
    assert class_rates(n_classes, np.array([alpha])) == pytest.approx(expected, rel=1e-7, abs=1e-200)


@pytest.mark.parametrize("alpha", [0.0, 1e-300, 1e300, np.inf, np.nan])
def test_class_rates_have_mean_one_for_any_alpha(alpha):
    rates = class_rates(4, np.array([alpha]))
    assert rates.min() >= 0
    assert rates.mean() == pytest.approx(1)


def test_two_species_follow_the_jukes_cantor_formula():
    locus, _, _ = simulated(model("JC69"), 2, 10, 1)
    locus = Locus(locus.tree, Alignment(DNA, np.array([[0, 0], [0, 2]], np.uint8), np.array([90.0, 10.0])))
    changed = 0.75 * (1 - np.exp(-4 / 3 * 0.2))
    expected = 90 * np.log((1 - changed) / 4) + 10 * np.log(changed / 12)
    assert log_likelihood(locus, model("JC69"), np.array([0.2]), np.zeros(0)) == pytest.approx(expected)


@pytest.mark.parametrize("substitution", [model("TN93", 4), model("JC69"), None])
def test_batch_axes_give_the_values_one_by_one(substitution):
    locus, lengths, parameters = simulated(substitution, 6, 50, 2)
    factors = np.random.default_rng(1).uniform(0.5, 2, (2, 3, 1))
    batch = log_likelihood(locus, substitution, factors * lengths, factors * parameters)
    single = [log_likelihood(locus, substitution, f * lengths, f * parameters) for f in factors.ravel()]
    assert batch.shape == (2, 3)
    assert batch.ravel() == pytest.approx(single)


def test_contrasts_equal_the_normal_density_of_differences():
    locus, lengths, _ = simulated(None, 7, 5, 3)
    tree, spans = locus.tree.tree, node_lengths(locus.tree, lengths)
    covariance = locus.data.population_variance * np.eye(7)
    for span, (first, end) in zip(spans, tree.tip_range, strict=True):
        covariance[first:end, first:end] += span
    differences = np.diff(np.eye(7), axis=0)
    normal = stats.multivariate_normal(cov=differences @ covariance @ differences.T)
    expected = normal.logpdf((differences @ locus.data.values).T).sum()
    assert log_likelihood(locus, None, lengths, np.zeros(0)) == pytest.approx(expected)


@pytest.mark.parametrize("substitution", [*(model(name, 4) for name in MODELS), model("HKY85"), None])
@pytest.mark.parametrize("n_tips", [2, 3, 30])
def test_gradient_equals_differences(substitution, n_tips):
    locus, lengths, parameters = simulated(substitution, n_tips, 30, 4, ambiguous=0.1)
    point = np.concatenate([lengths, parameters])
    moved = point + 1e-6 * np.stack([np.eye(len(point)), -np.eye(len(point))])[:, :: 1 + n_tips // 5]
    up, down = log_likelihood(locus, substitution, *np.split(moved, [len(lengths)], axis=-1))
    found = gradient(locus, substitution, lengths, parameters)[:: 1 + n_tips // 5]
    assert found == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("substitution", [model("GTR", 4), None])
def test_curvature_equals_second_differences(substitution):
    locus, lengths, parameters = simulated(substitution, 5, 200, 5)
    point = np.concatenate([lengths, parameters])
    steps = 1e-4 * np.eye(len(point))
    corners = np.array([point + a * steps[:, None] + b * steps for a, b in product((1, -1), repeat=2)])
    heights = log_likelihood(locus, substitution, *np.split(corners, [len(lengths)], axis=-1))
    expected = np.tensordot([1, -1, -1, 1], heights, 1) / 4e-8
    scale = np.sqrt(np.abs(np.diag(expected)))
    assert np.abs((dense_hessian(locus, substitution, point) - expected) / scale / scale[:, None]).max() < 0.01


@pytest.mark.parametrize(("name", "n_classes"), [("JC69", 1), ("HKY85", 4), ("LG", 3)])
@pytest.mark.parametrize("n_tips", [2, 3, 40])
def test_curvature_equals_differences_of_the_gradient(name, n_classes, n_tips, monkeypatch):
    monkeypatch.setattr("softclock.likelihood.surface._SCORE_BLOCK", 1)
    substitution = model(name, n_classes)
    locus, lengths, parameters = simulated(substitution, n_tips, 300, 5)
    point, split = np.concatenate([lengths, parameters]), [len(lengths)]
    up, down = (
        np.array([gradient(locus, substitution, *np.split(at, split)) for at in point + np.diag(step * point)])
        for step in (1e-4, -1e-4)
    )
    expected = (up - down) / (2e-4 * point[:, None])
    scale = np.sqrt(abs(expected.diagonal()))
    errors = abs(dense_hessian(locus, substitution, point) - expected) / np.outer(scale, scale)
    assert errors[: len(lengths), : len(lengths)].max() < 1e-4 and errors.max() < 0.01


@pytest.mark.parametrize("name", MODELS)
def test_every_parameter_has_a_prior_and_a_name_that_is_no_age(name):
    names = parameter_names(model(name, 4))
    assert len(names) == len(parameter_priors(model(name, 4)))
    assert names[-1] == "alpha"
    assert not any("t_" in name for name in names)
