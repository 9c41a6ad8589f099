"""The syntax of an r8s block: its commands, their options, and the words that can be passed over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from softclock.errors import InputError
from softclock.formats.control import Setting
from softclock.formats.findings import Findings
from softclock.formats.text import NUMBER, QUOTES, excerpt, unquote, without_inner_comments
from softclock.penalized.input.keys import mistaken_for, pass_over

BLOCK = re.compile(r"\bbegin\s++(?:r8s|rates)\b", re.IGNORECASE)

# The commands that can change the dates, with those of their options that can.
_DATING = {
    "blformat": ("lengths", "nsites", "round"),
    "prune": ("taxon",),
    "reroot": ("taxon",),
    "mrca": (),
    "fixage": ("taxon", "age"),
    "unfixage": ("taxon",),
    "constrain": ("taxon", "min_age", "max_age", "remove"),
    "set": ("smoothing", "penalty", "neighborpenalty", "npexp", "rates", "shape"),
    "divtime": ("method", "tree", "crossv", "cvstart", "cvinc", "cvnum"),
}
_OTHER = {
    "blformat": ("ultrametric",),
    "collapse": (),
    "set": (
        "seed", "num_time_guesses", "clamproot", "num_restarts", "num_rate_guesses", "checkgradient", "verbose", "ftol",
        "maxiter", "barriertol", "activeepsilon", "maxbarrieriter", "barriermultiplier", "initbarrierfactor",
        "linminoffset", "contractfactor", "maxcontractiter", "showconvergence", "showgradient", "trace",
        "perturb_factor", "local_factor", "minratefactor", "mindurfactor",
    ),
    "divtime": ("algorithm", "fossilfixed", "fossilconstrained", "confidence", "taxon", "cutoff"),
    "showage": ("shownamed",),
    "describe": ("plot", "plotwidth"),
    "profile": ("taxon", "parameter"),
}  # fmt: skip
# What we do not carry out: commands that would change the dates, and commands that only print.
_REFUSED = {
    "localmodel": "local clocks are not fitted; remove it and use method=pl",
    "calibrate": "an ultrametric tree is not rescaled; use fixage, and divtime method=lf",
    "execute": "other files are not run; paste their commands here",
    "simulate": "trees are not simulated; remove it",
}
_SKIPPED = ("rrlike", "mrp", "bd", "cleartrees")
PRINTING = ("showage", "describe", "profile")

_SPELLINGS = {"minage": "min_age", "maxage": "max_age", "setage": "fixage", "q": "quit", "bye": "quit"}
_SPELLINGS |= {name[:end]: name for name in ("divtime", "collapse", *PRINTING) for end in range(3, len(name))}
_ON_TAXA = ("prune", "reroot", "fixage", "unfixage", "constrain")
_OWNERS = {key: name for name, keys in _DATING.items() for key in keys if key not in ("taxon", "tree")}
_OTHER_NAMES = {"lambda": "smoothing", "cv": "crossv"}  # as chronos and treePL have them
_CHOICES = {
    "lf": "method", "nprs": "method", "pl": "method", "add": "penalty", "log": "penalty", "persite": "lengths",
    "total": "lengths", "gamma": "rates",
}  # fmt: skip
_OPENINGS = (("begin", "r8s"), ("begin", "rates"))
_COMMENT = r"\[[^\]]*+\]"
_TOKEN = re.compile(
    rf"[{QUOTES}](?:''|[^{QUOTES}\n])*+[{QUOTES}]|{_COMMENT}|[\[\]=;]|(?:[^\s\[\]=;,]|(?<=\d),(?=\d))++"
)


@dataclass(frozen=True)
class Command:
    name: str
    words: list[str]
    place: str
    one_line: bool

    def options(self, findings: Findings) -> Iterator[tuple[str, Setting]]:
        """Those of a known command, in order. The rest are passed over, or refused if the dates may hang on them."""
        name, place = self.name, self.place
        dating, other = _DATING.get(name, ()), _OTHER.get(name, ())
        for word, value in _pairs(self.words):
            key = canonical(word)
            if value is None and (key in _DATING or key in _REFUSED or (name in _ON_TAXA and is_command(key))):
                raise InputError(f"{place}: {name} lacks its `;` before {word}; add it")
            if value and key in (*dating, *other):
                yield key, Setting(unquote(value), place, 0)
            elif key in dating:
                raise InputError(f"{place}: in {name}, `{excerpt(word)}` has no value; write {key}=VALUE")
            elif key in other:
                pass_over(findings, place, f"`{word}` in {name}, which has no value")
            elif cure := _cure_for_option(name, key, value):
                findings.refuse(place, f"{name} has no option {excerpt(word)}. {cure}")
            else:
                pass_over(findings, place, f"`{excerpt(word)}`, which is no option of {name}", key, other)

    def pass_over(self, findings: Findings) -> None:
        """One that we do not carry out; an InputError if the dates may hang on it."""
        name, place = self.name, self.place
        if name in _REFUSED:
            raise InputError(f"{place}: {name} is not carried out: {_REFUSED[name]}")
        if not (self.one_line and name.startswith(("#", "//", "*", "%"))):
            if meant := mistaken_for(name, (*_DATING, *_REFUSED), (*_OTHER.keys() - _DATING.keys(), *_SKIPPED)):
                raise InputError(f"{place}: unknown command {excerpt(name)}. Did you mean {meant}?")
            # A command that is far from any name, a note without brackets, or a lost `;` may hold a real setting.
            for word, value in _pairs([name, *self.words]):
                if canonical(word) in (_OWNERS if value else ("mrca", "divtime", "prune", "reroot", "unfixage")):
                    raise InputError(
                        f"{place}: the command {excerpt(name)} runs on to the next `;` and holds `{word}`, which "
                        "would be lost. Correct it, end it with `;`, or put it in [brackets] to make it a comment."
                    )
        if name in _SKIPPED:
            findings.warn(f"{place}: {name} is not carried out.")
        else:
            pass_over(findings, place, f"the unknown command `{excerpt(name)}`", name, _OTHER)


def canonical(word: str) -> str:
    return _SPELLINGS.get(word.lower(), word.lower())


def is_command(word: str) -> bool:
    return word in _DATING or word in _OTHER


def _tokens(text: str, source: object) -> Iterator[tuple[str, int]]:
    """With their lines, and without comments, which may nest."""
    position, line = 0, 1
    for found in _TOKEN.finditer(without_inner_comments(text)):
        position, line = found.start(), line + found.string.count("\n", position, found.start())
        if found[0] == "[":
            raise InputError(f"{source}:{line}: a comment opens here and never closes; add the `]`")
        if not found[0].startswith("["):
            yield found[0], line


def read_commands(text: str, source: object, findings: Findings) -> Iterator[Command]:
    # Trees can be huge, and need no tokens; their line ends stay, to keep the count.
    text = re.sub(r"=\s*+(?:\[[^\[\]]*+\]\s*+)*+\([^;\[\]']*+(?=;)", lambda tree: "\n" * tree[0].count("\n"), text)
    words: list[str] = []
    inside, first_line, stop = False, 1, ""
    for token, line in [*_tokens(text, source), (";", 0)]:
        if token != ";":
            first_line = first_line if words else line
            words.append(token)
            continue
        lowered, place = [word.lower() for word in words], f"{source}:{first_line}"
        name = canonical(words[0]) if words else ""
        if openings := [n for n, pair in enumerate(pairwise(lowered)) if pair in _OPENINGS]:
            inside = True
            if openings[0] + 2 < len(words):
                findings.refuse(place, "`begin r8s` lacks its `;`; add it")
        elif name in ("end", "endblock", "begin"):
            inside = False
        elif inside and name == "quit":
            stop = stop or f"{place}: `{words[0]}` ends the run, so the commands after it are not carried out."
        elif inside and words and stop:
            findings.warn(stop)
            return
        elif inside and words:
            yield Command(name, words[1:], place, line == first_line)
        words = []


def _pairs(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each word with its value: None without an `=`, and empty where nothing follows that."""
    start = 0
    while start < len(words):
        word, equals, value, after = [*words[start : start + 4], "", "", ""][:4]
        if equals != "=":
            yield word, None
            start += 1
        elif "=" in (value, after):
            yield word, ""
            start += 2
        else:
            yield word, value
            start += 3


def _cure_for_option(name: str, key: str, value: str | None) -> str:
    """Nothing, for a word that cannot have been meant to change the dates."""
    if name not in _DATING:
        return ""
    key = _OTHER_NAMES.get(key, key)
    if meant := mistaken_for(key, _DATING[name], _OTHER.get(name, ())):
        return f"Did you mean {meant}?"
    if key in _OWNERS:
        return f"Give it in its own command, as `{_OWNERS[key]} {key}=...;`."
    for word in (key, (value or "").lower()):
        if option := _CHOICES.get(word):
            return f"Did you mean `{_OWNERS[option]} {option}={word};`?"
    is_number = re.fullmatch(NUMBER, value or key)
    if (name in _ON_TAXA and (is_number or not value)) or (is_number and not value):
        return f"Remove it, or give it to one of {', '.join(f'{option}=' for option in _DATING[name])}."
    return ""
