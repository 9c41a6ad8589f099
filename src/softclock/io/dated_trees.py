"""The dated tree as other programs read it. Nodes stand at their mean ages."""

import numpy as np

from softclock.io.newick import format_newick, quote
from softclock.result import Result
from softclock.table import printable
from softclock.units import date_text, dates, has_dates, shown, unit_name

_NO_BRACKETS = str.maketrans("[]", "()")
_PLAIN_VALUE = str.maketrans('[]"', "()'")


def format_timetree(result: Result) -> str:
    """Plain Newick, in Ma where the time unit is known."""
    analysis = result.analysis
    lengths = shown(analysis.model.tree.durations(result.mean_ages), analysis.time_scale)
    return format_newick(analysis.model.tree, lengths, analysis.clade_names) + "\n"


def format_annotated(result: Result) -> str:
    """NEXUS with the annotations of BEAST's summary trees, which FigTree and treeio read."""
    analysis = result.analysis
    tree, scale = analysis.model.tree, analysis.time_scale
    comments = {}
    for node, row in zip(tree.internal, result.ages, strict=True):
        fields = [
            f'node="{row["node"]}"',
            f"height={row['mean']:.8g}",
            f"height_median={row['median']:.8g}",
            f"height_95%_HPD={{{row['hpd_lower']:.8g},{row['hpd_upper']:.8g}}}",
            f"height_95%_CI={{{row['lower']:.8g},{row['upper']:.8g}}}",
        ]
        if node in analysis.clade_names:
            fields.append(f'clade="{printable(analysis.clade_names[node]).translate(_PLAIN_VALUE)}"')
        if has_dates(scale):
            fields.append(f'date="{date_text(result.mean_ages[node], scale)}"')
        comments[node] = "&" + ",".join(fields)
    newick = format_newick(tree, shown(tree.durations(result.mean_ages), scale), comments=comments)
    taxa = "".join(f"\t\t{quote(name)}\n" for name in tree.names)
    return (
        f"#NEXUS\n[Mean ages in {unit_name(scale)}; CI is the equal-tail interval. {_in_comment(result.verdict)}]\n"
        f"BEGIN TAXA;\n\tDIMENSIONS NTAX={tree.n_tips};\n\tTAXLABELS\n{taxa}\t;\nEND;\n"
        f"BEGIN TREES;\n\tTREE timetree = [&R] {newick}\nEND;\n"
    )


def format_figtree(result: Result) -> str:
    """MCMCtree's FigTree.tre, in the time unit of `mcmcfile`. MCMCtreeR counts its lines, tabs and brackets."""
    scale = result.analysis.time_scale
    notes = [] if result.converged else [result.verdict]
    if has_dates(scale):
        latest, before = dates([0, 1], scale)
        notes.append(f"For dates in FigTree, under Time Scale set offset = {latest:.10g}, scale = {before - latest:g}.")
    elif scale.ma_per_unit:
        notes.append(f"One time unit is {scale.ma_per_unit:g} Ma. timetree.nex has this tree in Ma.")
    text = f"#NEXUS\nBEGIN TREES;\n\n\tUTREE 1 = {mcmctree_newick(result, result.intervals(hpd=True))}\n\nEND;\n"
    return text + "".join(f"\n[{_in_comment(note)}]\n" for note in notes)


def mcmctree_newick(result: Result, intervals: np.ndarray | None = None) -> str:
    """With MCMCtree's spacing, which users' scripts match."""
    tree = result.analysis.model.tree
    names = dict(enumerate(tree.names)) | result.analysis.clade_names
    labels = {node: _in_comment(name) for node, name in names.items()}
    limits = () if intervals is None else zip(tree.internal, intervals.tolist(), strict=True)
    comments = {node: f"&95%HPD={{{lower:.6g}, {upper:.6g}}}" for node, (lower, upper) in limits}
    lengths = tree.durations(result.mean_ages)
    return format_newick(tree, lengths, labels, comments, number_format=".10g", comma=", ", colon=": ").replace(
        "[", " ["
    )


def _in_comment(text: str) -> str:
    return printable(text).translate(_NO_BRACKETS)
