"""Loci laid out in flat arrays for the compiled likelihood.

Each locus's tree hangs from its most central node, which has three children; that keeps the paths to the root short.
Sites that look the same below a node share one *row* there, so a clade of few species costs little however long the
alignment is. A node's *message* is, for each rate class and row, the probability of the data below it given each
state at the top of its branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel
from softclock.model.loci import Alignment, Characters, Locus, LocusTree
from softclock.model.substitution import Process, Substitution, alphabet_of, state_counts

# Node 0 stands below every tip, as both its children. Its message is the alphabet's table of compatible states.
SYMBOLS = 0
# A merger shrinks a message by at most about 1e-16, so with twice this many between rescalings none underflows.
_MERGERS_PER_RESCALING = 7

NODE = np.dtype(
    [
        ("left", "i8"),
        ("right", "i8"),
        ("branch", "i8"),
        ("first_row", "i8"),  # in `rows`; for a tip with continuous characters, in `characters`
        ("n_rows", "i8"),
        ("start", "i8"),  # of its message, which is followed by a spare one
        ("size", "i8"),  # of its message
        ("stride", "i8"),  # from one rate class to the next
        ("rescales", "i8"),
    ]
)
LOCUS = np.dtype(
    [
        ("first_node", "i8"),
        ("end_node", "i8"),
        ("first", "i8"),  # this and the next two: the root's children; the last two are SYMBOLS for two species
        ("second", "i8"),
        ("third", "i8"),
        ("first_site", "i8"),
        ("end_site", "i8"),
        ("n_characters", "i8"),  # 0 for sequences
        ("population_variance", "f8"),
        ("log_determinant", "f8"),
    ]
)
SITE = np.dtype([("first", "u4"), ("second", "u4"), ("third", "u4"), ("weight", "f8")], align=True)


class ExactData(NamedTuple):
    states: tuple[int, ...]  # only its length matters: that sets the width of vectors at compile time
    n_classes: int
    loci: np.ndarray  # LOCUS
    nodes: np.ndarray  # NODE; children before parents
    sites: np.ndarray  # SITE: each pattern's rows in the root's children, by rising weight
    rows: NDArray[np.uint32]  # row x 2: the rows of the left and right child that it is made from
    weights: Floats  # sites in each row
    frequencies: Floats  # locus x state
    terms: Floats  # locus x term x state x state, as in `Process`
    characters: Floats


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A locus's unrooted tree, hung from its centre. Nodes are numbered from 1, children before parents."""

    nodes: np.ndarray  # NODE, with only its shape filled in; SYMBOLS comes first
    tips: Ints  # for each node, its row in the data, or -1
    top: tuple[int, int, int]

    @classmethod
    def of(cls, locus_tree: LocusTree) -> "Skeleton":
        tree = locus_tree.tree
        if tree.n_tips == 2:
            return cls(np.zeros(2, NODE), np.array([-1, 0]), (1, SYMBOLS, SYMBOLS))
        neighbours: list[list[tuple[int, int]]] = [[] for _ in range(tree.n_nodes)]
        above = tree.parent.tolist()
        first, second = tree.children[tree.root]
        above[first], above[second] = second, first
        for node, branch in enumerate(locus_tree.branch.tolist()):
            if node not in (tree.root, second):
                neighbours[node].append((above[node], branch))
                neighbours[above[node]].append((node, branch))

        n_below = np.diff(tree.tip_range)[:, 0]
        large = np.flatnonzero(2 * n_below >= tree.n_tips)
        centre = int(large[n_below[large].argmin()])
        order, stack = [], [(node, centre, branch) for node, branch in neighbours[centre]]
        while stack:
            node, parent, branch = stack.pop()
            order.append((node, parent, branch))
            stack.extend((child, node, branch) for child, branch in neighbours[node] if child != parent)

        number: dict[int, int] = {}
        shapes, tips, mergers = [(SYMBOLS, SYMBOLS, 0, False)], [-1], [0]
        for node, parent, branch in reversed(order):
            number[node] = len(shapes)
            left, right = [number[child] for child, _ in neighbours[node] if child != parent] or (SYMBOLS, SYMBOLS)
            unscaled = mergers[left] + mergers[right] + (left != SYMBOLS)
            rescales = unscaled >= _MERGERS_PER_RESCALING
            shapes.append((left, right, branch, rescales))
            tips.append(node if node < tree.n_tips else -1)
            mergers.append(0 if rescales else unscaled)
        nodes = np.zeros(len(shapes), NODE)
        nodes["left"], nodes["right"], nodes["branch"], nodes["rescales"] = np.array(shapes).T
        one, two, three = (number[node] for node, _ in neighbours[centre])
        return cls(nodes, np.array(tips), (one, two, three))


class _Part(NamedTuple):
    """One locus, before its indices are shifted to their place among the others."""

    skeleton: Skeleton
    nodes: np.ndarray
    sites: np.ndarray = np.zeros(0, SITE)
    rows: NDArray[np.uint32] = np.zeros((0, 2), np.uint32)
    weights: Floats = np.zeros(0)
    process: Process | None = None
    characters: Characters | None = None


def pack(loci: Sequence[Locus], substitution: Substitution | None) -> ExactData:
    substitution = substitution or Substitution()
    parts = []
    for locus in loci:
        skeleton = Skeleton.of(locus.tree)
        if isinstance(locus.data, Characters):
            parts.append(_character_part(skeleton, locus.data))
        else:
            assert locus.data is not None
            process = Process.of(substitution, state_counts(locus.data))
            parts.append(_sequence_part(skeleton, locus.data, process, substitution.n_classes, share_rows=True))
    return _join(parts, substitution)


def pack_sites(
    skeleton: Skeleton, alignment: Alignment, process: Process, substitution: Substitution, *, share_rows: bool
) -> ExactData:
    """Some of one locus's patterns. Without `share_rows`, every node has a row for each, in their order."""
    return _join([_sequence_part(skeleton, alignment, process, substitution.n_classes, share_rows)], substitution)


def _character_part(skeleton: Skeleton, characters: Characters) -> _Part:
    nodes = skeleton.nodes.copy()
    n_characters = characters.values.shape[1]
    nodes["first_row"] = skeleton.tips * n_characters
    nodes["size"] = 8 * (n_characters // 4 + 1)  # the means and their variance twice over, in whole cache lines
    return _Part(skeleton, nodes, characters=characters)


def _sequence_part(
    skeleton: Skeleton, alignment: Alignment, process: Process, n_classes: int, share_rows: bool
) -> _Part:
    nodes = skeleton.nodes.copy()
    n_tips, n_patterns = alignment.patterns.shape
    n_symbols = len(alignment.alphabet.symbols)
    nodes["n_rows"][SYMBOLS] = n_symbols
    # Each line holds one tip's symbols at first, and then each pattern's row in ever older ancestors of that tip.
    lines = np.full((n_tips + 1, n_patterns), n_symbols - 1, np.uint32)
    lines[:-1] = alignment.patterns
    line_of = skeleton.tips.copy()
    most_rows = (len(nodes) - 1) * n_patterns
    rows, weights = np.empty((most_rows, 2), np.uint32), np.empty(most_rows)
    scratch = np.empty((3, max(n_patterns, n_symbols)), np.int64)
    pattern_weights = np.array(alignment.weights, dtype=float)
    n_rows = _number_rows(nodes, line_of, lines, pattern_weights, share_rows, rows, weights, scratch)
    nodes["stride"] = nodes["n_rows"] * alignment.alphabet.n_states
    nodes["size"] = nodes["stride"] * n_classes

    sites = np.zeros(n_patterns, SITE)
    sites["first"], sites["second"], sites["third"] = lines[line_of[list(skeleton.top)]]
    if n_tips == 2:
        sites["second"] = lines[1]
    sites["weight"] = pattern_weights
    sites = sites[np.lexsort((sites["first"], sites["weight"]))]
    return _Part(skeleton, nodes, sites[sites["weight"] > 0], rows[:n_rows].copy(), weights[:n_rows].copy(), process)


@bare_kernel
def _number_rows(
    nodes: np.ndarray,
    line_of: Ints,
    lines: NDArray[np.uint32],
    pattern_weights: Floats,
    share_rows: bool,
    rows: NDArray[np.uint32],
    weights: Floats,
    scratch: Ints,
) -> int:
    """Give each node a row for every pair of its children's rows that occurs, in the order of the left child's."""
    first_with_left, next_with_same_left, latest_with_right = scratch[0], scratch[1], scratch[2]
    n_rows = 0
    for index in range(1, len(nodes)):
        node = nodes[index]
        if nodes[node["left"]]["n_rows"] < nodes[node["right"]]["n_rows"]:
            node["left"], node["right"] = node["right"], node["left"]  # the longer message is then read in order
        if node["left"] != SYMBOLS:
            line_of[index] = line_of[node["left"]]
        left, right = lines[line_of[index]], lines[line_of[node["right"]]]
        n_groups = nodes[node["left"]]["n_rows"] if share_rows else len(left)
        for group in range(n_groups):
            first_with_left[group] = -1
        for row in range(nodes[node["right"]]["n_rows"]):
            latest_with_right[row] = -1
        for pattern in range(len(left)):
            group = int(left[pattern]) if share_rows else pattern
            next_with_same_left[pattern], first_with_left[group] = first_with_left[group], pattern

        node["first_row"] = n_rows
        for group in range(n_groups):
            pattern, start_of_group = first_with_left[group], n_rows
            while pattern >= 0:
                if latest_with_right[right[pattern]] < start_of_group:
                    latest_with_right[right[pattern]] = n_rows
                    rows[n_rows, 0], rows[n_rows, 1], weights[n_rows] = left[pattern], right[pattern], 0.0
                    n_rows += 1
                row = latest_with_right[right[pattern]]
                weights[row] += pattern_weights[pattern]
                left[pattern] = row - node["first_row"]
                pattern = next_with_same_left[pattern]
        node["n_rows"] = n_rows - node["first_row"]
    return n_rows


def _join(parts: Sequence[_Part], substitution: Substitution) -> ExactData:
    alphabet = alphabet_of(substitution)
    unused = Process.of(substitution, np.ones(alphabet.n_states))
    loci = np.zeros(len(parts), LOCUS)
    all_nodes, all_characters = [np.zeros(1, NODE)], [np.zeros(0)]
    all_nodes[SYMBOLS]["size"] = alphabet.compatible.size
    n_nodes, n_sites, n_rows, n_values = 1, 0, 0, 0
    for locus, part in zip(loci, parts, strict=True):
        nodes, top = part.nodes[1:], np.array(part.skeleton.top)
        for links in (nodes["left"], nodes["right"], top):
            links[links != SYMBOLS] += n_nodes - 1
        nodes["first_row"] += n_values if part.characters else n_rows
        locus["first"], locus["second"], locus["third"] = top
        locus["first_node"], locus["end_node"] = n_nodes, n_nodes + len(nodes)
        locus["first_site"], locus["end_site"] = n_sites, n_sites + len(part.sites)
        if part.characters:
            locus["n_characters"] = part.characters.values.shape[1]
            locus["population_variance"] = part.characters.population_variance
            locus["log_determinant"] = part.characters.log_determinant
            all_characters.append(part.characters.values.ravel())
            n_values += part.characters.values.size
        all_nodes.append(nodes)
        n_nodes, n_sites, n_rows = n_nodes + len(nodes), n_sites + len(part.sites), n_rows + len(part.rows)
    nodes = np.concatenate(all_nodes)
    nodes["start"] = 2 * (np.cumsum(nodes["size"]) - nodes["size"])
    processes = [part.process or unused for part in parts]
    return ExactData(
        states=tuple(range(alphabet.n_states)),
        n_classes=substitution.n_classes,
        loci=loci,
        nodes=nodes,
        sites=np.concatenate([np.zeros(0, SITE), *(part.sites for part in parts)], dtype=SITE),
        rows=np.concatenate([np.zeros((0, 2), np.uint32), *(part.rows for part in parts)]),
        weights=np.concatenate([np.zeros(0), *(part.weights for part in parts)]),
        frequencies=np.array([process.frequencies for process in processes]).reshape(-1, alphabet.n_states),
        terms=np.array([process.terms for process in processes]).reshape(-1, *unused.terms.shape),
        characters=np.concatenate(all_characters, dtype=float),
    )
