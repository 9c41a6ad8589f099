"""softclock example"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="without it, list the examples")
    parser.add_argument("--out", type=Path, metavar="DIR", help="copy it here (default: ./NAME)")
    parser.add_argument("--quiet", action="store_true", help="print only errors")


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.example import catalogue, example

    if arguments.name is None:
        print(catalogue())
        return 0
    copied = example(arguments.name, arguments.out)
    if not arguments.quiet:
        print(copied)
    return 0
