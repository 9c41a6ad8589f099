"""Independent log-normal rates: sigma2 is the variance of their logs."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.clocks.base import Clock, log_normal_steps
from softclock.model.tree import Tree


class IndependentRates(Clock):
    name, number, summary = "independent", 2, "independent rates"
    methods = "a relaxed clock with independent log-normal rates (Rannala & Yang 2007)"

    @staticmethod
    def draw(tree: Tree, ages: Floats, sigma2: float, rng: np.random.Generator) -> Floats:
        return np.exp(log_normal_steps(np.full(tree.n_nodes, sigma2), rng))

    @staticmethod
    @inline_kernel
    def log_constant(sigma2: float) -> float:
        return -math.log(2 * math.pi * sigma2) / 2

    @staticmethod
    @inline_kernel
    def branch_log_density(deviation: float, duration: float, sigma2: float, constant: float) -> float:
        residual = deviation + sigma2 / 2
        return constant - residual * residual / (2 * sigma2)
