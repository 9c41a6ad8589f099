"""The page that `pl` writes."""

from collections.abc import Sequence

import numpy as np

from softclock.analyses.pl.result import PenalizedResult, rows_of
from softclock.formats.text import excerpt
from softclock.penalized.fit import Fit
from softclock.penalized.problem import Method
from softclock.reporting.page import Page
from softclock.reporting.pl_figures import plot_paths, plot_scores
from softclock.reporting.style import WIDTH
from softclock.reporting.time_tree import plot_phylogram, plot_time_tree, tree_figure_size

MOST_ROWS = 500
MOST_CURVES = 5
MOST_TIPS_DRAWN_IN_FULL = 120  # in the trees of rates, which are read for their shape


def report_page(result: PenalizedResult, path: Sequence[Fit]) -> Page:
    """`path` has fits of the same data by increasing smoothing."""
    page = Page(f"{result.input.name}: ages by {result.fit.estimator.name}")
    page.notice(result.headline, "good")
    page.warnings([*result.input.warnings, *result.warnings])
    if result.scale_remark:
        page.notice(result.scale_remark)
    _ages(page, result)
    _rates(page, result, path)
    if result.validation or len(path) > 1:
        page.heading("Smoothing")
        _validation(page, result)
    if len(path) > 1:
        _sensitivity(page, result, path)
    page.heading("Input")
    page.table(("File", "SHA-256"), [(str(file), checksum[:16]) for file, checksum in result.input.inputs.items()])
    page.bullets(result.input.notices)
    page.paragraph("The method is that of Sanderson (2002), Molecular Biology and Evolution 19: 101-109.")
    return page


def _ages(page: Page, result: PenalizedResult) -> None:
    problem, scale = result.fit.problem, result.input.time_scale
    tree, names, ages = problem.tree, problem.clade_names, result.fit.ages
    limits = result.dating.intervals.limits if result.dating.intervals else None
    pairs = zip(tree.internal, problem.lower[tree.root :].tolist(), problem.upper[tree.root :].tolist(), strict=True)
    bounds = {node: (lower, upper) for node, lower, upper in pairs if lower > 0 or upper < np.inf}
    page.heading("Ages")
    caption = result.interval_remark or "These are point estimates; --set resample=1000 adds intervals."
    with page.figure("time_tree", f"The dated tree. {caption}", tree_figure_size(tree)) as figure:
        ax = figure.add_subplot()
        plot_time_tree(ax, tree, ages, intervals=limits, calibrations=bounds, names=names, scale=scale)
    header, rows = result.age_rows(MOST_ROWS)
    part = " ages.tsv has every node." if len(rows) < len(tree.internal) else ""
    page.paragraph(f"Ages are in {result.unit}. A node's rate, in {result.rate_unit}, is its branch's.{part}")
    page.table(header, rows)


def _rates(page: Page, result: PenalizedResult, path: Sequence[Fit]) -> None:
    fit, tree = result.fit, result.fit.problem.tree
    page.heading("Rates")
    page.paragraph(f"Over all branches, in {result.rate_unit}. The ratio is the maximum over the minimum.")
    page.table(list(result.rate_summary), rows_of(result.rate_summary))
    if fit.estimator.method == Method.LF:
        return
    fits = [fit]
    if len(path) > 1:
        fits = sorted([fit, _contrast(fit, path)], key=lambda fit: fit.estimator.smoothing)
    caption = "Each branch is drawn as long as its rate. Under a clock all would be equal."
    size = tree_figure_size(tree) if tree.n_tips <= MOST_TIPS_DRAWN_IN_FULL else (WIDTH, 6.0)
    with page.figure("rate_trees", caption, size) as figure:
        for ax, each in zip(figure.subplots(1, len(fits), squeeze=False)[0], fits, strict=True):
            plot_phylogram(ax, tree, result.per_unit(each.mean_rates), label="Sum of rates from the root")
            ax.set_xticks(ax.get_xticks()[::2])
            if len(fits) > 1:
                ax.set_title(f"Smoothing {each.estimator.smoothing:g}" + (", as used" if each is fit else ""))


def _contrast(fit: Fit, path: Sequence[Fit]) -> Fit:
    """A fit whose rates vary plainly more, but not so much that one branch fills the picture; else the smoothest."""
    own = _variation(fit).mean()
    rougher = [other for other in path if _variation(other).mean() > 1.5 * own]
    if not rougher:
        return path[0] if path[-1] is fit else path[-1]
    return min(rougher, key=lambda other: abs(_variation(other).mean() - max(2.5 * own, 0.5)))


def _validation(page: Page, result: PenalizedResult) -> None:
    if not result.validation:
        page.paragraph(
            "The smoothing value was given. --set cv=yes chooses it by cross-validation, and draws the scores."
        )
        return
    page.paragraph(result.validation_remark)
    caption = "How well each tip's branch is predicted from the others. Lower is better."
    with page.figure("cross_validation", caption, (WIDTH, 2.8)) as figure:
        plot_scores(figure.add_subplot(), result.validation)
    with page.folded("The scores, and the tips that add most to the best one"):
        page.table(("smoothing", "score"), [(f"{value:g}", score) for value, score, _ in rows_of(result.scores)], 6)
        page.table(list(result.tip_scores), list(rows_of(result.tip_scores))[:10])


def _variation(fit: Fit) -> np.ndarray:
    return np.asarray(np.nanstd(fit.rates, axis=0, ddof=1) / np.nanmean(fit.rates, axis=0))


def _sensitivity(page: Page, result: PenalizedResult, path: Sequence[Fit]) -> None:
    problem, used = result.fit.problem, result.fit.estimator.smoothing
    smoothing = [fit.estimator.smoothing for fit in path]
    variation = np.array([_variation(fit) for fit in path])
    ages = result.shown([fit.ages for fit in path])
    rates = result.per_unit(np.array([fit.mean_rates for fit in path]))

    def curves(values: np.ndarray, candidates: Sequence[int]) -> dict[str, np.ndarray]:
        """Named clades first, but always the node that changes most."""
        by_change = [candidates[rank] for rank in np.argsort(-np.ptp(values[:, candidates], axis=0), kind="stable")]
        named = [node for node in by_change if node in problem.clade_names]
        nodes = list(dict.fromkeys([*named[: MOST_CURVES - 1], *by_change[:MOST_CURVES]]))[:MOST_CURVES]
        return {_label(result, node): values[:, node] for node in nodes}

    tree, fixed = problem.tree, problem.fixed
    loci = {f"Locus {number}": column for number, column in enumerate(variation.T, 1)}
    if not 1 < len(loci) <= MOST_CURVES:
        loci = {"Mean of the loci" if len(loci) > 1 else "All branches": variation.mean(axis=1)}
    for name, caption, label, paths in (
        ("rate_variation", "How much rates vary among branches: their standard deviation over their mean.",
         "Coefficient of variation", loci),
        ("rates_by_smoothing", "The rates of the branches above named clades, and above those that change most.",
         "Rate per site", curves(rates, tree.internal[1:] or range(tree.n_tips))),
        ("ages_by_smoothing", "The ages of named clades, and of those that depend most on the smoothing.",
         f"Age ({result.unit})", curves(ages, [node for node in tree.internal if not fixed[node]])),
    ):  # fmt: skip
        if paths:
            with page.figure(name, caption, (WIDTH, 2.6)) as figure:
                plot_paths(figure.add_subplot(), smoothing, paths, label, used)


def _label(result: PenalizedResult, node: int) -> str:
    problem = result.fit.problem
    if node < problem.tree.n_tips:
        return excerpt(problem.tree.names[node], 30)
    name = problem.clade_names.get(node) or ("root" if node == problem.tree.root else problem.tree.describe(node))
    return f"n{node + 1} {excerpt(name, 30)}"
