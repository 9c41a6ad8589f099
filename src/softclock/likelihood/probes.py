"""Each site's likelihood with one branch at another length, for all the branches in one pass."""

from softclock.arrays import Floats
from softclock.jit import bare_kernel
from softclock.likelihood.incremental import Workspace, message_start
from softclock.likelihood.layout import ExactData
from softclock.likelihood.simd import apply, load, load_matrix, total
from softclock.likelihood.transitions import fill_transitions


@bare_kernel
def probe_lengths(data: ExactData, work: Workspace, lengths: Floats, out: Floats) -> None:
    """By row: its sites, times the factor by which their likelihood changes if only its branch takes that length.

    Call it after `pass_down`, on data that share no rows.
    """
    states, messages, frequencies = data.states, work.messages, load(data.states, data.frequencies, 0)
    n_states, matrices = len(states), work.matrices[0, 0]  # SYMBOLS has no use for its own
    for index in range(1, len(data.nodes)):
        node = data.nodes[index]
        fill_transitions(states, work.spectra[0], work.rates[0], lengths[node["branch"]], matrices)
        outside = message_start(data, work, index) - node["size"]
        left, right = message_start(data, work, node["left"]), message_start(data, work, node["right"])
        for rate_class in range(data.n_classes):
            matrix = load_matrix(states, matrices, rate_class * n_states * n_states)
            for row in range(node["first_row"], node["first_row"] + node["n_rows"]):
                from_left = load(states, messages, left + data.rows[row, 0] * n_states)
                from_right = load(states, messages, right + data.rows[row, 1] * n_states)
                share = total(frequencies * load(states, messages, outside) * apply(matrix, from_left * from_right))
                out[row] += share * work.scales[row] if node["rescales"] else share
                outside += n_states
            left += data.nodes[node["left"]]["stride"]
            right += data.nodes[node["right"]]["stride"]
