"""Maximum likelihood under the strict clock, of one locus or of several that share their ages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from softclock.arrays import Bools, Floats, Ints
from softclock.errors import AnalysisError
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.fit import Estimate, information, log_parameter_bounds, log_parameter_curvatures
from softclock.likelihood.lbfgs import maximise
from softclock.likelihood.pruning import node_lengths
from softclock.likelihood.surface import Surface, surface_of
from softclock.model.loci import Locus, LocusTree
from softclock.model.substitution import Substitution
from softclock.model.tree import Tree

# The weights of the barrier that keeps parents above children. Each branch that should be zero costs the last one.
_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


class Term(NamedTuple):
    """One locus's log likelihood, from its data or from its Hessian."""

    value_and_gradient: Callable[[Floats, Floats], tuple[float, Floats]]  # as a Surface's
    curvatures: Callable[[Floats, Floats], tuple[Floats, Floats]]  # by the lengths, and by the parameters' logs
    costly: bool  # whether the curvatures are

    @classmethod
    def of_surface(cls, surface: Surface) -> "Term":
        def curvatures(lengths: Floats, parameters: Floats) -> tuple[Floats, Floats]:
            return information(surface, lengths, parameters), log_parameter_curvatures(surface, lengths, parameters)

        return cls(surface.value_and_gradient, curvatures, costly=True)

    @classmethod
    def of_quadratic(cls, quadratic: Quadratic) -> "Term":
        def value_and_gradient(lengths: Floats, _: Floats) -> tuple[float, Floats]:
            return quadratic.log_likelihood(lengths), quadratic.near(lengths)[0] / lengths

        def curvatures(lengths: Floats, parameters: Floats) -> tuple[Floats, Floats]:
            return quadratic.near(lengths)[1] / lengths**2, parameters

        return cls(value_and_gradient, curvatures, costly=False)


class ClockPoint(NamedTuple):
    ages: Floats  # those that are free, in any unit
    log_rates: Floats  # for each locus; empty for a lone locus whose ages are in substitutions per site
    parameters: list[Floats]  # for each locus


def fit_clock(locus: Locus, substitution: Substitution | None, free: Estimate, tip_ages: Floats | None) -> Estimate:
    """`free` is the fit without a clock, to start from. `tip_ages` are those of the locus's tips, if they differ."""
    tree, surface = locus.tree.tree, surface_of(locus, substitution)
    # The unknowns are the ancestors' heights and, if tips are dated, the rate, which must stay positive too.
    size = len(tree.internal) + (tip_ages is not None)
    to_heights = sparse.eye_array(tree.n_nodes, size, k=-tree.n_tips, format="lil")
    if tip_ages is not None:
        to_heights[: tree.n_tips, -1] = tip_ages[:, None]
    to_spans = spans_matrix(tree, to_heights.tocsr())
    to_lengths = branches_matrix(locus.tree.branch[list(tree.upward)]) @ to_spans
    to_spans = sparse.vstack([to_spans, sparse.eye_array(size, format="csr")[len(tree.internal) :]]).tocsr()
    start = ClockPoint(_mean_paths(locus.tree, free.lengths, surface.n_sites, tip_ages), np.zeros(0), [free.parameters])
    heights, _, (parameters,) = fit_ages([Term.of_surface(surface)], [to_lengths], to_spans, substitution, start)
    lengths = to_lengths @ heights
    return Estimate(lengths, parameters, surface.value_and_gradient(lengths, parameters)[0])


def fit_ages(
    terms: Sequence[Term],
    to_times: Sequence[sparse.csr_array],
    to_spans: sparse.csr_array,
    substitution: Substitution | None,
    start: ClockPoint,
) -> ClockPoint:
    """The matrices take the free ages to each locus's branch durations, and to the *spans*, which stay positive."""
    objective = _Ages(terms, to_times, to_spans, substitution, start)
    point = np.concatenate([start.ages, start.log_rates, *map(np.log, start.parameters)])
    for objective.barrier in _BARRIERS:
        point, _, converged = maximise(objective, point)
        if not converged:
            raise AnalysisError("the fit under the strict clock did not converge; check the data and the tree")
    return objective.parts(point)


def spans_matrix(tree: Tree, to_nodes: sparse.csr_array) -> sparse.csr_array:
    """To the time above each node of `tree.upward`, from whatever `to_nodes` takes to the nodes' ages."""
    below = np.array(tree.upward)
    return to_nodes[tree.parent[below]] - to_nodes[below]


def branches_matrix(branch_of_span: Ints) -> sparse.csr_array:
    """Adds spans up into a locus's unrooted branches. A span that the locus does not see has a branch of -1."""
    seen = np.flatnonzero(branch_of_span >= 0)
    shape = branch_of_span.max() + 1, len(branch_of_span)
    return sparse.csr_array((np.ones(len(seen)), (branch_of_span[seen], seen)), shape)


def _mean_paths(locus_tree: LocusTree, lengths: Floats, n_sites: float, tip_ages: Floats | None) -> Floats:
    """The ancestors' mean path lengths, raised where a parent would not be above its children; then any rate."""
    tree, spans = locus_tree.tree, node_lengths(locus_tree, lengths)
    gap = 0.05 * np.median(spans) + 0.1 / n_sites
    spans = np.minimum(spans, 10 * np.quantile(spans, 0.75, method="lower") + gap)
    heights, rate = np.zeros(tree.n_nodes), []
    if tip_ages is not None:
        rate = [(spans.mean() + gap) / np.ptp(tip_ages)]
        heights[: tree.n_tips] = rate[0] * tip_ages
    for node in reversed(tree.internal):
        pair = tree.children[node]
        heights[node] = max((heights[pair] + spans[pair]).mean(), heights[pair].max() + gap)
    return np.concatenate([heights[tree.n_tips :], rate])


class _Ages:
    """An objective whose coordinates are a ClockPoint's, with the parameters as logs."""

    def __init__(
        self,
        terms: Sequence[Term],
        to_times: Sequence[sparse.csr_array],
        to_spans: sparse.csr_array,
        substitution: Substitution | None,
        start: ClockPoint,
    ) -> None:
        self.terms, self.to_times, self.to_spans, self.barrier = terms, to_times, to_spans, _BARRIERS[0]
        self.n_ages, self.n_rates = len(start.ages), len(start.log_rates)
        self.ends = np.cumsum([self.n_ages, self.n_rates, *map(len, start.parameters)])
        bounds = [log_parameter_bounds(substitution, len(own)) for own in start.parameters]
        self.lower, self.upper = np.concatenate(bounds, axis=1)
        self.longest_span = (to_spans @ start.ages).max()
        self.curvatures = [(np.zeros(0), np.zeros(0))] * len(terms)

    def parts(self, point: Floats) -> ClockPoint:
        ages, log_rates, *logs = np.split(point, self.ends[:-1])
        return ClockPoint(ages, log_rates, [np.exp(own) for own in logs])

    def _loci(self, point: Floats) -> list[tuple[Term, sparse.csr_array, float, Floats, Floats]]:
        """Each one's term, matrix, rate, branch lengths and parameters."""
        ages, log_rates, parameters = self.parts(point)
        rates = np.exp(log_rates).tolist() or [1.0]
        lengths = [rate * (to_times @ ages) for rate, to_times in zip(rates, self.to_times, strict=True)]
        return list(zip(self.terms, self.to_times, rates, lengths, parameters, strict=True))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        spans = self.to_spans @ point[: self.n_ages]
        if spans.min() <= 0:  # by rounding
            return -np.inf, np.zeros(len(point))
        # With free rates the barrier must not favour a unit. Without, it keeps a saturated tree from growing for ever.
        scale = spans.mean() if self.n_rates else self.longest_span
        value = self.barrier * (np.log(spans / scale) - spans / scale).sum()
        by_age = self.barrier * (1 / spans - 1 / scale) @ self.to_spans
        by_rate, by_parameter = [], []
        for term, to_times, rate, lengths, parameters in self._loci(point):
            own_value, gradient = term.value_and_gradient(lengths, parameters)
            value += own_value
            by_age += rate * gradient[: len(lengths)] @ to_times
            by_rate.append(gradient[: len(lengths)] @ lengths)
            by_parameter.append(gradient[len(lengths) :] * parameters)
        return value, np.concatenate([by_age, by_rate[: self.n_rates], *by_parameter])

    def update_curvature(self, point: Floats) -> None:
        by_age, by_rate, by_parameter = [], [], []
        for index, (term, to_times, rate, lengths, parameters) in enumerate(self._loci(point)):
            if self.barrier == _BARRIERS[0] or not term.costly:  # after the first the ages hardly move
                self.curvatures[index] = term.curvatures(lengths, parameters)
            by_length = self.curvatures[index][0] + 0.1 / lengths.max() ** 2
            by_age.append(to_times.T @ (to_times * (rate**2 * by_length)[:, None]))
            by_rate.append(by_length @ lengths**2)
            by_parameter.append(self.curvatures[index][1])
        self.by_age, self.by_others = sum(by_age), np.concatenate([by_rate[: self.n_rates], *by_parameter])

    def preconditioner(self, point: Floats) -> Callable[[Floats], Floats]:
        n, spans = self.n_ages, self.to_spans @ point[: self.n_ages]
        matrix = self.to_spans.T @ (self.to_spans * (self.barrier / spans**2)[:, None]) + self.by_age
        factors = splu((matrix + sparse.diags_array(1e-14 * matrix.diagonal())).tocsc())  # regular despite rounding
        return lambda gradient: np.concatenate([factors.solve(gradient[:n]), gradient[n:] / self.by_others])

    def advance(self, point: Floats, step: Floats) -> Floats:
        spans, changes = self.to_spans @ point[: self.n_ages], self.to_spans @ step[: self.n_ages]
        excess = max(1, (-changes / spans).max() / 0.9, changes.max() / spans.max(), *np.abs(step[self.n_ages :]))
        point = point + step / excess
        point[self.ends[1] :] = np.clip(point[self.ends[1] :], self.lower, self.upper)
        return point

    def active_bounds(self, point: Floats, gradient: Floats) -> Bools:
        logs = point[self.ends[1] :]
        pressed = np.where(gradient[self.ends[1] :] > 0, logs >= self.upper, logs <= self.lower)
        return np.concatenate([np.zeros(self.ends[1], bool), pressed])
