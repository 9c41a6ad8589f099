"""Effective sample sizes and R-hat (Vehtari et al. 2021), from ArviZ."""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats

LEAST_DRAWS = 20  # in each chain; with fewer, autocorrelations are noise
_ENSEMBLE_PARTS = 4
_TAILS = (0.05, 0.95)


class Diagnostics(NamedTuple):
    """One value for each column. NaN means unknown: the chains are too short, or the column never changes."""

    bulk: Floats
    tail: Floats
    rhat: Floats

    @property
    def ess(self) -> Floats:
        return np.minimum(self.bulk, self.tail)


def diagnose(values: Floats, walkers: bool = False) -> Diagnostics:
    """Rank-normalised split diagnostics of chain x draw x column. One chain is judged by its two halves.

    Walkers move by way of each other, so they are judged as one ensemble: the effective size is that of its mean, and
    R-hat is the worse of two, between the quarters of the run and between the walkers, which finds a stuck one.
    """
    _, n_draws, n_columns = values.shape
    found = np.full((3, n_columns), np.nan)
    parts = _ENSEMBLE_PARTS if walkers else 2
    if n_draws < LEAST_DRAWS * parts // 2:
        return Diagnostics(*found)
    from arviz_stats.base import array_stats
    from scipy.special import ndtri

    # ArviZ would spend most of its time ranking each column three times and turning the ranks into normal scores.
    size = values.shape[0] * parts * (n_draws // parts)
    scores = ndtri((np.arange(1, size + 0.75, 0.5) - 3 / 8) / (size + 1 / 4))

    def ess(split: Floats) -> float:
        if not walkers:
            return float(array_stats.ess(split, method="identity"))
        ensemble = split.reshape(parts, len(values), -1).mean(axis=1)
        if not ensemble.var():
            return 0.0
        return min(size, float(array_stats.ess(ensemble, method="identity")) * split.var() / ensemble.var())

    def rhat(split: Floats) -> float:
        groupings = [split.reshape(parts, -1), np.hstack(np.split(split, parts))] if walkers else [split]
        return max(float(array_stats.rhat(groups, method="identity")) for groups in groupings)

    with np.errstate(divide="ignore", invalid="ignore"):
        for column in range(n_columns):
            draws = np.ascontiguousarray(values[:, :, column])
            if not 0 < np.ptp(draws) < np.inf:
                continue
            split = _split(draws, parts)
            normal = _by_rank(split, scores)
            folded = _by_rank(abs(split - np.median(split)), scores)
            tail = min(ess((split <= limit).astype(float)) for limit in np.quantile(draws, _TAILS))
            found[:, column] = ess(normal), tail, np.fmax(rhat(normal), rhat(folded))
    return Diagnostics(*found)


def _split(draws: Floats, parts: int) -> Floats:
    """Every chain's first part, then every chain's second, and so on."""
    length = draws.shape[1] // parts
    starts = np.linspace(0, draws.shape[1] - length, parts).astype(int)
    return np.concatenate([draws[:, start : start + length] for start in starts])


def _by_rank(draws: Floats, scores: Floats) -> Floats:
    """Each draw's score. Ties share their mean rank, so `scores` goes by half ranks."""
    _, group, counts = np.unique(draws, return_inverse=True, return_counts=True)
    return scores[2 * np.cumsum(counts) - counts - 1][group].reshape(draws.shape)
