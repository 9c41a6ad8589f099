"""Pruning run backwards, from the root to the tips, which gives every derivative in one pass.

A node's *outside* is the derivative of the log likelihood by its message, over the states' frequencies. The process
is reversible, so outsides pass down a branch through the very matrix that messages pass up through.
"""

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.likelihood.incremental import (
    Workspace,
    matrix_side,
    message_start,
    root_messages,
    site_likelihood,
    site_offsets,
)
from softclock.likelihood.layout import SYMBOLS, ExactData
from softclock.likelihood.simd import add_outer, apply, load, load_matrix, store, zero_matrix, zeros


@bare_kernel
def pass_down(data: ExactData, work: Workspace, by_matrix: Floats) -> None:
    """Call it after the only locus has been proposed; nothing may ever have been accepted.

    Each node's outside is left in its unused message. `by_matrix` (node x class x to x from) gets the derivative of
    the log likelihood by each transition probability, over the frequency of `from`.
    """
    entry = data.loci[0]
    for top in (entry["first"], entry["second"], entry["third"]):
        _clear(data, work, top)
    _leave_root(data, work)
    for index in range(len(data.nodes) - 1, SYMBOLS, -1):
        _clear(data, work, data.nodes[index]["left"])
        _clear(data, work, data.nodes[index]["right"])
        _leave_node(data, work, index, by_matrix[index])


@inline_kernel
def _outside_shift(data: ExactData, index: int) -> int:
    """From a node's message to its outside. That of SYMBOLS is only somewhere harmless to write."""
    return data.nodes[index]["size"] if index == SYMBOLS else -data.nodes[index]["size"]


@inline_kernel
def _clear(data: ExactData, work: Workspace, index: int) -> None:
    start = message_start(data, work, index) + _outside_shift(data, index)
    for offset in range(start, start + data.nodes[index]["size"], len(data.states)):
        store(work.messages, offset, zeros(data.states))


@inline_kernel
def _leave_root(data: ExactData, work: Workspace) -> None:
    states, messages, entry = data.states, work.messages, data.loci[0]
    starts, strides = root_messages(data, work, 0)
    shifts = (
        _outside_shift(data, entry["first"]),
        _outside_shift(data, entry["second"]),
        _outside_shift(data, entry["third"]),
    )
    for index in range(len(data.sites)):
        first, second, third = offsets = site_offsets(data.sites[index], starts, len(states))
        share = data.sites[index]["weight"] / site_likelihood(data, work, 0, offsets, strides)
        for _ in range(data.n_classes):
            one, two, three = (
                load(states, messages, first),
                load(states, messages, second),
                load(states, messages, third),
            )
            store(messages, first + shifts[0], load(states, messages, first + shifts[0]) + two * three * share)
            store(messages, second + shifts[1], load(states, messages, second + shifts[1]) + one * three * share)
            store(messages, third + shifts[2], load(states, messages, third + shifts[2]) + one * two * share)
            first, second, third = first + strides[0], second + strides[1], third + strides[2]


@inline_kernel
def _leave_node(data: ExactData, work: Workspace, index: int, by_matrix: Floats) -> None:
    states, messages, node = data.states, work.messages, data.nodes[index]
    n_states, rescales, is_tip = len(states), node["rescales"], node["left"] == SYMBOLS
    rows = data.rows[node["first_row"] : node["first_row"] + node["n_rows"]]
    matrices = work.matrices[index, matrix_side(work, index)]
    scales = work.scales[node["first_row"] :]
    own = message_start(data, work, index) + _outside_shift(data, index)
    left, right = message_start(data, work, node["left"]), message_start(data, work, node["right"])
    left_shift, right_shift = _outside_shift(data, node["left"]), _outside_shift(data, node["right"])
    for rate_class in range(data.n_classes):
        matrix = load_matrix(states, matrices, rate_class * n_states * n_states)
        derivative = zero_matrix(states)
        for row in range(len(rows)):
            at_left, at_right = left + rows[row, 0] * n_states, right + rows[row, 1] * n_states
            from_left, from_right = load(states, messages, at_left), load(states, messages, at_right)
            outside = load(states, messages, own + row * n_states) * (scales[row] if rescales else 1.0)
            derivative = add_outer(derivative, outside, from_left * from_right)
            if not is_tip:
                arriving = apply(matrix, outside)
                at_left, at_right = at_left + left_shift, at_right + right_shift
                store(messages, at_left, load(states, messages, at_left) + arriving * from_right)
                store(messages, at_right, load(states, messages, at_right) + arriving * from_left)
        store(by_matrix, rate_class * n_states * n_states, derivative)
        own += node["stride"]
        left += data.nodes[node["left"]]["stride"]
        right += data.nodes[node["right"]]["stride"]
