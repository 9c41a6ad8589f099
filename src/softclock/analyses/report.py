"""Summaries, figures and the report, from the draws of earlier runs."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from softclock.analyses.run.effective_prior import with_prior
from softclock.analyses.run.outputs import claim_outputs, write_outputs, write_summaries
from softclock.analyses.run.posterior import checked_summary
from softclock.errors import InputError
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.earlier_runs import find_sample, read_run
from softclock.runs.result import Result
from softclock.runs.samples import pool_results

log = logging.getLogger("softclock")


def report(
    path: str | Path,
    *others: str | Path,
    control: str | Path | None = None,
    tree: str | Path | None = None,
    discard: float = 0.0,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> Result:
    """Read a results folder or a sample file, MCMCtree's included. Several are pooled, with R-hat across them.

    A sample file is explained by `control` or `tree`, which by default is the one beside it. `discard` is a share of
    each chain to drop from its start. One results folder is redrawn in place; anything else goes in `<name>.results`.
    """
    if not 0 <= discard < 1:
        raise InputError(f"--discard: {discard:g} is not a share of a chain; give one from 0 up to 1, such as 0.1")
    samples = [find_sample(Path(given)) for given in (path, *others)]
    if (most := Counter(sample.resolve() for sample in samples).most_common(1)[0])[1] > 1:
        raise InputError(f"{most[0]}: this sample is named twice; name each run once")
    given = [Path(file) if file else None for file in (control, tree)]
    result = pool_results([read_run(sample, given[0], given[1], overrides) for sample in samples], samples)
    if discard:
        result = _without_start(result, discard)
    if result.imported:
        with Executor(threads, scheduler) as executor:
            result = checked_summary(result, executor)
    if not write and out is None:
        return result

    redrawn = not others and samples[0].suffix == ".npz" and not discard
    name = result.analysis.name + "-trimmed" * bool(discard)
    folder = out or (samples[0].parent if redrawn else f"{name}.results")
    with Destination(name, folder, [*samples, *result.analysis.inputs]) as destination:
        if report:
            with Executor(threads, scheduler) as executor:
                result = with_prior(result, executor)
        if redrawn:
            write_summaries(result, destination, report)
        else:
            write_outputs(result, destination, claim_outputs(destination, result.analysis), report)
    log.info("The results are in %s", folder)
    return result


def _without_start(result: Result, share: float) -> Result:
    draws, analysis = result.draws, result.analysis
    dropped = int(share * draws.values.shape[1])
    notice = f"The first {dropped:,} draws of each chain were discarded afterwards."
    return replace(
        result,
        analysis=replace(analysis, notices=(*analysis.notices, notice), seed_drawn=False),
        draws=replace(draws, values=draws.values[:, dropped:], burnin=draws.burnin + dropped * draws.thinning),
    )
