"""The compiled exact likelihood, which recomputes only what a proposal changes.

`propose` writes into spare buffers and `accept` swaps them in, so a rejected proposal needs no undoing. The value
depends on the lengths and parameters alone, to the last bit, whatever was proposed before.
"""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.likelihood.layout import SYMBOLS, ExactData, pack
from softclock.likelihood.simd import apply, binary_exponent, load, load_matrix, power_of_two, store, total, zeros
from softclock.likelihood.transitions import decompose, fill_transitions
from softclock.model.discrete_gamma import fill_class_rates
from softclock.model.loci import DNA, PROTEIN

__all__ = ["ExactData", "Workspace", "accept", "pack", "propose", "workspace", "workspace_bytes"]

NODE_STATE = np.dtype(
    [
        ("length", "f8"),
        ("proposed_length", "f8"),
        ("log_factor", "f8"),  # what the node adds to the log likelihood
        ("proposed_log_factor", "f8"),
        ("message_side", "i4"),  # which of its two messages is the accepted one
        ("matrix_side", "i4"),
        ("new_message", "i4"),  # 1 if the proposal has written the other one
        ("new_matrix", "i4"),
    ]
)
# The rows of a locus's `parameters`. PREPARED is what its spectrum and class rates were last computed for.
ACCEPTED, PROPOSED, PREPARED = range(3)
_CACHE_LINE = 64
_LOG_2 = math.log(2)


class Workspace(NamedTuple):
    nodes: np.ndarray  # NODE_STATE
    messages: Floats
    matrices: Floats  # node x side x class x to x from
    scales: Floats  # by row: what it was last multiplied by
    spectra: Floats  # locus x 4 x state x state
    rates: Floats  # locus x class
    parameters: Floats  # locus x 3 x (parameters, then the log likelihood)


def workspace(data: ExactData) -> Workspace:
    """The state of one chain."""
    n_states, n_loci = len(data.states), len(data.loci)
    nodes = np.zeros(len(data.nodes), NODE_STATE)
    nodes["length"] = np.nan
    messages = _aligned(2 * int(data.nodes["size"].sum()))
    table = (DNA if n_states == DNA.n_states else PROTEIN).compatible
    messages[: table.size] = table.ravel()
    n_parameters = data.terms.shape[1] - 1 + (data.n_classes > 1)
    return Workspace(
        nodes,
        messages,
        _aligned(len(nodes), 2, data.n_classes, n_states, n_states),
        np.empty(len(data.rows)),
        _aligned(n_loci, 4, n_states, n_states),
        np.ones((n_loci, data.n_classes)),
        np.full((n_loci, 3, n_parameters + 1), np.nan),
    )


def workspace_bytes(data: ExactData) -> int:
    per_node = 2 * data.n_classes * len(data.states) ** 2 + NODE_STATE.itemsize // 8
    return 8 * (2 * int(data.nodes["size"].sum()) + len(data.nodes) * per_node + len(data.rows))


def _aligned(*shape: int) -> Floats:
    """An empty array whose vectors do not straddle cache lines."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE // 8)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + size].reshape(shape)


@bare_kernel
def propose(data: ExactData, work: Workspace, locus: int, lengths: Floats, parameters: Floats) -> float:
    """The log likelihood of one locus; -inf where it cannot be computed."""
    entry, remembered = data.loci[locus], work.parameters[locus]
    continuous = entry["n_characters"] > 0
    new_model = False if continuous else _note_parameters(remembered, parameters)
    prepared, log_likelihood, anything_new = False, 0.0, False
    for index in range(entry["first_node"], entry["end_node"]):
        node, state = data.nodes[index], work.nodes[index]
        state["proposed_length"] = lengths[node["branch"]]
        state["new_matrix"] = new_model or state["proposed_length"] != state["length"]
        state["new_message"] = (
            state["new_matrix"] | work.nodes[node["left"]]["new_message"] | work.nodes[node["right"]]["new_message"]
        )
        if not state["new_message"]:
            log_likelihood += state["log_factor"]
            continue
        anything_new = True
        if continuous:
            state["proposed_log_factor"] = _pass_characters(data, work, locus, index)
        else:
            if not prepared:
                _prepare_model(data, work, locus)
                prepared = True
            state["proposed_log_factor"] = _pass_message(data, work, locus, index)
        log_likelihood += state["proposed_log_factor"]

    if not anything_new:
        log_likelihood = remembered[ACCEPTED, -1]
    elif continuous:
        log_likelihood += _characters_at_root(data, work, locus)
    else:
        log_likelihood += _sites_at_root(data, work, locus)
    remembered[PROPOSED, -1] = log_likelihood if log_likelihood < math.inf else -math.inf
    return remembered[PROPOSED, -1]


@bare_kernel
def accept(data: ExactData, work: Workspace, locus: int) -> None:
    """Keep the locus's last proposal."""
    for index in range(data.loci[locus]["first_node"], data.loci[locus]["end_node"]):
        state = work.nodes[index]
        if state["new_message"]:
            state["length"], state["log_factor"] = state["proposed_length"], state["proposed_log_factor"]
            state["message_side"] ^= 1
            state["matrix_side"] ^= state["new_matrix"]
            state["new_message"] = state["new_matrix"] = 0
    for column in range(work.parameters.shape[2]):
        work.parameters[locus, ACCEPTED, column] = work.parameters[locus, PROPOSED, column]


@inline_kernel
def message_start(data: ExactData, work: Workspace, index: int) -> int:
    """Where the node's message is under the current proposal."""
    node, state = data.nodes[index], work.nodes[index]
    return node["start"] + (state["message_side"] ^ state["new_message"]) * node["size"]


@inline_kernel
def matrix_side(work: Workspace, index: int) -> int:
    return work.nodes[index]["matrix_side"] ^ work.nodes[index]["new_matrix"]


@inline_kernel
def _note_parameters(remembered: Floats, parameters: Floats) -> bool:
    changed = False
    for column in range(remembered.shape[1] - 1):
        remembered[PROPOSED, column] = parameters[column]
        changed |= parameters[column] != remembered[ACCEPTED, column]
    return changed


@inline_kernel
def _prepare_model(data: ExactData, work: Workspace, locus: int) -> None:
    """Bring the locus's spectrum and class rates up to the proposed parameters."""
    wanted, prepared = work.parameters[locus, PROPOSED], work.parameters[locus, PREPARED]
    n_exchange = data.terms.shape[1] - 1
    stale = math.isnan(prepared[-1])
    for column in range(n_exchange):
        stale |= wanted[column] != prepared[column]
        prepared[column] = wanted[column]
    if stale:
        decompose(data.frequencies[locus], data.terms[locus], wanted, work.spectra[locus])
        prepared[-1] = 0.0
    if data.n_classes > 1 and wanted[n_exchange] != prepared[n_exchange]:
        prepared[n_exchange] = wanted[n_exchange]
        fill_class_rates(wanted[n_exchange], work.rates[locus])


@inline_kernel
def _pass_message(data: ExactData, work: Workspace, locus: int, index: int) -> float:
    """One step of pruning. Returns the log of what rescaling took out."""
    states, messages, node = data.states, work.messages, data.nodes[index]
    n_states = len(states)
    matrices = work.matrices[index, matrix_side(work, index)]
    if work.nodes[index]["new_matrix"]:
        length = work.nodes[index]["proposed_length"]
        fill_transitions(states, work.spectra[locus], work.rates[locus], length, matrices)
    rows = data.rows[node["first_row"] : node["first_row"] + node["n_rows"]]
    own = message_start(data, work, index)
    left, right = message_start(data, work, node["left"]), message_start(data, work, node["right"])
    for rate_class in range(data.n_classes):
        matrix = load_matrix(states, matrices, rate_class * n_states * n_states)
        for row in range(len(rows)):
            from_left = load(states, messages, left + rows[row, 0] * n_states)
            from_right = load(states, messages, right + rows[row, 1] * n_states)
            store(messages, own + row * n_states, apply(matrix, from_left * from_right))
        own += node["stride"]
        left += data.nodes[node["left"]]["stride"]
        right += data.nodes[node["right"]]["stride"]
    return _rescale(data, work, index) if node["rescales"] else 0.0


@inline_kernel
def _rescale(data: ExactData, work: Workspace, index: int) -> float:
    """Bring each row near 1, by a power of two so that no digit changes."""
    states, messages, node = data.states, work.messages, data.nodes[index]
    first_row, stride, own = node["first_row"], node["stride"], message_start(data, work, index)
    taken_out = 0.0
    for row in range(first_row, first_row + node["n_rows"]):
        size = zeros(states)
        for rate_class in range(data.n_classes):
            size = size + load(states, messages, own + rate_class * stride)
        exponent = binary_exponent(total(size))
        work.scales[row] = scale = power_of_two(-exponent)
        for rate_class in range(data.n_classes):
            store(messages, own + rate_class * stride, load(states, messages, own + rate_class * stride) * scale)
        taken_out += exponent * data.weights[row]
        own += len(states)
    return taken_out * _LOG_2


@inline_kernel
def root_messages(data: ExactData, work: Workspace, locus: int) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The starts and strides of the three messages that meet at the root."""
    entry = data.loci[locus]
    first, second, third = entry["first"], entry["second"], entry["third"]
    starts = message_start(data, work, first), message_start(data, work, second), message_start(data, work, third)
    return starts, (data.nodes[first]["stride"], data.nodes[second]["stride"], data.nodes[third]["stride"])


@inline_kernel
def site_offsets(site: np.void, starts: tuple[int, int, int], n_states: int) -> tuple[int, int, int]:
    return (
        starts[0] + site["first"] * n_states,
        starts[1] + site["second"] * n_states,
        starts[2] + site["third"] * n_states,
    )


@inline_kernel
def site_likelihood(
    data: ExactData, work: Workspace, locus: int, offsets: tuple[int, int, int], strides: tuple[int, int, int]
) -> float:
    """Rescaled, and summed over the rate classes."""
    states, messages = data.states, work.messages
    first, second, third = offsets
    by_state = zeros(states)
    for _ in range(data.n_classes):
        product = load(states, messages, first) * load(states, messages, second) * load(states, messages, third)
        by_state = by_state + product
        first, second, third = first + strides[0], second + strides[1], third + strides[2]
    return total(by_state * load(states, data.frequencies, locus * len(states)))


@inline_kernel
def _sites_at_root(data: ExactData, work: Workspace, locus: int) -> float:
    """Sites of equal weight share one logarithm, of the product of their mantissas."""
    starts, strides = root_messages(data, work, locus)
    sites = data.sites[data.loci[locus]["first_site"] : data.loci[locus]["end_site"]]
    log_likelihood, log_classes = 0.0, math.log(data.n_classes)
    start = 0
    while start < len(sites):
        weight, product, exponents, end = sites[start]["weight"], 1.0, 0, start
        while end < min(len(sites), start + 1000) and sites[end]["weight"] == weight:
            likelihood = site_likelihood(data, work, locus, site_offsets(sites[end], starts, len(data.states)), strides)
            if not 1e-307 < likelihood < 1e307:
                return -math.inf
            exponent = binary_exponent(likelihood)
            product *= likelihood * power_of_two(-exponent)
            exponents += exponent
            end += 1
        log_likelihood += weight * (math.log(product) + exponents * _LOG_2 - (end - start) * log_classes)
        start = end
    return log_likelihood


@inline_kernel
def _pass_characters(data: ExactData, work: Workspace, locus: int, index: int) -> float:
    """The message is the characters' means, and then their variance. Returns the log density of the contrast."""
    entry, node = data.loci[locus], data.nodes[index]
    own, n_characters = message_start(data, work, index), entry["n_characters"]
    log_density = 0.0
    if node["left"] == SYMBOLS:
        for character in range(n_characters):
            work.messages[own + character] = data.characters[node["first_row"] + character]
        work.messages[own + n_characters] = entry["population_variance"]
    else:
        left, right = message_start(data, work, node["left"]), message_start(data, work, node["right"])
        log_density = _contrast(entry, work.messages, left, right, own)
    work.messages[own + n_characters] += work.nodes[index]["proposed_length"]
    return log_density


@inline_kernel
def _characters_at_root(data: ExactData, work: Workspace, locus: int) -> float:
    entry = data.loci[locus]
    (first, second, third), _ = root_messages(data, work, locus)
    merged = first + entry["n_characters"] + 1  # every message has room for this after its own numbers
    if entry["third"] != SYMBOLS:
        return _contrast(entry, work.messages, first, second, merged) + _contrast(
            entry, work.messages, merged, third, merged
        )
    # Of two species, the second sits at the root.
    n_characters = entry["n_characters"]
    for character in range(n_characters):
        work.messages[merged + character] = data.characters[
            data.nodes[entry["first"]]["first_row"] + n_characters + character
        ]
    work.messages[merged + n_characters] = entry["population_variance"]
    return _contrast(entry, work.messages, first, merged, merged)


@bare_kernel
def _contrast(entry: np.void, messages: Floats, left: int, right: int, merged: int) -> float:
    n_characters = entry["n_characters"]
    variance = messages[left + n_characters] + messages[right + n_characters]
    share = messages[right + n_characters] / variance
    square = 0.0
    for character in range(n_characters):
        difference = messages[left + character] - messages[right + character]
        square += difference * difference
        messages[merged + character] = messages[right + character] + share * difference
    messages[merged + n_characters] = share * messages[left + n_characters]
    return -(n_characters * math.log(2 * math.pi * variance) + square / variance + entry["log_determinant"]) / 2
