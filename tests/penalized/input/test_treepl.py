import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from penalized.samples import CONFIGURATION, TREE, date_text, slips

from softclock import InputError, pl
from softclock.cli.main import main
from softclock.formats.newick import format_newick, iterate_trees, parse_newick

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("treefile", "\ufefftreefile"),
        ("treefile", "Seed plants, second try\n\n[Input (rooted)]\n# smooth = 1\ntreefile"),
        (" = ", "="),
        ("min = ", "min\uff1d"),
        (" ", "\t"),
        (" ", "\u00a0"),
        ("\n", "  # a note\n"),
        ("\n", " [a note]\n"),
        ("\n", ";\n"),
        ("numsites = 2000", "NumSites = 2,000"),
        ("smooth = 10", "smooth = 1\nsmooth = 1e1"),
        ("90.5", "90,5"),
        ("Acer Betula", "acer, 'Betula'"),
        ("min = trees", "MIN = TREES"),
        ("tree.nwk", '"tree.nwk"'),
        ("2000\nsmooth = 10\nmrca = seed Acer Pinus", '"2000"\nsmooth = 10\nmrca = "seed Acer Pinus"'),
        (
            "outfile",
            "PLACE THE LINES BELOW IN THE CONFIGURATION FILE\nopt = 2\nmoredetail\noptad = 1\nthorough\noutfile",
        ),
        ("outfile", "cv = false\ncvstart = 1\nnthreads = 64\nseed = 7\noutfile"),
        ("mrca = seed Acer Pinus\nmin = seed 320\nmax = seed 320", "fixage = root 320"),
    ],
)
def test_forms_give_the_clean_result(old, new):
    assert date_text(CONFIGURATION.replace(old, new)).objective == pytest.approx(pl("dates.cfg").objective, abs=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("smooth =", "smoth =", r":3: unknown key smoth\. Did you mean smooth\?"),
        ("outfile = dated.tre", "log pen", "Did you mean log_pen"),
        ("outfile = dated.tre", "colapse", "Did you mean collapse"),
        ("outfile = dated.tre", "cv yes", "Did you mean cv"),
        ("outfile = dated.tre", "cvstrat = 10", "Did you mean cvstart"),
        ("smooth =", "lambda =", "Did you mean smooth"),
        ("smooth =", "set smooth =", "Did you mean smooth"),
        ("min = trees", "minimum = trees", "For a calibration write min"),
        ("min = trees", "min trees", "write min = NAME age"),
        ("min = trees", "min age trees", "write min = NAME age"),
        ("min = trees", "min trees =", "write min = NAME age"),
        ("Acer Betula", "Betual", "Betual is not in the tree"),
        ("smooth = 10", "smooth 10", "write smooth = value"),
        ("smooth = 10", "smooth = 0", "positive"),
        ("smooth = 10", "smooth =", "has no value"),
        ("numsites = 2000\n", "", "number of sites"),
        ("numsites = 2000", "numsites = 2", "no branch has a whole substitution"),
        ("tree.nwk", "tree.nwkk", "Did you mean tree.nwk"),
        ("Acer Betula", "Acer Betual", r":7: Betual is not in the tree\. Did you mean Betula\?"),
        ("trees Acer Betula", "Acer Betula", "a name and its tips"),
        ("min = trees", "min = tres", "Did you mean trees"),
        ("min = trees 90.5", "min = 90.5", "name and an age"),
        ("90.5", "-4", "negative"),
        ("90.5", "1,200", "could be 1200 or 1.200"),
        ("90.5", "130", "minimum 130 above its maximum 125"),
        ("90.5", "90.5\nmin = trees 70", "two values for min"),
        (
            "trees 90.5\nmax = trees 125",
            "trees 330",
            r"330 of trees \(Acer, Betula\).*320 of its ancestor the root \(seed",
        ),
        ("Acer Betula", "Acer Taxus", "seed .* and trees .* are the same node"),
        ("mrca = trees", "mrca = seed", "names other tips"),
        ("max =", "#", "minimum ages alone"),
        ("outfile", "cv\ncvmultstep = 1\noutfile", "cvmultstep = 0.1"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        date_text(CONFIGURATION.replace(old, new))


@pytest.mark.parametrize(
    "line",
    [
        "thorogh", "outfle = x.tre", "nthread = 4", "mapspace", "maxiter = 100", "author = A. Smith", "seed =",
        "Calibrations", "Fossil calibrations:", "Calibration 1", "MRCA definitions", "CV settings", "Tree one",
        "Min and max ages from Smith 2020",
    ],
)  # fmt: skip
def test_what_cannot_change_the_dates_is_passed_over_with_a_warning(line):
    result = date_text(f"{line}\n{CONFIGURATION}")
    assert result.objective == pytest.approx(pl("dates.cfg").objective, abs=1e-9)
    assert len(result.input.warnings) == 1 and result.input.warnings[0].startswith("edited.txt:1: passed over")


def test_no_slip_of_one_letter_changes_the_dates_in_silence():
    text = CONFIGURATION + "log_pen\ngamma = 0.1\nprune = Zea\ncv\ncvstart = 10\ncvstop = 10\n"
    expected, rng = date_text(text).objective, np.random.default_rng(1)
    for word in re.finditer(r"(?m)^\w{3,}", text):
        for slip in slips(word[0], rng):
            with contextlib.suppress(InputError):
                assert date_text(text[: word.start()] + slip + text[word.end() :]).objective == expected, slip


@pytest.mark.parametrize("tips", ["Poa_annua", "Poa_annua poa_annua"])
def test_an_mrca_of_one_tip_is_that_tip(tips):
    text, expected = f"{CONFIGURATION}mrca = fossil {tips}\n", pl("dates.cfg").newick
    assert date_text(text).newick == expected
    living = date_text(text + "max = fossil 20\n")
    assert living.newick == expected and "stays at age 0" in living.input.warnings[0]
    fossil = date_text(text + "min = fossil 20\nmax = fossil 20\n")
    assert fossil.newick == date_text(CONFIGURATION + "fixage = Poa_annua 20\n").newick
    assert "treePL has no dated tips" in fossil.input.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("smooth = 10", "smooth = 1\nsmooth = 10", "the last one counts"),
        ("smooth = 10", "", "where treePL takes 10"),
        ("smooth = 10", "smooth = 1e-20\nlog_pen", "its dates differ"),
    ],
)
def test_quiet_shows_what_changes_the_dates(old, new, warning, capsys):
    Path("dates.cfg").write_text(CONFIGURATION.replace(old, new))
    assert main(["pl", "dates.cfg", "--no-report", "--quiet"]) == 0
    assert warning in capsys.readouterr().err


def test_all_problems_come_together():
    text = CONFIGURATION.replace("smooth", "smoth").replace("Betula", "Betual").replace("Pinus", "Pinis")
    with pytest.raises(InputError) as caught:
        date_text(text.replace("125", "old"), penalti="log")
    assert len(caught.value.problems) == 5


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("((Acer,Betula),(Pinus,Taxus));", "no length on any branch"),
        ("((Acer:1,Betula):1,Pinus:2);", "no length on Betula"),
        ("((Acer:90,Betula:90):230,Pinus:320);", "not substitutions per site"),
        ("((Acer:1e12,Betula:1):1,Pinus:2);", "check the lengths"),
        (TREE + "((Acer:1,Betula:1):1,Taxus:2);", r"for the tree at tree.nwk:2\): Pinus is not"),
    ],
)
def test_unusable_trees_are_refused(tree, message):
    Path("tree.nwk").write_text(tree)
    with pytest.raises(InputError, match=message):
        pl("dates.cfg")


def test_the_files_that_treepl_writes(capsys):
    Path("dates.cfg").write_text(CONFIGURATION + "cv\nprime\ncvstart = 1\ncvstop = 100\ncvoutfile = scores.txt\n")
    assert main(["pl", "dates.cfg", "--no-report"]) == 0
    record = json.loads(Path("dates.results/fit.json").read_text())
    lines = [line.split() for line in Path("scores.txt").read_text().splitlines()]
    assert [line[:2] for line in lines] == [["chisq:", "(100)"], ["chisq:", "(10)"], ["chisq:", "(1)"]]
    assert f"({record['smoothing']:g})" == min(lines, key=lambda line: float(line[2]))[1]
    dated, rates = (parse_newick(Path(name).read_text()) for name in ("dated.tre", "dated.tre.r8s"))
    assert dated.lengths[[5, 12]].sum() == pytest.approx(320) and "98" in dated.labels
    assert np.nansum(dated.lengths * rates.lengths) == pytest.approx(np.nansum(parse_newick(TREE).lengths), rel=0.02)
    assert capsys.readouterr().out.endswith(
        "\nPLACE THE LINES BELOW IN THE CONFIGURATION FILE\nopt = 1\noptad = 1\noptcvad = 1\n"
    )

    assert main(["pl", "dates.cfg", "--no-report", "--set", "smooth=5"]) == 0
    assert Path("dated.backup1.tre").exists() and not Path("dates.results/cv.tsv").exists()


def test_no_result_means_no_files_and_a_failing_status(capsys):
    Path("dates.cfg").write_text(CONFIGURATION.replace("min = seed 320", "").replace("90.5", "9") + "log_pen\n")
    assert main(["pl", "dates.cfg"]) == 1
    assert "do not set the time scale" in capsys.readouterr().err
    assert not Path("dated.tre").exists() and not list(Path("dates.results").iterdir())


def test_an_output_never_replaces_the_tree():
    with pytest.raises(InputError, match="would replace an input"):
        pl("dates.cfg", write=True, outfile="tree.nwk")


def test_short_branches_are_raised_or_collapsed():
    Path("tree.nwk").write_text(TREE.replace(":0.012", ":0.0004").replace("0.024", "0"))
    raised, collapsed = (pl("dates.cfg", collapse=collapse).fit.problem for collapse in (False, True))
    assert (raised.counts == 1).sum() == 2 and (collapsed.counts == 1).sum() == 1
    assert collapsed.tree.n_nodes == raised.tree.n_nodes - 1


def test_without_smoothing_cross_validation_chooses():
    result = date_text(CONFIGURATION.replace("smooth = 10\n", ""))
    assert result.smoothing == result.validation.best.estimator.smoothing
    assert not list(Path().glob("*.results"))


def test_tips_take_ages():
    assert date_text(CONFIGURATION + "fixage = Zea 30\n").age("Zea") == 30
    assert 10 <= date_text(CONFIGURATION + "min = Zea 10\nmax = Zea 20\n").age("Zea") <= 20


def test_two_equal_loci_give_the_ages_of_one():
    single = pl("dates.cfg")
    Path("tree.nwk").write_text(TREE + TREE.replace("Pinus:0.036,Taxus:0.052", "Taxus:0.052,Pinus:0.036"))
    double = pl("dates.cfg", loci=True, numsites=[2000, 2000])
    assert double.ages["age"] == pytest.approx(single.ages["age"])
    assert double.objective == pytest.approx(2 * single.objective)


def noisy_copies(text, count):
    rng, newick = np.random.default_rng(1), parse_newick(text)
    lengths = rng.poisson(np.nan_to_num(newick.lengths) * 2000, (count, newick.tree.n_nodes)) / 2000
    return "".join(format_newick(newick.tree, row) + "\n" for row in lengths)


def test_bootstrap_trees_give_intervals_by_clade():
    other = TREE.replace("Carex", "X").replace("Zea", "Carex").replace("X", "Zea")
    Path("boot.nwk").write_text(noisy_copies(TREE, 95) + noisy_copies(other, 5))
    ages = pl("dates.cfg", bootstraps="boot.nwk").ages
    assert ages["replicates"] == [100, 100, 100, 100, 95, 100]
    assert (ages["lower"] <= ages["age"]).all() and (ages["age"] <= ages["upper"]).all()
    drawn = pl("dates.cfg", resample=100).ages
    assert (drawn["upper"] - drawn["lower"])[-1] == pytest.approx((ages["upper"] - ages["lower"])[-1], rel=0.4)


def test_every_tree_in_the_file_is_dated():
    Path("tree.nwk").write_text(noisy_copies(TREE, 12))
    assert pl("dates.cfg", write=True, report=False).dating.intervals.replicates == 12
    assert len(list(iterate_trees(Path("dated.tre").read_text()))) == 12


UNROOTED = (
    "(Acer:0.031,Betula:0.044,(((Carex:0.024,Poa_annua:0.018):0.012,Zea:0.041):0.019,"
    "((Pinus:0.036,Taxus:0.052):0.025,Moss:0.1):0.011):0.02);"
)


def test_an_outgroup_roots_the_tree_and_can_be_pruned():
    expected = pl("dates.cfg")
    Path("tree.nwk").write_text(UNROOTED)
    rooted = pl("dates.cfg", outgroup="Moss", prune="Moss")
    assert rooted.objective == pytest.approx(expected.objective)
    assert rooted.age("Zea", "Carex") == pytest.approx(expected.age("Zea", "Carex"))
    with pytest.raises(InputError, match=r"unrooted.*outgroup"):
        pl("tree.nwk", numsites=2000, rootage=320)


def test_bootstrap_trees_are_rooted_as_the_main_tree_is():
    unrooted = UNROOTED.replace("((Pinus:0.036,Taxus:0.052):0.025,Moss:0.1):0.011", "(Pinus:0.036,Taxus:0.052):0.036")
    misfit = unrooted.replace("Pinus", "X").replace("Zea", "Pinus").replace("X", "Zea")
    Path("boot.nwk").write_text(f"{unrooted}\n" * 19 + misfit)
    result = pl("dates.cfg", bootstraps="boot.nwk")
    assert result.ages["lower"] == pytest.approx(result.ages["age"])
    assert result.input.warnings[0].startswith("Left out 1 of the 20 bootstrap trees")
    Path("boot.nwk").write_text(f"{misfit}\n" * 20)
    with pytest.raises(InputError, match="do not fit the root"):
        pl("dates.cfg", bootstraps="boot.nwk")
