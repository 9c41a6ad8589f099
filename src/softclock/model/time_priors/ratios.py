"""A prior on each age as a share of its parent's, which leaves every clade its own scale of time.

One birth-death process wants all clades to diversify alike. In a large real tree they do not, and hundreds of nodes
then outweigh the clock: a young radiation is stretched, and its rates are lowered to match. Here a clade's scale is
one ratio, however many nodes it has.

The odds of that ratio are the clade's height over its stem's duration. They are log-logistic, with a median of
`odds` (log n)^`exponent` for a clade of n tips. A pure birth process gives nearly that.
"""

import math

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel
from softclock.model.constraints import Constraints, FreeAges
from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Gamma
from softclock.model.time_priors.flat import Flat
from softclock.model.tree import Tree

ODDS, EXPONENT, SCALE = range(3)
# They span birth-death trees of any turnover and sampling, the coalescent, and published trees of birds and mammals.
PRIORS = {"ratio_odds": Gamma(2, 1), "ratio_exponent": Gamma(4, 3), "ratio_scale": Gamma(10, 12)}


class AgeRatios(Flat):
    """It has no kernel in the age alone. The sampler adds `log_ratio_density` for each node below the root."""

    summary = "ratios to the parent's age, with estimated parameters"
    methods = (
        "In the prior on node ages, each node's height above its oldest tip, divided by the duration of the branch "
        "above it, was independently log-logistic, so that every clade had its own scale of time. For a clade of n "
        "tips the median was a (ln n)^b, and the scale of the logarithm s. These were estimated, with the priors "
        "{}, {} and {} on a, b and s. The density was multiplied by the calibrations."
    ).format(*PRIORS.values())

    def validate(self, constraints: Constraints) -> None:
        if constraints.braces:
            raise ValueError("braced nodes have no one parent")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(name, Role.HYPERPARAMETER, name, (), prior) for name, prior in PRIORS.items())

    def constants(self, tree: Tree, free_ages: FreeAges) -> Floats:
        """For each node, the log of the log of its number of tips."""
        return np.log(np.log(np.ptp(tree.tip_range, axis=1).clip(2)))


@inline_kernel
def location(log_odds: float, exponent: float, constant: float) -> float:
    return log_odds + exponent * constant


@inline_kernel
def log_odds_slope(height: float, stem: float) -> float:
    """By the node's age."""
    return 1 / height + 1 / stem


@inline_kernel
def standard_score(constants: Floats, parameters: Records, node: int, height: float, stem: float) -> float:
    """Which has the standard logistic distribution."""
    median = location(parameters[ODDS].log_value, parameters[EXPONENT].value, constants[node])
    return (math.log(height / stem) - median) / parameters[SCALE].value


@inline_kernel
def log_ratio_density(constants: Floats, parameters: Records, node: int, height: float, stem: float) -> float:
    """Of the node's age, given its parent's."""
    size = abs(standard_score(constants, parameters, node, height, stem))
    return math.log(log_odds_slope(height, stem) / (parameters[SCALE].value * (1 + math.exp(-size)) ** 2)) - size
