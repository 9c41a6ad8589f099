"""The table of priors on ages, and the kernels that choose from it."""

from softclock.model.dispatch import dispatcher
from softclock.model.time_priors.base import TimePrior
from softclock.model.time_priors.birth_death import BirthDeath
from softclock.model.time_priors.estimated import EstimatedBirthDeath
from softclock.model.time_priors.flat import Flat
from softclock.model.time_priors.ratios import AgeRatios
from softclock.model.time_priors.serial import SerialBirthDeath

TIME_PRIORS: tuple[type[TimePrior], ...] = (Flat, SerialBirthDeath, EstimatedBirthDeath, BirthDeath, AgeRatios)

log_kernel = dispatcher(TIME_PRIORS, "log_kernel")
log_normaliser = dispatcher(TIME_PRIORS, "log_normaliser")
log_mass = dispatcher(TIME_PRIORS, "log_mass")
