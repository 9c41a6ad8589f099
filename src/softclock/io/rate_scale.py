"""The rough rate that the data and the root's calibration imply, to propose `rgene_gamma` or to check it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from softclock.arrays import Floats
from softclock.io.control import Control
from softclock.io.fossils import span
from softclock.model.calibrations import Calibration
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import LocusPrior
from softclock.model.tree import Tree

PAIRS, PATTERNS = 12, 20_000  # enough for one significant digit
MOST_SATURATED = 0.98
CONTRADICTION = 30  # the factor between the prior's mean and the data's rate that is pointed out
USUAL_HEIGHT = 0.2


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


def root_depth(tree: Tree, calibrations: Mapping[int, Calibration], tip_ages: Floats | None) -> float:
    """A middling time from the root to the tips."""
    lowest = max(span(calibration)[0] for calibration in calibrations.values())
    highest = span(calibrations[tree.root])[1]
    oldest_tip, mean_tip = (0.0, 0.0) if tip_ages is None else (tip_ages.max(), tip_ages.mean())
    return float((max(lowest, oldest_tip) + highest) / 2 - mean_tip)


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")


def propose_rate_prior(control: Control, height: float, depth: float) -> LocusPrior:
    rate = _rounded(2 * depth / (USUAL_HEIGHT if math.isnan(height) else height))
    control.assume("rgene_gamma", f"2 {rate:g}")
    reason = f"a tree height of {height:.2g} changes per site over about {depth:.2g} time units"
    if math.isnan(height):
        reason = "a guess, since there are no sequences to judge by"
    control.findings.note(
        f"No rgene_gamma: using rgene_gamma = 2 {rate:g}, with a mean rate of {2 / rate:.2g}, from {reason}."
    )
    return LocusPrior(2.0, rate)


def review_rate_prior(control: Control, prior: LocusPrior, height: float, depth: float) -> None:
    implied = height / depth
    if prior.mean > CONTRADICTION * implied or implied > CONTRADICTION * prior.mean:
        control.findings.warn(
            f"{control.place('rgene_gamma')}: "
            f"rgene_gamma has a mean rate of {prior.mean:.2g}, but the tree's height ({height:.2g}) and the root's "
            f"calibration imply about {implied:.2g}. Is it for another unit of time? "
            f"rgene_gamma = 2 {_rounded(2 / implied):g} would fit.",
        )
