"""The marginal likelihood from the posterior alone: its integral, over that of the prior."""

import math
from dataclasses import replace

import numpy as np

from softclock.analyses.evidence.bridge import bridge_between, problem_of
from softclock.analyses.evidence.chart import Chart
from softclock.analyses.evidence.prior_constants import log_known_mass
from softclock.analyses.evidence.rankings import conditional_mass
from softclock.analyses.evidence.reference import Reference
from softclock.analyses.evidence.result import Bridges, Integral
from softclock.arrays import Floats
from softclock.likelihood.incremental import pack, propose, workspace
from softclock.model.specification import Model
from softclock.model.time_priors import BirthDeath
from softclock.parallel import stop_if_asked
from softclock.sampling.chains import Chains
from softclock.sampling.posterior.update import evaluate_at
from softclock.sampling.sample import finished_chains, prior_of_ages
from softclock.sampling.settings import ChainSettings

PILOT_ESS = 100  # the chains first converge by the usual rule, which also shows how slow they are
DRAWS_PER_ESS, FEWEST_DRAWS = 2, 800  # in the sample that the reference is fitted to, and again in the bridge's
DRAWS_PER_TIME = 10  # within the slowest parameter's autocorrelation time
DOUBLINGS, PRIOR_DOUBLINGS = 3, 5  # of a sample whose bridge is unreliable; the prior's draws cost far less
MOST_PARAMETERS, MOST_NUMBERS = 4000, 16_000_000  # the second in one sample, to bound the memory


class _UnfitError(Exception):
    """Says why this model needs stepping stones."""


def obstacle(model: Model) -> str:
    """Why bridge sampling is not even tried, if it is not."""
    if model.fossil_error:
        return "bridge sampling does not cover fossilerror"
    if model.parameters.size > MOST_PARAMETERS:
        return f"bridge sampling takes at most {MOST_PARAMETERS:,} parameters"
    return ""


def build_bridges(model: Model, posterior: ChainSettings, prior: ChainSettings) -> Bridges | str:
    """Or else the reason why they cannot be trusted."""
    try:
        return Bridges(_mass_of_ages(model, prior), *_integral(model, posterior, "posterior"))
    except _UnfitError as error:
        return str(error)
    except np.linalg.LinAlgError:
        return "no reference could be fitted"


def _mass_of_ages(model: Model, settings: ChainSettings) -> Integral:
    prior = prior_of_ages(model)
    if model.time_prior.conditional:
        if counted := conditional_mass(model, settings):
            return counted
        prior = replace(prior, time_prior=BirthDeath(1, 1, 0))  # any kernel has the same mass, and this is the simplest
    return _integral(prior, settings, "prior on ages")[0]


def _integral(model: Model, settings: ChainSettings, name: str) -> tuple[Integral, float]:
    """With the mean lnL. A reference is never judged on the draws that it was fitted to, which would flatter it."""
    assert settings.ess
    chains = finished_chains(model, replace(settings, ess=PILOT_ESS))
    if chains.diagnostics is None:
        raise _UnfitError(f"the chains of its {name} did not converge")
    time = chains.progress.iterations * settings.chains / chains.worst_ess
    first = max(DRAWS_PER_ESS * settings.ess, FEWEST_DRAWS)
    most = max(first, MOST_NUMBERS // model.parameters.size)
    doublings = DOUBLINGS if model.has_likelihood else PRIOR_DOUBLINGS
    sizes = [first, *(min(first * 2**number, most) for number in range(doublings + 1))]
    samples = chains.further_positions(sizes, math.ceil(time / DRAWS_PER_TIME))
    rng, density, positions = np.random.default_rng([settings.seed, 1]), _Density(chains), next(samples)
    with np.errstate(all="ignore"):  # the reference reaches where the posterior is 0
        chart = Chart(chains.target, positions)
        known = _points(chart, positions, name)[0]
        for positions in samples:
            reference = Reference(known, chart.n_leading)
            points, log_jacobians = _points(chart, positions, name)
            sampled = density(positions, True) + log_jacobians - reference.log_density(points)
            if not np.isfinite(sampled).all():
                raise _UnfitError(f"no reference could be fitted to its {name}")
            drawn = _at_draws(density, chart, reference, reference.draw(len(points), rng))
            bridge = bridge_between(sampled.reshape(settings.chains, -1), drawn, settings.seed)
            if not (problem := problem_of(bridge)):
                mean = float(chains.target.part(positions, "lnL").mean()) if model.has_likelihood else 0.0
                return bridge._replace(log_mass=bridge.log_mass - log_known_mass(model)), mean
            known = np.vstack([known, points])[-most:]
    raise _UnfitError(f"its {name} and the reference {problem}")


def _points(chart: Chart, positions: Floats, name: str) -> tuple[Floats, Floats]:
    points, log_jacobians = chart.points(positions)
    if not np.isfinite(points).all():
        raise _UnfitError(f"no reference could be fitted to its {name}")
    return points, log_jacobians


def _at_draws(density: "_Density", chart: Chart, reference: Reference, points: Floats) -> Floats:
    """The log ratios. Where rounding leaves none there is no mass to speak of, as no draw of the chains fell there."""
    positions, log_jacobians = chart.positions(points)
    logs = density(positions, False) + log_jacobians - reference.log_density(points)
    return np.where(np.isfinite(logs), logs, -np.inf)


class _Density:
    """The sampler's log posterior, with the exact likelihood."""

    def __init__(self, chains: Chains) -> None:
        self._target, model = chains.target, chains.target.model
        self._state = chains.target.state(chains.quadratics.loci)
        self._data = pack(model.loci, model.substitution) if model.has_likelihood else None

    def __call__(self, positions: Floats, scored: bool) -> Floats:
        """If `scored`, the positions hold their lnL."""
        target, model, data = self._target, self._target.model, self._data
        logs, state = np.full(len(positions), -np.inf), self._state.copy()
        for row in np.flatnonzero(np.isfinite(positions).all(axis=1)):
            state.memory[:] = self._state.memory  # so that an impossible position cannot spoil the next
            logs[row] = evaluate_at(state, positions[row])
        if data is None:
            return logs
        if scored:
            return logs + model.power * target.part(positions, "lnL")[:, 0]
        work = workspace(data)
        for row in np.flatnonzero(np.isfinite(logs)):
            stop_if_asked()
            for index, (locus, point) in enumerate(zip(model.loci, target.coordinates(positions[row]), strict=True)):
                logs[row] += model.power * propose(data, work, index, point, point[locus.tree.n_branches :])
        return logs
