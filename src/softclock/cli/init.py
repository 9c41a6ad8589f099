"""softclock init"""

import argparse
import logging
from pathlib import Path

from softclock.cli.options import setting

_KEYS = {
    "calibrations": ("FILE", "a CSV, TSV or xlsx table with the columns name, tips, min and max, in Ma"),
    "partitions": ("FILE", "a RAxML or NEXUS partition file"),
    "outgroup": ("NAMES", "the tips on whose branch to root the tree, with commas between them"),
    "timeunit": ("MYR", "the model's unit of time (default with a table: 100)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("alignments", nargs="+", type=Path, metavar="ALIGNMENT", help="PHYLIP, FASTA or NEXUS; several are loci")
    add("tree", type=Path, metavar="TREE", help="Newick or NEXUS")
    for key, (metavar, meaning) in _KEYS.items():
        add(f"--{key}", metavar=metavar, help=meaning)
    add("--set", action="append", default=[], type=setting, metavar="KEY=VALUE", help="set any other key")
    add("--name", default="mcmctree.ctl", metavar="CTL", help="the control file's name (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="write it in DIR")
    add("--quiet", action="store_true", help="print only warnings and errors")


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.init import init

    keys = {key: getattr(arguments, key) for key in _KEYS if getattr(arguments, key)} | dict(arguments.set)
    keys.update(name=arguments.name, out=arguments.out, write=True)
    draft = init(arguments.alignments, arguments.tree, **keys)
    if not arguments.quiet:
        print(draft)
    else:
        for warning in draft.warnings:
            logging.getLogger("softclock").warning("%s", warning)
    return 0
