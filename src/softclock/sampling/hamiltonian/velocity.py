"""The metric, as a linear map from white noise to a velocity: low rank, then diagonal, and then down the tree.

An age's coordinate is its ratio to its parent's, so a step in the parent's would scale the whole clade. Where the data
or a calibration hold that clade, its `link` takes the step back. There are far too many of those for a low rank.
"""

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import bare_kernel, inline_kernel, inner_kernel
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.vectors import add_multiple, copy_range, dot


@inline_kernel
def draw_velocity(own: Hamiltonian, rng: np.random.Generator) -> None:
    for index in range(own.velocity.size):
        own.velocity[index] = rng.standard_normal()
    _to_velocity(own, own.velocity, False)


@inner_kernel
def kick(own: Hamiltonian, time: float) -> float:
    """By the gradient. Returns the rise in kinetic energy."""
    copy_range(own.gradient, own.work, 0, own.work.size)
    pull_back_links(own.links, own.n_loci, own.work)
    _scale(own, own.work)
    _to_velocity(own, own.work, True)
    rise = time * (dot(own.gradient, own.velocity) + dot(own.gradient, own.work) * time / 2)
    add_multiple(own.velocity, own.work, time)
    return rise


@inner_kernel
def _to_velocity(own: Hamiltonian, vector: Floats, twice: bool) -> None:
    """The directions are orthonormal. A force is stretched along them `twice`."""
    for index, stretch in enumerate(own.stretches):
        gain = (stretch * stretch if twice else stretch) - 1
        add_multiple(vector, own.directions[index], gain * dot(own.directions[index], vector))
    _scale(own, vector)
    _follow_links(own.links, own.n_loci, vector)


@inline_kernel
def _scale(own: Hamiltonian, vector: Floats) -> None:
    for index in range(vector.size):
        vector[index] *= own.scales[index]


@inline_kernel
def _follow_links(links: Records, n_loci: int, vector: Floats) -> None:
    """The first link has no coordinate, and stands for the mean log mu."""
    links[0].change = 0.0
    for locus in range(n_loci):
        links[0].change += vector[locus] / n_loci
    for link in links[1:]:
        above = links[link.parent].change
        vector[link.coordinate] += link.slope * above
        link.change = link.by_parent * above + link.by_own * vector[link.coordinate]


@bare_kernel
def pull_back_links(links: Records, n_loci: int, vector: Floats) -> None:
    """The transpose of `_follow_links`."""
    for link in links:
        link.change = 0.0
    for link in links[:0:-1]:
        vector[link.coordinate] += link.by_own * link.change
        links[link.parent].change += link.by_parent * link.change + link.slope * vector[link.coordinate]
    for locus in range(n_loci):
        vector[locus] += links[0].change / n_loci
