from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

from softclock.model.calibrations import Calibration

EVERY_KIND = [
    ("L", 0.2, 0.1, 0.5),
    ("U", 0.4),
    ("B", 0.8, 1.2, 0.05, 0.1),
    ("B", 0.8, 1.2, 1e-300, 1e-300),
    ("G", 36, 36.9),
    ("SN", 2, 0.1, -3),
    ("ST", 5, 0.1, 2, 9),
    ("S2N", 0.698, 0.65, 0.0365, -3400, 0.6502, 0.1375, 11409),
]


@pytest.mark.parametrize(
    ("given", "age", "expected"),
    [
        (("L", 0.2, 0.1, 0.5), 0.19, -0.456285),
        (("L", 0.2, 0.1, 0.5), 0.5, -0.471977),
        (("U", 0.4), 0.42, -1.059027),
        (("ST", 0.5, 0.1, 2, 4), 0.6, 1.404730),
        (("B", 0.8, 1.2, 0.05, 0.1), 0.78, -0.081716),
        (("B", 0.8, 1.2, 0.05, 0.1), 1.25, -0.308728),
    ],
)
def test_mcmctrees_values(given, age, expected):
    assert Calibration.of(*given).log_density(age) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_fitted_densities_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    location, scale, shape, freedom = rng.uniform([1, 0.01, -30, 0.5], [3, 1, 30, 200])
    ages = rng.uniform(0.01, 5, 50)
    z = (ages - location) / scale
    skew_normal = stats.skewnorm(shape, location, scale).logpdf(ages)
    tilt = stats.t(freedom + 1).logcdf(shape * z * np.sqrt((freedom + 1) / (freedom + z**2)))
    mixture = np.logaddexp(np.log(0.3) + skew_normal, np.log(0.7) + stats.norm(2, 0.5).logpdf(ages))
    for given, expected in [
        (("G", freedom, scale), stats.gamma(freedom, scale=1 / scale).logpdf(ages)),
        (("SN", location, scale, shape), skew_normal),
        (("ST", location, scale, shape, freedom), np.log(2 / scale) + stats.t(freedom).logpdf(z) + tilt),
        (("S2N", 0.3, location, scale, shape, 2, 0.5, 0), mixture),
    ]:
        assert Calibration.of(*given).log_density(ages) == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("given", EVERY_KIND, ids=str)
def test_quantiles_cut_off_their_share_of_a_density_of_mass_one(given):
    calibration = Calibration.of(*given)
    ages = calibration.quantile([0.01, 0.2, 0.5, 0.9])
    masses = [
        integrate.quad(lambda age: np.exp(calibration.log_density(age)), low, high, limit=200)[0]
        for low, high in pairwise(ages)
    ]
    assert masses == pytest.approx([0.19, 0.3, 0.4], abs=1e-4)
    assert calibration.mass == pytest.approx(1, abs=1e-4)


def test_soft_bounds_leave_their_tails_outside():
    assert Calibration.of("B", 1, 2, 0.01, 0.2).cdf([1, 2]) == pytest.approx([0.01, 0.8], abs=1e-5)
    assert Calibration.of("L", 3).cdf(3) == pytest.approx(0.025, abs=1e-5)


@pytest.mark.parametrize("tail", [0, 1e-300])
def test_hard_bounds_are_walls(tail):
    calibration = Calibration.of("B", 1, 2, tail, tail)
    assert calibration.log_density([0.999999, 1.5, 2.000001]).tolist() == [-np.inf, 0, -np.inf]
    assert calibration.hard_limits == (1, 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("B", 0.08, 0.06), "minimum 0.08 exceeds maximum 0.06"),
        (("B", 1), "given 1 numbers"),
        (("U", 1, 2), "probability"),
        (("G", 0, 1), "positive"),
        (("SN", 1, float("nan"), 1), "finite"),
    ],
)
def test_impossible_numbers_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Calibration.of(*given)
