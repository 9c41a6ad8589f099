"""Rates at sites: equally likely classes of a gamma distribution, each at its mean (Yang 1994)."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel

# Beyond these the rates no longer change, for any practical purpose.
_LEAST_SHAPE, _GREATEST_SHAPE = 1e-8, 1e6


def class_rates(n_classes: int, parameters: Floats) -> Floats:
    """The rates along the last axis, for the alpha that comes last in `parameters`."""
    rates = np.ones((*parameters.shape[:-1], n_classes))
    if n_classes > 1:
        for index in np.ndindex(parameters.shape[:-1]):
            fill_class_rates(float(parameters[index][-1]), rates[index])
    return rates


@bare_kernel
def fill_class_rates(alpha: float, rates: Floats) -> None:
    alpha = min(alpha, _GREATEST_SHAPE) if alpha > _LEAST_SHAPE else _LEAST_SHAPE
    n_classes = len(rates)
    log_gamma = math.lgamma(alpha + 1)
    log_cut = math.log(alpha) - 1 / math.sqrt(alpha) if alpha > 1 else -math.inf
    below = 0.0  # the rates so far, summed
    for rank in range(1, n_classes):
        log_share = math.log(rank / n_classes)
        log_cut = max(log_cut, (log_share + log_gamma) / alpha)
        # Newton's method cannot fail here: the log of the distribution function is concave in the log of the cut.
        for _ in range(50):
            cut = math.exp(log_cut)
            tail = _series_tail(alpha, cut)
            step = (log_share - (alpha * log_cut - cut - log_gamma + math.log1p(tail))) * (1 + tail) / alpha
            log_cut += step
            if abs(step) < 1e-11 * max(1.0, abs(log_cut)):
                break
        total = rank * tail / (1 + tail)  # as P(alpha + 1, x) = P(alpha, x) tail / (1 + tail)
        rates[rank - 1], below = total - below, total
    rates[n_classes - 1] = n_classes - below


@inline_kernel
def _series_tail(alpha: float, x: float) -> float:
    """The series of the incomplete gamma function P(alpha, x) (DLMF 8.7.1), scaled to start at 1, less that 1."""
    term, tail = 1.0, 0.0
    for index in range(1, 20_000):
        term *= x / (alpha + index)
        tail += term
        if term <= 1e-16 * tail:
            break
    return tail
