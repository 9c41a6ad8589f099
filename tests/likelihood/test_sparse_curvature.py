"""The sparse curvature against the dense one."""

import pickle
from functools import cache

import numpy as np
import pytest
from likelihood.loci import dense_hessian, model, simulated, with_gaps

from softclock.likelihood.curvature import DenseCurvature
from softclock.likelihood.hessian import REACH, gradient_and_hessian
from softclock.likelihood.layout import Skeleton
from softclock.likelihood.pairs import Pairs
from softclock.likelihood.surface import surface_of

HKY = model("HKY85", 4)


@cache
def both_forms(kind):
    """By relative changes."""
    shape = "random" if kind == "gaps" else kind
    locus, lengths, parameters = simulated(HKY, 70, 1500, 3, shape=shape, scale=0.02)
    if kind == "gaps":  # five genes, each in a third of the species
        genes = np.arange(len(locus.data.weights)) % 5
        locus = with_gaps(locus, (np.random.default_rng(1).random((70, 5)) < 1 / 3)[:, genes])
    point = np.concatenate([lengths, parameters])
    sparse = gradient_and_hessian(surface_of(locus, HKY), point, REACH)[1].scaled(point)
    return sparse, dense_hessian(locus, HKY, point) * np.outer(point, point)


def written_out(curvature):
    return curvature.block(np.arange(len(curvature.diagonal())))


@pytest.fixture(params=["random", "ladder", "balanced", "gaps"])
def forms(request):
    return both_forms(request.param)


def test_near_entries_and_the_parameters_rows_are_exact(forms):
    sparse, dense = forms
    near = sparse.near.tocoo()
    assert near.data == pytest.approx(dense[near.row, near.col], rel=1e-9, abs=1e-9)
    assert written_out(sparse)[-2:] == pytest.approx(dense[-2:])


def test_the_overall_scale_is_matched_and_the_rest_is_close(forms):
    sparse, dense = forms
    all_lengths, scale = 1.0 * (np.arange(len(dense)) < sparse.n_branches), np.sqrt(abs(dense.diagonal()) + 1)
    assert sparse.times(all_lengths) == pytest.approx(dense @ all_lengths, rel=0.01, abs=0.01)
    assert abs((written_out(sparse) - dense) / np.outer(scale, scale)).max() < 0.1


def test_variances_from_windows_are_near_those_of_the_whole(forms):
    sparse, dense = forms
    found, expected = (each.turned_over().variances(0.3)[:-2] for each in (sparse, DenseCurvature(dense)))
    assert found == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("lift", [0, 0.5, 3])
def test_nothing_curves_upwards_once_it_is_concave(forms, lift):
    sparse, dense = forms
    sparse = sparse.scaled(np.ones(len(dense)))
    sparse.add_to_diagonal(lift * abs(dense.diagonal()) * np.random.default_rng(2).random(len(dense)))
    concave = written_out(pickle.loads(pickle.dumps(sparse.concave())))
    assert np.linalg.eigvalsh(concave).max() < 0
    if not lift:
        assert concave.diagonal() == pytest.approx(DenseCurvature(dense).concave().diagonal(), rel=0.1, abs=0.2)


@pytest.mark.parametrize("shape", ["random", "ladder", "balanced"])
def test_pairs_are_linear_in_the_tips(shape):
    locus = simulated(HKY, 600, 20, 1, shape=shape)[0]
    pairs = Pairs.within(REACH, Skeleton.of(locus.tree), locus.data)
    assert len(set(map(frozenset, zip(pairs.first, pairs.second, strict=True)))) == len(pairs.first)
    assert len(pairs.first) < 25 * locus.tree.n_branches


def test_branches_that_only_gaps_separate_are_near():
    locus, lengths, parameters = simulated(HKY, 30, 300, 1, shape="ladder", scale=0.01)
    known = np.isin(np.arange(30), [0, 1, 28, 29])[:, None]
    locus, point = with_gaps(locus, known), np.concatenate([lengths, parameters])
    near = gradient_and_hessian(surface_of(locus, HKY), point, REACH)[1].near.toarray()
    dense = dense_hessian(locus, HKY, point)
    confounded = dense < -100
    assert confounded.sum() > 20**2 and near[confounded] == pytest.approx(dense[confounded])


@pytest.mark.parametrize(("name", "n_classes", "n_tips"), [("JC69", 1, 2), ("HKY85", 4, 40), ("LG", 2, 5)])
def test_falls_equal_those_of_one_branch_at_a_time(name, n_classes, n_tips, monkeypatch):
    monkeypatch.setattr("softclock.likelihood.surface._SCORE_BLOCK", 1)
    substitution = model(name, n_classes)
    locus, lengths, parameters = simulated(substitution, n_tips, 200, 5, ambiguous=0.1)
    surface = surface_of(locus, substitution)
    each = [surface.value(moved, parameters) for moved in lengths - np.diag(0.9 * lengths)]
    expected = surface.value(lengths, parameters) - np.array(each)
    assert surface.falls(lengths, parameters, 0.1 * lengths) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("n_with_data", [0, 1, 5])
def test_a_locus_with_nothing_far_apart_is_no_special_case(n_with_data):
    locus, lengths, _ = simulated(model("JC69"), 5, 100, 1)
    locus = with_gaps(locus, np.arange(5)[:, None] < n_with_data)
    sparse = gradient_and_hessian(surface_of(locus, model("JC69")), lengths, REACH)[1]
    assert written_out(sparse) == pytest.approx(dense_hessian(locus, model("JC69"), lengths), rel=1e-3, abs=1)
    assert np.linalg.eigvalsh(written_out(sparse.concave())).max() < 0
