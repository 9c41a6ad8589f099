"""Limits on cores and memory, in made-up cgroup hierarchies."""

import os

import psutil
import pytest

from softclock import machine
from softclock.errors import InputError
from softclock.formats.size_limits import require_memory

V2 = "30 20 0:26 {root} {place}/all rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 20 0:27 {root} {place}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 20 0:28 {root} {place}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 20 0:29 {root} {place}/memory rw - cgroup cgroup rw,memory\n"
)
IN_V1 = "5:memory:/job/step\n4:cpu,cpuacct:/job/step\n3:cpuset:/other\n0::/\n"
NO_LIMIT = 9223372036854771712


@pytest.fixture
def confine(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def write(groups, mounts, root, files):
        for name, text in ({"cgroup": groups, "mountinfo": mounts.format(root=root, place=tmp_path)} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("root", "tight", "loose"), [("/", "job", "job/step"), ("/", "job/step", ""), ("/job", "step", "")]
)
def test_the_tightest_group_counts_in_both_versions(confine, root, tight, loose):
    files = {f"all/{tight}/cpu.max": "250000 100000", f"all/{tight}/memory.max": 10**8}
    confine("0::/job/step", V2, root, files | {f"all/{loose}/cpu.max": "max 100000", f"all/{loose}/memory.max": "max"})
    assert (machine.available_cores(), machine.usable_memory()) == (3, 10**8)
    files = {}
    for group, quota, memory in ((tight, 50000, 2 * 10**8), (loose, -1, NO_LIMIT)):
        files |= {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100000}
        files |= {f"memory/{group}/memory.limit_in_bytes": memory}
    confine(IN_V1, V1, root, files)
    assert (machine.available_cores(), machine.usable_memory()) == (1, 2 * 10**8)


def test_a_limit_above_a_container_counts(confine):
    confine(IN_V1, V1, "/job/step", {"memory/memory.stat": "cache 1\nhierarchical_memory_limit 300000000"})
    assert machine.usable_memory() == 3 * 10**8
    with pytest.raises(InputError, match=r"needs 0\.3 GB of memory"):
        require_memory(3 * 10**8, "this", "do less")


def test_without_limits_the_whole_machine_counts(confine):
    whole = 64, psutil.virtual_memory().total
    assert (machine.available_cores(), machine.usable_memory()) == whole
    confine("0::/", V2, "/", {"all/cpu.max": "12800000 100000", "all/memory.max": NO_LIMIT})
    assert (machine.available_cores(), machine.usable_memory()) == whole
