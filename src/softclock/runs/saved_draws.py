"""draws.npz: the draws, and all of the analysis but its data, so that a result can be summarised again alone.

The arrays `posterior` and `prior` are chain x draw x column; `description` is JSON text. Nothing is pickled.
"""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from softclock import __version__
from softclock.config.analysis import Analysis, TimeScale
from softclock.errors import InputError
from softclock.model.calibrations import Calibration
from softclock.model.loci import Characters, Locus, LocusTree
from softclock.model.specification import (
    BirthDeath,
    Clock,
    FossilError,
    Gamma,
    Likelihood,
    LocusPrior,
    Model,
    Substitution,
    Transform,
)
from softclock.model.tree import Tree
from softclock.runs.archives import open_archive, write_archive
from softclock.runs.result import Result
from softclock.runs.verdict import Approximation
from softclock.sampling.draws import Draws
from softclock.sampling.settings import ChainSettings

FILE_NAME = "draws.npz"
FORMAT_VERSION = 1
_ANALYSIS_FIELDS = ("name", "outfile", "mcmcfile", "print_level", "seed_drawn", "settings")
_ONLY_IF_SET = ("relative", "birth_prior")  # so that models without them keep the hash that their checkpoints hold
_RESULT_FIELDS = ("partial", "gave_up", "timings", "imported", "runs")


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
        "fallback": analysis.fallback,
        "warnings": sorted(analysis.warnings),
        "distribution": result.distribution.lower(),
        "findings": result.findings,
        "approximation": result.approximation and asdict(result.approximation),
        "fossil_errors": result.fossil_errors and list(result.fossil_errors.items()),
        **{name: getattr(analysis, name) for name in _ANALYSIS_FIELDS},
        **{name: getattr(result, name) for name in _RESULT_FIELDS},
        **{
            name: {field: getattr(draws, field) for field in ("columns", "thinning", "burnin", "walkers")}
            for name, draws in samples.items()
        },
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
            _restore_model(saved["model"]),
            ChainSettings(**saved["chain"]),
            time_scale=TimeScale(**saved["time_scale"]),
            clade_names=dict(saved["clade_names"]),
            inputs={Path(name): checksum for name, checksum in saved["inputs"].items()},
            notices=tuple(saved["notices"]),
            fallback=saved.get("fallback", ""),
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


def describe_model(model: Model) -> dict[str, Any]:
    """Two runs can be pooled only where this is the same."""

    def fields(part: Any) -> dict[str, Any] | None:
        return part and {name: value for name, value in asdict(part).items() if value or name not in _ONLY_IF_SET}

    substitution = model.substitution
    return {
        "tree": {"parent": model.tree.parent.tolist(), "names": model.tree.names},
        "calibrations": [(node, given.kind, given.parameters) for node, given in sorted(model.calibrations.items())],
        "root_age": model.root_age and (model.root_age.kind, model.root_age.parameters),
        "root_has_fossil": model.calibrations.get(model.tree.root) is not model.root_age,
        "loci": len(model.loci),
        "continuous_loci": sum(isinstance(locus.data, Characters) for locus in model.loci),
        "rate_prior": fields(model.rate_prior),
        "sigma2_prior": fields(model.sigma2_prior),
        "clock": int(model.clock),
        "birth_death": fields(model.birth_death),
        "likelihood": int(model.likelihood),
        "substitution": substitution
        and {
            "name": substitution.name,
            "n_classes": substitution.n_classes,
            "matrix_name": substitution.matrix_name,
            "kappa_prior": fields(substitution.kappa_prior),
            "alpha_prior": fields(substitution.alpha_prior),
        },
        "transform": int(model.transform),
        "n_states": model.n_states,
        "power": model.power,
        "tip_ages": None if model.tip_ages is None else model.tip_ages.tolist(),
        "braces": model.braces,
        "fossil_error": fields(model.fossil_error),
    }


def _restore_model(saved: dict[str, Any]) -> Model:
    """Its loci have no data."""

    def made(kind: type, fields: dict[str, Any] | None) -> Any:
        return fields and kind(**fields)

    tree = Tree(np.array(saved["tree"]["parent"], dtype=np.int64), tuple(saved["tree"]["names"]))
    calibrations = {node: Calibration.of(kind, *parameters) for node, kind, parameters in saved["calibrations"]}
    root_age = saved["root_age"] and Calibration.of(saved["root_age"][0], *saved["root_age"][1])
    if substitution := saved["substitution"]:
        substitution |= {prior: made(Gamma, substitution[prior]) for prior in ("kappa_prior", "alpha_prior")}
    process = saved["birth_death"]
    whole, continuous = LocusTree.of(tree), saved["continuous_loci"]
    loci = [Locus(whole, Characters(np.empty((tree.n_tips, 0))))] * continuous
    return Model(
        tree,
        calibrations,
        (*loci, *[Locus(whole)] * (saved["loci"] - continuous)),
        rate_prior=made(LocusPrior, saved["rate_prior"]),
        sigma2_prior=made(LocusPrior, saved["sigma2_prior"]),
        clock=Clock(saved["clock"]),
        birth_death=made(BirthDeath, process | {"birth_prior": made(Gamma, process.get("birth_prior"))}),
        likelihood=Likelihood(saved["likelihood"]),
        substitution=made(Substitution, substitution),
        transform=Transform(saved["transform"]),
        n_states=saved["n_states"],
        power=saved["power"],
        tip_ages=saved["tip_ages"] and np.array(saved["tip_ages"], dtype=float),
        braces=None if saved["braces"] is None else tuple(map(tuple, saved["braces"])),
        fossil_error=made(FossilError, saved["fossil_error"]),
        root_age=root_age if saved["root_has_fossil"] else calibrations.get(tree.root),
    )
