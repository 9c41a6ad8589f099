"""The report of marginal likelihoods. Each figure draws on the Axes that it is given."""

import numpy as np
from matplotlib.axes import Axes

from softclock.analyses.evidence.result import LARGEST_MISMATCH, LEAST_SHARED, Evidence, MarginalLikelihood
from softclock.formats.table import printable
from softclock.reporting.page import Page
from softclock.reporting.style import GREY, INK, WIDTH

_REFERENCES = {
    "Meng": "Meng X-L, Wong WH (1996). Simulating ratios of normalizing constants via a simple identity: a theoretical "
    "exploration. Stat Sin 6:831-860.",
    "Xie": "Xie W, Lewis PO, Fan Y, Kuo L, Chen M-H (2011). Improving marginal likelihood estimation for Bayesian "
    "phylogenetic model selection. Syst Biol 60:150-160.",
    "Kass": "Kass RE, Raftery AE (1995). Bayes factors. J Am Stat Assoc 90:773-795.",
}


def plot_evidence(ax: Axes, evidence: Evidence) -> None:
    """Each model's log marginal likelihood less the best one's, with two standard errors either way."""
    table = evidence.table
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.errorbar(table["log_bayes_factor"], range(len(table)), xerr=2 * table["se"], fmt="o", color=INK, linewidth=1)
    ax.set_yticks(range(len(table)), map(printable, table["model"]), parse_math=False)
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="Log Bayes factor against the best model")


def plot_path(ax: Axes, evidence: Evidence) -> None:
    """The log likelihood at each power, as a loss against the highest that any stone has."""
    models = _by_stones(evidence)
    if not models:
        ax.text(0.5, 0.5, 'No stones were needed;\nmethod="stones" asks for them', ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return
    top = max(stone.log_likelihoods.max() for model in models.values() for stone in model.stones)
    for label, model in models.items():
        powers = [stone.power for stone in model.stones[1:]]
        losses = [top - np.median(stone.log_likelihoods) for stone in model.stones[1:]]
        ax.loglog(powers, losses, "o-", markersize=2.5, linewidth=0.7, label=printable(label))
    ax.set(xlabel="Power on the likelihood, β", ylabel="Median log likelihood, below the best draw")
    _plain_powers(ax)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_inverted(True)


def plot_errors(ax: Axes, evidence: Evidence) -> None:
    """What each step adds to the error. Bridges, which are one step to a power of 1, are left out beside stones."""
    for model in (_by_stones(evidence) or evidence.models).values():
        errors = np.sqrt([step.variance for step in model.steps])
        ax.semilogx([stone.power for stone in model.stones[1:]] or [1], errors, "o", markersize=2.5)
    ax.set(xlabel="Power that the step leads to", ylabel="Standard error of the step")
    _plain_powers(ax)
    ax.set_ylim(0)


def _by_stones(evidence: Evidence) -> dict[str, MarginalLikelihood]:
    return {label: model for label, model in evidence.models.items() if not model.bridges}


def _plain_powers(ax: Axes) -> None:
    """The house style has no mathematical text, in which a log axis would write its labels."""
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def build_report(evidence: Evidence) -> Page:
    n_models = len(evidence.models)
    page = Page("Marginal likelihoods" if n_models > 1 else "Marginal likelihood")
    page.verdict(evidence.verdict, evidence.converged)
    page.heading("Models")
    page.table(*evidence.summary_table())
    if n_models > 1:
        page.paragraph(
            "Logarithms are natural. Probabilities take the models to be equally likely beforehand, and their ranges "
            "show Monte Carlo error alone. A Bayes factor depends on the priors, even where the dates hardly do."
        )
        with page.figure("evidence", "Bars are two standard errors.", (WIDTH, 0.7 + 0.22 * n_models)) as figure:
            plot_evidence(figure.subplots(), evidence)
    if len(_by_stones(evidence)) < n_models:
        _add_bridges(page, evidence)
    if _by_stones(evidence):
        _add_stones(page, evidence)
    page.heading("Settings")
    for label, model in evidence.models.items():
        with page.folded(label):
            page.preformatted("\n".join(f"{key} = {value}" for key, value in model.analysis.settings.items()))
    page.heading("Methods")
    page.notice(methods := _methods(evidence))
    page.bullets(reference for author, reference in _REFERENCES.items() if author in methods)
    return page


def _add_bridges(page: Page, evidence: Evidence) -> None:
    page.heading("Bridges")
    page.paragraph(
        "The marginal likelihood is the posterior's integral over the prior's. A bridge finds an integral by way of a "
        "reference density that was fitted to other draws; their overlap is 1 if the two are the same. It is kept only "
        f"with {LEAST_SHARED} or more effective draws in the overlap, and a mismatch there of at most "
        f"{LARGEST_MISMATCH:g} standard errors."
    )
    rows = []
    for label, model in evidence.models.items():
        for name, each in zip(("prior on ages", "posterior"), (model.bridges or ())[:2], strict=False):
            checks = f"{each.overlap:.3f}", f"{each.ess:,.0f}", f"{each.mismatch:.1f}"
            way = ("counting", "", "", "") if np.isnan(each.overlap) else ("bridge", *checks)
            rows.append((label, name, f"{each.variance**0.5:.3f}", f"{each.n_draws:,}", *way))
    page.table(("model", "density", "S.E.", "draws", "by", "overlap", "effective draws", "mismatch"), rows)


def _add_stones(page: Page, evidence: Evidence) -> None:
    page.heading("Stones")
    models = _by_stones(evidence)
    for label, model in models.items():
        if model.why_stones:
            page.paragraph(f"{printable(label)} needed stepping stones, as {model.why_stones}.")
    caption = (
        "Left: the path from the prior to the posterior, which should rise smoothly. Right: where the error arises."
    )
    with page.figure("stones", caption, (WIDTH, 3 + 0.08 * len(models))) as figure:
        left, right = figure.subplots(1, 2)
        plot_path(left, evidence)
        plot_errors(right, evidence)
        figure.legend(loc="outside upper center", ncols=4 if max(map(len, models)) < 20 else 2)
    with page.folded("Every stone, as in stones.tsv"):
        page.table(evidence.stones.dtype.names or (), evidence.stones.tolist())


def _methods(evidence: Evidence) -> str:
    counts, ways = sorted(model.n_stones for model in _by_stones(evidence).values()), []
    if len(counts) < len(evidence.models):
        ways.append(
            "by bridge sampling (Meng & Wong 1996) between the posterior and a density fitted to separate draws"
        )
    if counts:
        steps = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
        ways.append(f"by stepping stones (Xie et al. 2011), with {steps} steps from the prior to the posterior")
    return (
        f"Marginal likelihoods were estimated in softclock on the exact likelihood, {', or else '.join(ways)}. "
        "Standard errors are by the delta method, with effective sample sizes."
        + " Bayes factors are described on the scale of Kass & Raftery (1995)."
        * (len(evidence.models) > 1)
    )
