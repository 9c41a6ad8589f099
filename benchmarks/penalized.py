"""Whole-process CPU time and memory of `softclock pl`, beside treePL, r8s and ape's chronos where they are installed.

usage: python benchmarks/penalized.py [WORD...]   (only the cases whose names hold a WORD)

Trees are simulated. Real ones are added from ../shared/pl_cases if it is there.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import SOFTCLOCK, measure, print_row

from softclock.formats.newick import format_newick

ROOT = Path(__file__).parents[1]
REAL = ROOT.parent / "shared" / "pl_cases"
sys.path.insert(0, str(ROOT / "tests" / "penalized"))
from problems import simulate  # noqa: E402

SITES, SMOOTHING, PEER_SECONDS = 10_000, 100, 150
FIVE_VALUES = ["--set", "grid=0.1 1 10 100 1000"]


def simulated(folder, n_tips, ladder=False):
    rng = np.random.default_rng(1)
    problem, _ = simulate(rng, n_tips, rate=50, spread=0.003 if ladder else 0.1, ladder=ladder)
    tree = problem.tree
    newick, ends = format_newick(tree, problem.counts[:, 0] / SITES), f"{tree.names[0]} {tree.names[-1]}"
    (folder / "tree.nwk").write_text(newick + "\n")
    (folder / "treepl.cfg").write_text(
        f"treefile = tree.nwk\nnumsites = {SITES}\nsmooth = {SMOOTHING}\nmrca = base {ends}\n"
        "min = base 100\nmax = base 100\nthorough\nnthreads = 1\n"
    )
    (folder / "r8s_pl.nex").write_text(
        f"#NEXUS\nbegin trees;\ntree t = {newick}\nend;\nbegin r8s;\nblformat lengths=persite nsites={SITES};\n"
        f"mrca base {ends};\nfixage taxon=base age=100;\nset smoothing={SMOOTHING};\n"
        "divtime method=pl algorithm=tn;\nend;\n"
    )
    (folder / "chronos.R").write_text(
        f'library(ape); tree <- read.tree("tree.nwk"); tree$edge.length <- tree$edge.length * {SITES}\n'
        f"chronos(tree, lambda = {SMOOTHING}, calibration = makeChronosCalib(tree, age.min = 100))\n"
    )


def real(folder, name):
    for file in (REAL / name).iterdir():
        shutil.copyfile(file, folder / file.name)


def main(words):
    ours = [*SOFTCLOCK, "pl", "treepl.cfg", "--out", "out", "--no-report", "--quiet"]
    peers = {
        "treePL": ["treePL", "treepl.cfg"],
        "r8s": ["r8s", "-b", "-f", "r8s_pl.nex"],
        "chronos": ["Rscript", "chronos.R"],
    }
    # The name, how to make the files, our options, and the peers that can finish it.
    cases = [
        ("simulated 200", (simulated, 200), [], list(peers)),
        ("simulated 1,000", (simulated, 1000), [], ["treePL", "r8s"]),
        ("simulated 1,000, smoothing chosen", (simulated, 1000), ["--set", "cv=yes"], []),
        ("simulated 1,000, 1,000 resamples", (simulated, 1000), ["--set", "resample=1000"], []),
        ("simulated 100,000", (simulated, 100_000), [], []),
        ("ladder 100,000", (simulated, 100_000, True), [], []),
    ]
    if REAL.is_dir():
        cases.append(("real 4,657", (real, "comm4657"), [], ["treePL", "r8s"]))
        cases.append(("real 1,429, five values cross-validated", (real, "rosales1429"), FIVE_VALUES, []))
    with TemporaryDirectory() as scratch:
        simulated(Path(scratch), 10)
        measure(ours, scratch)  # compiles
    print_row("Case", "CPU, s", "Wall, s", "Peak GB", "Peers' CPU over ours")
    print_row(*["---"] * 5)
    for name, (prepare, *arguments), options, rivals in cases:
        if words and not any(word in name for word in words):
            continue
        with TemporaryDirectory() as scratch:
            prepare(Path(scratch), *arguments)
            cost, ratios = measure([*ours, *options], scratch, check=False), []
            for peer in (peer for peer in rivals if shutil.which(peers[peer][0])):
                theirs = measure(["timeout", PEER_SECONDS, *peers[peer]], scratch, check=False)
                ratios.append(f"{peer} {theirs.cpu / cost.cpu:.1f}" + " (stopped)" * (theirs.wall >= PEER_SECONDS))
        figures = f"{cost.cpu:.1f}", f"{cost.wall:.1f}", f"{cost.gigabytes:.2f}"
        print_row(name + " (FAILED)" * bool(cost.status), *figures, "; ".join(ratios))


if __name__ == "__main__":
    main(sys.argv[1:])
