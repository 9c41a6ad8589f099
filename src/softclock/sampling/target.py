"""A model's posterior, and what its positions mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.likelihood.approximation import Quadratic
from softclock.model.parameters import Role
from softclock.model.specification import Model
from softclock.sampling.moves.jumps import histograms_of
from softclock.sampling.posterior.layout import new_state
from softclock.sampling.posterior.state import State


@dataclass(frozen=True, eq=False)
class Target:
    model: Model

    @cached_property
    def histograms(self) -> Records:
        return histograms_of(self.model)

    def state(self, quadratics: Sequence[Quadratic]) -> State:
        return new_state(self.model, quadratics, self.histograms)

    def columns(self, branch_rates: bool = False) -> dict[str, int]:
        return self.model.parameters.columns(branch_rates)

    def values(self, positions: Floats, columns: dict[str, int]) -> Floats:
        return self.model.parameters.values(positions, columns)

    def part(self, positions: Floats, name: str) -> Floats:
        """A view of one row of the table of parameters."""
        return positions[..., self.model.parameters.places[name]]

    @cached_property
    def substitution_places(self) -> list[Ints]:
        """For each locus, where its substitution parameters lie in a position."""
        table, places = self.model.parameters, [list[int]() for _ in self.model.loci]
        for row in table.with_role(Role.SUBSTITUTION):
            for place, number in enumerate(row.axes[0], table.places[row.name].start):
                places[number - 1].append(place)
        return [np.array(own, dtype=np.int64) for own in places]

    def ages(self, positions: Floats) -> Floats:
        """Of every node."""
        tips = self.model.free_ages.floors[: self.model.tree.n_tips]
        return np.concatenate([np.tile(tips, (*positions.shape[:-1], 1)), self.part(positions, "ages")], axis=-1)

    def log_durations(self, position: Floats) -> Floats:
        """0 for the root."""
        durations = self.model.tree.durations(self.ages(position))
        durations[self.model.tree.root] = 1
        return np.log(durations)

    def log_rates(self, position: Floats) -> Floats:
        """By locus and node; the root's is log mu."""
        tree, log_mu = self.model.tree, self.part(position, "mu")
        if not self.model.clock.relaxed:
            return np.tile(log_mu[:, None], tree.n_nodes)
        return np.insert(self.part(position, "rates").reshape(len(log_mu), -1), tree.root, log_mu, axis=1)

    def log_lengths(self, position: Floats) -> Floats:
        """Of the pieces, by locus and node."""
        return self.log_rates(position) + self.log_durations(position)

    def variances(self, position: Floats) -> Floats:
        """Each locus's sigma2."""
        return np.exp(self.part(position, "sigma2")) if self.model.clock.relaxed else np.zeros(len(self.model.loci))

    def coordinates(self, position: Floats) -> list[Floats]:
        """Each locus's branch lengths, and then its substitution parameters."""
        loci = zip(self.model.loci, np.exp(self.log_lengths(position)), self.substitution_places, strict=True)
        return [np.append(locus.tree.branch_lengths(pieces), np.exp(position[own])) for locus, pieces, own in loci]
