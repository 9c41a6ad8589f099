"""Relaxed clocks (Rannala & Yang 2007), as densities of log rates."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.specification import Clock
from softclock.model.tree import Tree

LOG_TWO_PI = math.log(2 * math.pi)


@inline_kernel
def independent_log_density(deviation: float, sigma2: float, log_sigma2: float) -> float:
    """`deviation` is a branch's log rate less log mu."""
    residual = deviation + sigma2 / 2
    return -(residual * residual / sigma2 + log_sigma2 + LOG_TWO_PI) / 2


@inline_kernel
def sister_determinant(stem: float, left: float, right: float) -> float:
    """Of two sisters' covariance per unit of sigma2, from the durations of their stem and of their own branches."""
    return (left * right + stem * (left + right)) / 4


@inline_kernel
def correlated_log_density(
    left_deviation: float,
    right_deviation: float,
    stem: float,
    left: float,
    right: float,
    sigma2: float,
    log_sigma2: float,
) -> float:
    """Of two sisters' log rates less their stem's, but for -log(sister_determinant) / 2, which all loci share."""
    y_left = left_deviation + sigma2 * (stem + left) / 4
    y_right = right_deviation + sigma2 * (stem + right) / 4
    form = stem * (y_left - y_right) ** 2 + right * y_left**2 + left * y_right**2
    return -form / (4 * sigma2 * sister_determinant(stem, left, right)) - log_sigma2 - LOG_TWO_PI


def draw_rates(clock: Clock, tree: Tree, ages: Floats, mu: float, sigma2: float, rng: np.random.Generator) -> Floats:
    """The rate on each node's branch for one locus; the root's entry is mu."""

    def drift(variance: Floats) -> Floats:
        return rng.normal(-variance / 2, np.sqrt(variance))

    deviation = np.zeros(tree.n_nodes)
    if clock == Clock.INDEPENDENT:
        deviation = drift(np.full(tree.n_nodes, sigma2))
        deviation[tree.root] = 0
    elif clock == Clock.CORRELATED:
        half = sigma2 * tree.durations(ages) / 2
        to_midpoint, to_end = drift(half), drift(half)
        for node in reversed(tree.upward):
            parent = tree.parent[node]
            deviation[node] = deviation[parent] + to_end[parent] + to_midpoint[node]
    return mu * np.exp(deviation)
