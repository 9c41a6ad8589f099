"""Which loci and species are used: ndata, rows of gaps, and alignments without constant sites."""

import shutil
import subprocess

import numpy as np
import pytest

from softclock.analyses.hessian import hessian
from softclock.config.constant_sites import lacks_constant_sites
from softclock.config.data import OWN_HEADING
from softclock.config.load import load, load_settings
from softclock.errors import InputError
from softclock.likelihood.surface import surface_of
from softclock.model.loci import DNA, Alignment
from softclock.model.tree import Tree


def test_ndata_all(study):
    assert len(study.load(sequences=study.phylip() * 3, ndata="All").model.loci) == 3
    study.write("in.BV", study.bv() * 2)
    assert len(study.load(usedata=2, seqfile=None, ndata="all").model.loci) == 2
    assert "2 blocks for 1 locus" in study.refusal(usedata=2, sequences=study.phylip(), ndata="all")


def test_small_ndata_in_an_mcmctree_file_is_kept_with_a_warning(study):
    analysis = study.load(sequences=study.phylip() * 3, ndata=2)
    assert len(analysis.model.loci) == 2 and "the rest are not used" in "".join(analysis.warnings)


@pytest.mark.parametrize("source", ["partitions", "files", "blocks"])
def test_stale_ndata_in_our_files_drops_nothing(study, source):
    for name in "abc":
        study.write(f"{name}.phy", study.phylip())
    keys = {
        "partitions": {"partitions": study.write("p.txt", "a = 1-10\nb = 11-20\nc = 21-30")},
        "files": {"seqfile": "a.phy, b.phy, c.phy"},
        "blocks": {"seqfile": study.write("three.phy", study.phylip() * 3)},
    }[source]
    study.write("run.ctl", f"{OWN_HEADING}\n" * (source == "blocks") + study.control(ndata=2, **keys))
    analysis = load("run.ctl")
    assert len(analysis.model.loci) == 3 and "all are used" in "".join(analysis.warnings)
    if source == "blocks":
        assert len(load("run.ctl", ndata=1).model.loci) == 1
    else:
        with pytest.raises(InputError, match="ndata = 1 but"):
            load("run.ctl", ndata=1)


@pytest.mark.parametrize("row", ["-" * 30, "N" * 30, "?-nX-" * 6])
@pytest.mark.parametrize("keys", [{}, {"cleandata": 1}, {"usedata": 2}, {"usedata": 3}])
def test_a_row_of_gaps_is_an_absent_species(study, row, keys):
    fewer = {name: sequence for name, sequence in study.sequences.items() if name != "Pan"}
    found = study.load(sequences=study.phylip(study.sequences | {"Pan": row}), **keys)
    assert study.meaning(found) == study.meaning(study.load(sequences=study.phylip(fewer), **keys))


@pytest.mark.parametrize("keys", [{}, {"partitions": "p.txt"}])
def test_a_supplied_hessian_may_hold_the_species_or_not(study, keys):
    study.write("p.txt", "a = 1-30")
    study.write("in.BV", study.bv())
    (locus,) = study.load(sequences=study.phylip(study.sequences | {"Pan": "-" * 30}), usedata=2, **keys).model.loci
    assert locus.fit.lengths.tolist() == study.lengths.tolist()
    assert len(locus.data.patterns) == 5 and (locus.data.patterns[1] == DNA.symbols.index("?")).all()
    path = hessian("run.ctl", out="fits").path
    assert load("run.ctl", usedata=f"2 {path}").model.loci[0].tree.tips.tolist() == [0, 2, 3, 4]


def test_a_locus_with_one_species_has_no_hessian(study):
    lone = study.phylip(dict.fromkeys(study.sequences, "-" * 30) | {"Homo": study.sequences["Homo"]})
    assert len(study.load(sequences=study.phylip() + lone, ndata=2).model.loci) == 2
    assert "locus 2" in study.refusal(ndata=2, usedata=3)


@pytest.mark.skipif(not shutil.which("mcmctree"), reason="needs PAML")
def test_dropping_a_row_of_gaps_keeps_mcmctrees_likelihood(study):
    sequences = study.phylip(study.sequences | {"Pan": "-" * 30})
    model = study.load(sequences=sequences, model=2, clock=1, print=1, burnin=10, sampfreq=1, nsample=20).model
    subprocess.run(["mcmctree", "run.ctl"], capture_output=True, timeout=60, check=False)
    *ages, rate, expected = np.loadtxt("mcmc.txt", skiprows=1)[-1, 1:]
    (locus,) = model.loci
    lengths = locus.tree.branch_lengths(rate * model.tree.durations(np.array([0] * 5 + ages)))
    log_likelihood, _ = surface_of(locus, model.substitution).value_and_gradient(lengths, np.zeros(0))
    assert log_likelihood == pytest.approx(expected, abs=0.002)


def evolved(generator, n_tips, n_sites, length):
    """Under Jukes and Cantor's model on a random tree, with this mean length of a branch."""
    children, roots = [[] for _ in range(n_tips)], list(range(n_tips))
    while len(roots) > 1:
        children.append([roots.pop(generator.integers(len(roots))) for _ in range(2)])
        roots.append(len(children) - 1)
    tree, _ = Tree.from_children(children, [f"t{tip}" for tip in range(n_tips)], roots[0])
    states = generator.integers(4, size=(tree.n_nodes, n_sites), dtype=np.uint8)
    for node in reversed(tree.upward):
        kept = generator.random(n_sites) < np.exp(-generator.exponential(length) * 4 / 3)
        states[node, kept] = states[tree.parent[node], kept]
    return states[:n_tips], tree


def test_snps_are_told_from_short_and_divergent_genes():
    generator = np.random.default_rng(1)
    for n_tips in (2, 3, 4, 8, 30, 200):
        for n_sites in (10, 40, 100, 1000):
            for length in (0.01, 0.1, 0.3, 1, 3):
                codes, tree = evolved(generator, n_tips, n_sites, length)
                assert not lacks_constant_sites(Alignment(DNA, codes, np.ones(n_sites)), tree)
        codes, tree = evolved(generator, n_tips, 2000, 0.1 / n_tips)
        missing = generator.random(codes.shape) < 0.1
        varies = np.where(missing, 0, codes).max(axis=0) > np.where(missing, 3, codes).min(axis=0)
        snps = np.where(missing, DNA.symbols.index("?"), codes).astype(np.uint8)[:, varies]
        assert lacks_constant_sites(Alignment(DNA, snps, np.ones(snps.shape[1])), tree)


def test_patterns_count_by_their_weights(study):
    rows = "Homo  AAAAC\nPan  AAACA\nGorilla  AACAA\nPongo  ACAAA\nHylobates  AAAAA\n"
    for constant, is_warned in ((900, False), (0, True)):
        analysis = study.load(sequences=f"5 5 P\n{rows}{constant} 30 30 30 30\n")
        assert ("constant sites" in "".join(analysis.warnings)) == is_warned


def test_real_genes_have_branches_only_for_species_with_data(shared):
    job = shared / "jobs" / "cichlids"
    settings = {"seqfile": job / "genes" / "*.fasta", "treefile": job / "species.tree", "outgroup": "ampcit,andcoe"}
    analysis = load_settings("c.ctl", settings | {"usedata": 3, "model": 4, "alpha": 0.5})
    assert len(analysis.model.loci) == 72 and "constant" not in "".join(analysis.warnings)
    assert all(locus.data.patterns.min(axis=1).max() < 4 for locus in analysis.model.loci)
