"""The page of `paper`."""

import numpy as np

from softclock.analyses.paper import published
from softclock.analyses.paper.result import STANDARD_ERRORS, TITLES, Paper
from softclock.reporting import paper_figures
from softclock.reporting.finite_sites_report import draw_curves, plot_excess
from softclock.reporting.page import Page
from softclock.reporting.plots import plot_infinite_sites
from softclock.reporting.references import REFERENCES
from softclock.reporting.style import WIDTH

_POSITIONS = {"codon12": "First and second codon positions", "codon3": "Third codon positions"}


def build_report(paper: Paper) -> Page:
    page = Page("dos Reis & Yang (2013), recomputed")
    page.notice(paper.verdict, "good" if paper.agrees and paper.converged else "warning")
    page.paragraph(REFERENCES["dos Reis & Yang 2013"])
    _tables(page, paper)
    _small_trees(page, paper)
    _primates(page, paper)
    page.heading("Conflicting fossils")
    caption = (
        "Figure 11. The priors (dashed) and the infinite-sites posteriors of the root, t₁, and the inner node, t₂, of "
        "three species; the true ages are 2 and 1. A: two good calibrations. B: one. C: the root's is too young. D: "
        "the root's is too old and the other too young. Bounds that conflict give the narrowest interval, w₁."
    )
    with page.figure("figure11", caption, (WIDTH, 6)) as figure:
        paper_figures.draw_conflicts(figure, paper.conflicts)
    return page


def _tables(page: Page, paper: Paper) -> None:
    page.heading("Tables")
    page.paragraph(
        "Posterior means (t), 95% limits and widths (w), averaged over alignments simulated under JC69. No sites is "
        f"the prior, and infinitely many is equation 16. Two values agree if they are within {STANDARD_ERRORS} "
        "standard errors, ours and the published value's together, and its rounding."
    )
    for number, title in TITLES.items():
        page.heading(f"Table {number}: {title}", 3)
        page.table(*paper.side_by_side(number))


def _small_trees(page: Page, paper: Paper) -> None:
    page.heading("Rates and times are confounded")
    caption = "Figure 2. The data measure the sum of two means, whose priors have variances v₁ and v₂ (equation 5)."
    with page.figure("figure2", caption, (WIDTH * 0.6, 2.8)) as figure:
        paper_figures.plot_normal_example(figure.subplots())
    assert paper.pair
    caption = (
        "Figure 3. Two sequences that differ at 55% of their sites. The likelihood is a ridge along r = d / 2t "
        "(dashed), which more sites make thinner but no shorter."
    )
    with page.figure("figure3", caption, (WIDTH, 4.4)) as figure:
        paper_figures.draw_pair_surfaces(figure, paper.pair.analysis.model)
    caption = "Figure 4. The marginal densities for the same sequences. 1,000 sites are as good as infinitely many."
    with page.figure("figure4", caption, (WIDTH, 2.7)) as figure:
        paper_figures.draw_pair_marginals(figure, paper.pair)
    caption = "Figure 6. The inner node of three species (table 2), with standard errors and a line through the origin."
    with page.figure("figure6", caption, (WIDTH * 0.6, 2.8)) as figure:
        paper_figures.plot_inner_excess(figure.subplots(), paper.experiments[2])


def _primates(page: Page, paper: Paper) -> None:
    page.heading("Six primates")
    page.notice(
        "These alignments are simulated at the ages and rates of the paper's table 5, and the bounds are placeholders "
        "with the precisions that its text gives. The results should resemble the published ones, not equal them."
    )
    rows = []
    for name, result in paper.primates.items():
        for age, theirs in zip(result.whole.posterior.ages, published.PRIMATES[name], strict=True):
            ours = age[["mean", "lower", "upper"]].tolist()
            rows.append([_POSITIONS[name], age["name"], *ours, np.ptp(ours), *theirs])
    page.heading("Table 5, in Ma", 3)
    page.table(["Alignment", "Clade", "Mean", "2.5%", "97.5%", "w", "Published mean", "2.5%", "97.5%"], rows, digits=3)

    whole = paper.primates["codon12"].whole.posterior
    caption = (
        "Figure 1. The infinite-sites plot for 8,708,584 first and second positions; the published slope is 0.322."
    )
    with page.figure("figure1", caption, (WIDTH * 0.6, 3)) as figure:
        plot_infinite_sites(figure.subplots(), whole.draws, whole.analysis.time_scale)
    caption = (
        f"Figure 9. Means and 95% limits (dashed), widths, and the slope of the infinite-sites plot, over "
        f"{paper.primates['codon12'].n_replicates} samples of sites at each length. Dotted lines are the limits."
    )
    with page.figure("figure9", caption, (WIDTH, 5.8)) as figure:
        for part, (name, result) in zip(figure.subfigures(2, squeeze=False).flat, paper.primates.items(), strict=True):
            part.suptitle(_POSITIONS[name], fontsize=8)
            draw_curves(part, result)
    caption = (
        "Figure 10, on log scales. The lines are c / (n + n₀). Hollow points are within two standard errors of zero, "
        "and those below zero are left out."
    )
    with page.figure("figure10", caption, (WIDTH, 3.3)) as figure:
        for ax, (name, result) in zip(figure.subplots(1, 2), paper.primates.items(), strict=True):
            plot_excess(ax, result)
            ax.set_title(_POSITIONS[name])
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
