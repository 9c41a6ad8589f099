"""What the moves are tuned to: the likelihood's local shape, and what a window of draws shows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.approximation import Quadratic
from softclock.model.specification import Clock, Likelihood
from softclock.parallel import Executor
from softclock.sampling.adaptation.directions import AgeRegression
from softclock.sampling.adaptation.surrogate import surrogate
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target

MOST_EFFORT = 12


class Quadratics(NamedTuple):
    loci: list[Quadratic]
    couplings: Floats

    @classmethod
    def of(cls, target: Target, expansion: Floats | None, executor: Executor, corrected: bool = True) -> "Quadratics":
        model = target.model
        if model.likelihood == Likelihood.EXACT:
            points = [None] * len(model.loci) if expansion is None else target.coordinates(expansion)
            found = list(executor.map(surrogate, zip(model.loci, points, strict=True), model.substitution, corrected))
            return cls([each.quadratic for each in found], np.concatenate([each.couplings for each in found]))
        fits = [locus.fit for locus in model.loci if locus.fit and model.likelihood != Likelihood.NONE]
        if model.likelihood == Likelihood.FIXED:
            return cls([Quadratic.flat(fit.lengths) for fit in fits], np.zeros(0))
        return cls([Quadratic.of(fit, model.transform, model.n_states) for fit in fits], np.zeros(0))


def tuned_state(target: Target, quadratics: Sequence[Quadratic], centre: Floats) -> State:
    """With what the prior and the data say of each piece near that position."""
    model, tree, state = target.model, target.model.tree, target.state(quadratics)
    if model.clock == Clock.CORRELATED:
        durations = tree.durations(target.all_ages(centre[target.fields.ages]))
        state.nodes["span"] = (durations + durations[tree.parent]) / 2
    pieces = state.pieces.reshape(len(model.loci), tree.n_nodes)
    for own, locus, quadratic, point, logs in zip(
        pieces, model.loci, quadratics, target.coordinates(centre), target.log_lengths(centre), strict=False
    ):
        seen = locus.tree.branch_of_piece >= 0
        slope, precision = np.array(quadratic.near(point))[:, locus.tree.branch_of_piece[seen]]
        own["precision"][seen] = math.inf if model.likelihood == Likelihood.FIXED else model.power * precision
        own["estimate"][seen] = logs[seen] + (slope / precision.clip(1e-9)).clip(-3, 3)
    pooled = pieces["precision"].T.copy()
    if model.clock == Clock.CORRELATED and target.has_likelihood:
        variances = np.outer(state.nodes["span"], np.exp(centre[target.fields.log_sigma2]))
        for node in tree.upward:
            pooled[tree.parent[node]] += pooled[node] / (1 + variances[node] * pooled[node])
    pieces["clade_precision"] = pooled.T
    return state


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


def revise_efforts(target: Target, efforts: Floats, shares: Floats) -> Floats:
    """The slowest age decides when a run ends, so the few that lag far behind the rest get more tries.

    `shares` is how much of each column's variance lies between batches. Efforts go halfway, as it is noisy.
    """
    shares = shares[target.leaders - target.model.tree.root].clip(1e-3, 0.9)
    slowness = efforts * shares / (1 - shares)
    usual = max(1.5 * np.median(slowness), np.quantile(slowness, 0.85))
    return np.sqrt(efforts * slowness / usual).clip(1, MOST_EFFORT)


def fit_regression(target: Target, values: Floats) -> AgeRegression:
    """An age that several nodes share leans on the youngest of their parents."""
    tree, pooled = target.model.tree, values.reshape(-1, values.shape[-1])
    ages, log_mu = pooled[:, : tree.n_tips - 1], np.log(pooled[:, tree.n_tips - 1 :][:, : len(target.model.loci)])
    means = ages.mean(axis=0).tolist()
    above = [min(tree.parent[list(group)], key=lambda node: means[node - tree.root]) for group in target.groups[1:]]
    parents = np.array([-1, *target.group_of[above]])
    log_heights = np.log(ages[:, target.leaders - tree.root] - target.floors[target.leaders])
    return AgeRegression.fit(log_heights, log_mu.mean(axis=1), parents)
