"""softclock infinite-sites"""

import argparse
from pathlib import Path

from softclock.cli.options import add_common, add_control, common_keywords
from softclock.cli.outcome import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    parser.add_argument(
        "--fixed-distances",
        action="store_true",
        help="read the distances from PAML's FixedDsClock1.txt or FixedDsClock23.txt, and do not estimate them",
    )
    parser.add_argument("--distance-file", type=Path, metavar="FILE", help="the same, from a file of another name")
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.infinite_sites.command import infinite_sites
    from softclock.cli.progress_bar import progress_bar

    distances = arguments.distance_file or arguments.fixed_distances
    with progress_bar(arguments.quiet) as observe:
        limit = infinite_sites(
            arguments.control, fixed_distances=distances, observe=observe, **common_keywords(arguments)
        )
    return finish(limit, arguments.quiet)
