"""Bayesian dating, from a control file to its results."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import psutil

from softclock.analyses.approximation_check import can_score_exactly, review_hessians, score_exactly
from softclock.analyses.check import describe_age_prior
from softclock.analyses.effective_prior import with_prior
from softclock.analyses.hessian import Hessians, fit_loci, hessian
from softclock.analyses.resuming import Checkpoints
from softclock.analysis import Analysis
from softclock.errors import InputError
from softclock.io.destination import Destination
from softclock.io.findings import counted, listing
from softclock.io.load import load
from softclock.io.samples import summarise_sample
from softclock.io.saved_fits import SavedFits
from softclock.model.specification import Likelihood
from softclock.outputs import claim_outputs, write_outputs
from softclock.parallel import Executor
from softclock.result import Result
from softclock.sampling.chains import Chains
from softclock.sampling.cost import forecast
from softclock.sampling.progress import Stage
from softclock.sampling.status import Observer, Watch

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
        if not (write or out is not None):
            return summarise_sample(analysis) if analysis.print_level < 0 else posterior(analysis, executor, observe)
        summary = summarise_sample(analysis) if analysis.print_level < 0 else None
        inputs = (summary.analysis if summary else analysis).inputs
        destination = stack.enter_context(Destination(analysis.name, out, inputs))
        files = claim_outputs(destination, analysis)
        if summary:
            summary = with_prior(summary, executor) if report else summary
            write_outputs(summary, destination, files, report)
            return summary
        checkpoints = Checkpoints(analysis, destination, reuse) if analysis.chain.sampler != "emcee" else None
        result, chains = _sampled(analysis, executor, observe, checkpoints)
        try:
            result = _checked(result, chains, executor) if report and not result.partial else result
        except KeyboardInterrupt:
            report = False
        write_outputs(result, destination, files, report and not result.partial)
        if checkpoints and chains and not result.partial:
            checkpoints.finish(chains.progress)
        log.info("The results are in %s", destination.folder)
        return result


def _introduce(analysis: Analysis) -> None:
    model = analysis.model
    likelihood = "no" if model.likelihood == Likelihood.NONE else model.likelihood.name.lower()
    log.info("Read %s.", listing([str(path) for path in analysis.inputs], longest=1000))
    log.info(
        "%s species, %s, %s; %s clock; %s likelihood. Prior on ages: %s.",
        model.tree.n_tips,
        counted(len(model.loci), "locus", "loci"),
        counted(len(model.calibrations), "calibration"),
        model.clock.name.lower(),
        likelihood,
        describe_age_prior(model),
    )


def posterior(analysis: Analysis, executor: Executor, observe: Observer | None = None) -> Result:
    """Sample, with no files."""
    return _sampled(analysis, executor, observe, None)[0]


def prepared(analysis: Analysis, executor: Executor, saved: SavedFits | None = None) -> Analysis:
    """With the branch lengths and Hessians that the approximate likelihood still lacks."""
    model = analysis.model
    if model.likelihood != Likelihood.APPROXIMATE or all(locus.fit for locus in model.loci):
        return analysis
    return replace(analysis, model=fit_loci(model, executor, saved).model)


def _sampled(
    analysis: Analysis, executor: Executor, observe: Observer | None, checkpoints: Checkpoints | None
) -> tuple[Result, Chains | None]:
    _require_memory(analysis, executor.threads)
    import_module("arviz_stats.base")  # now, as Ctrl-C in mid-import would leave it unfit to summarise the draws
    started, started_cpu = time.perf_counter(), time.process_time()
    analysis = prepared(analysis, executor, checkpoints.fits if checkpoints else None)
    findings = tuple(review_hessians(analysis.model)) if analysis.model.likelihood == Likelihood.APPROXIMATE else ()
    for finding in findings:
        log.warning("%s", finding)

    def timings() -> dict[str, float]:
        return {"total": time.perf_counter() - started, "cpu": time.process_time() - started_cpu}

    if analysis.chain.sampler == "emcee":
        from softclock.sampling.ensemble import run_ensemble

        draws, partial, gave_up = run_ensemble(analysis.model, analysis.chain, executor, observe)
        return Result(analysis, draws, partial=partial, gave_up=gave_up, timings=timings(), findings=findings), None

    earlier = checkpoints.progress if checkpoints else None
    if earlier and earlier.seed != analysis.chain.seed:
        settings = analysis.settings | {"seed": str(earlier.seed)}
        analysis = replace(analysis, chain=replace(analysis.chain, seed=earlier.seed), settings=settings)
    chains = Chains(analysis.model, analysis.chain, executor, earlier)
    partial = _advance(chains, observe, checkpoints)
    iterations = chains.progress.iterations * analysis.chain.chains
    result = Result(
        analysis,
        chains.draws,
        diagnostics=chains.diagnostics,
        partial=partial,
        gave_up=f"--ess gave up at its limit of {iterations:,} iterations" if chains.gave_up else "",
        timings=timings(),
        findings=findings,
        fossil_errors=chains.fossil_errors,
    )
    return result, chains


def _advance(chains: Chains, observe: Observer | None, checkpoints: Checkpoints | None) -> str:
    """To the end, or else returns why not."""
    watch, advised, fraction = Watch(chains), False, 0.0
    try:
        while not chains.finished:
            chains.advance()
            status = watch.status()
            fraction = status.fraction
            if observe:
                observe(status)
            if checkpoints:
                checkpoints.offer(chains.progress)
            if not advised and chains.progress.stage != Stage.TUNING:
                advised = True
                if advice := watch.advice():
                    log.info(advice)
    except KeyboardInterrupt:
        if checkpoints:
            checkpoints.save(chains.progress)
        resume = "; the same command resumes it" if checkpoints else ""
        if chains.progress.stage != Stage.SAMPLING or chains.progress.n_draws < 2:
            log.warning("The run was still in its burn-in, so there is nothing to summarise%s.", resume)
            raise
        return f"Stopped at {fraction:.0%}{resume}"
    return ""


def _checked(result: Result, chains: Chains | None, executor: Executor) -> Result:
    """With what the report needs besides: the effective prior, and the check of the approximate likelihood."""
    analysis = result.analysis
    if chains and can_score_exactly(analysis.model):
        moved, sentence = score_exactly(chains, executor)
        if moved:
            log.warning("%s", sentence)
            result = replace(result, findings=(*result.findings, sentence))
        else:
            result = replace(result, analysis=replace(analysis, notices=(*analysis.notices, sentence)))
    return with_prior(result, executor)


def _require_memory(analysis: Analysis, threads: int) -> None:
    needed, present = forecast(analysis, threads).bytes, psutil.virtual_memory().total
    if needed > present:
        raise InputError(
            f"{next(iter(analysis.inputs), analysis.name)}: this run needs about {needed / 1e9:,.0f} GB of memory, and "
            f"the machine has {present / 1e9:,.0f}; lower nsample or --threads, leave out the branch rates "
            "(print = 1), or use fewer loci"
        )
