"""One estimate of ages and rates: the best of several starts, checked before it is handed back."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from softclock.arrays import Floats
from softclock.errors import AnalysisError
from softclock.penalized.elimination import Factors
from softclock.penalized.newton import CONVERGED, RAN_AWAY, minimise
from softclock.penalized.objective import Terms, evaluate, saturated_misfit
from softclock.penalized.problem import CLOCK, Estimator, Method, Problem
from softclock.penalized.starts import starting_ages, starting_rates

TOLERANCE = 1e-6  # on the last step's relative change in any duration or rate
FEWEST_STARTS, USUAL_STARTS, MOST_STARTS = 2, 4, 24
STARTED_NODES = 400_000  # nodes x starts: trees too large for that get fewer starts
JITTER = 0.7  # on log branch lengths, for every start but the first
ROUGH = 0.3  # the rates' coefficient of variation
SAME_AGES = 1e-3  # as a share of the root's age
LEAP = 1e4  # a root this many times older than it started has run away
DRIFT_TO_STOP, DRIFT_TO_WARN = 10.0, 2.0  # the root's age over the clock's estimate of it


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    estimator: Estimator
    ages: Floats  # of every node
    counted_rates: Floats  # node x locus: substitutions per locus per time unit; on the root, its branches' mean
    excess: float  # the objective, less a constant
    starts: int = 1
    optima: int = 1  # the distinct ones that the starts reached
    disagreement: float = 0.0  # the greatest difference in an age between this optimum and another
    drift: float = 1.0  # the root's age over the clock's estimate, where the additive penalty may have inflated it

    @cached_property
    def objective(self) -> float:
        """Minus the penalized log likelihood; for NPRS, the roughness."""
        return self.excess + (0.0 if self.estimator.method == Method.NPRS else saturated_misfit(self.problem))

    @property
    def rates(self) -> Floats:
        """Node x locus: substitutions per site per time unit; NaN for the root."""
        rates = self.counted_rates / self.problem.sites
        rates[self.problem.tree.root] = np.nan
        return rates

    @property
    def mean_rates(self) -> Floats:
        """For each node, over the sites of all loci."""
        return np.asarray(np.average(self.rates, axis=1, weights=self.problem.sites))

    def scale_range(self, lower: Floats, upper: Floats) -> tuple[float, float]:
        """The factors by which all ages together could be multiplied within these bounds."""
        old = self.ages > 0
        return float((lower[old] / self.ages[old]).max()), float((upper[old] / self.ages[old]).min())


def fit(problem: Problem, estimator: Estimator, *, starts: int | None = None, seed: int = 1, widen: bool = True) -> Fit:
    """The estimate, or an AnalysisError that says why there is none."""
    best = search(problem, estimator, starts=starts, seed=seed, widen=widen)
    if problem.anchored or estimator.prefers_old_trees:
        return best
    least, most = best.scale_range(problem.lower, problem.upper)
    if most > least * (1 + SAME_AGES):
        root = best.ages[problem.tree.root]
        raise AnalysisError(
            f"the calibrations do not set the time scale: any root age from {least * root:.4g} to {most * root:.4g} "
            f"fits equally well ({estimator}). Fix the age of one node, by giving it the same minimum and maximum"
        )
    return best


def search(
    problem: Problem, estimator: Estimator, *, starts: int | None = None, seed: int = 1, widen: bool = True
) -> Fit:
    """The best optimum that the starts reach, whether or not the calibrations set its scale.

    With `widen`, more starts are tried if the first few disagree, fail, or reach a fit that may have rivals.
    """
    if estimator.method == Method.NPRS and estimator.logarithmic and (problem.counts == 0).any():
        raise AnalysisError("a branch without substitutions has no log rate under NPRS; use the additive penalty")
    terms = Terms.of(problem, estimator)
    spaces = Factors.of(terms), Factors.of(terms)
    root = problem.tree.root
    optima: list[tuple[float, Floats]] = []
    affordable = max(STARTED_NODES // problem.tree.n_nodes, FEWEST_STARTS)
    escape, tried, wanted = math.inf, 0, starts or min(USUAL_STARTS, affordable)
    while tried < wanted:
        point = _first_point(problem, terms, starting_ages(problem, JITTER if tried else 0.0, seed * 1000 + tried))
        status = minimise(terms, *spaces, point, TOLERANCE, LEAP * terms.ages(point)[root], False)
        tried += 1
        if status == RAN_AWAY:
            escape = min(escape, evaluate(terms, point))
        elif status == CONVERGED:
            optima = _with_optimum(terms, optima, point)
        risky = not starts and estimator.prefers_old_trees and any(_is_rough(terms, known) for _, known in optima)
        if widen and (risky or len(optima) > 1 or (not optima and escape == math.inf)):
            wanted = max(wanted, min(MOST_STARTS, affordable))
    value, point = min(optima, key=lambda optimum: optimum[0], default=(math.inf, point))
    if escape < value:
        raise _runaway(estimator, "grows without end")
    if not optima:
        cure = "more smoothing" if estimator.method == Method.PL else "penalized likelihood"
        raise AnalysisError(
            f"none of {tried} starts reached an optimum ({estimator}); try {cure}, or fix the root's age"
        )
    ages = terms.ages(point)
    drift = _drift(problem, estimator, ages[root])
    if drift > DRIFT_TO_STOP:
        raise _runaway(estimator, f"comes out {drift:.0f} times as old as under a clock")
    disagreement = max(_distance(terms, point, other) for _, other in optima) * ages[root]
    return Fit(problem, estimator, ages, terms.rates(point), value, tried, len(optima), disagreement, drift)


def _is_rough(terms: Terms, point: Floats) -> bool:
    """The additive penalty has been seen to leave several optima only where it lets rates vary widely."""
    rates = terms.rates(point)
    return bool((rates.std(axis=0) > ROUGH * rates.mean(axis=0)).any())


def _with_optimum(terms: Terms, optima: list[tuple[float, Floats]], point: Floats) -> list[tuple[float, Floats]]:
    """Of optima with practically the same ages, the better is kept."""
    alike = [_distance(terms, point, known) <= SAME_AGES for _, known in optima]
    best = min([*compress(optima, alike), (evaluate(terms, point), point)], key=lambda optimum: optimum[0])
    return [*(optimum for optimum, same in zip(optima, alike, strict=True) if not same), best]


def _first_point(problem: Problem, terms: Terms, ages: Floats) -> Floats:
    counts, durations = terms.counts[terms.row], problem.tree.durations(ages)
    rates = np.tile(starting_rates(counts, durations), (len(ages), 1))
    if terms.weak:
        np.divide(counts, durations[:, None], out=rates, where=counts > 0)
    return terms.point(ages, rates)


def _distance(terms: Terms, first: Floats, second: Floats) -> float:
    ages, others = terms.ages(first), terms.ages(second)
    return float(np.abs(ages / ages[terms.root] - others / (others if terms.scale_free else ages)[terms.root]).max())


def _drift(problem: Problem, estimator: Estimator, root_age: float) -> float:
    root = problem.tree.root
    if not estimator.prefers_old_trees or problem.fixed[root]:
        return 1.0
    clock = search(problem, CLOCK, starts=1, widen=False)
    stretch = 1.0 if problem.anchored else clock.scale_range(problem.lower, problem.upper)[1]
    return float(root_age / (stretch * clock.ages[root]))


def _runaway(estimator: Estimator, how: str) -> AnalysisError:
    cure = "fix the root's age or give it a realistic maximum"
    reason = "The dates hold too little signal"
    if estimator.prefers_old_trees:
        reason = "The additive penalty rewards old trees with slow rates"
        cure += ", or use the log penalty (--set penalty=log)"
    return AnalysisError(f"the root runs away: it {how} ({estimator}). {reason}; {cure}")
