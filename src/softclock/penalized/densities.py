"""Calibration densities turned into the fixed age and the bounds that penalized likelihood needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from softclock.model.calibrations import Calibration
from softclock.penalized.problem import Problem


@dataclass(frozen=True)
class Anchor:
    """The calibration that was fixed to set the time scale."""

    node: int
    age: float
    lower: float  # its own limits
    upper: float


def limits(calibration: Calibration) -> tuple[float, float]:
    """The 95% limits, but no narrower than bounds as written, and open where a bound is."""
    lower, upper = calibration.limits
    low, high = (float(f"{age:.4g}") for age in calibration.quantile([0.025, 0.975]))
    if calibration.kind not in ("L", "U", "B"):
        return low, high
    return low if low < 0.999 * lower else lower, high if high > 1.001 * upper else upper


def with_densities(problem: Problem, calibrations: Mapping[int, Calibration]) -> tuple[Problem, Anchor | None]:
    """Ranges alone leave the scale open, so unless an age is fixed already, the most precise one is, at its median."""
    lower, upper = problem.lower.copy(), problem.upper.copy()
    for node, calibration in calibrations.items():
        low, high = limits(calibration)
        lower[node], upper[node] = max(lower[node], low), min(upper[node], high)
    bounded = replace(problem, lower=lower, upper=upper)
    if not calibrations or bounded.anchored or any(bounded.faults()):
        return bounded, None

    ceiling = np.full(problem.tree.n_nodes, math.inf)
    for node in problem.tree.internal[1:]:
        parent = problem.tree.parent[node]
        ceiling[node] = min(ceiling[parent], upper[parent])
    candidates = []
    for node, calibration in calibrations.items():
        # Only the part of the density that the other bounds allow.
        first, last = calibration.cdf([bounded.floor[node], ceiling[node]])
        low, median, high = calibration.quantile(first + (last - first) * np.array([0.025, 0.5, 0.975]))
        # Of ranges that are about as precise for their age, the narrowest wins.
        candidates.append((float(f"{(high - low) / median:.2g}"), high - low, node, float(f"{median:.6g}")))
    *_, node, median = min(candidates)
    anchor = Anchor(node, median, float(lower[node]), float(upper[node]))
    lower[node] = upper[node] = median
    return replace(problem, lower=lower, upper=upper), anchor
