"""Partition files, as RAxML lines or NEXUS character sets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from softclock.arrays import Ints
from softclock.errors import InputError
from softclock.io.findings import Findings, counted
from softclock.io.limits import MAX_LOCI
from softclock.io.text import excerpt, read_text, unquote, without_comments

_CHARSET = re.compile(r"\bcharset\s++([^=;]{1,500}+)=([^;]*+)", re.IGNORECASE)
_RANGE = re.compile(r"([0-9]{1,12})(?:-([0-9]{1,12}|\.))?(?:[\\/]([0-9]{1,12}))?")


@dataclass(frozen=True, eq=False)
class Partition:
    name: str
    place: str
    sites: Ints  # from 0


def read_partitions(path: Path, n_sites: int, findings: Findings) -> list[Partition]:
    """No site may be in two partitions, where it would count twice."""
    partitions: list[Partition] = []
    owner = np.full(n_sites, -1, dtype=np.int32)
    own = Findings()
    for name, ranges, line in _definitions(read_text(path), path, own):
        with own.gathering():
            place = f"{path}:{line}"
            sites = _sites(ranges, n_sites, place)
            if (shared := sites[owner[sites] >= 0]).size:
                other = partitions[owner[shared[0]]].name
                raise InputError(f"{place}: site {shared[0] + 1:,} is in both {other} and {name}; put it in one")
            owner[sites] = len(partitions)
            partitions.append(Partition(name, place, sites))
    own.raise_problems()
    if not 0 < len(partitions) <= MAX_LOCI:
        raise InputError(f"{path}: give 1 to {MAX_LOCI:,} lines like `DNA, gene1 = 1-500` or `charset gene1 = 1-500;`")
    if left_out := int(np.count_nonzero(owner < 0)):
        findings.note(f"{path}: no partition holds {counted(left_out, 'site')} of the {n_sites:,}; they are left out.")
    return partitions


def _definitions(text: str, path: Path, findings: Findings) -> Iterator[tuple[str, str, int]]:
    """Each partition's name, ranges and line."""
    text = without_comments(text, path)
    position, line = 0, 1
    for found in _CHARSET.finditer(text):
        position, line = found.start(), line + text.count("\n", position, found.start())
        yield excerpt(unquote(found[1].strip())), found[2], line
    for line, row in enumerate(text.split("\n") if not _CHARSET.search(text) else (), 1):
        head, equals, ranges = row.partition("#")[0].rpartition("=")
        if equals:
            yield excerpt(head.rpartition(",")[2]), ranges, line
        elif re.search(r"\d-\d", ranges):
            findings.refuse(f"{path}:{line}", f"`{excerpt(row)}` has no `=`; write it like `DNA, gene1 = 1-500`")


def _sites(ranges: str, n_sites: int, place: str) -> Ints:
    words = re.sub(r" ?([-\\/]) ?", r"\1", " ".join(re.sub("[,;]", " ", ranges.replace("\u2013", "-")).split())).split()
    pieces = []
    for word in words or [""]:
        if not (found := _RANGE.fullmatch(word)):
            raise InputError(f"{place}: cannot read the sites `{excerpt(word)}`; write them like 1-500 or 3-500\\3")
        first, step = int(found[1]), int(found[3] or 1)
        last = n_sites if found[2] == "." else int(found[2] or first)
        if not 1 <= first <= last <= n_sites or not step:
            raise InputError(f"{place}: {word} is not a range within the alignment's {n_sites:,} sites; correct it")
        pieces.append(range(first - 1, last, step))
    if sum(map(len, pieces)) <= n_sites:
        sites = np.sort(np.concatenate([np.arange(piece.start, piece.stop, piece.step) for piece in pieces]))
        if np.diff(sites).all():
            return sites
    raise InputError(f"{place}: the ranges overlap; list each site once")
