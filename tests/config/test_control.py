from operator import attrgetter
from pathlib import Path

import pytest

from softclock.config.load import Needs, load, load_beside, load_with
from softclock.errors import InputError
from softclock.model.calibrations import Calibration
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import FossilError, Likelihood, Transform
from softclock.model.time_priors import BirthDeath

RESPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no spaces": lambda text: text.replace(" = ", "=").encode(),
    "hard spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "upper-case keys": lambda text: text.replace("seqfile", "SEQFILE").replace("RootAge", "rootage").encode(),
    "comments": lambda text: text.replace("\n", "  * 0: no; >0.5, 2 in.BV (clock=3)\n\n# clock = 1\n").encode(),
    "hash comments": lambda text: text.replace("\n", " # 3 or 4\n").encode(),
    "unmarked comments": lambda text: text.replace("\n", "   as usual\n").encode(),
    "comment in Latin-1": lambda text: f"* Müller's priors\n{text}".encode("latin-1"),
    "comment in Chinese": lambda text: f"* 分歧时间\n{text}".encode(),
    "title": lambda text: f"Ape dates, second try\n{text}".encode(),
    "keys after the closing note": lambda text: f"*** Note: Make your window wider\n{text}".encode(),
    "quoted paths": lambda text: text.replace("apes.phy", '"apes.phy"').replace("apes.tree", "'apes.tree'").encode(),
    "Windows paths": lambda text: text.replace("apes.phy", ".\\apes.phy").encode(),
}


@pytest.mark.parametrize("respell", RESPELLINGS.values(), ids=RESPELLINGS)
def test_respelt_file_means_the_same(study, clean, respell):
    assert study.meaning(load(study.write("other.ctl", respell(study.control())))) == clean


@pytest.mark.parametrize(
    "keys",
    [
        {"BDparas": "1 1 0"},
        {"BDparas": "1,1,0"},
        {"BDparas": "1, 1, 0 Conditional"},
        {"BDparas": None},
        {"BDparas": '"1 1 0 c"', "usedata": "'1'"},
        {"BDparas": "1\uff0c1\uff0c0"},
        {"RootAge": "<.3"},
        {"RootAge": '"<0.3"'},
        {"RootAge": "U(.3)"},
        {"RootAge": ">0<.3"},
        {"RootAge": "\u2018<.3\u2019"},
        {"finetune": "1: .1 .1 .1 .1 .1"},
        {"finetune": "1: .1 .1 .1 .1 .1 .1"},
        {"rgene_gamma": "2 4 1"},
        {"rgene_gamma": "2 4 1 0"},
        {"rgene_gamma": "2 4 0"},
        {"ndata": "0", "ncatG": "0"},
        {"ndata": None, "model": None, "alpha": None},
        {"nsample": "1,000"},
        {"nsample": "1 000"},
        {"nsample": "1e3"},
        {"clock": "2   1: global clock; 2: independent"},
        {"model": "JC69", "clock": "independent"},
        {"checkpoint": "1 0.02 s.ckpt", "noisy": "3", "icode": "0", "aaRatefile": "/old/cluster/lg.dat"},
        {"TipDate": "0", "fossilerror": "0", "duplication": "0", "cleandata": "0"},
    ],
    ids=str,
)
def test_equivalent_settings(study, clean, keys):
    assert study.meaning(study.load(**keys)) == clean


@pytest.mark.parametrize(
    ("keys", "field", "expected"),
    [
        ({"BDparas": "1 1 .1 m"}, "time_prior", BirthDeath(1, 1, 0.1, multiplicative=True)),
        ({"BDparas": "1,1,0.5"}, "time_prior", BirthDeath(1, 1, 0.5)),
        ({"BDparas": "1 1 .1 * multiplicative"}, "time_prior", BirthDeath(1, 1, 0.1)),
        ({"BDparas": "2 1 .1 1.5"}, "time_prior", BirthDeath(2, 1, 0.1)),
        ({"RootAge": "B(2, 4, .01, .01)"}, "root_age", Calibration("B", (2, 4, 0.01, 0.01))),
        ({"RootAge": "'<120'"}, "root_age", Calibration("U", (120, 0.025))),
        ({"RootAge": "'G(20,100)'"}, "root_age", Calibration("G", (20, 100))),
        ({"RootAge": "B(0,1,.1,.2)"}, "root_age", Calibration("U", (1, 0.1))),
        ({"rgene_gamma": "2 30 3 1"}, "rate_prior", LocusPrior(2, 30, 3, iid=True)),
        ({"rgene_gamma": "2 30 3 1"}, "clock.sigma2_prior", LocusPrior(1, 10, 1, iid=True)),
        ({"clock": "1"}, "clock.sigma2_prior", None),
        ({"BayesFactorBeta": "1e-300"}, "power", 1e-300),
        ({"BayesFactorBeta": "0"}, "power", 0),
        ({"fossilerror": "1 10"}, "fossil_error", FossilError(1, 10, 1)),
        ({"fossilerror": "1 10 0"}, "fossil_error", FossilError(1, 10, 0)),
    ],
    ids=str,
)
def test_values(study, keys, field, expected):
    assert attrgetter(field)(study.load(**keys).model) == expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"clock": ""}, "run.ctl:6: clock has no value"),
        ({"clock": "* 2"}, "clock has no value"),
        ({"clock": "4"}, "clock cannot be 4"),
        ({"clock": "relaxed"}, "1 (strict), 2 (independent)"),
        ({"burn_in": "10"}, "run.ctl:14: unknown key burn_in. Did you mean burnin?"),
        ({"fix_alpha": "1"}, "unknown key fix_alpha"),
        ({"extra": "burnin: 100"}, "has no `=`"),
        ({"extra": "burnin 100"}, "has no `=`"),
        ({"alpha": "0,5"}, "decimal mark"),
        ({"rgene_gamma": "2 7,81"}, "decimal mark"),
        ({"nsample": "20.000"}, "whole number"),
        ({"nsample": "2 500"}, "whole number"),
        ({"nsample": "20k"}, "cannot read"),
        ({"nsample": "1e999"}, "cannot read"),
        ({"rgene_gamma": "2"}, "shape rate"),
        ({"rgene_gamma": "2 0"}, "must be positive"),
        ({"BDparas": "1 1 2"}, "sampling fraction"),
        ({"usedata": "4"}, "0 (prior), 1 (exact"),
        ({"usedata": "2 in.BV 7"}, "no transform 7"),
        ({"model": "9"}, "model = 9 is not supported"),
        ({"model": "GTR+I+G"}, "not supported"),
        ({"alpha": ".5", "ncatG": "1"}, "ncatG cannot be 1"),
        ({"seqtype": "1"}, "codon models are not supported"),
        ({"sampler": "nuts"}, "metropolis or emcee"),
        ({"outfile": "my run.txt", "mcmcfile": "./my run.txt"}, "one file"),
        ({"treefile": None}, "no treefile"),
        ({"seqfile": None}, "add seqfile"),
        ({"seqfile": "ape.phy"}, "Did you mean apes.phy?"),
        ({"fossilerror": "1 10 2"}, "needs 2 calibrations"),
        ({"fossilerror": "1 10", "duplication": "1"}, "keep one"),
        ({"timeunit": "long"}, "like 100 Myr"),
    ],
    ids=str,
)
def test_refusals(study, keys, words):
    assert words in study.refusal(**keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"BDparas": "1 1 0"}, "no flag: using the conditional prior"),
        ({"extra": "clock = 3"}, "clock is set on lines 6 and 14"),
        ({"extra": "burnin = 5 * of the chainprint = 1"}, "print is inside the comment on line 14"),
        ({"checkpoint": "1"}, "always on"),
        ({"finetune": "1: .1"}, "finetune is not needed"),
        ({"rgene_gamma": None, "rgene_gama": "2 4"}, "read rgene_gama as rgene_gamma"),
        ({"usedata": None}, "prior alone"),
        ({"BayesFactorBeta": "0"}, "samples the prior"),
        ({"BayesFactorBeta": ".5", "usedata": "0"}, "no effect"),
        ({"rgene_gamma": "2 2000"}, "another unit of time"),
        ({"rgene_gamma": "2 .02"}, "another unit of time"),
    ],
    ids=str,
)
def test_notices(study, keys, words):
    assert words in study.notices(**keys)


def test_clean_file_has_no_notices(study):
    assert study.load().notices == ()


def test_problems_in_every_file_are_reported_together(study):
    sequences = study.phylip().replace("Homo", "Hono").replace("Pongo", "Pongoo")
    message = study.refusal(burn_in=1, clock=7, tree=study.labelled("'B(.08,.06)'"), sequences=sequences)
    for words in ("burnin?", "clock cannot", "exceeds maximum", "Did you mean Homo?", "Did you mean Pongo?"):
        assert words in message


def test_last_of_a_repeated_key_wins(study):
    assert study.load("clock = 3").model.clock.number == 3


@pytest.mark.parametrize(
    ("written", "level", "rates"), [(None, 1, False), ("0", 0, False), ("500", 2, True), ("-1", -1, False)]
)
def test_print(study, written, level, rates):
    analysis = study.load(print=written)
    assert (analysis.print_level, analysis.chain.branch_rates) == (level, rates)


def test_summarising_needs_no_data(study):
    assert study.load(print=-1, usedata="2 gone.BV", seqfile="gone.phy").model.likelihood == Likelihood.APPROXIMATE


@pytest.mark.parametrize("seed", [None, "-77", "0"])
def test_seed_is_drawn(study, seed):
    analysis = study.load(seed=seed)
    assert analysis.seed_drawn and analysis.chain.seed > 0
    assert analysis.settings["seed"] == str(analysis.chain.seed)


def test_ess_replaces_the_counts(study):
    assert [study.load(**keys).chain.ess for keys in ({}, {"ess": 200}, {"nsample": None})] == [None, 200, 1000]


def test_only_checkpoint_2_resumes(study):
    assert [study.load(checkpoint=mode).resume for mode in (None, "1 0.1", "2 0.1 a.ckpt")] == [False, False, True]


def test_names_may_hold_spaces(study, clean):
    study.write("my data/ape genes.phy", study.phylip())
    analysis = study.load(seqfile="my data/ape genes.phy * real", outfile="run one.txt", mcmcfile="run two.txt")
    assert study.meaning(analysis) == clean
    assert (analysis.outfile, analysis.mcmcfile) == ("run one.txt", "run two.txt")


def test_missing_file_is_shown_in_full(study):
    assert str(Path("no such/file.tree").absolute()) in study.refusal(treefile="no such/file.tree")


def test_utf16_is_named(study):
    with pytest.raises(InputError, match="save the file as plain text in UTF-8"):
        load(study.write("wide.ctl", study.control().encode("utf-16")))


def test_inputs_beside_the_control_file(study, clean):
    study.write("a/run.ctl", study.control(treefile="other.tree"))
    study.write("a/other.tree", study.tree)
    study.write("a/apes.phy", study.phylip())
    assert study.meaning(load("a/run.ctl")) == clean
    study.write("other.tree", study.labelled("'>.05'"))
    with pytest.raises(InputError, match=r"other\.tree and .*a/other\.tree differ"):
        load("a/run.ctl")
    analysis = load_beside("a/run.ctl")
    assert study.meaning(analysis) == clean
    assert set(analysis.inputs) == {Path("a", name).absolute() for name in ("run.ctl", "other.tree", "apes.phy")}


def test_overrides_take_python_values(study):
    study.load()
    analysis = load("run.ctl", CLOCK=3, rgene_gamma=(2, 8.5), cleandata=True, treefile=Path("apes.tree"), nsample=None)
    assert (analysis.model.clock.number, analysis.model.rate_prior, analysis.chain.ess) == (3, LocusPrior(2, 8.5), 1000)
    assert analysis.model.loci[0].data.n_sites == 26
    with pytest.raises(InputError, match=r"--set clok: unknown key clok\. Did you mean clock"):
        load("run.ctl", clok=1)


def test_iqtree_control_file(study):
    study.write("x.hessian", study.bv())
    dummy = study.phylip(dict.fromkeys(study.sequences, "A"))
    model = study.load(
        usedata="2 * 2: approximate",
        hessianfile="x.hessian",
        ckpfile="x.ckp",
        BDparas="1,1,0.5",
        model=7,
        sequences=dummy,
    ).model
    assert model.loci[0].data is None
    assert model.loci[0].fit.lengths.tolist() == study.lengths.tolist()


@pytest.mark.parametrize(
    ("usedata", "transform"),
    [("2", 3), ("2 in.BV", 3), ("2 ./in.BV 1", 1), ("2 in.BV 0 * none", 0), ("2 h/my in.BV 2", 2), ("2* note", 3)],
)
def test_transform(study, usedata, transform):
    study.write("in.BV", study.bv())
    study.write("h/my in.BV", study.bv())
    assert study.load(usedata=usedata).model.transform == Transform(transform)


def test_bare_override_of_usedata_keeps_the_file(study):
    study.load(usedata=f"2 {study.write('other.BV', study.bv())} 1")
    assert load("run.ctl", usedata=2).model.transform == Transform.SQRT


def test_hessian_needs_no_priors(study):
    absent = dict.fromkeys(("clock", "RootAge", "BDparas", "rgene_gamma", "sigma2_gamma", "nsample"))
    analysis = study.load(usedata=3, model=4, alpha=0.5, ncatG=5, **absent)
    assert analysis.hessian_only and analysis.notices == ()
    assert (analysis.model.substitution.name, analysis.model.substitution.n_classes) == ("HKY85", 5)


def test_commands_say_what_they_need(study):
    study.write("run.ctl", study.control(seqfile=None, ndata=3))
    model = load_with("run.ctl", needs=Needs.PRIORS).model
    assert model.likelihood == Likelihood.NONE and [locus.data for locus in model.loci] == [None] * 3
    study.write("run.ctl", study.control(RootAge=None, sigma2_gamma=None))
    assert list(load_with("run.ctl", needs=Needs.DATA).model.calibrations) == [7]


@pytest.mark.parametrize(("model", "name"), [(5, "T92"), (6, "TN93"), (7, "GTR"), ("rev", "GTR"), ("hky+G6", "HKY85")])
@pytest.mark.parametrize("usedata", [1, 2, 3])
def test_nucleotide_models(study, usedata, model, name):
    substitution = study.load(usedata=usedata, model=model, alpha=1, ncatG=6, kappa_gamma="4 2").model.substitution
    assert (substitution.name, substitution.n_classes, substitution.kappa_prior) == (name, 6, Gamma(4, 2))


@pytest.mark.parametrize(
    ("keys", "name", "matrix"),
    [
        ({"model": 0}, "Poisson", ""),
        ({"model": 1}, "proportional", ""),
        ({"model": 2, "aaRatefile": "wag.dat"}, "empirical", "WAG"),
        ({"model": 3, "aaRatefile": "/old/cluster/lg.dat"}, "empirical+F", "LG"),
        ({"model": "JTT+F"}, "empirical+F", "JTT"),
    ],
)
def test_protein_models(study, keys, name, matrix):
    proteins = study.phylip({name: row.replace("T", "L").replace("G", "E") for name, row in study.sequences.items()})
    model = study.load(seqtype=2, sequences=proteins, **keys).model
    assert (model.substitution.name, model.substitution.matrix_name, model.n_states) == (name, matrix, 20)


def test_dead_matrix_path_matters_only_where_it_is_used(study):
    keys = {"seqtype": 2, "model": 2, "aaRatefile": "/old/cluster/mtzoa.dat"}
    assert "mtzoa.dat" in study.refusal(**keys)
    study.write("in.BV", study.bv())
    assert study.load(usedata=2, **keys).model.substitution is None
