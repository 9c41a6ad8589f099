"""`softclock run` from end to end: its files, and runs that are stopped, resumed and extended."""

import errno
import json
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import softclock
from softclock.cli.main import main
from softclock.runs import checkpoint, resuming
from softclock.runs.destination import Destination
from softclock.sampling import stopping

CONTROL = "simulated.ctl"
COUNTS = {"burnin": 300, "sampfreq": 2, "nsample": 2000}
# The command line, with short rounds and a checkpoint after each.
EAGER = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
from softclock.runs import resuming
from softclock.cli.main import main
from softclock.sampling import chains
resuming.INTERVAL, resuming.LARGEST_SHARE, chains.ROUND_SECONDS = 0, 1e9, 0.003
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def analysis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        main(["simulate", "--tips", "8", "--loci", "2", "--sites", "400", "--seed", "3", "--out", ".", "--quiet"]) == 0
    )


def run(**options):
    return softclock.run(CONTROL, report=False, **options)


def start(out, *options):
    command = [sys.executable, "-c", EAGER, CONTROL, "--no-report", "--out", out, *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for_checkpoint(process, path, condition):
    while process.poll() is None and not (path.exists() and condition(checkpoint.read_checkpoint(path).progress)):
        time.sleep(0.01)


def test_the_command_writes_every_file_and_a_verdict(tmp_path, capsys):
    assert main([CONTROL, "--ess", "300", "--no-report"]) == 0
    assert "Converged" in capsys.readouterr().out
    header, *rows = (tmp_path / "mcmc.txt").read_text().splitlines()
    assert header.expandtabs(1).endswith("t_n15 mu1 mu2 sigma2_1 sigma2_2 kappa_1 kappa_2 alpha_1 alpha_2 lnL")
    assert 3 * 300 <= len(rows) <= 4 * 1000
    names = {path.name for path in (tmp_path / "simulated.results").iterdir()}
    assert {"ages.tsv", "timetree.nwk", "run.json", "checkpoint.npz"} <= names
    assert (tmp_path / "FigTree.tre").exists()


def test_the_function_writes_nothing_and_reaches_the_ess(tmp_path):
    before = set(tmp_path.iterdir())
    result = run(ess=400)
    assert set(tmp_path.iterdir()) == before
    assert result.summary["ess"].min() >= 400 and result.summary["rhat"].max() <= 1.01


def test_the_draws_do_not_depend_on_the_threads():
    assert np.array_equal(run(threads=1, ess=100).draws.values, run(threads=3, ess=100).draws.values)


def test_ess_gives_up_at_its_limit(monkeypatch, capsys):
    monkeypatch.setattr(stopping, "MOST_ITERATIONS", 1)
    assert main([CONTROL, "--no-report"]) == 3
    assert "NOT CONVERGED" in capsys.readouterr().out


def test_a_needlessly_long_chain_is_pointed_out_early(caplog):
    def stop_once_sampling(status):
        if status.stage == "sampling" and status.fraction > 0.002:
            raise KeyboardInterrupt

    with caplog.at_level("INFO", "softclock"):
        result = run(burnin=2000, sampfreq=100, nsample=200_000, observe=stop_once_sampling)
    assert "--ess 1000 would take about" in caplog.text and result.partial


@pytest.mark.parametrize(
    "options",
    [
        ["--ess", "800"],
        pytest.param(["--set", "nsample=4000", "--set", "sampfreq=3", "--set", "usedata=2"], marks=pytest.mark.slow),
    ],
)
def test_a_run_killed_again_and_again_gives_the_same_sample(tmp_path, options):
    assert start("unbroken", *options).wait() == 0
    path, done, chance = tmp_path / "broken/checkpoint.npz", 0, random.Random(1)
    for _ in range(4):
        process = start("broken", *options)
        goal = done + chance.randrange(1, 700)
        wait_for_checkpoint(process, path, lambda progress, goal=goal: progress.burnin + progress.iterations >= goal)
        time.sleep(chance.random() / 200)
        process.kill()
        process.wait()
        saved = checkpoint.read_checkpoint(path)
        done = saved.progress.burnin + saved.progress.iterations
        if saved.finished:
            break
    last = start("broken", *options)
    assert saved.finished or "Continuing" in last.communicate()[0]
    assert last.wait() == 0
    assert (tmp_path / "broken/mcmc.txt").read_bytes() == (tmp_path / "unbroken/mcmc.txt").read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_summarises_what_it_has(tmp_path, stop):
    process = start("out", "--set", "nsample=200000", "--set", "sampfreq=5")
    wait_for_checkpoint(
        process, tmp_path / "out/checkpoint.npz", lambda progress: progress.stage == 2 and progress.n_draws > 50
    )
    process.send_signal(stop)
    screen = process.communicate(timeout=60)[0]
    assert process.returncode == 3 and "PARTIAL RUN. Stopped at" in screen and "Traceback" not in screen
    assert "PARTIAL" in (tmp_path / "out/ages.tsv").read_text()


def test_a_finished_run_is_extended_and_its_seed_kept(tmp_path):
    short = run(out="out", seed=-1, **COUNTS)
    long = run(out="out", seed=-1, **COUNTS | {"nsample": 4000})
    assert long.draws.values.shape[1] == 1000
    assert np.array_equal(long.draws.values[:, :500], short.draws.values)
    assert json.loads((tmp_path / "out/run.json").read_text())["seed"] == short.analysis.chain.seed
    assert (tmp_path / "out/mcmc.backup1.txt").exists()


def test_a_finished_run_with_a_drawn_seed_starts_afresh():
    assert (
        run(out="out", seed=-1, **COUNTS).analysis.chain.seed != run(out="out", seed=-1, **COUNTS).analysis.chain.seed
    )


def test_only_the_same_inputs_are_resumed(tmp_path):
    with pytest.raises(softclock.InputError, match="nothing to resume"):
        run(out="out", checkpoint=2, **COUNTS)
    first = run(out="out", **COUNTS)
    assert np.array_equal(run(out="out", checkpoint=2, **COUNTS).draws.values, first.draws.values)
    alignment = tmp_path / "alignment.phy"
    alignment.write_text(alignment.read_text().replace("AC", "CA", 1))
    with pytest.raises(softclock.InputError, match="other inputs or settings"):
        run(out="out", checkpoint=2, **COUNTS)


def test_a_damaged_checkpoint_is_named(tmp_path):
    run(out="out", **COUNTS)
    path = tmp_path / "out/checkpoint.npz"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(softclock.InputError, match=r"checkpoint\.npz: damaged"):
        run(out="out", **COUNTS)


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch, caplog):
    run(out="out", **COUNTS)
    path, analysis = tmp_path / "out/checkpoint.npz", softclock.load(CONTROL, **COUNTS)
    whole = path.read_bytes()

    def fill_up(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    checkpoints = resuming.Checkpoints(analysis, Destination("", "out"), reuse=True)
    checkpoints.save(checkpoints.progress)
    assert path.read_bytes() == whole and "No space left" in caplog.text


def test_two_runs_cannot_share_a_file_and_a_bad_folder_is_found_first(tmp_path, capsys):
    with Destination("other") as other:
        other.claim("mcmc.txt")
        assert main([CONTROL]) == 2
    assert main([CONTROL, "--out", "alignment.phy/below"]) == 2
    errors = capsys.readouterr().err
    assert "another run is writing here" in errors and "cannot write here" in errors


def test_a_run_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(softclock.InputError, match="GB of memory"):
        run(chains=4, nsample=2_000_000_000, sampfreq=1, print=2)
