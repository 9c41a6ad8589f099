"""checkpoint.npz: a run's progress as arrays and one JSON text. Nothing is pickled."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from softclock import __version__
from softclock.analysis import Analysis
from softclock.errors import InputError
from softclock.io.destination import replacing
from softclock.io.saved_draws import describe_model
from softclock.sampling.directions import AgeRegression
from softclock.sampling.progress import Progress, Stage
from softclock.sampling.sampler import Chain

FILE_NAME = "checkpoint.npz"
FORMAT_VERSION = 1
_REGRESSION = "regression_"


class Checkpoint(NamedTuple):
    fingerprint: str
    length: int  # the `ess` or `nsample` asked for
    finished: bool  # and its results written
    progress: Progress


def fingerprint(analysis: Analysis) -> str:
    """Of all that decides the draws, but for how many are wanted."""
    model, chain = analysis.model, asdict(analysis.chain)
    for ignored in ("nsample", *(["burnin", "sampfreq"] if chain["ess"] else []), *(["seed"] * analysis.seed_drawn)):
        del chain[ignored]
    described = describe_model(model), chain | {"ess": bool(chain["ess"])}
    digest = hashlib.sha256(json.dumps(described, default=lambda number: number.tolist()).encode())
    for locus in model.loci:
        digest.update(locus.tree.tips.tobytes())
        for part in filter(None, (locus.data, locus.fit, model.substitution)):
            for value in (getattr(part, field.name) for field in fields(part)):
                if isinstance(value, np.ndarray | float):
                    digest.update(np.ascontiguousarray(value).data)
    return digest.hexdigest()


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
        "format_version": FORMAT_VERSION,
        "program_version": __version__,
        "progress": {name: part for name, part in parts.items() if name not in arrays and part is not None},
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, description=json.dumps(description).encode(), **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        saved = json.loads(arrays.pop("description").item())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: softclock {saved['program_version']} wrote this file; upgrade to resume from it")
        regression = {
            name.removeprefix(_REGRESSION): arrays.pop(name) for name in list(arrays) if name.startswith(_REGRESSION)
        }
        parts = saved["progress"] | arrays
        parts |= {
            "chains": tuple(map(Chain, parts.pop("positions"), parts["chains"])),
            "draws": (parts["draws"],) if "draws" in parts else (),
            "regression": AgeRegression(**regression) if regression else None,
            "stage": Stage(parts["stage"]),
            "watched": tuple(parts["watched"]),
        }
        return Checkpoint(saved["fingerprint"], saved["length"], saved["finished"], Progress(**parts))
    except (BadZipFile, EOFError, LookupError, TypeError, ValueError):
        raise InputError(f"{path}: damaged, or not a softclock checkpoint; move it away to start afresh") from None
