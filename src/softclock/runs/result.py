"""A posterior sample, summarised."""

from collections.abc import Sized
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from softclock import __version__
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.units import date_text, has_dates, shown, unit_name
from softclock.formats.table import format_screen
from softclock.model.parameters import age_column
from softclock.runs.rate_variance import PARTS, part_variances
from softclock.runs.verdict import POOR_APPROXIMATION, Approximation, Verdict, judge
from softclock.sampling.diagnostics import Diagnostics, diagnose
from softclock.sampling.draws import Draws

Table = NDArray[np.void]  # a structured array: `table["mean"]`, or `pandas.DataFrame(table)`
STATISTICS = ("mean", "median", "lower", "upper", "hpd_lower", "hpd_upper")
CHECK_COLUMNS = ("approximation", "exact_mean", "exact_shift")  # of `ages`, as far as the approximation was checked
_SCREEN_ROWS = 40


def table_of(columns: dict[str, ArrayLike]) -> Table:
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    table = np.empty(len(next(iter(arrays.values()))), [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        table[name] = array
    return table


def summarise(values: Floats) -> dict[str, Floats]:
    """The `STATISTICS` of each column of chain x draw x column. Both intervals hold 95%."""
    from arviz_stats.base import array_stats

    pooled = np.sort(np.ascontiguousarray(values.reshape(-1, values.shape[2]).T))
    found = pooled.mean(axis=1), np.median(pooled, axis=1), *array_stats.eti(pooled, 0.95).T
    return dict(zip(STATISTICS, (*found, *array_stats.hdi(pooled, 0.95).T), strict=True))


def node_name(analysis: Analysis, node: int, width: int | None = None) -> str:
    """The clade's name, or else two tips whose common ancestor it is; cut to `width` letters if that is given."""
    tree = analysis.model.tree
    name = analysis.clade_names.get(node) or tree.describe(node)
    if width is None or len(name) <= width:
        return name
    if node in analysis.clade_names:
        return _cut(name, width)
    first, last = (tree.names[tip] for tip in tree.tip_range[node] - (0, 1))
    first = _cut(first, max(width - 4 - len(last), (width - 4) // 2))
    return f"({first}, {_cut(last, width - 4 - len(first))})"


def _cut(name: str, width: int) -> str:
    return name if len(name) <= width else name[: width - 1] + "~"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    analysis: Analysis
    draws: Draws
    _: KW_ONLY
    diagnostics: Diagnostics | None = None  # of the columns that are not branch rates, if the sampler has them already
    prior: Draws | None = None
    partial: str = ""  # why the run stopped early
    gave_up: str = ""  # why `ess` was not reached
    timings: dict[str, float] = field(default_factory=dict)  # seconds
    findings: tuple[str, ...] = ()  # warnings from checks of the result
    approximation: Approximation | None = None  # None unless an approximate likelihood was checked
    fossil_errors: dict[int, float] | None = None  # by calibrated node, the probability that it is wrong
    imported: bool = False  # read from a sample file, which any program may have written
    runs: int = 1  # more where separate runs are pooled

    @cached_property
    def parameters(self) -> list[int]:
        """The columns that convergence is judged on: all but the branch rates."""
        return [index for index, column in enumerate(self.draws.columns) if not column.startswith("r_")]

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return self.diagnostics or diagnose(self.draws.values[:, :, self.parameters], self.draws.walkers)

    @cached_property
    def judgement(self) -> Verdict:
        verdict, power = self._of_sampling(), self.analysis.model.power
        if self.approximation:
            verdict = self.approximation.bearing_on(verdict, self.analysis.reads_hessian)
        if self.distribution == "Prior":
            verdict = verdict.adding("These ages are a sample of the PRIOR: no sequences were used.")
        elif power != 1:
            verdict = verdict.adding(f"The likelihood was raised to the power {power:g}, so this is not the posterior.")
        if n_warnings := len(self.warnings):
            many = f"{n_warnings} warnings" if n_warnings > 1 else "warning"
            verdict = verdict.adding(f"Read the {many} before you use these ages.")
        return verdict

    def _of_sampling(self) -> Verdict:
        return judge(self.draws, self.parameters, self._diagnostics, self.partial, self.gave_up)

    @property
    def warnings(self) -> list[str]:
        """On the input, and then on the result, besides what the verdict says."""
        said = self.approximation and self.approximation.text  # in the verdict
        return self.analysis.ordered_warnings + [finding for finding in self.findings if finding != said]

    @property
    def status(self) -> str:
        return self.judgement.status

    @property
    def converged(self) -> bool:
        """Of the chains. Only a `status` of "converged" also says that no approximation has moved an age."""
        return self.status in ("converged", POOR_APPROXIMATION)

    @property
    def trusted(self) -> bool:
        """Whether the verdict may go unsaid."""
        return self.status == "converged" and self.analysis.model.uses_data and self.analysis.model.power == 1

    @property
    def verdict(self) -> str:
        return self.judgement.text

    @property
    def exit_status(self) -> int:
        """0, or 3 for a run that has not converged."""
        return self.judgement.exit_status

    @property
    def distribution(self) -> str:
        return "Posterior" if self.analysis.model.uses_data else "Prior"

    @cached_property
    def summary(self) -> Table:
        """A row for each column of the draws, in the model's time unit. `ess` is the smaller of bulk and tail."""
        checks = np.full((4, len(self.draws.columns)), np.nan)
        checks[:, self.parameters] = self._diagnostics.ess, *self._diagnostics
        named = dict(zip(("ess", "ess_bulk", "ess_tail", "rhat"), checks, strict=True))
        statistics = summarise(self.draws.values)
        return table_of({"column": self.draws.columns, **statistics, **named, **self._labels(checks[0])})

    def _labels(self, rows: Sized) -> dict[str, ArrayLike]:
        """For every row, since a table is often read without the rest."""
        return {"distribution": [self.distribution.lower()] * len(rows)}

    @cached_property
    def ages(self) -> Table:
        """A row for each internal node, root first; in Ma where the time unit is known."""
        tree, scale = self.analysis.model.tree, self.analysis.time_scale
        rows = self.summary[: len(tree.internal)]
        columns: dict[str, ArrayLike] = {
            "node": [age_column(node) for node in tree.internal],
            "name": [node_name(self.analysis, node) for node in tree.internal],
            **{statistic: shown(rows[statistic], scale) for statistic in STATISTICS},
            "ess": rows["ess"],
            "rhat": rows["rhat"],
        }
        if has_dates(scale):
            for column, statistic in (("date", "mean"), ("date_early", "upper"), ("date_late", "lower")):
                columns[column] = [date_text(age, scale) for age in rows[statistic]]
        first, end = tree.tip_range[tree.root :].T
        columns["first_tip"] = [tree.names[tip] for tip in first]
        columns["last_tip"] = [tree.names[tip - 1] for tip in end]
        columns["unit"] = [unit_name(scale)] * len(rows)
        columns["status"] = [self.status] * len(rows)
        columns |= self._labels(rows)
        if found := self.approximation:
            moved = np.where(np.isin(rows["column"], found.moved), "moved", "agrees")
            exact = [shown(found.exact_means, scale), np.array(found.shifts)] if found.shifts else []
            columns |= zip(CHECK_COLUMNS, [moved, *exact], strict=False)
        return table_of(columns)

    @cached_property
    def rate_variance(self) -> Table | None:
        """Under the mixed clock, a row for each part of the variance of log rates, with its share of their sum."""
        if not (parts := part_variances(self.analysis.model, self.draws)):
            return None
        variances = np.stack(list(parts.values()), axis=2)
        shares = summarise(variances / variances.sum(axis=2, keepdims=True))
        limits = {f"share_{limit}": shares[limit] for limit in ("lower", "upper")}
        columns = {"part": list(parts), "variance": variances.mean(axis=(0, 1)), "share": shares["mean"], **limits}
        return table_of(columns | self._labels(parts))

    @cached_property
    def mean_ages(self) -> Floats:
        """Of every node, tips included, in the model's time unit."""
        model = self.analysis.model
        tips = np.zeros(model.tree.n_tips) if model.constraints.tip_ages is None else model.constraints.tip_ages
        return np.concatenate([tips, self.summary["mean"][: len(model.tree.internal)]])

    def intervals(self, hpd: bool = False) -> Floats:
        """The 95% limits of each internal node, in the model's time unit."""
        rows = self.summary[: len(self.analysis.model.tree.internal)]
        return np.column_stack([rows[limit] for limit in (("hpd_lower", "hpd_upper") if hpd else ("lower", "upper"))])

    def to_arviz(self) -> Any:
        """An xarray DataTree with a variable for each column, in the model's time unit."""
        try:
            import xarray
        except ImportError:
            raise ImportError("this needs xarray; install it with: pip install 'softclock[netcdf]'") from None

        def group(draws: Draws) -> Any:
            n_chains, n_draws, _ = draws.values.shape
            variables = {name: (("chain", "draw"), draws.values[:, :, at]) for at, name in enumerate(draws.columns)}
            dataset = xarray.Dataset(variables, {"chain": np.arange(n_chains), "draw": np.arange(n_draws)})
            tree = self.analysis.model.tree
            for node in tree.internal:
                dataset[age_column(node)].attrs["long_name"] = node_name(self.analysis, node)
            return dataset.assign_attrs(
                inference_library="softclock", inference_library_version=__version__, walkers=int(draws.walkers)
            )

        groups = {self.distribution.lower(): group(self.draws)}
        return xarray.DataTree.from_dict(({"prior": group(self.prior)} if self.prior else {}) | groups)

    def to_netcdf(self, path: str | Path) -> None:
        self.to_arviz().to_netcdf(path, engine="h5netcdf")

    def __repr__(self) -> str:
        n_chains, n_draws, _ = self.draws.values.shape
        return f"<Result {self.analysis.name}: {n_chains} x {n_draws} draws, {self.status}>"

    def __str__(self) -> str:
        scale, names = self.analysis.time_scale, self.notable_rows(48)
        rows = self.ages[list(names)]
        dated = has_dates(scale)
        values = ["date", "date_early", "date_late"] if dated else ["mean", "lower", "upper"]
        numbers = map(with_checks, rows[[*values, "ess", "rhat"]].tolist())
        cells = ([node, name, *own] for node, name, own in zip(rows["node"], names.values(), numbers, strict=True))
        table = format_screen(["node", "clade", "mean", "2.5%", "97.5%", "ESS", "R-hat"], cells)
        lines = [f"{self.distribution} {'dates' if dated else f'ages ({unit_name(scale)})'}", table]
        lines += left_out(len(rows), len(self.ages), "ages.tsv")
        if (parts := self.rate_variance) is not None:
            shares = ", ".join(f"{share:.0%} {PARTS[part]}" for part, share in parts[["part", "share"]].tolist())
            lines += ["", f"Variance of log rates: {parts['variance'].sum():.2g} ({shares})."]
        return "\n".join([*lines, "", self.verdict])

    def notable_rows(self, width: int) -> dict[int, str]:
        """The rows of `ages` that fit a screen, with their names: the root, then named, calibrated and large clades."""
        tree, named, calibrated = self.analysis.model.tree, self.analysis.clade_names, self.analysis.model.calibrations
        root, sizes = tree.root, np.diff(tree.tip_range).ravel()
        ranked = sorted(tree.internal, key=lambda n: (n != root, n not in named, n not in calibrated, -sizes[n]))
        return {node - root: node_name(self.analysis, node, width) for node in sorted(ranked[:_SCREEN_ROWS])}


def left_out(n_shown: int, n_all: int, file: str, noun: str = "nodes") -> list[str]:
    return [f"These are {n_shown} of {n_all:,} {noun}; {file} has them all."] if n_shown < n_all else []


def with_checks(row: tuple[Any, ...]) -> list[Any]:
    """A row that ends in ESS and R-hat, for reading: ESS is whole, and R-hat falls below 1 only by chance."""
    *values, ess, rhat = row
    return [*values, ess if np.isnan(ess) else round(ess), max(rhat, 1.0)]
