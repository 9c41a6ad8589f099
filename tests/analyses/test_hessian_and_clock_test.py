"""`hessian` and `clock-test`, as users call them."""

import numpy as np
import pytest
from likelihood.loci import model, simulated
from scipy import stats

import softclock
from softclock.analyses import hessian as hessian_module
from softclock.analyses.evolving import evolve_alignment
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.likelihood.clock_fit import fit_clock
from softclock.likelihood.fit import fit_branches
from softclock.model.loci import Locus, LocusTree
from softclock.model.tree_shapes import shaped_tree
from softclock.parallel import Executor


@pytest.fixture
def control(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return softclock.simulate(tips=8, ndata=3, missing=0.3, sites=500, sigma2=0.5, seed=1, write=True).control


def test_out_bv_is_read_back_as_it_was_computed(control, capsys):
    assert main(["hessian", str(control)]) == 0
    assert "HKY85+G5" in capsys.readouterr().out
    with Executor(2) as executor:
        computed = hessian_module.fit_loci(softclock.load(control).model, executor).model
    for read, locus in zip(softclock.load(control, usedata="2 out.BV").model.loci, computed.loci, strict=True):
        assert read.fit.lengths == pytest.approx(locus.fit.lengths, rel=1e-8)
        assert read.fit.hessian == pytest.approx(locus.fit.hessian, rel=1e-8)


def test_nothing_is_written_unless_asked(control, tmp_path):
    assert len(softclock.hessian(softclock.load(control)).fits) == len(softclock.clock_test(control).loci) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["simulated"]


@pytest.mark.parametrize(("changes", "damaged", "n_refitted"), [({}, 0, 1), ({}, 1, 2), ({"ncatG": 4}, 0, 3)])
def test_an_interrupted_job_resumes_from_its_sound_loci(control, tmp_path, monkeypatch, changes, damaged, n_refitted):
    whole = softclock.hessian(control, out="whole", **changes).path.read_bytes()
    fit, calls = hessian_module.fit_with_hessian, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(hessian_module, "fit_with_hessian", interrupted)
    with pytest.raises(KeyboardInterrupt):
        softclock.hessian(control, out="parts", threads=1)
    assert not (tmp_path / "parts" / "out.BV").exists()
    for path in list(tmp_path.glob("parts/*/*.npz"))[:damaged]:
        path.write_bytes(path.read_bytes()[:300])
    assert softclock.hessian(control, out="parts", threads=1, **changes).path.read_bytes() == whole
    assert len(calls) - 3 == n_refitted
    assert not list(tmp_path.glob("parts/*/*.npz"))


def test_an_unrelated_sequence_is_named_as_saturated(tmp_path):
    control = softclock.simulate(tips=6, model="JC69", seed=1, out=tmp_path).control
    lines = (tmp_path / "alignment.phy").read_text().splitlines()
    lines[3] = lines[3].translate(str.maketrans("TCAG", "CAGT"))
    (tmp_path / "alignment.phy").write_text("\n".join(lines))
    (warning,) = softclock.hessian(control).warnings
    assert "1 saturated branch, leading to sp3" in warning


@pytest.mark.parametrize("command", [softclock.hessian, softclock.clock_test])
def test_a_dummy_alignment_is_refused(tmp_path, command):
    with pytest.raises(InputError, match="real alignment"):
        command(softclock.simulate(sites=2, seed=1, out=tmp_path).control)


def test_clock_test_rejects_varying_rates_and_draws_the_trees(control, tmp_path, capsys):
    assert main(["clock-test", str(control), "--set", "ndata=1"]) == 0
    assert "Use a relaxed clock" in capsys.readouterr().out
    assert (tmp_path / "simulated.results" / "clock_test.html").read_text().count("<svg") == 1
    assert (tmp_path / "simulated.results" / "unconstrained_trees.nwk").read_text().count(";") == 1


def test_clock_test_has_uniform_p_values_under_the_clock(tmp_path):
    truth = softclock.simulate(
        tips=6, shape="ladder", model="JC69", clock=1, ndata=40, sites=5000, seed=2, out=tmp_path
    )
    result = softclock.clock_test(truth.control, threads=1)
    assert stats.kstest([locus.p_value for locus in result.loci], "uniform").pvalue > 0.01
    assert "clock = 1 is a fair choice" in result.advice


def test_two_species_cannot_test_the_clock(tmp_path):
    with pytest.raises(InputError, match="three species"):
        softclock.clock_test(softclock.simulate(tips=2, seed=1, out=tmp_path).control)


def test_dated_tips_fit_the_clock_only_with_their_dates():
    rng, substitution = np.random.default_rng(1), model("JC69")
    tree, ages = shaped_tree("balanced", 8, rng)
    ages[:8] = rng.uniform(0, 0.3, 8)
    locus_tree = LocusTree.of(tree)
    lengths = locus_tree.branch_lengths(0.2 * tree.durations(ages))
    locus = Locus(locus_tree, evolve_alignment(locus_tree, substitution, lengths, [], 10_000, rng))
    free = fit_branches(locus, substitution)
    dated, undated = (free[2] - fit_clock(locus, substitution, free, tips)[2] for tips in (ages[:8], None))
    assert 0 < 2 * dated < stats.chi2.ppf(0.999, 5) < 2 * undated


def test_clock_fit_copes_with_zero_branches():
    locus, _, _ = simulated(model("K80"), 20, 300, 1, scale=0.002)
    free = fit_branches(locus, model("K80"))
    clock = fit_clock(locus, model("K80"), free, None)
    assert 0 <= clock.lengths.min() < 1e-6
    assert 0 < 2 * (free.log_likelihood - clock.log_likelihood) < stats.chi2.ppf(1 - 1e-6, 18)
