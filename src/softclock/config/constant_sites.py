"""Whether an alignment's constant sites were removed, as they are from SNPs."""

import numpy as np

from softclock.model.loci import Alignment
from softclock.model.tree import Tree

FEWEST_SITES = 30
FEWEST_EXPECTED = 20  # times the constant sites that are seen, or times 1
LARGEST_SHARE = 0.01  # removing species leaves SNPs with a few constant sites
_CHUNK = 4096


def lacks_constant_sites(alignment: Alignment, tree: Tree) -> bool:
    """A short or very divergent gene may have none by chance, but then it has few sites with only one change too."""
    most, seen = LARGEST_SHARE * alignment.n_sites, 0.0
    if alignment.n_sites < FEWEST_SITES:
        return False
    for start in range(0, len(alignment.weights), _CHUNK):
        patterns = alignment.patterns[:, start : start + _CHUNK]
        least, unknown = patterns.min(axis=0), patterns == len(alignment.alphabet.symbols) - 1
        constant = ((patterns == least) | unknown).all(axis=0) & ((~unknown).sum(axis=0) > 1)
        seen += alignment.weights[start : start + _CHUNK] @ (constant & (least < alignment.alphabet.n_states))
        if seen > most:
            return False
    return _expected(alignment, tree) >= FEWEST_EXPECTED * max(seen, 1)


def _expected(alignment: Alignment, tree: Tree) -> float:
    """Chao's (1984) lower bound on the sites with no change, from those with one and with two by Fitch's parsimony."""
    bits = (alignment.alphabet.compatible @ 2 ** np.arange(alignment.alphabet.n_states)).astype(np.uint32)
    once = twice = 0.0
    for start in range(0, len(alignment.weights), _CHUNK):
        weights = alignment.weights[start : start + _CHUNK]
        states = dict(enumerate(bits[alignment.patterns[:, start : start + _CHUNK]]))
        changes = np.zeros(len(weights), dtype=np.int64)
        for node in reversed(tree.internal):
            left, right = (states.pop(child) for child in tree.children[node])
            shared = left & right
            changes += shared == 0
            states[node] = np.where(shared, shared, left | right)
        once, twice = once + weights @ (changes == 1), twice + weights @ (changes == 2)
    return once * (once - 1) / (2 * (twice + 1))
