import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from analyses.small_analyses import TREE, sequences, write_analysis

from softclock.analyses.hessian import fit_loci
from softclock.cli.main import main
from softclock.config.load import load
from softclock.errors import InputError
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.sampling import ensemble
from softclock.sampling.diagnostics import diagnose
from softclock.sampling.ensemble import run_ensemble
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.sample import sample
from softclock.sampling.settings import ChainSettings
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics
from softclock.sampling.walkers import Walkers, dimension

BRACED = "(((a,b)'#1 B(0.2,0.6)',c),(d,e)'#1')'B(0.9,1.1)';"
DATED = "(((a_1990,b_2000),c_1995),(d_1980,e_2000));"


def model_of(folder, tree=TREE, **keys):
    """Two loci, of which one lacks a species."""
    whole = sequences(300)
    if tree == DATED:
        whole = dict(zip(["a_1990", "b_2000", "c_1995", "d_1980", "e_2000"], whole.values(), strict=True))
    model = load(write_analysis(folder, tree, [whole, dict(list(whole.items())[1:])], **keys)).model
    if keys.get("usedata") != 2:
        return model
    return replace(fit_loci(model, Executor(1)).model, likelihood=Likelihood.APPROXIMATE)


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": 1, "usedata": 2},
        {"clock": 2, "usedata": 2, "rgene_gamma": "2 20 1 1", "sigma2_gamma": "0.7 10 1 1"},
        {"clock": 3, "usedata": 0},
        {"clock": 3, "usedata": 2, "tree": BRACED, "duplication": 1},
        {"clock": 2, "usedata": 2, "tree": DATED, "TipDate": "1 100", "RootAge": "B(0.5,2)", "BDparas": "2 1 0 1.8"},
    ],
)
def test_the_jacobian_is_that_of_finite_differences(tmp_path, keys):
    target = Target(model_of(tmp_path, **keys))
    walkers, rng = Walkers(target, Quadratics.of(target, None, Executor(1)).loci), np.random.default_rng(1)
    places = target.columns(branch_rates=True)
    braced = {f"t_n{node + 1}" for group in target.model.free_ages.groups for node in group[1:]}
    free = [place for name, place in places.items() if name not in {"lnL", *braced}]
    assert len(free) == dimension(target)

    constants = []
    for _ in range(4):
        walker, nudges = walkers.start(rng), 1e-6 * np.eye(len(free))
        (log_posterior,), (position,) = walkers.evaluate(walker[None])
        slopes = (walkers.evaluate(walker + nudges)[1] - walkers.evaluate(walker - nudges)[1])[:, free] / 2e-6
        plain = evaluate_at(walkers.state, position) + walkers.state.loci["quadratic"].sum()
        constants.append(log_posterior - plain - np.linalg.slogdet(slopes)[1])
    assert np.ptp(constants) < 1e-5


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": 2, "usedata": 2},
        pytest.param({"clock": 3, "usedata": 0}, marks=pytest.mark.slow),
        pytest.param({"clock": 1, "usedata": 1, "model": "K80", "BayesFactorBeta": 0.3}, marks=pytest.mark.slow),
        pytest.param({"clock": 3, "usedata": 1, "model": "HKY85+G4"}, marks=pytest.mark.slow),
    ],
)
def test_it_agrees_with_the_metropolis_sampler(tmp_path, keys):
    model = model_of(tmp_path, **{"alpha": None if keys["usedata"] == 1 else 0} | keys)
    ours, partial, gave_up = run_ensemble(model, ChainSettings(1, ess=500))
    theirs = sample(model, ChainSettings(2, ess=1000))
    assert ours.walkers and ours.columns == theirs.columns and not partial and not gave_up
    sizes = diagnose(ours.values, walkers=True).ess, diagnose(theirs.values).ess
    assert sizes[0].min() >= 500
    error = theirs.values.std(axis=(0, 1)) * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    assert (abs(ours.values.mean(axis=(0, 1)) - theirs.values.mean(axis=(0, 1))) < 4 * error).all()


def test_counts_are_honoured_and_a_seed_repeats(tmp_path):
    model = model_of(tmp_path, usedata=0, clock=2)
    settings = ChainSettings(3, burnin=1500, sampfreq=3, nsample=640, ess=None, branch_rates=True)
    draws = run_ensemble(model, settings).draws
    assert (draws.values.shape[:2], draws.thinning, draws.burnin) == ((32, 20), 3, 1500)
    assert "r_g2_n1" in draws.columns
    assert np.array_equal(draws.values, run_ensemble(model, settings).draws.values)


def test_ctrl_c_gives_back_the_draws_so_far(tmp_path):
    heard = []

    def interrupt(status):
        heard.append(status.stage)
        if heard.count("sampling") == 3:
            raise KeyboardInterrupt

    settings = ChainSettings(1, nsample=10**8, ess=None)
    draws, partial, _ = run_ensemble(model_of(tmp_path, usedata=0), settings, observe=interrupt)
    assert "Stopped" in partial and draws.values.shape[1] >= 2


def test_it_says_when_it_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr(ensemble, "STEPS_PER_ESS", 1)
    monkeypatch.setattr(ensemble.stopping, "GOOD_RHAT", 0.9)
    draws, _, gave_up = run_ensemble(model_of(tmp_path, usedata=0), ChainSettings(1))
    assert "default sampler" in gave_up and draws.values.shape[1] >= 2


def test_what_it_cannot_do_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="fossilerror"):
        run_ensemble(model_of(tmp_path, usedata=0, fossilerror="1 10 1", RootAge="<2"), ChainSettings(1))
    model = model_of(tmp_path, usedata=0, clock=2)
    with pytest.raises(InputError, match="1,004 parameters"):
        run_ensemble(replace(model, loci=model.loci * 50), ChainSettings(1))


@pytest.mark.slow
def test_the_ape_data_give_the_reference_posterior(shared, tmp_path):
    case = shared / "cases" / "apes"
    assert main(["run", str(case / "approx.ctl"), "--set", "sampler=emcee", "--out", str(tmp_path), "--no-report"]) == 0
    tool = [sys.executable, shared / "tools" / "posterior.py", tmp_path / "mcmc.txt", case / "approx.expected.json"]
    assert subprocess.run(tool, check=False).returncode == 0
