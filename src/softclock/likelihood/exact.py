"""The exact log likelihood of one locus, and its derivatives.

Lengths are the locus's unrooted branches, in the order of `LocusTree.branch`. Continuous characters have no parameters.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.brownian import contrast_log_likelihood
from softclock.likelihood.pruning import pattern_log_likelihoods
from softclock.likelihood.surface import SequenceSurface, surface_of
from softclock.model.loci import Characters, Locus
from softclock.model.substitution import Substitution
from softclock.parallel import stop_if_asked


def log_likelihood(locus: Locus, substitution: Substitution | None, lengths: Floats, parameters: Floats) -> Floats:
    """In numpy, over any leading batch axes. `incremental.propose` gives the same, many times faster."""
    lengths, parameters = np.asarray(lengths, dtype=float), np.asarray(parameters, dtype=float)
    if isinstance(locus.data, Characters):
        return contrast_log_likelihood(locus.tree, locus.data, lengths)
    assert locus.data is not None and substitution is not None
    return pattern_log_likelihoods(locus.tree, locus.data, substitution, lengths, parameters) @ locus.data.weights


def gradient(locus: Locus, substitution: Substitution | None, lengths: Floats, parameters: Floats) -> Floats:
    """By each length, and then by each parameter."""
    return surface_of(locus, substitution).value_and_gradient(lengths, parameters)[1]


def curvature(
    locus: Locus, substitution: Substitution | None, lengths: Floats, parameters: Floats
) -> tuple[Floats, Floats]:
    """The gradient and the matrix of second derivatives, over the lengths and then the parameters."""
    surface = surface_of(locus, substitution)
    n_branches = locus.tree.n_branches
    point = np.concatenate([lengths[:n_branches], parameters[: surface.n_parameters]])

    def gradient_at(at: Floats) -> Floats:
        return surface.value_and_gradient(at[:n_branches], at[n_branches:])[1]

    steps = 1e-4 * point
    steps[:n_branches] += 1e-5 * min(1 / surface.n_sites, point[:n_branches].max() or 1)
    centre = gradient_at(point)
    hessian, n_analytic = np.empty((len(point), len(point))), n_branches * isinstance(surface, SequenceSurface)
    for index in range(n_analytic, len(point)):
        stop_if_asked()
        moved = point.copy()
        moved[index] += steps[index]
        hessian[index] = (gradient_at(moved) - centre) / steps[index]
    if isinstance(surface, SequenceSurface):
        hessian[:n_branches, :n_branches] = surface.length_hessian(point[:n_branches], point[n_branches:])
        hessian[:n_branches, n_branches:] = hessian[n_branches:, :n_branches].T
    # A mixed derivative is found from both sides; the longer step has less rounding error.
    hessian *= steps[:, None] / (steps[:, None] + steps)
    return centre, hessian + hessian.T
