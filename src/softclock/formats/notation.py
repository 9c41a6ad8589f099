"""Calibrations as people write them: in node labels, after `RootAge`, and in tables."""

import math
import re
from dataclasses import dataclass

from softclock.formats.text import NUMBER, QUOTES, excerpt, plain
from softclock.model.calibrations import PARAMETERS, Calibration

_YEARS = r"y(?:ea)?rs?"
_AGO = r"(?:\s?(?:ago|old|bp|before present))?"
_MA_PER_UNIT = {
    rf"(?:m(?:a|y[ar]?|yrs|\.y\.(?:a\.?)?)|(?:millions?|mio\.?|m)\s(?:of\s)?{_YEARS}){_AGO}": 1.0,
    rf"(?:g(?:a|y[ar]?|yrs)|by(?:a|rs?)|b\.y\.(?:a\.?)?|billions?\s(?:of\s)?{_YEARS}){_AGO}": 1e3,
    rf"(?:cal\.?\s)?(?:k(?:a|y[ar]?|yrs)|tya|(?:thousands?|k)\s(?:of\s)?{_YEARS})(?:\scal\.?)?{_AGO}": 1e-3,
    rf"(?:cal\.?\s)?(?:{_YEARS}(?:\scal\.?)?{_AGO}|ya|y?bp)": 1e-6,
}
UNIT = "|".join(_MA_PER_UNIT)
FORMS = "write B(min, max), >min, <max, or a density such as G(shape, rate)"

_KIND = "S2N|SN2|SN|ST|[LUBG]"
_DENSITY = re.compile(rf"(?<![^\W\d_])({_KIND})\s*+[({{]([^(){{}}]*+)[)}}]?", re.IGNORECASE)
_BOUND = re.compile(rf"([<>])=?\s*+({NUMBER})")
_BRACE = re.compile(r"#\s*+([0-9]{1,9})(?:\.0*)?(?![\w.])")
_UNIT = re.compile(rf"(?<!\w)(\d[\d.,]*+\s*+)?({UNIT})(?!\w)", re.IGNORECASE)
_SUPPORT = re.compile(rf"{NUMBER}%?(?:/{NUMBER}%?)*+")
_ATTEMPT = re.compile(
    rf"[<>]|[@=({{]\s*+{NUMBER}|^(?:{_KIND})?[\s\[:]*+{NUMBER}(?:\s*+(?:[-\u2013,;]|to)\s*+|\s++){NUMBER}"
    rf"|^(?:{_KIND})(?:[({{]|[\s\[:]*+\d*+\.\d)|^{NUMBER}\s*+(?:{UNIT})$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Annotation:
    calibration: Calibration | None = None
    ma_per_unit: float | None = None  # where a unit such as Ma is written
    brace: int = 0  # the n of `#n`
    name: str = ""


def parse_annotation(label: str) -> Annotation:
    """Whatever looks like a calibration is read, or else a ValueError says what is wrong with it."""
    text = plain(label)
    braces = {int(number) for number in _BRACE.findall(text)}
    text = _BRACE.sub(" ", text)
    densities = [found for found in _DENSITY.findall(text) if not re.fullmatch(r"[^\W\d]{3,}", found[1])]
    bounds = _BOUND.findall(text)
    if len(braces) > 1 or len(densities) + bool(bounds) > 1 or len(dict(bounds)) < len(bounds):
        raise ValueError(f"`{excerpt(label)}` holds more than one calibration or label; keep one")
    brace = max(braces, default=0)
    if not densities and not bounds:
        text = text.strip()
        if _ATTEMPT.search(text):
            raise ValueError(f"{excerpt(label)} is not a calibration; {FORMS}")
        return Annotation(brace=brace, name="" if _SUPPORT.fullmatch(text) else text)

    before, *after = re.split("\0+", (_DENSITY if densities else _BOUND).sub("\0", text.replace("\0", " ")))
    # After a number of its own, as in `<1.2 that is 120 Ma`, a unit is part of a remark.
    units = {parse_unit(unit) or 1.0 for number, unit in _UNIT.findall(" ".join(after)) if not number}
    rest = _UNIT.sub(lambda found: found[0] if found[1] else " ", " ".join(after))
    before, rest = before.strip(QUOTES + " \t\n:=_|"), re.sub(r"\( \)|\[ \]", "", rest).strip(QUOTES + " \t\n,;")
    # A number beside one bound is more likely the other bound, mistyped, than a support value.
    is_support = _SUPPORT.fullmatch(before) is not None
    stray = re.match(r"[-+.\d)]", rest) or (is_support and len(bounds) == 1) or (bounds and re.match(r"\w", after[0]))
    if len(units) > 1 or _ATTEMPT.search(before) or _ATTEMPT.search(rest) or (stray and (rest or not units)):
        raise ValueError(f"cannot read all of `{excerpt(label)}`; {FORMS}, with decimals as 0.5")
    calibration = _density(*densities[0]) if densities else _bounded(dict(bounds))
    name = " ".join(filter(None, ["" if is_support else before, rest]))
    return Annotation(calibration, max(units, default=None), brace, name)


def _density(letters: str, arguments: str) -> Calibration:
    kind = letters.upper().replace("SN2", "S2N")
    words = [word.strip(QUOTES + " \t\n") for word in arguments.strip().rstrip(",").split(",")]
    for word in words:
        if not re.fullmatch(NUMBER, word):
            fault = "lacks a comma" if re.fullmatch(rf"{NUMBER}\s*+[-;]?\s*+{NUMBER}", word) else "is not a number"
            raise ValueError(f"`{excerpt(word)}` {fault}; write {kind}({', '.join(PARAMETERS[kind])})")
    return _in_range(Calibration.of(kind, *map(float, words)))


def _bounded(bounds: dict[str, str]) -> Calibration:
    if len(bounds) == 2:
        return _in_range(Calibration.of("B", float(bounds[">"]), float(bounds["<"])))
    return bounded(*(float(bounds[sign]) if sign in bounds else None for sign in "><"))


def bounded(
    minimum: float | None, maximum: float | None, left: float | None = None, right: float | None = None
) -> Calibration:
    """Soft bounds, of which there must be at least one; `left` and `right` are the tails' probabilities."""
    left, right = (0.025 if tail is None else tail for tail in (left, right))
    if maximum is None:
        return _in_range(Calibration.of("L", minimum or 0.0, 0.1, 1.0, left))
    if minimum is None:
        return _in_range(Calibration.of("U", maximum, right))
    if minimum == maximum > 0:
        return _in_range(Calibration("B", (minimum, maximum, 0.0, 0.0)))
    return _in_range(Calibration.of("B", minimum, maximum, left, right))


def named_parameters(calibration: Calibration) -> dict[str, float]:
    return dict(zip(PARAMETERS[calibration.kind], calibration.parameters, strict=True))


def is_fixed(calibration: Calibration) -> bool:
    """Equal bounds are no density: only penalized likelihood can use them."""
    return calibration.kind == "B" and calibration.parameters[0] == calibration.parameters[1]


def intersection(first: Calibration, second: Calibration) -> Calibration | None:
    """The older minimum and the younger maximum, each with its tail. None for other densities, or if no age is left."""
    if first.kind not in "LUB" or second.kind not in "LUB":
        return None
    older = max(first, second, key=lambda given: (given.limits[0], -named_parameters(given).get("left tail", 1)))
    younger = min(first, second, key=lambda given: (given.limits[1], named_parameters(given).get("right tail", 1)))
    minimum, maximum = older.limits[0], younger.limits[1]
    if minimum >= maximum:
        return next((given for given in (first, second) if given.limits == (minimum, maximum)), None)
    if older is younger or maximum == math.inf or not minimum:
        return older if minimum else younger
    tails = named_parameters(older)["left tail"], named_parameters(younger)["right tail"]
    return bounded(minimum, maximum, *tails) if sum(tails) < 1 else None


def _in_range(calibration: Calibration) -> Calibration:
    for name, value in zip(PARAMETERS[calibration.kind], calibration.parameters, strict=True):
        if abs(value) > 1e30 or (0 < abs(value) < 1e-30 and name in ("maximum", "scale", "rate", "shape")):
            raise ValueError(f"the {name} {value:g} is too extreme to compute with; choose another unit of time")
    return calibration


def rescaled(calibration: Calibration, factor: float) -> Calibration:
    """The same calibration for ages that are `factor` times as large."""
    powers = {"minimum": 1, "maximum": 1, "location": 1, "rate": -1, "scale": int(calibration.kind != "L")}
    named = zip(PARAMETERS[calibration.kind], calibration.parameters, strict=True)
    # Rounding makes 6 Ma exactly the 0.06 that a label would give.
    values = (float(f"{value * factor ** powers.get(name, 0):.15g}") for name, value in named)
    return Calibration(calibration.kind, tuple(values))


def parse_unit(text: str) -> float | None:
    """Ma in a unit such as `100`, `100 Myr` or `Ga`."""
    found = re.fullmatch(rf"({NUMBER})?\s*({UNIT})?", text.strip(), re.IGNORECASE)
    if not found or not found[0]:
        return None
    size = next(size for unit, size in _MA_PER_UNIT.items() if re.fullmatch(unit, found[2] or "Ma", re.IGNORECASE))
    return float(f"{float(found[1] or 1) * size:.15g}")
