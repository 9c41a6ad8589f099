import runpy

import numpy as np
import pytest

import softclock
from softclock.analyses.evolving import evolve_alignment
from softclock.analyses.example import EXAMPLES, bundled
from softclock.analyses.paper.command import _experiment, _relabelled
from softclock.analyses.paper.result import Paper
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.likelihood.exact import log_likelihood
from softclock.model.loci import Locus
from softclock.parallel import Executor


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_copied_example_needs_nothing_outside_its_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["example", name]) == 0
    controls = list((tmp_path / name).glob("*.ctl"))
    assert controls
    for control in controls:
        assert {path.parent for path in softclock.load(control).inputs} == {tmp_path / name}


def test_every_control_file_is_in_an_example():
    listed = {path for pattern, _ in EXAMPLES.values() for path in bundled("ctl").glob(pattern)}
    assert set(bundled("ctl").rglob("*.ctl")) <= listed


def test_without_a_name_the_examples_are_listed(capsys):
    assert main(["example"]) == 0
    assert set(EXAMPLES) <= set(capsys.readouterr().out.split())
    with pytest.raises(InputError, match="Did you mean primates"):
        softclock.example("primate")


def test_a_changed_file_is_never_replaced(tmp_path):
    control = softclock.example("primates", tmp_path).control
    softclock.example("primates", tmp_path)
    control.write_text("mine")
    with pytest.raises(InputError, match="differs"):
        softclock.example("primates", tmp_path)
    assert control.read_text() == "mine"


def test_the_script_makes_every_alignment():
    """numpy's streams may change between releases, so the sites themselves are not compared."""
    made = runpy.run_path(bundled("data/make.py"))["alignments"]()
    assert set(made) == {path.name for path in bundled("data").glob("*.phy")}
    for name, text in made.items():
        assert text.split()[0] == bundled(f"data/{name}").read_text().split()[0]


def test_relabelling_keeps_the_likelihood():
    model, rng = softclock.load(bundled("ctl/nine-species.ctl")).model, np.random.default_rng(1)
    tree, lengths = model.loci[0].tree, rng.uniform(0.05, 0.5, 15)
    whole = evolve_alignment(tree, model.substitution, lengths, [], 5000, rng)
    short = _relabelled(whole)
    assert len(short.weights) < len(whole.weights)
    first, second = (log_likelihood(Locus(tree, data), model.substitution, lengths, []) for data in (whole, short))
    assert first == pytest.approx(second, rel=1e-12)


def test_table_2_is_reproduced_and_would_show_a_wrong_value():
    experiment = _experiment(2, 8, 1, Executor(1))
    assert Paper({2: experiment}).agrees
    intervals = experiment.finite.intervals
    wrong = experiment.finite._replace(intervals=intervals._replace(upper=1.03 * intervals.upper))
    assert not Paper({2: experiment._replace(finite=wrong)}).agrees


@pytest.mark.slow
def test_the_whole_paper(tmp_path):
    assert softclock.paper(out=tmp_path).agrees
    drawn = {path.stem for path in (tmp_path / "figures").glob("*.svg")}
    assert drawn == {f"figure{number}" for number in (1, 2, 3, 4, 6, 9, 10, 11)}
