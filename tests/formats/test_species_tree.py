import numpy as np
import pytest

from softclock.formats.newick import format_newick
from softclock.formats.notation import rescaled
from softclock.model.calibrations import Calibration
from softclock.model.specification import Transform
from softclock.model.time_priors import SerialBirthDeath

PLAIN = "(((Homo,Pan)'B(.06,.08)',Gorilla),(Pongo,Hylobates))"
DATED = "(((A_1994,P03h1995)%s,x1960b),(e_1999.5,B-1990));"
UNROOTED = "(Homo:.1,Pan:.1,(Gorilla:.1,(Pongo:.1,Hylobates:.1)98/100:.1)95:.1);"


@pytest.mark.parametrize(
    "tree",
    [
        PLAIN,
        f"\ufeff5 1\r\n{PLAIN};\r\n",
        f"\n\t5\t1\n\n{PLAIN};\n//end of file\n((a,b),c); it's spare",
        f"5\n{PLAIN};",
        f"5 1 {PLAIN};",
        f"Apes (draft 2)\n{PLAIN};",
        f"[&R] {PLAIN}:0.0;",
        f"({PLAIN});",
        PLAIN.replace(",G", ",\n  G").replace("(P", "( P"),
        "(((Homo:.1,Pan:1e-2)'B(.06,.08)':.2,Gorilla: 0.3)100:.1,(Pongo,Hylobates)0.95/88:.1);",
        "(((Homo,Pan):.2 'B(.06,.08)','Gorilla'),(Pongo[&rate=1],Hylobates)[&95%HPD={1,2},!color=#000000]);",
        "#NEXUS\nbegin trees;\ntranslate 1 Homo, 2 Pan, 3 'Gorilla', 4 Pongo, 5 Hylobates;\n"
        "tree one = [&R] (((1,2)'B(.06,.08)',3),(4,5));\nend;",
    ],
)
def test_tree_forms(study, clean, tree):
    assert study.meaning(study.load(tree=tree)) == clean


@pytest.mark.parametrize(
    "label",
    [
        "'>.06<.08'", ">.06<.08", " >.06 <.08 ", "'<.08>.06'", "'>=0.06, <=0.08'", "B(.06,.08)", "B(.06, .08)",
        "B{.06,.08}", "[B{.06,.08}]", '"B(.06,.08)"', "\u2018B(.06,.08)\u2019", "\u201cB(.06,.08)\u201d",
        "'b(.06,.08)'", "' B(.06,.08)'", "'B(.06 , .08)'", "'B(.06,.08,.025'", "'B(6e-2,8E-2,0.025,0.025)'",
        "'Lemurs B(.06,.08)'", "100'B(.06,.08)'", "'B(.06,.08)\"", "[&calibration=B(.06,.08)]",
    ],
)  # fmt: skip
def test_label_forms(study, clean, label):
    assert study.meaning(study.load(tree=study.labelled(label))) == clean


@pytest.mark.parametrize(
    ("label", "kind", "parameters"),
    [
        (">.1", "L", (0.1, 0.1, 1, 0.025)),
        ("L(.1)", "L", (0.1, 0.1, 1, 0.025)),
        ("L(.1,.2,.5,1e-300)", "L", (0.1, 0.2, 0.5, 1e-300)),
        ("<.1", "U", (0.1, 0.025)),
        ("U(.2)", "U", (0.2, 0.025)),
        ("B(.1, .2, .01)", "B", (0.1, 0.2, 0.01, 0.025)),
        ("B(.1,.2,1E-300,.05)", "B", (0.1, 0.2, 1e-300, 0.05)),
        ("ST(.2,.01,-1.5,40)", "ST", (0.2, 0.01, -1.5, 40)),
        ("SN(.2,.01,3)", "SN", (0.2, 0.01, 3)),
        ("G(20,100)", "G", (20, 100)),
        ("SN2(.5,.1,.01,1,.2,.01,-1)", "S2N", (0.5, 0.1, 0.01, 1, 0.2, 0.01, -1)),
    ],
)
def test_densities(study, label, kind, parameters):
    assert study.load(tree=study.labelled(f"'{label}'")).model.calibrations[7] == Calibration(kind, parameters)


@pytest.mark.parametrize(
    "label",
    [
        "@.07", "=.07", ".06-.08", "B .06 .08", "B[.06,.08]", "Gamma(2,30)", "N(.07,.01)", "lognormal(1,2)", ">0,06",
        ".06<.08", ">.06 .08", ">.06>.07", ">.06 B(.06,.08)", "B(.06,.08).1", "B()", "B(.06)", "B(0,06;0,08)",
        "B(.06,x)", "G(2,-1)", "B(.06,.08,.6,.6)", ">", "7 Ma", "L(0)", "U(1e999)", "B(min,max)", "L(min)",
    ],
)  # fmt: skip
def test_what_looks_like_a_calibration_is_never_dropped(study, label):
    assert "apes.tree:2: on (Homo, Pan)" in study.refusal(tree=study.labelled(f"'{label}'"))


@pytest.mark.parametrize(
    ("label", "name"),
    [("Bovidae", "Bovidae"), ("'Lemurs B(.06,.08)'", "Lemurs"), ("'Aves (crown)'", "Aves (crown)"), ("95", None)],
)
def test_clade_names(study, label, name):
    assert study.load(tree=study.labelled(label)).clade_names.get(7) == name


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        (PLAIN.replace("B(.06,.08)", "@.07"), "@.07 is not a calibration; write B(min, max)"),
        (PLAIN.replace(".06,.08", ".08,.06"), "on (Homo, Pan), minimum 0.08 exceeds maximum 0.06"),
        (PLAIN.replace(".06,.08", ".06 .08"), "on (Homo, Pan), `.06 .08` lacks a comma"),
        (PLAIN.replace("Gorilla", "Gorilla'>.1'"), "Tips cannot be calibrated"),
        (PLAIN.replace("Gorilla", "Gorilla B(.1,.2)"), "Tips cannot be calibrated"),
        (PLAIN.replace("Gorilla", "Gorilla>.1"), "Tips cannot be calibrated"),
        ("((Homo,Pan,Gorilla),(Pongo,Hylobates));", "(Homo, Gorilla) has 3 children, Homo, Pan and Gorilla"),
        (UNROOTED, "unrooted: its base joins Homo, Pan and (Gorilla, Hylobates). Name an outgroup"),
        (PLAIN.replace(".06,.08", "12,16"), "Is 12 in Ma while RootAge is in 100 Myr?"),
        (PLAIN + "'B(.01,.05)'", "(Homo, Pan) has a minimum of 0.06, but the root, which must be older, has a maximum"),
        (PLAIN.replace("Pongo", "Pan"), "more than one tip named Pan"),
        (PLAIN.replace("Pongo", ""), "a tip has no name"),
        (PLAIN[:-1] + ";", "1 `(` unclosed"),
        (PLAIN + ");", "closed already"),
        (PLAIN.replace(",(Pongo", " (Pongo"), "missing comma"),
        (PLAIN.replace("Gorilla),(", "Gorilla)x("), "missing comma"),
        ("6 1\n" + PLAIN, "header says 6 species but the tree has 5"),
        ("", "no tree found"),
        (PLAIN.replace("Hylobates)", "Hylobates)#1"), "set duplication = 1"),
    ],
)
def test_refusals(study, tree, words):
    assert words in study.refusal(tree=tree)


def test_root_needs_a_maximum(study):
    assert "needs a maximum or a full density, but it has no usable calibration" in study.refusal(RootAge=None)
    assert "RootAge is only a minimum" in study.refusal(RootAge="'>.2'")
    assert "write RootAge = <max" in study.refusal(RootAge="1.0")


def test_root_maximum_alone_runs(study):
    assert "Nothing sets a minimum age; the rate prior alone will" in study.notices(tree=study.labelled(""))


def test_root_calibration_beats_root_age(study):
    analysis = study.load(tree=PLAIN + "'ST(.2,.01,-1.5,40)'")
    assert analysis.model.calibrations[5].kind == "ST"
    assert "RootAge is not used" in analysis.notices[0]


def test_root_minimum_keeps_its_own_tail(study):
    model = study.load(tree=PLAIN + "'L(.1,.1,1,1e-300)'", RootAge="U(.3,.05)").model
    assert model.calibrations[5] == Calibration("B", (0.1, 0.3, 1e-300, 0.05))


def test_root_age_is_the_fallback_for_fossil_errors(study):
    model = study.load(tree=PLAIN + "'B(.1,.2)'", fossilerror="1 10 2").model
    assert (model.calibrations[5].kind, model.root_age.kind) == ("B", "U")
    assert "needs a fallback" in study.refusal(fossilerror="1 10", RootAge=None)


def test_names_with_punctuation(study):
    names = dict(zip(study.sequences, ["Canis_sp.^3.5", "strain_A-12", "O'Brien", "Pan paniscus", "=1+1"], strict=True))
    tree = "(((Canis_sp.^3.5,strain_A-12),O'Brien),(Pan paniscus,=1+1));"
    sequences = study.phylip({names[name]: row for name, row in study.sequences.items()}, gap=" ")
    assert study.load(tree=tree, sequences=sequences).model.loci[0].tree.tree.names == tuple(names.values())


@pytest.mark.parametrize(
    ("first", "second"), [("[#1 B{.06,.08}]", "#1"), ("[#1]", "'#1 >.06<.08'"), ("'B(.06,.08)' #1", "[#1 B{.06,.08}]")]
)
def test_braces(study, first, second):
    model = study.load(tree=f"(((Homo,Pan){first},Gorilla),(Pongo,Hylobates){second});", duplication=1).model
    assert model.constraints.braces == ((7, 8),)
    assert model.calibrations.keys() == {5, 7} and model.calibrations[7].limits == (0.06, 0.08)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (("#1", "", ""), "only (Homo, Pan) has the label #1"),
        (("#1", "#1", ""), "older than itself"),
        (("'#1 >.1'", "", "'#1 >.2'"), "keep one"),
        (("#1", "'<.1'", "'#1 >.2'"), "must be older"),
    ],
)
def test_bad_braces(study, labels, words):
    assert words in study.refusal(tree="(((Homo,Pan){},Gorilla){},(Pongo,Hylobates){});".format(*labels), duplication=1)


@pytest.mark.parametrize(
    ("outgroup", "rooted"),
    [
        ("Hylobates", "((Pongo,(Gorilla,(Homo,Pan))),Hylobates);"),
        ("Pongo, hylobates", "((Gorilla,(Homo,Pan)),(Pongo,Hylobates));"),
        ("Homo Pan", "((Gorilla,(Pongo,Hylobates)),(Homo,Pan));"),
        ("Homo", "((Pan,(Gorilla,(Pongo,Hylobates))),Homo);"),
    ],
)
def test_outgroup(study, outgroup, rooted):
    assert format_newick(study.load(tree=UNROOTED, outgroup=outgroup).model.tree) == rooted


def test_outgroup_keeps_calibrations_on_their_clades(study, clean):
    assert study.meaning(study.load(outgroup="Pongo Hylobates")) == clean
    model = study.load(outgroup="Hylobates").model
    assert [model.tree.tips_of(node) for node in model.calibrations][1:] == [("Homo", "Pan")]
    assert "no clade once the tree is rooted" in study.refusal(outgroup="Homo")
    assert "list one whole clade" in study.refusal(outgroup="Homo, Pongo")
    assert "Did you mean Pongo?" in study.refusal(outgroup="Pngo")


def dated(study, tree, **keys):
    keys = {"TipDate": "1 100", "BDparas": "2 1 0 1.5", "RootAge": "B(.5,2)", "usedata": 0, "seqfile": None} | keys
    return {"tree": tree, **keys}


def test_dated_tips(study):
    analysis = study.load(**dated(study, DATED % ""))
    np.testing.assert_allclose(analysis.model.constraints.tip_ages, [0.055, 0.045, 0.395, 0, 0.095])
    assert analysis.model.time_prior == SerialBirthDeath(2, 1, 0, psi=1.5)
    assert (analysis.time_scale.latest_date, analysis.model.transform) == (1999.5, Transform.SQRT)


def test_calendar_dates(study):
    tree = "(((a_1969-12-31,b|1970-01-11),c_1970-01-00),(d_1970-02,e_1970/03/01));"
    analysis = study.load(**dated(study, tree))
    np.testing.assert_allclose(analysis.model.constraints.tip_ages * 100, [60, 49, 45, 14, 0])
    assert analysis.time_scale.days and analysis.time_scale.latest_date == 59


def test_calibrations_among_dated_tips_are_kept(study):
    analysis = study.load(**dated(study, DATED % "'B(.1,.2)'"))
    assert analysis.model.calibrations[7].limits == (0.1, 0.2)
    assert "used together" in "".join(analysis.notices)


@pytest.mark.parametrize(
    ("tree", "keys", "words"),
    [
        (DATED % "'<.05'", {}, "A_1994 has the age 0.055"),
        (DATED.replace("x1960b", "x") % "", {}, "no date in x;"),
        (DATED.replace("x1960b", "x_21-07-1994") % "", {}, "no date in x_21-07-1994"),
        (DATED.replace("x1960b", "x_1960-07-21") % "", {}, "as others do"),
        ("((a_1,b_1),c_1);", {}, "same date"),
        (DATED % "", {"TipDate": "1"}, "unit of time"),
        (DATED % "", {"BDparas": "1 1 0"}, "psi above 0"),
    ],
)
def test_bad_dates(study, tree, keys, words):
    assert words in study.refusal(**dated(study, tree, **keys))


@pytest.mark.parametrize(
    "calibration",
    [("L", 1), ("U", 2), ("B", 1, 2), ("G", 9, 6), ("ST", 1, 0.2, 3, 4), ("S2N", 0.3, 1, 0.2, 3, 2, 0.3, -1)],
)
def test_rescaling_is_a_change_of_variable(calibration):
    calibration, ages = Calibration.of(*calibration), np.linspace(0.8, 2.2, 9)
    scaled = rescaled(calibration, 100).log_density(100 * ages)
    np.testing.assert_allclose(scaled + np.log(100), calibration.log_density(ages), atol=1e-9)


def test_windows_encoding_matters_only_in_the_tree_itself(study, clean):
    assert study.meaning(study.load(tree=f"{PLAIN};\nafter Müller".encode("cp1252"))) == clean
    assert "apes.tree:1: this is not UTF-8" in study.refusal(tree=f"{PLAIN}Äpes;".encode("cp1252"))


def test_deep_ladder_is_rooted_and_calibrated(study):
    ladder = "(" * 4999 + "t0,t1)'>.1'" + "".join(f",t{tip})" for tip in range(2, 5000)) + ";"
    model = study.load(tree=ladder, outgroup="t2", seqfile=None, usedata=0).model
    assert [len(model.tree.tips_of(node)) for node in model.calibrations] == [5000, 2]
