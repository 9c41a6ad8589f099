"""The sampler's running quadratic, with sparse and dense loci side by side."""

from dataclasses import replace

import numpy as np
import pytest

import softclock
from softclock.cli.main import main
from softclock.likelihood import fit, hessian
from softclock.parallel import Executor
from softclock.sampling.chains import Chains
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.posterior.quadratic import multiply_curvature
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.progress import Stage


@pytest.fixture
def analysis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shape = "--tips 24 --loci 4 --sites 300 --missing 0.3 --seed 2 --out . --quiet"
    assert main(["simulate", *shape.split()]) == 0
    analysis = softclock.load("simulated.ctl", ess=200, seed=1)
    monkeypatch.setattr(hessian, "MOST_DENSE", min(locus.tree.n_branches for locus in analysis.model.loci))
    return replace(analysis, chain=replace(analysis.chain, chains=2))


def test_the_running_quadratic_and_the_product_equal_the_plain_ones(analysis):
    chains, rng = Chains(analysis.model, analysis.chain, Executor(1), corrected=False), np.random.default_rng(1)
    sampler, position, quadratics = chains.sampler, chains.progress.centre.copy(), chains.quadratics.loci
    state = sampler.state.copy()
    assert 1 < state.loci["sparse"].sum() < len(quadratics)
    evaluate_at(state, position)
    room = np.empty((20, len(position))), np.zeros(len(state.pieces))
    iterate(state, sampler.moves.copy(), sampler.entries, None, None, None, Round(0, 20, 1, 0.4), rng, *room)
    write_position(state, False, position)
    z, out = rng.normal(size=(2, len(state.coordinates)))
    for index, point in enumerate(chains.target.coordinates(position)):
        locus, quadratic = state.loci[index], quadratics[index]
        assert locus["quadratic"] == pytest.approx(quadratic.log_likelihood(point), abs=1e-7)
        multiply_curvature(state, index, z, out)
        own = slice(locus["first_branch"], locus["end"])
        assert out[own] == pytest.approx(quadratic.curvature.times(z[own]))


@pytest.mark.parametrize("corrected", [False, True])
def test_resumed_chains_repeat_unbroken_ones(analysis, corrected):
    chains = Chains(analysis.model, analysis.chain, Executor(1), corrected=corrected)
    while chains.progress.stage == Stage.TUNING and chains.progress.window < 2:
        chains.advance()
    resumed = Chains(analysis.model, analysis.chain, Executor(1), chains.progress, corrected=corrected)
    chains.advance()
    resumed.advance()
    assert np.array_equal(chains.progress.chains[0].position, resumed.progress.chains[0].position)


def test_the_root_check_and_the_first_surrogate_share_a_fit(analysis, monkeypatch):
    fit.free_lengths(analysis.model.loci, analysis.model.substitution, Executor(1))
    monkeypatch.setattr(fit, "fit_branches", None)
    Chains(analysis.model, analysis.chain, Executor(1), corrected=False)
