import io

import numpy as np
import pytest
from Bio import Phylo

from softclock.errors import InputError
from softclock.formats.newick import format_newick, iterate_trees, parse_newick
from softclock.formats.size_limits import MAX_TREE_TIPS
from softclock.model.tree import Tree

NAMES = ["a", "b c", "it's", "(x)", "[y]", "p:q", "=1+1", "<b>", 'say "hi"', "semi;colon", "é_1", "'", "7"]


def random_tree(generator, names):
    children, subtrees = [[] for _ in names], list(range(len(names)))
    while len(subtrees) > 1:
        generator.shuffle(subtrees)
        size = generator.integers(2, 4)
        children.append(subtrees[:size])
        subtrees = [*subtrees[size:], len(children) - 1]
    return Tree.from_children(children, names, subtrees[0])[0]


@pytest.mark.parametrize("seed", range(20))
def test_round_trip(seed):
    generator = np.random.default_rng(seed)
    tree = random_tree(generator, NAMES)
    lengths = 10 ** generator.uniform(-12, 9, tree.n_nodes)
    labels = {node: str(generator.choice(NAMES)) for node in tree.internal}
    read = parse_newick(format_newick(tree, lengths, labels, {0: "&rate=1"}))
    assert (read.tree.names, read.tree.parent.tolist()) == (tree.names, tree.parent.tolist())
    assert (read.labels[tree.root :], read.comments[0]) == (tuple(labels.values()), "&rate=1")
    np.testing.assert_allclose(read.lengths[tree.upward], lengths[tree.upward], rtol=1e-11)


def test_biopython_reads_the_same_tree():
    tree = random_tree(np.random.default_rng(0), ["a", "b c", "(x)", "d", "e", "p:q"])
    theirs = Phylo.read(io.StringIO(format_newick(tree, np.ones(tree.n_nodes))), "newick")
    clades = [tuple(tip.name for tip in clade.get_terminals()) for clade in theirs.get_nonterminals()]
    assert clades == [tree.tips_of(node) for node in tree.internal]


def test_deep_ladder():
    text = "(" * 19_999 + "t0" + "".join(f",t{tip})" for tip in range(1, 20_000)) + ";"
    assert format_newick(parse_newick(text).tree) == text


def test_nesting_past_the_limit():
    with pytest.raises(InputError, match="limit"):
        parse_newick("(" * (MAX_TREE_TIPS + 1))


def test_several_trees():
    assert [n.tree.names for n in iterate_trees("2 3\n(a,b);(b,a);\n\n[&R] (c,d);\nnotes")] == [
        ("a", "b"),
        ("b", "a"),
        ("c", "d"),
    ]
    nexus = "#nexus\n[tree x = (no);]\nbegin trees;\ntranslate 1 a,\n2 'b c';\n"
    nexus += "tree * one [&lnP=-1] = (1,2);\nUTREE 2 = (2,1);\nend;"
    assert [(n.name, n.tree.names, n.lines[0]) for n in iterate_trees(nexus)] == [
        ("one", ("a", "b c"), 6),
        ("2", ("b c", "a"), 7),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "(a:1:2,b);",
        "(a:x,b);",
        "(a:1e,b);",
        "(a:1.2.3,b);",
        "('a,b);",
        "(a[,b);",
        "(a:1e999,b);",
        "(a:0.1 b:0.2,c);",
        "(a:0,1,b:0,2);",
    ],
)
def test_damage_is_located(text):
    with pytest.raises(InputError, match=r"my\.tree:2: "):
        parse_newick("\n" + text, "my.tree")
