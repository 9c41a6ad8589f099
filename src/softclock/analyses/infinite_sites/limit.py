"""From an analysis with data to the limit of its posterior as the sequences grow."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from softclock.analyses.infinite_sites.clock_distances import clock_distances
from softclock.analyses.infinite_sites.result import Limit, RelaxedLimit, StrictLimit
from softclock.analyses.infinite_sites.scale_limit import Distances, dated_tips, root_age
from softclock.analyses.run.approximation_check import compare_ages, exact_model
from softclock.analyses.run.posterior import sample_posterior
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.data import DUMMY_SITES, species_with_data
from softclock.errors import InputError
from softclock.formats.findings import counted, listing
from softclock.formats.fixed_distances import read_fixed_heights, read_fixed_lengths
from softclock.likelihood.fit import free_lengths, saturated_branches
from softclock.model.loci import Alignment, BranchFit, Characters, Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling.status import Observer

log = logging.getLogger("softclock")

SHORTEST = 0.5  # substitutions in the whole locus, on a branch whose estimate is zero
SATURATED = 10.0  # substitutions per site


def n_sites(locus: Locus) -> int:
    """Or characters; 0 without data."""
    if isinstance(locus.data, Characters):
        return locus.data.values.shape[1]
    return round(locus.data.n_sites) if locus.data else 0


def is_a_point(model: Model) -> bool:
    """Under the strict clock, dated tips and exact distances give the rate, and with it every age."""
    return not model.clock.relaxed and dated_tips(model)


def require_limit(analysis: Analysis) -> None:
    """What can be refused before any work is done."""
    if not analysis.model.clock.relaxed and analysis.model.fossil_error:
        raise InputError(
            f"{analysis.control_file}: the strict clock's limit is not computed with fossilerror; remove that line "
            "and the fossils that a run finds wrong, or set clock = 2"
        )


def require_data(analysis: Analysis, cure: str = "") -> None:
    model = analysis.model
    dummy = not any(each.fit or isinstance(each.data, Characters) or n_sites(each) > DUMMY_SITES for each in model.loci)
    if model.likelihood == Likelihood.NONE or analysis.hessian_only or analysis.print_level < 0 or dummy:
        raise InputError(
            f"{analysis.control_file}: this command needs a run that uses data; set usedata = 1 with an alignment of "
            f"over {DUMMY_SITES} sites, or usedata = 2, and do not set print = -1{cure}"
        )


def limit_of(analysis: Analysis, executor: Executor, observe: Observer | None = None) -> Limit:
    """A limit from the user's in.BV is checked against that from the alignment, if there is one."""
    limit = _limit(analysis, executor, observe)
    if limit.partial or not analysis.reads_hessian or not (exact := exact_model(analysis.model)):
        return limit
    log.info("Checking the distances against the alignment's.")
    from_alignment = _limit(replace(analysis, model=exact), executor, observe)
    if from_alignment.partial:
        raise KeyboardInterrupt
    return replace(limit, approximation=compare_ages(analysis, limit.draws, from_alignment.draws))


def limit_from_file(analysis: Analysis, file: Path, executor: Executor, observe: Observer | None = None) -> Limit:
    """With the distances of FixedDsClock1.txt or FixedDsClock23.txt."""
    model, tree = analysis.model, analysis.model.tree
    if model.clock.relaxed:
        return relaxed_limit(analysis, read_fixed_lengths(file, tree, len(model.loci)), executor, observe)
    heights, roots = read_fixed_heights(file, tree, len(model.loci))
    for group in model.constraints.braces:
        if np.ptp(heights[list(group)]):
            raise InputError(
                f"{file}: {tree.describe(group[0])} shares its age with other nodes in {analysis.control_file}; "
                "give them one height"
            )
    return strict_limit(analysis, Distances(heights[tree.root :] / heights[tree.root], roots))


def _limit(analysis: Analysis, executor: Executor, observe: Observer | None) -> Limit:
    """With distances that are estimated from each locus's Hessian, or else from its data."""
    model = analysis.model
    model = replace(model, loci=tuple(locus for locus in model.loci if len(species_with_data(locus)) > 1))
    analysis = replace(analysis, model=model)
    if not model.clock.relaxed:
        distances = clock_distances(model, executor)
        sequences = [not isinstance(locus.data, Characters) for locus in model.loci]
        return strict_limit(_warned(analysis, (distances.roots > SATURATED) & sequences), distances)
    lengths = free_lengths(model.loci, model.substitution, executor)
    analysis = _warned(analysis, list(map(_is_saturated, model.loci, lengths)))
    floors = [_shortest_length(locus, own) for locus, own in zip(model.loci, lengths, strict=True)]
    if n_raised := sum(int((own < floor).sum()) for own, floor in zip(lengths, floors, strict=True)):
        analysis = analysis.warned(
            f"{counted(n_raised, 'branch length is', 'branch lengths are')} estimated at about zero, where a rate has "
            "no density. Each is set to half a substitution in its locus, so the limit is rough for the nodes nearby."
        )
    return relaxed_limit(analysis, list(map(np.maximum, lengths, floors)), executor, observe)


def strict_limit(analysis: Analysis, distances: Distances) -> StrictLimit:
    analysis = replace(analysis, model=replace(analysis.model, likelihood=Likelihood.FIXED, power=1.0), route="")
    return StrictLimit.of(analysis, root_age(analysis.model, distances), *distances)


def relaxed_limit(analysis: Analysis, lengths: list[Floats], executor: Executor, observe: Observer | None) -> Limit:
    if analysis.chain.sampler != "metropolis":
        log.info("The limit is sampled by the Metropolis sampler, since emcee cannot hold branch lengths fixed.")
    analysis = replace(with_fixed_lengths(analysis, lengths), chain=replace(analysis.chain, sampler="metropolis"))
    return RelaxedLimit.of(sample_posterior(analysis, executor, observe).result)


def with_fixed_lengths(analysis: Analysis, lengths: list[Floats]) -> Analysis:
    """`lengths` are each locus's unrooted branches."""
    loci = tuple(
        Locus(locus.tree, fit=BranchFit(own, np.zeros(len(own)), np.broadcast_to(0.0, (len(own), len(own)))))
        for locus, own in zip(analysis.model.loci, lengths, strict=True)
    )
    return replace(analysis, model=replace(analysis.model, loci=loci, likelihood=Likelihood.FIXED, power=1.0), route="")


def _shortest_length(locus: Locus, lengths: Floats) -> float:
    if isinstance(locus.data, Characters):
        return SHORTEST * lengths.mean() / n_sites(locus)
    if locus.data or not locus.fit:
        return SHORTEST / n_sites(locus)
    # A count of changes has a curvature of sites / length, and at a length of zero a slope of -sites.
    sites = np.where(lengths > 0, -locus.fit.hessian.diagonal() * lengths, -locus.fit.gradient)
    return SHORTEST / max(float(np.median(sites)), 1.0)


def _is_saturated(locus: Locus, lengths: Floats) -> bool:
    if locus.fit:
        return len(saturated_branches(locus.fit)) > 0
    return isinstance(locus.data, Alignment) and lengths.max() > SATURATED


def _warned(analysis: Analysis, is_saturated: ArrayLike) -> Analysis:
    if not (numbers := (np.flatnonzero(is_saturated) + 1).tolist()):
        return analysis
    return analysis.warned(
        f"{'Locus' if len(numbers) == 1 else 'Loci'} {listing(numbers)}: the data set no upper limit on some "
        "distances, yet the limit takes their estimates as exact. Check those sequences."
    )
