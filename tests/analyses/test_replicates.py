"""`finite-sites` goes on from its finished replicates, and from no others."""

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis

import softclock
from softclock.analyses.finite_sites import replicates


class Runs:
    """Counts the replicates that are run, and presses Ctrl-C after `most`."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.replicate = folder, replicates._replicate
        monkeypatch.setattr(replicates, "_replicate", self._counted)
        self.control = write_analysis(folder, ess=100)

    def _counted(self, *arguments):
        if self.count == self.most:
            raise KeyboardInterrupt
        self.count += 1
        return self.replicate(*arguments)

    def __call__(self, most=None, out="out", **keys):
        self.count, self.most = 0, most
        keys = {"lengths": [200, 600], "replicates": 2, "report": False, "threads": 1} | keys
        return softclock.finite_sites(self.control, out=self.folder / out, **keys)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    return Runs(tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", [5, -1])
def test_a_stopped_job_ends_as_an_unbroken_one_with_its_seed(runs, seed):
    with pytest.raises(KeyboardInterrupt):
        runs(most=3, seed=seed)
    resumed = runs(seed=seed)
    assert runs.count == 1
    unbroken = runs(out="unbroken", seed=resumed.analysis.chain.seed)
    assert runs.count == 4
    np.testing.assert_equal(resumed.table.tolist(), unbroken.table.tolist())


def test_only_new_and_damaged_replicates_are_run(runs, caplog):
    runs()
    path = next(runs.folder.rglob("sites200-1.npz"))
    path.write_bytes(path.read_bytes()[:-40])
    runs(replicates=3)
    assert runs.count == 3 and f"{path}: damaged" in caplog.text


def test_replicates_of_other_settings_or_data_are_not_used(runs):
    design = {"lengths": [200], "replicates": 1}
    for change in ({}, {"seed": 2}, {"ess": 120}, {"rgene_gamma": "2 10"}, {"model": 1}):
        runs(**design, **change)
        assert runs.count == 1
    write_analysis(runs.folder, loci=[sequences(rate=0.11)], ess=100)
    runs(**design)
    assert runs.count == 1
