"""The compiled loop of one chain. The code for an argument that is None is not even compiled."""

from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Records
from softclock.jit import bare_kernel, inline_kernel, kernel, merged_kernel
from softclock.sampling.moves.correction import Correction, correct
from softclock.sampling.moves.fossils import Fossils, flip_fossils, jump_with_fossils, redraw_fossil_error
from softclock.sampling.moves.metropolis import sweep
from softclock.sampling.moves.modes import Modes, jump_between_modes
from softclock.sampling.posterior.rates import sum_over_loci
from softclock.sampling.posterior.state import State, copy_state
from softclock.sampling.posterior.update import write_position

MODE_JUMPS = 4  # in each iteration


class Round(NamedTuple):
    first: int  # the number of its first iteration
    length: int
    thinning: int  # a draw is kept after each iteration that completes a multiple of this
    gain: float  # of the adaptation; 0 once sampling

    @property
    def n_draws(self) -> int:
        return (self.first + self.length) // self.thinning - self.first // self.thinning

    def singly(self) -> list["Round"]:
        return [self._replace(first=number, length=1) for number in range(self.first, self.first + self.length)]


@kernel
def iterate(
    state: State,
    moves: Records,
    entries: Records,
    correction: Correction | None,
    fossils: Fossils | None,
    modes: Modes | None,
    plan: Round,
    rng: np.random.Generator,
    draws: Floats,
    log_length_sums: Floats,
) -> None:
    kept = 0
    for number in range(plan.first, plan.first + plan.length):
        sum_over_loci(state)
        if correction is None:
            sweep(state, moves, entries, range(moves.size), number, state.scalars[0].power, plan.gain, rng)
        else:
            _corrected_iteration(state, moves, entries, correction, number, plan.gain, rng)
        if fossils is not None:
            flip_fossils(state, fossils, rng)
            redraw_fossil_error(state, fossils, rng)
            for _ in range(min(1 + fossils.nodes.size // 4, fossils.jumps.size)):
                jump = moves[fossils.jumps[int(rng.random() * fossils.jumps.size)]]
                _back_up(state, correction)
                if jump_with_fossils(state, fossils, jump, entries, rng):
                    _correct_all(state, correction, rng)
        if modes is not None:
            for _ in range(MODE_JUMPS):
                _back_up(state, correction)
                if jump_between_modes(state, modes, fossils, rng):
                    _correct_all(state, correction, rng)
        if (number + 1) % plan.thinning == 0:
            write_position(state, correction is not None, draws[kept])
            kept += 1
        if plan.gain > 0:
            _add_log_lengths(state, log_length_sums)


@inline_kernel
def _back_up(state: State, correction: Correction | None) -> None:
    if correction is not None:
        copy_state(state, correction.backup, 0, state.loci.size)


@inline_kernel
def _correct_all(state: State, correction: Correction | None, rng: np.random.Generator) -> None:
    if correction is not None:
        correct(state, correction, 0, state.loci.size, 1.0, rng)


@merged_kernel
def _corrected_iteration(
    state: State,
    moves: Records,
    entries: Records,
    correction: Correction,
    number: int,
    gain: float,
    rng: np.random.Generator,
) -> None:
    power, passes = state.scalars[0].power, correction.passes
    for index in range(correction.blocks.size):
        block = correction.blocks[index]
        copy_state(state, correction.backup, block.first_locus, block.end_locus)
        backwards = rng.random() < 0.5
        order = range(block.stop - 1, block.start - 1, -1) if backwards else range(block.start, block.stop)
        for turn in range(passes):
            sweep_number = number * passes + (passes - 1 - turn if backwards else turn)
            sweep(state, moves, entries, order, sweep_number, power, gain, rng)
        block.tried += 1
        block.accepted += correct(state, correction, block.first_locus, block.end_locus, 1.0, rng)

    for _ in range(correction.n_plain):
        index = correction.plain_moves[int(rng.random() * correction.plain_moves.size)]
        move = moves[index]
        copy_state(state, correction.backup, move.first_locus, move.end_locus)
        sweep(state, moves, entries, range(index, index + 1), -1, 0.0, 0.0, rng)
        correct(state, correction, move.first_locus, move.end_locus, 0.0, rng)


@bare_kernel
def _add_log_lengths(state: State, sums: Floats) -> None:
    for index in range(state.pieces.size):
        piece = state.pieces[index]
        sums[index] += piece.log_rate + state.nodes[piece.node].log_duration
