"""How the variance of log rates divides among the parts of the mixed clock."""

import numpy as np

from softclock.arrays import Floats
from softclock.model.parameters import Role
from softclock.model.specification import Model
from softclock.sampling.draws import Draws

PARTS = {
    "inherited": "inherited along lineages",
    "independent": "independent among branches",
    "own": "each locus's own",
}


def part_variances(model: Model, draws: Draws) -> dict[str, Floats]:
    """Of a branch's log rate about its locus's mean, averaged over branches and loci, in each draw.

    The inherited part grows with the time from the root to the branch's midpoint. Empty under any other clock.
    """
    rows = [*model.lineage_variances, *(row for row in model.parameters.with_role(Role.CLOCK) if row.name == "sigma2")]
    if not model.lineage_variances or not all(column in draws.columns for row in rows for column in row.columns):
        return {}
    tree, ages = model.tree, draws.ages
    variances = [np.mean([draws[column] for column in row.columns], axis=0) for row in rows]
    # Each inner age is the top of two branches and the bottom of one; the root's is the bottom of none.
    midpoints = (3 * ages.sum(axis=2) - ages[:, :, 0] + model.free_ages.floors[: tree.n_tips].sum()) / 2
    variances[0] *= ages[:, :, 0] - midpoints / (tree.n_nodes - 1)
    return dict(zip(PARTS, variances, strict=False))
