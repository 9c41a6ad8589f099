"""A finished stepping stone, as plain arrays. Nothing is pickled."""

import logging
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from softclock.io.destination import replacing
from softclock.sampling.stepping_stones import Stone

FORMAT_VERSION = 1


def write_stone(path: Path, stone: Stone) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, **stone._asdict())


def read_stone(path: Path) -> Stone | None:
    """None if it must be sampled: it is not there, is damaged, or is of a later format."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            if saved["format_version"] <= FORMAT_VERSION:
                power, values, converged, seed = (saved[name] for name in Stone._fields)
                return Stone(float(power), values, bool(converged), int(seed))
    except (BadZipFile, EOFError, LookupError, TypeError, ValueError):
        pass
    logging.getLogger("softclock").warning("%s cannot be read, so this stone is sampled again.", path)
    return None
