"""Where a command's files go. Earlier results are kept, inputs are never touched, and runs cannot collide."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from filelock import FileLock, Timeout

from softclock.errors import InputError
from softclock.io.findings import listing

log = logging.getLogger("softclock")

_BACKUP = re.compile(r"\.backup(\d{1,9})(?:\.[^.]*)?$")


class Destination:
    """Enter it before the work starts, and claim every file then, so that a bad path costs no time.

    With `out`, everything goes in that folder. Without, MCMCtree's own files go where it puts them, and the rest in
    `<name>.results`.
    """

    def __init__(self, name: str, out: str | Path | None = None, inputs: Iterable[Path] = ()) -> None:
        self.folder = Path(f"{name}.results") if out is None else Path(out)
        self._gathered = out is not None
        self._inputs = {path.resolve() for path in inputs}
        self._locks = ExitStack()
        self._claimed: set[Path] = set()
        self._backup_number = 0  # chosen when the first file moves
        self._backups: list[Path] = []

    def __enter__(self) -> Self:
        self._lock(self.folder / "softclock", self.folder)
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()
        if len(self._backups) == 1:
            log.info("Kept the earlier file as %s", self._backups[0])
        elif self._backups:
            folders = sorted({backup.parent for backup in self._backups})
            places = listing([str(folder / f"*.backup{self._backup_number}*") for folder in folders])
            log.info("Kept the %d earlier files as %s", len(self._backups), places)

    def claim(self, name: str) -> Path:
        """The path of a file that the user's settings or a peer's custom name, such as `mcmcfile`."""
        path = self._customary(name)
        if path.resolve() in self._claimed:
            raise InputError(f"{path}: two outputs have this path; give each a name of its own")
        self._refuse_input(path)
        if path.exists() and not path.is_file():
            other = "folder" if path.is_dir() else "device or pipe"
            raise InputError(f"{path}: this output's name is taken by a {other}; choose another name")
        self._claimed.add(path.resolve())
        if not self._gathered:
            self._lock(path, path)
        return path

    def claim_leftover(self, name: str) -> list[Path]:
        """Like `claim`, for a file that this run will not write: its path, if an earlier run's is there."""
        path = self._customary(name)
        left = path.is_file() and path.resolve() not in self._inputs | self._claimed
        return [self.claim(name)] if left else []

    def fresh(self, file: str | Path) -> Path:
        """A path that is free to write: a claimed one, or for a `str`, that name in the folder.

        What was there moves to a backup, whose number is the same for all the files that one command moves.
        """
        path = self.folder / file if isinstance(file, str) else file
        self._refuse_input(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            self._backup_number = self._backup_number or self._last_backup_number(path) + 1
            numbers = count(self._backup_number)
            backups = (path.with_name(f"{path.stem}.backup{number}{path.suffix}") for number in numbers)
            backup = next(candidate for candidate in backups if not os.path.lexists(candidate))
            path.rename(backup)
            self._backups.append(backup)
        return path

    def write(self, file: str | Path, text: str) -> Path:
        path = self.fresh(file)
        path.write_text(text, encoding="utf-8", newline="\n")
        return path

    def _customary(self, name: str) -> Path:
        return self.folder / Path(name).name if self._gathered else Path(name)

    def _last_backup_number(self, path: Path) -> int:
        folders = {self.folder, *(file.parent for file in (path, *self._claimed))}
        found = (_BACKUP.search(file.name) for folder in folders for file in folder.glob("*.backup*"))
        return max((int(match[1]) for match in found if match), default=0)

    def _refuse_input(self, path: Path) -> None:
        place = path.resolve()
        if any(file.is_relative_to(place) for file in self._inputs):
            raise InputError(f"{path}: this output would replace an input; give it another name, or use --out")

    def _lock(self, path: Path, shown: Path) -> None:
        lock_file = path.with_name(f".{path.name}.lock")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=path.parent).close()
            self._locks.enter_context(FileLock(lock_file, timeout=0))
        except Timeout:
            raise InputError(f"{shown}: another run is writing here; wait for it, or use --out") from None
        except OSError as error:
            raise InputError(f"{shown}: cannot write here ({error.strerror}); choose a folder with --out") from None
        self._locks.callback(lock_file.unlink, missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only once it is whole and on disk."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
