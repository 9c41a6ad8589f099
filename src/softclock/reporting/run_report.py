"""The report of a Bayesian run."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from softclock.config.analysis import Analysis
from softclock.config.units import axis_label, has_dates, shown, unit_name
from softclock.formats.findings import counted
from softclock.formats.table import format_cell, printable
from softclock.model.parameters import age_column
from softclock.model.specification import Likelihood
from softclock.reporting import plots
from softclock.reporting.conflicts import CONFLICT, CONTRADICTED, STRAINED, TRUNCATED, CalibrationReview
from softclock.reporting.methods import methods_paragraph
from softclock.reporting.page import Page
from softclock.reporting.references import cited_in
from softclock.reporting.style import CALIBRATION, POSTERIOR, PRIOR, WIDTH
from softclock.reporting.time_tree import MOST_NAMED_TIPS, tree_figure_size
from softclock.runs.rate_variance import PARTS, part_variances
from softclock.runs.result import Result, Table, node_name, with_checks

_PANELS_PER_FIGURE = 24
_MOST_PANELS = 240
_TRACES = 6
_WITH_OVERVIEW = range(121, MOST_NAMED_TIPS + 1)  # tips


def build_report(result: Result, reviews: list[CalibrationReview]) -> Page:
    analysis = result.analysis
    page = Page(f"Divergence times{' under the prior' * (result.distribution == 'Prior')}: {analysis.name}")
    add_verdict(page, result, reviews)
    add_time_tree(page, result)
    if reviews:
        add_calibrations(page, result, reviews)
    if result.rate_variance is not None:
        _rate_variance(page, result, result.rate_variance)
    if len(result.ages) > 1:
        _infinite_sites(page, result)
    _convergence(page, result)
    add_settings(page, result)
    if analysis.model.loci:  # a sample that came with a tree alone has no known model
        page.heading("Methods")
        text = methods_paragraph(result)
        page.paragraph("A draft for your paper. Fill in anything in square brackets.")
        page.notice(text)
        page.bullets(cited_in(text))
    return page


def add_verdict(page: Page, result: Result, reviews: list[CalibrationReview]) -> None:
    page.notice(result.verdict, "good" if result.trusted else "bad" if result.status != "converged" else "warning")
    page.warnings(result.warnings)
    if doubtful := sum(review.doubtful for review in reviews):
        subject = counted(doubtful, "calibration is", "calibrations are")
        page.notice(f"{subject} at odds with the data or with each other. See Calibrations.", "warning")
    root, scale = result.ages[0], result.analysis.time_scale
    if has_dates(scale):
        estimate, interval = f"The root dates from {root['date']}", f"{root['date_early']} to {root['date_late']}"
    else:
        estimate = f"The root's mean age is {format_cell(root['mean'])} {unit_name(scale)}"
        interval = _range([root["lower"], root["upper"]])
    page.paragraph(f"{estimate} (95% interval {interval}).")


def add_time_tree(page: Page, result: Result) -> None:
    analysis, scale = result.analysis, result.analysis.time_scale
    page.heading("Time tree")
    caption = f"Nodes stand at their {result.distribution.lower()} mean ages; bars are 95% equal-tail intervals."
    if analysis.model.calibrations:
        caption += " Orange dots are calibrated nodes, and triangles their bounds, or the 95% range of their density."
    if has_dates(scale):
        caption += " Tips stand at their dates."
    elif scale.ma_per_unit:
        caption += " The geological scale follows the International Chronostratigraphic Chart, v2024/12."
    else:
        caption += " For ages in Ma and a geological scale, set timeunit."
    if analysis.model.tree.n_tips in _WITH_OVERVIEW:
        overview = "The whole tree on one page. The next figure names its tips."
        with page.figure("time-tree-overview", overview, (WIDTH, 5.5)) as figure:
            plots.plot_result_tree(figure.subplots(), result)
    with page.figure("time-tree", caption, tree_figure_size(analysis.model.tree)) as figure:
        plots.plot_result_tree(figure.subplots(), result)

    page.heading("Ages")
    page.paragraph(
        f"In {unit_name(scale)}. A clade without a name is given by two tips whose common ancestor it is. "
        "HPD is the highest-density interval. ages.tsv has this table."
    )
    dates = {"date": "Date", "date_early": "Earliest", "date_late": "Latest"} if has_dates(scale) else {}
    statistics = {"mean": "Mean", "median": "Median", "lower": "2.5%", "upper": "97.5%"}
    statistics |= {"hpd_lower": "HPD from", "hpd_upper": "HPD to"}
    if dates:  # the page has no room for everything
        del statistics["median"]
    _table(page, result.ages, {"node": "Node", "name": "Clade", **dates, **statistics})


def add_calibrations(page: Page, result: Result, reviews: list[CalibrationReview]) -> None:
    analysis, scale = result.analysis, result.analysis.time_scale
    page.heading("Calibrations")
    page.paragraph(
        "A calibration as written is not the prior that the analysis uses. Every node must be younger than its "
        "ancestors, and that, with the prior on the other ages, makes the effective prior. Check that it still says "
        "what the fossil does."
    )
    if reviews[0].prior is None:
        cure = " The command “softclock report” samples it." * bool(analysis.model.loci)
        page.notice(f"No sample of the prior is at hand, so the effective prior is not shown.{cure}")
    conflicts = dict.fromkeys(review.flags[CONFLICT] for review in reviews if CONFLICT in review.flags)
    page.warnings(f"Conflict. {text}" for text in conflicts)
    page.warnings(f"Contradicted: {text}" for text in _explained(reviews, CONTRADICTED, analysis))
    for flag, lead in ((STRAINED, "Strained: the data press against"), (TRUNCATED, "Truncated: the tree reshapes")):
        if explained := _explained(reviews, flag, analysis):
            with page.folded(f"{lead} {counted(len(explained), 'calibration')}"):
                page.bullets(explained)

    drawn = sorted(sorted(reviews, key=lambda review: not review.flags)[:_MOST_PANELS], key=lambda review: review.node)
    if len(drawn) < len(reviews):
        page.paragraph(f"The figures show {len(drawn)} calibrations, flagged ones first; the table has them all.")
    n_figures = math.ceil(len(drawn) / _PANELS_PER_FIGURE)
    for index in range(n_figures):
        panels = drawn[index * _PANELS_PER_FIGURE :][:_PANELS_PER_FIGURE]
        columns = min(len(drawn), 2 if len(drawn) == 4 else 3 if len(drawn) < 10 else 4)
        size = WIDTH * min(1, (columns + 1) / 3), 0.5 + 1.45 * math.ceil(len(panels) / columns)
        name = "calibrations" if n_figures == 1 else f"calibrations-{index + 1}"
        with page.figure(name, "The densities of each calibrated node's age.", size) as figure:
            _calibration_panels(figure, panels, columns, analysis)

    def interval(sample: np.ndarray | None) -> str:
        return "" if sample is None else _range(shown(np.quantile(sample, [0.025, 0.975]), scale), digits=3)

    note = f" Densities are written in the time unit, {scale.ma_per_unit:g} Ma." if scale.ma_per_unit else ""
    page.paragraph(f"95% ranges in {unit_name(scale)}.{note}")
    errors, rows = result.fossil_errors, []
    for review in reviews:
        names = age_column(review.node), node_name(analysis, review.node), str(review.calibration)
        written = _range(shown(review.calibration.quantile([0.025, 0.975]), scale), digits=3)
        chance = [errors.get(review.node)] if errors else []
        ranges = written, interval(review.prior), interval(review.posterior)
        rows.append([*names, *ranges, ", ".join(review.flags), *chance])
    header = ["Node", "Clade", "Density", "As written", "Effective prior", "Posterior", "Flags"]
    page.table(header + ["Chance of error"] * bool(errors), rows, digits=2)


def _explained(reviews: list[CalibrationReview], flag: str, analysis: Analysis) -> list[str]:
    texts = {review.node: review.flags[flag] for review in reviews if flag in review.flags}
    return [f"{age_column(node)} {node_name(analysis, node)}. {text}" for node, text in texts.items()]


def _calibration_panels(figure: Figure, reviews: list[CalibrationReview], columns: int, analysis: Analysis) -> None:
    """Laid out by hand: with this many panels, automatic layout costs as much as drawing them."""
    figure.set_layout_engine(None)
    width, height = figure.get_size_inches()
    margins = {"left": 0.03, "right": 0.97, "top": 1 - 0.65 / height, "bottom": 0.42 / height}
    grid = figure.add_gridspec(math.ceil(len(reviews) / columns), columns, hspace=0.72, wspace=0.16, **margins)
    for index, review in enumerate(reviews):
        ax = figure.add_subplot(grid[divmod(index, columns)])
        plots.plot_calibration(ax, review, analysis.time_scale)
        name = printable(node_name(analysis, review.node, int(17.5 * width / columns))).replace("_", " ")
        ax.text(0, 1.19, name, transform=ax.transAxes, fontsize=6.5)
        label = "  ".join([age_column(review.node), ", ".join(review.flags)])
        colour = CALIBRATION if review.doubtful else "#555555"
        ax.text(0, 1.05, label, transform=ax.transAxes, fontsize=6, color=colour)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper center", ncols=3)
    figure.supxlabel(axis_label(analysis.time_scale), fontsize=8, y=0.04 / height)


def _rate_variance(page: Page, result: Result, table: Table) -> None:
    page.heading("Variation in rates")
    page.paragraph(
        "The variance of a branch's log rate has these parts. "
        + (
            "All loci share the first two, so more loci do not average them out; only calibrations limit their effect."
            if len(table) > 2
            else "One locus cannot show how much of the independent part other loci would share."
        )
    )
    caption = (
        f"The {result.distribution.lower()} of each part's share. Where it is broad, the data cannot tell them apart."
    )
    with page.figure("rate-variance", caption, (WIDTH, 1.9)) as figure:
        axes = figure.subplots(1, len(table), sharex=True)
        plots.plot_variance_shares(axes, part_variances(result.analysis.model, result.draws))
    rows = table[["part", "variance", "share", "share_lower", "share_upper"]].tolist()
    cells = ([PARTS[part].capitalize(), variance, *(f"{x:.0%}" for x in shares)] for part, variance, *shares in rows)
    page.table(["Part", "Variance", "Share", "2.5%", "97.5%"], cells, digits=2)


def _infinite_sites(page: Page, result: Result) -> None:
    model, scale = result.analysis.model, result.analysis.time_scale
    page.heading("Infinite-sites plot")
    samples = [(result.prior, "Prior")] if result.prior and model.likelihood != Likelihood.NONE else []
    samples.append((result.draws, result.distribution))
    caption = "Each point is a node. The line goes through the origin, and R² is the squared correlation."
    with page.figure("infinite-sites", caption, (WIDTH * (len(samples) + 1) / 3, 3)) as figure:
        axes = figure.subplots(1, len(samples), squeeze=False, sharey=True)[0]
        for ax, (draws, label) in zip(axes, samples, strict=True):
            colour = PRIOR if label == "Prior" else POSTERIOR
            fit = plots.plot_infinite_sites(ax, draws, scale, label=label, colour=colour)
            ax.label_outer()
    text = f"An interval's width is about {fit.slope:.0%} of its node's age."
    if has_dates(scale):
        text += " Dated tips measure the rate, so here the points need not approach a line as sequences grow."
    elif model.lineage_variances and model.likelihood != Likelihood.NONE:
        text += (
            " Loci share each lineage's rate, so scatter about the line stays however much is sequenced. The command "
            "“softclock uncertainty” measures what more sites, more loci and neither would remove."
        )
    elif model.likelihood != Likelihood.NONE:
        more = "longer sequences" if not model.clock.relaxed else "more loci and longer sequences"
        text += (
            f" With ever {more} the points fall on a line, whose slope only better calibrations can lower; scatter "
            "about it is uncertainty that more data would remove. "
            "The command “softclock uncertainty” measures the two shares."
        )
    page.paragraph(text)


def _convergence(page: Page, result: Result) -> None:
    page.heading("Convergence")
    rows = result.summary[result.parameters]
    slowest = rows["column"][np.argsort(rows["ess"])].tolist()
    kinds = ([column for column in rows["column"] if column.startswith(kind)] for kind in ("lnL", "mu", "sigma2"))
    first_of_kind = [columns[0] for columns in kinds if columns]
    worst = rows["column"][np.argsort(-rows["rhat"])[0]]
    chosen = list(dict.fromkeys([rows["column"][0], slowest[0], worst, *first_of_kind, *slowest]))[:_TRACES]
    chosen.sort(key=result.draws.columns.index)
    line = "walker" if result.draws.walkers else "chain"
    caption = (
        f"Traces after burn-in, with a colour for each {line}. They include the root and the parameters that mixed "
        "worst, and should overlap and show no trend."
    )
    n_rows = math.ceil(len(chosen) / 2)
    with page.figure("traces", caption, (WIDTH, 0.4 + 1.3 * n_rows)) as figure:
        for index, column in enumerate(chosen):
            plots.plot_trace(figure.add_subplot(n_rows, 2, index + 1), result, str(column))
        figure.supxlabel(f"Draw from the {result.distribution.lower()}", fontsize=8)
    if np.isfinite(rows["rhat"]).any():
        caption = "Left: the points should lie on the line. Right: they should lie below and right of the dashed lines."
        with page.figure("convergence", caption, (WIDTH, 2.7)) as figure:
            left, right = figure.subplots(1, 2)
            plots.plot_agreement(left, result)
            plots.plot_effective_sizes(right, result)
    if len(others := rows[len(result.ages) :]):
        page.heading("Other parameters", 3)
        page.paragraph("Rates are substitutions per site and time unit. parameters.tsv has every column of the sample.")
        _table(page, others, {"column": "Parameter", "mean": "Mean", "lower": "2.5%", "upper": "97.5%"})


def add_settings(page: Page, result: Result) -> None:
    analysis = result.analysis
    page.heading("Settings")
    if analysis.notes:
        page.bullets(analysis.notes)
    if analysis.settings:
        width = max(map(len, analysis.settings))
        page.preformatted("\n".join(f"{key:>{width}} = {value}" for key, value in analysis.settings.items()))
    if analysis.inputs:
        with page.folded("Input files"):
            page.table(["File", "SHA-256"], [(str(path), checksum) for path, checksum in analysis.inputs.items()])


def _table(page: Page, table: np.ndarray, titles: dict[str, str]) -> None:
    rows = table[[*titles, "ess", "rhat"]].tolist()
    page.table([*titles.values(), "ESS", "R-hat"], map(with_checks, rows))


def _range(limits: Iterable[float], digits: int = 4) -> str:
    """With more digits where the two limits would look alike."""
    lower, upper = limits
    if upper > lower:
        digits = max(digits, min(math.ceil(math.log10(abs(upper) / (upper - lower) + 1)) + 1, 8))
    return f"{format_cell(lower, digits)}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{format_cell(upper, digits)}"
