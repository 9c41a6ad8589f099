"""Lock files, which keep two runs from writing to one place."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP}


@contextmanager
def holding(path: Path) -> Iterator[bool]:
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
