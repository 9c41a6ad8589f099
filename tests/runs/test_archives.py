"""Stored work is either read as it was written, or named as damaged."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import softclock
from softclock.analyses.evidence.saved_stones import read_stone, write_stone
from softclock.errors import InputError
from softclock.likelihood.fit import fit_with_hessian
from softclock.runs.archives import open_archive, write_archive
from softclock.runs.saved_fits import SavedFits
from softclock.sampling.hamiltonian.layout import unit_metric
from softclock.sampling.stepping_stones import Stone

CHECKPOINT = Path("results/checkpoint.npz")


@pytest.fixture(autouse=True)
def _stored_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/format1", tmp_path / "stored"))


def read(path):
    with open_archive(path, "ours", "mend it") as arrays:
        return arrays


def misshapen(arrays):
    """With each array in turn cut short along each axis, with a further axis, as text, and with NaN."""
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            cut = [np.delete(array, 0, axis) for axis in range(array.ndim)]
            for wrong in (*cut, array[None], array.astype(str), array * np.nan):
                yield arrays | {name: wrong}


def test_no_flipped_bit_or_truncation_changes_what_is_read():
    path, chance = Path("small.npz"), random.Random(1)
    arrays = {"long": np.arange(1500.0), "second": np.ones(2), "last": np.ones((2, 2))}
    write_archive(path, **arrays)
    whole = path.read_bytes()
    places = [*range(200), *range(len(whole) - 600, len(whole)), *chance.sample(range(len(whole)), 30)]
    flips = [(place, 1 << chance.randrange(8)) for place in places] + [(whole.index(b"1500") + 1, 4)]
    flipped = [whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :] for place, bit in flips]
    for content in (*flipped, *(whole[:place] for place in places[::10])):
        path.write_bytes(content)
        try:
            np.testing.assert_equal(read(path), arrays)
        except InputError as error:
            assert str(error) == "small.npz: damaged, or not ours; mend it"


def test_a_pickle_or_a_folder_is_refused():
    np.savez("objects.npz", value=np.array([{}]))
    with pytest.raises(InputError, match="damaged"):
        read(Path("objects.npz"))
    with pytest.raises(InputError, match="results: cannot read it"):
        read(Path("results"))


def test_a_checkpoint_that_does_not_fit_its_analysis_is_named():
    arrays = read(CHECKPOINT)
    saved = json.loads(arrays["description"].item())
    changes = [{"thinning": 0}, {"iterations": "9"}, {"stage": 7}, {"chains": [{}] * 4}, {"chains": []}]
    texts = [json.dumps(saved | {"progress": saved["progress"] | change}).encode() for change in changes]
    needed = "description", "positions", "draws", "centre", "steps", "regression_lean"
    lacking = [{name: array for name, array in arrays.items() if name != lost} for lost in needed]
    lacking.append(arrays | {"metric": unit_metric(softclock.load("simulated.ctl").model)[:-1]})
    for wrong in (*misshapen(arrays), *lacking, *(arrays | {"description": text} for text in (*texts, b"[]"))):
        np.savez(CHECKPOINT, **wrong)
        with pytest.raises(InputError, match=r"checkpoint\.npz: damaged"):
            softclock.run("simulated.ctl", out="results", report=False, checkpoint=2, nsample=200)


def test_a_misshapen_fit_is_computed_again(caplog):
    model = softclock.load("simulated.ctl", usedata=3).model
    saved, locus = SavedFits(Path(), model.substitution), model.loci[0]
    estimate, fit = fit_with_hessian(model.substitution, locus)
    saved.write(locus, estimate, fit)
    assert np.array_equal(saved.read(locus)[1].hessian, fit.hessian)
    (path,) = Path("unfinished-hessian").iterdir()
    for wrong in misshapen(read(path)):
        np.savez(path, **wrong)
        assert saved.read(locus) is None
    assert f"{path}: damaged" in caplog.text


@pytest.mark.parametrize("values", [np.ones(5), np.ones((2, 0)), np.full((2, 5), np.nan)])
def test_a_misshapen_stone_is_sampled_again(values, caplog):
    write_stone(Path("stone.npz"), Stone(0.5, values, True, 1))
    assert read_stone(Path("stone.npz")) is None and "stone.npz: damaged" in caplog.text
