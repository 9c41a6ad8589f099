"""A normalised density fitted to a sample, which can be both drawn from and evaluated."""

import math

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from softclock.arrays import Floats

SCORES = np.array([-2.6, -2.0, -1.4, -0.7, 0.0, 0.7, 1.4, 2.0, 2.6])  # normal scores, at whose quantiles a margin bends
FEW_SCORES = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
NARROWEST = 0.2  # of a piece, against a Gaussian's; a chain that rests for a while would make a spike
LEAST_CORRELATION = 3.5  # in standard errors; weaker ones would add more noise to the fit than they take out


class Reference:
    """Each coordinate is made normal, is regressed on earlier ones, and has its residual made normal again."""

    def __init__(self, points: Floats, n_leading: int) -> None:
        """The first `n_leading` coordinates are taken to depend on each other, and the rest only where that shows."""
        self._outer = _Margins(points, SCORES)
        scores = self._outer.to_scores(points)[0]
        self._residuals = _regression(scores, n_leading)
        self._inner = _Margins(scores @ self._residuals.T, FEW_SCORES)

    def log_density(self, points: Floats) -> Floats:
        scores, outer = self._outer.to_scores(points)
        noise, inner = self._inner.to_scores(scores @ self._residuals.T)
        return outer + inner - (noise**2 + math.log(2 * math.pi)).sum(axis=1) / 2

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        residuals = self._inner.from_scores(rng.normal(size=(size, len(self._residuals))))
        return self._outer.from_scores(solve_triangular(self._residuals, residuals.T, lower=True).T)


class _Margins:
    """For each coordinate, a broken line through its quantiles and their normal scores."""

    def __init__(self, points: Floats, scores: Floats) -> None:
        quantiles, middle = np.quantile(points, ndtr(scores), axis=0), len(scores) // 2
        gaps = np.diff(quantiles, axis=0).clip(NARROWEST * np.outer(np.diff(scores), points.std(axis=0)))
        ends = np.vstack([np.zeros(points.shape[1]), gaps.cumsum(axis=0)])
        self._quantiles, self._scores = (ends - ends[middle] + quantiles[middle]).T, scores

    def to_scores(self, points: Floats) -> tuple[Floats, Floats]:
        """With the log Jacobians."""
        scores, log_jacobian = np.empty_like(points), np.zeros(len(points))
        for column, quantiles in enumerate(self._quantiles):
            scores[:, column], slopes = _broken_line(points[:, column], quantiles, self._scores)
            log_jacobian += np.log(slopes)
        return scores, log_jacobian

    def from_scores(self, scores: Floats) -> Floats:
        columns = zip(scores.T, self._quantiles, strict=True)
        return np.column_stack([_broken_line(own, self._scores, quantiles)[0] for own, quantiles in columns])


def _broken_line(x: Floats, corners_x: Floats, corners_y: Floats) -> tuple[Floats, Floats]:
    """Its values and slopes. The first and last pieces run on for ever."""
    piece = np.searchsorted(corners_x[1:-1], x)
    slopes = (np.diff(corners_y) / np.diff(corners_x))[piece]
    return corners_y[piece] + slopes * (x - corners_x[piece]), slopes


def _regression(scores: Floats, n_leading: int) -> Floats:
    """The triangular matrix that leaves each coordinate's residual. Its determinant is 1."""
    products, matrix = scores.T @ scores / len(scores), np.eye(scores.shape[1])
    for row in range(1, len(matrix)):
        shown = abs(products[row, :row]) > LEAST_CORRELATION / math.sqrt(len(scores))
        used = np.flatnonzero(shown | (row < n_leading))
        ridge = np.eye(len(used)) / len(scores)
        matrix[row, used] = -np.linalg.solve(products[np.ix_(used, used)] + ridge, products[row, used])
    return matrix
