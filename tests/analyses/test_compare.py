import csv

import numpy as np
import pytest
from analyses.small_analyses import sequences, write_analysis

from softclock.analyses.compare import command as module
from softclock.analyses.compare.command import compare
from softclock.analyses.compare.variants import folder_names, leave_each_out, load_variants, split_values
from softclock.analyses.run.command import run
from softclock.cli.main import main
from softclock.config.load import load
from softclock.errors import InputError
from softclock.runs.identity import describe_model


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_command_writes_one_table_a_page_and_a_folder_for_each_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    control = write_analysis(tmp_path / "input")
    assert main(["compare", str(control), "--vary", "clock=1,2"]) == 0
    folder = tmp_path / "small.compare.results"
    assert {path.name for path in tmp_path.iterdir()} == {"input", folder.name}
    rows = rows_of(folder / "comparison.tsv")
    assert [row["run"] for row in rows] == ["clock=1", "clock=2"] * 4
    assert [row["mean"] for row in rows[1::2]] == [row["mean"] for row in rows_of(folder / "clock-2" / "ages.tsv")]
    assert np.allclose([float(row["mean"]) for row in rows[1::2]], run(control, clock=2).ages["mean"], rtol=1e-6)
    assert (folder / "figures" / "densities.svg").exists() and "clock=2" in (folder / "report.html").read_text()
    assert "All 2 runs converged" in capsys.readouterr().out


def test_nodes_are_matched_by_clade_across_orders_topologies_and_species(tmp_path):
    fewer = {name: row for name, row in sequences().items() if name != "e"}
    controls = [
        write_analysis(tmp_path / "first"),
        write_analysis(tmp_path / "rotated", "((e,d),(c,(b,a)'B(0.2,0.3)')'B(0.4,0.7)')'B(0.9,1.1)';"),
        write_analysis(tmp_path / "other", "(((a,c),b),d)'B(0.9,1.1)';", [fewer]),
    ]
    comparison = compare(*controls)
    assert list(comparison.runs) == ["first", "rotated", "other"]
    assert comparison.nodes.tolist() == [[5, 5, 4], [6, 7, 5], [7, 8, -1], [8, 6, -1], [-1, -1, 6]]
    assert len(set(comparison.names())) == 5 and "4 of 5 species" in str(comparison)
    means, widths = comparison.statistic("mean")[:4], comparison.widths[:4, 0]
    assert (abs(means[:, 0] - means[:, 1]) < 4 * widths / 3.5 * np.sqrt(2 / 250)).all()


def test_a_name_stays_on_its_own_node_in_each_run(tmp_path):
    (table := tmp_path / "clades.csv").write_text(
        "name,tips,min,max\nroot,,0.9,1.1\nArvids,a b,0.2,0.3\nDerids,d e,,\n"
    )
    trees = {"one": "(((a,b),c),(d,e));", "two": "(((a,c),b),(d,e));"}
    controls = [write_analysis(tmp_path / name, tree, calibrations=table, usedata=0) for name, tree in trees.items()]
    comparison = compare(*controls)
    rows = comparison.table[comparison.table["name"] == "Arvids"]
    assert [(row["run"], row["node"]) for row in rows] == [("two", "t_n7"), ("one", "t_n8")]
    assert comparison.names() == ["root", "Arvids in two", "Arvids in one", "Derids", "(a, c)"]
    assert max(map(len, comparison.names(12))) == 12


def test_leaving_out_finds_a_wrong_fossil_and_the_narrowness_that_it_causes(tmp_path):
    wrong = "(((a,b)'B(0.45,0.6)',c)'B(0.4,0.7)',(d,e)'B(0.5,0.7)')'B(0.8,1.2)';"
    comparison = compare(write_analysis(tmp_path, wrong, [sequences(20000)]), leave_one_out=True, out=tmp_path / "out")
    left_out = {row["name"]: row for row in comparison.left_out}
    assert list(left_out) == ["(a, c)", "(a, b)", "(d, e)"]
    assert left_out["(a, b)"]["flags"] == "contradicted" and left_out["(a, b)"]["share_below"] > 0.99
    assert left_out["(a, b)"]["lower_without"] < 0.25 < left_out["(a, b)"]["upper_without"]
    assert left_out["(a, b)"]["width_ratio"] > 1.5
    assert "root's calibration is not left out" in str(comparison)
    assert len(rows_of(tmp_path / "out" / "leave-one-out.tsv")) == 3
    assert (tmp_path / "out" / "figures" / "influence.png").exists()


@pytest.mark.parametrize("root", ["B(0.9,1.1)", "L(0.9)"])
def test_a_calibration_left_out_is_one_removed_from_the_tree(tmp_path, root):
    whole = write_analysis(tmp_path, f"(((a,b)'B(0.2,0.3)',c),(d,e))'{root}';", RootAge="<2")
    variants, _ = leave_each_out(*load_variants([whole], None, {}))
    edited = "(((a,b)'B(0.2,0.3)',c),(d,e));", f"(((a,b),c),(d,e))'{root}';"
    for variant, tree in zip(variants[1:], edited, strict=True):
        expected = load(write_analysis(tmp_path / "edited", tree, RootAge="<2")).model
        assert describe_model(variant.analysis.model) == describe_model(expected)


def test_a_stopped_comparison_resumes_and_changed_input_is_run_again(tmp_path, monkeypatch):
    control, started = write_analysis(tmp_path), []
    options = {"vary": {"rgene_gamma": ["2 20", "2 10"]}, "threads": 1, "report": False}
    unbroken = compare(control, **options)

    def counted(analysis, **keywords):
        started.append(analysis.settings["rgene_gamma"])
        if len(started) == 2:
            raise KeyboardInterrupt
        return run(analysis, **keywords)

    monkeypatch.setattr(module, "run", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(control, out=tmp_path / "out", **options)
    resumed = compare(control, out=tmp_path / "out", **options | {"threads": 2})
    assert started == ["2 20", "2 10", "2 10"]
    assert np.array_equal(resumed.table["mean"], unbroken.table["mean"])

    write_analysis(tmp_path, loci=[sequences(rate=0.2)])
    assert not np.array_equal(compare(control, out=tmp_path / "out", **options).table["mean"], resumed.table["mean"])
    assert len(started) == 5


def test_one_short_run_makes_the_exit_status_3(tmp_path, caplog):
    control = write_analysis(tmp_path, ess=None)
    words = ["compare", str(control), "--vary", "nsample=4000,100", "--out", str(tmp_path / "out"), "--no-report"]
    assert main([*words, "--quiet"]) == 3
    assert "nsample=100: NOT CONVERGED" in caplog.text


def test_a_key_without_effect_is_pointed_out(tmp_path):
    comparison = compare(write_analysis(tmp_path), vary={"sigma2_gamma": "1 10,2 2"})
    assert "have the same posterior" in str(comparison)


def test_values_keep_the_commas_in_their_brackets():
    assert split_values('B(1, 2), <3 ,"a,b",2 20 1') == ["B(1, 2)", "<3", "a,b", "2 20 1"]


def test_every_combination_gets_a_safe_folder_of_its_own(tmp_path):
    variants = load_variants([write_analysis(tmp_path)], {"CLOCK": [1, 2], "outfile": "../x,../X"}, {})
    assert [variant.analysis.model.clock.number for variant in variants] == [1, 1, 2, 2]
    names = folder_names(variants)
    assert len({name.lower() for name in names}) == 4 and not any("/" in name for name in names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to compare"),
        ({"vary": {"clock": "1"}}, "two or more different values"),
        ({"vary": {"clok": "1,2"}}, "--vary clok: unknown key clok. Did you mean clock"),
        ({"vary": {"clock": "1,7"}}, "--vary clock: clock cannot be 7"),
        ({"vary": {"clock": "1,2"}, "clock": 3}, "also given one value"),
        ({"vary": {"clock": "1,2"}, "leave_one_out": True}, "one control file and no --vary"),
        ({"vary": {"usedata": "1,3"}}, "usedata = 3 samples nothing"),
        ({"vary": {"timeunit": [None, "100 Myr"]}}, "give both a timeunit"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare(write_analysis(tmp_path), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_lone_root_calibration_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"nothing to leave out.*improper"):
        compare(write_analysis(tmp_path, "(((a,b),c),(d,e))'B(0.9,1.1)';"), leave_one_out=True)
