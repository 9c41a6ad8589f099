"""How often the 95% intervals hold the truth where clades diversify at different rates, under two priors on ages.

usage: python benchmarks/large_trees.py [--replicates N] [--spread SD] [--seed N] [TIPS...]

Each tree grows by pure birth, and at each split both daughters' log birth rates take a normal step.
"""

import argparse
import heapq
import itertools
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import print_row

import softclock

PRIORS = ("estimate", "ratios")
DATA = {"sites": 2000, "fossils": 5, "rate": 0.25, "root_age": 1}
CHAIN = {"chains": 1, "ess": None, "burnin": 600, "sampfreq": 2, "nsample": 400}  # enough for a share of many ages


def grown_tree(n_tips, spread, rng):
    """As Newick text."""
    numbers, now, waiting, splits = itertools.count(1), 0.0, [(0.0, 0, 0.0, 1.0)], []
    while len(waiting) < n_tips:
        now, node, born, rate = heapq.heappop(waiting)
        daughters = next(numbers), next(numbers)
        splits.append((node, daughters, now - born))
        for daughter, own in zip(daughters, rate * np.exp(rng.normal(0, spread, 2)), strict=True):
            heapq.heappush(waiting, (now + rng.exponential(1 / own), daughter, now, own))
    texts = {node: f"t{node}:{waiting[0][0] - born}" for _, node, born, _ in waiting}
    for node, (left, right), duration in reversed(splits):
        texts[node] = f"({texts.pop(left)},{texts.pop(right)}):{duration}"
    return texts[0] + ";"


def replicate(n_tips, spread, seed):
    """For each prior: the share of ages that are held, and the root mean square error in their logs."""
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        data, dated = Path(scratch, "data"), Path(scratch, "dated.nwk")
        dated.write_text(grown_tree(n_tips, spread, np.random.default_rng(seed)))
        truth = softclock.simulate(tree=dated, seed=seed, out=data, threads=1, **DATA).ages
        control, rows = softclock.init(data / "alignment.phy", data / "calibrated.tree", out=data).path, []
        for prior in PRIORS:
            ages = softclock.run(control, BDparas=prior, seed=seed, threads=1, **CHAIN).ages
            held = np.mean((ages["lower"] <= truth) & (truth <= ages["upper"]))
            rows.append([held, np.sqrt(np.mean(np.log(ages["mean"] / truth) ** 2))])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, metavar="TIPS", default=[50, 100, 200, 500])
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--spread", type=float, default=0.2, help="of those steps; 0 gives one birth rate")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    seeds = np.random.default_rng(arguments.seed).integers(1, 2**31, arguments.replicates).tolist()
    print_row("Tips", *(cell for prior in PRIORS for cell in (f"`{prior}`: held", "Error")))
    print_row(*["---"] * 5)
    with ProcessPoolExecutor() as pool:
        for size in arguments.sizes:
            rows = np.array(list(pool.map(replicate, [size] * len(seeds), [arguments.spread] * len(seeds), seeds)))
            means, errors = rows.mean(axis=0), rows[:, :, 0].std(axis=0, ddof=1) / np.sqrt(len(seeds))
            cells = [(f"{means[at, 0]:.0%} ± {100 * errors[at]:.0f}", f"{means[at, 1]:.2f}") for at in range(2)]
            print_row(size, *cells[0], *cells[1])


if __name__ == "__main__":
    main()
