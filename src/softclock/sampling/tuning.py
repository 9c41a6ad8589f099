"""What the moves are tuned to: the likelihood's local shape, and what a window of draws shows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Records
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.fit import estimates
from softclock.model.specification import Likelihood
from softclock.model.tree import Tree
from softclock.parallel import Executor
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.adaptation.surrogate import surrogate
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target

MOST_REPEATS = 32
# A log length's likelihood is skewed, so its mean lies below its peak by 1/2 to 3/4 of its variance. Over thousands of
# branches that adds up to many standard deviations of what they share.
SKEW = 0.6


class Quadratics(NamedTuple):
    loci: list[Quadratic]
    couplings: list[Floats]  # for each locus, how far all log lengths go with each log substitution parameter

    @classmethod
    def of(cls, target: Target, expansion: Floats | None, executor: Executor, corrected: bool = True) -> "Quadratics":
        model = target.model
        if model.likelihood == Likelihood.EXACT:
            points = (
                estimates(model.loci, model.substitution, executor)
                if expansion is None
                else target.coordinates(expansion)
            )
            found = list(executor.map(surrogate, zip(model.loci, points, strict=True), model.substitution, corrected))
            return cls([each.quadratic for each in found], [each.couplings for each in found])
        fits = [locus.fit for locus in model.loci if locus.fit and model.likelihood != Likelihood.NONE]
        none = [np.zeros(0)] * len(model.loci)
        if model.likelihood == Likelihood.FIXED:
            return cls([Quadratic.flat(fit.lengths) for fit in fits], none)
        return cls([Quadratic.of(fit, model.transform, model.n_states) for fit in fits], none)


def tuned_state(target: Target, quadratics: Sequence[Quadratic], centre: Floats) -> State:
    """With what the prior and the data say of each piece near that position."""
    model, tree, state = target.model, target.model.tree, target.state(quadratics)
    durations = tree.durations(target.ages(centre))
    spans = (durations + durations[tree.parent]) / 2
    if model.clock.inherited:
        state.nodes["span"] = spans
    pieces = state.pieces.reshape(len(model.loci), tree.n_nodes)
    for own, locus, quadratic, point in zip(pieces, model.loci, quadratics, target.coordinates(centre), strict=False):
        seen = locus.tree.branch_of_piece >= 0
        length, slope, precision = np.array([point, *quadratic.near(point)])[:, locus.tree.branch_of_piece[seen]]
        own["precision"][seen] = math.inf if model.likelihood == Likelihood.FIXED else model.power * precision
        own["estimate"][seen] = np.log(length.clip(1e-300)) + (slope / precision.clip(1e-9)).clip(-3, 3)
        own["estimate"][seen] -= SKEW / (own["precision"][seen] + 1)
    pieces["clade_precision"] = pieces["precision"]
    if model.clock.inherited and model.has_likelihood:
        pieces["clade_precision"] = _pooled(tree, pieces["precision"].T, np.outer(spans, target.variances(centre))).T
    if model.lineage_variances:
        _tune_lineages(target, state.lineages, pieces["precision"].clip(0, 1e100), spans, centre)
    return state


def _pooled(tree: Tree, precisions: Floats, variances: Floats) -> Floats:
    """Each node's precision with that from its descendants, which inherit its value in steps of these variances."""
    pooled = precisions.copy()
    for node in tree.upward:
        pooled[tree.parent[node]] += pooled[node] / (1 + variances[node] * pooled[node])
    return pooled


def _tune_lineages(target: Target, lineages: Records, precisions: Floats, spans: Floats, centre: Floats) -> None:
    """`precisions` are by locus and node, and of whole branches."""
    model, tree, pair = target.model, target.model.tree, target.model.tree.children[target.model.tree.root]
    for own, locus, lengths in zip(precisions, model.loci, np.exp(target.log_lengths(centre)), strict=True):
        shares = lengths / locus.tree.branch_lengths(lengths)[locus.tree.branch_of_piece]
        shares[pair] = shares[pair].sum()  # they are moved as one
        own *= shares**2
    total, sigma2 = precisions.sum(axis=0), target.variances(centre)[:, None]
    lineages["span"], lineages["precision"] = spans, total
    lineages["n_loci"] = (total**2 / ((precisions**2).sum(axis=0) + 1e-300)).clip(1)
    inherited, independent = [*(math.exp(target.part(centre, row.name)[0]) for row in model.lineage_variances), 0][:2]
    seen = (precisions / (1 + sigma2 * precisions)).sum(axis=0)
    lineages["clade_precision"] = _pooled(tree, seen / (1 + independent * seen), inherited * spans)


def window_centre(target: Target, positions: Floats, log_lengths: Floats) -> Floats:
    """The mean of positions that lack their rates, with the rates that give these lengths."""
    model, centre = target.model, np.zeros(target.model.parameters.size)
    centre[: positions.shape[-1]] = positions.mean(axis=(0, 1))
    if model.clock.relaxed:
        log_rates = log_lengths.reshape(len(model.loci), -1) - target.log_durations(centre)
        target.part(centre, "rates")[:] = np.delete(log_rates, model.tree.root, axis=1).ravel()
    return centre


def revise_repeats(target: Target, repeats: Floats, shares: Floats, gain: float) -> Floats:
    """The slowest age decides when a run ends, so the few that lag far behind the rest get more tries.

    `shares` is how much of each column's variance lies between batches. The logs of the repeats go `gain` of
    the way to where no age would lag.
    """
    shares = shares[target.model.free_ages.leaders - target.model.tree.root].clip(1e-3, 0.9)
    slowness = repeats * shares / (1 - shares)
    usual = max(1.5 * np.median(slowness), np.quantile(slowness, 0.85))
    return (repeats * (slowness / (usual * repeats)) ** gain).clip(1, MOST_REPEATS)


def log_heights(target: Target, positions: Floats) -> Floats:
    """Of the free ages, above their oldest tips."""
    free_ages = target.model.free_ages
    return np.log((target.ages(positions) - free_ages.floors)[..., free_ages.leaders])


def fit_regression(target: Target, positions: Floats) -> Regression:
    """An age that several nodes share is regressed on the youngest of their parents."""
    free_ages, pooled = target.model.free_ages, positions.reshape(-1, positions.shape[-1])
    parents = free_ages.nearest_parents(target.ages(pooled.mean(axis=0)))
    return Regression.fit(log_heights(target, pooled), target.part(pooled, "mu").mean(axis=1), parents)
