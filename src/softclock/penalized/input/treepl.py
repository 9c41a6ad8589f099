"""treePL's configuration file, and the files that treePL writes."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from softclock.formats.control import Control, Setting
from softclock.formats.findings import Species, listing, suggestion
from softclock.formats.newick import format_newick
from softclock.formats.text import NUMBER, QUOTES, excerpt, unquote
from softclock.penalized.cross_validation import CrossValidation
from softclock.penalized.fit import Fit
from softclock.penalized.input.keys import ALIASES, METHOD_KEYS, TREE_KEYS, canonical, mistaken_for, pass_over, switch
from softclock.penalized.input.trees import Clade

FLAGS = ("cv", "randomcv", "log_pen", "collapse", "set1", "checkconstraints", "prime", "refine", "loci")
KEYS = (
    *METHOD_KEYS, *TREE_KEYS, "treefile", "outfile", "cvoutfile", "nthreads", "loci", "calibrations", "RootAge",
    "TipDate",
)  # fmt: skip
# These steer treePL's optimisers or its log.
IGNORED = (
    "thorough", "opt", "optad", "optcvad", "moredetail", "moredetailad", "moredetailcvad", "lfiter", "pliter", "cviter",
    "ftol", "xtol", "lfsimaniter", "plsimaniter", "cvsimaniter", "lftemp", "pltemp", "lfcool", "plcool", "lfstoptemp",
    "plstoptemp", "lfrtstep", "lfdtstep", "plrtstep", "pldtstep", "verbose", "paramverbose", "calcgrad", "ind8s",
    "inr8s", "randomcviter", "randomcvsamp",
)  # fmt: skip
AGE_KEYS = ("min", "max", "fixage")
PRIME_HEADING = "PLACE THE LINES BELOW IN THE CONFIGURATION FILE"
PRIME_LINES = f"{PRIME_HEADING}\nopt = 1\noptad = 1\noptcvad = 1"
MAX_AGE = 1e15

_KNOWN = (*KEYS, *FLAGS, *IGNORED, *AGE_KEYS, "mrca", *ALIASES)
_NOT_DATING = (
    *IGNORED, "outfile", "cvoutfile", "nthreads", "seed", "starts", "prime", "checkconstraints", "resample",
    "bootstraps",
)  # fmt: skip
_OTHER_NAMES = {"lambda": "smooth", "crossv": "cv"}  # as chronos and r8s have them
_DATING = (*(key for key in _KNOWN if key not in _NOT_DATING), *_OTHER_NAMES)
_DATING_FLAGS = (*(flag for flag in FLAGS if flag in _DATING), "crossv")
_NAME_AND_AGE = re.compile(rf"(?!{NUMBER}\s)\S+\s+{NUMBER}")
_MRCA_FORM = "mrca needs a name and its tips; write mrca = NAME tip tip"
_COMMENT_LINE = re.compile(r"[\W_]*?(?:[#*\[;%]|//|\Z)")
_COMMENT = re.compile(
    r"""(?<!\S)(?:"[^"]*+"|'[^']*+'|(?P<mark>[#\[]|//(?!\w+/)|\*(?!\S)))|(?<=\d)(?P<glued>#)(?!\w*\.)"""
)
_WORD = re.compile(rf"[{QUOTES}](?:''|[^{QUOTES}])*+[{QUOTES}]|[^\s,;]++")


def read_age(text: str) -> float:
    """A ValueError says what is wrong with it."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text} could be {text.replace(',', '')} or {text.replace(',', '.')}; write one of those")
    if not re.fullmatch(NUMBER, plain := text.replace(",", ".")):
        raise ValueError(f"`{excerpt(text)}` is not an age; write a number such as 66.5")
    if not (float(plain) == 0 or 1 / MAX_AGE <= float(plain) <= MAX_AGE):
        raise ValueError(f"the age {excerpt(text)} is negative or extreme; ages count back from the present")
    return float(plain)


@dataclass(frozen=True)
class _Age:
    key: str
    name: str
    value: float
    place: str


class Configuration:
    """Plain keys go to `control`. Calibrations wait for the tree, since they may name its tips."""

    def __init__(self, control: Control, text: str) -> None:
        self.control, self.findings = control, control.findings
        self._clades: dict[str, Clade] = {}
        self._ages: list[_Age] = []
        for number, line in enumerate(text.replace("\u2212", "-").replace("\uff1d", "=").split("\n"), 1):
            if not _COMMENT_LINE.match(line) and line.strip() != PRIME_HEADING:
                marks = (found.start() for found in _COMMENT.finditer(line) if found.lastgroup)
                self._read_line(line[: next(marks, None)].strip().rstrip(";"), f"{control.path}:{number}", number)
        self._translate_flags()

    def _read_line(self, line: str, place: str, number: int) -> None:
        word, equals, value = (part.strip() for part in line.partition("="))
        key, settings = canonical(word), self.control.settings
        if not set(value[1:-1]) & set(QUOTES):
            value = unquote(value).strip()
        if key in IGNORED:
            return
        if key not in _KNOWN or not (equals or key in FLAGS):
            self._unknown(line, place)
        elif equals and not value and key in _NOT_DATING:
            pass_over(self.findings, place, f"{word}, which has no value")
        elif equals and not value:
            self.findings.refuse(place, f"{word} has no value; give one, or remove the line")
        elif key == "mrca":
            self._read_mrca(value, place)
        elif key in AGE_KEYS:
            self._read_age(key, value, place)
        else:
            if key in settings and settings[key].value != (value or "yes"):
                lines = f"{settings[key].order} and {number}"
                tell = self.findings.note if key in _NOT_DATING else self.findings.warn
                tell(f"{self.control.path}: {word} is set on lines {lines}; the last one counts.")
            settings[key] = Setting(value or "yes", place, number)

    def _unknown(self, line: str, place: str) -> None:
        """treePL passes over any line that it does not know. We refuse those that were meant to change the dates."""
        word, equals, value = (part.strip() for part in line.partition("="))
        first, *rest = re.split(r"[\s:,]+", word.rstrip(":,"))
        if equals:
            guesses = (mistaken_for(name, _DATING, _NOT_DATING) for name in (word, first, *rest[-1:]))
            meant = next(filter(None, guesses), "")
        elif not ((meant := mistaken_for(first, _DATING, _NOT_DATING)) and _is_setting(meant, rest)):
            meant = mistaken_for(word, _DATING_FLAGS, _NOT_DATING) if len(rest) == 1 else ""
        if meant:
            meant = _OTHER_NAMES.get(meant, meant)
            if canonical(first) == canonical(meant) and meant not in FLAGS:
                form = "NAME tip tip" if meant == "mrca" else "NAME age" if meant in AGE_KEYS else "value"
                problem = f"cannot read `{excerpt(line)}`; write {first} = {form}, or start it with #"
            else:
                problem = f"unknown key {excerpt(word)}. Did you mean {meant}?"
            self.findings.refuse(place, problem)
        elif _NAME_AND_AGE.fullmatch(value):
            cure = "For a calibration write min, max or fixage; otherwise start the line with #."
            self.findings.refuse(place, f"unknown key {excerpt(word)}. {cure}")
        elif canonical(first) not in IGNORED:
            pass_over(self.findings, place, f"`{excerpt(line)}`", word, _NOT_DATING if equals or not rest else ())

    def _read_mrca(self, value: str, place: str) -> None:
        name, *tips = [unquote(word) for word in _WORD.findall(value)] or [""]
        known = self._clades.setdefault(name, Clade(name, tuple(tips), place))
        if not tips:
            self.findings.refuse(place, _MRCA_FORM)
        elif set(known.tips) != set(tips):
            cure = "give each clade its own name"
            self.findings.refuse(place, f"{excerpt(name)} names other tips at {known.place}; {cure}")

    def _read_age(self, key: str, value: str, place: str) -> None:
        name, *rest = value.rsplit(maxsplit=1)
        try:
            if not rest:
                raise ValueError(f"{key} needs a clade's name and an age; write {key} = NAME age")
            self._ages.append(_Age(key, unquote(name.rstrip(" \t,=")), read_age(rest[0]), place))
        except ValueError as error:
            self.findings.refuse(place, str(error))

    def _translate_flags(self) -> None:
        control = self.control
        for flag, key, value in (("log_pen", "penalty", "log"), ("set1", "method", "lf"), ("randomcv", "cv", "yes")):
            if switch(control, flag):
                control.settings[key] = replace(control.settings[flag], value=value)
        if switch(control, "cv") and "grid" not in control:
            control.settings.setdefault("cvstart", replace(control.settings["cv"], value="1000"))
        for flag, notice in {
            "log_pen": "log_pen is r8s's log penalty. treePL takes logs only at the root, so its dates differ.",
            "randomcv": "randomcv leaves out one tip at a time here, like cv, and gives the same answer on every run.",
            "prime": "no priming is needed, so the tree is dated now.",
            "checkconstraints": "calibrations are always checked; if they pass, the tree is dated.",
        }.items():
            if switch(control, flag):
                (Control.note if flag in _NOT_DATING else Control.warn)(control, flag, notice)

    def clades(self, species: Species | None) -> list[Clade]:
        """With their ages. A name that no mrca line has may be in another case, or a tip's, or `root`."""
        clades = dict(self._clades)
        seen: dict[tuple[str, str], _Age] = {}
        folded = {name.casefold(): name for name in clades}
        for age in self._ages:
            name = age.name if age.name in clades else folded.get(age.name.casefold(), age.name)
            if name not in clades and species and species.find(name) is not None:
                clades[name] = Clade(name, (name,), age.place)
            elif name not in clades and name.lower() == "root":
                clades[name] = Clade(name, (), age.place)
            elif name not in clades:
                cure = f"Add a line mrca = {excerpt(name)} tip tip."
                cure = suggestion(name, self._clades, cure) if len(self.findings.problems) < 100 else cure
                self.findings.refuse(age.place, f"no mrca line names {excerpt(name)}. {cure}")
                continue
            for side in {"min": ["lower"], "max": ["upper"], "fixage": ["lower", "upper"]}[age.key]:
                earlier = seen.setdefault((name, side), age)
                if earlier.value != age.value:
                    values = listing([f"{earlier.value:g} ({earlier.place})", f"{age.value:g}"])
                    self.findings.refuse(age.place, f"{excerpt(name)} has two values for {age.key}, {values}; keep one")
                clades[name] = replace(clades[name], **{side: age.value})  # type: ignore[arg-type]
        named = [clade for clade in clades.values() if clade.tips or clade.name not in self._clades]
        return list(self._without_living_tips(named, species)) if species else named

    def _without_living_tips(self, clades: Sequence[Clade], species: Species) -> Iterator[Clade]:
        """An mrca of one tip is that tip. It stays at the present, as in treePL, unless a minimum moves it."""
        tips = [{species.find(name) for name in clade.tips} for clade in clades]
        dated = {tip for clade, own in zip(clades, tips, strict=True) if len(own) == 1 and clade.lower for tip in own}
        for clade, own in zip(clades, tips, strict=True):
            if clade.name not in self._clades or len(own) > 1 or None in own:
                yield clade
                continue
            meaning = f"{clade.place}: {excerpt(clade.name)} has one tip, so it is {excerpt(clade.tips[0])} itself"
            cure = "To calibrate a clade, name two of its tips."
            if species.find(clade.name) not in (None, *own):
                self.findings.refuse(clade.place, _MRCA_FORM)
            elif clade.calibrated and own <= dated:
                self.findings.warn(f"{meaning}, which is dated as a fossil; treePL has no dated tips. {cure}")
                yield clade
            elif clade.calibrated:
                self.findings.warn(f"{meaning}, which stays at age 0. {cure}")


def _is_setting(key: str, rest: Sequence[str]) -> bool:
    """Whether a line without `=`, which starts like `key`, is more than a heading or prose."""
    if key in _DATING_FLAGS:
        return not rest or bool(re.fullmatch(r"(?i)yes|true|on|1", " ".join(rest)))
    if key in ("mrca", "outgroup", "prune"):
        return len(rest) >= (3 if key == "mrca" else 1)
    if key in ("treefile", "calibrations"):
        return len(rest) == 1 and "." in rest[0][:-1]
    if key in ("method", "penalty", "neighborpenalty"):
        return len(rest) == 1
    return any(re.match(NUMBER, word) for word in rest[: 3 if key in AGE_KEYS else 2])


def format_dated_trees(fits: Sequence[Fit], unit: float = 1.0) -> str:
    dated = ((fit.problem, unit * fit.problem.tree.durations(fit.ages)) for fit in fits)
    return "".join(format_newick(problem.tree, lengths, problem.labels) + "\n" for problem, lengths in dated)


def format_rate_trees(fits: Sequence[Fit]) -> str:
    return "".join(format_newick(fit.problem.tree, fit.mean_rates, fit.problem.labels) + "\n" for fit in fits)


def format_scores(validation: CrossValidation) -> str:
    scored = (trial for trial in reversed(validation.trials) if not math.isnan(trial.score))
    return "".join(f"chisq: ({trial.estimator.smoothing:g}) {trial.score:.8g}\n" for trial in scored)
