"""Sequences and continuous characters evolved along a locus's tree.

Lengths are the unrooted branches, in the order of `LocusTree.branch`; parameters follow `parameter_names`.
"""

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats
from softclock.formats.alignments import site_patterns
from softclock.likelihood.pruning import node_lengths
from softclock.model.discrete_gamma import class_rates
from softclock.model.loci import Alignment, Characters, LocusTree
from softclock.model.substitution import Process, Substitution, alphabet_of

_CHUNK = 2**16  # sites at a time, which keeps the working arrays in the processor's cache


def evolve_sites(
    locus_tree: LocusTree,
    substitution: Substitution,
    lengths: Floats,
    parameters: Floats,
    n_sites: int,
    rng: np.random.Generator,
    frequencies: Floats | None = None,
) -> NDArray[np.uint8]:
    """The states of each tip (rows) at each site. `frequencies` replace observed ones; the default is equal."""
    tree = locus_tree.tree
    process, matrices = _transitions(locus_tree, substitution, lengths, parameters, frequencies)
    n_states = len(process.frequencies)
    # A site leaves its state only if its uniform draw is small, so that most sites need no look-up.
    thresholds = np.cumsum(matrices * (1 - np.eye(n_states)), axis=-1)
    likeliest_change = thresholds.max(axis=(1, 2, 3))
    sites = np.empty((tree.n_tips, n_sites), np.uint8)
    for start in range(0, n_sites, _CHUNK):
        width = min(_CHUNK, n_sites - start)
        classes = rng.integers(substitution.n_classes, size=width)
        stack = [(tree.root, rng.choice(n_states, width, p=process.frequencies).astype(np.uint8))]
        while stack:
            node, states = stack.pop()
            if node < tree.n_tips:
                sites[node, start : start + width] = states
            for child in tree.children[node]:
                draws = rng.random(width)
                chosen = np.flatnonzero(draws < likeliest_change[child])
                table = thresholds[child].reshape(-1, n_states)
                rows = classes[chosen] * n_states + states[chosen]
                changing = draws[chosen] < table[:, -1][rows]
                chosen, rows = chosen[changing], rows[changing]
                evolved = states.copy()
                evolved[chosen] = (draws[chosen, None] < table[rows]).argmax(axis=1)
                stack.append((child, evolved))
    return sites


def evolve_alignment(
    locus_tree: LocusTree,
    substitution: Substitution,
    lengths: Floats,
    parameters: Floats,
    n_sites: int,
    rng: np.random.Generator,
    frequencies: Floats | None = None,
) -> Alignment:
    """`evolve_sites` as site patterns. With few species the time does not depend on the number of sites."""
    tree, alphabet = locus_tree.tree, alphabet_of(substitution)
    if alphabet.n_states**tree.n_tips > min(4 * n_sites + 256, 2**20):
        sites = evolve_sites(locus_tree, substitution, lengths, parameters, n_sites, rng, frequencies)
        return site_patterns(sites, alphabet)
    process, matrices = _transitions(locus_tree, substitution, lengths, parameters, frequencies)
    # The probability of every possible pattern of a node's tips: class x state x pattern.
    chances = {tip: np.eye(alphabet.n_states) for tip in range(tree.n_tips)}
    for node in reversed(tree.internal):
        left, right = (matrices[child] @ chances.pop(child) for child in tree.children[node])
        chances[node] = (left[..., None] * right[..., None, :]).reshape(*left.shape[:2], -1)
    by_pattern = process.frequencies @ chances[tree.root].sum(axis=0)
    counts = rng.multinomial(n_sites, by_pattern / by_pattern.sum())
    seen = np.flatnonzero(counts)
    patterns = np.array(np.unravel_index(seen, (alphabet.n_states,) * tree.n_tips), np.uint8)
    return Alignment(alphabet, patterns, counts[seen].astype(float))


def evolve_characters(
    locus_tree: LocusTree,
    lengths: Floats,
    n_characters: int,
    rng: np.random.Generator,
    population_variance: float = 0.0,
) -> Characters:
    tree = locus_tree.tree
    variances = node_lengths(locus_tree, lengths)
    variances[: tree.n_tips] += population_variance
    values = np.sqrt(variances)[:, None] * rng.normal(size=(tree.n_nodes, n_characters))
    for node in reversed(tree.upward):
        values[node] += values[tree.parent[node]]
    return Characters(values[: tree.n_tips].copy(), population_variance)


def _transitions(
    locus_tree: LocusTree, substitution: Substitution, lengths: Floats, parameters: Floats, frequencies: Floats | None
) -> tuple[Process, Floats]:
    """The matrices are node x class x from x to."""
    n_states, parameters = alphabet_of(substitution).n_states, np.asarray(parameters, dtype=float)
    process = Process.of(substitution, np.ones(n_states) if frequencies is None else np.asarray(frequencies))
    distances = np.outer(node_lengths(locus_tree, lengths), class_rates(substitution.n_classes, parameters))
    return process, process.transition_matrices(parameters, distances)
