"""Bare trees, MCMCtree control files, the report, and damaged input."""

import random
from pathlib import Path

import numpy as np
import pytest
from penalized.problems import simulate
from penalized.samples import CONFIGURATION, NEXUS, TREE, date_text

from softclock import InputError, pl
from softclock.errors import AnalysisError
from softclock.formats.newick import parse_newick
from softclock.model.loci import LocusTree
from softclock.penalized.fit import fit
from softclock.penalized.input.mcmctree import with_shared_counts
from softclock.penalized.problem import CLOCK

pytestmark = pytest.mark.usefixtures("folder")


def test_a_bare_tree_takes_labels_a_table_or_a_root_age():
    expected = pl("dates.cfg", penalty="log").objective
    Path("fossils.csv").write_text("name,tip1,tip2,min,max\ntrees,Acer,Betula,90.5,125\n")
    keys = {"numsites": 2000, "smoothing": 10, "rootage": 320}
    assert pl("tree.nwk", calibrations="fossils.csv", **keys).objective == pytest.approx(expected)
    assert date_text(TREE.replace(")98", ")'>90.5<125'"), **keys).objective == pytest.approx(expected)
    with pytest.raises(InputError, match="no calibration"):
        pl("tree.nwk", numsites=2000)


def test_the_most_precise_range_is_fixed_at_its_median():
    result = date_text(TREE.replace(")98", ")'B(140, 160)'"), numsites=2000, rootage="B(200, 500)", method="lf")
    assert result.age("Acer", "Betula") == pytest.approx(150)
    assert result.dating.scale_range() == pytest.approx((140 / 150, 160 / 150))
    assert "fixed at its median, 150" in " ".join(str(result).split())


def test_dates_in_names_set_the_scale():
    result = date_text("((a_2000:0.1,b_2010:0.2):0.1,(c_2005:0.1,d_2020:0.25):0.15);", numsites=1000, tipdate="1 1")
    assert result.ages["date"] == ["1980.00", "1990.00", "1995.00"]


def test_shared_counts_recover_a_clock_from_loci_with_gaps():
    problem, truth = simulate(np.random.default_rng(1), 9, loci=2)
    trees = [LocusTree.of(problem.tree), LocusTree.of(problem.tree, np.array([0, 2, 3, 5, 8]))]
    counts = [
        tree.branch_lengths(rate * problem.tree.durations(truth)) for tree, rate in zip(trees, (50, 90), strict=True)
    ]
    assert fit(with_shared_counts(problem, trees, counts), CLOCK).ages == pytest.approx(truth, rel=1e-3)


def test_a_control_file_is_dated_from_its_alignment():
    """Clocklike differences at separate sites: 20 on each of a and b, 30 above them, and so on."""
    changes = {"a": 20, "b": 20, "ab": 30, "c": 50, "abc": 50, "d": 100}
    rows = {tip: "".join("AC"[tip in clade] * n for clade, n in changes.items()) + "G" * 20_000 for tip in "abcd"}
    Path("genes.phy").write_text("4 20270\n" + "".join(f"{tip}  {row}\n" for tip, row in rows.items()))
    Path("species.tre").write_text("(((a,b),c)'B(45,55)',d);")
    control = "seqfile = genes.phy\ntreefile = species.tre\nusedata = 1\nmodel = 0\nRootAge = <300\n"
    assert date_text(control).ages["age"] == pytest.approx([100, 50, 20], rel=0.02)
    Path("genes.ctl").write_text(control)
    assert {file.parent for file in pl("genes.ctl", write=True, report=False).files} == {Path("genes.results", "pl")}
    with pytest.raises(InputError, match="Did you mean smoothing"):
        date_text(control, smothing=1)
    with pytest.raises(InputError, match="uses no data"):
        date_text(control, usedata=0)


def test_the_report_has_the_five_figures_and_names_stay_text():
    name = "=<b>$x$ it's"
    Path("tree.nwk").write_text(TREE.replace("Zea", "'=<b>$x$ it''s'"))
    pl("dates.cfg", out="out", cv=True, resample=20)
    figures = {file.stem for file in Path("out/figures").glob("*.png")}
    paper = {"cross_validation", "rate_variation", "rates_by_smoothing", "rate_trees", "ages_by_smoothing"}
    assert figures == {"time_tree", *paper}
    assert "<b>" not in Path("out/report.html").read_text()
    assert f"\n'{name}\t" in Path("out/rates.tsv").read_text()
    assert name in parse_newick(Path("out/timetree.nwk").read_text()).tree.names


PIECES = [
    *"()[];:,='\"#\n\t -.0",
    "1e999",
    "1e-300",
    "nan",
    "9" * 30,
    "root",
    "Zea",
    "taxon=",
    "\0",
    "\ufeff",
    "\u0663",
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        lines, start = text.splitlines(keepends=True), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(lines or [""]), ""])
        text = text[:start] + piece + text[start + rng.choice([0, 1, 1, 3, 12]) :]
    return text


def survives_damage(seed):
    """Whether a result came. Anything but a result or a message raises."""
    rng = random.Random(seed)
    text, tree = rng.choice([(CONFIGURATION, TREE), (NEXUS, TREE), (None, TREE)])
    Path("tree.nwk").write_text(tree if text else damaged(tree, rng), encoding="utf-8")
    try:
        result = date_text(damaged(text, rng) if text else CONFIGURATION)
    except (InputError, AnalysisError) as error:
        assert str(error)
        return False
    assert np.isfinite(result.ages["age"]).all() and str(result) and result.record()
    return True


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_files_give_a_result_or_a_message():
    assert 20 < sum(map(survives_damage, range(400))) < 380
