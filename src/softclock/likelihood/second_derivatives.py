"""The likelihood's second derivatives by all pairs of branch lengths, in one pass.

A node's message is differentiated by every branch below it. Two branches meet at their common ancestor, where the
mixed derivative is an inner product of those two derivatives, weighted by the ancestor's outside.
"""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.likelihood.incremental import Workspace, matrix_side, message_start
from softclock.likelihood.layout import SYMBOLS, ExactData
from softclock.likelihood.simd import apply, load, load_matrix, store, total, zeros

_NEGLIGIBLE = 1e-6  # a rate class's posterior probability at a site; on a large tree, most are below it
_TILE = 4  # the derivatives that `_add_pairs` holds at once


class Scratch(NamedTuple):
    """For one rate class, over the rows that are `chosen`."""

    chosen: Ints
    first_below: Ints  # a node's subtree runs from this node to itself
    derivatives: Floats  # node x (row, state): of the message of its latest ancestor, by its branch's length
    weights: Floats  # (row, state)
    weighted: Floats  # _TILE x (row, state)

    @classmethod
    def of(cls, data: ExactData) -> "Scratch":
        n_nodes, n_rows = len(data.nodes), int(data.nodes["n_rows"][-1])
        size = n_rows * len(data.states)
        indices = np.empty(n_rows, np.int64), np.zeros(n_nodes, np.int64)
        return cls(*indices, np.empty((n_nodes, size)), np.empty(size), np.empty((_TILE, size)))


@bare_kernel
def add_second_derivatives(data: ExactData, work: Workspace, columns: Floats, scratch: Scratch, out: Floats) -> None:
    """Of each site's likelihood, over that likelihood, to one of the two entries of `out` for each pair of nodes.

    Call it after `pass_down`, on data that share no rows. `columns` is the rate matrix transposed.
    """
    states, messages, entry = data.states, work.messages, data.loci[0]
    n_states, frequencies = len(states), load(states, data.frequencies, 0)
    top = entry["first"], entry["second"], entry["third"]
    for rate_class in range(data.n_classes):
        n_chosen, node = 0, data.nodes[top[0]]
        for row in range(node["n_rows"]):
            if _class_weight(data, work, rate_class, row) > _NEGLIGIBLE * data.weights[node["first_row"] + row]:
                scratch.chosen[n_chosen] = row
                n_chosen += 1
        for index in range(1, len(data.nodes)):
            _pass_derivatives(data, work, columns, scratch, index, rate_class, n_chosen, out)
        for turn in range(0 if top[1] == SYMBOLS else 3):
            one, two, three = top[turn], top[turn - 1], top[turn - 2]
            for place in range(n_chosen):
                row = scratch.chosen[place]
                weights = frequencies * load(states, messages, _offset(data, work, three, rate_class, row))
                from_one = load(states, messages, _offset(data, work, one, rate_class, row))
                from_two = load(states, messages, _offset(data, work, two, rate_class, row))
                share = _class_weight(data, work, rate_class, row) / total(weights * from_one * from_two)
                store(scratch.weights, place * n_states, weights * share)
            _add_pairs(states, scratch, one, two, n_chosen, out)


@inline_kernel
def _offset(data: ExactData, work: Workspace, index: int, rate_class: int, row: int) -> int:
    """In a node's message. Its outside lies the message's size before that."""
    return message_start(data, work, index) + rate_class * data.nodes[index]["stride"] + row * len(data.states)


@inline_kernel
def _class_weight(data: ExactData, work: Workspace, rate_class: int, row: int) -> float:
    """The row's sites, times the class's posterior probability there."""
    states, index = data.states, data.loci[0]["first"]
    at = _offset(data, work, index, rate_class, row)
    outside = load(states, work.messages, at - data.nodes[index]["size"])
    return total(load(states, data.frequencies, 0) * outside * load(states, work.messages, at))


@inline_kernel
def _pass_derivatives(
    data: ExactData,
    work: Workspace,
    columns: Floats,
    scratch: Scratch,
    index: int,
    rate_class: int,
    n_chosen: int,
    out: Floats,
) -> None:
    """Add the pairs that meet at a node or on its branch, and carry the derivatives below it to that branch's top."""
    states, messages, node, derivatives = data.states, work.messages, data.nodes[index], scratch.derivatives
    n_states, size, frequencies = len(states), derivatives.shape[1], load(states, data.frequencies, 0)
    left, right, own = node["left"], node["right"], _offset(data, work, index, rate_class, 0)
    scratch.first_below[index] = index
    if left != SYMBOLS:
        scratch.first_below[index] = min(scratch.first_below[left], scratch.first_below[right])
        matrix = load_matrix(states, work.matrices[index, matrix_side(work, index)], rate_class * n_states * n_states)
        for place in range(n_chosen):
            row = scratch.chosen[place]
            scale = work.scales[node["first_row"] + row] if node["rescales"] else 1.0
            outside = load(states, messages, own - node["size"] + row * n_states) * scale
            store(scratch.weights, place * n_states, frequencies * apply(matrix, outside))
        _add_pairs(states, scratch, left, right, n_chosen, out)
        for child, sibling in ((left, right), (right, left)):
            for place in range(n_chosen):
                row = scratch.chosen[place]
                scale = work.scales[node["first_row"] + row] if node["rescales"] else 1.0
                message = load(states, messages, _offset(data, work, sibling, rate_class, row))
                store(scratch.weights, place * n_states, message * scale)
            for below in range(scratch.first_below[child], child + 1):
                for at in range(0, n_chosen * n_states, n_states):
                    product = load(states, derivatives, below * size + at) * load(states, scratch.weights, at)
                    store(derivatives, below * size + at, apply(matrix, product))

    matrix, rate = load_matrix(states, columns, 0), work.rates[0, rate_class]
    for place in range(n_chosen):
        at = own + scratch.chosen[place] * n_states
        store(derivatives, index * size + place * n_states, apply(matrix, load(states, messages, at)) * rate)
        outside = load(states, messages, at - node["size"]) * rate
        store(scratch.weights, place * n_states, frequencies * apply(matrix, outside))
    for below in range(scratch.first_below[index], index + 1):
        sums = zeros(states)
        for at in range(0, n_chosen * n_states, n_states):
            sums = sums + load(states, derivatives, below * size + at) * load(states, scratch.weights, at)
        out[index, below] += total(sums)


@bare_kernel
def _add_pairs(states: tuple[int, ...], scratch: Scratch, left: int, right: int, n_chosen: int, out: Floats) -> None:
    """The weighted inner products between two subtrees' derivatives, four by two at a time to save loads."""
    derivatives, weighted, size = scratch.derivatives, scratch.weighted, scratch.derivatives.shape[1]
    if left - scratch.first_below[left] < right - scratch.first_below[right]:
        left, right = right, left
    for first in range(scratch.first_below[left], left + 1, _TILE):
        for step in range(_TILE):
            start = min(first + step, left) * size
            for at in range(0, n_chosen * len(states), len(states)):
                product = load(states, derivatives, start + at) * load(states, scratch.weights, at)
                store(weighted, step * size + at, product)
        for second in range(scratch.first_below[right], right + 1, 2):
            ax = bx = cx = dx = ay = by = cy = dy = zeros(states)
            x_start, y_start = second * size, min(second + 1, right) * size
            for at in range(0, n_chosen * len(states), len(states)):
                x, y = load(states, derivatives, x_start + at), load(states, derivatives, y_start + at)
                a, b = load(states, weighted, at), load(states, weighted, size + at)
                c, d = load(states, weighted, 2 * size + at), load(states, weighted, 3 * size + at)
                ax, bx, cx, dx = ax + a * x, bx + b * x, cx + c * x, dx + d * x
                ay, by, cy, dy = ay + a * y, by + b * y, cy + c * y, dy + d * y
            with_x, with_y = (total(ax), total(bx), total(cx), total(dx)), (total(ay), total(by), total(cy), total(dy))
            for step in range(min(_TILE, left + 1 - first)):
                out[first + step, second] += with_x[step]
                if second < right:
                    out[first + step, second + 1] += with_y[step]
