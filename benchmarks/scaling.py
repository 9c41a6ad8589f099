"""Simulated analyses of many sizes and kinds, from the alignment to --ess 400, beside MCMCtree where it can run.

usage: python benchmarks/scaling.py [--peer SECONDS] [--threads N] [CASE...]

The ratio is of CPU time per effective draw of the worst age. softclock is charged for its whole process;
MCMCtree only for sampling, and with softclock's in.BV where softclock has usedata = auto.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from measure import SOFTCLOCK, date, mcmctree, measure, print_row

ESS, PEER_TIPS = 400, 500
# The options of `softclock simulate`, and usedata.
CASES = {
    "10 tips": ("--tips 10", "auto"),
    "100 tips": ("--tips 100", "auto"),
    "300 tips": ("--tips 300 --sites 3000", "auto"),
    "1000 tips": ("--tips 1000 --sites 5000 --fossils 20", "auto"),
    "4705 tips": ("--tips 4705 --sites 5000 --fossils 20", "auto"),
    "ladder": ("--tips 100 --shape ladder --sites 3000", "auto"),
    "balanced": ("--tips 128 --shape balanced --sites 3000", "auto"),
    "dense fossils": ("--tips 100 --sites 3000 --fossils 60", "auto"),
    "one fossil": ("--tips 100 --sites 3000 --fossils 1", "auto"),
    "strict clock": ("--tips 100 --sites 3000 --clock 1", "auto"),
    "correlated": ("--tips 100 --sites 3000 --clock 3", "auto"),
    "near-strict": ("--tips 100 --sites 3000 --sigma2 0.002", "auto"),
    "wild rates": ("--tips 100 --sites 3000 --sigma2 1.5", "auto"),
    "10 loci": ("--tips 20 --loci 10", "auto"),
    "100 loci": ("--tips 20 --loci 100", "auto"),
    "1000 loci": ("--tips 20 --loci 1000", "auto"),
    "half missing": ("--tips 50 --loci 10 --missing 0.5", "auto"),
    "10 million sites": ("--tips 10 --sites 10000000 --patterns", "auto"),
    "exact, 10 tips": ("--tips 10", 1),
    "exact, 100 sites": ("--tips 50 --sites 100", 1),
    "exact, 50 tips": ("--tips 50 --sites 2000", 1),
    "exact, strict": ("--tips 50 --sites 2000 --clock 1", 1),
    "exact, correlated": ("--tips 50 --sites 2000 --clock 3", 1),
    "exact, 20 loci": ("--tips 12 --loci 20 --sites 500", 1),
    "exact, protein": ("--tips 20 --sites 500 --model LG+G4", 1),
}


def benchmark(name, folder, peer_seconds, threads):
    options, usedata = CASES[name]
    measure([*SOFTCLOCK, "simulate", *options.split(), "--seed", 2027, "--out", folder / "data", "--quiet"])
    control = folder / "data/simulated.ctl"
    if int(options.split()[1]) <= 20:  # these come first, and compile what the larger ones use
        date(control, folder / "warm", "--set", f"usedata={usedata}", ess=10)
    cost, ess = date(control, folder / "out", "--set", f"usedata={usedata}", "--threads", threads, ess=ESS)
    cells = [name, f"`{options}`", f"{cost.cpu:.1f}", f"{cost.gigabytes:.2f}", f"{ess / cost.cpu:.3g}"]
    if not peer_seconds or int(options.split()[1]) > PEER_TIPS or "LG" in options:
        return print_row(*cells, "", "")
    if usedata == "auto":
        measure([*SOFTCLOCK, "hessian", control.name, "--out", folder / "hessian", "--quiet"], control.parent)
        shutil.move(folder / "hessian/out.BV", control.parent / "in.BV")
    per_iteration, per_draw = mcmctree(control, peer_seconds, usedata="2 in.BV" if usedata == "auto" else 1)
    theirs = per_iteration * per_draw
    return print_row(*cells, f"{ESS * theirs:,.0f}", f"{theirs * ess / cost.cpu:,.0f}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {list(CASES)}")
parser.add_argument("--peer", type=float, default=30, help="seconds for each of MCMCtree's runs; 0 leaves it out")
parser.add_argument("--threads", type=int, default=1)
arguments = parser.parse_args()
print_row("Case", "Simulated with", "CPU s", "Peak GB", "ESS per CPU s", "MCMCtree, s", "Ratio")
print_row(*["---"] * 7)
for case in arguments.cases or CASES:
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(case, Path(scratch), arguments.peer, arguments.threads)
