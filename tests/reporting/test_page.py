import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from reporting import made_up

from softclock.config.analysis import TimeScale
from softclock.formats.newick import parse_newick
from softclock.model.clocks import CorrelatedRates, StrictClock
from softclock.model.constraints import Constraints
from softclock.model.priors import Gamma, LocusPrior
from softclock.model.specification import Likelihood
from softclock.model.substitution import Substitution
from softclock.model.time_priors import BirthDeath, Flat, SerialBirthDeath
from softclock.model.tree import Tree
from softclock.reporting.conflicts import review_calibrations
from softclock.reporting.methods import methods_paragraph
from softclock.reporting.page import Page
from softclock.reporting.references import cited_in
from softclock.reporting.run_report import build_report
from softclock.reporting.time_tree import plot_phylogram, plot_time_tree
from softclock.runs.result import Result


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    analysis = made_up.analysis(
        made_up.AWKWARD, name="<i>", clade_names={6: "</svg><img src=x>"}, time_scale=TimeScale(100.0)
    )
    result = Result(analysis, made_up.draws(), prior=made_up.draws(2), findings=("<b>x",), fossil_errors={6: 0.37})
    page = Parsed((made_up.write(result, tmp_path, report=True) / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "img", "i", "b", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for text in (*made_up.AWKWARD, "<b>x", "Cretaceous", "Effective prior", "0.37", result.verdict):
        assert text in page.text
    figures = ("time-tree", "calibrations", "infinite-sites", "traces", "convergence")
    expected = {f"{name}.{kind}" for name in figures for kind in ("svg", "png")}
    assert {path.name for path in (tmp_path / "figures").iterdir()} == expected

    made_up.write(made_up.result(2), tmp_path)
    assert not (tmp_path / "report.html").exists()
    assert (tmp_path / "figures.backup1" / "traces.png").exists()


def test_a_run_stopped_after_one_draw_has_a_report():
    result = Result(made_up.analysis(), made_up.draws(chains=1, length=1), partial="stopped")
    assert "PARTIAL RUN" in build_report(result, review_calibrations(result.analysis, result.draws)).html()


def test_threads_draw_the_same_and_leave_the_callers_style():
    def draw(_):
        page = Page("x")
        with page.figure("x", "", (2, 1)) as figure:
            figure.subplots().plot([0, 1])
        return page.files

    before = matplotlib.rcParams["font.size"]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(draw, range(3))
    assert others == [first, first]
    assert matplotlib.rcParams["font.size"] == before


def test_dated_tips_and_polytomies_stand_at_their_dates():
    ax = Figure().subplots()
    tree = parse_newick("((a,b,c),d);").tree
    plot_time_tree(ax, tree, np.array([0, 0.1, 0.2, 0, 1, 0.5]), scale=TimeScale(None, 2000.0, 100.0))
    branches = next(line for line in ax.lines if len(line.get_xdata()) == 15).get_xdata().reshape(-1, 3)
    assert branches[:, :2].tolist() == [[1950, 2000], [1950, 1990], [1950, 1980], [1900, 2000], [1900, 1950]]


def test_a_long_ladder_is_drawn_without_names():
    n = 20_000
    tree = Tree(np.array([*range(n, 2 * n - 1), 2 * n - 2, -1, *range(n, 2 * n - 2)]), tuple(map(str, range(n))))
    ax = Figure().subplots()
    plot_phylogram(ax, tree, np.ones(tree.n_nodes))
    assert max(np.nanmax(line.get_xdata()) for line in ax.lines) == n - 1
    assert not ax.texts


@pytest.mark.parametrize(
    ("model", "said", "unsaid"),
    [
        ({}, ["arcsine", "independent log-normal", "conditional on", "Gamma(2, 20)"], ["exactly", "Dirichlet"]),
        ({"clock": StrictClock(), "likelihood": Likelihood.NONE}, ["strict", "from the prior"], ["σ²", "Hessian"]),
        (
            {"likelihood": Likelihood.EXACT, "substitution": Substitution("HKY85", 5, Gamma(6, 2), Gamma(1, 1))},
            ["HKY85", "5 classes", "Gamma(6, 2) on kappa"],
            ["Hessian"],
        ),
        (
            {"clock": CorrelatedRates(LocusPrior(1, 10)), "time_prior": BirthDeath(multiplicative=True)},
            ["Brownian", "multiplied"],
            [],
        ),
        (
            {"constraints": Constraints(np.arange(4) / 100), "time_prior": SerialBirthDeath()},
            ["serial sampling"],
            ["conditional on"],
        ),
        ({"constraints": Constraints(braces=((5, 6),)), "time_prior": Flat()}, ["cross-braced"], ["birth"]),
    ],
)
def test_methods_fit_the_model_and_list_what_they_cite(model, said, unsaid):
    text = methods_paragraph(made_up.result(model=model))
    assert all(words in text for words in said)
    assert not any(words in text for words in unsaid)
    assert len(cited_in(text)) == len(set(re.findall(r"(?:\(|; )([^();]+ \d{4})(?=[;)])", text)))


def test_methods_do_not_claim_another_programs_sample():
    assert "estimated with softclock" not in methods_paragraph(replace(made_up.result(), imported=True))
