"""The tree's rough height in substitutions, from the data, and its rough depth in time, from the calibrations."""

import math
from collections.abc import Sequence

import numpy as np

from softclock.config.fossils import span
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import Model
from softclock.model.tree import Tree

PAIRS, PATTERNS = 12, 20_000  # enough for one significant digit
MOST_SATURATED = 0.98
USUAL_HEIGHT = 0.2
LEAST_SHARE = 0.05  # of the root's maximum, where nothing sets a minimum


def tree_height(locus: Locus) -> float:
    """Half the mean distance between tips on either side of the locus's root; NaN without data."""
    tree = locus.tree.tree
    n_left = int(tree.tip_range[tree.children[tree.root][0], 1])
    if locus.fit:
        first, end = tree.tip_range[tree.upward].T
        share = (end - first) / np.where(first < n_left, n_left, tree.n_tips - n_left)
        share[tree.parent[tree.upward] == tree.root] /= 2  # the root's two branches are one
        return float(share @ locus.fit.lengths[locus.tree.branch[tree.upward]]) / 2
    if not isinstance(locus.data, Alignment):
        return math.nan
    n_states, step = locus.data.alphabet.n_states, 1 + len(locus.data.weights) // PATTERNS
    patterns, weights = locus.data.patterns, locus.data.weights
    if step > 1:  # the commonest patterns are too heavy to leave to chance
        light = weights < step
        kept = ~light | (np.arange(len(weights)) % step == 0)
        patterns, weights = patterns[:, kept], np.where(light, step * weights, weights)[kept]
    left = patterns[np.linspace(0, n_left - 1, PAIRS).astype(int)]
    right = patterns[np.linspace(n_left, tree.n_tips - 1, PAIRS).astype(int)]
    known = (left < n_states) & (right < n_states)
    if not known.any():
        return math.nan
    most = 1 - 1 / n_states
    differing = ((known & (left != right)).sum(axis=0) @ weights) / (known.sum(axis=0) @ weights)
    return -most * math.log1p(-min(differing / most, MOST_SATURATED)) / 2


def mean_height(tree: Tree, loci: Sequence[Locus]) -> float:
    """Over the loci that reach the root, if any do; NaN if they show nothing."""
    whole = [locus for locus in loci if locus.tree.species_node[locus.tree.tree.root] == tree.root] or loci
    heights = [height for height in map(tree_height, whole[:: 1 + len(whole) // 100]) if not math.isnan(height)]
    return float(np.mean(heights)) if any(heights) else math.nan


def root_depth(model: Model) -> float:
    """A middling time from the root to the tips."""
    return (least_depth(model) + _depths(model)[1]) / 2


def least_depth(model: Model) -> float:
    """The shortest that the calibrations and the tips' dates plainly allow."""
    least, most = _depths(model)
    return least or LEAST_SHARE * most


def _depths(model: Model) -> tuple[float, float]:
    lowest = max(span(calibration)[0] for calibration in model.calibrations.values())
    highest = span(model.calibrations[model.tree.root])[1]
    tips = np.zeros(1) if model.constraints.tip_ages is None else model.constraints.tip_ages
    return float(max(lowest, tips.max()) - tips.mean()), float(highest - tips.mean())
