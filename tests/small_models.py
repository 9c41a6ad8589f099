"""Models to test the sampler on, and exact draws from their priors."""

from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from softclock.formats.newick import parse_newick
from softclock.model.calibrations import Calibration
from softclock.model.clocks import draw_rates
from softclock.model.loci import BranchFit, Locus, LocusTree
from softclock.model.specification import Clock, Likelihood, LocusPrior, Model
from softclock.sampling.posterior.position import LOG_MU_BAR, LOG_SIGMA2_BAR

SIX = "(((a,b),c),((d,e),f));"


def model_of(newick=SIX, calibrations=None, subsets=(None,), clock=1, iid=False, **others):
    """Calibrations are by MCMCtree's node number; each subset is the tips of a locus."""
    tree = parse_newick(newick, "test").tree
    calibrations = calibrations or {tree.root + 1: ("G", 20, 20)}
    return Model(
        tree,
        {number - 1: Calibration.of(*given) for number, given in calibrations.items()},
        tuple(Locus(LocusTree.of(tree, tips and np.array(tips))) for tips in subsets),
        LocusPrior(8, 20, 5, iid),
        LocusPrior(4, 10, 3, iid) if clock > 1 else None,
        Clock(clock),
        **others,
    )


def with_made_up_fits(model, rng, sites):
    """Correlated estimates, one of them 0."""
    loci = []
    for locus in model.loci:
        size = locus.tree.n_branches
        lengths, gradient = rng.uniform(0.1, 0.3, size), np.zeros(size)
        lengths[1], gradient[1] = 0, -sites
        scores = rng.normal(size=(size, 2 * size))
        loci.append(replace(locus, fit=BranchFit(lengths, gradient, -sites * 2.5 * scores @ scores.T / size)))
    return replace(model, loci=tuple(loci), likelihood=Likelihood.APPROXIMATE)


def draw_ages(model, rng):
    """From the conditional prior with a flat kernel. It gives every node a uniform place, in the order of the tree;
    calibrated ages must come in the order of their places, and the other ages are interpolated between them."""
    tree, knots = model.tree, np.array(list(model.calibrations))
    while True:
        places = np.zeros(tree.n_nodes)
        places[tree.root] = 1
        for node in tree.internal[1:]:  # the highest of as many uniforms as the clade has ages
            places[node] = places[tree.parent[node]] * rng.beta(len(tree.tips_of(node)) - 1, 1)
        knots = knots[np.argsort(places[knots])]
        ages = [0, *(model.calibrations[knot].quantile(rng.random()) for knot in knots)]
        if ages == sorted(ages):
            return np.interp(places, [0, *places[knots]], ages)


def draw_position(target, rng):
    """From the prior."""
    model, tree, fields, n_loci = target.model, target.model.tree, target.fields, len(target.model.loci)
    ages = draw_ages(model, rng)
    position = np.zeros(fields.size)
    position[fields.ages], position[fields.calibrations] = ages[tree.root :], target.calibration_rows[tree.root :]
    for prior, own, bar in (
        (model.rate_prior, fields.log_mu, LOG_MU_BAR),
        (model.sigma2_prior, fields.log_sigma2, LOG_SIGMA2_BAR),
    ):
        if prior:
            mean, each = rng.gamma(prior.shape, 1 / prior.rate), rng.gamma(prior.concentration, size=n_loci)
            position[bar] = np.log(mean)
            position[own] = np.log(mean * each / (prior.concentration if prior.iid else each.mean()))
    loci = zip(np.exp(position[fields.log_mu]), np.exp(position[fields.log_sigma2]), strict=True)
    position[fields.log_rates] = np.log([draw_rates(model.clock, tree, ages, *locus, rng) for locus in loci]).ravel()
    priors = [prior for own in target.parameters for prior in own.values()]
    position[fields.log_parameters] = np.log([rng.gamma(prior.shape, 1 / prior.rate) for prior in priors])
    return position


def assert_mean(draws, expected, slack=0.0):
    """Within four Monte Carlo standard errors."""
    assert array_stats.ess(draws, method="bulk") > 500
    assert abs(draws.mean() - expected) < 4 * array_stats.mcse(draws) + slack
