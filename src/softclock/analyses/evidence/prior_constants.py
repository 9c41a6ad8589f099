"""The constants that the sampler's log prior leaves out, where they are known."""

import math

from scipy.special import betaln, gammaincc

from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Beta, Gamma, LocusPrior
from softclock.model.specification import Model
from softclock.sampling.posterior.hyperparameters import LEAST_LOG


def log_known_mass(model: Model) -> float:
    """The log of the integral of each parameter's own prior, added up. Those of the rates are 1 already, and what
    the order of the ages takes from their prior is not known."""
    return sum(_log_mass(row) for row in model.parameters.rows.values() if row.prior)


def _log_mass(row: Parameter) -> float:
    prior = row.prior
    if isinstance(prior, Beta):
        return row.size * float(betaln(prior.p, prior.q))
    assert prior
    if isinstance(prior, LocusPrior) and row.role == Role.CLOCK:
        return _log_gamma_mass(prior) + _log_spread_mass(prior, row.size)
    cut_off = row.role == Role.HYPERPARAMETER and row.relative
    kept = gammaincc(prior.shape, prior.rate * math.exp(LEAST_LOG)) if cut_off else 1.0
    return row.size * (_log_gamma_mass(prior) + math.log(kept))


def _log_gamma_mass(prior: Gamma) -> float:
    return math.lgamma(prior.shape) - prior.shape * math.log(prior.rate)


def _log_spread_mass(prior: LocusPrior, n_loci: int) -> float:
    """Of the loci's values about their mean: gamma variables, or shares under a Dirichlet density."""
    each, total = prior.concentration, n_loci * prior.concentration
    if prior.iid:
        return n_loci * _log_gamma_mass(Gamma(each, each))
    return n_loci * math.lgamma(each) - math.lgamma(total) + total * math.log(n_loci)
