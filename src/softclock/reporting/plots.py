"""The report's figures other than the tree. Each draws on the Axes that it is given."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from softclock.arrays import Floats
from softclock.config.analysis import TimeScale
from softclock.config.units import on_axis, shown, unit_name
from softclock.formats.table import format_cell, printable
from softclock.model.parameters import age_column
from softclock.reporting.conflicts import CalibrationReview
from softclock.reporting.style import CALIBRATION, GREY, INK, POSTERIOR, PRIOR
from softclock.reporting.time_tree import plot_time_tree
from softclock.runs.rate_variance import PARTS
from softclock.runs.result import Result, summarise
from softclock.runs.verdict import GOOD_RHAT, LEAST_ESS
from softclock.runs.width_fit import WidthFit, fit_widths
from softclock.sampling.draws import Draws

_TRACE_POINTS = 2000  # over all chains
_TRACED_CHAINS = 8
_LONGEST_TICK = 4  # characters, for five labels to fit under a small panel


def plot_result_tree(ax: Axes, result: Result) -> None:
    """The time tree with its intervals, calibrations and clade names."""
    model, names, scale = result.analysis.model, result.analysis.clade_names, result.analysis.time_scale
    ages, intervals = result.mean_ages, result.intervals()
    plot_time_tree(ax, model.tree, ages, intervals=intervals, calibrations=model.calibrations, names=names, scale=scale)
    if result.distribution == "Prior":
        ax.set_xlabel(f"{ax.get_xlabel()}, from the prior alone")


def plot_density(ax: Axes, sample: Floats, *, fill: bool = False, **style: Any) -> float:
    """A smoothed density that stops at hard bounds. Returns its height."""
    # A heavy tail would otherwise take up the whole grid.
    low, high = np.quantile(sample, [0.001, 0.999])
    kept = sample[abs(sample - (low + high) / 2) <= high - low]
    if len(np.unique(kept)) < 10:
        ax.axvline(float(sample.mean()), **style)
        return 0.0
    grid, density, _ = array_stats.kde(kept, bw="silverman", bw_fct=1.2, grid_len=200)
    (line,) = ax.plot([grid[0], *grid, grid[-1]], [0, *density, 0], **style)
    if fill:
        ax.fill_between(grid, density, color=line.get_color(), alpha=0.2, linewidth=0)
    return float(density.max())


def plot_calibration(ax: Axes, review: CalibrationReview, scale: TimeScale | None = None) -> None:
    """The calibration as written, the effective prior, and the posterior."""
    scale = scale or TimeScale()
    factor, calibration = np.ptp(on_axis([0, 1], scale)), review.calibration
    ends = [limit for limit in calibration.limits if 0 < limit < math.inf]
    heights = []
    for sample, label, colour in ((review.prior, "Effective prior", PRIOR), (review.posterior, "Posterior", POSTERIOR)):
        if sample is not None:
            heights.append(plot_density(ax, on_axis(sample, scale), fill=True, color=colour, label=label, linewidth=1))
            ends += np.quantile(sample, [0.005, 0.99]).tolist()
    margin = 0.1 * np.ptp(ends) or 0.1 * max(ends)
    ages = np.linspace(max(min(ends) - margin, 0), max(ends) + margin, 400)
    density = np.exp(calibration.log_density(ages)) / calibration.mass / factor
    ax.plot(on_axis(ages, scale), density, color=CALIBRATION, linestyle=(0, (3, 1.2)), linewidth=1, label="Calibration")
    top = 1.08 * max(*heights, np.quantile(density, 0.99)) or 1
    ax.set(xlim=sorted(on_axis(ages[[0, -1]], scale)), ylim=(0, top), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    if max(len(f"{tick:g}") for tick in ax.get_xticks()) > _LONGEST_TICK:
        ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 4, 5, 10]))
    ax.spines["left"].set_visible(False)


def plot_infinite_sites(
    ax: Axes, draws: Draws, scale: TimeScale | None = None, *, label: str = "Posterior", colour: str = POSTERIOR
) -> WidthFit:
    """Each node's 95% interval width against its mean age, with a line through the origin."""
    scale = scale or TimeScale()
    summary = summarise(draws.ages)
    means, widths = shown(summary["mean"], scale), shown(summary["upper"] - summary["lower"], scale)
    return plot_widths_by_age(ax, means, widths, unit_name(scale), label, colour)


def plot_widths_by_age(ax: Axes, means: Floats, widths: Floats, unit: str, label: str, colour: str) -> WidthFit:
    fit = fit_widths(means, widths)
    legend = f"w = {format_cell(fit.slope, 3)} t" + f",  R² = {fit.r_squared:.3f}" * (not math.isnan(fit.r_squared))
    size = 4.5 if len(means) < 50 else 3
    ax.plot(means, widths, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.75)
    ax.plot([0, means.max()], [0, fit.slope * means.max()], color=colour, linewidth=0.9, label=f"{label}: {legend}")
    ax.set(xlabel=f"Mean age, t ({unit})", ylabel=f"Width of 95% interval, w ({unit})")
    ax.update_datalim([(0, 1.2 * widths.max())])  # room for the legend above the highest point
    ax.set_xlim(0, auto=None)
    ax.set_ylim(0, auto=None)
    ax.legend(loc="upper left")
    return fit


def plot_trace(ax: Axes, result: Result, column: str) -> None:
    """One line for each chain."""
    draws, analysis = result.draws, result.analysis
    values, label = draws[column][:_TRACED_CHAINS], column
    if column.startswith("t_n"):
        values = shown(values, analysis.time_scale)
        names = {age_column(node): name for node, name in analysis.clade_names.items()}
        label = names.get(column, "root" if column == draws.columns[0] else column)
        label = f"{column}, {printable(label)}" if label != column else column
        label += " (Ma)" if analysis.time_scale.ma_per_unit else ""
    kept = np.arange(0, values.shape[1], math.ceil(values.size / _TRACE_POINTS))
    ax.plot(kept + 1, values[:, kept].T, linewidth=0.4, alpha=0.75)
    ax.set_title(label, loc="left", parse_math=False)
    ax.margins(x=0)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def plot_agreement(ax: Axes, result: Result) -> None:
    """Mean ages from half of the chains against those from the rest; the halves of the run for one chain or emcee."""
    draws, scale = result.draws, result.analysis.time_scale
    by_chain = len(draws.values) > 1 and not draws.walkers
    halves = np.array_split(shown(draws.ages, scale), 2, axis=0 if by_chain else 1)
    first, second = (half.mean(axis=(0, 1)) for half in halves)
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    ax.plot(first, second, "o", color=INK, markersize=3, markeredgewidth=0)
    whole = "chains" if by_chain else "run"
    unit = " (Ma)" if scale.ma_per_unit else ""
    ax.set(xlabel=f"Mean age{unit}, first half of the {whole}", ylabel=f"Second half of the {whole}")


def plot_variance_shares(axes: Sequence[Axes], variances: dict[str, Floats]) -> None:
    """A histogram of each part's share of the variance of log rates."""
    total = sum(variances.values())
    for ax, (part, variance) in zip(axes, variances.items(), strict=True):
        ax.hist((variance / total).ravel(), 40, range=(0, 1), color=POSTERIOR, histtype="stepfilled")
        ax.set(title=PARTS[part].capitalize(), xlabel="Share of the variance", xlim=(0, 1), yticks=[])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.spines["left"].set_visible(False)


def plot_effective_sizes(ax: Axes, result: Result) -> None:
    """R-hat against effective sample size, with a point for each parameter."""
    rows = result.summary[result.parameters]
    ages = np.char.startswith(rows["column"], "t_n")
    for chosen, marker, colour, label in ((ages, "o", POSTERIOR, "Ages"), (~ages, "s", CALIBRATION, "Others")):
        style: dict[str, Any] = {"color": colour, "markersize": 3, "markeredgewidth": 0, "label": label}
        ax.plot(rows["ess"][chosen], rows["rhat"][chosen], marker, **style)
    ax.axhline(GOOD_RHAT, color=GREY, linewidth=0.6, linestyle="--")
    ax.axvline(LEAST_ESS, color=GREY, linewidth=0.6, linestyle="--")
    ax.set_xlim(0)
    ax.set(xlabel="Effective sample size", ylabel="R-hat")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
