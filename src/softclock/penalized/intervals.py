"""Intervals on ages, from replicates of the data that are each dated in the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.errors import AnalysisError
from softclock.parallel import Executor
from softclock.penalized.fit import Fit, fit
from softclock.penalized.phylogram import matching_nodes
from softclock.penalized.problem import Estimator, Problem

FEWEST_REPLICATES = 10  # with a clade, for it to get an interval


@dataclass(frozen=True, eq=False)
class BootstrapIntervals:
    source: str
    limits: Floats  # internal node x (lower, upper): 95%, equal tails; NaN where too few replicates have the clade
    support: Ints  # for each internal node, the replicates with its clade
    replicates: int
    failures: tuple[str, ...]  # of the replicates that could not be dated


def resample(best: Fit, replicates: int, seed: int, executor: Executor) -> BootstrapIntervals:
    """New counts are drawn about the observed ones, much as resampling the sites would give them.

    Drawn about the fit's expectations they would be smoothed twice, and the intervals could miss the estimate.
    """
    common = best.problem, best.estimator, seed
    return _summarise("parametric resamples", executor.map(_resampled_ages, range(replicates), *common))


def bootstrap(best: Fit, problems: Sequence[Problem], executor: Executor) -> BootstrapIntervals:
    """From trees of the same tips. A clade's interval comes from those that have it."""
    return _summarise("bootstrap trees", executor.map(_matched_ages, problems, best.problem, best.estimator))


def across_fits(best: Fit, fits: Sequence[Fit]) -> BootstrapIntervals:
    return _summarise("trees in the file", (_in_order_of(best.problem, other) for other in fits))


def _resampled_ages(problem: Problem, estimator: Estimator, seed: int, replicate: int) -> Floats | str:
    rng, means = np.random.default_rng([seed, replicate]), np.nan_to_num(problem.counts)
    if np.isfinite(problem.shape):
        size = problem.shape * problem.sites
        means = rng.gamma(size, means / size)
    # Short branches are raised as the data's were; the minimum also carries over the NaN of missing data.
    counts = np.maximum(rng.poisson(means), np.minimum(problem.counts, 1 / problem.n_loci))
    return _matched_ages(problem, estimator, replace(problem, counts=counts))


def _matched_ages(main: Problem, estimator: Estimator, problem: Problem) -> Floats | str:
    try:
        return _in_order_of(main, fit(problem, estimator, starts=2))
    except AnalysisError as error:
        return str(error)


def _in_order_of(main: Problem, other: Fit) -> Floats:
    nodes = matching_nodes(main.tree, other.problem.tree)[main.tree.root :]
    return np.where(nodes < 0, np.nan, other.ages[nodes])


def _summarise(source: str, outcomes: Iterable[Floats | str]) -> BootstrapIntervals:
    outcomes = list(outcomes)
    failures = tuple(outcome for outcome in outcomes if isinstance(outcome, str))
    ages = np.array([outcome for outcome in outcomes if not isinstance(outcome, str)])
    # Beyond one tail's worth, the missing replicates could be that whole tail.
    if len(failures) > 0.025 * len(outcomes):
        raise AnalysisError(
            f"{len(failures)} of {len(outcomes)} {source} cannot be dated, too many for 95% intervals. "
            f"In the first, {failures[0]}"
        )
    support = (~np.isnan(ages)).sum(axis=0)
    limits = np.full((len(support), 2), np.nan)
    ages.sort(axis=0)  # NaN goes last
    for count in np.unique(support[support >= FEWEST_REPLICATES]).tolist():
        limits[support == count] = np.quantile(ages[:count, support == count], [0.025, 0.975], axis=0).T
    return BootstrapIntervals(source, limits, support, len(outcomes), failures)
