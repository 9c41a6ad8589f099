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
from softclock.formats.findings import Findings, Species
from softclock.formats.notation import FORMS, UNIT, Annotation, bounded, named_parameters, parse_annotation, parse_unit
from softclock.formats.size_limits import MAX_TABLE_BYTES, MAX_TIPS
from softclock.formats.species_tree import find_tips
from softclock.formats.table_columns import EMPTY, HEADINGS, UNITS, Columns, Rows, find_columns
from softclock.formats.text import NOT_UTF8, NUMBER, UNREADABLE, excerpt, plain, read_text
from softclock.model.tree import Tree

_RAISED = re.compile("(?<=[0-9])(?=[\u2070\u00b9\u00b2\u00b3\u2074-\u2079])")  # an exponent, or a footnote's mark
_MOST_COLUMNS = 1000


@dataclass(frozen=True)
class TableRow:
    node: int
    annotation: Annotation
    place: str
    stem: bool = False  # of a child of this node


def read_calibration_table(path: Path, tree: Tree, findings: Findings) -> list[TableRow]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: a calibration table may have {MAX_TABLE_BYTES:,} bytes; remove what else it holds")
    readings = list(_sheets(path) if zipfile.is_zipfile(path) else _delimited(path))
    columns, rows = find_columns(readings, path, findings)
    _refuse_unclear_points(columns, rows, path, findings)
    species, table = Species(tree.names), []
    for line, cells in rows:
        with findings.gathering():
            table += _read_row(cells, columns, tree, species, f"{path}:{line}", findings)
    # A clade takes its name from a crown fossil's row first.
    stem_places = {row.place for row in table if row.stem}
    return sorted(table, key=lambda row: row.place in stem_places)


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
        reason = excerpt(str(error), 80)
        raise InputError(f"{path}: cannot read this workbook ({reason}); save it as xlsx or CSV") from None
    for values, formulas in sheets:
        # A formula that was never calculated is shown as itself, and so is not mistaken for an empty cell.
        pairs = (zip(*row, strict=True) for row in zip(values, formulas, strict=True))
        cells = ([str(formula or "" if value is None else value) for value, formula in row] for row in pairs)
        yield _tidy([(line, row[:_MOST_COLUMNS]) for line, row in enumerate(cells, 1)])


def _tidy(rows: Rows) -> Rows:
    def tidy(cell: str) -> str:
        return re.sub(r"[\0-\t\v-\x1f]", " ", plain(_RAISED.sub("^", cell))).strip("\ufeff\u200b \n")

    stripped = ((line, list(map(tidy, cells))) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _refuse_unclear_points(columns: Columns, rows: Rows, path: Path, findings: Findings) -> None:
    """A point may group thousands where other ages have a decimal comma, or drop their trailing zeros."""
    pairs = ((line, pair) for line, cells in rows for pair in zip(columns.roles, cells, strict=False))
    ages = [(line, cell) for line, (role, cell) in pairs if role in ("minimum", "maximum")]
    has_comma = any(re.search(r",(\d\d?|\d{4,})$", cell) for _, cell in ages)
    has_whole = any(cell.isdigit() for _, cell in ages)
    for line, cell in ages:
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) and (has_comma or (has_whole and cell.endswith("0"))):
            cure = f"write {cell.replace('.', '')} or {cell}0"
            findings.refuse(f"{path}:{line}", f"the point in {cell} could group thousands; {cure}")


def _read_row(
    cells: list[str], columns: Columns, tree: Tree, species: Species, place: str, findings: Findings
) -> list[TableRow]:
    given: dict[str, list[str]] = {}
    for role, cell in zip_longest(columns.roles, cells, fillvalue=""):
        if role == "maximum" and cell.lower() in ("inf", "infinity", "\u221e"):
            continue
        if cell.lower() not in EMPTY or (role == "tips" and species.find(cell) is not None):
            given.setdefault(role, []).append(cell)
    if cells[0].startswith("#"):
        say = findings.warn if "tips" in given else findings.note
        say(f"{place}: skipped this row, which starts with #.")
        return []
    if set(given) <= {"name", "unread", ""} and "root" not in map(str.lower, given.get("name", ())):
        findings.note(f"{place}: skipped this row, which has no tips and no ages.")
        return []
    unheaded = (cell for cell in given.get("", ()) if cell != cells[0])
    if any(cells[len(columns.roles) :]) or any(re.fullmatch(r"\d+", cell) for cell in unheaded):
        raise InputError(f"{place}: this row has more cells than the heading; put quotes around a cell with commas")

    if any(UNREADABLE in cell for role in HEADINGS for cell in given.get(role, ())):
        raise InputError(f"{place}: {NOT_UTF8}")

    name = " ".join(given.get("name", [""])[0].split())
    tips: set[int] = set()
    for cell in given.get("tips", ()):
        with findings.gathering():
            tips.update(find_tips(cell, species, place))
            continue
        tips.add(-1)
    if -1 in tips:
        return []
    stem = columns.is_stem(given.get("placement", [""])[0], place)
    if len(tips) < 2 - stem and (tips or name.lower() != "root"):
        cure = f"list two or more tips whose common ancestor is {excerpt(name) or 'the clade'}"
        raise InputError(f"{place}: {cure}, or one with the placement stem")
    node = tree.mrca(tips) if tips else tree.root
    try:
        annotation = _ages(given, columns, name)
    except ValueError as error:
        raise InputError(f"{place}: on {excerpt(name) or tree.describe(node)}, {error}") from None
    says_stem = re.search(r"(?<![a-z])stem(?![a-z])", name, re.IGNORECASE)
    if not stem:
        if says_stem and "placement" not in given:
            findings.warn(
                f"{place}: {excerpt(name)} dates the common ancestor of its tips. If they span only the crown, "
                "add a column placement, with stem in this row."
            )
        return [TableRow(node, replace(annotation, name=name), place)]
    parent = _stem_node(tree, node, place)
    if says_stem:
        return [TableRow(parent, replace(annotation, name=name), place, stem=True)]
    crown = [TableRow(node, Annotation(name=name), place)] * (node >= tree.n_tips)
    return [TableRow(parent, annotation, place, stem=True), *crown]


def _stem_node(tree: Tree, node: int, place: str) -> int:
    """Where the clade parts from its sister group."""
    while node != tree.root:
        if len(tree.children[node := int(tree.parent[node])]) > 1:
            return node
    cure = "add an outgroup, or remove the row"
    raise InputError(f"{place}: these tips span the root, whose stem is not in the tree; {cure}")


def _ages(given: dict[str, list[str]], columns: Columns, name: str) -> Annotation:
    roles = ("minimum", "maximum", "left tail", "right tail")
    numbers = {role: _number(given[role][0], role) for role in roles if role in given}
    for bound, tail in zip(roles[:2], roles[2:], strict=True):
        if bound in columns.hard and bound in numbers:
            numbers.setdefault(tail, (0.0, None))
    stated_units = {columns.ma_per_unit, *map(_unit, given.get("unit", ()))} - {None}
    units = {unit for _, unit in numbers.values() if unit} | stated_units
    if units - {1} and not stated_units and any(not numbers[role][1] for role in roles[:2] if role in numbers):
        raise ValueError("only one bound has a unit; write it after both")
    if "density" in given:
        annotation = parse_annotation(given["density"][0])
        if not annotation.calibration:
            raise ValueError(f"{excerpt(given['density'][0])} is not a calibration; {FORMS}")
        if annotation.name not in ("", name):
            raise ValueError(f"`{excerpt(annotation.name)}` beside the density is no known unit of time; {UNITS}")
        own = named_parameters(annotation.calibration)
        if any(own[role] != numbers[role][0] for role in roles[2:] if role in numbers and role in own):
            raise ValueError("the tails and the density disagree; give the tails within the density")
        if annotation.calibration.kind in "LUB":
            limits = zip(roles[:2], annotation.calibration.limits, strict=True)
            if any(numbers[role][0] != limit for role, limit in limits if role in numbers):
                raise ValueError("the bounds and the density disagree; give one or the other")
        units |= {annotation.ma_per_unit} - {None}
    elif "minimum" in numbers or "maximum" in numbers:
        annotation = Annotation(bounded(*(numbers[role][0] if role in numbers else None for role in roles)))
    elif "lone age" in given:
        raise ValueError("an age alone is no calibration; give it as min, as max, or as both")
    else:
        return Annotation()
    if "unit" in columns.roles and not units:
        raise ValueError(f"the unit is left out; {UNITS}")
    if len(units) > 1:
        raise ValueError("the ages have different units; give them all in Ma")
    return replace(annotation, name="", ma_per_unit=next(iter(units), None))


def _unit(cell: str) -> float:
    if not (unit := parse_unit(cell)) or unit < 0:
        raise ValueError(f"{excerpt(cell)} is no known unit of time; {UNITS}")
    return unit


def _number(cell: str, role: str) -> tuple[float, float | None]:
    """The value, and the unit if one is written."""
    found = re.fullmatch(rf"'?([-+\d.,eE' ]{{1,60}}?) ?(%|{UNIT})?", cell, re.IGNORECASE)
    digits, suffix = (found[1], found[2] or "") if found else ("", "")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        readings = f"{digits.replace(',', '')} or {digits.replace(',', '.')}"
        raise ValueError(f"the {role} {digits} could be {readings}; write one of those")
    if grouped := re.fullmatch(r"(\d{1,3}([ ',.])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", digits):
        digits = grouped[1].replace(grouped[2], "") + (grouped[3] or "") if grouped[3] or grouped[2] in " '" else digits
    if not re.fullmatch(NUMBER, digits := digits.replace(",", ".")) or (suffix == "%" and not role.endswith("tail")):
        cure = f"for its unit {UNITS}" if re.fullmatch(r"[\d.,]+ ?[^\W\d]+", cell) else "write one such as 66.5"
        raise ValueError(f"the {role} `{excerpt(cell)}` is not a number; {cure}, or leave it empty")
    return (float(digits) / 100, None) if suffix == "%" else (float(digits), parse_unit(suffix))
