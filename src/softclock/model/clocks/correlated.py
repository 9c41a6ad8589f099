"""Log rates in Brownian motion, read at each branch's midpoint: sigma2 is their variance per unit of time."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.clocks.base import Clock, log_normal_steps
from softclock.model.tree import Tree


class CorrelatedRates(Clock):
    name, number, summary = "correlated", 3, "correlated rates"
    methods = (
        "a relaxed clock with autocorrelated rates, which follow geometric Brownian motion "
        "(Thorne et al. 1998; Rannala & Yang 2007)"
    )
    inherited = True

    @staticmethod
    def draw(tree: Tree, ages: Floats, sigma2: float, rng: np.random.Generator) -> Floats:
        half, deviation = sigma2 * tree.durations(ages) / 2, np.zeros(tree.n_nodes)
        to_midpoint, to_end = log_normal_steps(half, rng), log_normal_steps(half, rng)
        for node in reversed(tree.upward):
            parent = tree.parent[node]
            deviation[node] = deviation[parent] + to_end[parent] + to_midpoint[node]
        return np.exp(deviation)

    @staticmethod
    @inline_kernel
    def log_constant(sigma2: float) -> float:
        return -math.log(2 * math.pi * sigma2)

    @staticmethod
    @inline_kernel
    def sisters_log_constant(stem: float, left: float, right: float) -> float:
        return -math.log(_determinant(stem, left, right)) / 2

    @staticmethod
    @inline_kernel
    def sisters_log_density(
        left_deviation: float,
        right_deviation: float,
        stem: float,
        left: float,
        right: float,
        sigma2: float,
        constant: float,
    ) -> float:
        y_left = left_deviation + sigma2 * (stem + left) / 4
        y_right = right_deviation + sigma2 * (stem + right) / 4
        form = stem * (y_left - y_right) ** 2 + right * y_left**2 + left * y_right**2
        return constant - form / (4 * sigma2 * _determinant(stem, left, right))


@inline_kernel
def _determinant(stem: float, left: float, right: float) -> float:
    """Of two sisters' covariance, per unit of sigma2."""
    return (left * right + stem * (left + right)) / 4
