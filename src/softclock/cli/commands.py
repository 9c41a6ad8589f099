"""Each command's arguments, and the call that they make.

The public functions are imported on first use, so nothing here loads numpy, and `--help` is quick.
"""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import softclock
from softclock.cli import options
from softclock.cli.options import add_common, add_control, add_variants, common_keywords, positive
from softclock.errors import InputError

_INIT_KEYS = {
    "calibrations": ("FILE", "a CSV, TSV or xlsx table with the columns name, tips, min and max, in Ma"),
    "partitions": ("FILE", "a RAxML or NEXUS partition file"),
    "outgroup": ("NAMES", "the tips on whose branch to root the tree, with commas between them"),
    "timeunit": ("MYR", "the model's unit of time (default with a table: 100)"),
}


def _call(arguments: Namespace) -> Any:
    """The public function of the command's name, under a progress bar if it tells of its progress."""
    function, own = getattr(softclock, arguments.command.replace("-", "_")), options.own_keywords(arguments)
    call = partial(function, *own.pop("paths", ()), **own, **common_keywords(arguments))
    if "observe" not in function.__kwdefaults__:
        return call()
    from softclock.cli.progress_bar import progress_bar

    with progress_bar(arguments.quiet) as observe:
        return call(observe=observe)


def _show(result: Any, arguments: Namespace, warnings: Sequence[str] = ()) -> int:
    """--quiet must hide neither `warnings`, nor the verdict on a sample that cannot be trusted."""
    if not arguments.quiet:
        print(result)
    else:
        for warning in warnings if getattr(result, "trusted", True) else [*warnings, result.verdict]:
            logging.getLogger("softclock").warning("%s", warning)
    return getattr(result, "exit_status", 0)


def _call_and_show(arguments: Namespace) -> int:
    return _show(_call(arguments), arguments)


class Subcommand(NamedTuple):
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    execute: Callable[[Namespace], int] = _call_and_show  # gives the exit status


def _sampling_arguments(parser: ArgumentParser) -> None:
    add_control(parser)
    add_common(parser)


def _fitting_arguments(parser: ArgumentParser) -> None:
    add_control(parser)
    add_common(parser, ess=False)


def _check(arguments: Namespace) -> int:
    result = softclock.check(arguments.path, **common_keywords(arguments) | {"write": False})
    return _show(result, arguments, result.analysis.ordered_warnings)


def _init_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("alignments", nargs="+", type=Path, metavar="ALIGNMENT", help="PHYLIP, FASTA or NEXUS; several are loci")
    add("tree", type=Path, metavar="TREE", help="Newick or NEXUS")
    for key, (metavar, meaning) in _INIT_KEYS.items():
        add(f"--{key}", metavar=metavar, help=meaning)
    add("--set", action="append", default=[], type=options.setting, metavar="KEY=VALUE", help="set any other key")
    add("--name", default="mcmctree.ctl", metavar="CTL", help="the control file's name (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="write it in DIR")
    add("--quiet", action="store_true", help="print only warnings and errors")


def _init(arguments: Namespace) -> int:
    keys = {key: getattr(arguments, key) for key in _INIT_KEYS if getattr(arguments, key)} | dict(arguments.set)
    keys.update(name=arguments.name, out=arguments.out, write=True)
    draft = softclock.init(arguments.alignments, arguments.tree, **keys)
    return _show(draft, arguments, draft.warnings)


def _example_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="without it, list the examples")
    parser.add_argument("--out", type=Path, metavar="DIR", help="copy it here (default: ./NAME)")
    parser.add_argument("--quiet", action="store_true", help="print only errors")


def _example(arguments: Namespace) -> int:
    from softclock.analyses.example import catalogue

    if arguments.name is None:
        print(catalogue())
        return 0
    return _show(softclock.example(arguments.name, arguments.out), arguments)


def _infinite_sites_arguments(parser: ArgumentParser) -> None:
    add_control(parser)
    hint = "read the distances from PAML's FixedDsClock1.txt or FixedDsClock23.txt, and do not estimate them"
    parser.add_argument("--fixed-distances", action="store_true", help=hint)
    parser.add_argument("--distance-file", type=Path, metavar="FILE", help="the same, from a file of another name")
    add_common(parser)


def _infinite_sites(arguments: Namespace) -> int:
    arguments.fixed_distances = vars(arguments).pop("distance_file") or arguments.fixed_distances
    return _call_and_show(arguments)


def _finite_sites_arguments(parser: ArgumentParser) -> None:
    add_control(parser)
    add, hint = parser.add_argument, "sites over all loci (default: five, up to half of them)"
    add("--lengths", type=options.lengths, metavar="N,N,...", help=hint)
    add("--replicates", type=positive, default=10, metavar="N", help="at each length (default: 10)")
    add("--target", type=float, default=0.05, metavar="U", help="find the length at which u_S is this (default: 0.05)")
    add_common(parser)


def _compare_arguments(parser: ArgumentParser) -> None:
    add_variants(parser)
    parser.add_argument("--leave-one-out", action="store_true", help="drop each calibration in turn")
    add_common(parser)


def _compare(arguments: Namespace) -> int:
    comparison = _call(arguments)
    return _show(comparison, arguments, comparison.notes)  # each run has given its own warnings


def _evidence_arguments(parser: ArgumentParser) -> None:
    add_variants(parser)
    hint = "auto (the default): bridge sampling, and stepping stones where that is unreliable; stones: always those"
    parser.add_argument("--method", choices=("auto", "stones"), default="auto", help=hint)
    hint = "use K stones, at the powers (k/K)^5; default: none, or as many as it takes for neighbours to overlap"
    parser.add_argument("--stones", type=positive, metavar="K", help=hint)
    add_common(parser)


def _simulate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="CTL", help="draw the truth from this file's priors")
    add = parser.add_argument_group("the data").add_argument
    add("--sites", type=positive, metavar="N", help="in each locus (default: 1000, or as in CTL's alignment)")
    add("--loci", type=positive, metavar="N", dest="ndata", help="default: 1")
    add("--missing", type=float, metavar="SHARE", help="the chance that a locus lacks a species")
    add("--model", help="such as JC69, GTR+G4 or LG+F+G4 (default: HKY85+G5)")
    add("--frequencies", type=float, nargs="+", metavar="P", help="of T C A G, or of the amino acids")
    add("--clock", metavar="CLOCK", help="as in a control file; independent by default")
    add("--patterns", action="store_true", help="write distinct sites and their counts, which is far shorter")
    add("--seed", type=positive, metavar="N", help="default: a new one each time")
    add = parser.add_argument_group("the truth, without CTL").add_argument
    add("--tree", type=Path, metavar="FILE", help="a time tree, with lengths in units of time")
    add("--tips", type=positive, metavar="N", help="make a tree with this many tips (default: 10)")
    add("--shape", choices=("random", "ladder", "balanced"), help="of that tree (default: random)")
    add("--root-age", type=float, metavar="AGE", help="default: 1, or that of --tree")
    add("--fossils", type=positive, metavar="N", help="calibrate the root and N - 1 random nodes")
    add("--fossil-width", type=float, metavar="SHARE", help="a calibration's width over the true age (default: 0.4)")
    add("--rate", type=float, nargs="+", metavar="MU", help="for all loci or for each (default: 0.2 / root age)")
    add("--sigma2", type=float, nargs="+", metavar="X", help="how much rates vary, for all loci or for each")
    add("--lineage", type=float, nargs=2, metavar="X", help="under --clock mixed, the variances that loci share")
    add("--kappa", type=float, nargs="+", metavar="X", help="default: 4; TN93 also takes two numbers, and GTR five")
    add("--alpha", type=float, metavar="X", help="the shape of gamma rates among sites, or 0 (default: 0.5)")
    add("--characters", type=positive, metavar="N", help="add a locus of N continuous characters")
    add_common(parser, ess=False)


def _simulate(arguments: Namespace) -> int:
    given = {name: value for name, value in options.own_keywords(arguments).items() if value is not None}
    return _show(softclock.simulate(**common_keywords(arguments) | given), arguments)


def _pl_arguments(parser: ArgumentParser) -> None:
    kinds = "a treePL configuration, an r8s NEXUS file, an MCMCtree control file, or a tree with branch lengths"
    parser.add_argument("paths", nargs=1, type=Path, metavar="FILE", help=kinds)
    add_common(parser, ess=False)
    parser.epilog = (
        "Keys for --set include smoothing=100 (without it, cross-validation chooses), penalty=log or additive, "
        "method=pl, lf or nprs, and, for intervals, resample=1000 or bootstraps=FILE. A bare tree needs numsites=N, "
        "and calibrations: rootage=AGE, calibrations=TABLE, or labels such as '>10<20'."
    )


def _report_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="DIR", help="a run's folder or sample file; several are pooled")
    add("--control", type=Path, metavar="CTL", help="a sample file's control file, if it is not the one beside it")
    add("--tree", type=Path, metavar="FILE", help="a sample file's tree, where there is no control file")
    add("--discard", type=float, default=0.0, metavar="SHARE", help="drop this share of each chain's start, as in 0.1")
    add_common(parser, ess=False)


def _paper_arguments(parser: ArgumentParser) -> None:
    hint = "at each length (default: 50; the paper has 1000)"
    parser.add_argument("--replicates", type=positive, default=50, metavar="N", help=hint)
    parser.add_argument("--seed", type=positive, default=1, metavar="N", help="default: 1")
    add_common(parser, ess=False)


def _paper(arguments: Namespace) -> int:
    if arguments.set:
        raise InputError("--set: the paper's analyses are fixed; `softclock example` copies them out to be changed")
    return _call_and_show(arguments)


COMMANDS = {
    "run": Subcommand("Bayesian dating from an MCMCtree control file", _sampling_arguments),
    "check": Subcommand("read everything, sample nothing, and say how it was understood", _sampling_arguments, _check),
    "init": Subcommand("write a control file for an alignment and a tree", _init_arguments, _init),
    "example": Subcommand("copy out a bundled example", _example_arguments, _example),
    "hessian": Subcommand("branch lengths, gradient and Hessian, as out.BV", _fitting_arguments),
    "clock-test": Subcommand("likelihood-ratio test of the strict clock", _fitting_arguments),
    "infinite-sites": Subcommand(
        "the posterior's limit for infinitely long sequences", _infinite_sites_arguments, _infinite_sites
    ),
    "uncertainty": Subcommand("the fossils' and the sequences' shares of each date's uncertainty", _sampling_arguments),
    "finite-sites": Subcommand("interval widths against sequence length", _finite_sites_arguments),
    "compare": Subcommand("several priors, calibrations or clocks side by side", _compare_arguments, _compare),
    "evidence": Subcommand("marginal likelihoods and Bayes factors", _evidence_arguments),
    "simulate": Subcommand("alignments from a time tree", _simulate_arguments, _simulate),
    "pl": Subcommand("penalized likelihood, from a treePL, r8s or MCMCtree control file", _pl_arguments),
    "report": Subcommand("summaries, figures and the report again from saved draws", _report_arguments),
    "paper": Subcommand("recompute the tables and figures of dos Reis & Yang (2013)", _paper_arguments, _paper),
}
