"""After a change in the birth-death rates, each age keeps its quantile of the kernel.

Many ages fix the rates closely, so where the data leave the ages free, neither could move far without the other.
"""

import math

from softclock.jit import inline_kernel
from softclock.model.time_priors.birth_death import same_quantile
from softclock.model.time_priors.estimated import kernel_shape
from softclock.sampling.posterior.knots import find_slot
from softclock.sampling.posterior.state import State


@inline_kernel
def keep_quantiles(state: State) -> float:
    """Between the knots under the conditional prior, and else between its oldest tip and the root.

    Every node must be touched. Returns the log Jacobian.
    """
    scalars, (first, second), log_jacobian = state.scalars[0], state.hyperparameters[:2], 0.0
    before = kernel_shape(state.time_constants, first.old_value, second.old_value)
    after = kernel_shape(state.time_constants, first.value, second.value)
    for node in state.nodes[scalars.root + 1 :]:
        if not node.is_knot:
            low, high = node.floor, state.nodes[scalars.root].age
            if scalars.conditional:
                slot = find_slot(state.knots, scalars.n_knots, node.slot, node.age)
                low, high = state.knots[slot].age, state.knots[slot + 1].age
            node.age, slope = same_quantile(before, after, low, high, node.age)
            log_jacobian += node.leader * math.log(slope)
    return log_jacobian
