"""The limit for infinitely many sites, averaged over the branch lengths that the data allow.

Fixing the lengths at their estimates would pass sampling error off as variation in rates. Lengths that are drawn from
the posterior do not: by the law of total variance, the mean of w_inf squared is then the part of w squared that no
further site removes. The same holds for the lengths that all loci share under the mixed clock, and further loci.
"""

from collections.abc import Callable
from dataclasses import astuple, replace

import numpy as np

from softclock.analyses.infinite_sites.limit import strict_limit, with_fixed_lengths
from softclock.analyses.infinite_sites.result import AveragedLimit, RelaxedLimit
from softclock.analyses.infinite_sites.scale_limit import ROUGH, Distances, root_age
from softclock.analyses.run.posterior import Sampled, sample_unchecked
from softclock.analyses.writing import IfAsked
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.model.clocks import MixedClock
from softclock.model.loci import Locus, LocusTree
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.runs.resuming import Checkpoints
from softclock.runs.saved_replicates import SavedReplicates
from softclock.sampling.chains import Chains
from softclock.sampling.sample import finished_chains
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import Observer, Status
from softclock.sampling.target import Target

STRICT_SETS = 100  # of lengths
FEWEST_SETS, ESS_PER_SET = 24, 30  # under a relaxed clock there is a set for this much of the run's effective size
TUNING_ESS, SET_ESS, SET_DRAWS = 300, 100, 400  # the second is of the slowest age


def averaged_limits(
    sampled: Sampled, executor: Executor, observe: Observer | None, checkpoints: Callable[[str], IfAsked]
) -> tuple[AveragedLimit, AveragedLimit | None]:
    """The second is for infinitely many loci as well, where several loci share lineage effects.

    What is finished is kept in the `checkpoints` of its name, and not done again.
    """
    finite = sampled.result
    analysis = replace(finite.analysis, warnings=frozenset(), resume=False)  # the run's verdict has them
    model = analysis.model
    if not model.clock.relaxed:
        ratios, roots = drawn_distances(finite)
        chosen = np.linspace(0, len(ratios) - 1, STRICT_SETS).astype(int)
        widths = [root_age(model, Distances(ratios[at], roots[at]), ROUGH).width * ratios[at] for at in chosen]
        return AveragedLimit(strict_limit(analysis, mean_distances(finite)), np.array(widths)), None

    n_sets = max((analysis.chain.ess or 1000) // ESS_PER_SET, FEWEST_SETS)
    chains = sampled.chains or finished_chains(model, ChainSettings(analysis.chain.seed, ess=TUNING_ESS), executor)
    positions = next(chains.further_positions([n_sets], max(round(chains.progress.autocorrelation_time), 1)))
    parts = list(map(chains.target.model.parameters.split, positions))
    with checkpoints("limit") as destination:
        of_sites = _relaxed_limit(analysis, parts, executor, observe, destination)
    if len(model.lineage_variances) < 2:
        return of_sites, None
    with checkpoints("limit-of-loci") as destination:
        shared = replace(analysis, model=_lineages_alone(model))
        return of_sites, _relaxed_limit(shared, list(map(_lineage_parts, parts)), executor, observe, destination)


def _lineages_alone(model: Model) -> Model:
    """Endless loci average their residuals out. What is left is one locus, whose residual is the independent effect."""
    assert isinstance(model.clock, MixedClock)
    clock = replace(model.clock, sigma2_prior=LocusPrior(*astuple(model.clock.independent_prior)))
    loci, rate_prior = (Locus(LocusTree.of(model.tree)),), replace(model.rate_prior, iid=False)
    return replace(model, loci=loci, clock=clock, rate_prior=rate_prior, likelihood=Likelihood.NONE)


def _lineage_parts(parts: dict[str, Floats]) -> dict[str, Floats]:
    log_mu = parts.get("mu_bar", np.log(np.exp(parts["mu"]).mean(keepdims=True)))
    own = {"mu": log_mu, "sigma2": parts["sigma2_independent"], "rates": log_mu + parts["lineages"]}
    return parts | own | {"lineages": parts["inherited"]}


def _relaxed_limit(
    analysis: Analysis,
    parts: list[dict[str, Floats]],
    executor: Executor,
    observe: Observer | None,
    destination: Destination | None,
) -> AveragedLimit:
    """`parts` are those of some positions from the posterior."""
    model = analysis.model
    points = zip(Target(model).coordinates(model.parameters.join(parts[0])), model.loci, strict=True)
    fixed = with_fixed_lengths(analysis, [point[: locus.tree.n_branches] for point, locus in points])
    fixed = replace(fixed, chain=ChainSettings(analysis.chain.seed + 1, ess=TUNING_ESS))
    checkpoints = Checkpoints(fixed, destination, reuse=True) if destination else None
    tuned = sample_unchecked(fixed, executor, observe, checkpoints)
    if tuned.result.partial:
        raise KeyboardInterrupt
    tuned.finish()
    starts = np.array(list(map(fixed.model.parameters.join, parts)))
    saved = SavedReplicates(destination.folder, fixed.model, fixed.chain, starts.tobytes()) if destination else None
    assert tuned.chains
    return AveragedLimit(RelaxedLimit.of(tuned.result), _widths(tuned.result, tuned.chains, starts, saved, observe))


def _widths(
    tuned: Result, chains: Chains, starts: Floats, saved: SavedReplicates | None, observe: Observer | None
) -> Floats:
    """A chain that keeps the lengths of a posterior draw needs no burn-in: it starts in its own limit."""
    n_ages = tuned.draws.ages.shape[2]
    slowness = tuned.draws.ages[:, :, 0].size * tuned.draws.thinning / np.nanmin(tuned.summary["ess"][:n_ages])
    found = {row: earlier[0][0] for row in range(len(starts)) if saved and (earlier := saved.read((0, row), 1))}
    missing = {row: starts[row] for row in range(len(starts)) if row not in found}
    thinning = int(np.ceil(SET_ESS * slowness / SET_DRAWS))
    for row, draws in zip(missing, chains.runs_from(missing, SET_DRAWS, thinning), strict=True):
        found[row] = np.ptp(np.quantile(draws[:, :n_ages], [0.025, 0.975], axis=0, method="normal_unbiased"), axis=0)
        if saved:
            saved.write((0, row), found[row][None], False)
        if observe:
            observe(Status("limit", len(found) / len(starts)))
    return np.array([found[row] for row in sorted(found)])


def drawn_distances(finite: Result) -> Distances:
    """Of each draw."""
    n_ages, values = finite.draws.ages.shape[2], np.concatenate(finite.draws.values)
    rates = values[:, n_ages : n_ages + len(finite.analysis.model.loci)]
    return Distances(values[:, :n_ages] / values[:, :1], rates * values[:, :1])


def mean_distances(finite: Result) -> Distances:
    root = finite.analysis.model.tree.root
    return Distances(finite.mean_ages[root:] / finite.mean_ages[root], drawn_distances(finite).roots.mean(axis=0))
