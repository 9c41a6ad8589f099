"""The widths of the ages' 95% intervals, and their Monte Carlo errors."""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.sampling.draws import Draws

_N_BATCHES = 32
_TAILS, _REACH = np.array([0.025, 0.975]), 0.01


class Intervals(NamedTuple):
    """By internal node, in the model's time unit."""

    mean: Floats
    lower: Floats
    upper: Floats
    width_error: Floats

    @property
    def width(self) -> Floats:
        return self.upper - self.lower

    @classmethod
    def of(cls, draws: Draws) -> "Intervals":
        """To first order a quantile errs by the share of draws below it, over the density; batches show that error."""
        ages = draws.ages
        before, limits, after = np.quantile(ages, [_TAILS - _REACH, _TAILS, _TAILS + _REACH], axis=(0, 1))
        spacing = (after - before) / (2 * _REACH)
        influence = (ages <= limits[0]) * spacing[0] - (ages <= limits[1]) * spacing[1]
        # Walkers depend on each other, so their batches are stretches of the whole ensemble.
        series = influence.mean(axis=0) if draws.walkers else influence.reshape(-1, ages.shape[2])
        batches = np.array([part.mean(axis=0) for part in np.array_split(series, min(_N_BATCHES, len(series)))])
        error = batches.std(axis=0) / np.sqrt(max(len(batches) - 1, 1))
        return cls(ages.mean(axis=(0, 1)), limits[0], limits[1], error)
