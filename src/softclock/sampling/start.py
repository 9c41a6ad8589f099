"""Dispersed starting points that follow the data and respect the bounds."""

import math

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.likelihood.approximation import Quadratic
from softclock.model.specification import Likelihood
from softclock.model.tree import Tree
from softclock.sampling.moves.jumps import N_BINS
from softclock.sampling.target import Target

SHORTEST = 0.05  # of the mean branch: keeps starting ages apart
COMPOUND_WEIGHT = 0.01  # of a length that a locus measures only in a sum with others
WRONG_FOSSIL, TOLERANCE = 5.0, 2.0  # in log density: what a wrong fossil costs, and how far behind a start may be


def start(target: Target, quadratics: list[Quadratic], rng: np.random.Generator, by_clock: bool = False) -> Floats:
    """The quadratics' centres serve as estimates. The prior has none. `by_clock` lets the data overrule soft bounds."""
    model, tree, table = target.model, target.model.tree, target.model.parameters
    lengths = [each.centre[: locus.tree.n_branches] for each, locus in zip(quadratics, model.loci, strict=False)]
    by_clock = by_clock and bool(lengths)
    heights = (_clock_heights if by_clock else _mean_paths)(tree, _pieces(target, lengths))
    ages = _place_ages(target, heights, rng, by_clock)
    log_rates = _log_rates(target, quadratics, lengths, tree.durations(ages))
    parts: dict[str, Floats | float] = {"ages": ages[tree.root :], "fossil_error": 0.1}
    parts["mu"], parts["rates"] = log_rates[:, tree.root], np.delete(log_rates, tree.root, axis=1)
    parts["mu_bar"] = log_rates[:, tree.root].mean()
    if by_clock and model.fossil_error:
        parts["wrong"] = _contradicted(target, ages)
    for row in model.time_prior.parameters:
        parts[row.name] = row.time_power * math.log(ages[tree.root]) + rng.normal(0, 0.5)
    if prior := model.clock.sigma2_prior:
        usual = prior.mean / (ages[tree.root] if prior.relative else 1)
        parts["sigma2"] = parts["sigma2_bar"] = math.log(usual) + rng.normal(0, 0.5)
        if lengths:  # any other sigma2 would hand the chain to the fossils, or to the clock, at once
            shown = log_rates.var(axis=1) / (ages[tree.root] if model.clock.inherited else 1)
            parts["sigma2"] = np.log(shown.clip(1e-6 * usual, usual if by_clock else 10 * usual))
    for row in model.lineage_variances:  # the effects start at 0, and are drawn in the first iteration
        parts[row.name] = np.mean(parts["sigma2"]) + row.time_power * math.log(ages[tree.root])
    position = table.join(parts)
    for places, quadratic, own in zip(target.substitution_places, quadratics, lengths, strict=False):
        position[places] = np.log(quadratic.centre[len(own) :])
    return position


def _log_rates(target: Target, quadratics: list[Quadratic], lengths: list[Floats], durations: Floats) -> Floats:
    """By locus and node; the root's is log mu."""
    model = target.model
    log_rates = np.full((len(model.loci), len(durations)), math.log(model.rate_prior.mean))
    for index, (estimates, quadratic) in enumerate(zip(lengths, quadratics, strict=True)):
        locus_tree = model.loci[index].tree
        times = locus_tree.branch_lengths(durations)
        mu = estimates.sum() / times.sum() or model.rate_prior.mean
        if model.likelihood != Likelihood.FIXED:
            changes = model.power * quadratic.near(quadratic.centre.clip(1e-12))[1][: len(estimates)]
            estimates = (changes * estimates + mu * times) / (changes + 1)
        seen = locus_tree.branch_of_piece >= 0
        log_rates[index] = math.log(mu)
        if model.clock.relaxed:
            log_rates[index, seen] = np.log(estimates / times)[locus_tree.branch_of_piece[seen]]
    return log_rates


def _pieces(target: Target, lengths: list[Floats]) -> list[float]:
    """The species tree's branch lengths over all loci, in units of their mean."""
    total, weight = np.zeros((2, target.model.tree.n_nodes))
    for locus, estimates in zip(target.model.loci, lengths, strict=False):
        seen = locus.tree.branch_of_piece >= 0
        branch = locus.tree.branch_of_piece[seen]
        trust = np.where((n_pieces := np.bincount(branch)[branch]) > 1, COMPOUND_WEIGHT, 1)
        total[seen] += trust * estimates[branch] / n_pieces
        weight[seen] += trust * estimates.mean()
    return np.divide(total, weight, out=np.ones(len(total)), where=weight > 0).tolist()


def _clock_heights(tree: Tree, pieces: list[float]) -> Floats:
    """By least squares, with errors in proportion to the lengths: a pass up the tree and one down."""
    heights, variances = [0.0] * tree.n_nodes, [0.0] * tree.n_nodes
    errors = [(piece + SHORTEST / 10) ** 2 for piece in pieces]
    for node in reversed(tree.internal):
        left, right = tree.children[node]
        weight, other = 1 / (variances[left] + errors[left]), 1 / (variances[right] + errors[right])
        share, variances[node] = 0.5 if node == tree.root else weight / (weight + other), 1 / (weight + other)
        heights[node] = share * (heights[left] + pieces[left]) + (1 - share) * (heights[right] + pieces[right])
    heights[tree.root] = max(heights[tree.root], SHORTEST)
    for node, parent in enumerate(tree.parent[tree.root + 1 :].tolist(), tree.root + 1):
        share = variances[node] / (variances[node] + errors[node]) * (parent != tree.root)
        height = heights[node] + share * (heights[parent] - pieces[node] - heights[node])
        gap = min(math.sqrt(errors[node]) / 10, heights[parent] / 100)
        heights[node] = min(max(height, heights[parent] / 1000), heights[parent] - gap)
    return np.array(heights)


def _mean_paths(tree: Tree, pieces: list[float]) -> Floats:
    """To the tips, each node above its children."""
    sizes, heights = np.ptp(tree.tip_range, axis=1).tolist(), [0.0] * tree.n_nodes
    for node in reversed(tree.internal):
        children = tree.children[node]
        mean_path = sum(sizes[child] * (heights[child] + pieces[child]) for child in children) / sizes[node]
        if node == tree.root:  # the data do not say where it lies on its branch, so it goes where both sides are level
            mean_path = sum(heights[child] + pieces[child] for child in children) / 2
        heights[node] = max(mean_path, SHORTEST + max(heights[child] for child in children))
    return np.array(heights)


def _place_ages(target: Target, heights: Floats, rng: np.random.Generator, by_clock: bool) -> Floats:
    model, tree, free_ages = target.model, target.model.tree, target.model.free_ages
    low, high = _windows(target, by_clock)
    ages, tilt = free_ages.floors.copy(), rng.uniform(0.7, 1.4)
    for index in free_ages.order:
        group = list(free_ages.groups[index])
        if index == 0:
            density = model.calibrations[tree.root]
            shares = density.cdf([low[0], high[0]])
            age = float(density.quantile(shares[0] + rng.uniform(0.1, 0.7) * (shares[1] - shares[0])))
            if by_clock and not free_ages.floors.any():
                age = _root_age_by_clock(target, heights / heights[tree.root], rng) or age
            top, share = min(high[0], 1.5 * max(low[0], age)), 0.5
        else:
            node = min(group, key=lambda member: ages[tree.parent[member]])
            above, floor = ages[tree.parent[node]], free_ages.floors[node]
            share = (heights[node] / heights[tree.parent[node]]) ** (1 if by_clock else tilt * rng.uniform(0.8, 1.25))
            top, age = min(high[index], above), floor + (above - floor) * share
        ages[group] = age if low[index] < age < top else low[index] + (top - low[index]) * share
    return ages


def _root_age_by_clock(target: Target, ratios: Floats, rng: np.random.Generator) -> float:
    """Of the scales that suit one calibration, one that suits the others too, with a chance for the runners-up."""
    calibrations = target.model.calibrations
    middles = np.exp(target.histograms["quantiles"][:, N_BINS // 2])
    roots = middles / ratios[target.histograms["node"]]
    scores = np.array([each.log_density(roots * ratios[node]) + np.log(roots) for node, each in calibrations.items()])
    if target.model.fossil_error:
        scores = np.maximum(scores, scores.max(axis=1, keepdims=True) - WRONG_FOSSIL)
    total = scores.sum(axis=0)
    return float(roots[np.argmax(total + rng.gumbel(0, TOLERANCE, len(roots)))]) if np.isfinite(total).any() else 0.0


def _contradicted(target: Target, ages: Floats) -> Floats:
    """1 for the inner fossils that these ages miss, the worst first, as far as the model allows."""
    model = target.model
    assert model.fossil_error
    misses = {
        node: abs(float(calibration.cdf(ages[node])) - 0.5)
        for node, calibration in model.calibrations.items()
        if node != model.tree.root
    }
    worst = sorted(misses, key=misses.__getitem__)[model.fossil_error.least_right :]
    return np.isin(model.tree.internal, [node for node in worst if misses[node] > 0.49]).astype(float)


def _windows(target: Target, by_clock: bool) -> tuple[Floats, Floats]:
    """For each free age, a range that leaves room for all below it. Soft bounds count unless they conflict."""
    model, free_ages = target.model, target.model.free_ages
    for limits in ("limits", "hard_limits")[by_clock:]:
        low, high = free_ages.bounds({node: getattr(each, limits) for node, each in model.calibrations.items()})
        if (low < high).all():
            return low, high
    clade = model.tree.describe(free_ages.leaders[np.argmax(low >= high)])
    raise InputError(f"the hard maximum on {clade} is below a hard minimum or a tip inside it; loosen one of them")
