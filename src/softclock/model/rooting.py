"""How near to a clock a tree with branch lengths is, for a root on each of its branches."""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats
from softclock.model.tree import Tree


class Rootings(NamedTuple):
    """By node, for the best root on the branch above it. The branches of the root's two children count as one."""

    places: Floats  # how far above the node
    spreads: Floats  # the standard deviation of the root-to-tip distances about the clock
    heights: Floats  # their mean
    rates: Floats  # how much they grow with the tips' dates; 0 without those


def rootings(tree: Tree, lengths: Floats, counted: Bools, tip_ages: Floats | None = None) -> Rootings:
    """Least squares on the `counted` tips, in linear time. With `tip_ages` the clock has a slope."""
    trend = np.column_stack([np.ones(tree.n_tips), *([] if tip_ages is None else [tip_ages])]) * counted[:, None]
    basis, n_tips = np.linalg.qr(trend)[0], counted.sum()
    # Over the tips below each node: the sum of 1, and of the basis; those weighted by the distance; its square.
    below = np.zeros((tree.n_nodes, 1 + basis.shape[1]))
    below[: tree.n_tips] = np.column_stack([counted, basis])
    reach, squares = np.zeros(below.shape), np.zeros(tree.n_nodes)
    for node in tree.upward:
        parent, length = tree.parent[node], lengths[node]
        below[parent] += below[node]
        reach[parent] += reach[node] + length * below[node]
        squares[parent] += squares[node] + length * (2 * reach[node, 0] + length * below[node, 0])
    # A step up from a node lengthens the paths below it, and shortens the rest.
    signs, whole_reach, whole_squares = 2 * below - below[tree.root], reach.copy(), squares.copy()
    signed = np.zeros(tree.n_nodes)
    for node in reversed(tree.upward):
        parent, length = tree.parent[node], lengths[node]
        whole_reach[node] = whole_reach[parent] - length * signs[node]
        signed[node] = 2 * reach[node, 0] - whole_reach[node, 0]
        whole_squares[node] = whole_squares[parent] - length * (2 * signed[node] + length * n_tips)
    room, sisters = lengths.copy(), tree.children[tree.root]
    room[sisters] = lengths[sisters].sum()
    constant = whole_squares - (whole_reach[:, 1:] ** 2).sum(axis=1)
    slope = signed - (whole_reach[:, 1:] * signs[:, 1:]).sum(axis=1)
    curvature = n_tips - (signs[:, 1:] ** 2).sum(axis=1)
    places = np.divide(-slope, curvature, out=lengths.copy(), where=curvature > 1e-9).clip(0, room)
    spreads = np.sqrt((constant + places * (2 * slope + places * curvature)).clip(0) / n_tips)
    sums, rates = whole_reach + places[:, None] * signs, np.zeros(tree.n_nodes)
    if tip_ages is not None:
        centred = (tip_ages - tip_ages[counted].mean()) * counted
        rates = -sums[:, 1:] @ (centred @ basis) / (centred @ centred)
    return Rootings(places, spreads, sums[:, 0] / n_tips, rates)
