"""softclock check"""

import argparse

from softclock.cli.options import add_common, add_control, common_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.check import check

    result = check(arguments.control, **common_keywords(arguments) | {"write": False})
    if not arguments.quiet:
        print(result)
    return 0
