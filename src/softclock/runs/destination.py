"""Where a command's files go. Earlier results are kept, inputs are never touched, and runs cannot collide."""

import errno
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from filelock import FileLock

from softclock.errors import NO_ROOM, InputError
from softclock.formats.findings import listing

log = logging.getLogger("softclock")

_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP}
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
        self._locks, self._warned = ExitStack(), False
        self._claimed: set[Path] = set()
        self._backup_number = 0  # chosen when the first file moves
        self._backups: list[Path] = []

    def __enter__(self) -> Self:
        self._lock(self.folder / "softclock", self.folder)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError) and error.errno in NO_ROOM and not error.filename:
            error.filename = str(self.folder)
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
        path = self._ready(file)
        if os.path.lexists(path):
            self._backup_number = self._backup_number or self._last_backup_number(path) + 1
            numbers = count(self._backup_number)
            backups = (path.with_name(f"{path.stem}.backup{number}{path.suffix}") for number in numbers)
            backup = next(candidate for candidate in backups if not os.path.lexists(candidate))
            path.rename(backup)
            self._backups.append(backup)
        return path

    @contextmanager
    def writing(self, file: str | Path) -> Iterator[Path]:
        """A scratch path. Only once that is whole does it become `file`, and what was there a backup."""
        path = self._ready(file)
        with replacing(path, make_way=self.fresh) as scratch:
            yield scratch

    def write(self, file: str | Path, content: str | bytes) -> Path:
        with self.writing(file) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        return self._ready(file)

    def _ready(self, file: str | Path) -> Path:
        path = self.folder / file if isinstance(file, str) else file
        self._refuse_input(path)
        path.parent.mkdir(parents=True, exist_ok=True)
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
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=path.parent) as trial:
                trial.write(b"0")  # a full disk still takes an empty file
            locked = self._locks.enter_context(_holding(path.with_name(f".{path.name}.lock")))
        except TimeoutError:
            raise InputError(f"{shown}: another run is writing here; wait for it, or use --out") from None
        except OSError as error:
            raise InputError(f"{shown}: cannot write here ({error.strerror}); choose a folder with --out") from None
        if not locked and not self._warned:
            log.warning("%s: this file system has no locks, so see that no other run writes here.", shown)
            self._warned = True


@contextmanager
def replacing(path: Path, make_way: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only once it is whole and on disk."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if make_way:
            make_way(path)
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def _holding(path: Path) -> Iterator[bool]:
    """Gives False on a file system that has no locks, and raises TimeoutError if another process has this one."""
    # A mere marker file would outlive a killed job, and keep it from resuming on another node.
    lock = FileLock(path, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        # On POSIX the file must go while it is held, or it might be another run's by then. Windows refuses that, but
        # also refuses to delete it once another run has it open.
        deleted = _delete(path)
        lock.release()
        if not deleted:
            _delete(path)


def _delete(path: Path) -> bool:
    with suppress(OSError):
        path.unlink(missing_ok=True)
        return True
    return False
