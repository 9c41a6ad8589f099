"""A model as JSON, and its identity for checkpoints and pooling. Both are derived from its fields."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, fields, is_dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from softclock.config.analysis import Analysis
from softclock.model.calibrations import Calibration
from softclock.model.clocks import CLOCKS
from softclock.model.constraints import Constraints
from softclock.model.loci import Characters, Locus, LocusTree
from softclock.model.priors import Beta, Gamma, LocusPrior
from softclock.model.specification import FossilError, Likelihood, Model, Transform
from softclock.model.substitution import Substitution
from softclock.model.time_priors import TIME_PRIORS
from softclock.model.tree import Tree

_PARTS = (Model, Tree, Beta, Gamma, LocusPrior, Constraints, FossilError, Substitution, Likelihood, Transform)
# All that a stored file may ask to have made.
_MAKERS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind for kind in (*_PARTS, *CLOCKS, *TIME_PRIORS)},
    "Calibration": lambda kind, parameters: Calibration.of(kind, *parameters),
    "array": lambda values: np.array(values),
    "dict": lambda items: dict(items),
}


def describe_model(model: Model) -> dict[str, Any]:
    """All but its data. Two runs can be pooled only where this is the same."""
    continuous = sum(isinstance(locus.data, Characters) for locus in model.loci)
    return _encoded(replace(model, loci=()), hashed=False) | {"loci": len(model.loci), "continuous_loci": continuous}


def restore_model(described: dict[str, Any]) -> Model:
    """Its loci have no data."""
    parts: dict[str, Any] = described | {"loci": ()}
    continuous, model = parts.pop("continuous_loci"), _decoded(parts)
    whole, characters = LocusTree.of(model.tree), Characters(np.empty((model.tree.n_tips, 0)))
    loci = [Locus(whole, characters)] * continuous + [Locus(whole)] * (described["loci"] - continuous)
    return replace(model, loci=tuple(loci))


def fingerprint(analysis: Analysis) -> str:
    """Of all that decides the draws, but for how many are wanted."""
    described = _encoded(analysis.model, hashed=True), chain_identity(analysis), analysis.route
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def chain_identity(analysis: Analysis) -> dict[str, Any]:
    chain = _encoded(asdict(analysis.chain), hashed=False)["items"]
    ignored = ("nsample", *["burnin", "sampfreq"] * bool(analysis.chain.ess), *["seed"] * analysis.seed_drawn)
    return {name: value for name, value in chain if name not in ignored} | {"ess": bool(analysis.chain.ess)}


def _encoded(value: Any, hashed: bool) -> Any:
    """A field that its class does not print is data, which is only hashed. A field at its default is not hashed, so
    that a new one leaves earlier checkpoints valid."""
    if is_dataclass(value):
        parts = {"type": type(value).__name__}
        for field in fields(value):
            part = getattr(value, field.name)
            if isinstance(part, np.ndarray) or part != field.default if hashed else field.repr:
                parts[field.name] = _encoded(part, hashed)
        return parts
    if isinstance(value, Enum):
        return {"type": type(value).__name__, "value": value.value}
    if isinstance(value, np.ndarray):
        values = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest() if hashed else value.tolist()
        return {"type": "array", "values": values}
    if isinstance(value, dict):
        return {"type": "dict", "items": _encoded(list(value.items()), hashed)}
    if isinstance(value, tuple | list):
        return [_encoded(item, hashed) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decoded(saved: Any) -> Any:
    if isinstance(saved, dict):
        return _MAKERS[saved["type"]](**{name: _decoded(part) for name, part in saved.items() if name != "type"})
    return tuple(map(_decoded, saved)) if isinstance(saved, list) else saved
