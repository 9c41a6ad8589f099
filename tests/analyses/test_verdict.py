"""The verdict is true of the approximation, of the prior and of a short run, in every command and file."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis

import softclock
from softclock.analyses.run import approximation_check
from softclock.cli.main import main
from softclock.runs.verdict import POOR_APPROXIMATION

TREE = "(((a,b),c),(d,e))'B(0.9,1.1)';"
CONTROL = "small.ctl"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_hessian(of, **keys):
    """The analysis of `sequences()`, with an in.BV that was made of the given locus."""
    softclock.hessian(write_analysis(Path(), TREE, [of]), write=True)
    shutil.move("out.BV", "in.BV")
    return write_analysis(Path(), TREE, **{"usedata": 2} | keys)


def stale(**keys):
    """In the earlier alignment, half of b was a copy of a."""
    rows = sequences()
    return with_hessian(rows | {"b": rows["a"][:1000] + rows["b"][1000:]}, **keys)


def read(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.parametrize("keys", [{}, {"clock": 2}, {"sampler": "emcee"}])
def test_a_sound_approximation_passes(keys):
    result = softclock.run(with_hessian(sequences(), **keys))
    assert result.trusted and not result.findings and "was checked" in result.verdict
    assert set(result.ages["approximation"]) == {"agrees"}


@pytest.mark.parametrize("by_surrogate", [False, True])
def test_the_ages_that_move_are_named_with_the_shift_of_an_exact_run(by_surrogate, monkeypatch):
    if by_surrogate:
        monkeypatch.setattr(approximation_check, "QUICK_LIKELIHOOD", 0)
    control = stale(clock=2, ess=1000)
    result, exact = softclock.run(control), softclock.run(control, usedata=1).draws.ages
    shifts = (exact.mean(axis=(0, 1)) - result.ages["mean"]) / exact.std(axis=(0, 1))
    assert shifts[2] > 1.5 and result.approximation.moved[0] == "t_n8"
    error = np.sqrt((1 + shifts**2 / 2) / (100 if by_surrogate else 500) + 2 / 1000)
    assert (abs(result.ages["exact_shift"] - shifts) < 4 * error).all()


def test_an_approximation_that_is_too_sure_is_found():
    result = softclock.run(with_hessian({name: row * 20 for name, row in sequences().items()}), treefile=narrow_root())
    assert result.status == POOR_APPROXIMATION and "times as wide" in result.verdict


def narrow_root():
    Path("narrow.tree").write_text(TREE.replace("0.9,1.1", "0.999,1.001"))
    return "narrow.tree"


def test_the_finding_stands_everywhere_but_the_users_file_still_exits_0(caplog):
    assert main([str(stale()), "--no-report", "--quiet", "--out", "out"]) == 0
    record, rows = json.loads(Path("out/run.json").read_text()), read("out/ages.tsv")
    assert record["status"] == rows[0]["status"] == POOR_APPROXIMATION and record["converged"]
    assert "t_n8" in record["approximation"]["moved"] and rows[2]["approximation"] == "moved"
    for text in (caplog.text, *(Path("out", name).read_text() for name in ("out", "FigTree.tre", "timetree.nex"))):
        assert POOR_APPROXIMATION in text and "Converged" not in text
    again = softclock.report("out")
    assert again.verdict == record["verdict"] and not again.trusted and "t_n8" in again.findings[0]


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "--vary", "usedata=1,2"],
        ["uncertainty"],
        ["infinite-sites"],
        ["infinite-sites", "--set", "clock=2"],
        ["finite-sites", "--lengths", "500", "--replicates", "1"],
    ],
    ids=" ".join,
)
def test_every_command_checks(command, caplog):
    assert main([command[0], str(stale()), *command[1:], "--no-report", "--quiet"]) == 0
    assert POOR_APPROXIMATION in caplog.text and "t_n8" in caplog.text


@pytest.mark.parametrize("command", [["run", CONTROL, "--set", "print=-1"], ["report", "mcmc.txt"]], ids=lambda c: c[0])
def test_another_programs_sample_is_checked_too(command, caplog):
    softclock.run(stale(ess=1000), write=True, report=False)
    shutil.rmtree("small.results")
    caplog.clear()
    assert main([*command, "--no-report", "--quiet"]) == 0
    assert POOR_APPROXIMATION in caplog.text and "t_n8" in caplog.text


def test_penalized_likelihood_takes_the_alignments_lengths(caplog):
    age = softclock.pl(stale(), smoothing=100).age("a", "b")
    assert "not those of the alignment" in caplog.text
    assert age == softclock.pl(CONTROL, smoothing=100, usedata=1).age("a", "b")
    caplog.clear()
    softclock.pl(with_hessian(sequences()), smoothing=100)
    assert "not those of the alignment" not in caplog.text


def test_a_check_that_lacks_only_the_model_says_so():
    assert "state model and alpha" in softclock.run(stale(alpha=None)).warnings[0]


def test_a_finding_that_the_first_release_stored_reaches_the_verdict():
    softclock.run(with_hessian(sequences()), out="out", report=False)
    arrays = dict(np.load("out/draws.npz"))
    saved = json.loads(arrays["description"].item())
    del saved["approximation"]
    saved["findings"] = ["The approximate likelihood has moved the answer. 404 draws would put t_n8 higher."]
    np.savez("out/draws.npz", **arrays | {"description": json.dumps(saved).encode()})
    assert softclock.report("out").ages["approximation"].tolist() == ["agrees", "agrees", "moved", "agrees"]


def test_auto_never_reads_in_bv():
    result = softclock.run(stale(usedata="auto"))
    assert result.trusted and result.ages["lower"][2] < 0.25 < result.ages["upper"][2]


@pytest.mark.parametrize("keys", [{"usedata": 0}, {"BayesFactorBeta": 0}], ids=str)
def test_a_sample_of_the_prior_says_so(keys, caplog):
    assert main([str(write_analysis(Path(), **keys)), "--quiet", "--no-report", "--out", "out"]) == 0
    assert "PRIOR" in caplog.text
    for name in ("ages.tsv", "parameters.tsv"):
        assert {row["distribution"] for row in read(f"out/{name}")} == {"prior"}
    assert json.loads(Path("out/run.json").read_text())["distribution"] == "prior"
    for name in ("out", "FigTree.tre", "timetree.nex", "timetree.nwk"):
        assert "prior" in Path("out", name).read_text().lower()


@pytest.mark.parametrize("command", ["run", "uncertainty", "infinite-sites"])
def test_a_short_run_exits_3(command):
    control = write_analysis(Path(), ess=None, nsample=100, clock=2)
    assert main([command, str(control), "--no-report", "--quiet"]) == 3


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"clock": None}, "sigma2_gamma is not used"),
        ({"BDparas": "1 1 0"}, "no flag"),
        ({"BDparas": "1,1,0.5 c"}, "MCMCtree stops reading BDparas at the first `,`"),
        ({"rgene_gamma": "2, 20"}, "MCMCtree stops reading rgene_gamma"),
        ({"model": None}, "No model"),
        ({"clock": "2 3"}, "the rest are ignored"),
        ({"clock": 2, "sigma2_gamma": None}, "No sigma2_gamma"),
    ],
    ids=str,
)
def test_quiet_hides_nothing_that_can_change_a_date(command, keys, words, caplog):
    main([command, str(write_analysis(Path(), **keys)), "--no-report", "--quiet", "--ess", "20"])
    assert words in caplog.text


def test_an_absent_alignment_is_an_error_only_where_it_is_needed():
    control = with_hessian(sequences())
    Path("data.phy").unlink()
    result = softclock.run(control)
    assert result.converged and "not checked against it" in result.warnings[0]
    assert softclock.run(control, usedata=0).converged
    with pytest.raises(softclock.InputError, match=r"data\.phy"):
        softclock.load(control, usedata=1)
