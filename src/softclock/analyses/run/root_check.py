"""Do the branch lengths put the root where the tree does, and grow with the tips' dates?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats
from softclock.config.data import species_with_data
from softclock.formats.findings import listing
from softclock.likelihood.fit import free_lengths
from softclock.likelihood.pruning import node_lengths
from softclock.model.loci import Alignment, Locus
from softclock.model.rooting import Rootings, rootings
from softclock.model.specification import Model
from softclock.model.tree import Tree
from softclock.parallel import Executor

# Rates do vary, so a root is doubted only for one that is far from it, as a share of the tree's height, and that
# divides the spread of the root-to-tip distances by this much.
LARGE_DISTANCE, LARGE_GAIN = 0.4, 1.7
FEWEST_TIPS, MOST_LOCI = 4, 9


class RootedLengths(NamedTuple):
    """A locus's branch lengths, and how near to a clock each root would put them."""

    tree: Tree
    lengths: Floats  # above each node
    found: Rootings
    given: int  # the node on whose branch the tree is rooted

    @classmethod
    def of(cls, locus: Locus, branches: Floats, tip_ages: Floats | None) -> "RootedLengths":
        tree, lengths = locus.tree.tree, node_lengths(locus.tree, branches)
        found = rootings(tree, lengths, np.isin(locus.tree.tips, species_with_data(locus)), own_dates(locus, tip_ages))
        return cls(tree, lengths, found, tree.children[tree.root][0])


def own_dates(locus: Locus, tip_ages: Floats | None) -> Floats | None:
    """The ages of the locus's tips, if those with data differ in age."""
    return tip_ages[locus.tree.tips] if tip_ages is not None and np.ptp(tip_ages[species_with_data(locus)]) else None


def root_warnings(model: Model, executor: Executor) -> Iterator[str]:
    """The loci that reach the root vote, those with the most species first."""
    loci = [
        locus
        for locus in model.loci
        if (locus.fit or isinstance(locus.data, Alignment))
        and locus.tree.species_node[locus.tree.tree.root] == model.tree.root
        and len(species_with_data(locus)) >= FEWEST_TIPS + (model.constraints.tip_ages is not None)
    ]
    loci = sorted(loci, key=lambda locus: -locus.tree.n_branches)[:MOST_LOCI]
    lengths = free_lengths(loci, model.substitution, executor)
    fits = [RootedLengths.of(locus, own, model.constraints.tip_ages) for locus, own in zip(loci, lengths, strict=True)]
    if 2 * sum(fit.found.rates[fit.given] < 0 for fit in fits) > len(fits):
        yield (
            "Later tips are no further from the root than earlier ones, so their dates cannot measure the rate. See "
            "that `softclock check` reads each date as meant, with larger numbers later, and that the root is right."
        )
    doubts = [doubt for fit in fits if (doubt := _better_root(fit))]
    if 2 * len(doubts) > len(loci):
        outgroup, spread, better = doubts[0]
        yield (
            f"Is the tree rooted on the right branch? The distances from root to tips vary by {spread:.0%}, but "
            f"by only {better:.0%} with {listing(outgroup, 3)} as the outgroup. A very fast lineage can do that, "
            "but a wrong root makes every date wrong. `softclock clock-test` draws the branch lengths."
        )


def _better_root(fit: RootedLengths) -> tuple[tuple[str, ...], float, float] | None:
    """The smaller side of the best root, and the relative spreads of the given root and of that one."""
    tree, lengths, found, given = fit
    best = min(tree.upward, key=found.spreads.__getitem__)
    node, distance, height = best, -found.places[best], found.heights[best]
    while tree.parent[node] != tree.root:
        node, distance = tree.parent[node], distance + lengths[node]
    distance += found.places[node]
    if not (distance > LARGE_DISTANCE * height and found.spreads[given] > LARGE_GAIN * found.spreads[best]):
        return None
    first, end = tree.tip_range[best]
    side = min(tree.names[first:end], tree.names[:first] + tree.names[end:], key=len)
    return side, found.spreads[given] / height, found.spreads[best] / height
