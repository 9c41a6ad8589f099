"""How the mixed clock's lineage effects follow the ages and mu, and a push on one of them.

As for a locus's rates, each effect takes the share of a change in log length that a Gaussian model would give it. The
loci's residuals take theirs of the rest. It is a shear, with Jacobian 1.
"""

import math
from typing import NamedTuple

from softclock.arrays import Ints, Record
from softclock.jit import inline_kernel
from softclock.sampling.moves.rates import LEAST_SHRINKAGE
from softclock.sampling.posterior.lineages import lineage_variances
from softclock.sampling.posterior.state import MU, SIGMA2, State, touch_node

BRIDGED = 0.5  # the variance of an inherited effect whose descendants stay, as a share of that when they follow


class Variances(NamedTuple):
    """The same for a move and for its reverse."""

    inherited: float
    independent: float
    residual: float  # the mean over loci


@inline_kernel
def follow_lineages(state: State, nodes: Ints, together: bool, step: float) -> None:
    """Parents first. `step` pushes the first one's effect; moving `together`, each is held by its clade's data."""
    scalars, lineages, variances = state.scalars[0], state.lineages, _variances(state)
    mu_change = (state.over_loci[MU].total_log - state.over_loci[MU].old_total_log) / state.loci.size
    at_root = False
    for index in nodes:
        at_root |= touch_node(state, index).parent == scalars.root
    if step:
        _push(lineages[nodes[0]], variances, state.nodes[nodes[0]].parent == scalars.root, step)
    if at_root:
        _hold_root_branch(state, variances, together and nodes[0] == scalars.root, mu_change)
    for position in range(1 if step else 0, nodes.size):
        node, own = state.nodes[nodes[position]], lineages[nodes[position]]
        if node.parent > scalars.root:
            change = lineages[node.parent].inherited - lineages[node.parent].old_inherited
            stretch = node.log_duration - node.old_log_duration + mu_change + change
            inherited, whole = _shares(own, variances, together and position > 0)
            own.inherited += change - inherited * stretch
            own.effect += change - whole * stretch
    scalars.n_moved = scalars.n_nodes


@inline_kernel
def _variances(state: State) -> Variances:
    inherited, independent = lineage_variances(state)
    before = state.hyperparameters[state.scalars[0].n_time_parameters].old_value
    return Variances(math.sqrt(before * inherited), independent, state.over_loci[SIGMA2].old_total / state.loci.size)


@inline_kernel
def _precision(own: Record, variances: Variances) -> float:
    """Of its effect, from the data, through the loci's residuals."""
    return own.precision / (1 + own.precision * variances.residual / own.n_loci)


@inline_kernel
def _push(own: Record, variances: Variances, at_root: bool, step: float) -> None:
    inherited = BRIDGED * variances.inherited * own.span
    prior = inherited + variances.independent
    step /= math.sqrt(1 / prior + (0.0 if at_root else _precision(own, variances)))
    own.inherited += step * (inherited / prior)
    own.effect += step


@inline_kernel
def _shares(own: Record, variances: Variances, together: bool) -> tuple[float, float]:
    """Of a change in log length, that the inherited effect takes back, and that both effects do."""
    precision = _precision(own, variances)
    past_independent = 1 / (1 + variances.independent * precision)
    held = own.clade_precision if together else BRIDGED * precision * past_independent
    past_inherited = 1 / (1 + variances.inherited * own.span * held)
    left = past_inherited * past_independent
    return 1 - past_inherited, 1.0 if variances.independent and left < LEAST_SHRINKAGE else 1 - left


@inline_kernel
def _hold_root_branch(state: State, variances: Variances, together: bool, mu_change: float) -> None:
    """The data see only the sum of the root's two branches, so both effects shift alike."""
    root, before, after = state.nodes[state.scalars[0].root], 0.0, 0.0
    for index in (root.left, root.right):
        node, own = touch_node(state, index), state.lineages[index]
        before += math.exp(node.old_log_duration + own.old_effect)
        after += math.exp(node.log_duration + own.effect)
    stretch = math.log(after / before) + mu_change
    inherited, whole = _shares(state.lineages[root.left], variances, together)
    for index in (root.left, root.right):
        state.lineages[index].inherited -= inherited * stretch
        state.lineages[index].effect -= whole * stretch
