"""softclock evidence"""

import argparse

from softclock.cli.options import add_common, common_keywords, positive
from softclock.cli.outcome import finish
from softclock.cli.variants import add_variants, varied


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_variants(parser)
    hint = "use K stones, at the powers (k/K)^5; default: as many as it takes for neighbours to overlap"
    parser.add_argument("--stones", type=positive, metavar="K", help=hint)
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.evidence.command import evidence
    from softclock.cli.progress_bar import progress_bar

    with progress_bar(arguments.quiet) as observe:
        found = evidence(
            *arguments.controls,
            vary=varied(arguments),
            stones=arguments.stones,
            observe=observe,
            **common_keywords(arguments),
        )
    return finish(found, arguments.quiet)
