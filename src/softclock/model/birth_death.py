"""The birth-death kernel behind the prior on node ages (Yang & Rannala 2006; Stadler & Yang 2013).

With and without serial sampling it has the form h(t) = exp(growth t) / (1 + crowding u(t))^2, where
u(t) = (exp(growth t) - 1) / growth. Everything is in logs, so that any time unit works.
"""

import math

from softclock.arrays import Floats
from softclock.jit import inline_kernel, kernel
from softclock.model.specification import BirthDeath

_LARGEST_EXPONENT = 600


def kernel_shape(process: BirthDeath, serial: bool) -> tuple[float, float]:
    """Growth and crowding."""
    birth, psi = process.birth, process.serial_sampling
    if not (serial and psi > 0):
        return birth - process.death, birth * process.sampling
    net = birth - process.death - psi
    growth = math.sqrt(net * net + 4 * birth * psi)
    return growth, (growth - net) / 2 + birth * process.sampling


def kernel_median(process: BirthDeath, serial: bool, root_age: float) -> float:
    """Of an age below the root. Its mass up to t is 1 / (crowding + 1 / u(t))."""
    growth, crowding = kernel_shape(process, serial)
    if not growth:
        return 1 / (crowding + 2 / root_age)
    if growth * root_age > _LARGEST_EXPONENT and not crowding:
        return root_age - math.log(2) / growth
    u_at_root = math.expm1(min(growth * root_age, _LARGEST_EXPONENT)) / growth
    return math.log1p(growth / (crowding + 2 / u_at_root)) / growth


@inline_kernel
def _saturating(rate: float, time: float) -> float:
    return time if rate == 0 else -math.expm1(-rate * time) / rate


@inline_kernel
def log_kernel(growth: float, crowding: float, age: float) -> float:
    if crowding == 0:
        return growth * age
    floor = math.exp(-growth * age) if growth > 0 else 1.0
    return -abs(growth) * age - 2 * math.log(floor + crowding * _saturating(abs(growth), age))


@inline_kernel
def log_kernel_mass(growth: float, width: float, log_kernel_below: float, log_kernel_above: float) -> float:
    """The integral of the kernel between two ages, from its values there; no nearly equal numbers are subtracted."""
    return (abs(growth) * width + log_kernel_below + log_kernel_above) / 2 + math.log(_saturating(abs(growth), width))


@kernel
def kernel_quantiles(growth: float, crowding: float, starts: Floats, ages: Floats, root_age: float) -> Floats:
    """The share of the kernel's mass between each start and the root that lies below each age."""
    shares, at_root = ages.copy(), log_kernel(growth, crowding, root_age)
    for index in range(ages.size):
        start, age = starts[index], ages[index]
        at_start = log_kernel(growth, crowding, start)
        below = log_kernel_mass(growth, age - start, at_start, log_kernel(growth, crowding, age))
        shares[index] = math.exp(below - log_kernel_mass(growth, root_age - start, at_start, at_root))
    return shares


@kernel
def log_kernel_masses(growth: float, crowding: float, ages: Floats) -> Floats:
    """From the present to each age."""
    masses = ages.copy()
    for index in range(ages.size):
        masses[index] = log_kernel_mass(growth, ages[index], 0.0, log_kernel(growth, crowding, ages[index]))
    return masses
