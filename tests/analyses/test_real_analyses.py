"""Published analyses against their reference posteriors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import softclock

QUICK = ["apes/approx", "apes/exact", "apes/missing", "primates10/skew", "hiv2/approx", "bracing/exact"]
SLOW = [
    *("apes/prior", "apes/strict-jc", "apes/correlated-f84", "primates10/independent", "primates10/correlated"),
    *("plants20/exact", "afrotheria60/approx", "mammals72/approx", "seaspiders218/approx", "primates330/approx"),
    "luca246/approx",
]


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)])
def test_posterior_matches_the_reference(shared, tmp_path, case):
    program = tmp_path / "softclock"  # with a fixed seed
    program.write_text(f'#!/bin/sh\nexec "{Path(sys.executable).with_name("softclock")}" "$@" --set seed=1\n')
    program.chmod(0o755)
    command = [sys.executable, "-B", shared / "tools/check.py", shared / f"cases/{case}.ctl"]
    checked = subprocess.run(command, env=os.environ | {"SOFTCLOCK": str(program)}, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_ape_data_show_that_the_approximation_moves_sigma2(shared, tmp_path):
    result = softclock.run(shared / "cases/apes/exact.ctl", out=tmp_path, usedata="2 in.BV", ess=500, seed=1)
    assert "sigma2_3 lower" in " ".join(result.findings)
