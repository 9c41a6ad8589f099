import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
from penalized.problems import plain_objective
from penalized.samples import NEXUS, TREE, date_text, slips

from softclock import InputError, pl
from softclock.cli.main import main
from softclock.formats.newick import parse_newick
from softclock.penalized.problem import Estimator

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
        ("divtime", "div"),
        ("divtime", "DIVT tree=1"),
        ("divtime", "divtime tree=Plants"),
        ("set ", "set neighborpenalty=no npexp=1 "),
        ("fixage", "fixage taxon=trees age=100; fixage taxon=root age=9; unfixage taxon=ALL; fixage"),
        ("collapse;", "[a [b [c] it's; ] fixage taxon=trees age=99; ]"),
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
        ("divtime method=pl", "set npexp=1; divtime method=nprs", "npexp is not carried out"),
        ("constrain", "constraint", "Did you mean constrain"),
        ("constrain", "limit", "holds `min_age`"),
        ("constrain", "# the fossil\nconstrain", "holds `min_age`"),
        ("collapse;", "prun taxon=Zea;", "Did you mean prune"),
        ("collapse;", "localmodle taxon=trees;", "Did you mean localmodel"),
        ("max_age=125", "upper=125", "constrain has no option upper"),
        ("age=320", "age=3.2 Ga", "fixage has no option Ga"),
        ("age=320", "age=320 taxon=trees age=100", "takes one taxon"),
        ("collapse;", "prune taxon=Zea Carex;", "prune has no option Carex"),
        ("smoothing=10", "smooth=10", "Did you mean smoothing"),
        ("smoothing=10", "lambda=10", "Did you mean smoothing"),
        ("smoothing=10", "smoothing 10", "has no value"),
        ("smoothing=10", "smoothing=10 penatly=log", "Did you mean penalty"),
        ("smoothing=10", "smoothing=10 gamma=0.5", "set rates=gamma"),
        ("method=pl", "mehtod=pl", "Did you mean method"),
        ("method=pl", "pl", "divtime method=pl"),
        ("algorithm=tn", "crossval=yes", "Did you mean crossv"),
        ("algorithm=tn", "smoothing=100", "as `set smoothing="),
        ("algorithm=tn", "tree=2", "there is no tree 2; the file has 1 tree"),
        ("showage;", "showage divtime method=lf;", "showage lacks its `;` before divtime"),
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


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("ultrametric", "ulrametric", ":6: passed over `ulrametric`, which is no option of blformat. Did you mean ul"),
        ("collapse;", "colapse;", "passed over the unknown command `colapse`. Did you mean collapse?"),
        ("collapse;", "log file=run.log replace;", "unknown command `log`"),
        ("collapse;", "#fixage taxon=trees age=99;", "unknown command `#fixage`"),
        ("set ", "set num_time_guess=5 ", "Did you mean num_time_guesses?"),
        ("set ", "set min_rate=0.1 ", "`min_rate`"),
        ("set ", "set verbose= ", "`verbose` in set, which has no value"),
        ("set ", "set clamproot=yes ", "passed over clamproot"),
        ("algorithm=tn", "algoritm=tn", "Did you mean algorithm?"),
        ("algorithm=tn", "algorithm=bfgs", "unknown algorithm `bfgs`"),
        ("algorithm=tn;", "algorithm=tn", "`showage`, which is no option of divtime"),
        ("showage;", "show rates;", "`rates`, which is no option of showage"),
        ("showage;", "profile taxon=tres;", "Did you mean trees? Passed over profile."),
        ("chrono_description", "chrono_descripton", "Did you mean chrono_description? Passed over describe."),
        ("showage;", "bye; end; begin r8s; divtime method=lf;", "`bye` ends the run"),
    ],
)
def test_what_cannot_change_the_dates_is_passed_over_with_a_warning(old, new, warning):
    result = date_text(NEXUS.replace(old, new))
    assert result.objective == pytest.approx(pl("dates.cfg").objective, abs=1e-9)
    assert len(result.input.warnings) == 1 and warning in result.input.warnings[0]


def test_no_slip_of_one_letter_changes_the_dates_in_silence():
    text = NEXUS.replace("smoothing=10", "smoothing=10 penalty=log rates=gamma shape=0.1")
    text = text.replace("collapse;", "prune taxon=Zea;")
    expected, rng = date_text(text).objective, np.random.default_rng(1)
    for word in re.finditer(r"(?m)^\w+|\w+(?==)", text[text.index("blformat") : text.index("showage")]):
        start = text.index("blformat") + word.start()
        for slip in slips(word[0], rng):
            with contextlib.suppress(InputError):
                assert date_text(text[:start] + slip + text[start + len(word[0]) :]).objective == expected, slip


def test_warnings_are_seen_under_quiet(capsys):
    Path("dates.nex").write_text(NEXUS.replace("ultrametric", "ulrametric").replace(":0.012", ":-0.012"))
    assert main(["pl", "dates.nex", "--no-report", "--quiet"]) == 0
    shown = capsys.readouterr().err
    assert all(words in shown for words in ("ulrametric", "negative branch length", "collapsed 1 internal branch"))


def test_short_commands_print_what_the_long_ones_do():
    short = date_text(NEXUS.replace("showage", "show").replace("describe", "desc").replace("\nend;\n", "\nend;"))
    assert short.transcript == pl("dates.nex").transcript and not short.input.warnings


def test_unfixing_all_leaves_the_tips_their_ages():
    result = date_text(NEXUS.replace("fixage", "fixage taxon=Zea age=30; unfixage taxon=all; fixage"))
    assert (result.age("Zea"), result.age("Acer")) == (30, 0)


def test_divtime_can_choose_a_tree():
    other = TREE.replace("0.052", "0.1")
    both, expected = NEXUS.replace(TREE, f"{TREE}tree second = {other}"), date_text(NEXUS.replace(TREE, other))
    for choice in ("2", "second"):
        result = date_text(both.replace("divtime", f"divtime tree={choice}"))
        assert result.newick == expected.newick and len(result.dating.fits) == 1
        assert re.findall(r"(?m)^tree (\w+)", result.transcript) == ["second"]
    in_turn = date_text(both.replace("divtime", "divtime method=pl tree=1; divtime tree=2"))
    assert re.findall(r"(?m)^tree (\w+)", in_turn.transcript) == ["plants", "second"]


def test_a_label_names_the_clade_of_the_chosen_tree():
    other = TREE.replace(")98", ")").replace("0.052)", "0.052)98")
    text = NEXUS.replace(TREE, f"{TREE}tree second = {other}").replace("divtime", "divtime tree=2")
    assert date_text(text.replace("set ", "fixage taxon=98 age=111; set ")).age("Pinus", "Taxus") == 111


def test_the_neighbour_penalty_reaches_the_fit_and_the_cross_validation():
    text = NEXUS.replace("set ", "set neighborpenalty=yes ")
    best = date_text(text).fit
    assert best.estimator == Estimator(smoothing=10, neighbours=True)
    assert best.objective == pytest.approx(plain_objective(best.problem, best.estimator, best.ages, best.counted_rates))
    validation = date_text(text.replace("algorithm=tn", "crossv=yes cvnum=2")).validation
    assert all(trial.estimator.neighbours for trial in validation.trials)


def test_all_problems_come_together():
    text = NEXUS.replace("constrain", "constrian").replace("Betula;", "Betual;").replace("smoothing=10", "smoothing=-1")
    with pytest.raises(InputError) as caught:
        date_text(text)
    assert len(caught.value.problems) == 3


def test_what_is_not_carried_out_is_named():
    text = NEXUS.replace("showage;", "rrlike taxon=trees; describe plot=chronogram;")
    warnings = date_text(text.replace("algorithm=tn", "confidence=yes taxon=trees fossilfixed=yes")).input.warnings
    named = [re.search(r": (.*) is not carried out", warning)[1] for warning in warnings]
    assert named == ["fossilfixed=yes", "confidence=yes", "rrlike", "describe plot=chronogram"]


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
