"""The exact log likelihood's second derivatives, over a locus's branch lengths and then its parameters."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.curvature import Curvature, DenseCurvature
from softclock.likelihood.surface import SequenceSurface, Surface
from softclock.model.loci import Alignment, Locus
from softclock.parallel import stop_if_asked

MOST_DENSE = 250  # branches
REACH = 4.2  # four steps from branch to branch, or five where a little is missing
PRODUCT_STEP = 1e-5  # the largest relative change in a length


def reach_for(locus: Locus) -> float:
    return REACH if is_sparse(locus) else math.inf


def is_sparse(locus: Locus) -> bool:
    return isinstance(locus.data, Alignment) and locus.tree.n_branches > MOST_DENSE


def gradient_and_hessian(surface: Surface, point: Floats, reach: float = math.inf) -> tuple[Floats, Curvature]:
    """Dense and exact if the reach is unlimited. Otherwise branches further apart share a few directions."""
    n_branches = len(point) - surface.n_parameters

    def gradient_at(at: Floats) -> Floats:
        stop_if_asked()
        return surface.value_and_gradient(at[:n_branches], at[n_branches:])[1]

    def times(vector: Floats) -> Floats:
        step = PRODUCT_STEP / abs(vector / point).max()
        return (gradient_at(point + step * vector) - gradient) / step

    gradient, steps = gradient_at(point), 1e-4 * point
    steps[:n_branches] += 1e-5 * min(1 / surface.n_sites, point[:n_branches].max() or 1)
    n_analytic = n_branches * isinstance(surface, SequenceSurface)
    differences = np.zeros((len(point) - n_analytic, len(point)))
    for row, index in enumerate(range(n_analytic, len(point))):
        differences[row] = gradient_at(point + steps * (np.arange(len(point)) == index)) - gradient
    rows, steps = differences / steps[n_analytic:, None], steps[n_analytic:]
    # Where a mixed derivative is found from both sides, the longer step has less rounding error.
    rows[:, n_analytic:] = (differences[:, n_analytic:] + differences[:, n_analytic:].T) / (steps[:, None] + steps)
    first, second = np.tril_indices(len(rows), n_analytic, len(point))
    entries = [(first + n_analytic, second, rows[first, second])]
    if isinstance(surface, SequenceSurface):
        entries.append(surface.length_hessian(point[:n_branches], point[n_branches:], reach))
    first, second, values = map(np.concatenate, zip(*entries, strict=True))

    if reach == math.inf:
        matrix = np.zeros((len(point), len(point)))
        matrix[first, second] = matrix[second, first] = values
        return gradient, DenseCurvature(matrix)
    from softclock.likelihood.sparse_curvature import SparseCurvature  # SciPy is slow to import

    near = SparseCurvature.of(first, second, values, n_branches)
    # Rates that vary among sites tie all the lengths together, and most of all leave their overall scale in doubt.
    scale = np.sqrt(abs(near.diagonal()) + abs(gradient) / point + 1 / point**2)
    return gradient, near.thinned(scale).with_far_part(times, point, scale)
