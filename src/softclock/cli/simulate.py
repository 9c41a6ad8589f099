"""softclock simulate"""

import argparse
from pathlib import Path

from softclock.cli.options import add_common, common_keywords, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("control", nargs="?", type=Path, metavar="CTL", help="draw the truth from this file's priors")
    add = parser.add_argument_group("the data").add_argument
    add("--sites", type=positive, metavar="N", help="in each locus (default: 1000, or as in CTL's alignment)")
    add("--loci", type=positive, metavar="N", dest="ndata", help="default: 1")
    add("--missing", type=float, metavar="SHARE", help="the chance that a locus lacks a species")
    add("--model", help="such as JC69, GTR+G4 or LG+F+G4 (default: HKY85+G5)")
    add("--frequencies", type=float, nargs="+", metavar="P", help="of T C A G, or of the amino acids")
    add("--clock", metavar="1|2|3", help="strict, independent (the default) or correlated")
    add("--patterns", action="store_true", help="write distinct sites and their counts, which is far shorter")
    add("--seed", type=positive, metavar="N", help="default: a new one each time")
    add = parser.add_argument_group("the truth, without CTL").add_argument
    add("--tree", type=Path, metavar="FILE", help="a time tree, with lengths in units of time")
    add("--tips", type=positive, metavar="N", help="make a tree with this many tips (default: 10)")
    add("--shape", choices=("random", "ladder", "balanced"), help="of that tree (default: random)")
    add("--root-age", type=float, metavar="AGE", help="default: 1, or that of --tree")
    add("--fossils", type=positive, metavar="N", help="calibrate the root and N - 1 random nodes")
    add("--fossil-width", type=float, metavar="SHARE", help="a calibration's width over the true age (default: 0.4)")
    add("--rate", type=float, nargs="+", metavar="MU", help="for all loci or for each (default: 0.2 / root age)")
    add("--sigma2", type=float, nargs="+", metavar="X", help="how much rates vary, for all loci or for each")
    add("--kappa", type=float, nargs="+", metavar="X", help="default: 4; TN93 also takes two numbers, and GTR five")
    add("--alpha", type=float, metavar="X", help="the shape of gamma rates among sites, or 0 (default: 0.5)")
    add("--characters", type=positive, metavar="N", help="add a locus of N continuous characters")
    add_common(parser, ess=False)


def execute(arguments: argparse.Namespace) -> int:
    from softclock.analyses.simulate.command import simulate
    from softclock.analyses.simulate.scenario import WISHES

    names = (*WISHES, "ndata", "model", "clock", "seed", "alpha", "patterns")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    result = simulate(arguments.control, **common_keywords(arguments) | given)
    if not arguments.quiet:
        print(result)
    return 0
