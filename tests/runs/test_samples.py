"""Reading samples back, pooling them, and the report command."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reporting import made_up

import softclock
from softclock.cli.main import main
from softclock.config.analysis import TimeScale
from softclock.errors import InputError
from softclock.model.clocks import CorrelatedRates
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood
from softclock.reporting.methods import methods_paragraph
from softclock.runs.mcmcfile import read_mcmcfile, write_mcmcfile
from softclock.runs.result import Result
from softclock.runs.samples import summarise_sample

SAMPLE = "Gen\tt_n3\tmu\tlnL\n1\t0.5000000\t0.1000000\t-10.125\n10\t0.6000000\t0.2000000\t-11.250\n"
VALUES = [[[0.5, 0.1, -10.125], [0.6, 0.2, -11.25]]]
CONTROL = """seqfile = left/on/the/cluster.phy
treefile = tree.txt
usedata = 2 left/on/the/cluster.BV
clock = 2
BDparas = 2 2 0.1
rgene_gamma = 2 20
sigma2_gamma = 1 10
"""


@pytest.fixture(autouse=True)
def _work_in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mcmctree_folder(name, seed=1, length=1000, control=CONTROL):
    Path(name).mkdir()
    write_mcmcfile(Path(name, "mcmc.txt"), made_up.draws(seed, chains=1, length=length))
    Path(name, "tree.txt").write_text("4 1\n(((a,b)'B(.15,.35)',c),d)'B(.7,1.3)';\n")
    if control:
        Path(name, "mcmctree.ctl").write_text(control)
    return Path(name)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        SAMPLE.rstrip(),
        "\ufeff" + SAMPLE.replace("\n", "\r\n\r\n"),
        "My run\n" + SAMPLE.replace("\t", ","),
        SAMPLE.replace("\t", ";") + ";;;\n",
        SAMPLE.replace("\t", "  ").replace("Gen", '"Gen"'),
        SAMPLE + "20\t0.70",
        SAMPLE + "20\t0.7000000\t0.3000000\t-1",
        SAMPLE + "20\t0.7000000\t0.3000000\t-",
    ],
)
def test_forms_of_a_sample_file(text):
    Path("mcmc.txt").write_bytes(text.encode())
    (chain,) = read_mcmcfile(Path("mcmc.txt"))
    assert (chain.columns, chain.values.tolist()) == (("t_n3", "mu", "lnL"), VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a sample file"),
        ("t_n3\n", "not a sample file"),
        ("Gen\tt_n3\n", "no draws"),
        (SAMPLE.replace("0.5000000\t", ""), "mcmc.txt:2"),
        (SAMPLE.replace("0.6000000", "nan"), "mcmc.txt:3"),
        (SAMPLE.replace(".", ","), "mcmc.txt:2"),
    ],
)
def test_bad_sample_files(text, message):
    Path("mcmc.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_mcmcfile(Path("mcmc.txt"))


def test_joined_files_are_chains():
    Path("mcmc.txt").write_text(SAMPLE + SAMPLE)
    assert [chain.values.tolist() for chain in read_mcmcfile(Path("mcmc.txt"))] == [VALUES, VALUES]


def test_a_folder_is_redrawn_alone_and_python_writes_nothing(capsys):
    result = made_up.result()
    folder = made_up.write(result, Path("run"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert str(softclock.report(folder)) == str(result)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before

    assert main(["report", "run", "--no-report", "--set", "timeunit=100"]) == 0
    assert "ages (Ma)" in capsys.readouterr().out
    assert (folder / "ages.backup1.tsv").read_bytes() == before[folder / "ages.tsv"]
    assert (folder / "draws.npz").read_bytes() == before[folder / "draws.npz"]
    assert main(["report", "run", "--set", "clock=3"]) == 2


def test_the_time_unit_of_a_run_cannot_be_changed_afterwards():
    made_up.write(made_up.result(time_scale=TimeScale(100.0)), Path("run"))
    with pytest.raises(InputError, match="timeunit = 100"):
        softclock.report("run", timeunit=10)


def test_the_folder_that_a_run_was_started_in_gives_its_saved_draws():
    made_up.write(made_up.result(), None)
    assert softclock.report(".").draws.values.shape[0] == 4


def test_mcmctrees_sample_is_read_without_the_data():
    result = softclock.report(mcmctree_folder("a"), report=False)
    model = result.analysis.model
    assert (model.likelihood, model.clock.number, model.time_prior.birth) == (Likelihood.APPROXIMATE, 2, 2)
    assert sorted(model.calibrations) == [4, 6]
    assert result.ages["mean"] == pytest.approx(made_up.draws(1, 1, 1000).ages.mean(axis=(0, 1)))


def test_a_tree_alone_will_do():
    assert main(["report", str(mcmctree_folder("a", control=None) / "mcmc.txt"), "--quiet"]) == 0
    page = Path("mcmc.results/report.html").read_text(encoding="utf-8")
    assert "B(0.15, 0.35" in page
    assert "Methods" not in page
    assert softclock.report("mcmc.results").converged


def test_a_tree_alone_will_not_do_for_dated_tips():
    folder = made_up.write(made_up.result(time_scale=TimeScale(None, 50.0, 1.0)), Path("a"))
    with pytest.raises(InputError, match="dated"):
        softclock.report(folder / "mcmc.txt")


def test_another_tree_is_refused():
    folder = mcmctree_folder("a", control=None)
    Path("five.tre").write_text("((((a,b),c),d),e);")
    with pytest.raises(InputError, match="tree of 5 tips"):
        softclock.report(folder, tree="five.tre")
    draws = made_up.draws()
    draws.values[:, :, 2] *= 3
    write_mcmcfile(folder / "mcmc.txt", draws)
    with pytest.raises(InputError, match="older than its parent"):
        softclock.report(folder)


def test_a_summary_takes_the_sample_as_an_input_and_not_a_dummy_control_files_word():
    folder = mcmctree_folder("a", control="treefile = tree.txt\nusedata = 0\nprint = -1\n")
    result = summarise_sample(softclock.load(folder / "mcmctree.ctl"))
    assert result.distribution == "Posterior"
    assert (folder / "mcmc.txt").absolute() in result.analysis.inputs


def test_a_summary_describes_the_model_of_its_control_file():
    folder = mcmctree_folder("a", control=CONTROL + "print = -1\n")
    result = softclock.run(folder / "mcmctree.ctl")
    assert result.imported
    assert "birth rate 2, death rate 2, sampling fraction 0.1" in methods_paragraph(result)
    assert not softclock.run(folder / "mcmctree.ctl", rgene_gamma=None).analysis.model.loci


def test_a_summary_of_our_own_sample_keeps_its_chains_and_the_model_that_was_run():
    folder = mcmctree_folder("a")
    made_up.write(replace(made_up.result(), prior=made_up.draws(2)), folder)
    result = softclock.run(folder / "mcmctree.ctl", print=-1, rgene_gamma="5 5", timeunit=100)
    assert (len(result.draws.values), result.analysis.model.rate_prior.rate) == (4, 20)
    assert result.prior and result.ages["unit"][0] == "Ma"

    write_mcmcfile(folder / "mcmc.txt", made_up.draws(3))
    assert softclock.run(folder / "mcmctree.ctl", print=-1).imported


def test_runs_pool_with_rhat_across_them():
    runs = [mcmctree_folder("a"), mcmctree_folder("b", seed=2, length=1500)]
    assert main(["report", "a", "b", "--no-report"]) == 0
    assert json.loads(Path("pooled.results/run.json").read_text())["draws"]["chains"] == 2
    assert len(np.loadtxt("pooled.results/mcmc.txt", skiprows=1)) == 2000

    astray = made_up.draws(3, chains=1, length=1000)
    astray.values[:, :, 0] *= 1.2
    write_mcmcfile(runs[1] / "mcmc.txt", astray)
    assert softclock.report("b", report=False).converged
    assert main(["report", "a", "b", "--no-report"]) == 3


def test_ours_and_mcmctrees_pool():
    folder = mcmctree_folder("theirs", seed=2)
    analysis = softclock.load(folder / "mcmctree.ctl", usedata=0, seqfile=None)
    analysis = replace(analysis, model=replace(analysis.model, likelihood=Likelihood.APPROXIMATE))
    made_up.write(Result(analysis, made_up.draws(length=1000)), Path("ours"))
    assert softclock.report("ours", "theirs", report=False).draws.values.shape == (5, 1000, 6)


def test_copies_and_other_models_do_not_pool():
    made_up.write(made_up.result(), Path("a"))
    shutil.copytree("a", "copy")
    made_up.write(made_up.result(2, model={"clock": CorrelatedRates(LocusPrior(1, 10))}), Path("other"))
    for second, message in (("a", "named twice"), ("copy", "different seeds"), ("other", "in its clock")):
        with pytest.raises(InputError, match=message):
            softclock.report("a", second)


def test_discarding_more_burn_in():
    made_up.write(made_up.result(), Path("a"))
    draws = softclock.report("a", discard=0.2).draws
    assert np.array_equal(draws.values, made_up.draws().values[:, 100:])
    assert draws.burnin == 1200
