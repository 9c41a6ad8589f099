"""The marginal likelihood by stepping stones (Xie et al. 2011): a path of power posteriors from the prior."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.model.specification import Model
from softclock.sampling.sample import finished_chains
from softclock.sampling.settings import ChainSettings

EXPONENT = 5  # of the evenly spaced numbers that make the first powers, as in mcmc3r
WIDEST_GAP = 1.5  # nats; a step's weights then have a relative variance of about exp(gap) - 1
MOST_PIECES = 6  # that one step is cut into at a time
FIRST_CUT = 0.1  # of the lowest power, when the step from the prior is too long


class Stone(NamedTuple):
    power: float
    log_likelihoods: Floats  # chain x draw, not multiplied by the power
    converged: bool
    seed: int


class Step(NamedTuple):
    """From one stone to the next."""

    log_ratio: float  # of their normalising constants
    variance: float
    gap: float  # the symmetrised Kullback-Leibler divergence between them, taken on medians
    ess: float  # of the weights, allowing for their autocorrelation and their unevenness


def first_powers(n_stones: int) -> list[float]:
    """From 0 to 1. The posterior itself adds no ratio, but shows whether the last step is short enough."""
    return [(step / n_stones) ** EXPONENT for step in range(n_stones + 1)]


def sample_stone(model: Model, power: float, settings: ChainSettings) -> Stone:
    chains = finished_chains(replace(model, power=power), settings)
    return Stone(power, chains.draws["lnL"].copy(), not chains.gave_up, settings.seed)


def step_between(lower: Stone, upper: Stone) -> Step:
    logs = (upper.power - lower.power) * lower.log_likelihoods
    weights = np.exp(logs - logs.max())
    variance, ess = log_mean_error(weights)
    gap = (upper.power - lower.power) * (np.median(upper.log_likelihoods) - np.median(lower.log_likelihoods))
    return Step(float(logs.max() + np.log(weights.mean())), variance, float(gap), ess)


def log_mean_error(weights: Floats) -> tuple[float, float]:
    """The variance of the log of their mean, by the delta method, and their effective number. They are chain x draw."""
    from arviz_stats.base import array_stats

    spread = weights.var() / weights.mean() ** 2
    size = min(float(array_stats.ess(weights, method="mean")), weights.size) if spread > 1e-20 else weights.size
    return float(spread / size), float(size / (1 + spread))


def further_powers(stones: Sequence[Stone]) -> list[float]:
    """Those that cut up the steps that are too long. Gaps shrink with the square of a step in the log power."""
    powers = []
    for lower, upper in pairwise(stones):
        gap = step_between(lower, upper).gap
        if gap > WIDEST_GAP:
            pieces = min(math.ceil(math.sqrt(gap / WIDEST_GAP)), MOST_PIECES)
            between = np.geomspace(lower.power or upper.power * FIRST_CUT ** (pieces / 2), upper.power, pieces + 1)
            powers += [float(f"{power:.6g}") for power in between[bool(lower.power) : -1]]
    return powers
