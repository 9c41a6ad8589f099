"""The mass of the conditional prior on ages, by sequential Monte Carlo over rankings of the nodes.

Between two calibrated ages that prior gives each order of the other nodes a mass of 1, whatever its kernel. So its
whole mass is the number of rankings that the tree allows, times the chance that a random one has the calibrated nodes
in the same order as independent draws from their densities. Both orders are drawn together, from the root down.
"""

import math

import numpy as np
from scipy.special import logsumexp

from softclock.analyses.evidence.result import Integral
from softclock.arrays import Bools, Floats, Ints
from softclock.model.specification import Model
from softclock.parallel import stop_if_asked
from softclock.sampling.settings import ChainSettings

N_REPLICATES, LEAST_EFFECTIVE = 32, 20  # their scatter gives the error, if no few of them dominate
FEWEST_PARTICLES, GROWTH = 250, (1, 4, 16)


def conditional_mass(model: Model, settings: ChainSettings) -> Integral | None:
    """None if the replicates disagree, as they do where nested calibrations contradict each other."""
    assert settings.ess
    rankings, rng = _Rankings(model), np.random.default_rng(settings.seed)
    for factor in GROWTH:
        size = factor * max(settings.ess, FEWEST_PARTICLES)
        logs = np.array([rankings.log_chance(size, rng) for _ in range(N_REPLICATES)])
        if not np.isfinite(logs).all():
            continue
        shares = np.exp(logs - logsumexp(logs))
        if (ess := 1 / (shares**2).sum()) >= LEAST_EFFECTIVE:
            log_mass = rankings.log_total + logsumexp(logs) - math.log(N_REPLICATES)
            variance = shares.var(ddof=1) * N_REPLICATES
            return Integral(float(log_mass), float(variance), float(ess), size * N_REPLICATES, settings.seed)
    return None


class _Rankings:
    """Only calibrated nodes and those above them matter. The calibrated come first, and the root first of all.

    In a random ranking, a node whose parent is ranked comes next in proportion to its clade's number of nodes.
    """

    def __init__(self, model: Model) -> None:
        tree, calibrated = model.tree, sorted(model.calibrations)
        self.densities = [model.calibrations[node] for node in calibrated]
        first, end = tree.tip_range.T
        above = (first[:, None] <= first[calibrated]) & (end[:, None] >= end[calibrated])
        nodes = np.array([*calibrated, *np.setdiff1d(np.flatnonzero(above.any(axis=1)), calibrated)])
        self.sizes = (end - first - 1.0)[nodes]
        self.daughters = tree.parent[nodes] == nodes[:, None]
        self.nested = above[calibrated] - np.eye(len(calibrated))
        log_rankings = math.lgamma(tree.n_tips) - np.log((end - first - 1)[tree.root :]).sum()
        self.log_total = log_rankings + sum(math.log(each.mass) for each in self.densities)

    def log_chance(self, size: int, rng: np.random.Generator) -> float:
        """That the two orders agree, without bias in the chance itself."""
        rows, log_chance = np.arange(size), 0.0
        ready = np.tile(np.arange(len(self.sizes)) == 0, (size, 1))
        waiting, below = np.ones((size, len(self.densities)), bool), np.ones((size, len(self.densities)))
        for _ in self.densities:
            stop_if_asked()
            # Each waiting age is below the last one. Those under another that waits must be below the next as well.
            blocked = waiting @ self.nested > 0
            shares = (below * rng.random(below.shape)).T
            ages = np.column_stack([each.quantile(own) for each, own in zip(self.densities, shares, strict=True)])
            oldest = np.where(waiting & ~blocked, ages, -1).argmax(axis=1)
            before, below = below, np.column_stack([each.cdf(ages[rows, oldest]) for each in self.densities])
            weights = np.divide(below, before, out=np.ones(below.shape), where=blocked).prod(axis=1)
            weights *= self._rank_until(oldest, ready, rng)
            if not weights.sum() > 0:
                return -math.inf
            log_chance += math.log(weights.mean())
            waiting[rows, oldest] = False
            kept = np.searchsorted(weights.cumsum() / weights.sum(), (rows + rng.random()) / size).clip(0, size - 1)
            ready, waiting, below = ready[kept], waiting[kept], below[kept]
        return log_chance

    def _rank_until(self, wanted: Ints, ready: Bools, rng: np.random.Generator) -> Floats:
        """Rank nodes up to the `wanted` one, but no other calibrated one. Returns the chance that none had come."""
        weights, active, columns = np.ones(len(wanted)), np.arange(len(wanted)), np.arange(len(self.sizes))
        while active.size:
            rates = ready[active] * self.sizes
            allowed = (rates * ((columns >= len(self.densities)) | (columns == wanted[active, None]))).cumsum(axis=1)
            weights[active] *= allowed[:, -1] / rates.sum(axis=1)
            chosen = (allowed > allowed[:, -1:] * rng.random((active.size, 1))).argmax(axis=1)
            ready[active] |= self.daughters[chosen]
            ready[active, chosen] = False
            active = active[chosen != wanted[active]]
        return weights
