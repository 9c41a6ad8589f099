"""The birth-death prior with sampled rates, given the root's age and the number of tips.

Ages depend on the rates only through the kernel's `growth`, birth - death, and its `sampled_birth`. Serial sampling
gives a kernel of the same form (Stadler & Yang 2013), so with dated tips those two are sampled as well. Each age is
then normalised above its oldest tip, which unlike the flanking tips does not depend on the order of the Newick text.
"""

from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel
from softclock.model.constraints import Constraints, FreeAges
from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Beta, Gamma
from softclock.model.time_priors.base import TimePrior
from softclock.model.time_priors.birth_death import log_h, log_integral, log_total_mass, start_counts
from softclock.model.tree import Tree

SAMPLING, FIRST_START = range(2)  # the constants
# On rates times the root's age. They span a few old splits in a large group, and many young ones after high turnover.
# A clade grows by the exponential of the first, so even a million species make it only 14.
DIVERSIFICATION_PRIOR, SAMPLED_BIRTH_PRIOR = Gamma(1.0, 0.25), Gamma(0.25, 0.01)
TURNOVER_PRIOR = Beta(1.0, 1.0)


@dataclass(frozen=True)
class EstimatedBirthDeath(TimePrior):
    sampling: float = 0.0  # 0 if it is unknown
    multiplicative: bool = False
    diversification_prior: Gamma | None = None  # per unit of time; None for ours
    turnover_prior: Beta = TURNOVER_PRIOR  # where the sampled fraction is known

    def __post_init__(self) -> None:
        if not 0 <= self.sampling <= 1:
            raise ValueError("a sampling fraction from 0 to 1")

    def validate(self, constraints: Constraints) -> None:
        super().validate(constraints)
        if self.sampling and constraints.tip_ages is not None:
            raise ValueError("dated tips have no one sampling fraction")

    @property
    def conditional(self) -> bool:
        return not self.multiplicative

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        stated, role = self.diversification_prior, Role.HYPERPARAMETER
        return (
            Parameter("diversification", role, "diversification", (), stated or DIVERSIFICATION_PRIOR, -1, not stated),
            Parameter("turnover", role, "turnover", (), self.turnover_prior)
            if self.sampling
            else Parameter("sampled_birth", role, "sampled_birth", (), SAMPLED_BIRTH_PRIOR, -1),
        )

    @property
    def summary(self) -> str:
        construction = "multiplicative" if self.multiplicative else "conditional"
        return f"birth-death with estimated rates, {construction}" + f", sampling {self.sampling:g}" * (
            self.sampling > 0
        )

    @property
    def methods(self) -> str:
        joined = "multiplied by" if self.multiplicative else "conditional on"
        first = f"the prior {self.diversification_prior}"
        if not self.diversification_prior:
            first = f"the prior {DIVERSIFICATION_PRIOR} on its product with the root's age"
        second = f"the turnover, death / birth, had {self.turnover_prior}; the sampled fraction was {self.sampling:g}"
        if not self.sampling:
            second = f"the birth rate times the unknown sampled fraction and the root's age had {SAMPLED_BIRTH_PRIOR}"
        return (
            "The prior on node ages was a birth-death process given the root's age and the number of tips "
            f"(Yang & Rannala 1997), {joined} the calibrations, and its rates were estimated. "
            f"The diversification rate, birth - death, had {first}, and {second}."
        )

    def constants(self, tree: Tree, free_ages: FreeAges) -> Floats:
        return np.array([self.sampling, *start_counts(free_ages.floors[free_ages.leaders[1:]])])

    @staticmethod
    @inline_kernel
    def log_kernel(constants: Floats, parameters: Records, age: float) -> float:
        growth, sampled_birth = kernel_shape(constants, parameters[0].value, parameters[1].value)
        return log_h(growth, sampled_birth, age)

    @staticmethod
    @inline_kernel
    def log_normaliser(constants: Floats, parameters: Records, root_age: float, at_root: float) -> float:
        growth, sampled_birth = kernel_shape(constants, parameters[0].value, parameters[1].value)
        return -log_total_mass(growth, sampled_birth, constants[FIRST_START:], root_age, at_root)

    @staticmethod
    @inline_kernel
    def log_mass(constants: Floats, parameters: Records, width: float, below: float, above: float) -> float:
        return log_integral(parameters[0].value, width, below, above)


@inline_kernel
def kernel_shape(constants: Floats, growth: float, second: float) -> tuple[float, float]:
    """The second parameter is `sampled_birth` itself, or the odds of the turnover."""
    return growth, constants[SAMPLING] * growth * (1 + second) if constants[SAMPLING] else second
