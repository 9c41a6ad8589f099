"""The one executor for chains, loci, comparisons, stepping stones, replicates and cross-validation."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from softclock.errors import InputError

Output = TypeVar("Output")
_worker = threading.local()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_asked() -> None:
    """Ctrl-C reaches only the main thread, so a long task calls this now and then."""
    if hasattr(_worker, "closing") and _worker.closing.is_set():
        raise KeyboardInterrupt


class Executor:
    """Local threads, or a Dask cluster where a scheduler's address is given.

    A task may run elsewhere, and again after a worker dies: it is a module-level function that returns its result.
    """

    def __init__(self, threads: int | None = None, scheduler: str | None = None) -> None:
        self.threads = threads or available_cores()
        self._client = _connect(scheduler) if scheduler else None
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(self.threads, initializer=setattr, initargs=(_worker, "closing", self._closing))
        self._shared: dict[int, tuple[object, object]] = {}

    def map(self, task: Callable[..., Output], items: Iterable[Any], *common: Any) -> Iterator[Output]:
        """`task(*common, item)` for each item, in order. `common` travels to a cluster once."""
        stop_if_asked()
        if self._client:
            handles = [self._share(value) for value in common]
            futures = [self._client.submit(task, *handles, item, pure=False) for item in items]
        elif self.threads == 1:
            return (task(*common, item) for item in items)
        else:
            futures = [self._pool.submit(task, *common, item) for item in items]
        return (future.result() for future in futures)

    def _share(self, value: object) -> object:
        # A task, not scattered data: the scheduler can then make it again when its worker dies.
        if id(value) not in self._shared:
            assert self._client
            self._shared[id(value)] = value, self._client.submit(_Parcel.open, _Parcel(value), pure=False)
        return self._shared[id(value)][1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)
        if self._client:
            self._client.close()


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
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}); check the address") from None
