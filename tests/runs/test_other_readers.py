"""Our trees and tables in the programs that users take them to. A test skips where its reader is absent."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from Bio import Phylo
from reporting import made_up

from softclock import pl
from softclock.config.analysis import TimeScale
from softclock.formats.newick import parse_newick
from softclock.formats.table import format_tsv
from softclock.model.specification import Likelihood

TREES = ("timetree.nwk", "timetree.nex", "FigTree.tre")
ODD_NAMES = {4: "d", 5: "Great apes (s.l.): tree = [x]; end;"}
ANCIENT = TimeScale(None, 2000.0, 7000.0)


def awkward_run(folder, clade_names=ODD_NAMES):
    """An unfinished sample of the prior, with dated tips and named clades."""
    model = made_up.DATED | {"likelihood": Likelihood.NONE}
    result = made_up.result(model=model, time_scale=ANCIENT, clade_names=clade_names)
    result = replace(result, gave_up="with ess = 200 the tree's chains [all] ran to the end; stopped")
    made_up.write(result, folder)
    return result


def run_r(folder, package, script):
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    (folder / "read.R").write_text(f'if (!requireNamespace("{package}", quietly = TRUE)) quit(status = 9)\n{script}')
    run = subprocess.run(["Rscript", "read.R"], cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode == 9:
        pytest.skip(f"needs {package}")
    assert run.returncode == 0, run.stderr
    return [line.split() for line in run.stdout.splitlines()]


def test_figtree_has_the_shape_of_mcmctree_s(tmp_path):
    awkward_run(tmp_path)
    text = (tmp_path / "FigTree.tre").read_text()
    tree, notes = re.sub(r"(?<=[ {])\d\.\d+", "0", text).split("END;\n")
    bar = " [&95%HPD={0, 0}]"
    newick = f"(((a: 0, b: 0){bar}: 0, c: 0){bar}: 0, d: 0){bar};"
    assert tree == f"#NEXUS\nBEGIN TREES;\n\n\tUTREE 1 = {newick}\n\n"
    assert re.fullmatch(r"(\n\[[^\[\]=;'\n]+\]\n){3}", notes) and "offset 2000 and scale -7000" in notes
    assert text.splitlines()[3].removeprefix("\tUTREE 1 = ") in (tmp_path / "out").read_text()


def test_annotations_are_numbers_and_labels_are_all_different(tmp_path):
    result = awkward_run(tmp_path)
    newick = parse_newick((tmp_path / "timetree.nex").read_text())
    assert newick.labels[4:] == ("d_5", "Great_apes_s.l._tree_x_end", "t_n7")
    for node in (4, 5, 6):
        pairs = re.findall(r"([^&,=]+)=(\{.*?\}|[^,]*)", newick.comments[node])
        fields = {key: [float(word) for word in value.strip("{}").split(",")] for key, value in pairs}
        assert fields["node_number"] == [node + 1] and fields["height"] == pytest.approx([result.mean_ages[node]])
        assert fields["date"] == pytest.approx([2000 - 7000 * result.mean_ages[node]])
    awkward_run(tmp_path, {})
    assert not any(parse_newick((tmp_path / "timetree.nex").read_text()).labels)


def test_the_trees_say_when_they_are_the_prior_s_or_unfinished(tmp_path):
    result = awkward_run(tmp_path / "prior")
    made_up.write(made_up.result(), tmp_path / "posterior")
    for name in TREES:
        text = (tmp_path / "prior" / name).read_text()
        assert "[A sample of the prior." in text and "prior" not in (tmp_path / "posterior" / name).read_text()
        assert result.status in text or name == "timetree.nwk"
        assert parse_newick(text).tree.names == tuple("abcd")


@pytest.mark.parametrize("name", TREES)
def test_biopython(tmp_path, name):
    result = awkward_run(tmp_path)
    tree = Phylo.read(tmp_path / name, "newick" if name.endswith("nwk") else "nexus")
    assert tree.distance("a") == pytest.approx(result.mean_ages[4])


@pytest.mark.parametrize("name", TREES[:2])
def test_dendropy(tmp_path, name):
    dendropy, result = pytest.importorskip("dendropy"), awkward_run(tmp_path)
    tree = dendropy.Tree.get(path=tmp_path / name, schema="newick" if name.endswith("nwk") else "nexus")
    assert tree.max_distance_from_root() == pytest.approx(result.mean_ages[4])


def test_ape(tmp_path):
    result = awkward_run(tmp_path)
    # MCMCtreeR reads the fourth field. ape's own reader knows no UTREE, in MCMCtree's file either.
    script = """
        field <- scan("FigTree.tre", what = "", sep = "\\t", quiet = TRUE)[4]
        trees <- list(ape::read.tree("timetree.nwk"), ape::read.nexus("timetree.nex"), ape::read.tree(text = field))
        for (tree in trees) cat(tree$tip.label, ape::node.depth.edgelength(tree)[1], trimws(tree$node.label), "\\n")
    """
    lines = run_r(tmp_path, "ape", script)
    assert [line[:4] for line in lines] == [list("abcd")] * 3
    assert [float(line[4]) for line in lines] == pytest.approx([result.mean_ages[4]] * 3, rel=1e-6)
    assert [line[5:] for line in lines[1:]] == [["d_5", "Great_apes_s.l._tree_x_end", "t_n7"], []]


def test_treeio(tmp_path):
    result = awkward_run(tmp_path)
    script = """
        data <- treeio::read.beast("timetree.nex")@data
        cat(is.numeric(data$height), data$height[order(as.integer(data$node))], "\\n")
        cat(treeio::read.mcmctree("FigTree.tre")@phylo$tip.label, "\\n")
    """
    heights, tips = run_r(tmp_path, "treeio", script)
    assert heights[0] == "TRUE" and tips == list("abcd")
    assert [float(word) for word in heights[1:] if word != "NA"] == pytest.approx(result.mean_ages[4:], rel=1e-5)


@pytest.mark.parametrize("text", ["-4983.00", "-1", "-.5", "-2e-05"])
def test_negative_numbers_stay_numbers(text):
    assert format_tsv(["a"], [[text]]) == f"a\n{text}\n"


@pytest.mark.parametrize("text", ["-", "-1+2", "-1-1", "-2e", "-A1", "-1 -cmd", "=-1", "+1", "@1", " -1+1"])
def test_formulas_stay_text(text):
    assert format_tsv(["a"], [[text]]) == f"a\n'{text}\n"


def test_dates_before_year_zero_are_numbers_in_the_tables(tmp_path):
    result = awkward_run(tmp_path / "run")
    (tmp_path / "tree.nwk").write_text("((a_2000:0.05,b_1000:0.04):0.03,(c_2000:0.06,d_1500:0.05):0.02);")
    pl(tmp_path / "tree.nwk", out=tmp_path / "pl", report=False, numsites=1000, tipdate="1 1", rootage=7000, smooth=1)
    for folder, date in (("run", 2000 - 7000 * result.mean_ages[4]), ("pl", -5000)):
        header, root, *_ = (line.split("\t") for line in (tmp_path / folder / "ages.tsv").read_text().splitlines())
        assert float(root[header.index("date")]) == pytest.approx(date, abs=0.01)
