"""Analyses and independent draws that need no sampler."""

from dataclasses import replace

import numpy as np

from softclock.analyses.run.outputs import claim_outputs, write_outputs
from softclock.config.analysis import Analysis
from softclock.formats.newick import parse_newick
from softclock.model.calibrations import Calibration
from softclock.model.clocks import IndependentRates
from softclock.model.constraints import Constraints
from softclock.model.loci import Locus, LocusTree
from softclock.model.parameters import age_column
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.time_priors import SerialBirthDeath
from softclock.model.tree import Tree
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.sampling.draws import Draws
from softclock.sampling.settings import ChainSettings

AWKWARD = ("=SUM(A1)", "<script>alert(1)</script>", "O'Brien's $x^$", "a [b] (c), d")
DATED = {"constraints": Constraints(np.array([0, 0.05, 0.1, 0.02])), "time_prior": SerialBirthDeath()}


def analysis(names="abcd", model=None, **changes):
    """(((a, b), c), d), with bounds on the root and on (a, b)."""
    tree = Tree(parse_newick("(((a,b),c),d);").tree.parent, tuple(names))
    base = Model(
        tree,
        {4: Calibration.of("B", 0.7, 1.3), 6: Calibration.of("B", 0.15, 0.35)},
        (Locus(LocusTree.of(tree)),),
        LocusPrior(2, 20),
        IndependentRates(LocusPrior(1, 10)),
        likelihood=Likelihood.APPROXIMATE,
    )
    return Analysis(replace(base, **model or {}), ChainSettings(seed=7), **changes)


def draws(seed=1, chains=4, length=500, rates=False):
    """Mean ages of about 1, 0.5 and 0.25."""
    rng = np.random.default_rng(seed)
    columns = [*map(age_column, (4, 5, 6)), "mu", "sigma2", *[f"r_n{n}" for n in (1, 2, 3, 4, 6, 7) if rates], "lnL"]
    values = rng.lognormal(0, 0.05, (chains, length, len(columns)))
    values[:, :, :5] *= 1, 0.5, 0.25, 2e-9, 0.1
    values[:, :, -1] *= -1234567
    return Draws(tuple(columns), values, thinning=10, burnin=200)


def result(seed=1, **changes):
    return Result(analysis(**changes), draws(seed), timings={"sampling": 1.0})


def write(result, out, report=False):
    with Destination(result.analysis.name, out) as destination:
        write_outputs(result, destination, claim_outputs(destination, result.analysis), report=report)
    return out
