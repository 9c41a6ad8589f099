"""softclock compare"""

import argparse
import logging

from softclock.cli.options import add_common, common_keywords
from softclock.cli.outcome import finish
from softclock.cli.variants import add_variants, varied


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_variants(parser)
    parser.add_argument("--leave-one-out", action="store_true", help="drop each calibration in turn")
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.compare.command import compare
    from softclock.cli.progress_bar import progress_bar

    with progress_bar(arguments.quiet) as observe:
        comparison = compare(
            *arguments.controls,
            vary=varied(arguments),
            leave_one_out=arguments.leave_one_out,
            observe=observe,
            **common_keywords(arguments),
        )
    if arguments.quiet:  # each run has given its own warnings
        for note in comparison.notes:
            logging.getLogger("softclock").warning("%s", note)
    return finish(comparison, arguments.quiet)
