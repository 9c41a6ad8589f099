"""The likelihood of a locus in plain numpy: Felsenstein's (1981) pruning, for any number of states.

This is the version to read. It is vectorised over patterns, rate classes and any leading batch axes of the lengths
and parameters. The compiled likelihood is tested against it.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.model.discrete_gamma import class_rates
from softclock.model.loci import Alignment, LocusTree
from softclock.model.substitution import Process, Substitution, state_counts

_BLOCK = 2**23  # numbers held at once, at most about


def node_lengths(locus_tree: LocusTree, lengths: Floats) -> Floats:
    """The length above each node. The root's place on its branch does not matter, so it goes in the middle."""
    tree = locus_tree.tree
    share = np.where(tree.parent == tree.root, 0.5, 1.0)
    share[tree.root] = 0
    return lengths[..., locus_tree.branch] * share


def pattern_log_likelihoods(
    locus_tree: LocusTree, alignment: Alignment, substitution: Substitution, lengths: Floats, parameters: Floats
) -> Floats:
    """The log probability of each pattern, along the last axis."""
    process = Process.of(substitution, state_counts(alignment))
    rates = class_rates(substitution.n_classes, parameters)
    distances = rates[..., None] * node_lengths(locus_tree, lengths)[..., None, :]
    matrices = process.transition_matrices(parameters[..., None, :], distances)  # ..., class, node, from, to

    def prune(patterns: np.ndarray) -> Floats:
        tree = locus_tree.tree
        partials: dict[int, Floats] = {}  # ..., class, state, pattern
        log_scale = np.zeros(())
        for node in reversed(tree.internal):
            partial = np.ones(())
            for child in tree.children[node]:
                below = alignment.alphabet.compatible[patterns[child]].T if child < tree.n_tips else partials.pop(child)
                partial = partial * (matrices[..., child, :, :] @ below)
            # A product over many tips would underflow, so take out its size at every node.
            scale = np.maximum(partial.max(axis=-2), np.finfo(float).tiny)
            partials[node] = partial / scale[..., None, :]
            log_scale = log_scale + np.log(scale)
        with np.errstate(divide="ignore"):
            by_class = np.log(process.frequencies @ partials[tree.root]) + log_scale
        return np.logaddexp.reduce(by_class, axis=-2) - np.log(substitution.n_classes)

    width = max(256, _BLOCK // (distances.size * alignment.alphabet.n_states))
    starts = range(0, len(alignment.weights), width)
    return np.concatenate([prune(alignment.patterns[:, start : start + width]) for start in starts], axis=-1)
