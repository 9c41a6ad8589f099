import random
from pathlib import Path

import pytest

from softclock.errors import InputError
from softclock.formats.findings import Findings
from softclock.formats.partitions import holds_partitions, read_partitions

SETS = (
    "#NEXUS\nbegin sets;\ncharset 12S = 1-4;\ncharset COI-1 = 5-9\\2; charset 'COI 2' = 6 - 10\\2;\ncharset z = 11-.;\n"
)
RNA, FIRST, SECOND, REST = [1, 2, 3, 4], [5, 7, 9], [6, 8, 10], [11, 12]


def read(study, text, size=12):
    findings = Findings()
    parts = read_partitions(Path(study.write("p.nex", text)), {Path("all.phy"): size}, findings)
    return [(part.sites + 1).tolist() for part in parts], " ".join(findings.warnings)


def matrix(study, sets):
    rows = "".join(f"{name} {row}\n" for name, row in study.sequences.items())
    head = "#NEXUS\nbegin data;dimensions ntax=5 nchar=30;format datatype=dna;"
    return f"{head}\nmatrix\n{rows};end;\nbegin sets;{sets}end;"


@pytest.mark.parametrize(
    "scheme",
    [
        "charpartition p = slow: 12S COI_2, fast: coi-1 z;",
        "CharPartition * 'my p' (characters = m) = 1: 1-4, 'COI 2', 2: COI-1 11 - 12,;",
        "charpartition p = a: 12S COI_2, b: remainder;",
        "charset x = 12S COI_2; charset y = COI-1 z;\ncharpartition m = GTR{1,2.5}+R2{.4,.6}: x{4.1}, GTR{1,2}: y{3};",
        "charpartition old = a: all; charpartition * new = a: 12S COI_2, b: COI-1 z;",
        "end; begin mrbayes; partition one = 1: all; partition two = 2: 12S COI_2, COI-1 z; set partition=two;",
    ],
)
def test_a_charpartition_chooses_and_joins_sets(study, scheme):
    assert read(study, SETS + scheme + "\nend;") == ([RNA + SECOND, FIRST + REST], "")


def test_sites_in_no_set_are_named(study):
    sites, warnings = read(study, SETS + "charpartition p = HKY: 12S, HKY: z;")
    assert sites == [RNA, REST] and "no partition holds 6 sites of the 12, from site 5" in warnings


@pytest.mark.parametrize("prefix", ["DNA, ", "all.phy: ", "../in/all.phy:CODON5, ", "C:\\in\\all.phy: DNA,"])
def test_iqtree_prefixes(study, prefix):
    text = f"#nexus\nbegin sets;\ncharset a = {prefix}1-4  6-10\\2;\ncharset b = {prefix}5-9\\2, 11-12;\nend;"
    assert read(study, text) == ([RNA + SECOND, FIRST + REST], "")
    assert ("taken from all.phy" in read(study, text.replace("all.", "other."))[1]) == ("all" in prefix)


def test_sets_of_several_files(study):
    fewer = {name: row for name, row in study.sequences.items() if name != "Pan"}
    study.write("more.phy", study.phylip(fewer))
    text = "#nexus\ncharset a = in/more.phy: 1-10; charset b = apes.phy: *; charset c = more.phy:DNA, 11-.;"
    found = study.load(partitions=study.write("p.nex", text), seqfile="apes.phy, more.phy", ndata=None)
    parts = [{n: row[:10] for n, row in fewer.items()}, study.sequences, {n: row[10:] for n, row in fewer.items()}]
    assert "list each such file once in seqfile" in study.refusal(partitions="p.nex")
    assert "which alignment" in study.refusal(partitions=study.write("p.txt", "a = 1-9"), seqfile="apes.phy, more.phy")
    assert study.meaning(found) == study.meaning(study.load(sequences="".join(map(study.phylip, parts)), ndata=3))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("charset coi = 5-10;", "p.nex:6: site 5 is in both COI-1 and coi; put it in one, or list the sets to use"),
        ("charpartition p = a: 12S z, b: z;", "site 11 is in both a and z"),
        ("charpartition p = a: 12S 3-5;", "overlap"),
        ("charpartition p = a: 12Z;", "did you mean the set 12S?"),
        ("charpartition p = a: 12S; charpartition q = a: z;", "p and q divide the sites in different ways"),
        ("charset z = 1; charpartition p = a: z;", "two different sets are named z"),
        ("charset d = DNA, 1; charset e = AA, 2; charpartition p = a: d, b: e;", "some sets are DNA and some protein"),
    ],
)
def test_refusals(study, text, words):
    with pytest.raises(InputError) as caught:
        read(study, SETS + text)
    assert words in str(caught.value)


def test_every_site_is_used_once_under_any_scheme(study):
    generator = random.Random(1)
    for _ in range(30):
        group_of = [generator.randrange(4) for _ in range(15)]
        sets = "".join(f"charset s{n} = {n // 3 * 12 + n % 3 + 1}-{n // 3 * 12 + 12}\\3;" for n in range(15))
        groups = [[n for n in range(15) if group_of[n] == group] for group in sorted(set(group_of))]
        scheme = ", ".join("JC: " + " ".join(f"s{n}" for n in group) for group in groups)
        expected = [[site + 1 for site in range(60) if site // 12 * 3 + site % 3 in group] for group in groups]
        assert read(study, f"{sets} charpartition p = {scheme};", 60) == (expected, "")


def test_a_matrix_with_its_own_sets(study):
    text = matrix(study, "charset a = 1-10; charset b = 11-30;")
    analysis = study.load(sequences=text)
    assert len(analysis.model.loci) == 1 and "add: partitions = apes.phy" in "".join(analysis.warnings)
    analysis = study.load(sequences=text + " " * 51_000_000, partitions="apes.phy", ndata=None)
    assert [locus.data.n_sites for locus in analysis.model.loci] == [10, 20] and not analysis.warnings


@pytest.mark.parametrize(
    ("sets", "usable"),
    [
        ("charset a = 1-10; charset b = 11-30;", True),
        ("charset a = 1-10; charset b = 1-.; charpartition p = a: a, b: 11-30;", True),
        ("charset a = 1-10; charset b = 1-.;", False),
        ("charset a = 1-10; charset b = 12-30;", False),
        ("charset a = 1-30;", False),
        ("[charset a = 1-10; charset b = 11-30;]", False),
    ],
)
def test_usable_sets_hold_each_site_once(study, sets, usable):
    assert holds_partitions(Path(study.write("m.nex", matrix(study, sets)))) == usable
    assert not holds_partitions(Path("apes.phy"))


def test_real_schemes(shared):
    job = shared / "jobs" / "vertebrates"
    assert len(read_partitions(job / "partitioned.best_scheme.nex", {job: 9587}, Findings())) == 21
    assert holds_partitions(shared / "jobs" / "fishes" / "matrix.nex")


def test_excluded_sites_that_stay_in_are_pointed_out(study):
    parts, warnings = read(study, SETS + "exset * bad = 1-2;\nend;")
    assert parts[0] == RNA and "excludes are kept" in warnings
