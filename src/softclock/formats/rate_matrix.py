"""Empirical amino-acid matrices in PAML's `aaRatefile` format, and the published ones that are bundled."""

import re
from pathlib import Path

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.text import NUMBER, excerpt, read_text

BUNDLED = ("LG", "WAG", "JTT")
_N_STATES = 20
_N_PAIRS = _N_STATES * (_N_STATES - 1) // 2
_FORMAT = f"give the {_N_PAIRS} exchangeabilities below the diagonal, row by row, and then {_N_STATES} frequencies"


def read_rate_matrix(source: str | Path) -> tuple[str, Floats, Floats]:
    """The name, exchangeabilities and frequencies of a bundled matrix or a file."""
    bundled = isinstance(source, str) and source.upper() in BUNDLED
    path = Path(__file__).parent / "matrices" / f"{str(source).upper()}.dat" if bundled else Path(source)
    numbers = _numbers(path)
    exchangeabilities = np.zeros((_N_STATES, _N_STATES))
    exchangeabilities[np.tril_indices(_N_STATES, -1)] = numbers[:_N_PAIRS]
    exchangeabilities += exchangeabilities.T
    frequencies = numbers[_N_PAIRS:]
    if abs(frequencies.sum() - 1) > 0.01:
        raise InputError(f"{path}: the frequencies add up to {frequencies.sum():.4g}, not 1; {_FORMAT}")
    if not np.linalg.matrix_power(np.eye(_N_STATES) + (exchangeabilities > 0), _N_STATES).all():
        raise InputError(f"{path}: some amino acids can never turn into others; check the zeros in the matrix")
    return path.stem, exchangeabilities, frequencies / frequencies.sum()


def _numbers(path: Path) -> Floats:
    """Lines of text may come before them, and anything after."""
    numbers: list[float] = []
    for line, text in enumerate(read_text(path, errors="replace").splitlines(), 1):
        for word in re.findall(r"[^\s,;]+", re.split(r"#|//", text)[0]):
            if not re.fullmatch(NUMBER, word):
                if not numbers:
                    break
                raise InputError(f"{path}:{line}: {excerpt(word)} stands where a number should; {_FORMAT}")
            if not 0 <= float(word) < 1e100:
                raise InputError(f"{path}:{line}: {excerpt(word)} is negative or far too large; {_FORMAT}")
            numbers.append(float(word))
            if len(numbers) == _N_PAIRS + _N_STATES:
                return np.array(numbers)
    raise InputError(f"{path}: the file ends after {len(numbers)} numbers; {_FORMAT}")
