"""softclock check"""

import argparse

from softclock.cli.options import add_common, add_control, common_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.check import check

    keywords = common_keywords(arguments)
    keywords["write"] = False
    result = check(arguments.control, **keywords)
    if not arguments.quiet:
        print(result)
    else:
        result.analysis.announce()
    return 0
