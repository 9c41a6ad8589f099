"""Between a chain's state and a trajectory's coordinates, and the log density's gradient by those."""

import math

import numpy as np

from softclock.jit import inline_kernel, inner_kernel
from softclock.likelihood.approximation import ARCSIN, LOG, SQRT, transformed
from softclock.sampling.hamiltonian.intervals import place_intervals, pull_back_intervals, read_intervals
from softclock.sampling.hamiltonian.knots import add_slots, count_on_ramps
from softclock.sampling.hamiltonian.priors import (
    add_calibrations,
    add_hyperparameters,
    add_priors_over_loci,
    add_ratio_prior,
    add_time_prior,
)
from softclock.sampling.hamiltonian.quantiles import (
    draw_quantiles,
    place_by_quantiles,
    pull_back_quantiles,
    quantiles_log_factor,
)
from softclock.sampling.hamiltonian.rates import (
    ROUGHLY,
    pass_up,
    place_informed,
    pull_back_rates,
    read_rates,
    write_rates,
)
from softclock.sampling.hamiltonian.state import Hamiltonian, pieces_of
from softclock.sampling.hamiltonian.sums import add_to_log_length
from softclock.sampling.posterior.quadratic import multiply_curvature
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.update import evaluate


@inline_kernel
def read_point(state: State, own: Hamiltonian, rng: np.random.Generator) -> float:
    """Returns the log density there."""
    for index, address in enumerate(own.numbers):
        log_value, power = state.memory[address], own.powers[index]
        own.logs[index], own.point[index] = log_value, math.exp(power * log_value) if power else log_value
    if own.by_quantiles:
        draw_quantiles(state, own, rng)
    else:
        for interval in own.intervals:
            interval.value = state.nodes[interval.node].age
    return _log_density(state, own) + read_rates(state, own, rng)


@inline_kernel
def write_point(state: State, own: Hamiltonian, rng: np.random.Generator) -> float:
    """The reverse, which draws nothing. The log density is not finite where the ages are impossible."""
    if not _place(state, own):
        return -math.inf
    log_factor = write_rates(state, own, rng)
    if not (math.isfinite(log_factor) and math.isfinite(evaluate(state))):
        return -math.inf
    return _log_density(state, own) + log_factor


@inline_kernel
def _log_density(state: State, own: Hamiltonian) -> float:
    scalars = state.scalars[0]
    total = scalars.log_prior + read_intervals(own) + (quantiles_log_factor(state, own) if own.by_quantiles else 0.0)
    for locus in state.loci:
        total += scalars.power * locus.quadratic
    for index, power in enumerate(own.powers):
        total -= power * own.logs[index]
    return total


@inline_kernel
def _place_numbers(state: State, own: Hamiltonian) -> None:
    """One with a power is reflected at 0."""
    for index, address in enumerate(own.numbers):
        coordinate, power = own.point[index], own.powers[index]
        state.memory[address] = own.logs[index] = math.log(abs(coordinate)) / power if power else coordinate
    for parameter in state.hyperparameters:
        parameter.value = math.exp(parameter.log_value)


@inner_kernel
def _place(state: State, own: Hamiltonian) -> bool:
    """The numbers and the ages, in the state."""
    _place_numbers(state, own)
    if not place_intervals(own):
        return False
    if own.by_quantiles:
        place_by_quantiles(state, own)
    else:
        for index in range(state.scalars[0].root, state.nodes.size):
            state.nodes[index].age = own.intervals[own.nodes[index].interval].value
    return True


@inner_kernel
def find_gradient(state: State, own: Hamiltonian, step: float) -> bool:
    """False where there is none. The state serves as room, and is left unscored."""
    if not _place(state, own):
        return False
    for index in range(own.gradient.size):
        own.gradient[index] = 0.0
    for node in own.nodes:
        node.d_age = node.d_log_duration = 0.0
    pass_up(state, own, own.n_informed)
    if own.branches.size:
        place_informed(own, ROUGHLY)
        _add_likelihood(state, own)
        pull_back_rates(own)
        _pull_back_durations(state, own)
    add_calibrations(state, own, step)
    add_priors_over_loci(state, own)
    add_hyperparameters(state, own)
    if own.by_quantiles:
        pull_back_quantiles(state, own)
    else:
        if state.scalars[0].of_ratios:
            add_ratio_prior(state, own)
        else:
            add_time_prior(state, own)
        for node in own.nodes[state.scalars[0].root :]:
            own.intervals[node.interval].d_value += node.d_age
    pull_back_intervals(own, 1.0)
    for index, power in enumerate(own.powers):
        if power:
            own.gradient[index] = (own.gradient[index] / power - 1) / own.point[index]
    total = 0.0
    for slope in own.gradient:
        total += slope
    return math.isfinite(total)


@inner_kernel
def find_slots_gradient(state: State, own: Hamiltonian, ramp: float) -> bool:
    """The part that `find_gradient` leaves out where there are knots. That needs its counts."""
    _place_numbers(state, own)
    if not place_intervals(own):
        return False
    count_on_ramps(state, own, ramp)
    add_slots(own, ramp)
    for index in range(own.numbers.size):
        own.gradient[index] = 0.0
    pull_back_intervals(own, 0.0)
    return True


@inline_kernel
def _add_likelihood(state: State, own: Hamiltonian) -> None:
    for index, locus in enumerate(state.loci):
        for row in range(locus.first_branch, locus.first_parameter):
            coordinate, branch = state.coordinates[row], own.branches[row]
            value = transformed(branch.length, coordinate.transform, coordinate.constant)
            branch.slope = _transform_slope(branch.length, value, coordinate.transform, coordinate.constant)
            own.z[row] = value - coordinate.centre
        for row in range(locus.first_parameter, locus.end):
            own.z[row] = state.coordinates[row].z
        multiply_curvature(state, index, own.z, own.product)
        for row in range(locus.first_branch, locus.first_parameter):
            branch = own.branches[row]
            slope = (state.slope[row] + own.product[row]) * branch.slope
            slope += state.coordinates[row].log_weight / branch.length
            for piece in pieces_of(own, branch):
                add_to_log_length(own, branch, piece, state.scalars[0].power * slope * piece.length)


@inline_kernel
def _transform_slope(length: float, value: float, transform: int, constant: float) -> float:
    if transform == ARCSIN:
        share = -constant * math.expm1(-length / constant)
        return (1 - share / constant) / math.sqrt(share * (1 - share))
    if transform == SQRT:
        return 0.5 / value
    return 1 / (length + constant) if transform == LOG else 1.0


@inline_kernel
def _pull_back_durations(state: State, own: Hamiltonian) -> None:
    for index, node in enumerate(own.nodes):
        parent = state.nodes[index].parent
        if parent >= 0:
            own.nodes[parent].d_age += node.d_log_duration / node.duration
            node.d_age -= node.d_log_duration / node.duration
