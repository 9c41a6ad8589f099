"""Which models can have trajectories, and where they pay."""

from softclock.model.clocks import CorrelatedRates, IndependentRates
from softclock.model.specification import Likelihood, Model
from softclock.model.time_priors import AgeRatios, BirthDeath, EstimatedBirthDeath

FEWEST_TIPS = 30  # a smaller tree is done before they are compiled
MOST_KNOTS = 40  # with more, and data, the ramps are so narrow that substeps cost too much


def suits_trajectories(model: Model) -> bool:
    """Rates must be log-normal, and a conditional prior must have the birth-death kernel and always the same knots."""
    log_normal = isinstance(model.clock, IndependentRates | CorrelatedRates) and model.likelihood != Likelihood.FIXED
    no_rates = not model.clock.relaxed and model.likelihood == Likelihood.NONE
    known = isinstance(model.time_prior, BirthDeath | EstimatedBirthDeath)
    crowded = model.uses_data and len(model.calibrations) > MOST_KNOTS
    ages = not model.time_prior.conditional or (known and not crowded)
    if isinstance(model.time_prior, AgeRatios) and not model.uses_data:  # single ages are then all but independent
        return False
    return (log_normal or no_rates) and ages and not model.fossil_error and model.tree.n_tips >= FEWEST_TIPS


def by_quantiles(model: Model) -> bool:
    """In those the conditional prior is flat. But data would hold nodes together across its knots."""
    return model.time_prior.conditional and not model.uses_data


def always_pay(model: Model) -> bool:
    """Under the prior on ratios, which is on the trajectories' own coordinates."""
    return isinstance(model.time_prior, AgeRatios)


def shortest_step(model: Model) -> float:
    """That pays. Under the conditional prior each costs its substeps too."""
    return 0.045 if model.time_prior.conditional and model.uses_data else 0.015
