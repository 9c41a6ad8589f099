"""A control file's loci, from its alignments, partitions and in.BV."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.errors import InputError
from softclock.io.alignments import encode, looks_like_dna, read_blocks, site_patterns
from softclock.io.bv import RECOMPUTE, read_bv
from softclock.io.control import Control
from softclock.io.files import InputFiles
from softclock.io.findings import Findings, Species, counted, listing
from softclock.io.limits import MAX_LOCI, MAX_TABLE_BYTES, require_memory
from softclock.io.partitions import read_partitions
from softclock.io.phylip import Block
from softclock.io.text import excerpt
from softclock.model.loci import PROTEIN, Alignment, Alphabet, Locus, LocusTree
from softclock.model.tree import Tree

DUMMY_SITES = 20


@dataclass(frozen=True)
class _Rows:
    """A block whose rows are in the order of the tree."""

    place: str
    tips: Ints
    codes: NDArray[np.uint8]
    weights: Floats | None = None


class LociReader:
    def __init__(self, control: Control, files: InputFiles, tree: Tree) -> None:
        self._control, self._files, self._findings = control, files, control.findings
        self._tree, self._species = tree, Species(tree.names)
        self._locus_trees: dict[bytes, LocusTree] = {}
        self._ndata = control.integer("ndata", 0, 0, MAX_LOCI)

    def _tree_of(self, tips: Ints) -> LocusTree:
        if (key := tips.tobytes()) not in self._locus_trees:
            self._locus_trees[key] = LocusTree.of(self._tree, tips)
        return self._locus_trees[key]

    def without_data(self) -> list[Locus]:
        return [Locus(self._tree_of(np.arange(self._tree.n_tips)))] * (self._ndata or 1)

    def check_names(self, paths: list[Path]) -> None:
        for block in (block for path in paths for block in read_blocks(path, self._species, self._findings)):
            with self._findings.gathering():
                self._tips(block)

    def from_alignments(self, paths: list[Path], alphabet: Alphabet | None, *, used: bool) -> list[Locus]:
        """Only the names count without an alphabet, and in a dummy: a short alignment that is not `used`."""
        control, before = self._control, len(self._findings.problems)
        blocks = (block for path in paths for block in read_blocks(path, self._species, self._findings))
        if "partitions" in control:
            if (
                not alphabet
                or len(first := list(islice(blocks, 2))) > 1
                or first[0].weights is not None
                or first[0].characters
            ):
                raise InputError(f"{control.place('partitions')}: partitions divide one plain alignment; give only one")
            return self._partitioned(first[0], alphabet)

        # MCMCtree reads one block where ndata is absent.
        wanted = self._ndata or (1 if len(paths) == 1 else MAX_LOCI)
        loci, n_read = [], 0
        for block in islice(blocks, wanted):
            n_read += 1
            with self._findings.gathering():
                loci.append(self._locus(block, alphabet, used=used))
        sound = len(loci) == n_read and len(self._findings.problems) == before
        self._compare_count(paths[0] if len(paths) == 1 else "seqfile", n_read + _count(blocks), n_read, "block")
        if not sound or self._ndata > n_read:
            raise InputError()
        return loci

    def _compare_count(self, source: object, found: int, taken: int, noun: str) -> None:
        if self._ndata > found:
            self._control.refuse("ndata", f"ndata = {self._ndata} but {source} has {counted(found, noun)}; correct one")
        elif found > taken:
            setting = f"ndata = {self._ndata}" if self._ndata else "ndata is not set, which means 1"
            self._control.note("ndata", f"{source} has {counted(found, noun)} but {setting}; the rest are not used.")

    def _tips(self, block: Block) -> Ints:
        tips = np.array(self._species.tips(block.names, block.places), dtype=np.int64)
        seen: set[int] = set()
        for tip, name, place in zip(tips.tolist(), block.names, block.places, strict=True):
            if tip in seen:
                raise InputError(f"{place}: {excerpt(name)} is in this locus twice; keep one of its rows")
            seen.add(tip)
        if len(tips) < 2:
            raise InputError(f"{block.place}: a locus needs two or more species; add some, or remove it")
        return tips

    def _rows(self, block: Block, tips: Ints, alphabet: Alphabet) -> _Rows:
        if alphabet is PROTEIN and len(block.sequences[0]) > DUMMY_SITES and looks_like_dna(block):
            self._findings.note(f"{block.place}: seqtype = 2 reads this as protein, but it looks like DNA.")
        codes = encode(block, alphabet)
        return _Rows(
            block.place, np.sort(tips), codes if (np.diff(tips) > 0).all() else codes[np.argsort(tips)], block.weights
        )

    def _locus(self, block: Block, alphabet: Alphabet | None, *, used: bool) -> Locus:
        tips = self._tips(block)
        tree = self._tree_of(np.sort(tips))
        if block.characters:
            return Locus(tree, replace(block.characters, values=block.characters.values[np.argsort(tips)]))
        n_sites = len(block.sequences[0]) if block.weights is None else block.weights.sum()
        if not alphabet or (n_sites <= DUMMY_SITES and not used):
            return Locus(tree)
        return self._compressed(self._rows(block, tips, alphabet), alphabet, used=used)

    def _compressed(self, rows: _Rows, alphabet: Alphabet, *, used: bool = True) -> Locus:
        clean = self._control.switch("cleandata")
        alignment = site_patterns(rows.codes, alphabet, rows.weights, clean=clean)
        if not alignment.n_sites and used:
            raise InputError(
                f"{rows.place}: no site is left in this locus; {'set cleandata = 0' if clean else 'remove it'}"
            )
        return Locus(self._tree_of(rows.tips), alignment if alignment.n_sites else None)

    def _partitioned(self, block: Block, alphabet: Alphabet) -> list[Locus]:
        """A species that has no data in a partition is left out of that locus."""
        path = self._files.find(self._control.text("partitions"), self._control.place("partitions"))
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path}: a partition file may have {MAX_TABLE_BYTES:,} bytes; copy out its character sets"
            )
        partitions = []
        with self._findings.gathering():
            partitions = read_partitions(path, len(block.sequences[0]), self._findings)
        whole, loci = self._rows(block, self._tips(block), alphabet), []
        if not partitions:
            raise InputError()
        self._compare_count(path, len(partitions), self._ndata or len(partitions), "partition")
        for partition in partitions[: self._ndata or None]:
            codes = whole.codes.take(partition.sites, axis=1)
            present = codes.min(axis=1) < len(alphabet.symbols) - 1
            if present.sum() < 2:
                raise InputError(f"{partition.place}: fewer than two species have data in {partition.name}; remove it")
            loci.append(self._compressed(_Rows(partition.place, whole.tips[present], codes[present]), alphabet))
        return loci

    def with_fits(self, path: Path, loci: list[Locus] | None) -> list[Locus]:
        """Without `loci` from alignments, in.BV itself says which species each locus has."""
        wanted = len(loci) if loci else self._ndata or None
        fitted, n_blocks = read_bv(path, self._species, self._tree_of, self._findings, wanted)
        if loci and len(fitted) < len(loci):
            raise InputError(f"{path}: it has {counted(n_blocks, 'block')} for {len(loci)} loci. {RECOMPUTE}")
        self._compare_count(path, n_blocks, len(fitted), "block")
        findings = Findings()
        for number, (locus, fit) in enumerate(zip(loci or (), fitted, strict=False), 1):
            if differing := sorted(set(locus.tree.tree.names) ^ set(fit.tree.tree.names)):
                problem = f"block {number} and locus {number} of the alignment differ in {listing(differing)}."
                if locus.data:
                    findings.refuse(path, f"{problem} Put the blocks in the alignment's order, or recompute them.")
                else:
                    self._findings.note(f"{path}: {problem} The alignment is a dummy, so the block's species count.")
        findings.raise_problems()
        return [replace(fit, data=locus.data) for locus, fit in zip(loci, fitted, strict=True)] if loci else fitted

    def require_room_for_fits(self, loci: list[Locus]) -> None:
        size = sum(8 * locus.tree.n_branches**2 for locus in loci)
        require_memory(size, f"{self._control.path}: holding the Hessians", "use fewer species or loci")

    def note_missing_species(self, loci: list[Locus]) -> None:
        has_data = np.zeros(self._tree.n_tips, dtype=bool)
        for locus in loci:
            has_data[species_with_data(locus)] = True
        if names := [self._tree.names[tip] for tip in np.flatnonzero(~has_data)]:
            subject = "has no data; the age of its" if len(names) == 1 else "have no data; the age of each one's"
            self._findings.note(f"{listing(names)} {subject} divergence comes from the prior alone.")


def species_with_data(locus: Locus) -> Ints:
    """The tips of the species tree that have more than gaps in the locus."""
    if not isinstance(locus.data, Alignment):
        return locus.tree.tips
    return locus.tree.tips[locus.data.patterns.min(axis=1) < len(locus.data.alphabet.symbols) - 1]


def _count(blocks: Iterator[Block]) -> int:
    """Blocks that are not used need not be sound."""
    count = 0
    try:
        for _ in blocks:
            count += 1
    except InputError:
        count += 1
    return count
