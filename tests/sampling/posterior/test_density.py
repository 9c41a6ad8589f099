"""The compiled log posterior against the formulas."""

from dataclasses import replace

import numpy as np
import pytest
import reference_posterior as reference
from small_models import NAMES, SIX, draw_ages, draw_position, model_of, with_made_up_fits, with_sigma2_prior

from softclock.likelihood.approximation import Quadratic
from softclock.model.loci import BranchFit
from softclock.model.priors import Beta, Gamma
from softclock.model.specification import Transform
from softclock.model.time_priors import AgeRatios, BirthDeath, EstimatedBirthDeath, Flat, SerialBirthDeath
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.target import Target

FOSSILS = {7: ("B", 0.8, 1.2, 0.05, 0.1), 9: ("L", 0.2, 0.1, 0.5), 10: ("B", 0.3, 0.7)}
PROCESSES = [(1, 1, 0), (1, 1, 0.1), (2, 1, 0.3), (1, 3, 0.5), (2, 1, 0), (0.5, 2, 0)]


def time_prior(model, ages):
    state = Target(model).state([])
    return evaluate_at(state, model.parameters.join({"ages": ages[6:]})) - state.over_loci["term"].sum()


def random_ages(rng):
    return draw_ages(model_of(), rng)


@pytest.mark.parametrize(("multiplicative", "expected"), [(False, 5.421681), (True, 3.403395)])
def test_mcmctrees_value_of_the_time_prior(multiplicative, expected):
    model = model_of(SIX, FOSSILS, time_prior=BirthDeath(2, 1, 0.3, multiplicative=multiplicative))
    assert time_prior(model, [0] * 6 + [1, 0.6, 0.25, 0.5, 0.3]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_time_prior(process, multiplicative):
    model, rng = model_of(SIX, FOSSILS, time_prior=BirthDeath(*process, multiplicative)), np.random.default_rng(1)
    for ages in (random_ages(rng) for _ in range(20)):
        assert time_prior(model, ages) == pytest.approx(reference.log_time_prior(model, ages))


@pytest.mark.parametrize("braces", [(), ((8, 10),)])
@pytest.mark.parametrize(
    ("process", "dated"),
    [
        (SerialBirthDeath(2, 1, 0, psi=1.8), True),
        (SerialBirthDeath(1, 2, 0.4, psi=0.3), True),
        (SerialBirthDeath(2, 1, 0.2), True),
        (SerialBirthDeath(2, 1, 0.2, psi=1), False),
        (BirthDeath(2, 1, 0.2, multiplicative=True), False),
        (Flat(), True),
    ],
    ids=str,
)
def test_time_priors_with_dated_tips_and_braces(process, dated, braces):
    rng = np.random.default_rng(2)
    for ages in (random_ages(rng) for _ in range(20)):
        ages[[8, 10]] = ages[[8, 10]].min() if braces else ages[[8, 10]]
        ages[:6] = ages[model_of().tree.parent[:6]] * rng.random(6) * dated
        model = model_of(SIX, FOSSILS, time_prior=process, tip_ages=ages[:6] if dated else None, braces=braces)
        assert time_prior(model, ages) == pytest.approx(reference.log_time_prior(model, ages))


def test_time_prior_stays_finite_for_ages_in_millions_of_years():
    model = model_of(SIX, {7: ("B", 900, 1100), 10: ("B", 300, 700)}, time_prior=BirthDeath(2, 1, 0.3))
    # Far from the present the kernel is exp(-t) / 0.36, so one age above a knot is exponential.
    ages = np.array([0] * 6 + [1000, 600, 250, 500, 300.0])
    later = ages + np.eye(11)[7]
    assert time_prior(model, ages) - time_prior(model, later) == pytest.approx(1)


def log_prior(model, position):
    """In the coordinates of a position."""
    target, exp, tree = Target(model), model.parameters.split(np.exp(position)), model.tree
    ages, process, total = target.ages(position), model.time_prior, 0.0
    sampled = [exp[row.name][0] for row in process.parameters]
    if isinstance(process, AgeRatios):
        total += reference.log_ratio_prior(model, ages, *sampled)
    else:
        total += reference.log_time_prior(model, ages, process=sampled and reference.fixed_rates(process, *sampled))
    total += reference.log_prior_over_loci(model.rate_prior, exp["mu"], exp.get("mu_bar"))
    total += sum(reference.log_hyperprior(row, exp[row.name][0], ages[tree.root]) for row in model.hyperparameters)
    effects = np.zeros(tree.n_nodes)
    for row, name, clock in zip(model.lineage_variances, ("inherited", "lineages"), NAMES[2:0:-1], strict=False):
        before, effects = effects, np.insert(np.log(exp.get(name, exp["lineages"])), tree.root, 0)
        total += reference.log_clock(model, ages, effects - before, exp[row.name][0], clock)
    if prior := model.clock.sigma2_prior:
        unit = ages[tree.root] if prior.relative else 1
        total += reference.log_prior_over_loci(prior, unit * exp["sigma2"], unit * exp.get("sigma2_bar", 1))
        loci = zip(target.log_rates(position) - effects, exp["sigma2"], strict=True)
        total += sum(reference.log_clock(model, ages, *locus) for locus in loci)
    return total


def assert_prior_up_to_a_constant(model):
    state, rng, gaps = Target(model).state([]), np.random.default_rng(3), []
    for position in (draw_position(model, rng) for _ in range(5)):
        gaps.append(evaluate_at(state, position) - log_prior(model, position))
        write_position(state, False, again := 0 * position)
        assert np.array_equal(again, position)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize("iid", [False, True])
@pytest.mark.parametrize("subsets", [[None], [None, [0, 2, 3], [0, 1, 2]]], ids=["one locus", "three loci"])
@pytest.mark.parametrize("clock", NAMES)
def test_whole_prior(clock, subsets, iid):
    assert_prior_up_to_a_constant(model_of(subsets=subsets, clock=clock, iid=iid))


@pytest.mark.parametrize("iid", [False, True])
def test_priors_that_are_relative_to_the_roots_age(iid):
    process, tips = EstimatedBirthDeath(multiplicative=True), np.array([0.1, 0, 0.2, 0.05, 0.15, 0])
    model = model_of(subsets=[None] * 2, clock=3, iid=iid, time_prior=process, tip_ages=tips)
    assert_prior_up_to_a_constant(with_sigma2_prior(model, relative=True))


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("rates", [(0, Gamma(2, 1)), (0.3, Gamma(2, 1)), (1, Gamma(2, 3))], ids=str)
def test_estimated_birth_and_death_rates(rates, multiplicative):
    process = EstimatedBirthDeath(rates[0], multiplicative, rates[1], Beta(2, 3))
    assert_prior_up_to_a_constant(model_of(SIX, FOSSILS, clock="mixed", time_prior=process))


@pytest.mark.parametrize("tip_ages", [None, np.array([0.1, 0, 0.2, 0.05, 0.15, 0])], ids=["living", "dated"])
def test_the_prior_on_ratios(tip_ages):
    assert_prior_up_to_a_constant(model_of(SIX, FOSSILS, clock="mixed", time_prior=AgeRatios(), tip_ages=tip_ages))


def test_the_density_of_ages_given_the_root_and_the_number_of_tips():
    """BEAST 2's value, for birth 0.3, death 0.1 and a sampled fraction of 0.5."""
    model = model_of("(((a,b),c),(d,e));", time_prior=EstimatedBirthDeath(0.5, multiplicative=True))
    position = model.parameters.join({"ages": [10, 6, 3, 1.5], "diversification": np.log(0.2), "turnover": np.log(0.5)})
    state = Target(model).state([])
    others = evaluate_at(state, position) - state.over_loci["term"].sum() - state.hyperparameters["term"].sum()
    assert others - model.calibrations[5].log_density(10) == pytest.approx(-6.465384821)


@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_the_kernels_median_and_masses(process):
    process, ages = BirthDeath(*process), np.array([0.4, 1.1, 3])
    masses = np.array([reference.kernel(process, age)[0] for age in (0.3, *ages)])
    assert reference.kernel(process, process.median(3.0))[0] == pytest.approx(masses[-1] / 2)
    assert np.exp(process.log_masses(np.full(3, 0.3), ages)) == pytest.approx(masses[1:] - masses[0])


@pytest.mark.parametrize("n_states", [4, 20])
@pytest.mark.parametrize("transform", Transform)
def test_approximate_likelihood(transform, n_states):
    rng = np.random.default_rng(4)
    model = with_made_up_fits(model_of(subsets=[None, [0, 2, 3, 5]], clock=2), rng, 100)
    target, fits = Target(model), [locus.fit for locus in model.loci]
    quadratics = [Quadratic.of(fit, transform, n_states) for fit in fits]
    state, position = target.state(quadratics), draw_position(model, rng)
    evaluate_at(state, position)
    points = target.coordinates(position)
    expected = [
        reference.approximate_log_likelihood(fit, transform, n_states, at) for fit, at in zip(fits, points, strict=True)
    ]
    assert state.loci["quadratic"] == pytest.approx(expected, rel=1e-6)


def test_a_hessian_that_curves_upwards_is_flattened_there_only():
    fit = BranchFit(np.full(3, 0.1), np.zeros(3), -np.array([[1, 1.1, 0], [1.1, 1, 0], [0, 0, 1]]))
    repaired = Quadratic.of(fit, Transform.NONE, 4)
    assert repaired.positive_curvature == pytest.approx(0.1, abs=1e-6)
    assert np.linalg.eigvalsh(repaired.curvature.matrix) == pytest.approx([-2.1, -1, 0], abs=1e-6)
    sound = replace(fit, hessian=-np.ones((3, 3)))
    assert Quadratic.of(sound, Transform.NONE, 4).positive_curvature == 0


def test_a_branch_shorter_than_any_float_has_a_density():
    rng = np.random.default_rng(5)
    model = with_made_up_fits(model_of(clock="gamma"), rng, 100)
    target, position = Target(model), draw_position(model, rng)
    state = target.state([Quadratic.of(model.loci[0].fit, Transform.SQRT, 4)])
    target.part(position, "rates")[:] = -1000
    assert np.isfinite(evaluate_at(state, position) + state.loci["quadratic"][0])
    assert state.coordinates["log_value"] == pytest.approx(-1000, abs=10)
