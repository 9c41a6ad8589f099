"""The r8s block of a NEXUS file: its commands, and the state that they build up for each `divtime`."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from softclock.errors import InputError
from softclock.io.control import Control, Setting
from softclock.io.findings import MOST_COMPARISONS, Findings, Species
from softclock.io.newick import Newick
from softclock.io.pl_keys import MAX_GRID, MAX_STARTS, suggestion, switch, word_of
from softclock.io.pl_trees import Clade
from softclock.io.text import QUOTES, excerpt, unquote
from softclock.io.treepl import read_age
from softclock.penalized.fit import USUAL_STARTS

BLOCK = re.compile(r"\bbegin\s++(?:r8s|rates)\b", re.IGNORECASE)

_TUNING = (
    "num_restarts", "num_rate_guesses", "checkgradient", "verbose", "ftol", "maxiter", "barriertol", "activeepsilon",
    "maxbarrieriter", "barriermultiplier", "initbarrierfactor", "linminoffset", "contractfactor", "maxcontractiter",
    "showconvergence", "showgradient", "trace", "perturb_factor", "local_factor", "minratefactor", "mindurfactor",
)  # fmt: skip
_OPTIONS = {
    "blformat": ("lengths", "nsites", "ultrametric", "round"),
    "collapse": (),
    "prune": ("taxon",),
    "reroot": ("taxon",),
    "fixage": ("taxon", "age"),
    "unfixage": ("taxon",),
    "constrain": ("taxon", "min_age", "max_age", "remove"),
    "set": ("smoothing", "penalty", "seed", "num_time_guesses", "npexp", "rates", "shape", *_TUNING),
    "divtime": (
        "method", "algorithm", "crossv", "cvstart", "cvinc", "cvnum", "fossilfixed", "fossilconstrained", "confidence",
        "taxon", "cutoff",
    ),
    "showage": ("shownamed",),
    "describe": ("plot", "plotwidth"),
    "profile": ("taxon", "parameter"),
}  # fmt: skip
_SPELLINGS = {"minage": "min_age", "maxage": "max_age", "setage": "fixage"}
# What we do not carry out: commands that would change the dates, and commands that only print.
_REFUSED = {
    "localmodel": "local clocks are not fitted; remove it and use method=pl",
    "calibrate": "an ultrametric tree is not rescaled; use fixage, and divtime method=lf",
    "execute": "other files are not run; paste their commands here",
    "simulate": "trees are not simulated; remove it",
}
_SKIPPED = ("rrlike", "mrp", "bd", "cleartrees")
DESCRIPTIONS = ("chrono_description", "rato_description", "phylo_description", "tree_description", "node_info")
_DRAWINGS = ("chronogram", "ratogram", "phylogram", "cladogram", "trace", "tracephy")
_TOKEN = re.compile(rf"[{QUOTES}](?:''|[^{QUOTES}\n])*+[{QUOTES}]|[\[\]=;]|(?:[^\s\[\]=;,]|(?<=\d),(?=\d))++")
_BRACKET = re.compile(r"[\[\]]")


@dataclass(frozen=True)
class Request:
    """Something to print: `showage`, `profile`, or one of DESCRIPTIONS."""

    what: str
    clade: Clade | None = None  # for `profile`, with its parameter
    parameter: str = ""
    only_named: bool = False


@dataclass(frozen=True, eq=False)
class Divtime:
    control: Control  # its settings, under the keys that every kind of file shares
    clades: tuple[Clade, ...]
    prune: tuple[tuple[str, str], ...]
    requests: list[Request] = field(default_factory=list)


@dataclass(frozen=True)
class _Command:
    name: str
    words: list[str]
    place: str


def _tokens(text: str, source: object) -> Iterator[tuple[str, int]]:
    """With their lines, and without comments, which may nest."""
    position, line = 0, 1
    while found := _TOKEN.search(text, position):
        line += text.count("\n", position, found.start())
        position, depth = found.end(), int(found[0] == "[")
        if not depth:
            yield found[0], line
        while depth:
            if not (bracket := _BRACKET.search(text, position)):
                raise InputError(f"{source}:{line}: a comment opens here and never closes; add the `]`")
            position, depth = bracket.end(), depth + (1 if bracket[0] == "[" else -1)
        line += text.count("\n", found.start(), position)


def _commands(text: str, source: object, findings: Findings) -> Iterator[_Command]:
    # Trees can be huge, and need no tokens; their line ends stay, to keep the count.
    text = re.sub(r"=\s*+(?:\[[^\[\]]*+\]\s*+)*+\([^;\[\]']*+(?=;)", lambda tree: "\n" * tree[0].count("\n"), text)
    words: list[str] = []
    inside, first_line = False, 1
    for token, line in [*_tokens(text, source), (";", 0)]:
        if token != ";":
            first_line = first_line if words else line
            words.append(token)
            continue
        lowered = [word.lower() for word in words]
        opening = next(
            (n for n in range(len(words) - 1) if lowered[n : n + 2] in (["begin", "r8s"], ["begin", "rates"])), -1
        )
        if opening >= 0:
            inside = True
            if opening + 2 < len(words):
                findings.refuse(f"{source}:{first_line}", "`begin r8s` lacks its `;`; add it")
        elif lowered[:1] in (["end"], ["endblock"], ["quit"], ["q"], ["begin"]):
            inside = False
        elif inside and words:
            yield _Command(_SPELLINGS.get(lowered[0], lowered[0]), words[1:], f"{source}:{first_line}")
        words = []


class Script:
    """Reads the commands in order. `runs` then has an entry for each `divtime`."""

    def __init__(self, control: Control, text: str, newick: Newick) -> None:
        self.runs: list[Divtime] = []
        self.skipped: list[str] = []  # what is not carried out
        self._control, self._findings = control, control.findings
        self._species = Species(newick.tree.names)
        self._clades: dict[str, Clade] = {}
        self._fixed: dict[str, float] = {}
        self._pruned: list[tuple[str, str]] = []
        self._newick = newick
        self._labels = {newick.labels[node].casefold(): node for node in newick.tree.internal if newick.labels[node]}
        control.assume("method", "lf")
        for command in _commands(text, control.path, self._findings):
            with self._findings.gathering():
                self._obey(command)
        if not self.runs and not self._findings.problems:
            self._findings.refuse(control.path, "the r8s block dates nothing; add `divtime method=pl;`")

    def _obey(self, command: _Command) -> None:
        name, place = command.name, command.place
        if name == "mrca":
            self._mrca([unquote(word) for word in command.words if word != "="], place)
        elif name in _OPTIONS:
            getattr(self, f"_{name}")(self._options(command), place)
        elif name in _REFUSED:
            raise InputError(f"{place}: {name} is not carried out: {_REFUSED[name]}")
        elif name in _SKIPPED:
            self._skip(place, name)
        else:
            cure = suggestion(name, [*_OPTIONS, "mrca"], "Remove it, or put it in [brackets] to make it a comment.")
            raise InputError(f"{place}: unknown command {excerpt(name)}. {cure}")

    def _options(self, command: _Command) -> Control:
        options, words, known = Control(self._control.path, self._findings), command.words, _OPTIONS[command.name]
        for start in range(0, len(words), 3):
            word, equals, value = [*words[start : start + 3], "", ""][:3]
            key = _SPELLINGS.get(word.lower(), word.lower())
            if equals != "=" and (key in (*_OPTIONS, "mrca", "end")):
                raise InputError(f"{command.place}: {command.name} lacks its `;` before {word}; add it")
            if equals != "=" or value in ("", "=") or words[start + 3 : start + 4] == ["="]:
                raise InputError(
                    f"{command.place}: in {command.name}, `{excerpt(word)}` has no value; write option=value"
                )
            if key not in known:
                cure = suggestion(key, known, "Remove it.")
                self._findings.refuse(command.place, f"{command.name} has no option {excerpt(word)}. {cure}")
            elif key == "taxon" and key in options and command.name == "prune":
                self._pruned.append((unquote(value), command.place))
            else:
                options.settings[key] = Setting(unquote(value), command.place, 0)
        return options

    def _skip(self, place: str, what: str, instead: str = "") -> None:
        self.skipped.append(f"{place}: {what} is not carried out{'; ' if instead else ''}{instead}.")

    def _keep(self, options: Control, *keys: str) -> None:
        self._control.settings.update((key, options.settings[key]) for key in keys if key in options)

    def _taxon(self, options: Control, place: str) -> str:
        """The key of a clade that mrca or a label names, or of a tip."""
        if "taxon" not in options:
            raise InputError(f"{place}: this command needs taxon=NAME")
        name, tree = options.text("taxon"), self._newick.tree
        key = name.casefold()
        if key in self._clades:
            return key
        if (tip := self._species.find(name)) is not None:
            key = tree.names[tip].casefold()
            if key not in self._clades:
                self._clades[key], self._fixed[key] = Clade(tree.names[tip], (tree.names[tip],), place), math.nan
        elif key in self._labels:
            self._clades[key] = Clade(self._newick.labels[self._labels[key]], tree.tips_of(self._labels[key]), place)
        elif key == "root":
            self._clades[key] = Clade(name, (), place)
        else:
            cure = f"Name it first, with `mrca {excerpt(name)} tip tip;`."
            if len(self._findings.problems) * (tree.n_tips + len(self._clades)) <= MOST_COMPARISONS:
                cure = suggestion(name, [*(clade.name for clade in self._clades.values()), *tree.names], cure)
            raise InputError(f"{place}: no tip or clade is called {excerpt(name)}. {cure}")
        return key

    def _age(self, options: Control, key: str, none: float) -> float:
        try:
            return none if options.text(key).lower() == "none" else read_age(options.text(key))
        except ValueError as error:
            raise InputError(f"{options.place(key)}: in {key}, {error}") from None

    def _mrca(self, words: Sequence[str], place: str) -> None:
        name, *members = words or [""]
        tips: list[str] = []
        for member in members:
            if self._species.find(member) is None and member.lower() in (*_OPTIONS, "mrca"):
                raise InputError(f"{place}: mrca lacks its `;` before {member}; add it")
            known = self._clades.get(member.casefold()) if self._species.find(member) is None else None
            tips.extend(known.tips if known else [member])
        known = self._clades.setdefault(name.casefold(), Clade(name, tuple(dict.fromkeys(tips)), place))
        if len({tip.casefold() for tip in tips}) < 2:
            self._clades[name.casefold()] = Clade(name, (), place)
            raise InputError(f"{place}: mrca needs a name and two or more different tips; write mrca NAME tip tip;")
        if set(known.tips) != set(tips):
            raise InputError(
                f"{place}: {excerpt(name)} names other tips at {known.place}; give each clade its own name"
            )
        self._species.tips(tips, [place] * len(tips))

    def _blformat(self, options: Control, place: str) -> None:
        self._keep(options, "lengths", "round")
        if "nsites" in options:
            self._control.settings["numsites"] = options.settings["nsites"]
        if switch(options, "ultrametric"):
            self._skip(place, "ultrametric=yes", "the lengths are read as substitutions")

    def _collapse(self, options: Control, place: str) -> None:
        """Branches without substitutions are collapsed in any case."""

    def _members(self, options: Control, place: str) -> tuple[str, ...]:
        """All the tips of a taxon."""
        named, tree = self._clades[self._taxon(options, place)].tips, self._newick.tree
        return tree.tips_of(tree.mrca(self._species.tips(named, [place] * len(named))) if named else tree.root)

    def _prune(self, options: Control, place: str) -> None:
        self._pruned.extend((tip, place) for tip in self._members(options, place))

    def _reroot(self, options: Control, place: str) -> None:
        if any(len(clade.tips) > 1 for key, clade in self._clades.items() if key != options.text("taxon").casefold()):
            raise InputError(f"{place}: reroot changes what earlier mrca commands mean; move it before them")
        self._control.settings["outgroup"] = Setting("\n".join(self._members(options, place)), place, 0)

    def _fixage(self, options: Control, place: str) -> None:
        key = self._taxon(options, place)
        if "age" not in options or options.text("age").lower() == "none":
            raise InputError(f"{place}: fixage needs age=NUMBER")
        self._fixed[key] = self._age(options, "age", 0.0)

    def _unfixage(self, options: Control, place: str) -> None:
        self._fixed.pop(self._taxon(options, place), None)

    def _constrain(self, options: Control, place: str) -> None:
        if word_of(options, "remove", {"all": True}, False):
            self._clades = {key: Clade(old.name, old.tips, old.place) for key, old in self._clades.items()}
            if "taxon" not in options:
                return
        key = self._taxon(options, place)
        if "min_age" not in options and "max_age" not in options:
            raise InputError(f"{place}: constrain needs min_age=NUMBER, max_age=NUMBER or both")
        if "min_age" in options:
            self._clades[key] = replace(self._clades[key], lower=self._age(options, "min_age", 0.0))
        if "max_age" in options:
            self._clades[key] = replace(self._clades[key], upper=self._age(options, "max_age", math.inf))

    def _set(self, options: Control, place: str) -> None:
        self._keep(options, "smoothing", "penalty", "seed", "rates", "shape")
        if options.integer("num_time_guesses", 1, 1, MAX_STARTS) > USUAL_STARTS:
            self._control.settings["starts"] = options.settings["num_time_guesses"]
        if options.number("npexp", 2, -math.inf, math.inf, "2") != 2:
            raise InputError(f"{place}: npexp is not carried out: NPRS always squares its differences; remove it")

    def _divtime(self, options: Control, place: str) -> None:
        self._keep(options, "method", "cvstart", "cvinc", "cvnum")
        word_of(options, "algorithm", {"tn": 0, "powell": 0, "qnewt": 0}, 0)
        state = Control(self._control.path, self._findings)
        state.settings = dict(self._control.settings)
        first, step = (
            state.number(key, usual, -30, 30, "a power of ten") for key, usual in (("cvstart", 0), ("cvinc", 1))
        )
        powers = [first + step * index for index in range(state.integer("cvnum", 0, 1, MAX_GRID))]
        state.settings.pop("cvstart", None)
        on_fossils = [key for key in ("fossilfixed", "fossilconstrained") if switch(options, key)]
        for key in on_fossils:
            self._skip(place, key, "cross-validation leaves out tips, not fossils")
        if switch(options, "crossv"):
            grid = " ".join(f"{10 ** min(power, 99):.6g}" for power in powers)
            state.settings["grid"] = Setting(grid or "auto", place, 0)
        if switch(options, "confidence"):
            self._skip(place, "confidence", "--set resample=1000 gives intervals on all ages")
        if word_of(state, "rates", {"equal": False, "gamma": True}, False):
            state.settings["gamma"] = state.settings.get("shape", Setting("1", place, 0))
        if "lengths" not in state:
            self._findings.refuse(
                place, "say first what the lengths are, as in `blformat lengths=persite nsites=1000;`"
            )
        self.runs.append(Divtime(state, tuple(self._with_fixed_ages()), tuple(self._pruned)))

    def _with_fixed_ages(self) -> Iterator[Clade]:
        for key, clade in self._clades.items():
            age = self._fixed.get(key)
            if age is None:
                yield clade
            elif math.isnan(age):  # a tip that was only mentioned
                yield clade if clade.calibrated else replace(clade, upper=0.0)
            else:
                if not clade.lower <= age <= clade.upper:
                    bounds = f"{clade.lower:g} to {clade.upper:g}"
                    problem = f"{excerpt(clade.name)} is fixed at {age:g} but constrained to {bounds}; drop one"
                    self._findings.refuse(clade.place, problem)
                yield replace(clade, lower=age, upper=age)

    def _request(self, request: Request, place: str) -> None:
        if self.runs:
            self.runs[-1].requests.append(request)
        else:
            self._skip(place, f"{request.what} before divtime")

    def _showage(self, options: Control, place: str) -> None:
        self._request(Request("showage", only_named=switch(options, "shownamed")), place)

    def _describe(self, options: Control, place: str) -> None:
        plot = options.text("plot", "cladogram").lower()
        if plot in DESCRIPTIONS:
            self._request(Request(plot), place)
        elif plot in _DRAWINGS:
            self._skip(place, f"describe plot={plot}", "the report draws the trees")
        else:
            cure = suggestion(plot, DESCRIPTIONS + _DRAWINGS, f"Choose from {', '.join(DESCRIPTIONS)}.")
            raise InputError(f"{place}: describe has no plot {excerpt(plot)}. {cure}")

    def _profile(self, options: Control, place: str) -> None:
        word_of(options, "parameter", {"age": 0, "rate": 0, "length": 0}, 0)
        clade = self._clades[self._taxon(options, place)]
        self._request(Request("profile", clade, options.text("parameter", "age").lower()), place)
