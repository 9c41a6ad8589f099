"""The table of a model's parameters. Its rows, laid end to end, make a position: what a chain records and stores."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import accumulate, pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from softclock.arrays import Floats
from softclock.model.priors import Beta, Gamma

AGE_COLUMN = "t_n{}"


def age_column(node: int) -> str:
    return AGE_COLUMN.format(node + 1)


class Role(Enum):
    AGE = "age"
    CLOCK = "clock"  # mu and sigma2, of each locus or over them
    RATE = "rate"  # of each branch, at each locus or over all
    SUBSTITUTION = "substitution"
    HYPERPARAMETER = "hyperparameter"  # one number that the prior on ages or the clock samples
    FOSSIL = "fossil"  # which calibrations are wrong, and the chance of that
    LIKELIHOOD = "likelihood"  # follows from the others


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    column: str  # in `mcmcfile`, with a place for a number from each axis; empty if it is not shown
    axes: tuple[Sequence[int], ...] = ()  # the loci or nodes that have one, counted from 1
    prior: Gamma | Beta | None = None
    time_power: int = 0  # its dimension: 1 for an age, and -1 for a rate
    relative: bool = True  # a hyperparameter's gamma prior is on its value in units of the root's age

    @property
    def logged(self) -> bool:
        """A position holds its logarithm, or under a beta prior that of its odds."""
        return self.role not in (Role.AGE, Role.FOSSIL, Role.LIKELIHOOD)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes))

    @property
    def columns(self) -> list[str]:
        return [self.column.format(*numbers) for numbers in product(*self.axes)] if self.column else []


class Parameters:
    """The rows are in the order of `mcmcfile`. In a position the rates come last, as most draws leave them out."""

    def __init__(self, rows: Iterable[Parameter]) -> None:
        self.rows = {row.name: row for row in rows}
        laid = sorted(self.rows.values(), key=lambda row: (row.role == Role.RATE, not row.column))
        ends = pairwise(accumulate((row.size for row in laid), initial=0))
        self.places = {row.name: slice(*pair) for row, pair in zip(laid, ends, strict=True)}
        self.logged = np.repeat([row.logged for row in laid], [row.size for row in laid])
        self._shares = np.repeat([isinstance(row.prior, Beta) for row in laid], [row.size for row in laid])
        self.size = len(self.logged)
        self.size_without_rates = self.size - sum(row.size for row in self.with_role(Role.RATE))

    def with_role(self, *roles: Role) -> list[Parameter]:
        return [row for row in self.rows.values() if row.role in roles]

    def columns(self, branch_rates: bool = False) -> dict[str, int]:
        """The columns of `mcmcfile`, and where each lies in a position."""
        return {
            column: place
            for name, row in self.rows.items()
            if branch_rates or row.role != Role.RATE
            for place, column in enumerate(row.columns, self.places[name].start)
        }

    def values(self, positions: Floats, columns: dict[str, int]) -> Floats:
        places = np.fromiter(columns.values(), dtype=np.int64)
        values = positions[..., places]
        np.exp(values, out=values, where=self.logged[places])
        values[..., self._shares[places]] /= 1 + values[..., self._shares[places]]
        return values

    def positions(self, values: Floats) -> Floats:
        """Back from the values of their first columns."""
        logged, shares = self.logged[: values.shape[-1]], self._shares[: values.shape[-1]]
        odds = values / (1 - values * shares).clip(1e-16)
        return np.where(logged, np.log(odds.clip(1e-300)), values)

    def split(self, position: Floats) -> dict[str, Floats]:
        """Views, along the last axis."""
        return {name: position[..., places] for name, places in self.places.items()}

    def join(self, parts: Mapping[str, ArrayLike]) -> Floats:
        """A part that is missing is 0, and one that this model lacks is left out."""
        position = np.zeros(self.size)
        for name in self.places.keys() & parts.keys():
            position[self.places[name]] = np.ravel(parts[name])
        return position
