"""Dispersed starting points that follow the data and respect the bounds."""

import math
from graphlib import TopologicalSorter

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.likelihood.approximation import Quadratic
from softclock.model.specification import Clock, Likelihood
from softclock.sampling.moves.jumps import N_BINS
from softclock.sampling.posterior.position import FOSSIL_ERROR, LOG_MU_BAR, LOG_SIGMA2_BAR
from softclock.sampling.target import Target

SHORTEST = 0.05  # of the mean branch: keeps starting ages apart
WRONG_FOSSIL, TOLERANCE = 5.0, 2.0  # in log density: what a wrong fossil costs, and how far behind a start may be


def start(target: Target, quadratics: list[Quadratic], rng: np.random.Generator, by_clock: bool = False) -> Floats:
    """The quadratics' centres serve as estimates. The prior has none. `by_clock` lets the data overrule soft bounds."""
    model, fields, tree = target.model, target.fields, target.model.tree
    lengths = [each.centre[: locus.tree.n_branches] for each, locus in zip(quadratics, model.loci, strict=False)]
    parameters = np.concatenate([[], *(each.centre[len(own) :] for each, own in zip(quadratics, lengths, strict=True))])
    by_clock = by_clock and bool(lengths)
    ages = _place_ages(target, _heights(target, lengths), rng, by_clock)
    durations = tree.durations(ages)
    position = np.zeros(fields.size)
    position[fields.ages] = ages[tree.root :]
    position[fields.calibrations] = target.calibration_rows[tree.root :]
    if by_clock and model.fossil_error:
        _drop_contradicted(target, ages, position[fields.calibrations])
    position[fields.log_parameters] = np.log(parameters)
    position[fields.log_birth] = -math.log(ages[tree.root])
    position[FOSSIL_ERROR] = 0.1

    log_rates = position[fields.log_rates].reshape(len(model.loci), tree.n_nodes)
    log_rates += math.log(model.rate_prior.mean)
    for index, (estimates, quadratic) in enumerate(zip(lengths, quadratics, strict=True)):
        locus_tree = model.loci[index].tree
        times = locus_tree.branch_lengths(durations)
        mu = estimates.sum() / times.sum() or model.rate_prior.mean
        if model.likelihood != Likelihood.FIXED:
            changes = model.power * quadratic.near(quadratic.centre.clip(1e-12))[1][: len(estimates)]
            estimates = (changes * estimates + mu * times) / (changes + 1)
        seen = locus_tree.branch_of_piece >= 0
        log_rates[index] = math.log(mu)
        if model.clock != Clock.STRICT:
            log_rates[index, seen] = np.log(estimates / times)[locus_tree.branch_of_piece[seen]]
    position[fields.log_mu] = log_rates[:, tree.root]
    position[LOG_MU_BAR] = log_rates[:, tree.root].mean()
    if model.sigma2_prior:
        usual = model.sigma2_prior.mean / (ages[tree.root] if model.sigma2_prior.relative else 1)
        position[LOG_SIGMA2_BAR] = position[fields.log_sigma2] = math.log(usual) + rng.normal(0, 0.5)
        if lengths:  # any other sigma2 would hand the chain to the fossils, or to the clock, at once
            shown = log_rates.var(axis=1) / (ages[tree.root] if model.clock == Clock.CORRELATED else 1)
            position[fields.log_sigma2] = np.log(shown.clip(1e-6 * usual, usual if by_clock else 10 * usual))
    return position


def _heights(target: Target, lengths: list[Floats]) -> Floats:
    """Mean path lengths to the tips, in any unit, each node above its children."""
    model, tree = target.model, target.model.tree
    total, weight = np.zeros(tree.n_nodes), np.zeros(tree.n_nodes)
    for locus, estimates in zip(model.loci, lengths, strict=False):
        seen = locus.tree.branch_of_piece >= 0
        branch = locus.tree.branch_of_piece[seen]
        total[seen] += (estimates / np.bincount(branch))[branch]
        weight[seen] += estimates.mean()
    pieces = np.divide(total, weight, out=np.ones(tree.n_nodes), where=weight > 0).tolist()
    sizes, heights = np.ptp(tree.tip_range, axis=1).tolist(), [0.0] * tree.n_nodes
    for node in reversed(tree.internal):
        children = tree.children[node]
        mean_path = sum(sizes[child] * (heights[child] + pieces[child]) for child in children) / sizes[node]
        if node == tree.root:  # the data do not say where it lies on its branch, so it goes where both sides are level
            mean_path = sum(heights[child] + pieces[child] for child in children) / 2
        heights[node] = max(mean_path, SHORTEST + max(heights[child] for child in children))
    return np.array(heights)


def _place_ages(target: Target, heights: Floats, rng: np.random.Generator, by_clock: bool) -> Floats:
    model, tree = target.model, target.model.tree
    parents = {
        index: {int(target.group_of[tree.parent[node]]) for node in group if node != tree.root}
        for index, group in enumerate(target.groups)
    }
    order = list(TopologicalSorter(parents).static_order())
    low, high = _windows(target, order, parents, by_clock)
    ages, tilt = target.floors.copy(), rng.uniform(0.7, 1.4)
    for index in order:
        group = list(target.groups[index])
        if index == 0:
            density = model.calibrations[tree.root]
            shares = density.cdf([low[0], high[0]])
            age = float(density.quantile(shares[0] + rng.uniform(0.1, 0.7) * (shares[1] - shares[0])))
            if by_clock and not target.floors.any():
                age = _root_age_by_clock(target, heights / heights[tree.root], rng) or age
            top, share = min(high[0], 1.5 * max(low[0], age)), 0.5
        else:
            node = min(group, key=lambda member: ages[tree.parent[member]])
            above, floor = ages[tree.parent[node]], target.floors[node]
            share = (heights[node] / heights[tree.parent[node]]) ** (1 if by_clock else tilt * rng.uniform(0.8, 1.25))
            top, age = min(high[index], above), floor + (above - floor) * share
        ages[group] = age if low[index] < age < top else low[index] + (top - low[index]) * share
    return ages


def _root_age_by_clock(target: Target, ratios: Floats, rng: np.random.Generator) -> float:
    """Of the scales that suit one calibration, one that suits the others too, with a chance for the runners-up."""
    calibrations = target.model.calibrations
    middles = np.exp(target.anchors["quantiles"][:, N_BINS // 2])
    roots = middles / ratios[target.anchors["node"]]
    scores = np.array([each.log_density(roots * ratios[node]) + np.log(roots) for node, each in calibrations.items()])
    if target.model.fossil_error:
        scores = np.maximum(scores, scores.max(axis=1, keepdims=True) - WRONG_FOSSIL)
    total = scores.sum(axis=0)
    return float(roots[np.argmax(total + rng.gumbel(0, TOLERANCE, len(roots)))]) if np.isfinite(total).any() else 0.0


def _drop_contradicted(target: Target, ages: Floats, rows: Floats) -> None:
    """Mark as wrong the inner fossils that these ages miss, the worst first, as far as the model allows."""
    model = target.model
    assert model.fossil_error
    misses = {
        node: abs(float(calibration.cdf(ages[node])) - 0.5)
        for node, calibration in model.calibrations.items()
        if node != model.tree.root
    }
    for node in sorted(misses, key=misses.__getitem__)[model.fossil_error.least_right :]:
        if misses[node] > 0.49:
            rows[node - model.tree.root] = -1


def _windows(target: Target, order: list[int], parents: dict[int, set[int]], by_clock: bool) -> tuple[Floats, Floats]:
    """For each free age, a range that leaves room for all below it. Soft bounds count unless they conflict."""
    model = target.model
    for limits in ("limits", "hard_limits")[by_clock:]:
        low, high = target.floors[target.leaders], np.full(len(order), math.inf)
        for node, calibration in model.calibrations.items():
            index, (minimum, maximum) = target.group_of[node], getattr(calibration, limits)
            low[index], high[index] = max(low[index], minimum), min(high[index], maximum)
        for index in reversed(order):
            for parent in parents[index]:
                low[parent] = max(low[parent], low[index])
        if (low < high).all():
            return low, high
    clade = model.tree.describe(target.leaders[np.argmax(low >= high)])
    raise InputError(f"the hard maximum on {clade} is below a hard minimum or a tip inside it; loosen one of them")
