"""Simulated problems, and the objective written out plainly."""

import numpy as np
from scipy import stats

from softclock.model.tree import Tree
from softclock.penalized.problem import Method, Problem


def random_time_tree(rng, n_tips, *, ladder=False, polytomies=False):
    """A pure-birth tree of height 100, and its nodes' ages."""
    children, ages, lineages, age = [[] for _ in range(n_tips)], [0.0] * n_tips, list(range(n_tips)), 0.0
    while len(lineages) > 1:
        age += rng.exponential(1 if ladder else 1 / len(lineages))
        joined = []
        for _ in range(min(len(lineages), 3 if polytomies and rng.random() < 0.3 else 2)):
            place = -1 if ladder else rng.integers(len(lineages))
            lineages[place], lineages[-1] = lineages[-1], lineages[place]
            joined.append(lineages.pop())
        lineages.append(len(ages))
        children.append(joined)
        ages.append(age)
    tree, old = Tree.from_children(children, [f"t{tip}" for tip in range(n_tips)], len(ages) - 1)
    return tree, np.array(ages)[old] * 100 / age


def simulate(rng, n_tips, *, rate=5.0, spread=0.3, loci=1, dated=False, **shape):
    """A problem with a fixed root, and the true ages. Each log rate is its parent's plus noise of size `spread`."""
    tree, ages = random_time_tree(rng, n_tips, **shape)
    if dated:
        ages[1:n_tips] = ages[tree.parent[1:n_tips]] * rng.uniform(0, 0.9, n_tips - 1)
    log_rates = rng.normal(0, spread, (tree.n_nodes, loci))
    for node in reversed(tree.upward):
        log_rates[node] += log_rates[tree.parent[node]]
    counts = np.maximum(rng.poisson(rate * np.exp(log_rates) * tree.durations(ages)[:, None]), 1.0)
    counts[tree.root] = np.nan
    lower, upper = np.zeros(tree.n_nodes), np.full(tree.n_nodes, np.inf)
    lower[: n_tips + 1] = upper[: n_tips + 1] = ages[: n_tips + 1]
    return Problem(tree, counts, np.full(loci, 1000.0), lower, upper), ages


def awkward(rng, n_tips):
    """A problem with a random mix of bounds, polytomies, dated tips, loci, gaps, empty branches and gamma rates."""
    loci = int(rng.choice([1, 1, 3]))
    dated, polytomies = rng.random(2) < 0.3
    problem, ages = simulate(rng, n_tips, rate=10 ** rng.uniform(-1, 2), loci=loci, dated=dated, polytomies=polytomies)
    tree, counts = problem.tree, problem.counts
    if rng.random() < 0.3:
        counts[:n_tips][counts[:n_tips] == 1] = 0
    if loci > 1:
        counts[1:n_tips, 1][rng.random(n_tips - 1) < 0.3] = np.nan
    for node in tree.internal[1:]:
        if rng.random() < 0.2:
            problem.lower[node] = ages[node] * rng.uniform(0.9, 1)
        if rng.random() < 0.1:
            problem.upper[node] = ages[node] * rng.uniform(1, 1.1)
    return Problem(tree, counts, problem.sites, problem.lower, problem.upper, shape=rng.choice([np.inf, np.inf, 0.5]))


def plain_objective(problem, estimator, ages, rates):
    """Equations 1 to 3 of Sanderson (2002), negated. `rates` is node x locus, for whole loci."""
    tree = problem.tree
    durations = tree.durations(ages)[:, None]
    measured = ~np.isnan(problem.counts)
    levels = np.log(rates) if estimator.logarithmic else rates
    deep = [node for node in tree.upward if tree.parent[node] != tree.root]
    roughness = ((levels[deep] - levels[tree.parent[deep]]) ** 2).sum()
    if estimator.neighbours:
        roughness = sum(levels[[node, *tree.children[node]]].var(axis=0).sum() for node in tree.internal[1:])
    roughness += levels[tree.children[tree.root]].var(axis=0).sum()
    if estimator.method == Method.NPRS:
        return roughness
    counts, means = problem.counts[measured], (rates * durations)[measured]
    if np.isinf(problem.shape):
        log_likelihood = stats.poisson.logpmf(counts, means).sum()
    else:
        size = np.broadcast_to(problem.shape * problem.sites, measured.shape)[measured]
        log_likelihood = stats.nbinom.logpmf(counts, size, size / (size + means)).sum()
    return -log_likelihood + (estimator.smoothing * roughness if estimator.method == Method.PL else 0)
