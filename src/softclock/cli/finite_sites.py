"""softclock finite-sites"""

import argparse
import re

from softclock.cli.options import add_common, add_control, common_keywords, positive
from softclock.cli.outcome import finish


def lengths(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(re.fullmatch(r"[1-9]\d{0,12}|[1-9](\.\d+)?[eE]\+?\d", word) for word in words):
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write numbers of sites like 100,1000,1e4")
    return [round(float(word)) for word in words]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_control(parser)
    parser.add_argument(
        "--lengths", type=lengths, metavar="N,N,...", help="sites over all loci (default: five, up to half of them)"
    )
    parser.add_argument("--replicates", type=positive, default=10, metavar="N", help="at each length (default: 10)")
    parser.add_argument(
        "--target", type=float, default=0.05, metavar="U", help="find the length at which u_S is this (default: 0.05)"
    )
    add_common(parser)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.finite_sites.command import finite_sites

    design = {"lengths": arguments.lengths, "replicates": arguments.replicates, "target": arguments.target}
    return finish(finite_sites(arguments.control, **design, **common_keywords(arguments)), arguments.quiet)
