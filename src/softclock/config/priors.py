"""The control file's keys for priors."""

import re

from softclock.formats.control import Control
from softclock.formats.text import excerpt
from softclock.model.clocks import CLOCKS, Clock
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import FossilError
from softclock.model.time_priors import BirthDeath, Flat, SerialBirthDeath, TimePrior

_RANGE = (1e-30, 1e30)
# With dated tips any fixed rates would date the tree by themselves, so only these customary ratios are fixed.
SERIAL_PROCESS = SerialBirthDeath(2, 1, 0, psi=1.8, birth_prior=Gamma(1, 0.05))


def _positive(control: Control, key: str, most: int, form: str) -> list[float] | None:
    numbers = control.numbers(key, 2, most, form)
    if numbers and not (all(_RANGE[0] < number < _RANGE[1] for number in numbers[:2]) and max(numbers) < _RANGE[1]):
        control.refuse(key, f"the first two numbers of {key} must be positive; write {key} = {form}")
        return None
    return numbers


def read_gamma(control: Control, key: str, default: Gamma) -> Gamma:
    if not control.states(key):
        control.choose(key, f"{default.shape:g} {default.rate:g}")
    numbers = _positive(control, key, 2, "shape rate")
    return Gamma(*numbers) if numbers else default


def read_locus_prior(control: Control, key: str, iid: bool | None = None) -> LocusPrior | None:
    """`rgene_gamma` chooses the kind of prior over loci, and hands it to `sigma2_gamma` as `iid`."""
    form = "shape rate [concentration [0 or 1]], or auto"
    if not control.states(key) or not (numbers := _positive(control, key, 4, form)):
        return None
    shape, rate, concentration, kind = [*numbers, 0, 0][:4]
    if kind not in (0, 1):
        control.refuse(key, f"the fourth number of {key} is {kind:g}; write 0 (gamma-Dirichlet) or 1 (conditional iid)")
    elif iid is not None and len(numbers) == 4 and kind != iid:
        control.warn(key, f"the fourth number of {key} is ignored; that of rgene_gamma holds for both.")
    return LocusPrior(shape, rate, concentration if concentration > 0 else 1.0, bool(kind) if iid is None else iid)


def read_clock(control: Control, default: int) -> type[Clock]:
    """By name, or by MCMCtree's number."""
    numbered = {clock.number: clock for clock in CLOCKS if clock.number}
    if named := [clock for clock in CLOCKS if clock.name == control.text("clock").lower()]:
        return named[0]
    forms = ", ".join(f"{clock.number} ({clock.name})" if clock.number else clock.name for clock in CLOCKS)
    return numbered[control.integer("clock", default, min(numbered), max(numbered), f"one of {forms}")]


def usual_time_prior(*, dated: bool, braced: bool) -> TimePrior:
    return SERIAL_PROCESS if dated else Flat() if braced else BirthDeath()


def read_time_prior(control: Control, *, dated: bool, calibrated: bool, braced: bool) -> TimePrior:
    """`calibrated` says that there are fossils, besides `RootAge`."""
    usual = usual_time_prior(dated=dated, braced=braced)
    if braced and not dated:
        if control.states("BDparas"):
            control.warn("BDparas", "with duplication = 1 uncalibrated ages have a flat prior; BDparas is not used.")
        return usual
    form = "birth death sampling [psi] [conditional or multiplicative], or auto"
    if not control.states("BDparas"):
        if dated:
            control.choose("BDparas", "auto", "auto, with which the scale of its rates is estimated")
            return usual
        control.choose("BDparas", "1 1 0 conditional", "1 1 0 conditional, which is uniform")
    if not (fields := control.fields("BDparas", 3, 4, form)):
        return usual
    (birth, death, sampling, psi), rest = [*fields[0], 0.0][:4], fields[1].lower()
    if not (0 < birth < _RANGE[1] and 0 <= death < _RANGE[1] and 0 <= sampling <= 1 and 0 <= psi < _RANGE[1]):
        control.refuse(
            "BDparas",
            "BDparas needs a birth rate over 0, a death rate of 0 or more and a sampling fraction from 0 to 1",
        )
        return usual
    if dated and not (sampling or psi):
        control.refuse(
            "BDparas", "dated tips need a sampling fraction or psi above 0; give one, or write BDparas = auto"
        )
    if psi and calibrated and not dated:
        control.warn("BDparas", "the fourth number of BDparas matters only with dated tips, and is ignored.")
        psi = 0.0
    flag = rest[:1] if re.match("[cm]", rest) else ""
    if rest and not flag:
        control.warn("BDparas", f"took `{excerpt(fields[1])}` after BDparas for a comment.")
    if not flag and calibrated and not dated:
        control.warn("BDparas", "BDparas has no flag: using the conditional prior, as MCMCtree did up to 4.10.7.")
    if dated or psi:  # without fossils MCMCtree takes the prior of dated tips, with all of them at age 0
        return SerialBirthDeath(birth, death, sampling, psi=psi)
    return BirthDeath(birth, death, sampling, multiplicative=flag == "m")


def read_fossil_error(control: Control, n_fossils: int) -> FossilError | None:
    form = "p q [least number right], or 0"
    numbers = control.numbers("fossilerror", 1, 3, form)
    if not numbers or numbers[0] == 0:
        return None
    p, q, least = [*numbers, 1][:3] if len(numbers) > 1 else (0, 0, 0)
    if min(p, q) <= 0 or least != int(least) or least < 0:
        control.refuse("fossilerror", f"write fossilerror = {form}, with p and q positive")
    elif max(least, 1) > n_fossils:
        control.refuse(
            "fossilerror",
            f"fossilerror needs {max(least, 1):g} calibrations but there are {n_fossils}; lower or remove it",
        )
    else:
        return FossilError(p, q, int(least))
    return None


def read_date_unit(control: Control) -> float | None:
    """None unless tips are dated."""
    numbers = control.numbers("TipDate", 1, 2, "1 unit, such as 1 100 for a unit of 100 years")
    if not numbers or not numbers[0]:
        return None
    if len(numbers) < 2 or not _RANGE[0] < numbers[1] < _RANGE[1]:
        control.refuse("TipDate", "TipDate needs a positive unit of time; write TipDate = 1 100 for 100 years")
        return 1.0
    return numbers[1]
