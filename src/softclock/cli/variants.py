"""The options of commands that take several analyses."""

import argparse
from pathlib import Path

from softclock.cli.options import setting


def add_variants(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("controls", nargs="*", default=[Path("mcmctree.ctl")], type=Path, metavar="CTL", help="control files")
    hint = "a key's values, as in clock=1,2,3; with several keys, every combination is run"
    add("--vary", action="append", default=[], type=setting, metavar="KEY=A,B", help=hint)


def varied(arguments: argparse.Namespace) -> dict[str, str]:
    """A key that is given again gains values."""
    return {key: ",".join(values for same, values in arguments.vary if same == key) for key, _ in arguments.vary}
