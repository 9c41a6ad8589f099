"""A curvature whose size and costs are linear in the branches: entries for near pairs, and a low rank for the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import splu

from softclock.arrays import Bools, Floats, Ints
from softclock.errors import AnalysisError
from softclock.likelihood.curvature import ENTRY, DenseCurvature, Packed, unit_scale
from softclock.likelihood.lanczos import krylov_projection

FAR_RANK, FAR_PRODUCTS = 6, 10
CORE = 32  # branches that share a window
# These four are shares of the diagonal.
NEGLIGIBLE_ENTRY, NEGLIGIBLE_FACTOR = 0.003, 0.01
ROUNDING_RIDGE, FIRST_RIDGE = 1e-6, 1e-3
UPWARD_PRODUCTS, MOST_UPWARD, MOST_RIDGES = 40, 4, 200


@dataclass(frozen=True, eq=False)
class SparseCurvature:
    """near + factors' . signs . factors. Branches are numbered in preorder, and the parameters' rows are full."""

    near: csr_array  # with sorted columns, and every entry of the diagonal
    factors: NDArray[np.floating[Any]]  # rank x size
    signs: Floats
    n_branches: int

    @classmethod
    def of(cls, first: Ints, second: Ints, values: Floats, n_branches: int) -> "SparseCurvature":
        """From one of the two entries of each pair."""
        off = first != second
        places = np.append(first, second[off]), np.append(second, first[off])
        near = csr_array((np.append(values, values[off]), places))
        return cls(near, np.zeros((0, near.shape[0])), np.zeros(0), n_branches)

    def thinned(self, scale: Floats) -> "SparseCurvature":
        """Without the branches' smallest entries, which are about half and would only slow the sampler."""
        rows, columns, values = self._rows, self.near.indices, self.near.data
        kept = (abs(values) > NEGLIGIBLE_ENTRY * scale[rows] * scale[columns]) | (rows == columns)
        kept |= np.maximum(rows, columns) >= self.n_branches
        kept &= rows >= columns
        return replace(self, near=self.of(rows[kept], columns[kept], values[kept], self.n_branches).near)

    def with_far_part(self, times: Callable[[Floats], Floats], direction: Floats, scale: Floats) -> "SparseCurvature":
        """Completed from products with the whole matrix, which it then all but matches in that `direction`.

        `scale` is about the inverse of each coordinate's standard deviation.
        """
        is_branch = np.arange(len(scale)) < self.n_branches

        def far_times(vector: Floats) -> Floats:
            return is_branch * (times(vector / scale) - self.times(vector / scale)) / scale

        basis, far = krylov_projection(far_times, is_branch * direction * scale, FAR_PRODUCTS)
        values, vectors = np.linalg.eigh(far)
        largest = np.argsort(-abs(values))[: FAR_RANK - 2]
        # The basis starts with the direction and its product.
        kept = np.linalg.qr(np.hstack([np.eye(len(far))[:, :2], vectors[:, largest]]))[0]
        values, vectors = np.linalg.eigh(kept.T @ far @ kept)
        matters = abs(values) > NEGLIGIBLE_FACTOR * abs(values).max()
        return self._plus_directions(values[matters], (kept @ vectors[:, matters]).T @ basis * scale)

    def times(self, vector: Floats) -> Floats:
        return self.near @ vector + (self.signs * (self.factors @ vector)) @ self.factors

    def diagonal(self) -> Floats:
        return self.near.diagonal() + self.signs @ self.factors.astype(float) ** 2

    def add_to_diagonal(self, values: Floats) -> None:
        self.near.data[self._rows == self.near.indices] += values

    def row(self, index: int) -> tuple[Ints, Floats]:
        own = slice(*self.near.indptr[index : index + 2])
        return self.near.indices[own], self.near.data[own]

    def block(self, members: Ints) -> Floats:
        factors = self.factors[:, members]
        return self.near[members][:, members].toarray() + factors.T * self.signs @ factors

    def scaled(self, scale: Floats, dtype: DTypeLike = float) -> "SparseCurvature":
        near = self._with_values((self.near.data * (scale[self._rows] * scale[self.near.indices])).astype(dtype))
        return replace(self, near=near, factors=(self.factors * scale).astype(dtype))

    def variances(self, precision: float) -> Floats:
        """Given all that lies outside each one's window."""
        found = [
            DenseCurvature(self.block(members)).variances(precision)[members.searchsorted(core)]
            for core, members in self._windows()
        ]
        return np.concatenate(found)

    def turned_over(self) -> "SparseCurvature":
        return self._turned_in_windows()._turned_overall()

    def concave(self) -> "SparseCurvature":
        """What turning over leaves is held down by a ridge, which grows only where it is needed."""
        turned = self.turned_over()
        scale = unit_scale(turned)
        unit, ridge = turned.scaled(1 / scale), np.zeros(len(scale))
        unit.add_to_diagonal(np.full(len(scale), -ROUNDING_RIDGE))
        for _ in range(MOST_RIDGES):
            if not (rising := unit._rising()).any():
                return unit.scaled(scale, np.float32)
            more = rising * (ridge + FIRST_RIDGE)
            unit.add_to_diagonal(-more)
            ridge += more
        raise AnalysisError("the likelihood's curvature cannot be computed; check the alignment and the tree")

    def packed(self) -> Packed:
        entries = np.empty(len(self.near.data), ENTRY)
        entries["column"], entries["value"] = self.near.indices, self.near.data
        factors = self.factors[np.argsort(-self.signs, kind="stable")].astype(np.float32)
        return Packed(factors, int(np.sum(self.signs > 0)), entries, self.near.indptr.astype(np.int64))

    @cached_property
    def _rows(self) -> Ints:
        """Of each entry."""
        return np.repeat(np.arange(self.near.shape[0]), np.diff(self.near.indptr))

    def _with_values(self, values: Floats) -> csr_array:
        """SciPy's own arithmetic would drop the entries that are 0."""
        return csr_array((values, self.near.indices, self.near.indptr), self.near.shape)

    def _plus_directions(self, values: Floats, vectors: Floats) -> "SparseCurvature":
        factors = np.vstack([self.factors, np.sqrt(abs(values))[:, None] * vectors])
        return replace(self, factors=factors, signs=np.append(self.signs, np.sign(values)))

    def _windows(self) -> Iterator[tuple[Ints, Ints]]:
        """Runs of branches, each with all the branches that are near any of it; and last the parameters."""
        for start in range(0, self.n_branches, CORE):
            end = min(start + CORE, self.n_branches)
            members = np.unique(self.near.indices[self.near.indptr[start] : self.near.indptr[end]])
            yield np.arange(start, end), members[members < self.n_branches]
        if len(parameters := np.arange(self.n_branches, self.near.shape[0])):
            yield parameters, parameters

    def _turned_in_windows(self) -> "SparseCurvature":
        """Most directions that curve upwards involve a few neighbours. Each row is mended as in its own window."""
        changes, rows, columns = np.zeros(len(self.near.data)), self._rows, self.near.indices
        for core, members in self._windows():
            own = np.arange(self.near.indptr[core[0]], self.near.indptr[core[-1] + 1])
            own = own[(members[0] <= columns[own]) & (columns[own] <= members[-1])]
            block = self.block(members)
            change = DenseCurvature(block).turned_over().matrix - block
            changes[own] = change[members.searchsorted(rows[own]), members.searchsorted(columns[own])]
        mirrored = self._with_values(changes).T.tocsr().data
        return replace(self, near=self._with_values(self.near.data + (changes + mirrored) / 2))

    def _turned_overall(self) -> "SparseCurvature":
        """The others are spread over the tree, as when all lengths go with a parameter."""
        scale = unit_scale(self)
        start = np.where(np.arange(len(scale)) < self.n_branches, self.n_branches**-0.5, 1)
        basis, projected = krylov_projection(self.scaled(1 / scale).times, start, UPWARD_PRODUCTS)
        values, vectors = np.linalg.eigh(projected)
        upward = np.flatnonzero(values > NEGLIGIBLE_FACTOR)[-MOST_UPWARD:]
        return self._plus_directions(-2 * values[upward], vectors[:, upward].T @ basis * scale)

    def _rising(self) -> Bools:
        """Roughly where it curves upwards; nowhere only if it is negative definite."""
        size = self.near.shape[0]
        # Without pivoting this is L D L', and D has the signs of the eigenvalues. On a tree there is little fill.
        solver = splu(-self.near.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        failed = ~(solver.U.diagonal()[solver.perm_c] > 0) | (solver.perm_c != solver.perm_r)
        if failed.any():
            local = failed & (np.arange(size) < self.n_branches)
            return np.bincount(self.near.indices[(local if local.any() else failed)[self._rows]], minlength=size) > 0
        # The whole is then definite if no factor, measured against the sparse part, outweighs it.
        values, vectors = np.linalg.eigh(self.factors @ solver.solve(self.factors.T))
        root = vectors * np.sqrt(values.clip(0))
        return np.full(size, not (np.linalg.eigvalsh(root.T * self.signs @ root) < 1).all())
