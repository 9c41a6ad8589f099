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

# With a shape under 1, a part that the data do not show can vanish. Few tips cannot rule an inherited part out, and one
# that is not there makes young nodes too old, so its shape is the smaller.
INHERITED_PRIOR, INDEPENDENT_PRIOR = Gamma(0.25, 1.0), Gamma(0.5, 1.0)


@dataclass(frozen=True)
class MixedClock(IndependentRates):
    name, number, summary = "mixed", None, "rates that loci share in part"  # type: ignore[assignment]
    methods = "a mixed relaxed clock, with inherited and independent variation (Lartillot et al. 2016)"
    usual_prior = LocusPrior(INDEPENDENT_PRIOR.shape, INDEPENDENT_PRIOR.rate)

    inherited_prior: Gamma = INHERITED_PRIOR  # on its variance from the root to the present
    independent_prior: Gamma = INDEPENDENT_PRIOR

    def parameters(self, n_loci: int) -> tuple[Parameter, ...]:
        parts = (("sigma2_inherited", self.inherited_prior, -1), ("sigma2_independent", self.independent_prior, 0))
        rows = (Parameter(name, Role.HYPERPARAMETER, name, (), prior, power) for name, prior, power in parts)
        return tuple(rows)[:n_loci]

    @staticmethod
    def draw_lineages(tree: Tree, ages: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        inherited, *independent = variances
        factors = CorrelatedRates.draw(tree, ages, inherited, rng)
        return np.array([factors, *(factors * IndependentRates.draw(tree, ages, each, rng) for each in independent)])
