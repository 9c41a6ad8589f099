import re
from pathlib import Path

import pytest
from penalized.samples import NEXUS, TREE, date_text

from softclock import InputError, pl
from softclock.cli.main import main
from softclock.io.newick import parse_newick

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("#NEXUS", "\ufeff#nexus"),
        (";\n", "; "),
        ("begin r8s", "BEGIN RATES"),
        ("=", " = "),
        ("collapse;", "[ collapse; [nested; it's] divtime; ]"),
        ("tree plants =", "tree plants = [&R]"),
        ("taxon=seed", "TAXON=Seed"),
        ("taxon=seed", "taxon=root"),
        ("taxon=trees", "taxon=98"),
        ("min_age=90.5 max_age", "minage=90,5\n\tmaxage"),
        ("Acer Betula", "ACER, 'Betula'"),
        ("mrca trees", "mrca trees ="),
        ("nsites=2000", "nsites=2,000"),
        ("set smoothing=10;", "set smoothing=1 num_time_guesses=2 checkgradient=yes; set smoothing=10 penalty=add;"),
        ("divtime method=pl algorithm=tn;", "divtime method=lf; divtime method=PL; divtime;"),
        ("fixage", "fixage taxon=trees age=100; unfixage taxon=trees; fixage"),
        ("fixage", "constrain taxon=seed max_age=3; constrain remove=all; fixage"),
        ("description;\nend;\n", "description"),
    ],
)
def test_forms_give_the_result_of_the_treepl_file(old, new):
    assert date_text(NEXUS.replace(old, new)).objective == pytest.approx(pl("dates.cfg").objective, abs=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fixage", "fixag", r":10: unknown command fixag\. Did you mean fixage\?"),
        ("min_age", "min_aeg", "Did you mean min_age"),
        ("taxon=trees", "taxon=tres", "Did you mean trees"),
        ("Acer Betula;", "Acer Betual;", "Did you mean Betula"),
        ("Acer Betula;", "Acer Betula", "mrca lacks its `;` before fixage"),
        ("age=320;", "age=320", "fixage lacks its `;` before constrain"),
        ("age=320", "age=", "has no value"),
        ("age=320", "age=old", "not an age"),
        ("method=pl", "method=ml", "write one of pl"),
        ("collapse;", "[collapse;", "never closes"),
        ("collapse;", "localmodel taxon=trees stem=yes rateindex=1;", "localmodel is not carried out"),
        ("set ", "set npexp=1 ", "npexp is not carried out"),
        ("divtime method=pl algorithm=tn;", "", "dates nothing"),
        ("blformat lengths=persite nsites=2000 ultrametric=no;", "", "blformat"),
        (" nsites=2000", "", "add nsites=N"),
        ("persite", "total", "write lengths=persite"),
        ("collapse;", "prune taxon=Betula;", "pruning removes the node trees"),
        ("set ", "fixage taxon=trees age=10; set ", "fixed at 10 but constrained"),
        ("set ", "reroot taxon=Pinus; set ", "move it before"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        date_text(NEXUS.replace(old, new))


def test_all_problems_come_together():
    text = NEXUS.replace("collapse", "colapse").replace("Betula;", "Betual;").replace("smoothing=10", "smoothing=-1")
    with pytest.raises(InputError) as caught:
        date_text(text)
    assert len(caught.value.problems) == 3


def test_what_is_not_carried_out_is_named():
    text = NEXUS.replace("showage;", "rrlike taxon=trees; describe plot=chronogram;")
    warnings = date_text(text.replace("algorithm=tn", "confidence=yes taxon=trees fossilfixed=yes")).input.warnings
    named = [re.search(r": (.*) is not carried out", warning)[1] for warning in warnings]
    assert named == ["fossilfixed", "confidence", "rrlike", "describe plot=chronogram"]


def test_the_last_line_printed_is_the_tree(capsys):
    assert main(["pl", "dates.nex", "--no-report"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1].startswith("tree plants = (") and lines[-1].endswith(")seed;")
    assert parse_newick(lines[-1]).lengths[[5, 12]].sum() == pytest.approx(320)
    assert next(line for line in lines if line.startswith("trees ")).split()[1:4] == [
        "90.50000",
        "125.0000",
        "125.0000",
    ]
    assert Path("dates.results/r8s.txt").read_text().splitlines()[-1] == lines[-1]


def test_cross_validation_counts_in_powers_of_ten():
    result = date_text(NEXUS.replace("algorithm=tn", "crossv=yes cvstart=-1 cvinc=0.5 cvnum=3"))
    assert result.scores["smoothing"] == pytest.approx([0.1, 0.316228, 1])
    assert result.transcript.count("(Good)") == 3


def test_the_default_method_is_the_clock_and_gamma_rates_count():
    assert date_text(NEXUS.replace("method=pl ", "")).smoothing is None
    gamma = date_text(NEXUS.replace("set ", "set rates=gamma shape=0.05 "))
    assert gamma.objective == pytest.approx(pl("dates.cfg", gamma=0.05).objective)
    assert gamma.objective != pytest.approx(pl("dates.cfg").objective)


def test_empty_branches_collapse_inside_and_stay_at_the_tips():
    problem = date_text(NEXUS.replace(":0.012", ":0.0001").replace("0.024", "0")).fit.problem
    assert problem.tree.n_nodes == 12 and problem.counts[2] == 0


def test_tips_can_be_dated_or_freed():
    assert date_text(NEXUS.replace("set ", "fixage taxon=zea age=30; set ")).age("Zea") == 30
    assert date_text(NEXUS.replace("set ", "unfixage taxon=Poa_annua; set ")).age("Poa annua") > 0


def test_profile_runs_over_all_trees():
    text = NEXUS.replace(TREE, f"{TREE}tree second = {TREE.replace('0.052', '0.1')}")
    result = date_text(text.replace("showage;", "mrca conifers Pinus Taxus; profile taxon=conifers parameter=age;"))
    ages = [fit.ages[-1] for fit in result.dating.fits]
    assert f"Mean = {sum(ages) / 2:.7g}" in result.transcript and ages[0] != ages[1]
    assert "\ntree second = (" in result.transcript
