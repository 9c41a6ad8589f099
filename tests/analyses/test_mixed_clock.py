"""What a user gets from `clock = mixed`, on data whose loci share their lineages' rates."""

import csv

import numpy as np
import pytest

import softclock
from softclock.cli.main import main
from softclock.reporting.methods import methods_paragraph
from softclock.runs.rate_variance import part_variances
from softclock.sampling.draws import Draws

DEFAULTS = {"BDparas": "estimate", "rgene_gamma": "auto", "sigma2_gamma": "auto", "usedata": "auto", "threads": 1}
DESIGN = {"tips": 6, "ndata": 8, "sites": 2000, "model": "JC69", "fossils": 1, "fossil_width": 0.05, "seed": 1}


def simulated(folder, **truth):
    return softclock.simulate(out=folder, clock="mixed", **DESIGN | truth)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("shared"), lineage=(0, 0.3), sigma2=0.01)


def widths(result):
    return (result.ages["upper"] - result.ages["lower"])[1:]


def test_more_loci_narrow_the_intervals_only_under_independent_rates(shared):
    found = {
        (clock, n_loci): widths(softclock.run(shared.control, clock=clock, ndata=n_loci, ess=300, **DEFAULTS)).mean()
        for clock in (2, "mixed")
        for n_loci in (1, 8)
    }
    assert found[2, 8] < 0.6 * found[2, 1] and found["mixed", 8] > 0.75 * found["mixed", 1]


@pytest.mark.parametrize(("truth", "own_share"), [((0.3, 0.01), (0, 0.15)), ((0, 0.3), (0.5, 1))])
def test_a_run_reports_how_much_the_loci_share(tmp_path, truth, own_share):
    control = simulated(tmp_path, lineage=(0, truth[0]), sigma2=truth[1]).control
    result = softclock.run(control, ess=200, out=tmp_path / "out", report=False, **DEFAULTS)
    with (tmp_path / "out/rate_variance.tsv").open() as file:
        shares = {row["part"]: float(row["share"]) for row in csv.DictReader(file, delimiter="\t")}
    assert sum(shares.values()) == pytest.approx(1, abs=1e-4) and own_share[0] < shares["own"] < own_share[1]
    assert f"{shares['own']:.0%} each locus's own" in str(result)


def test_the_inherited_part_is_the_variance_of_simulated_effects(shared):
    model, tree, ages = softclock.load(shared.control).model, shared.scenario.tree, shared.scenario.ages
    columns = model.parameters.columns()
    values = np.full((1, 1, len(columns)), 0.7)
    values[0, 0, : tree.n_tips - 1] = shared.ages
    rng = np.random.default_rng(1)
    effects = np.log([model.clock.draw_lineages(tree, ages, np.array([0.7]), rng)[0] for _ in range(4000)])
    found = part_variances(model, Draws(tuple(columns), values))["inherited"].item()
    assert found == pytest.approx(effects[:, tree.upward].var(axis=0).mean(), rel=4 * np.sqrt(2 / 4000))


def test_uncertainty_tells_sites_loci_and_neither_apart(tmp_path, shared):
    own = simulated(tmp_path, lineage=(0, 0), sigma2=0.5, ndata=4, sites=20_000).control
    runs = [(shared.control, 1), *((own, seed) for seed in (1, 2, 3))]  # u_loci has an s.d. of 0.12 over seeds
    tables = [softclock.uncertainty(control, ess=300, seed=seed, **DEFAULTS).table[1:] for control, seed in runs]
    for table in tables:
        assert table["u_S"] + table["u_loci"] + table["u_neither"] == pytest.approx(1)
    assert tables[0]["u_neither"].mean() > 0.8
    assert np.mean([table["u_loci"] - table["u_S"] for table in tables[1:]]) > 0.1


def test_the_report_draws_the_shares_and_states_every_prior(tmp_path, shared):
    keys = DEFAULTS | {"lineage_gamma": "3 7", "BDparas": "estimate 0.25 m", "turnover_beta": "2 5"}
    methods = methods_paragraph(softclock.run(shared.control, ess=100, ndata=2, out=tmp_path, **keys))
    for part in ("three normal terms", "Gamma(3, 7)", "Gamma(0.5, 1)", "Beta(2, 5)", "was 0.25", "multiplied by"):
        assert part in methods
    assert (tmp_path / "figures/rate-variance.svg").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["check"],
        ["run", "--set", "print=2"],
        pytest.param(["run", "--set", "fossilerror=1 10", "--set", "RootAge=<2"], marks=pytest.mark.slow),
        ["infinite-sites"],
        ["finite-sites", "--lengths", "500", "--replicates", "1"],
        pytest.param(["evidence"], marks=pytest.mark.slow),
        ["simulate"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_takes_the_defaults(tmp_path, command):
    data = simulated(tmp_path, tips=4, ndata=2, sites=500, fossils=2, fossil_width=0.4).control.parent
    control = softclock.init(data / "alignment.phy", data / "calibrated.tree", out=data, seed=1, ess=200).path
    assert main([command[0], str(control), *command[1:], "--no-report", "--quiet", "--out", str(tmp_path / "out")]) == 0
