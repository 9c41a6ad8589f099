"""The birth-death prior on ages (Yang & Rannala 2006).

Its kernel is h(t) = exp(growth t) / (1 + sampled_birth u(t))^2, where u(t) = (exp(growth t) - 1) / growth. Everything
is in logs, so that any time unit works.
"""

import math
from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel, kernel
from softclock.model.constraints import FreeAges
from softclock.model.time_priors.base import TimePrior
from softclock.model.tree import Tree

GROWTH, SAMPLED_BIRTH, N_NORMALISED = range(3)  # the constants
_LARGEST_EXPONENT = 600

Shape = tuple[float, float]  # growth and sampled_birth


@dataclass(frozen=True)
class BirthDeath(TimePrior):
    birth: float = 1.0
    death: float = 1.0
    sampling: float = 0.0
    multiplicative: bool = False

    def __post_init__(self) -> None:
        if not (self.birth > 0 and self.death >= 0 and 0 <= self.sampling <= 1):
            raise ValueError("a birth rate over 0, a death rate of 0 or more and a sampling fraction from 0 to 1")

    @property
    def conditional(self) -> bool:
        return not self.multiplicative

    @property
    def summary(self) -> str:
        construction = "multiplicative" if self.multiplicative else "conditional"
        return f"birth-death, {construction}: birth {self.birth:g}, death {self.death:g}, sampling {self.sampling:g}"

    @property
    def methods(self) -> str:
        joined = "multiplied by" if self.multiplicative else "conditional on"
        return f"The prior on node ages was a birth-death process ({self._rates}), {joined} the calibrations."

    @property
    def _rates(self) -> str:
        return f"birth rate {self.birth:g}, death rate {self.death:g}, sampling fraction {self.sampling:g}"

    @property
    def shape(self) -> Shape:
        return float(self.birth - self.death), float(self.birth * self.sampling)

    def starts(self, tree: Tree, free_ages: FreeAges) -> Floats:
        """For each free age, where its kernel starts."""
        return np.zeros(len(free_ages.groups))

    def constants(self, tree: Tree, free_ages: FreeAges) -> Floats:
        return np.array([*self.shape, len(free_ages.groups) - 1])

    def median(self, root_age: float) -> float:
        """Of an age below the root. The kernel's mass up to t is 1 / (sampled_birth + 1 / u(t))."""
        growth, sampled_birth = self.shape
        if not growth:
            return 1 / (sampled_birth + 2 / root_age)
        if growth * root_age > _LARGEST_EXPONENT and not sampled_birth:
            return root_age - math.log(2) / growth
        u_at_root = math.expm1(min(growth * root_age, _LARGEST_EXPONENT)) / growth
        return math.log1p(growth / (sampled_birth + 2 / u_at_root)) / growth

    def log_masses(self, starts: Floats, ages: Floats) -> Floats:
        """Of the kernel, from each start to its age."""
        return _log_masses(*self.shape, starts, ages)

    @staticmethod
    @inline_kernel
    def log_kernel(constants: Floats, parameters: Records, age: float) -> float:
        return log_h(constants[GROWTH], constants[SAMPLED_BIRTH], age)

    @staticmethod
    @inline_kernel
    def log_normaliser(constants: Floats, parameters: Records, root_age: float, at_root: float) -> float:
        return -constants[N_NORMALISED] * log_integral(constants[GROWTH], root_age, 0.0, at_root)

    @staticmethod
    @inline_kernel
    def log_mass(constants: Floats, parameters: Records, width: float, below: float, above: float) -> float:
        return log_integral(constants[GROWTH], width, below, above)


@inline_kernel
def saturating(rate: float, time: float) -> float:
    return time if rate == 0 else -math.expm1(-rate * time) / rate


@inline_kernel
def log_h(growth: float, sampled_birth: float, age: float) -> float:
    if sampled_birth == 0:
        return growth * age
    floor = math.exp(-growth * age) if growth > 0 else 1.0
    return -abs(growth) * age - 2 * math.log(floor + sampled_birth * saturating(abs(growth), age))


@inline_kernel
def log_integral(growth: float, width: float, log_h_below: float, log_h_above: float) -> float:
    """Of h between two ages, from its values there; no nearly equal numbers are subtracted."""
    return (abs(growth) * width + log_h_below + log_h_above) / 2 + math.log(saturating(abs(growth), width))


def start_counts(starts: Floats) -> Floats:
    """Each distinct age at which a kernel starts, followed by how many do."""
    return np.column_stack(np.unique(starts, return_counts=True)).ravel().astype(float)


@inline_kernel
def log_total_mass(growth: float, sampled_birth: float, starts: Floats, root_age: float, at_root: float) -> float:
    """Of all the kernels of `start_counts`, up to the root."""
    total = 0.0
    for index in range(0, starts.size, 2):
        at_start = log_h(growth, sampled_birth, starts[index])
        total += starts[index + 1] * log_integral(growth, root_age - starts[index], at_start, at_root)
    return total


@inline_kernel
def same_quantile(before: Shape, after: Shape, low: float, high: float, age: float) -> tuple[float, float]:
    """The age that divides the mass between two others as `age` did under the earlier kernel, and that map's slope.

    Growth must be positive. With times from `low`, the odds of that division are in proportion to u / (u(high) - u).
    """
    (old_whole, old_factor), (whole, factor) = _odds_terms(before, low, high), _odds_terms(after, low, high)
    old_part, old_rest = math.expm1(before[0] * (age - low)), math.expm1(before[0] * (high - age))
    ratio = old_part / ((1 + old_part) * old_rest) * old_factor / factor
    part = whole * ratio / (1 + ratio)
    old_slope = before[0] * old_whole / (old_part * old_rest)  # of the log odds, by the age
    slope = after[0] * (1 + part) * (1 + ratio) / part
    return low + math.log1p(part) / after[0], old_slope / slope


@inline_kernel
def sampled_birth_from(growth: float, sampled_birth: float, low: float) -> float:
    """From `low` on, the kernel has the same form with this in the place of `sampled_birth`."""
    return sampled_birth / (math.exp(-growth * low) + sampled_birth * saturating(growth, low)) if sampled_birth else 0.0


@inline_kernel
def _odds_terms(shape: Shape, low: float, high: float) -> tuple[float, float]:
    growth, sampled_birth = shape[0], sampled_birth_from(shape[0], shape[1], low)
    whole = math.expm1(growth * (high - low))
    return whole, 1 + sampled_birth * whole / growth


@kernel
def _log_masses(growth: float, sampled_birth: float, starts: Floats, ages: Floats) -> Floats:
    masses = ages.copy()
    for index in range(ages.size):
        below, above = log_h(growth, sampled_birth, starts[index]), log_h(growth, sampled_birth, ages[index])
        masses[index] = log_integral(growth, ages[index] - starts[index], below, above)
    return masses
