import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis
from scipy import signal, stats
from scipy.special import logsumexp

from softclock.analyses.evidence import command as module
from softclock.analyses.evidence.command import evidence
from softclock.cli.main import main
from softclock.errors import InputError
from softclock.sampling.stepping_stones import Stone, sample_stone, step_between

N_SITES, N_DIFFERENT = 948, 90


def two_species(folder, **keys):
    pair = {"a": "A" * N_SITES, "b": "C" * N_DIFFERENT + "A" * (N_SITES - N_DIFFERENT)}
    return write_analysis(folder, "(a,b)'G(20,20)';", [pair], **keys)


def log_likelihood(distance):
    changed = -0.75 * np.expm1(-4 / 3 * distance)
    return N_DIFFERENT * np.log(changed / 12) + (N_SITES - N_DIFFERENT) * np.log((1 - changed) / 4)


def by_quadrature(rate_of_prior=20):
    ages, rates = np.geomspace(0.1, 4, 600)[:, None], np.geomspace(1e-3, 2, 1500)
    prior = stats.gamma.logpdf(ages, 20, scale=1 / 20) + stats.gamma.logpdf(rates, 2, scale=1 / rate_of_prior)
    cell = np.log(np.log(40) / 599 * np.log(2000) / 1499 * ages * rates)
    return logsumexp(prior + cell + log_likelihood(2 * ages * rates))


@pytest.mark.parametrize("method", ["auto", "stones"])
def test_two_species_match_quadrature(tmp_path, method):
    vary = {"rgene_gamma": ["2 20", "2 2"]}
    found = evidence(two_species(tmp_path), vary=vary, method=method, ess=500, out=tmp_path / "out")
    assert set(found.table["method"]) == {"bridge" if method == "auto" else "stones"}
    assert np.nansum(found.stones["log_ratio"]) == pytest.approx(found.table["log_evidence"].sum())
    table, truth = found.table, np.array([by_quadrature(20), by_quadrature(2)])
    assert found.converged and (table["se"] < 0.1).all()
    assert (abs(table["log_evidence"] - truth) < 4 * table["se"]).all()
    assert abs(table["log_bayes_factor"][1] - (truth[1] - truth[0])) < 4 * table["log_bayes_factor_se"][1]
    assert table["probability"].sum() == pytest.approx(1)
    assert table["probability_lower"][0] < table["probability"][0] < table["probability_upper"][0]
    assert "for rgene_gamma=2 20 over" in str(found)
    assert {"evidence.tsv", "stones.tsv", "report.html"} <= {path.name for path in (tmp_path / "out").iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "stones"])
def test_the_standard_error_is_the_scatter_between_seeds(tmp_path, method):
    table = evidence(two_species(tmp_path), vary={"seed": range(1, 41)}, method=method, ess=200).table
    scores = (table["log_evidence"] - by_quadrature()) / table["se"]
    assert abs(scores.mean()) < 4 / np.sqrt(40)
    assert stats.chi2.ppf(0.0005, 40) < (scores**2).sum() < stats.chi2.ppf(0.9995, 40)


def test_the_error_allows_for_autocorrelation():
    rng = np.random.default_rng(1)
    chains = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(200, 4, 1100)))[:, :, 100:]
    steps = [step_between(Stone(0, values, True, 1), Stone(0.5, values + 0.5, True, 1)) for values in chains]
    ratios, variances = np.array(steps)[:, :2].T
    assert abs(ratios.mean() - 0.5**2 / 2) < 4 * ratios.std() / np.sqrt(200)
    assert abs(np.log(variances.mean() / ratios.var())) < 4 * np.sqrt(2 / 200)


def test_mcmc3r_gets_the_same_from_runs_in_folders(tmp_path, monkeypatch):
    powers, stones = (np.arange(9) / 8) ** 5, []
    for number, power in enumerate(powers, 1):
        control = two_species(tmp_path / str(number), seed=number, ess=None, burnin=200, sampfreq=2, nsample=2000)
        control.write_text(control.read_text() + f"BayesFactorBeta = {power or 1e-300}\n")
        monkeypatch.chdir(control.parent)
        assert main([control.name, "--no-report", "--quiet"]) == 0
        sample = np.genfromtxt("mcmc.txt", names=True)
        assert np.allclose(sample["lnL"], log_likelihood(2 * sample["t_n3"] * sample["mu"]), atol=0.02)
        stones.append(sample["lnL"])
    weights = [np.exp(step * (values - values.max())) for step, values in zip(np.diff(powers), stones, strict=False)]
    estimate = np.log(np.mean(weights, axis=1)).sum() + np.diff(powers) @ np.max(stones[:-1], axis=1)
    error = np.sqrt(sum(each.var() / each.mean() ** 2 / 500 for each in weights))
    assert abs(estimate - by_quadrature()) < 4 * error < 0.3


def test_it_resumes_by_finished_stone_on_any_number_of_threads(tmp_path, monkeypatch, caplog):
    control, sampled = two_species(tmp_path), []
    options = {"stones": 5, "threads": 1, "report": False, "out": tmp_path / "out"}
    unbroken = evidence(control, stones=5, threads=2)

    def counted(model, power, settings):
        sampled.append(power)
        if len(sampled) == 4:
            raise KeyboardInterrupt
        return sample_stone(model, power, settings)

    monkeypatch.setattr(module, "sample_stone", counted)
    with pytest.raises(KeyboardInterrupt):
        evidence(control, **options)
    next((tmp_path / "out").rglob("beta0.0.npz")).write_bytes(b"PK\3\4 cut short")
    assert evidence(control, **options).table["log_evidence"] == unbroken.table["log_evidence"]
    assert len(sampled) == 4 + 3 + 1 and "sampled again" in caplog.text


def test_too_few_stones_are_not_trusted(tmp_path, capsys):
    words = ["evidence", str(write_analysis(tmp_path)), "--stones", "1", "--no-report", "--out", str(tmp_path / "out")]
    assert main(words) == 3
    assert "NOT CONVERGED" in capsys.readouterr().out


def test_the_approximate_likelihood_is_replaced_or_refused(tmp_path):
    control = write_analysis(tmp_path)
    exact = evidence(control, stones=1).table["log_evidence"]
    assert evidence(control, stones=1, usedata=2).table["log_evidence"] == exact
    assert main(["hessian", str(control), "--out", str(tmp_path / "fit"), "--no-report", "--quiet"]) == 0
    with pytest.raises(InputError, match=r"approximate likelihood.*state model and alpha and give the real alignment"):
        evidence(control, usedata="2 fit/out.BV", model=None, seqfile=None)
    with pytest.raises(InputError, match="needs data"):
        evidence(control, usedata=0)


def test_only_the_same_sites_are_compared(tmp_path):
    whole = sequences(200)
    first = write_analysis(tmp_path / "whole", loci=[whole])
    halves = [{name: row[start::2] for name, row in reversed(whole.items())} for start in (1, 0)]
    same = write_analysis(tmp_path / "split", "((a,(b,c)),(e,d))'B(0.9,1.1)';", halves)
    assert len(evidence(first, same, stones=1, ess=50).table) == 2
    shifted, swapped = whole | {"a": whole["a"][1:] + whole["a"][0]}, whole | {"a": whole["d"], "d": whole["a"]}
    for loci in (halves[:1], [shifted], [swapped]):
        with pytest.raises(InputError, match="different data"):
            evidence(first, write_analysis(tmp_path / "other", loci=loci))
