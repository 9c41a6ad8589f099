"""The quadratic log likelihood, kept up to date as its coordinates move.

With the gradient at hand, a proposal costs only the coordinates that it changes; an accepted one costs their rows.
A sparse curvature's low-rank part would change the whole gradient, so it is followed by its factors instead.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints, Record, Records
from softclock.jit import bare_kernel, inline_kernel
from softclock.likelihood.approximation import transformed
from softclock.sampling.posterior.state import State, touch_coordinate
from softclock.sampling.posterior.vectors import add_multiple, dot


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
    if locus.sparse:
        rows = state.touched_coordinates[touched.start : touched.stop]
        change += _sparse_change(
            locus, rows, state.coordinates, state.near_entries, state.curvature, state.gradient, state.shift
        )
    else:
        for position in touched:
            row = state.touched_coordinates[position]
            shift = state.shift[row]
            if shift != 0:
                origin = _row_origin(locus, row)
                slope = state.gradient[row] + state.curvature[origin + row] * shift / 2
                if row > lowest:
                    slope += dot(state.curvature[origin + lowest : origin + row], state.shift[lowest:row])
                change += shift * slope
    locus.quadratic += change
    return change


@inline_kernel
def end_shifts(state: State, keep: bool) -> None:
    for position in range(state.scalars[0].n_coordinates):
        row = state.touched_coordinates[position]
        if keep and state.shift[row] != 0:
            moved, shift = state.coordinates[row], state.shift[row]
            locus = state.loci[moved.locus]
            first, end, origin = locus.first_branch, locus.end, _row_origin(locus, row)
            if locus.sparse:
                _add_sparse_row(locus, row, moved, state.near_entries, state.curvature, state.gradient, shift)
            else:
                add_multiple(state.gradient[first:end], state.curvature[origin + first : origin + end], shift)
        state.shift[row] = 0.0


@bare_kernel
def multiply_curvature(state: State, index: int, z: NDArray[np.float32], out: Floats) -> None:
    """Set one locus's part of `out` to its curvature times its part of `z`. Both are indexed like the coordinates."""
    locus = state.loci[index]
    first, end = locus.first_branch, locus.end
    own = z[first:end]
    for row in range(first, end):
        coordinate, origin = state.coordinates[row], _row_origin(locus, row)
        if locus.sparse:
            out[row] = _sparse_dot(coordinate, state.near_entries, z)
        else:
            out[row] = dot(state.curvature[origin + first : origin + end], own)
    for factor in range(locus.end_factor - locus.first_factor):
        origin = _row_origin(locus, first + factor)
        entries = state.curvature[origin + first : origin + end]
        add_multiple(out[first:end], entries, _sign(locus, factor) * dot(entries, own))


@inline_kernel
def restart_quadratic(state: State, index: int) -> None:
    """Set a locus's coordinates up as one move away from z = 0."""
    locus = state.loci[index]
    locus.quadratic = 0.0
    for place in range(locus.first_factor, locus.end_factor):
        state.gradient[place] = 0.0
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
    """Add a coordinate's index to this to find its entry in the row. Factors are laid out like the first rows."""
    return locus.curvature + (row - locus.first_branch) * (locus.end - locus.first_branch) - locus.first_branch


@inline_kernel
def _sign(locus: Record, factor: int) -> float:
    return 1.0 if factor < locus.n_rising else -1.0


@inline_kernel
def _sparse_dot(coordinate: Record, entries: Records, vector: NDArray[Any]) -> float:
    total = 0.0
    for place in range(coordinate.first_entry, coordinate.end_entry):
        total += entries[place].value * vector[entries[place].column]
    return total


@bare_kernel
def _sparse_change(
    locus: Record,
    rows: Ints,
    coordinates: Records,
    entries: Records,
    factors: NDArray[np.float32],
    gradient: Floats,
    shifts: Floats,
) -> float:
    change = 0.0
    for row in rows:
        if shifts[row] != 0:
            change += shifts[row] * (gradient[row] + _sparse_dot(coordinates[row], entries, shifts) / 2)
    for factor in range(locus.end_factor - locus.first_factor):
        origin, shift = _row_origin(locus, locus.first_branch + factor), 0.0
        for row in rows:
            shift += factors[origin + row] * shifts[row]
        change += shift * (gradient[locus.first_factor + factor] + _sign(locus, factor) * shift / 2)
    return change


@bare_kernel
def _add_sparse_row(
    locus: Record,
    row: int,
    moved: Record,
    entries: Records,
    factors: NDArray[np.float32],
    gradient: Floats,
    shift: float,
) -> None:
    for place in range(moved.first_entry, moved.end_entry):
        gradient[entries[place].column] += entries[place].value * shift
    for factor in range(locus.end_factor - locus.first_factor):
        entry = factors[_row_origin(locus, locus.first_branch + factor) + row]
        gradient[locus.first_factor + factor] += _sign(locus, factor) * entry * shift
