"""No input gives a traceback or a hang: damaged files either load or are refused."""

import random
from pathlib import Path

import numpy as np
import pytest

from softclock.config.load import load
from softclock.errors import InputError
from softclock.formats.fixed_distances import read_fixed_heights, read_fixed_lengths

PIECES = [
    *"()[]{},;:'\"#*<>=@.-?\\/ \t\n\r\0\x1b%&|", "\ufeff", "\xa0", "\u2019", "\u0663", "\xb2", "\xdf", "\u0130",
    "\u017f", "0", "-1", "1", "2", "3", "1e999", "1e-320", "1e308", "nan", "inf", "9" * 30, "9" * 5000,
    " P", " I", " M", "B(", "#1",
    "Homo", "Pan", "Ma", "G(1e-9,1)", "ST(-5,1,1,1)", "\nTipDate = 1 1\n", "\nduplication = 1\n", "\nusedata = 3\n",
]  # fmt: skip
RICH = {"model": 4, "alpha": 1, "ncatG": 4, "timeunit": 100, "outgroup": "Pongo, Hylobates", "fossilerror": "1 10 0"}


def samples(study):
    """For each parser: the file, its sound text, and the control keys that have it read."""
    rows = "".join(f"{name} {row}\n" for name, row in study.sequences.items())
    halves = study.phylip({name: row[:20] for name, row in study.sequences.items()}).replace("20", "30 I")
    halves += "\n" + "".join(row[20:] + "\n" for row in study.sequences.values())
    free = {"rgene_gamma": None}
    dated = {"TipDate": "1 100", "BDparas": "2 1 0 1", "usedata": 0, "seqfile": None, **free}
    return {
        "control": ("run.ctl", study.control(**RICH, usedata="2 in.BV 1", outfile="o", checkpoint="1 .1", ess=9), {}),
        "tree": (
            "apes.tree",
            "5 1\n(((Homo:.1,Pan)[#1 B{.06,.08}],Gorilla)'x G(20,200)',(Pongo,Hylobates)#1)>.1;",
            {"duplication": 1, **free},
        ),
        "unrooted tree": ("apes.tree", "(Homo,Pan,(Gorilla,(Pongo,Hylobates)'>.1')9:.1);", {"outgroup": "Gorilla"}),
        "nexus tree": (
            "apes.tree",
            "#NEXUS\nbegin trees;translate 1 Homo,2 'Pan';\ntree a=[&R](((1,2),Gorilla),(Pongo,Hylobates));end;",
            {},
        ),
        "dates": ("apes.tree", "((a_2020-01-02,b_2020-01)'>.01',c_2020-01-03);", dated),
        "years": ("apes.tree", "((a_2000.5,b2001x)'>.01',c_1999);", dated),
        "phylip": ("apes.phy", study.phylip() + halves, {"ndata": 2, **free}),
        "patterns": (
            "apes.phy",
            "3 2 P\nHomo  AC\nPan  .T\nPongo  GG\n5 30\n2 2 M .1 0\nHomo 1 2\nPan 3 4",
            {"ndata": 2, **free},
        ),
        "fasta": ("apes.phy", "".join(f">{name}\n{row}\n" for name, row in study.sequences.items()), {"cleandata": 1}),
        "nexus": (
            "apes.phy",
            f"#NEXUS\nbegin data;dimensions ntax=5 nchar=30;format datatype=dna gap=-;\nmatrix\n{rows};end;",
            {},
        ),
        "in.BV": ("in.BV", study.bv() * 2, {"usedata": 2, "seqfile": None, "ndata": None, **free}),
        "table": (
            "t.csv",
            'name,tips,min (Ma),max,pL,density\na,"Homo,Pongo",15,"30,5",1%\nb,Pongo Hylobates,,,,L(9)\n',
            {"calibrations": "t.csv", "timeunit": 100, **free},
        ),
        "bare table": ("t.csv", "a;Homo;Pongo;.15;.3\n", {"calibrations": "t.csv"}),
        "partitions": ("p.txt", "DNA, a = 1-18\\3, 2\n", {"partitions": "p.txt"}),
        "charsets": ("p.txt", "#nexus\ncharset a = 1-9;[x]charset b = 10-.\\2;", {"partitions": "p.txt", "ndata": 2}),
    }


def damaged(text, generator):
    for _ in range(generator.choice([1, 1, 2, 4])):
        start = generator.randrange(len(text) + 1)
        end = start + generator.choice([0, 0, 1, 1, 3, 12, 1000])
        text = text[:start] + generator.choice(["", text[start:end] * 2, *generator.choices(PIECES, k=4)]) + text[end:]
    return text


def prepare(study, parser):
    name, text, keys = samples(study)[parser]
    study.write("in.BV", study.bv())
    study.write("run.ctl", study.control(**keys))
    study.write(name, text)
    load("run.ctl")
    return name, text


PARSERS = [
    "control", "tree", "unrooted tree", "nexus tree", "dates", "years", "phylip", "patterns", "fasta", "nexus", "in.BV",
    "table", "bare table", "partitions", "charsets",
]  # fmt: skip


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize("trials", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_damage_is_read_or_refused(study, parser, trials):
    name, text = prepare(study, parser)
    generator, refusals = random.Random(trials), []
    for _ in range(trials):
        study.write(name, damaged(text, generator))
        try:
            load("run.ctl")
        except InputError as error:
            refusals.append(error.problems)
    assert refusals and all(problems and max(map(len, problems)) < 1000 for problems in refusals)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("parser", "old", "new", "words"),
    [
        ("tree", "Hy", "Hy" + " " * 60_000, "300 characters"),
        ("tree", "Pongo", "Pongo" + "9" * 5000, "300 characters"),
        ("nexus", "ntax", "ntax" + "=5 nchar" * 8000, "NEXUS|ntax|header"),
        ("nexus tree", "'Pan'", "''", "translate needs pairs"),
        ("in.BV", "0.04,", "1e308,", "too large"),
        ("control", "seed", "a note\n" * 100_000 + "seed", "not a control file"),
    ],
    ids=range(6),
)
def test_what_fuzzing_found(study, parser, old, new, words):
    name, text = prepare(study, parser)
    study.write(name, text.replace(old, new, 1))
    with pytest.raises(InputError, match=words):
        load("run.ctl")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_fixed_heights, "5\n1 .5 .25 .75\n2\n"),
        (read_fixed_lengths, "5\n" + "(((Homo:.2,Pan:.3):.1,Gorilla:.4):.3,(Pongo:.6,Hylobates:.7):.2);\n" * 2),
    ],
    ids=["heights", "lengths"],
)
def test_damaged_distances_are_sound_or_refused(study, reader, text):
    tree, generator, n_refused = study.load().model.tree, random.Random(1), 0
    for _ in range(300):
        try:
            distances = np.concatenate(reader(Path(study.write("d.txt", damaged(text, generator))), tree, 2))
        except InputError:
            n_refused += 1
        else:
            assert np.isfinite(distances).all() and distances.min() >= 0
    assert 0 < n_refused < 300
