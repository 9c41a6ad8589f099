"""What the benchmarks share: the cost of a process, and of MCMCtree's effective draws."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softclock.sampling.diagnostics import diagnose

SOFTCLOCK = [sys.executable, "-m", "softclock"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    gigabytes: float
    status: int


def measure(command, folder=None, check=True):
    started = time.perf_counter()
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": None if check else subprocess.DEVNULL}
    process = subprocess.Popen([str(word) for word in command], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if check and process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1e6, process.returncode
    )


def cpu_seconds(function):
    """Of a call in this process."""
    started = time.process_time()
    function()
    return time.process_time() - started


def date(control, out, *options, ess=1000):
    """The cost of a whole run, and the effective size of its worst age."""
    options = "--ess", ess, "--out", out, "--set", "mcmcfile=mcmc.txt", "--no-report", "--quiet", *options
    cost = measure([*SOFTCLOCK, "run", control.name, *options], control.parent)
    return cost, worst_age_ess(Path(out, "mcmc.txt"))


def worst_age_ess(sample):
    """Read as one chain, as Tracer would."""
    with sample.open() as file:
        n_ages = sum(name.startswith("t_n") for name in file.readline().split())
        ages = np.loadtxt(file, usecols=range(1, 1 + n_ages), ndmin=2)
    return float(np.nan_to_num(diagnose(ages[None]).ess).min())


def mcmctree(control, seconds, mixing=True, **settings):
    """MCMCtree's CPU seconds per iteration and, from a run of about `seconds`, its iterations per effective draw.

    Its start-up is not charged. A short run overstates a slow chain's effective size, and so flatters MCMCtree.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(control.parent, Path(scratch, "case"), copy_function=shutil.copyfile))
        folder.chmod(0o755)
        lines = [line for line in control.read_text().splitlines() if not re.match(r"\s*checkpoint", line)]
        lines += [f"{key} = {value}" for key, value in (settings | {"seed": 1, "mcmcfile": "peer.txt"}).items()]

        def run(burnin, kept, thinning=1):
            chain = [f"burnin = {burnin}", f"sampfreq = {thinning}", f"nsample = {kept}", f"print = {int(burnin > 0)}"]
            (folder / "peer.ctl").write_text("\n".join([*lines, *chain, ""]))
            return measure(["mcmctree", "peer.ctl"], folder, check=False).cpu  # 4.9j often aborts while summarising

        start_up, iterations = run(0, 2), 6
        while (spent := run(0, iterations + 2) - start_up) < min(seconds, 2):
            if iterations > 1e9:
                raise RuntimeError(f"MCMCtree does not run {control}")
            iterations *= 3
        per_iteration = spent / iterations
        if not mixing:
            return per_iteration, None
        affordable = max(round(seconds / per_iteration), 100)
        thinning = max(affordable // 5000, 1)
        kept = affordable * 2 // 3 // thinning
        run(affordable // 3, kept, thinning)
        return per_iteration, kept * thinning / max(worst_age_ess(folder / "peer.txt"), 1)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
