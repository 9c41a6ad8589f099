"""What the compiled sampler knows about one chain.

A move changes fields in place and lists the records that it touched. Each changing field has an `old_` twin, which
equals it between moves. `keep_or_undo` ends a move, and knows the twins from the record's type.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from softclock.arrays import Floats, Ints, Record, Records
from softclock.jit import bare_kernel, inline_kernel
from softclock.sampling.posterior.vectors import copy_range


def record(*, changing: str = "", reals: str = "", integers: str = "", indices: str = "", flags: str = "") -> np.dtype:
    """`indices` are unsigned, which spares the hottest loops a test for a negative one."""
    twins = [prefix + name for prefix in ("", "old_") for name in changing.split()]
    fields = [(name, "f8") for name in (*twins, *reals.split())]
    fields += [(name, "i8") for name in integers.split()] + [(name, "u4") for name in indices.split()]
    fields += [(name, "?") for name in flags.split()]
    return np.dtype(fields, align=True)


NODE = record(
    # wrong: 1 if its fossil is. term: its part of the prior on ages. clock_term: of the clock's, at every locus.
    changing="age wrong log_duration log_kernel term clock_term",
    # floor: the oldest tip below. span: the prior variance of the branch's log rate per unit of sigma2, as tuned.
    reals="floor span",
    # calibration, and fallback for when that is wrong: rows of State.calibrations, or -1.
    # slot: a knot's place; else a guess at the knot below.
    integers="parent left right calibration fallback slot",
    # leader: nodes that share an age have one. holds_calibration: it or a descendant is calibrated.
    flags="leader holds_calibration is_knot touched",
)
# The conditional prior's cuts of the time axis, in order: the present, each calibrated age, and the root.
KNOT = record(reals="age log_kernel width log_mass", integers="node count n_below")
# A branch of the species tree at one locus. The root's piece holds log mu.
PIECE = record(
    changing="log_rate term",
    # What the data say of its branch's log length, as tuned. For inherited rates its descendants' data count too.
    reals="precision estimate clade_precision",
    integers="node branch sibling",  # branch: a coordinate, or -1. sibling: the next piece of that branch, in a ring
    flags="touched",
)
# What the likelihood depends on: the length of an unrooted branch of a locus's tree, or a substitution parameter.
COORDINATE = record(
    changing="log_value value z",
    reals="centre constant log_weight shrinkage shape rate",  # shape, rate: a parameter's prior
    integers="locus piece transform first_entry end_entry",  # the last two: its row of `near_entries`
    flags="touched unsettled",
)
LOCUS = record(
    changing="log_sigma2 sigma2 clock_constant quadratic",
    reals="exact",  # this and `quadratic` are log likelihoods
    # The first three are coordinates. A sparse curvature has a place in `gradient` for each of its factors.
    integers="first_branch first_parameter end curvature first_factor end_factor n_rising",
    flags="sparse",
)
# The prior over loci on mu (row MU) and, under a relaxed clock, on sigma2 (row SIGMA2).
OVER_LOCI = record(changing="total total_log log_bar term", reals="shape rate concentration", flags="iid relative")
MU, SIGMA2 = 0, 1
# Its prior's `first` and `second` numbers are a gamma's shape and rate, or a beta's. A share's value is its odds.
HYPERPARAMETER = record(changing="log_value value term", reals="first second time_power", flags="is_share relative")
# What all loci share of a branch's log rate under the mixed clock: its `effect`, and the `inherited` part of that.
LINEAGE = record(
    changing="inherited effect term",
    # As tuned: `span` as for a node; the data's precision, the effective number of loci behind that, and the precision
    # of the inherited part from the whole clade. The rest is room for moves/whitening.py.
    reals="span precision n_loci clade_precision inherited_noise independent_noise "
    "seen_precision seen_potential below_precision below_potential",
)
SCALARS = record(
    changing="log_prior normaliser slots_term fossil_error",  # the second and third are parts of the prior on ages
    reals="power log_likelihood prior_change quadratic_change",
    # rescoring: every age's term is out of date. of_ratios: the prior on ages is `AgeRatios`.
    # clock, time_prior: indices in their tables. n_nodes...: how many are touched; n_moved, by the move itself.
    integers="root clock time_prior n_time_parameters n_knots "
    "n_nodes n_moved n_pieces n_coordinates scored_pieces scored_coordinates",
    flags="relaxed inherited conditional of_ratios knots_moved rescoring",
)


class State(NamedTuple):
    memory: Floats  # holds each array from here to `touched_coordinates`
    scalars: Records  # of one element
    nodes: Records
    knots: Records
    pieces: Records  # locus after locus
    coordinates: Records
    loci: Records
    over_loci: Records
    hyperparameters: Records  # those of the prior on ages first
    lineages: Records  # for each node, or none; touched with it
    counted_ages: Floats  # for each node, the age under which it is counted between knots; infinite for a knot
    # Of the quadratic: by each coordinate's z, but for any low-rank part; then by z's product with each factor of that.
    gradient: Floats
    shift: Floats  # the proposed change in each z
    touched_nodes: Ints
    touched_pieces: Ints
    touched_coordinates: Ints
    # The rest is read only, and shared by chains.
    addresses: Ints  # in `memory`, of each number of a position
    preorder: Ints
    calibrations: Floats
    histograms: Records
    time_constants: Floats
    log_factorial: Floats
    slope: Floats
    curvature: NDArray[np.float32]  # each locus's matrix or, if it is sparse, factors, from `LOCUS.curvature`
    near_entries: Records  # of the sparse ones; a column is a coordinate

    def on(self, memory: Floats) -> "State":
        own = self._fields[1 : self._fields.index("addresses")]
        ends = np.cumsum([getattr(self, name).nbytes // memory.itemsize for name in own])
        views = zip(own, np.split(memory, ends), strict=False)
        return self._replace(memory=memory, **{name: part.view(getattr(self, name).dtype) for name, part in views})

    def copy(self) -> "State":
        return self.on(self.memory.copy())


@cast(Callable[..., Callable[[Record, bool], None]], intrinsic)
def keep_or_undo(_: Any, changed: Any, keep: Any) -> Any:
    """Copy a record's changing fields to their twins, or back."""
    n_changing = sum(name.startswith("old_") for name in changed.fields)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def field(index: int, of: Any) -> Any:
            return builder.gep(of, [context.get_constant(types.intp, index)])

        new = builder.bitcast(arguments[0], context.get_value_type(types.float64).as_pointer())
        old = field(n_changing, new)
        source, target = builder.select(arguments[1], new, old), builder.select(arguments[1], old, new)
        for index in range(n_changing):
            builder.store(builder.load(field(index, source)), field(index, target))

    return types.void(changed, types.boolean), emit


@bare_kernel
def copy_state(source: State, target: State, first_locus: int, end_locus: int) -> None:
    """A backup, from before many moves that are to be judged as one."""
    n_nodes = source.nodes.size
    first, end = source.loci[first_locus].first_branch, source.loci[end_locus - 1].end
    copy_range(source.scalars, target.scalars, 0, 1)
    copy_range(source.over_loci, target.over_loci, 0, source.over_loci.size)
    copy_range(source.hyperparameters, target.hyperparameters, 0, source.hyperparameters.size)
    copy_range(source.lineages, target.lineages, 0, source.lineages.size)
    copy_range(source.nodes, target.nodes, 0, n_nodes)
    copy_range(source.counted_ages, target.counted_ages, 0, n_nodes)
    copy_range(source.knots, target.knots, 0, source.knots.size)
    copy_range(source.loci, target.loci, first_locus, end_locus)
    copy_range(source.pieces, target.pieces, first_locus * n_nodes, end_locus * n_nodes)
    copy_range(source.coordinates, target.coordinates, first, end)
    copy_range(source.gradient, target.gradient, first, end)
    copy_range(
        source.gradient, target.gradient, source.loci[first_locus].first_factor, source.loci[end_locus - 1].end_factor
    )


@inline_kernel
def _touch(records: Records, index: int, touched: Ints, count: int) -> int:
    """List a record once; returns the list's new length."""
    if records[index].touched:
        return count
    records[index].touched = True
    touched[count] = index
    return count + 1


@inline_kernel
def touch_node(state: State, node: int) -> Record:
    scalars = state.scalars[0]
    scalars.n_nodes = _touch(state.nodes, node, state.touched_nodes, scalars.n_nodes)
    return state.nodes[node]


@inline_kernel
def touch_parents(state: State) -> None:
    """Of the nodes that are touched so far."""
    for position in range(state.scalars[0].n_nodes):
        parent = state.nodes[state.touched_nodes[position]].parent
        if parent >= 0:
            touch_node(state, parent)


@inline_kernel
def touch_piece(state: State, piece: int) -> Record:
    scalars = state.scalars[0]
    scalars.n_pieces = _touch(state.pieces, piece, state.touched_pieces, scalars.n_pieces)
    return state.pieces[piece]


@inline_kernel
def touch_coordinate(state: State, row: int) -> Record:
    scalars = state.scalars[0]
    scalars.n_coordinates = _touch(state.coordinates, row, state.touched_coordinates, scalars.n_coordinates)
    return state.coordinates[row]


@inline_kernel
def duration(nodes: Records, node: int) -> float:
    parent = nodes[node].parent
    return nodes[parent].age - nodes[node].age if parent >= 0 else 0.0
