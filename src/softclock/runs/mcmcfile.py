"""MCMCtree's sample file: a tab-separated row for each draw."""

import logging
import re
from pathlib import Path

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.text import excerpt, read_text
from softclock.sampling.draws import Draws

log = logging.getLogger("softclock")

_NUMBERS_AT_A_TIME = 200_000
_AS_TABS = str.maketrans(',;"', "\t" * 3)  # as R and spreadsheets save a sample


def write_mcmcfile(path: Path, draws: Draws) -> None:
    """Chain after chain, with `Gen` rising throughout, as Tracer needs."""
    rows = draws.values.reshape(-1, len(draws.columns))
    line = "\t".join(["%d", *("%.4f" if column == "lnL" else "%.8g" for column in draws.columns)]) + "\n"
    step = max(_NUMBERS_AT_A_TIME // len(draws.columns), 1)
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write("\t".join(["Gen", *draws.columns]) + "\n")
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            generations = draws.thinning * np.arange(start + 1, start + len(block) + 1)
            file.write(line * len(block) % tuple(np.column_stack([generations, block]).ravel().tolist()))


def read_mcmcfile(path: Path) -> list[Draws]:
    """A chain for each stretch of rising `Gen`, since users join their runs' files end to end."""
    text = read_text(path).translate(_AS_TABS)
    numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    start = next((index for index, (_, line) in enumerate(numbered[:20]) if "t_n" in line), None)
    header = [] if start is None else numbered[start][1].split()
    if start is None or not re.match(r"(?i:gen) t_n\d+\b", " ".join(header)):
        raise InputError(f"{path}:1: this is not a sample file, which starts `Gen  t_n...`; name the run's mcmcfile")
    rows = [(number, line) for number, line in numbered[start + 1 :] if "t_n" not in line or line.split() != header]
    if rows and _cut_short([line for _, line in rows[-2:]], len(header), text.endswith("\n")):
        log.warning("%s:%d: left out the last row, which is cut short", path, rows.pop()[0])
    if not rows:
        raise InputError(f"{path}: the file has no draws; was the run stopped during burn-in?")

    table = _numbers([line for _, line in rows], len(header))
    if table is None:
        number, line = next(row for row in rows if _numbers([row[1]], len(header)) is None)
        raise InputError(
            f"{path}:{number}: `{excerpt(line)}` is not a row of {len(header)} finite numbers, as the header has; "
            "remove the row"
        )
    steps = np.diff(table[:, 0])
    thinning = max(int(np.median(steps)), 1) if len(steps) else 1
    chains = np.split(table[:, 1:], np.flatnonzero(steps < 0) + 1)
    return [Draws(tuple(header[1:]), chain[None], thinning) for chain in chains]


def _cut_short(last_lines: list[str], width: int, ended: bool) -> bool:
    """A row that lacks fields or, with no line end after it, has fewer decimals than the row before."""
    fields = [line.split() for line in last_lines]
    before, last = (len(row[-1].partition(".")[2]) for row in (fields[0], fields[-1]))
    return len(fields[-1]) < width or (not ended and (last < before or _numbers(last_lines[-1:], width) is None))


def _numbers(lines: list[str], width: int) -> Floats | None:
    try:
        table = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError:
        return None
    return table if table.shape[1] == width and np.isfinite(table).all() else None
