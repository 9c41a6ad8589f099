"""What the columns of a calibration table hold, judged by their headings and their cells."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from softclock.errors import InputError
from softclock.formats.findings import Findings, listing
from softclock.formats.notation import UNIT, parse_unit
from softclock.formats.text import NUMBER, excerpt

Rows = list[tuple[int, list[str]]]  # each with its line

# A heading is matched without its case, spaces, punctuation, unit and remarks in brackets.
HEADINGS = {
    "left tail": r"pl|(left|lower|min|minimum)tail|tail(left|lower|min)",
    "right tail": r"p[ur]|(right|upper|max|maximum)tail|tail(right|upper|max)",
    "minimum": r"(age)?(min|minimum|lower|youngest)(ages?|bound|constraint)?",
    "maximum": r"(age)?(max|maximum|upper|oldest)(ages?|bound|constraint)?",
    "density": r"density|distribution|prior|mcmctree",
    "tips": r"(tips?|taxa|taxon|species|sp|leaf|leaves|descendants?|mrca)(names?)?(\d+|[a-d])?|left|right",
    "name": r"(clade|node|group|calibration)?(name|label)|clade|node|group",
    "placement": r"(fossil|node)?placement|crown(or|vs)?stem|stem(or|vs)?crown|(is)?(stem|crown)",
    "unit": r"(age|time)?units?",
}
AGES = ("minimum", "maximum", "density")
EMPTY = {"", "-", "\u2013", "\u2014", "na", "n/a", "nan", "none", "null"}
_PLACEMENT = re.compile(r"(crown|stem)(?:[\s_-]*+(?:group|node|lineage|age|fossil))?", re.IGNORECASE)
UNITS = "write Ma, ka, Ga or years"

_YES, _NO = {"yes", "y", "true", "t", "1", "x"}, {"no", "n", "false", "f", "0"}
_HEADING_UNIT = re.compile(rf"(?<![a-z\d])(?:[x\u00d7]\s*)?((?:{NUMBER}\s*)?(?:{UNIT}))(?![a-z])", re.IGNORECASE)
_STATED_UNIT = re.compile(
    rf"(?:\bin\s+(?:units of\s+)?|\bunits?[\s:=]+|[(\[])((?:10*\s*)?(?:{UNIT}))(?!\w)", re.IGNORECASE
)
_BRACKETS = re.compile(r"[(\[{<]([^()\[\]{}<>]*+)[)\]}>]")
_HARMLESS = re.compile(
    r"ages?|time|in|units?|of|bounds?|constraints?|optional|required|fossils?|mcmctree|format|notation|soft|hard",
)
_DENSITY_CELL = re.compile(r"[<>]|\w\s*[({]\s*[-.\d]")
_DESCRIPTIVE = re.compile(r"note|comment|remark|fossil|specimen|ref|source|cit|doi|justif|locality|formation|^id$")
_PARAMETER = re.compile(r"offset|s(t?d|t?dev|igma)|(mean|sd)log|log(mean|sd)|shape|scale|df|.*(tail|prob).*")
_BOUND_WORDS = {"minimum": r"\b(min|minimum|lower|young\w*)\b", "maximum": r"\b(max|maximum|upper|old\w*)\b"}
_HARD_CELL = re.compile(r"(soft|min|max|imum|[\s,/_-])*+hard(soft|hard|min|max|imum|bounds?|[\s,/_-])*+")
_CHOSEN = re.compile(r"used?|included?|active|keep|enabled?")
_LEFT_OUT = re.compile(r"excluded?|skip|ignored?|omit|drop|disabled?")
_DENSITY_NAME = re.compile(r"(offset\W?)?((log\W?)?normal|exp(onential)?|gamma|cauchy|skew\W?(t|normal)|fixed|point)")


@dataclass(frozen=True)
class Columns:
    roles: list[str]  # "unread" for a column that is not read, and "" for one without a heading
    ma_per_unit: float | None = None
    hard: frozenset[str] = frozenset()  # the roles of the bounds whose headings say so
    placements: dict[str, str] = field(default_factory=dict)  # what yes and no mean under `stem` or `crown`

    def is_stem(self, cell: str, place: str) -> bool:
        if not (found := _PLACEMENT.fullmatch(self.placements.get(cell.lower(), cell or "crown"))):
            raise InputError(f"{place}: the placement `{excerpt(cell)}` is not known; write crown or stem")
        return found[1].lower() == "stem"


def find_columns(readings: list[Rows], path: Path, findings: Findings) -> tuple[Columns, Rows]:
    """And the rows below their heading, in the first sheet or reading of the text that has one."""
    headed = (found for rows in readings if (found := _below_heading(rows, path, findings)))
    bare = (found for rows in readings if (found := _without_heading(rows, path)))
    columns, rows = next(headed, None) or next(bare, None) or (Columns([]), [])
    if not rows:
        cure = "start it with a heading row such as: name, tip1, tip2, min, max"
        raise InputError(f"{path}: no calibrations found; {cure}")
    return columns, rows


def _below_heading(rows: Rows, path: Path, findings: Findings) -> tuple[Columns, Rows] | None:
    for index, (line, cells) in enumerate(rows[:50]):
        roles = [_role(cell) for cell in cells]
        bounds = [cell for cell in cells if any(re.search(word, _words(cell)) for word in _BOUND_WORDS.values())]
        if "tips" not in roles or not ({*AGES, "either"} & set(roles) or len(bounds) > 1):
            continue
        body = [row for row in rows[index + 1 :] if row[1] != cells]
        if body and all(not cell or _HEADING_UNIT.fullmatch(cell.strip("()[]")) for cell in body[0][1]):
            cells = [f"{cell} {unit}".strip() for cell, unit in zip_longest(cells, body.pop(0)[1], fillvalue="")]
            roles += [""] * (len(cells) - len(roles))
        columns = _columns(cells, roles, body, f"{path}:{line}", findings)
        if not columns.ma_per_unit and "unit" not in columns.roles:
            remarks = [row for row in body if sum(map(bool, row[1])) == 1 or row[1][0].startswith("#")]
            _refuse_unit_in_remark([*rows[:index], *remarks], path)
        return columns, body
    return None


def _without_heading(rows: Rows, path: Path) -> tuple[Columns, Rows] | None:
    """A name, tips, and then either a minimum and a maximum or a density."""
    body = [(line, cells) for line, cells in rows if len(cells) > 2 and not cells[0].startswith("#")]
    columns = [set(column) for column in zip_longest(*(cells for _, cells in body), fillvalue="")]
    columns = [{cell for cell in column if cell.lower() not in EMPTY} for column in columns]
    ages = [all(re.fullmatch(r"[\d.,]+", cell) for cell in column) for column in columns]
    if len(columns) > 3 and ages[-2:] == [True, True] and not ages[-3]:
        last = ["minimum", "maximum"]
    elif len(columns) > 2 and columns[-1] and all(map(_DENSITY_CELL.search, columns[-1])):
        last = ["density"]
    else:
        return None
    lines = {line for line, _ in body}
    _refuse_unit_in_remark([row for row in rows if row[0] not in lines], path)
    return Columns(["name", *["tips"] * (len(columns) - len(last) - 1), *last]), body


def _spaced(heading: str) -> str:
    """With the words of minAgeMa and min_age_Ma apart, and 10^6 as a number."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|[KMG][AY])|_", " ", heading[:200])
    return re.sub(r"\b10\^(\d)", r"1e\1", spaced).lower()


def _words(heading: str) -> str:
    return re.sub(r"\b(in|units of|soft|hard)\b", "", _BRACKETS.sub(" ", _HEADING_UNIT.sub(" ", _spaced(heading))))


def _letters(heading: str) -> str:
    return re.sub(r"\W", "", _words(heading))


def _role(heading: str) -> str:
    letters = _letters(heading)
    roles = (role for role, pattern in HEADINGS.items() if re.fullmatch(pattern, letters.removeprefix("soft")))
    return next(roles, "either" if letters in ("calibration", "constraint") else "")


def _columns(headings: list[str], roles: list[str], body: Rows, place: str, findings: Findings) -> Columns:
    rows = [cells for _, cells in body if sum(map(bool, cells)) > 1 and not cells[0].startswith("#")]
    contents = [["".join(row[column : column + 1]).lower() for row in rows] for column in range(len(roles))]
    is_placed = "placement" in roles
    for column, cells in enumerate(contents):
        filled = set(cells) - EMPTY
        if roles[column] in ("", "name", "either") and not is_placed and _mostly_placements(cells):
            roles[column] = "placement"
        elif roles[column] == "either":
            has_density = any(map(_DENSITY_CELL.search, filled))
            roles[column] = "density" if has_density else "" if "name" in roles else "name"
        elif roles[column] == "unit" and re.search(r"formation|member|\bfm\b", " ".join(filled)):
            roles[column] = ""  # a unit of rock
    if twice := [role for role in HEADINGS if roles.count(role) > 1 and role not in ("tips", "name")]:
        raise InputError(f"{place}: two columns give the {twice[0]}; rename or remove one")

    ages = [heading for heading, role in zip(headings, roles, strict=True) if role in AGES]
    units = {unit for heading in ages for unit in _units(heading, place)}
    if len(units) > 1:
        raise InputError(f"{place}: the columns of ages have different units; give them all in Ma")
    unread = {heading: cells for heading, role, cells in zip(headings, roles, contents, strict=True) if not role}
    for heading, cells in unread.items():
        if problem := _meant_to_count(heading, cells, roles):
            raise InputError(f"{place}: {problem}")
    if named := [heading for heading in unread if heading]:
        is_prose = all(_DESCRIPTIVE.search(_letters(heading)) for heading in named)
        tells_of_stems = "placement" not in roles and any("stem" in cell for cells in unread.values() for cell in cells)
        tell = findings.note if is_prose and not tells_of_stems else findings.warn
        tell(f"{place}: these columns are not read: {listing(named)}.")

    heading_of = dict(zip(roles, headings, strict=True))
    hard = frozenset(role for role, heading in heading_of.items() if re.search(r"\bhard\b", _spaced(heading)))
    roles = [role or _unread_role(heading) for role, heading in zip(roles, headings, strict=True)]
    return Columns(roles, next(iter(units), None), hard, _placements(heading_of.get("placement", "")))


def _placements(heading: str) -> dict[str, str]:
    kind = _letters(heading).removeprefix("is")
    if kind == "stem":
        return dict.fromkeys(_YES, "stem") | dict.fromkeys(_NO, "crown")
    return dict.fromkeys(_YES, "crown") | dict.fromkeys(_NO, "stem") | {"": "empty"} if kind == "crown" else {}


def _mostly_placements(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell not in EMPTY]
    return 2 * sum(bool(_PLACEMENT.fullmatch(cell)) for cell in filled) >= len(filled) > 0


def _unread_role(heading: str) -> str:
    if re.fullmatch(r"(fix|fixed|node|point)?(age|date)|fixed", _letters(heading)):
        return "lone age"
    return "unread" * bool(heading)


def _units(heading: str, place: str) -> list[float]:
    """Of a column of ages. Anything else in brackets might be a unit too."""
    spaced = _spaced(heading)
    written = _HEADING_UNIT.findall(spaced)
    units = [parse_unit(unit) or 0.0 for unit in written]
    remarks = re.findall(r"[^\s,;:.]+", " ".join(_BRACKETS.findall(_HEADING_UNIT.sub(" ", spaced))))
    odd = [text for text, unit in zip(written, units, strict=True) if unit <= 0]
    if unknown := odd + [word for word in remarks if not _HARMLESS.fullmatch(word)]:
        raise InputError(f"{place}: in `{excerpt(heading)}`, {excerpt(unknown[0])} is no known unit of time; {UNITS}")
    return units


def _meant_to_count(heading: str, cells: list[str], roles: list[str]) -> str:
    """Why a column that is not read cannot be passed over."""
    letters, filled, shown = _letters(heading), set(cells) - EMPTY, f"`{excerpt(heading)}`"
    numeric = any(re.match(r"[~<>]?\s*\.?\d", cell) for cell in filled)
    lacking = any(role not in roles and re.search(word, _words(heading)) for role, word in _BOUND_WORDS.items())
    if re.match(r"m[ia][nx]|lower|upper", letters) or (numeric and (lacking or re.match("density|prior", letters))):
        return f"is {shown} a bound? Call it min or max, and for a unit {UNITS}; or else call it notes"
    if any(map(_DENSITY_NAME.fullmatch, filled)) or (numeric and _PARAMETER.fullmatch(letters)):
        return f"{shown} seems to shape the densities, but is not read; write them in a density column, like G(20, 2)"
    ticked, crossed = filled & _YES, filled & _NO
    says = set(re.findall(r"\w+", _spaced(heading)))
    if any(map(_HARD_CELL.fullmatch, filled)) or ("hard" in says and ticked) or ("soft" in says and crossed):
        return f"{shown} makes some bounds hard, but is not read; replace it by columns pL and pU, with 0 for hard"
    not_all_chosen = crossed or (ticked and set(cells) - _YES)
    if (_CHOSEN.fullmatch(letters) and not_all_chosen) or (_LEFT_OUT.fullmatch(letters) and ticked):
        return f"{shown} leaves some rows out, but is not read; remove it, and start those rows with #"
    return ""


def _refuse_unit_in_remark(rows: Rows, path: Path) -> None:
    """Such as a title, `Ages in ka`, or a cell merged above the headings."""
    for line, cells in rows:
        for unit in _STATED_UNIT.findall(" ".join(cells)):
            if parse_unit(unit) != 1:
                raise InputError(f"{path}:{line}: are the ages in {unit}? Say so in the headings, as in `min ({unit})`")
