"""The control file's keys for priors."""

import re
from dataclasses import replace

from softclock.formats.control import Control
from softclock.formats.text import NUMBER, excerpt
from softclock.model.clocks import CLOCKS, Clock, MixedClock
from softclock.model.priors import Beta, Gamma, LocusPrior
from softclock.model.specification import FossilError
from softclock.model.time_priors import AgeRatios, BirthDeath, EstimatedBirthDeath, Flat, SerialBirthDeath, TimePrior

_RANGE = (1e-30, 1e30)
_ESTIMATE = re.compile(r"(?:auto|estimated?)(?![a-z])[\s,]*+(.*)", re.IGNORECASE | re.DOTALL)
_RATIOS = re.compile(r"ratios?(?![a-z])[\s,]*+(.*)", re.IGNORECASE | re.DOTALL)
_FORM = "estimate [sampling] [conditional or multiplicative], birth death sampling [psi] with the same flags, or ratios"
ESTIMATED_RATES_KEYS = ("diversification_gamma", "turnover_beta")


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
    """Without a BDparas line. It is MCMCtree's, but for dated tips, which any fixed rates would date by themselves."""
    return EstimatedBirthDeath(multiplicative=True) if dated else Flat() if braced else BirthDeath()


def read_time_prior(control: Control, *, dated: bool, calibrated: bool, braced: bool) -> TimePrior:
    """`calibrated` says that there are fossils, besides `RootAge`."""
    usual = usual_time_prior(dated=dated, braced=braced)
    if "BDparas" not in control and dated:
        control.choose("BDparas", "estimate")
    if estimated := _ESTIMATE.fullmatch(control.text("BDparas")):
        return _read_estimated(control, estimated[1].replace(",", " ").lower().split(), dated=dated, braced=braced)
    of_ratios = _RATIOS.fullmatch(control.text("BDparas"))
    for key in filter(control.states, ESTIMATED_RATES_KEYS):
        reason = "this prior has no birth and death rates" if of_ratios else "the birth and death rates are fixed"
        control.warn(key, f"{key} is not used, as {reason}; write BDparas = estimate.")
    if of_ratios:
        return _read_ratios(control, of_ratios[1], braced=braced) or usual
    if braced and not dated:
        if "BDparas" in control:
            control.warn("BDparas", "with duplication = 1 uncalibrated ages have a flat prior; BDparas is not used.")
        return usual
    if "BDparas" not in control:
        control.choose("BDparas", "1 1 0 conditional", "1 1 0 conditional, which is uniform; estimate suits more trees")
    if not (fields := control.fields("BDparas", 3, 4, _FORM)):
        return usual
    (birth, death, sampling, psi), rest = [*fields[0], 0.0][:4], fields[1].lower()
    if not (0 < birth < _RANGE[1] and 0 <= death < _RANGE[1] and 0 <= sampling <= 1 and 0 <= psi < _RANGE[1]):
        control.refuse(
            "BDparas",
            "BDparas needs a birth rate over 0, a death rate of 0 or more and a sampling fraction from 0 to 1",
        )
        return usual
    if dated and not (sampling or psi):
        control.refuse("BDparas", "dated tips need a sampling fraction or psi above 0; or write BDparas = estimate")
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


def _read_ratios(control: Control, rest: str, *, braced: bool) -> AgeRatios | None:
    if rest and not "multiplicative".startswith(rest.lower()):
        control.refuse("BDparas", f"cannot read `{excerpt(rest)}` after ratios; write BDparas = ratios")
    elif braced:
        control.refuse("BDparas", "braced nodes have no one parent to take a ratio to; write BDparas = estimate")
    else:
        return AgeRatios()
    return None


def _read_estimated(control: Control, words: list[str], *, dated: bool, braced: bool) -> EstimatedBirthDeath:
    """`words` follow `estimate`."""
    sampling = float(words.pop(0)) if words and re.fullmatch(NUMBER, words[0]) else None
    flags = [flag for flag in ("conditional", "multiplicative") if len(words) == 1 and flag.startswith(words[0])]
    if words and not flags:
        control.refuse("BDparas", f"cannot read `{excerpt(' '.join(words))}` after estimate; write BDparas = {_FORM}")
    elif sampling is not None and dated:
        control.refuse("BDparas", "tips of different dates have no one sampled fraction; write BDparas = estimate")
    elif sampling is not None and not 0 < sampling <= 1:
        control.refuse("BDparas", "the sampled fraction must be over 0 and at most 1; leave it out if it is unknown")
    elif flags == ["conditional"] and (dated or braced):
        control.refuse("BDparas", "dated tips and braced nodes need the multiplicative prior; remove the flag")
    elif sampling is None and control.states("turnover_beta"):
        cure = "remove it" if dated else "give that, as in BDparas = estimate 0.5"
        control.refuse("turnover_beta", f"the ages show the turnover only where the sampled fraction is known; {cure}")
    else:
        process = EstimatedBirthDeath(sampling or 0.0, multiplicative=flags == ["multiplicative"] or dated or braced)
        if control.states("diversification_gamma"):
            numbers = _positive(control, "diversification_gamma", 2, "shape rate, or auto")
            process = replace(process, diversification_prior=Gamma(*numbers) if numbers else None)
        if control.states("turnover_beta") and (numbers := _positive(control, "turnover_beta", 2, "p q, or auto")):
            process = replace(process, turnover_prior=Beta(*numbers))
        return process
    return EstimatedBirthDeath(multiplicative=dated or braced)


def with_lineage_prior(control: Control, clock: Clock) -> Clock:
    if not control.states("lineage_gamma"):
        return clock
    if not isinstance(clock, MixedClock):
        control.warn("lineage_gamma", "lineage_gamma is not used; it is a prior of clock = mixed.")
        return clock
    prior = read_gamma(control, "lineage_gamma", clock.independent_prior)
    return replace(clock, inherited_prior=prior, independent_prior=prior)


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
