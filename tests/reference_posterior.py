"""The model written out again, slowly and literally, with nothing of the sampler's."""

import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
from scipy import stats


def kernel(process, age):
    """The birth-death kernel's integral and density."""
    growth = process.birth - process.death
    u = np.expm1(growth * age) / growth if growth else age
    crowded = 1 + process.sampling * process.birth * u
    return u / crowded, np.exp(growth * age) / crowded**2


def fixed_rates(process, diversification, second):
    """Of an estimated process. `second` is the turnover's odds, or else the birth rate times the sampled fraction."""
    birth = diversification * (1 + second) if process.sampling else max(second, diversification)
    rates = {"birth": birth, "death": birth - diversification, "sampling": process.sampling or second / birth}
    return SimpleNamespace(**rates, multiplicative=process.multiplicative, from_oldest_tip=True)


def log_time_prior(model, ages, calibrations=None, process=None):
    """With only the given calibrations, if some are wrong, and at the given rates, if those are estimated."""
    tree, process, calibrations = model.tree, process or model.time_prior, calibrations or model.calibrations
    if (tree.durations(ages) < 0).any():
        return -math.inf
    total = sum(float(calibration.log_density(ages[node])) for node, calibration in calibrations.items())
    if not hasattr(process, "birth"):
        return total
    twins = {group[0]: group for group in model.constraints.braces}
    others = [node for node in tree.internal[1:] if not any(node in group[1:] for group in twins.values())]
    whole = kernel(process, ages[tree.root])[0]
    if getattr(process, "psi", 0):
        return total + sum(_log_serial(model, ages, twins.get(node, [node])) for node in others)
    if process.multiplicative and hasattr(process, "from_oldest_tip"):
        oldest = [max(ages[tree.names.index(tip)] for tip in tree.tips_of(node)) for node in others]
        return total + np.log(kernel(process, ages[others])[1] / (whole - kernel(process, np.array(oldest))[0])).sum()
    if process.multiplicative:
        return total + sum(math.log(kernel(process, ages[node])[1] / whole) for node in others)
    free = [ages[node] for node in others if node not in calibrations]
    total += sum(math.log(kernel(process, age)[1] / whole) for age in free)
    for low, high in pairwise(sorted([0, *ages[list(calibrations)]])):
        if count := sum(low < age <= high for age in free):
            total += math.lgamma(count + 1) - count * math.log(
                (kernel(process, high)[0] - kernel(process, low)[0]) / whole
            )
    return total


def log_ratio_prior(model, ages, odds, exponent, scale):
    tree = model.tree
    total = sum(float(calibration.log_density(ages[node])) for node, calibration in model.calibrations.items())
    for node in tree.internal[1:]:
        tips = [ages[tree.names.index(tip)] for tip in tree.tips_of(node)]
        height, stem = ages[node] - max(tips), ages[tree.parent[node]] - ages[node]
        law = stats.fisk(1 / scale, scale=odds * math.log(len(tips)) ** exponent)
        total += law.logpdf(height / stem) + math.log((height + stem) / stem**2)
    return total


def _log_serial(model, ages, nodes):
    tree, process, node = model.tree, model.time_prior, nodes[0]
    birth, death, rho, psi = process.birth, process.death, process.sampling, process.psi
    c1 = math.sqrt((birth - death - psi) ** 2 + 4 * birth * psi)
    c2 = -(birth - death - 2 * birth * rho - psi) / c1

    def q(age):
        return (1 - c2) * math.exp(-c1 * age) + 1 + c2

    flanks = [(tree.tips_of(first)[-1], tree.tips_of(second)[0]) for first, second in tree.child_pairs[list(nodes)]]
    z = max(ages[tree.names.index(tip)] for pair in flanks for tip in pair)
    return math.log(
        c1 * (1 - c2) * math.exp(-c1 * ages[node]) / q(ages[node]) ** 2 / (1 / q(ages[tree.root]) - 1 / q(z))
    )


def log_prior_over_loci(prior, values, bar):
    """Of the logarithms."""
    if prior.iid:
        each = stats.gamma(prior.concentration, scale=bar / prior.concentration).logpdf(values).sum()
        return stats.gamma(prior.shape, scale=1 / prior.rate).logpdf(bar) + each + np.log(values).sum() + np.log(bar)
    total = stats.gamma(prior.shape, scale=len(values) / prior.rate).logpdf(values.sum())
    shares = (
        stats.dirichlet([prior.concentration] * len(values)).logpdf(values / values.sum()) if len(values) > 1 else 0
    )
    return total + shares - (len(values) - 1) * np.log(values.sum()) + np.log(values).sum()


def log_hyperprior(row, value, root_age):
    """Of its logarithm. Under a beta prior the value is the odds."""
    if hasattr(row.prior, "q"):
        return stats.betaprime(row.prior.p, row.prior.q).logpdf(value) + math.log(value)
    scale = (root_age**row.time_power if row.relative else 1) / row.prior.rate
    return stats.gamma(row.prior.shape, scale=scale).logpdf(value) + math.log(value)


def log_clock(model, ages, log_rates, sigma2, name=None):
    """Of one locus's log rates, less any lineage effects; the root's is log mu."""
    tree, name = model.tree, name or model.clock.name
    if name in ("independent", "mixed"):
        return stats.norm(log_rates[tree.root] - sigma2 / 2, math.sqrt(sigma2)).logpdf(log_rates[tree.upward]).sum()
    if name == "gamma":
        law = stats.gamma(1 / sigma2, scale=sigma2 * math.exp(log_rates[tree.root]))
        return (law.logpdf(np.exp(log_rates[tree.upward])) + log_rates[tree.upward]).sum()
    halves, total = tree.durations(ages) / 2, 0.0
    for node in tree.internal:
        pair = tree.children[node]
        covariance = sigma2 * (halves[node] + np.diag(halves[pair]))
        total += stats.multivariate_normal(log_rates[node] - covariance.diagonal() / 2, covariance).logpdf(
            log_rates[pair]
        )
    return total


def approximate_log_likelihood(fit, transform, n_states, lengths):
    c, estimate = 1 - 1 / n_states, fit.lengths
    offset = np.where(estimate < 1e-5, 0.1, 0)
    p = c * (1 - np.exp(-estimate / c))
    arcsin = np.sqrt(p * (1 - p)) / (1 - p / c)
    u, first, second = [
        (lambda b: b, 1 + 0 * p, 0),
        (np.sqrt, 2 * np.sqrt(estimate), 2),
        (lambda b: np.log(b + offset), estimate + offset, estimate + offset),
        (
            lambda b: 2 * np.arcsin(np.sqrt(c * (1 - np.exp(-b / c)))),
            arcsin,
            (1 - 2 * p) / (2 * (1 - p / c)) + arcsin**2 / c,
        ),
    ][transform]
    z = u(lengths) - u(estimate)
    return fit.gradient @ (first * z) + (first * z) @ fit.hessian @ (first * z) / 2 + (fit.gradient * second) @ z**2 / 2
