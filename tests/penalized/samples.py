"""One made-up analysis, written for treePL and for r8s."""

from pathlib import Path

from softclock import pl

TREE = (
    "(((Acer:0.031,Betula:0.044)98:0.02,((Carex:0.024,Poa_annua:0.018):0.012,Zea:0.041):0.019):0.011,"
    "(Pinus:0.036,Taxus:0.052):0.025);\n"
)
CONFIGURATION = """\
treefile = tree.nwk
numsites = 2000
smooth = 10
mrca = seed Acer Pinus
min = seed 320
max = seed 320
mrca = trees Acer Betula
min = trees 90.5
max = trees 125
outfile = dated.tre
"""
NEXUS = f"""\
#NEXUS
begin trees;
tree plants = {TREE}end;
begin r8s;
blformat lengths=persite nsites=2000 ultrametric=no;
collapse;
mrca seed Acer Pinus;
mrca trees Acer Betula;
fixage taxon=seed age=320;
constrain taxon=trees min_age=90.5 max_age=125;
set smoothing=10;
divtime method=pl algorithm=tn;
showage;
describe plot=chrono_description;
end;
"""


def slips(word, rng):
    """With each letter dropped, doubled, mistyped, and swapped with the next."""
    for index, letter in enumerate(word):
        head, tail = word[:index], word[index + 1 :]
        yield from (head + tail, head + 2 * letter + tail, head + rng.choice(list("jkqz")) + tail)
        yield head + tail[:1] + letter + tail[1:]


def date_text(text, name="edited.txt", **overrides):
    Path(name).write_bytes(text.encode())
    return pl(name, threads=1, **overrides)
