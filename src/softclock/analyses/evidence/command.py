"""Marginal likelihoods by bridge sampling or stepping stones on the exact likelihood, and Bayes factors."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from softclock.analyses.compare.variants import Variant, Varied, folder_names, load_variants
from softclock.analyses.evidence.bridging import build_bridges, obstacle
from softclock.analyses.evidence.result import Bridges, Evidence, MarginalLikelihood
from softclock.analyses.evidence.saved_bridges import read_bridges, write_bridges
from softclock.analyses.evidence.saved_stones import read_stone, write_stone
from softclock.analyses.writing import destination_if_asked, write_page, write_tables
from softclock.config.load import load_beside
from softclock.errors import InputError
from softclock.formats.table import printable
from softclock.model.loci import Alignment, Characters
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.runs.identity import fingerprint
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import Observer, Status
from softclock.sampling.stepping_stones import Stone, first_powers, further_powers, sample_stone

log = logging.getLogger("softclock")

DEFAULT_ESS = 500  # of each stone
METHODS = ("auto", "stones")
FIRST_STONES, MOST_STONES, MOST_REFINEMENTS = 8, 2000, 12
_IDLE_KEYS = ("burnin", "sampfreq", "nsample", "BayesFactorBeta", "sampler")


def evidence(
    path: str | Path = "mcmctree.ctl",
    *others: str | Path,
    vary: Varied | None = None,
    stones: int | None = None,
    method: str = "auto",
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    observe: Observer | None = None,
    **overrides: object,
) -> Evidence:
    """The marginal likelihood of each control file with each combination of `vary`, as in {"clock": [1, 2, 3]}.

    It is found by bridge sampling, and by stepping stones where that proves unreliable or `method` is "stones". Stones
    are added until neighbours overlap, unless `stones` asks for them and fixes their number. With `write` or `out` each
    bridge or stone is saved when it is finished, and the same call again samples only those that are missing.
    """
    if method not in METHODS:
        raise InputError(f"--method: {method!r} is not known; give {' or '.join(METHODS)}")
    if stones is not None and not 1 <= stones <= MOST_STONES:
        raise InputError(f"--stones: give a number from 1 to {MOST_STONES:,}, or leave it to be chosen")
    variants = [_exact(variant) for variant in load_variants((path, *others), vary, overrides)]
    if len(variants) > 1:
        _require_same_data(variants)
    analyses = [variant.analysis for variant in variants]
    notices = tuple(dict.fromkeys(notice for analysis in analyses for notice in analysis.notices))
    warnings = frozenset(warning for analysis in analyses for warning in analysis.warnings)
    replace(analyses[0], notices=notices, warnings=warnings).announce()
    name = "evidence" if others else f"{Path(path).stem}.evidence"
    inputs = [file for analysis in analyses for file in analysis.inputs]
    with destination_if_asked(name, write, out, inputs) as destination, Executor(threads, scheduler) as executor:
        folders = [destination.folder / name if destination else None for name in folder_names(variants)]
        paths = [_Path(variant, folder) for variant, folder in zip(variants, folders, strict=True)]
        try:
            if method == "auto" and not stones:
                _bridge(paths, executor, observe)
            _walk([each for each in paths if not each.bridges], stones, executor, observe)
        except KeyboardInterrupt:
            if destination:
                counts = sum(bool(each.bridges) for each in paths), sum(len(each.stones) for each in paths)
                log.warning("%d bridges and %d stones are saved; the same command resumes.", *counts)
            raise
        found = Evidence({variant.label: each.estimate for variant, each in zip(variants, paths, strict=True)})
        if destination:
            write_tables(destination, {"evidence.tsv": found.table, "stones.tsv": found.stones}, digits=12)
            write_page(destination, "evidence_report", found, report)
            log.info("The results are in %s", destination.folder)
    return found


def _exact(variant: Variant) -> Variant:
    """At low powers the chain goes far from the estimated branch lengths, where the approximation means nothing."""
    analysis, model, notices = variant.analysis, variant.analysis.model, []
    if model.likelihood == Likelihood.NONE:
        raise InputError(f"{variant.path}: a marginal likelihood needs data, and usedata is 0; set usedata = 1")
    if model.likelihood == Likelihood.APPROXIMATE:
        lacking = ["state model and alpha"] * (model.substitution is None)
        lacking += ["give the real alignment as seqfile"] * any(locus.data is None for locus in model.loci)
        if lacking:
            raise InputError(
                f"{variant.path}: the approximate likelihood holds only near the estimated branch lengths, so it gives "
                f"no marginal likelihood; for the exact one, {' and '.join(lacking)}"
            )
        analysis = load_beside(variant.path, {**variant.overrides, "usedata": 1})
        notices.append(
            f"{variant.path}: using the exact likelihood, as the approximate one gives no marginal likelihood."
        )
    elif analysis.route:
        notices.append(f"{variant.path}: using the exact likelihood, as no expansion of it holds at low powers.")
    settings = {key: value for key, value in analysis.settings.items() if key not in _IDLE_KEYS}
    ess = analysis.chain.ess if "ess" in settings else DEFAULT_ESS
    if idle := [key for key in _IDLE_KEYS if key in analysis.settings]:
        notices.append(f"Not used here: {', '.join(idle)}. The effort is set by an ESS of {ess}; --ess changes that.")
    chain = ChainSettings(analysis.chain.seed, analysis.chain.chains, ess=ess)
    analysis = replace(analysis, chain=chain, route="", settings=settings | {"ess": str(ess)})
    analysis = replace(analysis, model=replace(analysis.model, power=1.0), notices=(*analysis.notices, *notices))
    return replace(variant, analysis=analysis)


def _require_same_data(variants: Sequence[Variant]) -> None:
    first, *others = variants
    digest, described = _data_of(first.analysis.model)
    for other in others:
        other_digest, other_described = _data_of(other.analysis.model)
        if other_digest != digest:
            how = "" if described == other_described else f" ({described}, against {other_described})"
            raise InputError(
                f"{first.label} and {other.label} have different data{how}, so no Bayes factor exists between them; "
                "give both the same sites, species and cleandata, or run evidence on each alone"
            )


def _data_of(model: Model) -> tuple[str, str]:
    """A checksum and a description. The same sites count as the same in any order, partition or tree."""
    sites, characters, n_sites, species = np.uint64(0), [], 0, set[str]()
    for locus in model.loci:
        names, data = locus.tree.tree.names, locus.data
        species.update(names)
        if isinstance(data, Characters):
            characters += [sorted(zip(names, column, strict=True)) for column in data.values.T.tolist()]
        elif isinstance(data, Alignment):
            marks = np.zeros(len(data.weights), np.uint64)
            for name, codes in zip(names, data.patterns, strict=True):
                marks += _symbol_marks(name, data.alphabet.symbols)[codes]
            mixed = (marks ^ marks >> np.uint64(29)) * (marks | np.uint64(1))  # so that a site is more than its symbols
            sites = np.append(mixed * data.weights.astype(np.uint64), sites).sum()
            n_sites += round(data.n_sites)
    digest = hashlib.sha256(repr((int(sites), sorted(characters))).encode())
    return digest.hexdigest(), f"{len(species):,} species and {n_sites + len(characters):,} sites"


def _symbol_marks(species: str, symbols: str) -> np.ndarray:
    """A random number for each symbol in this species. The unknown gets 0, as if the species were absent."""
    stream = hashlib.shake_256(f"{symbols} {species}".encode()).digest(8 * (len(symbols) - 1))
    return np.frombuffer(stream + bytes(8), np.uint64)


class _Path:
    """One model's bridges, or its stones so far."""

    def __init__(self, variant: Variant, folder: Path | None) -> None:
        analysis = variant.analysis
        self.label, self.analysis, self.stones = variant.label, analysis, dict[float, Stone]()
        self.bridges: Bridges | None = None
        self.why_stones = ""
        self.key = fingerprint(analysis)
        self.folder = folder and folder / f"stones-{self.key[:12]}-ess{analysis.chain.ess}"
        self.bridge_file = folder and folder / f"bridge-{self.key[:12]}-ess{analysis.chain.ess}.npz"

    def file(self, power: float) -> Path | None:
        return self.folder and self.folder / f"beta{power!r}.npz"

    def settings(self, power: float) -> ChainSettings:
        """Every model and power has a stream of its own, so that their errors are independent."""
        digest = hashlib.sha256(f"{self.key} {self.analysis.chain.seed} {power!r}".encode()).digest()
        return replace(self.analysis.chain, seed=1 + int.from_bytes(digest[:6]))

    def recall(self, power: float) -> bool:
        if (file := self.file(power)) and (stone := read_stone(file)):
            self.stones[power] = stone
        return power in self.stones

    def keep(self, stone: Stone) -> None:
        if file := self.file(stone.power):
            write_stone(file, stone)
        self.stones[stone.power] = stone

    def adopt(self, found: Bridges | str) -> None:
        if isinstance(found, str):
            log.info("%s: going on by stepping stones, which take longer, as %s.", printable(self.label), found)
            self.why_stones = found
        else:
            self.bridges = found

    @property
    def estimate(self) -> MarginalLikelihood:
        stones = tuple(self.stones[power] for power in sorted(self.stones))
        return MarginalLikelihood(self.analysis, stones, self.bridges, self.why_stones)


def _bridge(paths: list[_Path], executor: Executor, observe: Observer | None) -> None:
    missing, n_recalled = [], 0
    for path in paths:
        if reason := obstacle(path.analysis.model):
            path.adopt(reason)
        elif path.bridge_file and (saved := read_bridges(path.bridge_file)):
            path.adopt(saved)
            n_recalled += bool(path.bridges)
        else:
            missing.append(path)
    if n_recalled:
        log.info("%d of the %d models had been sampled already.", n_recalled, len(paths))
    started, tasks = (
        time.perf_counter(),
        [(path.analysis.model, path.settings(1), path.settings(0)) for path in missing],
    )
    if observe and missing:
        observe(Status("bridges"))
    for number, (path, found) in enumerate(zip(missing, executor.map(_build, tasks), strict=True), 1):
        if path.bridge_file:
            write_bridges(path.bridge_file, found)
        path.adopt(found)
        if observe and number < len(missing):  # the whole would end the display, though stones may follow
            left = (time.perf_counter() - started) * (len(missing) / number - 1)
            observe(Status("bridges", number / len(missing), left))


def _build(task: tuple[Model, ChainSettings, ChainSettings]) -> Bridges | str:
    return build_bridges(*task)


def _walk(paths: list[_Path], n_stones: int | None, executor: Executor, observe: Observer | None) -> None:
    """Round by round, the stones that all the models still need."""
    wanted = [(path, power) for path in paths for power in first_powers(n_stones or FIRST_STONES)]
    started, n_sampled, n_recalled = time.perf_counter(), 0, 0
    models = tuple(path.analysis.model for path in paths)
    for number in range(1 if n_stones else MOST_REFINEMENTS):
        missing = [(path, power) for path, power in wanted if not path.recall(power)]
        n_recalled += len(wanted) - len(missing)
        tasks = [(paths.index(path), power, path.settings(power)) for path, power in missing]
        expected = n_sampled + len(missing) * (1 if number or n_stones else 3) + 1
        for (path, _), stone in zip(missing, executor.map(_sample, tasks, models), strict=True):
            path.keep(stone)
            n_sampled += 1
            if observe:
                left = (time.perf_counter() - started) * (expected / n_sampled - 1)
                observe(Status("stones", n_sampled / expected, left))
        growing = [path for path in paths if len(path.stones) < MOST_STONES]
        wanted = [(path, power) for path in growing for power in further_powers(path.estimate.stones)]
        if not wanted:
            break
    if n_recalled:
        log.info("%d of the %d stones had been sampled already.", n_recalled, n_recalled + n_sampled)


def _sample(models: tuple[Model, ...], task: tuple[int, float, ChainSettings]) -> Stone:
    index, power, settings = task
    return sample_stone(models[index], power, settings)
