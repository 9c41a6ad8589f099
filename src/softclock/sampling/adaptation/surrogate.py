"""The quadratic surrogate of a locus's exact likelihood, and how the moves are cut into blocks for it."""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Records
from softclock.likelihood.approximation import LOG, SQRT, Quadratic
from softclock.likelihood.exact import curvature
from softclock.likelihood.fit import fit_branches
from softclock.likelihood.incremental import accept, pack, propose, workspace
from softclock.model.loci import Alignment, BranchFit, Locus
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


def surrogate(substitution: Substitution | None, corrected: bool, site: tuple[Locus, Floats | None]) -> Surrogate:
    """Matches the likelihood's first two derivatives at the lengths and parameters given, or else at its maximum.

    A short branch with k changes has k log(b) - n b, which a quadratic in the root of b with a log term gets exactly.
    """
    locus, point = site
    n_branches, sequences = locus.tree.n_branches, isinstance(locus.data, Alignment)
    if point is None:
        lengths, parameters, _ = fit_branches(locus, substitution)
        shortest = 0.3 / locus.data.n_sites if isinstance(locus.data, Alignment) else 0.1 * lengths.mean() + 1e-9
        point = np.concatenate([lengths.clip(shortest, 5 if sequences else None), parameters.clip(0.02, 50)])
    gradient, hessian = curvature(locus, substitution, point[:n_branches], point[n_branches:])
    falls, own_derivatives = _Falls(locus, substitution, point), (gradient * point, hessian.diagonal() * point**2)
    in_logs = _concave(hessian * np.outer(point, point) + np.diag(np.minimum(gradient * point, 0)))
    hessian = (in_logs - np.diag(np.minimum(gradient * point, 0))) / np.outer(point, point)

    is_branch = np.arange(len(point)) < n_branches
    short = is_branch & (point < LONG_BRANCH) & sequences
    changes, offsets = -hessian.diagonal() * point**2, np.zeros(len(point))
    if not corrected:  # a correction would mend the shape, which here has to be right
        changes, confounded = _own_changes(hessian * np.outer(point, point))
        probed = np.array([falls(index, SHORTENED) if wanted else 0.0 for index, wanted in enumerate(short)])
        too_steep = _needed_changes(probed, *own_derivatives, OFFSETS[:-2, None]) < 0
        offsets = np.where(confounded, OFFSETS[-1], OFFSETS[too_steep.sum(axis=0)])
        changes = np.fmin(changes, _needed_changes(probed, *own_derivatives, offsets))
    log_weight = short * changes.clip(0, MOST_LOG_WEIGHT)
    fit = BranchFit(point, gradient, hessian)
    offsets = np.where(is_branch, short * offsets * point, PARAMETER_OFFSET)
    quadratic = Quadratic.expansion(fit, np.where(short, SQRT, LOG), offsets, log_weight)
    _fit_plateaus(quadratic, n_branches, falls)
    np.fill_diagonal(quadratic.curvature, -abs(quadratic.curvature.diagonal()))
    if site[1] is None or not corrected:  # the first is never corrected, and nothing else would stop a runaway
        quadratic.curvature[:] = _concave(quadratic.curvature.astype(float))
    couplings = in_logs[:n_branches, n_branches:].sum(axis=0) / (1 - in_logs[:n_branches, :n_branches].sum())
    return Surrogate(quadratic, couplings)


def _own_changes(hessian: Floats) -> tuple[Floats, Bools]:
    """The changes that no other branch could have had, and which branches are confounded with others.

    Where species share few genes, the data measure sums of lengths. Such a ridge is straight only in the lengths
    themselves, and runs on to where one of them is 0. `hessian` is by relative changes in the lengths.
    """
    information = -_concave(hessian)
    own = 1 / np.linalg.inv(information + LEAST_PRECISION * np.eye(len(hessian))).diagonal() - LEAST_PRECISION
    confounded = own < CONFOUNDED * information.diagonal()
    return np.where(confounded, own / 2, own), confounded


class _Falls:
    """How far the exact lnL falls when one coordinate of `point` is multiplied by a factor."""

    def __init__(self, locus: Locus, substitution: Substitution | None, point: Floats) -> None:
        self._data, self._point, self._n_branches = pack([locus], substitution), point, locus.tree.n_branches
        self._work = workspace(self._data)
        self._top = self._log_likelihood(point)
        accept(self._data, self._work, 0)

    def _log_likelihood(self, point: Floats) -> float:
        return propose(self._data, self._work, 0, point, point[self._n_branches :])

    def __call__(self, index: int, factor: float) -> float:
        moved = self._point.copy()
        moved[index] *= factor
        return self._top - self._log_likelihood(moved)


def _needed_changes(falls: Floats, first: Floats, second: Floats, offsets: Floats) -> Floats:
    """The log weights with which a quadratic in the root of length + offset has the exact `falls` at shortened ones.

    A change that could also have arisen twice elsewhere curves the likelihood, but does not keep its branch from 0.
    All is in units of the length at the centre.
    """
    step = 2 * (1 + offsets) * (np.sqrt((SHORTENED + offsets) / (1 + offsets)) - 1)
    bend = 0.5 / (1 + offsets)
    quadratic = first * step + (second + bend * first) * step**2 / 2
    return (falls + quadratic) / (step - (1 - bend) * step**2 / 2 - math.log(SHORTENED))


def _fit_plateaus(quadratic: Quadratic, n_branches: int, falls: _Falls) -> None:
    """On a plateau, as for a small alpha, derivatives do not see the fall beyond it. There, fit a parabola to that."""
    point = quadratic.centre
    for index in range(n_branches, len(point)):
        rises, chords = [], []
        for sign in (-1, 1):
            for factor in np.exp(sign * PROBES):
                if (fall := falls(index, factor)) > STEEP_FALL:
                    break
            rises.append(np.log((point[index] * factor + PARAMETER_OFFSET) / (point[index] + PARAMETER_OFFSET)))
            chords.append(-fall / rises[-1])
        bend = 2 * (chords[1] - chords[0]) / (rises[1] - rises[0])
        if -np.inf < bend < 2 * quadratic.curvature[index, index]:
            quadratic.curvature[index, index], quadratic.slope[index] = bend, chords[1] - bend * rises[1] / 2


def _concave(hessian: Floats) -> Floats:
    """With every direction that curves upwards turned over, so that the surrogate has no way out."""
    scale = np.sqrt(abs(hessian.diagonal()) + 1e-3)
    values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    return (vectors * -abs(values)) @ vectors.T * np.outer(scale, scale)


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
