"""What every clock states."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from softclock.arrays import Floats
from softclock.model.parameters import Parameter
from softclock.model.priors import LocusPrior
from softclock.model.tree import Tree


@dataclass(frozen=True)
class Clock:
    """A law for a locus's branch rates, whose mean is mu.

    A relaxed clock has the log density of the log rates as static kernels. A `deviation` is a log rate less log mu, or
    where rates are inherited, less that of the branch's stem.

    - `log_constant(sigma2)` is the part that depends on sigma2 alone. The others get it as `constant`.
    - `branch_log_density(deviation, duration, sigma2, constant)`, where rates are not inherited.
    - Where they are, `sisters_log_density(left_deviation, right_deviation, stem, left, right, sigma2, constant)` plus
      `sisters_log_constant(stem, left, right)`, which all loci share. Those three are durations.
    """

    name: ClassVar[str]  # as in `clock = NAME`
    number: ClassVar[int | None] = None  # MCMCtree's
    summary: ClassVar[str]  # for `check`
    methods: ClassVar[str]  # follows "Rates followed", and cites as reporting/references.py does
    relaxed: ClassVar[bool] = True
    inherited: ClassVar[bool] = False  # then sigma2 is per unit of time
    usual_prior: ClassVar[LocusPrior] = LocusPrior(1.0, 2.0)  # `sigma2_gamma = auto`

    sigma2_prior: LocusPrior | None = None

    def __post_init__(self) -> None:
        if self.relaxed != (self.sigma2_prior is not None):
            raise ValueError(f"the {self.name} clock {'needs a' if self.relaxed else 'takes no'} prior on sigma2")

    @classmethod
    def key(cls) -> str:
        """As a control file has it, and so that MCMCtree reads it where it can."""
        return str(cls.number or cls.name)

    @staticmethod
    def draw(tree: Tree, ages: Floats, sigma2: float, rng: np.random.Generator) -> Floats:
        """The rate on each node's branch, over mu. The root's entry is not read."""
        raise NotImplementedError

    def parameters(self, n_loci: int) -> tuple[Parameter, ...]:
        """The variances of the lineage effects, if loci share any. `draw` is then of the rates about those."""
        return ()

    @staticmethod
    def draw_lineages(tree: Tree, ages: Floats, variances: Floats, rng: np.random.Generator) -> Floats:
        """Factors on each node's branch: a row for each variance, with its effect and those before it."""
        return np.ones((1, tree.n_nodes))


def log_normal_steps(variances: Floats, rng: np.random.Generator) -> Floats:
    """The logs of factors whose mean is 1."""
    return rng.normal(-variances / 2, np.sqrt(variances))
