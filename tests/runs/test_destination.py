"""Earlier results are kept together, and nothing else is moved."""

import errno
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock
from reporting import made_up

from softclock.cli.main import main
from softclock.errors import InputError
from softclock.runs.destination import Destination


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


def test_a_disk_that_fills_at_any_write_is_named_and_loses_nothing(monkeypatch, capsys):
    assert main(["simulate", "--tips", "4", "--seed", "1", "--out", ".", "--quiet"]) == 0
    command = ["simulated.ctl", "--ess", "100", "--set", "usedata=0", "--no-report", "--quiet", "--out", "out"]
    assert main(command) == 0
    earlier = {path.read_bytes() for path in Path("out").iterdir()}
    for room in count():
        writes = count()

        def fill_up(_, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fill_up)
        status = main([*command, "--set", f"seed={room + 2}"])
        assert earlier <= {path.read_bytes() for path in Path("out").iterdir()} and not list(Path("out").glob(".*"))
        if status == 0:
            break
        _, place, problem = capsys.readouterr().err.splitlines()[-1].split(": ")
        assert status == 1 and Path(place).parent == Path("out") and problem.startswith("No space left on device; make")
    assert room > 5


def test_a_failed_write_leaves_the_earlier_file_in_its_place():
    with Destination("x", "here") as destination:
        path = destination.write("ages.tsv", "whole")
        with pytest.raises(OSError, match=r"ages\.tsv"), destination.writing("ages.tsv") as scratch:
            scratch.write_text("ha")
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
    assert [(file, file.read_text()) for file in Path("here").iterdir()] == [(path, "whole")]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_log_file_is_named():
    with Path("/dev/full").open("w") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": ""}
        command = [sys.executable, "-m", "softclock", "example"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert done.returncode == 1 and done.stderr.startswith("error: standard output: No space left")
    assert done.stderr.count("\n") == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_costs_one_warning(number, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    Path(".out.lock").touch()  # a killed run's
    with Destination("x") as destination:
        destination.write(destination.claim("out"), "text")
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["out"]
    assert caplog.text.count("has no locks") == 1


@pytest.mark.parametrize("windows", [False, True])
def test_a_lock_file_is_deleted_while_held_except_on_windows(windows, monkeypatch):
    unlink, deleted_while_held = Path.unlink, []

    def watched(path, **options):
        try:
            with FileLock(path, timeout=0):
                held = False
        except TimeoutError:
            held = True
        if held and windows:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        deleted_while_held.append(held)
        unlink(path, **options)

    with Destination("x", "here"):
        monkeypatch.setattr(Path, "unlink", watched)
    assert deleted_while_held == [not windows] and not list(Path("here").iterdir())
