"""CPU seconds of `uncertainty` beside `run`, and of dating 8.7 million sites from a plain PHYLIP file.

usage: uncertainty.py [CTL...]   (default: the primates of ctl/, under each clock)
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import SOFTCLOCK, measure

from softclock.analyses.example import bundled


def seconds(*words: object) -> float:
    with tempfile.TemporaryDirectory() as out:
        return measure([*SOFTCLOCK, *words, "--quiet", "--out", out]).cpu


def beside_a_run(control: Path, *options: str) -> None:
    run, both = (seconds(name, control, *options, "--ess", 1000, "--no-report") for name in ("run", "uncertainty"))
    print(f"{control} {' '.join(options)}: run {run:.1f} s, uncertainty {both:.1f} s, ratio {both / run:.1f}")


def genome() -> None:
    data = runpy.run_path(str(bundled("data/make.py")))
    with tempfile.TemporaryDirectory() as folder:
        alignment = Path(folder, "genome.phy")
        alignment.write_text(data["block"](data["CODON_12"], 8_708_584, np.random.default_rng(1)))
        taken = seconds("run", bundled("ctl/genomes-codon12.ctl"), "--set", f"seqfile={alignment}")
    print(f"8,708,584 sites of six species, exact likelihood, with the report: {taken:.1f} s")


if __name__ == "__main__":
    primates = bundled("ctl/primates.ctl")
    seconds("uncertainty", primates, "--ess", 100, "--no-report")  # compiles
    for control in sys.argv[1:]:
        beside_a_run(Path(control))
    if not sys.argv[1:]:
        for clock in (1, 2, 3):
            beside_a_run(primates, "--set", f"clock={clock}")
        genome()
