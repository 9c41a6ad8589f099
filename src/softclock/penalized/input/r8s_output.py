"""What an r8s block asks to have printed, in the lines that users' scripts look for."""

from collections.abc import Iterator, Sequence

import numpy as np

from softclock.formats.findings import Species
from softclock.formats.newick import format_newick, quote
from softclock.formats.table import format_screen, printable
from softclock.penalized.cross_validation import CrossValidation
from softclock.penalized.dating import Dating, rate_summary
from softclock.penalized.fit import Fit
from softclock.penalized.input.r8s import Request
from softclock.penalized.problem import Method

_METHODS = {Method.PL: "Penalized likelihood", Method.LF: "Langley-Fitch", Method.NPRS: "Non-parametric"}


def format_transcript(dating: Dating, requests: Sequence[Request], tree_names: Sequence[str]) -> str:
    """It ends with the last thing asked for, since scripts take the last line for the tree."""
    parts = [_scores(dating.validation)] if dating.validation else []
    for request in requests:
        if request.what == "profile":
            parts.append(_profile(dating.fits, request))
        else:
            describe = _ages if request.what in ("showage", "node_info") else _tree
            parts.extend(describe(fit, name, request) for fit, name in zip(dating.fits, tree_names, strict=True))
    return "\n\n".join(parts)


def _scores(validation: CrossValidation) -> str:
    lines = ["Results of cross validation analysis", "log10 smooth\tsmooth\tSq Error\tChi Square Error"]
    for trial in validation.trials:
        value, verdict = trial.estimator.smoothing, "Failed" if trial.failure else "Good"
        lines.append(f"{np.log10(value):6.2f}\t{value:g}\t{trial.squared_error:.2f}\t{trial.score:.2f}\t({verdict})")
    best = validation.best
    value = best.estimator.smoothing
    return "\n".join([*lines, f"Optimum: {np.log10(value):6.2f}\t{value:g}\t{best.score:.2f}"])


def _tree(fit: Fit, name: str, request: Request) -> str:
    problem = fit.problem
    if request.what == "rato_description":
        lengths = fit.mean_rates
    elif request.what == "phylo_description":
        lengths = problem.counts.sum(axis=1)
    else:
        lengths = problem.tree.durations(fit.ages)
    newick = format_newick(problem.tree, lengths, problem.labels | problem.clade_names)
    kind = request.what.upper().replace("_", " ").replace("CHRONO", "TREE")
    return f"[{kind} of tree {quote(printable(name))}]\ntree {quote(printable(name))} = {newick}"


def _ages(fit: Fit, name: str, request: Request) -> str:
    lines = [f"Estimated ages and substitution rates for tree {printable(name)}"]
    lines.append(f"Reconstruction method: {_METHODS[fit.estimator.method]}")
    if fit.estimator.method == Method.PL:
        lines.append(f"Smoothing factor = {fit.estimator.smoothing:g}")
    lines.append("Rates are for branches subtending indicated node, in substitutions per site per unit time")
    lines.append(format_screen(("Node", "Fix", "Min", "Max", "Age", "Estimated", "Local"), _rows(fit, request), 7))
    summary = {key: values[0] for key, values in rate_summary(fit).items()}
    lines.append("Summary of rate variation (substitutions per site per unit time)")
    shown = {"Mean": "mean", "Std Dev": "sd", "Min": "minimum", "Max": "maximum", "Ratio": "ratio"}
    lines.extend(f"  {label:<7} = {summary[key]:.4g}" for label, key in shown.items())
    return "\n".join(lines)


def _rows(fit: Fit, request: Request) -> Iterator[tuple[object, ...]]:
    problem, tree = fit.problem, fit.problem.tree
    names, fixed, rates = problem.labels | problem.clade_names, problem.fixed, fit.mean_rates
    with np.errstate(divide="ignore", invalid="ignore"):
        local = problem.counts.sum(axis=1) / problem.sites.sum() / tree.durations(fit.ages)
    for node in tree.preorder.tolist():
        if request.only_named and node not in names:
            continue
        name = tree.names[node] if node < tree.n_tips else names.get(node, f"({node + 1})")
        limits = problem.lower[node], problem.upper[node]
        bounds = (age if 0 < age < np.inf and not fixed[node] else "--" for age in limits)
        branch = ("--", "--") if node == tree.root else (rates[node], local[node])
        yield name, "*" if fixed[node] else "", *bounds, fit.ages[node], *branch


def _profile(fits: Sequence[Fit], request: Request) -> str:
    assert request.clade
    values = []
    for fit in fits:
        tree, species = fit.problem.tree, Species(fit.problem.tree.names)
        tips = [tip for name in request.clade.tips if (tip := species.find(name)) is not None]
        columns = {"age": fit.ages, "rate": fit.mean_rates, "length": fit.problem.counts.sum(axis=1)}
        whole = len(tips) >= min(len(request.clade.tips), 2)
        values.append(columns[request.parameter][tree.mrca(tips) if tips else tree.root] if whole else np.nan)
    spread = np.std(values, ddof=1) if len(values) > 1 else 0.0
    return (
        f"Profile of the {request.parameter} of {printable(request.clade.name)} across {len(values)} trees\n"
        f"Mean = {np.mean(values):.7g}  Std dev = {spread:.7g}  Min = {np.min(values):.7g}  Max = {np.max(values):.7g}"
    )
