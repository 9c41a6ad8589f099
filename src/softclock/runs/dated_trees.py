"""The dated tree as other programs read it. Nodes stand at their mean ages."""

import re
from collections import Counter

import numpy as np

from softclock.config.units import dates, has_dates, shown, unit_name, years
from softclock.formats.newick import format_newick, quote
from softclock.formats.table import printable
from softclock.model.parameters import age_column
from softclock.runs.result import Result

_NO_BRACKETS = str.maketrans("[]", "()")
# Readers in R look for these signs even inside comments.
_IN_COMMENT = str.maketrans("[];", "(),", "'\"")


def format_timetree(result: Result) -> str:
    """Plain Newick, in Ma where the time unit is known."""
    analysis, tree = result.analysis, result.analysis.model.tree
    lengths = shown(tree.durations(result.mean_ages), analysis.time_scale)
    return "".join(map(_comment, _prior_note(result))) + format_newick(tree, lengths, analysis.clade_names) + "\n"


def format_annotated(result: Result) -> str:
    """NEXUS with the annotations of BEAST's summary trees. All are numbers, or treeio would read them all as text."""
    analysis = result.analysis
    tree, scale = analysis.model.tree, analysis.time_scale
    comments = {}
    for node, row in zip(tree.internal, result.ages, strict=True):
        fields = [
            f"node_number={node + 1}",
            f"height={row['mean']:.8g}",
            f"height_median={row['median']:.8g}",
            f"height_95%_HPD={{{row['hpd_lower']:.8g},{row['hpd_upper']:.8g}}}",
            f"height_95%_CI={{{row['lower']:.8g},{row['upper']:.8g}}}",
        ]
        if has_dates(scale):
            fields.append(f"date={years(result.mean_ages[node], scale):.10g}")
        comments[node] = "&" + ",".join(fields)
    labels = _node_labels(result)
    newick = format_newick(tree, shown(tree.durations(result.mean_ages), scale), labels, comments)
    taxa = "".join(f"\t\t{quote(name)}\n" for name in tree.names)
    notes = [*_prior_note(result), f"Mean ages in {unit_name(scale)}. CI is the equal-tail interval.", result.verdict]
    notes += [
        f"{labels[node]} is {name}" for node, name in analysis.clade_names.items() if labels.get(node, name) != name
    ]
    return (
        "#NEXUS\n"
        + "".join(f"{_comment(note)}\n" for note in notes)
        + f"BEGIN TAXA;\n\tDIMENSIONS NTAX={tree.n_tips};\n\tTAXLABELS\n{taxa}\t;\nEND;\n"
        f"BEGIN TREES;\n\tTREE timetree = [&R] {newick}\nEND;\n"
    )


def _node_labels(result: Result) -> dict[int, str]:
    """Readers may find a node's annotations by its label, so no node has one, or each has its own, without quotes."""
    tree = result.analysis.model.tree
    names = {node: re.sub(r"[^\w.-]+", "_", name).strip("_") for node, name in result.analysis.clade_names.items()}
    labels = {node: names.get(node) or age_column(node) for node in tree.internal} if names else {}
    uses = Counter([*tree.names, *labels.values()])
    return {node: label if uses[label] == 1 else f"{label}_{node + 1}" for node, label in labels.items()}


def format_figtree(result: Result) -> str:
    """MCMCtree's FigTree.tre, in the time unit of `mcmcfile`. MCMCtreeR counts its lines, tabs and brackets."""
    scale = result.analysis.time_scale
    notes = _prior_note(result) + ([] if result.status == "converged" else [result.verdict])
    if has_dates(scale):
        latest, before = dates([0, 1], scale)
        notes.append(f"For dates in FigTree, under Time Scale set offset {latest:.10g} and scale {before - latest:g}.")
    elif scale.ma_per_unit:
        notes.append(f"One time unit is {scale.ma_per_unit:g} Ma. timetree.nex has this tree in Ma.")
    text = f"#NEXUS\nBEGIN TREES;\n\n\tUTREE 1 = {mcmctree_newick(result, result.intervals(hpd=True))}\n\nEND;\n"
    return text + "".join(f"\n{_comment(note)}\n" for note in notes)


def mcmctree_newick(result: Result, intervals: np.ndarray | None = None) -> str:
    """With MCMCtree's spacing, which scripts match, and no clade names, which MCMCtreeR takes for node numbers."""
    tree = result.analysis.model.tree
    labels = {tip: printable(name).translate(_NO_BRACKETS) for tip, name in enumerate(tree.names)}
    limits = () if intervals is None else zip(tree.internal, intervals.tolist(), strict=True)
    comments = {node: f"&95%HPD={{{lower:.6g}, {upper:.6g}}}" for node, (lower, upper) in limits}
    lengths = tree.durations(result.mean_ages)
    return format_newick(tree, lengths, labels, comments, number_format=".10g", space=" ").replace("[", " [")


def _prior_note(result: Result) -> list[str]:
    return ["A sample of the prior. These ages use no sequence data."] if result.distribution == "Prior" else []


def _comment(note: str) -> str:
    """treeio takes a line with `tree` and `=` for a tree."""
    return "[" + re.sub(r" ?= ?", " ", printable(note)).translate(_IN_COMMENT) + "]"
