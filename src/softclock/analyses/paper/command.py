"""Recompute the tables and figures of dos Reis & Yang (2013) from the control files in ctl/."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from softclock.analyses.evolving import evolve_alignment
from softclock.analyses.example import bundled
from softclock.analyses.finite_sites.command import MOST_RUNS, widths_by_length
from softclock.analyses.finite_sites.replicates import Plan, run_replicates
from softclock.analyses.infinite_sites.limit import limit_from_file, strict_limit
from softclock.analyses.infinite_sites.result import StrictLimit
from softclock.analyses.infinite_sites.scale_limit import Distances
from softclock.analyses.paper import published
from softclock.analyses.paper.result import PAIR_DISTANCE, TITLES, Experiment, Paper
from softclock.analyses.writing import destination_if_asked, write_page, write_tables
from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.config.load import load_beside
from softclock.errors import InputError
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling.sample import sample_age_prior

log = logging.getLogger("softclock")

# By table: the control file, the true ages from the root in Newick order, and the true rate.
TRUTHS = {
    1: ("two-species", [1.0], 0.5),
    2: ("three-species", [1.0, 0.5], 1.0),
    3: ("nine-species", [1.0, 0.7, 0.2, 0.4, 0.1, 0.8, 0.3, 0.1], 1.0),
}
PRIMATE_LENGTHS = [100, 500, 1000, 5000, 10**4, 10**5, 10**6]
PRIMATE_SHARE = 0.5  # of the tables' replicates, as in the paper
TABLE_ESS, PRIMATE_ESS = 500, 200
FEWEST_REPLICATES = 5  # for their spread to give an error


def paper(
    *,
    replicates: int = 50,
    seed: int = 1,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Paper:
    """Tables 1 to 3, with `replicates` simulated alignments at each length; the paper has 1,000.

    Where files are written, `report` adds figures 1 to 4, 6 and 9 to 11, and the analyses behind them.
    """
    if not FEWEST_REPLICATES <= replicates <= MOST_RUNS // 10:
        raise InputError(f"--replicates: give a number from {FEWEST_REPLICATES} to {MOST_RUNS // 10:,}")
    with Executor(threads, scheduler) as executor, destination_if_asked("paper", write, out) as destination:
        folder = destination.folder if destination else None
        result = Paper({number: _experiment(number, replicates, seed, executor, folder) for number in TRUTHS})
        if not destination:
            return result
        write_tables(destination, {f"table{number}.tsv": table for number, table in result.tables.items()})
        destination.fresh("paper.html")  # now, since the figures take long and may be interrupted
        if report:
            result = _with_figures(result, round(PRIMATE_SHARE * replicates), seed, executor, destination.folder)
        write_page(destination, "paper_report", result, report, "paper.html")
        log.info("The results are in %s", destination.folder)
        return result


def _load(name: str, seed: int) -> Analysis:
    return load_beside(bundled(f"ctl/{name}.ctl"), {"seed": seed})


def _experiment(number: int, replicates: int, seed: int, executor: Executor, folder: Path | None = None) -> Experiment:
    log.info("Table %d: %s.", number, TITLES[number])
    name, ages, rate = TRUTHS[number]
    analysis, heights = _load(name, seed), rate * np.array(ages)
    model, lengths = analysis.model, [int(sites) for sites in list(published.TABLES[number])[1:-1]]
    ess = max(TABLE_ESS, 2 * replicates)  # a short chain's slight bias in the tails does not average away
    plan = Plan(replicates, ess, executor, folder)
    prior = run_replicates(replace(model, likelihood=Likelihood.NONE), _same_loci, [0], seed, plan)
    finite = run_replicates(model, partial(_simulated, heights), lengths, seed, plan)
    return Experiment(prior, finite, strict_limit(analysis, Distances(heights / heights[0], heights[:1])))


def _same_loci(model: Model, *_: object) -> tuple[Locus, ...]:
    return model.loci


def _simulated(heights: Floats, model: Model, n_sites: int, rng: np.random.Generator) -> tuple[Locus, ...]:
    assert model.substitution
    tree = model.loci[0].tree
    lengths = tree.branch_lengths(model.tree.durations(np.concatenate([np.zeros(model.tree.n_tips), heights])))
    return (Locus(tree, _relabelled(evolve_alignment(tree, model.substitution, lengths, np.zeros(0), n_sites, rng))),)


def _relabelled(alignment: Alignment) -> Alignment:
    """JC69 treats the bases alike, so naming them in their order of appearance leaves up to 24 times fewer patterns."""
    patterns, sites = alignment.patterns.copy(), np.arange(len(alignment.weights))
    labels, n_named = np.zeros((len(sites), alignment.alphabet.n_states), np.uint8), np.zeros(len(sites), np.uint8)
    for row in patterns:
        new = labels[sites, row] == 0
        n_named += new
        labels[sites[new], row[new]] = n_named[new]
        row[:] = labels[sites, row] - 1
    numbers = np.ravel_multi_index(tuple(patterns), (alignment.alphabet.n_states,) * len(patterns))
    _, firsts, kinds = np.unique(numbers, return_index=True, return_inverse=True)
    weights = np.bincount(kinds, alignment.weights).astype(float)
    return replace(alignment, patterns=patterns.take(firsts, axis=1), weights=weights)


def _with_figures(result: Paper, replicates: int, seed: int, executor: Executor, folder: Path) -> Paper:
    primates, plan = {}, Plan(replicates, PRIMATE_ESS, executor, folder)
    for name in published.PRIMATES:
        log.info("Figures 9 and 10: genomes-%s.", name)
        primates[name] = widths_by_length(_load(f"genomes-{name}", seed), PRIMATE_LENGTHS, 0.05, plan)
    names = [f"{kind}-{case}" for kind in ("uniform", "gamma") for case in "abcd"]
    conflicts = {name: _conflict(name, seed, executor) for name in names}
    pair = strict_limit(_load("two-species", seed), Distances(np.ones(1), np.array([PAIR_DISTANCE / 2])))
    return replace(result, pair=pair, primates=primates, conflicts=conflicts)


def _conflict(name: str, seed: int, executor: Executor) -> StrictLimit:
    analysis = _load(f"conflicts/{name}", seed)
    limit = limit_from_file(analysis, bundled("ctl/conflicts/FixedDsClock1.txt"), executor)
    assert isinstance(limit, StrictLimit)
    return replace(limit, prior=sample_age_prior(analysis.model, seed, executor, ess=30_000))
