"""The scenarios of dos Reis & Yang (2013, section 3): three species, true ages 2 and 1, infinitely many sites."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from reporting import made_up

from softclock.formats.newick import parse_newick
from softclock.model.calibrations import Calibration
from softclock.model.specification import Likelihood
from softclock.reporting.conflicts import (
    CONFLICT,
    CONTRADICTED,
    STRAINED,
    TRUNCATED,
    CalibrationReview,
    review_calibrations,
)
from softclock.reporting.plots import plot_calibration
from softclock.runs.width_fit import fit_widths
from softclock.sampling.draws import Draws


def uniform(lower, upper):
    return Calibration.of("B", lower, upper, 1e-300, 1e-300)


def gamma(shape, rate):
    return Calibration.of("G", shape, rate)


def flags(root, inner, likelihood=Likelihood.EXACT):
    rng = np.random.default_rng(1)
    ages = np.linspace(0.5, 4, 100_000)
    density = np.exp(-2 / ages + root.log_density(ages) + inner.log_density(ages / 2))
    posterior = rng.choice(ages, 4000, p=density / density.sum())[:, None] * [1, 0.5]
    prior = np.column_stack([calibration.quantile(rng.random(8000)) for calibration in (root, inner)])
    prior, posterior = (Draws(("t_n4", "t_n5"), x[x[:, 0] > x[:, 1]][None]) for x in (prior, posterior))
    base = made_up.analysis()
    model = replace(
        base.model, tree=parse_newick("((a,b),c);").tree, calibrations={3: root, 4: inner}, likelihood=likelihood
    )
    reviews = review_calibrations(replace(base, model=model), posterior if likelihood else prior, prior)
    return [set(review.flags) for review in reviews]


@pytest.mark.parametrize("pair", [(uniform(1.8, 2.2), uniform(0.9, 1.1)), (gamma(200, 100), gamma(200, 200))])
def test_good_calibrations_pass(pair):
    assert flags(*pair) == [set(), set()]


@pytest.mark.parametrize(
    "pair",
    [
        (uniform(1.6, 2.0), uniform(0.9, 1.1)),
        (uniform(1.99, 2.41), uniform(0.81, 1.01)),
        (gamma(230, 100), gamma(170, 200)),
    ],
)
def test_the_papers_conflicts_are_flagged(pair):
    assert all(CONFLICT in found for found in flags(*pair))


@pytest.mark.parametrize("bounds", [Calibration.of("B", 0.2, 0.9), uniform(0.2, 0.99)])
def test_a_bound_that_the_data_overrule_or_would(bounds):
    root, inner = flags(gamma(20000, 10000), bounds)
    assert CONTRADICTED in inner
    assert CONTRADICTED not in root


def test_a_bound_that_the_data_only_press_against():
    assert flags(gamma(100, 50), Calibration.of("B", 0.5, 0.9))[1] & {STRAINED, CONTRADICTED} == {STRAINED}


@pytest.mark.parametrize("likelihood", [Likelihood.EXACT, Likelihood.NONE])
def test_a_calibration_that_its_ancestor_cuts_off(likelihood):
    assert flags(uniform(1.8, 2.2), uniform(0.5, 4), likelihood) == [set(), {TRUNCATED}]


def pair_flags(posterior, prior):
    """Of a root within 1.2 to 1.6 and its child within 0.6 to 0.8."""
    calibrations = {3: Calibration.of("B", 1.2, 1.6), 4: Calibration.of("B", 0.6, 0.8)}
    base = made_up.analysis()
    model = replace(base.model, tree=parse_newick("((a,b),c);").tree, calibrations=calibrations)
    samples = (Draws(("t_n4", "t_n5"), ages[None]) for ages in (posterior, prior))
    return [set(review.flags) for review in review_calibrations(replace(base, model=model), *samples)]


def test_ages_squeezed_too_tightly_to_correlate_still_conflict():
    rng = np.random.default_rng(1)
    posterior = rng.normal([1.605, 0.598], [0.025, 0.012], (4000, 2))
    assert pair_flags(posterior, rng.uniform([1.2, 0.6], [1.6, 0.8], (4000, 2))) == [{CONTRADICTED, CONFLICT}] * 2


def test_a_prior_widened_by_fossil_errors_makes_no_conflict():
    rng = np.random.default_rng(1)
    posterior = rng.uniform(1.25, 1.6, (4000, 1)) * [1, 0.48]
    prior = rng.uniform([1.2, 0.6], [1.6, 0.8], (4000, 2))
    prior[:400] *= rng.uniform(0.3, 2, (400, 1))
    assert not any(CONFLICT in found for found in pair_flags(posterior, prior))


def test_the_slope_is_the_papers():
    """Its table 5, third positions, and the slope that least squares through the origin gives."""
    means, widths = np.array([62.5, 32.8, 17.6, 7.99, 6.03]), np.array([8.21, 4.30, 2.29, 1.05, 0.79])
    fit = fit_widths(means, widths)
    assert fit.slope == pytest.approx(np.linalg.lstsq(means[:, None], widths)[0][0])
    assert fit.r_squared > 0.9999


@pytest.mark.parametrize(("low", "high"), [(0.035, 0.056), (0.0016, 0.0024), (0.004, 0.006), (1850, 2650), (52, 66)])
def test_the_ticks_of_a_small_panel_do_not_touch(low, high):
    ages = np.random.default_rng(1).uniform(low, high, 500)
    ax = Figure(figsize=(1.45, 1)).add_axes((0, 0.3, 1, 0.7))
    ax.tick_params(labelsize=7)
    plot_calibration(ax, CalibrationReview(5, Calibration.of("B", low, high), ages, ages))
    ax.figure.draw_without_rendering()
    left, right = ax.get_xlim()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels() if left <= label.get_position()[0] <= right]
    assert len(boxes) > 1
    assert all(first.x1 + 1 < second.x0 for first, second in pairwise(boxes))
