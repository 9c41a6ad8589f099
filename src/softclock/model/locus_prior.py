"""Priors on mu and sigma2 over loci: gamma-Dirichlet (dos Reis et al. 2014) and conditional iid (Zhu et al. 2015)."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel
from softclock.model.specification import LocusPrior


@inline_kernel
def gamma_log_density(shape: float, rate: float, log_value: float) -> float:
    """Of the logarithm of a gamma variable, up to a constant."""
    return shape * log_value - rate * math.exp(log_value)


@inline_kernel
def loci_log_density(
    shape: float,
    rate: float,
    concentration: float,
    iid: bool,
    n_loci: int,
    total: float,
    total_log: float,
    log_bar: float,
) -> float:
    """Of the logarithms of the loci's values, and of their `bar` under conditional iid, up to a constant."""
    log_mean = log_bar if iid else math.log(total / n_loci)
    spread = total_log - n_loci * log_mean - (total * math.exp(-log_bar) if iid else 0.0)
    return gamma_log_density(shape, rate, log_mean) + concentration * spread


def draw_over_loci(prior: LocusPrior, n_loci: int, rng: np.random.Generator) -> Floats:
    mean = rng.gamma(prior.shape, 1 / prior.rate)
    if prior.iid:
        return rng.gamma(prior.concentration, mean / prior.concentration, n_loci)
    return mean * n_loci * rng.dirichlet(np.full(n_loci, prior.concentration))
