"""softclock uncertainty"""

import argparse

from softclock.cli.options import add_common, add_control, common_keywords
from softclock.cli.outcome import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.uncertainty.command import uncertainty
    from softclock.cli.progress_bar import progress_bar

    with progress_bar(arguments.quiet) as observe:
        result = uncertainty(arguments.control, observe=observe, **common_keywords(arguments))
    return finish(result, arguments.quiet)
