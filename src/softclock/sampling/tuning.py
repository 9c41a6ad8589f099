"""What the moves are tuned to: the likelihood's local shape, and what a window of draws shows."""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.approximation import Quadratic
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.sampling.directions import AgeRegression
from softclock.sampling.surrogate import surrogate
from softclock.sampling.target import Target


class Quadratics(NamedTuple):
    loci: list[Quadratic]
    ridges: Floats

    @classmethod
    def of(cls, target: Target, expansion: Floats | None, executor: Executor) -> "Quadratics":
        model = target.model
        if model.likelihood == Likelihood.EXACT:
            points = [None] * len(model.loci) if expansion is None else target.coordinates(expansion)
            found = list(executor.map(surrogate, zip(model.loci, points, strict=True), model.substitution))
            return cls([each.quadratic for each in found], np.concatenate([each.ridges for each in found]))
        fits = [locus.fit for locus in model.loci if locus.fit and model.likelihood != Likelihood.NONE]
        if model.likelihood == Likelihood.FIXED:
            return cls([Quadratic.flat(fit.lengths) for fit in fits], np.zeros(0))
        return cls([Quadratic.of(fit, model.transform, model.n_states) for fit in fits], np.zeros(0))


def window_centre(target: Target, columns: dict[str, int], values: Floats, log_lengths: Floats) -> Floats:
    """The position with the window's mean ages, and its mean logs of all else."""
    fields, tree = target.fields, target.model.tree
    places = np.fromiter(columns.values(), dtype=np.int64)
    logged = places >= fields.log_mu.start
    centre = np.zeros(fields.size)
    centre[places] = values.mean(axis=(0, 1))
    centre[places[logged]] = np.log(values[:, :, logged].clip(1e-300)).mean(axis=(0, 1))
    centre[fields.log_rates] = log_lengths - np.tile(target.log_durations(centre), len(target.model.loci))
    centre[fields.log_rates][tree.root :: tree.n_nodes] = centre[fields.log_mu]
    return centre


def fit_regression(target: Target, values: Floats) -> AgeRegression:
    """An age that several nodes share leans on the youngest of their parents."""
    tree, pooled = target.model.tree, values.reshape(-1, values.shape[-1])
    ages, log_mu = pooled[:, : tree.n_tips - 1], np.log(pooled[:, tree.n_tips - 1 :][:, : len(target.model.loci)])
    means = ages.mean(axis=0).tolist()
    above = [min(tree.parent[list(group)], key=lambda node: means[node - tree.root]) for group in target.groups[1:]]
    parents = np.array([-1, *target.group_of[above]])
    log_heights = np.log(ages[:, target.leaders - tree.root] - target.floors[target.leaders])
    return AgeRegression.fit(log_heights, log_mu.mean(axis=1), parents)
