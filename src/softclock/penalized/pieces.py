"""Counts for the species tree's branches, from lengths that were measured on each locus's unrooted tree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softclock.arrays import Floats
from softclock.model.loci import LocusTree
from softclock.penalized.fit import search
from softclock.penalized.problem import CLOCK, Problem

MOST_ROUNDS = 200


def with_shared_counts(problem: Problem, trees: Sequence[LocusTree], counts: Sequence[Floats]) -> Problem:
    """A measured branch may span several here: the root's two, or a path past species that the locus lacks.

    Its count is shared among them as their durations are under a clock, which EM finds.
    """
    tree = problem.tree
    durations = np.ones(tree.n_nodes)
    for _ in range(MOST_ROUNDS):
        shared = np.column_stack([_share(locus, own, durations) for locus, own in zip(trees, counts, strict=True)])
        problem = replace(problem, counts=np.maximum(shared, 1 / len(trees)))
        previous, durations = durations, tree.durations(search(problem, CLOCK, starts=1).ages)
        if np.allclose(durations / durations.sum(), previous / previous.sum(), rtol=1e-5, atol=0):
            break
    return problem


def _share(locus: LocusTree, counts: Floats, durations: Floats) -> Floats:
    branch = locus.branch_of_piece
    return np.where(branch < 0, np.nan, counts[branch] * durations / locus.branch_lengths(durations)[branch])
