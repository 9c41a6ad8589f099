"""Kernels that choose among the clocks, or the priors on ages, as they run. So one compiled sampler serves them all."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from softclock.jit import inline_kernel

Kernel = Callable[..., float]


def dispatcher(table: Sequence[type], name: str) -> Kernel:
    """A kernel that takes a class's index in the table, and hands the other arguments to its kernel of this name."""
    chosen: Kernel = _absent
    for index, owner in enumerate(table):
        if hasattr(owner, name):
            chosen = _branch(f"{owner.__name__}_{name}", index, getattr(owner, name), chosen)
    return chosen


def _branch(name: str, index: int, own: Kernel, otherwise: Kernel) -> Kernel:
    def branch(wanted: int, *arguments: Any) -> float:
        return own(*arguments) if wanted == index else otherwise(wanted, *arguments)

    branch.__name__ = branch.__qualname__ = name  # the cache and the linker tell kernels apart by name
    return inline_kernel(branch)


@inline_kernel
def _absent(wanted: int, *arguments: Any) -> float:
    return math.nan
