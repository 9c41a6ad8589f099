"""Uncorrelated gamma rates: a branch's rate over mu has a mean of 1 and a variance of sigma2."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.clocks.base import Clock
from softclock.model.tree import Tree

LARGE_SHAPE = 1e4  # beyond it the constant's terms cancel, and Stirling's series is exact


class GammaRates(Clock):
    name, summary = "gamma", "uncorrelated gamma rates"
    methods = (
        "a relaxed clock in which each branch's rate, relative to the mean, was drawn independently from a gamma "
        "distribution with mean 1 and variance σ² (Drummond et al. 2006; Lepage et al. 2007)"
    )

    @staticmethod
    def draw(tree: Tree, ages: Floats, sigma2: float, rng: np.random.Generator) -> Floats:
        return rng.gamma(1 / sigma2, sigma2, tree.n_nodes)

    @staticmethod
    @inline_kernel
    def log_constant(sigma2: float) -> float:
        shape = 1 / sigma2
        if shape > LARGE_SHAPE:
            return -math.log(2 * math.pi * sigma2) / 2 - sigma2 / 12
        return shape * (math.log(shape) - 1) - math.lgamma(shape)

    @staticmethod
    @inline_kernel
    def branch_log_density(deviation: float, duration: float, sigma2: float, constant: float) -> float:
        return constant + (deviation - math.expm1(deviation)) / sigma2
