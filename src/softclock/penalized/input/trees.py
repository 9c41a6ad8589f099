"""From a tree with branch lengths, and calibrations that name its tips, to a problem that can be dated."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.errors import InputError
from softclock.formats.control import Setting
from softclock.formats.findings import Findings, Species, counted, listing
from softclock.formats.newick import Newick
from softclock.formats.species_tree import find_tips, rooted_by_outgroup
from softclock.formats.text import excerpt
from softclock.model.calibrations import Calibration
from softclock.model.tree import Tree
from softclock.penalized.densities import Anchor, with_densities
from softclock.penalized.phylogram import Phylogram, matching_nodes
from softclock.penalized.problem import Problem

MAX_COUNT = 1e13  # substitutions on a branch
SATURATED = 20.0  # substitutions per site on a typical branch's way; no such length is per site


@dataclass(frozen=True)
class Clade:
    """The common ancestor of some tips (with none, the root; with one, that tip), and what is known of its age."""

    name: str
    tips: tuple[str, ...]
    place: str
    lower: float = 0.0
    upper: float = math.inf
    density: Calibration | None = None

    @property
    def calibrated(self) -> bool:
        return self.lower > 0 or self.upper < math.inf or self.density is not None


@dataclass(frozen=True)
class Recipe:
    sites: tuple[float, ...]  # of each locus
    clades: tuple[Clade, ...] = ()
    per_site: bool = True  # lengths; otherwise they are counts
    rounded: bool = True
    raise_short: bool = True  # treePL's rule: a count is at least 1. Under r8s's, a count of 0 stays or is collapsed
    collapse: bool = False
    outgroup: Setting | None = None
    prune: tuple[tuple[str, str], ...] = ()  # tips as written, and the place
    shape: float = math.inf
    unit_lengths: bool = False


class Preparation:
    """Applies one recipe to trees. It warns of what it changes for the first tree alone."""

    def __init__(self, recipe: Recipe, findings: Findings) -> None:
        self.recipe, self.findings = recipe, findings
        self.anchor: Anchor | None = None
        self._first = True
        self._main: Phylogram | None = None  # the first tree, rooted but not yet pruned
        self._rooting: tuple[Sequence[str], float] | None = None  # an outgroup, and its share of the root's branches

    def problem(self, loci: Sequence[Newick]) -> Problem:
        """`loci` has a tree for each locus."""
        findings, newick, place, recipe = Findings(), loci[0], loci[0].place(), self.recipe
        written = Tree(newick.tree.parent, tuple(map(sys.intern, newick.tree.names)))
        species = Species(written.names)
        tips_of, pruned = [], set()
        for clade in recipe.clades:
            with findings.gathering():
                tips_of.append(species.tips(clade.tips, [self._at(clade.place, place)] * len(clade.tips)))
        for text, where in recipe.prune:
            with findings.gathering():
                pruned.update(find_tips(text, species, self._at(where, place)))
        with findings.gathering():
            phylogram, index = self._rooted(newick, written, 0)
            counts = [phylogram.counts, *(self._aligned(phylogram, loci[n], n) for n in range(1, len(loci)))]
        findings.raise_problems()

        # `index` takes written nodes, and `nodes` the clades, through each edit.
        phylogram = Phylogram(phylogram.tree, np.hstack(counts))
        tree, self._main = phylogram.tree, self._main or phylogram
        nodes = np.array([tree.mrca(index[tips].tolist()) if tips else tree.root for tips in tips_of], dtype=np.int64)
        if pruned:
            kept = np.setdiff1d(np.arange(tree.n_tips), index[list(pruned)])
            if len(kept) < 2:
                raise InputError(f"{recipe.prune[-1][1]}: pruning leaves fewer than two tips; prune fewer")
            phylogram, moved = phylogram.restricted(kept)
            index, nodes = _follow(index, moved), _follow(nodes, moved)
            nodes[[not tips for tips in tips_of]] = phylogram.tree.root
        if (phylogram.tree.parent == phylogram.tree.root).sum() == 3 and not recipe.prune:
            self._warn(
                f"{place}: the root has three children, as in an unrooted tree, and is dated as it stands. If it is "
                "unrooted, these dates are wrong: name the outgroup (--set outgroup=NAME)."
            )
        phylogram, moved = self._without_short_branches(phylogram, place)
        index, nodes = _follow(index, moved), _follow(nodes, moved)
        labelled = [node for node in reversed(written.internal) if newick.labels[node] and index[node] >= 0]
        problem = self._calibrated(phylogram, nodes.tolist(), place)
        self._first = False
        return replace(problem, labels={int(index[node]): newick.labels[node] for node in labelled})

    def replicates(self, main: Problem, trees: Iterable[Newick], source: object) -> tuple[Problem, ...]:
        """Bootstrap trees, which programs write unrooted or rooted anywhere, rooted as the main tree is."""
        self._first, self._rooting = False, _rooting_of(self._main or Phylogram(main.tree, main.counts), main)
        names, problems, faults = set(main.tree.names), [], []
        for newick in trees:
            try:
                problem = self.problem([newick])
            except InputError as error:
                faults.append(error.problems[0])
                continue
            if differing := sorted(names ^ set(problem.tree.names)):
                fault = f"this tree and the main one differ in {listing(differing)}"
                raise InputError(f"{newick.place()}: {fault}; use the same tips")
            problems.append(problem)
        share = f"{len(faults):,} of the {len(faults) + len(problems):,} bootstrap trees"
        misfit = "do not fit the root or the calibrations"
        if len(faults) > len(problems):
            raise InputError(f"{source}: {share} {misfit}. The first: {faults[0]}")
        if faults:
            self.findings.warn(f"Left out {share}, which {misfit}. The first: {faults[0]}")
        return tuple(problems)

    def _at(self, place: str, tree: str) -> str:
        return place if self._first else f"{place} (for the tree at {tree})"

    def _warn(self, warning: str) -> None:
        if self._first:
            self.findings.warn(warning)

    def _rooted(self, newick: Newick, written: Tree, locus: int) -> tuple[Phylogram, Ints]:
        phylogram = Phylogram(written, self._counts(newick, locus)[:, None])
        index = np.arange(written.n_nodes)
        if written.n_tips < 2:
            raise InputError(f"{newick.place()}: the tree has one tip; give two or more")
        if np.bincount(written.parent[written.parent >= 0])[written.root :].min() < 2:
            phylogram, index = phylogram.restricted(np.arange(written.n_tips))
        share: float | None
        if self._rooting:
            (names, share), place = self._rooting, newick.place()
            outgroup = Species(written.names).tips(names, [place] * len(names))
        elif self.recipe.outgroup:
            share, place = None, self.recipe.outgroup.place
            outgroup = find_tips(self.recipe.outgroup.value, Species(written.names), place)
        else:
            return phylogram, index
        tree, _ = rooted_by_outgroup(phylogram.tree, outgroup, place)
        if tree is phylogram.tree:
            return phylogram, index
        if not self.recipe.prune:
            self._warn(
                "The data cannot say where the root lies on the outgroup's branch; it is put where a clock would put "
                "it. To avoid that guess, also prune the outgroup."
            )
        phylogram, moved = phylogram.rerooted(tree, tree.names.index(written.names[outgroup[0]]), share)
        return phylogram, _follow(index, moved)

    def _aligned(self, first: Phylogram, newick: Newick, locus: int) -> Floats:
        other, _ = self._rooted(newick, newick.tree, locus)
        same_size = set(other.tree.names) == set(first.tree.names) and other.tree.n_nodes == first.tree.n_nodes
        if not same_size or (nodes := matching_nodes(first.tree, other.tree)).min() < 0:
            raise InputError(
                f"{newick.place()}: locus {locus + 1} has other tips or clades than the first; "
                "give all loci one rooted tree, or use an MCMCtree control file, which allows missing species"
            )
        return other.counts[nodes]

    def _counts(self, newick: Newick, locus: int) -> Floats:
        tree, place, recipe = newick.tree, newick.place(), self.recipe
        sites = recipe.sites[locus] if recipe.per_site else 1
        lengths = np.ones(tree.n_nodes) if recipe.unit_lengths else newick.lengths.copy()
        lengths[tree.root] = 0
        if len(absent := np.flatnonzero(np.isnan(lengths))):
            which = "any branch" if len(absent) == tree.n_nodes - 1 else listing([*map(tree.describe, absent[:100])])
            raise InputError(f"{place}: there is no length on {which}; give a tree with branch lengths")
        if negative := int((lengths < 0).sum()):
            self._warn(f"{place}: took {counted(negative, 'negative branch length')} as 0.")
        if lengths.max() > MAX_COUNT / sites:
            raise InputError(f"{place}: a branch has over {MAX_COUNT:g} substitutions; check the lengths and the sites")
        if sites > 1 and lengths.mean() > SATURATED:
            raise InputError(
                f"{place}: the mean branch length is {lengths.mean():.3g}, so these are not substitutions per site. "
                "If they are counts, give 1 as the number of sites; if they are times, give the undated tree"
            )
        counts = lengths.clip(0) * sites
        if counts.max() < (1 if recipe.raise_short else 0.5 if recipe.rounded else sys.float_info.min):
            cure = "check the number of sites" if recipe.per_site else "if lengths are per site, write lengths=persite"
            raise InputError(f"{place}: no branch has a whole substitution; {cure}")
        return counts if recipe.raise_short or not recipe.rounded else np.floor(counts + 0.5)

    def _without_short_branches(self, phylogram: Phylogram, place: str) -> tuple[Phylogram, Ints]:
        recipe, tree = self.recipe, phylogram.tree
        totals = phylogram.counts.sum(axis=1)
        short = (totals < 1) & recipe.collapse if recipe.raise_short else totals == 0
        short[: tree.root + 1] = False
        if short.any():
            branches = counted(short.sum(), "internal branch", "internal branches")
            how_few = "under one" if recipe.raise_short else "no"
            self._warn(f"{place}: collapsed {branches} with {how_few} substitution.")
        phylogram, moved = phylogram.collapsed(short)
        counts = phylogram.counts
        if recipe.raise_short:
            least = 1 / counts.shape[1]
            counts = np.floor(counts + 0.5)
            if raised := int((counts.sum(axis=1) < least).sum()) - 1:
                self._warn(f"{place}: gave one substitution to {counted(raised, 'branch', 'branches')} with none.")
            counts = np.maximum(counts, least)
        counts[phylogram.tree.root] = np.nan
        return Phylogram(phylogram.tree, counts), moved

    def _calibrated(self, phylogram: Phylogram, nodes: list[int], place: str) -> Problem:
        tree, findings = phylogram.tree, Findings()
        lower, upper = np.zeros(tree.n_nodes), np.full(tree.n_nodes, np.inf)
        upper[: tree.n_tips] = 0
        on_node: dict[int, list[Clade]] = {}
        for clade, node in zip(self.recipe.clades, nodes, strict=True):
            if node >= 0:
                on_node.setdefault(node, []).append(clade)
            elif clade.calibrated and len(clade.tips) > 1:
                fault = f"pruning removes the node {excerpt(clade.name)}, which is calibrated; drop one or the other"
                findings.refuse(self._at(clade.place, place), fault)
        names, densities = {}, {}
        for node, clades in on_node.items():
            youngest, oldest = min(clades, key=lambda clade: clade.upper), max(clades, key=lambda clade: clade.lower)
            lower[node], upper[node] = oldest.lower, youngest.upper
            calibrated = list(dict.fromkeys(clade.name for clade in clades if clade.calibrated and clade.name))
            if node >= tree.root and (name := next(filter(None, [*calibrated, *(c.name for c in clades)]), "")):
                names[node] = name
            if given := [clade.density for clade in clades if clade.density]:
                densities[node] = given[0]
            if oldest.lower > youngest.upper and oldest.name != youngest.name:
                findings.refuse(
                    self._at(oldest.place, place),
                    f"{excerpt(oldest.name)} (at least {oldest.lower:g}) and {excerpt(youngest.name)} (at most "
                    f"{youngest.upper:g}) are the same node, {tree.describe(node)}; check their tips, or drop one",
                )
                lower[node] = 0
            elif len(set(given)) > 1:
                findings.refuse(self._at(clades[0].place, place), f"{tree.describe(node)} has two densities; keep one")
            elif len(calibrated) > 1:
                self._warn(f"{listing(calibrated)} are the same node, {tree.describe(node)}; all their bounds apply.")
        sites = np.array(self.recipe.sites)
        problem = Problem(tree, phylogram.counts, sites, lower, upper, names, shape=self.recipe.shape)
        problem, anchor = with_densities(problem, densities)
        self.anchor = anchor if self._first else self.anchor
        for node, fault in problem.faults():
            findings.refuse(self._at(on_node[node][-1].place, place) if node in on_node else place, fault)
        findings.raise_problems()
        return problem


def _rooting_of(rooted: Phylogram, main: Problem) -> tuple[Sequence[str], float] | None:
    """A side of the root: the smaller of two, or one that was pruned. A basal polytomy has none."""
    tree, kept = rooted.tree, set(main.tree.names)
    children = sorted(tree.children[tree.root], key=lambda child: len(tree.tips_of(child)))
    if len(children) == 2:
        totals = rooted.counts[children].sum(axis=1)
        return tree.tips_of(children[0]), float(totals[0] / (totals.sum() or 1))
    return next(((tree.tips_of(child), 0.5) for child in children if kept.isdisjoint(tree.tips_of(child))), None)


def _follow(nodes: Ints, moved: Ints) -> Ints:
    return np.where(nodes < 0, -1, moved[nodes])
