"""Continuous characters under Brownian motion, by independent contrasts (Felsenstein 1973)."""

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.pruning import node_lengths
from softclock.model.loci import Characters, LocusTree

# What one side of the tree says about the characters at a point: their means, and a variance common to all.
Belief = tuple[Floats, Floats]


def contrast_log_likelihood(locus_tree: LocusTree, characters: Characters, lengths: Floats) -> Floats:
    """The lengths may have leading batch axes."""
    tree = locus_tree.tree
    below = _beliefs_from_below(locus_tree, characters, node_lengths(locus_tree, lengths))
    total = np.zeros(lengths.shape[:-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        for node in tree.internal:
            square, variance = _contrast(*(below[child] for child in tree.children[node]))
            total -= (np.log(2 * np.pi * variance) + square / variance).sum(axis=-1) / 2
    return np.where(np.isnan(total), -np.inf, total - len(tree.internal) * characters.log_determinant / 2)[()]


def character_scores(locus_tree: LocusTree, characters: Characters, lengths: Floats) -> Floats:
    """The derivative of each character's log likelihood (columns) by each length (rows)."""
    tree = locus_tree.tree
    spans = node_lengths(locus_tree, lengths)
    below = _beliefs_from_below(locus_tree, characters, spans)
    above: dict[int, Belief] = {}
    scores = np.empty((locus_tree.n_branches, characters.values.shape[1]))
    for node in tree.internal:
        for child, sister in (tree.children[node], tree.children[node][::-1]):
            mean, variance = below[sister] if node == tree.root else _merged(below[sister], above[node])
            above[child] = mean, variance + spans[child]
            # With the root on this branch, its length would enter one contrast only.
            square, variance = _contrast(below[child], (mean, variance))
            scores[locus_tree.branch[child]] = (square / variance - 1) / (2 * variance)
    return scores


def _beliefs_from_below(locus_tree: LocusTree, characters: Characters, spans: Floats) -> dict[int, Belief]:
    """At the top of each node's branch."""
    tree = locus_tree.tree
    below: dict[int, Belief] = {}
    for node in tree.upward:
        if node < tree.n_tips:
            mean, variance = characters.values[node], np.array(characters.population_variance)
        else:
            mean, variance = _merged(*(below[child] for child in tree.children[node]))
        below[node] = mean, variance + spans[..., node, None]
    return below


def _contrast(first: Belief, second: Belief) -> tuple[Floats, Floats]:
    """Its square and its variance."""
    return (first[0] - second[0]) ** 2, first[1] + second[1]


def _merged(first: Belief, second: Belief) -> Belief:
    with np.errstate(invalid="ignore"):
        share = second[1] / (first[1] + second[1])
    return share * first[0] + (1 - share) * second[0], share * first[1]
