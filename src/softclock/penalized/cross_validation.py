"""Choosing the smoothing value: leave out each terminal branch in turn, refit, and predict it (Sanderson 2002)."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.errors import AnalysisError
from softclock.parallel import Executor
from softclock.penalized.elimination import Factors
from softclock.penalized.fit import LEAP, Fit, search
from softclock.penalized.newton import CONVERGED, minimise
from softclock.penalized.objective import Terms
from softclock.penalized.problem import CLOCK, Estimator, Method, Problem, Settings

TOLERANCE = 1e-3  # the last step is taken too, which leaves an error of about its square
WORK = 2000 * 4000  # tips left out x nodes, for one locus; beyond it a subset of the tips is used
FEWEST_TIPS = 50
TASK = 200_000  # tips left out x nodes in one task: a fraction of a second
FLAT = 1e-3  # a relative change in the score that is not worth another decade
MOST_EXTRA_DECADES = 8


@dataclass(frozen=True, eq=False)
class Trial:
    """One estimator's cross-validation."""

    estimator: Estimator
    fit: Fit | None  # to all the data
    terms: Floats  # each tip's chi-square
    squared_error: float = math.nan
    failure: str = ""

    @property
    def score(self) -> float:
        """NaN if any fit failed."""
        return float(self.terms.sum())


@dataclass(frozen=True, eq=False)
class CrossValidation:
    tips: Ints  # those left out
    subset: bool
    trials: tuple[Trial, ...]  # by increasing smoothing
    clock: Trial
    nprs: Trial

    @property
    def best(self) -> Trial:
        return _best(self.trials)

    @property
    def edge(self) -> str:
        """`lowest` or `highest` if the best value is that of those that could be scored."""
        scored = [trial for trial in self.trials if not trial.failure]
        return "highest" if self.best is scored[-1] else "lowest" if self.best is scored[0] else ""

    def without_worst_tip(self) -> tuple[int, float, Trial]:
        """The tip with the largest term at the best value, its share of that score, and the best trial without it."""
        worst = int(self.best.terms.argmax())
        scored = [trial for trial in reversed(self.trials) if not trial.failure]
        share = float(self.best.terms[worst] / (self.best.score or 1))
        return int(self.tips[worst]), share, min(scored, key=lambda trial: trial.score - trial.terms[worst])


def cross_validate(problem: Problem, settings: Settings, executor: Executor) -> CrossValidation:
    """Without a grid, one is laid from nearly NPRS to nearly the clock, and extended while its end is best."""
    candidates, grid, seed = testable_tips(problem), settings.grid, settings.seed
    if not len(candidates):
        raise AnalysisError("no tip can be left out for cross-validation; give a smoothing value (--set smoothing=1)")
    most_tips = settings.most_tips or max(int(WORK / problem.tree.n_nodes / problem.n_loci**2), FEWEST_TIPS)
    tips = np.sort(np.random.default_rng(seed).permutation(candidates)[:most_tips])
    if len(tips) * problem.tree.n_nodes > TASK:
        logging.getLogger("softclock").info("Cross-validating: %s refits for each smoothing value.", f"{len(tips):,}")
    trials: dict[float, Trial] = {}
    form = replace(settings.estimator, method=Method.PL)

    def attempt(values: Sequence[float]) -> list[float]:
        new = [replace(form, smoothing=value) for value in dict.fromkeys(values) if value not in trials]
        trials.update((trial.estimator.smoothing, trial) for trial in score(problem, new, tips, executor, seed))
        return sorted(trials)

    clock, nprs = score(problem, [CLOCK, replace(form, method=Method.NPRS)], tips, executor, seed)
    values = attempt(grid or default_grid(clock.fit or search(problem, CLOCK), form.logarithmic))
    for _ in range(0 if grid else MOST_EXTRA_DECADES):
        best = _best(list(trials.values()))
        end, neighbour, factor = (0, 1, 0.1) if best.estimator.smoothing == values[0] else (-1, -2, 10.0)
        if best is not trials[values[end]] or trials[values[neighbour]].score <= best.score * (1 + FLAT):
            break
        values = attempt([float(f"{values[end] * factor:.6g}")])
    for _ in range(2 if settings.refine else 0):
        place = values.index(_best(list(trials.values())).estimator.smoothing)
        if 0 < place < len(values) - 1:
            values = attempt([float(f"{math.sqrt(values[place] * values[place + side]):.3g}") for side in (-1, 1)])
    result = CrossValidation(tips, len(tips) < len(candidates), tuple(trials[value] for value in values), clock, nprs)
    _best(result.trials)
    return result


def default_grid(fit: Fit, logarithmic: bool) -> list[float]:
    """What matters is smoothing x rate^2, the cost of a given relative change of rate."""
    unit = 0 if logarithmic else -round(math.log10(np.mean(fit.counted_rates[fit.problem.tree.root] ** 2)))
    return [float(f"1e{unit + power}") for power in range(-2, 6)]


def _best(trials: Sequence[Trial]) -> Trial:
    scored = [trial for trial in trials if not trial.failure]
    if not scored:
        smoothest = max(trials, key=lambda trial: trial.estimator.smoothing)
        raise AnalysisError(f"no smoothing value could be cross-validated; at the highest, {smoothest.failure}")
    return min(scored, key=lambda trial: (trial.score, -trial.estimator.smoothing))


def testable_tips(problem: Problem) -> Ints:
    """Those of known age and measured length, but not one whose date alone sets the time scale."""
    n_tips = problem.tree.n_tips
    usable = problem.fixed[:n_tips] & ~np.isnan(problem.counts[:n_tips]).all(axis=1) & (n_tips > 2)
    usable[list(problem.unscored)] = False
    if not problem.fixed[n_tips:].any():
        ages, first, repeats = np.unique(problem.lower[:n_tips], return_index=True, return_counts=True)
        if len(ages) == 2:
            usable[first[repeats == 1]] = False
    return np.flatnonzero(usable)


def score(problem: Problem, estimators: Sequence[Estimator], tips: Ints, executor: Executor, seed: int) -> list[Trial]:
    fits = list(executor.map(_fit_all_data, estimators, problem, seed))
    size = max(TASK // (problem.tree.n_nodes * problem.n_loci**2), 4)
    batches = [tips[start : start + size] for start in range(0, len(tips), size)]
    tasks = [
        (fit.estimator, fit.ages, fit.counted_rates, batch) for fit in fits if isinstance(fit, Fit) for batch in batches
    ]
    predictions = executor.map(_predict, tasks, problem)
    trials = []
    for estimator, fit in zip(estimators, fits, strict=True):
        if isinstance(fit, str):
            trials.append(Trial(estimator, None, np.full(len(tips), np.nan), failure=fit))
        else:
            trials.append(_trial(fit, tips, np.concatenate([next(predictions) for _ in batches])))
    return trials


def _fit_all_data(problem: Problem, seed: int, estimator: Estimator) -> Fit | str:
    try:
        return search(problem, estimator, seed=seed, widen=False)
    except AnalysisError as error:
        return str(error)


def _trial(fit: Fit, tips: Ints, expected: Floats) -> Trial:
    problem = fit.problem
    squares = np.nan_to_num((problem.counts[tips] - expected) ** 2)
    variance = expected + expected**2 / (problem.sites * problem.shape)
    # As in r8s, a prediction of no substitutions at all, which has no variance, adds nothing.
    terms = np.divide(squares, variance, out=np.zeros_like(squares), where=expected > 1e-3).sum(axis=1)
    if (failed := np.isnan(expected).any(axis=1)).any():
        failure = f"there is no optimum without {problem.tree.names[tips[failed][0]]}"
        return Trial(fit.estimator, fit, np.where(failed, np.nan, terms), failure=failure)
    return Trial(fit.estimator, fit, terms, float(squares.sum()))


def _predict(problem: Problem, task: tuple[Estimator, Floats, Floats, Ints]) -> Floats:
    """Tip x locus: the counts expected from fits without them; NaN from the first such fit that fails."""
    estimator, ages, rates, tips = task
    tree, terms = problem.tree, Terms.of(problem, estimator)
    spaces = Factors.of(terms), Factors.of(terms)
    start = terms.point(ages, rates)
    expected = np.full((len(tips), problem.n_loci), np.nan)
    for row, tip in enumerate(tips.tolist()):
        parent, point = int(tree.parent[tip]), start.copy()
        reduced, guide = _without(problem, terms, tip)
        if minimise(reduced, *spaces, point, TOLERANCE, LEAP * ages[tree.root], True) != CONVERGED:
            break
        expected[row] = terms.rates(point, guide) * (terms.ages(point, parent) - terms.ages(point, tip))
    return expected


def _without(problem: Problem, terms: Terms, tip: int) -> tuple[Terms, int]:
    """The terms without a tip's branch, and the node whose rate predicts it."""
    parent = guide = int(problem.tree.parent[tip])
    counts = terms.counts.copy()
    counts[tip] = 0
    terms = terms._replace(counts=counts)
    mean = terms.parent[tip]
    in_variance = mean == terms.root or terms.hub[mean]
    if not in_variance and terms.lower[tip] == 0:
        return terms, guide
    children, row = problem.tree.children[parent], terms.row[parent]
    sisters = [child for child in children if child != tip]
    # With no count to keep them apart, the parent may come right down to the tip.
    lower, floor = terms.lower.copy(), terms.floor.copy()
    lower[row] = max(lower[row], lower[tip])
    floor[row] = np.maximum(lower, floor)[terms.row[sisters]].max()
    stiffness = terms.stiffness.copy()
    if in_variance:
        others = [*terms.row[sisters], *([mean] if terms.hub[mean] else [])]
        stiffness[others] *= (len(others) + 1) / len(others)
    if parent == terms.root:
        guide = sisters[min(children.index(tip), len(sisters) - 1)]
    return terms._replace(lower=lower, floor=floor, stiffness=stiffness), guide
