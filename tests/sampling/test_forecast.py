"""What `check` says that a run will cost. Iterations are counted here; seconds are in benchmarks/forecast.py."""

from dataclasses import replace

import pytest

import softclock
from softclock.analyses.hessian import fit_loci
from softclock.cli.main import main
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.sampling import forecast as forecasting
from softclock.sampling.forecast import Forecast, describe_forecast, forecast, seconds_range
from softclock.sampling.sample import finished_chains
from softclock.sampling.settings import ChainSettings


@pytest.mark.parametrize("shape", ["--tips 12 --loci 2", "--tips 16 --loci 4 --missing 0.6 --clock 3"])
def test_the_range_holds_the_iterations_that_a_run_needs(tmp_path, monkeypatch, shape):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", *shape.split(), "--seed", "4", "--out", ".", "--quiet"]) == 0
    analysis = softclock.load("simulated.ctl", usedata=2, ess=200, seed=1)
    model = replace(fit_loci(analysis.model, Executor(1)).model, likelihood=Likelihood.APPROXIMATE)
    progress = finished_chains(model, analysis.chain).progress
    monkeypatch.setattr(forecasting, "START_UP_SECONDS", 0)
    monkeypatch.setattr(forecasting, "_iteration_seconds", lambda _: 1)
    low, high = seconds_range(forecast(model, analysis.chain).seconds, to_ess=True)
    assert low < analysis.chain.chains * (progress.burnin + progress.iterations) < high


def test_the_sentences_give_ranges_and_the_memory_that_may_be_used(monkeypatch):
    monkeypatch.setattr(forecasting, "usable_memory", lambda: 2e9)
    cost = Forecast(36_000, 3e9, 60)
    assert list(describe_forecast(cost, ChainSettings(1, ess=None))) == [
        "Roughly 5 to 20 hours of processor time and 3.0 GB of memory.",
        "Only 2.0 GB can be used here, so the run would be refused.",
        "With --ess 1000, roughly 15 seconds to 4 minutes.",
    ]
    assert next(describe_forecast(cost, ChainSettings(1, sampler="emcee"))) == "Roughly 3.0 GB of memory."
