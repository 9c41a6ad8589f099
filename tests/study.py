"""A small analysis on disk, which each test spoils or respells in one way."""

from pathlib import Path

import numpy as np
import pytest

from softclock.config.load import load
from softclock.errors import InputError
from softclock.model.loci import Alignment
from softclock.runs.identity import describe_model

SEQUENCES = {
    "Homo": "ACGTACGTAAGGCCTTACGTAGCTAGCATC",
    "Pan": "ACGTACGTAAGGCCTTACGTAGCTAGCATT",
    "Gorilla": "ACGTACGTGAGGCCTTACGTAGCTAGCACT",
    "Pongo": "ACGTATGTGAGGCTTTAC--AGCTAGNACT",
    "Hylobates": "ACGCATGTGAGGCTTTRCGTAACTAGCACT",
}
TREE = "5 1\n(((Homo,Pan)'B(.06,.08)',Gorilla),(Pongo,Hylobates));\n"
CONTROL = {
    "seed": "1",
    "seqfile": "apes.phy",
    "treefile": "apes.tree",
    "ndata": "1",
    "usedata": "1",
    "clock": "2",
    "RootAge": "'<.3'",
    "model": "0",
    "alpha": "0",
    "BDparas": "1 1 0 c",
    "rgene_gamma": "2 4",
    "sigma2_gamma": "1 10",
    "nsample": "1000",
}
# The branches in MCMCtree's order: (Homo, Pan), Homo, Pan, Gorilla, the root's two, Pongo, Hylobates.
BV_TREE = "((Homo: 0.02, Pan: 0.03): 0.01, Gorilla: 0.04, (Pongo: 0.06, Hylobates: 0.07): 0.05);"
LENGTHS = np.arange(1, 8) / 100


class Study:
    sequences, tree, bv_tree, lengths = SEQUENCES, TREE, BV_TREE, LENGTHS
    gradient = -10 * LENGTHS
    hessian = -np.outer(LENGTHS, LENGTHS) * 1e4 - 100 * np.eye(7)

    def __init__(self):
        self.write("apes.phy", self.phylip())
        self.write("apes.tree", TREE)

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def phylip(self, sequences=SEQUENCES, gap="  "):
        rows = "".join(f"{name}{gap}{sequence}\n" for name, sequence in sequences.items())
        return f"{len(sequences)} {len(next(iter(sequences.values())))}\n{rows}"

    def bv(self, tree=BV_TREE, order=range(7)):
        order = list(order)
        rows = [LENGTHS[order], self.gradient[order], *self.hessian[np.ix_(order, order)]]
        lines = [" ".join(f"{value:g}" for value in row) for row in rows]
        return "\n".join([" 5", "", tree, "", *lines[:2], "", "Hessian", "", *lines[2:], ""])

    def control(self, extra="", **keys):
        return "".join(f"{key} = {value}\n" for key, value in (CONTROL | keys).items() if value is not None) + extra

    def load(self, extra="", tree=None, sequences=None, **keys):
        for name, text in (("apes.tree", tree), ("apes.phy", sequences)):
            if text is not None:
                self.write(name, text)
        return load(self.write("run.ctl", self.control(extra, **keys)))

    def refusal(self, *arguments, **keys):
        with pytest.raises(InputError) as caught:
            self.load(*arguments, **keys)
        return str(caught.value)

    def notices(self, *arguments, **keys):
        return "\n".join(self.load(*arguments, **keys).notices)

    def labelled(self, label):
        return TREE.replace("'B(.06,.08)'", label)

    @staticmethod
    def meaning(analysis):
        """Everything that decides the draws, in a form that compares."""
        model = analysis.model
        loci = [
            (
                locus.tree.tree.names,
                sorted(zip(map(bytes, locus.data.patterns.T), locus.data.weights, strict=True))
                if isinstance(locus.data, Alignment)
                else None,
                locus.fit and [part.round(9).tolist() for part in vars(locus.fit).values()],
            )
            for locus in model.loci
        ]
        plain = describe_model(model) | {"substitution": None}
        substitution = model.substitution and (model.substitution.name, model.substitution.n_classes)
        return model.tree.names, model.tree.parent.tolist(), loci, plain, substitution, analysis.chain
