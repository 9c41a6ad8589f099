"""The table of clocks, and the kernels that choose from it."""

from softclock.model.clocks.base import Clock
from softclock.model.clocks.correlated import CorrelatedRates
from softclock.model.clocks.gamma import GammaRates
from softclock.model.clocks.independent import IndependentRates
from softclock.model.clocks.mixed import MixedClock
from softclock.model.clocks.strict import StrictClock
from softclock.model.dispatch import dispatcher

CLOCKS: tuple[type[Clock], ...] = (StrictClock, IndependentRates, CorrelatedRates, GammaRates, MixedClock)

log_constant = dispatcher(CLOCKS, "log_constant")
branch_log_density = dispatcher(CLOCKS, "branch_log_density")
sisters_log_density = dispatcher(CLOCKS, "sisters_log_density")
sisters_log_constant = dispatcher(CLOCKS, "sisters_log_constant")
