import numpy as np
import pytest

from softclock.formats.newick import parse_newick
from softclock.model.loci import LocusTree
from softclock.model.tree import Tree


def tree_of(text):
    return parse_newick(text, "test").tree


def test_nodes_are_numbered_as_mcmctree_numbers_them():
    tree = tree_of("((((a,(b,c)),d),(e,f)),g);")
    clades = {node + 1: "".join(tree.tips_of(node)) for node in tree.internal}
    assert clades == {8: "abcdefg", 9: "abcdef", 10: "abcd", 11: "abc", 12: "bc", 13: "ef"}
    assert tree.mrca([1, 3]) == 9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(((a,b),c),(d,e));", [{"ab"}, {"a"}, {"b"}, {"c"}, {"abc", "de"}, {"d"}, {"e"}]),
        ("(a,(b,(c,d)));", [{"b"}, {"cd"}, {"c"}, {"d"}, {"a", "bcd"}]),
        ("(a,b);", [{"a", "b"}]),
    ],
)
def test_branches_come_in_the_order_of_in_bv(text, expected):
    locus = LocusTree.of(tree_of(text))
    below = [{"".join(locus.tree.tips_of(node)) for node in np.flatnonzero(locus.branch == b)} for b in range(7)]
    assert below[: locus.n_branches] == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_locus_keeps_the_distances_between_its_species(seed):
    rng = np.random.default_rng(seed)
    clades = [f"s{tip}" for tip in range(12)]
    while len(clades) > 1:
        first, second = (clades.pop(rng.integers(len(clades))) for _ in range(2))
        clades.append(f"({first},{second})")
    species = tree_of(clades[0] + ";")
    locus = LocusTree.of(species, np.sort(rng.choice(12, rng.integers(2, 12), replace=False)))
    pieces = rng.random(species.n_nodes)
    lengths = locus.branch_lengths(pieces)

    def between(tree, first, second):
        return [n for n in tree.upward if (first in tree.tips_of(n)) != (second in tree.tips_of(n))]

    for other in locus.tree.names[1:]:
        branches = set(locus.branch[between(locus.tree, locus.tree.names[0], other)])
        expected = pieces[between(species, locus.tree.names[0], other)].sum()
        assert lengths[list(branches)].sum() == pytest.approx(expected)


def test_a_deep_ladder_needs_no_recursion():
    n = 20_000
    children = [[] for _ in range(n)] + [[0, 1]] + [[n + step, step + 2] for step in range(n - 2)]
    tree, _ = Tree.from_children(children, [f"s{tip}" for tip in range(n)], 2 * n - 2)
    assert LocusTree.of(tree, np.array([0, 5, n - 1])).branch_lengths(np.ones(tree.n_nodes)).tolist() == [5, 1, n - 5]
