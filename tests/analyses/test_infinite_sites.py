import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis
from scipy import integrate, stats

import softclock
from softclock.analyses.evolving import evolve_alignment
from softclock.analyses.example import bundled
from softclock.analyses.hessian import fit_loci
from softclock.analyses.infinite_sites.clock_distances import clock_distances
from softclock.analyses.infinite_sites.limit import limit_of
from softclock.analyses.run.posterior import sample_posterior
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.likelihood.clock_fit import fit_clock
from softclock.likelihood.fit import fit_branches
from softclock.model.loci import Locus, LocusTree
from softclock.model.specification import Likelihood
from softclock.parallel import Executor
from softclock.runs.widths import Intervals

PRIMATES = bundled("ctl/primates.ctl")


def without_data(folder, tree, distances, **keys):
    (folder / "species.tree").write_text(tree)
    (folder / "FixedDsClock1.txt").write_text(distances)
    keys = {"seed": 1, "treefile": "species.tree", "BDparas": "1 1 0 C", "rgene_gamma": "1 1"} | keys
    (folder / "limit.ctl").write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    return folder / "limit.ctl"


def assert_root_follows(limit, density, low, high):
    ages = np.linspace(low, high, 20001)
    heights = density(ages)
    cumulative = integrate.cumulative_trapezoid(heights, ages, initial=0)
    mean = np.trapezoid(ages * heights, ages) / cumulative[-1]
    expected = [mean, *np.interp([0.5, 0.025, 0.975], cumulative / cumulative[-1], ages)]
    found = limit.ages[0][["mean", "median", "lower", "upper"]].tolist()
    assert found == pytest.approx(expected, abs=3e-4 * (expected[3] - expected[2]))


def with_loci(analysis, ages, n_sites, spread, species=(None, None)):
    """Two loci whose log rates vary among branches by `spread`."""
    model, rng, loci = analysis.model, np.random.default_rng(5), []
    durations = model.tree.durations(np.array([0.0] * model.tree.n_tips + ages))
    for rate, tips in zip((0.05, 0.1), species, strict=True):
        tree = LocusTree.of(model.tree, None if tips is None else np.array(tips))
        lengths = tree.branch_lengths(rate * durations * rng.lognormal(0, spread, len(durations)))
        loci.append(Locus(tree, evolve_alignment(tree, model.substitution, lengths, [], n_sites, rng)))
    return replace(analysis, model=replace(model, loci=tuple(loci)))


def test_two_species_follow_equation_14(tmp_path):
    limit = softclock.infinite_sites(without_data(tmp_path, "(a,b)'G(2,2)';", "2\n0.5", rgene_gamma="2 4"))
    gamma = stats.gamma.pdf
    assert_root_follows(limit, lambda t: gamma(t, 2, scale=1 / 2) * gamma(0.5 / t, 2, scale=1 / 4) / t, 1e-3, 15)
    # By symmetry the rate has the age's distribution, at half its scale.
    age, rate = limit.summary[["mean", "lower", "upper", "hpd_lower", "hpd_upper"]].tolist()
    assert rate == pytest.approx(np.array(age) / 2, rel=5e-3)


@pytest.mark.parametrize("iid", [0, 1])
def test_several_loci_follow_their_rate_prior(tmp_path, iid):
    heights = np.array([0.2, 0.9, 0.4])
    control = without_data(tmp_path, "((a,b),c)'G(4,4)';", "3\n0.2 0.1\n0.9 0.4", ndata=3, rgene_gamma=f"3 5 2 {iid}")

    def density(ages):
        rates = heights[:, None] / ages
        if iid:
            mu_bars = np.geomspace(1e-3, 20, 300)[:, None]
            joint = stats.gamma.pdf(mu_bars, 3, scale=1 / 5) * np.prod(
                [stats.gamma.pdf(rate, 2, scale=mu_bars / 2) for rate in rates], axis=0
            )
            of_rates = np.trapezoid(joint * mu_bars, np.log(mu_bars), axis=0)
        else:  # the loci's shares of the total do not change with the age
            of_rates = stats.gamma.pdf(rates.mean(axis=0), 3, scale=1 / 5) / rates.sum(axis=0) ** 2
        return stats.gamma.pdf(ages, 4, scale=1 / 4) / ages * of_rates * ages ** (3 - 2 - 3)

    assert_root_follows(softclock.infinite_sites(control), density, 0.02, 8)


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_the_sliver_between_conflicting_hard_bounds_is_found(tmp_path, overlap):
    tree = f"((a,b)'B(0.8,{1 + overlap},1e-300,1e-300)',c)'B(2,2.4,1e-300,1e-300)';"
    limit = softclock.infinite_sites(without_data(tmp_path, tree, "3\n2 1"))
    assert_root_follows(limit, lambda t: np.exp(-2 / t), 2, 2 + 2 * overlap)


def test_hard_bounds_that_exclude_each_other_are_named(tmp_path):
    tree = "((a,b)'B(0.8,0.9,1e-300,1e-300)',c)'B(2,2.4,1e-300,1e-300)';"
    with pytest.raises(InputError, match=r"minimum on \(a, c\) and the hard maximum on \(a, b\)"):
        softclock.infinite_sites(without_data(tmp_path, tree, "3\n2 1"))


def test_one_locus_has_the_distances_of_the_clock_fit():
    model = softclock.load(PRIMATES, ndata=1).model
    (locus,) = model.loci
    expected = fit_clock(locus, model.substitution, fit_branches(locus, model.substitution), None).lengths
    ratios, (root,) = clock_distances(model, Executor(1))
    found = locus.tree.branch_lengths(model.tree.durations(np.concatenate([np.zeros(6), root * ratios])))
    assert found == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {"clock": 1},
        {"clock": 1, "usedata": 2, "rgene_gamma": "2 40 1 1", "BDparas": "3 1 0.2 M"},
        {"clock": 2},
        {"clock": 3},
    ],
)
def test_the_limit_is_the_posterior_for_very_long_sequences(keys):
    analysis = softclock.load(PRIMATES, **{"model": 0, "alpha": 0, "ess": 2000} | keys)
    spread = 0.2 * (keys["clock"] > 1)
    analysis = with_loci(analysis, [0.57, 0.3, 0.17, 0.09, 0.07], 10**9, spread, (None, [0, 2, 3, 4]))
    if analysis.route:
        model = replace(fit_loci(analysis.model, Executor(1)).model, likelihood=Likelihood.APPROXIMATE)
        analysis = replace(analysis, model=model, route="")
    run, limit = sample_posterior(analysis, Executor(1)).result, limit_of(analysis, Executor(1))
    finite, exact = Intervals.of(run.draws), Intervals.of(limit.draws)
    assert np.all(abs(finite.mean - exact.mean) < 4 * np.sqrt(2 / 2000) * run.draws.ages.std(axis=(0, 1)))
    assert np.all(abs(finite.width - exact.width) < 4 * np.sqrt(2) * finite.width_error)


def test_nodes_that_share_an_age_count_once(tmp_path):
    tree = "((a,b) #1,(c,d) #1)'G(4,4)';"
    limit = softclock.infinite_sites(without_data(tmp_path, tree, "4\n0.5 0.2 0.2", duplication=1))
    # Under cross-bracing the prior is the calibrations alone, and there are two free ages and one rate.
    assert_root_follows(limit, lambda t: stats.gamma.pdf(t, 4, scale=1 / 4) * np.exp(-0.5 / t), 1e-3, 10)


def test_an_age_that_no_locus_sees_is_refused_under_the_strict_clock():
    analysis = softclock.load(PRIMATES, model=0, alpha=0)
    analysis = with_loci(analysis, [0.57, 0.3, 0.17, 0.09, 0.07], 1000, 0, ([0, 2, 3, 4, 5], [1, 2, 3, 5]))
    with pytest.raises(InputError, match=r"no locus measures the age of \(human, chimp\)"):
        limit_of(analysis, Executor(1))


def test_a_row_of_gaps_counts_as_a_missing_species(tmp_path):
    control = write_analysis(tmp_path, loci=[sequences(), sequences() | {"b": "-" * 2000}], clock=2, ess=100)
    assert softclock.infinite_sites(control).analysis.model.loci[1].tree.tips.tolist() == [0, 2, 3, 4]


def test_an_earlier_sample_does_not_stay_beside_a_strict_limit(tmp_path):
    for clock in (2, 1):
        softclock.infinite_sites(PRIMATES, clock=clock, ess=100, out=tmp_path, report=False)
    assert not any((tmp_path / name).exists() for name in ("mcmc.txt", "draws.npz", "FigTree.tre", "out"))
    assert (tmp_path / "mcmc.backup1.txt").exists()


def test_a_branch_of_length_zero_is_raised_and_reported(caplog):
    analysis = softclock.load(PRIMATES, model=0, alpha=0, clock=2, ess=100)
    limit = limit_of(with_loci(analysis, [0.57, 0.3, 0.17, 0.09, 1e-9], 2000, 0), Executor(1))
    assert "estimated at about zero" in caplog.text
    assert min(locus.fit.lengths.min() for locus in limit.analysis.model.loci) == pytest.approx(0.5 / 2000)


def test_a_file_of_distances_is_read_only_when_asked_for(tmp_path):
    control = softclock.example("two-species", tmp_path).control
    (tmp_path / "FixedDsClock1.txt").write_text("2\n5")
    heights = [
        np.prod(softclock.infinite_sites(control, fixed_distances=asked).summary["median"]) for asked in (False, True)
    ]
    assert heights == [pytest.approx(0.5, abs=0.1), pytest.approx(5)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fossilerror": "2 20 1", "RootAge": "<2"}, "fossilerror"),
        ({"fixed_distances": True}, "no file .*FixedDsClock1.txt"),
        ({"seqfile": None}, "name the data with seqfile"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        softclock.infinite_sites(PRIMATES, **keys)


@pytest.mark.parametrize("options", [[], ["--set", "clock=2", "--ess", "200", "--no-report"]])
def test_the_limit_has_a_folder_of_its_own(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    assert main(["infinite-sites", str(PRIMATES), *options]) == 0
    assert "limit of infinitely many sites" in capsys.readouterr().out
    folder = tmp_path / "primates.results" / "infinite-sites"
    assert {path for path in tmp_path.rglob("*") if folder not in path.parents} == {folder, folder.parent}
    with (folder / "ages.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert (rows[0]["name"], rows[0]["unit"]) == ("Anthropoidea", "Ma")
    assert json.loads((folder / "run.json").read_text())["converged"]
    assert options or "not the posterior" in (folder / "report.html").read_text()


def test_the_papers_limits(shared):
    folders = sorted((shared / "paper_cases").iterdir())
    assert folders
    for folder in folders:
        expected = json.loads((folder / "limit.expected.json").read_text())["root"]
        root = softclock.infinite_sites(folder / "limit.ctl").ages[0]
        assert {key: root[key] for key in expected} == pytest.approx(expected, abs=2e-4)
