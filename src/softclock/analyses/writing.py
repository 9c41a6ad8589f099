"""Whether and where a public function writes."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path

from softclock.config.analysis import Analysis
from softclock.formats.table import format_tsv
from softclock.runs.destination import Destination
from softclock.runs.result import Table

IfAsked = AbstractContextManager[Destination | None]


def destination_if_asked(
    name: str, write: bool, out: str | Path | None, inputs: Iterable[Path] = (), subfolder: str = ""
) -> IfAsked:
    """A `subfolder` of the usual folder keeps files such as ages.tsv from displacing a run's, or passing for them."""
    if not write and out is None:
        return nullcontext()
    if subfolder and out is None:
        out = Destination(name).folder / subfolder
    return Destination(name, out, inputs)


def destination_of(analysis: Analysis, write: bool, out: str | Path | None, subfolder: str = "") -> IfAsked:
    return destination_if_asked(analysis.name, write, out, analysis.inputs, subfolder)


def write_tables(destination: Destination, tables: Mapping[str, Table], digits: int = 7) -> None:
    for name, table in tables.items():
        destination.write(name, format_tsv(table.dtype.names or (), table.tolist(), digits))


def write_page(destination: Destination, module: str, result: object, wanted: bool, name: str = "report.html") -> None:
    """By `build_report` of that module of `reporting`, which is slow to import. No earlier page may pass for it."""
    for earlier in (name, "figures") if name == "report.html" else (name,):  # other pages share a run's figures/
        destination.fresh(earlier)
    if wanted:
        page = import_module(f"softclock.reporting.{module}").build_report(result)
        logging.getLogger("softclock").info("The report is %s", page.write(destination, name))
