"""Five species that both programs run from the same files: the posteriors must agree within Monte Carlo error.

The cases keep clear of what PAML 4.9j cannot run, or is known to get wrong.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from arviz_stats.base import array_stats

import softclock
from softclock.cli.main import main

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("mcmctree"), reason="needs PAML")]

MAX_Z, LEAST_ESS, TAIL = 4.5, 200, 0.05
TRUTH = "(((a:0.2,b:0.2):0.4,c:0.6):0.4,(d:0.45,e:0.45):0.55);"
FOSSILS = "(((a,b)'B(0.15,0.3)',c),(d,e))'B(0.9,1.1)';"
DATED = "(((a_2000,b_1985),c_1960),(d_1975,e_1995));"
DATES = {"TipDate": "1 100", "RootAge": "B(0.8,1.3)", "BDparas": "2 1 0.1 1.8"}
SETTINGS = {
    "seed": 1,
    "seqfile": "alignment.phy",
    "treefile": "species.tree",
    "mcmcfile": "mcmc.txt",
    "outfile": "out",
    "usedata": 1,
    "clock": 2,
    "model": 0,
    "alpha": 0,
    "ncatG": 3,
    "BDparas": "2 1 0.3",
    "rgene_gamma": "4 20",
    "sigma2_gamma": "2 8",
    "kappa_gamma": "6 2",
    "alpha_gamma": "2 2",
    "print": 1,
    "burnin": 2000,
    "nsample": 10_000,
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(options="", truth=TRUTH):
    if truth:
        Path("truth.tree").write_text(truth)
        options += " --tree truth.tree"
    arguments = f"simulate --sites 200 --seed 5 --out data --quiet --no-report {options}"
    assert main(arguments.split()) == 0
    shutil.copy("data/alignment.phy", ".")


def write_control(tree, **settings):
    Path("species.tree").write_text(f"5 1\n{tree}\n")
    Path("run.ctl").write_text("".join(f"{key} = {value}\n" for key, value in (SETTINGS | settings).items()))


def effective_size(chains):
    return min(array_stats.ess(chains, method="bulk"), array_stats.ess(chains, method="tail", prob=(TAIL, 1 - TAIL)))


def z_score(ours, theirs):
    """The largest of three differences: in the mean, and in the share of draws in each tail."""
    sizes = effective_size(ours), effective_size(theirs[None])
    assert min(sizes) > LEAST_ESS
    noise = np.sqrt(1 / sizes[0] + 1 / sizes[1])
    limits = np.quantile(theirs, [TAIL, 1 - TAIL])
    # The arcsine of a root makes a share's standard error the same at every share.
    shares = [2 * np.arcsin(np.sqrt(np.mean(draws.reshape(-1, 1) < limits, axis=0))) for draws in (ours, theirs)]
    return max(abs(ours.mean() - theirs.mean()) / theirs.std(), *abs(shares[0] - shares[1])) / noise


def assert_same_posterior(tree=FOSSILS, sampfreq=10, **settings):
    write_control(tree, sampfreq=sampfreq * (5 if settings.get("usedata") == 0 else 1), **settings)
    subprocess.run(["mcmctree", "run.ctl"], check=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=600)
    theirs = np.genfromtxt("mcmc.txt", names=True)
    ours = softclock.run("run.ctl", ess=3000, threads=1).draws
    assert ours.columns == theirs.dtype.names[1:]
    scores = {name: z_score(ours[name], theirs[name]) for name in ours.columns}
    assert max(scores.values()) < MAX_Z, scores


@pytest.mark.parametrize("transform", range(4))
def test_each_transform_with_missing_species_and_an_empty_branch(transform):
    simulate("--loci 2 --missing 0.15 --model JC69", TRUTH.replace("a:0.2,b:0.2):0.4", "a:0.002,b:0.002):0.598"))
    tree = "(((a,b),c)'B(0.5,0.7)',(d,e))'B(0.9,1.1)';"
    write_control(tree, ndata=2)
    assert main(["hessian", "run.ctl", "--out", "fits", "--quiet", "--no-report"]) == 0
    assert_same_posterior(tree, ndata=2, usedata=f"2 fits/out.BV {transform}")


@pytest.mark.parametrize(("model", "alpha", "cleandata"), [(1, 0.5, 0), (2, 0, 0), (3, 0, 0), (3, 0.5, 1)])
def test_substitution_models_with_ambiguous_sites(model, alpha, cleandata):
    simulate("--sites 100 --frequencies 0.4 0.1 0.3 0.2")
    rng, (header, *rows) = np.random.default_rng(1), Path("alignment.phy").read_text().strip().splitlines()
    for index, (name, sites) in enumerate(map(str.split, rows)):
        blurred = np.where(rng.random(len(sites)) < 0.06, rng.choice(list("YRMKSWHBVD-N?"), len(sites)), list(sites))
        rows[index] = f"{name}  {''.join(blurred)}"
    Path("alignment.phy").write_text("\n".join([header, *rows, ""]))
    assert_same_posterior(sampfreq=2, model=model, alpha=alpha, cleandata=cleandata)


@pytest.mark.parametrize("usedata", [0, 1])
def test_lower_upper_and_gamma_calibrations(usedata):
    simulate()
    assert_same_posterior("(((a,b)'L(0.15,0.2,0.5)',c),(d,e)'U(0.5,0.1)')'G(50,50)';", usedata=usedata, clock=3)


def test_hard_bounds_that_the_data_press_against():
    simulate()
    assert_same_posterior("(((a,b)'B(0.4,0.6,1e-300,0.1)',c)'U(0.55,1e-300)',(d,e))'B(0.9,1.1,1e-300,1e-300)';")


@pytest.mark.parametrize("clock", [1, 2, 3])
def test_conditional_iid_rates_over_loci_with_missing_species(clock):
    simulate("--loci 3 --missing 0.3 --sites 100")
    assert_same_posterior(sampfreq=3, ndata=3, clock=clock, rgene_gamma="4 20 3 1", sigma2_gamma="4 16 3")


@pytest.mark.parametrize("usedata", [0, 1])
@pytest.mark.parametrize("clock", [1, 2, 3])
def test_dated_tips(clock, usedata):
    write_control(DATED, clock=clock, **DATES)
    simulate("run.ctl", truth=None)
    assert_same_posterior(DATED, clock=clock, usedata=usedata, **DATES)


@pytest.mark.parametrize("usedata", [0, 1])
def test_fossil_errors_with_one_fossil_far_too_old(usedata):
    simulate()
    tree = "(((a,b)'B(0.5,0.7)',c),(d,e)'B(0.35,0.55)')'B(0.9,1.1)';"
    assert_same_posterior(tree, usedata=usedata, clock=1, fossilerror="1 4 1", RootAge="'<1.5'")


@pytest.mark.parametrize("clock", [1, 2, 3])
def test_continuous_characters_beside_dna(clock):
    simulate("--characters 20")
    assert_same_posterior(ndata=2, clock=clock, model=1)


def test_continuous_characters_alone_with_population_variance():
    simulate("--characters 20")
    characters = Path("alignment.phy").read_text().split("\n\n")[1]
    Path("alignment.phy").write_text(characters.replace("M 0 0", "M 0.02 -1.5"))
    assert_same_posterior()


@pytest.mark.parametrize("usedata", [0, 1])
def test_braced_nodes_at_different_depths(usedata):
    simulate()
    assert_same_posterior("(((a,b)'#1 B{0.2,0.5}',c),(d,e)'#1')'B(0.9,1.1)';", usedata=usedata, duplication=1, clock=3)


@pytest.mark.parametrize("power", [1e-300, 0.05])
def test_power_posteriors(power):
    simulate()
    assert_same_posterior(model=1, BayesFactorBeta=power)


@pytest.mark.parametrize("clock", [1, 2, 3])
def test_a_very_short_alignment(clock):
    simulate("--sites 8")
    assert_same_posterior(clock=clock, model=1, alpha=0.5)


@pytest.mark.parametrize("clock", [1, 2, 3])
def test_a_saturated_alignment(clock):
    simulate("--rate 4 --model JC69")
    assert_same_posterior(sampfreq=3, clock=clock, rgene_gamma="2 0.5", sigma2_gamma="2 4")


def test_branch_rates_with_a_locus_of_two_species_and_a_species_in_none():
    simulate("--loci 2")
    blocks = [block.splitlines()[1:] for block in Path("alignment.phy").read_text().split("\n\n")]
    Path("alignment.phy").write_text("\n".join(["2 200", *blocks[0][1:3], "4 200", *blocks[1][:4], ""]))
    assert_same_posterior(ndata=2, clock=3, print=2)
