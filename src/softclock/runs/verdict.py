"""Whether a sample can be trusted, in plain words."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from softclock.arrays import Floats
from softclock.sampling.diagnostics import Diagnostics, diagnose
from softclock.sampling.draws import Draws

GOOD_RHAT = 1.01
BAD_RHAT = 1.1
LEAST_ESS = 200
POOR_APPROXIMATION = "POOR APPROXIMATION"
_MODES = (
    " Each chain is steady by itself, so they are in separate modes, as when fossils conflict with each other or with "
    "the clock; `softclock compare --leave-one-out` shows which."
)


@dataclass(frozen=True)
class Verdict:
    status: str  # "converged", "NOT CONVERGED", "PARTIAL" or POOR_APPROXIMATION
    text: str
    exit_status: int

    def adding(self, sentence: str) -> "Verdict":
        return replace(self, text=f"{self.text} {sentence}".rstrip())


class Judged(Protocol):
    """The result of a command that samples."""

    @property
    def converged(self) -> bool: ...

    @property
    def verdict(self) -> str: ...

    @property
    def trusted(self) -> bool:
        """Whether the verdict may go unsaid."""
        return self.converged

    @property
    def exit_status(self) -> int:
        return 0 if self.converged else 3


@dataclass(frozen=True)
class Approximation:
    """What the check of the approximate likelihood found."""

    text: str
    moved: list[str] = field(default_factory=list)  # the ages' columns, the furthest first
    exact_means: list[float] = field(default_factory=list)  # of every age, where the exact posterior was sampled
    shifts: list[float] = field(default_factory=list)  # to those, in its standard deviations
    others: list[str] = field(default_factory=list)  # the other columns that move

    def bearing_on(self, verdict: Verdict, supplied: bool) -> Verdict:
        """An in.BV that the user `supplied` gives the posterior that was asked for, so it keeps the exit status."""
        if not self.moved:
            return verdict.adding(self.text)
        cure = "The exact likelihood needs more memory than there is here; use a larger machine or fewer species."
        if supplied:
            cure = "The Hessian file may be of another alignment or model; usedata = auto does without it."
        if verdict.status != "converged":
            return verdict.adding(f"Besides, the approximate likelihood is poor. {self.text} {cure}")
        text = f"{POOR_APPROXIMATION}. {self.text} {cure} {verdict.text.removeprefix('Converged. ')}"
        return Verdict(POOR_APPROXIMATION, text, 0 if supplied else 3)


def judge(draws: Draws, columns: list[int], diagnostics: Diagnostics, partial: str = "", gave_up: str = "") -> Verdict:
    """`diagnostics` belong to `columns`. `partial` and `gave_up` say why sampling stopped early."""
    names = [draws.columns[column] for column in columns]
    n_chains, n_draws, _ = draws.values.shape
    ess, rhat = diagnostics.ess, diagnostics.rhat
    unknown = [name for name, value in zip(names, rhat, strict=True) if np.isnan(value) and name != "lnL"]
    longer = "Sample for longer, for example with --ess 1000."
    good = False
    if np.isnan(rhat).all() and (n_draws < 2 or np.ptp(draws.values, axis=1).any()):
        text = f"With {n_draws} draws in a chain there are too few to judge, so do not use these ages. {longer}"
    elif unknown:
        others = f" and {len(unknown) - 1} more" if len(unknown) > 1 else ""
        text = f"The values of {unknown[0]}{others} never changed or are not finite, so do not use these ages."
    else:
        worst, slowest = int(np.nanargmax(rhat)), int(np.nanargmin(ess))
        figures = (
            f"the largest R-hat is {rhat[worst]:.3f} ({names[worst]}) and the smallest effective sample size is "
            f"{ess[slowest]:,.0f} ({names[slowest]})."
        )
        compared = f"{n_chains} chains" if n_chains > 1 else "two halves of the chain"
        if draws.walkers:
            compared = "walkers and the quarters of the run"
        good = bool(rhat[worst] <= GOOD_RHAT and ess[slowest] >= LEAST_ESS)
        if rhat[worst] > BAD_RHAT:
            modes = _MODES * (n_chains > 1 and not draws.walkers and _is_steady(draws.values[:, :, columns[worst]]))
            text = f"The {compared} disagree, so do not use these ages: {figures}{modes} {longer}"
        elif good:
            text = f"The {compared} agree: {figures}"
            if n_chains == 1:
                text += " One chain cannot show a mode that it never found; compare a second."
        else:
            text = (
                f"The sample is too short to publish: {figures} "
                f"R-hat should be at most {GOOD_RHAT}, and every effective size at least {LEAST_ESS}. {longer}"
            )
    if partial:
        return Verdict("PARTIAL", f"PARTIAL RUN. {_sentence(partial)} {text}", 3)
    if gave_up:
        return Verdict("NOT CONVERGED", f"NOT CONVERGED. {_sentence(gave_up)} {text.removesuffix(' ' + longer)}", 3)
    if good:
        return Verdict("converged", f"Converged. {text}", 0)
    return Verdict("NOT CONVERGED", f"NOT CONVERGED. {text}", 3)


def _is_steady(values: Floats) -> bool:
    """Whether each chain, alone, would pass."""
    return all(diagnose(chain[None, :, None]).rhat[0] < BAD_RHAT for chain in values)


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:].rstrip(".") + "."
