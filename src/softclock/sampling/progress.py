"""All that a run has done so far. It is replaced whole after each round, and is what a checkpoint holds."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.sampler import Chain


class Stage(IntEnum):
    TUNING = 0  # windows of growing length, each followed by new directions
    SETTLING = 1  # the rest of the burn-in, in which only steps and blocks adapt
    SAMPLING = 2


@dataclass(frozen=True, eq=False)
class Progress:
    seed: int
    chains: tuple[Chain, ...]
    centre: Floats  # a typical position, for which the moves are tuned
    repeats: Floats  # how many times over each free age is moved
    expansion: Floats | None = None  # the position at which the exact likelihood's surrogate was made
    tilt: Floats | None = None  # added to the slopes of a surrogate that is sampled without correction
    level: float = 0.0  # and to its lnL, so that it has the exact one's mean
    regression: Regression | None = None
    metric: Floats | None = None  # of the Hamiltonian trajectories, while there are any
    keys: Ints | None = None  # of the moves that the next two were tuned for
    steps: Floats | None = None
    variances: Floats | None = None  # that each adds to its block's log ratio, under the exact likelihood
    modes: Floats | None = None  # `Modes.regressions`, once they have been looked for
    stage: Stage = Stage.TUNING
    window: int = 0
    burnin: int = 0  # this and the next are iterations of each chain
    iterations: int = 0  # in this window or stage
    end: int = 0  # of this window or stage; under --ess, when the draws are next judged
    thinning: int = 1
    autocorrelation_time: float = 0.0  # of the slowest column, in iterations
    watched: tuple[int, ...] = ()  # columns that have failed a full diagnosis
    draws: tuple[Floats, ...] = ()  # of this window or stage, round by round: chain x draw x column
    log_length_sums: Floats | None = None
    times_wrong: Floats | None = None
    n_recorded: int = 0  # the draws behind `times_wrong`

    @property
    def n_draws(self) -> int:
        """In each chain."""
        return sum(block.shape[1] for block in self.draws)

    @property
    def values(self) -> Floats:
        """In the layout that a checkpoint gives back, as the rounding of a sum depends on it."""
        return np.ascontiguousarray(self.draws[0] if len(self.draws) == 1 else np.concatenate(self.draws, axis=1))
