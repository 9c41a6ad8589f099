"""What the compiled sampler knows about one chain.

A move changes fields in place and lists the records that it touched. Between moves each `old_` field equals its
twin; accepting copies one way and rejecting the other.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints
from softclock.jit import bare_kernel, inline_kernel

Record = Any  # one element of a structured array
Records = NDArray[Any]


def record(*, reals: str = "", changing: str = "", integers: str = "", flags: str = "") -> np.dtype:
    twins = [prefix + name for name in changing.split() for prefix in ("", "old_")]
    fields = [(name, "f8") for name in (*twins, *reals.split())]
    fields += [(name, "i8") for name in integers.split()] + [(name, "?") for name in flags.split()]
    return np.dtype(fields, align=True)


NODE = record(
    changing="age log_duration log_kernel term",
    # floor: the oldest tip below. neighbour: where the kernel starts, with dated tips.
    # span: the prior variance of the branch's log rate per unit of sigma2, as tuned.
    reals="floor neighbour span",
    # calibration: a row of State.calibrations, or -1. slot: a knot's place; else a guess at the knot below.
    integers="parent left right calibration slot",
    flags="is_knot touched",
)
# The conditional prior's cuts of the time axis, in order: the present, each calibrated age, and the root.
KNOT = record(reals="age log_kernel width log_mass", integers="node count n_below")
# A branch of the species tree at one locus. The root's piece holds log mu.
PIECE = record(
    changing="log_rate term",
    # What the data say of its log length, as tuned. Under the correlated clock its descendants' data count too.
    reals="precision estimate clade_precision",
    integers="node branch sibling",  # sibling: the next piece of the same branch, in a ring
    flags="touched",
)
# A coordinate of the likelihood: an unrooted branch of a locus tree, or a substitution parameter.
BRANCH = record(
    changing="log_length length z",
    reals="centre constant log_weight give shape rate",  # shape, rate: a parameter's prior
    integers="locus piece transform",
    flags="touched unsettled",
)
LOCUS = record(
    changing="log_sigma2 sigma2 quadratic",
    reals="exact",  # this and `quadratic` are log likelihoods
    integers="first_branch first_parameter end_branch curvature",
)
# The prior over loci on mu (row MU) or sigma2 (row SIGMA2).
OVER_LOCI = record(changing="total total_log log_bar term", reals="shape rate concentration", flags="iid relative")
MU, SIGMA2 = 0, 1
WHOLE = record(
    changing="normaliser",  # of the birth-death prior
    # Where the birth rate is sampled, growth and crowding are multiples of it, and it has a gamma prior.
    reals="growth crowding power least_give log_prior fossil_error "
    "log_birth growth_per_birth crowding_per_birth birth_prior_shape birth_prior_rate",
    integers="root clock construction n_knots n_nodes n_pieces n_branches",  # the last three count touched records
    flags="knots_moved samples_birth",
)
CONDITIONAL, MULTIPLICATIVE, NO_KERNEL = range(3)


class State(NamedTuple):
    whole: Records  # of one element
    nodes: Records
    knots: Records
    pieces: Records  # locus after locus
    branches: Records
    loci: Records
    over_loci: Records
    counted_ages: Floats  # for each node, the age under which it is counted between knots; infinite for a knot
    pull: Floats  # for each branch: slope + curvature . z
    shift: Floats  # for each branch: the proposed change in z
    touched_nodes: Ints
    touched_pieces: Ints
    touched_branches: Ints
    # The rest is read only, and shared by chains.
    calibrations: Floats
    anchors: Records
    log_factorial: Floats
    slope: Floats
    curvature: NDArray[np.float32]  # each locus's matrix, from `LOCUS.curvature`

    def copy(self) -> "State":
        shared = self._fields.index("calibrations")
        return State(*(array.copy() for array in self[:shared]), *self[shared:])  # type: ignore[arg-type]


@inline_kernel
def _copy(source: Any, target: Any, start: int, stop: int) -> None:
    for index in range(start, stop):
        target[index] = source[index]


@bare_kernel
def copy_state(source: State, target: State, first_locus: int, end_locus: int) -> None:
    n_nodes = source.nodes.size
    first_branch, end_branch = source.loci[first_locus].first_branch, source.loci[end_locus - 1].end_branch
    _copy(source.whole, target.whole, 0, 1)
    _copy(source.over_loci, target.over_loci, 0, source.over_loci.size)
    _copy(source.nodes, target.nodes, 0, n_nodes)
    _copy(source.counted_ages, target.counted_ages, 0, n_nodes)
    _copy(source.knots, target.knots, 0, source.knots.size)
    _copy(source.loci, target.loci, first_locus, end_locus)
    _copy(source.pieces, target.pieces, first_locus * n_nodes, end_locus * n_nodes)
    _copy(source.branches, target.branches, first_branch, end_branch)
    _copy(source.pull, target.pull, first_branch, end_branch)


@inline_kernel
def touch(records: Records, index: int, touched: Ints, count: int) -> int:
    """List a record once; returns the list's new length."""
    if records[index].touched:
        return count
    records[index].touched = True
    touched[count] = index
    return count + 1


@inline_kernel
def touch_node(state: State, node: int) -> Record:
    state.whole[0].n_nodes = touch(state.nodes, node, state.touched_nodes, state.whole[0].n_nodes)
    return state.nodes[node]


@inline_kernel
def touch_piece(state: State, piece: int) -> Record:
    state.whole[0].n_pieces = touch(state.pieces, piece, state.touched_pieces, state.whole[0].n_pieces)
    return state.pieces[piece]


@inline_kernel
def touch_branch(state: State, branch: int) -> Record:
    state.whole[0].n_branches = touch(state.branches, branch, state.touched_branches, state.whole[0].n_branches)
    return state.branches[branch]


@inline_kernel
def duration(nodes: Records, node: int) -> float:
    parent = nodes[node].parent
    return nodes[parent].age - nodes[node].age if parent >= 0 else 0.0
