"""A symmetric matrix of second derivatives, over a locus's branches and then its parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from softclock.arrays import Floats, Ints, Records

ENTRY = np.dtype([("column", "u4"), ("value", "f4")])


class Packed(NamedTuple):
    """For the sampler's kernels."""

    rows: NDArray[np.float32]  # the matrix itself, or the factors of a sparse one's low-rank part
    n_rising: int = 0  # the first factors' squares are added, and the others' subtracted
    entries: Records = np.zeros(0, ENTRY)  # of the sparse part, row after row
    starts: Ints | None = None  # of those rows, and then the last one's end; None for a dense matrix

    @property
    def rank(self) -> int:
        return 0 if self.starts is None else len(self.rows)


class Curvature(Protocol):
    def times(self, vector: Floats) -> Floats: ...

    def diagonal(self) -> Floats: ...

    def add_to_diagonal(self, values: Floats) -> None:
        """In place."""

    def row(self, index: int) -> tuple[Ints, Floats]:
        """The columns whose entries may be large, in order, and about those entries."""

    def block(self, members: Ints) -> Floats:
        """Those rows and columns."""

    def scaled(self, scale: Floats, dtype: DTypeLike = float) -> "Curvature":
        """A copy, with its rows and its columns multiplied."""

    def variances(self, precision: float) -> Floats:
        """About the diagonal of the inverse of (precision - matrix)."""

    def turned_over(self) -> "Curvature":
        """With the directions that curve upwards turned over, though a little of that may be left."""

    def concave(self) -> "Curvature":
        """The same with none left, in single precision."""

    def packed(self) -> Packed: ...


@dataclass(frozen=True, eq=False)
class DenseCurvature:
    matrix: NDArray[np.floating[Any]]

    def times(self, vector: Floats) -> Floats:
        return np.einsum("ij,j->i", self.matrix, vector)  # unlike @, makes no float64 copy of the matrix

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().astype(float)

    def add_to_diagonal(self, values: Floats) -> None:
        self.matrix[np.diag_indices(len(values))] += values

    def row(self, index: int) -> tuple[Ints, Floats]:
        return np.arange(len(self.matrix)), self.matrix[index].astype(float)

    def block(self, members: Ints) -> Floats:
        return self.matrix[np.ix_(members, members)].astype(float)

    def scaled(self, scale: Floats, dtype: DTypeLike = float) -> "DenseCurvature":
        matrix = np.empty(self.matrix.shape, dtype)
        for row, factor in enumerate(scale):  # by rows, as a large tree has no room for a second copy
            matrix[row] = self.matrix[row] * (factor * scale)
        return DenseCurvature(matrix)

    def variances(self, precision: float) -> Floats:
        return np.linalg.inv(precision * np.eye(len(self.matrix)) - self.matrix).diagonal()

    def turned_over(self) -> "DenseCurvature":
        scale = unit_scale(self)
        values, vectors = np.linalg.eigh(self.matrix / np.outer(scale, scale))
        return DenseCurvature((vectors * -abs(values)) @ vectors.T * np.outer(scale, scale))

    def concave(self) -> "DenseCurvature":
        return DenseCurvature(self.turned_over().matrix.astype(np.float32))

    def packed(self) -> Packed:
        return Packed(self.matrix.astype(np.float32, copy=False))


def unit_scale(curvature: Curvature) -> Floats:
    """Divided by this on both sides, it has a diagonal of about 1 in size, except where that is all but 0."""
    return np.sqrt(abs(curvature.diagonal()) + 1e-3)
