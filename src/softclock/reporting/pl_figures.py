"""Figures 1, 2, 3 and 5 of Sanderson (2002): what changes with the smoothing value."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from softclock.arrays import Floats
from softclock.formats.table import printable
from softclock.penalized.cross_validation import CrossValidation
from softclock.reporting.style import BLUE, GREEN, GREY, RED


def plot_scores(ax: Axes, validation: CrossValidation) -> None:
    trials, best = validation.trials, validation.best
    smoothing, scores = [trial.estimator.smoothing for trial in trials], [trial.score for trial in trials]
    ax.plot(smoothing, scores, "o-", color=BLUE, label="Penalized likelihood")
    for trial, label, colour in ((validation.clock, "Clock", RED), (validation.nprs, "NPRS", GREEN)):
        if not trial.failure:
            ax.axhline(trial.score, color=colour, linestyle="--", linewidth=0.9, label=label)
    if np.nanmax([*scores, validation.clock.score, validation.nprs.score]) > 20 * best.score > 0:
        ax.set_yscale("log")
    _finish(ax, "Cross-validation score", best.estimator.smoothing, "Best")


def plot_paths(ax: Axes, smoothing: Sequence[float], paths: Mapping[str, Floats], label: str, used: float) -> None:
    for name, values in paths.items():
        ax.plot(smoothing, values, "o-", markersize=3, label=printable(name).replace("_", " "))
    values = np.array(list(paths.values()))
    if values.max() > 100 * np.median(values) > 0:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.08 * values.max() or 1)
    _finish(ax, label, used, "Used")


def _finish(ax: Axes, label: str, smoothing: float, role: str) -> None:
    ax.axvline(smoothing, color=GREY, linestyle=":", linewidth=1, label=f"{role}: {smoothing:g}")
    ax.set(xscale="log", xlabel="Smoothing", ylabel=label)
    # The house style sets no mathematics, which the usual labels of a log axis are.
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
