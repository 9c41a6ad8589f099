"""How much of each date's uncertainty is due to the fossils, and how much to the sequences."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from softclock.analyses.limits import is_a_point, limit_of, require_data, require_limit
from softclock.analyses.run import posterior, prepared
from softclock.analyses.scale_limit import ROUGH, Distances, dated_tips, root_age
from softclock.analyses.writing import destination_if_asked
from softclock.analysis import Analysis
from softclock.arrays import Floats
from softclock.io.command_record import format_command_record
from softclock.io.destination import Destination
from softclock.io.load import load
from softclock.model.specification import Clock
from softclock.parallel import Executor
from softclock.reporting.limit_result import RelaxedLimit, StrictLimit
from softclock.reporting.uncertainty_result import Uncertainty
from softclock.result import Result
from softclock.sampling.status import Observer
from softclock.table import format_tsv

log = logging.getLogger("softclock")

N_DRAWN_DISTANCES = 40


def uncertainty(
    path: str | Path = "mcmctree.ctl",
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    observe: Observer | None = None,
    **overrides: object,
) -> Uncertainty:
    """Run the control file, find its limit for infinitely many sites, and compare the widths of their intervals."""
    analysis = load(path, **overrides)
    require_data(analysis)
    require_limit(analysis)
    analysis.announce()
    with (
        Executor(threads, scheduler) as executor,
        destination_if_asked(analysis.name, write, out, analysis.inputs) as destination,
    ):
        finite, limit = run_and_limit(analysis, executor, observe)
        result = Uncertainty(finite, limit, _scale_widths(finite), _limit_range(finite))
        if destination:
            _write(result, destination, report)
        return result


def run_and_limit(
    analysis: Analysis, executor: Executor, observe: Observer | None = None
) -> tuple[Result, StrictLimit | RelaxedLimit | None]:
    """The limit is None where it is a point. Ctrl-C ends both, since half of the pair is of no use."""
    limit: StrictLimit | RelaxedLimit | None = None
    analysis = prepared(analysis, executor)
    if not is_a_point(analysis.model):  # first, as it is the one that may be refused
        limit = limit_of(analysis, executor, observe)
        analysis = replace(analysis, notices=limit.analysis.notices)
    if (limit and limit.partial) or (finite := posterior(analysis, executor, observe)).partial:
        raise KeyboardInterrupt
    return finite, limit


def _distances(finite: Result) -> Distances:
    """Of each draw."""
    n_ages, values = finite.draws.ages.shape[2], np.concatenate(finite.draws.values)
    rates = values[:, n_ages : n_ages + len(finite.analysis.model.loci)]
    return Distances(values[:, :n_ages] / values[:, :1], rates * values[:, :1])


def _scale_widths(finite: Result) -> Floats | None:
    """w_0: the one-dimensional limit, with the ages and the loci's heights in the ratios of their posterior means."""
    model = finite.analysis.model
    if model.clock == Clock.STRICT or model.fossil_error:
        return None
    ratios = finite.mean_ages[model.tree.root :] / finite.mean_ages[model.tree.root]
    if dated_tips(model):
        return np.zeros(len(ratios))
    return root_age(model, Distances(ratios, _distances(finite).roots.mean(axis=0))).width * ratios


def _limit_range(finite: Result) -> Floats | None:
    """Under the strict clock: the 10% and 90% points of w_inf, over distances that are drawn from the posterior."""
    model, (ratios, roots) = finite.analysis.model, _distances(finite)
    if model.clock != Clock.STRICT or dated_tips(model):
        return None
    chosen = np.linspace(0, len(ratios) - 1, N_DRAWN_DISTANCES).astype(int)
    widths = [root_age(model, Distances(ratios[at], roots[at]), ROUGH).width * ratios[at] for at in chosen]
    return np.quantile(widths, [0.1, 0.9], axis=0)


def _write(result: Uncertainty, destination: Destination, report: bool) -> None:
    for name, table in (("uncertainty.tsv", result.table), ("calibration_precision.tsv", result.calibrations)):
        destination.write(name, format_tsv(table.dtype.names or (), table.tolist()))
    record = format_command_record(
        "uncertainty", result.analysis, result.converged, result.verdict, advice=result.advice
    )
    destination.write("uncertainty.json", record)
    page = destination.fresh("uncertainty.html")  # an earlier one must not pass for this result's
    if report:
        from softclock.reporting.uncertainty_report import build_uncertainty_report

        log.info("The report is %s", build_uncertainty_report(result).write(destination, page.name))
    log.info("The results are in %s", destination.folder)
