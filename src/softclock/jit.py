"""The one decorator behind which numba compiles and caches our hot loops."""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from softclock.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("softclock")

_CHECKSUM_BYTES = 32
_said: set[str] = set()


@cache
def _cache_root() -> Path:
    """Never a shared temporary folder, where another user could leave code for us to run."""
    if chosen := os.environ.get("SOFTCLOCK_CACHE"):
        return Path(chosen).absolute()
    with suppress(RuntimeError):
        if (usual := user_cache_path("softclock")).is_absolute():
            return usual
    raise OSError("there is no home folder")


def _say_once(level: int, message: str, *details: object) -> None:
    if message not in _said:
        _said.add(message)
        log.log(level, message, *details)


def _field_names(item: Any) -> list[object]:
    """Of the named tuples within a type. It prints without them, and they may be defined above the kernel's layer."""
    if isinstance(item, numba.types.Type):
        return [] if isinstance(item, numba.types.Array) else _field_names(item.key)
    if isinstance(item, tuple):
        return [names for part in item for names in _field_names(part)]
    return [(item.__module__, item._fields)] if hasattr(item, "_fields") else []


class _KernelCache(NullCache):
    """A file with a checksum for each signature of a kernel. Any failure here costs only a compile.

    numba's own cache raises if it cannot write, and runs damaged machine code.
    """

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        self._function, self._digest = function, digest

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        place = self._function.__module__, self._function.__code__.co_firstlineno
        key = place, signature, _field_names(signature), codegen.magic_tuple(), versions
        name = f"{self._function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"
        return _cache_root() / self._digest / name

    @staticmethod
    def _checksum(path: Path, content: bytes) -> bytes:
        return hashlib.sha256(path.name.encode() + content).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # all that loading needs; a refresh would import the whole compiler
        with suppress(Exception):  # unpickling raises anything, as for a class that has moved
            path = self._path(sig, target_context.codegen())
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == self._checksum(path, content := stored[_CHECKSUM_BYTES:]):
                signature, parts = pickle.loads(content)
                if signature == sig:  # two types can print alike
                    return CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        content = serialize.dumps((sig, cres._reduce()))
        try:
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(self._checksum(path, content) + content)
        except OSError as error:
            _say_once(
                logging.WARNING,
                "Cannot keep the compiled code (%s), so the next run will compile it again; "
                "set SOFTCLOCK_CACHE to a folder of your own that has room.",
                f"{_cache_root()}: {error.strerror}" if error.errno else error,
            )


def _compile(function: Function, **options: Any) -> Function:
    options["no_cfunc_wrapper"] = True
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if digest := source_digest(function.__module__, function.__code__.co_filename):
        dispatcher._cache = _KernelCache(function, digest)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return _compile(function)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it is handed."""
    return _compile(function, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A bare kernel that only kernels call. With a large state, an entry from Python takes longest to compile."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inline_kernel(function: Function) -> Function:
    """A small bare kernel that only kernels call, and that is compiled into them."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def merged_kernel(function: Function) -> Function:
    """A part of one kernel, merged with it before compiling. Apart, all that it calls would be optimised twice."""
    return _compile(function, _nrt=False, inline="always")


def vector_kernel(function: Function) -> Function:
    """A bare kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


class _CompileNotice(event.Listener):
    """Says once that the wait is for the compiler."""

    def on_start(self, _: event.Event) -> None:
        _say_once(logging.INFO, "Compiling for this machine; this happens once and takes a minute or so.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
