"""One trajectory by the leapfrog method, and its Metropolis step.

The conditional prior's force is sharp but cheap, so it gets several substeps in each step of the rest.
"""

import math

import numpy as np

from softclock.arrays import Record, Records
from softclock.jit import bare_kernel, inline_kernel, merged_kernel
from softclock.sampling.hamiltonian.gradient import find_gradient, find_slots_gradient, read_point, write_point
from softclock.sampling.hamiltonian.knots import ramps_error
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.hamiltonian.velocity import draw_velocity, kick
from softclock.sampling.moves.metropolis import accepts, adapt
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.vectors import add_multiple, copy_range, dot

ACCEPTANCE, LARGEST_STEP = 0.72, 0.8
RAMP_ACCEPTANCE, WIDEST_RAMP = 0.8, 0.2  # were the ramps the only error
MOST_SUBSTEPS = 48


@bare_kernel
def follow_trajectory(state: State, own: Hamiltonian, moves: Records, gain: float, rng: np.random.Generator) -> None:
    """The last two `moves` hold the ramp and the step, each tuned by its own part of the error."""
    ramp, move = moves[moves.size - 2], moves[moves.size - 1]
    copy_range(state.memory, own.backup, 0, own.backup.size)
    draw_velocity(own, rng)
    for index in range(own.noise.size):
        own.noise_momentum[index] = rng.standard_normal()
    log_ratio = _noise_energy(own) - read_point(state, own, rng)
    by_ramps = -ramps_error(state, own, ramp.step) if own.knots.size else 0.0
    log_ratio -= _leapfrog(state, own, move, ramp.step, rng)
    if math.isfinite(log_ratio):
        log_ratio += write_point(state, own, rng) - _noise_energy(own)
    if gain > 0:
        if own.knots.size and math.isfinite(log_ratio):
            by_ramps += ramps_error(state, own, ramp.step)
            adapt(ramp, -abs(by_ramps) / 2, 2 * gain, RAMP_ACCEPTANCE, WIDEST_RAMP)
        adapt(move, log_ratio - by_ramps, 2 * gain, ACCEPTANCE, LARGEST_STEP)
    if not accepts(log_ratio, rng):
        copy_range(own.backup, state.memory, 0, own.backup.size)


@inline_kernel
def _noise_energy(own: Hamiltonian) -> float:
    """The root of the vertices has no noise."""
    return dot(own.noise_momentum[1:], own.noise_momentum[1:]) / 2


@merged_kernel
def _leapfrog(state: State, own: Hamiltonian, move: Record, ramp: float, rng: np.random.Generator) -> float:
    """Returns the rise in the kinetic energy of all but the noise.

    The step and duration are random, against resonance, and so that stiff places see some short steps.
    """
    step, rise = move.step * (0.6 + 0.7 * rng.random()), 0.0
    n_steps = 1 + int(min(own.duration / move.step, own.most_steps) * (0.6 + 0.8 * rng.random()))
    n_substeps = min(1 + int(step * own.speed / ramp), MOST_SUBSTEPS)
    for number in range(n_steps * n_substeps + 1):
        time = step if 0 < number < n_steps * n_substeps else step / 2
        if number:
            add_multiple(own.point, own.velocity, step / n_substeps)
        if own.knots.size:
            if not find_slots_gradient(state, own, ramp):
                return math.inf
            rise += kick(own, time / n_substeps)
        if number % n_substeps == 0:
            _turn_noise(own, step if number else 0.0)
            if not find_gradient(state, own, step):
                return math.inf
            rise += kick(own, time)
            add_multiple(own.noise_momentum, own.noise_gradient, time)
    return rise


@inline_kernel
def _turn_noise(own: Hamiltonian, step: float) -> None:
    """As it would under a standard normal density (Shahbaba et al. 2014), so that its size sets no limit."""
    cosine, sine = math.cos(step), math.sin(step)
    for index in range(own.noise.size):
        noise, momentum = own.noise[index], own.noise_momentum[index]
        own.noise[index], own.noise_momentum[index] = cosine * noise + sine * momentum, cosine * momentum - sine * noise
