"""Simulated loci for the likelihood's tests."""

from dataclasses import replace

import numpy as np

from softclock.analyses.evolving import evolve_alignment, evolve_characters
from softclock.formats.rate_matrix import read_rate_matrix
from softclock.likelihood.hessian import gradient_and_hessian
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Locus, LocusTree
from softclock.model.substitution import NUCLEOTIDE_MODELS, PROTEIN_MODELS, Substitution, alphabet_of, parameter_names
from softclock.model.tree_shapes import shaped_tree

MODELS = NUCLEOTIDE_MODELS + PROTEIN_MODELS


def model(name, n_classes=1):
    if not name.startswith("empirical"):
        return Substitution(name, n_classes)
    return Substitution(name, n_classes, None, None, *read_rate_matrix("LG"))


def simulated(substitution, n_tips, n_sites, seed, *, shape="random", ambiguous=0.0, scale=0.1):
    """A locus with its true lengths and parameters; continuous characters where `substitution` is None."""
    rng = np.random.default_rng(seed)
    tree = LocusTree.of(shaped_tree(shape, n_tips, rng)[0])
    lengths = scale * rng.gamma(3, 1 / 3, tree.n_branches)
    if substitution is None:
        return Locus(tree, evolve_characters(tree, lengths, n_sites, rng, 0.01)), lengths, np.zeros(0)
    alphabet = alphabet_of(substitution)
    parameters = rng.uniform(0.4, 3, len(parameter_names(substitution)))
    frequencies = rng.dirichlet(np.full(alphabet.n_states, 8))
    alignment = evolve_alignment(tree, substitution, lengths, parameters, n_sites, rng, frequencies)
    symbols = rng.integers(alphabet.n_states, len(alphabet.symbols), alignment.patterns.shape, dtype=np.uint8)
    patterns = np.where(rng.random(symbols.shape) < ambiguous, symbols, alignment.patterns)
    return Locus(tree, replace(alignment, patterns=patterns)), lengths, parameters


def with_gaps(locus, known):
    """`known` is by tip and pattern."""
    patterns = np.where(known, locus.data.patterns, len(locus.data.alphabet.symbols) - 1).astype(np.uint8)
    return replace(locus, data=replace(locus.data, patterns=patterns))


def dense_hessian(locus, substitution, point):
    return gradient_and_hessian(surface_of(locus, substitution), point)[1].matrix
