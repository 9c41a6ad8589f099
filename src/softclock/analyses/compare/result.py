"""Several runs side by side, with their nodes matched by clade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from softclock.arrays import Floats, Ints
from softclock.config.units import has_dates, shown, unit_name
from softclock.formats.table import Row, format_cell, format_screen, printable
from softclock.model.parameters import age_column
from softclock.model.tree import Tree
from softclock.reporting.conflicts import CONFLICT, CONTRADICTED, TRUNCATED, CalibrationReview, review_calibrations
from softclock.runs.result import CHECK_COLUMNS, Result, Table, left_out, node_name, table_of
from softclock.runs.verdict import POOR_APPROXIMATION

REJECTED = 0.95  # of what the other calibrations predict lies beyond one of a calibration's limits
NAME_WIDTH = 38
_NAMED_RUNS, _SCREEN_TABLES = 4, 4
_SCREEN_ROWS, _SCREEN_RUNS, _SCREEN_FLAGS = 25, 3, 12


def match_clades(trees: Sequence[Tree]) -> Ints:
    """Clade x tree: its node there, or -1. The first tree's clades come first.

    Where the trees' species differ, a node that divides the species common to all is known by those alone.
    """
    bits = {name: 1 << place for place, name in enumerate(dict.fromkeys(name for tree in trees for name in tree.names))}
    common = sum(bits[name] for name in set.intersection(*(set(tree.names) for tree in trees)))
    clades: dict[int, list[int]] = {}
    for column, tree in enumerate(trees):
        below = [bits[name] for name in tree.names] + [0] * len(tree.internal)
        for node in tree.upward:
            below[tree.parent[node]] |= below[node]
        for node in tree.internal:
            divides = all(below[child] & common for child in tree.children[node])
            clades.setdefault(below[node] & common if divides else below[node], [-1] * len(trees))[column] = node
    return np.array(list(clades.values()))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The first run is the one that the others are measured against."""

    runs: dict[str, Result]  # by label
    dropped: dict[str, int] = field(default_factory=dict)  # by label: the node whose calibration that run leaves out
    notes: tuple[str, ...] = ()
    folders: dict[str, str] = field(default_factory=dict)

    @property
    def first(self) -> Result:
        return next(iter(self.runs.values()))

    @property
    def converged(self) -> bool:
        return all(result.converged for result in self.runs.values())

    @property
    def trusted(self) -> bool:
        return all(result.status == "converged" for result in self.runs.values())

    @property
    def exit_status(self) -> int:
        return max(result.exit_status for result in self.runs.values())

    @property
    def verdict(self) -> str:
        failed = [f"{label}: {result.verdict}" for label, result in self.runs.items() if result.status != "converged"]
        priors = [label for label, result in self.runs.items() if result.distribution == "Prior"]
        of_priors = f" The ages are a sample of the PRIOR in {printable(self._which(priors))}." * bool(priors)
        if not failed:
            return f"All {len(self.runs)} runs converged.{of_priors}"
        head = f"NOT CONVERGED: {len(failed)} of {len(self.runs)} runs, so differences may be noise.{of_priors}"
        if self.converged:
            head = f"{POOR_APPROXIMATION} in {len(failed)} of {len(self.runs)} runs.{of_priors}"
        more = [f"The table of runs shows the other {len(failed) - _NAMED_RUNS}."] * (len(failed) > _NAMED_RUNS)
        return "\n".join([head, *map(printable, failed[:_NAMED_RUNS]), *more])

    @cached_property
    def nodes(self) -> Ints:
        """Clade x run; -1 where a run's tree lacks the clade."""
        return match_clades([result.analysis.model.tree for result in self.runs.values()])

    @cached_property
    def _given_names(self) -> list[list[str]]:
        """Clade x run: the name that the run gives it, if any."""
        analyses = [run.analysis for run in self.runs.values()]
        return [
            [analysis.clade_names.get(node, "") for analysis, node in zip(analyses, nodes, strict=True)]
            for nodes in self.nodes.tolist()
        ]

    @cached_property
    def _disputed_names(self) -> set[str]:
        """Those that mean one clade in one run and another in another, as on rival trees."""
        meanings: dict[str, dict[int, set[int]]] = {}
        for clade, names in enumerate(self._given_names):
            for run, name in enumerate(names):
                meanings.setdefault(name, {}).setdefault(run, set()).add(clade)
        return {name for name, runs in meanings.items() if name and len(set(map(frozenset, runs.values()))) > 1}

    def names(self, width: int | None = None) -> list[str]:
        """Of the clades: one given in any run, or else two tips. Rival clades may have the same two, so get numbers.

        A name that means another clade in another run says in which runs it means this one.
        """
        names: dict[str, None] = {}
        for clade, (nodes, given) in enumerate(zip(self.nodes.tolist(), self._given_names, strict=True), 1):
            held = [(run.analysis, node) for run, node in zip(self.runs.values(), nodes, strict=True) if node >= 0]
            analysis, node = min(held, key=lambda pair: pair[1] not in pair[0].clade_names)
            name = node_name(analysis, node, width)
            if (whole := analysis.clade_names.get(node)) in self._disputed_names:
                name = node_name(analysis, node, width and width // 2) + " in "
                runs = self._which([label for label, own in zip(self.runs, given, strict=True) if own == whole])
                name += runs if not width or len(name + runs) <= width else "~" + runs[len(name) + 1 - width :]
            name = printable(name)
            names[f"{name} #{clade}" if name in names else name] = None
        return list(names)

    def _own_names(self) -> Iterator[str]:
        """For the rows of `table`: the run's own name for the node, or else the one that the clade has in all."""
        for shared, nodes, given in zip(self.names(), self.nodes.tolist(), self._given_names, strict=True):
            is_disputed = not self._disputed_names.isdisjoint(given)
            for run, node, name in zip(self.runs.values(), nodes, given, strict=True):
                if node >= 0:
                    yield printable(node_name(run.analysis, node)) if name or is_disputed else shared

    def statistic(self, column: str) -> Floats:
        """A numeric column of the runs' `ages`, as clade x run."""
        values = np.full(self.nodes.shape, np.nan)
        for index, (result, nodes) in enumerate(zip(self.runs.values(), self.nodes.T, strict=True)):
            values[nodes >= 0, index] = result.ages[column][nodes[nodes >= 0] - result.analysis.model.tree.root]
        return values

    @cached_property
    def shifts(self) -> Floats:
        """Clade x run: by how many percent the mean age exceeds the first run's."""
        means = self.statistic("mean")
        return 100 * (means / means[:, :1] - 1)

    @cached_property
    def widths(self) -> Floats:
        return self.statistic("upper") - self.statistic("lower")

    @cached_property
    def reviews(self) -> dict[str, list[CalibrationReview]]:
        return {label: review_calibrations(run.analysis, run.draws, run.prior) for label, run in self.runs.items()}

    @cached_property
    def table(self) -> Table:
        """A row for each clade and run: the run's own row of `ages`, with its width, shift and flags."""
        labels, results = list(self.runs), list(self.runs.values())
        clades, runs = np.nonzero(self.nodes >= 0)
        places = list(zip(runs.tolist(), self.nodes[clades, runs].tolist(), strict=True))
        rows = [results[run].ages[node - results[run].analysis.model.tree.root] for run, node in places]
        flags = {(run, each.node): each.flags for run, label in enumerate(labels) for each in self.reviews[label]}
        columns = [name for name in self.first.ages.dtype.names or () if name not in ("name", *CHECK_COLUMNS)]
        own: dict[str, ArrayLike] = {name: [row[name] for row in rows] for name in columns}
        own |= {"width": self.widths[clades, runs], "shift_percent": self.shifts[clades, runs]}
        own["flags"] = [", ".join(flags.get(place, ())) for place in places]
        return table_of({"clade": clades + 1, "name": list(self._own_names()), "run": np.array(labels)[runs], **own})

    @cached_property
    def left_out(self) -> Table:
        """A row for each calibration left out: what the others then make of its node, and of the whole tree."""
        analysis, nodes = self.first.analysis, list(self.dropped.values())
        limits = np.reshape([analysis.model.calibrations[node].limits for node in nodes], (-1, 2))
        samples = [self.runs[label].draws[age_column(node)] for label, node in self.dropped.items()]
        below = np.array([np.mean(ages < low) for ages, low in zip(samples, limits[:, 0], strict=True)])
        above = np.array([np.mean(ages > high) for ages, high in zip(samples, limits[:, 1], strict=True)])
        has_data = self.first.distribution == "Posterior"
        clades = np.array(nodes, dtype=int) - analysis.model.tree.root
        runs = np.array([list(self.runs).index(label) for label in self.dropped], dtype=int)
        return table_of(
            {
                "node": [age_column(node) for node in nodes],
                "name": [node_name(analysis, node) for node in nodes],
                "minimum": shown(limits[:, 0], analysis.time_scale),
                "maximum": shown(limits[:, 1], analysis.time_scale),
                "mean_with": self.statistic("mean")[clades, 0],
                **{f"{name}_without": self.statistic(name)[clades, runs] for name in ("mean", "lower", "upper")},
                "share_below": below,
                "share_above": above,
                "width_ratio": self._width_ratios[runs],
                "flags": np.where(has_data & (np.maximum(below, above) >= REJECTED), CONTRADICTED, ""),
            }
        )

    @cached_property
    def _width_ratios(self) -> Floats:
        return np.ma.median(np.ma.masked_invalid(self.widths / self.widths[:, :1]), axis=0).filled(np.nan)

    @cached_property
    def flags(self) -> list[tuple[str, str, str, str]]:
        """The clade, the flag, the runs that raise it, and the first one's explanation; the gravest first.

        Where calibrations are left out, only the whole analysis is reviewed; `table` has the flags of the others.
        """
        names, raised = self.names(), dict[tuple[str, str], dict[str, str]]()
        for nodes, (label, reviews) in zip(self.nodes.T.tolist(), self.reviews.items(), strict=True):
            for review in () if label in self.dropped else reviews:
                for flag, text in review.flags.items():
                    raised.setdefault((names[nodes.index(review.node)], flag), {})[label] = text
        for label, row in zip(self.dropped, self.left_out, strict=True):
            if row["flags"]:
                side = "younger" if row["share_below"] > row["share_above"] else "older"
                name = names[self.dropped[label] - self.first.analysis.model.tree.root]
                raised.setdefault((name, CONTRADICTED), {})[label] = (
                    f"Without it, {max(row['share_below'], row['share_above']):.0%} of its node's posterior is {side} "
                    "than it allows: either it or another calibration is wrong."
                )
        flags = [(*key, self._which(list(texts)), next(iter(texts.values()))) for key, texts in raised.items()]
        return sorted(flags, key=lambda flag: (flag[1] not in (CONTRADICTED, CONFLICT), flag[1] == TRUNCATED))

    def _which(self, labels: list[str]) -> str:
        others = [label for label in self.runs if label not in labels]
        if not others:
            return "every run"
        if len(others) < len(labels) - 1 and len(others) <= _NAMED_RUNS:
            return f"every run but: {'; '.join(others)}"
        return "; ".join(labels[:_NAMED_RUNS]) + f"; {len(labels) - _NAMED_RUNS} more" * (len(labels) > _NAMED_RUNS)

    @property
    def warnings(self) -> list[str]:
        """From the checks of each run."""
        found: dict[str, list[str]] = {}
        for label, result in self.runs.items():
            for finding in result.findings:
                found.setdefault(finding, []).append(label)
        return [f"{finding} [{self._which(labels)}]" for finding, labels in found.items()]

    def notable_clades(self, most: int) -> list[int]:
        """The root, then named, calibrated and old clades; and for a third of the room, those that move most."""
        analysis, nodes, moves = self.first.analysis, self.nodes[:, 0], np.nan_to_num(abs(self.shifts)).max(axis=1)
        marks = [2 * (node in analysis.clade_names) + (node in analysis.model.calibrations) for node in nodes]
        main = np.lexsort((-self.statistic("mean")[:, 0], np.negative(marks)))[: most - most // 3]
        ranked = [0, *main.tolist(), *np.argsort(-moves, kind="stable").tolist()]
        return sorted(list(dict.fromkeys(ranked))[:most])

    def ages_table(self, clades: Sequence[int], runs: Sequence[int], width: int | None = None) -> tuple[Row, list[Row]]:
        """A header and rows of text, with a column for each run."""
        labels, results = list(self.runs), list(self.runs.values())
        names, dated = self.names(width), has_dates(self.first.analysis.time_scale)

        def cell(result: Result, node: int) -> str:
            if node < 0:
                return "-"
            row = result.ages[node - result.analysis.model.tree.root]
            if dated:
                return f"{row['date']} ({row['date_early']}, {row['date_late']})"
            return "{} ({}, {})".format(*(format_cell(row[name], 3) for name in ("mean", "lower", "upper")))

        rows: list[Row] = [[names[at], *(cell(results[run], self.nodes[at, run]) for run in runs)] for at in clades]
        return ["clade", *(labels[run] for run in runs)], rows

    def runs_table(self) -> tuple[list[str], list[list[object]]]:
        names, rows = self.names(NAME_WIDTH), list[list[object]]()
        for run, (label, result) in enumerate(self.runs.items()):
            clade = int(np.nan_to_num(abs(self.shifts[:, run]), nan=-1).argmax())
            shift = f"{self.shifts[clade, run]:+.1f}% at {names[clade]}"
            against = [shift, round(self._width_ratios[run], 2)] if run else [None, None]
            ess = np.nan_to_num(result.summary["ess"][result.parameters], nan=np.inf).min()
            rows.append([label, *against, round(ess) if ess < np.inf else np.nan, result.status])
        return ["run", "largest shift", "width ratio", "least ESS", "verdict"], rows

    def left_out_table(self) -> tuple[list[str], list[list[object]]]:
        header = ["calibration", "minimum", "maximum", "mean with", "without", "2.5%", "97.5%", "outside it"]
        rows = list[list[object]]()
        for node, row in zip(self.dropped.values(), self.left_out.tolist(), strict=True):
            _, _, low, high, *ages, below, above, _, _ = row
            limits = low or None, high if high < np.inf else None
            rows.append([node_name(self.first.analysis, node, NAME_WIDTH), *limits, *ages, f"{below + above:.0%}"])
        return header, rows

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.runs)} runs and {len(self.nodes)} clades>"

    def __str__(self) -> str:
        return "\n\n".join(self._paragraphs())

    def _paragraphs(self) -> Iterator[str]:
        scale = self.first.analysis.time_scale
        if self.dropped:
            title = f"Each calibrated node's age ({unit_name(scale)}) with its calibration, and without"
            yield f"{title}\n{format_screen(*self.left_out_table(), digits=3)}"
        elif len(self.runs) > _SCREEN_TABLES * _SCREEN_RUNS:
            yield "There are too many runs to show their ages here; comparison.tsv has them all."
        else:
            clades = self.notable_clades(_SCREEN_ROWS)
            title = f"Mean {'dates' if has_dates(scale) else f'ages ({unit_name(scale)})'} and 95% intervals\n"
            for runs in np.array_split(np.arange(len(self.runs)), -(-len(self.runs) // _SCREEN_RUNS)):
                yield title + format_screen(*self.ages_table(clades, runs.tolist(), NAME_WIDTH))
                title = ""
            yield from left_out(len(clades), len(self.nodes), "comparison.tsv", "clades")
        yield f"Against the first run\n{format_screen(*self.runs_table(), digits=3)}"
        if self.flags:
            lines = [printable(f"{flag}: {name}. {text} [{runs}]") for name, flag, runs, text in self.flags]
            more = [f"flags.tsv has {len(lines) - _SCREEN_FLAGS} more."] * (len(lines) > _SCREEN_FLAGS)
            title = "Flagged calibrations (numbers are of the first run that is flagged)"
            yield "\n".join([title, *lines[:_SCREEN_FLAGS], *more])
        yield from map(printable, (*self.notes, *self.warnings))
        yield self.verdict
