"""The page and the chart of `uncertainty`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from softclock.analyses.uncertainty.result import Uncertainty
from softclock.config.units import unit_name
from softclock.formats.table import printable
from softclock.reporting.page import Page
from softclock.reporting.plots import plot_widths_by_age
from softclock.reporting.style import BLUE, GREEN, INK, ORANGE, PURPLE, WIDTH
from softclock.runs.result import node_name

_MOST_NAMED = 80
_STYLES = {
    "fossils": (ORANGE, "Calibrations and priors"),
    "fossils and rates": (ORANGE, "Calibrations, priors and variation in rates"),
    "rates": (GREEN, "Variation in rates (approximate)"),
    "fossils and lineages": (ORANGE, "Calibrations, priors and lineages' rates"),
    "lineages": (PURPLE, "Lineages' rates"),
    "loci": (GREEN, "Loci's own rates"),
    "sites": (BLUE, "Finite sequences"),
}


def plot_shares(ax: Axes, result: Uncertainty) -> None:
    """A stacked bar for each node, oldest first."""
    table, analysis = result.table, result.analysis
    order, root = np.argsort(-table["mean"], kind="stable"), analysis.model.tree.root
    named, places, left = len(order) <= _MOST_NAMED, np.arange(len(order)), np.zeros(len(order))
    for source, shares in result.shares.items():
        colour, label = _STYLES[source]
        if named:
            ax.barh(places, shares[order], 0.75, left, color=colour, label=label)
        else:
            ax.fill_betweenx(places, left, left + shares[order], step="mid", color=colour, label=label, linewidth=0)
        left = left + shares[order]
    if named:
        ax.errorbar(table["u_F"][order], places, xerr=table["u_error"][order], fmt="none", color=INK, linewidth=0.7)
        marks = ["\N{BULLET} " * (root + row in analysis.model.calibrations) for row in order]
        names = [printable(node_name(analysis, root + row, 40)).replace("_", " ") for row in order]
        ax.set_yticks(places, list(map(str.__add__, marks, names)), parse_math=False)
        ax.tick_params(axis="y", length=0)
    else:
        ticks = np.linspace(0, len(order) - 1, 9).astype(int)
        ax.set_yticks(ticks, [f"{age:.3g}" for age in table["mean"][order][ticks]])
        ax.set_ylabel(f"Nodes in order of mean age ({unit_name(analysis.time_scale)})")
    ax.set(xlim=(0, 1), ylim=(len(order) - 0.5, -0.5), xlabel="Share of the variance")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.2, columnspacing=1)


def build_report(result: Uncertainty) -> Page:
    analysis, table = result.analysis, result.table
    unit = unit_name(analysis.time_scale)
    page = Page(f"Where the uncertainty comes from: {analysis.name}")
    page.notice(result.advice)
    page.verdict(result.verdict, result.trusted)
    page.warnings(result.posterior.warnings)

    page.heading("Shares")
    page.paragraph(
        "w is the width of a node's 95% interval, and w_inf is its limit for infinitely long sequences: the root mean "
        "square over branch lengths that are drawn from the posterior. u_F = w_inf² / w²"
        " is the share of the variance that no length of sequence removes, and u_S = 1 \N{MINUS SIGN} u_F is the "
        "rest (dos Reis & Yang 2013)."
        + " Under a relaxed clock u_F also holds variation in rates: u_rates = (w_inf² \N{MINUS SIGN} w_0²) / w², "
        "where w_0 is the width that is left when the ratios of the ages are fixed at their posterior means."
        * (result.scale_widths is not None)
        + " w_loci is the limit for infinitely many loci too. They share each lineage's rate, so u_neither = w_loci² / "
        "w² stays, and they remove u_loci = u_F \N{MINUS SIGN} u_neither." * bool(result.of_loci)
    )
    named = len(table) <= _MOST_NAMED
    caption = "Oldest node first." + " Dots mark calibrated nodes; black lines are u_F's Monte Carlo error." * named
    with page.figure("uncertainty", caption, (WIDTH, 1 + 0.17 * len(table) if named else 5)) as figure:
        plot_shares(figure.subplots(), result)
    for caveat in result.caveats:
        page.notice(caveat)
    titles = {"node": "Node", "name": "Clade", "mean": f"Mean ({unit})", "w": "w", "w_inf": "w_inf"}
    titles |= {"w_loci": "w_loci"} if result.of_loci else {} if result.scale_widths is None else {"w_0": "w_0"}
    fractions = {name: name for name in result.fractions} | {"u_error": "Error"}
    page.table(
        [*titles.values(), *fractions.values(), "Note"],
        ([*row[list(titles)].tolist(), *(f"{row[name]:.2f}" for name in fractions), row["note"]] for row in table),
    )

    if result.limit and len(table) > 1:
        page.heading("Infinite-sites plot")
        caption = "Each point is a node. Longer sequences would move the blue points to the orange ones."
        with page.figure("uncertainty-widths", caption, (WIDTH * 2 / 3, 3.2)) as figure:
            ax = figure.subplots()
            plot_widths_by_age(ax, table["mean"], table["w_inf"], unit, "Limit", ORANGE)
            plot_widths_by_age(ax, table["mean"], table["w"], unit, "Posterior", BLUE)

    page.heading("Calibrations")
    page.paragraph(
        "Precision is a calibration's width over its midpoint, so less is better; the most precise ones set the limit. "
        f"The limits are the bounds as written, or a density's 95% range, in {unit}. A minimum alone has no width."
    )
    page.table(["Node", "Clade", "Minimum", "Maximum", "Precision", "Posterior w / mean"], result.precision_rows(), 3)
    if analysis.notes:
        page.heading("Notices")
        page.bullets(analysis.notes)
    return page
