"""Read everything, sample nothing, and say how it was understood."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import gammaincinv

from softclock.analyses.run.approximation_check import exact_model
from softclock.analyses.run.routes import routes
from softclock.analyses.writing import destination_of
from softclock.config.analysis import SURROGATE, Analysis
from softclock.config.data import species_with_data
from softclock.config.load import load
from softclock.config.units import date_text, has_dates, shown
from softclock.formats.findings import counted, listing
from softclock.formats.notation import rescaled
from softclock.formats.table import format_screen, printable
from softclock.model.calibrations import Calibration
from softclock.model.loci import Alignment, Characters, Locus
from softclock.model.parameters import age_column
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.substitution import describe
from softclock.sampling.forecast import Forecast, describe_forecast, forecast

MOST_LOCI = 30  # rows on the screen
OVERLAP = 0.25  # the chance of the wrong order from which two calibrations are listed

Lines = Iterator[str]


@dataclass(frozen=True)
class Overlap:
    """Two calibrations that, each taken alone, would often put a node before its ancestor."""

    node: int
    ancestor: int
    chance: float


@dataclass(frozen=True, eq=False)
class Check:
    analysis: Analysis
    overlaps: tuple[Overlap, ...]
    forecast: Forecast | None  # None where nothing would be sampled

    def __str__(self) -> str:
        analysis = self.analysis
        sections = {"Files": (str(path) for path in analysis.inputs), "Data": _data(analysis)}
        sections |= {"Dates of the tips": _dates(analysis)} if has_dates(analysis.time_scale) else {}
        if not analysis.hessian_only:
            sections |= {"Calibrations": _calibrations(analysis), "Conflicts": _conflicts(analysis, self.overlaps)}
        if self.forecast:
            sections |= {"Priors": _priors(analysis.model)}
        sections |= {"Run": _run(analysis, self.forecast), "Notices": (f"- {text}" for text in analysis.notices)}
        bodies = {title: "".join(f"  {printable(line)}\n" for line in lines) for title, lines in sections.items()}
        return "".join(f"{title}\n{body}\n" for title, body in bodies.items() if body) + "The input is ready to run."


def check(
    path: str | Path,
    *,
    write: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    **overrides: object,
) -> Check:
    """Takes what `run` takes, and refuses the same input. Only `out` or `write` saves check.txt."""
    analysis = load(path, **overrides)
    samples = not analysis.hessian_only and analysis.print_level >= 0
    overlaps = tuple(find_overlaps(analysis.model))
    cost = forecast(analysis.model, analysis.chain, surrogate=_is_expanded(analysis)) if samples else None
    result = Check(analysis, overlaps, cost)
    with destination_of(analysis, write, out) as destination:
        if destination:
            destination.write("check.txt", f"{result}\n")
    return result


def find_overlaps(model: Model) -> Iterator[Overlap]:
    """Each calibration against that of its nearest calibrated ancestor."""
    tree, calibrations = model.tree, model.calibrations
    shares = (np.arange(200) + 0.5) / 200
    above = {tree.root: tree.root}
    for node in tree.internal[1:]:
        parent = int(tree.parent[node])
        above[node] = parent if parent in calibrations else above[parent]
        if node in calibrations and above[node] in calibrations:
            chance = float(calibrations[above[node]].cdf(calibrations[node].quantile(shares)).mean())
            if chance >= OVERLAP:
                yield Overlap(node, above[node], chance)


def _data(analysis: Analysis) -> Lines:
    model = analysis.model
    yield f"{model.tree.n_tips:,} species, {counted(len(model.loci), 'locus', 'loci')}; {_likelihood(analysis)}."
    if model.power != 1:
        yield f"The likelihood is raised to the power {model.power:g}."
    if (unit := analysis.time_scale.date_unit) and (ages := model.constraints.tip_ages) is not None:
        steps = "days" if analysis.time_scale.days else "years"
        first, last = (model.tree.names[tip] for tip in (ages.argmax(), ages.argmin()))
        yield f"Tips are dated, from {first} to {last}: {ages.max() * unit:g} {steps}."
        yield f"Ages count back from {last} in units of {unit:g} {steps}."
    if any(locus.data or locus.fit for locus in model.loci):
        rows = [[number, *_locus_row(locus, model)] for number, locus in enumerate(model.loci[:MOST_LOCI], 1)]
        header = ["locus", "species", "sites", "patterns", "% gaps", "tree length", "species without data"]
        kept = [column for column in range(len(header)) if any(row[column] not in (None, "") for row in rows)]
        yield from format_screen([header[c] for c in kept], [[row[c] for c in kept] for row in rows], 3).split("\n")
        if len(model.loci) > MOST_LOCI:
            yield f"and {counted(len(model.loci) - MOST_LOCI, 'more locus', 'more loci')}"


def _dates(analysis: Analysis) -> Lines:
    """Oldest first, so that a misread one stands out at either end."""
    names, ages = analysis.model.tree.names, analysis.model.constraints.tip_ages
    assert ages is not None
    rows = ([names[tip], date_text(ages[tip], analysis.time_scale), ages[tip]] for tip in np.argsort(-ages))
    yield from format_screen(["tip", "date", "age"], rows).split("\n")


def _locus_row(locus: Locus, model: Model) -> list[object]:
    data, present = locus.data, species_with_data(locus)
    sizes: list[object] = [data.values.shape[1] if isinstance(data, Characters) else None, None, None]
    if isinstance(data, Alignment):
        gaps = (data.patterns == len(data.alphabet.symbols) - 1).mean(axis=0) @ data.weights / data.n_sites
        sizes = [round(data.n_sites), len(data.weights), round(100 * gaps)]
    absent = [model.tree.names[tip] for tip in np.setdiff1d(np.arange(model.tree.n_tips), present)]
    return [len(present), *sizes, locus.fit.lengths.sum() if locus.fit else None, listing(absent, 2)]


def _is_expanded(analysis: Analysis) -> bool:
    return routes(analysis)[0].route == SURROGATE


def _likelihood(analysis: Analysis) -> str:
    model = analysis.model
    name = describe(model.substitution) if model.substitution else ""
    if analysis.hessian_only:
        return f"branch lengths and Hessians under {name}"
    if analysis.print_level < 0:
        return "the data are not read"
    if model.likelihood == Likelihood.APPROXIMATE:
        return f"approximate likelihood from the Hessian file, with the {model.transform.name} transform"
    if _is_expanded(analysis):
        return f"likelihood under {name}, expanded at the posterior's centre; exact if that fails its check"
    if model.likelihood == Likelihood.NONE:
        return "the prior alone, without the sequences"
    return f"exact likelihood under {name}"


def _clade(analysis: Analysis, node: int) -> str:
    tree = analysis.model.tree
    return f"{analysis.clade_names.get(node, 'root' * (node == tree.root))} {tree.describe(node)}".strip()


def _calibrations(analysis: Analysis) -> Lines:
    model, scale, names = analysis.model, analysis.time_scale, analysis.clade_names
    if scale.ma_per_unit:
        yield f"Ages are in Ma; the model's unit of time is {scale.ma_per_unit:g} Myr."
    rows = []
    for node, calibration in model.calibrations.items():
        density = str(rescaled(calibration, scale.ma_per_unit or 1))
        density += " from RootAge" * (node == model.tree.root and not model.root_has_fossil)
        limits = shown(calibration.quantile([0.025, 0.975]), scale)
        size = len(model.tree.tips_of(node))
        rows.append([age_column(node), _clade(analysis, node), size, *limits, density + _hardness(calibration)])
    yield from format_screen(["node", "clade", "tips", "2.5%", "97.5%", "density"], rows).split("\n")
    for group in model.constraints.braces:
        yield f"One age for {listing([age_column(node) for node in group], len(group))}."
    if named := [f"{name} ({age_column(node)})" for node, name in names.items() if node not in model.calibrations]:
        yield f"Named but not calibrated: {listing(named, 20)}."


def _hardness(calibration: Calibration) -> str:
    low, high = calibration.hard_limits
    hard = ["minimum"] * (low > 0) + ["maximum"] * (high < np.inf)
    return f", hard {listing(hard)}" if hard else ""


def _conflicts(analysis: Analysis, overlaps: tuple[Overlap, ...]) -> Lines:
    if not overlaps:
        yield "No calibration overlaps its ancestor's much."
        return
    yield "The tree will cut these calibrations, so that the prior differs from what is written."
    yield "A run with --set usedata=0 shows by how much."
    rows = [
        [round(100 * overlap.chance), _clade(analysis, overlap.node), _clade(analysis, overlap.ancestor)]
        for overlap in sorted(overlaps, key=lambda overlap: -overlap.chance)
    ]
    yield from format_screen(["% older", "clade", "than its ancestor"], rows).split("\n")


def _priors(model: Model) -> Lines:
    n_loci = len(model.loci)
    rows = {"ages": model.time_prior.summary, "clock": model.clock.summary, "rate": _gamma(model.rate_prior, n_loci)}
    if prior := model.clock.sigma2_prior:
        rows["sigma2"] = _gamma(prior, n_loci) + "; on sigma2 times the root's age" * prior.relative
    if model.likelihood == Likelihood.EXACT and model.substitution:
        given = {"kappa": model.substitution.kappa_prior, "alpha": model.substitution.alpha_prior}
        rows |= {name: _gamma(prior) for name, prior in given.items() if prior}
    if error := model.fossil_error:
        rows["fossils"] = f"each wrong with a Beta({error.p:g}, {error.q:g}) chance; at least {error.least_right} right"
    for row in model.hyperparameters:
        scaled = "; that is for its product with the root's age" * bool(row.relative and row.time_power)
        rows[row.name] = _gamma(row.prior) + scaled if isinstance(row.prior, Gamma) else str(row.prior)
    width = max(map(len, rows)) + 2
    return (f"{name:<{max(width, 8)}}{text}" for name, text in rows.items())


def _gamma(prior: Gamma, n_loci: int = 1) -> str:
    low, high = gammaincinv(prior.shape, [0.025, 0.975]) / prior.rate
    text = f"{prior}: mean {prior.mean:.3g}, 95% from {low:.2g} to {high:.2g}"
    if isinstance(prior, LocusPrior) and (n_loci > 1 or prior.iid):
        text += f"; {'conditional iid' if prior.iid else 'gamma-Dirichlet'} over loci ({prior.concentration:g})"
    return text


def _run(analysis: Analysis, cost: Forecast | None) -> Lines:
    chain = analysis.chain
    if not cost:
        yield "Writes out.BV and stops." if analysis.hessian_only else f"Summarises {analysis.mcmcfile} and stops."
        return
    length = f"until the effective sample size is {chain.ess or 0:,}"
    if not chain.ess:
        length = f"{chain.burnin:,} iterations of burn-in each, then {chain.sampfreq * chain.nsample:,} in all"
    seed = "a new seed for each run" if analysis.seed_drawn else f"seed {chain.seed}"
    yield f"{counted(chain.chains, 'chain')} ({chain.sampler}), {length}; {seed}."
    yield from describe_forecast(cost, chain)
    if exact_model(analysis.model):
        yield "Checking the approximation can take as long again."
    elif _is_expanded(analysis):
        yield "If the exact likelihood has to take over:"
        yield next(describe_forecast(forecast(analysis.model, chain), chain))
