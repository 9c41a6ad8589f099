"""A point of the posterior as one flat vector: what chains record, checkpoints store and emcee moves."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.model.locus_prior import gamma_log_density
from softclock.sampling.moves.ages import summed_log_length
from softclock.sampling.posterior.ages import score_ages
from softclock.sampling.posterior.quadratic import close_branches, update_quadratic
from softclock.sampling.posterior.rates import (
    STRICT,
    clock_sigma2,
    close_locus,
    close_over_loci,
    close_rates,
    sum_over_loci,
    update_over_loci,
    update_rates,
)
from softclock.sampling.posterior.state import MU, SIGMA2, State, touch_branch, touch_piece

LOG_LIKELIHOOD, FOSSIL_ERROR, LOG_MU_BAR, LOG_SIGMA2_BAR, HEAD = range(5)


@dataclass(frozen=True)
class Fields:
    """Where things lie in a position, after its first `HEAD` numbers."""

    ages: slice  # of the internal nodes
    calibrations: slice  # the row that each internal node obeys now, or -1
    log_mu: slice
    log_sigma2: slice
    log_parameters: slice  # locus after locus
    log_birth: slice  # empty unless it is sampled
    log_rates: slice  # locus after locus, for every node; the root's is not read

    @classmethod
    def of(cls, n_tips: int, n_loci: int, n_parameters: int, samples_birth: bool) -> "Fields":
        sizes = HEAD, n_tips - 1, n_tips - 1, n_loci, n_loci, n_parameters, samples_birth, n_loci * (2 * n_tips - 1)
        return cls(*(slice(*ends) for ends in pairwise(accumulate(sizes))))

    @property
    def size(self) -> int:
        return self.log_rates.stop


@bare_kernel
def write_position(state: State, exact: bool, out: Floats) -> None:
    """The rates are left out if `out` has no room for them."""
    whole, n_loci = state.whole[0], state.loci.size
    n_ages = state.nodes.size - whole.root
    out[LOG_LIKELIHOOD], out[FOSSIL_ERROR] = 0.0, whole.fossil_error
    out[LOG_MU_BAR], out[LOG_SIGMA2_BAR] = state.over_loci[MU].log_bar, state.over_loci[SIGMA2].log_bar
    for index in range(n_ages):
        out[HEAD + index] = state.nodes[whole.root + index].age
        out[HEAD + n_ages + index] = state.nodes[whole.root + index].calibration
    loci_start = HEAD + 2 * n_ages
    cursor = loci_start + 2 * n_loci
    for index in range(n_loci):
        locus = state.loci[index]
        out[LOG_LIKELIHOOD] += locus.exact if exact else locus.quadratic
        out[loci_start + index] = state.pieces[index * state.nodes.size + whole.root].log_rate
        out[loci_start + n_loci + index] = locus.log_sigma2
        for parameter in range(locus.first_parameter, locus.end_branch):
            out[cursor] = state.branches[parameter].log_length
            cursor += 1
    if whole.samples_birth:
        out[cursor] = whole.log_birth
        cursor += 1
    for index in range(out.size - cursor):
        out[cursor + index] = state.pieces[index].log_rate


@inline_kernel
def _read_position(state: State, position: Floats) -> None:
    whole, n_loci, n_nodes = state.whole[0], state.loci.size, state.nodes.size
    n_ages, strict = n_nodes - whole.root, whole.clock == STRICT
    whole.fossil_error = position[FOSSIL_ERROR]
    state.over_loci[MU].log_bar, state.over_loci[SIGMA2].log_bar = position[LOG_MU_BAR], position[LOG_SIGMA2_BAR]
    for index in range(n_ages):
        state.nodes[whole.root + index].age = position[HEAD + index]
        state.nodes[whole.root + index].calibration = int(position[HEAD + n_ages + index])
    loci_start, rates_start = HEAD + 2 * n_ages, position.size - state.pieces.size
    if whole.samples_birth:
        whole.log_birth = position[rates_start - 1]
    cursor = loci_start + 2 * n_loci
    for index in range(n_loci):
        locus = state.loci[index]
        locus.log_sigma2 = position[loci_start + n_loci + index]
        locus.sigma2 = 0.0 if strict else clock_sigma2(state, locus.log_sigma2)
        for parameter in range(locus.first_parameter, locus.end_branch):
            state.branches[parameter].log_length = position[cursor]
            cursor += 1
        for piece in range(index * n_nodes, (index + 1) * n_nodes):
            is_mu = strict or state.pieces[piece].node == whole.root
            state.pieces[piece].log_rate = position[loci_start + index if is_mu else rates_start + piece]


@bare_kernel
def go_to(state: State, position: Floats) -> float:
    """Evaluate everything afresh. Returns the log prior, given which calibrations are right."""
    whole, n_nodes = state.whole[0], state.nodes.size
    _read_position(state, position)
    total = score_ages(state)
    if not total > -math.inf:
        return -math.inf
    for index in range(state.loci.size):
        locus = state.loci[index]
        for piece in range(index * n_nodes, (index + 1) * n_nodes):
            touch_piece(state, piece).old_term = 0.0
        total += update_rates(state, index, 0)
        close_rates(state, True)
        for parameter in state.branches[locus.first_parameter : locus.end_branch]:
            total += gamma_log_density(parameter.shape, parameter.rate, parameter.log_length)
        _go_from_centre(state, index)
        update_quadratic(state, index, 0)
        close_branches(state, True)
        close_locus(locus, True)
    sum_over_loci(state)
    for row in range(1 if whole.clock == STRICT else 2):
        update_over_loci(state, row)
        close_over_loci(state.over_loci[row], True)
        total += state.over_loci[row].term
    whole.log_prior = total
    return total


@inline_kernel
def _go_from_centre(state: State, index: int) -> None:
    """Set a locus's branches up as one move away from z = 0."""
    locus = state.loci[index]
    locus.quadratic = 0.0
    for row in range(locus.first_branch, locus.end_branch):
        branch = touch_branch(state, row)
        if row < locus.first_parameter:
            branch.log_length = summed_log_length(state, branch)
        branch.old_z, branch.old_log_length, state.pull[row] = 0.0, branch.log_length - 1, state.slope[row]
        locus.quadratic += branch.log_weight * branch.old_log_length
