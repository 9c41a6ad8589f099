"""Newton's equations, solved by one pass up the tree and one down.

Each branch couples only the unknowns of its two ends, so the Hessian is a tree of small blocks and elimination from
the tips fills nothing in. A node's *front* is the upper triangle of a symmetric matrix over its own unknowns (levels,
then age) and its parent's, with the gradient as a last column. `rows[node]` holds the node's own rows of it; the
parent's rows are added straight into `rows[parent]`.

Under PL a node's level unknowns are changes *relative to its parent's*. Then no digits are lost however stiff the
penalty, and the clock is simply those unknowns held at 0. Where the penalty is weak, a measured level's unknown is its
change *at a constant duration*. Then none are lost however weak it is, and NPRS is those unknowns held at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.penalized.objective import Terms, count_loci, misfit_derivatives
from softclock.penalized.problem import upward


class Factors(NamedTuple):
    rows: Floats  # node x own unknown x (own unknown, parent's unknown, gradient)
    tension: Floats  # node x locus: the penalty's derivative by the level, where it is weak
    held: Bools  # ages that take no step
    step: Floats  # node x (level, age)
    trial: Floats  # a point

    @classmethod
    def of(cls, terms: Terms) -> "Factors":
        nodes, loci = terms.counts.shape
        step, trial = np.zeros((nodes, loci + 1)), np.zeros((nodes, loci + 1 + loci * terms.weak))
        rows = np.zeros((nodes, loci + 1, 2 * loci + 3))
        return cls(rows, np.zeros((nodes, loci)), np.zeros(nodes, dtype=bool), step, trial)


class Front(NamedTuple):
    rows: Floats
    node: int
    parent: int
    width: int  # unknowns of one node


@inline_kernel
def _add(front: Front, first: int, second: int, value: float) -> None:
    row, column, width = min(first, second), max(first, second), front.width
    if row < width:
        front.rows[np.uint64(front.node), row, column] += value
    else:
        front.rows[np.uint64(front.parent), row - width, column if column == 2 * width else column - width] += value


@inline_kernel
def _entry(front: Front, own: int, other: int) -> float:
    return front.rows[np.uint64(front.node), min(own, other), max(own, other)]


@inline_kernel
def _add_spring(front: Front, low: int, slope: float, curvature: float) -> None:
    """A term in the parent's unknown less the node's, such as the duration."""
    high, gradient = low + front.width, 2 * front.width
    _add(front, low, low, curvature)
    _add(front, low, high, -curvature)
    _add(front, high, high, curvature)
    _add(front, low, gradient, -slope)
    _add(front, high, gradient, slope)


@inline_kernel
def _shear(front: Front, own: int, leader: int, factor: float, eliminated: int = 0) -> None:
    """Change variables so that one of the node's unknowns also moves by `factor` times another."""
    _add(front, leader, leader, factor * (2 * _entry(front, own, leader) + factor * _entry(front, own, own)))
    for other in range(eliminated, 2 * front.width + 1):
        if other != leader:
            _add(front, leader, other, factor * _entry(front, own, other))


@inline_kernel
def _add_count(terms: Terms, front: Front, locus: int, level: float, duration: float, damping: float) -> None:
    age = front.width - 1
    count, rate = terms.counts[front.node, locus], math.exp(level) if terms.logarithmic else level
    slope, curvature = misfit_derivatives(count, rate * duration, rate * duration - count, terms.size[locus])
    # Only a branch with fewer substitutions than expected curves the wrong way. Damping of 1 just cures that.
    own = curvature - slope + min(damping, 1.0) * max(slope, 0.0) + max(damping - 1, 0.0) * curvature
    per_time, per_level = 1 / duration, 1.0 if terms.logarithmic else 1 / rate
    _add_spring(front, age, slope * per_time, own * per_time**2)
    _add(front, locus, locus, curvature if terms.logarithmic else own * per_level**2)
    _add(front, locus, age, -curvature * per_level * per_time)
    _add(front, locus, age + front.width, curvature * per_level * per_time)
    _add(front, locus, 2 * front.width, slope * per_level)


@inline_kernel
def _tie_to_duration(terms: Terms, front: Front, locus: int, level: float, duration: float, bend: float) -> None:
    """The rate is the expected count over the duration. `bend` weighs that surface's second derivatives."""
    age = front.width - 1
    slope = level_slope(terms, level, duration)
    _shear(front, locus, age + front.width, slope)
    _shear(front, locus, age, -slope)
    _add_spring(front, age, 0.0, -bend * slope / duration * (1 if terms.logarithmic else 2))
    if not (terms.logarithmic or terms.nonparametric):
        _add(front, locus, locus, bend / level)
        _add(front, locus, age, bend / duration)
        _add(front, locus, age + front.width, -bend / duration)


@inline_kernel
def _add_residual(terms: Terms, front: Front, locus: int, level: float, residual: float) -> None:
    count, per_level = terms.counts[front.node, locus], 1.0 if terms.logarithmic else 1 / level
    mean, excess = count * math.exp(residual), count * math.expm1(residual)
    slope, curvature = misfit_derivatives(count, mean, excess, terms.size[locus])
    _add(front, locus, locus, curvature * per_level**2)
    _add(front, locus, 2 * front.width, slope * per_level)


@inline_kernel
def level_slope(terms: Terms, level: float, duration: float) -> float:
    """The derivative of a level by the duration, for a constant expected count."""
    return -(1.0 if terms.logarithmic else level) / duration


@inline_kernel
def _add_branch(terms: Terms, work: Factors, front: Front, point: Floats, damping: float) -> None:
    node, parent, loci = front.node, front.parent, front.width - 1
    duration, stiffness = point[parent, loci] - point[node, loci], 2 * terms.stiffness[node]
    for locus in range(loci):
        level, measured = point[node, locus], terms.counts[node, locus] > 0
        by_level = stiffness * (level - point[parent, locus])
        if terms.weak:
            _add_spring(front, locus, -by_level, stiffness)
            work.tension[parent, locus] -= by_level
            if measured:
                bend = work.tension[node, locus] + by_level
                ridge = max(damping - 1, 0.0) * stiffness * (1.0 if terms.logarithmic else level)
                _tie_to_duration(
                    terms, front, locus, level, duration, bend - min(damping, 1.0) * min(bend, 0.0) + ridge
                )
                if not terms.nonparametric:
                    _add_residual(terms, front, locus, level, point[node, loci + 1 + locus])
        else:
            if measured:
                _add_count(terms, front, locus, level, duration, damping)
            _shear(front, locus, locus + front.width, 1.0)
            _add(front, locus, locus, stiffness)
            _add(front, locus, 2 * front.width, by_level)


@inline_kernel
def level_is_free(terms: Terms, node: int, locus: int) -> bool:
    if terms.nonparametric:
        return terms.counts[node, locus] == 0
    return not terms.clock or node == terms.root


@inline_kernel
def _pivot(front: Front, own: int) -> float:
    """Eliminate an unknown and divide its row by the pivot. Gives its share of the decrement, or NaN."""
    pivot, gradient = _entry(front, own, own), 2 * front.width
    if not pivot > 0:
        return math.nan
    inverse, slope = 1 / pivot, _entry(front, own, gradient)
    for row in range(own + 1, gradient):
        factor = _entry(front, own, row) * inverse
        for column in range(row, gradient + 1):
            _add(front, row, column, -factor * _entry(front, own, column))
        front.rows[np.uint64(front.node), own, row] = factor
    front.rows[np.uint64(front.node), own, gradient] = slope * inverse
    return slope * slope * inverse


@bare_kernel
def eliminate(terms: Terms, work: Factors, point: Floats, damping: float, ages_move: bool) -> float:
    """The pass up. Gives the squared Newton decrement, or NaN if the Hessian is not positive definite."""
    loci, nodes = count_loci(terms.several), terms.parent.size
    work.rows.fill(0.0)
    work.tension.fill(0.0)
    decrement = 0.0
    for rank in range(nodes):
        node = upward(rank, terms.root, nodes)
        # The root has no parent; it adds only zeros to the one it is lent.
        front = Front(work.rows, node, max(terms.parent[node], terms.root), loci + 1)
        if node != terms.root:
            _add_branch(terms, work, front, point, damping)
        for locus in range(loci):
            if level_is_free(terms, node, locus):
                decrement += _pivot(front, locus)
        if terms.hub[node]:
            _shear(front, loci, loci + front.width, 1.0, loci)
        elif ages_move and not work.held[node]:
            decrement += _pivot(front, loci)
        if math.isnan(decrement):
            break
    return decrement


@inline_kernel
def response(work: Factors, node: int, parent: int, own: int, width: int, length: float) -> float:
    """For the pass down: an unknown's best step, given `work.step` for the unknowns after it.

    `length` scales the gradient. For a held age, whose row was not divided, this is the force on it.
    """
    total = length * work.rows[node, own, 2 * width]
    for other in range(own + 1, width):
        total += work.rows[node, own, other] * work.step[node, other]
    if parent >= 0:
        for other in range(width):
            total += work.rows[node, own, width + other] * work.step[parent, other]
    return -total
