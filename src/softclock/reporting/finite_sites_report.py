"""The page and the figures of `finite-sites`. Each figure draws on the Axes that it is given."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import LogLocator, NullFormatter

from softclock.analyses.finite_sites.result import FiniteSites
from softclock.config.units import unit_name
from softclock.formats.table import printable
from softclock.reporting.page import Page
from softclock.reporting.style import COLOURS, GREY, INK, WIDTH
from softclock.runs.result import node_name

_SITES = "Sites, n"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def log_scale(ax: Axes, side: str) -> None:
    """Call it after plotting. The labels are plain text, since the house style does not parse mathematics."""

    def label(value: float, _: float) -> str:
        mantissa, exponent = f"{value:.0e}".split("e")
        power = f"10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
        factor = "" if mantissa == "1" else f"{mantissa}\N{MIDDLE DOT}"
        return f"{value:g}" if 0.005 < value < 5000 else factor + power

    ax.set(**{f"{side}scale": "log"})
    axis = ax.xaxis if side == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 40 * low else (1, 3) if high > 10 * low else (1, 2, 5)))
    axis.set_major_formatter(label)
    axis.set_minor_formatter(NullFormatter())


def drawn_nodes(result: FiniteSites) -> list[tuple[int, str, str]]:
    """Row, name and colour: of every node of a small tree, and else of some spread over the ages, named ones first."""
    analysis, means = result.analysis, result.whole.table["mean"]
    root, order = analysis.model.tree.root, np.argsort(-means, kind="stable")
    parts = np.array_split(order[1:], min(len(COLOURS), len(order)) - 1) if len(order) > 1 else []
    rows = [0, *(max(part.tolist(), key=lambda row: root + row in analysis.clade_names) for part in parts)]
    names = [printable(node_name(analysis, root + row, 30)).replace("_", " ") for row in rows]
    return list(zip(rows, names, COLOURS, strict=False))


def plot_ages(ax: Axes, result: FiniteSites) -> None:
    """Means and 95% limits against length."""
    for row, name, colour in drawn_nodes(result):
        ax.plot(result.lengths, result.curves["mean"][:, row], color=colour, label=name)
        for limit in ("lower", "upper"):
            ax.plot(result.lengths, result.curves[limit][:, row], "--", color=colour, linewidth=0.7)
    log_scale(ax, "x")
    ax.set(xlabel=_SITES, ylabel=f"Age ({unit_name(result.analysis.time_scale)})", ylim=(0, None))


def plot_widths(ax: Axes, result: FiniteSites) -> None:
    """Dotted lines are the limits."""
    for row, name, colour in drawn_nodes(result):
        widths, errors = (result.curves[column][:, row] for column in ("w", "w_error"))
        ax.errorbar(result.lengths, widths, errors, fmt="o-", markersize=2.5, color=colour, label=name, elinewidth=0.6)
        ax.axhline(result.whole.table["w_inf"][row], color=colour, linewidth=0.7, linestyle=":")
    log_scale(ax, "x")
    ax.set(xlabel=_SITES, ylabel=f"Width, w ({unit_name(result.analysis.time_scale)})", ylim=(0, None))


def plot_slopes(ax: Axes, result: FiniteSites) -> None:
    ax.plot(result.lengths, result.slopes["slope"][:-1], "o-", markersize=2.5, color=INK)
    ax.axhline(result.slopes["slope"][-1], color=GREY, linewidth=0.7, linestyle=":")
    log_scale(ax, "x")
    ax.set(xlabel=_SITES, ylabel="Slope of w on mean age", ylim=(0, None))


def plot_excess(ax: Axes, result: FiniteSites) -> None:
    """w^2 - w_inf^2 against 1/n on log scales, with the fitted law. Points that error could explain are hollow."""
    grid = np.geomspace(result.lengths[0], result.n_sites, 100)
    for row, name, colour in drawn_nodes(result):
        excess, error = (result.curves[column][:, row] for column in ("excess", "excess_error"))
        for chosen, face in ((excess > 2 * error, colour), ((excess > 0) & (excess <= 2 * error), "white")):
            ax.plot(1 / result.lengths[chosen], excess[chosen], "o", color=colour, markerfacecolor=face, markersize=3.5)
        fitted = result.approach.excess(grid)[:, row]
        ax.plot(1 / grid, np.where(fitted > 0, fitted, np.nan), color=colour, linewidth=0.9, label=name)
    if (result.curves["excess"] > 0).any():
        log_scale(ax, "y")
    log_scale(ax, "x")
    ax.set(xlabel="1/n", ylabel="w² \N{MINUS SIGN} w∞²")


def draw_curves(figure: FigureBase, result: FiniteSites) -> None:
    """The three panels of the paper's figure 9, in a row."""
    ages, widths, slopes = figure.subplots(1, 3)
    plot_ages(ages, result)
    plot_widths(widths, result)
    plot_slopes(slopes, result)
    handles, names = ages.get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=5 if max(map(len, names)) < 16 else 3)


def build_report(result: FiniteSites) -> Page:
    analysis, whole = result.analysis, result.whole.table
    page = Page(f"Intervals against sequence length: {analysis.name}")
    page.notice(result.advice)
    page.verdict(result.verdict, result.trusted)
    page.warnings(result.whole.posterior.warnings)

    page.heading("Widths")
    n_drawn = len(drawn_nodes(result))
    page.paragraph(
        f"At each length, {result.n_replicates:,} samples of sites were drawn without replacement and dated. The last "
        f"point is the whole alignment, of {result.n_sites:,} sites."
        + f" The figures show {n_drawn} of the {len(whole):,} nodes; the slope uses them all."
        * (n_drawn < len(whole))
    )
    caption = (
        "Left: mean ages, and their 95% limits (dashed). Middle: the intervals' widths, with standard errors. Right: "
        "the slope of the infinite-sites plot. Dotted lines are the limits for infinitely many sites."
    )
    with page.figure("finite-sites", caption, (WIDTH, 3.1)) as figure:
        draw_curves(figure, result)
    slopes = ([f"{sites:,.0f}" if math.isfinite(sites) else "infinite", *fit] for sites, *fit in result.slopes.tolist())
    page.table(["Sites", "Slope", "R²"], slopes, digits=3)

    page.heading("The approach to the limit")
    page.paragraph(
        "For long sequences w² \N{MINUS SIGN} w∞² falls as 1/n (dos Reis & Yang 2013). The lines are c / (n + n₀), "
        "fitted to each node; they bend where sequences are so short that the priors hold the interval in."
    )
    caption = "Hollow points are within two standard errors of zero, and those below zero are left out."
    with page.figure("finite-sites-excess", caption, (WIDTH * 0.85, 3.3)) as figure:
        plot_excess(figure.subplots(), result)
        figure.legend(loc="outside right upper")
    page.paragraph(
        f"Widths are in {unit_name(analysis.time_scale)}. The sites needed come from the fitted lines, and are rough; "
        "more replicates and a larger --ess make them less so."
    )
    needed = zip(whole, result.needed_texts(), result.needed["note"], strict=True)
    rows = ([row["node"], row["name"], row["w"], row["w_inf"], f"{row['u_S']:.2f}", *need] for row, *need in needed)
    page.table(["Node", "Clade", "w", "w_inf", "u_S now", f"Sites for u_S = {result.target:g}", "Note"], rows)
    if analysis.notices:
        page.heading("Notices")
        page.bullets(analysis.notices)
    return page
