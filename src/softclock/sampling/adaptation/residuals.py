"""The exact log likelihood less its surrogate, at draws from the surrogate's posterior.

Its mean gradient is the slope that the surrogate lacks, and by Stein's identity says how far that moves each mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Locus
from softclock.model.substitution import Substitution
from softclock.parallel import Executor, stop_if_asked
from softclock.sampling.target import Target


class Residuals(NamedTuple):
    values: Floats  # by draw
    gradients: Floats  # draw x the transformed coordinates of all the loci

    @classmethod
    def at(cls, target: Target, quadratics: Sequence[Quadratic], positions: Floats, executor: Executor) -> "Residuals":
        points = zip(*map(target.coordinates, positions), strict=True)
        sites = zip(target.model.loci, quadratics, points, strict=True)
        values, gradients = zip(*executor.map(_of_locus, sites, target.model.substitution), strict=True)
        return cls(np.sum(values, axis=0), np.hstack(gradients))

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite(self.values).all() and np.isfinite(self.gradients).all())


def _of_locus(substitution: Substitution | None, site: tuple[Locus, Quadratic, Sequence[Floats]]) -> Residuals:
    """Each gradient is weighted by its coordinate's stretch. That matters on a branch with a change or none, where
    the gradient has a pole at 0, and Stein's identity needs such a weight."""
    locus, quadratic, points = site
    surface, n_branches = surface_of(locus, substitution), locus.tree.n_branches
    values, by_logs = [], []
    for point in points:
        stop_if_asked()
        exact, gradient = surface.value_and_gradient(point[:n_branches], point[n_branches:])
        values.append(exact - quadratic.log_likelihood(point))
        by_logs.append(gradient * point - quadratic.near(point)[0])
    return Residuals(np.array(values), by_logs / np.mean([quadratic.stretch(point) for point in points], axis=0))
