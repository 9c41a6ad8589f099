"""Models to test the sampler on, and exact draws from their priors."""

from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats
from reference_posterior import fixed_rates, kernel
from scipy import special

from softclock.formats.newick import parse_newick
from softclock.model.calibrations import Calibration
from softclock.model.clocks import CLOCKS
from softclock.model.constraints import Constraints
from softclock.model.loci import BranchFit, Locus, LocusTree
from softclock.model.parameters import Role
from softclock.model.priors import Beta, Gamma, LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.time_priors import AgeRatios

SIX = "(((a,b),c),((d,e),f));"
NAMES = [clock.name for clock in CLOCKS]  # so that a new clock is tested with the others


def with_sigma2_prior(model, prior=None, **changes):
    return replace(
        model, clock=replace(model.clock, sigma2_prior=prior or replace(model.clock.sigma2_prior, **changes))
    )


def model_of(newick=SIX, calibrations=None, subsets=(None,), clock=1, iid=False, tip_ages=None, braces=(), **others):
    """Calibrations are by MCMCtree's node number; each subset is the tips of a locus."""
    tree = parse_newick(newick, "test").tree
    calibrations = calibrations or {tree.root + 1: ("G", 20, 20)}
    kind = next(each for each in CLOCKS if clock in (each.number, each.name))
    return Model(
        tree,
        {number - 1: Calibration.of(*given) for number, given in calibrations.items()},
        tuple(Locus(LocusTree.of(tree, tips and np.array(tips))) for tips in subsets),
        LocusPrior(8, 20, 5, iid),
        kind(LocusPrior(4, 10, 3, iid) if kind.relaxed else None, *[Gamma(3, 12)] * (kind.name == "mixed")),
        constraints=Constraints(tip_ages, braces),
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


def draw_position(model, rng, ages=None):
    """From the prior, or with the ages given."""
    tree, n_loci, given = model.tree, len(model.loci), {}
    if ages is None and isinstance(model.time_prior, AgeRatios):
        ages, given = draw_ratio_ages(model, rng)
    elif ages is None:
        ages, given = draw_birth_death_ages(model, rng) if model.time_prior.parameters else (draw_ages(model, rng), {})
    parts = {"ages": ages[tree.root :], "sigma2": np.zeros(n_loci)}
    for name, prior in (("mu", model.rate_prior), ("sigma2", model.clock.sigma2_prior)):
        if prior:
            mean, each = rng.gamma(prior.shape, 1 / prior.rate), rng.gamma(prior.concentration, size=n_loci)
            parts[f"{name}_bar"] = np.log(mean)
            parts[name] = np.log(mean * each / (prior.concentration if prior.iid else each.mean()))
    relative = np.array([model.clock.draw(tree, ages, sigma2, rng) for sigma2 in np.exp(parts["sigma2"])])
    parts |= given
    for row in model.parameters.with_role(Role.SUBSTITUTION, Role.HYPERPARAMETER):
        parts.setdefault(row.name, draw_parameter(row, ages[tree.root], rng))
    variances = np.exp([parts[row.name][0] for row in model.lineage_variances])
    shared = np.log(np.delete(model.clock.draw_lineages(tree, ages, variances, rng), tree.root, axis=1))
    parts["inherited"], parts["lineages"] = shared[0], shared[-1]
    parts["rates"] = parts["mu"][:, None] + shared[-1] + np.log(np.delete(relative, tree.root, axis=1))
    return model.parameters.join(parts)


def draw_parameter(row, root_age, rng):
    """As a position holds it."""
    if isinstance(row.prior, Beta):
        return special.logit(rng.beta(row.prior.p, row.prior.q, row.size))
    unit = root_age**row.time_power if row.relative else 1
    return np.log(rng.gamma(row.prior.shape, 1 / row.prior.rate, row.size) * unit)


def draw_birth_death_ages(model, rng):
    """With the logs of the estimated rates. Each age is drawn on its own, until they fit the tree.

    Under the conditional prior the calibrated ages come first, and the others are interpolated in the kernel's mass.
    """
    tree, process, free_ages = model.tree, model.time_prior, model.free_ages
    while True:
        ages = draw_ages(model, rng) if process.conditional else free_ages.floors.copy()
        if not process.conditional:
            ages[tree.root] = model.calibrations[tree.root].quantile(rng.random())
        root = ages[tree.root]
        logs = {row.name: draw_parameter(row, root, rng) for row in process.parameters}
        rates = fixed_rates(process, *np.exp(np.concatenate(list(logs.values()))))
        knots = np.sort([0, *ages[list(model.calibrations)]])
        drawn = model.calibrations if process.conditional else [tree.root]
        for group in (group for group in free_ages.groups if group[0] not in drawn):
            if process.conditional:
                mass = np.interp(ages[group[0]], knots, kernel(rates, knots)[0])
            else:
                mass = np.interp(rng.random(), [0, 1], kernel(rates, np.array([ages[group[0]], root]))[0])
            growth = rates.birth - rates.death
            ages[list(group)] = np.log1p(growth / (1 / mass - rates.sampling * rates.birth)) / growth
        if tree.durations(ages)[tree.upward].min() > 0:
            return ages, logs


def draw_ratio_ages(model, rng):
    """With the logs of that prior's parameters. Calibrations below the root are met by rejection."""
    tree, floors = model.tree, model.free_ages.floors
    inner = {node: each for node, each in model.calibrations.items() if node != tree.root}
    peaks = {node: each.log_density(np.linspace(0.001, 2, 2000)).max() + 0.01 for node, each in inner.items()}
    while True:
        ages = floors.copy()
        ages[tree.root] = model.calibrations[tree.root].quantile(rng.random())
        logs = {row.name: draw_parameter(row, 1.0, rng) for row in model.time_prior.parameters}
        odds, exponent, scale = np.exp(np.concatenate(list(logs.values())))
        for node in tree.internal[1:]:
            drawn = odds * np.log(len(tree.tips_of(node))) ** exponent * np.exp(rng.logistic(0, scale))
            ages[node] += (ages[tree.parent[node]] - floors[node]) * drawn / (1 + drawn)
        if np.log(rng.random()) < sum(each.log_density(ages[node]) - peaks[node] for node, each in inner.items()):
            return ages, logs


def assert_mean(draws, expected, slack=0.0):
    """Within four Monte Carlo standard errors."""
    assert array_stats.ess(draws, method="bulk") > 500
    assert abs(draws.mean() - expected) < 4 * array_stats.mcse(draws) + slack
