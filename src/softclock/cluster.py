"""Tasks on a Dask cluster, whose scheduler and workers may be lost at any time."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from softclock.errors import AnalysisError, InputError

log, _dask_log = logging.getLogger("softclock"), logging.getLogger("distributed.client")
_stream_log = logging.getLogger("distributed.batched")

CONNECTING_SECONDS, POLLING_SECONDS = 10, 2
PATIENCE_SECONDS = 30  # with a silent scheduler, or for a lost worker to be replaced
_CURE = "or leave out --scheduler, and repeat the command"
_open: WeakSet["Cluster"] = WeakSet()


class Cluster:
    def __init__(self, address: str) -> None:
        self.address, self._client = address, _connect(address)
        self._shared: dict[int, tuple[object, object]] = {}
        self._idle_since: float | None = None
        # One command may connect several times, and must not take a cluster that has died for one that is starting.
        self._had_workers: bool = any(other._had_workers for other in list(_open) if other.address == address)
        _open.add(self)
        _dask_log.addFilter(self._is_news)
        _stream_log.addFilter(self._is_news)

    def submit(self, task: Callable[..., Any], common: tuple[Any, ...], item: Any) -> Any:
        with self._explaining():
            return self._client.submit(task, *map(self._share, common), item, pure=False)

    def _share(self, value: object) -> object:
        # A task, not scattered data: the scheduler can then make it again when its worker dies.
        if id(value) not in self._shared:
            self._shared[id(value)] = value, self._client.submit(_Parcel.open, _Parcel(value), pure=False)
        return self._shared[id(value)][1]

    def result(self, future: Any, between_polls: Callable[[], None]) -> Any:
        """Dask alone would wait for ever."""
        seconds = POLLING_SECONDS
        with self._explaining():
            while True:
                try:
                    result = future.result(timeout=seconds)
                except TimeoutError:
                    if future.status == "error":  # the task's own
                        raise
                    between_polls()
                    self._require_workers()
                    seconds = 2 * seconds if future.done() else POLLING_SECONDS  # a large result is on its way
                else:
                    self._had_workers, self._idle_since = True, None
                    return result

    def _require_workers(self) -> None:
        """The first may be in a batch queue for hours, so only the loss of all that had come is an error."""
        try:
            workers = self._client.nthreads(callback_timeout=PATIENCE_SECONDS)
        except OSError:
            raise self._lost() from None
        if workers:
            self._had_workers, self._idle_since = True, None
        elif self._idle_since is None:
            self._idle_since = time.monotonic()
            log.warning("The Dask scheduler at %s has no workers; waiting for one.", self.address)
        elif self._had_workers and time.monotonic() - self._idle_since > PATIENCE_SECONDS:
            raise AnalysisError(f"the Dask scheduler at {self.address} has lost its last worker; start others, {_CURE}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker:
            raise AnalysisError(
                f"workers of the Dask scheduler at {self.address} keep dying on one task, perhaps for lack of memory; "
                f"give them more, {_CURE}"
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
                raise self._lost() from None
            raise

    def _lost(self) -> AnalysisError:
        return AnalysisError(f"lost the Dask scheduler at {self.address}; start it again, {_CURE}")

    def _is_news(self, record: logging.LogRecord) -> bool:
        """Dask logs a traceback for a broken stream and each failure to reconnect, which `_lost` says in one line."""
        return not record.exc_info or (self._client.status == "running" and record.name != _stream_log.name)

    def close(self) -> None:
        _open.discard(self)
        with suppress(OSError):
            self._client.close(timeout=CONNECTING_SECONDS)
        _dask_log.removeFilter(self._is_news)
        _stream_log.removeFilter(self._is_news)


class _Parcel:
    """Hides a value from Dask, which would take tuples and lists apart."""

    def __init__(self, value: object) -> None:
        self.value = value

    def open(self) -> object:
        return self.value


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install softclock with its `cluster` extra") from None
    try:
        return Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}); check the address") from None
