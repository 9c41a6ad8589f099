"""Newick and NEXUS trees, read and written without recursion.

General readers cut unquoted calibrations such as B(1, 2) into tips, silently; this one keeps them as labels.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.errors import InputError
from softclock.formats.size_limits import MAX_NAME, MAX_TREE_TIPS
from softclock.formats.text import NUMBER, QUOTES, excerpt, line_at, unclosed_comment, unquote, without_inner_comments
from softclock.model.tree import Tree

_COMMENT = r"\[[^\]]*+\]"
_CALIBRATION = rf"[{QUOTES}]\s*+(?:[<>@#]|(?i:[LUBG]|S[NT]|S2N|SN2)\s*+[({{])"
_QUOTED = r"""'(?:[^']|'')*+'|"[^"]*+"|[\u2018\u2019][^\u2018\u2019']*+.|[\u201c\u201d][^\u201c\u201d"]*+."""
_ARGUMENTS = r"[A-Za-z]\s*+\(\s*+[-+.\d][-+.,\d\seE]*+\)|\{[^{}()]*+\}"  # numbers alone, so never a clade
_OPENING = re.compile(rf"(?:[\s(]++|{_COMMENT})*+")
_PLAIN_NODE = re.compile(rf"([^\s(),:;\[\]{{{QUOTES}]*+)(?::\s*+({NUMBER}))?\s*+([,);])")
_PIECE = re.compile(
    rf"\s*+(?:(?P<comment>{_COMMENT})"
    rf"|:\s*+(?P<before>(?:{_COMMENT}\s*+)*+)(?P<length>{NUMBER})(?![\d.+-]|[eE]\b)"
    # MCMCtree lets any quote close a calibration.
    rf"|(?P<quoted>{_CALIBRATION}[^{QUOTES}]*+[{QUOTES}](?!')|{_QUOTED})"
    rf"|(?P<bare>(?![{QUOTES}])(?:{_ARGUMENTS}|(?!{_CALIBRATION})[^(),:;\[\]{{])++)"
    r"|(?P<end>[,);]|\Z))"
)
_NEXUS = re.compile(r"\s*+#nexus\b", re.IGNORECASE)
_TREE_LINE = re.compile(rf"{_COMMENT}|(?P<unclosed>\[)|(?P<start>(?:^|(?<=[;=\]]))[ \t\d]*+(?=\())", re.MULTILINE)
_COMMAND = re.compile(rf"(?:\s++|{_COMMENT})*+(\w*+)")
_TREE_NAME = re.compile(rf"((?:{_COMMENT}|'[^']*+'|[^=;\['])*+)=")
_REST_OF_COMMAND = re.compile(rf"(?:{_COMMENT}|(?<!\w)'[^']*+'|[^;\[])*+;")
_WORD = re.compile(rf"{_COMMENT}|({_QUOTED}|[^\s,;\[]++)")
_NEEDS_QUOTES = re.compile(rf"[\s(),:;\[\]{{}}=<>#&{QUOTES}]")


@dataclass(frozen=True, eq=False)
class Newick:
    """Each array and tuple has an entry for every node of `tree`."""

    tree: Tree  # nodes may have any number of children, one included
    lengths: Floats  # NaN where absent
    labels: tuple[str, ...]  # without quotes; on a tip, whatever follows its name
    comments: tuple[str, ...]  # the text in square brackets
    lines: Ints
    source: object  # the file, for messages
    name: str = ""  # in a NEXUS file

    def place(self, node: int | None = None) -> str:
        """Of a node, or of the whole tree."""
        return f"{self.source}:{self.lines.min() if node is None else self.lines[node]}"


def parse_newick(text: str, source: object = "tree") -> Newick:
    """The first tree of a Newick or NEXUS text. What follows it is not read."""
    return next(iterate_trees(text, source))


def iterate_trees(text: str, source: object = "tree") -> Iterator[Newick]:
    """Every tree of a Newick or NEXUS text, of which there must be at least one."""
    text = without_inner_comments(text)
    nexus = _NEXUS.match(text)
    trees = _nexus_trees(text, nexus.end(), source) if nexus else _plain_trees(text, source)
    first = next(trees, None)
    if first is None:
        raise InputError(f"{source}: no tree found; give a Newick tree such as ((a, b), c);")
    yield first
    yield from trees


def _plain_trees(text: str, source: object) -> Iterator[Newick]:
    """A tree starts a line, or follows a PAML header; other text is a title or a note."""
    position, line = 0, 1
    while found := _TREE_LINE.search(text, position):
        end = found.end()
        if found["unclosed"]:
            raise unclosed_comment(source, text, found.start())
        if found["start"] is not None:
            newick, end = parse_at(text, end, source, line + text.count("\n", position, end))
            yield newick
        position, line = end, line + text.count("\n", position, end)


def _nexus_trees(text: str, position: int, source: object) -> Iterator[Newick]:
    translation: dict[str, str] = {}
    line = line_at(text, position)
    while command := _COMMAND.match(text, position):
        word = command[1].lower()
        if word in ("tree", "utree") and (named := _TREE_NAME.match(text, command.end())):
            newick, end = parse_at(text, named.end(), source, line + text.count("\n", position, named.end()))
            names = tuple(translation.get(name, name) for name in newick.tree.names)
            _refuse_repeats(names, f"{source}:{line}")
            title = " ".join(name for name in _words(named[1]) if name != "*")
            yield replace(newick, tree=Tree(newick.tree.parent, names), name=title)
        elif rest := _REST_OF_COMMAND.match(text, command.end()):
            end = rest.end()
            if word == "translate":
                words = _words(rest[0])
                if len(words) % 2 or not all(0 < len(word) <= MAX_NAME for word in words):
                    raise InputError(f"{source}:{line}: translate needs pairs, as in `1 Homo, 2 'Pan paniscus';`")
                translation = dict(zip(words[::2], words[1::2], strict=True))
        elif (unclosed := text.find("[", max(position, text.rfind("]")))) >= 0:
            raise unclosed_comment(source, text, unclosed)
        else:
            return
        position, line = end, line + text.count("\n", position, end)


def _words(text: str) -> list[str]:
    return [unquote(word) for word in _WORD.findall(text) if word]


def parse_at(text: str, start: int, source: object, first_line: int = 1) -> tuple[Newick, int]:
    """The tree that begins at `start`, which is on `first_line`, and the position after it."""

    def failure(position: int, problem: str) -> InputError:
        line = first_line + text.count("\n", start, position)
        near = excerpt(text[max(start, position - 15) : position + 25])
        return InputError(f"{source}:{line}: near `{near}`, {problem}")

    # A row for each node: its parent's rank among the internal nodes, length, label, comment and position.
    tips: list[tuple[int, float, str, str, int]] = []
    internal: list[tuple[int, float, str, str, int]] = []
    names: list[str] = []
    unclosed = [-1]
    position, separator = start, ","
    while True:
        at_tip = separator == ","
        if at_tip and (opening := _OPENING.match(text, position)) and opening[0]:
            depth = (re.sub(_COMMENT, "", opening[0]) if "[" in opening[0] else opening[0]).count("(")
            if max(len(internal) + depth, len(tips)) > MAX_TREE_TIPS:
                raise failure(position, f"the tree passes the limit of {MAX_TREE_TIPS:,} tips or clades")
            unclosed.extend(range(len(internal), len(internal) + depth))
            internal.extend([(-1, math.nan, "", "", position)] * depth)
            position = opening.end()
        if at_tip and len(unclosed) == 1:
            raise failure(position, "a tree must start with `(`")

        if plain := _PLAIN_NODE.match(text, position):
            label, written, separator = plain.groups()
            words, length, comment, end = [label], float(written or "nan"), "", plain.end()
        else:
            words, length, comment, separator, end = _decorated_node(text, position)
            if separator == "?":
                raise failure(end, "look for a missing comma, an unclosed quote or bracket, or a bad branch length")
        if abs(length) > 1e100:
            raise failure(position, "the branch length is too large to compute with; correct it")

        if at_tip:
            if not words or not words[0]:
                raise failure(position, "a tip has no name; look for a stray comma or bracket")
            only_digits = math.isnan(length) and words[0].isdigit()
            if only_digits and re.search(r":\s*\d+,$", text[max(position - 20, 0) : position]):
                raise failure(position, "a comma seems to be a decimal mark; write lengths as 0.5")
            if len(words[0]) > MAX_NAME or "\n" in words[0]:
                raise failure(position, f"a name runs past its line or {MAX_NAME} characters; look for a missing comma")
            names.append(words[0])
            tips.append((unclosed[-1], length, " ".join(words[1:]), comment, position))
        else:
            node = unclosed.pop()
            internal[node] = (unclosed[-1], length, " ".join(words), comment, position)
        position = end
        if len(unclosed) == 1:
            if separator in (",", ")"):
                raise failure(end - 1, "the tree has closed already; remove a `)` or add a `(`")
            break
        if separator not in (",", ")"):
            raise failure(end, f"the tree ends with {len(unclosed) - 1} `(` unclosed; add the missing `)`")

    _refuse_repeats(names, f"{source}:{first_line}")
    ranks, lengths, labels, comments, positions = zip(*tips, *internal, strict=True)
    parent = np.array(ranks) + len(tips)
    parent[len(tips)] = -1
    line_ends = [start + found.start() for found in re.finditer("\n", text[start:position])]
    lines = first_line + np.searchsorted(line_ends, positions)
    return Newick(Tree(parent, tuple(names)), np.array(lengths), labels, comments, lines, source), position


def _decorated_node(text: str, position: int) -> tuple[list[str], float, str, str, int]:
    """A node's words, length and comment, the separator after them (`?` if unreadable), and the position reached."""
    words: list[str] = []
    comments: list[str] = []
    length = math.nan
    while (piece := _PIECE.match(text, position)) and (not piece["length"] or math.isnan(length)):
        position = piece.end()
        if piece["end"] is not None:
            return words, length, " ".join(comments), piece["end"], position
        if piece["length"]:
            length = float(piece["length"])
            comments.extend(comment[1:-1] for comment in re.findall(_COMMENT, piece["before"]))
        elif piece["comment"]:
            comments.append(piece["comment"][1:-1])
        else:
            words.append(unquote(piece["quoted"]) if piece["quoted"] else piece["bare"].strip())
    return words, length, "", "?", position


def _refuse_repeats(names: Sequence[str], place: str) -> None:
    if len(set(names)) < len(names):
        repeated = ", ".join(excerpt(name) for name, count in Counter(names).most_common(10) if count > 1)
        raise InputError(f"{place}: the tree has more than one tip named {repeated}; give each a name of its own")


def quote(name: str) -> str:
    """A name as Newick and NEXUS need it."""
    return "'" + name.replace("'", "''") + "'" if _NEEDS_QUOTES.search(name) else name


def format_newick(
    tree: Tree,
    lengths: Floats | None = None,
    labels: Mapping[int, str] | None = None,
    comments: Mapping[int, str] | None = None,
    *,
    number_format: str = ".12g",
    space: str = "",
    quoted: Callable[[str], str] = quote,
) -> str:
    """One line that ends in `;`.

    Lengths, labels and comments go by node. A tip's label replaces its name; comments get their square brackets
    here. The root's length, and any that is NaN, is left out. `space` follows each comma and colon.
    """
    labels, names = labels or {}, [*tree.names, *[""] * len(tree.internal)]
    texts = [quoted(labels.get(node) or name) for node, name in enumerate(names)]
    for node, comment in (comments or {}).items():
        texts[node] += f"[{comment}]" if comment else ""
    if lengths is not None:
        for node, length in enumerate(np.asarray(lengths, dtype=float).tolist()):
            if node != tree.root and not math.isnan(length):
                texts[node] += f":{space}{length:{number_format}}"

    parent = tree.parent.tolist()
    parts: list[str] = []
    unclosed = [-1]
    for node in tree.preorder.tolist():
        while unclosed[-1] != parent[node]:
            parts.append(")" + texts[unclosed.pop()])
        if parts and parts[-1] != "(":
            parts.append("," + space)
        if node < tree.n_tips:
            parts.append(texts[node])
        else:
            parts.append("(")
            unclosed.append(node)
    parts.extend(")" + texts[node] for node in reversed(unclosed[1:]))
    return "".join(parts) + ";"
