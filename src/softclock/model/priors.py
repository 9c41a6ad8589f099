"""Priors on one number, and over loci: gamma-Dirichlet (dos Reis et al. 2014) and conditional iid (Zhu et al. 2015)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from softclock.arrays import Floats
from softclock.jit import inline_kernel


@dataclass(frozen=True)
class Gamma:
    shape: float
    rate: float

    def __post_init__(self) -> None:
        if not (self.shape > 0 and self.rate > 0):
            raise ValueError(f"{self} needs a positive shape and rate")

    def __str__(self) -> str:
        return f"Gamma({self.shape:g}, {self.rate:g})"

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    def log_density_of_log(self, log_values: Floats) -> Floats:
        return gamma_log_density.py_func(self.shape, self.rate, log_values)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Beta:
    p: float
    q: float

    def __post_init__(self) -> None:
        if not (self.p > 0 and self.q > 0):
            raise ValueError(f"{self} needs two positive numbers")

    def __str__(self) -> str:
        return f"Beta({self.p:g}, {self.q:g})"


@dataclass(frozen=True)
class LocusPrior(Gamma):
    """`rgene_gamma` or `sigma2_gamma`: a gamma prior on the mean over loci, and how tightly loci keep to it."""

    concentration: float = 1.0
    iid: bool = False  # conditional iid, not gamma-Dirichlet
    relative: bool = False  # it is on the value times the root's age, and so says nothing of the scale of time

    def draw(self, n_loci: int, root_age: float, rng: np.random.Generator) -> Floats:
        mean = rng.gamma(self.shape, 1 / self.rate) / (root_age if self.relative else 1)
        if self.iid:
            return rng.gamma(self.concentration, mean / self.concentration, n_loci)
        return mean * n_loci * rng.dirichlet(np.full(n_loci, self.concentration))


@inline_kernel
def gamma_log_density(shape: float, rate: float, log_value: Any) -> Any:
    """Of the logarithm of a gamma variable, up to a constant."""
    return shape * log_value - rate * np.exp(log_value)


@inline_kernel
def beta_log_density(p: float, q: float, log_odds: float) -> float:
    """Of the log odds of a beta variable, up to a constant."""
    return p * log_odds - (p + q) * np.logaddexp(0.0, log_odds)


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
