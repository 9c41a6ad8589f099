"""Every file of a Bayesian run. Claim the paths before sampling, and write them after."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from softclock.analyses.writing import write_tables
from softclock.config.analysis import Analysis
from softclock.formats.table import format_tsv
from softclock.reporting.conflicts import review_calibrations, review_table
from softclock.runs import saved_draws
from softclock.runs.dated_trees import format_annotated, format_figtree, format_timetree
from softclock.runs.destination import Destination
from softclock.runs.mcmcfile import write_mcmcfile
from softclock.runs.outfile import format_outfile
from softclock.runs.result import Result
from softclock.runs.run_record import format_run_record

log = logging.getLogger("softclock")


@dataclass(frozen=True)
class OutputFiles:
    """MCMCtree's own files; None for one that this run does not write."""

    outfile: Path
    mcmcfile: Path | None
    figtree: Path | None
    seed: Path | None
    leftovers: tuple[Path, ...] = ()  # an earlier run's, which must not pass for this one's


def claim_outputs(destination: Destination, analysis: Analysis) -> OutputFiles:
    level = analysis.print_level
    files = OutputFiles(
        destination.claim(analysis.outfile),
        destination.claim(analysis.mcmcfile) if level > 0 else None,
        destination.claim("FigTree.tre") if level else None,
        destination.claim("SeedUsed") if analysis.seed_drawn and level >= 0 else None,
    )
    unwritten = [analysis.mcmcfile, "FigTree.tre"] if level == 0 else []
    return replace(files, leftovers=tuple(path for name in unwritten for path in destination.claim_leftover(name)))


def write_outputs(result: Result, destination: Destination, files: OutputFiles, report: bool = True) -> None:
    """The draws go first, so that they outlive any failure in what is made from them."""
    saved = destination.fresh(saved_draws.FILE_NAME)  # an earlier run's must not pass for this one's
    if result.analysis.print_level:
        saved_draws.save_result(saved, result)
    if files.mcmcfile:
        with destination.writing(files.mcmcfile) as scratch:
            write_mcmcfile(scratch, result.draws)
    for path in files.leftovers:
        destination.fresh(path)
    if files.seed:
        destination.write(files.seed, f"{result.analysis.chain.seed}\n")
    destination.write(files.outfile, format_outfile(result))
    if files.figtree:
        destination.write(files.figtree, format_figtree(result))
    destination.write("run.json", format_run_record(result))
    if not report:
        _retire_report(destination)
    write_summaries(result, destination, report)


def write_summaries(result: Result, destination: Destination, report: bool = True) -> None:
    """The tables, the trees and the report: what can be made again from saved draws."""
    write_tables(destination, {"ages.tsv": result.ages, "parameters.tsv": result.summary})
    if result.rate_variance is None:
        destination.fresh("rate_variance.tsv")  # an earlier run's must not pass for this one's
    else:
        write_tables(destination, {"rate_variance.tsv": result.rate_variance})
    destination.write("timetree.nwk", format_timetree(result))
    destination.write("timetree.nex", format_annotated(result))
    if report:
        from softclock.reporting.run_report import build_report

        reviews = review_calibrations(result.analysis, result.draws, result.prior)
        page = build_report(result, reviews)
        _retire_report(destination)
        destination.write("calibrations.tsv", format_tsv(*review_table(reviews, result.analysis)))
        log.info("The report is %s", page.write(destination))


def _retire_report(destination: Destination) -> None:
    if (destination.folder / "report.html").exists():
        for name in ("report.html", "figures", "calibrations.tsv"):
            destination.fresh(name)
