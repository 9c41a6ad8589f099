"""How far a run has come, for whoever shows it."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from softclock.sampling import stopping
from softclock.sampling.chains import Chains
from softclock.sampling.diagnostics import diagnose
from softclock.sampling.progress import Stage

WATCHING_SHARE = 0.02  # of the time, at most, goes on an ESS that is only for show
ADVISED_ESS, FAR_MORE, WORTH_SAYING = 1000, 5, 30  # the last in seconds


class Status(NamedTuple):
    stage: str
    fraction: float = 0.0
    seconds_left: float = math.nan
    worst_ess: float = math.nan


Observer = Callable[[Status], None]


class Watch:
    """Times the rounds. Nothing here may change the run."""

    def __init__(self, chains: Chains) -> None:
        self.chains = chains
        self.seconds_per_iteration = self.worst_ess = self._pace = math.nan
        self._last, self._next_look = (time.perf_counter(), self._done), 0.0

    @property
    def _done(self) -> int:
        return self.chains.progress.burnin + self.chains.progress.iterations

    @property
    def _iterations_for_ess(self) -> float:
        """Of each chain, after burn-in, going by the last window of tuning."""
        settings = self.chains.settings
        wanted = (settings.ess or ADVISED_ESS) / settings.chains
        return wanted * max(1.5 * self.chains.progress.autocorrelation_time, stopping.FEWEST_DRAWS)

    def status(self) -> Status:
        (then, done_then), now = self._last, time.perf_counter()
        if self._done > done_then:
            # The faster of two rounds, as one may have included compiling or retuning.
            before, self._pace = self._pace, (now - then) / (self._done - done_then)
            pace, known = math.nan if math.isnan(before) else min(before, self._pace), self.seconds_per_iteration
            self.seconds_per_iteration = 0.8 * known + 0.2 * pace if pace / 3 < known < 3 * pace else pace
        progress, left = self.chains.progress, self._iterations_left()
        sampling = progress.stage == Stage.SAMPLING
        if self.chains.settings.ess:
            self.worst_ess = self.chains.worst_ess
        elif sampling and now > self._next_look and progress.n_draws >= stopping.FEWEST_IN_A_CHAIN:
            values = progress.values
            self.worst_ess = stopping.worst(diagnose(values[:, :, stopping.slowest(values, self.chains.judged)]))
            self._next_look = now + min(time.perf_counter() - now, 1) / WATCHING_SHARE
        self._last = time.perf_counter(), self._done
        stage, fraction = "sampling" if sampling else "burn-in", self._done / (self._done + left)
        return Status(stage, fraction, left * self.seconds_per_iteration, self.worst_ess)

    def _iterations_left(self) -> float:
        chains, progress = self.chains, self.chains.progress
        if progress.stage != Stage.SAMPLING:
            burnin = max(
                progress.end - progress.iterations, 0 if chains.settings.ess else chains.settings.burnin - self._done
            )
            return burnin + (self._iterations_for_ess if chains.settings.ess else chains.counted_iterations)
        if not chains.settings.ess:
            return max(chains.counted_iterations - progress.iterations, 0)
        needed = (
            chains.reviewed_at * chains.settings.ess / max(chains.worst_ess, 1)
            if chains.reviewed_at
            else self._iterations_for_ess
        )
        return 0 if chains.finished else max(needed, progress.end) - progress.iterations

    def advice(self) -> str:
        """Once tuning is over: what --ess would cost, if the control file asks for far more."""
        counted, enough = self._iterations_left(), self.chains.progress.burnin + self._iterations_for_ess
        if (
            self.chains.settings.ess
            or counted < FAR_MORE * enough
            or not counted * self.seconds_per_iteration > WORTH_SAYING
        ):
            return ""
        long, short = (spoken(iterations * self.seconds_per_iteration) for iterations in (counted, enough))
        return f"The control file's chain will take about {long}; --ess {ADVISED_ESS} would take about {short}."


def spoken(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
