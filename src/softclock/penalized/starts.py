"""Starting ages that obey every calibration, from mean path lengths (Britton et al. 2002)."""

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel
from softclock.model.tree import Tree
from softclock.penalized.problem import Problem


def starting_ages(problem: Problem, jitter: float = 0.0, seed: int = 0) -> Floats:
    """`jitter` is the standard deviation of the noise on each branch's log length."""
    tree = problem.tree
    exposure = np.where(np.isnan(problem.counts), 0, np.nanmean(problem.counts, axis=0) + 0.1).sum(axis=1)
    lengths = (np.nansum(problem.counts, axis=1) + 0.5) / np.where(exposure > 0, exposure, np.inf)
    lengths = np.where(lengths > 0, lengths, 1.0)
    if jitter:
        lengths *= np.random.default_rng(seed).lognormal(0, jitter, tree.n_nodes)
    heights = mean_path_lengths(tree, lengths)
    shares = heights / (heights + lengths)

    ages, nothing = np.ones(tree.n_nodes), np.zeros(tree.n_nodes)
    _place(tree.parent, tree.root, shares, nothing, nothing + np.inf, ages)
    ages[tree.root] = _root_age(problem, ages)
    _place(tree.parent, tree.root, shares, np.maximum(problem.floor, problem.lower), problem.upper, ages)
    return ages


def starting_rates(counts: Floats, durations: Floats) -> Floats:
    """A clock's, for each locus. A count of 0 marks a branch without data."""
    return np.asarray(counts.sum(axis=0) / (durations[:, None] * (counts > 0)).sum(axis=0))


def mean_path_lengths(tree: Tree, lengths: Floats) -> Floats:
    """From each node to its tips."""
    heights, tips = np.zeros(tree.n_nodes), np.zeros(tree.n_nodes)
    _mean_paths(tree.parent, tree.root, lengths, heights, tips)
    return heights


def _root_age(problem: Problem, relative: Floats) -> float:
    """What the calibrations suggest, given each node's age as a share of the root's."""
    root = problem.tree.root
    lower, upper, floor = problem.lower[root], problem.upper[root], problem.floor[root]
    target = np.where(np.isfinite(problem.upper), (problem.lower + problem.upper) / 2, problem.lower)
    useful = (target > 0) & (relative > 0)
    guess = max(float(np.median(target[useful] / relative[useful])) if useful.any() else 2 * floor, 1.1 * floor)
    return float(max(guess, lower) if guess < upper else upper)


@bare_kernel
def _mean_paths(parent: Ints, root: int, lengths: Floats, heights: Floats, tips: Floats) -> None:
    for tip in range(root):
        heights[parent[tip]] += lengths[tip]
        tips[parent[tip]] += 1
    for node in range(parent.size - 1, root, -1):
        heights[parent[node]] += heights[node] + tips[node] * lengths[node]
        tips[parent[node]] += tips[node]
        heights[node] /= tips[node]
    heights[root] /= tips[root]


@bare_kernel
def _place(parent: Ints, root: int, shares: Floats, least: Floats, upper: Floats, ages: Floats) -> None:
    """From the root down, each node at its share of the room between its least age and its parent."""
    for node in range(root + 1, parent.size):
        age = least[node] + shares[node] * (ages[parent[node]] - least[node])
        ages[node] = age if age < upper[node] else least[node] + max(shares[node], 0.9) * (upper[node] - least[node])
    for tip in range(root):
        ages[tip] = least[tip]
