"""The quadratic surrogate of a locus's exact likelihood, and how the moves are cut into blocks for it."""

from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from softclock.arrays import Bools, Floats, Records
from softclock.likelihood.approximation import LOG, NONE, SQRT, Quadratic
from softclock.likelihood.exact import curvature
from softclock.likelihood.fit import fit_branches
from softclock.likelihood.incremental import pack, propose, workspace
from softclock.model.loci import Alignment, BranchFit, Locus
from softclock.model.substitution import Substitution
from softclock.sampling.moves.correction import BLOCK
from softclock.sampling.moves.kinds import SCALE

LONG_BRANCH = 0.25  # beyond this, saturation makes the likelihood nearer a Gaussian in the log than in the root
MOST_LOG_WEIGHT = 10.0  # the likelihood of more changes than this is near enough a Gaussian in the root
LEAST_PRECISION = 0.3  # of a log length: even without data, a branch cannot stand in for another without limit
CONFOUNDED = 0.5  # a branch keeps less than this share of its information once the other lengths are free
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
    in_logs = _concave(hessian * np.outer(point, point) + np.diag(np.minimum(gradient * point, 0)))
    hessian = (in_logs - np.diag(np.minimum(gradient * point, 0))) / np.outer(point, point)

    is_branch = np.arange(len(point)) < n_branches
    short = is_branch & (point < LONG_BRANCH) & sequences
    changes, transform = -hessian.diagonal() * point**2, np.where(short, SQRT, LOG)
    if not corrected:  # a correction would mend the shape, which here has to be right
        changes, confounded = _own_changes(hessian * np.outer(point, point))
        transform[short & confounded] = NONE
    log_weight = short * changes.clip(0, MOST_LOG_WEIGHT)
    fit = BranchFit(point, gradient, hessian)
    quadratic = Quadratic.expansion(fit, transform, np.where(is_branch, 0, PARAMETER_OFFSET), log_weight)
    _fit_plateaus(quadratic, locus, substitution)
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


def _fit_plateaus(quadratic: Quadratic, locus: Locus, substitution: Substitution | None) -> None:
    """On a plateau, as for a small alpha, derivatives do not see the fall beyond it. There, fit a parabola to that."""
    n_branches, point = locus.tree.n_branches, quadratic.centre
    data = pack([locus], substitution)
    work = workspace(data)

    def log_likelihood(index: int, factor: float) -> float:
        moved = point.copy()
        moved[index] *= factor
        return propose(data, work, 0, moved, moved[n_branches:])

    for index in range(n_branches, len(point)):
        top, rises, chords = log_likelihood(index, 1), [], []
        for sign in (-1, 1):
            for factor in np.exp(sign * PROBES):
                if (fall := top - log_likelihood(index, factor)) > STEEP_FALL:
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
