"""Moves on the parameters of the prior on ages, and on the variances that loci share."""

import math

from softclock.jit import inline_kernel
from softclock.model.time_priors.birth_death import same_quantile
from softclock.model.time_priors.estimated import kernel_shape
from softclock.model.time_priors.ratios import location, log_odds_slope
from softclock.sampling.posterior.hyperparameters import relative_log, scale_hyperparameter
from softclock.sampling.posterior.knots import find_slot
from softclock.sampling.posterior.state import State


@inline_kernel
def slide_hyperparameter(state: State, index: int, step: float) -> float:
    """In the power of it in which its gamma prior is flat near 0: in the log, a small shape has a long tail to walk.

    Returns the log Jacobian.
    """
    parameter, log_jacobian = state.hyperparameters[index], 0.0
    if not parameter.is_share:
        power, log_value = min(parameter.first, 1.0), relative_log(parameter, state.nodes[state.scalars[0].root].age)
        factor = 1 + step * math.exp(-power * (log_value + math.log(parameter.second)))
        step, log_jacobian = (math.log(factor) / power, -math.log(factor)) if factor > 0 else (0.0, -math.inf)
    scale_hyperparameter(state, index, step)
    return log_jacobian


@inline_kernel
def sharpen_kernel(state: State, step: float) -> float:
    """The kernel peaks near the age log(growth / sampled_birth) / growth, which old nodes fix far better than either.

    Returns the log Jacobian.
    """
    log_ratio = state.hyperparameters[1].log_value - state.hyperparameters[0].log_value
    scale_hyperparameter(state, 0, step)
    scale_hyperparameter(state, 1, step + log_ratio * math.expm1(step))
    return step


@inline_kernel
def keep_quantiles(state: State) -> float:
    """Each age keeps its quantile of the kernel, as many free ages would otherwise fix the rates closely.

    That is between the knots under the conditional prior, and else between its oldest tip and the root. Every node
    must be touched. Returns the log Jacobian.
    """
    scalars, (first, second), log_jacobian = state.scalars[0], state.hyperparameters[:2], 0.0
    before = kernel_shape(state.time_constants, first.old_value, second.old_value)
    after = kernel_shape(state.time_constants, first.value, second.value)
    for node in state.nodes[scalars.root + 1 :]:
        if not node.is_knot:
            low, high = node.floor, state.nodes[scalars.root].age
            if scalars.conditional:
                slot = find_slot(state.knots, scalars.n_knots, node.slot, node.age)
                low, high = state.knots[slot].age, state.knots[slot + 1].age
            node.age, slope = same_quantile(before, after, low, high, node.age)
            log_jacobian += node.leader * math.log(slope)
    return log_jacobian


@inline_kernel
def keep_ratio_quantiles(state: State) -> float:
    """The same under the prior on ratios. The calibrated ages and their ancestors stay."""
    nodes, (odds, exponent, scale), log_jacobian = state.nodes, state.hyperparameters[:3], 0.0
    widening = scale.value / scale.old_value
    for index in range(state.scalars[0].root + 1, nodes.size):
        node = nodes[index]
        if not node.holds_calibration:
            parent, size = nodes[node.parent], state.time_constants[index]
            old_height, old_stem = node.old_age - node.floor, parent.old_age - node.old_age
            residual = math.log(old_height / old_stem) - location(odds.old_log_value, exponent.old_value, size)
            log_odds = location(odds.log_value, exponent.value, size) + widening * residual
            node.age = node.floor + (parent.age - node.floor) / (1 + math.exp(-log_odds))
            slope = log_odds_slope(node.age - node.floor, parent.age - node.age)
            log_jacobian += math.log(widening * log_odds_slope(old_height, old_stem) / slope)
    return log_jacobian
