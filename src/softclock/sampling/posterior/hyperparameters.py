"""The single numbers that the prior on ages and the clock sample, in that order, and their own priors."""

import math

from softclock.arrays import Record
from softclock.jit import inline_kernel
from softclock.model.priors import beta_log_density, gamma_log_density
from softclock.sampling.posterior.ages import rescore_ages
from softclock.sampling.posterior.state import State

LEAST_LOG = math.log(1e-12)  # in units of the root's age. Below such a variance, rates differ by their rounding


@inline_kernel
def scale_hyperparameter(state: State, index: int, step: float) -> None:
    """For a variance of the clock, the move must also touch every node."""
    parameter = state.hyperparameters[index]
    parameter.log_value += step
    parameter.value = math.exp(parameter.log_value)
    if index < state.scalars[0].n_time_parameters:
        rescore_ages(state)


@inline_kernel
def update_hyperparameters(state: State) -> float:
    scalars, change = state.scalars[0], 0.0
    root = state.nodes[scalars.root]
    for each in state.hyperparameters:
        if scalars.rescoring or root.age != root.old_age or each.log_value != each.old_log_value:
            each.term = hyperparameter_log_prior(each, root.age)
            change += each.term - each.old_term
    return change


@inline_kernel
def relative_log(parameter: Record, root_age: float) -> float:
    """Of the number that its gamma prior is on."""
    return parameter.log_value - parameter.relative * parameter.time_power * math.log(root_age)


@inline_kernel
def hyperparameter_log_prior(parameter: Record, root_age: float) -> float:
    if parameter.is_share:
        return beta_log_density(parameter.first, parameter.second, parameter.log_value)
    log_value = relative_log(parameter, root_age)
    if parameter.relative and log_value < LEAST_LOG:
        return -math.inf
    return gamma_log_density(parameter.first, parameter.second, log_value)
