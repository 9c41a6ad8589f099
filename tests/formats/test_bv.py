import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from softclock.config.load import load
from softclock.errors import InputError
from softclock.formats.bv import bv_lines
from softclock.formats.fixed_distances import read_fixed_heights, read_fixed_lengths
from softclock.model.loci import BranchFit, Locus, LocusTree
from softclock.model.specification import Likelihood

ROTATED = "((Hylobates: 0.07, Pongo: 0.06): 0.05, Gorilla: 0.04, (Pan: 0.03, Homo: 0.02): 0.01);"
ROTATED_ORDER = [4, 6, 5, 3, 0, 2, 1]

FORMS = {
    "plain": lambda study: study.bv(),
    "windows": lambda study: "\ufeff" + study.bv().replace("\n", "\r\n").replace(" ", "\t"),
    "wrapped": lambda study: re.sub(r"(\d) ", "\\1\n", study.bv()),
    "title": lambda study: "Apes, run 2\n" + study.bv().replace("-101 ", "-1.01e+002 "),
    "tree rotated since": lambda study: study.bv(ROTATED, ROTATED_ORDER),
    "numbers in the tree file's order": lambda study: study.bv(ROTATED),
    "upper triangle differs": lambda study: study.bv().replace("-101 -2 ", "-101 -99 "),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("seqfile", ["apes.phy", None])
def test_numbers_land_on_their_branches(study, form, seqfile):
    study.write("in.BV", form(study))
    fit = study.load(usedata=2, seqfile=seqfile).model.loci[0].fit
    for found, expected in zip(vars(fit).values(), (study.lengths, study.gradient, study.hessian), strict=True):
        np.testing.assert_allclose(found, expected)


def test_rotation_is_mentioned(study):
    study.write("in.BV", study.bv(ROTATED, ROTATED_ORDER))
    assert "in.BV lists branches in another order than the tree; matched by clade" in study.notices(usedata=2)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda s: s.bv(s.bv_tree.replace("Pan", "x").replace("Gorilla", "Pan").replace("x", "Gorilla")),
            "1 clade of the species tree is not in this file's tree, for example (Homo, Pan). Recompute",
        ),
        (lambda s: s.bv(order=ROTATED_ORDER), "cannot be matched"),
        (lambda s: s.bv()[:-30], "ends within the Hessian"),
        (lambda s: s.bv().replace("-101", "nan"), "not finite"),
        (lambda s: s.bv().replace("-101", "-1,01"), "in.BV:10: '-1,01' stands where the Hessian needs a number"),
        (lambda s: s.bv().replace("-101", "-101 0"), "more numbers"),
        (lambda s: s.bv().replace("Hessian", ""), "the word Hessian"),
        (lambda s: s.bv().replace("Pongo", "Pong"), "Did you mean Pongo?"),
        (lambda s: s.bv(re.sub(r": [\d.]+", "", s.bv_tree)), "lacks branch lengths"),
        (lambda s: "", "no tree"),
    ],
)
def test_refusals(study, spoil, words):
    study.write("in.BV", spoil(study))
    assert words in study.refusal(usedata=2)


def test_blocks_against_loci(study):
    study.write("in.BV", study.bv() * 2)
    assert "in.BV has 2 blocks but ndata = 1" in study.notices(usedata=2)
    assert len(study.load(usedata=2, seqfile=None, ndata=None).model.loci) == 2
    assert "2 blocks for 3 loci" in study.refusal(usedata=2, sequences=study.phylip() * 3, ndata=3)
    del (fewer := dict(study.sequences))["Pan"]
    assert "differ in Pan" in study.refusal(usedata=2, sequences=study.phylip(fewer))


def test_an_absent_file_means_auto_only_with_a_stated_model_and_real_data(study):
    analysis = study.load(usedata=2)
    assert (analysis.model.likelihood, analysis.route) == (Likelihood.EXACT, "auto")
    assert "taken for usedata = auto" in " ".join(analysis.notices)
    assert "no file" in study.refusal(usedata="2 in.BV")
    assert "state model and alpha" in study.refusal(usedata=2, alpha=None)
    assert "real alignment" in study.refusal(usedata=2, sequences=study.phylip(dict.fromkeys(study.sequences, "AT")))


def random_loci(tree, generator, sizes):
    for size in sizes:
        locus = LocusTree.of(tree, np.sort(generator.choice(tree.n_tips, size, replace=False)))
        scores = generator.normal(size=(locus.n_branches, 30))
        yield Locus(
            locus, fit=BranchFit(generator.uniform(0.01, 0.1, locus.n_branches), scores[:, 0], -scores @ scores.T)
        )


def test_written_file_reads_back(study):
    keys = {"tree": "((a,('b (1)',(c,d e))),((f,g),h));", "seqfile": None, "ndata": None}
    loci = list(random_loci(study.load(usedata=0, **keys).model.tree, np.random.default_rng(1), [2, 3, 4, 5, 6, 7] * 5))
    study.write("in.BV", "".join(bv_lines(loci)))
    analysis = study.load(usedata=2, **keys)
    assert "another order" not in "".join(analysis.notices)
    for written, read in zip(loci, analysis.model.loci, strict=True):
        for before, after in zip(vars(written.fit).values(), vars(read.fit).values(), strict=True):
            np.testing.assert_allclose(after, before, rtol=1e-9)


@pytest.mark.skipif(not shutil.which("mcmctree"), reason="needs PAML")
@pytest.mark.parametrize("tree", [None, "5 1\n(Hylobates,(((Homo,Pan)'B(.06,.08)',Gorilla),Pongo));"])
def test_mcmctree_puts_written_numbers_on_the_same_branches(study, tree):
    model = study.load(tree=tree).model
    (locus,) = random_loci(model.tree, np.random.default_rng(2), [5])
    study.write("in.BV", "".join(bv_lines([locus])))
    study.load(usedata="2 in.BV 0", clock=1, print=1, burnin=10, sampfreq=1, nsample=20)
    subprocess.run(["mcmctree", "run.ctl"], capture_output=True, timeout=60, check=False)
    *ages, rate, log_likelihood = np.loadtxt("mcmc.txt", skiprows=1)[-1, 1:]
    z = locus.tree.branch_lengths(rate * model.tree.durations(np.array([0] * 5 + ages))) - locus.fit.lengths
    assert z @ locus.fit.gradient + z @ locus.fit.hessian @ z / 2 == pytest.approx(log_likelihood, abs=0.002)


def test_fixed_heights(study):
    tree = study.load().model.tree
    path = Path(study.write("FixedDsClock1.txt", "5\r\n1 .5 .25 .75\r\n2 * locus 2\n// notes 7"))
    heights, roots = read_fixed_heights(path, tree, 2)
    assert (heights.tolist(), roots.tolist()) == ([0] * 5 + [1, 0.5, 0.25, 0.75], [1, 2])
    with pytest.raises(InputError, match="found 6 of these 7"):
        read_fixed_heights(path, tree, 3)
    with pytest.raises(InputError, match="no higher than its child"):
        read_fixed_heights(Path(study.write("bad.txt", "5 1 .25 .5 .75")), tree, 1)


@pytest.mark.parametrize("text", ["5\n1.0,0.5,0.25,0.75\n2,\n", "Apes\n5;;\n1;.5;.25;.75\n2", "5, 1, .5, .25, .75, 2"])
def test_fixed_heights_as_spreadsheets_save_them(study, text):
    heights, roots = read_fixed_heights(Path(study.write("d.txt", text)), study.load().model.tree, 2)
    assert (heights[5:].tolist(), roots.tolist()) == ([1, 0.5, 0.25, 0.75], [1, 2])


def test_doubtful_fixed_heights_are_named(study, caplog):
    tree = study.load().model.tree
    with pytest.raises(InputError, match="line 2, `1 0,5 0,25 0,75`"):
        read_fixed_heights(Path(study.write("d.txt", "5\n1 0,5 0,25 0,75\n")), tree, 1)
    read_fixed_heights(Path(study.write("d.txt", "5\n1 .5 .25 .75\n2 1 .5 1.5\n")), tree, 2)
    assert "uses 6 of its 9 numbers" in caplog.text


def test_fixed_lengths_are_matched_by_clade(study):
    rooted = "((Hylobates:.07,Pongo:.06):.02,((Homo:.02,Pan:.03):.01,Gorilla:.04):.03);"
    path, tree = (
        Path(study.write("FixedDsClock23.txt", f"5\n\n{rooted}\n{ROTATED}\n//\n(a note")),
        study.load().model.tree,
    )
    np.testing.assert_allclose(read_fixed_lengths(path, tree, 2), [study.lengths] * 2)


def test_published_analyses(shared):
    for path in sorted([*shared.glob("cases/*/*.ctl"), *shared.glob("paper_cases/*/*.ctl")]):
        if path.parent.name == "branchiopods48":
            with pytest.raises(InputError, match="5 clades"):
                load(path)
        elif path.parent.name not in ("bears", "five"):  # of priors on ages that we do not have
            analysis = load(path)
            assert analysis.hessian_only or analysis.model.tree.root in analysis.model.calibrations
            assert not analysis.clade_names and "another unit" not in "".join(analysis.notices)


@pytest.mark.slow
def test_hessian_that_cannot_fit_is_refused_at_once(study):
    ladder = "(" * 199_999 + "t0" + "".join(f",t{tip})" for tip in range(1, 200_000)) + ";"
    study.write("in.BV", f"200000\n{ladder}\n")
    assert "needs 1,280.0 GB of memory" in study.refusal(tree=ladder, seqfile=None, usedata=2)
