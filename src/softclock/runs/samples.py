"""Samples that earlier runs left, MCMCtree's included, read back and pooled."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from softclock.config.analysis import Analysis, TimeScale
from softclock.config.files import InputFiles
from softclock.errors import InputError
from softclock.formats.findings import Findings
from softclock.model.parameters import age_column
from softclock.model.specification import Likelihood, Model
from softclock.runs.identity import describe_model
from softclock.runs.mcmcfile import read_mcmcfile
from softclock.runs.result import Result
from softclock.runs.saved_draws import FILE_NAME, read_result
from softclock.sampling.draws import Draws

log = logging.getLogger("softclock")

_COMPARED_DRAWS = 10  # two chains that start with this many equal draws are one
_AS_IT_RAN = ("model", "chain", "settings", "notices", "warnings", "route")


def summarise_sample(analysis: Analysis, path: Path | None = None) -> Result:
    """`print = -1`: summarise `mcmcfile`, or the sample at `path`, and sample nothing.

    A model without loci stands for an unknown one, of which only the tree and the calibrations can be shown.
    """
    control = analysis.control_file
    files = InputFiles(control, Findings())
    cure = "print = -1 summarises an existing sample, so set mcmcfile to one"
    path = files.record(path) if path else files.find(analysis.mcmcfile, control, cure)
    chains = read_mcmcfile(path)
    draws, notices = pool_draws(chains, [f"{path}, run {number + 1}" for number in range(len(chains))])
    _check_against_tree(draws, analysis, path)
    analysis = replace(analysis, print_level=-1, inputs=analysis.inputs | files.checksums)
    if own := _saved_run(draws, analysis, path):
        return own
    model = analysis.model
    if model.loci and (difference := _difference(draws, model)):
        notices.append(f"{path} {difference}, so its model is not the control file's, and is not described.")
        log.warning(notices[-1])
        model = replace(model, loci=())
    if not model.loci:
        model = replace(model, likelihood=Likelihood.EXACT if "lnL" in draws.columns else Likelihood.NONE)
    return Result(replace(analysis, model=model, notices=(*analysis.notices, *notices)), draws, imported=True)


def _saved_run(sample: Draws, analysis: Analysis, path: Path) -> Result | None:
    """The run of ours that wrote this sample. It knows its chains, and the model that was run, as the file does not."""
    for saved in (path.parent / f"{analysis.name}.results" / FILE_NAME, path.with_name(FILE_NAME)):
        try:
            run = read_result(saved) if saved.is_file() else None
        except InputError:  # the sample can do without it
            continue
        if not run or run.imported or run.draws.ages.size != sample.ages.size:
            continue
        ran = run.analysis
        same_tree = describe_model(ran.model)["tree"] == describe_model(analysis.model)["tree"]
        if same_tree and np.allclose(run.draws.ages.ravel(), sample.ages.ravel(), rtol=1e-7, atol=0):
            both = replace(
                analysis,
                clade_names=ran.clade_names | analysis.clade_names,
                time_scale=analysis.time_scale if ran.time_scale == TimeScale() else ran.time_scale,
                inputs=analysis.inputs | ran.inputs,
                **{name: getattr(ran, name) for name in _AS_IT_RAN},
            )
            return replace(run, analysis=both)
    return None


def pool_results(results: Sequence[Result], sources: Sequence[object]) -> Result:
    """Every chain stays a chain, so that R-hat compares the runs."""
    if len(results) == 1:
        return results[0]
    best = min(range(len(results)), key=lambda run: (not results[run].analysis.model.loci, results[run].imported))
    first = results[best]
    for result, source in zip(results, sources, strict=True):
        if differences := _differences(first, result):
            raise InputError(
                f"{source}: this run differs from {sources[best]} in its {', '.join(differences)}; "
                "pool only runs of one analysis, and use `softclock compare` for others"
            )
    draws, notices = pool_draws([result.draws for result in results], sources)
    notices.insert(0, f"Pooled {len(results)} runs: {', '.join(map(str, sources))}.")
    stopped = [f"{source} had stopped early." for source, run in zip(sources, results, strict=True) if run.partial]
    errors = [result.fossil_errors for result in results if result.fossil_errors]
    checked = [result.approximation for result in results if result.approximation]
    analysis = replace(
        first.analysis,
        name="pooled",
        outfile="out",
        mcmcfile="mcmc.txt",
        print_level=1,
        seed_drawn=False,
        settings=first.analysis.settings
        | {"seed": ", ".join(run.analysis.settings.get("seed", "?") for run in results)},
        inputs={path: checksum for result in results for path, checksum in result.analysis.inputs.items()},
        notices=(*first.analysis.notices, *notices, *stopped),
    )
    return Result(
        analysis,
        draws,
        prior=next((result.prior for result in results if result.prior), None),
        findings=tuple(dict.fromkeys(finding for result in results for finding in result.findings)),
        approximation=max(checked, key=lambda found: len(found.moved), default=None),
        fossil_errors={node: float(np.mean([run[node] for run in errors])) for node in errors[0]} if errors else None,
        imported=any(result.imported for result in results),
        runs=sum(result.runs for result in results),
    )


def _differences(known: Result, other: Result) -> list[str]:
    """The parts of the model that differ, among those known of both."""
    first, second = describe_model(known.analysis.model), describe_model(other.analysis.model)
    parts = list(first) if other.analysis.model.loci else ["tree"]
    if other.imported:
        parts = [part for part in parts if part not in ("substitution", "continuous_loci")]
    return [part.replace("_", " ") for part in parts if first[part] != second[part]]


def pool_draws(samples: Sequence[Draws], sources: Sequence[object]) -> tuple[Draws, list[str]]:
    """The chains of all the samples, with the columns that they share, and what the user should know of it."""
    first = samples[0]
    if len(samples) == 1:
        return first, []
    own = [{column for column in sample.columns if not column.startswith("r_")} for sample in samples]
    starts: dict[tuple[str, ...], object] = {}
    for sample, source, columns in zip(samples, sources, own, strict=True):
        if odd := sorted(columns ^ own[0]):
            raise InputError(f"{source}: only one of this and {sources[0]} has {odd[0]}; pool runs of one analysis")
        if sample.walkers != first.walkers:
            raise InputError(f"{source}: emcee's walkers cannot be pooled with chains; report the two runs apart")
        start = tuple(f"{age:.8g}" for age in sample.ages[0, :_COMPARED_DRAWS, 0])  # as mcmcfile rounds them
        if start in starts:
            raise InputError(f"{source}: the same draws as {starts[start]}; pool only runs with different seeds")
        starts[start] = source

    positions = [{column: index for index, column in enumerate(sample.columns)} for sample in samples]
    shared = tuple(column for column in first.columns if all(column in position for position in positions))
    lengths = [sample.values.shape[1] for sample in samples]
    shortest = min(lengths)
    values = [
        sample.values[:, np.arange(shortest) * length // shortest][:, :, [position[column] for column in shared]]
        for sample, length, position in zip(samples, lengths, positions, strict=True)
    ]
    notices = []
    if max(lengths) > shortest:
        notices.append(
            f"Chains of up to {max(lengths):,} draws were thinned evenly to the {shortest:,} of the shortest, "
            f"{sources[lengths.index(shortest)]}."
        )
        log.log(logging.WARNING if max(lengths) > 2 * shortest else logging.INFO, notices[0])
    return replace(first, columns=shared, values=np.concatenate(values)), notices


def _check_against_tree(draws: Draws, analysis: Analysis, path: Path) -> None:
    """A sample names its nodes only by number, so another tree's would be read without complaint."""
    tree, ages = analysis.model.tree, draws.ages
    if draws.columns[: ages.shape[2]] != tuple(map(age_column, tree.internal)):
        raise InputError(
            f"{path}:1: the sample has ages of {ages.shape[2]} nodes from {draws.columns[0]}, but the tree of "
            f"{tree.n_tips} tips has {len(tree.internal)} from {age_column(tree.root)}; use the tree that it was run on"
        )
    older = (ages[:, :, 1:] > ages[:, :, tree.parent[tree.root + 1 :] - tree.root] * (1 + 1e-6)).any(axis=(0, 1))
    if older.any():
        node = tree.root + 1 + int(older.argmax())
        raise InputError(
            f"{path}: {age_column(node)}, which the tree makes {tree.describe(node)}, is older than its parent; "
            "use the tree that the sample was run on, with its clades in the same order"
        )


def _difference(draws: Draws, model: Model) -> str:
    """How the sample's columns contradict the model, if they do."""
    n_loci = sum(bool(re.fullmatch(r"mu_?\d*", column)) for column in draws.columns)
    relaxed = any(column.startswith("sigma2") for column in draws.columns)
    if ("lnL" in draws.columns) != (model.likelihood != Likelihood.NONE):
        return "has a likelihood" if "lnL" in draws.columns else "has no likelihood"
    if relaxed != model.clock.relaxed:
        return f"has a {'relaxed' if relaxed else 'strict'} clock"
    return f"has rates for {n_loci} loci" if n_loci != len(model.loci) else ""
