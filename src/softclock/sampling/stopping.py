"""When have the chains done enough? The rule behind --ess."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.sampling.diagnostics import Diagnostics, diagnose
from softclock.sampling.progress import Progress

GOOD_RHAT = 1.01
FEWEST_DRAWS, MOST_DRAWS = 3, 8  # kept, for each effective draw wanted
FEWEST_IN_A_CHAIN = 100
MOST_IN_A_CHAIN = 1000  # at the least: thinned further, one of many columns would always fail R-hat by chance
MOST_ITERATIONS = 5000  # for each effective draw wanted, and at least a thousand of those
N_BATCHES, N_WATCHED = 8, 6


class Review(NamedTuple):
    progress: Progress
    worst_ess: float
    diagnostics: Diagnostics | None = None  # of every judged column, once they all pass


def batch_shares(values: Floats, n_batches: int = N_BATCHES) -> Floats:
    """The share of each column's variance that lies between batches: a quick sign of which columns are slow."""
    n_chains, n_draws, n_columns = values.shape
    batches = values[:, n_draws % n_batches :].reshape(n_chains * n_batches, -1, n_columns)
    return batches.mean(axis=1).var(axis=0) / (values.var(axis=(0, 1)) + 1e-300)


def slowest(values: Floats, judged: Ints, watched: tuple[int, ...] = ()) -> list[int]:
    """The columns that are likeliest to fail: by their effective size, and by R-hat, which compares half chains."""
    orders = (np.argsort(batch_shares(values, min(n, values.shape[1]))[judged]) for n in (4 * N_BATCHES, 2))
    return sorted({*watched, *(column for order in orders for column in judged[order[-N_WATCHED:]].tolist())})


def fewest_draws(ess: int, n_chains: int) -> int:
    return max(-(-FEWEST_DRAWS * ess // n_chains), FEWEST_IN_A_CHAIN)


def most_draws(ess: int, n_chains: int) -> int:
    """In each chain, like `fewest_draws`."""
    return max(fewest_draws(ess, n_chains) * MOST_DRAWS // FEWEST_DRAWS, MOST_IN_A_CHAIN)


def iteration_limit(ess: int, n_chains: int) -> int:
    return MOST_ITERATIONS * max(ess, 1000) // n_chains


def review(progress: Progress, judged: Ints, ess: int) -> Review:
    """Thin, drop a start that has not converged, and either stop or set the next review.

    ArviZ costs more than the sampler does, so it sees every column only after the slowest few have passed.
    """
    fewest = fewest_draws(ess, len(progress.chains))
    progress = replace(progress, draws=(progress.values,))
    while progress.n_draws > most_draws(ess, len(progress.chains)):
        progress = _thinned(progress)
    values = progress.values
    columns = slowest(values, judged, progress.watched)
    found = diagnose(values[:, :, columns])
    if progress.n_draws >= fewest and not _failing(found, ess).any():
        found = diagnose(values[:, :, judged])
        failing = _failing(found, ess)
        if not failing.any():
            return Review(progress, worst(found), found)
        progress = replace(progress, watched=(*progress.watched, *judged[failing][:N_WATCHED].tolist()))
    elif (found.rhat > 1.05).any() and progress.n_draws >= 2 * FEWEST_IN_A_CHAIN:
        half = progress.n_draws // 2
        later = diagnose(values[:, half:, columns])
        if worst(later) > 2 * worst(found):
            found, progress = later, replace(progress, draws=(values[:, half:],))

    growth = np.clip(1.08 * ess / max(worst(found), 1) - 1, 0.08, 1.5)
    more = max(int(growth * progress.n_draws), fewest - progress.n_draws, 1)
    return Review(replace(progress, end=progress.iterations + more * progress.thinning), worst(found))


def worst(diagnostics: Diagnostics) -> float:
    return float(np.nan_to_num(diagnostics.ess).min())


def _failing(diagnostics: Diagnostics, ess: int) -> np.ndarray:
    return ~((diagnostics.ess >= ess) & (diagnostics.rhat <= GOOD_RHAT))


def _thinned(progress: Progress) -> Progress:
    """Keep the draws that twice the thinning would have kept."""
    first_number = progress.iterations // progress.thinning - progress.n_draws + 1
    return replace(progress, thinning=2 * progress.thinning, draws=(progress.values[:, first_number % 2 :: 2].copy(),))
