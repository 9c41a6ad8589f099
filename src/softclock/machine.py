"""The cores and memory that this process may use. Containers and batch systems limit both with cgroups."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def available_cores() -> int:
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        text = (
            _read(folder / "cpu.max") or f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        )
        if quota := re.fullmatch(r"([1-9]\d*) ([1-9]\d*)", text):
            cores.append(math.ceil(int(quota[1]) / int(quota[2])))
    return min(cores)


def usable_memory() -> int:
    """In bytes: the machine's memory, or the tightest limit on this process."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _cgroups("memory"):
        texts = [_read(folder / name) for name in ("memory.max", "memory.limit_in_bytes")]
        # Version 1 also tells of limits on groups that a container cannot see.
        texts += re.findall(r"hierarchical_memory_limit (\d+)", _read(folder / "memory.stat"))
        limits += [int(text) for text in texts if text.isdecimal()]
    return min(limits)


def free_memory() -> int:
    """How much of `usable_memory` is still to be had."""
    import psutil

    return max(min(psutil.virtual_memory().available, usable_memory() - psutil.Process().memory_info().rss), 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all above it, in versions 1 and 2. Any of them may set a limit."""
    groups = {
        "cgroup" if controllers else "cgroup2": PurePosixPath(group)
        for controllers, group in re.findall(r"^\d+:([^:]*):(.*)$", _read(PROCESS / "cgroup"), re.MULTILINE)
        if not controllers or controller in controllers.split(",")
    }
    mounts = re.findall(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (\S+) \S+ (\S+)$", _read(PROCESS / "mountinfo"), re.MULTILINE)
    for root, place, kind, options in mounts:
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container's mount shows only the part of the hierarchy that is below `root`.
            below = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else PurePosixPath()
            yield from (Path(place, group) for group in (below, *below.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
