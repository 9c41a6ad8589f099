"""CPU time of `softclock hessian`, the whole process, beside baseml or codeml on the same loci in the same run.

usage: python benchmarks/hessian.py [CTL [KEY=VALUE ...]] [--loci N ...]

Without CTL it simulates 100 species. PAML fits one branch at a time (method = 1), its faster way on large trees.
With --loci it fits only those, and its time is scaled up by species times patterns.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import SOFTCLOCK, measure

import softclock
from softclock.formats.bv import bv_lines
from softclock.formats.phylip_writer import write_sequences
from softclock.model.substitution import NUCLEOTIDE_MODELS, PROTEIN_MODELS


def paml(locus, substitution, folder):
    """Its CPU seconds and log likelihood."""
    alignment, gamma = locus.data, substitution.n_classes > 1
    with (folder / "data").open("wb") as file:
        write_sequences(file, locus.tree.tree.names, alignment.patterns, alignment.alphabet, alignment.weights)
    n_tips, newick = next(bv_lines([locus])).split(maxsplit=1)
    (folder / "tree").write_text(f"{n_tips} 1\n{re.sub(r': [^,)]+', '', newick)}")
    keys = {"seqfile": "data", "treefile": "tree", "outfile": "out", "getSE": 2, "method": 1, "Small_Diff": 1e-7}
    keys |= {"fix_kappa": 0, "fix_alpha": int(not gamma), "alpha": 0.5 * gamma, "ncatG": substitution.n_classes}
    protein = substitution.name in PROTEIN_MODELS
    keys["model"] = (PROTEIN_MODELS if protein else NUCLEOTIDE_MODELS).index(substitution.name)
    keys |= {"seqtype": 2} if protein else {}
    if substitution.exchangeabilities is not None:
        numbers = np.append(substitution.exchangeabilities[np.tril_indices(20, -1)], substitution.frequencies)
        np.savetxt(folder / "matrix", numbers)
        keys["aaRatefile"] = "matrix"
    (folder / "ctl").write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    seconds = measure(["codeml" if protein else "baseml", "ctl"], folder).cpu
    return seconds, float(re.search(r"lnL\(.*\): *(\S+)", (folder / "out").read_text())[1])


def main():
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser()
    parser.add_argument("control", nargs="?")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--loci", type=int, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        control = arguments.control or softclock.simulate(tips=100, sites=2000, seed=1, out=folder / "truth").control
        result = softclock.hessian(control, **dict(setting.split("=") for setting in arguments.settings))  # compiles
        options = [f"--set={setting}" for setting in arguments.settings]
        ours = measure(
            [*SOFTCLOCK, "hessian", control, *options, "--threads=1", "--quiet", "--out", folder / "ours"]
        ).cpu
        loci = result.model.loci
        chosen, theirs = [number - 1 for number in arguments.loci or range(1, len(loci) + 1)], 0.0
        for index in chosen:
            seconds, height = paml(loci[index], result.model.substitution, folder)
            print(f"locus {index + 1}: PAML {seconds:.1f} s, lnL {height:.3f}; ours {result.estimates[index][2]:.3f}")
            theirs += seconds
    sizes = np.array([locus.data.patterns.size for locus in loci])
    theirs *= sizes.sum() / sizes[chosen].sum()
    print(f"all loci: softclock {ours:.1f} s, PAML {theirs:.0f} s, ratio {theirs / ours:.0f}")


if __name__ == "__main__":
    main()
