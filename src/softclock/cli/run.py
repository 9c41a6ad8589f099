"""softclock run"""

import argparse

from softclock.cli.options import add_common, add_control, common_keywords
from softclock.cli.outcome import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.run.command import run
    from softclock.cli.progress_bar import progress_bar
    from softclock.runs.result import Result

    with progress_bar(arguments.quiet) as observe:
        result = run(arguments.control, observe=observe, **common_keywords(arguments))
    if isinstance(result, Result):
        return finish(result, arguments.quiet)
    if not arguments.quiet:
        print(result)
    return result.exit_status
