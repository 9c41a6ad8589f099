"""Simulate every alignment in this folder again: python data/make.py

The ages, rates and substitution parameters are the true values of dos Reis & Yang (2013); the primates' are the
posterior means of its table 5, with kappa and alpha at the prior means of its table 4.
"""

from pathlib import Path

import numpy as np

from softclock.analyses.evolving import evolve_alignment, evolve_sites
from softclock.formats.newick import parse_newick
from softclock.model.loci import NUCLEOTIDES, LocusTree
from softclock.model.substitution import Substitution

HERE = Path(__file__).parent
LETTERS = np.frombuffer(NUCLEOTIDES.encode(), np.uint8)
JC69, HKY85 = Substitution("JC69"), Substitution("HKY85", n_classes=5)

# Each has the tree, its ages from the root in Newick order, the rate, the model, its parameters and frequencies.
TWO = "two-species.tree", [1], 0.5, JC69, [], None
THREE = "three-species.tree", [1, 0.5], 1, JC69, [], None
NINE = "nine-species.tree", [1, 0.7, 0.2, 0.4, 0.1, 0.8, 0.3, 0.1], 1, JC69, [], None
AGES_12, AGES_3 = [57.0, 30.3, 17.2, 8.89, 7.05], [62.5, 32.8, 17.6, 7.99, 6.03]
CODON_12 = "primates.tree", AGES_12, 0.270e-3, HKY85, [4, 0.1], [0.22, 0.24, 0.29, 0.25]
CODON_3 = "primates.tree", AGES_3, 0.982e-3, HKY85, [2 / 0.3, 0.5], [0.22, 0.30, 0.19, 0.29]


def block(truth: tuple, n_sites: int, rng: np.random.Generator, *, patterns: bool = False) -> str:
    """As site patterns with their counts, millions of sites take a few kilobytes."""
    tree_file, ages, rate, substitution, parameters, frequencies = truth
    tree = parse_newick((HERE / tree_file).read_text()).tree
    locus_tree = LocusTree.of(tree)
    lengths = rate * locus_tree.branch_lengths(tree.durations(np.array([0.0] * tree.n_tips + ages)))
    arguments = locus_tree, substitution, lengths, np.array(parameters), n_sites, rng, frequencies
    if patterns:
        alignment = evolve_alignment(*arguments)
        sites, counts = alignment.patterns, ["", " ".join(f"{weight:.0f}" for weight in alignment.weights)]
    else:
        sites, counts = evolve_sites(*arguments), []
    rows = [f"{name:12}{LETTERS[row].tobytes().decode()}" for name, row in zip(tree.names, sites, strict=True)]
    return "\n".join([f"{tree.n_tips} {sites.shape[1]}{' P' * patterns}", *rows, *counts, ""])


def alignments() -> dict[str, str]:
    rng = np.random.default_rng(2013)
    # One tree has one set of ages, so the two loci of the small example share them.
    codon_3 = (CODON_3[0], AGES_12, *CODON_3[2:])
    return {
        "primates.phy": block(CODON_12, 8000, rng) + "\n" + block(codon_3, 4000, rng),
        "genomes-codon12.phy": block(CODON_12, 8_708_584, rng, patterns=True),
        "genomes-codon3.phy": block(CODON_3, 4_354_292, rng, patterns=True),
        "two-species.phy": block(TWO, 1000, rng),
        "three-species.phy": block(THREE, 1000, rng),
        "nine-species.phy": block(NINE, 1000, rng),
    }


if __name__ == "__main__":
    for name, text in alignments().items():
        (HERE / name).write_text(text, newline="\n")
