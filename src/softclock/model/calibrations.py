"""Fossil calibration densities (Yang & Rannala 2006; Inoue et al. 2010; Wilkinson et al. 2011)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from softclock.arrays import Floats
from softclock.jit import kernel
from softclock.model.special import log_normal_cdf, log_student_cdf

KINDS = ("L", "U", "B", "G", "SN", "ST", "S2N")
LOWER, UPPER, BOUNDS, GAMMA, SKEW_NORMAL, SKEW_T, TWO_SKEW_NORMALS = range(7)
PARAMETERS = {
    "L": ("minimum", "offset", "scale", "left tail"),
    "U": ("maximum", "right tail"),
    "B": ("minimum", "maximum", "left tail", "right tail"),
    "G": ("shape", "rate"),
    "SN": ("location", "scale", "shape"),
    "ST": ("location", "scale", "shape", "degrees of freedom"),
    "S2N": ("weight", "location", "scale", "shape", "location", "scale", "shape"),
}
TRAILING_DEFAULTS = {"L": (0.1, 1.0, 0.025), "U": (0.025,), "B": (0.025, 0.025)}
HARD_TAIL = 1e-12  # a bound with a smaller tail is a wall for all practical purposes
ROW_WIDTH = 8


@dataclass(frozen=True)
class Calibration:
    kind: str
    parameters: tuple[float, ...]  # all of them

    @classmethod
    def of(cls, kind: str, *given: float) -> "Calibration":
        """Fills in the defaults. A ValueError says what is wrong with the numbers."""
        names, defaults = PARAMETERS[kind], TRAILING_DEFAULTS.get(kind, ())
        absent = len(names) - len(given)
        if not 0 <= absent <= len(defaults):
            raise ValueError(f"{kind} is given {len(given)} numbers; write {kind}({', '.join(names)})")
        calibration = cls(kind, tuple(map(float, (*given, *defaults[len(defaults) - absent :]))))
        calibration._validate()
        return calibration

    def _validate(self) -> None:
        values = self.parameters
        for name, value in zip(PARAMETERS[self.kind], values, strict=True):
            if not math.isfinite(value):
                raise ValueError(f"the {name} is {value}; give a finite number")
            if name.endswith("tail") or name == "weight":
                if not 0 <= value <= 1 or (value == 1 and name != "weight"):
                    raise ValueError(f"the {name} {value:g} is a probability; give a number from 0 to 1")
            elif name == "offset" or (name == "minimum" and self.kind == "B"):
                if value < 0:
                    raise ValueError(f"the {name} {value:g} is negative; give 0 or more")
            elif value <= 0 and name != "location" and (name != "shape" or self.kind == "G"):
                raise ValueError(f"the {name} is {value:g}; give a positive number")
        if self.kind == "B" and values[0] >= values[1]:
            relation = "exceeds" if values[0] > values[1] else "equals"
            raise ValueError(f"minimum {values[0]:g} {relation} maximum {values[1]:g}; write B(min, max)")
        if self.kind == "B" and values[2] + values[3] >= 1:
            raise ValueError("the two tails add up to 1 or more; make them small, such as 0.025")

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(f'{value:.10g}' for value in self.parameters)})"

    @property
    def row(self) -> Floats:
        """As `calibration_log_density` takes it: the kind, then the parameters."""
        row = np.zeros(ROW_WIDTH)
        row[: 1 + len(self.parameters)] = KINDS.index(self.kind), *self.parameters
        return row

    def log_density(self, ages: ArrayLike) -> Floats:
        ages = np.asarray(ages, dtype=float)
        out = np.empty(ages.size)
        _log_densities(self.row, ages.flatten(), out)
        return out.reshape(ages.shape)

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds as written (0 and infinity where there is none), or else the 95% range."""
        if self.kind in ("L", "U", "B"):
            written = dict(zip(PARAMETERS[self.kind], self.parameters, strict=True))
            return written.get("minimum", 0.0), written.get("maximum", math.inf)
        lower, upper = self.quantile([0.025, 0.975])
        return float(lower), float(upper)

    @property
    def hard_limits(self) -> tuple[float, float]:
        """The ages beyond which the density is practically 0."""
        written = dict(zip(PARAMETERS[self.kind], self.parameters, strict=True))
        lower = written["minimum"] if written.get("left tail", 1) < HARD_TAIL else 0.0
        upper = written["maximum"] if written.get("right tail", 1) < HARD_TAIL else math.inf
        return lower, upper

    def quantile(self, probability: ArrayLike) -> Floats:
        """Of the density as normalised over positive ages."""
        ages, cumulative = self._distribution
        return np.asarray(np.interp(np.asarray(probability, dtype=float), cumulative / cumulative[-1], ages))

    def cdf(self, age: ArrayLike) -> Floats:
        ages, cumulative = self._distribution
        return np.asarray(np.interp(np.asarray(age, dtype=float), ages, cumulative / cumulative[-1]))

    @property
    def mass(self) -> float:
        """Below 1 for a skew density that reaches negative ages, and for B with a minimum of 0."""
        return float(self._distribution[1][-1])

    @cached_property
    def _distribution(self) -> tuple[Floats, Floats]:
        """The midpoint rule, on a grid that crowds around every age where the density may turn sharply."""
        values = self.parameters
        if self.kind == "G":
            corners = [0.0, values[0] / values[1]]
        else:
            named = zip(PARAMETERS[self.kind], values, strict=True)
            corners = [0.0, *(value for name, value in named if name in ("minimum", "maximum", "location"))]
        reach = max(map(abs, corners)) or max(map(abs, values))
        offsets = reach * np.geomspace(1e-9, 1e7, 6000)
        ages = np.unique(np.add.outer(corners, np.concatenate([-offsets, [0], offsets])).clip(0))
        masses = np.exp(self.log_density((ages[1:] + ages[:-1]) / 2)) * np.diff(ages)
        return ages, np.concatenate([[0], np.cumsum(masses)])


@kernel
def calibration_log_density(row: Floats, age: float) -> float:
    kind = row[0]
    if not age > 0:
        return -math.inf
    if kind == BOUNDS:
        return _bounds(age, row[1], row[2], row[3], row[4])
    if kind == UPPER:
        return _bounds(age, 0.0, row[1], 0.0, row[2])
    if kind == LOWER:
        return _lower_bound(age, row[1], row[2], row[3], row[4])
    if kind == GAMMA:
        return row[1] * math.log(row[2] * age) - math.log(age) - row[2] * age - math.lgamma(row[1])
    if kind == SKEW_NORMAL:
        return _skew_normal(age, row[1], row[2], row[3])
    if kind == SKEW_T:
        return _skew_t(age, row[1], row[2], row[3], row[4])
    first = math.log(row[1]) + _skew_normal(age, row[2], row[3], row[4])
    second = math.log(1 - row[1]) + _skew_normal(age, row[5], row[6], row[7])
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel
def _log_densities(row: Floats, ages: Floats, out: Floats) -> None:
    for index in range(ages.size):
        out[index] = calibration_log_density(row, ages[index])


@kernel
def _left_tail(age: float, minimum: float, height: float, mass: float) -> float:
    """A power curve of the given mass that meets the density at the minimum."""
    if mass < HARD_TAIL:
        return -math.inf
    return math.log(height) + (height * minimum / mass - 1) * math.log(age / minimum)


@kernel
def _bounds(age: float, minimum: float, maximum: float, left: float, right: float) -> float:
    height = (1 - left - right) / (maximum - minimum)
    if age < minimum:
        return _left_tail(age, minimum, height, left)
    if age > maximum:
        return -math.inf if right < HARD_TAIL else math.log(height) - height / right * (age - maximum)
    return math.log(height)


@kernel
def _lower_bound(age: float, minimum: float, offset: float, scale: float, left: float) -> float:
    """A Cauchy density cut off at the minimum."""
    share_above = 0.5 + math.atan(offset / scale) / math.pi
    z = (max(age, minimum) / minimum - 1 - offset) / scale
    height = (1 - left) / (share_above * math.pi * scale * minimum * (1 + z * z))
    return _left_tail(age, minimum, height, left) if age < minimum else math.log(height)


@kernel
def _skew_normal(age: float, location: float, scale: float, shape: float) -> float:
    z = (age - location) / scale
    return math.log(math.sqrt(2 / math.pi) / scale) - z * z / 2 + log_normal_cdf(shape * z)


@kernel
def _skew_t(age: float, location: float, scale: float, shape: float, freedom: float) -> float:
    z = (age - location) / scale
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    student = constant - (freedom + 1) / 2 * math.log1p(z * z / freedom)
    tilt = log_student_cdf(shape * z * math.sqrt((freedom + 1) / (freedom + z * z)), freedom + 1)
    return math.log(2 / scale) + student + tilt
