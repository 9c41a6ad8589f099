"""The tree file of a control file: rooted, binary, and with its labels understood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from softclock.arrays import Ints
from softclock.errors import InputError
from softclock.formats.control import Setting
from softclock.formats.findings import Findings, Species, listing
from softclock.formats.newick import Newick, parse_newick
from softclock.formats.notation import Annotation, parse_annotation
from softclock.formats.size_limits import MAX_TIPS
from softclock.formats.text import NOT_UTF8, NUMBER, UNREADABLE, excerpt, line_at, read_text
from softclock.model.tree import Tree

_HEADER = re.compile(r"\s*+([0-9]{1,9})(?:[ \t]++[0-9]++)?\s*+\(")
_ON_TIP = re.compile(rf"[<>]\s*+{NUMBER}|\s(?:[LUBG]|S[NT]|S2N)\s*+[({{]\s*+{NUMBER}", re.IGNORECASE)
_TIP_BRACE = re.compile(r"\s*#\d+$")
_IN_METADATA = re.compile(rf"\b(?:[LUBG]|S[NT]|S2N)\({NUMBER}[^()]*+\)|(?:[<>]{NUMBER})+")


@dataclass(frozen=True, eq=False)
class SpeciesTree:
    tree: Tree
    annotations: dict[int, Annotation] = field(default_factory=dict)
    places: dict[int, str] = field(default_factory=dict)  # of the annotations


def read_species_tree(
    path: Path, findings: Findings, label_findings: Findings | None, outgroup: Setting | None = None
) -> SpeciesTree:
    """Raises if there is no tree; other problems, polytomies among them, go to `findings`.

    Those of the labels go to `label_findings`; without that, the labels are not read.
    """
    text = read_text(path, errors="replace")
    newick = parse_newick(text, path)
    for node, word in chain(enumerate(newick.tree.names), enumerate(newick.labels)):
        if UNREADABLE in word:
            raise InputError(f"{newick.place(node)}: {NOT_UTF8}")
    names = tuple(_TIP_BRACE.sub("", name) or name for name in newick.tree.names)
    if not 2 <= len(names) <= MAX_TIPS or len(set(names)) < len(names):
        raise InputError(f"{path}: the tree has {len(set(names)):,} distinct tips; give from 2 to {MAX_TIPS:,}")
    if (header := _HEADER.match(text)) and int(header[1]) != len(names):
        problem = f"the header says {header[1]} species but the tree has {len(names)}"
        cure = "look for a missing comma, or correct or remove the header"
        findings.refuse(f"{path}:{line_at(text, header.start(1))}", f"{problem}; {cure}")
    written = Tree(newick.tree.parent, names)
    tree, written_node = written.restricted(range(written.n_tips))
    if outgroup:
        tree, old = rooted_by_outgroup(tree, find_tips(outgroup.value, Species(names), outgroup.place), outgroup.place)
        written_node = np.where(old < 0, -1, written_node[old])
    _require_binary(tree, newick, written_node, findings)
    if not label_findings:
        return SpeciesTree(tree)

    species_tree, findings = SpeciesTree(tree), label_findings
    tip_of = {name: tip for tip, name in enumerate(tree.names)}
    kept = {old: new for new, old in enumerate(written_node.tolist())}
    for node, annotation in read_annotations(newick, findings).items():
        place = newick.place(node)
        while len(written.children[node]) == 1:
            node = written.children[node][0]
        clade = kept.get(node)
        if clade is None and outgroup:  # the clade may have survived under another node
            clade = tree.mrca(tip_of[name] for name in written.tips_of(node))
            clade = clade if np.ptp(tree.tip_range[clade]) == np.ptp(written.tip_range[node]) else None
        if clade is not None and clade >= tree.n_tips and clade not in species_tree.annotations:
            species_tree.annotations[clade], species_tree.places[clade] = annotation, place
        elif annotation.calibration or annotation.brace:
            fault = "is no clade once the tree is rooted" if clade is None else "stands in two pairs of brackets"
            findings.refuse(place, f"{written.describe(node)} is calibrated but {fault}; move the calibration")
    return species_tree


def read_lone_tree(path: Path) -> SpeciesTree:
    """One that comes without a control file, so its problems are raised at once."""
    findings = Findings()
    with findings.gathering():
        species = read_species_tree(path, findings, findings)
    findings.raise_problems()
    return species


def find_tips(text: str, species: Species, place: str) -> list[int]:
    """Names with commas, semicolons or spaces between them; a name may itself hold spaces."""
    names: list[str] = []
    for part in [text] if species.find(text) is not None else re.split(r"[,;|\n]", text):
        words = part.split()
        apart = species.find(part) is None and any(species.find(word) is not None for word in words)
        names.extend(words if apart or not words else [part.strip()])
    return species.tips(names, [place] * len(names))


def read_annotations(newick: Newick, findings: Findings) -> dict[int, Annotation]:
    tree, annotations = newick.tree, {}
    for node, (label, comment) in enumerate(zip(newick.labels, newick.comments, strict=True)):
        is_tip = node < tree.n_tips
        in_name = is_tip and (_ON_TIP.search(tree.names[node]) or _TIP_BRACE.search(tree.names[node]))
        if not (label or comment or in_name):
            continue
        place = newick.place(node)
        if comment.startswith("&"):  # another program's metadata
            comment = " ".join(_IN_METADATA.findall(comment))
        try:
            annotation = _label_and_comment(in_name[0] if in_name and "#" in in_name[0] else label, comment)
        except ValueError as error:
            findings.refuse(place, f"on {excerpt(tree.describe(node), 130)}, {error}")
            continue
        if not is_tip:
            if annotation != Annotation():
                annotations[node] = annotation
        elif annotation.calibration or _ON_TIP.search(tree.names[node]):
            cure = "Tips cannot be calibrated: put it after a clade's `)`, or date the tips with TipDate."
            findings.refuse(place, f"{excerpt(tree.names[node])} has a calibration. {cure}")
        elif annotation.brace:
            findings.warn(f"{place}: the label #{annotation.brace} on a tip has no effect.")
        elif label:
            findings.refuse(place, f"`{excerpt(label)}` follows the tip {excerpt(tree.names[node])}; add a comma")
    return annotations


def _label_and_comment(label: str, comment: str) -> Annotation:
    """A comment may hold a calibration or a brace, but does not name the clade."""
    outside, inside = parse_annotation(label), parse_annotation(comment)
    if (outside.calibration and inside.calibration) or (outside.brace and inside.brace):
        return parse_annotation(f"{label} {comment}")
    source = inside if inside.calibration else outside
    return Annotation(source.calibration, source.ma_per_unit, outside.brace or inside.brace, outside.name)


def _require_binary(tree: Tree, newick: Newick, written_node: Ints, findings: Findings) -> None:
    for node in (node for node in tree.internal if len(tree.children[node]) > 2):
        children = tree.children[node]
        parts = listing([tree.describe(child) for child in children])
        if node == tree.root and len(children) == 3:
            cure = "Name an outgroup with `outgroup = NAME`, or for init with --outgroup NAME"
            problem = f"the tree is unrooted: its base joins {parts}. {cure}"
        else:
            problem = f"{tree.describe(node)} has {len(children)} children, {parts}; resolve it into pairs"
        findings.refuse(newick.place(written_node[node]), problem)


def rooted_by_outgroup(tree: Tree, outgroup: Sequence[int], place: str) -> tuple[Tree, Ints]:
    """The tree with its root on the branch to the outgroup, and each node's old index (-1 if its clade is new)."""
    chosen = np.zeros(tree.n_tips + 1, dtype=np.int64)
    chosen[np.array(outgroup, dtype=np.int64) + 1] = 1
    inside, size = np.diff(chosen.cumsum()[tree.tip_range])[:, 0], np.diff(tree.tip_range)[:, 0]
    total = chosen.sum()
    is_outgroup = (inside == total) & (size == total)
    (splits,) = np.nonzero(is_outgroup | ((inside == 0) & (size == tree.n_tips - total)))
    if total in (0, tree.n_tips) or not len(splits):
        names = listing([tree.names[tip] for tip in outgroup])
        raise InputError(f"{place}: no branch parts the outgroup ({names}) from the other tips; list one whole clade")
    if len(splits) == 2:
        return tree, np.arange(tree.n_nodes)

    # Turn round the path from that branch to the old root.
    children = [list(pair) for pair in tree.children]
    node = int(splits[0])
    above = int(tree.parent[node])
    children.append([above, node] if is_outgroup[node] else [node, above])
    turned, holder = [tree.n_nodes], tree.n_nodes
    while above >= 0:
        children[above].remove(node)
        if above != tree.root:
            children[above].append(int(tree.parent[above]))
        elif len(children[above]) == 1:
            children[holder][children[holder].index(above)] = children[above][0]
        turned.append(above)
        node, holder, above = above, above, int(tree.parent[above])
    rooted, old = Tree.from_children(children, tree.names, tree.n_nodes)
    return rooted, np.where(np.isin(old, turned), -1, old)
