"""What the ages must obey, whatever their density."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.model.tree import Tree


@dataclass(frozen=True, eq=False)
class Constraints:
    tip_ages: Floats | None = None  # None unless tips are dated
    braces: tuple[tuple[int, ...], ...] = ()  # ascending nodes that share an age

    def validate(self, tree: Tree) -> None:
        braced = [node for group in self.braces for node in group]
        if len(set(braced)) < len(braced) or not all(node in tree.internal for node in braced):
            raise ValueError("a braced node must be internal, and in one group only")
        if self.tip_ages is not None and not (self.tip_ages.shape == (tree.n_tips,) and self.tip_ages.min() >= 0):
            raise ValueError("dated tips need an age of 0 or more each")


@dataclass(frozen=True, eq=False)
class FreeAges:
    """The ages that the constraints leave to be estimated. Each is that of a group of nodes; the root's comes first."""

    groups: list[tuple[int, ...]]
    group_of: Ints  # for each node; -1 for tips
    leaders: Ints  # the first node of each group
    parents: dict[int, set[int]]  # for each group, those that lie just above it
    order: list[int]  # of the groups, parents first
    floors: Floats  # for each node, the age of the oldest tip that it may not be younger than

    @classmethod
    def of(cls, tree: Tree, constraints: Constraints) -> "FreeAges":
        braced = {node for group in constraints.braces for node in group}
        groups = sorted([*constraints.braces, *((node,) for node in tree.internal if node not in braced)])
        group_of, floors = np.full(tree.n_nodes, -1), np.zeros(tree.n_nodes)
        for index, group in enumerate(groups):
            group_of[list(group)] = index
        above = group_of[tree.parent].tolist()
        parents = {index: {above[node] for node in group if node != tree.root} for index, group in enumerate(groups)}
        order = list(TopologicalSorter(parents).static_order())
        if constraints.tip_ages is not None:
            floors[: tree.n_tips] = constraints.tip_ages
            for nodes in (list(groups[index]) for index in reversed(order)):
                floors[nodes] = floors[tree.child_pairs[nodes]].max()
        return cls(groups, group_of, np.array([group[0] for group in groups]), parents, order, floors)

    def bounds(self, limits: dict[int, tuple[float, float]]) -> tuple[Floats, Floats]:
        """Of each free age, from these on some nodes. A minimum also holds for all above it."""
        low, high = self.floors[self.leaders], np.full(len(self.order), np.inf)
        for node, (minimum, maximum) in limits.items():
            index = self.group_of[node]
            low[index], high[index] = max(low[index], minimum), min(high[index], maximum)
        for index in reversed(self.order):
            for parent in self.parents[index]:
                low[parent] = max(low[parent], low[index])
        return low, high

    def nearest_parents(self, ages: Floats) -> Ints:
        """For each free age the youngest just above it, given every node's; -1 for the root."""
        own = ages[self.leaders]
        return np.array([min(above, key=own.__getitem__, default=-1) for above in self.parents.values()])
