"""Units, placements, equal bounds, and columns that must not be passed over."""

import random

import pytest

from softclock.config.load import load, load_settings
from softclock.errors import InputError
from softclock.model.calibrations import Calibration
from softclock.penalized.input.jobs import read_input

TREE = "(((Homo,Pan),Gorilla),(Pongo,Hylobates));"
PHYLOGRAM = "(((Homo:.02,Pan:.03):.01,Gorilla:.04):.02,(Pongo:.06,Hylobates:.07):.03);"
ROOT, AFRICAN, HOMININI, ASIAN = 5, 6, 7, 8
PLACED = "name,tips,placement,min,max\nroot,,crown,15,30\n"
SPELLINGS = {
    1e-6: ["years", "yr", "yrs BP", "cal yr BP", "ybp", "years ago"],
    1e-3: ["ka", "kya", "KYA", "ky", "kyr BP", "ka cal BP", "thousand years", "1000 years", "thousands of years ago"],
    1: ["Ma", "Mya", "MY", "Myrs", "m.y.a.", "million years", "millions of years", "10\u2076 years", "Ma BP"],
    100: ["100 Myr", "x100 Ma", "100Ma"],
    1e3: ["Ga", "Gya", "Bya", "byr", "billion years ago"],
}
FORMS = [
    "{} ({})",
    "{} [{}]",
    "{} {{{}}}",
    "{} <{}>",
    "{}_{}",
    "{} {}",
    "{} in {}",
    "{}/{}",
    "{} age (in {})",
    "{}\uff08{}\uff09",
]


def keys(study, text, **others):
    return {"calibrations": study.write("f.csv", text), "tree": TREE, "timeunit": 1, "RootAge": None} | others


def limits(analysis):
    return {node: calibration.limits for node, calibration in analysis.model.calibrations.items()}


@pytest.mark.parametrize(("size", "unit"), [(size, unit) for size, units in SPELLINGS.items() for unit in units])
def test_a_unit_is_read_wherever_it_is_written(study, size, unit):
    tables = [f"name,tips,{form.format('min', unit)},{form.format('Max', unit)}\nroot,,4,7" for form in FORMS]
    tables += [f"name,tips,density ({unit})\nroot,,B(4,7)"]
    if unit[0].isalpha() and unit[0] != "x":
        tables += [
            f"name,tips,min,max\nroot,,4 {unit},7{unit}",
            f"name,tips,min,max,unit\nroot,,4,7,{unit}",
            f"name,tips,min,max\n,,{unit},({unit})\nroot,,4,7",
            f"name,tips,density\nroot,,B(4,7) {unit}",
        ]
        assert limits(study.load(tree=TREE, timeunit=1, RootAge=f">4<7 {unit}"))[ROOT] == pytest.approx(
            (4 * size, 7 * size)
        )
    for table in tables:
        assert limits(study.load(**keys(study, table)))[ROOT] == pytest.approx((4 * size, 7 * size)), table


@pytest.mark.parametrize("unit", ["moons", "generations", "years AD", "kyears", "Ma/100", "14C BP"])
def test_an_unknown_unit_is_refused_wherever_it_is_written(study, unit):
    tables = [f"name,tips,{form.format('min', unit)},{form.format('max', unit)}\nroot,,4,7" for form in FORMS]
    tables += [
        f"name,tips,min,oldest {unit}\nroot,,4,7",
        f"name,tips,density ({unit})\nroot,,B(4,7)",
        f"name,tips,min,max\nroot,,4 {unit},7 {unit}",
        f"name,tips,density\nroot,,B(4,7) {unit}",
    ]
    for table in tables:
        assert "f.csv:" in study.refusal(**keys(study, table, RootAge="<9")), table


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Fossils (ages in kya)\nname,tips,min,max\nroot,,4,7", "f.csv:1: are the ages in kya?"),
        (",,Age (ka),\nname,tips,min,max\nroot,,4,7", "are the ages in ka?"),
        ("name,tips,min,max\nroot,,4,7\nAll ages are in years", "f.csv:3: are the ages in years?"),
        ("# units: Ga\nApes,Homo,Pongo,4,7", "are the ages in Ga?"),
        ("name,tips,min,max\nroot,,0.4,700 ka", "only one bound has a unit"),
        ("name,tips,min,max\nroot,,4,7\u00b2", "the maximum `7^2` is not a number"),
        ("name,tips,min,max,unit\nroot,,4,7,moons", "moons is no known unit"),
        ("name,tips,min,max,unit\nroot,,4,7,ka\nH,Homo Pan,1,2,", "on H, the unit is left out"),
        ("name,tips,min,max,bound type\nroot,,4,7,hard", "`bound type` makes some bounds hard"),
        ("name,tips,min,max,hard\nroot,,4,7,yes", "`hard` makes some bounds hard"),
        ("name,tips,min,max,type\nroot,,4,7,lognormal", "`type` seems to shape the densities"),
        ("name,tips,min,max,SD\nroot,,4,7,1.5", "`SD` seems to shape the densities"),
        ("name,tips,min,max,use\nroot,,4,7,yes\nH,Homo Pan,1,2,no", "`use` leaves some rows out"),
        ("name,tips,min,max,exclude\nroot,,4,7,\nH,Homo Pan,1,2,x", "`exclude` leaves some rows out"),
        ("name,tips,min,max,age\nroot,,4,7,\nH,Homo Pan,,,2", "f.csv:3: on H, an age alone"),
        ("name,tips,fossil min age,max\nroot,,4,7", "is `fossil min age` a bound?"),
        ("name,tips,density,pL\nroot,,B(4,7),0", "the tails and the density disagree"),
        (PLACED + "H,Homo Pan,basal,6,8", "f.csv:3: the placement `basal` is not known"),
        (PLACED + "H,Homo,crown,6,8", "or one with the placement stem"),
        (PLACED + "All,Homo Pongo,stem,35,", "whose stem is not in the tree"),
        (PLACED.replace("crown", "stem"), "whose stem is not in the tree"),
        (PLACED + "H,Homo,stem,9,\nP,Pan,stem,,8", "since a stem fossil dates the parent of its clade; keep one"),
        (PLACED + "H,Homo Pan,crown,8,8", "only `softclock pl` can fix an age"),
    ],
)
def test_refusals(study, text, words):
    assert words in study.refusal(**keys(study, text))


def test_with_dated_tips_a_unit_is_refused(study):
    dated = {"tree": "((a_2000,b_1990),c_1995);", "TipDate": "1 100", "BDparas": "2 1 0 1", "timeunit": None}
    table = keys(study, "name,tips,min (years),max (years)\nroot,,40,70", seqfile=None, usedata=0, **dated)
    assert "give it in TipDate's unit" in study.refusal(**table)


def test_hard_in_a_heading(study):
    analysis = study.load(**keys(study, "name,tips,Hard minimum (Ma),max (soft)\nroot,,4,7"))
    assert analysis.model.calibrations == {ROOT: Calibration("B", (4, 7, 0, 0.025))}


def test_only_columns_of_prose_are_passed_over_quietly(study):
    for heading, is_warned in (("Fossil,Reference", False), ("Fossil,Lage", True)):
        analysis = study.load(**keys(study, f"name,tips,min,max,{heading}\nroot,,4,7,a,b", rgene_gamma=None))
        assert ("are not read" in "".join(analysis.warnings)) == is_warned


@pytest.mark.parametrize(
    ("heading", "crown", "stem"),
    [
        ("placement", "", "stem"),
        ("Crown/Stem", "Crown group", "STEM-GROUP"),
        ("type", "crown", "stem"),
        ("node", "crown", "stem"),
        ("stem", "no", "TRUE"),
        ("is_crown", "1", "0"),
    ],
)
def test_a_stem_fossil_dates_the_parent_and_the_name_stays(study, heading, crown, stem):
    text = f"name,tips,{heading},min,max\nroot,,{crown},15,30\nHominini,Homo Pan,{stem},8,9\nPongids,Pongo,{stem},12,"
    analysis = study.load(**keys(study, text))
    assert limits(analysis) == {ROOT: (15, 30), AFRICAN: (8, 9), ASIAN: (12, float("inf"))}
    assert analysis.clade_names == {ROOT: "root", HOMININI: "Hominini"}


def test_names_of_stem_rows(study):
    text = PLACED + "Sahelanthropus,Homo Pan,stem,8,\nHominini,Homo Pan,crown,6,\nstem Pongo,Pongo,stem,12,"
    assert study.load(**keys(study, text)).clade_names == {ROOT: "root", HOMININI: "Hominini", ASIAN: "stem Pongo"}


def test_fossils_that_meet_on_a_node_all_hold_in_any_order(study):
    rows = ["H,Homo Pan,stem,8,,0", "G,Gorilla,stem,7,14,", "Homininae,Homo Gorilla,crown,6,12,"]
    generator = random.Random(1)
    for _ in range(6):
        analysis = study.load(**keys(study, PLACED.replace("max", "max,pL") + "\n".join(generator.sample(rows, 3))))
        assert analysis.model.calibrations[AFRICAN] == Calibration("B", (8, 12, 0, 0.025))
        assert "which meets both" in "".join(analysis.warnings)


@pytest.mark.parametrize(("minimum", "expected"), [(12, 15), (18, 18)])
def test_a_stem_fossil_on_the_root_joins_root_age(study, minimum, expected):
    table = keys(study, f"name,tips,placement,min\nAsian,Pongo Hylobates,stem,{minimum}", RootAge="B(15,30)")
    assert limits(study.load(**table)) == {ROOT: (expected, 30)}
    study.write("f.csv", f"name,tips,placement,min,max\nAsian,Pongo Hylobates,stem,{minimum},\nH,Homo Pan,,7,7")
    problem = penalized(study, "tree", RootAge="B(15,30)")
    assert (problem.lower[ROOT], problem.upper[ROOT]) == (expected, 30)


def penalized(study, route, **settings):
    settings |= {"calibrations": "f.csv"}
    if route == "control":
        study.write("apes.tree", TREE)
        return read_input(study.write("run.ctl", study.control(RootAge=None)), settings).jobs[0].problems[0]
    path = study.write("t.nwk", PHYLOGRAM)
    path = study.write("treepl.txt", "treefile = t.nwk\nsmooth = 1\n") if route == "treePL" else path
    return read_input(path, settings | {"numsites": 1000}).jobs[0].problems[0]


@pytest.mark.parametrize("route", ["tree", "treePL", "control"])
def test_penalized_likelihood_takes_stems_and_equal_bounds(study, route):
    study.write("f.csv", PLACED.replace("15,30", "20,20") + "Hominini,Homo Pan,stem,8,9\nP,Pongo,stem,12,12")
    problem = penalized(study, route, timeunit=10)
    assert problem.lower[ROOT:].tolist() == [2, 0.8, 0, 1.2]
    assert problem.upper[ROOT:].tolist() == [2, 0.9, float("inf"), 1.2]
    assert problem.clade_names == {ROOT: "root", HOMININI: "Hominini"}
    study.write("f.csv", PLACED.replace("15,30", "20,20") + "H,Homo Pan,,25,25")
    with pytest.raises(InputError, match="25"):
        penalized(study, route)


def test_labels_that_look_like_ma_are_queried(study):
    def warnings(label, unit=100):
        tree = TREE.replace(";", f"'{label}';")
        return "".join(study.load(tree=tree, timeunit=unit, RootAge=None, rgene_gamma=None).warnings)

    assert "is this age 34 Ma or 3,400 Ma?" in warnings("B(23.5,34)")
    assert (
        not warnings("B(23.5,34) Ma") + warnings("B(5.2,6.1)") + warnings("B(3.3,4.52)", 1000) + warnings("B(9,34)", 10)
    )
    assert "is this age 66 Ma or 6,600 Ma?" in study.refusal(tree=TREE, timeunit=100, RootAge="<66")
    assert "is this age 8 Ma or 8,000 Ma?" in study.refusal(timeunit=1000, RootAge="<8")


def test_a_remark_after_root_age_is_no_unit(study):
    assert limits(study.load(timeunit=100, RootAge="<.3 that is 30 Ma"))[ROOT] == (0, 0.3)


def test_real_tables_and_deep_time(shared):
    job = shared / "jobs" / "fishes"
    settings = {"treefile": job / "ml.treefile", "calibrations": job / "fossils.csv", "outgroup": "Regalecus_Glesne"}
    analysis = load_settings("fishes.ctl", settings | {"usedata": 0, "timeunit": 1})
    tree, dated = analysis.model.tree, {low: node for node, (low, _) in limits(analysis).items()}
    assert len(dated) == 7 and set(tree.tips_of(dated[97.8])) == {"Rondeletia_loricataA", "Sargocentron_cornutumA"}
    assert len(tree.tips_of(dated[45])) == 4
    assert load(shared / "cases/luca246/approx.ctl", timeunit=1000).time_scale.ma_per_unit == 1000
    deep = load(shared / "cases/treeoflife102/hessian.ctl", timeunit=100, usedata=0, BDparas="1 1 0 c")
    assert limits(deep)[deep.model.tree.root][1] == 45.2
