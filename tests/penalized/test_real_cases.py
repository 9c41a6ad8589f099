"""Against the results of r8s and MCMCtree on published data."""

import json

import pytest

from softclock import pl

SMALL = ["plants18", "weevil29", "plants61"]


@pytest.mark.parametrize("case", [*SMALL, "toy7", "sim1000", "rosales1429", "rosales1429_60min", "comm4657"])
def test_treepl_configurations_reach_the_best_known_optimum(shared, case):
    best = json.loads((shared / "pl_cases" / case / "expected.json").read_text())["best_known"]
    result = pl(shared / "pl_cases" / case / "treepl.cfg")
    assert result.objective == pytest.approx(best["objective"], abs=1e-4)
    assert [result.age(*pair.split("|")) for pair in best["ages"]] == pytest.approx([*best["ages"].values()], rel=1e-3)


@pytest.mark.parametrize("case", [*SMALL, "toy7", "sim1000", "rosales1429", "comm4657"])
def test_r8s_files_do_as_well_as_r8s(shared, case):
    folder = shared / "pl_cases" / case
    expected = json.loads((folder / "expected.json").read_text())
    runs = [run for run in expected["peers"] if run["peer"].startswith("r8s")]
    assert runs
    for run in runs:
        result = pl(folder / run["run"].split()[0], threads=1)
        if "cv_chisq" in run:
            assert result.scores["score"] == pytest.approx([*run["cv_chisq"].values()], rel=1e-3)
        else:
            # r8s fails on the two largest trees, and stops short under NPRS.
            best = expected["best_known"] if run["run"].startswith("r8s_pl.") else run
            known = best.get("best_known_objective", best["objective"])
            assert result.objective == pytest.approx(known, abs=1e-4)


def test_ape_dates_lie_in_the_bayesian_intervals(shared):
    """Saturated third positions make the orangutans too young; without them that node is inside too."""
    control = shared / "cases" / "apes" / "exact.ctl"
    intervals = json.loads(control.with_suffix(".expected.json").read_text())["columns"]
    for loci, outside in ((3, ["t_n13"]), (2, [])):
        ages = pl(control, ndata=loci).ages
        estimates = zip(ages["node"], ages["age"], strict=True)
        assert [n for n, age in estimates if not intervals[n]["lower"] <= age <= intervals[n]["upper"]] == outside


def test_the_best_of_several_optima_is_found(shared):
    """With this seed the first four starts agree on an optimum that is 10.7 worse."""
    result = pl(shared / "pl_cases" / "comm4657" / "treepl.cfg", smoothing=0.1, seed=3)
    assert result.objective == pytest.approx(127755.0623, abs=1e-3)
    assert "optima" in result.warnings[0]
