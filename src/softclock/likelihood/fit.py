"""Maximum-likelihood branch lengths without a clock, and the gradient and Hessian that in.BV holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.errors import AnalysisError
from softclock.likelihood.lbfgs import maximise
from softclock.likelihood.surface import Surface, surface_of
from softclock.model.loci import Alignment, BranchFit, Characters, Locus
from softclock.model.substitution import Substitution, parameter_names
from softclock.parallel import Executor

LONGEST_BRANCH = 50.0  # substitutions per site
PARAMETER_RANGE = (1e-4, 999.0)
LEAST_ALPHA = 0.005
_STARTS = {"alpha": 0.7, "exchange_TC": 1.0, "exchange": 0.3, "kappa": 3.0}
# With a small alpha all change falls in one class. That can be a lesser peak, so we also try from the other side.
_SUSPECT_ALPHA, _SECOND_ALPHA = 0.15, 3.0
_PANEL = 1024  # rows and patterns in each product that adds to the Hessian


class Estimate(NamedTuple):
    lengths: Floats
    parameters: Floats
    log_likelihood: float


def fit_branches(locus: Locus, substitution: Substitution | None) -> Estimate:
    """A branch whose best length is zero gets exactly 0."""
    return _best_estimate(surface_of(locus, substitution), locus, substitution)


_ESTIMATES: WeakKeyDictionary[Locus, dict[Substitution | None, Estimate]] = WeakKeyDictionary()


def estimates(loci: Sequence[Locus], substitution: Substitution | None, executor: Executor) -> list[Estimate]:
    """Each locus is fitted once, and its estimate shared: do not write to it."""
    missing = [locus for locus in loci if substitution not in _ESTIMATES.setdefault(locus, {})]
    for locus, estimate in zip(missing, executor.map(_fit_task, missing, substitution), strict=True):
        _ESTIMATES[locus][substitution] = estimate
    return [_ESTIMATES[locus][substitution] for locus in loci]


def _fit_task(substitution: Substitution | None, locus: Locus) -> Estimate:
    return fit_branches(locus, substitution)


def free_lengths(loci: Sequence[Locus], substitution: Substitution | None, executor: Executor) -> list[Floats]:
    """From a locus's Hessian's block if it has one, and else from its data."""
    fitted = iter(estimates([locus for locus in loci if not locus.fit], substitution, executor))
    return [(locus.fit or next(fitted)).lengths for locus in loci]


def fit_with_hessian(substitution: Substitution | None, locus: Locus) -> tuple[Estimate, BranchFit]:
    """The Hessian is minus the outer product of the sites' scores (Seo et al. 2004), at the best parameters."""
    surface = surface_of(locus, substitution)
    estimate = _best_estimate(surface, locus, substitution)
    n_branches = len(estimate.lengths)
    hessian = np.zeros((n_branches, n_branches))
    waiting: list[Floats] = []
    for scores in surface.scores(estimate.lengths, estimate.parameters):
        waiting.append(scores)
        if len(waiting) * scores.shape[1] >= _PANEL:
            _subtract_products(hessian, waiting)
    _subtract_products(hessian, waiting)
    for row in range(n_branches):
        hessian[:row, row] = hessian[row, :row]
    gradient = surface.value_and_gradient(estimate.lengths, estimate.parameters)[1][:n_branches]
    return estimate, BranchFit(estimate.lengths, gradient, hessian)


def saturated_branches(fit: BranchFit) -> Ints:
    """Those over one substitution per site whose standard error is over half their length, and any over ten."""
    return np.flatnonzero((fit.lengths > 10) | ((fit.lengths > 1) & (-np.diag(fit.hessian) * fit.lengths**2 < 4)))


def _subtract_products(hessian: Floats, waiting: list[Floats]) -> None:
    """Empty `waiting` into the lower triangle, without a second matrix of that size."""
    if waiting:
        scores = np.hstack(waiting)
        for end in range(_PANEL, len(scores) + _PANEL, _PANEL):
            hessian[end - _PANEL : end, :end] -= scores[end - _PANEL : end] @ scores[:end].T
        waiting.clear()


def information(surface: Surface, lengths: Floats, parameters: Floats) -> Floats:
    """Minus the diagonal of the outer-product Hessian."""
    return sum((np.einsum("bp,bp->b", block, block) for block in surface.scores(lengths, parameters)), np.zeros(()))


def log_parameter_bounds(substitution: Substitution | None, n_parameters: int) -> tuple[Floats, Floats]:
    lower, upper = (np.full(n_parameters, bound) for bound in PARAMETER_RANGE)
    if n_parameters and substitution and substitution.n_classes > 1:
        lower[-1] = LEAST_ALPHA
    return np.log(lower), np.log(upper)


def log_parameter_curvatures(surface: Surface, lengths: Floats, parameters: Floats) -> Floats:
    """Roughly, and never so small that a step would be wild."""
    centre = surface.value_and_gradient(lengths, parameters)[1][len(lengths) :] * parameters
    curvatures = np.empty(len(parameters))
    for index in range(len(parameters)):
        moved = parameters.copy()
        moved[index] *= np.exp(0.01)
        curvatures[index] = (
            centre[index] - surface.value_and_gradient(lengths, moved)[1][len(lengths) + index] * moved[index]
        ) / 0.01
    return np.abs(curvatures) + np.abs(centre) + 1e-3


class _FreeBranches:
    """Coordinates u with length = unit sinh(u)^2, and then the parameters' logs.

    The curvature in u hardly depends on the length, and a length of zero is no boundary.
    """

    def __init__(self, surface: Surface, locus: Locus, substitution: Substitution | None) -> None:
        self.surface, self.n_branches = surface, locus.tree.n_branches
        data = locus.data
        assert data is not None
        self.unit = (float(data.values.var(axis=0).mean()) or 1.0) if isinstance(data, Characters) else 1.0
        # Identical continuous characters would have infinite density at a length of zero.
        self.floor = 1e-9 * self.unit if isinstance(data, Characters) else 0.0
        reach = np.full(self.n_branches, self.coordinates(self.unit * (1e6 if self.floor else LONGEST_BRANCH)))
        lower, upper = log_parameter_bounds(substitution, surface.n_parameters)
        self.lower, self.upper = np.concatenate([-reach, lower]), np.concatenate([reach, upper])
        self.diagonal = np.ones(len(self.lower))

    def coordinates(self, lengths: Floats | float) -> Floats:
        return np.arcsinh(np.sqrt(lengths / self.unit))

    def values(self, point: Floats) -> tuple[Floats, Floats]:
        return self.floor + self.unit * np.sinh(point[: self.n_branches]) ** 2, np.exp(point[self.n_branches :])

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        lengths, parameters = self.values(point)
        value, gradient = self.surface.value_and_gradient(lengths, parameters)
        return value, gradient * np.concatenate([self.unit * np.sinh(2 * point[: self.n_branches]), parameters])

    def update_curvature(self, point: Floats) -> None:
        lengths, parameters = self.values(point)
        angle = 2 * point[: self.n_branches]
        gradient = self.surface.value_and_gradient(lengths, parameters)[1][: self.n_branches]
        curvatures = information(self.surface, lengths, parameters) * (self.unit * np.sinh(angle)) ** 2
        curvatures += np.abs(gradient) * 2 * self.unit * np.cosh(angle) + 0.1
        self.diagonal = np.concatenate([curvatures, log_parameter_curvatures(self.surface, lengths, parameters)])

    def preconditioner(self, point: Floats) -> Callable[[Floats], Floats]:
        return lambda gradient: gradient / self.diagonal

    def advance(self, point: Floats, step: Floats) -> Floats:
        return np.clip(point + step / max(1, np.abs(step).max()), self.lower, self.upper)

    def active_bounds(self, point: Floats, gradient: Floats) -> Bools:
        return np.where(gradient > 0, point >= self.upper, point <= self.lower)


def _best_estimate(surface: Surface, locus: Locus, substitution: Substitution | None) -> Estimate:
    objective = _FreeBranches(surface, locus, substitution)
    names = parameter_names(substitution) if substitution and surface.n_parameters else ()
    parameters = np.array([_STARTS.get(name) or _STARTS[name.partition("_")[0]] for name in names])
    lengths = np.full(
        objective.n_branches, _typical_length(locus.data) if isinstance(locus.data, Alignment) else objective.unit / 4
    )
    estimate = _estimate_from(objective, lengths, parameters)
    if "alpha" in names and estimate.parameters[-1] < _SUSPECT_ALPHA:
        parameters = np.append(estimate.parameters[:-1], _SECOND_ALPHA)
        second = _estimate_from(objective, estimate.lengths + lengths, parameters)
        estimate = max(estimate, second, key=lambda found: found.log_likelihood)
    return estimate


def _estimate_from(objective: _FreeBranches, lengths: Floats, parameters: Floats) -> Estimate:
    surface = objective.surface
    for _ in range(5):
        optimum = maximise(objective, np.concatenate([objective.coordinates(lengths), np.log(parameters)]))
        if not optimum.converged:
            raise AnalysisError("the fit of the branch lengths did not converge; check the alignment and the tree")
        lengths, parameters = objective.values(optimum.point)
        gradient = surface.value_and_gradient(lengths, parameters)[1][: objective.n_branches]
        step = gradient / np.maximum(information(surface, lengths, parameters), 1e-9 / objective.unit**2)
        # The gradient in u vanishes at a length of zero, even where the branch should be longer.
        stuck = (step > lengths) & (step * gradient > 1e-4)
        if not stuck.any():
            break
        lengths = np.where(stuck, lengths + np.minimum(step, 0.1 * objective.unit), lengths)
    vanishing = (step < -lengths) & (lengths * surface.n_sites < 0.01 * objective.unit)
    fits = (np.where(vanishing, objective.floor, lengths), lengths)
    rounded, unrounded = (Estimate(fit, parameters, surface.value_and_gradient(fit, parameters)[0]) for fit in fits)
    return rounded if rounded.log_likelihood > unrounded.log_likelihood - 1e-4 else unrounded


def _typical_length(alignment: Alignment) -> float:
    """From the differences between neighbouring rows. It errs on the short side, far from saturation's plateau."""
    n_states, different, compared = alignment.alphabet.n_states, 0.5, 1.0
    for first, second in zip(alignment.patterns, alignment.patterns[1:], strict=False):
        known = alignment.weights * (np.maximum(first, second) < n_states)
        different, compared = different + known @ (first != second), compared + known.sum()
    return different / compared / 4
