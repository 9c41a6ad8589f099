"""The mixed clock's density of the lineage effects, kept up to date as they and the ages move."""

from softclock.jit import inline_kernel
from softclock.model.clocks import (
    CLOCKS,
    CorrelatedRates,
    IndependentRates,
    branch_log_density,
    log_constant,
    sisters_log_constant,
    sisters_log_density,
)
from softclock.sampling.posterior.state import State, duration, touch_parents

CORRELATED, INDEPENDENT = CLOCKS.index(CorrelatedRates), CLOCKS.index(IndependentRates)


@inline_kernel
def lineage_variances(state: State) -> tuple[float, float]:
    """Of the inherited effect, per unit of time, and of the independent one, which a single locus lacks."""
    own = state.hyperparameters[state.scalars[0].n_time_parameters :]
    return own[0].value, own[1].value if own.size > 1 else 0.0


@inline_kernel
def lineage_effects(state: State, node: int) -> tuple[float, float]:
    """On the log rates of this node's branch, before the move and now."""
    return (state.lineages[node].old_effect, state.lineages[node].effect) if state.lineages.size else (0.0, 0.0)


@inline_kernel
def update_lineages(state: State) -> float:
    """The change in it, from the touched nodes. Two sisters' term is kept on their stem."""
    scalars, nodes, lineages, change = state.scalars[0], state.nodes, state.lineages, 0.0
    if not scalars.n_nodes:
        return 0.0
    inherited, independent = lineage_variances(state)
    constants = log_constant(CORRELATED, inherited), log_constant(INDEPENDENT, independent) if independent else 0.0
    touch_parents(state)
    for index in state.touched_nodes[: scalars.n_nodes]:
        own, node, stem = lineages[index], nodes[index], duration(nodes, index)
        own.term = 0.0
        if independent and index != scalars.root:
            own.term += branch_log_density(INDEPENDENT, own.effect - own.inherited, stem, independent, constants[1])
        if index >= scalars.root:
            left, right = duration(nodes, node.left), duration(nodes, node.right)
            steps = lineages[node.left].inherited - own.inherited, lineages[node.right].inherited - own.inherited
            own.term += sisters_log_density(CORRELATED, steps[0], steps[1], stem, left, right, inherited, constants[0])
            own.term += sisters_log_constant(CORRELATED, stem, left, right)
        change += own.term - own.old_term
    return change
