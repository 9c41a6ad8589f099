"""The .npz files in which work is stored. Nothing is pickled."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zipfile import BadZipFile, ZipFile

import numpy as np

from softclock.errors import InputError
from softclock.runs.destination import replacing

Arrays = dict[str, Any]
Part = TypeVar("Part")


def write_archive(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


@contextmanager
def open_archive(path: Path, kind: str, cure: str) -> Iterator[Arrays]:
    """The arrays by name. Damage becomes an InputError, as does any failure of the block to make sense of them."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); {cure}") from None
    with file, damage_named(path, kind, cure):
        yield _verified(file)


@contextmanager
def damage_named(path: Path, kind: str, cure: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception:  # zipfile and numpy alone raise a dozen kinds
        raise InputError(f"{path}: damaged, or not {kind}; {cure}") from None


def read_finished_part(
    path: Path, name: str, cure: str, version: int, restore: Callable[[Arrays], Part]
) -> Part | None:
    """One of the many parts of a job, or None if it is still to do. `restore` raises if the arrays do not fit."""
    if not path.exists():
        return None
    try:
        with open_archive(path, f"a saved {name}", cure) as arrays:
            if arrays["format_version"] > version:
                raise InputError(f"{path}: a later softclock wrote this file; {cure}")
            return restore(arrays)
    except InputError as error:
        logging.getLogger("softclock").warning("%s.", error)
        return None


def numbers(array: Any, *shape: int | None) -> Any:
    """The array, once it is seen to hold floats in this shape. None stands for any length but 0."""
    lengths = zip(array.shape, shape, strict=True)
    wanted = tuple(max(found, 1) if length is None else length for found, length in lengths)
    if array.shape != wanted or array.dtype != np.float64 or np.isnan(array).any():
        raise ValueError(f"not an array of {shape} numbers")
    return array


def _verified(file: BinaryIO) -> Arrays:
    """numpy alone misses a garbled shape, which ends the reading before the checksum, and a garbled directory."""
    file.seek(-12, os.SEEK_END)
    n_members = int.from_bytes(file.read(2), "little")  # in the zip format's last record
    with ZipFile(file) as archive:
        if len(archive.namelist()) != n_members or archive.testzip():
            raise BadZipFile
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)
