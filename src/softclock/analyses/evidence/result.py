"""Marginal likelihoods, and the Bayes factors between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softclock.config.analysis import Analysis
from softclock.formats.table import format_screen, printable
from softclock.runs.result import Table, table_of
from softclock.runs.verdict import Judged
from softclock.sampling.stepping_stones import WIDEST_GAP, Step, Stone, step_between

LEAST_WEIGHTS = 10  # effective ones in a step; with fewer its error cannot be trusted
LEAST_SHARED = 40  # effective draws of each sample of a bridge, where the other lies too
LARGEST_MISMATCH = 4.0
_STRENGTHS = ((5, "very strong"), (3, "strong"), (1, "positive"), (0, "slight"))  # Kass & Raftery 1995, in log BF
_N_PERTURBED = 20_000


class Integral(NamedTuple):
    """Of a density, by a bridge to a reference that was fitted to it, or else by counting rankings."""

    log_mass: float
    variance: float
    ess: float  # a bridge's draws in the overlap, on the side that has fewer; a count's replicates
    n_draws: int  # on each side
    seed: int
    overlap: float = math.nan  # of a bridge: 1 if the two densities are the same, and 0 if they lie apart
    mismatch: float = math.nan  # between its two samples there, in standard errors


class Bridges(NamedTuple):
    prior: Integral  # of the ages, whose order leaves it unnormalised
    posterior: Integral
    mean_log_likelihood: float

    @property
    def step(self) -> Step:
        """All the way from the prior to the posterior."""
        prior, posterior = self.prior, self.posterior
        log_ratio, variance = posterior.log_mass - prior.log_mass, prior.variance + posterior.variance
        return Step(log_ratio, variance, math.nan, posterior.ess)


@dataclass(frozen=True, eq=False, repr=False)
class MarginalLikelihood:
    analysis: Analysis
    stones: tuple[Stone, ...]  # by power, from 0 to 1; none if there are bridges
    bridges: Bridges | None = None
    why_stones: str = ""  # if bridge sampling was given up

    @property
    def method(self) -> str:
        return "bridge" if self.bridges else "stones"

    @property
    def n_stones(self) -> int:
        return 0 if self.bridges else len(self.steps)

    @cached_property
    def steps(self) -> list[Step]:
        return [self.bridges.step] if self.bridges else [step_between(*pair) for pair in pairwise(self.stones)]

    @property
    def log_evidence(self) -> float:
        return sum(step.log_ratio for step in self.steps)

    @property
    def standard_error(self) -> float:
        """The stones are sampled independently, so their variances add."""
        return math.sqrt(sum(step.variance for step in self.steps))

    @property
    def problem(self) -> str:
        """Why the estimate cannot be trusted, if it cannot. Bridges are kept only if it can."""
        if self.bridges:
            return ""
        if failed := sum(not stone.converged for stone in self.stones):
            return f"the chains of {failed} of {len(self.stones)} powers did not converge"
        if thin := sum(not (step.ess >= LEAST_WEIGHTS and step.gap <= 3 * WIDEST_GAP) for step in self.steps):
            return (
                f"{thin} of {len(self.steps)} steps rest on too few draws, so the estimate may be too low and its "
                "error too small; leave out --stones, or raise it or --ess"
            )
        return ""

    def __repr__(self) -> str:
        return f"<MarginalLikelihood: log {self.log_evidence:.2f} +- {self.standard_error:.2f}>"


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Judged):
    models: dict[str, MarginalLikelihood]  # by label

    @property
    def converged(self) -> bool:
        return not any(model.problem for model in self.models.values())

    @cached_property
    def table(self) -> Table:
        """A row for each model. Bayes factors are against the best; probabilities take all to be equal a priori."""
        models = list(self.models.values())
        logs, errors = np.array([(model.log_evidence, model.standard_error) for model in models]).T
        best = np.arange(len(logs)) == logs.argmax()
        perturbed = np.random.default_rng(0).normal(logs, errors, (_N_PERTURBED, len(logs)))
        lower, upper = np.quantile(_probabilities(perturbed), [0.025, 0.975], axis=0)
        return table_of(
            {
                "model": list(self.models),
                "log_evidence": logs,
                "se": errors,
                "log_bayes_factor": logs - logs.max(),
                "log_bayes_factor_se": np.hypot(errors, errors[best]) * ~best,
                "probability": _probabilities(logs),
                "probability_lower": lower,
                "probability_upper": upper,
                "stones": [model.n_stones for model in models],
                "status": ["NOT CONVERGED" if model.problem else "converged" for model in models],
                "method": [model.method for model in models],
            }
        )

    @cached_property
    def stones(self) -> Table:
        """A row for each model and power, with the step from there to the next. Bridges make one step from 0 to 1."""
        names = ("model", "beta", "mean_lnL", "log_ratio", "se", "gap", "ess", "seed", "converged")
        rows = []
        for label, model in self.models.items():
            stones = [(each.power, each.log_likelihoods.mean(), each.seed, each.converged) for each in model.stones]
            if model.bridges:
                prior, posterior, mean = model.bridges
                stones = [(0.0, math.nan, prior.seed, True), (1.0, mean, posterior.seed, True)]
            for (power, mean, seed, converged), step in zip(stones, [*model.steps, Step(*[math.nan] * 4)], strict=True):
                onward = step.log_ratio, math.sqrt(step.variance), step.gap, step.ess
                rows.append((label, power, mean, *onward, seed, int(converged)))
        return table_of(dict(zip(names, zip(*rows, strict=True), strict=True)))

    @property
    def verdict(self) -> str:
        if problems := {label: model.problem for label, model in self.models.items() if model.problem}:
            return "\n".join(printable(f"NOT CONVERGED. {label}: {problem}.") for label, problem in problems.items())
        if len(self.models) == 1:
            return "The estimate converged. To compare models, name several control files or add --vary."
        best, second = np.sort(self.table, order="log_evidence")[::-1][:2]
        winner, rival = (printable(str(row["model"])) for row in (best, second))
        lead, error = -second["log_bayes_factor"], second["log_bayes_factor_se"]
        factor = f"log Bayes factor {lead:.2f}, standard error {error:.2f}"
        if lead < 2 * error:
            return f"{winner} and {rival} cannot be told apart ({factor}); raise --ess to try."
        strength = next(word for least, word in _STRENGTHS if lead >= least)
        return f"The evidence for {winner} over the next best, {rival}, is {strength} ({factor})."

    def summary_table(self) -> tuple[list[str], list[list[object]]]:
        """A header and rows, for reading."""
        several = len(self.models) > 1
        header = ["model", "log marginal likelihood", "S.E.", "method"]
        header += ["log Bayes factor", "probability", "95% range"] * several
        rows: list[list[object]] = [
            [label, f"{log:23.2f}", f"{error:.2f}", f"{n_stones} stone{'s' * (n_stones > 1)}" if n_stones else "bridge"]
            + [f"{factor:16.2f}", f"{probability:11.3f}", f"{lower:.3f} to {upper:.3f}"] * several
            for label, log, error, factor, _, probability, lower, upper, n_stones, *_ in self.table.tolist()
        ]
        return header, rows

    def __repr__(self) -> str:
        return f"<Evidence for {', '.join(self.models)}>"

    def __str__(self) -> str:
        return f"{format_screen(*self.summary_table())}\n\n{self.verdict}"


def _probabilities(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))
