"""Write a short, commented control file for an alignment and a tree."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from softclock.config.analysis import Analysis
from softclock.config.data import OWN_HEADING
from softclock.config.load import Needs, load_settings
from softclock.config.priors import ESTIMATED_RATES_KEYS
from softclock.config.scaled_priors import suits_ratios
from softclock.errors import InputError
from softclock.formats.alignments import looks_like_dna, read_blocks
from softclock.formats.control import Control
from softclock.formats.findings import Findings, Species, counted
from softclock.formats.newick import parse_newick
from softclock.formats.partitions import holds_partitions
from softclock.formats.text import read_text
from softclock.model.clocks import CLOCKS
from softclock.model.loci import Characters
from softclock.model.substitution import DEFAULT_ALPHA_PRIOR, DEFAULT_KAPPA_PRIOR
from softclock.runs.destination import Destination

_PATH_KEYS = ("treefile", "calibrations", "partitions")
_COMMENTS = {
    "seqfile": "",
    "partitions": "divides the alignment into loci",
    "ndata": "how many loci to read",
    "seqtype": "0: DNA; 2: protein",
    "treefile": "",
    "outgroup": "roots the tree",
    "calibrations": "a table with the columns name, tips, min and max, in Ma",
    "timeunit": "the model's unit of time; ages are shown in Ma",
    "RootAge": "a maximum, for a root that has none of its own",
    "usedata": "0: prior only; 1: exact likelihood; auto: exact, or a faster expansion if it agrees",
    "model": "substitution model",
    "alpha": "0: one rate for all sites; otherwise gamma rates, whose shape is estimated",
    "ncatG": "classes of gamma rates",
    "kappa_gamma": "gamma prior (shape, rate) on the transition/transversion ratio",
    "alpha_gamma": "gamma prior on the shape of gamma rates",
    "clock": "how rates vary: "
    + ", ".join(f"{each.key()} ({each.name})" if each.number else each.name for each in CLOCKS),
    "BDparas": "uncalibrated ages: estimate [sampled fraction] for birth and death rates; ratios for a large tree",
    "rgene_gamma": "gamma prior on the mean rate per unit of time",
    "sigma2_gamma": "gamma prior on how much rates vary among branches",
    "ess": "sample until every parameter has this effective size",
    "seed": "-1 draws a new one for each run",
}
_SECTIONS = {
    "seqfile": "Data",
    "treefile": "Tree and fossils",
    "usedata": "Likelihood",
    "clock": "Priors; auto is broad, and the same in any unit of time",
    "ess": "Run",
}
_EXAMPLES = {"calibrations": "fossils.csv", "timeunit": "100 Myr", "RootAge": "<1.0"}


@dataclass(frozen=True, eq=False)
class Draft:
    text: str
    path: Path  # where it is, or would be, written
    analysis: Analysis
    complete: bool  # else the root still needs a maximum
    written: bool

    @property
    def warnings(self) -> list[str]:
        return self.analysis.ordered_warnings

    def __str__(self) -> str:
        model = self.analysis.model
        contents = [f"{model.tree.n_tips:,} species", counted(len(model.loci), "locus", "loci")]
        contents.append(counted(len(model.calibrations), "calibration"))
        lines = [f"{'Wrote' if self.written else 'Drafted'} {self.path}: {', '.join(contents)}."]
        if not self.complete:
            lines.append("It cannot run yet: give the root a maximum age there, by RootAge or a table of calibrations.")
        lines.append(f"Review its priors, then try `softclock check {shlex.quote(str(self.path))}`.")
        return "\n".join([*self.warnings, *lines])


def init(
    alignment: str | Path | Sequence[str | Path],
    tree: str | Path,
    *,
    name: str = "mcmctree.ctl",
    write: bool = False,
    out: str | Path | None = None,
    **overrides: object,
) -> Draft:
    """Overrides are control keys, such as `calibrations`, `outgroup` or `RootAge`.

    The file is written if `write` or `out`, its folder, is given. An earlier one is kept as a backup.
    """
    alignments = [Path(path) for path in ([alignment] if isinstance(alignment, str | Path) else alignment)]
    if len(alignments) == 1 and _is_tree(alignments[0]) and not _is_tree(Path(tree)):
        alignments, tree = [Path(tree)], alignments[0]
    given = Control(Path(name), Findings())
    given.override(overrides)
    given.findings.raise_problems()
    chosen = {key: setting.value for key, setting in given.settings.items()}

    settings = _first_settings(alignments, Path(tree), chosen) | chosen
    analysis = load_settings(name, settings | {"usedata": 0}, Needs.DATA)
    model = analysis.model
    settings = _parameter_priors(analysis) | settings
    if suits_ratios(model) and chosen.keys().isdisjoint(("BDparas", "fossilerror", *ESTIMATED_RATES_KEYS)):
        settings["BDparas"] = "ratios"
    root = model.calibrations.get(model.tree.root)
    if complete := root is not None and root.kind != "L":
        analysis = load_settings(name, settings)

    path = Path(out or "") / name
    text = _format(settings | _paths_from(path.parent, alignments, settings), complete=complete)
    if written := write or out is not None:
        with Destination(path.stem, path.parent, analysis.inputs) as destination:
            destination.write(path, text)
    return Draft(text, path, analysis, complete, written)


def _is_tree(path: Path) -> bool:
    return re.match(r"[\s\d]*+(\[[^\]]*+\]\s*+)?\(", read_text(path, "replace")) is not None


def _first_settings(alignments: list[Path], tree: Path, chosen: Mapping[str, str]) -> dict[str, str]:
    species = Species(parse_newick(read_text(tree, "replace"), tree).tree.names)
    is_dna = [
        None if block.characters else looks_like_dna(block)
        for path in alignments
        for block in read_blocks(path, species, Findings())
    ]
    if {True, False} <= set(is_dna) and "seqtype" not in chosen:
        raise InputError(f"{alignments[0]}: some loci look like DNA and some like protein; give loci of one kind")
    protein = chosen["seqtype"].lower() in ("2", "protein") if "seqtype" in chosen else False in is_dna
    settings = {"seqfile": ", ".join(map(str, alignments)), "seqtype": "2" if protein else "0", "treefile": str(tree)}
    settings |= {"model": "LG" if protein else "HKY85", "alpha": "0.5", "ncatG": "4"}
    settings |= {"ndata": "all", "clock": "mixed", "BDparas": "estimate", "ess": "1000", "seed": "-1"}
    settings |= dict.fromkeys(("usedata", "rgene_gamma", "sigma2_gamma"), "auto")
    if len(alignments) == 1 and holds_partitions(alignments[0]):
        settings["partitions"] = str(alignments[0])
    if "nsample" in chosen:
        del settings["ess"]
    if "calibrations" in chosen and "TipDate" not in chosen:
        settings["timeunit"] = _EXAMPLES["timeunit"]
    return settings


def _parameter_priors(analysis: Analysis) -> dict[str, str]:
    model, priors = analysis.model, {"alpha_gamma": DEFAULT_ALPHA_PRIOR}
    if model.n_states == 4 and not all(isinstance(locus.data, Characters) for locus in model.loci):
        priors["kappa_gamma"] = DEFAULT_KAPPA_PRIOR
    return {key: f"{prior.shape:g} {prior.rate:g}" for key, prior in priors.items()}


def _paths_from(folder: Path, alignments: list[Path], settings: Mapping[str, str]) -> dict[str, str]:
    """So that the control file finds its inputs from any working directory."""

    def relative(path: Path) -> str:
        text = path.as_posix() if path.is_absolute() else Path(os.path.relpath(path, folder.resolve())).as_posix()
        return f'"{text}"' if re.search(r"(^|\s)[*#]", text) else text

    paths = {key: relative(Path(settings[key])) for key in _PATH_KEYS if key in settings}
    return paths | {"seqfile": ", ".join(map(relative, alignments))}


def _format(settings: Mapping[str, str], *, complete: bool) -> str:
    lines = [f"{OWN_HEADING} Text after * is a comment."]
    for key, comment in (_COMMENTS | {key: "" for key in settings if key not in _COMMENTS}).items():
        if key in _SECTIONS:
            lines += ["", f"* {_SECTIONS[key]}"]
        if key in settings or (key in _EXAMPLES and (key == "timeunit" or not complete) and "TipDate" not in settings):
            setting = f"{key} = {settings[key]}" if key in settings else f"* {key} = {_EXAMPLES[key]}"
            lines.append(f"{setting:<28}  * {comment}" if comment else setting)
    return "\n".join(lines) + "\n"
