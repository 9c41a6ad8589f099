"""The log likelihood as a quadratic in transformed branch lengths (dos Reis & Yang 2011)."""

import math
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.jit import inline_kernel, kernel
from softclock.likelihood.curvature import Curvature, DenseCurvature
from softclock.model.loci import BranchFit
from softclock.model.specification import Transform

NONE, SQRT, LOG, ARCSIN = map(int, Transform)
ZERO_LENGTH, ZERO_OFFSET = 1e-5, 0.1  # under the log transform, a shorter branch gets this offset
ROUNDING = 1e-6, 1e-3, 4e-3  # what single precision, and four digits, can do to a singular Hessian


@dataclass(frozen=True, eq=False)
class Quadratic:
    """slope . z + z . curvature . z / 2 + log_weight . log(b), where z = u(b) - u(centre).

    `log_weight` is 0 in MCMCtree's approximation. The surrogate for the exact likelihood uses it, and has the
    substitution parameters as further coordinates.
    """

    centre: Floats
    transform: Ints
    constant: Floats  # the offset under the root or the log, or the arcsine's saturation level
    slope: Floats
    curvature: Curvature  # in single precision: in.BV has four digits, and the sampler's speed hangs on its size
    log_weight: Floats
    positive_curvature: float = 0.0  # the largest that was taken out, as a share of the diagonal

    @classmethod
    def of(cls, fit: BranchFit, transform: Transform, n_states: int) -> "Quadratic":
        """Built once for each fit, and shared: do not write to it."""
        built, key = _BUILT.setdefault(fit, {}), (transform, n_states)
        if key not in built:
            size = len(fit.lengths)
            offsets = ZERO_OFFSET * (fit.lengths < ZERO_LENGTH) * (transform == Transform.LOG)
            constant = np.full(size, 1 - 1 / n_states) if transform == Transform.ARCSIN else offsets
            derivatives, transforms = (fit.gradient, DenseCurvature(fit.hessian)), np.full(size, int(transform))
            quadratic = cls.expansion(fit.lengths, *derivatives, transforms, constant, np.zeros(size))
            assert isinstance(quadratic.curvature, DenseCurvature)
            built[key] = replace(quadratic, positive_curvature=_make_concave(quadratic.curvature.matrix))
        return built[key]

    @classmethod
    def flat(cls, centre: Floats) -> "Quadratic":
        zeros, curvature = np.zeros(len(centre)), DenseCurvature(np.zeros((len(centre),) * 2, np.float32))
        return cls(centre, np.full(len(centre), NONE), zeros, zeros, curvature, zeros)

    @classmethod
    def expansion(
        cls, centre: Floats, gradient: Floats, hessian: Curvature, transform: Ints, constant: Floats, log_weight: Floats
    ) -> "Quadratic":
        """The one that has that gradient and Hessian, by the lengths, at its centre."""
        first, second = inverse_derivatives(centre, transform, constant)
        inverse = np.divide(1, centre, out=np.zeros(len(first)), where=log_weight > 0)
        gradient = gradient - log_weight * inverse
        curvature = hessian.scaled(first, np.float32)
        curvature.add_to_diagonal(gradient * second + log_weight * (inverse * first) ** 2)
        return cls(centre, transform, constant, gradient * first, curvature, log_weight)

    def transformed(self, lengths: Floats) -> Floats:
        out = np.empty(len(self.centre))
        _transform_all(np.array(lengths, dtype=float), self.transform, self.constant, out)
        return out

    def log_likelihood(self, lengths: Floats) -> float:
        z = self.transformed(lengths) - self.transformed(self.centre)
        logs = np.log(lengths, out=np.zeros(len(z)), where=self.log_weight > 0)
        return float(z @ (self.slope + self.curvature.times(z) / 2) + self.log_weight @ logs)

    def near(self, lengths: Floats) -> tuple[Floats, Floats]:
        """For each log length: the log likelihood's slope, and the precision that the data give it."""
        z = self.transformed(lengths) - self.transformed(self.centre)
        stretch = self.stretch(lengths)
        slope = (self.slope + self.curvature.times(z)) * stretch + self.log_weight
        return slope, np.maximum(-self.curvature.diagonal() * stretch**2 + self.log_weight / 2, 0)

    def stretch(self, lengths: Floats) -> Floats:
        """The derivative of z by the log length."""
        return lengths / inverse_derivatives(lengths, self.transform, self.constant)[0]


_BUILT: WeakKeyDictionary[BranchFit, dict[tuple[Transform, int], Quadratic]] = WeakKeyDictionary()


def _make_concave(curvature: NDArray[np.float32]) -> float:
    """In place, as the chain would run away along positive curvature. Returns the largest, if it is past rounding."""
    if not np.isfinite(curvature).all():
        return math.inf
    scale = np.sqrt(abs(curvature.diagonal().astype(float)))
    scale = np.where(scale > 0, scale, 1)
    precision, diagonal = curvature / -scale, np.diag_indices(len(scale))
    precision /= scale[:, None]
    for ridge in ROUNDING:
        precision[diagonal] += ridge
        try:
            np.linalg.cholesky(precision)
        except np.linalg.LinAlgError:
            precision[diagonal] -= ridge
        else:
            curvature[diagonal] -= ridge * scale**2 * (ridge > ROUNDING[0])
            return 0.0
    values, vectors = np.linalg.eigh(precision)
    vectors = vectors[:, values < 0] * scale[:, None]
    curvature += (vectors * values[values < 0]) @ vectors.T
    return -float(values[0])


def inverse_derivatives(lengths: Floats, transform: Ints, constant: Floats) -> tuple[Floats, Floats]:
    """The first two derivatives of a length by its transform."""
    with np.errstate(all="ignore"):
        unchanged = np.exp(-lengths / constant)
        share = -constant * np.expm1(-lengths / constant)
        arcsin = np.sqrt(share * (1 - share)) / unchanged
        arcsin_second = (0.5 - share) / unchanged + arcsin**2 / constant
    first = np.choose(transform, [np.ones(len(lengths)), 2 * np.sqrt(lengths + constant), lengths + constant, arcsin])
    second = np.choose(transform, [np.zeros(len(lengths)), np.full(len(lengths), 2), lengths + constant, arcsin_second])
    return first, second


@inline_kernel
def transformed(length: float, transform: int, constant: float) -> float:
    if transform == ARCSIN:
        return 2 * math.asin(math.sqrt(-constant * math.expm1(-length / constant)))
    if transform == SQRT:
        return math.sqrt(length + constant)
    return math.log(length + constant) if transform == LOG else length


@kernel
def _transform_all(lengths: Floats, transform: Ints, constant: Floats, out: Floats) -> None:
    for branch in range(lengths.size):
        out[branch] = transformed(lengths[branch], transform[branch], constant[branch])
