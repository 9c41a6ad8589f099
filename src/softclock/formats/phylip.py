"""PAML's alignment files: blocks of sequences, site patterns or continuous characters, one after another.

General PHYLIP readers refuse most real ones.
"""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.findings import Findings, Species, counted
from softclock.formats.size_limits import MAX_SITES
from softclock.formats.text import NUMBER, excerpt
from softclock.model.loci import Characters

SKIPPED = (string.whitespace + string.digits + re.sub(r"[-?*.]", "", string.punctuation)).encode()
_HEADER = re.compile(
    rb"\s*+(\d{1,18})[\s,]++(\d{1,18})((?:\s*+[SIPMGCsipmgc]\b|\s++[A-Za-z]{1,3}\b)*+)((?:\s++%b){0,2})\s*+(?:[*#/\[].*)?$"
    % NUMBER.encode()
)
_NUMBERS_ONLY = re.compile(rb"\s*+[.\d][-+.\d\seE]*+$")
_USUAL_NAME = re.compile(rb"(\S{1,300}+)(?=\s\s|\t|$)")
_REMARK = re.compile(rb"\s[*#/(\[]")
_LONGEST_NAME = 1000
_Lines = Iterator[tuple[int, bytes]]  # each with its index


@dataclass(eq=False)
class Block:
    """The rows of one locus as the file has them."""

    place: str
    names: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    sequences: list[bytes] = field(default_factory=list)  # letters, all of one length
    weights: Floats | None = None  # where the columns are site patterns
    characters: Characters | None = None  # in place of sequences
    has_sets: bool = False  # the charsets of a NEXUS file

    def wrong_length(self, row: int, found: int, n_sites: int) -> str:
        return (
            f"{self.places[row]}: {excerpt(self.names[row])} has {counted(found, 'site')} but the header says "
            f"{n_sites:,}; correct the header or the sequence, and put two spaces after each name"
        )

    def too_few(self, n_rows: int) -> str:
        return f"{self.place}: the header says {n_rows:,} sequences but {len(self.names):,} follow; correct it"


class PhylipReader:
    def __init__(self, text: str, source: object, species: Species, findings: Findings, first_line: int = 1) -> None:
        self._first_line = first_line
        self._lines = text.replace("\xa0", " ").replace("\ufeff", "").encode().split(b"\n")
        self._source, self._species, self._findings = source, species, findings
        self._marked_names = tuple(name.encode() for name in species.names if name[0] in ">=")
        self._headers = {index: found for index, found in enumerate(map(_HEADER.match, self._lines)) if found}

    def blocks(self) -> Iterator[Block]:
        position = 0
        for index, header in self._headers.items():
            if index >= position and (not header[4] or b"M" in header[3].upper()):
                block, position = self._block(index, header)
                yield block

    def _place(self, index: int) -> str:
        return f"{self._source}:{index + self._first_line}"

    def _block(self, start: int, header: re.Match[bytes]) -> tuple[Block, int]:
        n_rows, n_sites, options = int(header[1]), int(header[2]), set(header[3].decode().upper()) - set(" \t")
        if unknown := options - set("SIPM"):
            cure = "make each gene a block of its own, or use `partitions`" if "G" in unknown else "remove it"
            raise InputError(f"{self._place(start)}: option {''.join(sorted(unknown))} is not supported; {cure}")
        if not n_rows or not 0 < n_sites <= MAX_SITES:
            raise InputError(f"{self._place(start)}: the header must count the rows and 1 to {MAX_SITES:,} sites")
        if "M" in options:
            return self._characters(start, n_rows, n_sites, [float(word) for word in header[4].split()])

        layouts = [self._interleaved, self._sequential] if "I" in options else [self._sequential, self._interleaved]
        outcomes: list[tuple[Block, int, str]] = []
        for layout in layouts:
            block = Block(self._place(start))
            end, flaw = layout(block, self._rows_after(start), n_rows, n_sites)
            outcomes.append((block, end, flaw))
            if not flaw and self._known(block) == n_rows:
                break
        # Of two imperfect readings, the right one has found more of the tree's names.
        block, end, flaw = max(outcomes, key=lambda outcome: (self._known(outcome[0]), not outcome[2]))
        if flaw and end < 0:
            raise InputError(flaw)
        if flaw:
            self._findings.warn(flaw)
        if "P" in options:
            block.weights, end = self._weights(end, n_sites)
        elif (extra := next(self._rows_after(end - 1), None)) and self._starts_row(extra[1]):
            self._findings.warn(f"{self._place(extra[0])}: rows after the {n_rows} that the header counts are ignored.")
        return block, end

    def _known(self, block: Block) -> int:
        return sum(self._species.find(name) is not None for name in block.names)

    def _rows_after(self, start: int) -> _Lines:
        """The lines that are not blank, up to the next header."""
        for index in range(start + 1, len(self._lines)):
            if index in self._headers:
                return
            if (line := self._lines[index]) and not line.isspace():
                yield index, line

    def _split_name(self, line: bytes) -> tuple[str, bytes]:
        """PAML ends a name at two spaces. The tree's names show where one space, a tab or nothing ends it."""
        if (usual := _USUAL_NAME.match(line)) and self._species.find(name := usual[1].decode()) is not None:
            return name, line[usual.end() :]
        line = line.lstrip()
        if line[:1] in (b">", b"=") and not line.startswith(self._marked_names):
            line = line[1:].lstrip()
        head = line[:_LONGEST_NAME]
        widest = wide.start() if (wide := re.search(rb"\s\s|\t", head)) else len(head)
        spaces = [found.start() for found in islice(re.finditer(rb" ", head[:widest]), 8)]
        ends = [widest, *reversed(spaces), *[10] * (widest > 10 and not spaces[:1] > [10])]
        known = (end for end in ends if self._species.find(head[:end].decode(errors="replace")) is not None)
        is_wide = wide is not None and line[widest:].strip(SKIPPED) != b""
        end = next(known, widest if is_wide or not spaces else spaces[0])
        return head[:end].decode(errors="replace").strip(), line[end:]

    def _starts_row(self, line: bytes) -> bool:
        return self._species.find(self._split_name(line)[0]) is not None

    def _prefix(self, line: bytes, name: str) -> bytes:
        """The start of the line, if that is this name and a space."""
        written, rest = self._split_name(line)
        tip = self._species.find(name)
        is_same = written == name or (tip is not None and self._species.find(written) == tip)
        return line[: len(line) - len(rest) + 1] if is_same and rest[:1].isspace() else b""

    def _begin_row(self, block: Block, index: int, line: bytes) -> bytes:
        """Gives what follows the name."""
        name, rest = self._split_name(line)
        block.names.append(name)
        block.places.append(self._place(index))
        return rest

    def _sequential(self, block: Block, lines: _Lines, n_rows: int, n_sites: int) -> tuple[int, str]:
        """The line after the block (-1 if it cannot be read so), and what is amiss."""
        flaw, lengths = "", {}
        for index, line in lines:
            sequence = bytearray(self._begin_row(block, index, line).translate(None, SKIPPED))
            while len(sequence) < n_sites and (following := next(lines, None)):
                index, line = following
                symbols = line.translate(None, SKIPPED)
                if len(sequence) + len(symbols) >= n_sites and len(symbols) > 1 and self._starts_row(line):
                    break
                sequence += symbols
            if len(sequence) < n_sites:
                return -1, block.wrong_length(-1, len(sequence), n_sites)
            block.sequences.append(bytes(sequence[:n_sites]))
            if len(sequence) > n_sites and not flaw:
                flaw = f"{block.places[-1]}: text after the {n_sites:,} sites that the header counts is ignored."
            if len(sequence) == n_sites or not _REMARK.search(line):
                lengths[len(sequence)] = len(block.names) - 1
            if len(block.names) == n_rows and len(lengths) > 1:  # so not a header that merely counts too few sites
                return -1, block.wrong_length(lengths[max(lengths)], max(lengths), n_sites)
            if len(block.names) == n_rows:
                return index + 1, flaw
        return -1, block.too_few(n_rows)

    def _interleaved(self, block: Block, lines: _Lines, n_rows: int, n_sites: int) -> tuple[int, str]:
        sequences, index = [], 0
        for index, line in lines:
            if not _NUMBERS_ONLY.match(line):  # a ruler
                sequences.append(bytearray(self._begin_row(block, index, line).translate(None, SKIPPED)))
            if len(sequences) == n_rows:
                break
        if len(sequences) < n_rows:
            return -1, block.too_few(n_rows)
        prefixes = [b"\n"] * n_rows  # what each row's lines start with, where names are repeated
        row, names_repeat = 0, None
        while len(sequences[-1]) < n_sites and (following := next(lines, None)):
            index, line = following
            if names_repeat is None:
                names_repeat = bool(self._prefix(line, block.names[0]))
            if names_repeat:
                if not line.startswith(prefixes[row]):
                    prefixes[row] = self._prefix(line, block.names[row])
                if not prefixes[row]:
                    break
                line = line[len(prefixes[row]) :]
            if symbols := line.translate(None, SKIPPED):
                sequences[row] += symbols
                row = (row + 1) % n_rows
        for row, sequence in enumerate(sequences):
            if len(sequence) != n_sites:
                return -1, block.wrong_length(row, len(sequence), n_sites)
        block.sequences = [bytes(sequence) for sequence in sequences]
        return index + 1, ""

    def _weights(self, start: int, n_patterns: int) -> tuple[Floats, int]:
        words: list[bytes] = []
        index = start
        while len(words) < n_patterns and index < len(self._lines):
            words += self._lines[index].split()
            index += 1
        weights = _reals(words)
        if weights is None or len(weights) != n_patterns or weights.min() < 0 or weights.sum() > 1e15:
            raise InputError(f"{self._place(start)}: option P needs {n_patterns:,} pattern counts here; add them")
        return weights, index

    def _characters(self, start: int, n_rows: int, n_characters: int, extras: list[float]) -> tuple[Block, int]:
        block, index = Block(self._place(start)), start + 1
        rows: list[Floats] = []
        words: list[bytes] = []
        while len(rows) < n_rows and index < len(self._lines):
            line, index = self._lines[index], index + 1
            if len(block.names) == len(rows) and line.strip():
                line = self._begin_row(block, index - 1, line)
            words += line.split()
            if len(words) >= n_characters:
                if len(words) > n_characters or (values := _reals(words)) is None:
                    raise InputError(
                        f"{block.places[-1]}: {excerpt(block.names[-1])} needs {counted(n_characters, 'number')}, "
                        "with none missing; complete the row or leave the species out"
                    )
                rows.append(values)
                words = []
        if len(rows) < n_rows:
            raise InputError(f"{block.place}: the header says {n_rows:,} rows but {len(rows):,} are whole; correct it")
        if not np.isfinite(extras).all() or (extras and extras[0] < 0):
            raise InputError(f"{block.place}: after M, give a population variance of 0 or more and a log determinant")
        block.characters = Characters(np.array(rows), *extras)
        return block, index


def _reals(words: list[bytes]) -> Floats | None:
    try:
        values = np.array(list(map(float, words)))
    except ValueError:
        return None
    return values if (np.abs(values) < 1e100).all() else None
