"""Draws and checkpoints of format 1, which listed a model's parts by hand and had one layout for every position."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from softclock.arrays import Floats
from softclock.config.analysis import Analysis
from softclock.model.calibrations import Calibration
from softclock.model.clocks import CLOCKS
from softclock.model.constraints import Constraints
from softclock.model.loci import Alignment
from softclock.model.parameters import Role
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import FossilError, Likelihood, Model, Transform
from softclock.model.substitution import Substitution
from softclock.model.time_priors import BirthDeath, Flat, SerialBirthDeath, TimePrior
from softclock.model.tree import Tree
from softclock.runs.archives import numbers
from softclock.runs.identity import chain_identity, describe_model
from softclock.sampling.progress import Progress

ARRAY_NAMES = {
    "efforts": "repeats", "difficulties": "variances",
    "regression_lean": "regression_on_parent", "regression_pace": "regression_on_mu",
}  # fmt: skip


def described_model(saved: dict[str, Any]) -> dict[str, Any]:
    """As `describe_model` has it now."""

    def made(kind: type, parts: dict[str, Any] | None) -> Any:
        gammas = {name: made(Gamma, part) for name, part in (parts or {}).items() if name.endswith("_prior")}
        return parts and kind(**parts | gammas)

    process, tips, braces = dict(saved["birth_death"]), saved["tip_ages"], saved["braces"]
    psi = process.pop("serial_sampling")
    time_prior: TimePrior = BirthDeath(**process) if braces is None else Flat()
    if tips:
        time_prior = SerialBirthDeath(**process | {"multiplicative": True, "psi": psi})
    model = Model(
        Tree(np.array(saved["tree"]["parent"], dtype=np.int64), tuple(saved["tree"]["names"])),
        {node: Calibration.of(kind, *parameters) for node, kind, parameters in saved["calibrations"]},
        (),
        made(LocusPrior, saved["rate_prior"]),
        next(clock for clock in CLOCKS if clock.number == saved["clock"])(made(LocusPrior, saved["sigma2_prior"])),
        time_prior,
        Constraints(np.array(tips, dtype=float) if any(tips or ()) else None, tuple(map(tuple, braces or ()))),
        Likelihood(saved["likelihood"]),
        made(Substitution, saved["substitution"]),
        Transform(saved["transform"]),
        fossil_error=made(FossilError, saved["fossil_error"]),
        root_age=saved["root_age"] and Calibration.of(saved["root_age"][0], *saved["root_age"][1]),
        **{name: saved[name] for name in ("n_states", "power", "root_has_fossil")},
    )
    return describe_model(model) | {name: saved[name] for name in ("loci", "continuous_loci")}


def fingerprints(analysis: Analysis) -> Iterator[str]:
    """Those that its checkpoint may hold: with dated tips, an idle flag of BDparas was hashed too."""
    model = analysis.model
    if model.hyperparameters:  # it had none, and would describe such a model as one that it had
        return
    for flag in (False, True) if isinstance(model.time_prior, SerialBirthDeath) else (None,):
        described = _description(model, flag), chain_identity(analysis)
        digest = hashlib.sha256(json.dumps(described, default=lambda number: number.tolist()).encode())
        for locus in model.loci:
            tips, data = locus.tree.tips, locus.data
            if locus.gap_rows and isinstance(data, Alignment):  # it hashed the alignment as it was given
                tips = np.union1d(tips, locus.gap_rows)
                data = data.with_gap_rows(locus.tree.tips, tips)
            digest.update(tips.tobytes())
            for part in filter(None, (data, locus.fit, model.substitution)):
                for value in (getattr(part, field.name) for field in fields(part)):
                    if isinstance(value, np.ndarray | float):
                        digest.update(np.ascontiguousarray(value).data)
        yield digest.hexdigest()


def _description(model: Model, flag: bool | None) -> dict[str, Any]:
    def listed(part: Any) -> dict[str, Any] | None:
        return part and {name: value for name, value in asdict(part).items() if value or name != "relative"}

    prior, now, tips = model.time_prior, describe_model(model), model.constraints.tip_ages
    rates = prior if isinstance(prior, BirthDeath) else BirthDeath()
    process: dict[str, Any] = {"birth": rates.birth, "death": rates.death, "sampling": rates.sampling}
    process |= {"serial_sampling": getattr(prior, "psi", 0.0), "multiplicative": rates.multiplicative}
    if isinstance(prior, SerialBirthDeath):
        tips, process["multiplicative"] = np.zeros(model.tree.n_tips) if tips is None else tips, flag
    substitution = model.substitution and asdict(model.substitution)
    return {
        "tree": {"parent": model.tree.parent, "names": model.tree.names},
        "calibrations": [(node, given.kind, given.parameters) for node, given in sorted(model.calibrations.items())],
        "root_age": model.root_age and (model.root_age.kind, model.root_age.parameters),
        **{name: now[name] for name in ("root_has_fossil", "loci", "continuous_loci")},
        "rate_prior": listed(model.rate_prior),
        "sigma2_prior": listed(model.clock.sigma2_prior),
        "clock": model.clock.number,
        "birth_death": process,
        "likelihood": int(model.likelihood),
        "substitution": substitution
        and {name: substitution[name] for name in ("name", "n_classes", "matrix_name", "kappa_prior", "alpha_prior")},
        "transform": int(model.transform),
        "n_states": model.n_states,
        "power": model.power,
        "tip_ages": tips,
        "braces": model.constraints.braces or (() if isinstance(prior, Flat) else None),
        "fossil_error": listed(model.fossil_error),
    }


def migrated_progress(progress: Progress, model: Model) -> Progress:
    chains = tuple(chain._replace(position=_position(chain.position, model)) for chain in progress.chains)
    expansion = None if progress.expansion is None else _position(progress.expansion, model)
    return replace(progress, chains=chains, centre=_position(progress.centre, model), expansion=expansion)


def _position(old: Floats, model: Model) -> Floats:
    tree, n_loci, rows = model.tree, len(model.loci), model.parameters.with_role(Role.SUBSTITUTION)
    sizes = dict.fromkeys(("lnL", "fossil_error", "mu_bar", "sigma2_bar"), 1)
    sizes |= {"ages": tree.n_tips - 1, "calibrations": tree.n_tips - 1, "mu": n_loci, "sigma2": n_loci}
    sizes |= {"substitution": sum(row.size for row in rows), "rates": n_loci * tree.n_nodes}
    parts = dict(zip(sizes, np.split(numbers(old, sum(sizes.values())), np.cumsum([*sizes.values()])), strict=False))
    own = {node: row for row, node in enumerate(model.calibrations)}
    parts["wrong"] = parts["calibrations"] != [own.get(node, -1) for node in tree.internal]
    parts["rates"] = np.delete(parts["rates"].reshape(n_loci, -1), tree.root, axis=1)
    parts |= {row.name: parts["substitution"][index :: len(rows)] for index, row in enumerate(rows)}
    return model.parameters.join(parts)
