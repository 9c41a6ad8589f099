"""Everything that defines a posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

from softclock.model.calibrations import Calibration
from softclock.model.clocks import Clock, StrictClock
from softclock.model.constraints import Constraints, FreeAges
from softclock.model.loci import Alignment, Locus
from softclock.model.parameters import AGE_COLUMN, Parameter, Parameters, Role
from softclock.model.priors import LocusPrior
from softclock.model.substitution import Substitution, parameter_names, parameter_priors
from softclock.model.time_priors import BirthDeath, TimePrior
from softclock.model.tree import Tree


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
class FossilError:
    """Each calibration is wrong with a Beta(p, q) probability, but `least_right` of them are right."""

    p: float
    q: float
    least_right: int = 1


@dataclass(frozen=True, eq=False)
class Model:
    """Its fields are its identity, in checkpoints and for pooling. A ValueError says which of them do not fit."""

    tree: Tree  # binary
    calibrations: dict[int, Calibration]  # by node. The root always has one; a braced group has it on its first node
    loci: tuple[Locus, ...]
    rate_prior: LocusPrior
    clock: Clock = field(default_factory=StrictClock)
    time_prior: TimePrior = field(default_factory=BirthDeath)
    constraints: Constraints = field(default_factory=Constraints)
    likelihood: Likelihood = Likelihood.NONE
    substitution: Substitution | None = None  # None where the control file does not state it
    transform: Transform = Transform.ARCSIN
    n_states: int = 4  # from `seqtype`; sets the arcsine transform
    power: float = 1.0  # on the likelihood
    fossil_error: FossilError | None = None
    root_age: Calibration | None = None  # `RootAge`
    root_has_fossil: bool = True  # or else its calibration is `root_age`

    def __post_init__(self) -> None:
        if not (isinstance(self.clock, Clock) and isinstance(self.time_prior, TimePrior)):
            raise ValueError("the clock and the prior on ages must be instances, which hold their own priors")
        if not all(self.tree.root <= node < self.tree.n_nodes for node in self.calibrations):
            raise ValueError("only internal nodes can be calibrated")
        if not self.root_has_fossil and self.calibrations.get(self.tree.root) != self.root_age:
            raise ValueError("a root without a fossil must have root_age as its calibration")
        self.constraints.validate(self.tree)
        self.time_prior.validate(self.constraints)
        constrained = self.constraints.braces or self.constraints.tip_ages is not None
        # Their normalising constants are computed once, so the sampled rates must have no part in them.
        fixed = type(self.time_prior) is BirthDeath or self.time_prior.conditional
        if self.fossil_error and (constrained or not fixed or not self.root_age):
            raise ValueError("fossil errors need root_age, and a fixed or conditional birth-death prior on free ages")

    @property
    def has_likelihood(self) -> bool:
        return self.likelihood in (Likelihood.EXACT, Likelihood.APPROXIMATE)

    @property
    def uses_data(self) -> bool:
        return self.likelihood != Likelihood.NONE and self.power > 1e-100  # MCMCtree's users write 1e-300 for 0

    @cached_property
    def free_ages(self) -> FreeAges:
        return FreeAges.of(self.tree, self.constraints)

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self._parameters())

    @property
    def lineage_variances(self) -> tuple[Parameter, ...]:
        """Empty unless loci share lineage effects."""
        return self.clock.parameters(len(self.loci))

    @property
    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (*self.time_prior.parameters, *self.lineage_variances)

    def _parameters(self) -> Iterator[Parameter]:
        tree, loci, sigma2_prior = self.tree, range(1, len(self.loci) + 1), self.clock.sigma2_prior
        ancestors, several = range(tree.root + 1, tree.n_nodes + 1), len(loci) > 1
        yield Parameter("ages", Role.AGE, AGE_COLUMN, (ancestors,), time_power=1)
        of_the_clock = ("mu", "{}", self.rate_prior, -1), ("sigma2", "_{}", sigma2_prior, -self.clock.inherited)
        for name, tag, prior, time_power in of_the_clock:
            if prior:
                yield Parameter(name, Role.CLOCK, name + tag * several, (loci,), prior, time_power)
                yield from [Parameter(f"{name}_bar", Role.CLOCK, f"{name}_bar", time_power=time_power)] * prior.iid
        yield from self.lineage_variances
        branches = [*range(1, tree.root + 1), *ancestors[1:]]
        effects = Parameter("lineages", Role.RATE, "r_lineage_n{}", (branches,))
        yield from (effects, Parameter("inherited", Role.RATE, "", (branches,)))[: len(self.lineage_variances)]
        if self.clock.relaxed:
            yield Parameter("rates", Role.RATE, f"r{'_g{0}' * several}_n{{1}}", (loci, branches), time_power=-1)
        sequences = [number for number, locus in enumerate(self.loci, 1) if isinstance(locus.data, Alignment)]
        if self.likelihood == Likelihood.EXACT and self.substitution and sequences:
            for name, own in zip(parameter_names(self.substitution), parameter_priors(self.substitution), strict=True):
                yield Parameter(name, Role.SUBSTITUTION, name + "_{}" * several, (sequences,), own)
        yield from self.time_prior.parameters
        if self.fossil_error:
            yield Parameter("fossil_error", Role.FOSSIL, "pFossilErr")
            yield Parameter("wrong", Role.FOSSIL, "", (ancestors,))
        if self.has_likelihood:
            yield Parameter("lnL", Role.LIKELIHOOD, "lnL")
