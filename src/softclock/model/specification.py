"""Everything that defines a posterior."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from softclock.arrays import Floats
from softclock.model.calibrations import Calibration
from softclock.model.loci import Locus
from softclock.model.tree import Tree


class Clock(IntEnum):
    STRICT = 1
    INDEPENDENT = 2
    CORRELATED = 3


class Likelihood(IntEnum):
    """The first three are the values of `usedata`."""

    NONE = 0
    EXACT = 1
    APPROXIMATE = 2
    FIXED = 4  # infinitely many sites: each locus's `fit.lengths` are known exactly


class Transform(IntEnum):
    NONE = 0
    SQRT = 1
    LOG = 2
    ARCSIN = 3


@dataclass(frozen=True)
class Gamma:
    shape: float
    rate: float

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    def log_density_of_log(self, log_values: Floats) -> Floats:
        """Up to a constant."""
        return self.shape * log_values - self.rate * np.exp(log_values)


@dataclass(frozen=True)
class LocusPrior(Gamma):
    """`rgene_gamma` or `sigma2_gamma`: a gamma prior on the mean over loci, and how tightly loci keep to it."""

    concentration: float = 1.0
    iid: bool = False  # conditional iid, not gamma-Dirichlet
    relative: bool = False  # it is on the value times the root's age, and so says nothing of the scale of time


@dataclass(frozen=True)
class BirthDeath:
    birth: float = 1.0
    death: float = 1.0
    sampling: float = 0.0
    serial_sampling: float = 0.0  # psi, which matters only with dated tips
    multiplicative: bool = False
    # With dated tips: on birth times the root's age. Birth is then sampled, and the other rates stay in proportion.
    birth_prior: Gamma | None = None


@dataclass(frozen=True)
class FossilError:
    """Each calibration is wrong with a Beta(p, q) probability, but `least_right` of them are right."""

    p: float
    q: float
    least_right: int = 1


@dataclass(frozen=True, eq=False)
class Substitution:
    """A substitution model without its free parameters."""

    name: str = "JC69"  # JC69 K80 F81 F84 HKY85 T92 TN93 GTR; Poisson, proportional, empirical, empirical+F
    n_classes: int = 1  # of gamma rates
    kappa_prior: Gamma | None = None
    alpha_prior: Gamma | None = None
    matrix_name: str = ""  # this and the next two: the empirical protein models
    exchangeabilities: Floats | None = None
    frequencies: Floats | None = None


@dataclass(frozen=True, eq=False)
class Model:
    tree: Tree  # binary
    calibrations: dict[int, Calibration]  # by node. The root always has one; a braced group has it on its first node
    loci: tuple[Locus, ...]
    rate_prior: LocusPrior
    sigma2_prior: LocusPrior | None = None  # None only under the strict clock
    clock: Clock = Clock.STRICT
    birth_death: BirthDeath = field(default_factory=BirthDeath)
    likelihood: Likelihood = Likelihood.NONE
    substitution: Substitution | None = None  # None where the control file does not state it
    transform: Transform = Transform.ARCSIN
    n_states: int = 4  # from `seqtype`; sets the arcsine transform
    power: float = 1.0  # on the likelihood
    tip_ages: Floats | None = None  # None unless tips are dated
    braces: tuple[tuple[int, ...], ...] | None = None  # ascending nodes that share an age; None unless `duplication`
    fossil_error: FossilError | None = None
    root_age: Calibration | None = None  # `RootAge`; the very object in `calibrations` where the root has no fossil

    @property
    def uses_data(self) -> bool:
        return self.likelihood != Likelihood.NONE and self.power > 1e-100  # MCMCtree's users write 1e-300 for 0
