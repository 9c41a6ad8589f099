"""A control file's loci, from its alignments, partitions and in.BV."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.config.constant_sites import lacks_constant_sites
from softclock.config.files import InputFiles
from softclock.errors import InputError
from softclock.formats.alignments import encode, looks_like_dna, read_blocks, site_patterns
from softclock.formats.bv import RECOMPUTE, read_bv
from softclock.formats.control import Control
from softclock.formats.findings import Findings, Species, counted, listing
from softclock.formats.partitions import read_partitions
from softclock.formats.phylip import Block
from softclock.formats.size_limits import MAX_LOCI, require_memory
from softclock.formats.text import excerpt, read_text
from softclock.model.loci import PROTEIN, Alignment, Alphabet, Locus, LocusTree, padded
from softclock.model.tree import Tree

DUMMY_SITES = 20
OWN_HEADING = "* A control file for softclock."  # how the files that we write begin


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
        # A partition's rows of gaps. As `gap_rows` they would change the fingerprint of its checkpoints.
        self._partition_gaps: dict[Locus, Ints] = {}
        self._several_files = False
        self._is_all = control.text("ndata").lower() == "all"
        self._ndata = 0 if self._is_all else control.integer("ndata", 0, 0, MAX_LOCI, "the number of loci, or all")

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
        self._several_files = len(paths) > 1 or "*" in self._control.text("seqfile").partition(" ")[0]
        partitioned = "partitions" in self._control
        loci = self._partitioned(paths, alphabet) if partitioned else self._from_blocks(paths, alphabet, used=used)
        self._warn_of_snps(loci)
        return loci

    def _from_blocks(self, paths: list[Path], alphabet: Alphabet | None, *, used: bool) -> list[Locus]:
        before = len(self._findings.problems)
        blocks = ((path, block) for path in paths for block in read_blocks(path, self._species, self._findings))
        loci, n_read = [], 0
        # MCMCtree reads one block where ndata is absent.
        for path, block in islice(blocks, MAX_LOCI if self._takes_all() else self._ndata or 1):
            n_read += 1
            if block.has_sets and len(paths) == 1:
                self._findings.warn(
                    f"{path} is read as one locus, though it has character sets. "
                    f"To make them the loci, add: partitions = {self._control.text('seqfile')}"
                )
            with self._findings.gathering():
                loci.append(self._locus(block, alphabet, used=used))
        sound = len(loci) == n_read and len(self._findings.problems) == before
        self._compare_count(paths[0] if len(paths) == 1 else "seqfile", n_read + _count(blocks), n_read, "block")
        if not sound or self._ndata > n_read:
            raise InputError()
        return loci

    def _takes_all(self) -> bool:
        """Only MCMCtree's files, and `--set`, use ndata to pick the first loci. In ours a small one is out of date."""
        control = self._control
        if self._is_all or "partitions" in control or self._several_files:
            return True
        is_ours = control.path.is_file() and read_text(control.path, "replace").startswith(OWN_HEADING)
        return is_ours and not self._is_overridden()

    def _is_overridden(self) -> bool:
        return "ndata" in self._control and not self._control.place("ndata").startswith(f"{self._control.path}:")

    def _compare_count(self, source: object, found: int, taken: int, noun: str) -> None:
        control, ndata, has = self._control, self._ndata, f"{source} has {counted(found, noun)}"
        is_stale = taken == found != (ndata or found)
        if (ndata > found and noun == "block") or (is_stale and self._is_overridden()):
            control.refuse("ndata", f"ndata = {ndata} but {has}; correct one, or write ndata = all")
        elif is_stale:
            control.warn("ndata", f"{has}, and all are used; change ndata = {ndata} to all.")
        elif found > taken:
            setting = f"ndata = {ndata}" if ndata else "ndata is not set, which means 1"
            control.warn("ndata", f"{has} but {setting}; the rest are not used. To use them, set ndata = all.")

    def _warn_of_snps(self, loci: list[Locus]) -> None:
        lacking = [
            number
            for number, locus in enumerate(loci, 1)
            if isinstance(locus.data, Alignment) and lacks_constant_sites(locus.data, locus.tree.tree)
        ]
        if lacking:
            which = f"{'locus' if len(lacking) == 1 else 'loci'} {listing(lacking)}" if loci[1:] else "the alignment"
            self._findings.warn(
                f"{self._control.place('seqfile')}: constant sites seem to have been removed from {which}, as from "
                "SNPs. The likelihood assumes that they are there, and without them branch lengths, rates and dates "
                "are biased; give the alignment with its constant sites."
            )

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
            self._findings.warn(f"{block.place}: seqtype = 2 reads this as protein, but it looks like DNA.")
        codes = encode(block, alphabet)
        in_order = (np.diff(tips) > 0).all()
        return _Rows(block.place, np.sort(tips), codes if in_order else codes[np.argsort(tips)], block.weights)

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
        """A species whose row has only gaps and unknowns is absent from the locus, if two others remain."""
        clean = self._control.switch("cleandata")
        alignment = site_patterns(rows.codes, alphabet, rows.weights)
        present = _has_data(alignment.patterns, alphabet)
        present |= present.sum() < 2
        if clean or not present.all():
            alignment = site_patterns(alignment.patterns[present], alphabet, alignment.weights, clean=clean)
        if not alignment.n_sites and used:
            cure = "set cleandata = 0" if clean else "remove it"
            raise InputError(f"{rows.place}: no site is left in this locus; {cure}")
        gap_rows = tuple(rows.tips[~present].tolist())
        return Locus(self._tree_of(rows.tips[present]), alignment if alignment.n_sites else None, gap_rows=gap_rows)

    def _partitioned(self, paths: list[Path], alphabet: Alphabet | None) -> list[Locus]:
        place, blocks = self._control.place("partitions"), {}
        for path in paths:
            block, *others = islice(read_blocks(path, self._species, self._findings), 2)
            if not alphabet or others or block.weights is not None or block.characters:
                raise InputError(f"{place}: partitions divide one plain alignment; give only one in each file")
            blocks[path] = block
        assert alphabet
        path, partitions = self._files.named_by(self._control, "partitions"), []
        with self._findings.gathering():
            sizes = {file: len(block.sequences[0]) for file, block in blocks.items()}
            partitions = read_partitions(path, sizes, self._findings)
        whole = _end_to_end([self._rows(block, self._tips(block), alphabet) for block in blocks.values()], alphabet)
        if not partitions:
            raise InputError()
        self._compare_count(path, len(partitions), len(partitions), "partition")
        loci = []
        for partition in partitions:
            codes = whole.codes.take(partition.sites, axis=1)
            present = _has_data(codes, alphabet)
            if present.sum() < 2:
                raise InputError(f"{partition.place}: fewer than two species have data in {partition.name}; remove it")
            loci.append(self._compressed(_Rows(partition.place, whole.tips[present], codes[present]), alphabet))
            self._partition_gaps[loci[-1]] = whole.tips[~present]
        return loci

    def with_fits(self, path: Path, loci: list[Locus] | None) -> list[Locus]:
        """Without `loci` from alignments, in.BV itself says which species each locus has."""
        wanted = len(loci) if loci else None if self._takes_all() else self._ndata or None
        fitted, n_blocks = read_bv(path, self._species, self._tree_of, self._findings, wanted)
        if loci and (len(fitted) < len(loci) or (n_blocks > len(loci) and self._takes_all())):
            have = counted(len(loci), "locus", "loci")
            raise InputError(f"{path}: it has {counted(n_blocks, 'block')} for {have}. {RECOMPUTE}")
        if not loci or n_blocks > len(loci):
            self._compare_count(path, n_blocks, len(fitted), "block")
        if not loci:
            return fitted
        loci = [self._with_gap_rows(locus, fit.tree) for locus, fit in zip(loci, fitted, strict=True)]
        findings = Findings()
        for number, (locus, fit) in enumerate(zip(loci, fitted, strict=True), 1):
            if differing := sorted(set(locus.tree.tree.names) ^ set(fit.tree.tree.names)):
                problem = f"block {number} and locus {number} of the alignment differ in {listing(differing)}."
                if locus.data:
                    findings.refuse(path, f"{problem} Put the blocks in the alignment's order, or recompute them.")
                else:
                    self._findings.warn(f"{path}: {problem} The alignment is a dummy, so the block's species count.")
        findings.raise_problems()
        return [replace(fit, data=locus.data) for locus, fit in zip(loci, fitted, strict=True)]

    def _with_gap_rows(self, locus: Locus, fitted: LocusTree) -> Locus:
        """baseml keeps rows of gaps, so its in.BV has branches for their species."""
        if not (restored := np.intersect1d(self._partition_gaps.get(locus, locus.gap_rows), fitted.tips)).size:
            return locus
        tips, data = np.union1d(locus.tree.tips, restored), locus.data
        if isinstance(data, Alignment):
            data = data.with_gap_rows(locus.tree.tips, tips)
        return Locus(self._tree_of(tips), data)

    def require_fittable(self, loci: list[Locus]) -> None:
        if bare := [number for number, locus in enumerate(loci, 1) if len(species_with_data(locus)) < 2]:
            raise InputError(
                f"{self._control.place('seqfile')}: fewer than two species have data in locus {listing(bare)}, "
                "so it has no branch to fit; remove it"
            )
        size = sum(8 * locus.tree.n_branches**2 for locus in loci)
        require_memory(size, f"{self._control.path}: holding the Hessians", "use fewer species or loci")

    def note_missing_species(self, loci: list[Locus]) -> None:
        has_data = np.zeros(self._tree.n_tips, dtype=bool)
        for locus in loci:
            has_data[species_with_data(locus)] = True
        if names := [self._tree.names[tip] for tip in np.flatnonzero(~has_data)]:
            subject = "has no data; the age of its" if len(names) == 1 else "have no data; the age of each one's"
            self._findings.warn(f"{listing(names)} {subject} divergence comes from the prior alone.")


def species_with_data(locus: Locus) -> Ints:
    """The tips of the species tree that have more than gaps in the locus."""
    if not isinstance(locus.data, Alignment):
        return locus.tree.tips
    return locus.tree.tips[_has_data(locus.data.patterns, locus.data.alphabet)]


def _has_data(codes: NDArray[np.uint8], alphabet: Alphabet) -> NDArray[np.bool_]:
    unknown = len(alphabet.symbols) - 1
    return np.asarray(codes.min(axis=1, initial=unknown) < unknown)


def _end_to_end(parts: list[_Rows], alphabet: Alphabet) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    tips = np.unique(np.concatenate([part.tips for part in parts]))
    return _Rows(parts[0].place, tips, np.hstack([padded(part.codes, part.tips, tips, alphabet) for part in parts]))


def _count(blocks: Iterator[object]) -> int:
    """Blocks that are not used need not be sound."""
    count = 0
    try:
        for _ in blocks:
            count += 1
    except InputError:
        count += 1
    return count
