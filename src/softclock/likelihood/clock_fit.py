"""The maximum likelihood of a locus under the strict clock."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from softclock.arrays import Bools, Floats
from softclock.errors import AnalysisError
from softclock.likelihood.climb import climb
from softclock.likelihood.fit import Estimate, information, log_parameter_bounds, log_parameter_curvatures
from softclock.likelihood.pruning import node_lengths
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Locus
from softclock.model.specification import Substitution

# The weights of the barrier that keeps parents above children. Each branch that should be zero costs the last one.
_BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def fit_clock(locus: Locus, substitution: Substitution | None, free: Estimate, tip_ages: Floats | None) -> Estimate:
    """`free` is the fit without a clock, to start from. `tip_ages` are those of the locus's tips, if they differ."""
    hill = _Heights(locus, substitution, tip_ages)
    point = hill.start(free)
    hill.scale = (hill.to_spans @ point[: hill.size]).max()
    for hill.barrier in _BARRIERS:
        summit = climb(hill, point)
        if not summit.converged:
            raise AnalysisError("the fit under the strict clock did not converge; check the alignment and the tree")
        point = summit.point
    lengths, parameters = hill.values(point)
    return Estimate(lengths, parameters, hill.surface.slope(lengths, parameters)[0])


class _Heights:
    """Coordinates: each ancestor's height in substitutions per site, the rate if tips are dated, the parameters' logs.

    The *spans* must stay positive: they are the length above each node but the root, and then that rate.
    """

    def __init__(self, locus: Locus, substitution: Substitution | None, tip_ages: Floats | None) -> None:
        tree = locus.tree.tree
        self.locus_tree, self.tip_ages = locus.tree, tip_ages
        self.surface = surface_of(locus, substitution)
        self.lower, self.upper = log_parameter_bounds(substitution, self.surface.n_parameters)
        self.barrier, self.scale = _BARRIERS[0], 1.0
        self.size = len(tree.internal) + (tip_ages is not None)
        heights = sparse.eye_array(tree.n_nodes, self.size, k=-tree.n_tips, format="lil")
        if tip_ages is not None:
            heights[: tree.n_tips, -1] = tip_ages[:, None]
        below = np.array(tree.upward)
        spans = heights.tocsr()[tree.parent[below]] - heights.tocsr()[below]
        gather = sparse.csr_array((np.ones(len(below)), (locus.tree.branch[below], np.arange(len(below)))))
        self.to_lengths = gather @ spans
        self.to_spans = sparse.vstack([spans, sparse.eye_array(self.size, format="csr")[len(tree.internal) :]]).tocsr()
        self.curvatures = np.zeros(0), np.zeros(0)

    def start(self, free: Estimate) -> Floats:
        """Mean path lengths, raised where a parent would not be above its children."""
        tree, spans = self.locus_tree.tree, node_lengths(self.locus_tree, free.lengths)
        gap = 0.05 * np.median(spans) + 0.1 / self.surface.n_sites
        spans = np.minimum(spans, 10 * np.quantile(spans, 0.75, method="lower") + gap)
        heights, rate = np.zeros(tree.n_nodes), []
        if self.tip_ages is not None:
            rate = [(spans.mean() + gap) / np.ptp(self.tip_ages)]
            heights[: tree.n_tips] = rate[0] * self.tip_ages
        for node in reversed(tree.internal):
            pair = tree.children[node]
            heights[node] = max((heights[pair] + spans[pair]).mean(), heights[pair].max() + gap)
        return np.concatenate([heights[tree.n_tips :], rate, np.log(free.parameters)])

    def values(self, point: Floats) -> tuple[Floats, Floats]:
        return self.to_lengths @ point[: self.size], np.exp(point[self.size :])

    def slope(self, point: Floats) -> tuple[float, Floats]:
        lengths, parameters = self.values(point)
        spans = self.to_spans @ point[: self.size]
        if spans.min() <= 0:  # by rounding
            return -np.inf, np.zeros(len(point))
        height, gradient = self.surface.slope(lengths, parameters)
        # The barrier's second term keeps a saturated tree from growing without end.
        height += self.barrier * (np.log(spans / self.scale) - spans / self.scale).sum()
        by_span = self.barrier * (1 / spans - 1 / self.scale)
        by_height = gradient[: len(lengths)] @ self.to_lengths + by_span @ self.to_spans
        return height, np.concatenate([by_height, gradient[len(lengths) :] * parameters])

    def survey(self, point: Floats) -> None:
        if self.barrier == _BARRIERS[0]:  # after that the heights hardly move
            lengths, parameters = self.values(point)
            by_length = information(self.surface, lengths, parameters) + 0.1 / lengths.max() ** 2
            self.curvatures = by_length, log_parameter_curvatures(self.surface, lengths, parameters)

    def newton(self, point: Floats) -> Callable[[Floats], Floats]:
        by_length, by_parameter = self.curvatures
        from_data = self.to_lengths.T @ (self.to_lengths * by_length[:, None])
        spans = self.to_spans @ point[: self.size]
        matrix = from_data + self.to_spans.T @ (self.to_spans * (self.barrier / spans**2)[:, None])
        factors = splu((matrix + sparse.diags_array(1e-14 * matrix.diagonal())).tocsc())  # regular despite rounding
        return lambda slope: np.concatenate([factors.solve(slope[: self.size]), slope[self.size :] / by_parameter])

    def advance(self, point: Floats, step: Floats) -> Floats:
        spans, changes = self.to_spans @ point[: self.size], self.to_spans @ step[: self.size]
        excess = max(1, (-changes / spans).max() / 0.9, changes.max() / spans.max(), *np.abs(step[self.size :]))
        point = point + step / excess
        point[self.size :] = np.clip(point[self.size :], self.lower, self.upper)
        return point

    def blocked(self, point: Floats, gradient: Floats) -> Bools:
        logs = point[self.size :]
        pressed = np.where(gradient[self.size :] > 0, logs >= self.upper, logs <= self.lower)
        return np.concatenate([np.zeros(self.size, bool), pressed])
