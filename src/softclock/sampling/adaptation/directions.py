"""Directions in which ages can move together, learnt during burn-in.

The log heights of the nodes are taken as Gaussian and Markov along the tree. Cut that tree at its centroid, the
parts at theirs, and so on; move each centroid with the rest of its part following by their conditional means. Those
directions are independent of each other, and hold n log n nodes in all whatever the shape of the tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats, Ints

TOLERATED_STIFFENING = 0.5  # by leaving out followers that hardly move


@dataclass(frozen=True, eq=False)
class Regression:
    """Each free age's log height on its parent's and on the mean log mu."""

    parent: Ints  # -1 for the root
    on_parent: Floats  # the coefficient of the parent
    residual: Floats  # variance
    on_mu: Floats  # the coefficient of the mean log mu in a regression on that alone

    @classmethod
    def fit(cls, log_heights: Floats, log_mu: Floats, parent: Ints) -> "Regression":
        heights, mu = log_heights - log_heights.mean(axis=0), log_mu - log_mu.mean()
        on_mu = mu @ heights / (mu @ mu + 1e-12)
        heights = heights - np.outer(mu, on_mu)
        above = heights[:, parent] * (parent >= 0)
        on_parent = ((above * heights).mean(axis=0) / ((above * above).mean(axis=0) + 1e-12)).clip(0, 3)
        return cls(parent, on_parent, ((heights - on_parent * above) ** 2).mean(axis=0) + 1e-12, on_mu.clip(-3, 3))

    @property
    def variances(self) -> Floats:
        """Given the mean log mu. Parents must come first, as they do where no age is shared."""
        variances = self.residual.tolist()
        for child, parent in enumerate(self.parent.tolist()):
            variances[child] += self.on_parent[child] ** 2 * variances[parent] if parent >= 0 else 0.0
        return np.array(variances)


def _precision(regression: Regression) -> tuple[list[float], list[dict[int, float]]]:
    """The diagonal of the precision matrix, and its other entries with their signs turned."""
    diagonal = (1 / regression.residual).tolist()
    couplings: list[dict[int, float]] = [{} for _ in diagonal]
    for child, (parent, on_parent, residual) in enumerate(
        zip(regression.parent.tolist(), regression.on_parent.tolist(), regression.residual.tolist(), strict=True)
    ):
        if parent >= 0:
            couplings[child][parent] = couplings[parent][child] = on_parent / residual
            diagonal[parent] += on_parent * on_parent / residual
    return diagonal, couplings


def smooth_mu_slopes(regression: Regression, calibrated: set[int]) -> Floats:
    """Only calibrations keep an age from going with 1 / mu. So the others' departures are interpolated between those,
    which spares short branches the regression's noise."""
    pivot, couplings = _precision(regression)
    departure, load = regression.on_mu + 1, [0.0] * len(pivot)
    edges = _explore(couplings, 0)[1:]
    for node, source in reversed(edges):
        coupling = couplings[node][source]
        if node in calibrated:
            load[source] += coupling * departure[node]
        else:
            pivot[source] -= coupling**2 / pivot[node]
            load[source] += coupling * load[node] / pivot[node]
    for node, source in edges:
        if node not in calibrated:
            departure[node] = (load[node] + couplings[node][source] * departure[source]) / pivot[node]
    return departure - 1


def directions(regression: Regression) -> Iterator[tuple[int, dict[int, float]]]:
    """For each free age, the weights of the ages that move with it; its own is 1."""
    diagonal, couplings = _precision(regression)
    parts = [0]
    while parts:
        centre = _centroid(_explore(couplings, parts.pop()))
        yield centre, _followers(_explore(couplings, centre), couplings, diagonal)
        for neighbour in couplings[centre]:
            del couplings[neighbour][centre]
            parts.append(neighbour)


def _explore(couplings: list[dict[int, float]], origin: int) -> list[tuple[int, int]]:
    """The nodes of a part, outwards from `origin`, each with the one that led to it."""
    found = [(origin, -1)]
    for node, source in found:
        found.extend((neighbour, node) for neighbour in couplings[node] if neighbour != source)
    return found


def _centroid(part: list[tuple[int, int]]) -> int:
    beyond = {node: 1 for node, _ in part}
    for node, source in reversed(part):
        if 2 * beyond[node] > len(part):
            break
        beyond[source] += beyond[node]
    return node


def _followers(
    part: list[tuple[int, int]], couplings: list[dict[int, float]], diagonal: list[float]
) -> dict[int, float]:
    centre, pivot = part[0][0], {node: diagonal[node] for node, _ in part}
    for node, source in reversed(part[1:]):
        pivot[source] = max(pivot[source] - couplings[node][source] ** 2 / pivot[node], 1e-9 * diagonal[source])
    threshold = TOLERATED_STIFFENING / 2
    while True:
        weights, stiffening = {centre: 1.0}, 0.0
        for node, source in part[1:]:
            if source in weights:
                weight = weights[source] * couplings[node][source] / pivot[node]
                cost_of_leaving = pivot[node] * weight * weight / pivot[centre]
                if cost_of_leaving > threshold:
                    weights[node] = weight
                else:
                    stiffening += cost_of_leaving
        if stiffening <= TOLERATED_STIFFENING:
            return weights
        threshold /= 2
