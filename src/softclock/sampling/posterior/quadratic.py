"""The quadratic log likelihood, kept up to date as its coordinates move.

With the gradient at hand, a proposal costs only the coordinates that it changes; an accepted one costs their rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Record
from softclock.jit import inline_kernel, vector_kernel
from softclock.likelihood.approximation import transformed
from softclock.sampling.posterior.state import State, touch_coordinate


@inline_kernel
def update_quadratic(state: State, index: int) -> float:
    """The change at one locus, from the coordinates that are touched but not scored."""
    locus, touched = state.loci[index], range(state.scalars[0].scored_coordinates, state.scalars[0].n_coordinates)
    change, lowest = 0.0, locus.end
    for position in touched:
        row = state.touched_coordinates[position]
        moved = state.coordinates[row]
        if moved.log_value != moved.old_log_value:
            moved.value = math.exp(moved.log_value)
            moved.z = transformed(moved.value, moved.transform, moved.constant) - moved.centre
            state.shift[row] = moved.z - moved.old_z
            change += moved.log_weight * (moved.log_value - moved.old_log_value)
            lowest = min(lowest, row)
    for position in touched:
        row = state.touched_coordinates[position]
        shift = state.shift[row]
        if shift != 0:
            origin = _row_origin(locus, row)
            slope = state.gradient[row] + state.curvature[origin + row] * shift / 2
            if row > lowest:
                slope += _dot(state.curvature[origin + lowest : origin + row], state.shift[lowest:row])
            change += shift * slope
    locus.quadratic += change
    return change


@inline_kernel
def end_shifts(state: State, keep: bool) -> None:
    for position in range(state.scalars[0].n_coordinates):
        row = state.touched_coordinates[position]
        if keep and state.shift[row] != 0:
            locus = state.loci[state.coordinates[row].locus]
            first, end, origin = locus.first_branch, locus.end, _row_origin(locus, row)
            _add_row(state.gradient[first:end], state.curvature[origin + first : origin + end], state.shift[row])
        state.shift[row] = 0.0


@inline_kernel
def restart_quadratic(state: State, index: int) -> None:
    """Set a locus's coordinates up as one move away from z = 0."""
    locus = state.loci[index]
    locus.quadratic = 0.0
    for row in range(locus.first_branch, locus.end):
        coordinate = touch_coordinate(state, row)
        if row < locus.first_parameter:
            coordinate.log_value = summed_log_length(state, coordinate)
        coordinate.old_z, coordinate.old_log_value, state.gradient[row] = (
            0.0,
            coordinate.log_value - 1,
            state.slope[row],
        )
        locus.quadratic += coordinate.log_weight * coordinate.old_log_value


@inline_kernel
def summed_log_length(state: State, branch: Record) -> float:
    """In logs throughout: under the gamma clock a branch without changes can be shorter than any float."""
    total, index = -math.inf, branch.piece
    while True:
        piece = state.pieces[index]
        own = piece.log_rate + state.nodes[piece.node].log_duration
        total, index = own if index == branch.piece else np.logaddexp(total, own), piece.sibling
        if index == branch.piece:
            return total


@inline_kernel
def _row_origin(locus: Record, row: int) -> int:
    """Add a coordinate's index to this to find its entry in the row."""
    return locus.curvature + (row - locus.first_branch) * (locus.end - locus.first_branch) - locus.first_branch


@vector_kernel
def _dot(row: NDArray[np.float32], vector: Floats) -> float:
    total = 0.0
    for column in range(row.size):
        total += row[column] * vector[column]
    return total


@vector_kernel
def _add_row(gradient: Floats, row: NDArray[np.float32], scale: float) -> None:
    for column in range(row.size):
        gradient[column] += row[column] * scale
