"""The metric, from a window's draws and the gradients there.

For a Gaussian, the draws' covariance is the inverse of the gradients'. The metric is the geometric mean of those two
estimates, as in the nutpie sampler, which unlike either is exact in the span of a few draws.
"""

import math
from collections.abc import Iterator

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel
from softclock.sampling.hamiltonian.gradient import find_gradient, find_slots_gradient, read_point
from softclock.sampling.hamiltonian.layout import (
    SCALE,
    SLOPE,
    SPREAD,
    links_of,
    new_hamiltonian,
    unit_metric,
)
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.hamiltonian.velocity import pull_back_links
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.posterior.vectors import add_multiple, copy_range
from softclock.sampling.target import Target

MOST_DRAWS, MOST_DIRECTIONS = 160, 20
LEAST_FACTOR, RIDGE = 3.5, 0.1  # on a direction's variance, for it to be kept; added to both covariances
USUAL_STEP, LARGEST_SCALE, LAG = 0.15, 3.0, 4
WIDE_RAMP = 0.4  # substeps see to the jumps, so the metric should not
LEAST_CORRELATION = 0.4  # for a link; the errors of many weak ones would add up


def fit_metric(target: Target, state: State, centre: Floats, positions: Floats, seed: int) -> Floats | None:
    """As `new_hamiltonian` takes it; None if the gradient often fails. Positions are by chain, without rates.

    Only differences within a chain count, as chains that have yet to meet would make every age seem loose.
    """
    head, rng = unit_metric(target.model), np.random.default_rng(seed)
    own, state = new_hamiltonian(target, state, centre, head), state.copy()
    ages, of_intervals = target.ages(positions)[..., own.intervals["node"]], slice(len(own.numbers), -1)
    head[SPREAD, of_intervals] = (ages[:, LAG:] - ages[:, :-LAG]).std(axis=(0, 1)) / np.sqrt(2)
    own.intervals["spread"] = head[SPREAD, of_intervals]
    chosen = positions[:, :: math.ceil(positions[..., 0].size / MOST_DRAWS)]
    visits = [list(_visits(target, state, own, centre, chain, rng)) for chain in chosen]
    if 2 * min(map(len, visits)) < chosen.shape[1]:
        return None
    centred = np.vstack([each - np.mean(each, axis=0) for each in visits])
    points, gradients, log_heights = np.hsplit(centred, [len(own.point), 2 * len(own.point)])
    if not own.by_quantiles:
        log_mu, coordinates = points[:, : own.n_loci].mean(axis=1), points[:, len(own.numbers) :]
        fitted = fit_links(coordinates, log_heights, log_mu, own.intervals["high"])
        head[SLOPE:, of_intervals], coordinates[:] = fitted
        links = links_of(head, own.intervals)
        for gradient in gradients:
            pull_back_links(links, own.n_loci, gradient)
    head[SCALE, :-1], directions = low_rank_metric(points, gradients)
    return np.vstack([head, directions])


def _visits(
    target: Target, state: State, own: Hamiltonian, centre: Floats, draws: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """At each draw that has a gradient: its coordinates, that gradient, and the intervals' log heights."""
    for draw in draws:
        evaluate_at(state, np.concatenate([draw, centre[len(draw) :]]))
        if _find_typical_gradient(state, own, rng):
            heights = (target.ages(draw) - target.model.free_ages.floors)[own.intervals["node"]]
            yield np.concatenate([own.point, own.gradient, np.log(heights)])


@bare_kernel
def _find_typical_gradient(state: State, own: Hamiltonian, rng: np.random.Generator) -> bool:
    """Fresh noise stands for the rates."""
    read_point(state, own, rng)
    for index in range(own.noise.size):
        own.noise[index] = rng.standard_normal()
    if own.knots.size and not find_slots_gradient(state, own, WIDE_RAMP):
        return False
    copy_range(own.gradient, own.work, 0, own.work.size if own.knots.size else 0)
    found = find_gradient(state, own, USUAL_STEP)
    add_multiple(own.gradient, own.work, 1.0)
    return found


def fit_links(coordinates: Floats, log_heights: Floats, log_mu: Floats, parents: Ints) -> tuple[Floats, Floats]:
    """By least squares over draws: each age's `slope`, `by_parent` and `by_own`; and the coordinates' residuals."""
    depths = np.column_stack([log_heights + log_mu[:, None], log_mu])
    depths, coordinates = depths - depths.mean(axis=0), coordinates - coordinates.mean(axis=0)
    predictors = np.stack([depths[:, parents], coordinates])
    squares = np.einsum("idn,jdn->nij", predictors, predictors) + 1e-12 * np.eye(2)
    by_parent, by_own = np.linalg.solve(squares, np.einsum("idn,dn->ni", predictors, depths[:, :-1])[..., None]).T[0]
    (above, shared), (_, own) = squares.T
    slopes = np.where(shared**2 > LEAST_CORRELATION**2 * above * own, shared / above, 0)
    return np.array([slopes, by_parent, by_own]), coordinates - slopes * predictors[0]


def low_rank_metric(points: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """The scales, and a row for each direction that ends in its stretch."""
    points, gradients = ((each - each.mean(axis=0)) / np.sqrt(len(each)) for each in (points, gradients))
    scales = np.sqrt(np.linalg.norm(points, axis=0) / np.linalg.norm(gradients, axis=0).clip(1e-9))
    scales = scales.clip(1e-9, LARGEST_SCALE)
    points, gradients = points / scales, gradients * scales
    basis = np.linalg.qr(np.vstack([points, gradients]).T)[0]
    ridge = RIDGE * np.eye(basis.shape[1])
    covariance, precision = (each.T @ each + ridge for each in (points @ basis, gradients @ basis))
    factor = np.linalg.cholesky(precision)
    values, vectors = np.linalg.eigh(factor.T @ covariance @ factor)
    root = np.linalg.solve(factor.T, vectors * values**0.25)
    variances, vectors = np.linalg.eigh(root @ root.T)
    kept = np.argsort(-abs(np.log(variances)))[:MOST_DIRECTIONS]
    kept = kept[abs(np.log(variances[kept])) > np.log(LEAST_FACTOR)]
    return scales, np.column_stack([vectors[:, kept].T @ basis.T, np.sqrt(variances[kept])])
