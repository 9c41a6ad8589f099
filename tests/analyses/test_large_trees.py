"""What a user gets from `BDparas = ratios`, and when `init` chooses it."""

import numpy as np
import pytest
from analyses.small_analyses import write_analysis
from small_models import assert_mean

import softclock
from softclock.model.time_priors import AgeRatios, EstimatedBirthDeath
from softclock.reporting.methods import methods_paragraph


def drafted(folder, tips, **keys):
    softclock.simulate(tips=tips, sites=20, fossils=2, seed=1, out=folder, threads=1)
    return softclock.init(folder / "alignment.phy", folder / "calibrated.tree", **keys).analysis


@pytest.mark.parametrize(
    ("tips", "keys", "expected"),
    [
        (99, {}, EstimatedBirthDeath),
        (100, {}, AgeRatios),
        (100, {"diversification_gamma": "2 1"}, EstimatedBirthDeath),
        (100, {"fossilerror": "1 10", "RootAge": "<2"}, EstimatedBirthDeath),
    ],
)
def test_init_chooses_ratios_for_a_large_tree(tmp_path, tips, keys, expected):
    assert isinstance(drafted(tmp_path, tips, **keys).model.time_prior, expected)


def test_one_birth_death_process_on_a_large_tree_is_kept_with_a_warning(tmp_path):
    analysis = drafted(tmp_path, 100, BDparas="estimate")
    assert isinstance(analysis.model.time_prior, EstimatedBirthDeath)
    assert "BDparas = ratios" in " ".join(analysis.warnings)


def test_without_data_a_lone_calibration_and_the_parameters_come_back(tmp_path):
    tree = "((((a,b),c),d),e)'G(20,20)';"
    draws = softclock.run(write_analysis(tmp_path, tree, BDparas="ratios", usedata=0, ess=2000), threads=1).draws
    for column, mean in {"t_n6": 1, "ratio_odds": 2, "ratio_exponent": 4 / 3, "ratio_scale": 10 / 12}.items():
        assert_mean(draws[column], mean)


def test_a_run_is_stored_and_described(tmp_path):
    control = write_analysis(tmp_path, BDparas="ratios", clock="mixed")
    result = softclock.run(control, out=tmp_path / "out", report=False, threads=1)
    assert result.converged and "log-logistic" in methods_paragraph(result)
    assert softclock.report(tmp_path / "out").analysis.model.time_prior == AgeRatios()


@pytest.mark.slow
def test_the_dates_do_not_depend_on_the_unit_of_time(tmp_path):
    found = []
    for unit in (1, 100):
        tree = f"(((a,b)'B({0.2 * unit},{0.3 * unit})',c),(d,e))'B({0.9 * unit},{1.1 * unit})';"
        keys = {"BDparas": "ratios", "clock": "mixed", "rgene_gamma": "auto", "sigma2_gamma": "auto", "ess": 1500}
        found.append(softclock.run(write_analysis(tmp_path, tree, **keys), threads=1).draws.ages / unit)
    for first, second in zip(*(np.moveaxis(ages, 2, 0) for ages in found), strict=True):
        assert_mean(first, second.mean(), slack=4 * second.std() / np.sqrt(1500))
