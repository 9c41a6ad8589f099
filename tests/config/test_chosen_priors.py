"""The priors that we choose date nothing, in any unit of time; the user's are named where they are in doubt."""

from pathlib import Path

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis
from arviz_stats.base import array_stats
from small_models import assert_mean

import softclock
from softclock.cli.main import main
from softclock.formats.newick import parse_newick

AUTO = dict.fromkeys(("BDparas", "rgene_gamma", "sigma2_gamma"), "auto")
DATED = "(((a_1990,b_2015),c_2000),(d_2020,e_1980));"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def analysis(tree="(((a,b),c),(d,e))'B(0.66,2,1e-300,1e-300)';", loci=None, **keys):
    return write_analysis(Path(), tree, loci, **AUTO | keys)


def assert_same_ages(first, second, factor):
    for column in first.ages["node"]:
        one, other = first.draws[column], second.draws[column] / factor
        assert abs(one.mean() - other.mean()) < 4 * np.hypot(array_stats.mcse(one), array_stats.mcse(other))


@pytest.mark.parametrize(("clock", "rate"), [(1, 0.1), (2, 0.1), (3, 0.1), (2, 0.9), ("mixed", 0.1)])
def test_a_lone_calibration_comes_back_as_written(clock, rate):
    root = softclock.run(analysis(loci=[sequences(rate=rate)], clock=clock, ess=1000)).draws["t_n6"]
    assert_mean(root, 1.33, slack=0.1 * 0.12)  # the most that a slope of 0.1 in the log rate can do


@pytest.mark.parametrize("clock", [2, 3, "mixed"])
def test_the_unit_of_time_changes_no_date(clock):
    loci = [sequences(), sequences(500)][: 1 + (clock == "mixed")]
    runs = [
        softclock.run(analysis(f"(((a,b)'L({0.2 * unit})',c),(d,e))'U({5 * unit})';", loci, clock=clock, ess=500))
        for unit in (1, 365)
    ]
    assert_same_ages(*runs, 365)
    assert not any(run.warnings for run in runs)


def test_nor_does_it_with_dated_tips():
    loci = [dict(zip(DATED.translate(str.maketrans("(),;", "    ")).split(), sequences().values(), strict=True))]
    runs = [
        softclock.run(analysis(DATED, loci, clock="mixed", TipDate=f"1 {unit}", RootAge=f"<{400 / unit}", ess=500))
        for unit in (100, 1)
    ]
    assert_same_ages(*runs, 100)
    assert "sampled_birth" in runs[0].draws.columns


def dated(dates, **keys):
    """In truth a, c and e are 50 years old, in a tree of 200."""
    rng, rows = np.random.default_rng(1), {}
    parsed = parse_newick("(((a:10,b:60):40,c:50):100,(d:120,e:70):80);", "true")
    states = {parsed.tree.root: rng.integers(4, size=5000)}
    for node in reversed(parsed.tree.upward):
        kept = rng.random(5000) < np.exp(-1e-3 * parsed.lengths[node])
        states[node] = np.where(kept, states[parsed.tree.parent[node]], rng.integers(4, size=5000))
    for tip, date in enumerate(dates):
        rows[f"{'abcde'[tip]}_{date}"] = "".join("TCAG"[code] for code in states[tip])
    tree = "((({},{}),{}),({},{}));".format(*rows)
    return " ".join(softclock.run(analysis(tree, [rows], TipDate="1 1", **keys)).warnings)


def test_dates_that_run_backwards_or_leave_the_root_open_are_pointed_out():
    assert not dated([0, 50, 0, 50, 0], RootAge="<1000")
    assert "Later tips are no further" in dated([50, 0, 50, 0, 50], RootAge="<1000")
    assert "that maximum sets the means" in dated([0, 50, 0, 50, 0], RootAge="<190")


def test_a_calibration_that_the_data_overrule_counts_in_the_verdict():
    result = softclock.run(analysis("(((a,b)'B(0.05,0.06)',c),(d,e))'B(0.9,1.1)';"))
    assert "Calibrations at odds" in result.warnings[0] and "Read the" in result.verdict


def test_a_clock_that_is_set_after_init_is_the_same_model():
    analysis("(((a,b),c),(d,e))'B(0.004,0.006)';")
    softclock.init("data.phy", "species.tree", write=True)
    later, at_once = (
        softclock.load("mcmctree.ctl", clock=3),
        softclock.init("data.phy", "species.tree", clock=3).analysis,
    )
    assert later.model.clock == at_once.model.clock and later.model.clock.sigma2_prior.relative


def test_a_stored_run_keeps_them():
    loci = [dict(zip(DATED.translate(str.maketrans("(),;", "    ")).split(), sequences().values(), strict=True))]
    ran = softclock.run(analysis(DATED, loci, clock=3, TipDate="1 1", RootAge="<400"), out="out", report=False)
    stored = softclock.report("out")
    for part in ("time_prior", "clock", "rate_prior"):
        assert getattr(stored.analysis.model, part) == getattr(ran.analysis.model, part)
    assert stored.verdict == ran.verdict


def test_simulating_from_them_gives_usable_data():
    control = analysis(clock=3)
    rates = [softclock.simulate(control, seed=seed).scenario.loci[0].mu for seed in range(1, 6)]
    assert min(rates) > 1e-3 and max(rates) < 1


@pytest.mark.parametrize(
    ("root", "key", "value", "doubted"),
    [
        (100, "rgene_gamma", "2 20", True),
        (1, "rgene_gamma", "2 2000", True),
        (1, "rgene_gamma", "2 20", False),
        (100, "rgene_gamma", "0.01 0.01", False),
        (500, "BDparas", "1 1 0.1 c", True),
        (60, "BDparas", "2 1 0.1 m", True),
        (500, "BDparas", "1 1 0 c", False),
        (1, "BDparas", "30 30 1 c", False),
        (100, "sigma2_gamma", "1 10", True),
        (0.005, "sigma2_gamma", "1 10", True),
        (100, "sigma2_gamma", "1 1000", False),
    ],
)
def test_a_prior_for_another_unit_is_named(root, key, value, doubted):
    loaded = softclock.load(analysis(f"(((a,b),c),(d,e))'B({0.9 * root},{1.1 * root})';", clock=3, **{key: value}))
    assert [key in text for text in loaded.warnings if "another unit" in text] == [True] * doubted


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        ("rgene_gamma", {"rgene_gamma": "20 1000"}),
        ("rgene_gamma", {"rgene_gamma": "50 50"}),
        ("sigma2_gamma", {"sigma2_gamma": "1 200", "clock": 2, "tree": "(a,(b,(c,(d,e))))'B(0.9,1.1)';"}),
        ("kappa_gamma", {"kappa_gamma": "200 20", "model": 1}),
        ("alpha_gamma", {"alpha_gamma": "20 200", "alpha": 1}),
    ],
)
def test_a_prior_that_the_data_fight_is_named(key, keys, caplog):
    assert main(["run", str(analysis(**keys)), "--quiet", "--no-report"]) == 0
    assert f"The data fight {key}" in caplog.text


def test_ages_that_fight_the_birth_death_prior_are_offered_one_that_suits():
    assert main(["simulate", "--tips", "30", "--sites", "5000", "--clock", "1", "--fossils", "1", "--seed", "1"]) == 0
    keys = {"usedata": 2, "ess": 100}
    warning = softclock.run("simulated/simulated.ctl", BDparas="20 1 1e-9 c", **keys).findings[-1]
    assert "fight BDparas" in warning and "younger than it expects" in warning
    assert not softclock.run("simulated/simulated.ctl", BDparas=warning.rpartition("= ")[2][:-1], **keys).findings


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": 1},
        {"clock": 2, "usedata": 2},
        pytest.param({"clock": 2, "sampler": "emcee", "ess": 50}, marks=pytest.mark.slow),
    ],
)
def test_a_wrong_root_is_doubted_and_the_right_one_named(keys):
    wrong = softclock.run(analysis("(a,(b,(c,(d,e))))'B(0.9,1.1)';", **keys))
    assert "with d and e as the outgroup" in " ".join(wrong.warnings) and "Read the" in wrong.verdict
    assert not softclock.run(analysis(**keys)).warnings
