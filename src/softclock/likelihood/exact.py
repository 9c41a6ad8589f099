"""The exact log likelihood of one locus, and its gradient.

Lengths are the locus's unrooted branches, in the order of `LocusTree.branch`. Continuous characters have no parameters.
"""

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.brownian import contrast_log_likelihood
from softclock.likelihood.pruning import pattern_log_likelihoods
from softclock.likelihood.surface import surface_of
from softclock.model.loci import Characters, Locus
from softclock.model.substitution import Substitution


def log_likelihood(locus: Locus, substitution: Substitution | None, lengths: Floats, parameters: Floats) -> Floats:
    """In numpy, over any leading batch axes. `incremental.propose` gives the same, many times faster."""
    lengths, parameters = np.asarray(lengths, dtype=float), np.asarray(parameters, dtype=float)
    if isinstance(locus.data, Characters):
        return contrast_log_likelihood(locus.tree, locus.data, lengths)
    assert locus.data is not None and substitution is not None
    return pattern_log_likelihoods(locus.tree, locus.data, substitution, lengths, parameters) @ locus.data.weights


def gradient(locus: Locus, substitution: Substitution | None, lengths: Floats, parameters: Floats) -> Floats:
    """By each length, and then by each parameter."""
    return surface_of(locus, substitution).value_and_gradient(lengths, parameters)[1]
