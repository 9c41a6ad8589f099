"""softclock report"""

import argparse
from pathlib import Path

from softclock.cli.options import add_common, common_keywords
from softclock.cli.outcome import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="DIR", help="a run's folder or sample file; several are pooled")
    add("--control", type=Path, metavar="CTL", help="a sample file's control file, if it is not the one beside it")
    add("--tree", type=Path, metavar="FILE", help="a sample file's tree, where there is no control file")
    add("--discard", type=float, default=0.0, metavar="SHARE", help="drop this share of each chain's start, as in 0.1")
    add_common(parser, ess=False)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.report import report

    result = report(
        *arguments.paths,
        control=arguments.control,
        tree=arguments.tree,
        discard=arguments.discard,
        **common_keywords(arguments),
    )
    return finish(result, arguments.quiet)
