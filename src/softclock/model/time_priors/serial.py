"""The birth-death prior with serial sampling, for dated tips (Stadler & Yang 2013). Its kernel has the same form."""

import math
from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel
from softclock.model.constraints import FreeAges
from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Gamma
from softclock.model.time_priors.birth_death import BirthDeath, log_h, log_integral
from softclock.model.tree import Tree

GROWTH, SAMPLED_BIRTH, BIRTH, FIRST_START = range(4)  # the constants


@dataclass(frozen=True)
class SerialBirthDeath(BirthDeath):
    multiplicative: bool = True
    psi: float = 0.0
    birth_prior: Gamma | None = None  # with it birth is sampled, and the other rates stay in proportion

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.multiplicative and self.psi >= 0):
            raise ValueError("the multiplicative construction, and a psi of 0 or more")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("birth", Role.TIME_PRIOR, "birth", (), self.birth_prior, -1),) if self.birth_prior else ()

    @property
    def summary(self) -> str:
        rates = f"birth {self.birth:g}, death {self.death:g}, sampling {self.sampling:g}, psi {self.psi:g}"
        if self.birth_prior:
            rates = f"birth, death and psi as {self.birth:g} : {self.death:g} : {self.psi:g}"
            rates += f", and {self.birth_prior} on birth times the root's age"
        return f"birth-death with serial sampling: {rates}"

    @property
    def methods(self) -> str:
        return (
            "Node ages had the prior of a birth-death process with serial sampling (Stadler & Yang 2013): "
            f"{self._rates}, sampling rate {self.psi:g}."
        ) + bool(self.birth_prior) * (
            " The three rates were multiplied by a common factor, which was estimated: the birth rate times the "
            f"root's age had the prior {self.birth_prior}."
        )

    @property
    def shape(self) -> tuple[float, float]:
        if not self.psi:
            return super().shape
        net = self.birth - self.death - self.psi
        growth = math.sqrt(net * net + 4 * self.birth * self.psi)
        return growth, (growth - net) / 2 + self.birth * self.sampling

    def starts(self, tree: Tree, free_ages: FreeAges) -> Floats:
        flanking = tree.flanking_ages(free_ages.floors[: tree.n_tips]).tolist()
        return np.array([max(flanking[node] for node in group) for group in free_ages.groups]) * (self.psi > 0)

    def constants(self, tree: Tree, free_ages: FreeAges) -> Floats:
        return np.array([*self.shape, self.birth, *np.sort(self.starts(tree, free_ages)[1:])])

    @staticmethod
    @inline_kernel
    def log_kernel(constants: Floats, parameters: Records, age: float) -> float:
        growth, sampled_birth = _shape(constants, parameters)
        return log_h(growth, sampled_birth, age)

    @staticmethod
    @inline_kernel
    def log_normaliser(constants: Floats, parameters: Records, root_age: float, at_root: float) -> float:
        growth, sampled_birth = _shape(constants, parameters)
        total, start, log_mass = 0.0, -1.0, 0.0
        for index in range(FIRST_START, constants.size):
            if constants[index] != start:
                start = constants[index]
                log_mass = log_integral(growth, root_age - start, log_h(growth, sampled_birth, start), at_root)
            total -= log_mass
        return total


@inline_kernel
def _shape(constants: Floats, parameters: Records) -> tuple[float, float]:
    factor = parameters[0].value / constants[BIRTH] if parameters.size else 1.0
    return constants[GROWTH] * factor, constants[SAMPLED_BIRTH] * factor
