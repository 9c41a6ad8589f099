"""The objective: minus the log likelihood of the branches' counts, plus the roughness of their rates.

A *point* has a row for each node: a *level* for each locus, then the age. The level is what the penalty compares: the
rate of the branch above the node, or its logarithm. The root has a level too. Tied to its n children's with 1/n of the
usual stiffness, it settles at their mean, which makes that part of the penalty their variance.

The neighbour penalty has such a variance at every internal node. A second row, its *hub*, holds that mean: it comes
between the node and its children, and has the node's age and no count.

Where the penalty is weak, each rate is all but the count over the duration, and the difference is lost in rounding. The
row then goes on with a *residual* for each locus, log(expected count / count), from which the level is computed.
"""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.tree import Tree
from softclock.penalized.problem import Estimator, Method, Problem
from softclock.penalized.starts import starting_ages, starting_rates

# Replaces a count of 0. Its logarithm keeps that branch's rate and duration positive, so they need no bounds.
TRACE = 1e-6
WEAK = 1e-4  # the penalty on a relative change of rate, over the mean count
_ALL = slice(None)


class Terms(NamedTuple):
    """A problem and an estimator as kernels take them. To kernels, each row is a node."""

    row: Ints  # of each node of the tree
    hub: Bools
    parent: Ints
    root: int
    counts: Floats  # node x locus; 0 only where there are no data
    size: Floats  # of each locus's negative binomial; infinite for Poisson counts
    stiffness: Floats  # the weight on the squared difference between a node's level and its parent's
    lower: Floats
    upper: Floats
    floor: Floats  # the age that a node must stay above, for its descendants' sake
    clock: bool
    nonparametric: bool
    weak: bool  # points have residuals; under NPRS they stay 0
    logarithmic: bool
    scale_free: bool  # stretching the whole tree changes nothing
    several: int | None  # the number of loci, or None for one, which is then compiled with its loops unrolled

    @classmethod
    def of(cls, problem: Problem, estimator: Estimator) -> "Terms":
        tree, method = problem.tree, estimator.method
        weight = {Method.PL: estimator.smoothing, Method.LF: 0.0, Method.NPRS: 1.0}[method]
        counts = np.nan_to_num(np.maximum(problem.counts, TRACE))
        row, hub, parent = _layout(tree, estimator.neighbours and method != Method.LF)
        # The rows whose levels are means, and the number of branches in each mean.
        is_mean, branches = hub | (parent < 0), np.bincount(parent[parent >= 0], minlength=len(hub)) + hub
        shared_by = np.where(hub, branches, np.where(is_mean, branches, 1)[parent])

        def by_row(values: Floats) -> Floats:
            rows = np.zeros((len(hub), *values.shape[1:]))
            rows[row] = values
            return rows

        return cls(
            row=row,
            hub=hub,
            parent=parent,
            root=tree.root,
            counts=by_row(counts),
            size=problem.sites * problem.shape,
            stiffness=weight / shared_by,
            lower=by_row(problem.lower),
            upper=by_row(problem.upper),
            floor=by_row(problem.floor),
            clock=method == Method.LF,
            nonparametric=method == Method.NPRS,
            weak=method == Method.NPRS or (method == Method.PL and _is_weak(problem, estimator, counts)),
            logarithmic=estimator.logarithmic and method != Method.LF,
            scale_free=not estimator.prefers_old_trees and not problem.anchored,
            several=problem.n_loci if problem.n_loci > 1 else None,
        )

    def ages(self, point: Floats, nodes: int | slice = _ALL) -> Floats:
        return point[self.row[nodes], self.size.size]

    def rates(self, point: Floats, nodes: int | slice = _ALL) -> Floats:
        levels = point[self.row[nodes], : self.size.size]
        return np.exp(levels) if self.logarithmic else levels.copy()

    def point(self, ages: Floats, rates: Floats) -> Floats:
        nodes = np.cumsum(~self.hub) - 1
        ages, rates = ages[nodes], rates[nodes]
        columns = [np.log(rates) if self.logarithmic else rates, ages]
        if self.weak:
            expected = rates * (ages[self.parent] - ages)[:, None]
            residuals = np.log(np.divide(expected, self.counts, out=np.ones_like(rates), where=self.counts > 0))
            # What is only rounding would outweigh the whole penalty.
            columns.append(np.where(np.abs(residuals) < 1e-13, 0.0, residuals))
        return np.column_stack(columns)


def _layout(tree: Tree, with_hubs: bool) -> tuple[Ints, Bools, Ints]:
    """Each node's row, which rows are hubs, and each row's parent."""
    has_hub = (np.arange(tree.n_nodes) > tree.root) & with_hubs
    last = np.cumsum(1 + has_hub) - 1
    row, parent = last - has_hub, np.arange(-1, last[-1])
    parent[row] = np.where(tree.parent < 0, -1, last[tree.parent])
    hub = np.ones(len(parent), dtype=bool)
    hub[row] = False
    return row, hub, parent


def _is_weak(problem: Problem, estimator: Estimator, counts: Floats) -> bool:
    unit = 1.0
    if not estimator.logarithmic:
        unit = starting_rates(counts, problem.tree.durations(starting_ages(problem))).mean()
    return bool(estimator.smoothing * unit**2 < WEAK * counts.mean())


@inline_kernel
def count_loci(several: int | None) -> int:
    if several is None:
        return 1
    return several


@inline_kernel
def misfit(count: float, excess: float, residual: float, size: float) -> float:
    """Minus the log probability of a count, less its least value. So written, large counts lose no digits.

    `excess` is the expected count less the count.
    """
    return (excess if size == math.inf else (count + size) * math.log1p(excess / (count + size))) - count * residual


@inline_kernel
def misfit_derivatives(count: float, mean: float, excess: float, size: float) -> tuple[float, float]:
    """The first and second, by the logarithm of the mean."""
    if size == math.inf:
        return excess, mean
    share = size / (size + mean)
    return excess * share, mean * share * (count + size) / (size + mean)


@bare_kernel
def evaluate(terms: Terms, point: Floats) -> float:
    """The objective, less a constant."""
    loci = count_loci(terms.several)
    total = 0.0
    for node in range(terms.parent.size):
        parent = terms.parent[node]
        if parent < 0:
            continue
        duration = point[parent, loci] - point[node, loci]
        for locus in range(loci):
            level, count = point[node, locus], terms.counts[node, locus]
            total += terms.stiffness[node] * (level - point[parent, locus]) ** 2
            if count == 0 or terms.nonparametric:
                continue
            if terms.weak:
                residual = point[node, loci + 1 + locus]
                excess = count * math.expm1(residual)
            else:
                mean = (math.exp(level) if terms.logarithmic else level) * duration
                excess = mean - count
                residual = math.log1p(excess / count) if 2 * mean > count else math.log(mean / count)
            total += misfit(count, excess, residual, terms.size[locus])
    return total


def saturated_misfit(problem: Problem) -> float:
    """The constant that `evaluate` leaves out: minus the log likelihood if every mean were its count."""
    total = 0.0
    for column, size in zip(problem.counts.T, problem.sites * problem.shape, strict=True):
        values, repeats = np.unique(column[column > 0], return_counts=True)
        for count, times in zip(values.tolist(), repeats.tolist(), strict=True):
            term = math.lgamma(count + 1) - count * math.log(count)
            if size == math.inf:
                term += count
            else:
                term += (count + size) * math.log1p(count / size) + count * math.log(size)
                term += math.lgamma(size) - math.lgamma(count + size)
            total += times * term
    return total
