"""Against baseml, codeml and MCMCtree, where they are installed, and against published Hessians."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from likelihood.loci import MODELS, model, simulated

import softclock
from softclock.formats import rate_matrix
from softclock.formats.bv import branch_lengths_of, read_bv
from softclock.formats.findings import Findings, Species
from softclock.formats.newick import format_newick, parse_newick
from softclock.formats.phylip_writer import write_sequences
from softclock.likelihood.clock_fit import fit_clock
from softclock.likelihood.exact import log_likelihood
from softclock.likelihood.fit import fit_branches, fit_with_hessian

needs_paml = pytest.mark.skipif(not shutil.which("baseml"), reason="PAML is not installed")


def run_paml(folder, locus, substitution, **keys):
    """The text of its main output. Without a clock the tree is unrooted."""
    tree, protein = locus.tree.tree, locus.data.alphabet.n_states == 20
    with (folder / "data").open("wb") as file:
        sites = np.repeat(locus.data.patterns, locus.data.weights.astype(int), axis=1)
        write_sequences(file, tree.names, sites, locus.data.alphabet)
    if not keys.get("clock"):
        children, (first, second) = list(tree.children), tree.children[tree.root]
        children[tree.root] = [*children[second], first] if first < tree.n_tips else [*children[first], second]
        tree = tree.from_children(children, tree.names, tree.root)[0]
    (folder / "tree").write_text(f"{tree.n_tips} 1\n{format_newick(tree)}\n")
    shutil.copy(Path(rate_matrix.__file__).parent / "matrices" / "LG.dat", folder)
    gamma = substitution.n_classes > 1
    keys = {"model": MODELS.index(substitution.name) % 8, "Small_Diff": 1e-7, "cleandata": 0, "fix_kappa": 0} | keys
    keys |= {"fix_alpha": int(not gamma), "alpha": 0.5 * gamma, "ncatG": substitution.n_classes}
    keys |= {"seqtype": 2, "aaRatefile": "LG.dat"} if protein else {}
    lines = [
        f"{key} = {value}\n" for key, value in {"seqfile": "data", "treefile": "tree", "outfile": "out", **keys}.items()
    ]
    (folder / "ctl").write_text("".join(lines))
    command = ["codeml" if protein else "baseml", "ctl"]
    subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=120)
    return (folder / "out").read_text()


def paml_estimate(text, locus):
    """Its log likelihood, lengths and parameters."""
    found = re.search(r"lnL\(ntime: *(\d+).*?\): *(\S+).*\n.*\n(.*)", text)
    newick = parse_newick(re.findall(r"^\(.*sp.*:.*;", text, re.MULTILINE)[0])
    lengths = branch_lengths_of(newick, Species(locus.tree.tree.names), locus.tree, "PAML")
    return float(found[2]), lengths, np.array(found[3].split()[int(found[1]) :], float)


@needs_paml
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_classes", [1, 4])
def test_likelihood_equals_pamls_at_its_estimates(name, n_classes, tmp_path):
    substitution = model(name, n_classes)
    locus, _, _ = simulated(substitution, 5, 400 if MODELS.index(name) < 8 else 80, 7, scale=0.3)
    theirs, lengths, parameters = paml_estimate(run_paml(tmp_path, locus, substitution), locus)
    assert log_likelihood(locus, substitution, lengths, parameters) == pytest.approx(theirs, abs=1e-4)
    assert fit_branches(locus, substitution).log_likelihood == pytest.approx(theirs, abs=1e-3)


@needs_paml
@pytest.mark.parametrize("name", ["GTR", "empirical"])
def test_hessian_equals_pamls(name, tmp_path):
    substitution = model(name, 4)
    locus, _, _ = simulated(substitution, 5, 300, 8, scale=0.2)
    run_paml(tmp_path, locus, substitution, getSE=2)
    (theirs,), _ = read_bv(tmp_path / "rst2", Species(locus.tree.tree.names), lambda _: locus.tree, Findings())
    _, fit = fit_with_hessian(substitution, locus)
    assert fit.lengths == pytest.approx(theirs.fit.lengths, abs=2e-4)
    assert fit.hessian == pytest.approx(theirs.fit.hessian, rel=0.005, abs=1)


@needs_paml
@pytest.mark.parametrize("seed", range(3))
def test_strict_clock_fit_equals_basemls(seed, tmp_path):
    substitution = model("HKY85", 4)
    locus, _, _ = simulated(substitution, 7, 500, seed)
    theirs, _, _ = paml_estimate(run_paml(tmp_path, locus, substitution, clock=1), locus)
    ours = fit_clock(locus, substitution, fit_branches(locus, substitution), None)
    assert ours.log_likelihood == pytest.approx(theirs, abs=5e-3)


@needs_paml
def test_mcmctree_dates_with_our_hessian(tmp_path):
    truth = softclock.simulate(tips=6, ndata=2, sites=5000, clock=1, seed=1, out=tmp_path)
    softclock.hessian(truth.control, out=tmp_path)
    settings = (
        "usedata = 2 out.BV\noutfile = out\nmcmcfile = mcmc.txt\nprint = 1\nburnin = 500\nsampfreq = 2\nnsample = 2000"
    )
    control = truth.control.read_text().replace("usedata = 1", settings)
    truth.control.write_text(control)
    command = ["mcmctree", truth.control.name]
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
    ages = np.loadtxt(tmp_path / "mcmc.txt", skiprows=1)[:, 1:6]
    ratios = ages[:, 1:] / ages[:, :1]
    assert (np.abs(ratios.mean(axis=0) - truth.ages[1:]) < 4 * ratios.std(axis=0)).all()
    assert ratios.std(axis=0).max() < 0.06


def test_hessian_of_330_primates_agrees_with_the_published_one(shared):
    control = shared / "cases" / "primates330" / "approx.ctl"
    published, (ours,) = softclock.load(control).model.loci[0], softclock.hessian(control).fits
    theirs = published.fit
    long, precision, difference = theirs.lengths > 0.001, -np.diag(theirs.hessian), ours.lengths - theirs.lengths
    assert np.median(np.abs(-np.diag(ours.hessian)[long] / precision[long] - 1)) < 0.03
    # The two muriquis share no site, so only the path from each of them to the other species can be estimated.
    tree = published.tree.tree
    muriquis = [tip for tip, name in enumerate(tree.names) if name.startswith("Brachyteles")]
    difference[published.tree.branch[muriquis]] += difference[published.tree.branch[tree.mrca(muriquis)]]
    long[published.tree.branch[tree.mrca(muriquis)]] = False
    assert (np.abs(difference) * np.sqrt(precision))[long].max() < 0.25
