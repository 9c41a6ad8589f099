"""Unbounded coordinates for a position, in which the posterior is not far from a Gaussian."""

import numpy as np
from scipy.special import expit, logit

from softclock.analyses.evidence.rate_noise import RateNoise
from softclock.arrays import Floats
from softclock.model.parameters import Role
from softclock.sampling.target import Target


class Chart:
    """A point holds the root's log height, the log odds of each other free age's share of the room below its parents,
    the other parameters' logs in units of that height, and last the rates' noise.

    Both conversions also return the log Jacobians of the positions by the points.
    """

    def __init__(self, target: Target, positions: Floats) -> None:
        """`positions` are typical of the posterior."""
        model, table = target.model, target.model.parameters
        self.target, self.n_ages = target, len(model.free_ages.groups)
        self.rates = RateNoise(target, positions) if model.clock.relaxed else None
        self.floors = model.free_ages.floors[model.free_ages.leaders]
        powers = {name: np.full(row.size, row.time_power * (row.role != Role.RATE)) for name, row in table.rows.items()}
        self.time_powers = table.join(powers)[table.logged]
        self.n_leading = self.n_ages + int(table.logged[: table.size_without_rates].sum())  # all but the noise

    def points(self, positions: Floats) -> tuple[Floats, Floats]:
        model, positions = self.target.model, positions.copy()
        log_jacobian = self.rates.convert(positions, True) if self.rates else np.zeros(len(positions))
        ages = self.target.ages(positions)[:, model.free_ages.leaders]
        scores = np.log(ages - self.floors)
        for group in range(1, self.n_ages):
            scores[:, group] = logit((ages[:, group] - self.floors[group]) / self._room(ages, group))
        logs = positions[:, model.parameters.logged] - scores[:, :1] * self.time_powers
        return np.hstack([scores, logs]), log_jacobian + self._log_jacobian(ages)

    def positions(self, points: Floats) -> tuple[Floats, Floats]:
        model, free_ages = self.target.model, self.target.model.free_ages
        ages = self.floors + np.exp(points[:, : self.n_ages])
        for group in free_ages.order[1:]:
            ages[:, group] = self.floors[group] + self._room(ages, group) * expit(points[:, group])
        positions = np.zeros((len(points), model.parameters.size))
        self.target.part(positions, "ages")[:] = ages[:, free_ages.group_of[model.tree.root :]]
        positions[:, model.parameters.logged] = points[:, self.n_ages :] + points[:, :1] * self.time_powers
        log_jacobian = self.rates.convert(positions, False) if self.rates else 0.0
        return positions, log_jacobian + self._log_jacobian(ages)

    def _room(self, ages: Floats, group: int) -> Floats:
        return ages[:, list(self.target.model.free_ages.parents[group])].min(axis=1) - self.floors[group]

    def _log_jacobian(self, ages: Floats) -> Floats:
        heights = ages - self.floors
        rests = (np.log1p(-heights[:, group] / self._room(ages, group)) for group in range(1, self.n_ages))
        return np.log(heights).sum(axis=1) + sum(rests)
