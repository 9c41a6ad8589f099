"""Whether and where a public function writes."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from softclock.formats.table import format_tsv
from softclock.runs.destination import Destination
from softclock.runs.result import Table


def destination_if_asked(
    name: str, write: bool, out: str | Path | None, inputs: Iterable[Path] = (), subfolder: str = ""
) -> AbstractContextManager[Destination | None]:
    """A `subfolder` of the usual folder keeps files such as ages.tsv from displacing a run's, or passing for them."""
    if not write and out is None:
        return nullcontext()
    if subfolder and out is None:
        out = Destination(name).folder / subfolder
    return Destination(name, out, inputs)


def write_tables(destination: Destination, tables: Mapping[str, Table], digits: int = 7) -> None:
    for name, table in tables.items():
        destination.write(name, format_tsv(table.dtype.names or (), table.tolist(), digits))
