"""From an analysis to a sample of its posterior that has been checked, with checkpoints where there is a folder."""

import logging
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from importlib import import_module

from softclock.analyses.hessian import fit_loci
from softclock.analyses.run.approximation_check import (
    check_approximation,
    check_surrogate,
    exact_model,
    has_sound_hessians,
    is_quick,
    review_hessians,
)
from softclock.analyses.run.prior_check import prior_warnings
from softclock.analyses.run.root_check import root_warnings
from softclock.config.analysis import EXACT, SURROGATE, Analysis
from softclock.config.load import load_with
from softclock.errors import InputError
from softclock.formats.size_limits import require_memory
from softclock.machine import usable_memory
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.runs.resuming import Checkpoints, checkpointed_route
from softclock.runs.saved_fits import SavedFits
from softclock.sampling.chains import Chains
from softclock.sampling.diagnostics import LEAST_DRAWS
from softclock.sampling.forecast import START_UP_BYTES, forecast
from softclock.sampling.progress import Stage
from softclock.sampling.status import Observer, Watch

_quiet = ContextVar("quiet", default=False)  # for each thread, as replicates run side by side
log = logging.getLogger("softclock")
log.addFilter(lambda _: not _quiet.get())

_FALLBACKS = {
    SURROGATE: "The usual approximation would not do, so the likelihood is expanded at the posterior's mean.",
    EXACT: "No approximation would do for these data, so the exact likelihood is used.",
}


@dataclass(frozen=True)
class Sampled:
    result: Result
    chains: Chains | None  # None under emcee
    checkpoints: Checkpoints | None

    def finish(self) -> None:
        """Once the result is safe."""
        if self.checkpoints and self.chains and not self.result.partial:
            self.checkpoints.finish(self.chains.progress)


def prepared(analysis: Analysis, executor: Executor, saved: SavedFits | None = None) -> Analysis:
    """With the branch lengths and Hessians that the approximate likelihood still lacks."""
    model = analysis.model
    if model.likelihood != Likelihood.APPROXIMATE or all(locus.fit for locus in model.loci):
        return analysis
    return replace(analysis, model=fit_loci(model, executor, saved).model)


def sample_posterior(
    analysis: Analysis,
    executor: Executor,
    observe: Observer | None = None,
    destination: Destination | None = None,
    reuse: bool = False,
) -> Sampled:
    """Where our own approximation fails, a better likelihood takes over. The user's is only judged."""
    import_module("arviz_stats.base")  # now, as Ctrl-C in mid-import would leave it unfit to summarise the draws
    require_memory(
        forecast(analysis.model, analysis.chain, executor.threads).bytes - START_UP_BYTES,
        f"{analysis.control_file}: this run",
        "lower nsample or --threads, leave out the branch rates (print = 1), or use fewer loci",
    )
    started, started_cpu = time.perf_counter(), time.process_time()
    destination = destination if analysis.chain.sampler != "emcee" else None
    routes, on_input = [analysis, *_fallbacks(analysis, executor.threads)], None
    for route in routes[checkpointed_route(routes, destination) if destination else 0 :]:
        if route.fallback:
            log.info(_FALLBACKS[route.fallback])
        checkpoints = Checkpoints(route, destination, reuse or analysis.resume) if destination else None
        may_fail, route = route is not routes[-1], prepared(route, executor, checkpoints.fits if checkpoints else None)
        if may_fail and not has_sound_hessians(route.model):
            continue
        if on_input is None:
            on_input = _warn_of_input(route.model, executor)
        if sampled := _attempt(route, executor, observe, checkpoints, may_fail=may_fail):
            break
    assert sampled and on_input is not None
    timings = {"total": time.perf_counter() - started, "cpu": time.process_time() - started_cpu}
    findings = (*on_input, *sampled.result.findings)
    return replace(sampled, result=replace(sampled.result, findings=findings, timings=timings))


def sample_quietly(analysis: Analysis) -> Result:
    """For one task of many: on this thread, with a run's fallbacks but none of its messages."""
    token = _quiet.set(True)
    try:
        result = sample_posterior(analysis, Executor(1)).result
    finally:
        _quiet.reset(token)
    if result.partial:
        raise KeyboardInterrupt
    return result


def _warn_of_input(model: Model, executor: Executor) -> list[str]:
    warnings = review_hessians(model)
    if model.has_likelihood and not _quiet.get():
        warnings += root_warnings(model, executor)
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def _fallbacks(analysis: Analysis, threads: int) -> list[Analysis]:
    """The cheapest first."""
    if analysis.reads_hessian or not (model := exact_model(analysis.model)):
        return []
    exact = replace(analysis, model=model, resume=False)
    # Not by free memory: a resumed run must find the same routes.
    if forecast(model, exact.chain, threads).bytes > usable_memory():
        return []
    kinds = [EXACT] if is_quick(model) or analysis.chain.sampler == "emcee" else [SURROGATE, EXACT]
    return [replace(exact, fallback=kind, notices=(*analysis.notices, _FALLBACKS[kind])) for kind in kinds]


def _attempt(
    analysis: Analysis, executor: Executor, observe: Observer | None, checkpoints: Checkpoints | None, *, may_fail: bool
) -> Sampled | None:
    """None, if it `may_fail`, where the approximation does."""
    sampled = sample_unchecked(analysis, executor, observe, checkpoints)
    result, chains = sampled.result, sampled.chains
    if not result.partial:
        try:
            result = _checked(result, chains, executor)
        except KeyboardInterrupt:
            result = replace(result, partial="Stopped before the result was checked")
        if checkpoints and chains and result.partial:
            checkpoints.save(chains.progress)
    if may_fail and result.approximation and result.approximation.moved:
        log.info("%s", result.approximation.text)
        sampled.finish()
        return None
    _warn_of_findings(result)
    return replace(sampled, result=result)


def sample_unchecked(
    analysis: Analysis, executor: Executor, observe: Observer | None, checkpoints: Checkpoints | None
) -> Sampled:
    if analysis.chain.sampler == "emcee":
        from softclock.sampling.ensemble import run_ensemble

        draws, partial, gave_up = run_ensemble(analysis.model, analysis.chain, executor, observe)
        return Sampled(Result(analysis, draws, partial=partial, gave_up=gave_up), None, None)

    earlier = checkpoints.progress if checkpoints else None
    if earlier and earlier.seed != analysis.chain.seed:
        analysis = analysis.with_seed(earlier.seed)
    chains = Chains(analysis.model, analysis.chain, executor, earlier, corrected=analysis.fallback != SURROGATE)
    partial = _advance(chains, observe, checkpoints)
    iterations = chains.progress.iterations * analysis.chain.chains
    result = Result(
        analysis,
        chains.draws,
        diagnostics=chains.diagnostics,
        partial=partial,
        gave_up=f"--ess gave up at its limit of {iterations:,} iterations" if chains.gave_up else "",
        fossil_errors=chains.fossil_errors,
    )
    return Sampled(result, chains, checkpoints)


def checked_summary(summary: Result, executor: Executor) -> Result:
    """A sample file gets a run's checks, as far as its control file's data are still at hand."""
    analysis, model = summary.analysis, summary.analysis.model
    if not summary.imported or summary.findings or summary.approximation:
        return summary
    if model.loci and model.likelihood == Likelihood.APPROXIMATE:
        with suppress(InputError):
            control = next(iter(analysis.inputs))
            whole = load_with(control, analysis.settings | {"print": 1, "checkpoint": None})
            analysis = replace(analysis, model=whole.model, inputs=analysis.inputs | whole.inputs)
    summary = _checked(replace(summary, analysis=analysis), None, executor)
    _warn_of_findings(summary)
    return summary


def _warn_of_findings(result: Result) -> None:
    for finding in result.findings:
        if finding in result.warnings:
            log.warning("%s", finding)


def _checked(result: Result, chains: Chains | None, executor: Executor) -> Result:
    analysis, model = result.analysis, result.analysis.model
    if result.draws.values.shape[1] < LEAST_DRAWS:  # the verdict says so
        return result
    findings = tuple(prior_warnings(analysis, result.draws))
    if chains and analysis.fallback == SURROGATE:
        return replace(result, findings=findings, approximation=check_surrogate(chains))
    if not (model.loci and model.uses_data and exact_model(model)):
        return replace(result, findings=findings)
    log.info("Checking the approximate likelihood against the exact one.")
    found = check_approximation(analysis, result.draws, chains, executor)
    return replace(result, findings=findings + (found.text,) * bool(found.moved or found.others), approximation=found)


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
