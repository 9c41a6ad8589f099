import datetime

import pytest
from openpyxl import Workbook

from softclock.model.calibrations import Calibration

TREE = "(((Homo,Pan),Gorilla),(Pongo,Hylobates));"
EXPECTED = {5: Calibration.of("B", 0.15, 0.3), 7: Calibration.of("B", 0.065, 0.08), 8: Calibration.of("L", 0.12)}
NAMES = {5: "Apes", 7: "Hominini", 8: "Asian apes"}
CSV = "name,tip1,tip2,min,max\nApes,Homo,Pongo,15,30\nHominini,Homo,Pan,6.5,8\nAsian apes,Pongo,Hylobates,12,\n"
ROWS = [
    ["Apes", "Homo", "Pongo", 15, 30],
    ["Hominini", "Homo", "Pan", "6.5", 8],
    ["Asian apes", "Pongo", "Hylobates", 12],
]


def keys(study, text, **others):
    name = study.write("fossils.csv", text) if text else "fossils.xlsx"
    return {"calibrations": name, "tree": TREE, "timeunit": 100, "RootAge": None} | others


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;\r\n"),
        "Table S1. Fossils, revised,,,,\n\n" + CSV + "\nSource: Benton 2015\n",
        CSV.replace("name,tip1,tip2,min,max", "Clade Name,Taxon A,Taxon B,Minimum age (Ma),MAX_MA"),
        CSV.replace("6.5", '"6,5"').replace("12,", "12 Ma,NA").replace("Homo", "homo"),
        CSV.replace("max", "max (Ga)")
        .replace("min,", "min (Ga),")
        .replace("15,30", ".015,.03")
        .replace("6.5,8", ".0065,.008")
        .replace("12", ".012"),
        "".join(f",{line},\n" for line in CSV.splitlines()),
        CSV.partition("\n")[2],
        'max,min,tips,clade,notes\n30,15,"Homo, Pan, Pongo",Apes,"a\nb"\n8,6.5,Homo Pan,Hominini,\n'
        "-,12,Pongo;Hylobates,Asian apes",
        "name,tip1,tip2,calibration\nApes,Homo,Pongo,B(15, 30)\nHominini,Homo,Pan,'>6.5<8'\n"
        "Asian apes,Pongo,Hylobates,L(12)",
        "Apes;Homo;Pongo;'B(15,30)'\nHominini;Homo;Pan;'B(6.5,8)'\nAsian apes;Pongo;Hylobates;'L(12)'",
    ],
)
def test_forms(study, text):
    analysis = study.load(**keys(study, text))
    assert (analysis.model.calibrations, analysis.clade_names) == (EXPECTED, NAMES)
    assert analysis.time_scale.ma_per_unit == 100


def workbook(rows):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("fossils")
    for row in [["Fossils"], [], CSV.split("\n")[0].split(","), *rows]:
        sheet.append(row)
    book.save("fossils.xlsx")


def test_workbook(study):
    workbook(ROWS)
    assert study.load(**keys(study, None)).model.calibrations == EXPECTED


@pytest.mark.parametrize("cell", ["=15*2", datetime.date(2020, 5, 6)])
def test_cell_that_is_no_number_is_not_taken_for_empty(study, cell):
    workbook([[*ROWS[0][:4], cell]])
    assert "fossils.xlsx:4: on Apes, the maximum" in study.refusal(**keys(study, None))


def test_tails_and_names_alone(study):
    text = "name,tips,min,max,pL,pU\nroot,,15,30,0,5%\nHominini,Homo Pan,,,,\n"
    analysis = study.load(**keys(study, text))
    assert analysis.model.calibrations == {5: Calibration("B", (0.15, 0.3, 0, 0.05))}
    assert analysis.clade_names[7] == "Hominini"


def test_without_timeunit_ages_are_in_the_models_unit(study):
    assert study.load(**keys(study, CSV, timeunit=None)).model.calibrations[5].limits == (15, 30)
    assert "add `timeunit = 100`" in study.refusal(**keys(study, CSV.replace("max", "max (Ma)"), timeunit=None))


def test_labels_and_root_age_keep_the_models_unit_unless_they_say_ma(study, clean):
    assert study.meaning(study.load(timeunit="100 Myr")) == clean
    assert study.meaning(study.load(timeunit="0.1 Ga", RootAge="<30 Ma", tree=study.labelled("'B(6,8) Ma'"))) == clean
    rootless = CSV.replace("Apes,Homo,Pongo,15,30\n", "")
    assert "is this age 30 Ma or 3,000 Ma?" in study.refusal(**keys(study, rootless, RootAge="<30"))
    assert "reaches 30,000 Ma" in study.refusal(timeunit=100, RootAge="<300")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Pan", "Pam", "fossils.csv:3: Pam is not in the tree. Did you mean Pan?"),
        ("Homo,Pan", "Homo,", "two or more tips"),
        ("6.5,8", "8,6.5", "on Hominini, minimum 8 exceeds maximum 6.5"),
        ("6.5,8", "6,5,8", "more cells than the heading"),
        ("6.5", "~6.5", "the minimum `~6.5` is not a number"),
        ("30", '"1,030"', "could be 1030 or 1.030"),
        ("30", "3.000", "could group thousands"),
        ("Homo,Pan", "Pan,Pongo", "keep one"),
        ("6.5,8", "35,40", "Hominini (Homo, Pan) has a minimum of 35 Ma"),
        ("max", "maxx", "is `maxx` a bound?"),
        ("min,max", "min (ka),max (Ma)", "different units"),
        (CSV, "just a note", "heading row"),
    ],
)
def test_refusals(study, old, new, words):
    assert words in study.refusal(**keys(study, CSV.replace(old, new)))


def test_table_and_tree_must_agree(study):
    assert "keep one" in study.refusal(**keys(study, CSV, tree=study.tree))
    assert study.load(**keys(study, CSV.replace("6.5", "6"), tree=study.tree)).model.calibrations[7].limits == (
        0.06,
        0.08,
    )


def test_windows_encoding_matters_only_in_cells_that_are_read(study):
    text = CSV.replace("max", "max,source").replace("30", "30,Müller 2020")
    assert study.load(**keys(study, text.encode("cp1252"))).model.calibrations == EXPECTED
    assert "fossils.csv:2: this is not UTF-8" in study.refusal(
        **keys(study, text.replace("Apes", "Äpes").encode("cp1252"))
    )
