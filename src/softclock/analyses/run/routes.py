"""The routes that `usedata = auto` may take to the exact posterior."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from softclock.analyses.run.approximation_check import is_quick
from softclock.config.analysis import AUTO, EXACT, SURROGATE, Analysis
from softclock.machine import usable_memory
from softclock.model.loci import Alignment
from softclock.model.specification import Likelihood
from softclock.sampling.forecast import forecast


def routes(analysis: Analysis, threads: int = 1) -> list[Analysis]:
    """The cheapest first. Each but the last is given up if it fails its check."""
    model = analysis.model
    if analysis.route != AUTO:
        return [analysis]
    expanded, exact = replace(analysis, route=SURROGATE), replace(analysis, route=EXACT)
    # A power posterior is run for its lnL, and reaches far from any centre.
    if is_quick(model) or model.power != 1 or not all(isinstance(locus.data, Alignment) for locus in model.loci):
        return [exact]
    # Not by free memory: a resumed run must find the same routes.
    return [expanded] if forecast(model, analysis.chain, threads).bytes > usable_memory() else [expanded, exact]


def first_release_routes(analysis: Analysis) -> Iterator[Analysis]:
    """Release 0.1.0 took a bare `usedata = 2` without in.BV for MCMCtree's approximation, with a Hessian of its own.

    Its model had a prior on kappa or alpha only where the control file stated one.
    """
    model, substitution = analysis.model, analysis.model.substitution
    if analysis.route == AUTO and substitution and analysis.settings.get("usedata", "").startswith("2"):
        for kappa, alpha in product({substitution.kappa_prior, None}, {substitution.alpha_prior, None}):
            stated = replace(substitution, kappa_prior=kappa, alpha_prior=alpha)
            approximate = replace(model, likelihood=Likelihood.APPROXIMATE, substitution=stated)
            yield replace(analysis, model=approximate, route="")
