"""The quadratic surrogate of a locus's exact likelihood, and how the moves are cut into blocks for it."""

import math
from dataclasses import replace
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Records
from softclock.likelihood.approximation import LOG, SQRT, Quadratic
from softclock.likelihood.curvature import Curvature
from softclock.likelihood.fit import Estimate
from softclock.likelihood.hessian import gradient_and_hessian, reach_for
from softclock.likelihood.surface import SequenceSurface, surface_of
from softclock.model.loci import Alignment, Locus
from softclock.model.substitution import Substitution
from softclock.sampling.moves.correction import BLOCK
from softclock.sampling.moves.kinds import SCALE

LONG_BRANCH = 0.25  # beyond this, saturation makes the likelihood nearer a Gaussian in the log than in the root
MOST_LOG_WEIGHT = 10.0  # the likelihood of more changes than this is near enough a Gaussian in the root
LEAST_PRECISION = 0.3  # of a log length: even without data, a branch cannot stand in for another without limit
CONFOUNDED = 0.5  # a branch keeps less than this share of its information once the other lengths are free
SHORTENED = 0.1  # about as far down as the posterior takes a branch with one change
OFFSETS = np.array([0, 0.03, 0.1, 0.3, 1, 30])  # under a root, in lengths; with the last it is all but straight
PARAMETER_OFFSET = 0.1  # the likelihood levels off as alpha nears 0
PROBES, STEEP_FALL = 0.02 * 1.5 ** np.arange(14), 2.0  # steps in a log parameter, taken until lnL falls by this much
BLOCK_VARIANCE = 1.2  # the variance of a block's log ratio, for an acceptance of 58%


class Surrogate(NamedTuple):
    quadratic: Quadratic
    couplings: Floats  # how far all log lengths go with each log parameter


def surrogate(substitution: Substitution | None, corrected: bool, site: tuple[Locus, Floats | Estimate]) -> Surrogate:
    """Matches the likelihood's first two derivatives at the lengths and parameters given, or near its maximum.

    A short branch with k changes has k log(b) - n b, which a quadratic in the root of b with a log term gets exactly.
    """
    locus, place = site
    point = _near_maximum(locus, place) if isinstance(place, Estimate) else place
    surface, n_branches, reach = surface_of(locus, substitution), locus.tree.n_branches, reach_for(locus)
    gradient, hessian = gradient_and_hessian(surface, point, reach)
    own_derivatives, bends = (gradient * point, hessian.diagonal() * point**2), np.minimum(gradient * point, 0)
    relative = hessian.scaled(point)  # by relative changes; with the bends, by the logs
    relative.add_to_diagonal(bends)
    relative, is_branch = relative.turned_over(), np.arange(len(point)) < n_branches
    with_all_lengths = relative.times(is_branch.astype(float))
    couplings = with_all_lengths[n_branches:] / (1 - with_all_lengths[:n_branches].sum())
    relative.add_to_diagonal(-bends)

    short = is_branch & (point < LONG_BRANCH) & isinstance(surface, SequenceSurface)
    changes, offsets = -relative.diagonal(), np.zeros(len(point))
    # A correction would mend the shape. But a sparse one is always made concave, which spoils the rougher shape.
    careful = not corrected or reach < math.inf
    if careful and isinstance(surface, SequenceSurface):
        changes, confounded = _own_changes(relative)
        lengths, parameters = np.split(point, [n_branches])
        probed = np.where(short, np.append(surface.falls(lengths, parameters, SHORTENED * lengths), parameters), 0)
        too_steep = _needed_changes(probed, *own_derivatives, OFFSETS[:-2, None]) < 0
        offsets = np.where(confounded, OFFSETS[-1], OFFSETS[too_steep.sum(axis=0)])
        changes = np.fmin(changes, _needed_changes(probed, *own_derivatives, offsets))
    log_weight = short * changes.clip(0, MOST_LOG_WEIGHT)
    offsets, transform = np.where(is_branch, short * offsets * point, PARAMETER_OFFSET), np.where(short, SQRT, LOG)
    quadratic = Quadratic.expansion(point, gradient, relative.scaled(1 / point), transform, offsets, log_weight)
    diagonal = quadratic.curvature.diagonal()
    if isinstance(surface, SequenceSurface):
        _fit_plateaus(surface, point, quadratic.slope, diagonal)
    quadratic.curvature.add_to_diagonal(-abs(diagonal) - quadratic.curvature.diagonal())
    if careful or isinstance(place, Estimate):  # the first is never corrected, and nothing else would stop a runaway
        quadratic = replace(quadratic, curvature=quadratic.curvature.concave())
    return Surrogate(quadratic, couplings)


def _near_maximum(locus: Locus, estimate: Estimate) -> Floats:
    if isinstance(locus.data, Alignment):
        lengths = estimate.lengths.clip(0.3 / locus.data.n_sites, 5)
    else:
        lengths = estimate.lengths.clip(0.1 * estimate.lengths.mean() + 1e-9)
    return np.concatenate([lengths, estimate.parameters.clip(0.02, 50)])


def _own_changes(hessian: Curvature) -> tuple[Floats, Bools]:
    """The changes that no other branch could have had, and which branches are confounded with others.

    Where species share few genes, the data measure sums of lengths. Such a ridge is straight only in the lengths
    themselves, and runs on to where one of them is 0. `hessian` is by relative changes in the lengths.
    """
    hessian = hessian.turned_over()
    own = 1 / hessian.variances(LEAST_PRECISION) - LEAST_PRECISION
    confounded = own < -CONFOUNDED * hessian.diagonal()
    return np.where(confounded, own / 2, own), confounded


def _needed_changes(falls: Floats, first: Floats, second: Floats, offsets: Floats) -> Floats:
    """The log weights with which a quadratic in the root of length + offset has the exact `falls` at shortened ones.

    A change that could also have arisen twice elsewhere curves the likelihood, but does not keep its branch from 0.
    All is in units of the length at the centre.
    """
    step = 2 * (1 + offsets) * (np.sqrt((SHORTENED + offsets) / (1 + offsets)) - 1)
    bend = 0.5 / (1 + offsets)
    quadratic = first * step + (second + bend * first) * step**2 / 2
    return (falls + quadratic) / (step - (1 - bend) * step**2 / 2 - math.log(SHORTENED))


def _fit_plateaus(surface: SequenceSurface, point: Floats, slope: Floats, diagonal: Floats) -> None:
    """On a plateau, as for a small alpha, derivatives do not see the fall beyond it. There, fit a parabola to that."""
    n_branches = len(point) - surface.n_parameters
    top = surface.value(point[:n_branches], point[n_branches:])
    for index in range(n_branches, len(point)):
        rises, chords = [], []
        for sign in (-1, 1):
            for factor in np.exp(sign * PROBES):
                moved = point * np.where(np.arange(len(point)) == index, factor, 1)
                if (fall := top - surface.value(moved[:n_branches], moved[n_branches:])) > STEEP_FALL:
                    break
            rises.append(np.log((point[index] * factor + PARAMETER_OFFSET) / (point[index] + PARAMETER_OFFSET)))
            chords.append(-fall / rises[-1])
        bend = 2 * (chords[1] - chords[0]) / (rises[1] - rises[0])
        if -np.inf < bend < 2 * diagonal[index]:
            diagonal[index], slope[index] = bend, chords[1] - bend * rises[1] / 2


def first_variances(moves: Records) -> Floats:
    """A guess at the variance that each move adds to its block's log ratio."""
    return np.where(moves["kind"] >= SCALE, 0.05, 0.02)


def cut_blocks(moves: Records, variances: Floats) -> Records:
    """Runs of moves on the same loci: a wider block would be refused more often, and save no evaluation."""
    n_loci = moves["end_locus"].max()
    ends = np.where(moves["end_locus"] == 0, n_loci, moves["end_locus"])
    cuts, load = [0], 0.0
    new_loci = (np.diff(moves["first_locus"], prepend=0) != 0) | (np.diff(ends, prepend=ends[0]) != 0)
    for index, (variance, forced) in enumerate(zip(variances.tolist(), new_loci, strict=True)):
        if forced or (load > 0 and load + variance > BLOCK_VARIANCE):
            cuts.append(index)
            load = 0.0
        load += variance
    blocks = np.zeros(len(cuts), BLOCK)
    blocks["start"], blocks["stop"] = np.array(list(pairwise([*cuts, len(moves)]))).T
    blocks["first_locus"], blocks["end_locus"] = moves["first_locus"][cuts], ends[cuts]
    return blocks


def revise_variances(variances: Floats, blocks: Records) -> Floats:
    """Scale each block's moves halfway to what its acceptance shows."""
    expected = np.add.reduceat(variances, blocks["start"])
    shares = (blocks["accepted"] + 0.5) / (blocks["tried"] + 1)
    shown = np.array([4 * NormalDist().inv_cdf(share / 2) ** 2 for share in shares])
    factors = np.sqrt(shown / expected.clip(1e-9)).clip(0.4, 4)
    return (variances * np.repeat(factors, blocks["stop"] - blocks["start"])).clip(1e-4, BLOCK_VARIANCE)
