"""How a posterior is to be sampled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChainSettings:
    seed: int  # positive; drawn where the control file gives none
    chains: int = 4
    burnin: int = 0
    sampfreq: int = 1
    nsample: int = 0
    ess: int | None = 1000  # replaces the three counts
    sampler: str = "metropolis"  # or "emcee"
    branch_rates: bool = False  # keep them in the draws (`print = 2`)
