"""The keys of the mixed clock and of estimated birth-death rates."""

from pathlib import Path

import pytest
from analyses.small_analyses import write_analysis

import softclock
from softclock.model.priors import Beta, Gamma
from softclock.model.time_priors import AgeRatios, EstimatedBirthDeath

BRACED = {"tree": "(((a,b)#1,c),(d,e)#1)'B(0.9,1.1)';", "duplication": 1}
DATED = {"tree": "((a_1990,b_2015),c_2000)'U(100)';", "TipDate": "1 1", "usedata": 0, "seqfile": None}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(**keys):
    return softclock.load(write_analysis(Path(), **{"BDparas": "estimate"} | keys))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, EstimatedBirthDeath()),
        ({"BDparas": "auto"}, EstimatedBirthDeath()),
        ({"BDparas": "Estimated\t0.4  C"}, EstimatedBirthDeath(0.4)),
        ({"BDparas": "ESTIMATE, 1, multiplicative"}, EstimatedBirthDeath(1, True)),
        ({"BDparas": "estimate m"}, EstimatedBirthDeath(0, True)),
        ({"diversification_gamma": "2 3"}, EstimatedBirthDeath(diversification_prior=Gamma(2, 3))),
        ({"diversification_gamma": "auto"}, EstimatedBirthDeath()),
        ({"BDparas": "estimate .5", "turnover_beta": "2, 3"}, EstimatedBirthDeath(0.5, turnover_prior=Beta(2, 3))),
        ({"BDparas": "ratios"}, AgeRatios()),
        (DATED | {"BDparas": "Ratio, M"}, AgeRatios()),
        (BRACED, EstimatedBirthDeath(0, True)),
        (DATED | {"BDparas": None}, EstimatedBirthDeath(0, True)),
    ],
)
def test_each_way_to_write_it(keys, expected):
    assert load(**keys).model.time_prior == expected


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ({"BDparas": "estimate 0"}, "leave it out if it is unknown"),
        ({"BDparas": "estimate 40"}, "at most 1"),
        ({"BDparas": "estimate 1 1 0"}, "cannot read `1 0`"),
        ({"BDparas": "estimate 0,5"}, "cannot read"),
        ({"turnover_beta": "1 1"}, "BDparas = estimate 0.5"),
        ({"diversification_gamma": "2 -1"}, "diversification_gamma"),
        ({"clock": "mixed", "lineage_gamma": "2"}, "lineage_gamma"),
        ({"BDparas": "estimate m", "fossilerror": "1 10", "RootAge": "<2"}, "write BDparas = estimate"),
        ({"BDparas": "ratios", "fossilerror": "1 10", "RootAge": "<2"}, "write BDparas = estimate"),
        ({"BDparas": "ratios conditional"}, "cannot read `conditional` after ratios"),
        (BRACED | {"BDparas": "ratios"}, "no one parent"),
        (BRACED | {"BDparas": "estimate c"}, "remove the flag"),
        (DATED | {"BDparas": "estimate 0.5"}, "no one sampled fraction"),
    ],
)
def test_a_fault_is_refused_with_its_place_and_cure(keys, cure):
    with pytest.raises(softclock.InputError, match=cure) as refusal:
        load(**keys)
    assert "small.ctl" in str(refusal.value)


@pytest.mark.parametrize("key", ["diversification_gamma", "turnover_beta", "lineage_gamma"])
@pytest.mark.parametrize("process", ["1 1 0 c", "ratios"])
def test_a_prior_that_the_model_lacks_is_named(key, process):
    assert f"{key} is not used" in " ".join(load(BDparas=process, **{key: "2 2"}).warnings)


def test_the_lineages_prior_is_apart_from_the_loci_s():
    clock = load(clock="Mixed", lineage_gamma="3 4", sigma2_gamma="5 6").model.clock
    assert (clock.inherited_prior, clock.independent_prior, clock.sigma2_prior.shape) == (Gamma(3, 4), Gamma(3, 4), 5)
