"""A penalized-likelihood problem from an MCMCtree control file."""

from collections.abc import Mapping

import numpy as np

from softclock.analysis import Analysis
from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.io import pl_keys
from softclock.io.control import Control
from softclock.io.findings import counted, listing
from softclock.io.load import Needs, load_with
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import Likelihood, Model
from softclock.penalized.densities import Anchor, with_densities
from softclock.penalized.pieces import with_shared_counts
from softclock.penalized.problem import Problem


def problem_of_control(control: Control, overrides: Mapping[str, object]) -> tuple[Analysis, Problem, Anchor | None]:
    """`control` holds the keys of penalized likelihood, and `overrides` changes the file's."""
    findings, path = control.findings, control.path
    analysis = load_with(path, overrides, needs=Needs.DATA)
    model, tree = analysis.model, analysis.model.tree
    findings.notices.extend(analysis.notices)
    if (
        analysis.hessian_only
        or model.likelihood == Likelihood.NONE
        or (not model.loci[0].data and not model.loci[0].fit)
    ):
        raise InputError(f"{path}: this file uses no data, or no calibrations; set usedata = 1 or 2, and print = 1")
    if model.braces:
        raise InputError(f"{path}: nodes cannot share an age here; add --set duplication=0 to date them apart")
    loci = [locus for locus in model.loci if locus.fit or isinstance(locus.data, Alignment)]
    if len(loci) < len(model.loci):
        findings.note("Continuous characters have no substitutions, and are left out.")
    seen = {node for locus in loci for node in locus.tree.species_node.tolist()}
    if unseen := [tree.describe(node) for node in tree.internal if node not in seen]:
        raise InputError(
            f"{path}: no locus has species on both sides of {listing(unseen)}, so nothing dates that divergence; "
            "remove the species without data from the tree"
        )

    lower, upper = np.zeros(tree.n_nodes), np.full(tree.n_nodes, np.inf)
    lower[: tree.n_tips] = upper[: tree.n_tips] = 0 if model.tip_ages is None else model.tip_ages
    sites = _sites(control, loci)
    on_root = tuple(node for node in tree.children[tree.root] if node < tree.n_tips)
    shape, unknown = pl_keys.read_shape(control), np.full((tree.n_nodes, len(loci)), np.nan)
    problem = Problem(tree, unknown, sites, lower, upper, analysis.clade_names, shape=shape, unscored=on_root)
    problem, anchor = with_densities(problem, model.calibrations)
    for _, fault in problem.faults():
        findings.refuse(path, fault)
    findings.raise_problems()
    counts = [_lengths(model, locus) * count for locus, count in zip(loci, sites, strict=True)]
    return analysis, with_shared_counts(problem, [locus.tree for locus in loci], counts), anchor


def _lengths(model: Model, locus: Locus) -> Floats:
    if locus.fit:
        return locus.fit.lengths
    from softclock.likelihood.fit import fit_branches

    return fit_branches(locus, model.substitution).lengths


def _sites(control: Control, loci: list[Locus]) -> Floats:
    if given := pl_keys.read_sites(control, several=len(loci) > 1):
        if len(given) != len(loci):
            raise InputError(
                f"{control.place('numsites')}: give a number for each of {counted(len(loci), 'locus', 'loci')}"
            )
        return np.array(given)
    sites = np.array(
        [locus.data.n_sites if isinstance(locus.data, Alignment) else _implied_sites(locus) for locus in loci]
    )
    if not all(isinstance(locus.data, Alignment) for locus in loci):
        control.findings.note(
            f"There is no alignment to count, so the sites are those that the Hessian's precision implies: "
            f"{listing([f'{count:,.0f}' for count in sites])}. --set numsites=N gives them instead."
        )
    return sites


def _implied_sites(locus: Locus) -> float:
    """With n sites, a Poisson count makes the curvature at a length b equal to n / b."""
    assert locus.fit
    sites = -np.diag(locus.fit.hessian) * locus.fit.lengths
    return float(np.maximum(np.median(sites[sites > 0]).round(), 1)) if (sites > 0).any() else 1.0
