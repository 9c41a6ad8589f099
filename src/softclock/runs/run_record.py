"""run.json and its like: what was run, on what, and whether it converged."""

import json
import math

import numpy as np

from softclock import __version__
from softclock.config.analysis import SURROGATE, Analysis
from softclock.config.units import unit_name
from softclock.model.parameters import age_column
from softclock.runs.result import Result

FORMAT_VERSION = 1


def format_command_record(command: str, analysis: Analysis, converged: bool, verdict: str, **facts: object) -> str:
    """Of a command that is not one sample; `converged` is of all its parts."""
    record = {"converged": converged, "verdict": verdict, "notices": analysis.notices}
    return _format(analysis, {"command": command, "seed": analysis.chain.seed}, record | facts)


def format_run_record(result: Result) -> str:
    analysis, draws = result.analysis, result.draws
    n_chains, n_draws, _ = draws.values.shape
    record: dict[str, object] = {
        "draws": {
            "walkers" if draws.walkers else "chains": n_chains,
            "each": n_draws,
            "thinning": int(draws.thinning),
            "burnin": None if result.imported else int(draws.burnin),
        },
        "timings": {step: round(seconds, 3) for step, seconds in result.timings.items()},
        "converged": result.converged,
        "status": result.status,
        "distribution": result.distribution.lower(),
        "likelihood": SURROGATE if analysis.route == SURROGATE else analysis.model.likelihood.name.lower(),
        "verdict": result.verdict,
        "largest_rhat": _number(np.fmax.reduce(result.summary["rhat"])),
        "smallest_ess": _number(np.fmin.reduce(result.summary["ess"])),
        "partial": result.partial,
        "gave_up": result.gave_up,
        "notices": analysis.notices,
        "findings": result.findings,
        "warnings": result.warnings,
    }
    if found := result.approximation:
        shifts = dict(zip(draws.columns, found.shifts, strict=False))
        record["approximation"] = {"finding": found.text, "moved": {node: shifts.get(node) for node in found.moved}}
    if result.fossil_errors is not None:
        record["fossil_errors"] = {age_column(node): float(chance) for node, chance in result.fossil_errors.items()}
    return _format(analysis, {"seed": None if result.imported or result.runs > 1 else analysis.chain.seed}, record)


def _format(analysis: Analysis, invocation: dict[str, object], findings: dict[str, object]) -> str:
    provenance = {
        "format_version": FORMAT_VERSION,
        "program": "softclock",
        "program_version": __version__,
        **invocation,
        "settings": analysis.settings,
        "inputs": {str(path): checksum for path, checksum in analysis.inputs.items()},
        "age_unit": unit_name(analysis.time_scale),
    }
    return json.dumps(provenance | findings, indent=2, ensure_ascii=False) + "\n"


def _number(value: float) -> float | None:
    """JSON has no NaN and no infinity."""
    return float(value) if math.isfinite(value) else None
