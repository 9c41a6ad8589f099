"""A model refuses parts that do not fit, and its table of parameters gives MCMCtree's columns."""

from dataclasses import replace

import numpy as np
import pytest
from small_models import model_of

from softclock.model.calibrations import Calibration
from softclock.model.clocks import IndependentRates, StrictClock
from softclock.model.constraints import Constraints
from softclock.model.priors import LocusPrior
from softclock.model.specification import FossilError, Likelihood
from softclock.model.time_priors import BirthDeath, EstimatedBirthDeath, Flat, SerialBirthDeath

ROOT_AGE = Calibration.of("U", 3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (lambda: {"clock": IndependentRates}, "instances"),
        (lambda: {"clock": IndependentRates()}, "needs a prior on sigma2"),
        (lambda: {"clock": StrictClock(LocusPrior(1, 1))}, "takes no prior"),
        (lambda: {"rate_prior": LocusPrior(0, 1)}, "positive"),
        (lambda: {"calibrations": {2: ROOT_AGE}}, "internal nodes"),
        (lambda: {"root_has_fossil": False}, "root_age"),
        (lambda: {"time_prior": BirthDeath(sampling=2)}, "sampling fraction"),
        (lambda: {"time_prior": SerialBirthDeath(multiplicative=False)}, "multiplicative"),
        (lambda: {"constraints": Constraints(braces=((8, 10),))}, "conditional"),
        (lambda: {"constraints": Constraints(np.arange(6.0))}, "conditional"),
        (lambda: {"constraints": Constraints(np.arange(5.0)), "time_prior": Flat()}, "dated tips"),
        (lambda: {"constraints": Constraints(braces=((8, 10), (8, 9))), "time_prior": Flat()}, "one group"),
        (lambda: {"fossil_error": FossilError(1, 1)}, "root_age"),
        (lambda: {"fossil_error": FossilError(1, 1), "root_age": ROOT_AGE, "time_prior": Flat()}, "birth-death"),
    ],
)
def test_parts_that_do_not_fit_are_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        replace(model_of(), **changes())


def test_a_tip_is_a_floor_for_all_that_lies_above_a_braced_ancestor():
    model = model_of(tip_ages=np.array([0, 0, 0, 0.3, 0, 0.1]), braces=((8, 10),), time_prior=Flat())
    assert model.free_ages.groups == [(6,), (7,), (8, 10), (9,)]
    assert model.free_ages.floors[6:].tolist() == [0.3] * 5


def test_columns_and_positions():
    process = EstimatedBirthDeath(0.5)
    model = model_of("((a,b),c);", None, [None] * 2, 2, True, time_prior=process, likelihood=Likelihood.APPROXIMATE)
    table, rates = model.parameters, [f"r_g{locus}_n{node}" for locus in (1, 2) for node in (1, 2, 3, 5)]
    first = ["t_n4", "t_n5", "mu1", "mu2", "mu_bar", "sigma2_1", "sigma2_2", "sigma2_bar"]
    assert list(table.columns(branch_rates=True)) == [*first, *rates, "diversification", "turnover", "lnL"]
    assert list(table.columns().values()) == list(range(table.size_without_rates))
    position = table.join({"ages": [2, 1], "mu": np.log([3, 4]), "lnL": -5, "unknown": 1})
    assert table.values(position, table.columns()) == pytest.approx([2, 1, 3, 4, 1, 1, 1, 1, 1, 0.5, -5])
    assert table.positions(table.values(position, table.columns())) == pytest.approx(position[:11])
    assert np.array_equal(table.join(table.split(position)), position)
