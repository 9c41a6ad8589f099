"""`usedata = auto` gives the exact posterior by each of its routes, and says which it took."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis
from small_models import assert_mean

import softclock
from softclock.analyses.run import approximation_check, posterior, routes, surrogate_check
from softclock.cli.main import main
from softclock.likelihood.surface import surface_of
from softclock.parallel import Executor
from softclock.reporting.methods import methods_paragraph
from softclock.runs.verdict import POOR_APPROXIMATION
from softclock.sampling.adaptation.surrogate import surrogate
from softclock.sampling.chains import Chains

TREE = "(((a,b),c),(d,e))'B(0.99,1.01)';"


@pytest.fixture(autouse=True)
def as_if_large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(approximation_check, "QUICK_LIKELIHOOD", 0)


@pytest.fixture
def failing(monkeypatch):
    monkeypatch.setattr(surrogate_check, "LARGEST_SHIFT", 1e-9)


def control(tree=TREE, loci=None, **keys):
    """MCMCtree's Hessian would ignore this kappa_gamma, which changes the long branches more than the short."""
    keys = {"usedata": "auto", "model": 1, "kappa_gamma": "30000 1000"} | keys
    return write_analysis(Path(), tree, loci or [sequences(rate=0.3)], **keys)


@pytest.mark.parametrize("route", ["surrogate", "exact"])
def test_each_route_gives_the_exact_posterior_and_is_extended(route, request, caplog):
    if route == "exact":
        request.getfixturevalue("failing")
    result = softclock.run(control(), out="out", report=False, ess=600)
    assert result.trusted and json.loads(Path("out/run.json").read_text())["likelihood"] == route
    assert ("went on with the exact likelihood" in " ".join(result.analysis.notices)) == (route == "exact")
    assert ("on their posterior means" in methods_paragraph(softclock.report("out"))) == (route == "surrogate")
    exact = softclock.run(control(), usedata=1, ess=2000).draws
    assert result.draws.columns == exact.columns
    for column in exact.columns:
        assert_mean(result.draws[column], exact[column].mean(), slack=4 * exact[column].std() / np.sqrt(2000))
    with caplog.at_level("INFO", "softclock"):
        longer = softclock.run(control(), out="out", report=False, ess=3000)
    assert "Continuing after" in caplog.text and longer.analysis.route == route


def test_small_data_and_power_posteriors_are_exact_at_once(monkeypatch):
    assert [each.route for each in routes.routes(softclock.load(control(BayesFactorBeta=0.5)))] == ["exact"]
    assert "expanded" in str(softclock.check(control()))
    monkeypatch.setattr(approximation_check, "QUICK_LIKELIHOOD", 1e-4)
    assert "exact likelihood under K80" in str(softclock.check(control()))


def test_the_check_measures_the_shift_that_a_wrong_slope_causes():
    analysis = softclock.load(control(ess=2000))

    def finished(progress=None):
        chains = Chains(analysis.model, analysis.chain, Executor(1), progress, corrected=False)
        while not chains.finished:
            chains.advance()
        return chains

    right = finished()
    assert not surrogate_check.check_surrogate(right).moved
    push = np.zeros_like(right.progress.tilt)
    a_and_b = analysis.model.loci[0].tree.branch[:2]
    push[a_and_b] = 1.5 * np.sqrt(-right.quadratics.loci[0].curvature.diagonal()[a_and_b])
    wrong = finished(right._first_sampling(replace(right.progress, tilt=right.progress.tilt + push)))
    shifts = (right.draws.ages.mean(axis=(0, 1)) - wrong.draws.ages.mean(axis=(0, 1))) / wrong.draws.ages.std((0, 1))
    *_, found = islice(surrogate_check.effects(wrong), 6)
    assert abs(shifts).max() > 0.5 and surrogate_check.check_surrogate(wrong).moved
    assert found.shifts[:4] == pytest.approx(shifts, abs=4 * np.sqrt(2 / 2000 + 3 / 1000))


def test_sister_species_that_share_no_sites_leave_a_straight_ridge():
    rows = sequences()
    rows |= {"a": rows["a"][:1000] + "-" * 1000, "b": "-" * 1000 + rows["b"][1000:]}
    model = softclock.load(control(loci=[rows], model=0)).model
    (locus,) = model.loci
    lengths = locus.tree.branch_lengths(0.1 * model.tree.durations(np.array([0] * 5 + [1, 0.5, 0.25, 0.6])))
    quadratic = surrogate(model.substitution, False, (locus, lengths)).quadratic
    a, d = locus.tree.branch[[0, 3]]
    assert quadratic.constant[a] > 10 * lengths[a] and quadratic.constant[d] < lengths[d]
    assert quadratic.log_weight[a] < 1 < quadratic.log_weight[d]


def test_a_change_that_could_have_arisen_twice_does_not_keep_its_branch_from_zero():
    rows = sequences(rate=0.3)
    rows["b"] = rows["a"]
    site = next(at for at, (a, c, d) in enumerate(zip(rows["a"], rows["c"], rows["d"], strict=True)) if a == c != d)
    rows["b"] = rows["b"][:site] + rows["d"][site] + rows["b"][site + 1 :]
    rows["a"] = rows["b"]
    rows["c"] = rows["a"][:site] + rows["c"][site] + rows["a"][site + 1 :]
    model = softclock.load(control(loci=[rows], model=0)).model
    (locus,) = model.loci
    lengths = locus.tree.branch_lengths(0.3 * model.tree.durations(np.array([0] * 5 + [1, 0.004, 0.002, 0.6])))
    quadratic = surrogate(model.substitution, False, (locus, lengths)).quadratic
    surface = surface_of(locus, model.substitution)
    for branch in locus.tree.branch[[2, 7]]:
        short = lengths * np.where(np.arange(len(lengths)) == branch, 0.01, 1)
        exact = np.diff([surface.value_and_gradient(each, np.zeros(0))[0] for each in (lengths, short)])
        assert quadratic.log_likelihood(short) - quadratic.log_likelihood(lengths) == pytest.approx(exact[0], abs=0.7)


@pytest.mark.parametrize("route", ["surrogate", "exact"])
def test_a_stopped_run_repeats_an_unbroken_one(route, request):
    if route == "exact":
        request.getfixturevalue("failing")
    path, stages = control(ess=None, burnin=300, nsample=400), []

    def stop_at_every_other_round(status):
        stages.append(status.stage)
        if len(stages) % 2:
            raise KeyboardInterrupt

    whole = softclock.run(path)
    for _ in range(50):
        try:
            result = softclock.run(path, out="out", report=False, observe=stop_at_every_other_round)
        except KeyboardInterrupt:
            continue
        if not result.partial:
            break
    assert result.analysis.route == route and np.array_equal(result.draws.values, whole.draws.values)


def test_a_locus_of_two_species_is_no_obstacle():
    rows = sequences()
    assert softclock.run(control(loci=[rows, {name: rows[name] for name in "ad"}])).trusted


@pytest.mark.slow
def test_emcee_samples_the_surrogate():
    result, usual = softclock.run(control(sampler="emcee")), softclock.run(control(ess=2000)).draws
    assert result.draws.walkers and result.analysis.route == "surrogate" and "was checked" in result.verdict
    for column in ("t_n8", "kappa", "lnL"):
        assert abs(result.draws[column].mean() - usual[column].mean()) < 4 * usual[column].std() / np.sqrt(200)


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "--vary", "clock=1,2"],
        ["uncertainty"],
        ["infinite-sites", "--set", "clock=2"],
        ["finite-sites", "--lengths", "500", "--replicates", "1"],
    ],
    ids=lambda command: command[0],
)
def test_other_commands_take_it(command):
    assert main([command[0], str(control()), *command[1:], "--no-report", "--quiet"]) == 0


@pytest.mark.usefixtures("failing")
def test_the_root_is_checked_once_whatever_the_route(monkeypatch, caplog):
    monkeypatch.setattr(posterior, "root_warnings", lambda *_: ["A doubtful root."])
    result = softclock.run(control())
    assert result.analysis.route == "exact" and result.findings.count("A doubtful root.") == 1
    assert caplog.text.count("A doubtful root.") == 1


@pytest.mark.usefixtures("failing")
def test_a_quiet_sample_goes_on_exactly_too(caplog):
    analysis = softclock.load(control())
    with caplog.at_level("INFO", "softclock"):
        assert posterior.sample_quietly(analysis).analysis.route == "exact"
    assert not [record for record in caplog.records if record.name == posterior.log.name]


@pytest.mark.usefixtures("failing")
def test_without_room_for_the_exact_likelihood_it_exits_3(monkeypatch):
    monkeypatch.setattr(routes, "usable_memory", lambda: 0)
    result = softclock.run(control())
    assert (result.status, result.exit_status) == (POOR_APPROXIMATION, 3) and "memory" in result.verdict


@pytest.mark.parametrize("n_columns", [3, 12, 40])
def test_covariances_are_the_same_from_draws_and_from_their_products(n_columns):
    rng, covariance = np.random.default_rng(1), surrogate_check._Covariance()
    z, x, gradients = 1e4 + rng.normal(size=(40, 7)), 5 + rng.normal(size=(40, n_columns)), rng.normal(size=(2, 7))
    for batch in np.split(np.arange(40), 4):
        covariance.add(z[batch], x[batch])
    expected = gradients @ (z - z.mean(axis=0)).T @ covariance.standardised(x) / 40
    assert covariance.projected(gradients) == pytest.approx(expected, abs=1e-5)
