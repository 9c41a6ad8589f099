"""A rooted tree as arrays, numbered as MCMCtree numbers it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softclock.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Tree:
    """Tips are 0..s-1 in Newick order. Internal nodes follow in preorder, so the root is s.

    Node v is MCMCtree's node v + 1. A clade's tips, and its internal nodes, are consecutive.
    """

    parent: Ints  # -1 for the root
    names: tuple[str, ...]  # of the tips

    @classmethod
    def from_children(cls, children: Sequence[Sequence[int]], names: Sequence[str], root: int) -> tuple["Tree", Ints]:
        """Renumber the nodes that hang from `root`; also gives each new node's old index."""
        tips: list[tuple[int, int]] = []
        internal: list[tuple[int, int]] = []
        stack = [(root, -1)]
        while stack:
            node, rank_of_parent = stack.pop()
            if len(children[node]):
                stack.extend((child, len(internal)) for child in reversed(children[node]))
                internal.append((node, rank_of_parent))
            else:
                tips.append((node, rank_of_parent))
        old, ranks = np.array(tips + internal, dtype=np.int64).T
        parent = np.where(ranks < 0, -1, ranks + len(tips))
        return cls(parent, tuple(names[node] for node, _ in tips)), old.copy()

    @property
    def n_tips(self) -> int:
        return len(self.names)

    @property
    def n_nodes(self) -> int:
        return len(self.parent)

    @property
    def root(self) -> int:
        return self.n_tips

    @property
    def internal(self) -> range:
        """Parents before children; reversed, children before parents."""
        return range(self.n_tips, self.n_nodes)

    @cached_property
    def upward(self) -> list[int]:
        """Every node but the root, children before parents."""
        return [*range(self.n_tips), *range(self.n_nodes - 1, self.root, -1)]

    @cached_property
    def tip_range(self) -> Ints:
        """For each node, its first tip and one past its last."""
        first = [*range(self.n_tips), *[self.n_tips] * len(self.internal)]
        end = [*range(1, self.n_tips + 1), *[0] * len(self.internal)]
        parent = self.parent.tolist()
        for node in self.upward:
            first[parent[node]] = min(first[parent[node]], first[node])
            end[parent[node]] = max(end[parent[node]], end[node])
        return np.column_stack([first, end])

    @cached_property
    def children(self) -> list[list[int]]:
        """In Newick order."""
        children: list[list[int]] = [[] for _ in range(self.n_nodes)]
        parent = self.parent.tolist()
        for node in np.argsort(self.tip_range[:, 0], kind="stable").tolist():
            if node != self.root:
                children[parent[node]].append(node)
        return children

    @cached_property
    def child_pairs(self) -> Ints:
        """The two children of each node of a binary tree; -1 for tips."""
        return np.array([pair or [-1, -1] for pair in self.children], dtype=np.int64)

    @cached_property
    def preorder(self) -> Ints:
        """All nodes, tips included, as Newick opens them."""
        nodes = np.arange(self.n_nodes)
        return np.lexsort((nodes, nodes < self.n_tips, self.tip_range[:, 0]))

    def tips_of(self, node: int) -> tuple[str, ...]:
        first, end = self.tip_range[node]
        return self.names[first:end]

    def mrca(self, tips: Iterable[int]) -> int:
        tips = list(tips)
        node, last = min(tips), max(tips)
        while self.tip_range[node, 1] <= last:
            node = int(self.parent[node])
        return node

    def describe(self, node: int) -> str:
        """A short name that finds the node: a tip, or two tips whose common ancestor it is."""
        first, end = self.tip_range[node]
        return self.names[node] if node < self.n_tips else f"({self.names[first]}, {self.names[end - 1]})"

    def durations(self, ages: Floats) -> Floats:
        """The time that each node's branch lasts, along the last axis; 0 for the root."""
        durations = ages[..., self.parent] - ages
        durations[..., self.root] = 0
        return durations

    def flanking_ages(self, tip_ages: Floats) -> Floats:
        """For each node, the older of the two tips that flank it in the Newick text; 0 for tips."""
        split = self.tip_range[self.child_pairs[self.root :, 1], 0]
        return np.concatenate([np.zeros(self.n_tips), np.maximum(tip_ages[split - 1], tip_ages[split])])

    def restricted(self, tips: Iterable[int]) -> tuple["Tree", Ints]:
        """The tree of two or more of the tips, without single-child nodes, and each of its nodes' index here."""
        stand_in = [-1] * self.n_nodes
        for tip in tips:
            stand_in[tip] = int(tip)
        children: list[list[int]] = [[] for _ in range(self.n_nodes)]
        for node in reversed(self.internal):
            kept = [stand_in[child] for child in self.children[node] if stand_in[child] >= 0]
            if len(kept) > 1:
                stand_in[node], children[node] = node, kept
            elif kept:
                stand_in[node] = kept[0]
        return Tree.from_children(children, self.names, stand_in[self.root])
