"""softclock hessian"""

import argparse

from softclock.cli.options import add_common, add_control, common_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    add_common(parser, ess=False)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.hessian import hessian

    result = hessian(arguments.control, **common_keywords(arguments))
    if not arguments.quiet:
        print(result)
    return 0
