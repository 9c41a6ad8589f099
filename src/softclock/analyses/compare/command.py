"""Several priors, calibrations or clocks side by side."""

import json
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from softclock.analyses.compare.result import Comparison
from softclock.analyses.compare.variants import Variant, Varied, folder_names, leave_each_out, load_variants
from softclock.analyses.run.command import run
from softclock.analyses.writing import destination_if_asked, write_page, write_tables
from softclock.config.analysis import Analysis
from softclock.config.units import has_dates, unit_name
from softclock.errors import AnalysisError, InputError
from softclock.formats.table import format_tsv
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.runs import saved_draws
from softclock.runs.identity import describe_model, fingerprint
from softclock.runs.result import Result
from softclock.sampling.diagnostics import Diagnostics
from softclock.sampling.draws import Draws
from softclock.sampling.sample import prior_of_ages, sample_age_prior
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import Observer, Status

log = logging.getLogger("softclock")

RUNS_ON_A_CLUSTER = 16  # at once; each is steered from a thread here, so that its files are written here


def compare(
    path: str | Path = "mcmctree.ctl",
    *others: str | Path,
    vary: Varied | None = None,
    leave_one_out: bool = False,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    observe: Observer | None = None,
    **overrides: object,
) -> Comparison:
    """Run each control file with each combination of `vary`, as in {"clock": [1, 2, 3]}, or without each calibration.

    With `write` or `out` each run has a folder of its own, and the same call again resumes or reuses what is there.
    """
    if leave_one_out and (others or vary):
        raise InputError("--leave-one-out takes one control file and no --vary; use --set to change a key for all runs")
    if not (others or vary or leave_one_out):
        raise InputError(
            f"{path}: there is nothing to compare it with; name more files, or add --vary or --leave-one-out"
        )
    variants = load_variants((path, *others), vary, overrides)
    variants, notes = leave_each_out(variants[0]) if leave_one_out else (variants, _twins(variants))
    notes += _require_comparable(variants)
    name = "compare" if others else f"{Path(path).stem}.{'leave-one-out' if leave_one_out else 'compare'}"
    inputs = [file for variant in variants for file in variant.analysis.inputs]
    names = dict(zip((variant.label for variant in variants), folder_names(variants), strict=True))
    dropped = {variant.label: variant.dropped for variant in variants if variant.dropped is not None}
    with destination_if_asked(name, write, out, inputs) as destination, _without_repeats():
        with Executor(threads, scheduler) as executor:
            folders = [destination.folder / own if destination else None for own in names.values()]
            results = _with_priors(_Runs(variants, folders, executor, scheduler, observe).results(), executor)
        comparison = Comparison(dict(zip(names, results, strict=True)), dropped, tuple(notes), names)
        if destination:
            write_tables(destination, {"comparison.tsv": comparison.table})
            destination.write("flags.tsv", format_tsv(("name", "flag", "runs", "explanation"), comparison.flags))
            if dropped:
                write_tables(destination, {"leave-one-out.tsv": comparison.left_out})
            write_page(destination, "comparison_report", comparison, report)
            log.info("The comparison is in %s", destination.folder)
    return comparison


def _twins(variants: Sequence[Variant]) -> list[str]:
    """A key that the analysis does not use must not pass for one that the dates do not depend on."""
    seen, notes = dict[str, Variant](), []
    for variant in variants:
        analysis, model = variant.analysis, variant.analysis.model
        given = model.likelihood == Likelihood.APPROXIMATE
        if given or model.likelihood == Likelihood.NONE:
            model = replace(model, substitution=None, loci=tuple(replace(locus, data=None) for locus in model.loci))
        posterior = fingerprint(replace(analysis, model=model, chain=ChainSettings(1), seed_drawn=True))
        twin = seen.setdefault(posterior, variant)
        if twin is not variant:
            note = f"{twin.label} and {variant.label} have the same posterior, and differ only by Monte Carlo error."
            if given and twin.analysis.settings.get("model") != analysis.settings.get("model"):
                note += " The substitution model is fixed by in.BV; to vary it, add --set usedata=1."
            notes.append(note)
    return notes


def _require_comparable(variants: Sequence[Variant]) -> list[str]:
    """Returns a note where the species differ."""
    first, scale = variants[0], variants[0].analysis.time_scale
    for variant in variants[1:]:
        other = variant.analysis.time_scale
        if unit_name(other) != unit_name(scale):
            raise InputError(
                f"{first.label} has its ages in {unit_name(scale)} and {variant.label} in {unit_name(other)}; "
                f"give both {'the same TipDate' if has_dates(scale) or has_dates(other) else 'a timeunit'}"
            )
        if other.latest_date != scale.latest_date:
            raise InputError(
                f"{first.label} and {variant.label} count their ages back from different dates; "
                "keep the latest tip in both"
            )
    species = [set(variant.analysis.model.tree.names) for variant in variants]
    n_common, n_all = len(set.intersection(*species)), len(set.union(*species))
    if n_common < 2:
        raise InputError("these trees have fewer than two species in common; give a species one name in all of them")
    return [f"Clades are matched on the {n_common:,} of {n_all:,} species that every tree has."] * (n_common < n_all)


@contextmanager
def _without_repeats() -> Iterator[None]:
    """Runs of one file have the same notices."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@dataclass
class _Runs:
    """Each is an ordinary run, with its own checkpoints, on its share of the threads."""

    variants: list[Variant]
    folders: list[Path | None]
    executor: Executor
    scheduler: str | None
    observe: Observer | None

    def __post_init__(self) -> None:
        self.fractions, self.started = dict[int, float](), time.perf_counter()
        self.stopping, self.showing = threading.Event(), threading.Lock()

    def results(self) -> list[Result]:
        done = {index: result for index in range(len(self.variants)) if (result := self._finished(index))}
        if done:
            log.info("%d of the %d runs had finished already.", len(done), len(self.variants))
        missing = (index for index in range(len(self.variants)) if index not in done)
        analyses = {index: replace(self.variants[index].analysis, resume=False) for index in missing}
        self.fractions = dict.fromkeys(analyses, 0.0)
        at_once = max(min(len(analyses), RUNS_ON_A_CLUSTER if self.scheduler else self.executor.threads), 1)
        task = partial(self._run, analyses, -(-self.executor.threads // at_once))
        with Executor(at_once) as steering:
            try:
                done |= zip(analyses, steering.map(task, analyses), strict=True)
            except KeyboardInterrupt:
                if self.folders[0]:
                    log.warning("The comparison is unfinished; the same command resumes it.")
                raise
            finally:
                self.stopping.set()
        return [done[index] for index in sorted(done)]

    def _finished(self, index: int) -> Result | None:
        folder, analysis = self.folders[index], self.variants[index].analysis
        if not folder or not all((folder / name).exists() for name in (saved_draws.FILE_NAME, "timetree.nex")):
            return None
        result = saved_draws.read_result(folder / saved_draws.FILE_NAME)

        def identity(each: Analysis) -> str:
            settings = each.settings | ({"seed": ""} if each.seed_drawn else {})
            parts = settings, sorted(each.inputs.values()), describe_model(each.model)
            return json.dumps(parts, sort_keys=True, default=lambda number: number.tolist())

        return result if not result.partial and identity(result.analysis) == identity(analysis) else None

    def _run(self, analyses: dict[int, Analysis], threads: int, index: int) -> Result:
        label, observe = self.variants[index].label, partial(self._hear, index)
        run_or_reuse = partial(run, report=False, threads=threads, scheduler=self.scheduler, reuse=True)
        try:
            result = run_or_reuse(analyses[index], out=self.folders[index], observe=observe)
        except InputError as error:
            raise InputError(*(f"{label}: {problem}" for problem in error.problems)) from None
        except AnalysisError as error:
            raise AnalysisError(f"{label}: {error}") from None
        assert isinstance(result, Result)
        if result.partial:
            raise KeyboardInterrupt
        observe(Status("", 1.0))
        return result

    def _hear(self, index: int, status: Status) -> None:
        if self.stopping.is_set():
            raise KeyboardInterrupt
        with self.showing:
            self.fractions[index] = status.fraction
            fraction = sum(self.fractions.values()) / len(self.fractions)
            if self.observe and fraction:
                self.observe(Status("running", fraction, (time.perf_counter() - self.started) * (1 / fraction - 1)))


def _with_priors(results: list[Result], executor: Executor) -> list[Result]:
    """The flags need the effective prior of the ages, which many runs have in common."""
    models = [result.analysis.model for result in results]
    keys = ["" if each.likelihood == Likelihood.NONE else repr(describe_model(prior_of_ages(each))) for each in models]
    wanted = {key: result.analysis for key, result in zip(keys, results, strict=True) if key}
    priors = dict(zip(wanted, executor.map(_age_prior, wanted.values()), strict=True))
    return [_with_prior(result, priors[key]) if key else result for key, result in zip(keys, results, strict=True)]


def _with_prior(result: Result, prior: Draws) -> Result:
    rows = result.summary[result.parameters]  # a copy of the result would work its diagnostics out again
    return replace(result, prior=prior, diagnostics=Diagnostics(rows["ess_bulk"], rows["ess_tail"], rows["rhat"]))


def _age_prior(analysis: Analysis) -> Draws:
    return sample_age_prior(analysis.model, analysis.chain.seed)
