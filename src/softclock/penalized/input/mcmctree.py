"""A penalized-likelihood problem from an MCMCtree control file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.load import Needs, load_with
from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.findings import counted, listing
from softclock.formats.notation import is_fixed
from softclock.formats.size_limits import MAX_SITES
from softclock.model.loci import Alignment, Locus, LocusTree
from softclock.model.specification import Likelihood
from softclock.model.substitution import Substitution
from softclock.parallel import Executor
from softclock.penalized.densities import Anchor, with_densities
from softclock.penalized.fit import search
from softclock.penalized.input import keys as pl_keys
from softclock.penalized.problem import CLOCK, Problem

MOST_ROUNDS = 200
_FOR_SAMPLING = ("print", "finetune", "checkpoint", "burnin", "sampfreq", "nsample", "BayesFactorBeta")


def problem_of_control(
    control: Control, overrides: Mapping[str, object], threads: int | None
) -> tuple[Analysis, Problem, Anchor | None]:
    """`control` holds the keys of penalized likelihood, and `overrides` changes the file's."""
    findings, path = control.findings, control.path
    analysis = load_with(path, dict.fromkeys(_FOR_SAMPLING) | dict(overrides), needs=Needs.DATA | Needs.FIXED_AGES)
    model, tree = analysis.model, analysis.model.tree
    findings.notices.extend(analysis.notices)
    findings.warnings |= analysis.warnings
    if analysis.hessian_only or model.likelihood == Likelihood.NONE or not (model.loci[0].data or model.loci[0].fit):
        raise InputError(f"{path}: this file uses no data, or no calibrations; set usedata = 1 or 2")
    if model.constraints.braces:
        raise InputError(f"{path}: nodes cannot share an age here; add --set duplication=0 to date them apart")
    loci = [locus for locus in model.loci if locus.fit or isinstance(locus.data, Alignment)]
    if len(loci) < len(model.loci):
        findings.warn("Continuous characters have no substitutions, and are left out.")
    seen = {node for locus in loci for node in locus.tree.species_node.tolist()}
    if unseen := [tree.describe(node) for node in tree.internal if node not in seen]:
        raise InputError(
            f"{path}: no locus has species on both sides of {listing(unseen)}, so nothing dates that divergence; "
            "remove the species without data from the tree"
        )

    lower, upper = np.zeros(tree.n_nodes), np.full(tree.n_nodes, np.inf)
    tip_ages = model.constraints.tip_ages
    lower[: tree.n_tips] = upper[: tree.n_tips] = 0 if tip_ages is None else tip_ages
    densities = {node: given for node, given in model.calibrations.items() if not is_fixed(given)}
    for node in model.calibrations.keys() - densities.keys():
        lower[node], upper[node] = model.calibrations[node].limits
    with Executor(threads) as executor:
        if stale := [index for index, found in enumerate(executor.map(_is_stale, loci, model.substitution)) if found]:
            findings.warn(
                f"{path}: the Hessian file's branch lengths are not those of the alignment under the stated model, in "
                f"locus {listing([index + 1 for index in stale])}. The alignment's are used."
            )
            loci = [replace(locus, fit=None) if index in stale else locus for index, locus in enumerate(loci)]
        lengths, implied = zip(*executor.map(_lengths_and_sites, loci, model.substitution), strict=True)
    sites = _sites(control, implied)
    on_root = tuple(node for node in tree.children[tree.root] if node < tree.n_tips)
    shape, unknown = pl_keys.read_shape(control), np.full((tree.n_nodes, len(loci)), np.nan)
    problem = Problem(tree, unknown, sites, lower, upper, analysis.clade_names, shape=shape, unscored=on_root)
    problem, anchor = with_densities(problem, densities)
    for _, fault in problem.faults():
        findings.refuse(path, fault)
    findings.raise_problems()
    counts = [branches * count for branches, count in zip(lengths, sites, strict=True)]
    return analysis, with_shared_counts(problem, [locus.tree for locus in loci], counts), anchor


def _is_stale(substitution: Substitution | None, locus: Locus) -> bool:
    """Whether in.BV's lengths differ from the alignment's by over a standard error each, apart from their scale."""
    if not (locus.fit and substitution and isinstance(locus.data, Alignment)):
        return False
    from softclock.likelihood.fit import fit_branches

    given, found = locus.fit.lengths, fit_branches(locus, substitution).lengths
    found = found * given.sum() / (found.sum() or 1)
    return bool(np.mean(-np.diag(locus.fit.hessian) * given * 4 * (np.sqrt(given) - np.sqrt(found)) ** 2) > 1)


def _lengths_and_sites(substitution: Substitution | None, locus: Locus) -> tuple[Floats, float]:
    """A locus counts for as many sites as would make Poisson counts as precise as its lengths really are.

    With n such sites the log likelihood's curvature at a length b is n / b. Saturation makes n far less than the
    alignment's length, which a dummy alignment does not even give.
    """
    if locus.fit:
        lengths, curvatures = locus.fit.lengths, -np.diag(locus.fit.hessian)
    else:
        from softclock.likelihood.fit import fit_branches, information
        from softclock.likelihood.surface import surface_of

        lengths, parameters, _ = fit_branches(locus, substitution)
        curvatures = information(surface_of(locus, substitution), lengths, parameters)
    sites = float(curvatures @ lengths**2 / lengths.sum()) if lengths.sum() > 0 else math.inf
    most = locus.data.n_sites if isinstance(locus.data, Alignment) else MAX_SITES if lengths.sum() > 0 else 1
    return lengths, float(f"{min(max(sites, 1), most):.3g}")


def _sites(control: Control, implied: Sequence[float]) -> Floats:
    if given := pl_keys.read_sites(control, several=len(implied) > 1):
        if len(given) != len(implied):
            loci = counted(len(implied), "locus", "loci")
            raise InputError(f"{control.place('numsites')}: give a number for each of {loci}")
        return np.array(given)
    control.findings.note(
        f"The branch lengths are as precise as counts on {listing([f'{count:,.0f}' for count in implied])} sites, "
        "and are weighted so; --set numsites=... overrides that."
    )
    return np.array(implied)


def with_shared_counts(problem: Problem, trees: Sequence[LocusTree], counts: Sequence[Floats]) -> Problem:
    """A measured branch may span several here: the root's two, or a path past species that the locus lacks.

    Its count is shared among them as their durations are under a clock, which EM finds.
    """
    tree = problem.tree
    durations = np.ones(tree.n_nodes)
    for _ in range(MOST_ROUNDS):
        shared = np.column_stack([_share(locus, own, durations) for locus, own in zip(trees, counts, strict=True)])
        problem = replace(problem, counts=np.maximum(shared, 1 / len(trees)))
        previous, durations = durations, tree.durations(search(problem, CLOCK, starts=1).ages)
        if np.allclose(durations / durations.sum(), previous / previous.sum(), rtol=1e-5, atol=0):
            break
    return problem


def _share(locus: LocusTree, counts: Floats, durations: Floats) -> Floats:
    branch = locus.branch_of_piece
    return np.where(branch < 0, np.nan, counts[branch] * durations / locus.branch_lengths(durations)[branch])
