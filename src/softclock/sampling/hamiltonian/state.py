"""What a trajectory works on. A field `d_x` is the log density's derivative by `x`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints, Record, Records
from softclock.jit import merged_kernel
from softclock.sampling.posterior.state import record

# Under a log-normal clock, log rates less log mu are a tree of Gaussian steps. Vertex 0 is its root, and is 0.
VERTEX = record(
    # variance: of the step from its parent. precision, potential: what the data at and below it show of its value.
    # share: the step's part of the precision. deviation: the standard one, given its parent and those data.
    # weight: how far it goes when its compound branch is shifted.
    reals="variance precision potential share deviation value weight "
    "d_value d_log_share d_log_variance d_precision d_potential",
    # The variance is the exponential of coordinate `scale`, times half the duration above `node` unless that is the
    # root. address: in `State.memory`, or -1 for a latent value. mu: the coordinate that is added there, or -1.
    indices="parent node scale",
    integers="address mu",
)
# A piece that its locus's likelihood sees.
PIECE = record(reals="precision length old_share", indices="vertex node")
# A row of `State.coordinates`, with its pieces. Its `estimate` is of the log length; sums.py has `contraction`.
BRANCH = record(
    reals="estimate contraction time length slope shift mean_weight old_mean_weight", indices="start stop mu"
)
# A `value` that lies between two earlier ones, or their fallbacks -1, and also between its `floor` and `ceiling`.
INTERVAL = record(
    # spread: its value's standard deviation, as tuned. share: of the way through its slot.
    reals="floor ceiling spread value width ratio d_value share",
    # cell: of the time prior's grid. first_ramp, end_ramp: the knots on whose ramps it lies.
    integers="low high node slot",
    indices="cell first_ramp end_ramp",
    flags="at_floor at_ceiling is_knot",
)
# From a calibrated age down to the next. The first two numbers are of the birth-death kernel, from its lower end.
SLOT = record(reals="sampled_birth whole low_age low_quantile width", integers="age quantile")  # intervals at its top
# With the slot above it. jump: the rise in the log density as an age passes it upwards.
KNOT = record(reals="age log_kernel log_mass count jump", integers="interval")
# `change` is that of an age's log height plus log mu. It is linear in its parent's and in the `coordinate`'s, and the
# coordinate goes with the parent's by `slope`.
LINK = record(reals="slope by_parent by_own change", indices="parent coordinate")
NODE = record(reals="duration log_duration d_log_duration d_age", integers="interval age_interval")


class Hamiltonian(NamedTuple):
    """Its coordinates are the `numbers`, then one for each interval, and the vertices' noise."""

    vertices: Records  # parents first, and those with no data at or below them last
    pieces: Records
    branches: Records
    intervals: Records
    slots: Records  # from the root down
    knots: Records  # from the present up
    nodes: Records
    links: Records  # parents first
    point: Floats
    gradient: Floats
    velocity: Floats
    work: Floats
    logs: Floats  # of the numbers
    exponentials: Floats
    noise: Floats
    noise_gradient: Floats  # less that of the standard normal density, which the drift follows exactly
    noise_momentum: Floats
    z: NDArray[np.float32]  # the likelihood's coordinates; a force need not be exact, and this halves its cost
    product: Floats  # the curvature times those
    grid: Floats
    backup: Floats
    # The rest is read only.
    numbers: Ints  # addresses of the model's mu, mu_bar, sigma2, sigma2_bar and hyperparameters, in that order
    powers: Floats  # of each number, that is its coordinate; 0 for its log
    n_loci: int
    first_sigma2: int
    n_informed: int  # vertices
    by_quantiles: bool
    duration: float  # of a trajectory, on average
    most_steps: int  # likewise
    speed: float  # of a fast age past a knot, in its log
    scales: Floats  # this, the rest and the links are the metric
    directions: Floats
    stretches: Floats

    def copy(self) -> "Hamiltonian":
        own = self._fields[: self._fields.index("numbers")]
        return self._replace(**{name: getattr(self, name).copy() for name in own})


@merged_kernel
def pieces_of(own: Hamiltonian, branch: Record) -> Records:
    return own.pieces[branch.start : branch.stop]
