from collections import Counter

import numpy as np
import pytest

from softclock.formats.alignments import site_patterns
from softclock.model.loci import DNA, PROTEIN


def rows(sequences, form):
    return "".join(
        form.format(name=name, row=row, a=row[:12], b=row[12:24], c=row[24:]) for name, row in sequences.items()
    )


def interleaved(sequences, header, again=""):
    parts = ("{name}  {a}\n", again + "{b}\n", again + "{c}\n")
    return header + "\n".join(rows(sequences, part) for part in parts)


def nexus(matrix, options=""):
    start = "#NEXUS\n[it's a note]\nBEGIN DATA;\nDIMENSIONS NTAX=5 NCHAR=30;"
    return f"{start}\nFORMAT DATATYPE=DNA MISSING=? GAP=- {options};\nMATRIX\n{matrix};\nEND;\n"


def dotted(sequences):
    first = sequences["Homo"]
    return {
        name: row if name == "Homo" else "".join("." if a == b else a for a, b in zip(row, first, strict=True))
        for name, row in sequences.items()
    }


FORMS = {
    "one space": lambda s: "5 30\n" + rows(s, "{name} {row}\n"),
    "tab": lambda s: "5\t30\n" + rows(s, "{name}\t{row}\n"),
    "strict names": lambda s: "5 30\n" + rows(s, "{name:<10}{row}\n"),
    "name on its own line": lambda s: "5 30\n" + rows(s, "{name}\n{a}\n{b}\n{c}\n\n"),
    "wrapped": lambda s: "5 30 S\n" + rows(s, "{name}  {a}\n{b} {c}\n"),
    "groups and counts": lambda s: "5 30\n" + rows(s, "  {name} {a} {b}  {c} 30\n"),
    "marked names": lambda s: "5 30\n" + rows(s, ">{name}\n{row}\n"),
    "windows": lambda s: "\ufeff\r\n 5 30\r\n" + rows(s, "{name}  {row}\r\n"),
    "title and note": lambda s: "Ape genes\n5 30\n" + rows(s, "{name}  {row}\n") + "\nFrom GenBank, 2020.",
    "lower case, RNA": lambda s: (
        "5 30\n" + rows({k.upper(): v.lower().replace("t", "u") for k, v in s.items()}, "{name}  {row}\n")
    ),
    "other order": lambda s: "5 30\n" + rows(dict(reversed(s.items())), "{name}  {row}\n"),
    "dots": lambda s: "5 30\n" + rows(dotted(s), "{name}  {row}\n"),
    "interleaved": lambda s: interleaved(s, "5 30 I\n"),
    "undeclared interleaving": lambda s: interleaved(s, "5 30\n"),
    "indented interleaving": lambda s: interleaved(s, "5 30\n1\n", "      "),
    "interleaving with names": lambda s: interleaved(s, "5 30\n", "{name} "),
    "fasta": lambda s: rows(s, ">{name}\n{a}\n{b}{c}\n"),
    "untidy fasta": lambda s: "\ufeff\r\n" + rows(s, "> {name} cytochrome b\r\n{a} {b}\r\n\r\n{c}\r\n"),
    "nexus": lambda s: nexus(rows(s, "{name} {row}\n")) + "begin trees; tree a = " + "(" * 5000 + ";end;",
    "interleaved nexus": lambda s: nexus(interleaved(dotted(s), "", "'{name}' "), "INTERLEAVE MATCHCHAR=."),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms(study, clean, form):
    analysis = study.load(sequences=form(study.sequences))
    assert study.meaning(analysis) == clean
    assert analysis.notices == ()


def test_patterns_are_the_columns(study):
    data = study.load().model.loci[0].data
    found = {
        "".join(DNA.symbols[code] for code in column): weight
        for column, weight in zip(data.patterns.T, data.weights, strict=True)
    }
    columns = zip(*(row.replace("-", "?").replace("N", "?") for row in study.sequences.values()), strict=True)
    assert found == Counter(map("".join, columns))


def test_site_patterns_with_counts(study, clean):
    counts = Counter(zip(*study.sequences.values(), strict=True))
    patterns = dict(zip(study.sequences, map("".join, zip(*counts, strict=True)), strict=True))
    weights = list(map(str, counts.values()))
    text = study.phylip(patterns).replace("\n", " P\n", 1) + f"\n{' '.join(weights[:-2])}\n{' '.join(weights[-2:])}\n"
    assert study.meaning(study.load(sequences=text)) == clean
    assert len(study.load(sequences=text * 2, ndata=2).model.loci) == 2


@pytest.mark.parametrize("alphabet", [DNA, PROTEIN])
@pytest.mark.parametrize("n_rows", [2, 6, 8, 12, 16, 17, 40])
def test_compression_loses_nothing(alphabet, n_rows):
    generator = np.random.default_rng(n_rows)
    codes = generator.integers(len(alphabet.symbols), size=(n_rows, 50), dtype=np.uint8)[
        :, generator.integers(50, size=70_000)
    ]
    alignment = site_patterns(codes, alphabet)
    assert dict(zip(map(bytes, alignment.patterns.T), alignment.weights, strict=True)) == Counter(map(bytes, codes.T))


def test_stacked_blocks_with_different_species(study):
    fewer = {name: row[:25] for name, row in study.sequences.items() if name != "Pan"}
    loci = study.load(sequences=study.phylip() + study.phylip(fewer), ndata=2).model.loci
    assert [(locus.tree.tips.tolist(), locus.data.n_sites) for locus in loci] == [
        ([0, 1, 2, 3, 4], 30),
        ([0, 2, 3, 4], 25),
    ]


def test_ndata_against_the_blocks(study):
    assert "apes.phy has 3 blocks but ndata = 2" in study.notices(sequences=study.phylip() * 3, ndata=2)
    assert "ndata = 4 but apes.phy has 3 blocks" in study.refusal(ndata=4)
    assert len(study.load(ndata=None).model.loci) == 1


def test_tip_without_data(study):
    assert "Pan has no data" in study.notices(sequences=study.phylip(study.sequences | {"Pan": "?" * 30}))
    del (fewer := dict(study.sequences))["Gorilla"]
    assert "Gorilla has no data; the age of its divergence comes from the prior alone" in study.notices(
        sequences=study.phylip(fewer)
    )


def test_dummy_alignment(study):
    dummy = study.phylip(dict.fromkeys(study.sequences, "A"))
    assert study.load(sequences=dummy, usedata=0).model.loci[0].data is None
    assert study.load(usedata=1).model.loci[0].data.n_sites == 1
    assert len(study.load(seqfile=None, usedata=0, ndata=3).model.loci) == 3


def test_continuous_characters(study):
    block = "3 2 M 0.5 -1.5\nPongo 5 6\nHomo\t1 -2e-1\nPan  3\n4\n"
    first, second = study.load(sequences=block + study.phylip(), ndata=2).model.loci
    assert first.data.values.tolist() == [[1, -0.2], [3, 4], [5, 6]]
    assert (first.data.population_variance, first.data.log_determinant, second.data.n_sites) == (0.5, -1.5, 30)
    assert "set usedata = 1" in study.refusal(usedata=3)
    assert "apes.phy:2: Pongo needs 2 numbers" in study.refusal(sequences=block.replace("6", "?"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("5 30", "6 30", "apes.phy:1: the header says 6 sequences but 5 follow"),
        ("5 30", "5 31", "apes.phy:2: Homo has 30 sites but the header says 31"),
        ("5 30", "5 300", "Homo has 30 sites but the header says 300"),
        ("5 30", "5 30 G", "option G is not supported"),
        ("5 30", "5 30 P", "needs 30 pattern counts"),
        ("5 30", "5 99999999999", "2,000,000,000 sites"),
        ("5 30\n", "", "no alignment found"),
        ("Pan  A", "Pan  ", "apes.phy:3: Pan has 29 sites"),
        ("Pan  A", "Pan  AA", "apes.phy:3: Pan has 31 sites"),
        ("Pan  A", "Pan  J", "apes.phy:3: `J` at site 1 of Pan is not a nucleotide"),
        ("Pan  A", "Pan  \u2013", "Pan"),
        ("Homo  A", "Homo  .", "`.` at site 1"),
        ("GT", "LE", "for proteins set seqtype = 2"),
        ("Pan ", "Homo ", "apes.phy:3: Homo is in this locus twice"),
        ("Gorilla", "Gorila", "apes.phy:4: Gorila is not in the tree. Did you mean Gorilla?"),
    ],
)
def test_refusals(study, old, new, words):
    assert words in study.refusal(sequences=study.phylip().replace(old, new))


def test_header_that_counts_too_little(study):
    assert "after the 25 sites" in study.notices(sequences=study.phylip().replace("5 30", "5 25"))
    assert "rows after the 4" in study.notices(sequences=study.phylip().replace("5 30", "4 30"))


def test_unaligned_fasta(study):
    assert "apes.phy:3: Pan has 29 sites but others have 30" in study.refusal(
        sequences=rows(study.sequences, ">{name}\n{row}\n").replace("Pan\nA", "Pan\n")
    )


@pytest.mark.parametrize("seqfile", ["genes/2.fa, genes/10.fa", "genes/*.fa * all of them"])
def test_several_files(study, seqfile):
    study.write("genes/2.fa", rows(study.sequences, ">{name}\n{a}\n"))
    study.write("genes/10.fa", rows(study.sequences, ">{name}\n{c}\n"))
    assert [locus.data.n_sites for locus in study.load(seqfile=seqfile, ndata=None).model.loci] == [12, 6]


@pytest.mark.parametrize(
    "text",
    [
        "DNA, first = 1-18\\3, 2-18\\3\nDNA, third = 3-18\\3\nGTR+G, gap = 19-20\nDNA, rest = 21-30\n",
        "\ufeffMy genes\r\n\r\nfirst=1 - 18/3 2 - 18/3\r\nthird = 3-18\\3;\r\ngap = 19, 20\r\nrest = 21-.",
        "#nexus\nbegin sets;\n[charset old = 1-30;]\nCHARSET first = 1-18\\3\n 2-18\\3;\ncharset third = 3-18\\3;\n"
        "charset 'a gap' = 19 20; charset rest = 21-30;\n"
        "charpartition mine = HKY:first, GTR:third, JC:a_gap, JC:rest;\nend;",
    ],
)
def test_partitions(study, text):
    found = study.load(partitions=study.write("parts.txt", text), ndata=None)
    sites = [[site for site in range(18) if site % 3 < 2], range(2, 18, 3), [18, 19], range(20, 30)]
    parts = [{name: "".join(row[site] for site in part) for name, row in study.sequences.items()} for part in sites]
    del parts[2]["Pongo"]
    assert study.meaning(found) == study.meaning(study.load(sequences="".join(map(study.phylip, parts)), ndata=4))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("DNA, a = 1-20\nDNA, b = 20-30", "parts.txt:2: site 20 is in both a and b"),
        ("DNA, a = 1-31", "alignment's 30 sites"),
        ("DNA, a = 1-10, 5-12", "overlap"),
        ("DNA, a = 1..10", "cannot read the sites"),
        ("DNA, a 1-10", "has no `=`"),
        ("", "lines like"),
    ],
)
def test_bad_partitions(study, text, words):
    assert words in study.refusal(partitions=study.write("parts.txt", text))


def test_nexus_polymorphisms_and_places(study, clean):
    text = nexus(rows(study.sequences, "{name} {row}\n"))
    assert study.meaning(study.load(sequences=text.replace("TRC", "T{AG}C"))) == clean
    assert "apes.phy:8: Pan has 29 sites" in study.refusal(sequences=text.replace("Pan A", "Pan "))


def test_match_character_in_the_first_nexus_row(study):
    text = nexus(rows(dotted(study.sequences), "{name} {row}\n"), "MATCHCHAR=.")
    assert "`.` at site 1 of Homo" in study.refusal(sequences=text.replace("Homo A", "Homo ."))
