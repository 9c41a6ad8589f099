"""Lineage effects that all loci share, and each locus's own residual about them.

    log rate = log mu + inherited effect + independent effect + residual

The first effect follows the correlated clock, and the other two the independent one. A single locus cannot tell those
two apart, so there its residual stands for both.
"""

from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats
from softclock.model.clocks.correlated import CorrelatedRates
from softclock.model.clocks.independent import IndependentRates
from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.tree import Tree

# Half-normal in the standard deviation, so that a part that the data do not show can vanish.
PART_PRIOR = Gamma(0.5, 2.0)


@dataclass(frozen=True)
class MixedClock(IndependentRates):
    name, number, summary = "mixed", None, "rates that loci share in part"  # type: ignore[assignment]
    methods = "a mixed relaxed clock, with inherited and independent variation (Lartillot et al. 2016)"
    usual_prior = LocusPrior(PART_PRIOR.shape, PART_PRIOR.rate)

    lineage_prior: Gamma = PART_PRIOR  # on each effect's variance; the inherited one's from the root to the present

    def parameters(self, n_loci: int) -> tuple[Parameter, ...]:
        parts = (("sigma2_inherited", -1), ("sigma2_independent", 0))[:n_loci]
        return tuple(Parameter(name, Role.HYPERPARAMETER, name, (), self.lineage_prior, power) for name, power in parts)

    @staticmethod
    def draw_lineages(tree: Tree, ages: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        inherited, *independent = variances
        factors = CorrelatedRates.draw(tree, ages, inherited, rng)
        return np.array([factors, *(factors * IndependentRates.draw(tree, ages, each, rng) for each in independent)])
