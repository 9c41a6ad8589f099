"""The exact distances that PAML's infinitesites program reads: FixedDsClock1.txt and FixedDsClock23.txt."""

import logging
import re
from itertools import islice
from pathlib import Path

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.bv import branch_lengths_of
from softclock.formats.findings import Species
from softclock.formats.newick import iterate_trees
from softclock.formats.text import NUMBER, excerpt, read_text
from softclock.model.loci import LocusTree
from softclock.model.tree import Tree

log = logging.getLogger("softclock")


def read_fixed_heights(path: Path, tree: Tree, n_loci: int) -> tuple[Floats, Floats]:
    """FixedDsClock1.txt: every node's height in locus 1 (0 for tips), and the root's height in each locus."""
    numbers, end = _leading_numbers(path)
    wanted = tree.n_tips + n_loci - 1
    if len(numbers) < wanted or numbers[0] != tree.n_tips:
        raise InputError(
            f"{path}: give the number of species ({tree.n_tips}), the {tree.n_tips - 1} node heights of locus 1, root "
            f"first, and the root's height in {n_loci - 1} more loci; found {len(numbers)} of these {wanted} numbers"
            + end
        )
    if len(numbers) > wanted:
        hint = "After locus 1, a locus has only its root's height."
        log.warning("%s: ndata = %d uses %d of its %d numbers. %s", path, n_loci, wanted, len(numbers), hint)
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


def _leading_numbers(path: Path) -> tuple[list[float], str]:
    """Those between any title and any closing note, and for a message, what ended them."""
    numbers: list[float] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        text = re.split(r"[*#]|//", line)[0]
        words = re.sub(r"[,;]" if "." in text else r",(?!\d)|;", " ", text).split()  # 0,5 may be one number
        if all(re.fullmatch(NUMBER, word) for word in words):
            numbers.extend(map(float, words))
        elif numbers:
            return numbers, f" before line {number}, `{excerpt(line.strip())}`, which is not numbers such as 0.25"
    return numbers, ""


def read_fixed_lengths(path: Path, tree: Tree, n_loci: int) -> list[Floats]:
    """FixedDsClock23.txt: each locus's branch lengths, matched by clade and numbered as in `LocusTree.of(tree)`."""
    species, locus = Species(tree.names), LocusTree.of(tree)
    loci = []
    for newick in islice(iterate_trees(read_text(path), path), n_loci):
        place = newick.place(0)
        loci.append(branch_lengths_of(newick, species, locus, place))
        if loci[-1].min() <= 0:
            raise InputError(f"{place}: a branch has no length, and so no rate; give positive lengths")
    if len(loci) < n_loci:
        raise InputError(f"{path}: ndata = {n_loci} but the file has {len(loci)} trees; give one for each locus")
    return loci
