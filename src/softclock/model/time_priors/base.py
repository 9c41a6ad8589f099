"""What every prior on ages states."""

from dataclasses import dataclass

import numpy as np

from softclock.arrays import Floats
from softclock.model.constraints import Constraints, FreeAges
from softclock.model.parameters import Parameter
from softclock.model.tree import Tree


@dataclass(frozen=True)
class TimePrior:
    """A density of the free ages, which the calibrations multiply or condition.

    It is given by static kernels. Each takes the `constants`, and then the `parameters` as records with a `value`.

    - `log_kernel(..., age)` is the term of each free age but the root's.
    - `log_normaliser(..., root_age, at_root)` is the rest. `at_root` is the log kernel there.
    - If it is `conditional`, `log_mass(..., width, below, above)` is the log of the kernel's integral between two ages,
      given the log kernel at both. It then takes the place of `log_normaliser`.
    """

    @property
    def conditional(self) -> bool:
        """On the calibrated ages (Yang & Rannala 2006)."""
        return False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Those that are sampled. They get their columns, starts, moves and emcee's coordinates from this."""
        return ()

    @property
    def summary(self) -> str:
        """For `check`, and the start of a run."""
        raise NotImplementedError

    @property
    def methods(self) -> str:
        """Whole sentences, which cite as reporting/references.py does."""
        raise NotImplementedError

    def constants(self, tree: Tree, free_ages: FreeAges) -> Floats:
        return np.zeros(0)

    def validate(self, constraints: Constraints) -> None:
        if self.conditional and (constraints.braces or constraints.tip_ages is not None):
            raise ValueError("a conditional prior on ages takes neither dated tips nor braced nodes")
