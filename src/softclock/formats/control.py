"""The syntax of a control file: keys, comments and numbers."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from softclock.errors import InputError
from softclock.formats.findings import Findings, listing, nearest, suggestion
from softclock.formats.size_limits import MAX_CONTROL_BYTES
from softclock.formats.text import NUMBER, excerpt, plain, read_text, unquote

MCMCTREE_KEYS = (
    "seed", "seqfile", "treefile", "outfile", "mcmcfile", "ndata", "seqtype", "usedata", "clock", "RootAge", "model",
    "alpha", "ncatG", "cleandata", "BDparas", "kappa_gamma", "alpha_gamma", "rgene_gamma", "sigma2_gamma", "print",
    "burnin", "sampfreq", "nsample", "finetune", "TipDate", "fossilerror", "duplication", "BayesFactorBeta",
    "checkpoint", "aaRatefile", "icode", "noisy", "BlengthMethod",
)  # fmt: skip
IQTREE_KEYS = ("hessianfile", "ckpfile")
OWN_KEYS = (
    "chains", "ess", "sampler", "calibrations", "timeunit", "outgroup", "partitions",
    "diversification_gamma", "turnover_beta", "lineage_gamma",
)  # fmt: skip
KEYS = (*MCMCTREE_KEYS, *IQTREE_KEYS, *OWN_KEYS)

_BY_LOWER_CASE = {key.lower(): key for key in KEYS}
_BY_FIRST_EIGHT = {key.lower()[:8]: key for key in MCMCTREE_KEYS if len(key) >= 8}
_MAY_BE_EMPTY = ("RootAge", "aaRatefile", "finetune", "ckpfile")
_NAME_FILES = ("seqfile", "treefile", "outfile", "mcmcfile", "usedata", "aaRatefile", "calibrations", "partitions")
_HOLD_NAMES = (*_NAME_FILES, *IQTREE_KEYS, "outgroup")
_MOST_ODD_LINES = 200
_NOT_CONTROL = "this is not a control file of `key = value` lines; `softclock init` writes one"
_SKIPPED_LINE = re.compile(r"[\W_]*?(?:[*#]|//|\Z)")
_COMMENT = re.compile(r"[*#]|//")
_COMMENT_AFTER_NAME = re.compile(r"""^"[^"]*"|^'[^']*'|^\*\S*\.\w|,\s*\*|(?P<mark>(?<!\S)(?:[*#]|//(?!\w+/)))""")
_LEADING_NUMBERS = re.compile(rf"(?:{NUMBER}(?:\s*+[,;]\s*+|\s++|\Z))*+")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:(?:[,_']\d{3})+| 0\d\d(?: \d{3})*)(?![\d.,])")


@dataclass(frozen=True)
class Setting:
    value: str  # without its comment
    place: str
    order: int  # the line; overrides come after all lines


@dataclass(eq=False)
class Control:
    """Each reading method reports a bad value to `findings` and gives the default, so that reading can go on."""

    path: Path
    findings: Findings
    settings: dict[str, Setting] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, overrides: Mapping[str, object], findings: Findings) -> "Control":
        if path.exists() and (not path.is_file() or path.stat().st_size > MAX_CONTROL_BYTES):
            raise InputError(f"{path}: a control file is a text file of under {MAX_CONTROL_BYTES:,} bytes; name one")
        text = read_text(path, errors="replace")
        if "=" not in text or text.lstrip().upper().startswith(("#NEXUS", ">")):
            raise InputError(f"{path}: {_NOT_CONTROL}")
        control = cls(path, findings)
        control._read_lines(text.replace("\uff1d", "=").split("\n"))
        control.override(overrides)
        return control

    def _read_lines(self, lines: list[str]) -> None:
        seen: dict[str, list[int]] = {}
        for number, line in enumerate(lines, 1):
            if _SKIPPED_LINE.match(line):
                continue
            place = f"{self.path}:{number}"
            if len(self.findings.problems) + len(self.findings.notices) > _MOST_ODD_LINES:
                raise InputError(f"{self.path}: {_NOT_CONTROL}")
            word, equals, value = line.partition("=")
            if not equals or _COMMENT.search(word):
                self._pass_over(line, place)
            elif key := self._key(word.strip(), place):
                seen.setdefault(key, []).append(number)
                self.settings[key] = Setting(_without_comment(key, value.strip()), place, number)
        for key, numbers in seen.items():
            if len(numbers) > 1:
                self.findings.warn(f"{self.path}: {key} is set on lines {listing(numbers)}; the last one counts.")
        for number, line in enumerate(lines if "print" not in seen else (), 1):
            if (hidden := re.search(r"print\s*=\s*-?\d", line)) and re.search(r"\w", line[: hidden.start()]):
                self.findings.note(f"{self.path}: print is inside the comment on line {number}; draws are saved.")

    def _pass_over(self, line: str, place: str) -> None:
        """A title or a note may stand in the file, but not a setting that has lost its `=`."""
        first, *rest = re.split(r"[\s:,;]+", line.strip())
        looks_set = first.lower() in _BY_LOWER_CASE or (nearest(first, KEYS) and re.match(NUMBER, "".join(rest)))
        if looks_set or re.match(rf"{NUMBER}\Z|[<>]", first):
            self.findings.refuse(place, f"`{excerpt(line)}` has no `=`; write key = value, or start a comment with *")
        else:
            self.findings.note(f"{place}: took `{excerpt(line)}` for a comment.")

    def _key(self, word: str, place: str) -> str | None:
        if key := _BY_LOWER_CASE.get(word.lower()):
            return key
        if key := _BY_FIRST_EIGHT.get(word.lower()[:8]):
            self.findings.note(f"{place}: read {excerpt(word)} as {key}, as MCMCtree does.")
            return key
        cure = suggestion(word, KEYS, "Remove the line, or start it with * to make it a comment.")
        self.findings.refuse(place, f"unknown key {excerpt(word)}. {cure}")
        return None

    def override(self, overrides: Mapping[str, object], source: str = "--set {}") -> None:
        """A value of None removes the key. Messages give `source` as the place."""
        for word, given in overrides.items():
            place = source.format(excerpt(word))
            if not (key := self._key(word, place)):
                continue
            if given is None:
                self.settings.pop(key, None)
            elif not (key == "usedata" and str(given) == "2" and self.text(key).startswith("2")):  # keeps its file
                self.settings[key] = Setting(_as_text(key, given).strip(), place, MAX_CONTROL_BYTES)
        for key, setting in list(self.settings.items()):
            if not setting.value:
                if key not in _MAY_BE_EMPTY:
                    self.refuse(key, f"{key} has no value; give one, or remove the line")
                del self.settings[key]

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def states(self, key: str) -> bool:
        """As against leaving it to us, by `auto` or by silence."""
        return self.text(key, "auto").lower() != "auto"

    def text(self, key: str, default: str = "") -> str:
        return self.settings[key].value if key in self else default

    def place(self, key: str) -> str:
        return self.settings[key].place if key in self else str(self.path)

    def refuse(self, key: str, problem: str) -> None:
        self.findings.refuse(self.place(key), problem)

    def note(self, key: str, notice: str) -> None:
        self.findings.note(f"{self.place(key)}: {notice}")

    def warn(self, key: str, notice: str) -> None:
        """For what can change a date."""
        self.findings.warn(f"{self.place(key)}: {notice}")

    def choose(self, key: str, value: str, described: str = "") -> None:
        """Assume a value that bears on the dates, and say so: with a warning, unless the file asks for `auto`."""
        if key in self:
            self.findings.note(f"Using {key} = {described or value}.")
        else:
            self.findings.warn(f"No {key}: using {key} = {described or value}.")
        self.assume(key, value)

    def assume(self, key: str, value: str) -> None:
        """Record a value that we chose, so that the settings in force can be listed."""
        self.settings[key] = Setting(value, self.place(key), 0)

    def fields(self, key: str, least: int, most: int, form: str) -> tuple[list[float], str] | None:
        """The leading numbers and the text after them; None if the key is absent or bad."""
        if key not in self:
            return None
        value = self.text(key)
        head = leading[0] if (leading := _LEADING_NUMBERS.match(value)) else ""
        numbers, rest = [float(word) for word in re.findall(NUMBER, head)], value[len(head) :]
        if re.search(r"\d,\d", head) and (most == 1 or re.search(r"[\d.;]\s+[-+.\d]|, ", head)):
            self.refuse(key, f"in `{key} = {excerpt(value)}` a comma could be a decimal mark; write decimals as 0.5")
            return None
        cut_short = len(numbers) < (most if re.match(NUMBER, rest) else least)
        if cut_short or not all(map(math.isfinite, numbers)):
            self.refuse(key, f"cannot read `{key} = {excerpt(value)}`; write {key} = {form}")
            return None
        if len(numbers) > most:
            self.warn(key, f"{key} takes {most} of these {len(numbers)} numbers; the rest are ignored.")
        if len(numbers[:most]) > 1 and (mark := re.search(r"([,;])\s*[-+.\d]", head)):
            self.warn(
                key,
                f"read `{excerpt(head.strip())}` as {len(numbers)} numbers. MCMCtree stops reading {key} at the "
                f"first `{mark[1]}`, so its results differ; with spaces between the numbers the two agree.",
            )
        return numbers[:most], rest

    def numbers(self, key: str, least: int, most: int, form: str) -> list[float] | None:
        fields = self.fields(key, least, most, form)
        if fields and fields[1]:
            self.warn(key, f"took `{excerpt(fields[1])}` after {key} for a comment.")
        return fields and fields[0]

    def number(self, key: str, default: float, low: float, high: float, form: str) -> float:
        numbers = self.numbers(key, 1, 1, form)
        if numbers and not low <= numbers[0] <= high:
            self.refuse(key, f"{key} cannot be {numbers[0]:g}; write {key} = {form}")
            return default
        return numbers[0] if numbers else default

    def integer(self, key: str, default: int, low: float, high: float, form: str = "") -> int:
        form = form or f"a whole number from {low:,} to {high:,}"
        if grouped := _GROUPED_DIGITS.match(value := self.text(key)):
            digits = re.sub(r"\D", "", grouped[0]) + value[grouped.end() :]
            self.settings[key] = replace(self.settings[key], value=digits)
        number = self.number(key, default, low, high, form)
        if number != int(number) or (high > 1000 and re.match(r"[1-9]\d{0,2}[. ]\d{3}\b", self.text(key))):
            self.refuse(key, f"{key} = {excerpt(value)} is not plainly a whole number; write digits alone")
            return default
        return int(number)

    def choice(self, key: str, default: int, meanings: Mapping[int, str]) -> int:
        """By number, or by a word of its meaning."""
        for code, meaning in meanings.items():
            if self.text(key).lower() == meaning.lower():
                return code
        form = ", ".join(f"{code} ({meaning})" for code, meaning in meanings.items())
        return self.integer(key, default, min(meanings), max(meanings), "one of " + form)

    def switch(self, key: str) -> bool:
        return bool(self.choice(key, 0, {0: "no", 1: "yes"}))

    def output_name(self, key: str, default: str) -> str:
        """Single spaces belong to the name; a wider gap starts a comment."""
        value = self.text(key, default)
        name = unquote(value) if unquote(value) != value else re.split(r"\t|\s\s", value)[0]
        if not name.isprintable() or Path(name).name in ("", ".."):
            self.refuse(key, f"{key} = {excerpt(value)} is not a file's name; give one such as {default}")
            return default
        return name.replace("\\", "/")


def _without_comment(key: str, value: str) -> str:
    if key not in _HOLD_NAMES:
        value = _COMMENT.split(plain(value), maxsplit=1)[0].strip()
        return unquote(value).strip()
    if key == "usedata" and unquote(value) != value:
        return unquote(value)
    if key == "usedata" and re.match(r"\d[*#]", value):
        return value[0]
    marks = (found.start() for found in _COMMENT_AFTER_NAME.finditer(value) if found["mark"])
    return value[: next(marks, None)].strip()


def _as_text(key: str, value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return (", " if key in ("seqfile", "outgroup") else " ").join(_as_text(key, item) for item in value)
    return str(int(value) if isinstance(value, bool) else value).replace("\0", " ")
