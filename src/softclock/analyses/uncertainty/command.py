"""How much of each date's uncertainty is due to the fossils, and how much to the sequences."""

import logging
from pathlib import Path

import numpy as np

from softclock.analyses.infinite_sites.clock_distances import require_linked_ages
from softclock.analyses.infinite_sites.limit import is_a_point, require_data, require_limit
from softclock.analyses.infinite_sites.scale_limit import dated_tips, root_age
from softclock.analyses.run.posterior import sample_posterior
from softclock.analyses.uncertainty.averaged_limit import averaged_limits, mean_distances
from softclock.analyses.uncertainty.result import Uncertainty
from softclock.analyses.writing import IfAsked, destination_if_asked, destination_of, write_page, write_tables
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.load import load
from softclock.parallel import Executor
from softclock.runs.result import Result
from softclock.runs.run_record import format_command_record
from softclock.runs.saved_replicates import with_first_seed
from softclock.sampling.status import Observer

log = logging.getLogger("softclock")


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
    """Run the control file, find its limit for infinitely many sites, and compare the widths of their intervals.

    With `write` or `out`, the same call again resumes.
    """
    analysis = load(path, **overrides)
    require_data(analysis)
    require_limit(analysis)
    analysis.announce()
    with Executor(threads, scheduler) as executor, destination_of(analysis, write, out) as destination:
        result = run_and_limit(analysis, executor, observe, destination.folder if destination else None)
        if destination:
            tables = {"uncertainty.tsv": result.table, "calibration_precision.tsv": result.calibrations}
            write_tables(destination, tables)
            facts = {"status": result.status, "advice": result.advice}
            record = format_command_record("uncertainty", result.analysis, result.converged, result.verdict, **facts)
            destination.write("uncertainty.json", record)
            write_page(destination, "uncertainty_report", result, report, "uncertainty.html")
            log.info("The results are in %s", destination.folder)
        return result


def run_and_limit(analysis: Analysis, executor: Executor, observe: Observer | None, folder: Path | None) -> Uncertainty:
    """Checkpoints go below `folder`, apart from those of `run`. Ctrl-C ends both parts, since one is of no use."""

    def checkpoints(part: str) -> IfAsked:
        return destination_if_asked(part, False, folder and folder / "uncertainty-checkpoints" / part)

    if not analysis.model.clock.relaxed and not is_a_point(analysis.model):
        require_linked_ages(analysis.model)
    with checkpoints("run") as destination:
        analysis = with_first_seed(analysis, destination.folder) if destination else analysis
        sampled = sample_posterior(analysis, executor, observe, destination, reuse=True)
        if sampled.result.partial:
            raise KeyboardInterrupt
        sampled.finish()
    if is_a_point(analysis.model):
        return Uncertainty(sampled.result, None)
    of_sites, of_loci = averaged_limits(sampled, executor, observe, checkpoints)
    return Uncertainty(sampled.result, of_sites, _scale_widths(sampled.result), of_loci)


def _scale_widths(finite: Result) -> Floats | None:
    """w_0: the one-dimensional limit, with the ages and the loci's heights in the ratios of their posterior means."""
    model, distances = finite.analysis.model, mean_distances(finite)
    if not model.clock.relaxed or model.fossil_error:
        return None
    return np.zeros(len(distances.ratios)) if dated_tips(model) else root_age(model, distances).width * distances.ratios
