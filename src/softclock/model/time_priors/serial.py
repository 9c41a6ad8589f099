"""The birth-death prior with serial sampling, for dated tips (Stadler & Yang 2013). Its kernel has the same form."""

import math
from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel
from softclock.model.constraints import FreeAges
from softclock.model.time_priors.birth_death import GROWTH, SAMPLED_BIRTH, BirthDeath, log_total_mass, start_counts
from softclock.model.tree import Tree

FIRST_START = 2  # of the constants


@dataclass(frozen=True)
class SerialBirthDeath(BirthDeath):
    multiplicative: bool = True
    psi: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.multiplicative and self.psi >= 0):
            raise ValueError("the multiplicative construction, and a psi of 0 or more")

    @property
    def summary(self) -> str:
        rates = f"birth {self.birth:g}, death {self.death:g}, sampling {self.sampling:g}, psi {self.psi:g}"
        return f"birth-death with serial sampling: {rates}"

    @property
    def methods(self) -> str:
        return (
            "Node ages had the prior of a birth-death process with serial sampling (Stadler & Yang 2013): "
            f"{self._rates}, sampling rate {self.psi:g}."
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
        return np.array([*self.shape, *start_counts(self.starts(tree, free_ages)[1:])])

    @staticmethod
    @inline_kernel
    def log_normaliser(constants: Floats, parameters: Records, root_age: float, at_root: float) -> float:
        return -log_total_mass(constants[GROWTH], constants[SAMPLED_BIRTH], constants[FIRST_START:], root_age, at_root)
