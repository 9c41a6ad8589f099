"""Draws from a model, with no files and no screen."""

from dataclasses import replace

from softclock.model.clocks import StrictClock
from softclock.model.loci import Locus, LocusTree
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.time_priors import AgeRatios
from softclock.parallel import Executor
from softclock.sampling.chains import Chains
from softclock.sampling.draws import Draws
from softclock.sampling.hamiltonian.scope import suits_trajectories
from softclock.sampling.settings import ChainSettings


def finished_chains(model: Model, settings: ChainSettings, executor: Executor | None = None) -> Chains:
    """Without an executor the chains take turns on this thread, as suits a task that is itself one of many."""
    chains = Chains(model, settings, executor or Executor(1))
    while not chains.finished:
        chains.advance()
    return chains


def sample(model: Model, settings: ChainSettings, executor: Executor | None = None) -> Draws:
    return finished_chains(model, settings, executor).draws


def prior_of_ages(model: Model) -> Model:
    """Without the data and the rates, on which the prior of the ages does not depend."""
    locus, flat = Locus(LocusTree.of(model.tree)), LocusPrior(1, 1)
    return replace(
        model, loci=(locus,), rate_prior=flat, clock=StrictClock(), likelihood=Likelihood.NONE, substitution=None
    )


def sample_age_prior(
    model: Model, seed: int, executor: Executor | None = None, ess: int | None = None, effort: int = 1
) -> Draws:
    """The effective prior of the ages. Without `ess`, the usual `effort` is a few seconds."""
    prior = prior_of_ages(model)
    quick = suits_trajectories(prior) or isinstance(model.time_prior, AgeRatios)
    thinning = effort * (1 if quick else 2 + min(model.tree.n_tips // 40, 1000 // model.tree.n_tips))
    draws = sample(prior, ChainSettings(seed, burnin=400, sampfreq=thinning, nsample=4000, ess=ess), executor)
    return replace(draws, columns=draws.columns[: draws.ages.shape[2]], values=draws.ages)
