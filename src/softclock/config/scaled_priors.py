"""The priors that are per unit of time: ours, which are the same in any unit, and a check of the user's."""

import math
from dataclasses import replace

from softclock.config.priors import with_lineage_prior
from softclock.config.rate_scale import USUAL_HEIGHT, least_depth, mean_height, root_depth
from softclock.formats.control import Control
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.time_priors import BirthDeath, EstimatedBirthDeath

# Below its mean such a gamma is all but flat in the log rate. So the mean is set above any rate that the fossils allow,
# with room for the changes that saturation hides from the tree's height.
RATE_SHAPE, RATE_MARGIN = 0.1, 3
CONTRADICTION = 30  # the factor between a prior's mean and what the tree implies that is pointed out
USUAL_SIGMA2 = 0.2  # from root to tip
MANY_UNITS = 10  # a deeper tree is not in the unit that customary priors assume
LARGE_TREE = 100  # tips; docs/benchmarks.md has the study
YOUNG, ABSURDLY_YOUNG = 0.1, 0.01  # the median age under BDparas, as a share of the root's


def suits_ratios(model: Model) -> bool:
    """Better than an estimated birth-death process does."""
    free = model.constraints.tip_ages is None and not model.constraints.braces and not model.fossil_error
    return free and model.tree.n_tips >= LARGE_TREE


def with_scaled_priors(control: Control, model: Model) -> Model:
    if isinstance(model.time_prior, BirthDeath):
        _review_birth_death(control, model, model.time_prior)
    if isinstance(model.time_prior, EstimatedBirthDeath) and model.uses_data and suits_ratios(model):
        control.warn(
            "BDparas",
            f"in a tree of {model.tree.n_tips:,} tips, clades that diversify at different rates can be misdated by one "
            "birth-death process. Compare with BDparas = ratios, which gives each its own scale of time.",
        )
    model = replace(model, clock=with_lineage_prior(control, model.clock))
    if model.clock.relaxed and not control.states("sigma2_gamma"):
        model = replace(model, clock=replace(model.clock, sigma2_prior=_sigma2_prior(control, model)))
    elif model.clock.inherited:
        _review_sigma2_prior(control, model)
    height = mean_height(model.tree, model.loci)
    if control.states("rgene_gamma"):
        _review_rate_prior(control, model, height)
        return model
    if math.isnan(height) and model.likelihood != Likelihood.NONE:
        control.refuse("rgene_gamma", "these data do not suggest a rate; add rgene_gamma = shape rate")
    return replace(model, rate_prior=_rate_prior(control, height, least_depth(model)))


def _rate_prior(control: Control, height: float, depth: float) -> LocusPrior:
    ample_height = RATE_MARGIN * (USUAL_HEIGHT if math.isnan(height) else height)
    rate = float(f"{RATE_SHAPE * depth / ample_height:.2g}")
    numbers = f"{RATE_SHAPE:g} {rate:g}"
    control.assume("rgene_gamma", numbers)
    control.findings.note(f"Using rgene_gamma = {numbers}, which is nearly flat in the log of the rate.")
    return LocusPrior(RATE_SHAPE, rate)


def _sigma2_prior(control: Control, model: Model) -> LocusPrior:
    prior = replace(model.clock.usual_prior, iid=model.rate_prior.iid, relative=model.clock.inherited)
    numbers = f"{prior.shape:g} {prior.rate:g}"
    described = numbers + ", on sigma2 times the root's age" * prior.relative
    control.choose("sigma2_gamma", "auto" if prior.relative else numbers, described)
    return prior


def _review_rate_prior(control: Control, model: Model, height: float) -> None:
    prior, implied = model.rate_prior, height / root_depth(model)
    too_high = prior.mean > CONTRADICTION * height / least_depth(model) and prior.shape >= 1
    if too_high or implied * min(prior.shape, 1) > CONTRADICTION * prior.mean:
        control.warn(
            "rgene_gamma",
            f"rgene_gamma has a mean rate of {prior.mean:.2g}, but the tree's height ({height:.2g}) and the "
            f"calibrations imply about {implied:.2g}. Is it for another unit of time? rgene_gamma = auto suits any.",
        )


def _review_sigma2_prior(control: Control, model: Model) -> None:
    assert model.clock.sigma2_prior
    mean, depth = model.clock.sigma2_prior.mean, root_depth(model)
    too_high = depth > MANY_UNITS and mean * least_depth(model) > USUAL_SIGMA2 * CONTRADICTION / 2
    if too_high or (depth < 1 / MANY_UNITS and mean * depth < USUAL_SIGMA2 / CONTRADICTION):
        control.warn(
            "sigma2_gamma",
            f"under clock 3 sigma2_gamma is per unit of time, so from root to tip log rates would drift by a variance "
            f"of about {mean * depth:.2g}. Is it for clock 2, or another unit of time? sigma2_gamma = auto suits any.",
        )


def _review_birth_death(control: Control, model: Model, process: BirthDeath) -> None:
    depth = least_depth(model)
    median = process.median(depth)
    if median < depth * (YOUNG if depth > MANY_UNITS else ABSURDLY_YOUNG):
        above = "above their tips" if model.constraints.tip_ages is not None else "of the present"
        control.warn(
            "BDparas",
            f"BDparas puts half of the uncalibrated nodes within {median:.2g} time units {above}, in a tree at least "
            f"{depth:.3g} deep. Are its rates for another unit of time? BDparas = estimate suits any.",
        )
