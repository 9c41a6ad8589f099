"""Loops over vectors for the kernels, which may allocate nothing."""

from typing import Any

from numpy.typing import NDArray

from softclock.arrays import Floats
from softclock.jit import inline_kernel, vector_kernel


@vector_kernel
def dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """In the precision of the second."""
    total = second.dtype.type(0)
    for index in range(first.size):
        total += first[index] * second[index]
    return total


@vector_kernel
def add_multiple(total: Floats, vector: NDArray[Any], factor: float) -> None:
    for index in range(vector.size):
        total[index] += vector[index] * factor


@inline_kernel
def copy_range(source: Any, target: Any, start: int, stop: int) -> None:
    for index in range(start, stop):
        target[index] = source[index]
