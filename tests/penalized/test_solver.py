from dataclasses import replace

import numpy as np
import pytest
from penalized.problems import awkward, plain_objective, simulate
from scipy.optimize import minimize

from softclock.errors import AnalysisError
from softclock.penalized.cross_validation import cross_validate
from softclock.penalized.elimination import Factors, eliminate
from softclock.penalized.fit import fit
from softclock.penalized.objective import TRACE, Terms, evaluate
from softclock.penalized.problem import CLOCK, Estimator, Method, Settings

ESTIMATORS = [
    Estimator(Method.PL, False, 0.3),
    Estimator(Method.PL, True, 20.0),
    CLOCK,
    Estimator(Method.PL, False, 0.3, neighbours=True),
    Estimator(Method.PL, True, 20.0, neighbours=True),
    Estimator(Method.NPRS, True, neighbours=True),
    Estimator(Method.NPRS, False),
    Estimator(Method.NPRS, True),
    Estimator(Method.PL, False, 1e-4),
    Estimator(Method.PL, True, 1e-3),
]


def with_bounds(problem, node, lower, upper):
    changed = replace(problem, lower=problem.lower.copy(), upper=problem.upper.copy())
    changed.lower[node], changed.upper[node] = lower, upper
    return changed


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize("seed", range(12))
def test_no_nearby_point_beats_the_fit_on_the_plain_objective(estimator, seed):
    rng = np.random.default_rng(seed)
    problem = awkward(rng, 12)
    if estimator.method == Method.NPRS:
        problem = replace(problem, counts=np.maximum(problem.counts, 1))
    best, tree = fit(problem, estimator), problem.tree
    assert (problem.lower <= best.ages).all() and (best.ages <= problem.upper).all()
    assert plain_objective(problem, estimator, best.ages, best.counted_rates) == pytest.approx(best.objective, abs=1e-3)

    least = plain_objective(problem, estimator, best.ages, best.counted_rates)
    durations = tree.durations(best.ages)
    room = np.array([min(durations[[node, *tree.children[node]]]) for node in range(tree.n_nodes)])
    for _ in range(15):
        ages = (best.ages + 1e-2 * room * rng.normal(size=tree.n_nodes)).clip(problem.lower, problem.upper)
        shape = (1, problem.n_loci) if estimator == CLOCK else best.counted_rates.shape
        rates = best.counted_rates * rng.lognormal(0, 1e-2, shape)
        if estimator.method == Method.NPRS:
            rates = np.where(
                np.isnan(problem.counts), rates, problem.counts / tree.durations(ages).clip(1e-99)[:, None]
            )
        assert plain_objective(problem, estimator, ages, rates) > least - 1e-5


@pytest.mark.parametrize("estimator", ESTIMATORS[:5], ids=str)
def test_a_general_optimiser_finds_the_same_ages(estimator):
    problem, truth = simulate(np.random.default_rng(3), 5, rate=3)
    tree, free = problem.tree, slice(6, None)
    problem = with_bounds(problem, 6, 0, 0.8 * truth[6])

    def objective(values):
        ages = truth.copy()
        ages[free] = values[:3]
        if (np.delete(tree.durations(ages), tree.root) <= 0).any():
            return 1e9
        return plain_objective(problem, estimator, ages, np.resize(np.exp(values[3:]), (9, 1)))

    start = np.concatenate([0.7 * truth[free], np.ones(1 if estimator == CLOCK else 9)])
    bounds = [(0, problem.upper[6]), *[(None, None)] * (len(start) - 1)]
    reference = minimize(objective, start, method="SLSQP", bounds=bounds, options={"ftol": 1e-12, "maxiter": 500})
    best = fit(problem, estimator)
    assert best.objective == pytest.approx(reference.fun, abs=1e-5)
    assert best.ages[free] == pytest.approx(reference.x[:3], rel=1e-3)


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize("shape", [np.inf, 0.2])
def test_elimination_gives_the_decrement_of_finite_differences(logarithmic, shape):
    rng = np.random.default_rng(5)
    problem = replace(simulate(rng, 4, loci=2, polytomies=True)[0], shape=shape)
    estimator = Estimator(Method.PL, logarithmic, 50.0 if logarithmic else 2.0)
    best, terms = fit(problem, estimator), Terms.of(problem, estimator)
    point = terms.point(best.ages, best.counted_rates * rng.lognormal(0, 0.02, best.counted_rates.shape))
    free = np.ones(point.shape, dtype=bool)
    free[:, -1] = ~problem.fixed
    steps = [1e-3 * (np.arange(point.size) == index).reshape(point.shape) for index in np.flatnonzero(free)]

    def slopes(at):
        return np.array([(evaluate(terms, at + step) - evaluate(terms, at - step)) / 2e-3 for step in steps])

    hessian = np.array([(slopes(point + step) - slopes(point - step)) / 2e-3 for step in steps])
    work = Factors.of(terms)
    work.held[:] = problem.fixed
    expected = slopes(point) @ np.linalg.solve(hessian, slopes(point))
    assert eliminate(terms, work, point, 0.0, True) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_smoothing_runs_from_nprs_to_the_clock(logarithmic):
    problem, _ = simulate(np.random.default_rng(1), 40)
    for smoothing, limit in ((1e-6, Estimator(Method.NPRS, logarithmic)), (1e14, CLOCK)):
        ages = fit(problem, Estimator(Method.PL, logarithmic, smoothing)).ages
        assert ages == pytest.approx(fit(problem, limit).ages, rel=1e-3)


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_every_smoothing_value_has_an_optimum_and_the_ends_are_the_limits(logarithmic, seed):
    rng = np.random.default_rng(seed)
    problem = awkward(rng, int(rng.choice([4, 15, 60])))
    ages = {power: fit(problem, Estimator(Method.PL, logarithmic, 10.0**power)).ages for power in range(-30, 31, 2)}
    # NPRS refuses to take the log of the trace that stands for a count of 0.
    nprs = fit(replace(problem, counts=np.maximum(problem.counts, TRACE)), Estimator(Method.NPRS, logarithmic)).ages
    for power in range(16, 31, 2):
        assert ages[-power] == pytest.approx(nprs, abs=1e-4)
        assert ages[power] == pytest.approx(fit(problem, CLOCK).ages, abs=1e-4)


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_points_with_and_without_residuals_reach_the_same_optimum(logarithmic, seed, monkeypatch):
    problem, estimator, fits = awkward(np.random.default_rng(seed), 12), Estimator(Method.PL, logarithmic, 0.5), []
    for threshold in (0, np.inf):
        monkeypatch.setattr("softclock.penalized.objective.WEAK", threshold)
        assert Terms.of(problem, estimator).weak == bool(threshold)
        fits.append(fit(problem, estimator))
    assert fits[0].ages == pytest.approx(fits[1].ages, abs=1e-5)
    assert fits[0].objective == pytest.approx(fits[1].objective, abs=1e-7)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_tiny_smoothing_is_cross_validated_as_nprs_is(logarithmic, executor):
    problem, _ = simulate(np.random.default_rng(9), 15)
    settings = Settings(Estimator(logarithmic=logarithmic), grid=(1e-30, 1e-20, 1e-12), refine=False)
    validation = cross_validate(problem, settings, executor)
    assert [trial.score for trial in validation.trials] == pytest.approx([validation.nprs.score] * 3, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_time_unit_matters_only_through_the_additive_smoothing(unit):
    problem, _ = simulate(np.random.default_rng(2), 30, dated=True)
    scaled = replace(problem, lower=problem.lower * unit, upper=problem.upper * unit)
    for logarithmic, smoothing in ((False, unit**2), (True, 1.0)):
        ages = fit(scaled, Estimator(Method.PL, logarithmic, smoothing)).ages
        assert ages / unit == pytest.approx(fit(problem, Estimator(Method.PL, logarithmic, 1.0)).ages, rel=1e-6)


def test_dated_tips_alone_recover_a_clock():
    problem, truth = simulate(np.random.default_rng(4), 60, rate=1e4, spread=0, dated=True)
    best = fit(with_bounds(problem, problem.tree.root, 0, np.inf), CLOCK)
    assert best.ages == pytest.approx(truth, abs=0.5)  # a count of 1e6 has an error of 0.1%


def test_a_deep_ladder_converges():
    problem, truth = simulate(np.random.default_rng(6), 3000, rate=500, spread=0, ladder=True)
    assert fit(problem, Estimator(smoothing=100)).ages == pytest.approx(truth, abs=1)


def test_a_root_that_runs_away_is_refused():
    problem, truth = simulate(np.random.default_rng(7), 80, rate=20)
    shallow = problem.tree.root + int(np.argsort(truth[problem.tree.root :])[3])
    problem = with_bounds(with_bounds(problem, problem.tree.root, 0, np.inf), shallow, truth[shallow], truth[shallow])
    for calibrated in (problem, with_bounds(problem, shallow, 0.9 * truth[shallow], truth[shallow])):
        with pytest.raises(AnalysisError, match=r"runs away.*maximum, or use the log penalty"):
            fit(calibrated, Estimator(smoothing=0.1))
    assert 30 < fit(problem, Estimator(Method.PL, True, 10)).ages[problem.tree.root] < 300


def test_ranges_set_the_scale_only_where_they_conflict():
    problem, truth = simulate(np.random.default_rng(8), 10, spread=0)
    root = problem.tree.root
    loose = with_bounds(problem, root, 80, 120)
    for estimator in (CLOCK, Estimator(Method.PL, True, 10), Estimator(Method.NPRS, True)):
        with pytest.raises(AnalysisError, match="any root age from 80 to 120"):
            fit(loose, estimator)
    assert fit(loose, Estimator()).ages[root] == 120
    tight = fit(with_bounds(loose, root + 1, 0, 0.6 * truth[root + 1]), CLOCK)
    assert tight.ages[[root, root + 1]].tolist() == [80, 0.6 * truth[root + 1]]
