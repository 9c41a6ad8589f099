"""CPU time of reading large inputs, beside a peer that reads the same file in the same run.

usage: python benchmarks/reading.py [TIPS_OF_THE_HESSIAN]
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from Bio import AlignIO, Phylo
from measure import cpu_seconds, print_row

from softclock.config.load import load
from softclock.formats.bv import bv_lines
from softclock.formats.newick import parse_newick
from softclock.model.loci import BranchFit, Locus, LocusTree

ALIGNMENTS = [(6, 8_700_000), (40, 1_000_000)]
GENERATOR = np.random.default_rng(1)


def balanced(n_tips):
    clades = [f"t{tip}:0.1" for tip in range(n_tips)]
    while len(clades) > 1:
        clades = [
            f"({','.join(clades[i : i + 2])}):0.1" if i + 1 < len(clades) else clades[i]
            for i in range(0, len(clades), 2)
        ]
    return clades[0] + ";"


def race(job, ours, peer_name, peer):
    ours, theirs = cpu_seconds(ours), cpu_seconds(peer)
    print_row(job, f"{ours:.2f}", peer_name, f"{theirs:.2f}", f"{theirs / ours:.1f}")


def control(folder, n_tips, lines):
    (folder / "a.tree").write_text(balanced(n_tips))
    (folder / "a.ctl").write_text("treefile = a.tree\nRootAge = B(1, 2)\n" + lines)
    return folder / "a.ctl"


def alignments(folder, n_tips, n_sites):
    ancestor = GENERATOR.integers(4, size=n_sites, dtype=np.uint8)
    changes = (GENERATOR.integers(60, size=n_sites, dtype=np.uint8) for _ in range(n_tips))
    letters = np.frombuffer(b"ACGT", dtype=np.uint8)
    rows = {f"t{tip}": letters[np.where(new < 4, new, ancestor)].tobytes().decode() for tip, new in enumerate(changes)}
    matrix = "".join(f"{name}  {row}\n" for name, row in rows.items())
    texts = {
        "phylip-relaxed": f"{n_tips} {n_sites}\n{matrix}",
        "fasta": "".join(f">{name}\n{row}\n" for name, row in rows.items()),
        "nexus": f"#NEXUS\nbegin data;\ndimensions ntax={n_tips} nchar={n_sites};\n"
        f"format datatype=dna;\nmatrix\n{matrix};\nend;\n",
    }
    path, sequences = control(folder, n_tips, "seqfile = a.txt\nusedata = 1\n"), folder / "a.txt"
    for form, text in texts.items():
        sequences.write_text(text)
        job = f"{n_tips} x {n_sites:,} sites, {form}"
        race(job, lambda: load(path), "Biopython, without patterns", lambda form=form: AlignIO.read(sequences, form))


def hessian(folder, n_tips):
    path, bv = control(folder, n_tips, "usedata = 2\n"), folder / "in.BV"
    tree = LocusTree.of(parse_newick(balanced(n_tips)).tree)
    row = GENERATOR.normal(size=tree.n_branches).round(3) * 1000
    fit = BranchFit(np.full(tree.n_branches, 0.1), row, np.broadcast_to(row, (len(row), len(row))))
    with bv.open("w") as file:
        file.writelines(bv_lines([Locus(tree, fit=fit)]))
    race(f"in.BV of {n_tips:,} tips", lambda: load(path), "numpy.loadtxt", lambda: np.loadtxt(bv, skiprows=12))


if __name__ == "__main__":
    print_row("Input", "softclock, s", "Peer", "Peer, s", "Ratio")
    print_row(*["---"] * 5)
    newick = balanced(100_000)
    race(
        "Newick of 100,000 tips",
        lambda: parse_newick(newick),
        "Biopython",
        lambda: Phylo.read(io.StringIO(newick), "newick"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        hessian(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
        for size in ALIGNMENTS:
            alignments(Path(scratch), *size)
