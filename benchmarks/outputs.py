"""CPU seconds to summarise a run, write its files and draw its report, on made-up draws of several sizes."""

import sys
import tempfile

import numpy as np
from measure import cpu_seconds

from softclock.analyses.run.outputs import claim_outputs, write_outputs
from softclock.config.analysis import Analysis, TimeScale
from softclock.model.calibrations import Calibration
from softclock.model.loci import Locus, LocusTree
from softclock.model.parameters import age_column
from softclock.model.priors import LocusPrior
from softclock.model.specification import Likelihood, Model
from softclock.model.tree import Tree
from softclock.runs.destination import Destination
from softclock.runs.result import Result
from softclock.sampling.draws import Draws
from softclock.sampling.settings import ChainSettings


def made_up_result(n_tips: int) -> Result:
    """6,000 draws on a random tree, with a calibration on every tenth node."""
    rng = np.random.default_rng(1)
    children: list[list[int]] = [[] for _ in range(n_tips)]
    ages, lineages = [0.0] * n_tips, list(range(n_tips))
    while len(lineages) > 1:
        ages.append(ages[-1] + rng.exponential(0.3 / len(lineages)))
        children.append([lineages.pop(rng.integers(len(lineages))) for _ in range(2)])
        lineages.append(len(children) - 1)
    tree, old = Tree.from_children(children, [f"Genus_species{tip}" for tip in range(n_tips)], lineages[0])
    means = np.array(ages)[old][tree.root :]
    bounds = {tree.root + at: Calibration.of("B", 0.7 * means[at], 1.3 * means[at]) for at in range(0, n_tips - 1, 10)}
    model = Model(tree, bounds, (Locus(LocusTree.of(tree)),), LocusPrior(2, 20), likelihood=Likelihood.APPROXIMATE)
    posterior, prior = (
        Draws(tuple(map(age_column, tree.internal)), means * rng.lognormal(0, spread, (4, 1500, n_tips - 1)))
        for spread in (0.05, 0.15)
    )
    return Result(Analysis(model, ChainSettings(1), time_scale=TimeScale(100)), posterior, prior=prior)


def seconds(n_tips: int, report: bool) -> float:
    result = made_up_result(n_tips)
    with tempfile.TemporaryDirectory() as folder, Destination("benchmark", folder) as destination:
        files = claim_outputs(destination, result.analysis)
        return cpu_seconds(lambda: write_outputs(result, destination, files, report))


if __name__ == "__main__":
    print(f"imports: ArviZ {seconds(3, False):.2f} s; matplotlib, with a 3-tip report, {seconds(3, True):.2f} s")
    for n_tips in map(int, sys.argv[1:] or (10, 72, 330, 1000)):
        files, both = seconds(n_tips, report=False), seconds(n_tips, report=True)
        print(f"{n_tips} tips: diagnostics and files {files:.2f} s; the report adds {both - files:.2f} s")
