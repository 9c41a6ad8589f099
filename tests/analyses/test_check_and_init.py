from pathlib import Path

import pytest

import softclock
from softclock.cli.main import main
from softclock.model.specification import Likelihood

TABLE = "name,tips,min,max\nApes,Homo Hylobates,15,30\nHominini,Homo Pan,6,8\n"
UNROOTED = "(Homo:.1,Pan:.1,(Gorilla:.1,(Pongo:.1,Hylobates:.1)98:.1)95:.1);"


def test_check_shows_what_was_understood_and_writes_nothing(study, capsys):
    study.load(
        timeunit=100,
        sequences=study.phylip(study.sequences | {"Pan": "-" * 30}),
        tree=study.labelled("'Hominini >.06<.08'"),
    )
    before = set(Path().iterdir())
    assert main(["check", "run.ctl", "--set", "clock=3"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "t_n8 Hominini (Homo, Pan) 2 6.000 8.000 B(6, 8, 0.025, 0.025)" in text
    for words in (
        "U(30, 0.025) from RootAge",
        "correlated rates",
        "Gamma(2, 4): mean 0.5",
        "Pan has no data",
        "processor time",
    ):
        assert words in text
    assert set(Path().iterdir()) == before


def test_check_shows_each_tips_date(study):
    study.load(tree="((a_1990.5,b_2015),c_-20);", TipDate="1 100", RootAge="<30", BDparas=None, usedata=0, seqfile=None)
    text = " ".join(str(softclock.check("run.ctl")).split())
    assert "c_-20 -20.00 20.35 a_1990.5 1990.50 0.2450 b_2015 2015.00 0" in text


def test_init_takes_a_matrixs_own_sets(study):
    rows = "".join(f"{name} {row}\n" for name, row in study.sequences.items())
    matrix = f"#NEXUS\nbegin data;\ndimensions ntax=5 nchar=30;\nformat datatype=dna gap=-;\nmatrix\n{rows};\nend;\n"
    study.write("m.nex", matrix + "begin sets;\ncharset a = 1-12;\ncharset b = 13-30;\nend;\n")
    loci = softclock.init("m.nex", "apes.tree", RootAge="<1").analysis.model.loci
    assert [locus.data.n_sites for locus in loci] == [12, 18]


def test_check_finds_overlapping_calibrations(study):
    study.load(tree="(((Homo,Pan)'B(.1,.2)',Gorilla),(Pongo,Hylobates)'B(.01,.1)')'B(.1,.2)';")
    (overlap,) = softclock.check("run.ctl").overlaps
    assert (overlap.node, overlap.ancestor, overlap.chance) == (7, 5, pytest.approx(0.5, abs=0.01))


@pytest.mark.parametrize(
    "keys", [{"usedata": 0, "seqfile": None}, {"usedata": 2}, {"usedata": 3}, {"print": -1}], ids=str
)
def test_check_in_every_mode(study, keys):
    study.load(**keys)
    assert str(softclock.check("run.ctl", out="o")) + "\n" == Path("o/check.txt").read_text()


def test_bad_input_exits_with_2_and_a_line_for_each_problem(study, capsys):
    tree = "((Homo,Pan,Gorilla)'@.1',(Pongo,Hylobates));"
    study.refusal(burn_in=1, tree=tree, sequences=study.phylip().replace("Homo", "Hono"))
    assert main(["check", "run.ctl"]) == 2
    places = [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()]
    assert places == ["run.ctl:14", "apes.tree:1", "apes.tree:1", "apes.phy:2"]


def test_init_writes_a_file_that_loads_from_anywhere(study, monkeypatch):
    study.write("my data/ml.treefile", UNROOTED)
    study.write("parts.txt", "DNA, a = 1-12\nDNA, b = 13-30")
    options = [
        "--calibrations",
        study.write("fossils.csv", TABLE),
        "--outgroup",
        "Hylobates",
        "--partitions",
        "parts.txt",
    ]
    assert main(["init", "apes.phy", "my data/ml.treefile", *options, "--out", "dating"]) == 0
    control = Path("dating/mcmctree.ctl").absolute()
    monkeypatch.chdir("my data")
    analysis = softclock.load(control)
    assert not analysis.warnings and len(control.read_text().splitlines()) < 35
    assert (len(analysis.model.loci), analysis.model.calibrations[5].limits) == (2, (0.15, 0.3))


def test_init_says_what_is_still_missing(study):
    draft = softclock.init("apes.tree", "apes.phy")
    assert not draft.complete and "maximum" in str(draft) and not draft.path.exists()
    analysis = softclock.load(study.write("a.ctl", draft.text.replace("* RootAge", "RootAge")))
    assert analysis.model.likelihood == Likelihood.EXACT


def test_init_recognises_proteins_and_counts_loci(study):
    proteins = study.phylip({name: row.replace("T", "L").replace("G", "E") for name, row in study.sequences.items()})
    model = softclock.init(study.write("p.phy", proteins * 3), "apes.tree", RootAge="<1").analysis.model
    assert (model.substitution.matrix_name, len(model.loci)) == ("LG", 3)


def test_init_keeps_an_earlier_file(study):
    study.write("mcmctree.ctl", "mine")
    softclock.init("apes.phy", "apes.tree", write=True)
    assert Path("mcmctree.backup1.ctl").read_text() == "mine"


def test_an_unrooted_tree_is_not_blamed_on_the_calibrations(study):
    study.write("t.csv", TABLE)
    refusal = study.refusal(tree=UNROOTED, calibrations="t.csv", timeunit=100)
    assert "--outgroup" in refusal and "t.csv" not in refusal


def test_a_wrong_outgroup_is_suspected_when_two_rows_meet_at_the_root(study):
    study.write("t.csv", TABLE)
    refusal = study.refusal(tree=UNROOTED, calibrations="t.csv", timeunit=100, outgroup="Homo")
    assert "B(6, 8, 0.025, 0.025) Ma here" in refusal and "check the outgroup" in refusal
