"""Time trees to simulate on."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.model.tree import Tree

SHAPES = ("random", "ladder", "balanced")


def shaped_tree(shape: str, n_tips: int, rng: np.random.Generator) -> tuple[Tree, Floats]:
    """A tree and the ages of all its nodes; the root's is 1.

    A random tree has uniform ages and equally likely histories, as under the prior `BDparas = 1 1 0`.
    """
    children: list[list[int]] = [[]]
    ages = [0.0]
    pending = [(0, np.append(np.sort(rng.random(n_tips - 2)), 1.0))]  # a node, and its clade's ages under "random"
    while pending:
        node, clade = pending.pop()
        size = len(clade) + 1
        if size == 1:
            continue
        if shape == "random":
            ages[node], n_left, younger = clade[-1], int(rng.integers(1, size)), rng.permutation(clade[:-1])
        elif shape == "ladder":
            ages[node], n_left, younger = (size - 1) / (n_tips - 1), size - 1, clade[:-1]
        else:
            ages[node], n_left, younger = math.log(size) / math.log(n_tips), (size + 1) // 2, clade[:-1]
        for part in (younger[: n_left - 1], younger[n_left - 1 :]):
            children[node].append(len(children))
            pending.append((len(children), np.sort(part) if shape == "random" else part))
            children.append([])
            ages.append(0.0)
    tree, old = Tree.from_children(children, [""] * len(children), 0)
    names = tuple(f"sp{tip:0{len(str(n_tips))}}" for tip in range(1, n_tips + 1))
    return Tree(tree.parent, names), np.array(ages)[old]
