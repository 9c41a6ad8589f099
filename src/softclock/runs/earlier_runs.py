"""Finds what an earlier run left, softclock's or MCMCtree's, and the control file or tree that explains it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from softclock.config import run_keys
from softclock.config.analysis import Analysis, TimeScale
from softclock.config.files import InputFiles
from softclock.config.load import load_with
from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.findings import Findings, listing
from softclock.formats.newick import format_newick
from softclock.formats.notation import rescaled
from softclock.formats.species_tree import read_lone_tree, read_species_tree
from softclock.formats.text import read_text
from softclock.model.priors import LocusPrior
from softclock.model.specification import Model
from softclock.runs import saved_draws
from softclock.runs.result import Result
from softclock.runs.samples import summarise_sample
from softclock.sampling.settings import ChainSettings

_TREE_FILE = re.compile(r"(?!FigTree)(.*\.(tre|trees?|nwk|newick|treefile)|.*tree.*\.txt)", re.IGNORECASE)
_NOTE_ON_DATES = re.compile(r"\boffset\s*[-=\d]", re.IGNORECASE)  # in FigTree.tre
_ENDS_IN_YEAR = re.compile(r"(?<!\d)(19|20)\d\d([-./]\d+)*\D*$")


def find_sample(path: Path) -> Path:
    """The saved draws or the sample file that a folder, or a control file, stands for."""
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or file; name a run's results folder or its mcmcfile")
    if path.suffix.lower() == ".ctl":
        control = Control.read(path, {}, Findings())
        return InputFiles(path, control.findings).find(run_keys.read_output_names(control)[1], path, "run it first")
    if not path.is_dir():
        return path
    if (path / saved_draws.FILE_NAME).is_file():
        return path / saved_draws.FILE_NAME
    found = sorted(path.glob(f"*.results/{saved_draws.FILE_NAME}"))
    samples = [file for file in sorted(path.iterdir()) if _is_sample(file)]
    # A run of ours leaves both. Its saved draws say more, but only if the sample file is still that run's.
    if len(samples) == 1 and len(found) == 1 and _same_start(samples[0], found[0]):
        return found[0]
    found = samples + found
    if not found:
        raise InputError(f"{path}: this folder has no saved draws and no sample file; was the run's print set to 0?")
    if len(found) > 1:
        raise InputError(f"{path}: this folder has several samples, {listing(found)}; name the ones that you mean")
    return found[0]


def read_run(sample: Path, control: Path | None, tree: Path | None, overrides: Mapping[str, object]) -> Result:
    if sample.suffix == ".npz":
        result = saved_draws.read_result(sample)
        return replace(result, analysis=_with_time_unit(result.analysis, overrides, sample))
    if not tree:
        control = control or _control_beside(sample)
    if control:
        summary = load_with(control, {**overrides, **({"treefile": tree.absolute()} if tree else {}), "print": -1})
        analysis = replace(summary, settings={key: value for key, value in summary.settings.items() if key != "print"})
    else:
        analysis = _from_tree(tree or _tree_beside(sample), sample, overrides)
    return summarise_sample(analysis, sample)


def _is_sample(path: Path) -> bool:
    if not path.is_file() or ".backup" in path.name or path.name.startswith("."):
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"\W*Gen\W+t_n\d", file.read(40)))


def _same_start(sample: Path, saved: Path) -> bool:
    with sample.open("rb") as file:
        file.readline()
        written = file.readline().split()[1:2]
    return written == [b"%.8g" % saved_draws.read_result(saved).draws.values[0, 0, 0]]


def _control_beside(sample: Path) -> Path | None:
    def writes_it(path: Path) -> bool:
        try:
            control = Control.read(path, {}, Findings())
        except InputError:
            return False
        # baseml's and codeml's control files, which MCMCtree leaves behind, have no usedata.
        return "usedata" in control and Path(run_keys.read_output_names(control)[1]).name == sample.name

    controls = [path for path in sorted(sample.parent.glob("*.[cC][tT][lL]")) if writes_it(path)]
    if len(controls) > 1:
        raise InputError(f"{sample}: any of {listing(controls)} could have made this; name the one with --control")
    return controls[0] if controls else None


def _tree_beside(sample: Path) -> Path:
    """FigTree.tre is surely the run's tree, but the user's own copy of it has the calibrations."""
    given = [path for path in sorted(sample.parent.iterdir()) if path.is_file() and _TREE_FILE.fullmatch(path.name)]
    if (figtree := sample.with_name("FigTree.tre")).is_file():
        given = [path for path in given if _shape(path) == _shape(figtree)]
        return given[0] if len(given) == 1 else figtree
    if len(given) == 1:
        return given[0]
    raise InputError(f"{sample}: which tree is this a sample of? Name its control file with --control, or use --tree")


def _shape(path: Path) -> str | None:
    try:
        return format_newick(read_species_tree(path, Findings(), None).tree)
    except InputError:
        return None


def _from_tree(path: Path, sample: Path, overrides: Mapping[str, object]) -> Analysis:
    species = read_lone_tree(path)
    noted = [read_text(file) for file in (path, sample.with_name("FigTree.tre")) if file.is_file()]
    if any(map(_NOTE_ON_DATES.search, noted)) or all(map(_ENDS_IN_YEAR.search, species.tree.names)):
        raise InputError(f"{path}: the tips seem to be dated, which a tree alone cannot say; use --control")
    model, files = Model(species.tree, {}, (), LocusPrior(1, 1)), InputFiles(path, Findings())
    files.record(path)
    analysis = Analysis(
        model,
        ChainSettings(seed=1),
        name=sample.stem,
        clade_names={node: label.name for node, label in species.annotations.items() if label.name},
        inputs=files.checksums,
        notices=(f"Only the tree {path} came with this sample, so its model is not known.",),
    )
    analysis = _with_time_unit(analysis, overrides, sample)
    for node, label in species.annotations.items():
        if label.calibration and label.ma_per_unit:
            if not (unit := analysis.time_scale.ma_per_unit):
                raise InputError(f"{species.places[node]}: this calibration has a unit; add --set timeunit=MYR")
            model.calibrations[node] = rescaled(label.calibration, label.ma_per_unit / unit)
        elif label.calibration:
            model.calibrations[node] = label.calibration
    return analysis


def _with_time_unit(analysis: Analysis, overrides: Mapping[str, object], source: Path) -> Analysis:
    """The one setting that can change once the draws are made."""
    control = Control(source, Findings())
    control.override(overrides)
    unit = run_keys.read_time_unit(control)
    for key in control.settings.keys() - {"timeunit"}:
        control.refuse(key, f"only timeunit can be set once the draws are made; run again to change {key}")
    if unit and analysis.time_scale.date_unit:
        control.refuse("timeunit", "TipDate sets the unit of time already; remove timeunit")
    if unit and (used := analysis.time_scale.ma_per_unit) and unit != used:
        control.refuse("timeunit", f"the run read its calibrations with timeunit = {used:g}; run again to change it")
    control.findings.raise_problems()
    if not unit:
        return analysis
    return replace(analysis, time_scale=TimeScale(unit), settings=analysis.settings | {"timeunit": f"{unit:g}"})
