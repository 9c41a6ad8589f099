"""Sampling dates, from the tips' names."""

import math
import re
from collections.abc import Sequence
from datetime import date
from itertools import compress

import numpy as np

from softclock.arrays import Floats
from softclock.config.analysis import TimeScale
from softclock.errors import InputError
from softclock.formats.findings import Findings, listing
from softclock.formats.text import plain

_YEAR = r"(?:1[89]|20)\d\d"
_FULL_DATE = re.compile(rf"(?<!\d)({_YEAR})([-/._])(\d\d?)\2(\d\d?|[Xx?]{{2}})(?!\d)", re.ASCII)
_FINAL_DATE = re.compile(r"(?<!\d)(\d{4})([-/])(\d\d?)(?:\2(\d\d?))?\D*$", re.ASCII)
_COMPACT_DATE = re.compile(rf"(?<![\d.])({_YEAR})()(0[1-9]|1[0-2])([0-3]\d)(?!\.?\d)", re.ASCII)
_YEAR_WITHIN = re.compile(rf"(?<!\d){_YEAR}(?!\d)", re.ASCII)
_LAST_NUMBER = re.compile(
    r"(?:(?<![^\W_])(?P<sign>-)|(?P<hyphen>-))?(?<![\d.])(?:(?<=[^\W_])\.)?(?P<digits>\.?\d[\d.]*?)\.?(?:[^\d.]\D*)?$"
)
_FORM = "end each name with its date, as in A_1994.5 or A_1994-07-21"
# Endings whose last number is not a date, each with what it is.
_NOT_DATES = {
    r"(?<![\dA-Za-z])\d\d?([-/.])\d\d?\1\d{4}\D*$": f"the day and the month could be in either order; {_FORM}",
    r"\d[_ ]?(?:(?i:BCE?|(?:cal_?)?(?:[km]?yr?)?BP|ka|[km]y[ar]?|ya|(?:y|yrs?|years)_?ago)|Ma)$": (
        "larger dates are later, so write a time before year 0, or before the present, with a sign, as in A_-3000"
    ),
    r"(?:(?<![A-Za-z])[A-Z]{2}_?\d{6,}|EPI_ISL_\d+)(?:\.\d)?\D*$": f"that is an accession number; {_FORM}",
    r"(?<![\dA-Za-z])\d\d([-/.])\d\d\1\d\d\D*$": f"any of the three numbers could be the year; {_FORM}",
    rf"(?<!\d){_YEAR}-{_YEAR}\D*$": f"that is a range of years; {_FORM}",
    rf"(?<!\d){_YEAR}\D.*(?<![^\W_])\d+-\d+$": f"a year is followed by a range; {_FORM}",
    r"(?<![^\W_])\d[\d.]*+[eE][-+]?\d\d?$": "write the number without an exponent",
}
_EPOCH = date(1970, 1, 1)


def read_tip_dates(names: Sequence[str], unit: float, source: object, findings: Findings) -> tuple[Floats, TimeScale]:
    """The tips' ages. Where the names hold calendar dates, all dates and the unit count days."""
    texts = [plain(name).replace("\u2013", "-") for name in names]
    compact = all(map(_COMPACT_DATE.search, texts))  # one such number alone may be a serial number
    matches = [_calendar_dates(text, compact=compact) for text in texts]
    numbers = np.array([_number(text) for text in texts])
    # A name may give its date twice, as in A|2003-02-11|2003.11.
    pairs = zip(matches, numbers, strict=True)
    if days := any(all(not 0 <= number - int(found[1]) < 1 for found in own) for own, number in pairs if own):
        written = [{_day(found) for found in own} for own in matches]
        dates = np.array([own.pop() if len(own) == 1 else math.nan for own in written])
        form = "give each name one date as yyyy-mm-dd, as others do (00 for an unknown day)"
        _refuse(names, np.isnan(dates), form, source)
        findings.warn(f"The tips have calendar dates, so the unit of time is {unit:g} days.")
        if inner := list(compress(names, (re.search(r"\d", own[-1].string[own[-1].end() :]) for own in matches))):
            findings.warn(f"{source}: took the calendar date in {listing(inner, 2)}, and not the number after it.")
    else:
        dates = numbers
        _review_numbers(names, texts, dates, source, findings)
    if dates.min() == dates.max():
        raise InputError(f"{source}: all tips have the same date, so they cannot date the tree; remove TipDate")
    latest = float(dates.max())
    return (latest - dates) / unit, TimeScale(latest_date=latest, date_unit=unit, days=days)


def _refuse(names: Sequence[str], chosen: Sequence[object] | np.ndarray, reason: str, source: object) -> None:
    if undated := list(compress(names, chosen)):
        raise InputError(f"{source}: TipDate finds no date in {listing(undated)}; {reason}")


def _review_numbers(
    names: Sequence[str], texts: Sequence[str], dates: Floats, source: object, findings: Findings
) -> None:
    """The last number is the date, as in MCMCtree, unless the names show that it is something else."""
    for ending, reason in _NOT_DATES.items():
        _refuse(names, [re.search(ending, text) for text in texts], reason, source)
    _refuse(names, ~np.isfinite(dates), _FORM, source)
    if all(re.search(rf"(?<![\d.]){_YEAR}(0[1-9]|1[0-2])\D*$", text) for text in texts):
        _refuse(names, dates, "write a year and a month as 2020-03", source)
    endings = [found for text in texts if (found := _LAST_NUMBER.search(text))]
    is_year = (abs(dates) >= 1800) & (abs(dates) < 2100)
    n_years = np.array([len(set(_YEAR_WITHIN.findall(re.sub(r"(?<=\d{4})\.\d+", "", text)))) for text in texts])
    if np.mean(n_years > 0) > 0.5:
        _refuse(names, (n_years > 0) & ~is_year, f"a year is followed by another number; {_FORM}", source)
    if np.mean(n_years > 1) > 0.5:
        findings.warn(f"{source}: {listing(list(compress(names, n_years > 1)), 2)} hold two years; the last counts.")

    hyphens = np.array([bool(found["hyphen"]) for found in endings])
    unclear = (dates < 0) if (is_year & (dates < 0)).all() else hyphens & ~is_year & (not hyphens.all())
    _refuse(names, unclear, "the hyphen could be a minus sign; write A_30 for 30, and A_-30 for -30", source)
    if negative := list(compress(names, dates < 0)):
        findings.warn(f"{source}: took the dates of {listing(negative)} for negative, and so earlier than 0.")

    if (is_year & (dates > 0)).mean() >= 0.5 and is_year.sum() > 1:
        n_digits = np.array([len(found["digits"].partition(".")[0]) for found in endings])
        reason = "the others end in years, but this is none. Write years in full, and the year 98 as 0098"
        _refuse(names, (dates >= 2100) | ((n_digits < 3) & (dates >= 0)), reason, source)
        if early := list(compress(names, (dates >= 0) & (dates < 1800))):
            findings.warn(f"{source}: took the last number in {listing(early)} for a year, though it is before 1800.")


def _number(text: str) -> float:
    found = _LAST_NUMBER.search(text)
    return float((found["sign"] or "") + found["digits"]) if found and found["digits"].count(".") < 2 else math.nan


def _calendar_dates(text: str, *, compact: bool) -> list[re.Match[str]]:
    """A date in full may stand anywhere in the name."""
    full = [found for found in _FULL_DATE.finditer(text) if found[2] == "-" or len(found[3] + found[4]) == 4]
    final = [found for found in _FINAL_DATE.finditer(text) if int(found[1]) >= 1800 or not _YEAR_WITHIN.search(text)]
    return full or final or [*_COMPACT_DATE.finditer(text)] * compact


def _day(found: re.Match[str]) -> float:
    """Since 1970; an unknown day is the 15th."""
    year, _, month, day = found.groups("")
    try:
        return (date(int(year), int(month), (day.isdigit() and int(day)) or 15) - _EPOCH).days
    except ValueError:
        return math.nan
