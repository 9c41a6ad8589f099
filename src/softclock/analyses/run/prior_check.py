"""Do the data fight a prior or a calibration? Rules of thumb on the draws, which name what to look at."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import gammainc

from softclock.analyses.infinite_sites.scale_limit import dated_tips
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.formats.findings import listing
from softclock.model.parameters import Parameter
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import Model
from softclock.model.time_priors import BirthDeath
from softclock.reporting.conflicts import review_calibrations
from softclock.runs.result import node_name
from softclock.sampling.draws import Draws

TAIL = 0.01  # of the prior, beyond the posterior's median
LARGE_SHIFT = 0.75  # in posterior standard deviations
LOPSIDED, CHANCE = 0.15, 4.0  # the ages' mean quantile under BDparas, from either end; in standard errors from a half
N_DRAWS = 200
_KEYS = {name: f"{name}_gamma" for name in ("sigma2", "kappa", "alpha", "diversification")} | {"mu": "rgene_gamma"}
_KEYS |= dict.fromkeys(("sigma2_inherited", "sigma2_independent"), "lineage_gamma")


def prior_warnings(analysis: Analysis, draws: Draws) -> Iterator[str]:
    model, reviews = analysis.model, review_calibrations(analysis, draws)
    if doubtful := [node_name(analysis, review.node, 48) for review in reviews if review.doubtful]:
        yield f"Calibrations at odds with the data or each other: {listing(doubtful)}. The report says how."
    if not model.loci or not model.uses_data or model.power != 1:
        return
    if dated_tips(model) and _reaches_maximum(model, draws.ages[:, :, 0]):
        yield (
            "The tips' dates do not hold the root's age below the maximum of its calibration, so that maximum sets the "
            "means and the older limits. Give the tightest that you can defend, and report how the dates vary with it."
        )
    fought: dict[str, str] = {}
    for row in model.parameters.rows.values():
        key = _KEYS.get(row.name) or _KEYS.get(row.name.partition("_")[0])
        if row in model.time_prior.parameters and row.relative:  # ours, which only a large tree could fight, and win
            continue
        if key and isinstance(row.prior, Gamma) and set(row.columns) <= set(draws.columns):
            for warning in islice(_gamma_warnings(key, row, row.prior, draws), 1):
                fought.setdefault(key, warning)
    yield from fought.values()
    yield from _birth_death_warnings(model, draws)


def _reaches_maximum(model: Model, roots: Floats) -> bool:
    """With the bulk of the draws, or with a tail so long that it carries the mean."""
    upper_quartile, upper = np.quantile(roots, [0.75, 0.975])
    return bool(roots.mean() > upper_quartile or model.calibrations[model.tree.root].cdf(upper) > 0.9)


def _gamma_warnings(key: str, row: Parameter, prior: Gamma, draws: Draws) -> Iterator[str]:
    scaled = prior.relative if isinstance(prior, LocusPrior) else row.relative and row.time_power != 0
    name = row.name + " times the root's age" * scaled
    for values in _governed(draws, prior, row):
        values = values * draws.ages[:, :, 0] if scaled else values
        if side := _fought_side(prior, values, draws.ages):
            yield (
                f"The data fight {key}: they put {name} at {np.median(values):.2g} or {side}, far out in that prior "
                f"(mean {prior.mean:.2g}), which holds it back and may bend the dates. Compare with a broader one."
            )


def _governed(draws: Draws, prior: Gamma, row: Parameter) -> list[Floats]:
    """The draws of each quantity that has this gamma prior."""
    own = [draws[column] for column in row.columns]
    if not isinstance(prior, LocusPrior):
        return own
    return [draws[f"{row.name}_bar"] if prior.iid else np.mean(own, axis=0)]


def _fought_side(prior: Gamma, values: Floats, ages: Floats) -> str:
    """To first order, a prior moves each mean by its covariance with the log prior."""
    below = gammainc(prior.shape, prior.rate * np.median(values))
    # Towards 0, a shape of up to 1 has too little slope to hold anything back.
    if below <= 1 - TAIL and (below >= TAIL or prior.shape <= 1):
        return ""
    logs = np.log(values.ravel())
    columns, log_prior = np.column_stack([logs, ages.reshape(len(logs), -1)]), prior.log_density_of_log(logs)
    shifts = (log_prior - log_prior.mean()) @ columns / len(logs) / columns.std(axis=0)
    return ("more" if below > TAIL else "less") if abs(shifts).max() > LARGE_SHIFT else ""


def _birth_death_warnings(model: Model, draws: Draws) -> Iterator[str]:
    """Under the process, the uncalibrated ages' quantiles are uniform."""
    tree, process = model.tree, model.time_prior
    groups = [index for index, node in enumerate(model.free_ages.leaders) if node not in model.calibrations]
    if not isinstance(process, BirthDeath) or not groups:
        return
    ages, free = np.concatenate(draws.ages), model.free_ages.leaders[groups]
    ages, starts = ages[:: -(-len(ages) // N_DRAWS)], process.starts(tree, model.free_ages)[groups]
    logs = [
        process.log_masses(starts, row[free - tree.root]) - process.log_masses(starts, 0 * starts + row[0])
        for row in ages
    ]
    quantile = np.exp(logs).mean()
    if min(quantile, 1 - quantile) < LOPSIDED and abs(quantile - 0.5) * math.sqrt(12 * len(free)) > CHANCE:
        side, pull = ("younger", "older") if quantile < 0.5 else ("older", "younger")
        yield (
            f"The data fight BDparas: the uncalibrated nodes are far {side} than it expects, so it pulls them {pull}. "
            "Compare with BDparas = estimate."
        )
