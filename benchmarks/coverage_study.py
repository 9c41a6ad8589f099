"""How often the 95% intervals hold simulated true ages, under our defaults and under MCMCtree's customary settings.

usage: python benchmarks/coverage_study.py [--replicates N] [--seed N] [SCENARIO...]

softclock samples both posteriors. The customary prior on the rate is given the true rate as its mean.
"""

import argparse
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import print_row

import softclock
from softclock.formats.newick import format_newick
from softclock.model.tree_shapes import shaped_tree

ESS, RATE = 200, 0.2
CUSTOMARY = {"clock": 2, "BDparas": "1 1 0.1 c", "rgene_gamma": (2, 2 / RATE), "sigma2_gamma": (1, 10)}
USUAL = {"tips": 14, "power": 1, "sites": 1500, "fossils": 2, "fossil_width": 0.2, "clock": 2, "rate": RATE}
GENES = {"ndata": 10, "sites": 800, "tips": 12}
# Keywords of `softclock.simulate`. Ages are uniform numbers to the `power`.
SCENARIOS = {
    "One gene, independent rates": {},
    "Strict clock": {"clock": 1},
    "Inherited rates": {"clock": 3, "sigma2": 0.8, "fossils": 1},
    "Gamma rates": {"clock": "gamma", "sigma2": 0.6},
    "Recent radiation": {"tips": 24, "power": 5, "sites": 400, "sigma2": 0.2, "fossils": 1},
    "Ancient radiation": {"tips": 24, "power": 0.2, "sites": 400, "sigma2": 0.2, "fossils": 1},
    "10 genes, shared rates": GENES | {"clock": "mixed", "lineage": (0.2, 0.1), "sigma2": 0.05},
    "10 genes, unshared rates": GENES | {"sigma2": 0.15},
}


def replicate(scenario, seed):
    """For each of the two settings: the share of ages that are held, the mean width, and whether it was trusted."""
    logging.disable()
    truth = USUAL | SCENARIOS[scenario]
    tree, ages = shaped_tree("random", truth.pop("tips"), np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as scratch:
        data, dated = Path(scratch, "data"), Path(scratch, "dated.nwk")
        dated.write_text(format_newick(tree, tree.durations(ages ** truth.pop("power"))))
        true_ages = softclock.simulate(tree=dated, seed=seed, out=data, threads=1, **truth).ages
        control = softclock.init(data / "alignment.phy", data / "calibrated.tree", out=data).path
        rows = []
        for keys in (CUSTOMARY, {}):
            result = softclock.run(control, ess=ESS, seed=seed, threads=1, **keys)
            lower, upper = result.ages["lower"], result.ages["upper"]
            rows.append([np.mean((lower <= true_ages) & (true_ages <= upper)), np.mean(upper - lower), result.trusted])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"default: all of {list(SCENARIOS)}")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    seeds = np.random.default_rng(arguments.seed).integers(1, 2**31, arguments.replicates).tolist()
    print_row("Data", "Customary: held", "Width", "Defaults: held", "Width", "Runs not trusted")
    print_row(*["---"] * 6)
    with ProcessPoolExecutor() as pool:
        for scenario in arguments.scenarios or SCENARIOS:
            rows = np.array(list(pool.map(replicate, [scenario] * len(seeds), seeds)))
            (held, widths, _), errors = rows.mean(axis=0).T, rows[:, :, 0].std(axis=0, ddof=1) / np.sqrt(len(seeds))
            cells = [(f"{held[at]:.0%} ± {100 * errors[at]:.0f}", f"{widths[at]:.2f}") for at in range(2)]
            print_row(scenario, *cells[0], *cells[1], np.sum(rows[:, :, 2] == 0))


if __name__ == "__main__":
    main()
