"""draws.npz: the draws, and all of the analysis but its data, so that a result can be summarised again alone.

The arrays `posterior` and `prior` are chain x draw x column; `description` is JSON text. Nothing is pickled.
"""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from softclock import __version__
from softclock.config.analysis import Analysis, TimeScale
from softclock.errors import InputError
from softclock.runs import format1
from softclock.runs.archives import open_archive, write_archive
from softclock.runs.identity import describe_model, restore_model
from softclock.runs.result import Result
from softclock.runs.verdict import Approximation
from softclock.sampling.draws import Draws
from softclock.sampling.settings import ChainSettings

FILE_NAME = "draws.npz"
FORMAT_VERSION = 2
_ANALYSIS_FIELDS = ("name", "outfile", "mcmcfile", "print_level", "seed_drawn", "settings")
_RESULT_FIELDS = ("partial", "gave_up", "timings", "imported", "runs")
_DRAWS_FIELDS = ("columns", "thinning", "burnin", "walkers")


def save_result(path: Path, result: Result) -> None:
    analysis = result.analysis
    samples = {"posterior": result.draws} | ({"prior": result.prior} if result.prior else {})
    description = {
        "format_version": FORMAT_VERSION,
        "program_version": __version__,
        "model": describe_model(analysis.model),
        "chain": asdict(analysis.chain),
        "time_scale": asdict(analysis.time_scale),
        "clade_names": list(analysis.clade_names.items()),
        "inputs": {str(path): checksum for path, checksum in analysis.inputs.items()},
        "notices": analysis.notices,
        "route": analysis.route,
        "warnings": sorted(analysis.warnings),
        "distribution": result.distribution.lower(),
        "findings": result.findings,
        "approximation": result.approximation and asdict(result.approximation),
        "fossil_errors": result.fossil_errors and list(result.fossil_errors.items()),
        **{name: getattr(analysis, name) for name in _ANALYSIS_FIELDS},
        **{name: getattr(result, name) for name in _RESULT_FIELDS},
        **{name: {field: getattr(draws, field) for field in _DRAWS_FIELDS} for name, draws in samples.items()},
    }
    text = json.dumps(description, default=lambda number: number.tolist())
    arrays: dict[str, Any] = {name: draws.values for name, draws in samples.items()}
    write_archive(path, description=text.encode(), **arrays)


def read_result(path: Path) -> Result:
    with open_archive(path, "softclock's saved draws", "name the run's mcmcfile instead") as file:
        saved = json.loads(file["description"].item())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: softclock {saved['program_version']} wrote this file; upgrade to read it")
        samples = {
            name: Draws(values=file[name], **saved[name] | {"columns": tuple(saved[name]["columns"])})
            for name in ("posterior", "prior")
            if name in saved
        }
        if any(draws.values.shape[2:] != (len(draws.columns),) for draws in samples.values()):
            raise ValueError("the columns do not fit the draws")
        analysis = Analysis(
            restore_model(saved["model"] if saved["format_version"] > 1 else format1.described_model(saved["model"])),
            ChainSettings(**saved["chain"]),
            time_scale=TimeScale(**saved["time_scale"]),
            clade_names=dict(saved["clade_names"]),
            inputs={Path(name): checksum for name, checksum in saved["inputs"].items()},
            notices=tuple(saved["notices"]),
            route=saved.get("route", ""),
            warnings=frozenset(saved.get("warnings", ())),
            **{name: saved[name] for name in _ANALYSIS_FIELDS},
        )
        return Result(
            analysis,
            samples["posterior"],
            prior=samples.get("prior"),
            findings=tuple(saved["findings"]),
            approximation=_restore_approximation(saved),
            fossil_errors=dict(saved["fossil_errors"]) if saved["fossil_errors"] else None,
            **{name: saved[name] for name in _RESULT_FIELDS},
        )


def _restore_approximation(saved: dict[str, Any]) -> Approximation | None:
    if "approximation" in saved:
        return saved["approximation"] and Approximation(**saved["approximation"])
    # Release 0.1.0 stored only a sentence.
    text = next((text for text in saved["findings"] if text.startswith("The approximate likelihood has moved")), "")
    return Approximation(text, re.findall(r"t_n\d+", text)) if "t_n" in text else None
