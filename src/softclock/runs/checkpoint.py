"""checkpoint.npz: a run's progress as arrays and one JSON text. Nothing is pickled."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softclock import __version__
from softclock.config.analysis import Analysis
from softclock.errors import InputError
from softclock.model.parameters import Role
from softclock.runs import format1
from softclock.runs.archives import damage_named, numbers, open_archive, write_archive
from softclock.runs.identity import fingerprint
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.hamiltonian.layout import FIRST_DIRECTION, metric_width
from softclock.sampling.progress import Progress, Stage
from softclock.sampling.sampler import Chain

FILE_NAME = "checkpoint.npz"
FORMAT_VERSION = 2
_REGRESSION = "regression_"
_KIND, _CURE = "a softclock checkpoint", "move it away to start afresh"


class Checkpoint(NamedTuple):
    fingerprint: str
    length: int  # the `ess` or `nsample` asked for
    finished: bool  # and its results written
    progress: Progress
    format_version: int = FORMAT_VERSION

    def is_of(self, analysis: Analysis) -> bool:
        return self.fingerprint in (
            [fingerprint(analysis)] if self.format_version > 1 else format1.fingerprints(analysis)
        )


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    progress = checkpoint.progress
    parts = {field.name: getattr(progress, field.name) for field in fields(progress)}
    parts |= {
        "chains": [chain.random_state for chain in progress.chains],
        "positions": np.array([chain.position for chain in progress.chains]),
        "draws": progress.values if progress.draws else None,
        "regression": None,
    }
    if progress.regression:
        parts |= {_REGRESSION + name: array for name, array in asdict(progress.regression).items()}
    arrays: dict[str, Any] = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
    description = checkpoint._asdict() | {
        "program_version": __version__,
        "progress": {name: part for name, part in parts.items() if name not in arrays and part is not None},
    }
    write_archive(path, description=json.dumps(description).encode(), **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    with open_archive(path, _KIND, _CURE) as arrays:
        saved = json.loads(arrays.pop("description").item())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: softclock {saved['program_version']} wrote this file; upgrade to resume from it")
        arrays = {format1.ARRAY_NAMES.get(name, name): array for name, array in arrays.items()}
        regression = {
            name.removeprefix(_REGRESSION): arrays.pop(name) for name in list(arrays) if name.startswith(_REGRESSION)
        }
        parts = saved["progress"] | arrays
        parts |= {
            "chains": tuple(map(Chain, parts.pop("positions"), parts["chains"])),
            "draws": (parts["draws"],) if "draws" in parts else (),
            "regression": Regression(**regression) if regression else None,
            "stage": Stage(parts["stage"]),
            "watched": tuple(parts["watched"]),
        }
        progress = Progress(**parts)
        _check_state(progress)
        return Checkpoint(
            saved["fingerprint"], int(saved["length"]), saved["finished"], progress, saved["format_version"]
        )


def _check_state(progress: Progress) -> None:
    """Raises unless the parts agree with each other."""
    for field in fields(progress):
        value = getattr(progress, field.name)
        if field.type is int and not (isinstance(value, int) and value >= 0):
            raise ValueError(field.name)
    for chain in progress.chains:
        np.random.PCG64(0).state = chain.random_state  # type: ignore[assignment]
    most_draws = progress.iterations // progress.thinning
    if not min(most_draws, 1) <= progress.n_draws <= most_draws:
        raise ValueError("draws")
    if (progress.keys is None) != (progress.steps is None) or (progress.n_recorded and progress.times_wrong is None):
        raise ValueError("an array is missing")


def progress_for(analysis: Analysis, checkpoint: Checkpoint, path: Path) -> Progress:
    progress = checkpoint.progress
    with damage_named(path, _KIND, _CURE):
        progress = progress if checkpoint.format_version > 1 else format1.migrated_progress(progress, analysis.model)
        _check_shapes(progress, analysis)
    return progress


def _check_shapes(progress: Progress, analysis: Analysis) -> None:
    """Kernels check no bounds, so an array of the wrong shape must never reach them."""
    model, n_chains, n_moves = analysis.model, analysis.chain.chains, 0 if progress.keys is None else progress.keys.size
    size, n_ages = model.parameters.size, len(model.free_ages.groups)
    columns = model.parameters.columns(analysis.chain.branch_rates and progress.stage == Stage.SAMPLING)
    n_coordinates = sum(locus.tree.n_branches for locus in model.loci)
    n_coordinates += sum(row.size for row in model.parameters.with_role(Role.SUBSTITUTION))
    n_draws = progress.n_draws if analysis.chain.ess else progress.iterations // progress.thinning
    shapes: list[tuple[Any, tuple[int | None, ...]]] = [
        (np.array([chain.position for chain in progress.chains]), (n_chains, size)),
        (progress.centre, (size,)),
        (progress.expansion, (size,)),
        (progress.tilt, (n_coordinates,)),
        (progress.repeats, (n_ages,)),
        (progress.steps, (n_moves,)),
        (progress.variances, (n_moves,)),
        (progress.values if progress.draws else None, (n_chains, n_draws, len(columns))),
        (progress.log_length_sums, (len(model.loci) * model.tree.n_nodes,)),
        (progress.times_wrong, (model.tree.n_tips - 1,)),
        (progress.modes, (None, 2 * len(model.loci) + len(model.hyperparameters) + n_ages, 4)),
        (progress.metric, (None, metric_width(model))),
    ]
    if regression := progress.regression:
        shapes += [(array, (n_ages,)) for array in (regression.on_parent, regression.residual, regression.on_mu)]
    if progress.metric is not None and len(progress.metric) < FIRST_DIRECTION:
        raise ValueError("metric")
    if progress.keys is not None and progress.keys.ndim != 1:
        raise ValueError("keys")
    if regression and (regression.parent.shape != (n_ages,) or regression.parent.dtype.kind != "i"):
        raise ValueError("regression")
    for array, shape in shapes:
        if array is not None:
            numbers(array, *shape)
