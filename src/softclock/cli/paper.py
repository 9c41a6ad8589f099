"""softclock paper"""

import argparse

from softclock.cli.options import add_common, common_keywords, positive
from softclock.cli.outcome import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replicates", type=positive, default=50, metavar="N", help="at each length (default: 50; the paper has 1000)"
    )
    parser.add_argument("--seed", type=positive, default=1, metavar="N", help="default: 1")
    add_common(parser, ess=False)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.paper.command import paper
    from softclock.errors import InputError

    if arguments.set:
        raise InputError("--set: the paper's analyses are fixed; `softclock example` copies them out to be changed")
    return finish(
        paper(replicates=arguments.replicates, seed=arguments.seed, **common_keywords(arguments)), arguments.quiet
    )
