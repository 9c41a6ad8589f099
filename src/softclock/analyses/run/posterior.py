"""From an analysis to a sample of its posterior that has been checked, with checkpoints where there is a folder."""

import logging
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from importlib import import_module

from softclock.analyses.hessian import fit_loci
from softclock.analyses.run.approximation_check import check_approximation, exact_model, review_hessians
from softclock.analyses.run.prior_check import prior_warnings
from softclock.analyses.run.root_check import root_warnings
from softclock.analyses.run.routes import first_release_routes, routes
from softclock.analyses.run.surrogate_check import check_surrogate
from softclock.config.analysis import EXACT, SURROGATE, Analysis
from softclock.config.load import load_with
from softclock.errors import InputError
from softclock.formats.size_limits import require_memory
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.runs.resuming import Checkpoints, resumed_route
from softclock.sampling.chains import Chains
from softclock.sampling.diagnostics import LEAST_DRAWS
from softclock.sampling.forecast import START_UP_BYTES, forecast
from softclock.sampling.progress import Progress, Stage
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import ADVISED_ESS, Observer, Watch

_quiet = ContextVar("quiet", default=False)  # for each thread, as replicates run side by side
log = logging.getLogger("softclock")
log.addFilter(lambda _: not _quiet.get())

_ANNOUNCEMENTS = {
    SURROGATE: "Sampling with an expansion of the likelihood at the posterior's centre, which is then checked.",
    EXACT: "Sampling with the exact likelihood.",
}


@dataclass(frozen=True)
class Sampled:
    result: Result
    chains: Chains | None  # under emcee, only the surrogate's pilot
    checkpoints: Checkpoints | None

    def finish(self) -> None:
        """Once the result is safe."""
        if self.checkpoints and self.chains and not self.result.partial:
            self.checkpoints.finish(self.chains.progress)


def sample_posterior(
    analysis: Analysis,
    executor: Executor,
    observe: Observer | None = None,
    destination: Destination | None = None,
    reuse: bool = False,
) -> Sampled:
    """Where our surrogate fails, the exact likelihood takes over. The user's approximation is only judged."""
    import_module("arviz_stats.base")  # now, as Ctrl-C in mid-import would leave it unfit to summarise the draws
    started, started_cpu = time.perf_counter(), time.process_time()
    destination = destination if analysis.chain.sampler != "emcee" else None
    first, *later = _routes_left(analysis, executor, destination, reuse)
    require_memory(
        forecast(first.model, first.chain, executor.threads, first.route == SURROGATE).bytes - START_UP_BYTES,
        f"{analysis.control_file}: this run",
        "lower nsample or --threads, leave out the branch rates (print = 1), or use fewer loci",
    )
    checkpoints = Checkpoints(first, destination, reuse) if destination else None
    if first.model.likelihood == Likelihood.APPROXIMATE and not all(locus.fit for locus in first.model.loci):
        first = replace(first, model=fit_loci(first.model, executor).model)  # a checkpoint holds no Hessian
    on_input = _warn_of_input(first.model, executor)
    sampled = _sample_checked(first, executor, observe, checkpoints)
    if later and (found := sampled.result.approximation) and found.moved:
        notice = f"{found.text} So the chains went on with the exact likelihood."
        log.info("%s", notice)
        sampled.finish()
        exact = replace(sampled.result.analysis, route=EXACT, resume=False, notices=(*analysis.notices, notice))
        checkpoints = Checkpoints(exact, destination) if destination else None
        start = sampled.chains.last_window() if sampled.chains else None
        sampled = _sample_checked(exact, executor, observe, checkpoints, start)
    _warn_of_findings(sampled.result)
    timings = {"total": time.perf_counter() - started, "cpu": time.process_time() - started_cpu}
    findings = (*on_input, *sampled.result.findings)
    return replace(sampled, result=replace(sampled.result, findings=findings, timings=timings))


def sample_quietly(analysis: Analysis) -> Result:
    """For one task of many: on this thread, with a run's routes but none of its messages."""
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


def _routes_left(
    analysis: Analysis, executor: Executor, destination: Destination | None, reuse: bool
) -> list[Analysis]:
    found = routes(analysis, executor.threads)
    resumed = resumed_route([*found, *first_release_routes(analysis)], destination, reuse) if destination else None
    return found if resumed in (None, found[0]) else [resumed]


def _sample_checked(
    analysis: Analysis,
    executor: Executor,
    observe: Observer | None,
    checkpoints: Checkpoints | None,
    start: Progress | None = None,
) -> Sampled:
    if analysis.route in _ANNOUNCEMENTS:
        log.info(_ANNOUNCEMENTS[analysis.route])
    sampled = sample_unchecked(analysis, executor, observe, checkpoints, start)
    result, chains = sampled.result, sampled.chains
    if not result.partial:
        try:
            result = _checked(result, chains, executor)
        except KeyboardInterrupt:
            result = replace(result, partial="Stopped before the result was checked")
        if checkpoints and chains and result.partial:
            checkpoints.save(chains.progress)
    return replace(sampled, result=result)


def _sample_by_emcee(analysis: Analysis, executor: Executor, observe: Observer | None) -> Sampled:
    """The surrogate comes from a pilot of the usual chains, and is checked on those."""
    from softclock.sampling.ensemble import run_ensemble

    pilot, settings = None, analysis.chain
    if analysis.route == SURROGATE:
        pilot = Chains(analysis.model, ChainSettings(settings.seed, ess=ADVISED_ESS), executor, corrected=False)
        while pilot.progress.stage != Stage.SAMPLING:
            pilot.advance()
    draws, partial, gave_up = run_ensemble(
        analysis.model, settings, executor, observe, pilot.quadratics if pilot else None
    )
    draws = pilot.levelled(draws) if pilot else draws
    return Sampled(Result(analysis, draws, partial=partial, gave_up=gave_up), pilot, None)


def sample_unchecked(
    analysis: Analysis,
    executor: Executor,
    observe: Observer | None,
    checkpoints: Checkpoints | None,
    start: Progress | None = None,
) -> Sampled:
    if analysis.chain.sampler == "emcee":
        return _sample_by_emcee(analysis, executor, observe)
    earlier = start or (checkpoints.progress if checkpoints else None)
    if earlier and earlier.seed != analysis.chain.seed:
        analysis = analysis.with_seed(earlier.seed)
    chains = Chains(analysis.model, analysis.chain, executor, earlier, corrected=analysis.route != SURROGATE)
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
            model = replace(whole.model, likelihood=model.likelihood)  # in.BV, too, may have been left behind
            analysis = replace(analysis, model=model, inputs=analysis.inputs | whole.inputs)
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
    if chains and analysis.route == SURROGATE:
        log.info("Checking the expansion against the exact likelihood.")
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
