"""The r8s block of a NEXUS file: the state that its commands build up for each `divtime`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from softclock.errors import InputError
from softclock.formats.control import Control, Setting
from softclock.formats.findings import MOST_COMPARISONS, Findings, Species, counted, suggestion
from softclock.formats.newick import Newick
from softclock.formats.text import excerpt, unquote
from softclock.penalized.fit import USUAL_STARTS
from softclock.penalized.input.keys import MAX_GRID, MAX_STARTS, pass_over, switch, word_of
from softclock.penalized.input.r8s_commands import PRINTING, Command, is_command, read_commands
from softclock.penalized.input.treepl import read_age
from softclock.penalized.input.trees import Clade

DESCRIPTIONS = ("chrono_description", "rato_description", "phylo_description", "tree_description", "node_info")
_DRAWINGS = ("chronogram", "ratogram", "phylogram", "cladogram", "trace", "tracephy")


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
    trees: range  # the indices of those that it dates
    requests: list[Request] = field(default_factory=list)


def _labelled_nodes(newick: Newick) -> dict[str, int]:
    return {newick.labels[node].casefold(): node for node in newick.tree.internal if newick.labels[node]}


class Script:
    """Reads the commands in order. `runs` then has an entry for each `divtime`."""

    def __init__(self, control: Control, text: str, trees: Sequence[Newick], tree_names: Sequence[str]) -> None:
        newick = trees[0]
        self.runs: list[Divtime] = []
        self._control, self._findings = control, control.findings
        self._species = Species(newick.tree.names)
        self._clades: dict[str, Clade] = {}
        self._fixed: dict[str, float] = {}
        self._pruned: list[tuple[str, str]] = []
        self._newick, self._all_trees, self._tree_names = newick, trees, tree_names
        self._labels = _labelled_nodes(newick)
        self._from_labels: set[str] = set()  # the clades that no mrca names
        control.assume("method", "lf")
        for command in read_commands(text, control.path, self._findings):
            with self._findings.gathering():
                self._obey(command)
        if not self.runs and not self._findings.problems:
            self._findings.refuse(control.path, "the r8s block dates nothing; add `divtime method=pl;`")

    def _obey(self, command: Command) -> None:
        name, place = command.name, command.place
        if name == "mrca":
            self._mrca([unquote(word) for word in command.words if word != "="], place)
        elif name in PRINTING:
            options, faults = self._options(command), Findings()
            options.findings = faults
            with faults.gathering():
                getattr(self, f"_{name}")(options, place)
            for fault in faults.problems:
                self._findings.warn(f"{fault.rstrip('.')}{'' if fault.endswith('?') else '.'} Passed over {name}.")
        elif is_command(name):
            getattr(self, f"_{name}")(self._options(command), place)
        else:
            command.pass_over(self._findings)

    def _options(self, command: Command) -> Control:
        options = Control(self._control.path, self._findings)
        for key, setting in command.options(self._findings):
            if key == "taxon" and key in options and command.name == "prune":
                self._prune(options, command.place)
            elif key == "taxon" and key in options and command.name in ("fixage", "unfixage", "constrain", "reroot"):
                raise InputError(f"{command.place}: {command.name} takes one taxon; give each its own command")
            options.settings[key] = setting
        return options

    def _skip(self, place: str, what: str, instead: str = "") -> None:
        self._findings.warn(f"{place}: {what} is not carried out{'; ' if instead else ''}{instead}.")

    def _skip_switch(self, options: Control, key: str, instead: str) -> None:
        if (value := options.text(key, "no").lower()) not in ("no", "false", "off", "0"):
            self._skip(options.place(key), f"{key}={excerpt(value)}", instead)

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
            self._from_labels.add(key)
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
            if self._species.find(member) is None and is_command(member.lower()):
                raise InputError(f"{place}: mrca lacks its `;` before {member}; add it")
            known = self._clades.get(member.casefold()) if self._species.find(member) is None else None
            tips.extend(known.tips if known else [member])
        known = self._clades.setdefault(name.casefold(), Clade(name, tuple(dict.fromkeys(tips)), place))
        if len({tip.casefold() for tip in tips}) < 2:
            self._clades[name.casefold()] = Clade(name, (), place)
            raise InputError(f"{place}: mrca needs a name and two or more different tips; write mrca NAME tip tip;")
        if set(known.tips) != set(tips):
            cure = "give each clade its own name"
            raise InputError(f"{place}: {excerpt(name)} names other tips at {known.place}; {cure}")
        self._species.tips(tips, [place] * len(tips))

    def _blformat(self, options: Control, place: str) -> None:
        self._keep(options, "lengths", "round")
        if "nsites" in options:
            self._control.settings["numsites"] = options.settings["nsites"]
        self._skip_switch(options, "ultrametric", "the lengths are read as substitutions")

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
        """`all` is every internal node. Tips stay, since nothing could date a tree whose tips were all free."""
        if options.text("taxon").lower() == "all" and "all" not in self._clades and self._species.find("all") is None:
            self._fixed = {key: age for key, age in self._fixed.items() if len(self._clades[key].tips) == 1}
        else:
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
        self._keep(options, "smoothing", "penalty", "neighborpenalty", "npexp", "seed", "rates", "shape")
        if options.integer("num_time_guesses", 1, 1, MAX_STARTS) > USUAL_STARTS:
            self._control.settings["starts"] = options.settings["num_time_guesses"]
        if "clamproot" in options:
            pass_over(self._findings, place, "clamproot: only fixage and constrain hold the root's age")

    def _divtime(self, options: Control, place: str) -> None:
        self._keep(options, "method", "cvstart", "cvinc", "cvnum")
        if options.text("algorithm", "tn").lower() not in ("tn", "powell", "qnewt"):
            pass_over(self._findings, place, f"the unknown algorithm `{excerpt(options.text('algorithm'))}`")
        state = replace(self._control, settings=dict(self._control.settings))
        first = state.number("cvstart", 0, -30, 30, "a power of ten")
        step = state.number("cvinc", 1, -30, 30, "a power of ten")
        powers = [first + step * index for index in range(state.integer("cvnum", 0, 1, MAX_GRID))]
        state.settings.pop("cvstart", None)
        for key in ("fossilfixed", "fossilconstrained"):
            self._skip_switch(options, key, "cross-validation leaves out tips, not fossils")
        if switch(options, "crossv"):
            grid = " ".join(f"{10 ** min(power, 99):.6g}" for power in powers)
            state.settings["grid"] = Setting(grid or "auto", place, 0)
        self._skip_switch(options, "confidence", "--set resample=1000 gives intervals on all ages")
        if word_of(state, "rates", {"equal": False, "gamma": True}, False):
            state.settings["gamma"] = state.settings.get("shape", Setting("1", place, 0))
        if "lengths" not in state:
            example = "blformat lengths=persite nsites=1000;"
            self._findings.refuse(place, f"say first what the lengths are, as in `{example}`")
        trees = self._trees(options)
        clades = tuple(self._clades_of(self._all_trees[trees[0]]))
        self.runs.append(Divtime(state, clades, tuple(self._pruned), trees))

    def _trees(self, options: Control) -> range:
        """By number or by name."""
        word, count = options.text("tree", "all").casefold(), len(self._tree_names)
        for names in (map(str, range(1, count + 1)), map(str.casefold, self._tree_names)):
            if found := [index for index, name in enumerate(names) if name == word]:
                if len(found) > 1:
                    options.refuse("tree", f"{len(found)} trees are called {excerpt(word)}; give the tree's number")
                return range(found[0], found[0] + 1)
        if word not in ("all", "0"):
            cure = suggestion(word, self._tree_names, "Give a tree's name, or its number from 1.")
            options.refuse("tree", f"there is no tree {excerpt(word)}; the file has {counted(count, 'tree')}. {cure}")
        return range(count)

    def _clades_of(self, newick: Newick) -> Iterator[Clade]:
        """With their fixed ages. A label names the clade that has it in this tree."""
        labels = _labelled_nodes(newick) if self._from_labels else {}
        for key, clade in self._clades.items():
            if key in self._from_labels and key in labels:
                clade = replace(clade, tips=newick.tree.tips_of(labels[key]))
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
        """It is for the last `divtime`, and for those just before it that dated other trees, one each."""
        if not self.runs:
            self._skip(place, f"{request.what} before divtime")
        seen: set[int] = set()
        for run in reversed(self.runs[-1:] if request.what == "profile" else self.runs):
            if not seen.isdisjoint(run.trees):
                break
            run.requests.append(request)
            seen.update(run.trees)

    def _showage(self, options: Control, place: str) -> None:
        only_named = switch(options, "shownamed")
        options.findings.raise_problems()
        self._request(Request("showage", only_named=only_named), place)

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
        if (parameter := options.text("parameter", "age").lower()) not in ("age", "rate", "length"):
            raise InputError(f"{place}: profile has no parameter {excerpt(parameter)}; write age, rate or length")
        self._request(Request("profile", self._clades[self._taxon(options, place)], parameter), place)
