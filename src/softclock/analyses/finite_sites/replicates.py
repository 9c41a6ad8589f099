"""Many small analyses that differ only in their data, as tasks of one executor."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softclock.analyses.finite_sites.result import Replicates
from softclock.analyses.progress_log import ProgressLog
from softclock.analyses.run.posterior import sample_quietly
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.model.loci import Locus
from softclock.model.specification import Model
from softclock.parallel import Executor
from softclock.runs.saved_replicates import SavedReplicates
from softclock.runs.widths import Intervals
from softclock.sampling.settings import ChainSettings

log = logging.getLogger("softclock")

REPLICATE_ESS = 400  # the mean over replicates is what counts, and data sets differ by more than this leaves
SECONDS_BETWEEN_LINES = 15
DataMaker = Callable[[Model, int, np.random.Generator], tuple[Locus, ...]]  # picklable; makes loci of so many sites


class Plan(NamedTuple):
    n_replicates: int  # at each length
    ess: int
    executor: Executor
    folder: Path | None  # each replicate is saved here when it is finished, and is not run again


def run_replicates(
    model: Model, make: DataMaker, lengths: Sequence[int], seed: int, plan: Plan, route: str = ""
) -> Replicates:
    """A replicate's seed comes from its length and number, so it is the same whatever else is asked for."""
    n_replicates, ess, executor, folder = plan
    tasks, settings = list(product(lengths, range(n_replicates))), ChainSettings(seed, chains=2, ess=ess)
    saved = folder and SavedReplicates(folder, model, settings, make)
    found = {task: outcome for task in tasks if saved and (outcome := saved.read(task, len(Intervals._fields)))}
    if found:
        log.info("%d of the %d replicates had finished already.", len(found), len(tasks))
    missing, progress = [task for task in tasks if task not in found], ProgressLog(SECONDS_BETWEEN_LINES)
    try:
        for task, outcome in zip(missing, executor.map(_replicate, missing, model, make, settings, route), strict=True):
            if saved:
                saved.write(task, *outcome)
            found[task] = outcome
            progress.info("%d of %d replicates are done.", len(found), len(tasks))
    except KeyboardInterrupt:
        if saved:
            log.warning("%d of %d replicates are saved; the same command resumes.", len(found), len(tasks))
        raise
    intervals, gave_up = zip(*(found[task] for task in tasks), strict=True)
    by_field = np.array(intervals).swapaxes(0, 1).reshape(len(Intervals._fields), len(lengths), n_replicates, -1)
    return Replicates(np.array(lengths), Intervals(*by_field), sum(gave_up))


def _replicate(
    model: Model, make: DataMaker, settings: ChainSettings, route: str, task: tuple[int, int]
) -> tuple[Floats, bool]:
    rng = np.random.default_rng([settings.seed, *task])
    model = replace(model, loci=make(model, task[0], rng))
    settings = replace(settings, seed=int(rng.integers(1, 2**62)))
    result = sample_quietly(Analysis(model, settings, route=route))
    return np.array(Intervals.of(result.draws)), bool(result.gave_up)
