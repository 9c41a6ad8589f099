"""Ages as users read them: in Ma under `timeunit`, and as calendar dates where tips are dated."""

import numpy as np
from numpy.typing import ArrayLike

from softclock.arrays import Floats
from softclock.config.analysis import TimeScale


def shown(ages: ArrayLike, scale: TimeScale) -> Floats:
    """Ages or widths: in Ma where the time unit is known, and else as they are."""
    return np.asarray(ages, dtype=float) * (scale.ma_per_unit or 1.0)


def unit_name(scale: TimeScale) -> str:
    """Of what `shown` returns."""
    if scale.ma_per_unit:
        return "Ma"
    if scale.date_unit is None:
        return "time units"
    unit = "days" if scale.days else "years"
    return unit if scale.date_unit == 1 else f"units of {scale.date_unit:g} {unit}"


def has_dates(scale: TimeScale) -> bool:
    return scale.latest_date is not None


def dates(ages: ArrayLike, scale: TimeScale) -> Floats:
    """On the scale of the dates in the tips' names; days count from 1970-01-01."""
    return (scale.latest_date or 0.0) - np.asarray(ages, dtype=float) * (scale.date_unit or 1.0)


def years(ages: ArrayLike, scale: TimeScale) -> Floats:
    """Dates as decimal years, for an axis."""
    return 1970 + dates(ages, scale) / 365.2425 if scale.days else dates(ages, scale)


def on_axis(ages: ArrayLike, scale: TimeScale) -> Floats:
    return years(ages, scale) if has_dates(scale) else shown(ages, scale)


def axis_label(scale: TimeScale) -> str:
    return "Date" if has_dates(scale) else f"Age ({unit_name(scale)})"


def date_text(age: float, scale: TimeScale) -> str:
    date = float(dates(age, scale))
    return str(np.datetime64(round(date), "D")) if scale.days else f"{date:.2f}"
