"""The data of one locus, and how its tree lies in the species tree."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.model.tree import Tree

NUCLEOTIDES = "TCAG"
AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
_AMBIGUOUS_NUCLEOTIDES = {
    "Y": "TC", "R": "AG", "M": "CA", "K": "TG", "S": "CG", "W": "TA",
    "H": "TCA", "B": "TCG", "V": "CAG", "D": "TAG", "?": NUCLEOTIDES,
}  # fmt: skip
_AMBIGUOUS_AMINO_ACIDS = {"B": "ND", "Z": "QE", "J": "IL", "?": AMINO_ACIDS}


@dataclass(frozen=True, eq=False)
class Alphabet:
    """A symbol's code is its index in `symbols`: the states first, and the unknown last."""

    symbols: str
    compatible: Floats  # symbol x state: 1 where the symbol may stand for the state

    @classmethod
    def of(cls, states: str, ambiguous: dict[str, str]) -> "Alphabet":
        meanings = [*states, *ambiguous.values()]
        compatible = [[state in meaning for state in states] for meaning in meanings]
        return cls(states + "".join(ambiguous), np.array(compatible, dtype=float))

    @property
    def n_states(self) -> int:
        return self.compatible.shape[1]


DNA = Alphabet.of(NUCLEOTIDES, _AMBIGUOUS_NUCLEOTIDES)
PROTEIN = Alphabet.of(AMINO_ACIDS, _AMBIGUOUS_AMINO_ACIDS)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Distinct site patterns, with a row for each tip of the locus tree."""

    alphabet: Alphabet
    patterns: NDArray[np.uint8]  # tip x pattern, codes of the alphabet
    weights: Floats  # sites with each pattern

    @property
    def n_sites(self) -> float:
        return float(self.weights.sum())

    def with_gap_rows(self, tips: Ints, all_tips: Ints) -> "Alignment":
        """Its own rows are of `tips`."""
        return replace(self, patterns=padded(self.patterns, tips, all_tips, self.alphabet))


def padded(codes: NDArray[np.uint8], tips: Ints, all_tips: Ints, alphabet: Alphabet) -> NDArray[np.uint8]:
    """With a row of unknowns for each of `all_tips` that has none."""
    rows = np.full((len(all_tips), codes.shape[1]), len(alphabet.symbols) - 1, dtype=np.uint8)
    rows[np.searchsorted(all_tips, tips)] = codes
    return rows


@dataclass(frozen=True, eq=False)
class Characters:
    """Continuous characters, with a row for each tip of the locus tree."""

    values: Floats
    population_variance: float = 0.0
    log_determinant: float = 0.0


@dataclass(frozen=True, eq=False)
class BranchFit:
    """One block of in.BV, in the order of `LocusTree.branch`."""

    lengths: Floats
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True, eq=False)
class LocusTree:
    """The species tree cut down to a locus's species.

    The likelihood sees its unrooted branches, numbered as MCMCtree numbers them in in.BV. Each is the sum of one or
    more pieces, which are branches of the species tree.
    """

    tree: Tree
    species_node: Ints  # for each node of `tree`; the tips' are ascending
    branch: Ints  # for each node of `tree`: the root's two children share one, and the root has -1
    branch_of_piece: Ints  # for each node of the species tree; -1 where the locus does not see it

    @classmethod
    def of(cls, species: Tree, tips: Ints | None = None) -> "LocusTree":
        tree, species_node = species.restricted(range(species.n_tips) if tips is None else tips.tolist())
        first, second = tree.children[tree.root]
        order = tree.preorder[2:]
        if first < tree.n_tips:
            order = np.roll(order, -1)
        branch = np.full(tree.n_nodes, -1)
        branch[order] = np.arange(len(order))
        branch[first] = branch[second]

        branch_of_piece = np.full(species.n_nodes, -1)
        for node in tree.upward:
            piece, top = species_node[node], species_node[tree.parent[node]]
            while piece != top:
                branch_of_piece[piece] = branch[node]
                piece = species.parent[piece]
        return cls(tree, species_node, branch, branch_of_piece)

    @property
    def tips(self) -> Ints:
        """As nodes of the species tree."""
        return self.species_node[: self.tree.n_tips]

    @property
    def n_branches(self) -> int:
        return 2 * self.tree.n_tips - 3

    def branch_lengths(self, pieces: Floats) -> Floats:
        """Add up the lengths of the species tree's branches."""
        seen = self.branch_of_piece >= 0
        return np.bincount(self.branch_of_piece[seen], pieces[seen], self.n_branches).astype(float)


@dataclass(frozen=True, eq=False)
class Locus:
    """`data` is None for a dummy or absent alignment, and `fit` until an in.BV is read or computed."""

    tree: LocusTree
    data: Alignment | Characters | None = None
    fit: BranchFit | None = None
    gap_rows: tuple[int, ...] = ()  # species that its alignment listed with nothing but gaps, and that `tree` lacks
