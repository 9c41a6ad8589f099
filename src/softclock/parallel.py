"""The one executor for chains, loci, comparisons, stepping stones, replicates and cross-validation."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from softclock.cluster import Cluster
from softclock.machine import available_cores

Output = TypeVar("Output")
_worker = threading.local()


def stop_if_asked() -> None:
    """Ctrl-C reaches only the main thread, so a long task calls this now and then."""
    if hasattr(_worker, "closing") and _worker.closing.is_set():
        raise KeyboardInterrupt


class Executor:
    """Local threads, or a Dask cluster where a scheduler's address is given.

    A task may run elsewhere, and again after a worker dies: it is a module-level function that returns its result.
    """

    def __init__(self, threads: int | None = None, scheduler: str | None = None, n_tasks: int | None = None) -> None:
        """With `n_tasks` there are no idle threads, and a lone task stays on the caller's, where Ctrl-C reaches it."""
        threads = threads or available_cores()
        self.threads = min(threads, n_tasks or threads)
        self._cluster = Cluster(scheduler) if scheduler else None
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(self.threads, initializer=setattr, initargs=(_worker, "closing", self._closing))

    def map(self, task: Callable[..., Output], items: Iterable[Any], *common: Any) -> Iterator[Output]:
        """`task(*common, item)` for each item, in order. `common` travels to a cluster once."""
        stop_if_asked()
        if cluster := self._cluster:
            submitted = [cluster.submit(task, common, item) for item in items]
            return (cluster.result(future, stop_if_asked) for future in submitted)
        if self.threads == 1:
            return (task(*common, item) for item in items)
        futures = [self._pool.submit(task, *common, item) for item in items]
        return (future.result() for future in futures)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)
        if self._cluster:
            self._cluster.close()
