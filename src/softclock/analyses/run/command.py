"""Bayesian dating, from a control file to its results."""

import logging
from contextlib import ExitStack
from pathlib import Path

from softclock.analyses.hessian import Hessians, hessian
from softclock.analyses.run.effective_prior import with_prior
from softclock.analyses.run.outputs import claim_outputs, write_outputs
from softclock.analyses.run.posterior import checked_summary, sample_posterior
from softclock.analyses.writing import destination_if_asked
from softclock.config.analysis import Analysis
from softclock.config.load import load
from softclock.formats.findings import counted, listing
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.runs.result import Result
from softclock.runs.samples import summarise_sample
from softclock.sampling.status import Observer

log = logging.getLogger("softclock")


def run(
    path: str | Path | Analysis = "mcmctree.ctl",
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    reuse: bool = False,
    observe: Observer | None = None,
    **overrides: object,
) -> Result | Hessians:
    """Date the tree of a control file, whose keys `overrides` replace. With `usedata = 3`, compute its Hessians.

    Files, checkpoints among them, are written only with `write` or `out`. The same call then resumes an unfinished
    run, extends a finished one if more is asked for, and with `reuse` takes a finished one as it is. `observe` hears
    of the progress. After Ctrl-C the result holds the draws so far, and is marked as partial.
    """
    analysis = path if isinstance(path, Analysis) else load(path, **overrides)
    if analysis.hessian_only:
        return hessian(analysis, write=write, out=out, report=report, threads=threads, scheduler=scheduler)
    analysis.announce()
    if analysis.print_level >= 0:
        _introduce(analysis)
    with ExitStack() as stack:
        executor = stack.enter_context(Executor(threads, scheduler))
        summary = checked_summary(summarise_sample(analysis), executor) if analysis.print_level < 0 else None
        inputs = (summary.analysis if summary else analysis).inputs
        destination = stack.enter_context(destination_if_asked(analysis.name, write, out, inputs))
        if not destination:
            return summary or sample_posterior(analysis, executor, observe).result
        files = claim_outputs(destination, analysis)
        if summary:
            summary = with_prior(summary, executor) if report else summary
            write_outputs(summary, destination, files, report)
            return summary
        sampled = sample_posterior(analysis, executor, observe, destination, reuse)
        result = sampled.result
        try:
            result = with_prior(result, executor) if report and not result.partial else result
        except KeyboardInterrupt:
            report = False
        write_outputs(result, destination, files, report and not result.partial)
        sampled.finish()
        log.info("The results are in %s", destination.folder)
        return result


def _introduce(analysis: Analysis) -> None:
    model = analysis.model
    kind = "no" if model.likelihood == Likelihood.NONE else model.likelihood.name.lower()
    likelihood = "usedata = auto" if analysis.route else f"{kind} likelihood"
    log.info("Read %s.", listing([str(path) for path in analysis.inputs], longest=1000))
    counts = counted(len(model.loci), "locus", "loci"), counted(len(model.calibrations), "calibration")
    kinds = model.clock.name, likelihood, model.time_prior.summary
    log.info("%s species, %s, %s; %s clock; %s. Prior on ages: %s.", model.tree.n_tips, *counts, *kinds)
