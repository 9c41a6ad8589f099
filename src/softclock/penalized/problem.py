"""What penalized likelihood dates, and by which method (Sanderson 2002)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.tree import Tree

MOST_CONFLICTS = 50


class Method(IntEnum):
    PL = 0
    LF = 1
    NPRS = 2


@dataclass(frozen=True)
class Estimator:
    method: Method = Method.PL
    logarithmic: bool = False  # the penalty is on log rates
    smoothing: float = 1.0  # matters only to PL
    neighbours: bool = False  # the roughness is the variance of the branches that meet at each node, as at the root

    @property
    def prefers_old_trees(self) -> bool:
        """Older trees have slower rates, whose differences the additive penalty finds smaller."""
        return self.method != Method.LF and not self.logarithmic

    @property
    def name(self) -> str:
        return ("penalized likelihood", "the Langley-Fitch clock", "nonparametric rate smoothing")[self.method]

    @property
    def penalty(self) -> str:
        return "log" if self.logarithmic else "additive"

    def __str__(self) -> str:
        penalty = "" if self.method == Method.LF else f", {self.penalty}{' neighbour' * self.neighbours} penalty"
        return self.name + penalty + (f", smoothing {self.smoothing:g}" if self.method == Method.PL else "")


CLOCK = Estimator(Method.LF)


@dataclass(frozen=True)
class Settings:
    estimator: Estimator
    cross_validate: bool = False  # under PL, the best value then replaces the estimator's smoothing
    grid: tuple[float, ...] | None = None
    refine: bool = True
    most_tips: int | None = None
    starts: int | None = None
    seed: int = 1
    resamples: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    tree: Tree
    counts: Floats  # node x locus: substitutions on the branch above; NaN for the root and where a locus has no data
    sites: Floats  # of each locus
    lower: Floats  # each node's minimum age, 0 where it has none
    upper: Floats  # infinite where it has none; equal to `lower` for a fixed age, which tips usually have
    clade_names: dict[int, str] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)  # of clades in the tree file, such as support values
    shape: float = math.inf  # of gamma rates among sites; if finite, counts are negative binomial
    unscored: tuple[int, ...] = ()  # tips whose counts were not measured, and so cannot test a prediction

    @property
    def n_loci(self) -> int:
        return len(self.sites)

    @property
    def fixed(self) -> Bools:
        return np.asarray(self.lower == self.upper)

    @property
    def anchored(self) -> bool:
        """Whether a fixed age sets the time scale."""
        return bool((self.lower[self.fixed] > 0).any())

    @cached_property
    def floor(self) -> Floats:
        """The greatest minimum age among each node's descendants."""
        floor = np.zeros(self.tree.n_nodes)
        _pass_up_minima(self.tree.parent, self.tree.root, self.lower, floor)
        return floor

    def describe(self, node: int) -> str:
        place = self.tree.describe(node)
        if node == self.tree.root:
            return f"the root ({self.clade_names[node]})" if node in self.clade_names else "the root"
        return f"{self.clade_names[node]} {place}" if node in self.clade_names else place

    def faults(self) -> Iterator[tuple[int, str]]:
        """Why the calibrations cannot date the tree, each with the node at fault, or -1."""
        for node in np.flatnonzero(self.lower > self.upper).tolist():
            bounds = f"the minimum {self.lower[node]:g} above its maximum {self.upper[node]:g}"
            yield node, f"{self.describe(node)} has {bounds}; swap or correct them"
        yield from self._conflicts()
        if not self.anchored and not (np.isfinite(self.upper) & (self.upper > 0)).any():
            what = "minimum ages alone let the tree grow without end" if self.lower.any() else "there is no calibration"
            yield -1, f"{what}; fix an age, or give a node a maximum"

    def _conflicts(self) -> Iterator[tuple[int, str]]:
        tree = self.tree
        for node in (tree.root + np.flatnonzero((self.floor >= self.upper)[tree.root :]))[:MOST_CONFLICTS].tolist():
            # A clade follows its root in preorder, so the first match lies inside it.
            later = tree.preorder[np.flatnonzero(tree.preorder == node)[0] + 1 :]
            below = int(later[np.argmax(self.lower[later] == self.floor[node])])
            older = f"the {'age' if self.fixed[below] else 'minimum'} {self.lower[below]:g} of {self.describe(below)}"
            younger = f"the {'age' if self.fixed[node] else 'maximum'} {self.upper[node]:g}"
            cure = "correct or drop one of the two"
            yield node, f"{older} leaves no time below {younger} of its ancestor {self.describe(node)}; {cure}"


@bare_kernel
def _pass_up_minima(parent: Ints, root: int, lower: Floats, floor: Floats) -> None:
    for rank in range(parent.size - 1):
        node = upward(rank, root, parent.size)
        floor[parent[node]] = max(floor[parent[node]], floor[node], lower[node])


@inline_kernel
def upward(rank: int, root: int, n_nodes: int) -> int:
    """The nodes in an order with children before parents."""
    return rank if rank < root else n_nodes - 1 - rank + root
