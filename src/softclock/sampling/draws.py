"""Draws from a posterior, under MCMCtree's column names."""

from dataclasses import dataclass

from softclock.arrays import Floats


@dataclass(frozen=True, eq=False)
class Draws:
    columns: tuple[str, ...]  # as in `mcmcfile`, without Gen: t_n8..., mu1..., lnL
    values: Floats  # chain x draw x column
    thinning: int = 1  # iterations between draws
    burnin: int = 0  # iterations that each chain discarded
    walkers: bool = False  # the "chains" are emcee's walkers, which are not independent

    def __getitem__(self, column: str) -> Floats:
        return self.values[:, :, self.columns.index(column)]

    @property
    def ages(self) -> Floats:
        """Of the internal nodes, root first."""
        return self.values[:, :, : sum(column.startswith("t_n") for column in self.columns)]
