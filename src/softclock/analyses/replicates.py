"""Many small analyses that differ only in their data, as tasks of one executor."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from softclock.analysis import ChainSettings
from softclock.likelihood.fit import with_fits
from softclock.model.loci import Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.reporting.finite_sites_result import Replicates
from softclock.reporting.widths import Intervals
from softclock.sampling.sample import finished_chains

log = logging.getLogger("softclock")

REPLICATE_ESS = 400  # the mean over replicates is what counts, and data sets differ by more than this leaves
SECONDS_BETWEEN_LINES = 15
DataMaker = Callable[[Model, int, np.random.Generator], tuple[Locus, ...]]  # picklable; makes loci of so many sites


def run_replicates(
    model: Model,
    make: DataMaker,
    lengths: Sequence[int],
    n_replicates: int,
    seed: int,
    executor: Executor,
    ess: int,
) -> Replicates:
    """A replicate's seed comes from its length and number, so it is the same whatever else is asked for."""
    tasks = list(product(lengths, range(n_replicates)))
    found, due = [], time.monotonic() + SECONDS_BETWEEN_LINES
    for outcome in executor.map(_replicate, tasks, model, make, ChainSettings(seed, chains=2, ess=ess)):
        found.append(outcome)
        if time.monotonic() > due:
            log.info("%d of %d replicates are done.", len(found), len(tasks))
            due = time.monotonic() + SECONDS_BETWEEN_LINES
    intervals, gave_up = zip(*found, strict=True)
    by_field = np.array(intervals).swapaxes(0, 1).reshape(len(Intervals._fields), len(lengths), n_replicates, -1)
    return Replicates(np.array(lengths), Intervals(*by_field), sum(gave_up))


def _replicate(model: Model, make: DataMaker, settings: ChainSettings, task: tuple[int, int]) -> tuple[Intervals, bool]:
    rng = np.random.default_rng([settings.seed, *task])
    model = replace(model, loci=make(model, task[0], rng))
    if model.likelihood == Likelihood.APPROXIMATE:
        model = with_fits(model, Executor(1))
    chains = finished_chains(model, replace(settings, seed=int(rng.integers(1, 2**62))))
    return Intervals.of(chains.draws), chains.gave_up
