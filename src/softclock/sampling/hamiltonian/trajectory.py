"""One trajectory by the leapfrog method, and its Metropolis step."""

import math

import numpy as np

from softclock.arrays import Record
from softclock.jit import inline_kernel, merged_kernel
from softclock.sampling.hamiltonian.gradient import find_gradient, read_point, write_point
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.moves.metropolis import accepts, adapt
from softclock.sampling.posterior.state import State
from softclock.sampling.posterior.vectors import add_multiple, copy_range, dot

TARGET_ACCEPTANCE, LARGEST_STEP = 0.65, 0.8


@merged_kernel
def follow_trajectory(state: State, own: Hamiltonian, move: Record, gain: float, rng: np.random.Generator) -> None:
    """Its step and duration are random, against resonance, and so that stiff places see some short steps."""
    step = move.step * (0.6 + 0.7 * rng.random())
    n_steps = 1 + int(min(own.duration / move.step, own.most_steps) * (0.6 + 0.8 * rng.random()))
    copy_range(state.memory, own.backup, 0, own.backup.size)
    for momentum in (own.momentum, own.noise_momentum):
        for index in range(momentum.size):
            momentum[index] = rng.standard_normal()
    log_ratio = _kinetic_energy(own) - read_point(state, own, rng)
    if _leapfrog(state, own, step, n_steps):
        log_ratio += write_point(state, own, rng) - _kinetic_energy(own)
    else:
        log_ratio = -math.inf
    if gain > 0:
        adapt(move, log_ratio, 2 * gain, TARGET_ACCEPTANCE, LARGEST_STEP)
    if not accepts(log_ratio, rng):
        copy_range(own.backup, state.memory, 0, own.backup.size)


@inline_kernel
def _kinetic_energy(own: Hamiltonian) -> float:
    """The root of the vertices has no noise."""
    return (dot(own.momentum, own.momentum) + dot(own.noise_momentum[1:], own.noise_momentum[1:])) / 2


@merged_kernel
def _leapfrog(state: State, own: Hamiltonian, step: float, n_steps: int) -> bool:
    for number in range(n_steps + 1):
        if number:
            _drift(own, step)
        if not find_gradient(state, own, step):
            return False
        _kick(own, step if 0 < number < n_steps else step / 2)
    return True


@inline_kernel
def _kick(own: Hamiltonian, step: float) -> None:
    for index in range(own.work.size):
        own.work[index] = own.gradient[index] * own.scales[index]
    _stretch(own)
    add_multiple(own.momentum, own.work, step)
    add_multiple(own.noise_momentum, own.noise_gradient, step)


@inline_kernel
def _drift(own: Hamiltonian, step: float) -> None:
    """The noise turns as it would under a standard normal density (Shahbaba et al. 2014), so its size sets no limit."""
    copy_range(own.momentum, own.work, 0, own.work.size)
    _stretch(own)
    for index in range(own.work.size):
        own.point[index] += step * own.scales[index] * own.work[index]
    cosine, sine = math.cos(step), math.sin(step)
    for index in range(own.noise.size):
        noise, momentum = own.noise[index], own.noise_momentum[index]
        own.noise[index], own.noise_momentum[index] = cosine * noise + sine * momentum, cosine * momentum - sine * noise


@inline_kernel
def _stretch(own: Hamiltonian) -> None:
    """The directions are orthonormal."""
    for index in range(own.gains.size):
        add_multiple(own.work, own.directions[index], own.gains[index] * dot(own.directions[index], own.work))
