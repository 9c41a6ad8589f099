"""Figures of a comparison. Each draws on the Axes that it is given; `runs` are their places in the comparison."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from softclock.analyses.compare.result import NAME_WIDTH, Comparison
from softclock.config.units import axis_label, has_dates, on_axis, unit_name, years
from softclock.formats.text import excerpt
from softclock.model.parameters import age_column
from softclock.reporting.plots import plot_density
from softclock.reporting.style import BLUE, COLOURS, GREY, INK, ORANGE, RED

MARKERS = "osD^vPX"


def run_colour(run: int) -> str:
    """The first run keeps its own, however many follow."""
    return COLOURS[run and 1 + (run - 1) % (len(COLOURS) - 1)]


def run_style(comparison: Comparison, run: int) -> dict[str, Any]:
    colour, label = run_colour(run), excerpt(list(comparison.runs)[run], 60)
    return {"color": colour, "marker": MARKERS[COLOURS.index(colour)], "markeredgewidth": 0, "label": label}


def _unit(comparison: Comparison) -> str:
    return unit_name(comparison.first.analysis.time_scale)


def _names(comparison: Comparison, clades: Sequence[int]) -> list[str]:
    names = comparison.names(NAME_WIDTH)
    return [names[clade] for clade in clades]


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)


def plot_intervals(ax: Axes, comparison: Comparison, clades: Sequence[int], runs: Sequence[int]) -> None:
    """Means and 95% intervals, with a row for each clade."""
    scale = comparison.first.analysis.time_scale
    ages = np.array([comparison.statistic(name)[list(clades)] for name in ("mean", "lower", "upper")])
    mean, lower, upper = years(ages, scale) if has_dates(scale) else ages
    for place, run in enumerate(runs):
        rows = np.arange(len(clades)) + (place + 1) / (len(runs) + 1) - 0.5
        ax.hlines(rows, lower[:, run], upper[:, run], color=run_colour(run), linewidth=1.1)
        ax.plot(mean[:, run], rows, linestyle="none", markersize=3.5, **run_style(comparison, run))
    _name_rows(ax, _names(comparison, clades))
    ax.set_xlabel(axis_label(scale))
    if not has_dates(scale):
        ax.set_xlim(ax.get_xlim()[1], 0)


def plot_densities(ax: Axes, comparison: Comparison, clade: int, runs: Sequence[int]) -> None:
    """One clade's age in each run."""
    results, ends = list(comparison.runs.values()), []
    for run in runs:
        if (node := comparison.nodes[clade, run]) >= 0:
            ages = on_axis(results[run].draws[age_column(node)].ravel(), results[run].analysis.time_scale)
            plot_density(ax, ages, fill=not run, color=run_colour(run), linewidth=1)
            ends += np.quantile(ages, [0.005, 0.995]).tolist()
    if ends and np.ptp(ends):
        ax.set_xlim(max(min(ends) - 0.05 * np.ptp(ends), 0), max(ends) + 0.05 * np.ptp(ends))
    ax.set_title(_names(comparison, [clade])[0], loc="left", parse_math=False)
    ax.set_ylim(0)
    ax.set_yticks([])
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.spines["left"].set_visible(False)


def plot_shifts(ax: Axes, comparison: Comparison, runs: Sequence[int]) -> None:
    """Every clade's change in mean age from the first run."""
    ages = comparison.statistic("mean")[:, 0]
    ax.axhline(0, color=run_colour(0), linewidth=0.8)
    for run in filter(None, runs):
        _scatter(ax, comparison, run, ages, comparison.shifts[:, run])
    ax.set(xlabel=f"Mean age in the first run ({_unit(comparison)})", ylabel="Change in mean age (%)")
    ax.set_xlim(0)


def plot_widths(ax: Axes, comparison: Comparison, runs: Sequence[int]) -> None:
    """The runs' infinite-sites plots, overlaid."""
    for run in runs:
        _scatter(ax, comparison, run, comparison.statistic("mean")[:, run], comparison.widths[:, run])
    ax.set(xlabel=f"Mean age ({_unit(comparison)})", ylabel=f"Width of 95% interval ({_unit(comparison)})")
    ax.set_xlim(0)
    ax.set_ylim(0)


def _scatter(ax: Axes, comparison: Comparison, run: int, x: np.ndarray, y: np.ndarray) -> None:
    ax.plot(x, y, linestyle="none", markersize=4.5 if len(x) < 50 else 2.5, alpha=0.8, **run_style(comparison, run))


def plot_left_out(ax: Axes, comparison: Comparison) -> None:
    """Each calibration's limits, and its node's age with it and without."""
    table, root = comparison.left_out, comparison.first.analysis.model.tree.root
    clades = [node - root for node in comparison.dropped.values()]
    rows, whole = np.arange(len(table)), comparison.first.ages[clades]
    maxima = table["maximum"][table["maximum"] < math.inf]
    oldest = 1.05 * max(table["upper_without"].max(), whole["upper"].max(), table["minimum"].max(), *maxima)
    spans = table["maximum"].clip(0, oldest) - table["minimum"]
    ax.barh(rows, spans, 0.7, table["minimum"], color=ORANGE, alpha=0.3, linewidth=0, label="Calibration's limits")
    without = [table[f"{name}_without"] for name in ("mean", "lower", "upper")]
    for offset, (mean, lower, upper), colour, marker, label in (
        (-0.15, (whole["mean"], whole["lower"], whole["upper"]), BLUE, "o", "With it"),
        (0.15, without, INK, "s", "Without it"),
    ):
        ax.hlines(rows + offset, lower, upper, color=colour, linewidth=1.1)
        ax.plot(mean, rows + offset, marker, color=colour, markersize=3.5, markeredgewidth=0, label=label)
    _name_rows(ax, _names(comparison, clades))
    for text, flagged in zip(ax.get_yticklabels(), table["flags"], strict=True):
        text.set_color(RED if flagged else INK)
    ax.set(xlabel=f"Age ({_unit(comparison)})", xlim=(oldest, 0))


def plot_influence(ax: Axes, comparison: Comparison, clades: Sequence[int]) -> AxesImage:
    """The change in each clade's mean age (columns) in each later run (rows), in percent."""
    shifts = comparison.shifts[list(clades), 1:].T
    reach = max(float(np.nanmax(abs(shifts))), 5)  # Monte Carlo noise must not look like an effect
    image = ax.imshow(shifts, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    labels = [excerpt(label, NAME_WIDTH + 8) for label in list(comparison.runs)[1:]]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    names = _names(comparison, clades)
    ax.set_xticks(range(len(clades)), names, rotation=90, parse_math=False)
    ax.tick_params(length=0)
    ax.spines[:].set(visible=True, color=GREY)
    return image
