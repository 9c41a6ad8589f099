"""What each move is for, and how often it is tried."""

from typing import Any

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.sampling.moves import kinds

# What each move is for, with its kind and first step. A role's place here is part of the keys in checkpoints.
ROLES = {
    "age": (kinds.SLIDE, 0.5),
    "followers": (kinds.STRETCH, 0.05),
    "clade": (kinds.STRETCH, 0.05),
    "slice": (kinds.WARP, 0.3),
    "jump": (kinds.JUMP, 1.0),
    "clade jump": (kinds.JUMP, 1.0),
    "tree jump": (kinds.JUMP, 1.0),
    "squeeze": (kinds.SQUEEZE, 0.2),
    "whole tree": (kinds.STRETCH, 0.05),
    "ages with mu": (kinds.STRETCH, 0.05),
    "length": (kinds.LENGTH, 2.0),
    "ridge": (kinds.RIDGE, 2.0),
    "rate": (kinds.RATE, 1.0),
    "mu": (kinds.SCALE, 0.2),
    "all rates": (kinds.SCALE, 0.02),
    "sigma2": (kinds.SCALE, 0.3),
    "spread": (kinds.SPREAD, 0.3),
    "every mu": (kinds.SCALE, 0.1),
    "every sigma2": (kinds.SPREAD, 0.2),
    "mu_bar": (kinds.MEAN, 0.5),
    "sigma2_bar": (kinds.MEAN, 0.5),
    "substitution": (kinds.SUBSTITUTION, 0.2),
    "swap": (kinds.SWAP, 1.2),
    "time prior": (kinds.TIME_PRIOR, 0.3),
    "knots with mu": (kinds.KNOTS, 0.05),
    "age on a ridge": (kinds.SLIDE, 0.5),
    "time prior with ages": (kinds.QUANTILES, 0.3),
    "lineage": (kinds.LINEAGE, 1.5),
    "clade lineage": (kinds.LINEAGE, 1.0),
    "new effects": (kinds.EFFECTS, 1.0),
    "variance with effects": (kinds.EFFECTS, 0.5),
    "mu with effects": (kinds.EFFECTS, 0.2),
    "variance with rates": (kinds.SPREAD, 0.4),
    "trajectory": (kinds.TRAJECTORY, 0.1),
    "wide squeeze": (kinds.SQUEEZE, 0.3),
    "ranks": (kinds.RANKS, 0.5),
    "oldest slice": (kinds.WARP, 0.1),
    "ramp": (kinds.TRAJECTORY, 0.01),
}
# Beside trajectories, moves run this many times less often. Those on what a trajectory leaves alone keep their pace, as
# do those on the long tails of the time scale and of mu. So do those that reorder ages, if trajectories do not.
RARER, AGES_RARER = 8, 2
NEVER_RARER = {"substitution", "ridge", "time prior", "whole tree", "mu with effects", "oldest slice"}
NEVER_RARER |= {"variance with rates"}
OF_ORDER = {"age", "jump", "swap", "squeeze", "ranks"}
OF_AGES = {"followers", "clade", "slice", "clade jump"}


def periods_beside_trajectories(*, by_quantiles: bool) -> Floats:
    """For each role, the factor on its moves' periods."""
    factors = dict.fromkeys(NEVER_RARER, 1.0)
    if by_quantiles:
        factors |= dict.fromkeys(OF_ORDER, 1) | dict.fromkeys(OF_AGES, AGES_RARER)
    return np.array([factors.get(role, RARER) for role in ROLES])


def how_often(frequency: Any) -> dict[str, Any]:
    """The fields of a move that is to be tried about this many times in an iteration."""
    period = 2 ** np.log2(1 / (frequency + (frequency == 0))).clip(0).round()
    return {"repeats": np.round(frequency * period), "period": period}


def carried(keys: Ints, values: Floats, moves: Records, defaults: Floats) -> Floats:
    """What was tuned for the moves with these keys, laid out for a new schedule."""
    _, old, new = np.intersect1d(keys, moves["key"], assume_unique=True, return_indices=True)
    found = defaults.copy()
    found[new] = values[old]
    return found
