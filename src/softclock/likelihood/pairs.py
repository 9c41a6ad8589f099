"""The pairs of branches that lie near enough for their mixed derivative to be computed.

A step from one branch to the next counts in full only at sites that have data on the third branch of their node. At
the others just the sum of the two lengths matters, so with missing data a branch has partners further away.
"""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.likelihood.layout import SYMBOLS, Skeleton
from softclock.model.loci import Alignment

MOST_CARRIED = 100  # past one node, whatever is missing; this keeps the cost linear


class Below(NamedTuple):
    """For each node of a skeleton, itself and its near descendants, the nearest first."""

    nodes: Ints
    starts: Ints  # of each node's list, and then the last one's end
    n_carried: Ints  # how many of its list are near a branch beyond its top


class Pairs(NamedTuple):
    """Node by node: what its left child carries by what its right child does, and then itself by its own list.

    Last come the root's children, each by the one before it. Every pair occurs once at most.
    """

    below: Below
    first: Ints
    second: Ints
    near: Bools  # within reach; the others are computed only because that is simpler

    @classmethod
    def within(cls, reach: float, skeleton: Skeleton, alignment: Alignment) -> "Pairs":
        children = skeleton.nodes[["left", "right"]].tolist()
        inside, outside = _patterns_with_data(skeleton, alignment)
        lists, distances = [np.zeros(0, np.int64)], [np.zeros(0)]
        n_carried, found = np.zeros(len(children), np.int64), []

        def carry(node: int, *steps: float) -> None:
            n_near = int(np.count_nonzero(distances[node] + min(steps) <= reach))
            n_carried[node] = n_near if reach == math.inf else min(n_near, MOST_CARRIED)

        def carried(node: int) -> tuple[Ints, Floats]:
            return lists[node][: n_carried[node]], distances[node][: n_carried[node]]

        def meet(one: int, two: int, step: float) -> None:
            (first, to_first), (second, to_second) = carried(one), carried(two)
            apart = (to_first[:, None] + to_second).ravel() + step
            found.append((first.repeat(len(second)), np.tile(second, len(first)), apart))

        for node, (left, right) in enumerate(children[1:], 1):
            members, apart = np.array([node]), np.zeros(1)
            if left != SYMBOLS:
                from_right, from_left, across = _steps(inside[left], inside[right], outside[node])
                carry(left, from_left, across)
                carry(right, from_right, across)
                meet(left, right, across)
                members = np.concatenate([members, carried(left)[0], carried(right)[0]])
                apart = np.concatenate([apart, carried(left)[1] + from_left, carried(right)[1] + from_right])
            order = apart.argsort(kind="stable")
            lists.append(members[order])
            distances.append(apart[order])
            found.append((np.full(len(order), node), lists[node], distances[node]))
        if (top := skeleton.top)[1] != SYMBOLS:
            steps = _steps(*(inside[node] for node in top))
            for turn in range(3):
                carry(top[turn], steps[turn - 1], steps[turn - 2])
            for turn in range(3):
                meet(top[turn], top[turn - 1], steps[turn - 2])
        first, second, apart = map(np.concatenate, zip(*found, strict=True))
        below = Below(np.concatenate(lists), np.cumsum([0, *map(len, lists)]), n_carried)
        return cls(below, first, second, apart <= reach)


def _steps(*sides: int) -> list[float]:
    """For each of a node's three sides, the distance between the other two."""
    on_all = (sides[0] & sides[1] & sides[2]).bit_count()
    shared = [(sides[turn - 1] & sides[turn - 2]).bit_count() for turn in range(3)]
    return [(on_all / count) ** 2 if count else math.inf for count in shared]


def _patterns_with_data(skeleton: Skeleton, alignment: Alignment) -> tuple[list[int], list[int]]:
    """Inside and outside each node's subtree, as sets of bits."""
    known = np.packbits(alignment.patterns != len(alignment.alphabet.symbols) - 1, axis=1)
    children = skeleton.nodes[["left", "right"]].tolist()
    inside, outside = [0] * len(children), [0] * len(children)
    for node, ((left, right), tip) in enumerate(zip(children, skeleton.tips, strict=True)):
        inside[node] = int.from_bytes(known[tip].tobytes()) if tip >= 0 else inside[left] | inside[right]
    for turn, node in enumerate(skeleton.top):
        outside[node] = inside[skeleton.top[turn - 1]] | inside[skeleton.top[turn - 2]]
    for node, (left, right) in reversed(list(enumerate(children))):
        outside[left], outside[right] = outside[node] | inside[right], outside[node] | inside[left]
    return inside, outside
