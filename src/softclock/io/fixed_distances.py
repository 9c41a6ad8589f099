"""The exact distances that PAML's infinitesites program reads: FixedDsClock1.txt and FixedDsClock23.txt."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.io.bv import branch_lengths_of
from softclock.io.findings import Species
from softclock.io.newick import iterate_trees
from softclock.io.text import NUMBER, read_text
from softclock.model.loci import LocusTree
from softclock.model.tree import Tree


def read_fixed_heights(path: Path, tree: Tree, n_loci: int) -> tuple[Floats, Floats]:
    """FixedDsClock1.txt: every node's height in locus 1 (0 for tips), and the root's height in each locus."""
    numbers: list[float] = []
    for line in read_text(path).split("\n"):
        words = re.split(r"[*#]|//", line)[0].replace(", ", " ").split()
        if all(re.fullmatch(NUMBER, word) for word in words):
            numbers.extend(map(float, words))
        elif numbers:
            break
    wanted = tree.n_tips + n_loci - 1
    if len(numbers) < wanted or numbers[0] != tree.n_tips:
        raise InputError(
            f"{path}: give the number of species ({tree.n_tips}), the {tree.n_tips - 1} node heights of locus 1, root "
            f"first, and the root's height in {n_loci - 1} more loci; found {len(numbers)} of these {wanted} numbers"
        )
    heights = np.array([0.0] * tree.n_tips + numbers[1 : tree.n_tips])
    roots = np.array([numbers[1], *numbers[tree.n_tips : wanted]])
    if not (np.isfinite(numbers[:wanted]).all() and roots.min() > 0):
        raise InputError(f"{path}: a root's height is not a positive number; correct it")
    for node in tree.upward:
        if heights[node] >= heights[parent := int(tree.parent[node])]:
            raise InputError(
                f"{path}: {tree.describe(parent)} is no higher than its child {tree.describe(node)}; "
                "list the heights in the order in which the tree opens its brackets"
            )
    return heights, roots


def read_fixed_lengths(path: Path, tree: Tree, n_loci: int) -> list[Floats]:
    """FixedDsClock23.txt: each locus's branch lengths, matched by clade and numbered as in `LocusTree.of(tree)`."""
    species, locus = Species(tree.names), LocusTree.of(tree)
    loci = []
    for newick in islice(iterate_trees(read_text(path), path), n_loci):
        place = f"{path}:{newick.lines[0]}"
        loci.append(branch_lengths_of(newick, species, locus, place))
        if loci[-1].min() <= 0:
            raise InputError(f"{place}: a branch has no length, and so no rate; give positive lengths")
    if len(loci) < n_loci:
        raise InputError(f"{path}: ndata = {n_loci} but the file has {len(loci)} trees; give one for each locus")
    return loci
