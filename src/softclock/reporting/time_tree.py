"""Trees drawn against time, and against substitutions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from softclock.arrays import Floats
from softclock.config.analysis import TimeScale
from softclock.config.units import axis_label, has_dates, on_axis
from softclock.formats.table import printable
from softclock.model.calibrations import Calibration
from softclock.model.tree import Tree
from softclock.reporting.geology import ranks_for
from softclock.reporting.style import CALIBRATION, INK, POSTERIOR, WIDTH

MOST_NAMED_TIPS = 1500
_FEW_NAMES = 30  # of clades: they fit even where the tips' do not
_STRIP = 11.0  # points: the height of one rank of the geological scale
_LETTER = 0.6  # a letter's width, as a share of the font's size
_TALL = 800.0  # points: a taller tree has its scale at the top too
_SEGMENTS_PER_LINE = 5000  # the raster back end refuses very long paths


def tree_figure_size(tree: Tree) -> tuple[float, float]:
    """Inches in which every tip's name can be read; one page for a tree too large to name its tips."""
    if tree.n_tips > MOST_NAMED_TIPS:
        return WIDTH, 9.0
    return WIDTH, 1.2 + max(min(0.28 * tree.n_tips, 4.0), min(0.16 * tree.n_tips, 8.0), 0.095 * tree.n_tips)


def plot_time_tree(
    ax: Axes,
    tree: Tree,
    ages: Floats,
    *,
    intervals: Floats | None = None,
    calibrations: Mapping[int, Calibration | tuple[float, float]] | None = None,
    names: Mapping[int, str] | None = None,
    scale: TimeScale | None = None,
) -> None:
    """`ages` has every node, and `intervals` a lower and an upper limit for each internal node, in the model's unit.

    A calibration is a density, or a minimum and a maximum (0 and infinity where there is none). `names` labels nodes.
    """
    scale, names = scale or TimeScale(), names or {}
    place = partial(on_axis, scale=scale)
    calibrations = calibrations or {}
    limits = {node: given.limits if isinstance(given, Calibration) else given for node, given in calibrations.items()}
    oldest = float(ages.max() if intervals is None else max(ages.max(), np.nanmax(intervals)))
    # A far maximum runs off the axis rather than squeeze the tree.
    oldest = 1.03 * max([oldest, *(age for pair in limits.values() for age in pair if age < 1.3 * oldest)]) or 1.0
    longest = min(max(map(len, tree.names)), 50)  # the tips' names narrow the tree, so the root's takes more of it
    oldest = max(oldest, ages[tree.root] * (1 + 0.013 * (1 + longest / 60) * min(len(names.get(tree.root, "")), 30)))
    geological = bool(scale.ma_per_unit)
    drawing = _Drawing(ax, tree, place(ages), float(place(oldest)), float(place(0)), 2 * _STRIP * geological)
    drawing.name_tips(italic=not has_dates(scale))  # dated tips are samples, not species
    if geological:
        _geological_scale(drawing)
    else:
        for tick in ax.get_xticks():
            ax.axvline(tick, color="#e8e8e8", linewidth=0.5, zorder=0)
    ax.set_xlabel(axis_label(scale))

    key = []
    if intervals is not None:
        rows = drawing.y[tree.root :]
        style = {"color": POSTERIOR, "alpha": 0.45, "solid_capstyle": "butt"}
        drawing.segments(place(intervals[:, 0]), place(intervals[:, 1]), rows, rows, linewidth=drawing.bar, **style)
        key.append(Line2D([], [], linewidth=4, label="95% interval", **style))  # type: ignore[arg-type]
    if limits:
        key += _mark_calibrations(drawing, limits, ages, oldest, scale)
    if drawing.font or len(names) <= _FEW_NAMES:
        above = offset_copy(ax.transData, ax.get_figure(), -2, drawing.bar / 2 + 0.5, units="points")  # type: ignore[arg-type]
        for node, name in names.items():
            size = max(drawing.font - 1.5, 5)
            drawing.text(drawing.x[node], drawing.y[node], name, size, ha="right", va="bottom", transform=above)
    if key:
        ax.legend(handles=key, loc="lower left", bbox_to_anchor=(0, 1 + 14 * drawing.tall / drawing.height), ncols=3)


def plot_phylogram(ax: Axes, tree: Tree, lengths: Floats, *, label: str = "Substitutions per site") -> None:
    """`lengths` has the branch above every node; the root's is ignored."""
    depth, parent, length = [0.0] * tree.n_nodes, tree.parent.tolist(), lengths.tolist()
    for node in reversed(tree.upward):
        depth[node] = depth[parent[node]] + length[node]
    deepest = max(depth) or 1.0
    _Drawing(ax, tree, np.array(depth), -0.02 * deepest, deepest).name_tips()
    ax.set_xlabel(label)


class _Drawing:
    """Branches and tip names from `left` to `right`, with `margin` points kept free for a scale."""

    def __init__(self, ax: Axes, tree: Tree, x: Floats, left: float, right: float, margin: float = 0) -> None:
        self.ax, self.x, self.y, self.left, self.right = ax, x, _rows(tree), left, right
        box, dpi = ax.get_window_extent(), ax.figure.dpi
        width, self.height = box.width * 72 / dpi, box.height * 72 / dpi
        if ax.figure.get_layout_engine() and len(ax.figure.axes) == 1:  # type: ignore[union-attr]
            width, self.height = np.array(ax.figure.bbox.size) * 72 / dpi - (12, 55)  # what the layout will give it
        self.tall = self.height > _TALL
        padding = 8.0
        self.row = max(self.height - 2 * padding - margin * (1 + self.tall), 1) / max(tree.n_tips - 0.5, 1)  # points
        self.font = min(0.85 * self.row, 8.0) if self.row >= 3.5 else 0.0
        self.bar = float(np.clip(0.5 * self.row, 1.2, 5))  # an interval's thickness
        self.crowded = tree.n_tips > MOST_NAMED_TIPS

        self.names = [printable(name.replace("_", " ")) for name in tree.names] if self.font else []
        longest = max(map(_width, sorted(self.names, key=len)[-30:]), default=0)
        if longest * self.font > 0.45 * width:
            self.font = 0.45 * width / longest
        self.span = width - longest * self.font - 5  # points from `left` to `right`
        point = (right - left) / self.span
        ax.set_xlim(left, left + width * point)
        under, over = (padding + margin) / self.row, (padding + margin * self.tall) / self.row
        ax.set_ylim(tree.n_tips - 0.75 + under, -0.25 - over)
        low, high = sorted((left, right))
        ticks = MaxNLocator(8, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        ax.set_xticks([tick for tick in ticks if low <= tick <= high])
        ax.set_yticks([])
        ax.tick_params(top=self.tall, labeltop=self.tall)
        ax.spines[["left", "right"]].set_visible(False)
        ax.spines["top"].set_visible(self.tall)
        ax.spines[["top", "bottom"]].set_bounds(low, high)

        below = np.flatnonzero(tree.parent >= 0)
        first, last = np.array([(tree.children[node][0], tree.children[node][-1]) for node in tree.internal]).T
        style = {"color": INK, "linewidth": float(np.clip(self.row / 12, 0.35, 1)), "zorder": 3}
        self.segments(x[tree.parent[below]], x[below], self.y[below], self.y[below], **style)
        self.segments(x[tree.root :], x[tree.root :], self.y[first], self.y[last], **style)

    def name_tips(self, italic: bool = True) -> None:
        gap, drop = 3 * (self.right - self.left) / self.span, 0.3 * self.font / self.row
        for tip, name in enumerate(self.names):
            self.text(self.x[tip] + gap, tip + drop, name, self.font, style="italic" if italic else "normal")

    def segments(self, x0: Floats, x1: Floats, y0: Floats, y1: Floats, **style: Any) -> None:
        gap = np.full(len(x0), np.nan)
        x, y = np.column_stack([x0, x1, gap]), np.column_stack([y0, y1, gap])
        for start in range(0, len(x), _SEGMENTS_PER_LINE):
            part = slice(start, start + _SEGMENTS_PER_LINE)
            self.ax.plot(x[part].ravel(), y[part].ravel(), rasterized=self.crowded, **style)

    def text(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        self.ax.text(
            x, y, printable(text), fontsize=size, parse_math=False, in_layout=False, color=INK, zorder=5, **style
        )


def _width(text: str) -> float:
    """As a multiple of the font's size."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=1), ismath=False)[0] + 0.3


def _rows(tree: Tree) -> Floats:
    """Tips go down the page in Newick order, and each node lies midway between its outer children."""
    rows = [float(node) for node in range(tree.n_nodes)]
    for node in reversed(tree.internal):
        children = tree.children[node]
        rows[node] = (rows[children[0]] + rows[children[-1]]) / 2
    return np.array(rows)


def _mark_calibrations(
    drawing: _Drawing, limits: dict[int, tuple[float, float]], ages: Floats, oldest: float, scale: TimeScale
) -> list[Line2D]:
    """A dot on the node and, below its bar, a triangle at each bound. Returns the legend's entries."""
    nodes = list(limits)
    lower, upper = np.array(list(limits.values()), dtype=float).T
    rows = drawing.y[nodes] + (drawing.bar / 2 + 1.5) / drawing.row
    young = np.where(lower > 0, lower, np.minimum(ages[nodes], upper))
    old = np.where(np.isfinite(upper), np.minimum(upper, oldest), np.maximum(ages[nodes], lower))
    ends = on_axis([young, old], scale)
    drawing.segments(ends[0], ends[1], rows, rows, color=CALIBRATION, linewidth=0.7, linestyle=":")
    marks: dict[str, Any] = {"color": CALIBRATION, "markersize": max(drawing.bar, 3), "markeredgewidth": 0}
    drawing.ax.plot(drawing.x[nodes], drawing.y[nodes], "o", zorder=4, **marks)
    key, visible = [], (lower > 0, upper <= oldest)
    for at, marker, bound, present in zip(ends, "<>", ("minimum", "maximum"), visible, strict=True):
        if present.any():
            drawing.ax.plot(at[present], rows[present], marker, **marks)
            key.append(Line2D([], [], marker=marker, linestyle="", color=CALIBRATION, label=f"Calibration {bound}"))
    return key


def _geological_scale(drawing: _Drawing) -> None:
    ax, oldest, strip, size = drawing.ax, drawing.left, _STRIP / drawing.row, 6.0
    bottom, top = ax.get_ylim()
    for level, rank in enumerate(ranks_for(oldest)):
        rows = [bottom - (2 - level) * strip, *([top + (1 - level) * strip] if drawing.tall else [])]
        young = 0.0
        for index, interval in enumerate(rank):
            old = min(interval.base, oldest)
            if old <= young:
                break
            if level == 0 and index % 2:
                ax.axvspan(young, old, color="#f2f2f2", linewidth=0, zorder=0)
            letters = (old - young) / oldest * drawing.span / (size * _LETTER)
            label = next((text for text in (interval.name, interval.short) if len(text) + 0.3 <= letters), "")
            for row in rows:
                box = Rectangle((young, row), old - young, strip, fc=(interval.colour, 0.7), ec=INK, linewidth=0.3)
                ax.add_artist(box)
                drawing.text((young + old) / 2, row + 0.7 * strip, label, size, ha="center")
            young = old
