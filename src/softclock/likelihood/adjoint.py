"""Pruning run backwards, from the root to the tips, which gives every derivative in one pass.

A node's *outside* is the derivative of the log likelihood by its message, over the states' frequencies. The process
is reversible, so outsides pass down a branch through the very matrix that messages pass up through.
"""

from typing import NamedTuple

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
from softclock.likelihood.simd import add_outer, apply, load, load_matrix, store, total, zero_matrix, zeros
from softclock.model.loci import DNA

_N_NUCLEOTIDES = DNA.n_states


class Derivatives(NamedTuple):
    """Of the log likelihood, as `pass_down` leaves them."""

    by_row: Floats  # by the length of the row's branch, from the row's sites alone
    by_distance: Floats  # node x class: by the branch's length times the class's rate
    by_matrix: Floats  # node x class x to x from: by each transition probability, over the frequency of `from`


@bare_kernel
def pass_down(data: ExactData, work: Workspace, flux: Floats, found: Derivatives) -> None:
    """Call it after the only locus has been proposed. Nothing may ever have been accepted.

    Outsides take the place of the accepted messages. `flux` is the rate matrix with each row times its frequency.
    `by_matrix` is filled for nucleotides only, as no model of proteins has parameters in its matrix.
    """
    entry = data.loci[0]
    for top in (entry["first"], entry["second"], entry["third"]):
        _clear(data, work, top)
    _leave_root(data, work)
    for index in range(len(data.nodes) - 1, SYMBOLS, -1):
        _clear(data, work, data.nodes[index]["left"])
        _clear(data, work, data.nodes[index]["right"])
        _leave_node(data, work, index, flux, found)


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
def _leave_node(data: ExactData, work: Workspace, index: int, flux: Floats, found: Derivatives) -> None:
    states, messages, node = data.states, work.messages, data.nodes[index]
    n_states, rescales, is_tip = len(states), node["rescales"], node["left"] == SYMBOLS
    rows = data.rows[node["first_row"] : node["first_row"] + node["n_rows"]]
    scales, by_row = work.scales[node["first_row"] :], found.by_row[node["first_row"] :]
    matrices = work.matrices[index, matrix_side(work, index)]
    own, own_shift = message_start(data, work, index), _outside_shift(data, index)
    left, right = message_start(data, work, node["left"]), message_start(data, work, node["right"])
    left_shift, right_shift = _outside_shift(data, node["left"]), _outside_shift(data, node["right"])
    for row in range(len(rows)):
        by_row[row] = 0.0
    for rate_class in range(data.n_classes):
        matrix, by_distance, rate = load_matrix(states, flux, 0), 0.0, work.rates[0, rate_class]
        for row in range(len(rows)):
            at = own + row * n_states
            slope = total(apply(matrix, load(states, messages, at)) * load(states, messages, at + own_shift))
            by_row[row] += rate * slope
            by_distance += slope
        found.by_distance[index, rate_class] = by_distance

        matrix, by_matrix = load_matrix(states, matrices, rate_class * n_states * n_states), zero_matrix(states)
        for row in range(len(rows)):
            at_left, at_right = left + rows[row, 0] * n_states, right + rows[row, 1] * n_states
            from_left, from_right = load(states, messages, at_left), load(states, messages, at_right)
            outside = load(states, messages, own + own_shift + row * n_states) * (scales[row] if rescales else 1.0)
            if n_states == _N_NUCLEOTIDES:
                by_matrix = add_outer(by_matrix, outside, from_left * from_right)
            if not is_tip:
                arriving = apply(matrix, outside)
                at_left, at_right = at_left + left_shift, at_right + right_shift
                store(messages, at_left, load(states, messages, at_left) + arriving * from_right)
                store(messages, at_right, load(states, messages, at_right) + arriving * from_left)
        if n_states == _N_NUCLEOTIDES:
            store(found.by_matrix[index], rate_class * n_states * n_states, by_matrix)
        own += node["stride"]
        left += data.nodes[node["left"]]["stride"]
        right += data.nodes[node["right"]]["stride"]
