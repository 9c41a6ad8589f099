"""The prior on ages, kept up to date as they move."""

import math

from softclock.jit import inline_kernel
from softclock.model.calibrations import calibration_log_density
from softclock.model.time_priors import log_kernel, log_normaliser
from softclock.model.time_priors.ratios import log_ratio_density
from softclock.sampling.posterior.knots import calibration_row, update_knots
from softclock.sampling.posterior.state import State, duration, touch_node


@inline_kernel
def rescore_ages(state: State) -> None:
    """After a change in the prior's parameters, or in which fossils are wrong."""
    state.scalars[0].rescoring = True
    for index in state.preorder:
        touch_node(state, index)


@inline_kernel
def update_ages(state: State) -> float:
    """The change in the prior, from the touched nodes. Children of moved nodes must be touched too."""
    scalars, nodes, change = state.scalars[0], state.nodes, 0.0
    for position in range(scalars.n_nodes):
        index = state.touched_nodes[position]
        if index != scalars.root:
            if not duration(nodes, index) > 0:
                return -math.inf
            nodes[index].log_duration = math.log(duration(nodes, index))
    for position in range(scalars.n_nodes):
        node = nodes[state.touched_nodes[position]]
        if node.leader and (scalars.rescoring or scalars.of_ratios or node.age != node.old_age):
            change += _update_node(state, state.touched_nodes[position])
    if not change > -math.inf:
        return -math.inf
    root = nodes[scalars.root]
    if scalars.conditional:  # each slot has its own normaliser
        scalars.knots_moved = True
        update_knots(state)
    elif scalars.rescoring or root.age != root.old_age:
        constants, parameters = state.time_constants, state.hyperparameters
        scalars.normaliser = log_normaliser(scalars.time_prior, constants, parameters, root.age, root.log_kernel)
    return change + (scalars.normaliser - scalars.old_normaliser) + (scalars.slots_term - scalars.old_slots_term)


@inline_kernel
def _update_node(state: State, index: int) -> float:
    scalars, node = state.scalars[0], state.nodes[index]
    row = calibration_row(node)
    node.log_kernel = log_kernel(scalars.time_prior, state.time_constants, state.hyperparameters, node.age)
    node.term = 0.0 if node.parent < 0 or (scalars.conditional and row >= 0) else node.log_kernel
    if scalars.of_ratios and node.parent >= 0:
        height, stem = node.age - node.floor, duration(state.nodes, index)
        node.term += log_ratio_density(state.time_constants, state.hyperparameters, index, height, stem)
    if row >= 0:
        node.term += calibration_log_density(state.calibrations[row], node.age)
    return node.term - node.old_term
