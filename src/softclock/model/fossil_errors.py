"""The model in which each calibration may be wrong (Yang & Rannala 2006)."""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel
from softclock.model.specification import Model
from softclock.model.time_priors import BirthDeath

GRID_POINTS, LEAST_POINTS_EACH = 3000, 60


class Normaliser(NamedTuple):
    """Quadrature for the prior's normalising constant under any set of right calibrations.

    A row for each node that has a calibration or lies above one, children first. Up the time grid, a node's integral
    grows as `integral[i + 1] = carry[i] * integral[i] + gain[right, i] * (its children's product in cell i)`.
    """

    nodes: Ints
    children: Ints  # their rows, or -1
    transparent: bool  # a node without a right calibration only hands its children's product up
    carry: Floats
    gain: Floats

    @classmethod
    def of(cls, model: Model) -> "Normaliser":
        tree, process = model.tree, model.time_prior
        counted = np.isin(np.arange(tree.n_nodes), list(model.calibrations))
        for node in tree.upward:
            counted[tree.parent[node]] |= counted[node]
        nodes = np.flatnonzero(counted)[::-1].copy()
        row_of = np.full(tree.n_nodes, -1)
        row_of[nodes] = np.arange(len(nodes))

        grid = _grid(model)
        log_masses = None
        if not process.conditional:
            assert isinstance(process, BirthDeath)
            log_masses = process.log_masses(0 * grid, grid)
        carry, gain = np.ones((len(nodes), len(grid) - 1)), np.zeros((len(nodes), 2, len(grid) - 1))
        for row, node in enumerate(nodes):
            fallback = model.root_age if node == tree.root else None
            for right, density in enumerate((fallback, model.calibrations.get(node))):
                gain[row, right] = density.mass * np.diff(density.cdf(grid)) if density else np.diff(grid)
            if log_masses is not None and node != tree.root:
                # The integral is kept as a share of the kernel's alone, which would underflow in a large clade.
                n_internal = np.ptp(tree.tip_range[node]) - 1
                carry[row] = np.exp(-n_internal * np.diff(log_masses))
                gain[row] *= (1 - carry[row]) / np.diff(grid)
        return cls(nodes, row_of[tree.child_pairs[nodes]], process.conditional, carry, gain)


def fallible_nodes(model: Model) -> list[int]:
    """The root's fossil can be wrong, as RootAge stands behind it."""
    return [node for node in sorted(model.calibrations) if node != model.tree.root or model.root_has_fossil]


def _grid(model: Model) -> Floats:
    densities = [*model.calibrations.values(), *([model.root_age] if model.root_age else [])]
    each = max(GRID_POINTS // len(densities), LEAST_POINTS_EACH)
    tails = np.geomspace(1e-9, 0.02, each // 6)
    shares = np.concatenate([tails, np.linspace(0.02, 0.98, each - 2 * len(tails)), 1 - tails])
    return np.unique(np.concatenate([[0], *(density.quantile(shares) for density in densities)]))


@bare_kernel
def log_normaliser(normaliser: Normaliser, right: Bools, integrals: Floats) -> float:
    """`right` is by row. `integrals` is room for a row of the grid's size for each, and a last one full of ones."""
    last_row, n_cells = normaliser.nodes.size - 1, normaliser.carry.shape[1]
    for row in range(last_row + 1):
        first, second = integrals[normaliser.children[row, 0]], integrals[normaliser.children[row, 1]]
        if normaliser.transparent and not right[row] and row != last_row:
            for point in range(n_cells + 1):
                integrals[row, point] = first[point] * second[point]
            continue
        carry, gain = normaliser.carry[row], normaliser.gain[row, int(right[row])]
        integrals[row, 0] = 0.0 if right[row] or row == last_row else first[0] * second[0]
        for cell in range(n_cells):
            inside = (first[cell] * second[cell] + first[cell + 1] * second[cell + 1]) / 2
            integrals[row, cell + 1] = carry[cell] * integrals[row, cell] + gain[cell] * inside
    return math.log(integrals[last_row, n_cells])


@bare_kernel
def chance_of_enough(n_fossils: int, least_right: int, error: float) -> float:
    """That at least `least_right` of them are right."""
    total = 0.0
    for right in range(least_right, n_fossils + 1):
        ways = math.lgamma(n_fossils + 1) - math.lgamma(right + 1) - math.lgamma(n_fossils - right + 1)
        total += math.exp(ways + right * math.log1p(-error) + (n_fossils - right) * math.log(error))
    return total
