"""Writes loci in PAML's sequence format, one block after another."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats
from softclock.model.loci import Alphabet, Characters

_PER_LINE = 15  # weights


def write_sequences(
    file: BinaryIO, names: Sequence[str], codes: NDArray[np.uint8], alphabet: Alphabet, weights: Floats | None = None
) -> None:
    """With `weights` the columns are site patterns."""
    table = alphabet.symbols.encode().ljust(256)
    file.write(f"{len(names)} {codes.shape[1]}{'' if weights is None else ' P'}\n".encode())
    for name, row in zip(_padded(names), codes, strict=True):
        file.writelines([name.encode(), row.tobytes().translate(table), b"\n"])
    if weights is not None:
        words = [f"{weight:.15g}" for weight in weights.tolist()]
        lines = (" ".join(words[start : start + _PER_LINE]) for start in range(0, len(words), _PER_LINE))
        file.write(("\n" + "\n".join(lines) + "\n").encode())
    file.write(b"\n")


def write_characters(file: BinaryIO, names: Sequence[str], characters: Characters) -> None:
    header = f"{len(names)} {characters.values.shape[1]} M {characters.population_variance:.10g}"
    file.write(f"{header} {characters.log_determinant:.10g}\n".encode())
    for name, row in zip(_padded(names), characters.values.tolist(), strict=True):
        file.write((name + " ".join(f"{value:.10g}" for value in row) + "\n").encode())
    file.write(b"\n")


def _padded(names: Sequence[str]) -> list[str]:
    """Two spaces end a name."""
    width = max(map(len, names)) + 2
    return [name.ljust(width) for name in names]
