"""The distances of equation 16 of dos Reis & Yang (2013), by maximum likelihood over all loci at once.

Under the strict clock the loci share the ratios of the ages, and each has its own rate.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from softclock.analyses.infinite_sites.scale_limit import Distances
from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.findings import listing
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.clock_fit import ClockPoint, Term, branches_matrix, fit_ages, spans_matrix
from softclock.likelihood.fit import fit_branches
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling.start import start
from softclock.sampling.target import Target


def clock_distances(model: Model, executor: Executor) -> Distances:
    group_of, tree = model.free_ages.group_of, model.tree
    require_linked_ages(model)
    estimates = executor.map(_free_fit, [locus for locus in model.loci if not locus.fit], model)
    free = [(locus.fit.lengths, np.zeros(0)) if locus.fit else next(estimates) for locus in model.loci]
    nodes = np.array(tree.internal)
    to_spans = spans_matrix(tree, sparse.csr_array((np.ones(len(nodes)), (nodes, group_of[nodes]))))
    to_times = [branches_matrix(locus.tree.branch_of_piece[list(tree.upward)]) @ to_spans for locus in model.loci]
    terms = [_term(model, locus) for locus in model.loci]
    ages, log_rates, _ = fit_ages(terms, to_times, to_spans, model.substitution, _start(model, free))
    return Distances(ages[group_of[tree.root :]] / ages[0], ages[0] * np.exp(log_rates))


def _term(model: Model, locus: Locus) -> Term:
    if locus.fit:
        return Term.of_quadratic(Quadratic.of(locus.fit, model.transform, model.n_states))
    return Term.of_surface(surface_of(locus, model.substitution))


def _start(model: Model, free: list[tuple[Floats, Floats]]) -> ClockPoint:
    """The sampler's own, which follows the data, with no calibration but the root's to distort it."""
    root = model.tree.root
    target = Target(replace(model, likelihood=Likelihood.FIXED, calibrations={root: model.calibrations[root]}))
    position = start(target, [Quadratic.flat(lengths) for lengths, _ in free], np.random.default_rng(0))
    ages = target.ages(position)[model.free_ages.leaders]
    return ClockPoint(ages, target.part(position, "mu"), [parameters for _, parameters in free])


def _free_fit(model: Model, locus: Locus) -> tuple[Floats, Floats]:
    return fit_branches(locus, model.substitution)[:2]


def require_linked_ages(model: Model) -> None:
    """A locus fixes the ratios of the ages that it sees. One scale is left only if the loci link them all."""
    free_ages = model.free_ages
    seen = [free_ages.group_of[locus.tree.species_node[locus.tree.tree.root :]] for locus in model.loci]
    first, others = np.concatenate([np.full(len(own), own[0]) for own in seen]), np.concatenate(seen)
    links = sparse.coo_array((np.ones(len(first)), (first, others)), shape=(len(free_ages.groups),) * 2)
    _, parts = connected_components(links, directed=False)
    if len(unlinked := free_ages.leaders[parts != np.bincount(parts).argmax()]):
        raise InputError(
            f"no locus measures the age of {listing([model.tree.describe(node) for node in unlinked])} against the "
            "other ages, so the strict clock's limit is not one-dimensional; remove the species that lack data, or "
            "set clock = 2"
        )
