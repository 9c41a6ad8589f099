"""The posterior's limit for infinitely long sequences (Yang & Rannala 2006; Rannala & Yang 2007)."""

import logging
from collections.abc import Mapping
from dataclasses import astuple, replace
from pathlib import Path

from softclock.analyses.infinite_sites.limit import is_a_point, limit_from_file, limit_of, require_data, require_limit
from softclock.analyses.infinite_sites.result import NOT_THE_POSTERIOR, Limit, StrictLimit
from softclock.analyses.run.outputs import OutputFiles, claim_outputs, write_outputs, write_summaries
from softclock.analyses.writing import destination_of, write_page
from softclock.config.analysis import Analysis
from softclock.config.files import InputFiles
from softclock.config.load import Needs, load_with
from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.findings import Findings
from softclock.model.loci import Locus, LocusTree
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.run_record import format_command_record
from softclock.sampling.sample import sample_age_prior
from softclock.sampling.status import Observer

log = logging.getLogger("softclock")


def infinite_sites(
    path: str | Path = "mcmctree.ctl",
    *,
    fixed_distances: bool | str | Path = False,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    observe: Observer | None = None,
    **overrides: object,
) -> Limit:
    """By quadrature under the strict clock, and else by sampling with the branch lengths fixed.

    The distances are estimated from the control file's data. `fixed_distances` reads them instead from PAML's
    FixedDsClock1.txt or FixedDsClock23.txt, or from the file that it names, as does a control file without data.
    """
    analysis, distance_file = _load(Path(path), overrides, fixed_distances)
    analysis.announce()
    with (
        Executor(threads, scheduler) as executor,
        destination_of(analysis, write, out, "infinite-sites") as destination,
    ):
        if destination:
            files = claim_outputs(destination, analysis)
        if distance_file:
            limit = limit_from_file(analysis, distance_file, executor, observe)
        else:
            limit = limit_of(analysis, executor, observe)
        limit = replace(limit, findings=(NOT_THE_POSTERIOR, *limit.findings))
        if not destination:
            return limit
        if report := report and not limit.partial:
            limit = replace(limit, prior=sample_age_prior(analysis.model, analysis.chain.seed, executor))
        if isinstance(limit, StrictLimit):
            _write_strict(limit, destination, files, report)
        else:
            write_outputs(limit, destination, files, report)
        log.info("The results are in %s", destination.folder)
        return limit


def _load(path: Path, overrides: Mapping[str, object], asked: bool | str | Path) -> tuple[Analysis, Path | None]:
    """Also the file of distances, if one is to be read."""
    control = Control.read(path, overrides, Findings())
    overrides = dict(overrides)
    if control.text("usedata", "0")[0] in "03":
        overrides["usedata"] = int("seqfile" in control and not asked)
    if control.text("print").startswith("-"):
        overrides["print"] = 1
    analysis = load_with(path, overrides, needs=Needs.PRIORS)
    model, files = analysis.model, InputFiles(path, Findings())
    require_limit(analysis)
    if is_a_point(model):
        raise InputError(
            f"{path}: with TipDate and the strict clock, exact distances fix the rate and every age, so the limit is a "
            "point; use `softclock run`, or set clock = 2"
        )
    name = "FixedDsClock1.txt" if not model.clock.relaxed else "FixedDsClock23.txt"
    if not asked and model.likelihood != Likelihood.NONE:
        require_data(analysis, f"; or use --fixed-distances to read {name}")
        notice = "The distances are estimated from the data."
        if any((folder / name).is_file() for folder in (Path(), path.parent)):
            notice += f" {name} is not read without --fixed-distances."
        return replace(analysis, notices=(*analysis.notices, notice)), None
    if not control.states("rgene_gamma"):
        raise InputError(f"{path}: with fixed distances the prior on the rate is not chosen for you; state rgene_gamma")
    cure = "correct the path" if asked else "supply it, or name the data with seqfile or usedata = 2 FILE"
    file = files.find(name if isinstance(asked, bool) else str(asked), path, cure)
    loci = (Locus(LocusTree.of(model.tree)),) * len(model.loci)
    notices = (*analysis.notices, f"The distances are read from {file}.")
    inputs = analysis.inputs | files.checksums
    return replace(analysis, model=replace(model, loci=loci), notices=notices, inputs=inputs), file


def _write_strict(limit: StrictLimit, destination: Destination, files: OutputFiles, report: bool) -> None:
    """There is no sample, and so no mcmcfile."""
    for file in ("report.html", "figures", "calibrations.tsv", "draws.npz", *filter(None, astuple(files))):
        destination.fresh(file)  # an earlier result's must not pass for this one's
    record = format_command_record("infinite-sites", limit.analysis, True, limit.verdict, status=limit.status)
    destination.write("run.json", record)
    write_summaries(limit, destination, report=False)
    write_page(destination, "limit_report", limit, report)
