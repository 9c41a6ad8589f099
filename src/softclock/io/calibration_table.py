"""Calibrations from a spreadsheet: a clade's name, two or more of its tips, and bounds or a density."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

from softclock.errors import InputError
from softclock.io.findings import Findings, Species, listing
from softclock.io.limits import MAX_TABLE_BYTES, MAX_TIPS
from softclock.io.notation import FORMS, UNIT, Annotation, bounded, parse_annotation, parse_unit
from softclock.io.species_tree import find_tips
from softclock.io.text import NOT_UTF8, NUMBER, UNREADABLE, excerpt, plain, read_text
from softclock.model.tree import Tree

Rows = list[tuple[int, list[str]]]  # each with its line

# A heading is matched without its case, spaces, punctuation and unit.
_HEADINGS = {
    "left tail": r"pl|(left|lower|min|minimum)tail|tail(left|lower|min)",
    "right tail": r"p[ur]|(right|upper|max|maximum)tail|tail(right|upper|max)",
    "minimum": r"(age|soft)?(min|minimum|lower|youngest)(age|bound|constraint)?",
    "maximum": r"(age|soft)?(max|maximum|upper|oldest)(age|bound|constraint)?",
    "density": r"density|distribution|prior|mcmctree",
    "tips": r"(tips?|taxa|taxon|species|sp|leaf|leaves|descendants?|mrca)(names?)?(\d+|[a-d])?|left|right",
    "name": r"(clade|node|group|calibration)?(name|label)|clade|node|group",
}
_EMPTY = {"", "-", "\u2013", "\u2014", "na", "n/a", "nan", "none", "null"}
_HEADING_UNIT = re.compile(rf"(?<![a-z])((?:{NUMBER}\s*)?(?:{UNIT}))(?![a-z])", re.IGNORECASE)
_DENSITY_CELL = re.compile(r"[<>]|\w\s*[({]\s*[-.\d]")
_MOST_COLUMNS = 1000
_ADVICE = "start it with a heading row such as: name, tip1, tip2, min, max"


@dataclass(frozen=True)
class TableRow:
    node: int
    annotation: Annotation
    place: str


@dataclass(frozen=True)
class _Columns:
    roles: list[str]  # "" for a column that is not read
    ma_per_unit: float | None = None


def read_calibration_table(path: Path, tree: Tree, findings: Findings) -> list[TableRow]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: a calibration table may have {MAX_TABLE_BYTES:,} bytes; remove what else it holds")
    readings = list(_sheets(path) if zipfile.is_zipfile(path) else _delimited(path))
    headed = (found for rows in readings if (found := _below_heading(rows, path, findings)))
    bare = (found for rows in readings if (found := _without_heading(rows)))
    columns, rows = next(headed, None) or next(bare, None) or (_Columns([]), [])
    if not rows:
        raise InputError(f"{path}: no calibrations found; {_ADVICE}")
    _refuse_unclear_points(columns, rows, path, findings)
    species, table = Species(tree.names), []
    for line, cells in rows:
        with findings.gathering():
            if row := _read_row(cells, columns, tree, species, f"{path}:{line}", findings):
                table.append(row)
    return table


def _delimited(path: Path) -> Iterator[Rows]:
    """The text as each separator would divide it."""
    text = read_text(path, errors="replace")
    for separator in "\t;,| ":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            yield _tidy([(reader.line_num, _rejoined(cells, separator)) for cells in reader])
        except csv.Error:
            continue


def _rejoined(cells: list[str], separator: str) -> list[str]:
    """A hand-typed B(1, 2) has no quotes around its commas."""
    joined: list[str] = []
    for cell in cells[:_MOST_COLUMNS]:
        if joined and re.search(r"[({][-+.,\d\seE]*+$", joined[-1]) and re.match(NUMBER, cell):
            joined[-1] += separator + cell
        else:
            joined.append(cell)
    return joined


def _sheets(path: Path) -> Iterator[Rows]:
    from openpyxl import load_workbook

    def read(*, values: bool) -> list[list[tuple[object, ...]]]:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()
        return [list(islice(sheet.iter_rows(values_only=True), MAX_TIPS)) for sheet in book.worksheets]

    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_TABLE_BYTES:,} bytes")
            sheets = list(zip(read(values=True), read(values=False), strict=True))
    except Exception as error:  # a damaged workbook raises many kinds
        raise InputError(
            f"{path}: cannot read this workbook ({excerpt(str(error), 80)}); save it as xlsx or CSV"
        ) from None
    for values, formulas in sheets:
        # A formula that was never calculated is shown as itself, and so is not mistaken for an empty cell.
        pairs = (zip(*row, strict=True) for row in zip(values, formulas, strict=True))
        cells = ([str(formula or "" if value is None else value) for value, formula in row] for row in pairs)
        yield _tidy([(line, row[:_MOST_COLUMNS]) for line, row in enumerate(cells, 1)])


def _tidy(rows: Rows) -> Rows:
    stripped = (
        (line, [re.sub(r"[\0-\t\v-\x1f]", " ", plain(cell)).strip("\ufeff\u200b \n") for cell in cells])
        for line, cells in rows
    )
    return [(line, cells) for line, cells in stripped if any(cells)]


def _role(heading: str) -> str:
    letters = re.sub(
        r"[\W_]", "", re.sub(r"\([^()]*+\)|\[[^\[\]]*+\]|\bin\b", "", _HEADING_UNIT.sub("", heading[:200]))
    ).lower()
    roles = (role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, letters))
    return next(roles, "either" if letters in ("calibration", "constraint") else "")


def _below_heading(rows: Rows, path: Path, findings: Findings) -> tuple[_Columns, Rows] | None:
    for index, (line, cells) in enumerate(rows[:50]):
        roles = [_role(cell.lstrip("#")) for cell in cells]
        if "tips" not in roles or not {"minimum", "maximum", "density", "either"} & set(roles):
            continue
        body = [row for row in rows[index + 1 :] if row[1] != cells]
        for column in (column for column, role in enumerate(roles) if role == "either"):
            has_density = any(_DENSITY_CELL.search("".join(row[column : column + 1])) for _, row in body)
            roles[column] = "density" if has_density else "" if "name" in roles else "name"
        if twice := [role for role in _HEADINGS if roles.count(role) > 1 and role not in ("tips", "name")]:
            raise InputError(f"{path}:{line}: two columns give the {twice[0]}; rename or remove one")
        ages = [cell for cell, role in zip(cells, roles, strict=True) if role in ("minimum", "maximum", "density")]
        units = {parse_unit(unit) for cell in ages for unit in _HEADING_UNIT.findall(cell)}
        if len(units) > 1 or not all(units):
            raise InputError(f"{path}:{line}: the columns of ages have different units; give them all in Ma")
        unread = [cell for cell, role in zip(cells, roles, strict=True) if cell and not role]
        if unclear := [cell for cell in unread if re.match(r"(hard\W*)?(m[ia][nx]|lower|upper)", cell.lower())]:
            raise InputError(f"{path}:{line}: is `{excerpt(unclear[0])}` a bound? Call it min or max, or else notes")
        if unread:
            findings.note(f"{path}: these columns are not read: {listing(unread)}.")
        return _Columns(
            [role or "unread" * bool(cell) for role, cell in zip(roles, cells, strict=True)], next(iter(units), None)
        ), body
    return None


def _without_heading(rows: Rows) -> tuple[_Columns, Rows] | None:
    """A name, tips, and then either a minimum and a maximum or a density."""
    rows = [(line, cells) for line, cells in rows if len(cells) > 2 and not cells[0].startswith("#")]
    columns = [set(column) for column in zip_longest(*(cells for _, cells in rows), fillvalue="")]
    columns = [{cell for cell in column if cell.lower() not in _EMPTY} for column in columns]
    ages = [all(re.fullmatch(r"[\d.,]+", cell) for cell in column) for column in columns]
    if len(columns) > 3 and ages[-2:] == [True, True] and not ages[-3]:
        last = ["minimum", "maximum"]
    elif len(columns) > 2 and columns[-1] and all(map(_DENSITY_CELL.search, columns[-1])):
        last = ["density"]
    else:
        return None
    return _Columns(["name", *["tips"] * (len(columns) - len(last) - 1), *last]), rows


def _refuse_unclear_points(columns: _Columns, rows: Rows, path: Path, findings: Findings) -> None:
    """A point may group thousands where other ages have a decimal comma, or drop their trailing zeros."""
    pairs = ((line, pair) for line, cells in rows for pair in zip(columns.roles, cells, strict=False))
    ages = [(line, cell) for line, (role, cell) in pairs if role in ("minimum", "maximum")]
    has_comma = any(re.search(r",(\d\d?|\d{4,})$", cell) for _, cell in ages)
    has_whole = any(cell.isdigit() for _, cell in ages)
    for line, cell in ages:
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) and (has_comma or (has_whole and cell.endswith("0"))):
            findings.refuse(
                f"{path}:{line}", f"the point in {cell} could group thousands; write {cell.replace('.', '')} or {cell}0"
            )


def _read_row(
    cells: list[str], columns: _Columns, tree: Tree, species: Species, place: str, findings: Findings
) -> TableRow | None:
    given: dict[str, list[str]] = {}
    for role, cell in zip_longest(columns.roles, cells, fillvalue=""):
        if role == "maximum" and cell.lower() in ("inf", "infinity", "\u221e"):
            continue
        if cell.lower() not in _EMPTY or (role == "tips" and species.find(cell) is not None):
            given.setdefault(role, []).append(cell)
    if cells[0].startswith("#"):
        findings.note(f"{place}: skipped this row, which starts with #.")
        return None
    if set(given) <= {"name", "unread", ""} and "root" not in map(str.lower, given.get("name", ())):
        findings.note(f"{place}: skipped this row, which has no tips and no ages.")
        return None
    if any(cells[len(columns.roles) :]) or any(
        re.fullmatch(r"\d+", cell) for cell in given.get("", ()) if cell != cells[0]
    ):
        raise InputError(f"{place}: this row has more cells than the heading; put quotes around a cell with commas")

    if any(UNREADABLE in cell for role in _HEADINGS for cell in given.get(role, ())):
        raise InputError(f"{place}: {NOT_UTF8}")

    name = " ".join(given.get("name", [""])[0].split())
    tips: set[int] = set()
    for cell in given.get("tips", ()):
        with findings.gathering():
            tips.update(find_tips(cell, species, place))
            continue
        tips.add(-1)
    if -1 in tips:
        return None
    if len(tips) < 2 and (tips or name.lower() != "root"):
        raise InputError(f"{place}: list two or more tips whose common ancestor is {excerpt(name) or 'the clade'}")
    node = tree.mrca(tips) if tips else tree.root
    try:
        return TableRow(node, replace(_ages(given, columns.ma_per_unit), name=name), place)
    except ValueError as error:
        raise InputError(f"{place}: on {excerpt(name) or tree.describe(node)}, {error}") from None


def _ages(given: dict[str, list[str]], ma_per_unit: float | None) -> Annotation:
    roles = ("minimum", "maximum", "left tail", "right tail")
    numbers = {role: _number(given[role][0], role) for role in roles if role in given}
    units = {unit for _, unit in numbers.values() if unit} | {ma_per_unit} - {None}
    if "density" in given:
        annotation = parse_annotation(given["density"][0])
        if not annotation.calibration:
            raise ValueError(f"{excerpt(given['density'][0])} is not a calibration; {FORMS}")
        written = dict(zip(roles, (value for value, _ in map(numbers.get, roles, [(None, None)] * 4)), strict=True))
        kind, stated = annotation.calibration.kind, (written["minimum"], written["maximum"])
        if (
            numbers
            and kind in "LUB"
            and any(age not in (None, limit) for age, limit in zip(stated, annotation.calibration.limits, strict=True))
        ):
            raise ValueError("the bounds and the density disagree; give one or the other")
        units |= {annotation.ma_per_unit} - {None}
    elif "minimum" in numbers or "maximum" in numbers:
        annotation = Annotation(bounded(*(numbers[role][0] if role in numbers else None for role in roles)))
    else:
        return Annotation()
    if len(units) > 1:
        raise ValueError("the ages have different units; give them all in Ma")
    return replace(annotation, ma_per_unit=next(iter(units), None))


def _number(cell: str, role: str) -> tuple[float, float | None]:
    """The value, and the unit if one is written."""
    found = re.fullmatch(rf"'?([-+\d.,eE' ]{{1,60}}?) ?(%|{UNIT})?", cell, re.IGNORECASE)
    digits, suffix = (found[1], found[2] or "") if found else ("", "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        raise ValueError(
            f"the {role} {digits} could be {digits.replace(',', '')} or {digits.replace(',', '.')}; write one of those"
        )
    if grouped := re.fullmatch(r"(\d{1,3}([ ',.])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", digits):
        digits = grouped[1].replace(grouped[2], "") + (grouped[3] or "") if grouped[3] or grouped[2] in " '" else digits
    if not re.fullmatch(NUMBER, digits := digits.replace(",", ".")) or (suffix == "%" and not role.endswith("tail")):
        raise ValueError(f"the {role} `{excerpt(cell)}` is not a number; write one such as 66.5, or leave it empty")
    return (float(digits) / 100, None) if suffix == "%" else (float(digits), parse_unit(suffix))
