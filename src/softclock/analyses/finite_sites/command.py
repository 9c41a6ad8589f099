"""How intervals narrow as sequences grow, from random samples of an alignment's sites."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from softclock.analyses.finite_sites.replicates import REPLICATE_ESS, Plan, run_replicates
from softclock.analyses.finite_sites.result import FiniteSites
from softclock.analyses.infinite_sites.limit import n_sites, require_data, require_limit
from softclock.analyses.run.approximation_check import exact_model
from softclock.analyses.uncertainty.command import run_and_limit
from softclock.analyses.writing import destination_of, write_page, write_tables
from softclock.config.analysis import AUTO, Analysis
from softclock.config.load import load
from softclock.errors import InputError
from softclock.model.loci import Alignment, Characters, Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.runs.destination import Destination
from softclock.runs.run_record import format_command_record

log = logging.getLogger("softclock")

N_LENGTHS, FEWEST_SITES = 5, 100  # by default; the second is for each locus
MOST_RUNS = 1_000_000


def finite_sites(
    path: str | Path = "mcmctree.ctl",
    *,
    lengths: Iterable[int] | None = None,
    replicates: int = 10,
    target: float = 0.05,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> FiniteSites:
    """Date `replicates` samples of the sites at each of the `lengths`, and find the length at which u_S is `target`.

    A length counts the sites of all loci. They are drawn without replacement, from each locus in proportion.
    With `write` or `out` each replicate is saved when it is finished, and the same call again runs only the others.
    """
    analysis = load(path, **overrides)
    require_data(analysis)
    require_limit(analysis)
    _require_alignment(analysis)
    lengths = _default_lengths(analysis.model) if lengths is None else sorted(set(lengths))
    _check_design(analysis, lengths, replicates, target)
    analysis.announce()
    with Executor(threads, scheduler) as executor, destination_of(analysis, write, out) as destination:
        ess = analysis.chain.ess if analysis.chain.ess and "ess" in analysis.settings else REPLICATE_ESS
        plan = Plan(replicates, ess, executor, destination.folder if destination else None)
        result = widths_by_length(analysis, lengths, target, plan)
        if destination:
            _write(result, destination, report)
        return result


def widths_by_length(analysis: Analysis, lengths: list[int], target: float, plan: Plan) -> FiniteSites:
    total = sum(map(n_sites, analysis.model.loci))
    lengths = [length for length in lengths if length < total]
    whole = run_and_limit(analysis, plan.executor, None, plan.folder)
    log.info("Dating %d samples at each of %s sites.", plan.n_replicates, "; ".join(f"{n:,}" for n in lengths))
    exact = exact_model(analysis.model)  # in.BV is of all the sites, so samples of them go as under usedata = auto
    route = AUTO if exact else analysis.route
    found = run_replicates(exact or analysis.model, sample_sites, lengths, whole.analysis.chain.seed, plan, route)
    return FiniteSites(whole, total, found, target)


def sample_sites(model: Model, length: int, rng: np.random.Generator) -> tuple[Locus, ...]:
    """Every locus keeps at least one site."""
    spare = np.array([n_sites(locus) - 1 for locus in model.loci])
    ends = np.round(np.cumsum(spare) / spare.sum() * (length - len(spare))).astype(int)
    counts = 1 + np.diff(ends, prepend=0)
    return tuple(
        Locus(locus.tree, _some_sites(locus.data, count, rng))
        for locus, count in zip(model.loci, counts.tolist(), strict=True)
        if locus.data
    )


def _some_sites(data: Alignment | Characters, count: int, rng: np.random.Generator) -> Alignment | Characters:
    if isinstance(data, Characters):
        return replace(data, values=np.ascontiguousarray(rng.choice(data.values, count, replace=False, axis=1)))
    weights = rng.multivariate_hypergeometric(data.weights.round().astype(np.int64), count)
    kept = np.flatnonzero(weights)
    return replace(data, patterns=data.patterns.take(kept, axis=1), weights=weights[kept].astype(float))


def _require_alignment(analysis: Analysis) -> None:
    model, place = analysis.model, analysis.control_file
    if not all(locus.data for locus in model.loci):
        raise InputError(f"{place}: sites cannot be drawn from in.BV; name the real alignment with seqfile")
    if model.likelihood == Likelihood.APPROXIMATE and not model.substitution:
        raise InputError(f"{place}: samples of sites need the exact likelihood; state model and alpha, as for in.BV")
    if max(map(n_sites, model.loci)) >= 10**9:
        raise InputError(f"{place}: sites can be drawn from loci of under 1,000,000,000; divide the longest")


def _default_lengths(model: Model) -> list[int]:
    """Round numbers, evenly spaced in their logs, up to half of the alignment."""
    total, fewest = sum(map(n_sites, model.loci)), FEWEST_SITES * len(model.loci)
    lengths = np.geomspace(min(fewest, total / 8), total / 2, N_LENGTHS)
    return sorted({max(int(float(f"{length:.1g}")), len(model.loci)) for length in lengths})


def _check_design(analysis: Analysis, lengths: list[int], replicates: int, target: float) -> None:
    total, n_loci = sum(map(n_sites, analysis.model.loci)), len(analysis.model.loci)
    problems = []
    if not lengths or lengths[0] < n_loci or lengths[0] >= total or lengths[-1] > total:
        problems.append(
            f"--lengths: the alignment of {analysis.control_file} has {total:,} sites; give lengths from {n_loci} to "
            f"{total - 1:,}"
        )
    if replicates < 1 or replicates * len(lengths) > MOST_RUNS:
        problems.append(f"--replicates: give at least 1, and at most {MOST_RUNS:,} over all lengths")
    if not 0 < target < 1:
        problems.append("--target: u_S is a fraction; give a number between 0 and 1, such as 0.05")
    if problems:
        raise InputError(*problems)


def _write(result: FiniteSites, destination: Destination, report: bool) -> None:
    tables = {"finite_sites.tsv": result.table, "slopes.tsv": result.slopes, "sites_needed.tsv": result.needed}
    write_tables(destination, tables)
    design = {"lengths": result.lengths.tolist(), "replicates": result.n_replicates}
    record = format_command_record("finite-sites", result.analysis, result.converged, result.verdict, **design)
    destination.write("finite_sites.json", record)
    write_page(destination, "finite_sites_report", result, report, "finite_sites.html")
    log.info("The results are in %s", destination.folder)
