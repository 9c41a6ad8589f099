"""A tree with substitutions on its branches, and the edits that prepare it for dating."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Bools, Floats, Ints
from softclock.model.tree import Tree
from softclock.penalized.starts import mean_path_lengths

Keys = NDArray[np.uint64]


def _clade_keys(*trees: Tree) -> Iterator[Keys]:
    """For trees of the same tips. Each tip gets a random number, and those combined name a clade in any of them."""
    numbers = np.random.default_rng(0).integers(2**63, size=trees[0].n_tips).tolist()
    keys = dict(zip(trees[0].names, numbers, strict=True))
    for tree in trees:
        running = np.bitwise_xor.accumulate(np.array([0, *(keys[name] for name in tree.names)], dtype=np.uint64))
        yield np.asarray(running[tree.tip_range[:, 0]] ^ running[tree.tip_range[:, 1]])


def _places(wanted: Keys, available: Keys) -> Ints:
    order = np.argsort(available)
    found = order[np.searchsorted(available[order], wanted).clip(max=len(order) - 1)]
    return np.where(available[found] == wanted, found, -1)


def matching_nodes(tree: Tree, other: Tree) -> Ints:
    """For each node of `tree`, the one in `other` with the same tips, or -1. Both trees have the same tips."""
    return np.arange(tree.n_nodes) if other is tree else _places(*_clade_keys(tree, other))


@dataclass(frozen=True, eq=False)
class Phylogram:
    """Each edit also gives every old node's new index, or -1."""

    tree: Tree
    counts: Floats  # node x locus; 0 for the root

    def restricted(self, tips: Ints) -> tuple["Phylogram", Ints]:
        """To these tips. Branches join up across nodes that are left with one child."""
        tree, old = self.tree.restricted(tips.tolist())
        new = np.full(self.tree.n_nodes, -1)
        new[old] = np.arange(tree.n_nodes)
        counts, parent, kept = self.counts[old], self.tree.parent, new >= 0
        counts[tree.root] = 0
        for node in np.flatnonzero(old[tree.parent] != parent[old]).tolist():
            piece = parent[old[node]]
            while node != tree.root and not kept[piece]:
                counts[node] += self.counts[piece]
                piece = parent[piece]
        return Phylogram(tree, counts), new

    def collapsed(self, short: Bools) -> tuple["Phylogram", Ints]:
        """Without these internal branches; the node below each merges into its parent."""
        merged, parent = np.arange(self.tree.n_nodes), self.tree.parent
        for node in np.flatnonzero(short).tolist():
            merged[node] = merged[parent[node]]
        new = (np.cumsum(~short) - 1)[merged]
        parents = np.where(parent < 0, -1, new[parent])[~short]
        return Phylogram(Tree(parents, self.tree.names), self.counts[~short]), new

    def rerooted(self, tree: Tree, tip: int, share: float | None) -> tuple["Phylogram", Ints]:
        """As `tree`, the same tree with a root of two children.

        The side with `tip` gets `share` of the root's branch; by default, what balances the mean paths to the tips.
        """
        after, before = _clade_keys(tree, self.tree)
        whole = after[tree.root]
        splits, branch = np.unique(np.minimum(before, before ^ whole), return_inverse=True)
        totals = np.zeros((len(splits), self.counts.shape[1]))
        np.add.at(totals, branch, self.counts)
        counts = totals[_places(np.minimum(after, after ^ whole), splits)]
        first, second = tree.children[tree.root][:: 1 if tip < tree.tip_range[tree.children[tree.root][0], 1] else -1]
        if share is None:
            heights = mean_path_lengths(tree, counts.sum(axis=1))
            share = np.clip(0.5 + (heights[second] - heights[first]) / (2 * counts[first].sum() or 1), 0.1, 0.9)
        counts[first] *= share
        counts[second] *= 1 - share
        return Phylogram(tree, counts), _places(before, after)
