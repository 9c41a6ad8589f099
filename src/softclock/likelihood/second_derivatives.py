"""The likelihood's second derivatives by pairs of branch lengths, in one pass.

A node's message is differentiated by the branches below it that are within reach. Two branches meet at their common
ancestor, where the mixed derivative is an inner product of those two derivatives, weighted by the ancestor's outside.
"""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel, inline_kernel, merged_kernel, vector_kernel
from softclock.likelihood.incremental import Workspace, matrix_side, message_start
from softclock.likelihood.layout import SYMBOLS, ExactData
from softclock.likelihood.pairs import Below
from softclock.likelihood.simd import apply, load, load_matrix, store, total, zeros

_NEGLIGIBLE = 1e-6  # a rate class's posterior probability at a site; on a large tree, most are below it
_TILE = 4  # the derivatives that `_add_pairs` holds at once


class Scratch(NamedTuple):
    """For one rate class, over the rows that are `chosen`."""

    chosen: Ints
    below: Below
    derivatives: Floats  # node x (row, state): of the message of its latest ancestor, by its branch's length
    weights: Floats  # (row, state)
    weighted: Floats  # _TILE x (row, state)

    @classmethod
    def of(cls, data: ExactData, below: Below) -> "Scratch":
        n_nodes, n_rows = len(data.nodes), int(data.nodes["n_rows"][-1])
        size = n_rows * len(data.states)
        chosen = np.empty(n_rows, np.int64)
        return cls(chosen, below, np.empty((n_nodes, size)), np.empty(size), np.empty((_TILE, size)))


@bare_kernel
def add_second_derivatives(data: ExactData, work: Workspace, columns: Floats, scratch: Scratch, out: Floats) -> None:
    """Of each site's likelihood, over that likelihood, to `out` in the order of `Pairs`.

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
        done = 0
        for index in range(1, len(data.nodes)):
            done += _pass_derivatives(data, work, columns, scratch, index, rate_class, n_chosen, out[done:])
        for turn in range(0 if top[1] == SYMBOLS else 3):
            one, two, three = top[turn], top[turn - 1], top[turn - 2]
            for place in range(n_chosen):
                row = scratch.chosen[place]
                weights = frequencies * load(states, messages, _offset(data, work, three, rate_class, row))
                from_one = load(states, messages, _offset(data, work, one, rate_class, row))
                from_two = load(states, messages, _offset(data, work, two, rate_class, row))
                share = _class_weight(data, work, rate_class, row) / total(weights * from_one * from_two)
                store(scratch.weights, place * n_states, weights * share)
            done += _add_pairs(states, scratch, one, two, n_chosen, out[done:])


@vector_kernel
def subtract_products(scores: Floats, first: Ints, second: Ints, out: Floats) -> None:
    """Of each pair's rows of `scores`. That turns the likelihood's second derivatives into those of its log."""
    for pair in range(len(out)):
        one, two, product = first[pair], second[pair], 0.0
        for pattern in range(scores.shape[1]):
            product += scores[one, pattern] * scores[two, pattern]
        out[pair] -= product


@merged_kernel
def _carried(below: Below, index: int) -> Ints:
    return below.nodes[below.starts[index] : below.starts[index] + below.n_carried[index]]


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
) -> int:
    """Add and count the pairs that meet at a node or on its branch, and carry the derivatives to that branch's top."""
    states, messages, node, derivatives = data.states, work.messages, data.nodes[index], scratch.derivatives
    n_states, size, frequencies = len(states), derivatives.shape[1], load(states, data.frequencies, 0)
    left, right, own = node["left"], node["right"], _offset(data, work, index, rate_class, 0)
    done = 0
    if left != SYMBOLS:
        matrix = load_matrix(states, work.matrices[index, matrix_side(work, index)], rate_class * n_states * n_states)
        for place in range(n_chosen):
            row = scratch.chosen[place]
            scale = work.scales[node["first_row"] + row] if node["rescales"] else 1.0
            outside = load(states, messages, own - node["size"] + row * n_states) * scale
            store(scratch.weights, place * n_states, frequencies * apply(matrix, outside))
        done = _add_pairs(states, scratch, left, right, n_chosen, out)
        for child, sibling in ((left, right), (right, left)):
            for place in range(n_chosen):
                row = scratch.chosen[place]
                scale = work.scales[node["first_row"] + row] if node["rescales"] else 1.0
                message = load(states, messages, _offset(data, work, sibling, rate_class, row))
                store(scratch.weights, place * n_states, message * scale)
            for below in _carried(scratch.below, child):
                for at in range(0, n_chosen * n_states, n_states):
                    product = load(states, derivatives, below * size + at) * load(states, scratch.weights, at)
                    store(derivatives, below * size + at, apply(matrix, product))

    matrix, rate = load_matrix(states, columns, 0), work.rates[0, rate_class]
    for place in range(n_chosen):
        at = own + scratch.chosen[place] * n_states
        store(derivatives, index * size + place * n_states, apply(matrix, load(states, messages, at)) * rate)
        outside = load(states, messages, at - node["size"]) * rate
        store(scratch.weights, place * n_states, frequencies * apply(matrix, outside))
    for below in scratch.below.nodes[scratch.below.starts[index] : scratch.below.starts[index + 1]]:
        sums = zeros(states)
        for at in range(0, n_chosen * n_states, n_states):
            sums = sums + load(states, derivatives, below * size + at) * load(states, scratch.weights, at)
        out[done] += total(sums)
        done += 1
    return done


@bare_kernel
def _add_pairs(states: tuple[int, ...], scratch: Scratch, left: int, right: int, n_chosen: int, out: Floats) -> int:
    """The weighted inner products between two subtrees' derivatives, four by two at a time to save loads."""
    derivatives, weighted, size = scratch.derivatives, scratch.weighted, scratch.derivatives.shape[1]
    firsts, seconds = _carried(scratch.below, left), _carried(scratch.below, right)
    first_stride, second_stride = len(seconds), 1
    if len(firsts) < len(seconds):
        firsts, seconds, first_stride, second_stride = seconds, firsts, second_stride, first_stride
    for first in range(0, len(firsts), _TILE):
        for step in range(_TILE):
            start = firsts[min(first + step, len(firsts) - 1)] * size
            for at in range(0, n_chosen * len(states), len(states)):
                product = load(states, derivatives, start + at) * load(states, scratch.weights, at)
                store(weighted, step * size + at, product)
        for second in range(0, len(seconds), 2):
            ax = bx = cx = dx = ay = by = cy = dy = zeros(states)
            x_start, y_start = seconds[second] * size, seconds[min(second + 1, len(seconds) - 1)] * size
            for at in range(0, n_chosen * len(states), len(states)):
                x, y = load(states, derivatives, x_start + at), load(states, derivatives, y_start + at)
                a, b = load(states, weighted, at), load(states, weighted, size + at)
                c, d = load(states, weighted, 2 * size + at), load(states, weighted, 3 * size + at)
                ax, bx, cx, dx = ax + a * x, bx + b * x, cx + c * x, dx + d * x
                ay, by, cy, dy = ay + a * y, by + b * y, cy + c * y, dy + d * y
            with_x, with_y = (total(ax), total(bx), total(cx), total(dx)), (total(ay), total(by), total(cy), total(dy))
            for step in range(min(_TILE, len(firsts) - first)):
                pair = (first + step) * first_stride + second * second_stride
                out[pair] += with_x[step]
                if second + 1 < len(seconds):
                    out[pair + second_stride] += with_y[step]
    return len(firsts) * len(seconds)
