"""Any file that `pl` takes, read into jobs: a treePL configuration, an r8s file, a tree or an MCMCtree control file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from softclock.config.analysis import TimeScale
from softclock.config.files import InputFiles
from softclock.errors import InputError
from softclock.formats.control import KEYS, Control
from softclock.formats.findings import Findings, Species, counted
from softclock.formats.newick import Newick, iterate_trees
from softclock.formats.size_limits import require_memory
from softclock.formats.text import NUMBER, read_text
from softclock.parallel import available_cores
from softclock.penalized.dating import Job
from softclock.penalized.input import keys as pl_keys
from softclock.penalized.input import r8s, r8s_commands, treepl
from softclock.penalized.input.trees import Clade, Preparation, Recipe
from softclock.penalized.intervals import FEWEST_REPLICATES
from softclock.penalized.problem import Method, Problem, Settings

MAX_FILE_BYTES = 2_000_000_000
MAX_CONFIGURATION_BYTES = 50_000_000
_BYTES_PER_LETTER = 40  # of memory, for each letter of a file of trees, once all are dated

_TREE_FIRST = re.compile(r"\s*+#nexus|(?:[\s\d]++|\[[^\]]*+\])*+\(", re.IGNORECASE)
_MCMCTREE_KEY = re.compile(
    r"^[ \t]*+(?:seqfile|usedata|ndata|clock|rgene_gamma|bdparas)[ \t]*+=", re.IGNORECASE | re.MULTILINE
)
_TREEPL_KEY = re.compile(r"^[ \t]*+(?:treefile|numsites|mrca|smooth)[ \t]*+=", re.IGNORECASE | re.MULTILINE)
_LOOKS_CALIBRATED = re.compile(r"[<>]\s*[.\d]|\b(?:[LUBG]|S[NT]|S2N)\s*[({]", re.IGNORECASE)


@dataclass(eq=False)
class Input:
    """A file, understood."""

    name: str
    jobs: list[Job] = field(default_factory=list)  # an r8s file has one for each `divtime`; the last is the result
    time_scale: TimeScale = field(default_factory=TimeScale)
    inputs: dict[Path, str] = field(default_factory=dict)  # every file read, with its SHA-256
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    threads: int | None = None
    from_control: bool = False  # an MCMCtree control file, which `run` takes too
    outfile: str | None = None  # this and the next two: treePL's
    cvoutfile: str | None = None
    prime: bool = False
    requests: list[list[r8s.Request]] | None = None  # r8s's, for each job
    tree_names: list[list[str]] = field(default_factory=list)  # of an r8s file, for each job


def read_input(path: str | Path, overrides: Mapping[str, object] | None = None, threads: int | None = None) -> Input:
    """Raises an InputError with all the problems found."""
    reader = _Reader(Path(path), dict(overrides or {}), threads)
    with reader.findings.gathering():
        reader.read()
        if not reader.findings.problems:
            reader.input.inputs |= reader.files.checksums
            for notice in dict.fromkeys(reader.findings.notices):
                (reader.input.warnings if notice in reader.findings.warnings else reader.input.notices).append(notice)
            return reader.input
    raise reader.findings.error()


def _read_sized(path: Path, errors: str = "strict") -> str:
    if path.exists() and (not path.is_file() or path.stat().st_size > MAX_FILE_BYTES):
        raise InputError(f"{path}: this is not a text file of under {MAX_FILE_BYTES:,} bytes; name one")
    if path.exists():
        require_memory(path.stat().st_size * _BYTES_PER_LETTER, f"{path}: dating these trees", "split the file")
    return read_text(path, errors)


class _Reader:
    def __init__(self, path: Path, overrides: dict[str, object], threads: int | None) -> None:
        self.path, self.overrides, self.findings = path, overrides, Findings()
        self.control, self.files = Control(path, self.findings), InputFiles(path, self.findings)
        self.input = Input(path.stem, threads=threads)

    def read(self) -> None:
        text = _read_sized(self.path, errors="replace")  # comments may be in any encoding
        self.files.record(self.path)
        if r8s_commands.BLOCK.search(text) and not _TREEPL_KEY.search(text):
            self._r8s(text)
        elif _MCMCTREE_KEY.search(text):
            self._mcmctree()
        elif _TREEPL_KEY.search(text) or (not _TREE_FIRST.match(text) and "=" in text and "(" not in text):
            self._treepl(text)
        elif "(" in text:
            self._bare_tree()
        else:
            kinds = "a treePL configuration, an r8s file, an MCMCtree control file or a tree"
            raise InputError(f"{self.path}: give {kinds}")

    def _treepl(self, text: str) -> None:
        control = self.control
        if len(text) > MAX_CONFIGURATION_BYTES:
            raise InputError(f"{self.path}: a configuration may have {MAX_CONFIGURATION_BYTES:,} bytes; shorten it")
        configuration = treepl.Configuration(control, text)
        pl_keys.override(control, self.overrides, treepl.KEYS)
        self.input.outfile = control.output_name("outfile", "out_dates.tre")
        self.input.cvoutfile = control.output_name("cvoutfile", "cv.out")
        written_threads = control.integer("nthreads", 0, 0, 100_000)
        self.input.threads = self.input.threads or min(written_threads, available_cores()) or None
        self.input.prime = pl_keys.switch(control, "prime")
        self._from_trees(configuration)

    def _bare_tree(self) -> None:
        keys = [key for key in treepl.KEYS if key not in ("treefile", "outfile", "cvoutfile", "nthreads")]
        pl_keys.override(self.control, self.overrides, keys)
        self._from_trees(None)

    def _from_trees(self, configuration: treepl.Configuration | None) -> None:
        control, several = self.control, pl_keys.switch(self.control, "loci")
        their_default = "treePL takes 10" if configuration else ""
        settings = pl_keys.read_settings(control, logarithmic=configuration is None, their_default=their_default)
        sites = pl_keys.read_sites(control, several=several)
        if "numsites" not in control:
            form = "add numsites = N" if configuration else "add --set numsites=N"
            control.refuse("numsites", f"the number of sites in the alignment is not given; {form}")
        trees: list[Newick] = []
        with self.findings.gathering():
            source = self.files.named_by(control, "treefile") if configuration else self.path
            trees = list(iterate_trees(_read_sized(source), source))
        clades = configuration.clades(Species(trees[0].tree.names) if trees else None) if configuration else []
        if not trees:
            return
        if configuration and any(map(_LOOKS_CALIBRATED.search, filter(None, trees[0].labels))):
            self.findings.warn(f"{source}: as in treePL, calibrations in the tree's labels are not used.")
        is_unrooted = (trees[0].tree.parent == trees[0].tree.root).sum() == 3
        if is_unrooted and not configuration and "outgroup" not in control and "prune" not in control:
            problem = "the tree is unrooted: its base joins three branches. Name the outgroup with --set outgroup=NAME"
            self.findings.refuse(self.path, problem)
        clades += self._other_clades(trees[0], labels=configuration is None)
        if sites and several and len(sites) != len(trees):
            control.refuse("numsites", f"{source} has {counted(len(trees), 'tree')}; give each its number of sites")
            return
        if not sites:
            species = Species(trees[0].tree.names)
            for clade in clades:
                with self.findings.gathering():
                    species.tips(clade.tips, [clade.place] * len(clade.tips))
            return
        recipe = Recipe(tuple(sites), tuple(clades), unit_lengths=pl_keys.switch(control, "set1"))
        self._add_job(control, settings, recipe, trees, several=several)

    def _other_clades(self, newick: Newick, *, labels: bool) -> list[Clade]:
        """From `RootAge`, `TipDate`, a table and the tree's labels, all written as for Bayesian dating."""
        control, clades = self.control, []
        self._read_time_unit(control)
        if re.fullmatch(NUMBER, control.text("RootAge")):
            age = control.number("RootAge", 1.0, 1 / treepl.MAX_AGE, treepl.MAX_AGE, "a positive age, or B(min, max)")
            clades.append(Clade("", (), control.settings.pop("RootAge").place, age, age))
        if labels or any(key in control for key in ("RootAge", "TipDate", "calibrations")):
            from softclock.penalized.input.fossils import read_fossils

            with self.findings.gathering():
                scale = self.input.time_scale
                found, self.input.time_scale = read_fossils(control, self.files, newick, scale, labels=labels)
                clades += found
        return clades

    def _read_time_unit(self, control: Control) -> None:
        if "timeunit" in control:
            from softclock.config.run_keys import read_time_unit

            self.input.time_scale = TimeScale(read_time_unit(control))

    def _r8s(self, text: str) -> None:
        trees = list(iterate_trees(text, self.path))
        if any("\ufffd" in name for name in trees[0].tree.names):
            read_text(self.path)  # says where
        names = [newick.name or f"tree{number}" for number, newick in enumerate(trees, 1)]
        script = r8s.Script(self.control, text, trees, names)
        self.input.requests = [run.requests for run in script.runs]
        self.input.tree_names = [[names[index] for index in run.trees] for run in script.runs]
        sound = not self.findings.problems
        for run in script.runs:
            control = run.control
            pl_keys.override(control, self.overrides, (*pl_keys.METHOD_KEYS, "outgroup", "prune", "timeunit"))
            self._read_time_unit(control)
            settings = pl_keys.read_settings(control, logarithmic=False, their_default="r8s takes 1")
            if settings.estimator.method == Method.NPRS and control.number("npexp", 2, -math.inf, math.inf, "2") != 2:
                control.refuse("npexp", "npexp is not carried out: NPRS always squares its differences; remove it")
            per_site = bool(pl_keys.word_of(control, "lengths", {"persite": True, "total": False}, False))
            if per_site and "numsites" not in control:
                control.refuse("lengths", "lengths per site need the number of sites; add nsites=N")
            sites = pl_keys.read_sites(control, several=False) or [1.0]
            rounded = pl_keys.switch(control, "round", True)
            recipe = Recipe(tuple(sites), run.clades, per_site, rounded, raise_short=False, prune=run.prune)
            if sound and not self.findings.problems:
                self._add_job(control, settings, recipe, [trees[index] for index in run.trees])

    def _add_job(
        self, control: Control, settings: Settings, recipe: Recipe, trees: list[Newick], *, several: bool = False
    ) -> None:
        prune = (*recipe.prune, *[(control.text("prune"), control.place("prune"))] * ("prune" in control))
        collapse, shape = pl_keys.switch(control, "collapse"), pl_keys.read_shape(control)
        recipe = replace(recipe, outgroup=control.settings.get("outgroup"), prune=prune, collapse=collapse, shape=shape)
        preparation = Preparation(recipe, self.findings)
        problems = tuple(map(preparation.problem, [trees] if several else ([newick] for newick in trees)))
        if len(problems) > 1 and settings.cross_validate:
            self.findings.warn(f"The smoothing is chosen on the first tree and used for all {len(problems):,}.")
        bootstraps = self._bootstraps(control, problems[0], preparation)
        self.input.jobs.append(Job(settings, problems, bootstraps, preparation.anchor))

    def _bootstraps(self, control: Control, main: Problem, preparation: Preparation) -> tuple[Problem, ...]:
        if "bootstraps" not in control:
            return ()
        if main.n_loci > 1:
            raise InputError(f"{control.place('bootstraps')}: bootstrap trees serve one locus; use resample = 1000")
        path = self.files.named_by(control, "bootstraps")
        problems = preparation.replicates(main, iterate_trees(_read_sized(path), path), path)
        if len(problems) < FEWEST_REPLICATES:
            raise InputError(f"{path}: it has {counted(len(problems), 'tree')}; give 100 or more for 95% intervals")
        return problems

    def _mcmctree(self) -> None:
        from softclock.penalized.input.mcmctree import problem_of_control

        theirs = {key.lower() for key in KEYS} - {"seed"}
        ours = {key: value for key, value in self.overrides.items() if key.lower() not in theirs}
        pl_keys.override(self.control, ours, (*pl_keys.METHOD_KEYS, *KEYS))
        settings = pl_keys.read_settings(self.control, logarithmic=True)
        passed_on = {key: value for key, value in self.overrides.items() if key not in ours}
        analysis, problem, anchor = problem_of_control(self.control, passed_on, self.input.threads)
        self.input.time_scale, self.input.inputs = analysis.time_scale, dict(analysis.inputs)
        self.input.from_control = True
        tree = problem.tree
        clades = [
            Clade("", tree.tips_of(node), str(self.path), float(problem.lower[node]), float(problem.upper[node]))
            for node in range(tree.n_nodes)
            if "bootstraps" in self.control and (problem.lower[node] > 0 or 0 < problem.upper[node] < math.inf)
        ]
        recipe = Recipe(tuple(problem.sites), tuple(clades), shape=problem.shape)
        bootstraps = self._bootstraps(self.control, problem, Preparation(recipe, self.findings))
        self.input.jobs.append(Job(settings, (problem,), bootstraps, anchor))
