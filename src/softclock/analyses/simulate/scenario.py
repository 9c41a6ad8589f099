"""The truth behind a simulation: stated outright, or drawn from a control file's priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from softclock.arrays import Floats
from softclock.config.data import DUMMY_SITES
from softclock.config.files import InputFiles
from softclock.config.load import load
from softclock.config.priors import read_clock
from softclock.config.rate_scale import USUAL_HEIGHT, mean_height, root_depth
from softclock.config.run_keys import read_seed
from softclock.config.substitution_keys import read_substitution
from softclock.errors import InputError
from softclock.formats.control import Control
from softclock.formats.findings import Findings, listing
from softclock.formats.newick import format_newick, parse_newick
from softclock.formats.rate_matrix import BUNDLED, read_rate_matrix
from softclock.formats.size_limits import MAX_LOCI, MAX_SITES, MAX_TIPS
from softclock.formats.species_tree import read_lone_tree
from softclock.formats.text import read_text
from softclock.model.calibrations import Calibration
from softclock.model.clocks import Clock, MixedClock
from softclock.model.loci import DNA, Alignment, Characters, LocusTree
from softclock.model.priors import Gamma
from softclock.model.substitution import (
    NUCLEOTIDE_MODELS,
    PROTEIN_MODELS,
    Substitution,
    alphabet_of,
    parameter_names,
    parameter_priors,
    state_counts,
)
from softclock.model.tree import Tree
from softclock.model.tree_shapes import SHAPES, shaped_tree

Numbers = float | Sequence[float]

_SITES, _TIPS, _ALPHA, _KAPPA = 1000, 10, 0.5, 4.0
_HEIGHT = 0.2  # substitutions per site from the root to a tip
_LOG_RATE_VARIANCE = 0.1  # of a branch; under correlated rates, from the root to a tip
_NUCLEOTIDE_FREQUENCIES = (0.28, 0.22, 0.31, 0.19)
_MOST_EXACT_TIPS = 30  # larger trees get a control file for the approximate likelihood
_ROUNDING = 1e-3  # how far, as a share of the root's age, a tip of a time tree may miss the present


@dataclass(frozen=True)
class Options:
    """What the user has asked for; None leaves the choice to us. docs/simulate.md explains each."""

    sites: int | None = None
    missing: float | None = None
    characters: int | None = None
    frequencies: Sequence[float] | None = None
    tree: str | Path | None = None
    tips: int | None = None
    shape: str | None = None
    root_age: float | None = None
    fossils: int | None = None
    fossil_width: float | None = None
    rate: Numbers | None = None
    sigma2: Numbers | None = None
    lineage: Numbers | None = None
    kappa: Numbers | None = None

    def __post_init__(self) -> None:
        counts = {"sites": (1, MAX_SITES), "characters": (1, 10**6), "tips": (2, MAX_TIPS), "fossils": (1, MAX_TIPS)}
        problems = [
            f"{_option(name)} cannot be {value}; give a whole number from {low} to {high:,}"
            for name, (low, high) in counts.items()
            if (value := getattr(self, name)) is not None
            and not (isinstance(value, int | np.integer) and low <= value <= high)
        ]
        ranges = dict.fromkeys(("frequencies", "root_age", "rate", "sigma2", "kappa"), (1e-15, 1e15))
        for name, (low, high) in (
            ranges | {"lineage": (0, 100), "missing": (0, 0.99), "fossil_width": (0.001, 1)}
        ).items():
            if (value := getattr(self, name)) is not None and not all(low <= x <= high for x in np.atleast_1d(value)):
                problems.append(f"{_option(name)} cannot be {value}; give a number from {low:g} to {high:g}")
        if self.shape not in (None, *SHAPES):
            problems.append(f"--shape cannot be {self.shape}; choose from {listing(SHAPES)}")
        if problems:
            raise InputError(*problems)

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """An option that would have no effect is an error."""
        if given := [_option(name) for name in names if getattr(self, name) is not None]:
            raise InputError(f"{listing(given)}: {reason}; leave {'it' if len(given) == 1 else 'them'} out")


OPTION_NAMES = tuple(option.name for option in fields(Options))


@dataclass(frozen=True, eq=False)
class LocusPlan:
    tree: LocusTree
    n_sites: int
    mu: float
    sigma2: float  # 0 under the strict clock
    parameters: Floats
    frequencies: Floats | None  # None for continuous characters
    population_variance: float = 0.0


@dataclass(frozen=True, eq=False)
class Scenario:
    seed: int
    tree: Tree
    ages: Floats  # of every node
    clock: type[Clock]
    lineage_variances: Floats  # as the clock's parameters: the inherited one is per unit of time
    substitution: Substitution
    loci: tuple[LocusPlan, ...]
    settings: dict[str, str]  # of a control file that dates the data
    files: dict[str, bytes]  # that those settings name, apart from the alignment
    inputs: list[Path]


def stated_scenario(options: Options, overrides: dict[str, object]) -> Scenario:
    """The keys `model`, `alpha`, `ncatG`, `clock` and `ndata` describe the truth. All keys go in `settings`."""
    control = Control(Path("simulate"), Findings())
    control.override(overrides)
    if "model" not in control:
        control.assume("model", "LG" if control.text("seqtype").lower() in ("2", "protein") else "HKY85")
        if "alpha" not in control:
            control.assume("alpha", str(_ALPHA))
    if "alpha" in control and "ncatG" not in control and "+g" not in control.text("model").lower():
        control.assume("ncatG", "5")
    seed, clock = read_seed(control)[0], read_clock(control, 2)
    n_loci = control.integer("ndata", 1, 1, MAX_LOCI)
    alpha = control.number("alpha", _ALPHA, 0, math.inf, "0 for one rate, or more for gamma rates among sites")
    substitution, settings, files = _model_keys(control, InputFiles(control.path, control.findings))

    rng = np.random.default_rng([seed, 0])
    tree, ages, labels = _time_tree(options, rng)
    root_age, n_plans = ages[tree.root], n_loci + bool(options.characters)
    mu = _for_each_locus("rate", options.rate or _HEIGHT / root_age, n_plans)
    usual_sigma2 = _LOG_RATE_VARIANCE / (root_age if clock.inherited else 1)
    sigma2 = _for_each_locus("sigma2", options.sigma2 or usual_sigma2 * clock.relaxed, n_plans)
    parameters = np.array([*_exchange_parameters(options, substitution), *[alpha] * (substitution.n_classes > 1)])
    frequencies, n_sites = _frequencies(options, substitution), options.sites or _SITES
    trees = _locus_trees(tree, n_loci, options.missing or 0, rng)
    loci = [LocusPlan(own, n_sites, mu[at], sigma2[at], parameters, frequencies) for at, own in enumerate(trees)]
    if options.characters:
        loci.append(LocusPlan(LocusTree.of(tree), options.characters, mu[-1], sigma2[-1], np.zeros(0), None))

    exact = tree.n_tips <= _MOST_EXACT_TIPS or options.characters or n_sites < max(2 * tree.n_tips, DUMMY_SITES)
    chosen = {"treefile": "calibrated.tree", "usedata": "1" if exact else "2", "clock": clock.key()}
    priors = {"BDparas": "1 1 0 conditional", "rgene_gamma": _gamma_around(mu.mean())}
    if not clock.relaxed:
        options.refuse(["sigma2"], "rates do not vary under the strict clock")
    else:
        priors["sigma2_gamma"] = _gamma_around(sigma2.mean())
    lineage_variances = _lineage_variances(options, clock) / [root_age, 1]
    if names := [name for name in parameter_names(substitution) if name != "alpha"]:
        kappa = 1 / parameters[1:5].mean() if substitution.name == "GTR" else parameters[: len(names)].mean()
        priors["kappa_gamma"] = _gamma_around(kappa)
    if substitution.n_classes > 1:
        priors["alpha_gamma"] = _gamma_around(alpha)
        settings["alpha"] = f"{alpha:g}"
    if clash := [key for key in ("seqfile", "treefile", "partitions") if key in control]:
        raise InputError(f"--set {clash[0]}: simulate writes its own files; give a time tree with --tree")
    given = {key: setting.value for key, setting in control.settings.items() if key not in settings}
    files["calibrated.tree"] = f"{tree.n_tips} 1\n{format_newick(tree, labels=labels)}\n".encode()
    settings = chosen | settings | priors | given | {"clock": chosen["clock"]}
    inputs = [Path(options.tree)] if options.tree else []
    return Scenario(seed, tree, ages, clock, lineage_variances, substitution, tuple(loci), settings, files, inputs)


def prior_scenario(path: Path, options: Options, overrides: dict[str, object]) -> Scenario:
    """Loci copy the length, species and frequencies of the control file's alignment, unless `sites` is given."""
    from softclock.sampling.sample import sample_age_prior

    of_the_truth = OPTION_NAMES[OPTION_NAMES.index("tree") :]
    options.refuse(of_the_truth, "with a control file, its tree and its priors decide this")
    options.refuse(["characters"], "with a control file, its alignment decides this")
    control = Control.read(path, overrides, Findings())
    unread = dict.fromkeys(("seqfile", "partitions") if options.sites else ())
    keys = overrides | unread | {"usedata": 0, "print": 1}
    analysis = load(path, **keys)
    if not control.states("rgene_gamma"):  # ours is too flat to draw a usable rate from
        height = np.nan_to_num(mean_height(analysis.model.tree, analysis.model.loci), nan=USUAL_HEIGHT)
        analysis = load(path, **keys | {"rgene_gamma": _gamma_around(height / root_depth(analysis.model))})
    analysis.announce()
    model, seed, finder = analysis.model, analysis.chain.seed, InputFiles(path, control.findings)
    substitution, settings, files = _model_keys(control, finder)
    usedata = control.text("usedata")[:1].lower()
    # What the loader chose, such as a prior on the rate, is written out.
    settings = analysis.settings | settings | {"usedata": {"2": "2", "3": "2", "a": "auto"}.get(usedata, "1")}
    for key in ("seqfile", "partitions", "hessianfile", "ckpfile", "checkpoint", "finetune", "print"):
        settings.pop(key, None)
    for key, stem in {"treefile": "calibrated", "calibrations": "calibrations"}.items():
        if key in control:
            source = finder.find(control.text(key), control.place(key))
            settings[key] = stem + (".tree" if key == "treefile" else source.suffix)
            files[settings[key]] = source.read_bytes()

    rng, tree, n_loci = np.random.default_rng([seed, 0]), model.tree, len(model.loci)
    ages = np.append(model.free_ages.floors[: tree.n_tips], sample_age_prior(model, seed, ess=100).ages[0, -1])
    mu, prior = model.rate_prior.draw(n_loci, ages[tree.root], rng), model.clock.sigma2_prior
    sigma2 = prior.draw(n_loci, ages[tree.root], rng) if prior else np.zeros(n_loci)
    trees = _locus_trees(tree, n_loci, options.missing, rng) if options.missing else [each.tree for each in model.loci]
    loci = []
    for locus, locus_tree, rate, variance in zip(model.loci, trees, mu, sigma2, strict=True):
        data = locus.data
        if isinstance(data, Characters):
            n_sites = data.values.shape[1]
            loci.append(LocusPlan(locus_tree, n_sites, rate, variance, np.zeros(0), None, data.population_variance))
            continue
        parameters = np.array([rng.gamma(prior.shape, 1 / prior.rate) for prior in parameter_priors(substitution)])
        n_sites, frequencies = options.sites or _SITES, _frequencies(options, substitution)
        if isinstance(data, Alignment):
            n_sites, frequencies = round(data.n_sites), frequencies if options.frequencies else state_counts(data)
        loci.append(LocusPlan(locus_tree, n_sites, rate, variance, parameters, frequencies))
    variances = np.zeros(2)
    for index, row in enumerate(model.lineage_variances):
        assert isinstance(row.prior, Gamma)
        variances[index] = rng.gamma(row.prior.shape, 1 / row.prior.rate) * ages[tree.root] ** row.time_power
    clock, inputs = type(model.clock), list(analysis.inputs)
    return Scenario(seed, tree, ages, clock, variances, substitution, tuple(loci), settings, files, inputs)


def _lineage_variances(options: Options, clock: type[Clock]) -> Floats:
    """Of the inherited effect from the root to the present, and of the independent one."""
    if clock is not MixedClock:
        options.refuse(["lineage"], "only under --clock mixed do loci share lineage effects")
        return np.zeros(2)
    if options.lineage is not None and np.size(options.lineage) != 2:
        raise InputError("--lineage takes two variances: of the inherited effect, and of the independent one")
    return np.full(2, _LOG_RATE_VARIANCE) if options.lineage is None else np.array(options.lineage, dtype=float)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _gamma_around(mean: float) -> str:
    return f"2 {2 / mean:.3g}"


def _model_keys(control: Control, finder: InputFiles) -> tuple[Substitution, dict[str, str], dict[str, bytes]]:
    """The substitution model, the keys that state it as MCMCtree would, and the matrix file that they name."""
    named = control.text("model").partition("+")[0].lower() in map(str.lower, (*BUNDLED, *PROTEIN_MODELS))
    protein = control.choice("seqtype", 2 * named, {0: "DNA", 1: "codons", 2: "protein"}) == 2
    if control.text("seqtype").lower() in ("1", "codons"):
        control.refuse("seqtype", "codon models are not supported; use seqtype = 0 or 2")
    with control.findings.gathering():
        substitution = read_substitution(control, finder, protein=protein, sampled=False)
    control.findings.raise_problems()
    code = (PROTEIN_MODELS if protein else NUCLEOTIDE_MODELS).index(substitution.name)
    settings = {"seqtype": str(2 * protein), "model": str(code), "alpha": "0"}
    if substitution.n_classes > 1:
        settings |= {"alpha": control.text("alpha", str(_ALPHA)), "ncatG": str(substitution.n_classes)}
    files = {}
    if substitution.matrix_name:
        settings["aaRatefile"] = substitution.matrix_name
        for source in finder.checksums:
            settings["aaRatefile"], files["matrix.dat"] = "matrix.dat", source.read_bytes()
    return substitution, settings, files


def _for_each_locus(name: str, values: Numbers, n_loci: int) -> Floats:
    if np.size(values) not in (1, n_loci):
        raise InputError(f"{_option(name)} has {np.size(values)} numbers; give one, or one for each of {n_loci} loci")
    return np.resize(np.asarray(values, dtype=float), n_loci)


def _exchange_parameters(options: Options, substitution: Substitution) -> list[float]:
    """One kappa serves for every model that has any such parameters."""
    names = [name for name in parameter_names(substitution) if name != "alpha"]
    if not names:
        options.refuse(["kappa"], f"{substitution.name} has no such parameter")
    values = np.atleast_1d(options.kappa or _KAPPA).tolist()
    if len(values) == 1:
        return [1.0, *[1 / values[0]] * 4] if substitution.name == "GTR" else values * len(names)
    if len(values) != len(names):
        raise InputError(f"--kappa has {len(values)} numbers, but {substitution.name} takes {listing(names)}")
    return values


def _frequencies(options: Options, substitution: Substitution) -> Floats:
    alphabet = alphabet_of(substitution)
    if substitution.name in ("JC69", "K80", "Poisson", "empirical"):
        options.refuse(["frequencies"], "this model has frequencies of its own")
    if options.frequencies is None:
        return np.array(_NUCLEOTIDE_FREQUENCIES) if alphabet is DNA else read_rate_matrix("LG")[2]
    if len(options.frequencies) != alphabet.n_states:
        raise InputError(f"--frequencies needs one number for each of {alphabet.symbols[: alphabet.n_states]}")
    return np.array(options.frequencies, dtype=float)


def _locus_trees(tree: Tree, n_loci: int, missing: float, rng: np.random.Generator) -> list[LocusTree]:
    """Each locus keeps three species or more, and of several loci each species keeps one or more."""
    if not missing:
        return [LocusTree.of(tree)] * n_loci
    present = rng.random((n_loci, tree.n_tips)) >= missing
    if n_loci > 1:
        absent = np.flatnonzero(~present.any(axis=0))
        present[rng.integers(n_loci, size=len(absent)), absent] = True
    for row in present:
        row[rng.permutation(np.flatnonzero(~row))[: max(3 - row.sum(), 0)]] = True
    return [LocusTree.of(tree, np.flatnonzero(row)) for row in present]


def _time_tree(options: Options, rng: np.random.Generator) -> tuple[Tree, Floats, dict[int, str]]:
    """With its calibrations as labels: those that it came with, or else soft bounds that hold the true ages."""
    labels: dict[int, str] = {}
    if options.tree:
        options.refuse(["tips", "shape"], "--tree gives the tree")
        tree, ages, labels = _read_time_tree(Path(options.tree))
    else:
        tree, ages = shaped_tree(options.shape or SHAPES[0], options.tips or _TIPS, rng)
    if options.root_age:
        ages, labels = ages * options.root_age / ages[tree.root], {}
    if options.fossils or options.fossil_width:
        labels = {}
    n_fossils = options.fossils or (1 if labels else min(tree.n_tips - 1, 2 + tree.n_tips // 10))
    if n_fossils >= tree.n_tips:
        raise InputError(f"--fossils cannot be {n_fossils}; a tree of {tree.n_tips} tips has {tree.n_tips - 1} nodes")
    width, candidates = options.fossil_width or 0.4, tree.root + 1 + np.flatnonzero(ages[tree.root + 1 :] > 0)
    for node in [tree.root, *rng.permutation(candidates)[: n_fossils - 1].tolist()]:
        minimum = ages[node] * (1 - width * rng.uniform(0.1, 0.9))
        bounds = (float(f"{bound:.6g}") for bound in (minimum, minimum + width * ages[node]))
        labels.setdefault(node, str(Calibration.of("B", *bounds)))
    return tree, ages, labels


def _read_time_tree(path: Path) -> tuple[Tree, Floats, dict[int, str]]:
    species = read_lone_tree(path)
    newick = parse_newick(read_text(path), path)
    if not (newick.lengths[newick.tree.upward] >= 0).all():
        raise InputError(f"{path}: a time tree needs a length, in units of time, on every branch; add them")
    depths = np.zeros(newick.tree.n_nodes)
    for node in reversed(newick.tree.upward):
        depths[node] = depths[newick.tree.parent[node]] + newick.lengths[node]
    tree = species.tree
    ages = (depths.max() - depths)[newick.tree.restricted(range(tree.n_tips))[1]]
    oldest = int(ages[: tree.n_tips].argmax())
    if not ages[oldest] < _ROUNDING * ages[tree.root]:
        raise InputError(
            f"{path}: {tree.names[oldest]} ends {ages[oldest]:.4g} before the latest tip, in a tree of height "
            f"{ages[tree.root]:.4g}; give an ultrametric tree, or for dated tips a control file with TipDate"
        )
    ages[: tree.n_tips] = 0
    kept = {node: note for node, note in species.annotations.items() if note.calibration and not note.ma_per_unit}
    return tree, ages, {node: str(note.calibration) for node, note in kept.items()}
