"""The one-dimensional limit: the ages' ratios and the distances are known, and only the scale of time is not.

This is equation 16 of dos Reis & Yang (2013), for any number of loci, by quadrature.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softclock.analyses.infinite_sites.result import RootAge
from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.jit import kernel
from softclock.model.priors import loci_log_density
from softclock.model.specification import Model
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.sample import prior_of_ages
from softclock.sampling.target import Target

# A cell of the grid is halved until it holds at most the first share of the mass, and is level to within the second.
FINE, ROUGH = (1e-3, 1e-6), (1e-2, 1e-4)
_MOST_HALVINGS, _NARROWEST = 60, 1e-13
_BAR_POINTS = np.linspace(-4, 4, 81)


class Distances(NamedTuple):
    ratios: Floats  # of each internal node's age to the root's
    roots: Floats  # the root's height in each locus, in substitutions per site


def dated_tips(model: Model) -> bool:
    """Then the data measure the rate, and leave no scale open."""
    return model.constraints.tip_ages is not None and bool(np.ptp(model.constraints.tip_ages))


def root_age(model: Model, distances: Distances, tolerances: tuple[float, float] = FINE) -> RootAge:
    """The limiting posterior of the root's age. It holds neither for dated tips nor for `fossilerror`."""
    assert not dated_tips(model) and not model.fossil_error
    edges = _first_edges(model, distances.ratios)
    edges, masses = _refined(_log_density(model, distances), edges, *tolerances)
    return RootAge(np.exp(edges), masses / masses.sum())


def _log_density(model: Model, distances: Distances) -> Callable[[Floats], Floats]:
    """Of the log of the root's age, up to a constant."""
    bare, prior = prior_of_ages(model), model.rate_prior
    state, n_ages = Target(bare).state([]), len(model.free_ages.groups)

    def log_density(log_ages: Floats) -> Floats:
        of_rates = _log_rate_priors(prior.shape, prior.rate, prior.concentration, prior.iid, distances.roots, log_ages)
        # The state's rate stays put, and so adds a constant.
        positions = (bare.parameters.join({"ages": math.exp(log_age) * distances.ratios}) for log_age in log_ages)
        return np.array([evaluate_at(state, position) for position in positions]) + of_rates + n_ages * log_ages

    return log_density


@kernel
def _log_rate_priors(
    shape: float, rate: float, concentration: float, iid: bool, roots: Floats, log_ages: Floats
) -> Floats:
    """Of the loci's log rates, at each age of the root. Under conditional iid, mu_bar is integrated out."""
    n_loci, height, log_heights, out = roots.size, roots.sum(), np.log(roots).sum(), np.empty(log_ages.size)
    for index in range(log_ages.size):
        total, total_log = height * math.exp(-log_ages[index]), log_heights - n_loci * log_ages[index]
        # The nodes cluster about mu_bar's conditional mode, at the spacing of its curvature.
        power, inverse_term = shape - n_loci * concentration, concentration * total
        curvature = math.sqrt(power**2 + 4 * rate * inverse_term)
        mode = (power + curvature) / (2 * rate) if power > 0 else 2 * inverse_term / (curvature - power)
        spacing = 1 / math.sqrt(curvature)
        peak = loci_log_density(shape, rate, concentration, iid, n_loci, total, total_log, math.log(mode))
        integral = 0.0 if iid else 1.0
        for point in _BAR_POINTS[: _BAR_POINTS.size * iid]:
            log_bar = math.log(mode) + spacing * math.sinh(point)
            density = loci_log_density(shape, rate, concentration, iid, n_loci, total, total_log, log_bar)
            integral += math.exp(density - peak) * spacing * math.cosh(point)
        out[index] = peak + math.log(integral)
    return out


def _first_edges(model: Model, ratios: Floats) -> Floats:
    """Log ages of the root: a wide, coarse range, cut off at the hard bounds, and every bound within it."""
    nodes, calibrations = list(model.calibrations), model.calibrations.values()
    scales = ratios[np.array(nodes) - model.tree.root, None]
    with np.errstate(divide="ignore"):
        walls = np.log(np.array([calibration.hard_limits for calibration in calibrations]) / scales)
        corners = np.log(np.array([calibration.limits for calibration in calibrations]) / scales)
    floor, ceiling = walls[:, 0].argmax(), walls[:, 1].argmin()
    if walls[floor, 0] >= walls[ceiling, 1]:
        raise InputError(
            f"at the ratio of ages that the distances fix, the hard minimum on {model.tree.describe(nodes[floor])} and "
            f"the hard maximum on {model.tree.describe(nodes[ceiling])} cannot both hold; soften or move one of them"
        )
    corners = corners[np.isfinite(corners)]
    edges = np.concatenate([corners, np.linspace(corners.min() - 20, corners.max() + 20, 100)])
    return np.unique(edges.clip(walls[floor, 0], walls[ceiling, 1]))


def _refined(
    log_density: Callable[[Floats], Floats], edges: Floats, most_mass: float, most_error: float
) -> tuple[Floats, Floats]:
    """The midpoint rule. A cell is judged with its neighbours, so that a narrow peak between two midpoints is found."""
    widths = np.diff(edges)
    logs = log_density(edges[:-1] + widths / 2)
    for halvings in range(_MOST_HALVINGS + 1):
        density = np.exp(logs - logs.max())
        around = np.lib.stride_tricks.sliding_window_view(np.pad(density, 1, mode="edge"), 3)
        shares = widths / (widths @ density)
        coarse = (shares * around.max(axis=1) > most_mass) | (shares * np.ptp(around, axis=1) > most_error)
        coarse &= widths > _NARROWEST
        if halvings == _MOST_HALVINGS or not coarse.any():
            break
        counts, middles = 1 + coarse, edges[:-1] + widths / 2
        edges = np.insert(edges, np.flatnonzero(coarse) + 1, middles[coarse])
        widths, logs, new = np.diff(edges), np.repeat(logs, counts), np.repeat(coarse, counts)
        logs[new] = log_density((edges[:-1] + widths / 2)[new])
    return edges, widths * density
