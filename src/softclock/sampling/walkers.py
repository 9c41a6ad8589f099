"""The log posterior of many walkers at once, in unbounded coordinates in which it is roughly Gaussian.

A walker holds, in this order:
- the free ages, the most precisely calibrated first. That one is its log height; each other is the normal score of its
  place among the earlier ages that bound it, so that it does not change with the scale of time;
- for each locus log(mu x the first age), which the data fix far better than either;
- for each locus a root of sigma2, whose logarithm would have a long tail in which walkers stick;
- the logs of the substitution parameters, and of the birth rate if that is sampled;
- for each locus and branch, a standard normal step of the log rate. Each branch length is then pulled towards its
  estimate by the data's share of its precision, so rates are non-centred where data are weak and centred where strong.

The coordinates affect only the speed: the density is the one that the Metropolis sampler uses.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Ints
from softclock.jit import bare_kernel, inline_kernel, kernel
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.exact import log_likelihood
from softclock.model.special import log_normal_cdf
from softclock.model.specification import Likelihood
from softclock.sampling.moves.jumps import draw_leap
from softclock.sampling.posterior.position import LOG_LIKELIHOOD, LOG_MU_BAR, LOG_SIGMA2_BAR, go_to
from softclock.sampling.posterior.rates import CORRELATED, STRICT, clock_sigma2
from softclock.sampling.posterior.state import State
from softclock.sampling.start import start
from softclock.sampling.target import Target


class Chart(NamedTuple):
    """From a walker to a position."""

    free_age: Ints  # for each node, its coordinate; -1 for tips
    floors: Floats  # of each free age
    older: Bools  # free age x free age: whether the first must be older than the second
    logs: Ints  # the places in a position of the coordinates that follow the ages
    n_rates: int  # how many of those are rates, and then variances; each count includes a conditional iid prior's mean
    n_variances: int
    root: float  # the power of a variance that is its coordinate
    ages: int  # this and the next three: where they start in a position
    log_mu: int
    log_sigma2: int
    log_rates: int
    preorder: Ints  # without the root
    estimate: Floats  # for each branch of the likelihood: its log length
    precision: Floats  # and what the data know of that


class Walkers:
    """Call it with walker x coordinate for the log posteriors, up to a constant."""

    def __init__(self, target: Target, quadratics: list[Quadratic]) -> None:
        self.target, self.quadratics, self.state = target, quadratics, target.state(quadratics)
        self.chart = _chart(target, quadratics)
        self.blank = np.zeros(target.fields.size)
        self.blank[target.fields.calibrations] = target.calibration_rows[target.model.tree.root :]

    def __call__(self, walkers: Floats) -> Floats:
        return self.evaluate(walkers)[0]

    def evaluate(self, walkers: Floats) -> tuple[Floats, Floats]:
        """The log posteriors, and the positions."""
        model = self.target.model
        positions, lengths = np.tile(self.blank, (len(walkers), 1)), np.ones((len(walkers), len(self.state.branches)))
        log_priors = _visit(self.state, self.chart, np.ascontiguousarray(walkers), positions, lengths)
        possible = np.isfinite(log_priors)
        with np.errstate(all="ignore"):
            if model.likelihood == Likelihood.EXACT and possible.any():
                positions[possible, LOG_LIKELIHOOD] = self._exact(lengths[possible])
            total = log_priors + model.power * positions[:, LOG_LIKELIHOOD]
        return np.where(np.isfinite(total), total, -np.inf), positions

    def _exact(self, lengths: Floats) -> Floats:
        model, total = self.target.model, np.zeros(len(lengths))
        bounds = self.state.loci[["first_branch", "first_parameter", "end_branch"]].tolist()
        for locus, (first, middle, end) in zip(model.loci, bounds, strict=True):
            total += log_likelihood(locus, model.substitution, lengths[:, first:middle], lengths[:, middle:end])
        return total

    def leap(self, walkers: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Scale time so that some calibration holds. Also gives the log Hastings ratios."""
        moved, log_ratios = walkers.copy(), np.zeros(len(walkers))
        _leap(self.state, self.chart, moved, log_ratios, rng)
        if self.target.model.clock == CORRELATED:  # there sigma2 is per unit of time
            first, log_factors = len(self.chart.floors) + self.chart.n_rates, walkers[:, :1] - moved[:, :1]
            moved[:, first : first + self.chart.n_variances] *= np.exp(self.chart.root * log_factors)
            log_ratios += self.chart.n_variances * self.chart.root * log_factors[:, 0]
        return moved, log_ratios

    def start(self, rng: np.random.Generator, by_clock: bool = False) -> Floats:
        """One walker, with the ages of a Metropolis chain's start."""
        target, chart, tree = self.target, self.chart, self.target.model.tree
        position = start(target, self.quadratics, rng, by_clock)
        ages, coordinates = np.empty((2, len(chart.floors)))
        ages[chart.free_age[tree.root :]] = position[target.fields.ages]
        unit = ages[0] - chart.floors[0]
        coordinates[0] = math.log(unit)
        for index, age in enumerate(ages[1:], 1):
            low, high = _room(chart, ages, index)
            share = (age - low) / (high - low) if high < math.inf else -math.expm1((low - age) / unit)
            coordinates[index] = NormalDist().inv_cdf(np.clip(share, 1e-15, 1 - 1e-15))
        logs = position[chart.logs] + rng.normal(0, 0.1, len(chart.logs))
        logs[: chart.n_rates] += coordinates[0]
        variances = logs[chart.n_rates :][: chart.n_variances]
        variances[:] = np.exp(chart.root * variances)
        return np.concatenate([coordinates, logs, rng.normal(size=dimension(target) - len(ages) - len(logs))])


def dimension(target: Target) -> int:
    model = target.model
    return len(target.groups) + len(_logs(target)) + target.relaxed * len(model.loci) * (model.tree.n_nodes - 1)


def _logs(target: Target) -> Ints:
    model, fields, places = target.model, target.fields, np.arange(target.fields.size)
    logs = [*places[fields.log_mu], *[LOG_MU_BAR] * model.rate_prior.iid]
    if target.relaxed and model.sigma2_prior:
        logs += [*places[fields.log_sigma2], *[LOG_SIGMA2_BAR] * model.sigma2_prior.iid]
    return np.array([*logs, *places[fields.log_parameters], *places[fields.log_birth]], dtype=np.int64)


def _chart(target: Target, quadratics: list[Quadratic]) -> Chart:
    model, fields, tree = target.model, target.fields, target.model.tree
    widths = {node: np.ptp(np.log(each.quantile([0.025, 0.975]))) for node, each in model.calibrations.items()}
    leaders = np.array(sorted(target.leaders, key=lambda node: widths.get(node, math.inf)))
    free_age = np.where(target.group_of < 0, -1, np.argsort(target.group_of[leaders])[target.group_of])
    older = np.zeros((len(leaders), len(leaders)), dtype=bool)
    older[free_age[tree.parent[tree.root + 1 :]], free_age[tree.root + 1 :]] = True
    for between in range(len(leaders)):
        older |= np.outer(older[:, between], older[between])
    floors, spread = target.floors[leaders], model.sigma2_prior if target.relaxed else None
    estimates = [quadratic.centre.clip(1e-12) for quadratic in quadratics]
    precisions = [quadratic.near(point)[1] for quadratic, point in zip(quadratics, estimates, strict=True)]
    return Chart(
        free_age,
        np.maximum(floors, (older * floors).max(axis=1)),
        older,
        _logs(target),
        len(model.loci) + model.rate_prior.iid,
        len(model.loci) + spread.iid if spread else 0,
        min(spread.shape, spread.concentration, 1) / 3 if spread else 1.0,
        fields.ages.start,
        fields.log_mu.start,
        fields.log_sigma2.start,
        fields.log_rates.start,
        tree.preorder[1:].copy(),
        np.log(np.concatenate([[], *estimates])),
        model.power * np.concatenate([[], *precisions]),
    )


@kernel
def _visit(state: State, chart: Chart, walkers: Floats, positions: Floats, lengths: Floats) -> Floats:
    """The log priors in the walkers' coordinates. Fills in the rest, with the quadratic's log likelihood."""
    log_priors, n_nodes, root = np.empty(len(walkers)), state.nodes.size, state.whole[0].root
    n_ages = chart.floors.size
    free_ages, ages, means, variances = np.empty(n_ages), np.empty(n_nodes), np.empty(n_nodes), np.empty(n_nodes)
    for row in range(len(walkers)):
        walker, position = walkers[row], positions[row]
        log_jacobian = _place_ages(chart, walker, free_ages)
        for node in range(root):
            ages[node] = state.nodes[node].floor
        for node in range(root, n_nodes):
            ages[node] = position[chart.ages + node - root] = free_ages[chart.free_age[node]]
        for index in range(chart.logs.size):
            value = walker[n_ages + index]
            if index < chart.n_rates:
                value -= walker[0]
            elif index < chart.n_rates + chart.n_variances:
                log_jacobian -= math.log(value)  # NaN below 0, where the posterior is then 0
                value = math.log(value) / chart.root
            position[chart.logs[index]] = value
        for locus in range(0 if state.whole[0].clock == STRICT else state.loci.size):
            steps = walker[n_ages + chart.logs.size + locus * (n_nodes - 1) :]
            log_jacobian += _step_rates(state, chart, locus, steps, ages, position, means, variances)
            log_jacobian += _pull_lengths(state, chart, locus, ages, position, means, variances)
        log_priors[row] = go_to(state, position) + log_jacobian
        for locus in range(state.loci.size):
            position[LOG_LIKELIHOOD] += state.loci[locus].quadratic
        for index in range(state.branches.size):
            lengths[row, index] = state.branches[index].length
    return log_priors


@kernel
def _leap(state: State, chart: Chart, walkers: Floats, log_ratios: Floats, rng: np.random.Generator) -> None:
    """Without dated tips, the first coordinate alone scales every age."""
    free_ages = np.empty(chart.floors.size)
    for row in range(len(walkers)):
        _place_ages(chart, walkers[row], free_ages)
        for node in range(state.whole[0].root, state.nodes.size):
            state.nodes[node].age = free_ages[chart.free_age[node]]
        step, log_ratios[row] = draw_leap(state, 0, state.anchors.size, rng)
        walkers[row, 0] += step


@bare_kernel
def _room(chart: Chart, free_ages: Floats, index: int) -> tuple[float, float]:
    """That the ages before this one leave it."""
    low, high = chart.floors[index], math.inf
    for other in range(index):
        if chart.older[index, other]:
            low = max(low, free_ages[other])
        elif chart.older[other, index]:
            high = min(high, free_ages[other])
    return low, high


@inline_kernel
def _place_ages(chart: Chart, walker: Floats, free_ages: Floats) -> float:
    """Returns the log Jacobian, as do the next two."""
    unit, log_jacobian = math.exp(walker[0]), walker[0]
    free_ages[0] = chart.floors[0] + unit
    for index in range(1, free_ages.size):
        low, high = _room(chart, free_ages, index)
        score = walker[index]
        log_jacobian -= score * score / 2
        if high == math.inf:
            log_above = log_normal_cdf(-score)  # of an exponential distribution
            free_ages[index] = low - unit * log_above
            log_jacobian += walker[0] - log_above
        else:
            free_ages[index] = low + (high - low) * math.exp(log_normal_cdf(score))
            log_jacobian += math.log(high - low)
    return log_jacobian


@inline_kernel
def _step_rates(
    state: State,
    chart: Chart,
    locus: int,
    steps: Floats,
    ages: Floats,
    position: Floats,
    means: Floats,
    variances: Floats,
) -> float:
    """Log rates as the clock would scatter them, with their prior means and variances."""
    nodes, root, log_jacobian = state.nodes, state.whole[0].root, 0.0
    log_rates = position[chart.log_rates + locus * nodes.size :]
    sigma2 = clock_sigma2(state, position[chart.log_sigma2 + locus])
    log_rates[root] = means[root] = position[chart.log_mu + locus]
    variances[root] = 0.0
    for index in range(chart.preorder.size):
        node = chart.preorder[index]
        origin, variance = root, sigma2
        if state.whole[0].clock == CORRELATED:
            origin = nodes[node].parent
            variance *= (ages[root if origin == root else nodes[origin].parent] - ages[node]) / 2
        means[node], variances[node] = means[origin] - variance / 2, variances[origin] + variance
        log_rates[node] = log_rates[origin] - variance / 2 + math.sqrt(variance) * steps[index]
        log_jacobian += math.log(variance) / 2
    return log_jacobian


@inline_kernel
def _pull_lengths(
    state: State, chart: Chart, locus: int, ages: Floats, position: Floats, means: Floats, variances: Floats
) -> float:
    """Scale each branch's pieces together, as a Gaussian prior and likelihood on its log length would."""
    log_rates, log_jacobian = position[chart.log_rates :], 0.0
    for row in range(state.loci[locus].first_branch, state.loci[locus].first_parameter):
        first = piece = state.branches[row].piece
        length = expected = spread = 0.0
        while True:
            node = state.pieces[piece].node
            duration = ages[state.nodes[node].parent] - ages[node]
            typical = duration * math.exp(means[node])
            length += duration * math.exp(log_rates[piece])
            expected, spread = expected + typical, spread + typical * typical * variances[node]
            piece = state.pieces[piece].sibling
            if piece == first:
                break
        give = 1 / (1 + spread / (expected * expected) * chart.precision[row])
        shift = (1 - give) * (chart.estimate[row] - math.log(expected))
        shift += (math.sqrt(give) - 1) * math.log(length / expected)
        log_jacobian += math.log(give) / 2
        while True:
            log_rates[piece] += shift
            piece = state.pieces[piece].sibling
            if piece == first:
                break
    return log_jacobian
