"""The compiled likelihood against the numpy one."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from likelihood.loci import MODELS, model, simulated

from softclock.likelihood.exact import log_likelihood
from softclock.likelihood.incremental import accept, pack, propose, workspace, workspace_bytes
from softclock.model.loci import Locus


def afresh(locus, substitution, lengths, parameters):
    data = pack([locus], substitution)
    return propose(data, workspace(data), 0, lengths, parameters)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_classes", [1, 5])
@pytest.mark.parametrize("n_tips", [2, 3, 40])
def test_kernel_equals_numpy(name, n_classes, n_tips):
    substitution = model(name, n_classes)
    locus, *point = simulated(substitution, n_tips, 60, 1, ambiguous=0.2)
    assert afresh(locus, substitution, *point) == pytest.approx(log_likelihood(locus, substitution, *point), rel=1e-11)


def test_value_does_not_depend_on_history():
    substitution, rng = model("GTR", 4), np.random.default_rng(1)
    kinds = [(substitution, 30), (None, 9), (substitution, 2), (None, 2), (None, 3), (substitution, 4)]
    loci, *state = map(list, zip(*(simulated(kind, n_tips, 50, n_tips) for kind, n_tips in kinds), strict=True))
    data = pickle.loads(pickle.dumps(pack(loci, substitution)))
    work = workspace(data)
    for step in range(600):
        index = rng.integers(len(loci))
        point = [values[index] * np.exp(rng.normal(size=len(values[index])) / 9) for values in state]
        for new, values in zip(point, state, strict=True):
            kept = rng.random(len(new)) < rng.choice([0, 0.8, 1])
            new[kept] = values[index][kept]
        value = propose(data, work, index, *(np.append(values, np.nan) for values in point))
        assert value == propose(data, workspace(data), index, *point)
        if step < 40:
            assert value == pytest.approx(log_likelihood(loci[index], substitution, *point), rel=1e-11)
        if rng.random() < 0.5:
            accept(data, work, index)
            state[0][index], state[1][index] = point


@pytest.mark.parametrize("shape", ["ladder", "balanced"])
@pytest.mark.parametrize(("length", "alpha"), [(1e-12, 1e-3), (1e-12, 1e3), (1e3, 1e-3), (1e3, 1e3), (0.5, 0.5)])
def test_unrelated_sequences_do_not_underflow(shape, length, alpha):
    substitution = model("HKY85", 4)
    locus, lengths, _ = simulated(substitution, 700, 5, 2, shape=shape, scale=20)
    point = np.full_like(lengths, length), np.array([5.0, alpha])
    expected = log_likelihood(locus, substitution, *point)
    assert np.isfinite(expected)
    assert afresh(locus, substitution, *point) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("wild", [0.0, 1e-300, 1e300, np.inf, np.nan, -1.0])
def test_wild_values_give_no_nan_and_leave_no_trace(wild):
    substitution = model("HKY85", 4)
    locus, lengths, parameters = simulated(substitution, 20, 50, 3)
    data = pack([locus], substitution)
    work = workspace(data)
    for point in [(np.full_like(lengths, wild), parameters), *((lengths, np.array(p)) for p in ([wild, 1], [1, wild]))]:
        assert propose(data, work, 0, *point) < np.inf
        accept(data, work, 0)
    assert propose(data, work, 0, lengths, parameters) == afresh(locus, substitution, lengths, parameters)


@pytest.mark.parametrize("symbols", [(0, 1, 2), (0, 1), (3,), (14,)])
@pytest.mark.parametrize("name", ["F84", "GTR"])
def test_states_that_never_occur(name, symbols):
    substitution = model(name, 4)
    locus, *point = simulated(substitution, 6, 50, 4)
    patterns = np.array(symbols, np.uint8)[locus.data.patterns % len(symbols)]
    locus = Locus(locus.tree, replace(locus.data, patterns=patterns))
    expected = log_likelihood(locus, substitution, *point)
    assert afresh(locus, substitution, *point) == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_workspace_bytes_counts_the_workspace():
    substitution = model("HKY85", 4)
    data = pack([simulated(substitution, 20, 500, 5)[0]], substitution)
    assert workspace_bytes(data) == pytest.approx(sum(array.nbytes for array in workspace(data)), rel=0.01)
    assert workspace_bytes(pack([], None)) < 10_000
