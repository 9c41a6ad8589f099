from dataclasses import replace

import numpy as np
import pytest
from penalized.problems import awkward, simulate
from scipy import stats
from scipy.optimize import minimize

from softclock.parallel import Executor
from softclock.penalized import cross_validation
from softclock.penalized.cross_validation import cross_validate, score
from softclock.penalized.fit import fit
from softclock.penalized.intervals import resample
from softclock.penalized.problem import CLOCK, Estimator, Method, Settings


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("estimator", [Estimator(smoothing=0.01), Estimator(Method.PL, True, 10), CLOCK], ids=str)
def test_terms_are_those_of_fits_from_scratch(seed, estimator, executor):
    problem = awkward(np.random.default_rng(seed), 10)
    problem = replace(problem, counts=np.maximum(problem.counts, 1))
    tree = problem.tree
    tips = np.flatnonzero(tree.parent[: tree.n_tips] != tree.root)
    expected = []
    for tip in tips:
        counts = problem.counts.copy()
        counts[tip] = np.nan
        without = fit(replace(problem, counts=counts), estimator)
        mean = without.counted_rates[tree.parent[tip]] * tree.durations(without.ages)[tip]
        variance = np.where(mean > 1e-3, mean + mean**2 / problem.shape / 1000, np.inf)
        expected.append(np.nansum((problem.counts[tip] - mean) ** 2 / variance))
    assert score(problem, [estimator], tips, executor, 1)[0].terms == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_tip_that_is_left_out_leaves_its_neighbours_variance(seed, executor):
    problem, _ = simulate(np.random.default_rng(seed), 5, rate=3)
    estimator, tree = Estimator(Method.PL, True, 20.0, neighbours=True), problem.tree
    tip, best = int(np.argmax(tree.parent[:5] != tree.root)), fit(problem, estimator)
    kept = [node for node in tree.upward if node != tip]

    def objective(values):
        levels, durations = values[:9], tree.durations(np.concatenate([best.ages[:6], 100 * values[9:]]))
        if (durations[kept] <= 0).any():
            return 1e9
        groups = ([other for other in (node, *tree.children[node]) if other in kept] for node in tree.internal)
        misfit = -stats.poisson.logpmf(problem.counts[kept, 0], (np.exp(levels) * durations)[kept]).sum()
        return misfit + 20 * sum(levels[group].var() for group in groups)

    start = np.concatenate([np.log(best.counted_rates[:, 0]), best.ages[6:] / 100])
    found, parent = minimize(objective, start, method="SLSQP", options={"ftol": 1e-12}).x, tree.parent[tip]
    mean = np.exp(found[parent]) * 100 * found[parent + 3]
    term = score(problem, [estimator], np.array([tip]), executor, 1)[0].terms[0]
    assert term == pytest.approx((problem.counts[tip, 0] - mean) ** 2 / mean, rel=5e-3, abs=1e-3)


def test_clocklike_data_score_best_toward_the_clock(executor):
    """Figure 1 of Sanderson (2002): 15 tips, and 50 substitutions from root to tip. The mean of 20 such trees."""
    problems = [simulate(np.random.default_rng(seed), 15, rate=0.5, spread=0)[0] for seed in range(20)]
    runs = [
        cross_validate(problem, Settings(Estimator(), grid=(0.1, 1, 10, 100, 1e3, 1e4, 1e5), refine=False), executor)
        for problem in problems
    ]
    scores = np.mean([[trial.score for trial in run.trials] for run in runs], axis=0)
    assert (np.diff(scores) < 0).all()
    assert scores[-1] == pytest.approx(np.mean([run.clock.score for run in runs]), rel=0.01)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_autocorrelated_rates_have_an_inner_minimum(logarithmic, executor):
    problem, truth = simulate(np.random.default_rng(0), 150, rate=1, spread=0.15)
    run = cross_validate(problem, Settings(Estimator(logarithmic=logarithmic)), executor)
    assert not run.edge
    assert run.best.score < min(run.clock.score, run.nprs.score)
    errors = [np.abs(trial.fit.ages - truth).mean() for trial in (run.best, run.clock)]
    assert errors[0] < errors[1]


def test_a_subset_is_seeded_and_threads_change_nothing(executor, monkeypatch):
    problem, _ = simulate(np.random.default_rng(1), 120)
    monkeypatch.setattr(cross_validation, "WORK", 1)
    monkeypatch.setattr(cross_validation, "TASK", 1)
    alone = cross_validate(problem, Settings(Estimator()), executor)
    with Executor(3) as threads:
        together = cross_validate(problem, Settings(Estimator()), threads)
    assert alone.subset and len(alone.tips) == cross_validation.FEWEST_TIPS
    assert [trial.score for trial in alone.trials] == [trial.score for trial in together.trials]
    assert (
        alone.tips.tolist() != cross_validate(problem, Settings(Estimator(), grid=(1,), seed=2), executor).tips.tolist()
    )


def test_resampled_intervals_cover_a_clock_s_true_ages(executor):
    covered = []
    for seed in range(25):
        problem, truth = simulate(np.random.default_rng(seed), 5, rate=30, spread=0)
        lower, upper = resample(fit(problem, CLOCK), 80, seed, executor).limits[1:].T
        covered.extend((lower < truth[6:]) & (truth[6:] < upper))
    # 80 replicates' limits hold 93% on average, and the 25 independent trees give that an error of at most 5%.
    assert 0.83 < np.mean(covered) < 1
