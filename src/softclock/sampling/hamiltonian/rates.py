"""Log rates as white noise, under their Gaussian conditional distribution given the ages, mu and the variances.

Each branch length's estimate counts as a Gaussian observation. A pass up the tree gathers what the data show of each
vertex, and a pass down conditions it on its parent. The other coordinates then move as if the rates were integrated
out. Where rates are inherited, that at each split is a latent vertex, which makes sisters independent.
"""

import math

import numpy as np

from softclock.arrays import Record
from softclock.jit import inline_kernel, inner_kernel
from softclock.sampling.hamiltonian.state import Hamiltonian, pieces_of
from softclock.sampling.hamiltonian.sums import pull_back_sums, shift_sums
from softclock.sampling.posterior.state import State

ROUGHLY, EXACTLY = 1e-4, 1e-12  # how closely sums are shifted, for a gradient and for a trajectory's ends


@inner_kernel
def pass_up(state: State, own: Hamiltonian, n_vertices: int) -> None:
    for index in range(own.exponentials.size):
        own.exponentials[index] = math.exp(own.logs[index])
    for index in range(own.nodes.size):
        node, parent = own.nodes[index], state.nodes[index].parent
        node.duration = state.nodes[parent].age - state.nodes[index].age if parent >= 0 else 2.0
        node.log_duration = math.log(node.duration)
    for vertex in own.vertices[:n_vertices]:
        vertex.precision = vertex.potential = vertex.d_value = 0.0
    for branch in own.branches:
        _observe(own, branch)
    for index in range(n_vertices - 1, 0, -1):
        vertex = own.vertices[index]
        vertex.variance = own.exponentials[vertex.scale] * own.nodes[vertex.node].duration / 2
        vertex.share = 1 / (1 + vertex.variance * vertex.precision)
        vertex.deviation = math.sqrt(vertex.variance * vertex.share)
        own.vertices[vertex.parent].precision += vertex.precision * vertex.share
        own.vertices[vertex.parent].potential += _potential_above(vertex)


@inline_kernel
def _observe(own: Hamiltonian, branch: Record) -> None:
    pieces, branch.time = pieces_of(own, branch), 0.0
    for piece in pieces:
        branch.time += own.nodes[piece.node].duration
    log_time = own.nodes[pieces[0].node].log_duration if pieces.size == 1 else math.log(branch.time)
    for piece in pieces:
        own.vertices[piece.vertex].precision = piece.precision
        own.vertices[piece.vertex].potential = piece.precision * (branch.estimate - log_time - own.logs[branch.mu])


@inline_kernel
def _potential_above(vertex: Record) -> float:
    return (vertex.potential + vertex.precision * vertex.variance / 2) * vertex.share


@inline_kernel
def _mean(own: Hamiltonian, vertex: Record) -> float:
    return vertex.share * (own.vertices[vertex.parent].value + vertex.variance * (vertex.potential - 0.5))


@inline_kernel
def _pass_down(own: Hamiltonian, start: int, stop: int) -> None:
    for index in range(start, stop):
        vertex = own.vertices[index]
        vertex.value = _mean(own, vertex) + vertex.deviation * own.noise[index]


@inner_kernel
def place_informed(own: Hamiltonian, tolerance: float) -> float:
    """The values of the vertices that bear on the data, and the branches' lengths. Returns the sums' log Jacobian."""
    _pass_down(own, 1, own.n_informed)
    return shift_sums(own, True, tolerance)


@inline_kernel
def read_rates(state: State, own: Hamiltonian, rng: np.random.Generator) -> float:
    """Draw the latent values, and find the noise. Returns the log of what they add to the density."""
    pass_up(state, own, own.vertices.size)
    for vertex in own.vertices[1:]:
        if vertex.address >= 0:
            vertex.value = state.memory[vertex.address] - _log_mu(own, vertex)
    log_factor = _log_factor(own, rng, True)
    for index in range(own.vertices.size - 1, 0, -1):
        if index == own.n_informed - 1:
            log_factor -= shift_sums(own, False, EXACTLY)
        vertex = own.vertices[index]
        own.noise[index] = (vertex.value - _mean(own, vertex)) / vertex.deviation
    return log_factor


@inline_kernel
def write_rates(state: State, own: Hamiltonian, rng: np.random.Generator) -> float:
    """The reverse, which draws nothing and returns the same."""
    pass_up(state, own, own.vertices.size)
    log_factor = place_informed(own, EXACTLY)
    _pass_down(own, own.n_informed, own.vertices.size)
    for vertex in own.vertices[1:]:
        if vertex.address >= 0:
            state.memory[vertex.address] = vertex.value + _log_mu(own, vertex)
    return log_factor + _log_factor(own, rng, False)


@inline_kernel
def _log_mu(own: Hamiltonian, vertex: Record) -> float:
    return own.logs[vertex.mu] if vertex.mu >= 0 else 0.0


@inner_kernel
def _log_factor(own: Hamiltonian, rng: np.random.Generator, draw: bool) -> float:
    """The log Jacobian of the noise, and the latent values' log density given their neighbours."""
    total = 0.0
    for vertex in own.vertices:
        vertex.d_precision = vertex.d_potential = 0.0  # as room for what its children show of it
    for index in range(own.vertices.size - 1, 0, -1):
        vertex = own.vertices[index]
        parent, volume = own.vertices[vertex.parent], vertex.deviation
        if vertex.address >= 0:
            parent.d_precision += 1 / vertex.variance
            parent.d_potential += vertex.value / vertex.variance + 0.5
        else:
            root_precision = math.sqrt(vertex.d_precision + 1 / vertex.variance)
            mean = (vertex.d_potential + parent.value / vertex.variance - 0.5) / root_precision**2
            if draw:
                vertex.value = mean + rng.standard_normal() / root_precision
            total -= ((vertex.value - mean) * root_precision) ** 2 / 2
            volume *= root_precision
        total += math.log(volume)
    return total


@inline_kernel
def pull_back_rates(own: Hamiltonian) -> None:
    """Add the clock's density and the Jacobian, and carry `d_value` back to the noise, numbers and durations."""
    informed = own.vertices[: own.n_informed]
    for vertex in informed[1:]:
        residual = vertex.value - informed[vertex.parent].value + vertex.variance / 2
        score = residual / vertex.variance
        vertex.d_value -= score
        informed[vertex.parent].d_value += score
        vertex.d_log_variance = residual * (score - 1) / 2
    pull_back_sums(own)
    for index in range(own.n_informed - 1, 0, -1):
        _reverse_down(own, index)
    informed[0].d_precision = informed[0].d_potential = 0.0
    for vertex in informed[1:]:
        _reverse_up(own, vertex)
    for branch in own.branches:
        pieces, d_log_time = pieces_of(own, branch), 0.0
        for piece in pieces:
            d_log_time -= informed[piece.vertex].d_potential * piece.precision
        own.gradient[branch.mu] += d_log_time
        for piece in pieces:
            own.nodes[piece.node].d_log_duration += d_log_time * own.nodes[piece.node].duration / branch.time


@inline_kernel
def _reverse_down(own: Hamiltonian, index: int) -> None:
    vertex = own.vertices[index]
    d_value, half_scatter = vertex.d_value, vertex.deviation * own.noise[index] / 2
    own.noise_gradient[index] = vertex.deviation * d_value + own.noise[index]
    own.vertices[vertex.parent].d_value += vertex.share * d_value
    vertex.d_potential = d_value * vertex.variance * vertex.share
    vertex.d_log_share = d_value * (vertex.value - half_scatter) + 0.5
    vertex.d_log_variance += vertex.d_potential * (vertex.potential - 0.5) + d_value * half_scatter


@inline_kernel
def _reverse_up(own: Hamiltonian, vertex: Record) -> None:
    parent = own.vertices[vertex.parent]
    d_log_share = vertex.d_log_share + parent.d_precision * vertex.precision * vertex.share
    d_log_share += parent.d_potential * _potential_above(vertex)
    through_variance = (parent.d_potential / 2 - d_log_share) * vertex.variance * vertex.share
    vertex.d_potential += parent.d_potential * vertex.share
    vertex.d_precision = parent.d_precision * vertex.share + through_variance
    d_log_variance = vertex.d_log_variance + through_variance * vertex.precision
    own.gradient[vertex.scale] += d_log_variance
    own.nodes[vertex.node].d_log_duration += d_log_variance
