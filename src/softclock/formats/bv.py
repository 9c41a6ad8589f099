"""in.BV and out.BV: each locus's branch lengths, gradient and Hessian (dos Reis & Yang 2011)."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.errors import InputError
from softclock.formats.findings import Findings, Species, counted
from softclock.formats.newick import Newick, format_newick, parse_at, quote
from softclock.formats.size_limits import require_memory
from softclock.formats.text import NUMBER, excerpt
from softclock.model.loci import BranchFit, Locus, LocusTree
from softclock.model.tree import Tree

RECOMPUTE = "Recompute it with `softclock hessian`."


class _Words:
    """A file as a stream of words, so that a large Hessian is never in memory as text."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self._waiting: list[str] = []
        self.line = 0

    @property
    def place(self) -> str:
        return f"{self._path}:{self.line}"

    def _next_line(self) -> str:
        line = self._file.readline()
        self.line += bool(line)
        return line

    def take(self, count: int, what: str) -> list[str]:
        while len(self._waiting) < count:
            if not (line := self._next_line()):
                raise InputError(f"{self.place}: the file ends within {what}. {RECOMPUTE}")
            self._waiting += line.split()
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken

    def numbers(self, count: int, what: str, wanted: int | None = None) -> Floats:
        """The first `wanted` of the next `count`."""
        words = self.take(count, what)[:wanted]
        try:
            values = np.array(list(map(float, words)))
        except ValueError as error:
            word = excerpt(str(error).partition(": ")[2])
            raise InputError(f"{self.place}: {word} stands where {what} needs a number. {RECOMPUTE}") from None
        if not np.abs(values).max() < 1e100:
            raise InputError(f"{self.place}: {what} has a number that is not finite. {RECOMPUTE}")
        return values

    def number_is_next(self) -> bool:
        """On the same line, and other than the next block's count of species."""
        is_number = bool(self._waiting and re.fullmatch(NUMBER, self._waiting[0]))
        return is_number and not any("(" in word for word in self._waiting)

    def tree(self) -> Newick | None:
        """The next block's tree, past its count of species and any title; None at the end of the file."""
        line = " ".join(self._waiting)
        self._waiting, numbers = [], 0
        while not (start := re.match(r"[\s\d\ufeff]*+(?=\()", line)):
            numbers += len(re.findall(r"(?<!\S)-?\d[-+.\deE]*+(?!\S)", line)) * (not re.search(r"[A-Za-z]{2}", line))
            if numbers > 1:
                raise InputError(f"{self.place}: here are numbers where a block's tree should begin. {RECOMPUTE}")
            if not (line := self._next_line()):
                return None
        first, lines = self.line, [line]
        while ";" not in lines[-1] and (line := self._next_line()):
            lines.append(line)
        return parse_at("".join(lines), start.end(), self._path, first)[0]


def read_bv(
    path: Path, species: Species, tree_of: Callable[[Ints], LocusTree], findings: Findings, most: int | None = None
) -> tuple[list[Locus], int]:
    """The first `most` blocks as loci without alignments, and the number of blocks in the file.

    `tree_of` gives the locus tree of some tips, in ascending order.
    """
    loci: list[Locus] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        words = _Words(file, path)
        while len(loci) != most and (newick := words.tree()):
            loci.append(_read_block(words, newick, species, tree_of, findings))
        unread = sum(line.lstrip().lower().startswith("hessian") for line in file)
    if not loci:
        raise InputError(f"{path}: there is no tree with a gradient and Hessian in it. {RECOMPUTE}")
    return loci, len(loci) + unread


def _read_block(
    words: _Words, newick: Newick, species: Species, tree_of: Callable[[Ints], LocusTree], findings: Findings
) -> Locus:
    place = words.place
    tips = np.array(species.tips(newick.tree.names, [place] * newick.tree.n_tips))
    if len(set(tips.tolist())) < max(len(tips), 2):
        raise InputError(f"{place}: the tree needs two or more species, each named once. {RECOMPUTE}")
    tree = tree_of(np.sort(tips))
    size = tree.n_branches
    require_memory(8 * size**2, f"{place}: the Hessian of {len(tips):,} species", "use fewer species in each locus")
    as_written, embedded = _match_branches(newick, np.searchsorted(tree.tips, tips), tree, place)

    lengths = words.numbers(size, "the branch lengths")
    order = _vector_order(lengths, embedded, as_written, words.place)
    if (order != np.arange(size)).any():
        findings.note(f"{place.rpartition(':')[0]} lists branches in another order than the tree; matched by clade.")
    if lengths.min() < 0:
        raise InputError(f"{words.place}: a branch length is negative. {RECOMPUTE}")
    gradient = words.numbers(size, "the gradient")
    if words.take(1, "a block")[0].lower() != "hessian":
        raise InputError(f"{words.place}: the word Hessian should follow {size} derivatives here. {RECOMPUTE}")
    hessian = np.empty((size, size))
    for row, branch in enumerate(order.tolist()):
        earlier = order[: row + 1]
        hessian[branch, earlier] = hessian[earlier, branch] = words.numbers(size, "the Hessian", row + 1)
    if words.number_is_next():
        raise InputError(f"{words.place}: the Hessian has more numbers than {size} by {size}. {RECOMPUTE}")
    inverse = np.argsort(order)
    return Locus(tree, fit=BranchFit(lengths[inverse], gradient[inverse], hessian))


def _splits(tree: Tree, tips: Iterable[int]) -> list[int]:
    """For each node, the side of its branch that lacks tip 0, as a set of bits."""
    below = [*(1 << tip for tip in tips), *[0] * len(tree.internal)]
    parent = tree.parent.tolist()
    for node in tree.upward:
        below[parent[node]] |= below[node]
    return [below[tree.root] ^ bits if bits & 1 else bits for bits in below]


def _match_branches(newick: Newick, tips: Ints, locus: LocusTree, place: str) -> tuple[Ints, Floats]:
    """The locus's branches in the order of another tree of its `tips`, and their lengths there in the locus's order."""
    ours = _splits(locus.tree, range(locus.tree.n_tips))
    branch_of = {ours[node]: int(locus.branch[node]) for node in locus.tree.upward}
    theirs = _splits(newick.tree, tips.tolist())
    if absent := set(branch_of) - set(theirs):
        clades = (node for node in locus.tree.internal if ours[node] in absent)
        smallest = min(clades, key=lambda node: len(locus.tree.tips_of(node)))
        verb = "is" if len(absent) == 1 else "are"
        raise InputError(
            f"{place}: {counted(len(absent), 'clade')} of the species tree {verb} not in "
            f"this file's tree, for example {locus.tree.describe(smallest)}. {RECOMPUTE}"
        )
    nodes = [node for node in newick.tree.preorder.tolist() if theirs[node]]
    branches = [branch_of[theirs[node]] for node in nodes]
    lengths = np.bincount(branches, newick.lengths[nodes]).astype(float)
    if np.isnan(lengths).any():
        raise InputError(f"{place}: the tree lacks branch lengths; give one for every branch")
    return np.array(list(dict.fromkeys(branches))), lengths


def branch_lengths_of(newick: Newick, species: Species, locus: LocusTree, place: str) -> Floats:
    """The lengths of a tree of all the locus's species, rooted or not, matched by clade to the locus's branches."""
    tips = np.array(species.tips(newick.tree.names, [place] * newick.tree.n_tips))
    if not np.array_equal(np.sort(tips), locus.tips):
        raise InputError(f"{place}: the tree has {len(tips)} species; give each of the {len(locus.tips)} once")
    return _match_branches(newick, np.searchsorted(locus.tips, tips), locus, place)[1]


def _vector_order(lengths: Floats, embedded: Floats, as_written: Ints, place: str) -> Ints:
    """PAML lists numbers in the order of the block's own tree, and IQ-TREE in that of the species tree."""
    orders = [as_written, np.arange(len(lengths))]
    misfits = [np.max(np.abs(embedded[order] - lengths) / (2e-6 + 1e-3 * np.abs(lengths))) for order in orders]
    if min(misfits) > 1:
        raise InputError(
            f"{place}: these lengths follow neither the tree above them nor the species tree, "
            f"so they cannot be matched to branches. {RECOMPUTE}"
        )
    return orders[int(np.argmin(misfits))]


def bv_lines(loci: Iterable[Locus]) -> Iterator[str]:
    """An out.BV line by line, for `file.writelines`. Every locus must have its `fit`."""
    for locus in loci:
        assert locus.fit is not None
        yield f"\n {locus.tree.tree.n_tips}\n\n{_unrooted(locus.tree, locus.fit.lengths)}\n\n"
        row = " %.10g" * locus.tree.n_branches + "\n"
        yield row % tuple(locus.fit.lengths.tolist()) + "\n" + row % tuple(locus.fit.gradient.tolist())
        yield "\n\nHessian\n\n"
        for values in locus.fit.hessian:
            yield row % tuple(values.tolist())


def _unrooted(locus: LocusTree, lengths: Floats) -> str:
    """Written so that its preorder is the order of the numbers, as MCMCtree assumes."""
    tree, children = locus.tree, list(locus.tree.children)
    first, second = children[tree.root]
    node_lengths = lengths[locus.branch]
    if tree.n_tips == 2:
        node_lengths = node_lengths / 2
    else:
        children[tree.root] = [*children[second], first] if first < tree.n_tips else [*children[first], second]
    unrooted, old = Tree.from_children(children, tree.names, tree.root)
    return format_newick(unrooted, node_lengths[old], number_format=".10g", space=" ", quoted=_paml_name)


def _paml_name(name: str) -> str:
    """PAML keeps quotes as part of a name, and needs none around spaces."""
    return quote(name) if re.search(r"""[(),:;\[\]{]|^['"]""", name) else name
