"""CPU seconds of each command from the shell and from Python, without reports; and of the first run's compiling.

usage: python benchmarks/commands.py [CTL]   (default: the bundled primates)
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import SOFTCLOCK, cpu_seconds, measure, print_row

import softclock

COMMANDS = ("check", "run", "hessian", "clock-test", "infinite-sites", "uncertainty", "compare", "evidence", "pl")

with tempfile.TemporaryDirectory() as scratch:
    measure([*SOFTCLOCK, "example", "primates"], scratch)
    control = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/primates/primates.ctl").resolve()
    print_row("Command", "Shell", "Python, once imported")
    print_row(*["---"] * 3)
    print_row("`--help`", f"{measure([*SOFTCLOCK, '--help']).cpu:.2f}", "")
    for command in COMMANDS:
        options, keywords = (["--vary", "clock=1,2"], {"vary": {"clock": [1, 2]}}) if command == "compare" else ([], {})
        options += ["--out", f"{scratch}/{command}", "--no-report", "--quiet"]
        call = partial(getattr(softclock, command.replace("-", "_")), control, **keywords)
        call()  # imports and compiles
        inside = cpu_seconds(call)
        print_row(f"`{command}`", f"{measure([*SOFTCLOCK, command, control, *options]).cpu:.1f}", f"{inside:.2f}")
    os.environ["SOFTCLOCK_CACHE"] = f"{scratch}/cache"
    first = measure([*SOFTCLOCK, "run", control, "--out", f"{scratch}/first", "--quiet"])
    print_row("The first `run`, with compiling and the report", f"{first.cpu:.0f}", "")
