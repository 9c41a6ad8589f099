"""Compound branches, of which the data measure only the sum of the pieces' lengths.

Observing each piece that closely would pin their differences too. So each is observed loosely, and then all are
shifted by their weights, until the log of the sum has come nearer to its estimate by the factor `contraction`.
"""

import math

from softclock.arrays import Record
from softclock.jit import inline_kernel, inner_kernel
from softclock.sampling.hamiltonian.state import Hamiltonian, pieces_of

MOST_NEWTON_STEPS = 50


@inner_kernel
def shift_sums(own: Hamiltonian, forwards: bool, tolerance: float) -> float:
    """Sets every length. Returns the log Jacobian, up to a constant."""
    log_jacobian = 0.0
    for branch in own.branches:
        branch.length = 0.0
        for piece in pieces_of(own, branch):
            log_rate = own.vertices[piece.vertex].value + own.logs[branch.mu]
            piece.length = own.nodes[piece.node].duration * math.exp(log_rate)
            branch.length += piece.length
        if branch.contraction < 1:
            _solve(own, branch, branch.contraction if forwards else 1 / branch.contraction, tolerance)
            _shift(own, branch, branch.shift)
            log_jacobian += math.log(branch.old_mean_weight / branch.mean_weight)
    return log_jacobian


@inline_kernel
def _solve(own: Hamiltonian, branch: Record, factor: float, tolerance: float) -> None:
    """By Newton's method, as the log of the sum is convex and rising in the shift."""
    pieces, log_length = pieces_of(own, branch), math.log(branch.length)
    goal, branch.shift, branch.mean_weight = branch.estimate + (log_length - branch.estimate) * factor, 0.0, 0.0
    for piece in pieces:
        piece.old_share = piece.length / branch.length
        branch.mean_weight += piece.old_share * own.vertices[piece.vertex].weight
    branch.old_mean_weight = branch.mean_weight
    for _ in range(MOST_NEWTON_STEPS):
        step = (goal - log_length) / branch.mean_weight
        if not abs(step) > tolerance:
            return
        branch.shift += step
        branch.length = weighted = 0.0
        for piece in pieces:
            piece.length *= math.exp(step * own.vertices[piece.vertex].weight)
            branch.length += piece.length
            weighted += piece.length * own.vertices[piece.vertex].weight
        log_length, branch.mean_weight = math.log(branch.length), weighted / branch.length


@inline_kernel
def _shift(own: Hamiltonian, branch: Record, shift: float) -> None:
    """A piece's parent has a weight only if it is a split inside the branch."""
    for piece in pieces_of(own, branch):
        vertex = own.vertices[piece.vertex]
        vertex.value += shift * vertex.weight
        own.vertices[vertex.parent].value += shift * own.vertices[vertex.parent].weight


@inline_kernel
def pull_back_sums(own: Hamiltonian) -> None:
    """Undo the shifts, and add the derivatives that pass through them and their Jacobian."""
    for branch in own.branches:
        if branch.contraction == 1:
            continue
        pieces, d_shift = pieces_of(own, branch), 0.0
        for piece in pieces:
            vertex = own.vertices[piece.vertex]
            parent, excess = own.vertices[vertex.parent], vertex.weight / branch.mean_weight - 1
            d_shift += vertex.weight * (vertex.d_value - excess * piece.length / branch.length)
            d_shift += parent.weight * parent.d_value
        for piece in pieces:
            vertex, share = own.vertices[piece.vertex], piece.length / branch.length
            slope = d_shift * (branch.contraction * piece.old_share - share) / branch.mean_weight
            slope += piece.old_share * (vertex.weight / branch.old_mean_weight - 1)
            add_to_log_length(own, branch, piece, slope - share * (vertex.weight / branch.mean_weight - 1))
        _shift(own, branch, -branch.shift)


@inline_kernel
def add_to_log_length(own: Hamiltonian, branch: Record, piece: Record, slope: float) -> None:
    """A derivative by a piece's log length is one by each of its three terms."""
    own.vertices[piece.vertex].d_value += slope
    own.gradient[branch.mu] += slope
    own.nodes[piece.node].d_log_duration += slope
