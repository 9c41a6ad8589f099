"""The one decorator behind which numba compiles and caches our hot loops."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from platformdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

SOURCE_ROOT = Path(__file__).parents[1]
CACHE_ROOT = Path(os.environ.get("SOFTCLOCK_CACHE") or user_cache_dir("softclock"))
IMPORT = re.compile(r"^from (softclock[\w.]+) import", re.MULTILINE)


@cache
def _source_digest(module: str) -> str:
    """A hash of a module and all that it imports: numba alone misses edits to a callee in another file."""
    path = SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.exists() else ""
    parts = [source, *map(_source_digest, IMPORT.findall(source))]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _compile(function: Function, **options: Any) -> Function:
    previous = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(CACHE_ROOT / _source_digest(function.__module__))  # type: ignore[attr-defined]
    try:
        options["no_cfunc_wrapper"] = True
        decorate = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        return cast(Function, decorate(function))
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return _compile(function)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it is handed."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """A small bare kernel that only kernels call, and that is compiled into them."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def vector_kernel(function: Function) -> Function:
    """A bare kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract"})


class _CompileNotice(event.Listener):
    """Says once that the wait is for the compiler."""

    def __init__(self) -> None:
        message = "Compiling for this machine; this happens once and takes up to a minute."
        self._say_once = cache(partial(logging.getLogger("softclock").info, message))

    def on_start(self, _: event.Event) -> None:
        self._say_once()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
