import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Bio import Phylo
from reporting import made_up

from softclock.config.analysis import TimeScale
from softclock.errors import InputError
from softclock.formats.newick import parse_newick
from softclock.formats.table import format_cell, format_screen, format_tsv
from softclock.model.calibrations import Calibration
from softclock.model.priors import Gamma
from softclock.model.specification import FossilError
from softclock.model.substitution import Substitution
from softclock.runs.identity import describe_model
from softclock.runs.result import Result
from softclock.runs.saved_draws import read_result

NAMED = {"clade_names": {5: "Great apes"}, "time_scale": TimeScale(100.0)}
DATED = {"model": made_up.DATED, "time_scale": TimeScale(None, 2000.0, 100.0)}


def read_tsv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_sample_keeps_its_digits_and_its_order(tmp_path):
    result = made_up.result()
    path = made_up.write(result, tmp_path) / "mcmc.txt"
    assert path.read_text().startswith("Gen\tt_n5\tt_n6\tt_n7\tmu\tsigma2\tlnL\n10\t")
    table = np.loadtxt(path, skiprows=1)
    assert (np.diff(table[:, 0]) == 10).all()
    np.testing.assert_allclose(table[:, 1:], result.draws.values.reshape(2000, -1), rtol=1e-7)


def test_ages_are_in_ma_with_names(tmp_path):
    result = made_up.result(**NAMED)
    rows = read_tsv(made_up.write(result, tmp_path) / "ages.tsv")
    assert list(rows[0])[:10] == "node name mean median lower upper hpd_lower hpd_upper ess rhat".split()  # noqa: SIM905
    assert [row["name"] for row in rows] == ["(a, d)", "Great apes", "(a, b)"]
    ages = 100 * result.draws["t_n6"].ravel()
    found = [float(rows[1][name]) for name in ("mean", "lower", "median", "upper")]
    assert found == pytest.approx([ages.mean(), *np.quantile(ages, [0.025, 0.5, 0.975])], rel=1e-6)
    inside = (float(rows[1]["hpd_lower"]) <= ages) & (ages <= float(rows[1]["hpd_upper"]))
    assert inside.mean() == pytest.approx(0.95, abs=0.002)
    for name in ("out", "timetree.nwk", "timetree.nex"):
        assert "Great apes" in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("scale", "expected"), [(DATED["time_scale"], "1899."), (TimeScale(None, 18262.0, 365.0, True), "2019-01-0")]
)
def test_dated_tips_give_calendar_dates(tmp_path, scale, expected):
    draws = made_up.draws()
    draws.values[:, :, 0] *= 1.001 / draws["t_n5"].mean()
    made_up.write(Result(made_up.analysis(**DATED | {"time_scale": scale}), draws), tmp_path)
    root = read_tsv(tmp_path / "ages.tsv")[0]
    assert root["date"].startswith(expected)
    assert root["date_early"] < root["date"] < root["date_late"]
    assert f"time: {root['date']}" in (tmp_path / "out").read_text()
    tree = Phylo.read(tmp_path / "timetree.nwk", "newick")
    assert [tree.distance(tip) for tip in "abcd"] == pytest.approx(1.001 - made_up.DATED["constraints"].tip_ages)


@pytest.mark.parametrize("changes", [{}, NAMED, DATED, {"names": made_up.AWKWARD, "clade_names": {5: "x\t[y]"}}])
def test_figtree_keeps_the_rules_of_mcmctreer(tmp_path, changes):
    result = replace(made_up.result(**changes), partial="stopped")
    text = (made_up.write(result, tmp_path) / "FigTree.tre").read_text()
    fields = [field for line in text.splitlines() if line for field in line.split("\t")]
    assert fields[:3] == ["#NEXUS", "BEGIN TREES;", ""]
    assert re.fullmatch(r"UTREE 1 = \(.*\];", fields[3])
    limits = re.findall(r" \[&95%HPD=\{(\S+), (\S+)\}\]", fields[3])
    assert fields[3].count("[") == fields[3].count("]") == 3
    np.testing.assert_allclose(np.array(limits, dtype=float)[::-1], result.intervals(hpd=True), rtol=1e-5)
    assert "PARTIAL" in text


@pytest.mark.parametrize(
    ("name", "form", "height"),
    [("timetree.nwk", "newick", 100), ("timetree.nex", "nexus", 100), ("FigTree.tre", "nexus", 1)],
)
def test_biopython_reads_the_trees(tmp_path, name, form, height):
    result = made_up.result(**NAMED)
    tree = Phylo.read(made_up.write(result, tmp_path) / name, form)
    assert [tree.distance(tip) for tip in "abcd"] == pytest.approx([height * result.mean_ages[4]] * 4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_ape_reads_the_trees(tmp_path):
    result = made_up.result(**NAMED)
    script = """
        if (!requireNamespace("ape", quietly = TRUE)) quit(status = 9)
        field <- scan("FigTree.tre", what = "", sep = "\\t", quiet = TRUE)[4]
        trees <- list(ape::read.tree("timetree.nwk"), ape::read.nexus("timetree.nex"),
                      ape::read.tree(text = gsub("\\\\[.*?\\\\]", "", field)))
        for (tree in trees) cat(ape::is.ultrametric(tree), tree$tip.label, ape::branching.times(tree), "\\n")
    """
    (made_up.write(result, tmp_path) / "read.R").write_text(script)
    run = subprocess.run(["Rscript", "read.R"], cwd=tmp_path, capture_output=True, text=True, check=False)
    if run.returncode == 9:
        pytest.skip("needs ape")
    assert run.returncode == 0, run.stderr
    for line, unit in zip(run.stdout.splitlines(), (100, 100, 1), strict=True):
        words = line.split()
        assert words[:5] == ["TRUE", *"abcd"]
        assert list(map(float, words[5:])) == pytest.approx(unit * result.mean_ages[4:], rel=1e-5)


def test_names_stay_text(tmp_path):
    made_up.write(made_up.result(names=made_up.AWKWARD, clade_names={5: '@"x"'}), tmp_path)
    for name in ("timetree.nwk", "timetree.nex"):
        assert parse_newick((tmp_path / name).read_text()).tree.names == made_up.AWKWARD
    row = read_tsv(tmp_path / "ages.tsv")[1]
    assert (row["name"], row["first_tip"]) == ('\'@"x"', "'=SUM(A1)")


def test_tables():
    assert format_tsv(["a", "b"], [["-x\ty", -1.5], [None, np.nan]], digits=2) == "a\tb\n'-x y\t-1.5\n\tNA\n"
    assert format_screen(["a", "b"], [["x\x1b", 1], ["y", 100]]) == "a     b\nx     1\ny   100"
    assert [format_cell(value) for value in (12345.6, 999.96, 0.5, 2e-9)] == ["12346", "1000", "0.5000", "2.000e-09"]


@pytest.mark.parametrize(
    ("level", "expected"),
    [(0, set()), (1, {"mcmc.txt", "FigTree.tre", "draws.npz"}), (-1, {"FigTree.tre", "draws.npz"})],
)
def test_print_levels(tmp_path, level, expected):
    made_up.write(made_up.result(print_level=level), tmp_path)
    always = {"out", "ages.tsv", "parameters.tsv", "timetree.nwk", "timetree.nex", "run.json"}
    assert {path.name for path in tmp_path.iterdir()} == always | expected


def test_outfile_has_rategrams_and_small_rates(tmp_path):
    result = Result(made_up.analysis(print_level=2), made_up.draws(rates=True))
    text = (made_up.write(result, tmp_path) / "out").read_text()
    rates = parse_newick(text.split("rategram locus 1:")[1]).lengths
    assert np.delete(rates, 4) == pytest.approx(result.draws.values[:, :, 5:11].mean(axis=(0, 1)), rel=1e-5)
    assert re.search(r"^mu +0\.00000000200 \(", text, re.MULTILINE)
    assert re.search(r"^t_n5 .*\(Jnode  6\)$", text, re.MULTILINE)


def test_without_out_files_go_where_mcmctree_puts_them_and_earlier_ones_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up.write(made_up.result(name="x", seed_drawn=True), None)
    first = Path("mcmc.txt").read_bytes()
    made_up.write(made_up.result(2, name="x"), None)
    assert Path("mcmc.backup1.txt").read_bytes() == first != Path("mcmc.txt").read_bytes()
    assert Path("SeedUsed").read_text() == "7\n"
    assert json.loads(Path("x.results/run.json").read_text())["converged"] is True


def test_a_run_that_failed_says_so_in_every_summary(tmp_path):
    made_up.write(replace(made_up.result(), gave_up="gave up", findings=("Look here",)), tmp_path)
    for name in ("out", "FigTree.tre", "timetree.nex", "ages.tsv", "run.json"):
        assert "NOT CONVERGED" in (tmp_path / name).read_text()
    assert json.loads((tmp_path / "run.json").read_text())["findings"] == ["Look here"]


def test_saved_draws_come_back_whole(tmp_path):
    model = {"substitution": Substitution("HKY85", 5, Gamma(6, 2), Gamma(1, 1))}
    model |= {"fossil_error": FossilError(1, 10), "root_age": Calibration.of("U", 3)}
    analysis = made_up.analysis(model=model, **NAMED)
    result = Result(analysis, made_up.draws(), prior=made_up.draws(2), fossil_errors={6: 0.1}, partial="stopped")
    again = read_result(made_up.write(result, tmp_path) / "draws.npz")
    assert describe_model(again.analysis.model) == describe_model(analysis.model)
    assert (str(again), again.fossil_errors, again.draws.burnin) == (str(result), {6: 0.1}, 200)
    assert np.array_equal(again.prior.values, result.prior.values)


def test_damaged_pickled_or_newer_draws_are_refused(tmp_path):
    path = made_up.write(made_up.result(), tmp_path) / "draws.npz"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        read_result(path)
    np.savez(path, description=np.array({}, dtype=object))
    with pytest.raises(InputError, match="damaged"):
        read_result(path)
    np.savez(path, description=json.dumps({"format_version": 99, "program_version": "9"}))
    with pytest.raises(InputError, match="upgrade"):
        read_result(path)


def test_writing_without_the_report_needs_no_matplotlib(tmp_path):
    code = "import sys; from reporting import made_up as m; m.write(m.result(), sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[1], text=True)
    assert "matplotlib" not in modules.split()


def test_netcdf(tmp_path):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("h5netcdf")
    result = Result(made_up.analysis(**NAMED), made_up.draws(), prior=made_up.draws(2, length=50))
    result.to_netcdf(tmp_path / "x.nc")
    with xarray.open_datatree(tmp_path / "x.nc", engine="h5netcdf") as tree:
        assert np.array_equal(tree["posterior"]["t_n6"], result.draws["t_n6"])
        assert tree["posterior"]["t_n6"].attrs["long_name"] == "Great apes"
        assert dict(tree["prior"].sizes) == {"chain": 4, "draw": 50}
