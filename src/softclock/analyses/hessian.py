"""Branch lengths, gradient and Hessian of every locus: what `usedata = 3` writes as out.BV."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from softclock.analyses.progress_log import ProgressLog
from softclock.analyses.writing import destination_of
from softclock.config.analysis import Analysis
from softclock.config.data import DUMMY_SITES
from softclock.config.load import load
from softclock.errors import InputError
from softclock.formats.bv import bv_lines
from softclock.formats.findings import counted, listing
from softclock.formats.table import Row, format_screen, format_tsv
from softclock.likelihood.fit import Estimate, fit_with_hessian, saturated_branches
from softclock.model.loci import Alignment, BranchFit, Locus
from softclock.model.specification import Model
from softclock.model.substitution import describe, parameter_names
from softclock.parallel import Executor
from softclock.runs.saved_fits import SavedFits

log = logging.getLogger("softclock")

_SECONDS_BETWEEN_LINES = 5


@dataclass(frozen=True, eq=False)
class Hessians:
    model: Model  # every locus has its `fit`
    estimates: tuple[Estimate, ...]
    warnings: tuple[str, ...]
    path: Path | None = None  # of out.BV, if it was written

    @property
    def fits(self) -> list[BranchFit]:
        return [locus.fit for locus in self.model.loci if locus.fit]

    def table(self) -> tuple[Row, list[Row]]:
        """A header, and a row for each locus."""
        assert self.model.substitution
        names = parameter_names(self.model.substitution)
        header = ["locus", "species", "sites", "patterns", "lnL", "tree_length", "zero_branches", *names]
        rows: list[Row] = []
        for number, (locus, estimate) in enumerate(zip(self.model.loci, self.estimates, strict=True), 1):
            assert isinstance(locus.data, Alignment)
            size = locus.tree.tree.n_tips, round(locus.data.n_sites), len(locus.data.weights)
            lengths = estimate.lengths.sum(), np.count_nonzero(estimate.lengths == 0)
            rows.append([number, *size, estimate.log_likelihood, *lengths, *estimate.parameters])
        return header, rows

    def __str__(self) -> str:
        assert self.model.substitution
        lines = [f"Branch lengths without a clock, under {describe(self.model.substitution)}:", ""]
        lines.append(format_screen(*self.table()))
        if self.path:
            lines += ["", f"Wrote {self.path}. To date with it, set usedata = 2 {self.path}"]
        return "\n".join(lines)


def hessian(
    path: str | Path | Analysis,
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> Hessians:
    """Fit every locus of a control file, whatever its `usedata`, or of a loaded analysis.

    A job that writes keeps each finished locus, and resumes from those if it is run again. There is no HTML report.
    """
    if isinstance(path, Analysis):
        analysis = path
    else:
        analysis = load(path, **overrides | {"usedata": 3})
        analysis.announce()
    model = analysis.model
    sites = [locus.data.n_sites for locus in model.loci if isinstance(locus.data, Alignment)]
    if not model.substitution or len(sites) < len(model.loci) or max(sites) <= DUMMY_SITES:
        source = analysis.name if path is analysis else path
        raise InputError(
            f"{source}: a Hessian needs the real alignment, of over {DUMMY_SITES} sites, and a model; "
            "name them with seqfile and model"
        )
    executor = Executor(threads, scheduler, n_tasks=len(model.loci))
    with executor, destination_of(analysis, write, out) as destination:
        if destination:
            bv_path, saved = destination.claim("out.BV"), SavedFits(destination.folder, model.substitution)
            result = replace(fit_loci(model, executor, saved if len(model.loci) > 1 else None), path=bv_path)
            with destination.writing(bv_path) as scratch, scratch.open("w", encoding="utf-8") as file:
                file.writelines(bv_lines(result.model.loci))
            destination.write("hessian.tsv", format_tsv(*result.table(), digits=10))
            saved.discard()
        else:
            result = fit_loci(model, executor)
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def fit_loci(model: Model, executor: Executor, saved: SavedFits | None = None) -> Hessians:
    done = [saved.read(locus) if saved else None for locus in model.loci]
    lacking = [index for index, found in enumerate(done) if not found]
    if len(lacking) < len(done):
        log.info("Resuming: %d of %d loci were finished earlier.", len(done) - len(lacking), len(done))
    progress = ProgressLog(_SECONDS_BETWEEN_LINES)
    fitted = executor.map(fit_with_hessian, [model.loci[index] for index in lacking], model.substitution)
    for index, found in zip(lacking, fitted, strict=True):
        done[index] = found
        if saved:
            saved.write(model.loci[index], *found)
        if index != lacking[-1]:
            progress.info("Fitted %d of %d loci.", sum(map(bool, done)), len(done))
    estimates, fits = zip(*filter(None, done), strict=True)
    loci = tuple(replace(locus, fit=fit) for locus, fit in zip(model.loci, fits, strict=True))
    return Hessians(replace(model, loci=loci), estimates, tuple(fit_warnings(loci)))


def fit_warnings(loci: tuple[Locus, ...]) -> Iterator[str]:
    """On saturated branches and singular Hessians. The loci need their fits, but no alignments."""
    short = []
    for number, locus in enumerate(loci, 1):
        assert locus.fit
        if len(branches := saturated_branches(locus.fit)):
            nodes = [int(np.argmax(locus.tree.branch == branch)) for branch in branches]
            yield (
                f"Locus {number} has {counted(len(nodes), 'saturated branch', 'saturated branches')}, leading to "
                f"{listing([locus.tree.tree.describe(node) for node in nodes])}. The data set no upper limit on such "
                "a length, and the approximation is poor there; check those sequences, or use usedata = 1."
            )
        if isinstance(locus.data, Alignment) and len(locus.data.weights) < locus.tree.n_branches:
            short.append(number)
    if short:
        yield (
            f"There are fewer site patterns than branches in {'locus' if len(short) == 1 else 'loci'} "
            f"{listing(short)}, so the Hessian is singular; join short loci, or use usedata = 1."
        )
