"""Partition files: RAxML's lines, or the character sets of NEXUS as PAUP*, MrBayes and IQ-TREE write them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from softclock.arrays import Ints
from softclock.errors import InputError
from softclock.formats.findings import Findings, counted, listing, nearest
from softclock.formats.size_limits import MAX_LOCI, MAX_SITES, require_memory
from softclock.formats.text import excerpt, read_text, unquote, without_comments

EXCLUSION = re.compile(r";\s*+(exset\s*+\*|exclude\s)[^;]*?\w", re.IGNORECASE)
SETS = re.compile(r"\bchar(?:set|partition)\s", re.IGNORECASE)

_NEXUS = re.compile(r"\s*+#nexus", re.IGNORECASE)
_MATRIX = re.compile(r";\s*+matrix\b[^;]*+", re.IGNORECASE)
_N_SITES = re.compile(r"\bnchar\s*+=\s*+(\d{1,12})", re.IGNORECASE)
_COMMAND = re.compile(
    r"\b(?P<word>charset|charpartition|partition(?=\s++[^\s=]))\s*+(?P<default>\*)?\s*+"
    r"(?P<name>'[^'\n]*+'|[^=;(]{0,500}+)\s*+(?:\([^();]*+\)\s*+)?=(?P<value>[^;]*+)"
    r"|\bset\b[^;]{0,200}?\bpartition\s*+=\s*+(?P<chosen>'[^']*+'|[^\s;]++)",
    re.IGNORECASE,
)
_DATA_TYPE = re.compile(r"\s*+(DNA|NT|AA|PROT|PROTEIN|BIN|MORPH|CODON\d*|NT2AA\d*)\s*+,", re.IGNORECASE)
_WORD = re.compile(r"'[^']*+'|[^\s,;]++")
_RANGE = re.compile(r"([0-9]{1,12})(?:-([0-9]{1,12}|\.))?(?:[\\/]([0-9]{1,12}))?")


@dataclass(frozen=True, eq=False)
class Partition:
    name: str
    place: str
    sites: Ints  # from 0, through the alignments end to end


@dataclass(frozen=True)
class _Set:
    name: str
    place: str
    ranges: tuple[range, ...]
    protein: frozenset[bool] = frozenset()  # as far as the file states types of data


def read_partitions(path: Path, alignments: Mapping[Path, int], findings: Findings) -> list[Partition]:
    """`alignments` gives each file's number of sites. No site may be in two partitions, where it would count twice."""
    text = _text(path)
    if EXCLUSION.search(text) and path not in alignments:  # a matrix's reader has said so
        findings.warn(f"{path}: the sites that it excludes are kept, unless its partitions leave them out.")
    return _partitions(text, path, alignments, findings)


def holds_partitions(alignment: Path) -> bool:
    """Whether this is a NEXUS matrix whose own sets divide it into two or more loci, with each site in one of them."""
    findings = Findings()
    with findings.gathering():
        text = _text(alignment)
        if _NEXUS.match(text) and (size := _N_SITES.search(text)) and int(size[1]) <= MAX_SITES:
            parts = _partitions(text, alignment, {alignment: int(size[1])}, findings)
            return len(parts) > 1 and sum(len(part.sites) for part in parts) == int(size[1])
    return False


def _text(path: Path) -> str:
    if path.is_file():
        require_memory(3 * path.stat().st_size, f"{path}: reading it", "copy out its character sets")
    text = without_comments(read_text(path, errors="replace"), path)
    return _MATRIX.sub(lambda matrix: ";" + "\n" * matrix[0].count("\n"), text)


def _partitions(text: str, path: Path, alignments: Mapping[Path, int], findings: Findings) -> list[Partition]:
    reader, own = _SetReader(path, alignments, findings), Findings()
    sets = reader.nexus(text, own) if SETS.search(text) else list(reader.lines(text, own))
    if not own.problems and not 0 < len(sets) <= MAX_LOCI:
        raise InputError(f"{path}: give 1 to {MAX_LOCI:,} lines like `DNA, gene1 = 1-500` or `charset gene1 = 1-500;`")
    if {kind for each in sets for kind in each.protein} == {True, False}:
        own.refuse(path, "some sets are DNA and some protein; keep those of one kind")
    partitions: list[Partition] = []
    owner = np.full(reader.n_sites, -1, dtype=np.int32)
    cure = "put it in one" + ", or list the sets to use in a charpartition" * bool(SETS.search(text))
    for each in sets:
        sites = np.sort(np.concatenate([np.arange(piece.start, piece.stop, piece.step) for piece in each.ranges]))
        if not np.diff(sites).all():
            own.refuse(each.place, f"the ranges of {each.name} overlap; list each site once")
        elif (shared := sites[owner[sites] >= 0]).size:
            other = partitions[owner[shared[0]]].name
            own.refuse(each.place, f"site {shared[0] + 1:,} is in both {other} and {each.name}; {cure}")
        else:
            owner[sites] = len(partitions)
            partitions.append(Partition(each.name, each.place, sites))
    own.raise_problems()
    if (left_out := np.flatnonzero(owner < 0)).size:
        findings.warn(
            f"{path}: no partition holds {counted(left_out.size, 'site')} of the {reader.n_sites:,}, "
            f"from site {left_out[0] + 1:,}; they are left out."
        )
    return partitions


class _SetReader:
    def __init__(self, path: Path, alignments: Mapping[Path, int], findings: Findings) -> None:
        self._path, self._findings = path, findings
        self._sites_of: dict[Path, range] = {}
        self.n_sites = 0
        for file, size in alignments.items():
            self._sites_of[file] = range(self.n_sites, self.n_sites + size)
            self.n_sites += size
        self._files_named: set[str] = set()
        self._by_name: dict[str, list[_Set]] = {}

    def lines(self, text: str, problems: Findings) -> Iterator[_Set]:
        for line, row in enumerate(text.split("\n"), 1):
            head, equals, ranges = row.partition("#")[0].rpartition("=")
            place = f"{self._path}:{line}"
            if equals:
                with problems.gathering():
                    yield self._charset(head.rpartition(",")[2], ranges, place)
            elif re.search(r"\d-\d", ranges):
                problems.refuse(place, f"`{excerpt(row)}` has no `=`; write it like `DNA, gene1 = 1-500`")

    def nexus(self, text: str, problems: Findings) -> list[_Set]:
        """The subsets of the charpartition, or without one every charset."""
        schemes: dict[str, tuple[str, str]] = {}
        position, line, chosen = 0, 1, ""
        for found in _COMMAND.finditer(text):
            position, line = found.start(), line + text.count("\n", position, found.start())
            place, name = f"{self._path}:{line}", unquote((found["chosen"] or found["name"] or "").strip())
            if found["chosen"]:
                chosen = _key(name)
            elif found["word"].lower() == "charset":
                with problems.gathering():
                    new = self._charset(name, found["value"], place)
                    namesakes = self._by_name.setdefault(_key(name), [])
                    namesakes += [new] * all(new.ranges != old.ranges for old in namesakes)
            else:
                is_counted = found["word"].lower() == "partition"  # MrBayes starts with the number of subsets
                value = re.sub(r"^\s*\d+\s*:", "", found["value"]) if is_counted else found["value"]
                schemes[_key(name) + "'" * (_key(name) in schemes)] = value, place
                chosen = _key(name) if found["default"] else chosen
        if problems.problems or not schemes:
            return [each for namesakes in self._by_name.values() for each in namesakes]
        readings = [self._subsets(*schemes[name]) for name in ([chosen] if chosen in schemes else schemes)]
        if len({tuple(subset.ranges for subset in reading) for reading in readings}) > 1:
            raise InputError(
                f"{self._path}: {listing(list(schemes))} divide the sites in different ways; "
                "mark the one to use with *, as in `charpartition * NAME = ...`"
            )
        return readings[0]

    def _subsets(self, value: str, place: str) -> list[_Set]:
        """Of `label: sets, label: sets`. IQ-TREE's labels are models, with parameters in braces, and may repeat."""
        while (bare := re.sub(r"\{[^{}]*+\}", "", value)) != value:
            value = bare
        labelled: list[list[str]] = []
        for part in re.findall(r"(?:'[^']*+'|[^,])++", value):
            label, colon, members = part.rpartition(":")
            if labelled and labelled[-1][0] and not colon:
                labelled[-1][1] += " " + members
            elif colon or members.strip():
                labelled.append([unquote(label.strip()), members])
        subsets: list[_Set] = []
        for label, members in labelled:
            if members.strip().lower() == "remainder" and "remainder" not in self._by_name:
                subsets.append(_Set(excerpt(label), place, self._remainder(subsets, place)))
            else:
                name = unquote(members.strip()) if _key(members) in self._by_name or not label else label
                subsets.append(self._set(name, members, range(self.n_sites), place, names_first=True))
        return subsets

    def _remainder(self, earlier: list[_Set], place: str) -> tuple[range, ...]:
        free = np.ones(self.n_sites, dtype=np.int8)
        for piece in (piece for subset in earlier for piece in subset.ranges):
            free[piece.start : piece.stop : piece.step] = 0
        if not free.any():
            raise InputError(f"{place}: no site is left for the remainder; remove that subset")
        return tuple(range(*ends) for ends in np.flatnonzero(np.diff(free, prepend=0, append=0)).reshape(-1, 2))

    def _charset(self, name: str, value: str, place: str) -> _Set:
        """IQ-TREE may put an alignment's name and a type of data before the sites: `genes.phy: DNA, 1-900`."""
        files, _, value = value.rpartition(":")
        protein: frozenset[bool] = frozenset()
        if kind := _DATA_TYPE.match(value) or _DATA_TYPE.match(files):
            protein = frozenset([kind[1].upper() in ("AA", "PROT", "PROTEIN")])
            value, files = value.removeprefix(kind[0]), files.removeprefix(kind[0])
        within = [self._sites_in(unquote(file.strip()), place) for file in files.split(",") if file.strip()]
        if within and value.strip() in ("", "*"):
            return _Set(excerpt(name), place, tuple(within), protein)
        refers = all(_key(word) in self._by_name for word in _WORD.findall(value))
        if len(within) > 1 or (not within and len(self._sites_of) > 1 and not refers):
            cure = "Give only one, or write `charset a = a.phy: 1-500;`"
            raise InputError(f"{place}: which alignment are these sites of? {cure}")
        found = self._set(name, value, within[0] if within else range(self.n_sites), place)
        return _Set(found.name, place, found.ranges, found.protein | protein)

    def _sites_in(self, file: str, place: str) -> range:
        name = PureWindowsPath(file).name
        self._files_named.add(file)
        matches = [path for path in self._sites_of if path.name == name]
        if len(matches) > 1:
            parts = PureWindowsPath(file).parts
            matches = [path for path in matches if path.parts[-len(parts) :] == parts]
        if len(matches) == 1 and (len(self._sites_of) > 1 or len(self._files_named) == 1):
            return self._sites_of[matches[0]]
        if len(self._sites_of) > 1 or len(self._files_named) > 1:
            raise InputError(f"{place}: these sites are of {excerpt(file, 80)}; list each such file once in seqfile")
        (only,) = self._sites_of
        self._findings.warn(f"{self._path}: its sites are of {excerpt(file, 80)}, but are taken from {only}.")
        return self._sites_of[only]

    def _set(self, name: str, members: str, within: range, place: str, *, names_first: bool = False) -> _Set:
        """Of ranges, and of the names of earlier sets."""
        tidy = re.sub(r"(?<=[\d.]) ?([-\\/]) ?(?=[\d.])", r"\1", " ".join(members.replace("\u2013", "-").split()))
        ranges: list[range] = []
        protein: set[bool] = set()
        size = 0
        for word in _WORD.findall(tidy) or [""]:
            namesakes = self._by_name.get(_key(word), []) if names_first or not _RANGE.fullmatch(word) else []
            if len(namesakes) > 1:
                raise InputError(f"{place}: two different sets are named {excerpt(word)}; rename one")
            pieces = namesakes[0].ranges if namesakes else (self._range(word, within, place),)
            protein |= namesakes[0].protein if namesakes else set()
            ranges += pieces
            if (size := size + sum(map(len, pieces))) > self.n_sites:
                raise InputError(f"{place}: the ranges of {excerpt(name)} overlap; list each site once")
        return _Set(excerpt(name), place, tuple(ranges), frozenset(protein))

    def _range(self, word: str, within: range, place: str) -> range:
        if word.lower() == "all":
            return within
        if not (found := _RANGE.fullmatch(word)):
            close = nearest(word, (namesakes[0].name for namesakes in self._by_name.values() if namesakes))
            cure = f"did you mean the set {close}?" if close else "write them like 1-500 or 3-500\\3"
            raise InputError(f"{place}: cannot read the sites `{excerpt(word)}`; {cure}")
        first, step = int(found[1]), int(found[3] or 1)
        last = len(within) if found[2] == "." else int(found[2] or first)
        if not 1 <= first <= last <= len(within) or not step:
            raise InputError(f"{place}: {word} is not a range within the alignment's {len(within):,} sites; correct it")
        return within[first - 1 : last : step]


def _key(name: str) -> str:
    """NEXUS ignores case, and takes `_` for a space."""
    return "_".join(unquote(name.strip()).casefold().split())
