"""The keys that set up penalized likelihood, whichever kind of file they come from."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

import numpy as np

from softclock.formats.control import Control, Setting
from softclock.formats.findings import Findings, suggestion
from softclock.formats.size_limits import MAX_CONTROL_BYTES, MAX_LOCI, MAX_SITES
from softclock.formats.text import NUMBER, excerpt
from softclock.penalized.intervals import FEWEST_REPLICATES
from softclock.penalized.problem import Estimator, Method, Settings

METHOD_KEYS = (
    "method", "penalty", "smoothing", "cv", "grid", "cvstart", "cvstop", "cvmultstep", "refine", "cvtips", "starts",
    "seed", "gamma", "resample", "bootstraps", "numsites", "neighborpenalty",
)  # fmt: skip
TREE_KEYS = ("outgroup", "prune", "collapse", "timeunit")
ALIASES = {"smooth": "smoothing", "nsites": "numsites", "rootage": "RootAge", "tipdate": "TipDate"}

SMOOTHING_RANGE = (1e-30, 1e30)
MAX_GRID = 1_000
MAX_STARTS = 10_000
MAX_RESAMPLES = 1_000_000
OVERRIDDEN = MAX_CONTROL_BYTES  # the order of a setting that is not from the file

_MOST_SUGGESTIONS = 100
_METHODS = {"pl": Method.PL, "lf": Method.LF, "clock": Method.LF, "nprs": Method.NPRS, "np": Method.NPRS}
_PENALTIES = {"add": False, "additive": False, "log": True, "logarithmic": True}
_SWITCHES = {"yes": True, "true": True, "on": True, "1": True, "no": False, "false": False, "off": False, "0": False}
_TREEPL_GRID = ("cvstart", "cvstop", "cvmultstep")


def canonical(word: str) -> str:
    return ALIASES.get(word.lower(), word.lower())


def mistaken_for(word: str, dating: Collection[str], others: Collection[str]) -> str:
    """The key of `dating` that a word is, misspells, shortens or lengthens, if none of `others` is nearer."""
    word = re.sub(r"[\W_]", "", word.lower()[:100])
    keys = {key.lower().replace("_", ""): key for key in (*others, *dating)}
    close = get_close_matches(word, keys, n=1, cutoff=0.75) or [
        key
        for key in keys
        if sorted(key) == sorted(word)
        or (key.startswith(word) and 2 * len(word) >= max(len(key), 6))
        or (word.startswith(key) and len(key) >= 5)
    ]
    return next((keys[key] for key in close if keys[key] in dating), "")


def pass_over(findings: Findings, place: str, what: str, word: str = "", choices: Iterable[str] = ()) -> None:
    """For what cannot change the dates. r8s and treePL do the same, in silence."""
    cure = suggestion(word, choices, "") if len(findings.warnings) < _MOST_SUGGESTIONS else ""
    findings.warn(f"{place}: passed over {what}. {cure}".strip())


def override(control: Control, overrides: Mapping[str, object], keys: Iterable[str]) -> None:
    """A value of None removes the key. A smoothing value given here also ends the file's cross-validation."""
    given = {canonical(word): value for word, value in overrides.items()}
    if given.get("smoothing") is not None:
        for key in ("cv", "grid"):
            control.settings.pop(key, None)
    for key, value in given.items():
        place = f"--set {excerpt(key)}"
        if key not in keys:
            cure = suggestion(key, keys, f"With this kind of file the keys are {', '.join(keys)}.")
            control.findings.refuse(place, f"unknown key {excerpt(key)}. {cure}")
        elif value is None:
            control.settings.pop(key, None)
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else str(value)
            control.settings[key] = Setting(text.replace("\0", " ").strip(), place, OVERRIDDEN)


def word_of(control: Control, key: str, words: Mapping[str, int], default: int) -> int:
    word = control.text(key).lower()
    if key in control and word not in words:
        control.refuse(key, f"{key} cannot be `{excerpt(word)}`; write one of {', '.join(words)}")
    return words.get(word, default)


def switch(control: Control, key: str, default: bool = False) -> bool:
    return bool(word_of(control, key, _SWITCHES, default))


def read_settings(control: Control, *, logarithmic: bool, their_default: str = "") -> Settings:
    """`logarithmic` is the file kind's default penalty, and `their_default` the smoothing that its program takes."""
    method = Method(word_of(control, "method", _METHODS, Method.PL))
    smoothing = control.number("smoothing", 1.0, *SMOOTHING_RANGE, "a positive number, such as 100")
    asked = switch(control, "cv", "grid" in control)
    overridden = "smoothing" in control and control.settings["smoothing"].order == OVERRIDDEN
    if method != Method.PL and (asked or overridden):
        control.warn("method", f"method = {control.text('method')} has no smoothing value.")
    if method == Method.PL and not asked and "smoothing" not in control:
        if "cv" in control:
            cure = "add one such as smoothing = 100"
            control.refuse("cv", f"without cross-validation a smoothing value is needed; {cure}")
        notice = "No smoothing value is given, so cross-validation chooses it"
        if their_default:
            control.findings.warn(f"{notice}, where {their_default}.")
        else:
            control.findings.note(f"{notice}.")
    neighbours = switch(control, "neighborpenalty") and method != Method.LF
    if neighbours:
        control.warn(
            "neighborpenalty",
            "the roughness is the variance of the rates that meet at each node. Its dates have not been compared with "
            "r8s's; --set neighborpenalty=no gives the usual penalty.",
        )
    grid = _read_grid(control)
    resamples = control.integer("resample", 0, 0, MAX_RESAMPLES)
    if resamples and "bootstraps" in control:
        control.refuse("resample", "resample and bootstraps are two sources of intervals; keep one")
    if 0 < resamples < FEWEST_REPLICATES:
        control.refuse("resample", "resample is the number of replicates; give 100 or more for 95% intervals")
    all_tips = control.text("cvtips").lower() == "all"
    return Settings(
        estimator=Estimator(method, bool(word_of(control, "penalty", _PENALTIES, logarithmic)), smoothing, neighbours),
        cross_validate=asked or (method == Method.PL and "smoothing" not in control),
        grid=grid,
        refine=switch(control, "refine", grid is None),
        most_tips=MAX_SITES if all_tips else control.integer("cvtips", 0, 1, MAX_SITES) or None,
        starts=control.integer("starts", 0, 1, MAX_STARTS) or None,
        seed=abs(control.integer("seed", 1, -(2**63), 2**63)),
        resamples=resamples,
    )


def _read_grid(control: Control) -> tuple[float, ...] | None:
    if control.text("grid").lower() == "auto":
        return None
    if "grid" in control:
        values = control.numbers("grid", 1, MAX_GRID, "smoothing values such as 0.1 1 10, or auto") or [1.0]
    elif any(key in control for key in _TREEPL_GRID):
        values = _treepl_grid(control)
    else:
        return None
    if not all(SMOOTHING_RANGE[0] <= value <= SMOOTHING_RANGE[1] for value in values):
        control.refuse("grid", "smoothing values must lie between {:g} and {:g}".format(*SMOOTHING_RANGE))
    return tuple(sorted(set(values)))


def _treepl_grid(control: Control) -> list[float]:
    start, stop, step = (
        control.number(key, default, *SMOOTHING_RANGE, f"a positive number, such as {default:g}")
        for key, default in zip(_TREEPL_GRID, (1000.0, 0.1, 0.1), strict=True)
    )
    start, stop, step = max(start, stop), min(start, stop), min(step, 1 / step)
    steps = math.log(stop / start) / math.log(step) if step < 1 else math.inf
    if steps >= MAX_GRID:
        control.refuse("cvmultstep", f"this step gives over {MAX_GRID:,} smoothing values; write cvmultstep = 0.1")
        return [start]
    return [float(f"{start * step**power:.6g}") for power in range(int(steps + 1e-9) + 1)]


def read_shape(control: Control) -> float:
    return control.number("gamma", math.inf, 1e-4, 1e6, "the shape of the gamma distribution, such as 0.5")


def read_sites(control: Control, *, several: bool) -> list[float] | None:
    """None if they are absent or bad."""
    if "numsites" not in control:
        return None
    if not several:
        is_grouped = re.fullmatch(r"\d{1,3}(?: \d{3})+", control.text("numsites"))
        if re.fullmatch(rf"{NUMBER}(?:,?\s+{NUMBER})+", control.text("numsites")) and not is_grouped:
            control.refuse("numsites", "give one number of sites, or add `loci` if each tree in the file is a locus")
            return None
        count = control.integer("numsites", 0, 1, MAX_SITES, "the number of sites in the alignment")
        return [float(count)] if count else None
    sites = control.numbers("numsites", 1, MAX_LOCI, "each locus's number of sites, such as 1200 850")
    if sites and not all(1 <= count <= MAX_SITES for count in sites):
        control.refuse("numsites", "each locus needs one site or more; write numbers without separators, as 1200 850")
        return None
    return sites
