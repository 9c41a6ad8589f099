"""The gradients of the priors on ages and single numbers, by finite differences of the densities themselves."""

import math

from softclock.jit import inline_kernel, inner_kernel
from softclock.model.calibrations import calibration_log_density
from softclock.model.time_priors import log_kernel, log_normaliser
from softclock.model.time_priors.ratios import EXPONENT, ODDS, SCALE, standard_score
from softclock.sampling.hamiltonian.knots import measure_slots
from softclock.sampling.hamiltonian.quantiles import SMALL_STEP
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.hyperparameters import hyperparameter_log_prior
from softclock.sampling.posterior.rates import over_loci_log_prior
from softclock.sampling.posterior.state import State

N_CELLS = 64  # between which the log kernel counts as linear; they are even in the square root of the age
WEIGHT, VALUE = 0, 1  # the rows of the grid
GROWN = 1 + SMALL_STEP
LEAST_REACH = 1e-8  # of an age; calibrations can be very narrow


@inline_kernel
def add_calibrations(state: State, own: Hamiltonian, step: float) -> None:
    """Averaged over about one step's travel. A force that jumps at a soft bound would need far shorter steps."""
    for index in range(state.scalars[0].root, state.nodes.size):
        node = state.nodes[index]
        if node.calibration >= 0:
            interval, row = own.intervals[own.nodes[index].age_interval], state.calibrations[node.calibration]
            room = min(node.age - interval.floor, interval.ceiling - node.age) / 2
            reach = min(max(step * interval.spread, LEAST_REACH * node.age), room)
            rise = calibration_log_density(row, node.age + reach) - calibration_log_density(row, node.age - reach)
            own.nodes[index].d_age += rise / (2 * reach)


@inline_kernel
def add_hyperparameters(state: State, own: Hamiltonian) -> None:
    root = state.scalars[0].root
    age, first = state.nodes[root].age, own.numbers.size - state.hyperparameters.size
    for index, parameter in enumerate(state.hyperparameters):
        here = hyperparameter_log_prior(parameter, age)
        own.nodes[root].d_age += (hyperparameter_log_prior(parameter, age * GROWN) - here) / (age * SMALL_STEP)
        parameter.log_value += SMALL_STEP
        own.gradient[first + index] += (hyperparameter_log_prior(parameter, age) - here) / SMALL_STEP


@inline_kernel
def add_priors_over_loci(state: State, own: Hamiltonian) -> None:
    root, n_loci = state.scalars[0].root, state.loci.size
    age = state.nodes[root].age
    for row, prior in enumerate(state.over_loci):
        first, total, total_log = row * own.first_sigma2, 0.0, 0.0
        for index in range(first, first + n_loci):
            total, total_log = total + own.exponentials[index], total_log + own.logs[index]
        here = over_loci_log_prior(prior, n_loci, total, total_log, age)
        by_log_total = over_loci_log_prior(prior, n_loci, total * GROWN, total_log, age) - here
        by_total_log = over_loci_log_prior(prior, n_loci, total, total_log + SMALL_STEP, age) - here
        by_log_age = over_loci_log_prior(prior, n_loci, total, total_log, age * GROWN) - here
        for index in range(first, first + n_loci):
            own.gradient[index] += (by_log_total * own.exponentials[index] / total + by_total_log) / SMALL_STEP
        own.nodes[root].d_age += by_log_age / (age * SMALL_STEP)
        if prior.iid:
            prior.log_bar += SMALL_STEP
            own.gradient[first + n_loci] += (
                over_loci_log_prior(prior, n_loci, total, total_log, age) - here
            ) / SMALL_STEP


@inline_kernel
def add_ratio_prior(state: State, own: Hamiltonian) -> None:
    """This one is exact, as differences would cost six densities at every node."""
    parameters, first = state.hyperparameters, own.numbers.size - state.hyperparameters.size
    for index in range(state.scalars[0].root + 1, state.nodes.size):
        node, stem = state.nodes[index], own.nodes[index].duration
        height = node.age - node.floor
        score = standard_score(state.time_constants, parameters, index, height, stem)
        d_score = 2 / (1 + math.exp(score)) - 1
        d_log_odds = d_score / parameters[SCALE].value
        own.nodes[index].d_age += (d_log_odds - 1) / height + (d_log_odds + 1) / stem
        own.nodes[node.parent].d_age += 1 / (height + stem) - (d_log_odds + 1) / stem
        own.gradient[first + ODDS] -= d_log_odds
        own.gradient[first + EXPONENT] -= d_log_odds * parameters[EXPONENT].value * state.time_constants[index]
        own.gradient[first + SCALE] -= d_score * score + 1


@inline_kernel
def add_time_prior(state: State, own: Hamiltonian) -> None:
    """But for the knots' part. The ages are binned, so that even a large tree needs few kernels."""
    scalars, grid, root_age = state.scalars[0], own.grid, own.intervals[0].value
    for cell in range(N_CELLS + 1):
        grid[WEIGHT, cell] = 0.0
    for interval in own.intervals[1:]:
        place = N_CELLS**2 * interval.value / root_age
        interval.cell = cell = min(int(math.sqrt(place)), N_CELLS - 1)
        share = (place - cell * cell) / (2 * cell + 1)
        if not interval.is_knot:
            grid[WEIGHT, cell] += 1 - share
            grid[WEIGHT, cell + 1] += share
    normaliser = _log_normaliser(state, own, root_age)
    here = _binned_log_kernels(state, own) + normaliser
    own.intervals[0].d_value += (_log_normaliser(state, own, root_age * GROWN) - normaliser) / (root_age * SMALL_STEP)
    for interval in own.intervals[1:]:
        if not interval.is_knot:
            rise = grid[VALUE, interval.cell + 1] - grid[VALUE, interval.cell]
            interval.d_value += rise * N_CELLS**2 / (root_age * (2 * interval.cell + 1))
    for index in range(scalars.n_time_parameters):
        parameter, place = state.hyperparameters[index], own.numbers.size - state.hyperparameters.size + index
        parameter.value *= GROWN
        own.gradient[place] += (
            _binned_log_kernels(state, own) + _log_normaliser(state, own, root_age) - here
        ) / SMALL_STEP
        parameter.value = own.exponentials[place]


@inner_kernel
def _log_kernel(state: State, age: float) -> float:
    return log_kernel(state.scalars[0].time_prior, state.time_constants, state.hyperparameters, age)


@inner_kernel
def _log_normaliser(state: State, own: Hamiltonian, root_age: float) -> float:
    if own.knots.size:
        return measure_slots(state, own)
    at_root = _log_kernel(state, root_age)
    return log_normaliser(state.scalars[0].time_prior, state.time_constants, state.hyperparameters, root_age, at_root)


@inner_kernel
def _binned_log_kernels(state: State, own: Hamiltonian) -> float:
    total = 0.0
    for cell in range(N_CELLS + 1):
        own.grid[VALUE, cell] = _log_kernel(state, own.intervals[0].value * (cell / N_CELLS) ** 2)
        total += own.grid[WEIGHT, cell] * own.grid[VALUE, cell]
    return total
