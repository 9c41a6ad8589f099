"""When to go on from a checkpoint, and when to write one."""

import logging
import time
from collections.abc import Sequence

from softclock.config.analysis import Analysis
from softclock.errors import InputError
from softclock.runs.checkpoint import (
    FILE_NAME,
    Checkpoint,
    progress_for,
    read_checkpoint,
    write_checkpoint,
)
from softclock.runs.destination import Destination
from softclock.runs.identity import fingerprint
from softclock.sampling.progress import Progress, Stage

log = logging.getLogger("softclock")

INTERVAL, LARGEST_SHARE = 5, 0.02  # seconds; of the run's time


def resumed_route(routes: Sequence[Analysis], destination: Destination, reuse: bool) -> Analysis | None:
    """The one that would go on from the folder's checkpoint, if any."""
    path = destination.folder / FILE_NAME
    found = read_checkpoint(path) if len(routes) > 1 and path.exists() else None
    return next((route for route in routes if found and found.is_of(route) and _goes_on(found, route, reuse)), None)


def _goes_on(found: Checkpoint, analysis: Analysis, reuse: bool) -> bool:
    return not found.finished or _length(analysis) > found.length or reuse or analysis.resume


def _length(analysis: Analysis) -> int:
    return analysis.chain.ess or analysis.chain.nsample


class Checkpoints:
    """`progress` is where to go on from, if anywhere: an unfinished run, or a finished one that is now to be longer."""

    def __init__(self, analysis: Analysis, destination: Destination, reuse: bool = False) -> None:
        self.path = destination.folder / FILE_NAME
        self._fingerprint, self._length = fingerprint(analysis), _length(analysis)
        self._due, self._warned = time.monotonic(), False
        self.progress: Progress | None = None
        found = read_checkpoint(self.path) if self.path.exists() else None
        if found and found.is_of(analysis):
            if _goes_on(found, analysis, reuse):
                self.progress = progress_for(analysis, found, self.path)
                self._announce(found)
                return
        elif analysis.resume:
            problem = "is of other inputs or settings" if found else "does not exist"
            raise InputError(
                f"{self.path} {problem}, so there is nothing to resume; set checkpoint = 1 to start afresh"
            )
        elif found and not found.finished:
            log.warning("The unfinished run in %s had other inputs or settings; starting afresh.", destination.folder)
        destination.fresh(FILE_NAME)

    def _announce(self, found: Checkpoint) -> None:
        progress = found.progress
        if found.finished and self._length <= found.length:
            log.info("This run had finished already; to extend it, raise nsample or --ess.")
        elif progress.stage == Stage.SAMPLING:
            log.info("Continuing after sample %s.", f"{progress.n_draws * len(progress.chains):,}")
        else:
            log.info("Continuing the burn-in after iteration %s.", f"{progress.burnin + progress.iterations:,}")

    def offer(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            self.save(progress)

    def finish(self, progress: Progress) -> None:
        self.save(progress, finished=True)

    def save(self, progress: Progress, finished: bool = False) -> None:
        started = time.monotonic()
        try:
            write_checkpoint(self.path, Checkpoint(self._fingerprint, self._length, finished, progress))
        except OSError as error:  # the run is still worth finishing: room may be made meanwhile
            if not self._warned:
                log.warning("%s: cannot save a checkpoint (%s); the last one is whole.", self.path, error.strerror)
            self._warned = True
        self._due = started + max(INTERVAL, (time.monotonic() - started) / LARGEST_SHARE)
