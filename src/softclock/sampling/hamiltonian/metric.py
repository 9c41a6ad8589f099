"""The metric, from a window's draws and the gradients there.

For a Gaussian, the draws' covariance is the inverse of the gradients'. The metric is the geometric mean of those two
estimates, as in the nutpie sampler, which unlike either is exact in the span of a few draws.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.jit import bare_kernel
from softclock.sampling.hamiltonian.gradient import find_gradient, read_point
from softclock.sampling.hamiltonian.layout import metric_width, new_hamiltonian
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.target import Target

MOST_DRAWS, MOST_DIRECTIONS = 160, 20
LEAST_FACTOR, RIDGE = 2.0, 0.1  # on a direction's variance, for it to be kept; added to both covariances
USUAL_STEP, LARGEST_SCALE, LAG = 0.15, 3.0, 4


def fit_metric(target: Target, state: State, centre: Floats, positions: Floats, seed: int) -> Floats | None:
    """As `new_hamiltonian` takes it; None if the gradient often fails. Positions are by chain, without rates."""
    head, rng, found = np.ones((2, metric_width(target.model))), np.random.default_rng(seed), []
    own, state, position = new_hamiltonian(target, state, centre, head), state.copy(), centre.copy()
    # From changes over a few draws: chains that have yet to meet would make every age seem loose.
    ages, pooled = target.ages(positions)[..., own.intervals["node"]], np.concatenate(positions)
    changes = ages[:, LAG:] - ages[:, :-LAG]
    own.intervals["spread"] = head[1, len(own.numbers) : -1] = changes.std(axis=(0, 1)) / np.sqrt(2)
    chosen = pooled[np.linspace(0, len(pooled) - 1, min(len(pooled), MOST_DRAWS)).astype(int)]
    for draw in chosen:
        position[: len(draw)] = draw
        evaluate_at(state, position)
        if _find_typical_gradient(state, own, rng):
            found.append((own.point.copy(), own.gradient.copy()))
    if 2 * len(found) < len(chosen):
        return None
    head[0, :-1], directions = low_rank_metric(*map(np.array, zip(*found, strict=True)))
    return np.vstack([head, directions])


@bare_kernel
def _find_typical_gradient(state: State, own: Hamiltonian, rng: np.random.Generator) -> bool:
    """Fresh noise stands for the rates."""
    read_point(state, own, rng)
    for index in range(own.noise.size):
        own.noise[index] = rng.standard_normal()
    return find_gradient(state, own, USUAL_STEP)


def low_rank_metric(points: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """The scales, and a row for each direction that ends in its gain."""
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
    return scales, np.column_stack([vectors[:, kept].T @ basis.T, np.sqrt(variances[kept]) - 1])
