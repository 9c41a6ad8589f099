"""A real Dask scheduler and workers, on loopback."""

import json
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import softclock
from softclock import cluster as clusters
from softclock.cli.main import main
from softclock.errors import AnalysisError
from softclock.parallel import Executor
from softclock.sampling import chains

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_the_same_draws_even_if_a_worker_is_killed(tmp_path, monkeypatch):
    import psutil

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chains, "ROUND_SECONDS", 0.01)
    assert main(["simulate", "--tips", "8", "--loci", "2", "--seed", "3", "--out", ".", "--quiet"]) == 0
    local = softclock.run("simulated.ctl", ess=500)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victims = [psutil.Process(next(iter(cluster.workers.values())).pid)]

        def kill_a_worker(status):
            if status.stage == "sampling" and victims:
                victims.pop().kill()

        remote = softclock.run("simulated.ctl", ess=500, scheduler=cluster.scheduler_address, observe=kill_a_worker)
        fits = softclock.hessian("simulated.ctl", scheduler=cluster.scheduler_address).fits
    assert not victims
    assert np.array_equal(remote.draws.values, local.draws.values)
    assert np.array_equal(fits[1].hessian, softclock.hessian("simulated.ctl").fits[1].hessian)


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(clusters, "POLLING_SECONDS", 0.05)
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 1)


@pytest.mark.usefixtures("_impatient")
def test_the_first_worker_is_waited_for_and_the_loss_of_the_last_is_named(tmp_path, caplog):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster:
        address = cluster.scheduler_address
        with Executor(scheduler=address) as executor:
            threading.Timer(1.5, cluster.scale, [1]).start()
            assert list(executor.map(abs, [-3])) == [3] and f"{address} has no workers" in caplog.text
            with pytest.raises(ValueError, match="invalid literal"):
                list(executor.map(int, ["a task's own error"]))
            cluster.scale(0)
            while cluster.scheduler.workers:
                time.sleep(0.05)
            with Executor(scheduler=address) as second:
                for each in (executor, second):
                    with pytest.raises(AnalysisError, match=f"{address} has lost its last worker"):
                        list(each.map(abs, [-3]))


@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_a_dead_or_silent_scheduler_is_named(tmp_path, monkeypatch, caplog, fate):
    file = tmp_path / "scheduler.json"
    options = "--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *options, "--scheduler-file", file]
    scheduler = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    monkeypatch.setattr(clusters._dask_log, "handlers", [caplog.handler])
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        with Executor(scheduler=address) as executor:
            monkeypatch.setattr(clusters, "CONNECTING_SECONDS", 1)
            results = executor.map(abs, [-3])
            scheduler.send_signal(getattr(signal, fate))
            with pytest.raises(AnalysisError, match=f"lost the Dask scheduler at {address}"):
                list(results)
            with pytest.raises(AnalysisError, match="lost the Dask scheduler"):
                list(executor.map(abs, [-3]))
    finally:
        scheduler.kill()
        scheduler.wait()
    assert "Traceback" not in caplog.text
