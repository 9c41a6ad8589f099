"""treePL's configuration file, and the files that treePL writes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from softclock.io.control import Control, Setting
from softclock.io.findings import Species, listing, nearest
from softclock.io.newick import format_newick
from softclock.io.pl_keys import ALIASES, METHOD_KEYS, TREE_KEYS, canonical, suggestion, switch
from softclock.io.pl_trees import Clade
from softclock.io.text import NUMBER, QUOTES, excerpt, unquote
from softclock.penalized.cross_validation import CrossValidation
from softclock.penalized.fit import Fit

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
PRIME_HEADING = "PLACE THE LINES BELOW IN THE CONFIG FILE"
PRIME_LINES = f"{PRIME_HEADING}\nopt = 1\noptad = 1\noptcvad = 1"
MAX_AGE = 1e15

_KNOWN = (*KEYS, *FLAGS, *IGNORED, *AGE_KEYS, "mrca", *ALIASES)
_COMMENT_LINE = re.compile(r"[\W_]*?(?:[#*\[;%]|//|\Z)")
_COMMENT = re.compile(
    r"""(?<!\S)(?:"[^"]*+"|'[^']*+'|(?P<mark>[#\[]|//(?!\w+/)|\*(?!\S)))|(?<=\d)(?P<glued>#)(?!\w*\.)"""
)
_WORD = re.compile(rf"[{QUOTES}](?:''|[^{QUOTES}])*+[{QUOTES}]|[^\s,;]++")


def words(text: str) -> list[str]:
    return [unquote(word) for word in _WORD.findall(text)]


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
        for number, line in enumerate(text.replace("\u2212", "-").split("\n"), 1):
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
            self._unknown(line, word, place, has_value=bool(equals))
        elif equals and not value:
            self.findings.refuse(place, f"{word} has no value; give one, or remove the line")
        elif key == "mrca":
            self._read_mrca(words(value), place)
        elif key in AGE_KEYS:
            self._read_age(key, value, place)
        else:
            if key in settings and settings[key].value != (value or "yes"):
                lines = f"{settings[key].order} and {number}"
                self.findings.note(f"{self.control.path}: {word} is set on lines {lines}; the last one counts.")
            settings[key] = Setting(value or "yes", place, number)

    def _unknown(self, line: str, word: str, place: str, *, has_value: bool) -> None:
        """treePL passes over any line that it does not know. We do so only for prose."""
        first, *rest = re.split(r"[\s:,]+", word)
        close = nearest(first, _KNOWN) if len(self.findings.problems) < 100 else None
        names_tips = first.lower() in ("mrca", "outgroup", "prune")
        if canonical(first) in IGNORED:
            return
        if not has_value and len(rest) > 1 and not names_tips and not re.search(r"\d", word):
            self.findings.note(f"{place}: took `{excerpt(line)}` for a comment.")
        elif canonical(first) in _KNOWN and canonical(first) not in FLAGS:
            form = {"mrca": "NAME tip tip"}.get(first.lower(), "NAME age" if first.lower() in AGE_KEYS else "value")
            self.findings.refuse(place, f"cannot read `{excerpt(line)}`; write {first} = {form}, or start it with #")
        elif has_value or canonical(first) in FLAGS or (close and (not rest or re.fullmatch(NUMBER, rest[-1]))):
            cure = f"Did you mean {close}?" if close else "Remove the line, or start it with # to make it a comment."
            self.findings.refuse(place, f"unknown key {excerpt(word)}. {cure}")
        else:
            self.findings.note(f"{place}: took `{excerpt(line)}` for a comment.")

    def _read_mrca(self, given: list[str], place: str) -> None:
        name, *tips = given or [""]
        known = self._clades.setdefault(name, Clade(name, tuple(tips), place))
        if len(set(tips)) < 2:
            self.findings.refuse(place, "mrca needs a name and two or more different tips; write mrca = NAME tip tip")
        elif set(known.tips) != set(tips):
            self.findings.refuse(
                place, f"{excerpt(name)} names other tips at {known.place}; give each clade its own name"
            )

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
                control.note(flag, notice)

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
        return [clade for clade in clades.values() if len(set(clade.tips)) > 1 or clade.name not in self._clades]


def format_dated_trees(fits: Sequence[Fit], unit: float = 1.0) -> str:
    dated = ((fit.problem, unit * fit.problem.tree.durations(fit.ages)) for fit in fits)
    return "".join(format_newick(problem.tree, lengths, problem.labels) + "\n" for problem, lengths in dated)


def format_rate_trees(fits: Sequence[Fit]) -> str:
    return "".join(format_newick(fit.problem.tree, fit.mean_rates, fit.problem.labels) + "\n" for fit in fits)


def format_scores(validation: CrossValidation) -> str:
    scored = (trial for trial in reversed(validation.trials) if not math.isnan(trial.score))
    return "".join(f"chisq: ({trial.estimator.smoothing:g}) {trial.score:.8g}\n" for trial in scored)
