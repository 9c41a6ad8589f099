from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from reporting import made_up
from scipy.signal import lfilter

from softclock.runs.result import Result
from softclock.sampling.diagnostics import diagnose


def autoregressive(shape, correlation, seed=1):
    noise = np.random.default_rng(seed).normal(size=shape)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


@pytest.mark.parametrize(("length", "decimals"), [(400, 12), (401, 12), (333, 1)])
def test_equals_arviz_with_odd_lengths_and_ties(length, decimals):
    values = np.exp(autoregressive((3, length, 5), 0.7)).round(decimals)
    found, columns = diagnose(values), np.moveaxis(values, 2, 0)
    assert found.bulk == pytest.approx(array_stats.ess(columns, method="bulk"))
    assert found.tail == pytest.approx(array_stats.ess(columns, method="tail", prob=(0.05, 0.95)))
    assert found.rhat == pytest.approx(array_stats.rhat(columns))


def test_one_chain_is_judged_by_its_halves():
    values = autoregressive((1, 2000, 2), 0.2)
    values[0, 1000:, 1] += 2
    steady, shifted = diagnose(values).rhat
    assert steady < 1.01 < 1.1 < shifted


def test_constant_columns_and_short_chains_are_unknown():
    assert np.isnan(diagnose(np.ones((4, 100, 1)))).all()
    assert np.isnan(diagnose(autoregressive((4, 10, 1), 0))).all()


def test_walkers_that_move_together_count_once():
    together = autoregressive((1, 4000, 1), 0.5) + 0.01 * autoregressive((20, 4000, 1), 0, seed=2)
    assert diagnose(together, walkers=True).bulk[0] == pytest.approx(4000 / 3, rel=0.25)
    apart = autoregressive((20, 4000, 1), 0.5)
    assert diagnose(apart, walkers=True).bulk[0] == pytest.approx(20 * 4000 / 3, rel=0.25)


def test_a_stuck_walker_and_a_drifting_ensemble_are_found():
    values = autoregressive((20, 1000, 2), 0.5)
    values[0, :, 0] = 6
    values[:, :, 1] += np.linspace(0, 2, 1000)
    assert (diagnose(values, walkers=True).rhat > 1.1).all()


def shifted(draws):
    draws.values[0, :, 1] *= 1.2
    return draws


def frozen(draws):
    draws.values[:, :, 1] = 0.5
    return draws


@pytest.mark.parametrize(
    ("draws", "reasons", "status", "exit_status", "words"),
    [
        (made_up.draws(), {}, "converged", 0, "4 chains agree"),
        (made_up.draws(chains=1, length=2000), {}, "converged", 0, "One chain cannot"),
        (replace(made_up.draws(length=4000), walkers=True), {}, "converged", 0, "walkers"),
        (shifted(made_up.draws()), {}, "NOT CONVERGED", 3, "(t_n6)"),
        (shifted(made_up.draws()), {}, "NOT CONVERGED", 3, "separate modes"),
        (frozen(made_up.draws()), {}, "NOT CONVERGED", 3, "t_n6 never changed"),
        (made_up.draws(length=40), {}, "NOT CONVERGED", 3, "too short"),
        (made_up.draws(chains=1, length=1), {}, "NOT CONVERGED", 3, "too few"),
        (made_up.draws(), {"gave_up": "gave up at the limit"}, "NOT CONVERGED", 3, "Gave up at the limit."),
        (made_up.draws(), {"partial": "stopped at 40%"}, "PARTIAL", 3, "Stopped at 40%."),
    ],
)
def test_verdicts(draws, reasons, status, exit_status, words):
    result = Result(made_up.analysis(), draws, **reasons)
    assert (result.status, result.exit_status, result.converged) == (status, exit_status, status == "converged")
    assert words in str(result)
