import csv
from dataclasses import replace

import numpy as np
import pytest

import softclock
from softclock.analyses.example import bundled
from softclock.analyses.finite_sites.command import sample_sites
from softclock.analyses.finite_sites.result import Approach
from softclock.analyses.uncertainty.result import EXCEEDS
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.runs.widths import Intervals
from softclock.sampling.draws import Draws

PRIMATES, THREE = bundled("ctl/primates.ctl"), bundled("ctl/three-species.ctl")


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="module")
def three():
    return softclock.uncertainty(THREE, ess=4000, threads=1)


@pytest.mark.parametrize("repeats", [1, 5])
def test_the_error_of_a_width_is_its_spread_over_samples(repeats):
    """Each of 400 columns is a sample of its own; repeating draws adds nothing to them."""
    values = np.random.default_rng(1).gamma(3, size=(4, 500, 400)).repeat(repeats, axis=1)
    intervals = Intervals.of(Draws(tuple(f"t_n{node}" for node in range(400)), values))
    assert intervals.width_error.mean() == pytest.approx(intervals.width.std(), rel=4 / np.sqrt(2 * 400))


def test_a_precise_calibration_leaves_nothing_to_the_sequences(three):
    root, inner = three.table
    assert root["w_inf"] == pytest.approx(0.390, abs=0.001)
    assert root["u_S"] < 4 * root["u_error"]
    assert inner["u_F"] == pytest.approx((inner["w_inf"] / inner["w"]) ** 2)
    assert 0.35 < inner["u_S"] < 0.7  # table 2 of the paper gives 0.53 on average
    assert inner["w_inf_low"] < inner["w_inf"] < inner["w_inf_high"]
    assert three.calibrations["precision"] == pytest.approx([0.392 / 1.0095], abs=0.002)


def test_a_limit_wider_than_the_run_is_capped_and_marked(three):
    draws = three.posterior.draws
    narrow = replace(draws, values=(draws.values + 3 * draws.values.mean(axis=(0, 1))) / 4)
    result = replace(three, posterior=replace(three.posterior, draws=narrow))
    assert result.table[["u_F", "u_S", "note"]].tolist() == [(1, 0, EXCEEDS)] * 2
    assert "More precise fossils would help most" in result.advice


def test_a_relaxed_clock_has_a_share_for_its_rates(tmp_path, capsys):
    assert main(["uncertainty", str(PRIMATES), "--set", "clock=2", "--ess", "300", "--out", str(tmp_path)]) == 0
    assert "approximation" in capsys.readouterr().out
    rows = read(tmp_path / "uncertainty.tsv")
    assert list(rows[0])[:7] == ["node", "name", "mean", "w", "w_inf", "u_S", "u_F"]
    w, w_inf, w_0, mean, u_rates = (
        np.array([float(row[name]) for row in rows]) for name in ("w", "w_inf", "w_0", "mean", "u_rates")
    )
    assert u_rates == pytest.approx((np.minimum(w_inf, w) ** 2 - w_0**2).clip(0) / w**2, abs=1e-5)
    assert w_0 / mean == pytest.approx(w_0[0] / mean[0], rel=1e-5)
    precisions = {row["name"]: row["precision"][:4] for row in read(tmp_path / "calibration_precision.tsv")}
    assert list(precisions.items())[::2] == [("Catarrhini", "0.36"), ("Anthropoidea", "0.91"), ("Homininae", "NA")]
    assert "Variation in rates" in (tmp_path / "uncertainty.html").read_text()


@pytest.mark.parametrize("clock", [1, 2])
def test_the_limit_is_that_of_endless_sequences_on_the_same_branches(tmp_path, clock):
    """Over data sets, the mean of w_inf squared is its value at the true lengths, however short the sequences."""
    design = {"tips": 5, "clock": clock, "model": "JC69", "rate": 0.05, "fossils": 1, "fossil_width": 0.05}
    design |= {"sigma2": 0.02} if clock > 1 else {}
    ratios = []
    for seed in range(1, 9):
        short, endless = (
            softclock.simulate(
                sites=sites, seed=seed, patterns=True, out=tmp_path / f"{seed}-{sites}", **design
            ).control
            for sites in (500, 10**7)
        )
        found = softclock.uncertainty(short, ess=200).table["w_inf"]
        limit = softclock.infinite_sites(endless, ess=500).ages
        ratios.append((found**2).sum() / ((limit["upper"] - limit["lower"]) ** 2).sum())
    logs = np.log(ratios)
    assert abs(logs.mean()) < 4 * logs.std(ddof=1) / np.sqrt(len(logs)) < np.log(2)


@pytest.mark.parametrize("stage", ["sampling", "limit"])
def test_uncertainty_resumes_to_the_same_result(tmp_path, stage, caplog):
    def stop(status):
        if status.stage == stage and status.fraction > 0.3:
            raise KeyboardInterrupt

    keys = {"clock": 2, "ess": 300, "report": False}
    with pytest.raises(KeyboardInterrupt):
        softclock.uncertainty(THREE, out=tmp_path, observe=stop, seed=-1, **keys)
    with caplog.at_level("INFO", "softclock"):
        resumed = softclock.uncertainty(THREE, out=tmp_path, seed=-1, **keys)
    unbroken = softclock.uncertainty(THREE, seed=resumed.analysis.chain.seed, **keys)
    assert np.array_equal(resumed.table["u_F"], unbroken.table["u_F"])
    assert "Continuing" in caplog.text or "finished already" in caplog.text


def test_dated_tips_leave_nothing_to_the_fossils_under_the_strict_clock(shared):
    result = softclock.uncertainty(shared / "cases/hiv2/approx.ctl", clock=1, ess=100)
    assert not result.table["u_F"].any()
    with pytest.raises(InputError, match="TipDate"):
        softclock.infinite_sites(shared / "cases/hiv2/approx.ctl", clock=1)


@pytest.mark.parametrize("command", ["uncertainty", "finite_sites"])
@pytest.mark.parametrize("keys", [{"usedata": 0}, {"usedata": 3}, {"print": -1}])
def test_a_control_file_that_dates_no_data_is_refused(command, keys):
    with pytest.raises(InputError, match="needs a run that uses data"):
        getattr(softclock, command)(PRIMATES, **keys)


def test_sites_are_drawn_without_replacement_from_each_locus_in_proportion():
    model, rng = softclock.load(PRIMATES).model, np.random.default_rng(1)
    for length, expected in ((2, [1, 1]), (300, [200, 100]), (11_997, [7998, 3999])):
        loci = sample_sites(model, length, rng)
        assert [locus.data.n_sites for locus in loci] == expected
        for sample, whole in zip(loci, model.loci, strict=True):
            available = dict(zip(map(bytes, whole.data.patterns.T), whole.data.weights, strict=True))
            drawn = zip(map(bytes, sample.data.patterns.T), sample.data.weights, strict=True)
            assert all(0 < weight <= available[pattern] for pattern, weight in drawn)


def test_the_fitted_approach_recovers_equation_1():
    sizes, first, second = np.array([10, 30, 100, 300, 1000]), 0.02, 0.01
    excess = (first**2 / ((first + second) + sizes * (first + second) ** 2))[:, None]
    fit = Approach.fitted(sizes, excess, 0.01 * excess)
    assert (*fit.c, *fit.n0) == pytest.approx(((first / (first + second)) ** 2, 1 / (first + second)), rel=0.03)


def test_the_sites_needed_are_those_of_the_papers_table_2():
    """There the inner node has u_S = 0.53 at 1,000 sites."""
    result = softclock.finite_sites(THREE, lengths=[100, 300, 600], replicates=8, target=0.53)
    assert np.all(np.diff(result.curves["w"][:, 1]) < 0)
    assert 600 < result.needed["sites_needed"][1] < 1700
    assert np.isnan(result.needed["sites_needed"][0])


@pytest.mark.parametrize("usedata", [1, 2])
def test_replicates_do_not_depend_on_threads_or_on_other_lengths(usedata):
    keys = {"replicates": 2, "ess": 100, "usedata": usedata, "alpha": 0}
    alone = softclock.finite_sites(THREE, lengths=[400], threads=1, **keys)
    among = softclock.finite_sites(THREE, lengths=[400, 200], threads=2, **keys)
    assert np.array_equal(alone.curves["w"], among.curves["w"][1:])


def test_finite_sites_writes_its_tables_and_page(tmp_path):
    options = ["--lengths", "100,3e2", "--replicates", "2", "--ess", "200", "--quiet", "--out", str(tmp_path)]
    assert main(["finite-sites", str(THREE), *options]) == 0
    assert [row["sites"] for row in read(tmp_path / "finite_sites.tsv")] == ["100"] * 2 + ["300"] * 2 + ["1000"] * 2
    # Its standard deviation over seeds is 0.0014.
    assert float(read(tmp_path / "slopes.tsv")[-1]["slope"]) == pytest.approx(0.39, abs=4 * 0.0014)
    assert len(read(tmp_path / "sites_needed.tsv")) == 2
    assert (tmp_path / "finite_sites.html").read_text().count("<svg") == 2


@pytest.mark.parametrize("design", [{"lengths": [100, 5000]}, {"lengths": [1000]}, {"replicates": 0}, {"target": 5}])
def test_a_bad_design_is_refused(design):
    with pytest.raises(InputError, match=f"--{next(iter(design))}"):
        softclock.finite_sites(THREE, **design)
