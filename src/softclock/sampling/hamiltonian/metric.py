"""The metric, from a window's draws and the gradients there.

For a Gaussian, the draws' covariance is the inverse of the gradients'. The metric is the geometric mean of those two
estimates, as in the nutpie sampler, which unlike either is exact in the span of a few draws.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.sampling.hamiltonian.gradient import find_gradient, read_point
from softclock.sampling.hamiltonian.layout import metric_width, new_hamiltonian
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.target import Target

MOST_DRAWS, MOST_DIRECTIONS = 200, 20
LEAST_FACTOR, RIDGE = 2.0, 0.1  # on a direction's variance, for it to be kept; added to both covariances
CLIPPED = 1.5  # times a gradient's 95% quantile: a few draws at a steep bound would otherwise set its scale


def fit_metric(target: Target, state: State, centre: Floats, positions: Floats, seed: int) -> Floats | None:
    """As `new_hamiltonian` takes it, or None. The positions lack their rates, so fresh noise stands for those."""
    unit, rng, found = np.ones((1, metric_width(target.model))), np.random.default_rng(seed), []
    own, state, position = new_hamiltonian(target, state, centre, unit, 0), state.copy(), centre.copy()
    for position[: positions.shape[1]] in positions[:: -(-len(positions) // MOST_DRAWS)]:
        evaluate_at(state, position)
        read_point(state, own, rng)
        own.noise[:] = rng.standard_normal(len(own.noise))
        if find_gradient(state, own):
            found.append((own.point.copy(), own.gradient.copy()))
    if 2 * len(found) < min(len(positions), MOST_DRAWS):
        return None
    points, gradients = map(np.array, zip(*found, strict=True))
    gradients -= np.median(gradients, axis=0)
    limit = CLIPPED * np.quantile(abs(gradients), 0.95, axis=0)
    return low_rank_metric(points, gradients.clip(-limit, limit))


def low_rank_metric(points: Floats, gradients: Floats) -> Floats:
    points, gradients = ((each - each.mean(axis=0)) / np.sqrt(len(each)) for each in (points, gradients))
    scales = np.sqrt(np.linalg.norm(points, axis=0) / np.linalg.norm(gradients, axis=0).clip(1e-9)).clip(1e-9, 3)
    points, gradients = points / scales, gradients * scales
    basis = np.linalg.qr(np.vstack([points, gradients]).T)[0]
    covariance, precision = (each.T @ each + RIDGE * np.eye(len(basis.T)) for each in (points @ basis, gradients @ basis))
    factor = np.linalg.cholesky(precision)
    values, vectors = np.linalg.eigh(factor.T @ covariance @ factor)
    root = np.linalg.solve(factor.T, vectors * values**0.25)
    variances, vectors = np.linalg.eigh(root @ root.T)
    kept = np.argsort(-abs(np.log(variances)))[:MOST_DIRECTIONS]
    kept = kept[abs(np.log(variances[kept])) > np.log(LEAST_FACTOR)]
    return np.vstack([np.append(scales, 0), np.column_stack([vectors[:, kept].T @ basis.T, variances[kept] ** 0.5 - 1])])
