"""The quadratic log likelihood, kept up to date as branch lengths move.

With `pull` at hand, a proposal costs only the branches that it changes; an accepted one costs their rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats
from softclock.jit import inline_kernel, vector_kernel
from softclock.likelihood.approximation import transformed
from softclock.sampling.posterior.state import Record, State


@inline_kernel
def update_quadratic(state: State, index: int, first_touched: int) -> float:
    """The change at one locus, from its branches that were touched from `first_touched` on."""
    locus, end_touched = state.loci[index], state.whole[0].n_branches
    change, lowest = 0.0, locus.end_branch
    for position in range(first_touched, end_touched):
        row = state.touched_branches[position]
        branch = state.branches[row]
        if branch.log_length != branch.old_log_length:
            branch.length = math.exp(branch.log_length)
            branch.z = transformed(branch.length, branch.transform, branch.constant) - branch.centre
            state.shift[row] = branch.z - branch.old_z
            change += branch.log_weight * (branch.log_length - branch.old_log_length)
            lowest = min(lowest, row)
    for position in range(first_touched, end_touched):
        row = state.touched_branches[position]
        shift = state.shift[row]
        if shift != 0:
            origin = _row_origin(locus, row)
            slope = state.pull[row] + state.curvature[origin + row] * shift / 2
            if row > lowest:
                slope += _dot(state.curvature[origin + lowest : origin + row], state.shift[lowest:row])
            change += shift * slope
    locus.quadratic += change
    return change


@inline_kernel
def _row_origin(locus: Record, row: int) -> int:
    """Add a branch's index to this to find its entry in the row."""
    return locus.curvature + (row - locus.first_branch) * (locus.end_branch - locus.first_branch) - locus.first_branch


@vector_kernel
def _dot(row: NDArray[np.float32], vector: Floats) -> float:
    total = 0.0
    for column in range(row.size):
        total += row[column] * vector[column]
    return total


@vector_kernel
def _add_row(pull: Floats, row: NDArray[np.float32], scale: float) -> None:
    for column in range(row.size):
        pull[column] += row[column] * scale


@inline_kernel
def close_branches(state: State, accepted: bool) -> None:
    for position in range(state.whole[0].n_branches):
        row = state.touched_branches[position]
        branch = state.branches[row]
        if accepted:
            branch.old_log_length, branch.old_length, branch.old_z = branch.log_length, branch.length, branch.z
            if state.shift[row] != 0:
                locus = state.loci[branch.locus]
                first, end, origin = locus.first_branch, locus.end_branch, _row_origin(locus, row)
                _add_row(state.pull[first:end], state.curvature[origin + first : origin + end], state.shift[row])
        else:
            branch.log_length, branch.length, branch.z = branch.old_log_length, branch.old_length, branch.old_z
        branch.touched, branch.unsettled, state.shift[row] = False, False, 0.0
    state.whole[0].n_branches = 0
