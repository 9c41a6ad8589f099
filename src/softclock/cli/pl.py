"""softclock pl"""

import argparse
from pathlib import Path

from softclock.cli.options import add_common, common_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "a treePL configuration, an r8s NEXUS file, an MCMCtree control file, or a tree with branch lengths"
    parser.add_argument("file", type=Path, metavar="FILE", help=kinds)
    add_common(parser, ess=False)
    parser.epilog = (
        "Keys for --set include smoothing=100 (without it, cross-validation chooses), penalty=log or additive, "
        "method=pl, lf or nprs, and, for intervals, resample=1000 or bootstraps=FILE. A bare tree needs numsites=N, "
        "and calibrations: rootage=AGE, calibrations=TABLE, or labels such as '>10<20'."
    )


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.pl.command import pl

    result = pl(arguments.file, **common_keywords(arguments))
    if not arguments.quiet:
        print(result)
    return 0
