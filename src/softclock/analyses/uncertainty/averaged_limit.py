"""The limit for infinitely many sites, averaged over the branch lengths that the data allow.

Fixing the lengths at their estimates would pass sampling error off as variation in rates. Lengths that are drawn from
the posterior do not: by the law of total variance, the mean of w_inf squared is then the part of w squared that no
further site removes.
"""

from dataclasses import replace

import numpy as np

from softclock.analyses.infinite_sites.limit import strict_limit, with_fixed_lengths
from softclock.analyses.infinite_sites.result import AveragedLimit, RelaxedLimit
from softclock.analyses.infinite_sites.scale_limit import ROUGH, Distances, root_age
from softclock.analyses.run.posterior import Sampled, sample_unchecked
from softclock.arrays import Floats
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.runs.resuming import Checkpoints
from softclock.runs.saved_replicates import SavedReplicates
from softclock.sampling.chains import Chains
from softclock.sampling.sample import finished_chains
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import Observer, Status

STRICT_SETS = 100  # of lengths
FEWEST_SETS, ESS_PER_SET = 24, 30  # under a relaxed clock there is a set for this much of the run's effective size
TUNING_ESS, SET_ESS, SET_DRAWS = 300, 100, 400  # the second is of the slowest age


def averaged_limit(
    sampled: Sampled, executor: Executor, observe: Observer | None, destination: Destination | None
) -> AveragedLimit:
    """What is finished is kept in `destination`, and not done again."""
    finite = sampled.result
    analysis = replace(finite.analysis, warnings=frozenset(), resume=False)  # the run's verdict has them
    if not analysis.model.clock.relaxed:
        ratios, roots = drawn_distances(finite)
        chosen = np.linspace(0, len(ratios) - 1, STRICT_SETS).astype(int)
        widths = [root_age(analysis.model, Distances(ratios[at], roots[at]), ROUGH).width * ratios[at] for at in chosen]
        return AveragedLimit(strict_limit(analysis, mean_distances(finite)), np.array(widths))

    seed, n_sets = analysis.chain.seed, max((analysis.chain.ess or 1000) // ESS_PER_SET, FEWEST_SETS)
    chains = sampled.chains or finished_chains(analysis.model, ChainSettings(seed, ess=TUNING_ESS), executor)
    positions = next(chains.further_positions([n_sets], max(round(chains.progress.autocorrelation_time), 1)))
    points = zip(chains.target.coordinates(positions[0]), analysis.model.loci, strict=True)
    fixed = with_fixed_lengths(analysis, [point[: locus.tree.n_branches] for point, locus in points])
    fixed = replace(fixed, chain=ChainSettings(seed + 1, ess=TUNING_ESS))
    checkpoints = Checkpoints(fixed, destination, reuse=True) if destination else None
    tuned = sample_unchecked(fixed, executor, observe, checkpoints)
    if tuned.result.partial:
        raise KeyboardInterrupt
    tuned.finish()
    starts = np.array([fixed.model.parameters.join(chains.target.model.parameters.split(each)) for each in positions])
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
