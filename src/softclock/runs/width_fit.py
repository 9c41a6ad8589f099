"""The line of the infinite-sites plot (Yang & Rannala 2006)."""

import math
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats


class WidthFit(NamedTuple):
    slope: float  # of interval width on mean age, through the origin
    r_squared: float  # the squared correlation; NaN with fewer than three nodes


def fit_widths(means: Floats, widths: Floats) -> WidthFit:
    varied = len(means) > 2 and np.ptp(means) > 0 and np.ptp(widths) > 0
    r_squared = float(np.corrcoef(means, widths)[0, 1] ** 2) if varied else math.nan
    return WidthFit(float(means @ widths / (means @ means)), r_squared)
