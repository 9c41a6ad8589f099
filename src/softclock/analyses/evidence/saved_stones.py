"""A finished stepping stone, as plain arrays. Nothing is pickled."""

from pathlib import Path

from softclock.runs.archives import Arrays, numbers, read_finished_part, write_archive
from softclock.sampling.stepping_stones import Stone

FORMAT_VERSION = 1


def write_stone(path: Path, stone: Stone) -> None:
    write_archive(path, format_version=FORMAT_VERSION, **stone._asdict())


def read_stone(path: Path) -> Stone | None:
    """None if it must be sampled: it is not there, is damaged, or is of a later format."""
    return read_finished_part(path, "stone", "it is sampled again", FORMAT_VERSION, _restore)


def _restore(saved: Arrays) -> Stone:
    power, values, converged, seed = (saved[name] for name in Stone._fields)
    return Stone(float(numbers(power)), numbers(values, None, None), bool(converged.item()), int(seed.item()))
