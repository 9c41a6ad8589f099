"""The analyses that a comparison is made of: several control files, varied keys, or calibrations left out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path

from softclock.config.analysis import Analysis
from softclock.config.fossils import CalibrationReader
from softclock.config.load import load_beside
from softclock.errors import InputError
from softclock.formats.control import KEYS, Control
from softclock.formats.findings import Findings
from softclock.formats.species_tree import SpeciesTree
from softclock.model.calibrations import Calibration
from softclock.model.parameters import age_column
from softclock.runs.result import node_name

Varied = Mapping[str, Iterable[object] | str]

MOST_VARIANTS = 1000
_VALUE = re.compile(r"""(?:\([^()]*\)|\{[^{}]*\}|"[^"]*"|[^,])+""")


@dataclass(frozen=True, eq=False)
class Variant:
    label: str
    analysis: Analysis
    path: Path
    overrides: Mapping[str, object]
    dropped: int | None = None  # the node whose calibration is left out


def load_variants(paths: Sequence[str | Path], vary: Varied | None, overrides: Mapping[str, object]) -> list[Variant]:
    """Every file with every combination of the varied values. Their problems are reported together."""
    files, varied = [Path(path) for path in paths], _varied(vary or {}, overrides)
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("a control file is named twice; name each once, or use --vary seed=1,2 for replicates")
    if (n_variants := len(files) * prod(map(len, varied.values()))) > MOST_VARIANTS:
        raise InputError(f"--vary: these values make {n_variants:,} runs; keep to at most {MOST_VARIANTS:,}")
    variants, problems = [], []
    for (file, name), values in product(zip(files, _file_labels(files), strict=True), product(*varied.values())):
        chosen = dict(zip(varied, values, strict=True))
        words = [name] * (len(files) > 1 or not chosen) + [f"{key}={_text(value)}" for key, value in chosen.items()]
        settings = {**overrides, **chosen}
        try:
            variants.append(Variant(", ".join(words), load_beside(file, settings), file, settings))
        except InputError as error:
            of_varied = tuple(f"--set {key}:" for key in chosen)
            for problem in error.problems:
                problems.append(problem.replace("--set", "--vary", 1) if problem.startswith(of_varied) else problem)
    for variant in variants:
        if variant.analysis.hessian_only or variant.analysis.print_level < 0:
            setting = "usedata = 3" if variant.analysis.hessian_only else "print = -1"
            problems.append(f"{variant.path}: {setting} samples nothing, so there is nothing to compare; change it")
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return variants


def split_values(text: str) -> list[str]:
    """At commas, but not those inside brackets or double quotes, as in B(1,2)."""
    return [value.strip().strip('"') for value in _VALUE.findall(text) if value.strip()]


def _varied(vary: Varied, overrides: Mapping[str, object]) -> dict[str, list[object]]:
    spelling, varied = {key.lower(): key for key in KEYS}, dict[str, list[object]]()
    for word, values in vary.items():
        key = spelling.get(word.lower(), word)
        varied.setdefault(key, []).extend(split_values(values) if isinstance(values, str) else values)
    for key, values in varied.items():
        if key.lower() in map(str.lower, overrides):
            raise InputError(f"--vary {key}: this key is also given one value for all runs; keep one of the two")
        if len(set(map(_text, values))) < max(len(values), 2):
            raise InputError(f"--vary {key}: give two or more different values with commas between, as in clock=1,2,3")
    return varied


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _file_labels(files: list[Path]) -> list[str]:
    """The shortest kind of name that tells them apart: many are called mcmctree.ctl."""
    for labels in ([file.stem for file in files], [file.absolute().parent.name for file in files]):
        if len(set(labels)) == len(files):
            return labels
    return [file.as_posix().removesuffix(".ctl") for file in files]


def folder_names(variants: Sequence[Variant]) -> list[str]:
    """Safe on any file system, and different in any letter case."""
    names: list[str] = []
    for number, variant in enumerate(variants, 1):
        label = variant.label if variant.dropped is None else f"without-{age_column(variant.dropped)}"
        name = re.sub(r"[^\w.]+", "-", label)[:80].strip("-.") or "run"
        while name.lower() in map(str.lower, names):
            name += f"-{number}"
        names.append(name)
    return names


def leave_each_out(whole: Variant) -> tuple[list[Variant], list[str]]:
    """The analysis with all its calibrations and then without each, and why any could not be left out."""
    analysis, model = whole.analysis, whole.analysis.model
    variants, notes = [replace(whole, label="all calibrations")], []
    for node in model.calibrations:
        kept = {other: calibration for other, calibration in model.calibrations.items() if other != node}
        name, root_age = node_name(analysis, node), model.root_age
        if node == model.tree.root:
            name, root_age = analysis.clade_names.get(node, "the root"), root_age or _root_age(analysis)
            if not root_age or root_age == model.calibrations[node]:
                cure = "To see what it does, give --vary RootAge=... several values."
                if model.root_has_fossil:
                    cure = "To leave it out too, add a loose maximum to fall back on, with --set RootAge=..."
                notes.append(
                    "The root's calibration is not left out: it is the only limit on how old the tree can be, and "
                    f"without one the prior is improper. {cure}"
                )
                continue
            kept = {node: root_age} | kept
            notes.append(
                f"Without its own calibration the root falls back on RootAge = {analysis.settings['RootAge']}."
            )
        has_fossil = model.root_has_fossil and node != model.tree.root
        n_fossils = len(kept) - (not has_fossil)
        errors = model.fossil_error if n_fossils else None
        errors = errors and replace(errors, least_right=min(errors.least_right, n_fossils))
        reduced = replace(model, calibrations=kept, root_age=root_age, root_has_fossil=has_fossil, fossil_error=errors)
        notices = (*analysis.notices, f"Leaving out the calibration on {name}.")
        without = replace(analysis, model=reduced, notices=notices)
        variants.append(replace(whole, label=f"without {name}", analysis=without, dropped=node))
    if len(variants) == 1:
        raise InputError(f"{whole.path}: only the root is calibrated, so there is nothing to leave out. {notes[0]}")
    return variants, notes


def _root_age(analysis: Analysis) -> Calibration | None:
    """What `RootAge` would give the root, which has no use for it while it has a calibration of its own."""
    tree, control = analysis.model.tree, Control(Path(analysis.name), Findings())
    control.override({"RootAge": analysis.settings.get("RootAge")}, source="{}")
    fossils = CalibrationReader(tree, control, analysis.time_scale.ma_per_unit)
    fossils.gather(SpeciesTree(tree, {}, {}), [])
    fossils.resolve_root(required=False)
    control.findings.raise_problems()
    return fossils.calibrations.get(tree.root)
