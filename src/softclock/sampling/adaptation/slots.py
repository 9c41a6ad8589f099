"""Which ages the conditional prior's jumps hinder."""

import numpy as np

from softclock.arrays import Floats
from softclock.model.specification import Model
from softclock.sampling.adaptation.directions import Regression

FEWEST_KNOTS = 3  # within two standard deviations of an age, for it to be hindered
LARGEST_GAP = 30  # in ages between a node and its parent, for the two to be grouped


def hindered_groups(model: Model, ages: Floats, regression: Regression) -> list[list[int]]:
    """Uncalibrated nodes that range over several slots, parents first. Those under a slot apart stand together."""
    tree, calibrated = model.tree, model.calibrations
    log_ages, reach = np.log(ages[tree.root :]), 2 * np.sqrt(regression.variances)
    knots = np.sort(np.log(ages[list(calibrated)]))
    n_near = np.searchsorted(knots, log_ages + reach) - np.searchsorted(knots, log_ages - reach)
    ranks, gap = np.argsort(np.argsort(ages)), min(tree.n_tips / len(calibrated), LARGEST_GAP)
    groups: dict[int, list[int]] = {}
    for node in (tree.root + np.flatnonzero(n_near >= FEWEST_KNOTS)).tolist():
        if node not in calibrated:
            parent = tree.parent[node]
            groups[node] = groups[parent] if parent in groups and ranks[parent] - ranks[node] < gap else []
            groups[node].append(node)
    return [members for node, members in groups.items() if node == members[0]]
