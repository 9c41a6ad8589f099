"""Point estimates of ages and rates by penalized likelihood (Sanderson 2002)."""

import logging
import time
from contextlib import ExitStack
from pathlib import Path

from softclock.analyses.pl.result import PenalizedResult, rows_of
from softclock.analyses.writing import destination_if_asked
from softclock.formats.size_limits import require_memory
from softclock.formats.table import format_tsv
from softclock.parallel import Executor
from softclock.penalized.dating import date, smoothing_path
from softclock.penalized.input import treepl
from softclock.penalized.input.jobs import Input, read_input
from softclock.runs.destination import Destination

log = logging.getLogger("softclock")


def pl(
    path: str | Path,
    /,
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> PenalizedResult:
    """Date the tree of a treePL configuration, an r8s file, an MCMCtree control file, or a Newick file with lengths.

    Overrides are keys such as `smoothing=100`, `penalty="log"` or `resample=1000`. Raises an InputError for bad input,
    and an AnalysisError where there is no verified optimum.
    """
    start = time.perf_counter()
    source = read_input(path, overrides, threads)
    for notice in source.notices:
        log.info(notice)
    for warning in source.warnings:
        log.warning("warning: %s", warning)
    subfolder = "pl" if source.from_control else ""
    with ExitStack() as stack:
        executor = stack.enter_context(Executor(source.threads, scheduler))
        _require_memory(source, executor.threads)
        destination = stack.enter_context(destination_if_asked(source.name, write, out, source.inputs, subfolder))
        claimed = _claim(source, destination) if destination else {}
        result = PenalizedResult(source, [date(job, executor) for job in source.jobs])
        result.seconds = time.perf_counter() - start
        for warning in result.warnings:
            log.warning("warning: %s", warning)
        if destination:
            _write(result, destination, claimed)
            if report:
                from softclock.reporting.pl_report import report_page

                page = report_page(result, smoothing_path(result.dating, executor))
                result.files.append(page.write(destination))
            elsewhere = [str(file) for file in result.files if file.parent != destination.folder]
            log.info("Wrote %s", ", ".join([f"{destination.folder}/", *elsewhere]))
    return result


def _require_memory(source: Input, threads: int) -> None:
    for job in source.jobs:
        nodes, loci = job.problems[0].counts.shape
        size = 32 * nodes * (loci + 2) ** 2 * threads + 8 * nodes * job.settings.resamples
        require_memory(size, f"{source.name}: this analysis", "use fewer loci, resamples or threads")


def _claim(source: Input, destination: Destination) -> dict[str, Path]:
    """treePL's own files."""
    names = {"dates": source.outfile, "rates": source.outfile and source.outfile + ".r8s"}
    if source.jobs[-1].settings.cross_validate:
        names["scores"] = source.cvoutfile
    return {role: destination.claim(name) for role, name in names.items() if name}


def _write(result: PenalizedResult, destination: Destination, claimed: dict[str, Path]) -> None:
    fits, validation = result.dating.fits, result.validation
    tables = {"ages.tsv": result.ages, "rates.tsv": result.rates}
    if validation:
        tables |= {"cv.tsv": result.scores, "cv_tips.tsv": result.tip_scores}
    texts: dict[str | Path, str] = {name: format_tsv(list(table), rows_of(table)) for name, table in tables.items()}
    texts |= {"timetree.nwk": result.newick + "\n", "fit.json": result.record()}
    if claimed:
        texts |= {claimed["dates"]: treepl.format_dated_trees(fits), claimed["rates"]: treepl.format_rate_trees(fits)}
    elif len(fits) > 1:
        texts["timetrees.nwk"] = treepl.format_dated_trees(fits, float(result.shown(1.0)))
    if validation and "scores" in claimed:
        texts[claimed["scores"]] = treepl.format_scores(validation)
    if result.input.requests is not None:
        texts["r8s.txt"] = result.transcript + "\n"
    # What an earlier run left would seem to belong to this one.
    for name in {"cv.tsv", "cv_tips.tsv", "timetrees.nwk", "report.html"} - set(texts):
        destination.fresh(name)
    result.files.extend(destination.write(name, text) for name, text in texts.items())
