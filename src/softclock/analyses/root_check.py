"""Do the branch lengths put the root where the tree does?"""

from collections.abc import Iterator

import numpy as np

from softclock.arrays import Floats
from softclock.io.data import species_with_data
from softclock.io.findings import listing
from softclock.likelihood.fit import free_lengths
from softclock.likelihood.pruning import node_lengths
from softclock.model.loci import Alignment, Locus
from softclock.model.rooting import rootings
from softclock.model.specification import Model
from softclock.parallel import Executor

# Rates do vary, so a root is doubted only for one that is far from it, as a share of the tree's height, and that
# divides the spread of the root-to-tip distances by this much.
LARGE_DISTANCE, LARGE_GAIN = 0.4, 1.7
FEWEST_TIPS, MOST_LOCI = 4, 9


def root_warnings(model: Model, executor: Executor) -> Iterator[str]:
    """The loci that reach the root vote, those with the most species first."""
    loci = [
        locus
        for locus in model.loci
        if (locus.fit or isinstance(locus.data, Alignment))
        and locus.tree.species_node[locus.tree.tree.root] == model.tree.root
        and len(species_with_data(locus)) >= FEWEST_TIPS + (model.tip_ages is not None)
    ]
    loci = sorted(loci, key=lambda locus: -locus.tree.n_branches)[:MOST_LOCI]
    lengths = executor.map(free_lengths, loci, model.substitution)
    doubts = [doubt for locus, own in zip(loci, lengths, strict=True) if (doubt := _better_root(model, locus, own))]
    if 2 * len(doubts) > len(loci):
        outgroup, spread, better = doubts[0]
        yield (
            f"Is the tree rooted on the right branch? The distances from root to tips vary by {spread:.0%}, but "
            f"by only {better:.0%} with {listing(outgroup, 3)} as the outgroup. A wrong root makes every date wrong; "
            "`softclock clock-test` draws the branch lengths, and the key outgroup moves the root."
        )


def _better_root(model: Model, locus: Locus, lengths: Floats) -> tuple[tuple[str, ...], float, float] | None:
    """The smaller side of the best root, and the relative spreads of the given root and of that one."""
    tree, tips = locus.tree.tree, locus.tree.tips
    ages = model.tip_ages[tips] if model.tip_ages is not None and np.ptp(model.tip_ages[tips]) else None
    lengths = node_lengths(locus.tree, lengths)
    found = rootings(tree, lengths, np.isin(tips, species_with_data(locus)), ages)
    given, best = tree.children[tree.root][0], min(tree.upward, key=found.spreads.__getitem__)
    node, distance, height = best, -found.places[best], found.heights[best]
    while tree.parent[node] != tree.root:
        node, distance = tree.parent[node], distance + lengths[node]
    distance += found.places[node]
    if not (distance > LARGE_DISTANCE * height and found.spreads[given] > LARGE_GAIN * found.spreads[best]):
        return None
    first, end = tree.tip_range[best]
    side = min(tree.names[first:end], tree.names[:first] + tree.names[end:], key=len)
    return side, found.spreads[given] / height, found.spreads[best] / height
