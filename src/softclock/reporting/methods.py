"""A methods paragraph that describes the model and the run."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from softclock import __version__
from softclock.config.analysis import SURROGATE, Analysis
from softclock.config.units import has_dates
from softclock.formats.findings import counted, listing
from softclock.likelihood.hessian import MOST_DENSE
from softclock.model.clocks import MixedClock
from softclock.model.loci import Characters
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model, Transform
from softclock.model.substitution import Substitution
from softclock.model.time_priors import EstimatedBirthDeath
from softclock.runs.result import Result

_SUBSTITUTION_SOURCES = {
    "JC69": "Jukes & Cantor 1969",
    "K80": "Kimura 1980",
    "F81": "Felsenstein 1981",
    "F84": "Kishino & Hasegawa 1989",
    "HKY85": "Hasegawa et al. 1985",
    "T92": "Tamura 1992",
    "TN93": "Tamura & Nei 1993",
    "GTR": "Tavaré 1986",
    "LG": "Le & Gascuel 2008",
    "WAG": "Whelan & Goldman 2001",
    "JTT": "Jones et al. 1992",
}
_CALIBRATION_KINDS = {
    "B": ("pair of bounds", "pairs of bounds", ""),
    "L": ("minimum bound", "minimum bounds", " with a truncated Cauchy density (Inoue et al. 2010)"),
    "U": ("maximum bound", "maximum bounds", ""),
    "G": ("gamma density", "gamma densities", ""),
    "SN": ("skew-normal density", "skew-normal densities", ""),
    "ST": ("skew-t density", "skew-t densities", " (Wilkinson et al. 2011)"),
    "S2N": ("mixture of two skew normals", "mixtures of two skew normals", ""),
}
_EXPANSION = (
    "The expansion was quadratic in the transformed branch lengths and substitution parameters, with a term in the log "
    "of each short branch's length. It was centred on their posterior means, as estimated in the burn-in, or on their "
    "maximum-likelihood estimates where those lay within a standard error. It had the exact gradient's mean over the "
    f"posterior, and the exact second derivatives; for a partition of over {MOST_DENSE} branches, those between nearby "
    "branches and a low-rank approximation to the rest."
)
_TRANSFORMS = {
    Transform.NONE: "un",
    Transform.SQRT: "square-root-",
    Transform.LOG: "log-",
    Transform.ARCSIN: "arcsine-",
}


def methods_paragraph(result: Result) -> str:
    """Square brackets mark what only the user knows. `references.cited_in` gives the sources."""
    analysis = result.analysis
    model = analysis.model
    extended = model.hyperparameters or not model.clock.number
    program = f"softclock {__version__}, which {'extends' if extended else 'implements'} the model of MCMCtree"
    if result.imported:
        program = "[the program and version that made the sample], under the model of MCMCtree"
    opening = (
        f"Divergence times on a fixed tree of {model.tree.n_tips:,} tips were estimated with {program} "
        "(Yang & Rannala 2006; Yang 2007)."
    )
    return " ".join([opening, *_likelihood(result), *_times(analysis), *_rates(model), *_sampling(result)])


def _likelihood(result: Result) -> Iterator[str]:
    model = result.analysis.model
    loci = counted(len(model.loci), "partition")
    if model.likelihood == Likelihood.NONE:
        yield "No sequence data were used, so the sample is from the prior."
    elif model.likelihood == Likelihood.FIXED:
        yield f"The branch lengths of {loci} were fixed, as for infinitely long sequences (dos Reis & Yang 2013)."
    elif model.likelihood == Likelihood.APPROXIMATE:
        source = "[the substitution model, and the program, behind the Hessian]"
        if model.substitution and not result.imported and not result.analysis.reads_hessian:
            source = _described(model.substitution)
        yield (
            f"The likelihood of {loci} was approximated from the gradient and Hessian of the "
            f"{_TRANSFORMS[model.transform]}transformed branch lengths (dos Reis & Yang 2011), which were estimated "
            f"under {source}."
        )
    else:
        yield from _exact_likelihood(model, result.analysis.route == SURROGATE)
    if model.power != 1:
        yield f"The likelihood was raised to the power {model.power:g}."


def _exact_likelihood(model: Model, expanded: bool) -> Iterator[str]:
    continuous = sum(isinstance(locus.data, Characters) for locus in model.loci)
    if continuous < len(model.loci):
        substitution, loci = model.substitution, counted(len(model.loci) - continuous, "sequence partition")
        described = _described(substitution) if substitution else "[the substitution model]"
        how = "approximated by an expansion of the exact one" if expanded else "calculated exactly"
        yield f"The likelihood of {loci} was {how} (Felsenstein 1981), under {described}."
        yield from [_EXPANSION] * expanded
        priors = {"kappa": substitution.kappa_prior, "alpha": substitution.alpha_prior} if substitution else {}
        if stated := [f"{prior} on {name}" for name, prior in priors.items() if prior]:
            yield f"The substitution model had the prior{'s' * (len(stated) > 1)} {' and '.join(stated)}."
    if continuous:
        yield (
            f"Continuous characters, in {counted(continuous, 'partition')}, evolved by Brownian motion "
            "(Álvarez-Carretero et al. 2019)."
        )


def _described(substitution: Substitution) -> str:
    name = substitution.name
    if substitution.matrix_name:
        name = PurePath(substitution.matrix_name).stem.upper().replace("JONES", "JTT")
    source = f" ({_SUBSTITUTION_SOURCES[name]})" if name in _SUBSTITUTION_SOURCES else ""
    text = f"the {name}{'+F' * substitution.name.endswith('+F')} model{source}"
    if substitution.n_classes > 1:
        text += f" with {substitution.n_classes} classes of gamma-distributed rates over sites (Yang 1994)"
    return text


def _times(analysis: Analysis) -> Iterator[str]:
    model, scale = analysis.model, analysis.time_scale
    if scale.ma_per_unit:
        yield f"The time unit was {scale.ma_per_unit:g} Myr."
    elif scale.date_unit:
        yield f"The time unit was {scale.date_unit:g} {'day' if scale.days else 'year'}{'s' * (scale.date_unit != 1)}."
    else:
        yield "The time unit was [its length in Myr]."
    kinds = Counter(calibration.kind for calibration in model.calibrations.values())
    parts = [counted(kinds[kind], *words[:2]) + words[2] for kind, words in _CALIBRATION_KINDS.items() if kinds[kind]]
    listed = listing(parts, len(parts), longest=1000)
    yield f"Calibrations were placed on {counted(len(model.calibrations), 'node')}, the root included: {listed}."
    hard = [
        hard_limit == limit
        for calibration in model.calibrations.values()
        if calibration.kind in ("L", "U", "B")
        for limit, hard_limit in zip(calibration.limits, calibration.hard_limits, strict=True)
        if 0 < limit < np.inf
    ]
    if all(hard) or not any(hard):
        yield from [f"All bounds were {'hard' if any(hard) else 'soft'}."] if hard else []
    else:
        yield f"Of the {len(hard)} bounds, {counted(sum(hard), 'was', 'were')} hard and the rest soft."
    if error := model.fossil_error:
        yield f"Each calibration could be wrong, with a probability that had a Beta({error.p:g}, {error.q:g}) prior."
    yield from ["The tips were dated."] * has_dates(scale)
    if braces := model.constraints.braces:
        yield f"Ages were cross-braced within {counted(len(braces), 'group')} of nodes (Shih & Matzke 2013)."
    yield model.time_prior.methods
    if isinstance(model.time_prior, EstimatedBirthDeath) and model.constraints.tip_ages is not None:
        yield (
            "That process has the kernel of one with serial sampling (Stadler & Yang 2013), and each node's density "
            "was normalised between its oldest tip and the root."
        )


def _rates(model: Model) -> Iterator[str]:
    def prior(given: LocusPrior) -> str:
        if len(model.loci) == 1 and not given.iid:
            return f"the prior {given}"
        iid, dirichlet = "conditional i.i.d. prior (Zhu et al. 2015)", "gamma-Dirichlet prior (dos Reis et al. 2014)"
        kind = iid if given.iid else dirichlet
        return f"a {kind} with {given} on the mean and a concentration of {given.concentration:g}"

    yield f"Rates followed {model.clock.methods}."
    if isinstance(model.clock, MixedClock):
        yield from _mixed_clock(model.clock, len(model.loci) > 1)
    yield f"The substitution rate per site and time unit had {prior(model.rate_prior)}."
    if given := model.clock.sigma2_prior:
        scaled = ", multiplied by the root's age," * given.relative
        yield f"The variance parameter σ²{scaled} had {prior(given)}."
    yield "Gamma distributions are given by shape and rate."


def _mixed_clock(clock: MixedClock, several: bool) -> Iterator[str]:
    inherited = (
        "an inherited effect, in Brownian motion from 0 at the root and read at the branch's midpoint "
        "(Rannala & Yang 2007)"
    )
    if several:
        yield (
            f"A branch's log rate in a partition was the log of that partition's mean rate plus three normal terms: "
            f"{inherited}; an effect that was independent among branches; and a residual, independent among branches "
            "and partitions, with a variance σ² for each partition. All partitions shared the two effects."
        )
    else:
        yield (
            f"A branch's log rate was the log of the mean rate plus two normal terms: {inherited}, and a term that "
            "was independent among branches, with variance σ²."
        )
    yield "Each term's mean was minus half its variance, so that its exponential had a mean of 1."
    yield (
        f"The Brownian variance per time unit, multiplied by the root's age, had the prior {clock.inherited_prior}"
        + f", and the independent effect's variance {clock.independent_prior}" * several
        + "."
    )


def _sampling(result: Result) -> Iterator[str]:
    draws = result.draws
    n_chains, n_draws, _ = draws.values.shape
    if result.imported:
        sample = f"{counted(n_chains, 'chain')} of {n_draws:,} draws"
        yield f"The sample, {sample}, was summarised with softclock {__version__}."
    else:
        chains = counted(n_chains, "chain")
        if draws.walkers:
            chains = f"an ensemble of {n_chains} walkers in emcee (Foreman-Mackey et al. 2013)"
        each = " from each" * (n_chains > 1)
        if result.runs > 1:
            yield f"We pooled {chains} from {result.runs} runs, with {n_draws:,} draws{each} after burn-in."
        else:
            thinned = f", one every {draws.thinning:,} iterations" * (draws.thinning > 1)
            yield (
                f"We ran {chains}, discarded {counted(draws.burnin, 'iteration')}{each} as burn-in, and kept "
                f"{n_draws:,} draws{each}{thinned}."
            )
    ess, rhat = np.fmin.reduce(result.summary["ess"]), np.fmax.reduce(result.summary["rhat"])
    if np.isfinite(ess + rhat):
        rates = ", branch rates aside" * (len(result.parameters) < len(draws.columns))
        yield (
            f"The smallest bulk or tail effective sample size was {ess:,.0f} and the largest R-hat {rhat:.3f}{rates} "
            "(Vehtari et al. 2021), as computed with ArviZ (Kumar et al. 2019)."
        )
    if result.approximation and result.approximation.moved:
        yield "[The approximate likelihood has moved these ages; do not publish them.]"
    elif result.approximation and result.analysis.route == SURROGATE:
        yield result.approximation.text
    elif result.approximation:
        yield "The approximation was checked against the exact likelihood."
    if not result.converged:
        yield "[This run has not converged; do not publish it.]"
    yield f"Ages are {result.distribution.lower()} means with 95% equal-tail credibility intervals."
