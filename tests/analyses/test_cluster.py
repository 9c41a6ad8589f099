"""A real Dask scheduler and workers, on loopback."""

import numpy as np
import pytest

import softclock
from softclock.cli.main import main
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
