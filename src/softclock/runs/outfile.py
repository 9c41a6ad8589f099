"""MCMCtree's main output file, in its order and with the lines that users' scripts look for."""

import math
import re
from collections import defaultdict

import numpy as np

from softclock import __version__
from softclock.config.units import date_text, has_dates, shown
from softclock.formats.newick import format_newick
from softclock.formats.table import printable
from softclock.model.loci import Alignment
from softclock.runs.dated_trees import mcmctree_newick
from softclock.runs.result import Result

_BRANCH_RATE = re.compile(r"r_(?:g(\d+)_)?n(\d+)")


def format_outfile(result: Result) -> str:
    analysis, summary = result.analysis, result.summary
    tree = analysis.model.tree
    numbers = {node: str(node + 1) for node in tree.internal}
    numbers |= {tip: f"{tip + 1}_{name}" for tip, name in enumerate(tree.names)}
    blocks = [f"SOFTCLOCK (version {__version__}) {analysis.settings.get('seqfile', '')}".rstrip(), result.verdict]
    blocks += [f"Warning: {printable(warning)}" for warning in result.warnings]
    for number, locus in enumerate(analysis.model.loci, 1):
        if isinstance(locus.data, Alignment):
            sizes = len(locus.tree.tips), round(locus.data.n_sites), len(locus.data.weights)
            blocks.append("*** Locus {} ***\n{} species, {} sites, {} site patterns".format(number, *sizes))
    if not result.imported:
        minutes, seconds = divmod(round(result.timings.get("total", sum(result.timings.values()))), 60)
        means = " ".join(f"{mean:.6g}" for mean in summary["mean"])
        blocks.append(f"Time used: {minutes:2d}:{seconds:02d}\nmean of parameters using all iterations\n{means}")
    blocks.append(
        "Species tree for FigTree.  Branch lengths = posterior mean times; 95% CIs = labels\n"
        + re.sub(r"\)(\d+)(?=[,);])", r") \1 ", format_newick(tree, labels=numbers, space=" "))
    )
    if not result.imported:
        blocks.append(mcmctree_newick(result))
    blocks += [mcmctree_newick(result, result.intervals(hpd=True)), *_rategrams(result)]
    blocks += ["Posterior mean (95% Equal-tail CI) (95% HPD CI) HPD-CI-width", "\n".join(_rows(result))]
    if result.fossil_errors:
        rows = (f"node {node + 1}: {chance:.4f}" for node, chance in sorted(result.fossil_errors.items()))
        blocks.append("\n".join(["Probability that each calibration is in error", *rows]))
    return "\n\n".join(blocks) + "\n"


def _rategrams(result: Result) -> list[str]:
    tree = result.analysis.model.tree
    rates: dict[int, np.ndarray] = defaultdict(lambda: np.full(tree.n_nodes, np.nan))
    for column, mean in result.summary[["column", "mean"]].tolist():
        if (found := _BRANCH_RATE.fullmatch(column)) and int(found[2]) <= tree.n_nodes:
            rates[int(found[1] or 1)][int(found[2]) - 1] = mean
    return [
        f"rategram locus {locus}:\n{format_newick(tree, means, number_format='.6g', space=' ')}"
        for locus, means in rates.items()
    ]


def _rows(result: Result) -> list[str]:
    analysis, scale = result.analysis, result.analysis.time_scale
    tree = analysis.model.tree
    rows = []
    fields = result.summary[["column", "mean", "lower", "upper", "hpd_lower", "hpd_upper"]].tolist()
    for node, (column, mean, lower, upper, hpd_lower, hpd_upper) in enumerate(fields, tree.root):
        # Four decimals, or as many as keep three significant digits.
        decimals = max(4, 2 - math.floor(math.log10(abs(mean)))) if 0 < abs(mean) < 1 else 4
        low, high, hpd_low, hpd_high, width = (
            f"{value:7.{decimals}f}" for value in (lower, upper, hpd_lower, hpd_upper, hpd_upper - hpd_lower)
        )
        row = f"{column:<10} {mean:10.{decimals}f} ({low}, {high}) ({hpd_low}, {hpd_high}) {width}"
        if node < tree.n_nodes:
            row += f"  (Jnode {3 * tree.n_tips - 2 - node:2d})"
            if has_dates(scale):
                row += " time: {} ({}, {})".format(*(date_text(age, scale) for age in (mean, upper, lower)))
            elif scale.ma_per_unit:
                row += " Ma: {:.5g} ({:.5g}, {:.5g})".format(*shown([mean, lower, upper], scale))
            row += f"  {printable(analysis.clade_names.get(node, ''))}"
        rows.append(row.rstrip())
    return rows
