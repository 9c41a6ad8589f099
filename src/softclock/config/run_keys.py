"""The control file's keys for the chains, the outputs and the kind of likelihood."""

import math
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from softclock.formats.control import Control
from softclock.formats.notation import parse_unit
from softclock.formats.size_limits import MAX_CHAINS, MAX_COUNT
from softclock.formats.text import excerpt
from softclock.model.specification import Transform
from softclock.sampling.settings import ChainSettings

PRIOR, EXACT, APPROXIMATE, HESSIAN = range(4)
SAMPLERS = ("metropolis", "emcee")
DEFAULT_ESS = 1000
_TRANSFORMS = {str(code.value): code for code in Transform} | Transform.__members__ | {"NT": Transform.NONE}


@dataclass(frozen=True)
class UseData:
    mode: int = PRIOR
    file: str = ""
    transform: Transform | None = None
    auto: bool = False  # the mode is EXACT, but a run may take a cheaper route


def read_usedata(control: Control) -> UseData:
    if "usedata" not in control:
        control.assume("usedata", "0")
        cure = "Set usedata = auto to use the data."
        control.findings.warn(f"No usedata: sampling from the prior alone, as MCMCtree does. {cure}")
    if not control.states("usedata"):
        return UseData(EXACT, auto=True)
    found = re.fullmatch(r"([0-3])(?:\.0*)?(?:[\s,]++(.*))?", control.text("usedata"), re.DOTALL)
    if not found:
        modes = "auto, 0 (prior), 1 (exact likelihood), 2 [file] (approximate) or 3 (write out.BV)"
        control.refuse("usedata", f"cannot read `usedata = {excerpt(control.text('usedata'))}`; write {modes}")
        return UseData()
    mode, rest = int(found[1]), found[2] or ""
    if mode != APPROXIMATE:
        return UseData(mode)
    coded = re.fullmatch(r"(\S+|.*?\S)\s+(-?\d{1,9}|nt|sqrt|log|arcsin)(?:\s+[^.]*)?", rest[:4096], re.IGNORECASE)
    if not coded:
        return UseData(mode, rest or control.text("hessianfile"))
    if coded[2].upper() not in _TRANSFORMS:
        control.refuse("usedata", f"there is no transform {coded[2]}; write 0 (none), 1 (sqrt), 2 (log) or 3 (arcsine)")
    return UseData(mode, coded[1], _TRANSFORMS.get(coded[2].upper()))


def choose_transform(control: Control, usedata: UseData, *, dated: bool) -> Transform:
    """The one that is named; else square roots with dated tips, and arcsines without."""
    named = usedata.transform
    transform = named if named is not None else Transform.SQRT if dated else Transform.ARCSIN
    if usedata.mode == APPROXIMATE and "TipDate" in control:
        date_is_last = control.settings["TipDate"].order > control.settings["usedata"].order
        theirs = Transform.SQRT if date_is_last else Transform.ARCSIN if named is None else named
        if theirs != transform:
            control.warn(
                "usedata",
                f"using the {transform.name} transform. With lines in this order MCMCtree would use {theirs.name}; "
                f"for that write usedata = 2 {usedata.file or 'in.BV'} {theirs.value}.",
            )
    return transform


def read_power(control: Control, usedata: UseData) -> float:
    power = control.number("BayesFactorBeta", 1, 0, math.inf, "a power of 0 or more on the likelihood")
    if "BayesFactorBeta" in control and usedata.mode == PRIOR:
        control.warn("BayesFactorBeta", "BayesFactorBeta has no effect with usedata = 0.")
        return 1.0
    if power == 0:
        control.warn("BayesFactorBeta", "BayesFactorBeta = 0 samples the prior. (MCMCtree would read 0 as 1.)")
    return power


def read_time_unit(control: Control) -> float | None:
    """In Ma."""
    if "timeunit" not in control:
        return None
    unit = parse_unit(control.text("timeunit"))
    if not unit or not 1e-12 < unit < 1e12:
        control.refuse("timeunit", "timeunit is the model's unit of time; write it like 100 Myr, 1 Myr or 1 Gyr")
        return 1.0
    return unit


def read_print(control: Control) -> int:
    """From -2 to 2."""
    return max(-2, min(2, control.integer("print", 1, -MAX_COUNT, MAX_COUNT, "0, 1, 2 or -1")))


def read_seed(control: Control) -> tuple[int, bool]:
    """The seed, and whether it was drawn."""
    digits = re.fullmatch(r"[0-9]{1,18}", control.text("seed"))  # perhaps more than a float holds
    seed = int(digits[0]) if digits else control.integer("seed", -1, -(10**18), 10**18, "a whole number, or -1")
    if seed > 0:
        return seed, False
    seed = 1 + secrets.randbelow(2**31 - 1)
    control.assume("seed", str(seed))
    return seed, True


def read_chain(control: Control, seed: int, *, branch_rates: bool) -> ChainSettings:
    burnin, sampfreq, nsample = (control.integer(key, 0, 0, MAX_COUNT) for key in ("burnin", "sampfreq", "nsample"))
    ess = control.integer("ess", DEFAULT_ESS, 1, MAX_COUNT) if "ess" in control or not nsample else None
    if not nsample and (burnin or sampfreq) and "ess" not in control:
        control.note("nsample", f"without nsample, burnin and sampfreq are not used; sampling to an ESS of {ess}.")
    sampler = control.text("sampler", SAMPLERS[0]).lower()
    if sampler not in SAMPLERS:
        control.refuse("sampler", f"there is no sampler {excerpt(sampler)}; write {' or '.join(SAMPLERS)}")
    chains = control.integer("chains", 4, 1, MAX_CHAINS)
    return ChainSettings(seed, chains, burnin, sampfreq or 1, nsample, ess, sampler, branch_rates)


def read_resume(control: Control) -> bool:
    mode = re.match(r"[012](?![\w.])", control.text("checkpoint", "0"))
    if not mode:
        control.refuse("checkpoint", "write checkpoint = 2 to insist on resuming, or remove the line")
    elif ("checkpoint" in control and mode[0] != "2") or "ckpfile" in control:
        control.note("checkpoint", "checkpoints are always on, and are kept in the results folder.")
    return bool(mode and mode[0] == "2")


def read_output_names(control: Control) -> tuple[str, str]:
    outfile, mcmcfile = control.output_name("outfile", "out"), control.output_name("mcmcfile", "mcmc.txt")
    paths = [os.path.normpath(Path(name).absolute()) for name in (outfile, mcmcfile, "FigTree.tre")]
    if len(set(paths)) < 3:
        problem = f"two of outfile ({outfile}), mcmcfile ({mcmcfile}) and FigTree.tre are one file; rename one"
        control.refuse("mcmcfile" if "mcmcfile" in control else "outfile", problem)
    return outfile, mcmcfile


def note_unused_keys(control: Control, usedata: UseData) -> None:
    if "finetune" in control:
        control.note("finetune", "finetune is not needed; step sizes tune themselves.")
    for key in ("noisy", "icode", "BlengthMethod"):
        if key in control:
            control.note(key, f"{key} has no effect here.")
    if "hessianfile" in control and usedata.file != control.text("hessianfile"):
        control.warn("hessianfile", "hessianfile has no effect here.")
    if "partitions" in control and "seqfile" not in control:
        control.warn("partitions", "partitions has no effect here.")
