"""A jump between modes that differ in sigma2.

Where calibrations contradict clock-like data, either the clock holds and a calibration does not, or sigma2 grows until
all of them can hold. Every age is then spread more widely, so no move on a few leads across. This one draws the ages,
mu, sigma2 and the hyperparameters afresh, from a mixture with a Student's t distribution for each mode.
"""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel, inline_kernel
from softclock.sampling.moves.fossils import Fossils, decide, redraw_fossils, release_fossils
from softclock.sampling.moves.metropolis import shift_means
from softclock.sampling.moves.spread import spread_rates
from softclock.sampling.moves.whitening import convert_lineages
from softclock.sampling.posterior.hyperparameters import scale_hyperparameter
from softclock.sampling.posterior.rates import mu_piece, scale_mu, scale_sigma2
from softclock.sampling.posterior.state import State, touch_node
from softclock.sampling.posterior.update import log_posterior_ratio, score_ages, score_locus

FREEDOM = 10
# A point has each locus's log mu, each one's log sigma2, the hyperparameters' logs, and each free age's log height. In
# a mode, each of those is regressed on the first and on an earlier one, its parent. These are the regression's columns.
MEAN, ON_FIRST, ON_PARENT, DEVIATION = range(4)


class Modes(NamedTuple):
    regressions: Floats  # mode x coordinate x column
    parent: Ints  # for each coordinate
    of_node: Ints  # its age's coordinate
    point: Floats  # room for one


@bare_kernel
def jump_between_modes(state: State, modes: Modes, fossils: Fossils | None, rng: np.random.Generator) -> bool:
    point, n_loci, nodes = modes.point, state.loci.size, range(state.nodes.size)
    first_age = 2 * n_loci + state.hyperparameters.size
    _read_point(state, modes)
    log_ratio = _log_density(modes, first_age) + (convert_lineages(state, True, True) if state.lineages.size else 0.0)
    if fossils is not None:
        log_ratio += release_fossils(state, fossils, nodes)
    _draw_point(modes, modes.regressions[int(rng.random() * len(modes.regressions))], rng)
    log_ratio -= _log_density(modes, first_age)
    for index in state.preorder:
        node = touch_node(state, index)
        if index >= state.scalars[0].root:
            node.age = node.floor + math.exp(point[modes.of_node[index]])
    for index in range(state.hyperparameters.size):
        scale_hyperparameter(state, index, point[2 * n_loci + index] - state.hyperparameters[index].log_value)
    if fossils is not None:
        log_ratio += redraw_fossils(state, fossils, nodes, rng)
    if not score_ages(state):
        return decide(state, -math.inf, rng)
    for locus in range(n_loci):
        scale_mu(state, locus, point[locus] - state.pieces[mu_piece(state, locus)].log_rate)
        scale_sigma2(state, locus, point[n_loci + locus] - state.loci[locus].log_sigma2)
    if state.lineages.size:
        log_ratio += convert_lineages(state, True, False)
    for locus in range(n_loci):
        log_ratio += spread_rates(state, locus)
        score_locus(state, locus)
    shift_means(state)
    return decide(state, log_ratio + log_posterior_ratio(state, state.scalars[0].power), rng)


@inline_kernel
def _read_point(state: State, modes: Modes) -> None:
    for locus in range(state.loci.size):
        modes.point[locus] = state.pieces[mu_piece(state, locus)].log_rate
        modes.point[state.loci.size + locus] = state.loci[locus].log_sigma2
    for index in range(state.hyperparameters.size):
        modes.point[2 * state.loci.size + index] = state.hyperparameters[index].log_value
    for index in range(state.scalars[0].root, state.nodes.size):
        modes.point[modes.of_node[index]] = math.log(state.nodes[index].age - state.nodes[index].floor)


@inline_kernel
def _expected(modes: Modes, mode: Floats, index: int) -> float:
    """Given the coordinates before it."""
    if index == 0:
        return mode[0, MEAN]
    first, parent = modes.point[0] - mode[0, MEAN], modes.parent[index]
    of_parent = modes.point[parent] - mode[parent, MEAN] - mode[parent, ON_FIRST] * first
    return mode[index, MEAN] + mode[index, ON_FIRST] * first + mode[index, ON_PARENT] * of_parent


@inline_kernel
def _draw_point(modes: Modes, mode: Floats, rng: np.random.Generator) -> None:
    scale = math.sqrt(FREEDOM / rng.chisquare(FREEDOM))
    for index in range(modes.point.size):
        modes.point[index] = _expected(modes, mode, index) + scale * mode[index, DEVIATION] * rng.standard_normal()


@inline_kernel
def _log_density(modes: Modes, first_age: int) -> float:
    """Of the mixture, by the ages themselves, up to a constant."""
    total = -math.inf
    for mode in modes.regressions:
        squares = log_volume = 0.0
        for index in range(modes.point.size):
            squares += ((modes.point[index] - _expected(modes, mode, index)) / mode[index, DEVIATION]) ** 2
            log_volume += math.log(mode[index, DEVIATION])
        total = np.logaddexp(total, -log_volume - (FREEDOM + modes.point.size) / 2 * math.log1p(squares / FREEDOM))
    for index in range(first_age, modes.point.size):
        total -= modes.point[index]
    return total
