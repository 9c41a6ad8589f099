"""Simulation-based calibration (Talts et al. 2018) of the whole sampler, on the exact likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from small_models import NAMES, draw_position, model_of

from softclock.analyses.evolving import evolve_alignment, evolve_characters
from softclock.likelihood.exact import log_likelihood
from softclock.model.priors import Gamma
from softclock.model.specification import Likelihood
from softclock.model.substitution import Substitution
from softclock.model.time_priors import AgeRatios, EstimatedBirthDeath
from softclock.sampling.sample import sample
from softclock.sampling.settings import ChainSettings
from softclock.sampling.target import Target

# Equal base frequencies: observed ones would make the model depend on the data.
K80 = Substitution("K80", 3, Gamma(6, 2), Gamma(3, 3))
FOSSILS, TIP_AGES = {7: ("G", 20, 20), 10: ("G", 8, 16)}, np.array([0.1, 0, 0.2, 0.05, 0.15, 0])
CASES = {name: {} for name in NAMES} | {
    "mixed": {"calibrations": FOSSILS, "time_prior": EstimatedBirthDeath()},
    "one locus": {"clock": "mixed", "subsets": [None], "time_prior": EstimatedBirthDeath(0.3, multiplicative=True)},
    "dated tips": {"clock": "mixed", "tip_ages": TIP_AGES, "time_prior": EstimatedBirthDeath(multiplicative=True)},
    "ratios": {"clock": "mixed", "calibrations": FOSSILS, "time_prior": AgeRatios()},
}


def ranks(case, seed):
    """For each column, where the truth falls among the draws, as a uniform number."""
    rng = np.random.default_rng([list(CASES).index(case) + 1, seed])
    model = model_of(substitution=K80, **{"subsets": [None, [0, 2, 3, 5], [1, 2, 4]], "clock": case} | CASES[case])

    def with_data(points):
        loci = []
        for locus, point in zip(model.loci, points, strict=True):
            lengths, parameters = np.split(point, [locus.tree.n_branches])
            if len(loci) < 2:
                loci.append(replace(locus, data=evolve_alignment(locus.tree, K80, lengths, parameters, 150, rng)))
            else:
                loci.append(replace(locus, data=evolve_characters(locus.tree, lengths, 10, rng)))
        return replace(model, loci=tuple(loci), likelihood=Likelihood.EXACT)

    target = Target(with_data([np.append(np.ones(locus.tree.n_branches), [1, 1]) for locus in model.loci]))
    truth = draw_position(target.model, rng)
    points = target.coordinates(truth)
    simulated = with_data(points)
    target.part(truth, "lnL")[:] = sum(
        log_likelihood(locus, K80, *np.split(point, [locus.tree.n_branches]))
        for locus, point in zip(simulated.loci, points, strict=True)
    )
    draws = sample(simulated, ChainSettings(seed + 1, chains=2, nsample=100, sampfreq=8, ess=None, branch_rates=True))
    below = (draws.values < target.values(truth, target.columns(branch_rates=True))).sum(axis=(0, 1))
    return (below + rng.random(len(below))) / 101


@pytest.mark.parametrize(
    ("case", "replicates"),
    [
        *((name, 50) for name in ("correlated", "mixed")),
        *(pytest.param(case, 600, marks=pytest.mark.slow) for case in CASES),
    ],
)
def test_true_values_have_uniform_ranks(case, replicates):
    found = np.array([ranks(case, seed) for seed in range(replicates)])
    for uniform in (found, 2 * abs(found - 0.5)):  # the first shows bias, and the second a wrong width
        assert stats.kstest(uniform, "uniform", axis=0).pvalue.min() > 0.002 / found.shape[1]
