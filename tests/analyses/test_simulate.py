"""Simulated data against the likelihood, and the files that `simulate` writes."""

import numpy as np
import pytest
from likelihood.loci import MODELS, model, simulated
from scipy import stats

import softclock
from softclock.analyses.evolving import evolve_alignment, evolve_sites
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.formats.alignments import site_patterns
from softclock.formats.newick import parse_newick
from softclock.formats.rate_matrix import read_rate_matrix
from softclock.likelihood.fit import fit_branches
from softclock.likelihood.pruning import pattern_log_likelihoods
from softclock.model.substitution import alphabet_of, describe
from softclock.model.tree_shapes import SHAPES, shaped_tree


@pytest.mark.parametrize("name", ["K80", "empirical"])
@pytest.mark.parametrize("site_by_site", [True, False])
def test_patterns_occur_as_often_as_the_likelihood_says(name, site_by_site):
    substitution, n_sites = model(name, 4), 300_000
    locus, *truth = simulated(substitution, 4 if name == "K80" else 2, 1, 1, scale=0.6)
    arguments = locus.tree, substitution, *truth, n_sites, np.random.default_rng(1)
    alphabet = alphabet_of(substitution)
    alignment = site_patterns(evolve_sites(*arguments), alphabet) if site_by_site else evolve_alignment(*arguments)
    expected = n_sites * np.exp(pattern_log_likelihoods(locus.tree, alignment, substitution, *truth))
    misfit = ((alignment.weights - expected) ** 2 / expected).sum() + n_sites - expected.sum()
    assert stats.chi2.sf(misfit, alphabet.n_states ** len(alignment.patterns) - 1) > 0.001


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_tips", [2, 3, 1200])
def test_trees_have_positive_branches_and_a_root_of_age_one(shape, n_tips):
    tree, ages = shaped_tree(shape, n_tips, np.random.default_rng(1))
    assert (tree.n_tips, tree.n_nodes, ages[tree.root]) == (n_tips, 2 * n_tips - 1, 1)
    assert tree.durations(ages)[tree.upward].min() > 0


@pytest.mark.parametrize("name", [*MODELS[:10], "WAG", "JTT+F+G4", "GTR+G3"])
def test_the_control_file_states_the_model_and_reads_the_data(name, tmp_path):
    clock = 1 + len(name) % 3
    truth = softclock.simulate(
        model=name, clock=clock, ndata=2, missing=0.4, sites=50, patterns=clock == 1, seed=1, out=tmp_path
    )
    loaded = softclock.load(truth.control).model
    assert (describe(loaded.substitution), loaded.clock.number) == (name, clock)
    for read, locus in zip(loaded.loci, truth.loci, strict=True):
        assert read.tree.tree.names == locus.tree.tree.names
        assert read.data.weights @ read.data.patterns.T == pytest.approx(locus.data.weights @ locus.data.patterns.T)
    for node, calibration in loaded.calibrations.items():
        assert calibration.parameters[0] < truth.scenario.ages[node] < calibration.parameters[1]


def test_long_sequences_give_back_the_stated_truth():
    truth = softclock.simulate(
        tips=5,
        model="TN93+G4",
        kappa=[6, 2],
        alpha=0.8,
        clock=1,
        rate=0.01,
        root_age=30,
        sites=10**9,
        patterns=True,
        seed=1,
    )
    (locus,), scenario = truth.loci, truth.scenario
    estimate = fit_branches(locus, scenario.substitution)
    lengths = locus.tree.branch_lengths(0.01 * scenario.tree.durations(scenario.ages))
    assert estimate.lengths == pytest.approx(lengths, abs=1e-3)
    assert estimate.parameters == pytest.approx([6, 2, 0.8], rel=0.01)


def test_the_seed_alone_decides_the_files(tmp_path):
    for threads in ("1", "2"):
        words = ["simulate", "--loci", "4", "--characters", "5", "--seed", "3", "--threads", threads]
        assert main([*words, "--out", str(tmp_path / threads)]) == 0
    for path in (tmp_path / "1").iterdir():
        assert path.read_bytes() == (tmp_path / "2" / path.name).read_bytes()
    assert softclock.load(tmp_path / "1" / "simulated.ctl").model.loci[4].data.values.shape == (10, 5)


def test_a_given_tree_keeps_its_ages_names_and_calibrations(tmp_path):
    (tmp_path / "tree").write_bytes(b"\xef\xbb\xbf(('Homo sapiens':6.5,Pan:6.5001)'>6<8':13.5,Macaca:20);\r\n")
    truth = softclock.simulate(tree=tmp_path / "tree", out=tmp_path / "out")
    loaded = softclock.load(truth.control).model
    assert truth.ages == pytest.approx([20, 6.5], rel=1e-4)
    assert loaded.tree.names == ("Homo sapiens", "Pan", "Macaca")
    assert loaded.calibrations[4].parameters[:2] == (6, 8)
    assert parse_newick((tmp_path / "out" / "true_timetree.nwk").read_text()).lengths[2] == pytest.approx(20, rel=1e-4)


def test_draws_from_a_control_files_prior_follow_it(tmp_path):
    first = softclock.simulate(tips=4, fossils=1, ndata=2, sites=70, seed=1, out=tmp_path / "first")
    draws = [softclock.simulate(first.control, seed=seed, rgene_gamma="50 100") for seed in range(1, 21)]
    low, high = softclock.load(first.control).model.calibrations[4].parameters[:2]
    assert stats.kstest([draw.ages[0] for draw in draws], stats.uniform(low, high - low).cdf).pvalue > 0.01
    means = [np.mean([plan.mu for plan in draw.scenario.loci]) for draw in draws]
    assert stats.kstest(means, stats.gamma(50, scale=0.01).cdf).pvalue > 0.01
    again = softclock.load(softclock.simulate(first.control, out=tmp_path / "again").control).model
    assert [locus.data.n_sites for locus in again.loci] == [70, 70]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tips": 1}, "--tips cannot be 1"),
        ({"missing": 1.5}, "--missing cannot"),
        ({"rate": float("nan")}, "--rate cannot"),
        ({"rate": [1, 2]}, "one for each"),
        ({"clock": 1, "sigma2": 0.1}, "strict clock"),
        ({"model": "JC69", "kappa": 2}, "no such parameter"),
        ({"model": "GTR", "kappa": [1, 2]}, "exchange_TC"),
        ({"model": "K80", "frequencies": [1, 1, 1, 1]}, "of its own"),
        ({"frequencies": [1, 1]}, "TCAG"),
        ({"model": "HKY+I"}, "not supported"),
        ({"fossils": 10}, "9 nodes"),
        ({"tree": "((a:1,b:2):1,c:3);"}, "ultrametric"),
        ({"tree": "((a,b),c);"}, "needs a length"),
        ({"tree": "(a:1,b:1,c:1);"}, "unrooted"),
        ({"sites": 10**9, "tips": 10**4}, "memory"),
    ],
)
def test_bad_wishes_are_refused(keywords, message, tmp_path):
    if "tree" in keywords:
        (tmp_path / "tree").write_text(keywords["tree"])
        keywords = {"tree": tmp_path / "tree"}
    with pytest.raises(InputError, match=message):
        softclock.simulate(**keywords)


def matrix_text(separator=" ", end="\n"):
    _, exchangeabilities, frequencies = read_rate_matrix("WAG")
    rows = [*(exchangeabilities[row, :row] for row in range(1, 20)), frequencies]
    return end.join(separator.join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    "text", [matrix_text(), "\ufeffMy matrix, 2020\r\n" + matrix_text("\t", "\r\n") + "\r\nA R N 1", matrix_text(",")]
)
def test_a_matrix_file_reads_as_the_bundled_matrix(text, tmp_path):
    (tmp_path / "mine.dat").write_text(text, encoding="utf-8", newline="")
    name, exchangeabilities, frequencies = read_rate_matrix(tmp_path / "mine.dat")
    assert name == "mine"
    assert exchangeabilities == pytest.approx(read_rate_matrix("wag")[1])
    assert frequencies == pytest.approx(read_rate_matrix("wag")[2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (matrix_text()[:500], "ends after"),
        ("-" + matrix_text(), "negative"),
        ("20 " + matrix_text(), "add up to"),
        (matrix_text().replace("\n", "\nx ", 1), ":2: x stands"),
        ("0 " * 190 + "0.05 " * 20, "never turn into"),
    ],
)
def test_a_bad_matrix_file_is_refused(text, message, tmp_path):
    (tmp_path / "mine.dat").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rate_matrix(tmp_path / "mine.dat")
