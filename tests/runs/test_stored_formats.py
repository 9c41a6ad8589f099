"""What each release stored must open in every later one. Add a folder for a new format; never change an old one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import softclock
from softclock.analyses.run.routes import first_release_routes
from softclock.runs.checkpoint import progress_for, read_checkpoint
from softclock.runs.identity import describe_model


@pytest.fixture(params=sorted((Path(__file__).parents[1] / "stored").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return Path("results")


def stated(stored):
    """The control file's analysis, as the release that stored the run understood it."""
    analysis, found = softclock.load("simulated.ctl"), read_checkpoint(stored / "checkpoint.npz")
    return next(filter(found.is_of, first_release_routes(analysis)), analysis)


def test_saved_draws_give_the_verdict_in_run_json(stored):
    record, result = json.loads((stored / "run.json").read_text()), softclock.report(stored, report=False)
    assert result.draws.values.shape[:2] == (record["draws"]["chains"], record["draws"]["each"])
    assert np.nanmin(result.summary["ess"]) == pytest.approx(record["smallest_ess"])


def test_saved_draws_have_the_control_files_model(stored):
    assert describe_model(softclock.report(stored, report=False).analysis.model) == describe_model(stated(stored).model)


def test_chains_stand_at_their_last_draws(stored):
    analysis, path, draws = (
        stated(stored),
        stored / "checkpoint.npz",
        softclock.report(stored, report=False).draws,
    )
    positions = np.array([chain.position for chain in progress_for(analysis, read_checkpoint(path), path).chains])
    table = analysis.model.parameters
    assert table.values(positions, table.columns(analysis.chain.branch_rates)) == pytest.approx(draws.values[:, -1])


def test_a_checkpoint_is_extended(stored, request):
    if "fossilerror" in Path("simulated.ctl").read_text() and request.config.option.markexpr == "not slow":
        pytest.skip("it needs a sampler of its own, which is slow to compile; `pytest -m ''` runs it")
    earlier = softclock.report(stored, report=False).draws.values
    later = softclock.run("simulated.ctl", out=stored, report=False, checkpoint=2, nsample=200).draws.values
    assert later.shape[1] == 2 * earlier.shape[1]
    assert np.array_equal(later[:, : earlier.shape[1]], earlier)
