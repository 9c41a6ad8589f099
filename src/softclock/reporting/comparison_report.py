"""The report of a comparison."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from softclock.analyses.compare.result import Comparison
from softclock.config.units import axis_label, has_dates, unit_name
from softclock.formats.text import excerpt
from softclock.reporting import comparison_plots as plots
from softclock.reporting.conflicts import CONFLICT, CONTRADICTED
from softclock.reporting.page import Page
from softclock.reporting.style import COLOURS, WIDTH

_ROWS, _PANELS, _PANELS_ACROSS = 30, 12, 3
_MOST_GROUPS, _MOST_COLUMNS = 4, 12
_MOST_LEFT_OUT = 150  # rows of a figure


def build_report(comparison: Comparison) -> Page:
    subject = excerpt(", ".join(dict.fromkeys(result.analysis.name for result in comparison.runs.values())), 80)
    page = Page(f"{'Each calibration left out' if comparison.dropped else 'Comparison'}: {subject}")
    page.verdict(comparison.verdict, comparison.trusted)
    page.warnings(comparison.warnings)
    if any(flag in (CONFLICT, CONTRADICTED) for _, flag, *_ in comparison.flags):
        page.notice("Some calibrations are at odds with the data or with each other. See Flags.", "warning")
    for note in comparison.notes:
        page.notice(note)
    if comparison.dropped:
        _left_out(page, comparison)
    _runs(page, comparison)
    _ages(page, comparison)
    _flags(page, comparison)
    _settings(page, comparison)
    return page


def _left_out(page: Page, comparison: Comparison) -> None:
    page.heading("Calibrations left out")
    page.paragraph(
        "Without its calibration, a node's age is what the sequences and the other calibrations predict. If that lies "
        "outside the calibration, it or another is wrong. If the intervals are much wider without it, it carries the "
        "analysis; where it also conflicts with another, their narrowness is false (dos Reis & Yang 2013, section 3)."
    )
    page.table(*comparison.left_out_table(), digits=3)
    height = 0.22 * min(len(comparison.dropped), _MOST_LEFT_OUT)
    caption = "Means and 95% intervals. A density's limits are its 95% range. Red names are contradicted."
    with page.figure("left-out", caption, (WIDTH, 1.1 + height)) as figure:
        plots.plot_left_out(figure.subplots(), comparison)
        figure.legend(loc="outside upper center", ncols=3)
    caption = "How far each clade's mean age moves when a calibration is left out. Red is older."
    with page.figure("influence", caption, (WIDTH, 2.4 + 0.7 * height)) as figure:
        image = plots.plot_influence(figure.subplots(), comparison, comparison.notable_clades(_ROWS))
        figure.colorbar(image, label="Change (%)")


def _runs(page: Page, comparison: Comparison) -> None:
    page.heading("Runs")
    page.paragraph(
        "Each is measured against the first: the largest change in a mean age, and the median ratio of the intervals' "
        "widths. To draw a run's own report, give its folder to softclock report."
    )
    header, rows = comparison.runs_table()
    page.table([*header, "folder"], [[*row, comparison.folders.get(str(row[0]))] for row in rows], digits=3)


def _ages(page: Page, comparison: Comparison) -> None:
    n_runs, scale = len(comparison.runs), comparison.first.analysis.time_scale
    page.heading("Ages")
    groups = np.array_split(np.arange(1, n_runs), -(-(n_runs - 1) // (len(COLOURS) - 1)))
    if len(groups) > (1 if comparison.dropped else _MOST_GROUPS):
        page.paragraph("There are too many runs to overlay them all; comparison.tsv has every run and clade.")
        groups = [] if comparison.dropped else groups[:_MOST_GROUPS]
    for number, later in enumerate(groups, 1):
        _overlays(page, comparison, [0, *later.tolist()], f"-{number}" * (len(groups) > 1))
    if n_runs <= _MOST_COLUMNS:
        what = "dates" if has_dates(scale) else f"ages in {unit_name(scale)}"
        page.paragraph(f"Mean {what}, with 95% equal-tail intervals. comparison.tsv has these and more.")
        page.table(*comparison.ages_table(range(len(comparison.nodes)), range(n_runs)))


def _overlays(page: Page, comparison: Comparison, runs: list[int], suffix: str) -> None:
    styles = [plots.run_style(comparison, run) for run in runs]
    across = max(min(len(runs), 120 // (max(len(style["label"]) for style in styles) + 10)), 1)
    room = 0.16 * -(-len(runs) // across)

    def legend(figure: Figure) -> None:
        marks, labels = [Line2D([], [], **style) for style in styles], [style["label"] for style in styles]
        figure.legend(marks, labels, loc="outside upper center", ncols=across)

    clades = comparison.notable_clades(_ROWS)
    caption = "Means and 95% intervals"
    caption += "." if len(clades) == len(comparison.nodes) else ", of the main clades and those that move most."
    height = 0.7 + room + len(clades) * (0.1 + 0.055 * len(runs))
    with page.figure(f"intervals{suffix}", caption, (WIDTH, height)) as figure:
        plots.plot_intervals(figure.subplots(), comparison, clades, runs)
        legend(figure)

    clades = comparison.notable_clades(_PANELS)
    down = -(-len(clades) // _PANELS_ACROSS)
    height = 0.4 + room + 1.3 * down
    with page.figure(f"densities{suffix}", "Each run's density of the age.", (WIDTH, height)) as figure:
        for place, clade in enumerate(clades, 1):
            plots.plot_densities(figure.add_subplot(down, _PANELS_ACROSS, place), comparison, clade, runs)
        figure.supxlabel(axis_label(comparison.first.analysis.time_scale), fontsize="medium")
        legend(figure)

    caption = "Every clade. Left: the change from the first run. Right: the infinite-sites plots, overlaid."
    with page.figure(f"shifts{suffix}", caption, (WIDTH, 2.8 + room)) as figure:
        left, right = figure.subplots(1, 2)
        plots.plot_shifts(left, comparison, runs)
        plots.plot_widths(right, comparison, runs)
        legend(figure)


def _flags(page: Page, comparison: Comparison) -> None:
    page.heading("Flags")
    if not comparison.flags:
        page.paragraph("No calibration is truncated by the tree, contradicted by the data or in conflict with another.")
        return
    page.paragraph(
        "These are rules of thumb that say where to look, and not tests. Numbers are of the first run that is flagged."
    )
    page.bullets(f"{name}: {flag}. {text} [{runs}]" for name, flag, runs, text in comparison.flags)


def _settings(page: Page, comparison: Comparison) -> None:
    page.heading("Settings")
    settings = [result.analysis.settings for result in comparison.runs.values()]
    keys = list(dict.fromkeys(key for each in settings for key in each))
    if differing := [key for key in keys if len({each.get(key) for each in settings}) > 1]:
        rows = zip(comparison.runs, settings, strict=True)
        page.table(["run", *differing], [[label, *map(each.get, differing)] for label, each in rows])
    with page.folded("Settings that all runs share"):
        page.preformatted("\n".join(f"{key} = {settings[0][key]}" for key in keys if key not in differing))
