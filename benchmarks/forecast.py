"""The range of CPU seconds that `softclock check` forecasts, beside what the run takes."""

import argparse
import tempfile
from pathlib import Path

from measure import SOFTCLOCK, measure

from softclock.analyses.run.routes import routes
from softclock.config.analysis import SURROGATE
from softclock.config.load import load_beside
from softclock.sampling.forecast import forecast, seconds_range

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("controls", nargs="+", type=Path, metavar="CTL")
parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
arguments = parser.parse_args()
settings = ["seed=1", *arguments.set]

for control in arguments.controls:
    analysis = load_beside(control, dict(setting.split("=", 1) for setting in settings))
    expected = forecast(analysis.model, analysis.chain, surrogate=routes(analysis)[0].route == SURROGATE)
    low, high = seconds_range(expected.seconds, bool(analysis.chain.ess))
    with tempfile.TemporaryDirectory() as out:
        options = [f"--set={setting}" for setting in settings] + ["--out", out, "--no-report", "--quiet", "--threads=1"]
        cost = measure([*SOFTCLOCK, "run", control.name, *options], control.parent, check=False)
    shape = f"{analysis.model.tree.n_tips} x {len(analysis.model.loci)}"
    print(f"| {control} | {shape} | {low:.1f} to {high:.0f} | {cost.cpu:.1f} | exit {cost.status} |", flush=True)
