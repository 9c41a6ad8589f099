"""One whole dating: choose the smoothing, fit, add intervals, and say what deserves care."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from softclock.errors import AnalysisError
from softclock.parallel import Executor
from softclock.penalized.cross_validation import FLAT, CrossValidation, cross_validate, default_grid
from softclock.penalized.densities import Anchor
from softclock.penalized.fit import DRIFT_TO_WARN, SAME_AGES, Fit, fit
from softclock.penalized.intervals import FEWEST_REPLICATES, BootstrapIntervals, across_fits, bootstrap, resample
from softclock.penalized.problem import Estimator, Method, Problem, Settings


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    problems: tuple[Problem, ...]  # one for each tree; the first is the one reported
    bootstraps: tuple[Problem, ...] = ()
    anchor: Anchor | None = None


@dataclass(frozen=True, eq=False)
class Dating:
    job: Job
    fits: tuple[Fit, ...]  # one for each tree
    validation: CrossValidation | None
    intervals: BootstrapIntervals | None

    @property
    def fit(self) -> Fit:
        return self.fits[0]

    def scale_range(self) -> tuple[float, float] | None:
        """Where no age was given as fixed, the factors on all ages that the calibrations' ranges allow."""
        problem, anchor = self.fit.problem, self.job.anchor
        lower, upper = problem.lower.copy(), problem.upper.copy()
        if anchor:
            lower[anchor.node], upper[anchor.node] = anchor.lower, anchor.upper
        return self.fit.scale_range(lower, upper) if anchor or not problem.anchored else None

    def warnings(self) -> Iterator[str]:
        best, scales, root = self.fit, self.scale_range(), self.fit.problem.tree.root
        if scales and not self.job.anchor and scales[0] < 1 - SAME_AGES:
            yield (
                "No age is fixed, so the data do not set the time scale. The additive penalty prefers old trees, and "
                f"has pushed this one up to a maximum; the bounds also allow all its ages times {scales[0]:.3g}. "
                "Fix the age of one node to choose the scale yourself."
            )
        elif best.ages[root] == best.problem.upper[root] > best.problem.lower[root]:
            yield "The root is held at its maximum age, so that bound, and not the data, sets the oldest dates."
        if best.drift > DRIFT_TO_WARN:
            yield (
                f"The root is {best.drift:.2g} times as old as under a clock, perhaps only because the additive "
                "penalty prefers old trees. Compare the log penalty (--set penalty=log)."
            )
        if best.optima > 1:
            share = best.disagreement / best.ages[root]
            yield (
                f"{best.starts} starts reached {best.optima} optima, in which an age differs by up to {share:.1%} of "
                "the root's. This is the best of them. More smoothing, or the log penalty, usually leaves one."
            )
        if self.validation:
            yield from _doubts(self.validation, best.problem)
        if self.intervals and self.intervals.failures:
            failures = self.intervals.failures
            yield f"Intervals leave out {len(failures)} of the {self.intervals.source}; in the first, {failures[0]}."


def _doubts(validation: CrossValidation, problem: Problem) -> Iterator[str]:
    best, edge = validation.best, validation.edge
    limit = validation.clock if edge == "highest" else validation.nprs
    if edge and len(validation.trials) > 1 and not abs(limit.score - best.score) <= 5 * FLAT * best.score:
        yield (
            f"The best smoothing, {best.estimator.smoothing:g}, is the {edge} that was scored, so a better one may "
            "lie beyond it. --set grid=auto searches the whole range."
        )
    tip, share, rival = validation.without_worst_tip()
    if share > 0.5 and not 0.1 < rival.estimator.smoothing / best.estimator.smoothing < 10:
        yield (
            f"One tip, {problem.tree.names[tip]}, makes {share:.0%} of the score, and the others would choose "
            f"smoothing {rival.estimator.smoothing:g}. Check its sequence and its place in the tree."
        )
    if failed := [trial for trial in validation.trials if trial.failure]:
        values = ", ".join(f"{trial.estimator.smoothing:g}" for trial in failed)
        yield f"Smoothing {values} could not be scored; at the last, {failed[-1].failure}."


def date(job: Job, executor: Executor) -> Dating:
    settings, estimator, validation = job.settings, job.settings.estimator, None
    if settings.cross_validate:
        validation = cross_validate(job.problems[0], settings, executor)
        estimator = replace(estimator, smoothing=validation.best.estimator.smoothing)
    numbered = [(number if len(job.problems) > 1 else 0, tree) for number, tree in enumerate(job.problems, 1)]
    fits = tuple(executor.map(_fit_tree, numbered, replace(settings, estimator=estimator)))
    intervals, tips = None, set(job.problems[0].tree.names)
    if job.bootstraps:
        intervals = bootstrap(fits[0], job.bootstraps, executor)
    elif settings.resamples:
        intervals = resample(fits[0], settings.resamples, settings.seed, executor)
    elif len(fits) >= FEWEST_REPLICATES and all(set(problem.tree.names) == tips for problem in job.problems):
        intervals = across_fits(fits[0], fits)
    return Dating(job, fits, validation, intervals)


def _fit_tree(settings: Settings, numbered: tuple[int, Problem]) -> Fit:
    number, problem = numbered
    try:
        return fit(problem, settings.estimator, starts=settings.starts, seed=settings.seed)
    except AnalysisError as error:
        raise AnalysisError(f"in tree {number}, {error}" if number else str(error)) from None


def smoothing_path(dating: Dating, executor: Executor) -> list[Fit]:
    """Fits from little smoothing to much, the reported one among them; none unless the method is PL."""
    best = dating.fit
    if best.estimator.method != Method.PL:
        return []
    grid = default_grid(best, best.estimator.logarithmic)
    if dating.validation and len(dating.validation.trials) > 2:
        grid = [trial.estimator.smoothing for trial in dating.validation.trials]
    estimators = [replace(best.estimator, smoothing=value) for value in grid if value != best.estimator.smoothing]
    others = filter(None, executor.map(_fit_if_possible, estimators, best.problem))
    return sorted([best, *others], key=lambda fit: fit.estimator.smoothing)


def _fit_if_possible(problem: Problem, estimator: Estimator) -> Fit | None:
    try:
        return fit(problem, estimator, starts=1, widen=False)
    except AnalysisError:
        return None


def rate_summary(best: Fit) -> dict[str, np.ndarray]:
    """Table 1 of Sanderson (2002): over the measured branches, for each locus."""
    rates = np.where(np.isnan(best.problem.counts), np.nan, best.rates)
    mean, spread = np.nanmean(rates, axis=0), np.nanstd(rates, axis=0, ddof=1)
    least, most = np.nanmin(rates, axis=0), np.nanmax(rates, axis=0)
    return {"mean": mean, "sd": spread * (most > least), "minimum": least, "maximum": most, "ratio": most / least}
