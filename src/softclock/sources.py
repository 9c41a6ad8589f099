"""The package's source as it was when imported, which the cache of compiled kernels is keyed on."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# The parts that a part's kernels may import; tests/test_imports.py holds them to it. Any other's may import all.
_CORE = ("__init__", "arrays", "cluster", "errors", "jit", "machine", "parallel", "sources", "model", "likelihood")
DEPENDENCIES = {"model": _CORE, "likelihood": _CORE, "sampling": (*_CORE, "sampling")}


def part_of(module: str) -> str:
    return module.partition(".")[2].partition(".")[0] or "__init__"


def _read(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than the read)
        return file.read()
    return None


def _read_package() -> dict[str, tuple[str, bytes | None]]:
    """Each module's path and source, by its name."""
    root, found = str(Path(__file__).parent), {}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        package = "softclock" + folder.removeprefix(root).replace(os.sep, ".")
        for name in names:
            if name.endswith(".py"):
                path = folder + os.sep + name
                found[f"{package}.{name[:-3]}".removesuffix(".__init__")] = path, _read(path)
    return found


# The package's __init__ imports this module, so these are read before any other is imported.
_SOURCES = _read_package()
_checked: dict[str, object] = {}  # each module's spec when its file was last compared; a reload makes a new one
_edited: set[str] = set()  # modules that may have been imported from other source than that above


@cache
def _modules_and_digest(parts: tuple[str, ...] | None) -> tuple[list[str], bytes]:
    modules, digest = sorted(name for name in _SOURCES if not parts or part_of(name) in parts), hashlib.sha256()
    for name in modules:
        source = _SOURCES[name][1] or b""
        digest.update(f"{name} {len(source)}\n".encode() + source)
    return modules, digest.digest()


def source_digest(module: str, file: str) -> str | None:
    """A hash of all that a kernel being defined can depend on: numba alone misses edits to a callee in another file.

    None where the source is unknown, as when it was edited between the package's import and a module's.
    """
    is_ours = module in _SOURCES
    modules, digest = _modules_and_digest(DEPENDENCIES.get(part_of(module)) if is_ours else None)
    for name in modules:
        if name in sys.modules and (spec := sys.modules[name].__spec__) is not _checked.get(name):
            path, source = _SOURCES[name]
            if _read(path) != source:
                _edited.add(name)
            _checked[name] = spec
    own = b"" if is_ours else _read(file)
    if own is None or not _edited.isdisjoint(modules):
        return None
    return hashlib.sha256(digest + own).hexdigest()[:16]
