"""`sampler = emcee`: an ensemble of walkers on the same posterior, for small trees and for teaching."""

import logging
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import emcee
import numpy as np

from softclock.arrays import Floats
from softclock.errors import AnalysisError, InputError
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling import stopping
from softclock.sampling.adaptation.modes import find_modes, is_in_conflict
from softclock.sampling.diagnostics import diagnose
from softclock.sampling.draws import Draws
from softclock.sampling.ensemble_move import CrankNicolsonMove, MixtureMove
from softclock.sampling.settings import ChainSettings
from softclock.sampling.start import start
from softclock.sampling.status import Observer, Status
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics
from softclock.sampling.walkers import Walkers, dimension

log = logging.getLogger("softclock")

WALKERS = 32  # R-hat between walkers needs some 60 effective draws from each, so more walkers would cost more
LARGE, TOO_LARGE = 100, 400  # parameters
FIRST_WINDOW, FEWEST_WINDOWS, MOST_WINDOWS, WINDOW_GROWTH = 100, 5, 13, 1.5
WINDOW_DRAWS = 400  # of each walker, at most, to fit the move to
SETTLED_SHARE = 0.4  # of any coordinate's variance that may lie between the quarters of walkers' windows
EVOLUTION_SHARE, JUMP_SHARE = 0.2, 0.1  # of the steps
STEPS_PER_ESS = 200  # where --ess gives up; N counts as at least 1,000
ADVICE = "remove `sampler = emcee` to use the default sampler"


class EnsembleRun(NamedTuple):
    draws: Draws
    partial: str  # why it stopped early
    gave_up: str  # why `ess` was not reached


def run_ensemble(
    model: Model,
    settings: ChainSettings,
    executor: Executor | None = None,
    observe: Observer | None = None,
    surrogate: Quadratics | None = None,
) -> EnsembleRun:
    """An iteration is one step of every walker. After Ctrl-C, gives the draws so far if there are any.

    A `surrogate` is sampled in place of the exact likelihood.
    """
    target = Target(model)
    _require_suitable(target)
    ensemble = _Ensemble(target, settings, executor or Executor(1), observe, surrogate)
    try:
        ensemble.burn_in()
        gave_up = ensemble.sample_to(settings.ess) if settings.ess else ensemble.sample_counted()
    except KeyboardInterrupt:
        if len(ensemble.kept) < 2:
            log.warning("The run was still in its burn-in, so there is nothing to summarise.")
            raise
        return EnsembleRun(ensemble.draws, "Stopped early; a run of emcee cannot be resumed", "")
    return EnsembleRun(ensemble.draws, "", gave_up)


def _require_suitable(target: Target) -> None:
    model, size = target.model, dimension(target)
    if model.fossil_error:
        raise InputError(f"sampler = emcee cannot sample fossilerror, since a fossil is right or wrong; {ADVICE}")
    if model.likelihood == Likelihood.FIXED:
        raise InputError(f"sampler = emcee cannot hold branch lengths fixed, as infinite sites do; {ADVICE}")
    if size > TOO_LARGE:
        raise InputError(f"this model has {size:,} parameters, and emcee can manage at most {TOO_LARGE}; {ADVICE}")
    if size > LARGE:
        log.warning("With %d parameters this model is large for emcee, and may not converge; %s.", size, ADVICE)


class _Ensemble:
    def __init__(
        self,
        target: Target,
        settings: ChainSettings,
        executor: Executor,
        observe: Observer | None,
        surrogate: Quadratics | None,
    ) -> None:
        self.target, self.settings, self.observe = target, settings, observe
        quadratics = surrogate or Quadratics.of(target, None, executor)
        self.posterior = Walkers(target, quadratics.loci, corrected=not surrogate)
        self.columns = target.columns(settings.branch_rates)
        self.rng = np.random.default_rng(settings.seed)
        n_walkers = max(WALKERS, settings.chains)
        starts = np.array([self.posterior.start(self.rng, by_clock=index % 2 == 1) for index in range(n_walkers)])
        self.n_walkers, self.size = starts.shape
        legacy = np.random.RandomState(self.rng.integers(2**32))  # the kind of generator that emcee takes
        self.state = emcee.State(starts, self.posterior(starts), random_state=legacy.get_state())
        if not np.isfinite(self.state.log_prob).any():
            raise AnalysisError("every walker starts where the posterior is 0; check rgene_gamma and hard bounds")
        self._rescue_stragglers()
        self.move = CrankNicolsonMove(starts.mean(axis=0), np.diag(starts.var(axis=0) + 1e-4))
        # The other move reaches every direction, so there may be fewer walkers than dimensions.
        moves = [(self.move, 1 - EVOLUTION_SHARE), (emcee.moves.DEMove(live_dangerously=True), EVOLUTION_SHARE)]
        if len(target.model.calibrations) > 1 and target.model.constraints.tip_ages is None:
            moves.append((emcee.moves.MHMove(lambda walkers, _: self.posterior.jump(walkers, self.rng)), JUMP_SHARE))
        position = start(target, quadratics.loci, np.random.default_rng(settings.seed), by_clock=True)
        search = is_in_conflict(target, position)
        if search and len(modes := find_modes(target, quadratics, None, [position], settings.seed, executor)) > 1:
            moves.append((MixtureMove([np.array(list(map(self.posterior.head, each))) for each in modes], self.rng), 1))
        self.sampler = emcee.EnsembleSampler(*starts.shape, self.posterior, moves=moves, vectorize=True)
        self.kept: list[Floats] = []  # walker x column
        self.steps = self.burnin = 0
        self.thinning, self.worst_ess = 1, math.nan
        self.expected = 0.0  # steps in all, for show
        self.started = self.shown = time.perf_counter()

    @property
    def draws(self) -> Draws:
        return Draws(tuple(self.columns), np.stack(self.kept, axis=1), self.thinning, self.burnin, walkers=True)

    def burn_in(self) -> None:
        """Windows of growing length, each followed by a new fit of the move."""
        settings, length = self.settings, FIRST_WINDOW
        for window in range(1, MOST_WINDOWS + 1):
            self.expected = max(self.steps + length, 0 if settings.ess else settings.burnin)
            self.expected += 4 * max(length, 1000) if settings.ess else self._counted * settings.sampfreq
            gap = -(-length // WINDOW_DRAWS)
            visited = np.stack([self.state.coords.copy() for _ in self._advance(length // gap, gap, tune=True)], axis=1)
            if window < FEWEST_WINDOWS:
                visited = visited[self._rescue_stragglers(), visited.shape[1] // 2 :]
            share = float(stopping.batch_shares(visited, 4).max())
            self.move.fit(visited.reshape(-1, self.size), 4 * len(visited) / max(share, 1e-3))
            self.thinning = max(int(share * length / 8), 1) if settings.ess else settings.sampfreq
            length = int(length * WINDOW_GROWTH)
            out_of_time = not settings.ess and self.steps + length > settings.burnin
            if window >= FEWEST_WINDOWS and (out_of_time or (share < SETTLED_SHARE and self.steps > 30 * self.size)):
                break
        rest = max(FIRST_WINDOW, 0 if settings.ess else settings.burnin - self.steps)
        next(self._advance(1, rest, tune=True))
        self.burnin = self.steps

    def _rescue_stragglers(self) -> np.ndarray:
        """Put walkers that are hopelessly far below the rest where others are. Returns which were left alone."""
        log_densities = self.state.log_prob
        sound = log_densities > np.median(log_densities[np.isfinite(log_densities)]) - 10 - 5 * math.sqrt(self.size)
        twins = self.rng.choice(np.flatnonzero(sound), (~sound).sum())
        self.state.coords[~sound], log_densities[~sound] = self.state.coords[twins], log_densities[twins]
        return sound

    @property
    def _counted(self) -> int:
        return -(-self.settings.nsample // self.n_walkers)

    def sample_counted(self) -> str:
        self.expected = self.steps + self._counted * self.thinning
        self._record(self._counted)
        return ""

    def sample_to(self, ess: int) -> str:
        """Returns why it gave up, if it did."""
        judged = [index for index, name in enumerate(self.columns) if name in self.target.columns()]
        fewest = more = stopping.fewest_draws(ess, self.n_walkers)
        limit = STEPS_PER_ESS * max(ess, 1000)
        while self.steps < self.burnin + limit:
            more = min(more, (self.burnin + limit - self.steps) // self.thinning + 1)
            self.expected = self.steps + more * self.thinning * 1.1
            self._record(more)
            while len(self.kept) * stopping.FEWEST_DRAWS > fewest * stopping.MOST_DRAWS:
                self.kept, self.thinning = self.kept[(len(self.kept) + 1) % 2 :: 2], 2 * self.thinning
            found = diagnose(self.draws.values[:, :, judged], walkers=True)
            self.worst_ess, rhat = stopping.worst(found), np.nan_to_num(found.rhat, nan=2).max()
            if self.worst_ess >= ess and rhat <= stopping.GOOD_RHAT:
                return ""
            shortfall = max(ess / max(self.worst_ess, 1), (rhat - 1) / (stopping.GOOD_RHAT - 1))
            more = int(np.clip(1.1 * shortfall - 1, 0.15, 1) * len(self.kept))
        return f"--ess gave up at emcee's limit of {limit:,} steps; {ADVICE}"

    def _record(self, n_draws: int) -> None:
        for _ in self._advance(n_draws, self.thinning, tune=False):
            self.kept.append(self.target.values(self.posterior.evaluate(self.state.coords)[1], self.columns))

    def _advance(self, n_stops: int, gap: int, *, tune: bool) -> Iterator[None]:
        options = {"tune": tune, "store": False, "skip_initial_state_check": True}
        for step, state in enumerate(self.sampler.sample(self.state, iterations=n_stops * gap, **options), 1):
            self.state, self.steps = state, self.steps + 1
            if self.observe and (now := time.perf_counter()) > self.shown + 0.1:
                fraction, self.shown = self.steps / max(self.expected, self.steps + 1), now
                left = (now - self.started) * (1 / fraction - 1)
                self.observe(Status("burn-in" if tune else "sampling", fraction, left, self.worst_ess))
            if step % gap == 0:
                yield
