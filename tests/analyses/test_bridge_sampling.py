from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis
from matplotlib.figure import Figure
from scipy import signal, stats
from scipy.special import logsumexp

from softclock.analyses.evidence import bridging, command
from softclock.analyses.evidence.bridge import bridge_between, problem_of
from softclock.analyses.evidence.chart import Chart
from softclock.analyses.evidence.command import evidence
from softclock.analyses.evidence.rankings import conditional_mass
from softclock.analyses.evidence.reference import Reference
from softclock.config.load import load_beside
from softclock.errors import InputError
from softclock.likelihood.exact import log_likelihood
from softclock.reporting.evidence_report import plot_errors, plot_path
from softclock.sampling.settings import ChainSettings
from softclock.sampling.target import Target

CLOCKS = [1, 2, 3, "gamma", "mixed"]
SLOW = pytest.mark.slow


def two_loci(n_sites, species="abcde"):
    """The second lacks a species, so that one of its branches is made of two."""
    whole = sequences(2 * n_sites)
    return [{name: whole[name][half::2] for name in species if not (half and name == "b")} for half in (0, 1)]


def gaussian_bridge(rng, distance, offset=0.0):
    """The density is e^3 N(0, 1), whose chains are autocorrelated, and the reference N(distance, 1)."""
    chains = signal.lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=(4, 600)))[:, 100:] + offset
    logs = (3 + distance * (distance / 2 - x) for x in (chains, rng.normal(distance, 1, chains.size)))
    return bridge_between(*logs, seed=1)


def test_a_bridge_has_an_honest_error():
    rng = np.random.default_rng(1)
    bridges = [gaussian_bridge(rng, 2.0) for _ in range(100)]
    scores = np.array([(each.log_mass - 3) / np.sqrt(each.variance) for each in bridges])
    assert not any(problem_of(each) for each in bridges)
    assert abs(scores.mean()) < 4 / np.sqrt(100)
    assert stats.chi2.ppf(0.0005, 100) < (scores**2).sum() < stats.chi2.ppf(0.9995, 100)


def test_a_bridge_knows_when_it_fails():
    rng = np.random.default_rng(1)
    for distance in (6, 30, 3000):
        assert "overlap too little" in problem_of(gaussian_bridge(rng, distance))
    assert "overlap too little" in problem_of(bridge_between(rng.normal(size=(4, 500)), np.full(2000, -np.inf), 1))
    assert "disagree" in problem_of(gaussian_bridge(rng, 2.0, offset=1.0))


def test_a_reference_is_normalised_and_draws_from_its_density():
    rng = np.random.default_rng(1)
    first = rng.gamma(3, size=2000)
    points = np.column_stack([first, first + rng.normal(size=2000)])
    points[:60] = 12, 11  # as when a chain rests in a tail
    reference = Reference(points, 1)
    grid = np.stack(np.meshgrid(*[np.arange(-8, 30, 0.05)] * 2), axis=-1).reshape(-1, 2)
    masses, draws = np.exp(reference.log_density(grid)) * 0.05**2, reference.draw(20_000, rng).prod(axis=1)
    assert masses.sum() == pytest.approx(1, abs=0.01)
    assert abs(draws.mean() - masses @ grid.prod(axis=1) / masses.sum()) < 4 * stats.sem(draws)


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_chart_inverts_and_has_its_jacobian(tmp_path, clock):
    control = write_analysis(tmp_path, loci=two_loci(200), clock=clock, model=4, BDparas="estimate")
    model, rng = load_beside(control, {}).model, np.random.default_rng(1)
    position = model.parameters.join({"ages": [1, 0.5, 0.25, 0.6], "mu": [-2, -2], "sigma2": [-2, -1]})
    if model.clock.relaxed:
        Target(model).part(position, "rates")[:] = rng.normal(-2, 0.3, 16)
    chart = Chart(Target(model), position[None])
    point, log_jacobian = chart.points(position[None])
    again, same = chart.positions(point)
    assert np.allclose(again, position) and np.allclose(same, log_jacobian)
    steps = 1e-5 * np.eye(point.size)
    slopes = (chart.positions(point + steps)[0] - chart.positions(point - steps)[0]) / 2e-5
    free = np.delete(slopes, model.parameters.places["lnL"], axis=1)
    assert np.linalg.slogdet(free)[1] == pytest.approx(log_jacobian[0], abs=1e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": "mixed", "BDparas": "estimate", "rgene_gamma": "3 20 2", "sigma2_gamma": "2 10 3"},
        pytest.param({"clock": 3, "rgene_gamma": "3 20 2 1", "sigma2_gamma": "2 10 3", "model": 4}, marks=SLOW),
        pytest.param({"clock": 3, "rgene_gamma": "auto", "sigma2_gamma": "auto", "alpha": 0.5}, marks=SLOW),
        pytest.param({"clock": "gamma", "BDparas": "estimate 0.1", "model": 7}, marks=SLOW),
        pytest.param({"clock": 2, "BDparas": "3 1 0.5 M"}, marks=SLOW),
    ],
    ids=lambda keys: f"clock={keys['clock']}",
)
def test_the_prior_integrates_to_one(tmp_path, keys):
    """So no constant is missed, and the conditional prior's mass does not depend on its kernel."""
    model = load_beside(write_analysis(tmp_path, loci=two_loci(20), **keys), {}).model
    step = bridging.build_bridges(replace(model, power=0.0), *(ChainSettings(seed, ess=500) for seed in (1, 2))).step
    assert abs(step.log_ratio) < 4 * np.sqrt(step.variance) < 0.4


def test_the_conditional_mass_is_a_sum_over_rankings(tmp_path):
    newick = "((((a,b)'G(6,10)',c),d)'G(8,10)',((e,f)'G(5,10)',g))'G(10,10)';"
    model = load_beside(write_analysis(tmp_path, newick, [dict.fromkeys("abcdefg", "ACGT")]), {}).model
    rng, parent = np.random.default_rng(1), model.tree.parent
    ages = {node: rng.gamma(each.parameters[0], 0.1, 100_000) for node, each in model.calibrations.items()}
    counts = sum(
        (np.diff([ages[node] for node in order if node in ages], axis=0) < 0).all(axis=0)
        for order in permutations(model.tree.internal)
        if all(parent[node] in order[:place] for place, node in enumerate(order) if node != model.tree.root)
    )
    found = conditional_mass(model, ChainSettings(1, ess=250))
    error = np.hypot(np.sqrt(found.variance), stats.sem(counts) / counts.mean())
    assert abs(found.log_mass - np.log(counts.mean())) < 4 * error < 0.1


@SLOW
def test_the_prior_is_bridged_where_counting_fails(tmp_path, monkeypatch):
    control = write_analysis(tmp_path, BDparas="estimate")
    counted = evidence(control).table[0]
    monkeypatch.setattr(bridging, "conditional_mass", lambda *_: None)
    (bridged,) = evidence(control).models.values()
    assert bridged.bridges.prior.overlap > 0
    assert abs(bridged.log_evidence - counted["log_evidence"]) < 4 * np.hypot(bridged.standard_error, counted["se"])


def by_drawing_from_the_prior(model, rng, size=40_000):
    """For ((a,b),c), with gamma calibrations that overlap, so that their order takes much of their mass."""
    tree, clock, logs = model.tree, model.clock, np.zeros(size)
    ages = rng.gamma([20, 9], [1 / 20, 1 / 10], (3 * size, 2))
    lengths = [[] for _ in model.loci]
    for own in np.pad(ages[ages[:, 0] > ages[:, 1]][:size], [(0, 0), (3, 0)]):
        rows = model.lineage_variances
        variances = [rng.gamma(row.prior.shape, 1 / row.prior.rate) * own[3] ** row.time_power for row in rows]
        shared = clock.draw_lineages(tree, own, variances, rng)[-1] * tree.durations(own)
        sigma2 = clock.sigma2_prior.draw(2, own[3], rng) if clock.relaxed else (0, 0)
        for index, mu in enumerate(model.rate_prior.draw(2, own[3], rng)):
            pieces = mu * shared * clock.draw(tree, own, sigma2[index], rng)
            lengths[index].append(model.loci[index].tree.branch_lengths(pieces))
    for locus, own in zip(model.loci, lengths, strict=True):
        logs += log_likelihood(locus, model.substitution, np.array(own), np.zeros((size, 0)))
    weights = np.exp(logs - logs.max())
    return logsumexp(logs) - np.log(size), stats.sem(weights) / weights.mean()


@SLOW
@pytest.mark.parametrize("clock", CLOCKS)
def test_three_species_match_plain_monte_carlo(tmp_path, clock):
    control = write_analysis(tmp_path, "((a,b)'G(9,10)',c)'G(20,20)';", two_loci(40, "abc"), sigma2_gamma="2 4")
    (found,) = evidence(control, clock=clock, ess=2000).models.values()
    truth, error = by_drawing_from_the_prior(found.analysis.model, np.random.default_rng(1))
    assert found.bridges and abs(found.log_evidence - truth) < 4 * np.hypot(found.standard_error, error) < 0.2


@SLOW
@pytest.mark.parametrize(
    "keys",
    [
        *({"clock": clock, "BDparas": "estimate", "model": 4, "alpha": 0.5} for clock in CLOCKS),
        {"clock": "mixed", "loci": [sequences(300)]},
        {"clock": 2, "tree": "(((a,b)#1,c)'B(0.4,0.7)',(d,e)#1)'B(0.9,1.1)';", "duplication": 1},
        {
            "clock": 3,
            "tree": "(((a_2000,b_1995),c_1980),(d_1990,e_1999))'B(0.9,1.1)';",
            "loci": [
                dict(zip(["a_2000", "b_1995", "c_1980", "d_1990", "e_1999"], sequences(300).values(), strict=True))
            ],
            "TipDate": "1 100",
            "BDparas": "2 1 0 1.5",
        },
    ],
    ids=[*map(str, CLOCKS), "one locus", "braces", "dated tips"],
)
def test_bridges_agree_with_stepping_stones(tmp_path, keys):
    control = write_analysis(tmp_path, **{"loci": two_loci(300)} | keys)
    bridged, walked = (evidence(control, method=method, ess=500).table[0] for method in ("auto", "stones"))
    assert (bridged["method"], walked["status"]) == ("bridge", "converged")
    assert abs(bridged["log_evidence"] - walked["log_evidence"]) < 4 * np.hypot(bridged["se"], walked["se"]) < 0.6


def test_stones_take_over_from_a_poor_reference_and_both_are_remembered(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "softclock")
    control = write_analysis(tmp_path, "(a,b)'G(20,20)';", [{name: sequences(100)[name] for name in "ab"}], ess=100)
    options = {"out": tmp_path / "out", "report": False, "threads": 1}
    good = evidence(control, vary={"seed": [1, 3]}, **options)
    for plot in (plot_path, plot_errors):
        plot(Figure().subplots(), good)

    monkeypatch.setattr(bridging, "Reference", lambda points, n_leading: Reference(points + 5, n_leading))
    monkeypatch.setattr(bridging, "DOUBLINGS", 1)
    both = evidence(control, vary={"seed": [1, 2]}, **options)
    assert both.converged and both.table["method"].tolist() == ["bridge", "stones"]
    assert "going on by stepping stones" in caplog.text and "overlap too little" in both.models["seed=2"].why_stones
    errors = np.hypot(both.table["se"], good.table["se"])
    assert (abs(both.table["log_evidence"] - good.table["log_evidence"]) < 4 * errors).all()

    monkeypatch.setattr(command, "build_bridges", None)
    assert (evidence(control, vary={"seed": [1, 2]}, **options).table == both.table).all()

    monkeypatch.undo()
    next((tmp_path / "out/seed-1").glob("bridge-*.npz")).write_bytes(b"PK\3\4 cut short")
    assert (evidence(control, vary={"seed": [1, 3]}, **options).table == good.table).all()
    assert "sampled again" in caplog.text


def test_what_bridges_do_not_cover(tmp_path):
    control = write_analysis(tmp_path, fossilerror="1 10", RootAge="<2")
    assert "fossilerror" in bridging.obstacle(load_beside(control, {}).model)
    with pytest.raises(InputError, match="auto or stones"):
        evidence(control, method="harmonic")
