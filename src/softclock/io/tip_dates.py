"""Sampling dates, from the ends of the tips' names."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import compress

import numpy as np

from softclock.analysis import TimeScale
from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.io.findings import Findings, listing

_CALENDAR = re.compile(r"(?<!\d)(\d{4})([-/])(\d\d?)(?:\2(\d\d?))?\D*$", re.ASCII)
_DAY_FIRST = re.compile(r"(?<![\dA-Za-z])\d\d?([-/.])\d\d?\1\d{4}\D*$", re.ASCII)
_LAST_NUMBER = re.compile(r"(?<![\d.])\.?(\d[\d.]*?)\.?(?:[^\d.]\D*)?$", re.ASCII)
_EPOCH = date(1970, 1, 1)


def read_tip_dates(names: Sequence[str], unit: float, source: object, findings: Findings) -> tuple[Floats, TimeScale]:
    """The tips' ages. If any name ends in yyyy-mm-dd or yyyy-mm, all dates and the unit count days."""
    days = any(_CALENDAR.search(name) for name in names)
    dates = np.array([_day(name) if days else _number(name) for name in names])
    if undated := [name for name, value in zip(names, dates, strict=True) if not np.isfinite(value)]:
        form = "yyyy-mm-dd, as others do (00 for an unknown day)" if days else "one, as in A_1994.5 or A_1994-07-21"
        raise InputError(f"{source}: TipDate finds no date in {listing(undated)}; end each name with {form}")
    if dates.min() == dates.max():
        raise InputError(f"{source}: all tips have the same date, so they cannot date the tree; remove TipDate")
    if not days and np.median(dates) > 1500 and (early := list(compress(names, dates < 100))):
        findings.note(f"{source}: the dates of {listing(early)} are below 100, but others are years in full.")
    if days:
        findings.note(f"The tips have calendar dates, so the unit of time is {unit:g} days.")
    latest = float(dates.max())
    return (latest - dates) / unit, TimeScale(latest_date=latest, date_unit=unit, days=days)


def _number(name: str) -> float:
    found = _LAST_NUMBER.search(name[-100:])
    return float(found[1]) if found and found[1].count(".") < 2 and not _DAY_FIRST.search(name) else np.nan


def _day(name: str) -> float:
    """Since 1970; an unknown day is the 15th."""
    if not (found := _CALENDAR.search(name)):
        return np.nan
    try:
        return (date(int(found[1]), int(found[3]), int(found[4] or 0) or 15) - _EPOCH).days
    except ValueError:
        return np.nan
