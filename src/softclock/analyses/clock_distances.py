"""The distances of equation 16 of dos Reis & Yang (2013), by maximum likelihood over all loci at once.

Under the strict clock the loci share the ratios of the ages, and each has its own rate.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from softclock.analyses.scale_limit import Distances
from softclock.arrays import Bools, Floats
from softclock.errors import AnalysisError, InputError
from softclock.io.findings import listing
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.climb import climb
from softclock.likelihood.fit import fit_branches, information, log_parameter_bounds, log_parameter_curvatures
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling.start import start
from softclock.sampling.target import Target

_BARRIERS = (1e-1, 1e-3, 1e-6)  # the weights, in log likelihood, of the term that keeps parents above children


class _Slope(NamedTuple):
    """One locus's log likelihood, from its alignment or from its Hessian, and where to start from."""

    at: Callable[[Floats, Floats], tuple[float, Floats]]
    curvatures: Callable[[Floats, Floats], tuple[Floats, Floats]]  # by the lengths, and by the parameters' logs
    lengths: Floats
    parameters: Floats


def clock_distances(model: Model, executor: Executor) -> Distances:
    _require_linked_ages(model)
    estimates = executor.map(_free_fit, [locus for locus in model.loci if not locus.fit], model)
    slopes = [
        _of_hessian(model, locus) if locus.fit else _of_data(model, locus, *next(estimates)) for locus in model.loci
    ]
    hill = _SharedAges(model, slopes)
    point = hill.start()
    for hill.barrier in _BARRIERS:
        point, _, converged = climb(hill, point)
        if not converged:
            raise AnalysisError("the distances under the strict clock did not converge; check the data and the tree")
    ages, log_rates, _ = hill.parts(point)
    return Distances(ages[hill.target.group_of[model.tree.root :]] / ages[0], ages[0] * np.exp(log_rates))


def _free_fit(model: Model, locus: Locus) -> tuple[Floats, Floats]:
    return fit_branches(locus, model.substitution)[:2]


def _require_linked_ages(model: Model) -> None:
    """A locus fixes the ratios of the ages that it sees. One scale is left only if the loci link them all."""
    target = Target(model)
    seen = [target.group_of[locus.tree.species_node[locus.tree.tree.root :]] for locus in model.loci]
    first, others = np.concatenate([np.full(len(own), own[0]) for own in seen]), np.concatenate(seen)
    links = sparse.coo_array((np.ones(len(first)), (first, others)), shape=(len(target.groups),) * 2)
    _, parts = connected_components(links, directed=False)
    if len(loose := target.leaders[parts != np.bincount(parts).argmax()]):
        raise InputError(
            f"no locus measures the age of {listing([model.tree.describe(node) for node in loose])} against the other "
            "ages, so the strict clock's limit is not one-dimensional; remove the species that lack data, or set "
            "clock = 2"
        )


def _of_data(model: Model, locus: Locus, lengths: Floats, parameters: Floats) -> _Slope:
    surface = surface_of(locus, model.substitution)

    def curvatures(lengths: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        return information(surface, lengths, parameters), log_parameter_curvatures(surface, lengths, parameters)

    return _Slope(surface.slope, curvatures, lengths, parameters)


def _of_hessian(model: Model, locus: Locus) -> _Slope:
    assert locus.fit
    quadratic = Quadratic.of(locus.fit, model.transform, model.n_states)

    def at(lengths: Floats, _: Floats) -> tuple[float, Floats]:
        return quadratic.log_likelihood(lengths), quadratic.near(lengths)[0] / lengths

    def curvatures(lengths: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        return quadratic.near(lengths)[1] / lengths**2, parameters

    return _Slope(at, curvatures, locus.fit.lengths, np.zeros(0))


class _SharedAges:
    """Coordinates: the free ages in any unit, each locus's log rate, and the logs of each locus's parameters."""

    def __init__(self, model: Model, slopes: list[_Slope]) -> None:
        self.target, self.slopes, self.barrier = Target(model), slopes, _BARRIERS[0]
        tree, self.n_ages = model.tree, len(self.target.groups)
        nodes = np.array(tree.internal)
        ages = sparse.csr_array((np.ones(len(nodes)), (nodes, self.target.group_of[nodes])))
        below = np.array(tree.upward)
        self.to_spans = ages[tree.parent[below]] - ages[below]
        self.to_times = []
        for locus in model.loci:
            branches = locus.tree.branch_of_piece[below]
            seen = np.flatnonzero(branches >= 0)
            shape = locus.tree.n_branches, len(below)
            self.to_times.append(sparse.csr_array((np.ones(len(seen)), (branches[seen], seen)), shape) @ self.to_spans)
        self.ends = np.cumsum([self.n_ages, len(slopes), *(len(slope.parameters) for slope in slopes)])
        bounds = [log_parameter_bounds(model.substitution, len(slope.parameters)) for slope in slopes]
        self.lower, self.upper = np.concatenate(bounds, axis=1)

    def parts(self, point: Floats) -> tuple[Floats, Floats, list[Floats]]:
        ages, log_rates, *logs = np.split(point, self.ends[:-1])
        return ages, log_rates, [np.exp(own) for own in logs]

    def start(self) -> Floats:
        """The sampler's own, which follows the data, with no calibration but the root's to distort it."""
        model = self.target.model
        root = {model.tree.root: model.calibrations[model.tree.root]}
        target = Target(replace(model, likelihood=Likelihood.FIXED, calibrations=root))
        position = start(target, [Quadratic.flat(slope.lengths) for slope in self.slopes], np.random.default_rng(0))
        ages = position[target.fields.ages][target.leaders - model.tree.root]
        return np.concatenate([ages, position[target.fields.log_mu], *(np.log(own.parameters) for own in self.slopes)])

    def slope(self, point: Floats) -> tuple[float, Floats]:
        ages, log_rates, parameters = self.parts(point)
        spans = self.to_spans @ ages
        height = self.barrier * np.log(spans / spans.mean()).sum()
        by_age = self.barrier * (1 / spans - 1 / spans.mean()) @ self.to_spans
        by_rate, by_parameter = [], []
        for slope, to_times, rate, own in zip(self.slopes, self.to_times, np.exp(log_rates), parameters, strict=True):
            lengths = rate * (to_times @ ages)
            own_height, gradient = slope.at(lengths, own)
            height += own_height
            by_age += rate * gradient[: len(lengths)] @ to_times
            by_rate.append(gradient[: len(lengths)] @ lengths)
            by_parameter.append(gradient[len(lengths) :] * own)
        return height, np.concatenate([by_age, by_rate, *by_parameter])

    def survey(self, point: Floats) -> None:
        ages, log_rates, parameters = self.parts(point)
        by_age, by_rate, by_parameter = [], [], []
        for slope, to_times, rate, own in zip(self.slopes, self.to_times, np.exp(log_rates), parameters, strict=True):
            lengths = rate * (to_times @ ages)
            by_length, curvatures = slope.curvatures(lengths, own)
            by_length = by_length + 0.1 / lengths.max() ** 2
            by_age.append(to_times.T @ (to_times * (rate**2 * by_length)[:, None]))
            by_rate.append(by_length @ lengths**2)
            by_parameter.append(curvatures)
        self.by_age, self.by_others = sum(by_age), np.concatenate([by_rate, *by_parameter])

    def newton(self, point: Floats) -> Callable[[Floats], Floats]:
        n, spans = self.n_ages, self.to_spans @ point[: self.n_ages]
        factors = splu((self.to_spans.T @ (self.to_spans * (self.barrier / spans**2)[:, None]) + self.by_age).tocsc())
        return lambda slope: np.concatenate([factors.solve(slope[:n]), slope[n:] / self.by_others])

    def advance(self, point: Floats, step: Floats) -> Floats:
        spans, changes = self.to_spans @ point[: self.n_ages], self.to_spans @ step[: self.n_ages]
        excess = max(1, (-changes / spans).max() / 0.9, changes.max() / spans.max(), *np.abs(step[self.n_ages :]))
        point = point + step / excess
        point[self.ends[1] :] = np.clip(point[self.ends[1] :], self.lower, self.upper)
        return point

    def blocked(self, point: Floats, gradient: Floats) -> Bools:
        logs = point[self.ends[1] :]
        pressed = np.where(gradient[self.ends[1] :] > 0, logs >= self.upper, logs <= self.lower)
        return np.concatenate([np.zeros(self.ends[1], bool), pressed])
