"""Date species divergences from sequences and fossils."""

from importlib import import_module
from typing import Any

from softclock import sources  # noqa: F401 (notes the source before any of it is imported)

__version__ = "0.1.0"

# Imported on first use, so that `softclock --help` loads neither numpy nor numba.
_PUBLIC = {
    "InputError": "errors",
    "load": "config.load",
    "run": "analyses.run.command",
    "check": "analyses.check",
    "init": "analyses.init",
    "hessian": "analyses.hessian",
    "clock_test": "analyses.clock_test",
    "infinite_sites": "analyses.infinite_sites.command",
    "uncertainty": "analyses.uncertainty.command",
    "finite_sites": "analyses.finite_sites.command",
    "compare": "analyses.compare.command",
    "evidence": "analyses.evidence.command",
    "simulate": "analyses.simulate.command",
    "pl": "analyses.pl.command",
    "report": "analyses.report",
    "example": "analyses.example",
    "paper": "analyses.paper.command",
}
__all__ = sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'softclock' has no attribute {name!r}")
    return getattr(import_module(f"softclock.{_PUBLIC[name]}"), name)
