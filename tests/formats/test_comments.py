"""Comments in square brackets nest, in every file that has them."""

import random

import pytest

from softclock.errors import InputError
from softclock.formats.newick import iterate_trees, parse_newick
from softclock.formats.text import without_comments


def comment(generator, depth=0):
    words = ["tree old = (x,y);", "it's", "\n", ";", "charset old = 1-30;", "matrix", "(a,b);"]
    parts = [
        comment(generator, depth + 1) if depth < 4 and generator.random() < 0.4 else generator.choice(words)
        for _ in range(generator.randrange(4))
    ]
    return f"[{' '.join(parts)}]"


def test_comments_change_no_tree_alignment_or_partition(study):
    rows = "".join(f"~{name} {row[:9]}[a[b]]{row[9:]}\n" for name, row in study.sequences.items())
    files = {
        "apes.tree": f"#NEXUS\n~begin trees;~\n~tree one = ~{study.tree[4:]}~end;",
        "apes.phy": f"#NEXUS\n~begin data;~dimensions ntax=5 nchar=30;~format datatype=dna;~matrix\n{rows};~end;",
        "sets.nex": "#NEXUS\n~begin sets;~charset a = 1-9 ~;~charset b = 10-30;~end;",
    }

    def meaning(filler):
        for name, text in files.items():
            study.write(name, "".join(piece + filler() for piece in text.split("~")))
        return study.meaning(study.load(partitions="sets.nex", ndata=None))

    clean, generator = meaning(str), random.Random(1)
    assert all(meaning(lambda: comment(generator)) == clean for _ in range(40))


def test_nested_comments_in_plain_newick():
    text = "[old: [&R]\n((a,c),b);\n]\n((a,b)[B(1,2) [was B(3,4)]],'c [x');\n[[]\n(p,q);]"
    (newick,) = iterate_trees(text)
    assert newick.tree.names == ("a", "b", "c [x") and newick.comments[4].strip() == "B(1,2)"
    assert newick.lines.tolist() == [4] * 5


def test_any_depth_and_quoted_brackets():
    assert without_comments("a" + "[" * 5000 + "\n" + "]" * 5000 + "b 'c [d]'", "f") == "a\nb 'c [d]'"


@pytest.mark.parametrize("start", ["#NEXUS\nbegin trees;", "title\n"])
@pytest.mark.parametrize("read", [parse_newick, without_comments])
def test_comment_that_never_ends_is_refused(read, start):
    with pytest.raises(InputError, match="f:3: the comment that starts here never closes"):
        read(start + "\n[tree a = [&R] (a,b);\ntree b = [&R] (a,b);\nend;", "f")
