"""One rate for every branch."""

import numpy as np

from softclock.arrays import Floats
from softclock.model.clocks.base import Clock
from softclock.model.tree import Tree


class StrictClock(Clock):
    name, number, summary, methods = "strict", 1, "strict", "a strict clock"
    relaxed = False

    @staticmethod
    def draw(tree: Tree, ages: Floats, sigma2: float, rng: np.random.Generator) -> Floats:
        return np.ones(tree.n_nodes)
