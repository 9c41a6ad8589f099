"""What a command that is not one sample was run on, and whether all its parts converged."""

import json

from softclock import __version__
from softclock.config.analysis import Analysis
from softclock.config.units import unit_name

FORMAT_VERSION = 1


def format_command_record(command: str, analysis: Analysis, converged: bool, verdict: str, **facts: object) -> str:
    record = {
        "format_version": FORMAT_VERSION,
        "program": "softclock",
        "program_version": __version__,
        "command": command,
        "seed": analysis.chain.seed,
        "settings": analysis.settings,
        "inputs": {str(path): checksum for path, checksum in analysis.inputs.items()},
        "age_unit": unit_name(analysis.time_scale),
        "converged": converged,
        "verdict": verdict,
        "notices": analysis.notices,
    }
    return json.dumps(record | facts, indent=2, ensure_ascii=False) + "\n"
