"""Can the approximate likelihood be trusted for this analysis?"""

import numpy as np

from softclock.analyses.hessian import fit_warnings
from softclock.arrays import Floats
from softclock.draws import Draws
from softclock.errors import InputError
from softclock.io.findings import listing
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.incremental import pack, propose, workspace
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import Likelihood, Model, Substitution, Transform
from softclock.model.substitution import describe, parameter_priors
from softclock.parallel import Executor
from softclock.sampling.chains import Chains
from softclock.sampling.cost import likelihood_seconds

BEYOND_REPAIR, LONGEST_FOR_ARCSIN = 0.5, 10
N_SCORED, SCORING_SECONDS = (400, 6000), 1.0
LARGE_SHIFT, LARGEST_CHANCE_Z = 0.5, 6.0  # posterior standard deviations; allows for many columns and autocorrelation
LARGE_BRANCH_SHIFT = 1.0
RECOMPUTE = "recompute it with `softclock hessian`"


def review_hessians(model: Model) -> list[str]:
    """Warnings on saturated branches and repaired Hessians; an InputError for one that is beyond repair."""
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
            bulge = Quadratic.of(locus.fit, model.transform, model.n_states).bulge
        if not bulge < BEYOND_REPAIR:
            raise InputError(f"in.BV, locus {number}: the Hessian is far from that of a maximum; {RECOMPUTE}")
        if bulge:
            warnings.append(
                f"The Hessian of locus {number} curves upwards in some directions (by up to {bulge:.1%} of its "
                f"diagonal), where the chain would have run away. They were made flat; to be safe, {RECOMPUTE}."
            )
    return warnings


def can_score_exactly(model: Model) -> bool:
    real = all(isinstance(locus.data, Alignment) for locus in model.loci)
    return model.likelihood == Likelihood.APPROXIMATE and real and model.substitution is not None


def score_exactly(chains: Chains, executor: Executor) -> tuple[bool, str]:
    """Whether the approximation has moved the answer, and a sentence on it.

    To first order, a mean moves by its covariance with the exact log likelihood less the approximate one.
    """
    model, progress = chains.target.model, chains.progress
    assert model.substitution
    thinning = max(round(progress.autocorrelation_time / 4), 1)
    affordable = SCORING_SECONDS / (likelihood_seconds(model) + thinning * chains.sampler.sweep_seconds)
    draws = chains.further_draws(int(np.clip(affordable, *N_SCORED)) // len(progress.chains) + 1, thinning)
    sites = zip(model.loci, _branch_lengths(chains, draws), strict=True)
    errors = model.power * (sum(executor.map(_exact, sites, model.substitution)) - draws["lnL"].ravel())
    names = [name for name in chains.tuned_columns if name != "lnL"]
    values = draws.values.reshape(len(errors), -1)[:, [draws.columns.index(name) for name in names]]
    shifts = (errors - errors.mean()) @ (values - values.mean(axis=0)) / len(errors) / values.std(axis=0)
    limit = max(LARGE_SHIFT, LARGEST_CHANCE_Z * errors.std() / np.sqrt(len(errors)))
    scored = f"{len(errors):,} draws were scored with the exact likelihood ({describe(model.substitution)})"
    moved = [
        f"{names[at]} {'higher' if shifts[at] > 0 else 'lower'}"
        for at in np.argsort(-abs(shifts))
        if abs(shifts[at]) > limit
    ]
    branch_shift = errors.std() / np.sqrt(sum(locus.tree.n_branches for locus in model.loci))
    if moved:
        effect = f"put {listing(moved)}, by {limit:.1f} posterior standard deviations or more"
    elif branch_shift > LARGE_BRANCH_SHIFT:
        effect = f"move a typical branch length by {branch_shift:.1f} posterior standard deviations"
    else:
        return False, f"{scored}, and show no mean moved by over {limit:.1f} posterior standard deviations."
    return True, (
        f"The approximate likelihood has moved the answer. {scored}, which would {effect}. "
        "in.BV may come from another model, and ignores kappa_gamma and alpha_gamma. Run with usedata = 1."
    )


def _branch_lengths(chains: Chains, draws: Draws) -> list[Floats]:
    """For each locus: draw x branch."""
    target, tree = chains.target, chains.target.model.tree
    values = draws.values.reshape(-1, len(draws.columns))
    durations = tree.durations(target.all_ages(values[:, : tree.n_tips - 1]))
    if target.relaxed:
        rates = values[:, [name.startswith("r_") for name in draws.columns]]
        rates = np.insert(rates.reshape(len(values), -1, tree.n_nodes - 1), tree.root, 0, axis=2)
    else:
        rates = values[:, tree.n_tips - 1 :, None]
    return [
        np.array([locus.tree.branch_lengths(pieces) for pieces in rates[:, index] * durations])
        for index, locus in enumerate(target.model.loci)
    ]


def _exact(substitution: Substitution, site: tuple[Locus, Floats]) -> Floats:
    """With the substitution parameters where usedata = 1 would have them: their priors, too, can move the answer."""
    from scipy.optimize import minimize
    from scipy.stats import gamma

    locus, lengths = site
    data, priors, typical = pack([locus], substitution), parameter_priors(substitution), lengths.mean(axis=0)
    work = workspace(data)

    def misfit(logs: Floats) -> float:
        prior = sum(
            gamma.logpdf(np.exp(log), each.shape, scale=1 / each.rate) + log
            for each, log in zip(priors, logs, strict=True)
        )
        return -prior - propose(data, work, 0, typical, np.exp(logs))

    logs = np.log([prior.mean for prior in priors])
    if priors:
        logs = minimize(misfit, logs, method="L-BFGS-B", bounds=[(-6, 6)] * len(priors), options={"eps": 1e-5}).x
    return np.array([propose(data, work, 0, draw, np.exp(logs)) for draw in lengths])
