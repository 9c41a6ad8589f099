"""No density but the calibrations: MCMCtree's prior under cross-bracing."""

from softclock.arrays import Floats, Records
from softclock.jit import inline_kernel
from softclock.model.time_priors.base import TimePrior


class Flat(TimePrior):
    summary = "flat, apart from the calibrations"
    methods = "The prior on node ages was otherwise flat."

    @staticmethod
    @inline_kernel
    def log_kernel(constants: Floats, parameters: Records, age: float) -> float:
        return 0.0

    @staticmethod
    @inline_kernel
    def log_normaliser(constants: Floats, parameters: Records, root_age: float, at_root: float) -> float:
        return 0.0
