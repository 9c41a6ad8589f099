"""Batches of Gaussian densities, as precisions. One that rounding has spoiled gives NaN, and spares the rest."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softclock.arrays import Floats
from softclock.jit import vector_kernel


@dataclass(frozen=True, eq=False)
class Gaussians:
    """exp(potential . x - x . precision . x / 2), for each draw along the first axis."""

    precision: Floats
    potential: Floats

    @classmethod
    def about(cls, mean: Floats, precision: Floats) -> "Gaussians":
        return cls(precision, _times(precision, mean))

    def __mul__(self, other: "Gaussians") -> "Gaussians":
        return Gaussians(self.precision + other.precision, self.potential + other.potential)

    def shifted(self, shift: Floats) -> "Gaussians":
        return Gaussians(
            self.precision, self.potential + _times(self.precision, np.broadcast_to(shift, self.potential.shape))
        )

    def blurred(self, variance: Floats) -> "Gaussians":
        """Of x plus independent noise. The precision may be singular."""
        factors = variance[:, None, None] * self.precision + np.eye(self.precision.shape[1])
        sides = np.concatenate([self.precision, self.potential[:, None]], axis=1)
        _factorise(factors)
        _solve_lower(factors, sides)
        _solve_upper(factors, sides)
        return Gaussians(sides[:, :-1], sides[:, -1])

    @cached_property
    def _factors(self) -> Floats:
        factors = self.precision.copy()
        _factorise(factors)
        return factors

    @cached_property
    def mean(self) -> Floats:
        sides = self.potential[:, None].copy()
        _solve_lower(self._factors, sides)
        _solve_upper(self._factors, sides)
        return sides[:, 0]

    def from_noise(self, noise: Floats) -> Floats:
        sides = noise[:, None].copy()
        _solve_upper(self._factors, sides)
        return self.mean + sides[:, 0]

    def to_noise(self, values: Floats) -> Floats:
        return ((values - self.mean)[:, None] @ self._factors)[:, 0]

    @property
    def log_jacobian(self) -> Floats:
        """Of the values by the noise."""
        return -np.log(self._factors.diagonal(axis1=1, axis2=2)).sum(axis=1)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


@vector_kernel
def _factorise(matrices: Floats) -> None:
    """Cholesky's lower factors, in place."""
    for draw in range(matrices.shape[0]):
        for row in range(matrices.shape[1]):
            own = matrices[draw, row]
            for column in range(row + 1):
                other, rest = matrices[draw, column], own[column]
                for index in range(column):
                    rest -= own[index] * other[index]
                own[column] = rest / other[column] if column < row else math.sqrt(rest)
            for column in range(row + 1, own.size):
                own[column] = 0.0


@vector_kernel
def _solve_lower(factors: Floats, sides: Floats) -> None:
    """In place; `sides` is draw x right-hand side x row."""
    for draw in range(sides.shape[0]):
        for row in range(sides.shape[2]):
            own = factors[draw, row]
            for number in range(sides.shape[1]):
                side = sides[draw, number]
                rest = side[row]
                for index in range(row):
                    rest -= own[index] * side[index]
                side[row] = rest / own[row]


@vector_kernel
def _solve_upper(factors: Floats, sides: Floats) -> None:
    """The same with the factors transposed."""
    for draw in range(sides.shape[0]):
        for row in range(sides.shape[2] - 1, -1, -1):
            own = factors[draw, row]
            for number in range(sides.shape[1]):
                side = sides[draw, number]
                side[row] = solved = side[row] / own[row]
                for index in range(row):
                    side[index] -= own[index] * solved
