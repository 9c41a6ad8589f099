"""CPU time for 1,000 effective draws of the worst node age: softclock's whole process against MCMCtree's sampling.

usage: python benchmarks/race.py CTL...

MCMCtree's time per iteration is measured now. It mixes too slowly to measure that too on a large tree, so its
iterations per effective draw come from `iterations_per_effective_draw` in NAME.expected.json, if that lies beside
NAME.ctl, and else from a run of a minute.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import date, mcmctree, print_row

ESS = 1000

print_row("Analysis", "MCMCtree, s", "softclock, s", "Ratio", "Peak GB")
print_row(*["---"] * 5)
for control in (Path(word).resolve() for word in sys.argv[1:]):
    with tempfile.TemporaryDirectory() as out:
        date(control, Path(out, "warm"), ess=10)  # so that nothing is compiled below
        cost, ess = date(control, Path(out, "timed"), ess=ESS)
    record = control.with_suffix(".expected.json")
    known = json.loads(record.read_text()).get("iterations_per_effective_draw") if record.exists() else None
    per_iteration, measured = mcmctree(control, 60, mixing=not known)
    theirs, ours = ESS * (known or measured) * per_iteration, cost.cpu * max(1, ESS / ess)
    name = f"{control.parent.name}/{control.stem}"
    print_row(name, f"{theirs:,.0f}", f"{ours:.1f}", f"{theirs / ours:,.0f}", f"{cost.gigabytes:.2f}")
