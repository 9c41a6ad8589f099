"""Moves for emcee that, unlike its own, do not slow down with the dimension where the posterior is near Gaussian."""

import math
from typing import Any

import emcee
import numpy as np
from scipy.stats import multivariate_t

from softclock.arrays import Floats

FREEDOM = 10.0
ACCEPTANCE, GAIN = 0.25, 0.2


class CrankNicolsonMove(emcee.moves.MHMove):
    """Preconditioned Crank-Nicolson steps that leave a fitted Student's t unchanged.

    A step of 1 is a fresh draw from that distribution, and a small one is a random walk with its shape.
    """

    def __init__(self, mean: Floats, covariance: Floats) -> None:
        super().__init__(self._propose)
        self.step = 0.1
        self._adopt(mean, covariance)

    def _adopt(self, mean: Floats, covariance: Floats) -> None:
        self.mean, self.root = mean, np.linalg.cholesky(covariance)
        self.inverse = np.linalg.inv(self.root)

    def fit(self, points: Floats, effective_size: float) -> None:
        """A sample that is small for its dimension has false correlations, so it leans on the shape before it."""
        whitened = (points - self.mean) @ self.inverse.T
        covariance = np.cov(whitened, rowvar=False)
        doubt = min(len(self.mean) / effective_size, 0.5)
        covariance = (1 - doubt) * covariance + np.diag(doubt * covariance.diagonal() + 1e-8)
        self._adopt(points.mean(axis=0), self.root @ covariance @ self.root.T)

    def tune(self, state: Any, accepted: np.ndarray) -> None:
        self.step = min(self.step * math.exp(GAIN * (accepted.mean() - ACCEPTANCE)), 1.0)

    def _propose(self, walkers: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        here, shape = (walkers - self.mean) @ self.inverse.T, (FREEDOM + len(self.mean)) / 2
        distance = FREEDOM + (here * here).sum(axis=1)
        scale = np.sqrt(distance / (2 * random.gamma(shape, size=len(here))))
        # Steps of many sizes, so that a walker in a corner that the fit misses can leave it.
        step = np.minimum(self.step * np.exp(random.uniform(-1, 0.5, (len(here), 1))), 1)
        there = np.sqrt(1 - step**2) * here + step * scale[:, None] * random.standard_normal(here.shape)
        log_ratio = shape * np.log((FREEDOM + (there * there).sum(axis=1)) / distance)
        return self.mean + there @ self.root.T, log_ratio


class MixtureMove(emcee.moves.MHMove):
    """Between modes: the first coordinates from a Student's t fitted to one of them, and new standard normal steps."""

    def __init__(self, samples: list[Floats], rng: np.random.Generator) -> None:
        super().__init__(self._propose)
        shapes = [np.cov(each.T) + 0.01 * np.diag(each.var(axis=0) + 1e-6) for each in samples]
        means = [each.mean(axis=0) for each in samples]
        self.modes = [multivariate_t(mean, shape, FREEDOM, seed=rng) for mean, shape in zip(means, shapes, strict=True)]
        self.size = samples[0].shape[1]

    def _propose(self, walkers: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        moved, chosen = random.standard_normal(walkers.shape), random.randint(len(self.modes), size=len(walkers))
        moved[:, : self.size] = np.array([mode.rvs(len(walkers)) for mode in self.modes])[chosen, range(len(walkers))]
        return moved, self._log_density(walkers) - self._log_density(moved)

    def _log_density(self, walkers: Floats) -> Floats:
        mixture = np.logaddexp.reduce([mode.logpdf(walkers[:, : self.size]) for mode in self.modes])
        return mixture - (walkers[:, self.size :] ** 2).sum(axis=1) / 2
