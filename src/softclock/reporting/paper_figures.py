"""Figures 2 to 4, 6 and 11 of dos Reis & Yang (2013), redrawn."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from softclock.analyses.infinite_sites.result import StrictLimit
from softclock.analyses.paper.result import PAIR_DIFFERENCES, PAIR_DISTANCE, Experiment
from softclock.arrays import Floats
from softclock.likelihood.exact import log_likelihood
from softclock.model.calibrations import Calibration
from softclock.model.loci import DNA, Alignment, Locus
from softclock.model.specification import Model
from softclock.reporting.finite_sites_report import log_scale
from softclock.reporting.style import BLUE, GREY, INK, ORANGE, RED, SKY

_AGES, _RATES = np.linspace(0.005, 8, 800), np.linspace(0.002, 4, 1000)


def plot_normal_example(ax: Axes) -> None:
    """Figure 2, which is equation 5."""
    sizes = np.geomspace(1, 1000, 200)
    for first, second in ((1, 1), (10, 10), (1, 10), (10, 1)):
        ax.plot(sizes, 1 / (1 + second / first) / (1 + sizes * second), label=f"v₁ = {first}, v₂ = {second}")
    log_scale(ax, "x")
    ax.set(xlim=(1, 1000), ylim=(0, 0.5), xlabel="Sample size, n")
    ax.set_ylabel("Share of the variance due to the data")
    ax.legend()


def pair_surfaces(model: Model, n_sites: int) -> tuple[Floats, Floats]:
    """The prior and the likelihood of two sequences, rate x age, each up to a constant."""
    rate_prior = Calibration.of("G", model.rate_prior.shape, model.rate_prior.rate)
    prior = rate_prior.log_density(_RATES)[:, None] + model.calibrations[model.tree.root].log_density(_AGES)
    weights = n_sites * np.array([1 - PAIR_DIFFERENCES, PAIR_DIFFERENCES])
    locus = Locus(model.loci[0].tree, Alignment(DNA, np.array([[0, 0], [0, 1]], np.uint8), weights))
    distances = np.geomspace(1e-5, 2 * _AGES[-1] * _RATES[-1], 5000)
    logs = log_likelihood(locus, model.substitution, distances[:, None], np.zeros((len(distances), 0)))
    return np.exp(prior), np.exp(np.interp(2 * np.outer(_RATES, _AGES), distances, logs - logs.max()))


def draw_pair_surfaces(figure: Figure, model: Model) -> None:
    """Figure 3."""
    shown = np.ix_(_RATES < 1.52, _AGES < 3.02)
    rates, ages = _RATES[shown[0].ravel()], _AGES[shown[1].ravel()]
    for axes, n_sites in zip(figure.subplots(2, 3, sharex=True, sharey=True), (100, 1000), strict=True):
        prior, likelihood = pair_surfaces(model, n_sites)
        surfaces = {"Prior": prior, "Likelihood": likelihood, "Posterior": prior * likelihood}
        for ax, (title, surface) in zip(axes, surfaces.items(), strict=True):
            ax.contourf(ages, rates, surface[shown] / surface.max(), np.linspace(0.1, 1.01, 7), cmap="Blues", vmin=-0.2)
            if title == "Likelihood":
                ax.plot(ages, PAIR_DISTANCE / 2 / ages, "--", color=RED, linewidth=0.7)
            ax.set(xlim=(0, 3), ylim=(0, 1.5), xlabel="Age, t", ylabel="Rate, r", title=f"{title}, n = {n_sites:,}")
            ax.label_outer()


def draw_pair_marginals(figure: Figure, limit: StrictLimit) -> None:
    """Figure 4. `limit` is the one for `PAIR_DISTANCE`."""
    of_age, of_rate = figure.subplots(1, 2)
    (prior, few), (_, many) = (pair_surfaces(limit.analysis.model, n_sites) for n_sites in (100, 1000))
    curves = (prior, "Prior", GREY, "--"), (prior * few, "n = 100", ORANGE, "-"), (prior * many, "n = 1,000", SKY, "-")
    for surface, label, colour, style in curves:
        for ax, grid, marginal in ((of_age, _AGES, surface.sum(axis=0)), (of_rate, _RATES, surface.sum(axis=1))):
            ax.plot(grid, marginal / np.trapezoid(marginal, grid), style, color=colour, label=label, linewidth=1.6)
    ages, rates, height = limit.root_age, limit.root_age.reciprocal(), PAIR_DISTANCE / 2
    of_age.plot(ages.middles, ages.density, color=INK, linewidth=0.6, label="n = ∞")
    of_rate.plot(height * rates.middles, rates.density / height, color=INK, linewidth=0.6)
    of_age.set(xlim=(0, 4), ylim=(0, None), xlabel="Age, t", ylabel="Density")
    of_rate.set(xlim=(0, 2), ylim=(0, None), xlabel="Rate, r")
    of_age.legend()


def plot_inner_excess(ax: Axes, experiment: Experiment) -> None:
    """Figure 6: the inner node of three species."""
    squares, errors = (values[:, 1] for values in experiment.finite.squared_widths)
    excess, inverse = squares - np.ptp(experiment.limit.intervals()[1]) ** 2, 1 / experiment.finite.lengths
    ax.axline((0, 0), slope=excess @ inverse / (inverse @ inverse), color=GREY, linewidth=0.7)
    ax.errorbar(inverse, excess, errors, fmt="o", color=BLUE, elinewidth=0.7)
    ax.set(xlabel="1/n", ylabel="w₂² \N{MINUS SIGN} w₂∞²")


def draw_conflicts(figure: Figure, limits: dict[str, StrictLimit]) -> None:
    """Figure 11, with the uniform calibrations on the left."""
    axes = figure.subplots(4, 2, sharex=True)
    for ax, (name, limit) in zip(axes.T.ravel(), limits.items(), strict=True):
        assert limit.prior
        root, means = limit.root_age, limit.ages["mean"]
        for node, colour in enumerate((BLUE, ORANGE)):
            heights, edges = np.histogram(limit.prior.ages[:, :, node], np.linspace(0, 3, 301), density=True)
            ax.plot((edges[1:] + edges[:-1]) / 2, heights, "--", color=colour, linewidth=0.8)
            ratio, density = means[node] / means[0], np.pad(root.density, 1)
            ages = ratio * np.pad(root.middles, 1, mode="edge")
            ax.plot(ages, density / ratio, color=colour, linewidth=1.1, label=("t₁", "t₂")[node])
        kind, case = name.split("-")
        panel = case.upper() + "'" * (kind == "gamma")
        ax.set_title(f"{panel}: {kind}, w₁ = {root.width:.3f}", loc="left")
        ax.set(xlim=(0.5, 2.8), ylim=(0, None))
    axes[0, 0].legend()
    figure.supxlabel("Age", fontsize=8)
    figure.supylabel("Density", fontsize=8)
