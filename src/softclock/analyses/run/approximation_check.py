"""Would the exact likelihood give the same ages as MCMCtree's approximation?

Scoring some draws exactly settles most cases. Where it cannot, the exact posterior is sampled briefly and compared.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from softclock.analyses.hessian import fit_warnings
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.units import date_text, has_dates, shown, unit_name
from softclock.errors import InputError
from softclock.formats.findings import counted, listing
from softclock.formats.table import format_cell
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.incremental import pack, propose, workspace
from softclock.model.loci import Alignment, Locus
from softclock.model.parameters import age_column
from softclock.model.specification import Likelihood, Model, Transform
from softclock.model.substitution import Substitution, describe, parameter_names, parameter_priors, with_priors
from softclock.parallel import Executor
from softclock.runs.result import node_name
from softclock.runs.verdict import Approximation
from softclock.sampling.adaptation.cost import likelihood_seconds
from softclock.sampling.chains import BRIEF_ESS, Chains
from softclock.sampling.draws import Draws
from softclock.sampling.progress import Progress
from softclock.sampling.settings import ChainSettings
from softclock.sampling.stopping import N_BATCHES, batch_shares, slowest

BEYOND_REPAIR, LONGEST_FOR_ARCSIN = 0.5, 10
LARGE_SHIFT, LARGE_WIDENING = 0.5, 1.5  # of a mean, in exact posterior standard deviations; of that deviation
CHANCE = 3.5  # standard errors
PILOT, BATCH, MOST_SCORED = 24, 100, 2000  # draws
# Scoring is right to first order only. Past this error in lnL, over the root of the number of branches, it is not.
LARGEST_ERROR = 0.3
QUICK_LIKELIHOOD = 1e-4  # seconds; with a slower one the brief sample is of the surrogate, expanded at its own mean
QUICK_ESS = 500
BRIEF_CHAINS = 2  # each more would add a burn-in, and nothing to the effective size
N_NAMED = 4
_UNCOMPARED = re.compile("lnL|r_")
RECOMPUTE = "recompute it with `softclock hessian`"


class _Scores(NamedTuple):
    n_draws: int
    error: float  # the standard deviation of the exact log likelihood less the approximate one
    too_rough: bool  # for `shifts` to hold
    shifts: dict[str, float]  # of each column's mean, in standard deviations
    doubt: float  # the shift that chance may give


def review_hessians(model: Model) -> list[str]:
    """Warnings on saturated branches and repaired Hessians; an InputError for one that is beyond repair."""
    if model.likelihood != Likelihood.APPROXIMATE:
        return []
    warnings = list(fit_warnings(model.loci))
    for number, locus in enumerate(model.loci, 1):
        assert locus.fit
        if model.transform == Transform.ARCSIN and locus.fit.lengths.max() > LONGEST_FOR_ARCSIN:
            node = int(np.argmax(locus.tree.branch == locus.fit.lengths.argmax()))
            raise InputError(
                f"in.BV, locus {number}: the branch to {locus.tree.tree.describe(node)} is saturated (length "
                f"{locus.fit.lengths.max():.3g}), and the approximate likelihood would pin it there; "
                "use usedata = 1, or drop that sequence or locus"
            )
        with np.errstate(all="ignore"):
            removed = Quadratic.of(locus.fit, model.transform, model.n_states).positive_curvature
        if not removed < BEYOND_REPAIR:
            raise InputError(f"in.BV, locus {number}: the Hessian is far from that of a maximum; {RECOMPUTE}")
        if removed:
            warnings.append(
                f"The Hessian of locus {number} curves upwards in some directions (by up to {removed:.1%} of its "
                f"diagonal), where the chain would have run away. They were made flat; to be safe, {RECOMPUTE}."
            )
    return warnings


def exact_model(model: Model) -> Model | None:
    """The exact counterpart of an approximate model, if its alignments and substitution model are at hand."""
    real = all(isinstance(locus.data, Alignment) for locus in model.loci)
    if model.likelihood != Likelihood.APPROXIMATE or not real or not model.substitution:
        return None
    loci = tuple(replace(locus, fit=None) for locus in model.loci)
    return replace(model, likelihood=Likelihood.EXACT, loci=loci, substitution=with_priors(model.substitution))


def check_approximation(analysis: Analysis, draws: Draws, chains: Chains | None, executor: Executor) -> Approximation:
    """`draws` are from the approximate model, and `chains` gave them, unless emcee or another program did."""
    exact = exact_model(analysis.model)
    assert exact and exact.substitution
    if not chains:
        return compare_ages(analysis, draws, _brief_sample(exact, draws, analysis.chain.seed, executor))
    sites = zip(exact.loci, chains.target.coordinates(chains.progress.centre), strict=True)
    parameters = list(executor.map(_best_parameters, sites, exact.substitution))
    if scores := _scored_alike(chains, parameters):
        return _passed(scores, exact.substitution)
    start = None if is_quick(exact) else _carried_over(chains, exact, parameters)
    return compare_ages(analysis, draws, _brief_sample(exact, draws, analysis.chain.seed, executor, start))


def _passed(scores: _Scores, substitution: Substitution) -> Approximation:
    limit = max(LARGE_SHIFT, scores.doubt)
    others = {name: shift for name, shift in scores.shifts.items() if abs(shift) > limit}
    return Approximation(
        f"The approximate likelihood was checked: scoring {scores.n_draws:,} draws with the exact one "
        f"({describe(substitution)}) moves no age by {LARGE_SHIFT} posterior standard deviations."
        + other_shifts(others),
        others=list(others),
    )


def other_shifts(shifts: dict[str, float]) -> str:
    named = [f"{name} {'higher' if shift > 0 else 'lower'}" for name, shift in shifts.items()]
    return f" It puts {listing(named)}." if named else ""


def _scores(chains: Chains, parameters: list[Floats]) -> Iterator[_Scores]:
    """Of ever more draws, at each locus's substitution `parameters`.

    To first order, a mean moves by its covariance with the exact log likelihood less the approximate one.
    """
    target, model = chains.target, chains.target.model
    n_branches = sum(locus.tree.n_branches for locus in model.loci)
    columns = {name: place for name, place in chains.tuned_columns.items() if name != "lnL"}
    errors, values = np.zeros(0), np.zeros((0, len(columns)))
    sizes = chain([PILOT, BATCH - PILOT], repeat(BATCH))
    for positions in chains.further_positions(sizes, max(round(chains.progress.autocorrelation_time / 3), 1)):
        drawn = zip(*map(target.coordinates, positions), strict=True)
        points = [[np.append(point, own) for point in each] for each, own in zip(drawn, parameters, strict=True)]
        exact = sum(chains.executor.map(_exact, zip(model.loci, points, strict=True), model.substitution))
        errors = np.append(errors, model.power * (exact - target.part(positions, "lnL")[:, 0]))
        values = np.vstack([values, target.values(positions, columns)])
        shifts = (errors - errors.mean()) @ (values - values.mean(axis=0)) / len(errors) / values.std(axis=0)
        error = float(errors.std())
        doubt = CHANCE * error * math.sqrt(2 / len(errors))  # two draws count as one
        too_rough = not error < LARGEST_ERROR * math.sqrt(n_branches)
        yield _Scores(len(errors), error, too_rough, dict(zip(columns, shifts.tolist(), strict=True)), doubt)


def _scored_alike(chains: Chains, parameters: list[Floats]) -> _Scores | None:
    """The scores that show that no column's mean moves, if any can. The pilot can only give up."""
    for scores in _scores(chains, parameters):
        n_draws, error, too_rough, shifts, doubt = scores
        shift, least_doubt = max(map(abs, shifts.values())), doubt * math.sqrt(n_draws / MOST_SCORED)
        if n_draws >= BATCH and not too_rough and min(shift + doubt, error) < LARGE_SHIFT:
            return scores
        if too_rough or n_draws >= MOST_SCORED or max(shift - doubt, least_doubt) + least_doubt > LARGE_SHIFT:
            break
    return None


def _best_parameters(substitution: Substitution, site: tuple[Locus, Floats]) -> Floats:
    """Where usedata = 1 would have them: their priors, too, can move the answer."""
    from scipy.optimize import minimize

    locus, typical = site
    data, priors = pack([locus], substitution), parameter_priors(substitution)
    work = workspace(data)

    def misfit(logs: Floats) -> float:
        prior = sum(each.log_density_of_log(log) for each, log in zip(priors, logs, strict=True))
        return float(-prior - propose(data, work, 0, typical, np.exp(logs)))

    logs = np.log([prior.mean for prior in priors])
    if priors:
        logs = minimize(misfit, logs, method="L-BFGS-B", bounds=[(-6, 6)] * len(priors), options={"eps": 1e-5}).x
    return np.exp(logs)


def _exact(substitution: Substitution, site: tuple[Locus, list[Floats]]) -> Floats:
    locus, points = site
    data = pack([locus], substitution)
    work = workspace(data)
    return np.array([propose(data, work, 0, point, point[locus.tree.n_branches :]) for point in points])


def _carried_over(chains: Chains, exact: Model, parameters: list[Floats]) -> Progress:
    """The approximate chains' places and tuning, with the substitution parameters that the exact model adds."""
    assert exact.substitution
    earlier = chains.last_window(corrected=False)
    added = dict(zip(parameter_names(exact.substitution), np.log(parameters).T, strict=True))

    def extended(position: Floats) -> Floats:
        return exact.parameters.join(chains.target.model.parameters.split(position) | added)

    centre = extended(earlier.centre)
    placed = tuple(each._replace(position=extended(each.position)) for each in earlier.chains[:BRIEF_CHAINS])
    return replace(earlier, chains=placed, centre=centre, expansion=centre)


def is_quick(exact: Model) -> bool:
    return likelihood_seconds(exact) < QUICK_LIKELIHOOD


def _brief_sample(exact: Model, draws: Draws, seed: int, executor: Executor, start: Progress | None = None) -> Draws:
    """Until the columns that were slowest in `draws` have mixed. The comparison allows for each one's own error."""
    n_chains, ess = len(start.chains) if start else BRIEF_CHAINS, QUICK_ESS if is_quick(exact) else BRIEF_ESS
    chains = Chains(exact, ChainSettings(seed + 1, n_chains, ess=ess), executor, start, corrected=is_quick(exact))
    if start:
        shared = np.flatnonzero([name in chains.columns for name in draws.columns])
        slow = {draws.columns[index] for index in slowest(draws.values, shared)}
        chains.judged = np.flatnonzero([name in slow for name in chains.columns])
    while not (chains.finished or chains.worst_ess >= ess):
        chains.advance()
    return chains.draws


def compare_ages(analysis: Analysis, approximate: Draws, exact: Draws) -> Approximation:
    assert analysis.model.substitution
    columns = [column for column in approximate.columns if column in exact.columns and not _UNCOMPARED.match(column)]
    before, after = (draws.values[:, :, list(map(draws.columns.index, columns))] for draws in (approximate, exact))
    means, exact_means, n_ages = before.mean(axis=(0, 1)), after.mean(axis=(0, 1)), approximate.ages.shape[2]
    spread, exact_spread = before.std(axis=(0, 1)), after.std(axis=(0, 1))
    shifts, widening = (exact_means - means) / exact_spread, exact_spread / spread
    error, exact_error = _error_of_mean(before), _error_of_mean(after)
    shifted = abs(shifts) > np.maximum(LARGE_SHIFT, CHANCE * np.hypot(error / widening, exact_error))
    resized = abs(np.log(widening)) > math.log(LARGE_WIDENING) + CHANCE * np.hypot(error, exact_error)
    others = [row for row in range(n_ages, len(columns)) if shifted[row]]
    moved = sorted(np.flatnonzero((shifted | resized)[:n_ages]).tolist(), key=lambda row: -abs(shifts[row]))
    source = f"the exact likelihood ({describe(analysis.model.substitution)})"
    if moved:
        named = [
            _change(analysis, row, means[row], exact_means[row], shifts[row])
            + f", with an interval {widening[row]:.2g} times as wide" * bool(resized[row])
            for row in moved[:N_NAMED]
        ]
        more = [f"and {len(moved) - N_NAMED:,} more"] * (len(moved) > N_NAMED)
        text = f"A brief run with {source} moves {counted(len(moved), 'age')} of {n_ages:,}: "
        text += f"{'; '.join([*named, *more])}."
    else:
        text = (
            f"The approximate likelihood was checked: a brief run with {source} moves no age by {LARGE_SHIFT} "
            "posterior standard deviations, beyond Monte Carlo error."
        )
    text += other_shifts({columns[row]: shifts[row] for row in others})
    moved_ages, moved_others = ([columns[row] for row in rows] for rows in (moved, others))
    return Approximation(text, moved_ages, exact_means[:n_ages].tolist(), shifts[:n_ages].tolist(), moved_others)


def _error_of_mean(values: Floats) -> Floats:
    """Of each column, in standard deviations. Quantiles from quadrature, which stand in order, have none."""
    if len(values) == 1 and (np.diff(values[0, :, 0]) >= 0).all():
        return np.zeros(values.shape[2])
    n_batches = min(2 * N_BATCHES, values.shape[1])
    return np.sqrt(batch_shares(values, n_batches) / max(n_batches * len(values) - 1, 1))


def _change(analysis: Analysis, row: int, before: float, after: float, shift: float) -> str:
    scale, node = analysis.time_scale, analysis.model.tree.root + row
    if has_dates(scale):
        change = f"{date_text(before, scale)} to {date_text(after, scale)}"
    else:
        change = " to ".join(format_cell(age, 3) for age in shown([before, after], scale))
        change += f" {unit_name(scale)}" * bool(scale.ma_per_unit)
    return f"{age_column(node)} {node_name(analysis, node, 40)} from {change} ({shift:+.1f} standard deviations)"
