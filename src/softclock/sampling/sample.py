"""Draws from a model, with no files and no screen."""

from dataclasses import replace

from softclock.model.specification import Clock, Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling.chains import Chains
from softclock.sampling.draws import Draws
from softclock.sampling.settings import ChainSettings


def finished_chains(model: Model, settings: ChainSettings, executor: Executor | None = None) -> Chains:
    """Without an executor the chains take turns on this thread, as suits a task that is itself one of many."""
    chains = Chains(model, settings, executor or Executor(1))
    while not chains.finished:
        chains.advance()
    return chains


def sample(model: Model, settings: ChainSettings, executor: Executor | None = None) -> Draws:
    return finished_chains(model, settings, executor).draws


def sample_age_prior(model: Model, seed: int, executor: Executor | None = None, ess: int | None = None) -> Draws:
    """The effective prior of the ages. It does not depend on the rates, so they are left out.

    Without `ess` the effort is fixed at a few seconds. That is ample but for the conditional prior on a large tree,
    which can mix far more slowly than any posterior.
    """
    bare = replace(model, likelihood=Likelihood.NONE, clock=Clock.STRICT, sigma2_prior=None, loci=model.loci[:1])
    thinning = max(min(2 + model.tree.n_tips // 40, 1000 // model.tree.n_tips), 1)
    draws = sample(bare, ChainSettings(seed, burnin=400, sampfreq=thinning, nsample=4000, ess=ess), executor)
    return replace(draws, columns=draws.columns[: draws.ages.shape[2]], values=draws.ages)
