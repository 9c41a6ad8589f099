"""Alignment files of every format, and their columns as site patterns."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats
from softclock.errors import InputError
from softclock.formats.findings import Findings, Species, counted
from softclock.formats.partitions import EXCLUSION, SETS
from softclock.formats.phylip import SKIPPED, Block, PhylipReader
from softclock.formats.size_limits import require_memory
from softclock.formats.text import excerpt, line_at, read_text, without_comments
from softclock.model.loci import DNA, Alignment, Alphabet

_SAME_AS_FIRST, _INVALID = 254, 255
_CHUNK = 2**16
_NEXUS_MATRIX = re.compile(r";\s*+matrix\b", re.IGNORECASE)
_NEXUS_COMMAND = re.compile(r"(?<=;)\s*+((?:dimensions|format)\b[^;]{0,1000}+;)", re.IGNORECASE)
_POLYMORPHISM = re.compile(r"(?m:^[ \t]*+'[^'\n]*+')|[({]([A-Za-z, ]{1,60}+)[)}]")


def read_blocks(path: Path, species: Species, findings: Findings) -> Iterator[Block]:
    """The loci of a PAML or PHYLIP file, or the one locus of a FASTA or NEXUS file."""
    if path.is_file():
        require_memory(4 * path.stat().st_size, f"{path}: reading it", "split it into several files")
    text = read_text(path)
    if re.match(r"\s*+#nexus", text, re.IGNORECASE):
        yield _nexus(text, path, species, findings)
        return
    blocks = PhylipReader(text, path, species, findings).blocks() if not re.match(r"\s*+>", text) else iter(())
    if first := next(blocks, None):
        del text
        yield first
        yield from blocks
    elif start := re.search(r"^[ \t]*+>", text, re.MULTILINE):
        yield _fasta(text, start.start(), path, species)
    else:
        formats = "FASTA, NEXUS, or PHYLIP that starts with the numbers of rows and sites"
        raise InputError(f"{path}: no alignment found; give {formats}")


def _fasta(text: str, start: int, path: Path, species: Species) -> Block:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    block = Block(str(path))
    position, line = start, line_at(text, start)
    for title, sequence in SimpleFastaParser(io.StringIO(re.sub(r"\n[ \t]++>", "\n>", text[start:].lstrip()))):
        found = text.find(">" + title, position)
        position, line = found + 1, line + text.count("\n", position, found)
        title = title.strip()
        first_word = "".join(title.split()[:1])
        has_remark = species.find(title) is None and species.find(first_word) is not None
        block.names.append(first_word if has_remark else title)
        block.places.append(f"{path}:{line}")
        block.sequences.append(sequence.replace("\xa0", "").encode().translate(None, SKIPPED))
    usual = max(Counter(map(len, block.sequences)).items(), key=lambda item: item[1], default=(0, 0))[0]
    if not usual:
        raise InputError(f"{block.place}: there are no sequences here; give an alignment")
    for name, place, sequence in zip(block.names, block.places, block.sequences, strict=True):
        if len(sequence) != usual:
            sites = counted(len(sequence), "site")
            raise InputError(f"{place}: {excerpt(name)} has {sites} but others have {usual:,}; align the sequences")
    return block


def _nexus(text: str, path: Path, species: Species, findings: Findings) -> Block:
    """Biopython reads the commands. The rows go to the PHYLIP reader, as Biopython takes quadratic time over them."""
    from Bio.Nexus.Nexus import Nexus

    text = without_comments(text, path)
    if not (matrix := _NEXUS_MATRIX.search(text)):
        raise InputError(f"{path}: this NEXUS file has no matrix; give one with a data block")
    commands = "\n".join(_NEXUS_COMMAND.findall(text, 0, matrix.end())[:10])
    try:
        nexus = Nexus(io.StringIO(f"#NEXUS\nbegin data;\n{commands}\nend;"))
        header = f"{int(nexus.ntax):d} {int(nexus.nchar):d}{' I' * bool(nexus.interleave)}"
        unknown = f"{nexus.missing or '?'}{nexus.gap or '-'}".encode()
    except Exception as error:  # it raises many kinds on a damaged file
        problem = f"cannot read the NEXUS data block ({excerpt(str(error), 100)})"
        raise InputError(f"{path}: {problem}; check ntax, nchar and datatype") from None

    def ambiguity(found: re.Match[str]) -> str:
        states = "".join(sorted(set(found[1].upper()) - set(", "))) if found[1] else ""
        return nexus.rev_ambiguous_values.get(states, "?") if states else found[0]

    rows, end, commands = text[matrix.end() :].partition(";")
    if _NEXUS_MATRIX.search(end + commands):
        findings.warn(f"{path}: only its first matrix is read; give each other one a file of its own.")
    if EXCLUSION.search(end + commands):
        findings.warn(f"{path}: the sites that it excludes are kept, unless a partition file leaves them out.")
    rows = _POLYMORPHISM.sub(ambiguity, rows) if "(" in rows or "{" in rows else rows
    reader = PhylipReader(f"{header}\n{rows}", path, species, findings, line_at(text, matrix.end()) - 1)
    if not (block := next(reader.blocks(), None)):
        raise InputError(f"{path}: ntax and nchar must count the rows and sites; correct them")
    block.sequences = [row.translate(bytes.maketrans(unknown, b"?" * len(unknown))) for row in block.sequences]
    block.has_sets = SETS.search(commands) is not None
    return block


def looks_like_dna(block: Block) -> bool:
    letters = b"".join(sequence[:5000] for sequence in block.sequences[:50]).upper().translate(None, b"-?*.XN")
    return len(letters.translate(None, b"ACGTU")) <= 0.2 * len(letters)


@cache
def _code_table(symbols: str) -> bytes:
    codes = {symbol: code for code, symbol in enumerate(symbols)}
    codes |= dict.fromkeys("-XN" if symbols == DNA.symbols else "-X*UO", codes["?"]) | {".": _SAME_AS_FIRST}
    codes |= {"U": codes["T"]} if symbols == DNA.symbols else {}
    return bytes(codes.get(chr(byte).upper() if byte < 128 else "", _INVALID) for byte in range(256))


def encode(block: Block, alphabet: Alphabet) -> NDArray[np.uint8]:
    """Row x site, in the alphabet's codes."""
    table = _code_table(alphabet.symbols)
    matrix = np.empty((len(block.sequences), len(block.sequences[0])), dtype=np.uint8)
    for row, sequence in enumerate(block.sequences):
        matrix[row] = np.frombuffer(coded := sequence.translate(table), dtype=np.uint8)
        if row and _SAME_AS_FIRST in coded:
            np.copyto(matrix[row], matrix[0], where=matrix[row] == _SAME_AS_FIRST)
        if _INVALID in coded or (not row and _SAME_AS_FIRST in coded):
            site = int(np.argmax(matrix[row] >= _SAME_AS_FIRST))
            symbol = excerpt(sequence[site : site + 4].decode(errors="replace")[0])
            cure = "write ? for an unknown state" + ", or for proteins set seqtype = 2" * (alphabet is DNA)
            raise InputError(
                f"{block.places[row]}: `{symbol}` at site {site + 1:,} of {excerpt(block.names[row])} "
                f"is not {'a nucleotide' if alphabet is DNA else 'an amino acid'}; {cure}"
            )
    return matrix


def site_patterns(
    codes: NDArray[np.uint8], alphabet: Alphabet, weights: Floats | None = None, *, clean: bool = False
) -> Alignment:
    """With `clean`, columns that hold a gap or an ambiguity are dropped."""
    if weights is None:
        bits = (len(alphabet.symbols) - 1).bit_length()
        codes, weights = _packed_patterns(codes, bits) if bits * len(codes) <= 64 else _hashed_patterns(codes)
    kept = (weights > 0) & (codes.max(axis=0) < alphabet.n_states if clean else True)
    return Alignment(alphabet, np.ascontiguousarray(codes if kept.all() else codes[:, kept]), weights[kept])


def _chunks(codes: NDArray[np.uint8]) -> Sequence[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, codes.shape[1], _CHUNK)]


def _packed_patterns(codes: NDArray[np.uint8], bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """With few species a column fits in one integer, and those sort quickly."""
    key_type = np.uint32 if bits * len(codes) <= 32 else np.uint64
    keys: NDArray[np.unsignedinteger] = np.zeros(codes.shape[1], dtype=key_type)
    for chunk in _chunks(codes):
        for row in codes[::-1, chunk]:
            keys[chunk] <<= bits
            keys[chunk] |= row
    distinct, counts = np.unique(keys, return_counts=True)
    patterns = [(distinct >> bits * row & 2**bits - 1).astype(np.uint8) for row in range(len(codes))]
    return np.array(patterns), counts.astype(float)


def _hashed_patterns(codes: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Floats]:
    counts: Counter[bytes] = Counter()
    for chunk in _chunks(codes):
        counts.update(np.ascontiguousarray(codes[:, chunk].T).view(f"V{len(codes)}").ravel().tolist())
    patterns = np.frombuffer(bytearray().join(counts), dtype=np.uint8).reshape(len(counts), -1)
    return patterns.T, np.array(list(counts.values()), dtype=float)
