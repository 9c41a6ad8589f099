"""The log posterior of many walkers at once, in unbounded coordinates in which it is roughly Gaussian.

A walker holds, in this order:
- the free ages, the most precisely calibrated first. That one is its log height; each other is the normal score of its
  place among the earlier ages that bound it, so that it does not change with the scale of time;
- the logs of the other parameters but the rates, each in units of the first age: the data fix mu times that age far
  better than either. For sigma2 and the hyperparameters it is a root, as walkers stick in a log's long tail;
- for each locus and branch, a standard normal step of the log rate. Each branch length is then shrunk towards its
  estimate by the data's share of its precision, so rates are non-centred where data are weak and centred where strong;
- under the mixed clock, the white noise of the lineage effects.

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
from softclock.model.parameters import Role
from softclock.model.priors import Gamma
from softclock.model.special import log_normal_cdf
from softclock.model.specification import Likelihood
from softclock.sampling.moves.jumps import draw_jump
from softclock.sampling.moves.whitening import convert_lineages
from softclock.sampling.posterior.lineages import lineage_effects
from softclock.sampling.posterior.rates import set_sigma2
from softclock.sampling.posterior.state import State, duration
from softclock.sampling.posterior.update import evaluate, write_position
from softclock.sampling.start import start
from softclock.sampling.target import Target
from softclock.sampling.tuning import tuned_state


class Chart(NamedTuple):
    """From a walker to a position."""

    free_age: Ints  # for each node, its coordinate; -1 for tips
    floors: Floats  # of each free age
    older: Bools  # free age x free age: whether the first must be older than the second
    logs: Ints  # the places in a position of the coordinates that follow the ages
    time_powers: Floats  # for each of those
    roots: Floats  # the power of it that is its coordinate, or 0 for its log
    estimate: Floats  # for each branch of the likelihood: its log length
    precision: Floats  # and what the data know of that


class Walkers:
    """Call it with walker x coordinate for the log posteriors, up to a constant."""

    def __init__(self, target: Target, quadratics: list[Quadratic], corrected: bool = True) -> None:
        """Unless `corrected`, an exact likelihood is left to the quadratics."""
        self.corrected = corrected and target.model.likelihood == Likelihood.EXACT
        self.target, self.quadratics = target, quadratics
        self.state = tuned_state(target, quadratics, start(target, quadratics, np.random.default_rng(0)))
        self.chart = _chart(target, quadratics)

    def __call__(self, walkers: Floats) -> Floats:
        return self.evaluate(walkers)[0]

    def evaluate(self, walkers: Floats) -> tuple[Floats, Floats]:
        """The log posteriors, and the positions."""
        model = self.target.model
        positions = np.zeros((len(walkers), model.parameters.size))
        lengths = np.ones((len(walkers), len(self.state.coordinates)))
        total = _visit(self.state, self.chart, np.ascontiguousarray(walkers), positions, lengths)
        if model.has_likelihood:
            possible, log_likelihoods = np.isfinite(total), self.target.part(positions, "lnL")[:, 0]
            with np.errstate(all="ignore"):
                if self.corrected and possible.any():
                    log_likelihoods[possible] = self._exact(lengths[possible])
                total += model.power * log_likelihoods
        return np.where(np.isfinite(total), total, -np.inf), positions

    def _exact(self, lengths: Floats) -> Floats:
        model, total = self.target.model, np.zeros(len(lengths))
        bounds = self.state.loci[["first_branch", "first_parameter", "end"]].tolist()
        for locus, (first, middle, end) in zip(model.loci, bounds, strict=True):
            total += log_likelihood(locus, model.substitution, lengths[:, first:middle], lengths[:, middle:end])
        return total

    def jump(self, walkers: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Scale time so that some calibration holds. Also gives the log Hastings ratios."""
        moved, log_ratios = walkers.copy(), np.zeros(len(walkers))
        _jump(self.state, self.chart, moved, log_ratios, rng)
        return moved, log_ratios

    def start(self, rng: np.random.Generator, by_clock: bool = False) -> Floats:
        """One walker, with the ages of a Metropolis chain's start."""
        position = start(self.target, self.quadratics, rng, by_clock)
        position[self.chart.logs] += rng.normal(0, 0.1, len(self.chart.logs))
        head = self.head(position)
        return np.append(head, rng.normal(size=dimension(self.target) - len(head)))

    def head(self, position: Floats) -> Floats:
        """A walker's coordinates up to its rates."""
        chart = self.chart
        ages, coordinates = np.empty((2, len(chart.floors)))
        ages[chart.free_age[self.target.model.tree.root :]] = self.target.part(position, "ages")
        unit = ages[0] - chart.floors[0]
        coordinates[0] = math.log(unit)
        for index, age in enumerate(ages[1:], 1):
            low, high = _room(chart, ages, index)
            share = (age - low) / (high - low) if high < math.inf else -math.expm1((low - age) / unit)
            coordinates[index] = NormalDist().inv_cdf(np.clip(share, 1e-15, 1 - 1e-15))
        logs = position[chart.logs] - chart.time_powers * coordinates[0]
        return np.append(coordinates, np.where(chart.roots, np.exp(chart.roots * logs), logs))


def dimension(target: Target) -> int:
    return len(target.model.free_ages.groups) + int(target.model.parameters.logged.sum())


def _chart(target: Target, quadratics: list[Quadratic]) -> Chart:
    model, tree, free_ages, table = target.model, target.model.tree, target.model.free_ages, target.model.parameters
    widths = {node: np.ptp(np.log(each.quantile([0.025, 0.975]))) for node, each in model.calibrations.items()}
    leaders = np.array(sorted(free_ages.leaders, key=lambda node: widths.get(node, math.inf)))
    free_age = np.where(free_ages.group_of < 0, -1, np.argsort(free_ages.group_of[leaders])[free_ages.group_of])
    older = np.zeros((len(leaders), len(leaders)), dtype=bool)
    older[free_age[tree.parent[tree.root + 1 :]], free_age[tree.root + 1 :]] = True
    for between in range(len(leaders)):
        older |= np.outer(older[:, between], older[between])
    rows, prior = table.with_role(Role.CLOCK, Role.SUBSTITUTION, Role.HYPERPARAMETER), model.clock.sigma2_prior
    sizes, root = [row.size for row in rows], min(prior.shape, prior.concentration, 1) / 3 if prior else 0.0
    roots = dict.fromkeys(("sigma2", "sigma2_bar"), root)
    roots |= {row.name: min(row.prior.shape, 1) / 3 for row in model.hyperparameters if isinstance(row.prior, Gamma)}
    estimates = [quadratic.centre.clip(1e-12) for quadratic in quadratics]
    precisions = [quadratic.near(point)[1] for quadratic, point in zip(quadratics, estimates, strict=True)]
    return Chart(
        free_age,
        free_ages.floors[leaders],
        older,
        np.concatenate([np.arange(table.size)[table.places[row.name]] for row in rows]),
        np.repeat([float(row.time_power) for row in rows], sizes),
        np.repeat([roots.get(row.name, 0.0) for row in rows], sizes),
        np.log(np.concatenate([[], *estimates])),
        model.power * np.concatenate([[], *precisions]),
    )


@kernel
def _visit(state: State, chart: Chart, walkers: Floats, positions: Floats, lengths: Floats) -> Floats:
    """The log priors in the walkers' coordinates. Fills in the rest, with the quadratic's log likelihood."""
    log_priors, n_nodes, n_ages = np.empty(len(walkers)), state.nodes.size, chart.floors.size
    free_ages, means, variances = np.empty(n_ages), np.empty(n_nodes), np.empty(n_nodes)
    for row in range(len(walkers)):
        walker = walkers[row]
        log_jacobian = _place_ages(state, chart, walker, free_ages)
        for index in range(chart.logs.size):
            value = walker[n_ages + index]
            if chart.roots[index]:
                log_jacobian -= math.log(value)  # NaN below 0, where the posterior is then 0
                value = math.log(value) / chart.roots[index]
            state.memory[state.addresses[chart.logs[index]]] = value + chart.time_powers[index] * walker[0]
        steps, n_loci = walker[n_ages + chart.logs.size :], state.loci.size if state.scalars[0].relaxed else 0
        for own in state.loci[:n_loci]:
            set_sigma2(state, own, own.log_sigma2)
        if state.lineages.size:
            log_jacobian += _place_lineages(state, steps[n_loci * (n_nodes - 1) :])
        for locus in range(n_loci):
            log_jacobian += _step_rates(state, locus, steps[locus * (n_nodes - 1) :], means, variances)
            log_jacobian += _shrink_lengths(state, chart, locus, means, variances)
        log_priors[row] = evaluate(state) + log_jacobian
        write_position(state, False, positions[row])
        for index in range(state.coordinates.size):
            lengths[row, index] = state.coordinates[index].value
    return log_priors


@kernel
def _jump(state: State, chart: Chart, walkers: Floats, log_ratios: Floats, rng: np.random.Generator) -> None:
    """Without dated tips, the first coordinate alone scales every age."""
    free_ages = np.empty(chart.floors.size)
    for row in range(len(walkers)):
        _place_ages(state, chart, walkers[row], free_ages)
        step, log_ratios[row] = draw_jump(state, 0, state.histograms.size, rng)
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
def _place_ages(state: State, chart: Chart, walker: Floats, free_ages: Floats) -> float:
    """Returns the log Jacobian, as do the next three."""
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
    for node in range(state.scalars[0].root, state.nodes.size):
        state.nodes[node].age = free_ages[chart.free_age[node]]
    return log_jacobian


@inline_kernel
def _place_lineages(state: State, noise: Floats) -> float:
    for parameter in state.hyperparameters:
        parameter.value = math.exp(parameter.log_value)
    n_branches = state.nodes.size - 1
    for index, node in enumerate(state.preorder[1:]):
        state.lineages[node].inherited_noise = noise[index]
        state.lineages[node].independent_noise = noise[n_branches + index] if noise.size > n_branches else 0.0
    return convert_lineages(state, True, False)


@inline_kernel
def _step_rates(state: State, locus: int, steps: Floats, means: Floats, variances: Floats) -> float:
    """Log rates as a log-normal clock would scatter them, with their prior means and variances."""
    nodes, pieces, root = state.nodes, state.pieces[locus * state.nodes.size :], state.scalars[0].root
    means[root], variances[root], log_jacobian = pieces[root].log_rate, 0.0, 0.0
    for index, node in enumerate(state.preorder[1:]):
        origin, variance = root, state.loci[locus].sigma2
        if state.scalars[0].inherited:
            origin = nodes[node].parent
            variance *= (duration(nodes, origin) + duration(nodes, node)) / 2
        drift = lineage_effects(state, node)[1] - variance / 2
        means[node], variances[node] = means[origin] + drift, variances[origin] + variance
        pieces[node].log_rate = pieces[origin].log_rate + drift + math.sqrt(variance) * steps[index]
        log_jacobian += math.log(variance) / 2
    return log_jacobian


@inline_kernel
def _shrink_lengths(state: State, chart: Chart, locus: int, means: Floats, variances: Floats) -> float:
    """Scale each branch's pieces together, as a Gaussian prior and likelihood on its log length would."""
    log_jacobian = 0.0
    for row in range(state.loci[locus].first_branch, state.loci[locus].first_parameter):
        first = index = state.coordinates[row].piece
        length = expected = spread = 0.0
        while True:
            piece = state.pieces[index]
            time = duration(state.nodes, piece.node)
            typical = time * math.exp(means[piece.node])
            length += time * math.exp(piece.log_rate)
            expected, spread = expected + typical, spread + typical * typical * variances[piece.node]
            index = piece.sibling
            if index == first:
                break
        shrinkage = 1 / (1 + spread / (expected * expected) * chart.precision[row])
        shift = (1 - shrinkage) * (chart.estimate[row] - math.log(expected))
        shift += (math.sqrt(shrinkage) - 1) * math.log(length / expected)
        log_jacobian += math.log(shrinkage) / 2
        while True:
            state.pieces[index].log_rate += shift
            index = state.pieces[index].sibling
            if index == first:
                break
    return log_jacobian
