"""Tables for spreadsheets and for the screen."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

Row = Sequence[Any]

_NEGATIVE_NUMBER = re.compile(r"-(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")


def format_cell(value: Any, digits: int = 4) -> str:
    """Numbers keep `digits` significant digits, and every digit before the point. None is empty, and NaN is NA."""
    if value is None:
        return ""
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    number = float(value)
    if not math.isfinite(number):
        return "NA" if math.isnan(number) else str(number)
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:.0f}"
    return f"{number:#.{digits}g}".rstrip(".") if number else "0"


def format_tsv(header: Row, rows: Iterable[Row], digits: int = 7) -> str:
    """A string that a spreadsheet would take for a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [_as_text(value) if isinstance(value, str) else format_cell(value, digits) for value in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def format_screen(header: Row, rows: Iterable[Row], digits: int = 4) -> str:
    """Aligned columns: numbers to the right, text to the left."""
    rows = list(rows)
    cells = [[printable(format_cell(value, digits)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [str.rjust if numeric else str.ljust for numeric in numeric_columns(header, rows)]
    return "\n".join(
        "  ".join(side(cell, width) for cell, width, side in zip(row, widths, sides, strict=True)).rstrip()
        for row in cells
    )


def numeric_columns(header: Row, rows: Sequence[Row]) -> list[bool]:
    return [any(isinstance(row[column], Real) for row in rows) for column in range(len(header))]


def printable(text: str) -> str:
    """On one line, and without a terminal's control characters."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def _as_text(text: str) -> str:
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
