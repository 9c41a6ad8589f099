"""Earlier results are kept together, and nothing else is moved."""

import os
from pathlib import Path

import pytest
from reporting import made_up

from softclock.errors import InputError
from softclock.io.destination import Destination


@pytest.fixture(autouse=True)
def _work_in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_commands_backups_share_a_number_and_a_line(caplog):
    caplog.set_level("INFO", "softclock")
    for text, names in (("first", ["a.txt", "b"]), ("second", ["a.txt"]), ("third", ["a.txt", "b"])):
        caplog.clear()
        with Destination("x") as destination:
            for file in (destination.claim("out"), *names):
                destination.write(file, text)
    kept = {path.name: path.read_text() for path in Path().rglob("*.backup2*")}
    assert kept == {"out.backup2": "second", "a.backup2.txt": "second", "b.backup2": "first"}
    assert caplog.messages == [f"Kept the 3 earlier files as *.backup2* and {Path('x.results/*.backup2*')}"]


def test_a_file_written_twice_loses_neither_copy():
    with Destination("x", "here") as destination:
        for text in "abc":
            destination.write("f", text)
    assert sorted(path.read_text() for path in Path("here").iterdir()) == ["a", "b", "c"]


def test_a_folder_that_holds_an_input_is_not_moved():
    tree = Path("here/figures/my.tree")
    tree.parent.mkdir(parents=True)
    tree.touch()
    with Destination("x", "here", [tree]) as destination, pytest.raises(InputError, match="replace an input"):
        destination.fresh("figures")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_moved():
    os.mkfifo("pipe")
    with Destination("x") as destination, pytest.raises(InputError, match="device or pipe"):
        destination.claim("pipe")


def test_an_earlier_sample_and_tree_do_not_pass_for_a_run_that_writes_none():
    made_up.write(made_up.result(), None)
    sample = Path("mcmc.txt").read_bytes()
    made_up.write(made_up.result(2, print_level=0), None)
    assert not Path("mcmc.txt").exists() and not Path("FigTree.tre").exists()
    assert Path("mcmc.backup1.txt").read_bytes() == sample
