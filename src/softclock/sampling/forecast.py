"""What a run will cost, from the shape of its model alone: timing it would first need a minute of compiling.

The constants are fitted to runs; `benchmarks/forecast.py` tests them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from softclock.likelihood.hessian import is_sparse
from softclock.likelihood.surface import GRADIENT_BLOCK
from softclock.machine import usable_memory
from softclock.model.loci import Alignment, Locus
from softclock.model.specification import Likelihood, Model
from softclock.sampling.adaptation.cost import PER_AGE, PER_MOVE, likelihood_seconds, piece_seconds
from softclock.sampling.moves.kinds import MOVE
from softclock.sampling.posterior import state as layout
from softclock.sampling.settings import ChainSettings
from softclock.sampling.status import ADVISED_ESS, spoken
from softclock.sampling.stopping import most_draws

START_UP_SECONDS, START_UP_BYTES = 2.0, 300e6
DENSE_BYTES, SPARSE_BYTES = 56, 15_000  # of a surrogate in the making: for each entry, or for each branch
ENTRIES_PER_NODE = 24
LIKELIHOODS_PER_ITERATION, LIKELIHOODS_PER_SURROGATE = 2, 1500
SHORTEST_BURNIN, BURNIN_PER_AUTOCORRELATION_TIME = 200, 25
ESS_FOR_RHAT = 450  # with fewer effective draws, some R-hat is still too high to stop
# How many times slower or faster a run may be: for the cost of an iteration, and for that and their number together.
COUNTED_MARGIN, ESS_MARGIN = 2, 4


class Forecast(NamedTuple):
    seconds: float  # of CPU, as the chain is set; the middle of a range
    bytes: float
    seconds_for_ess: float  # under --ess 1000, or the ESS that is set


def forecast(model: Model, chain: ChainSettings, threads: int = 1, surrogate: bool = False) -> Forecast:
    """With `surrogate`, of chains that sample it in place of the exact likelihood."""
    fixed = START_UP_SECONDS + surrogate * LIKELIHOODS_PER_SURROGATE * likelihood_seconds(model)
    corrected = model.likelihood == Likelihood.EXACT and not surrogate
    iteration = _iteration_seconds(model) + corrected * LIKELIHOODS_PER_ITERATION * likelihood_seconds(model)
    slowness = _autocorrelation_time(model) * (1.5 if corrected else 1)
    burnin = max(SHORTEST_BURNIN, BURNIN_PER_AUTOCORRELATION_TIME * slowness)
    for_ess = fixed + iteration * (chain.chains * burnin + slowness * max(chain.ess or ADVISED_ESS, ESS_FOR_RHAT))
    counted = fixed + iteration * (chain.chains * max(chain.burnin, SHORTEST_BURNIN) + chain.sampfreq * chain.nsample)
    return Forecast(for_ess if chain.ess else counted, _bytes(model, chain, threads, corrected), for_ess)


def seconds_range(seconds: float, to_ess: bool) -> tuple[float, float]:
    margin = ESS_MARGIN if to_ess else COUNTED_MARGIN
    return seconds / margin, seconds * margin


def describe_forecast(cost: Forecast, chain: ChainSettings) -> Iterator[str]:
    def between(seconds: float, to_ess: bool) -> str:
        low, high = map(spoken, seconds_range(seconds, to_ess))
        return f"{low.removesuffix(' ' + high.split()[1])} to {high}"

    timed = chain.sampler != "emcee"  # whose steps are nothing like our iterations
    time = f"{between(cost.seconds, bool(chain.ess))} of processor time and " * timed
    yield f"Roughly {time}{cost.bytes / 1e9:.1f} GB of memory."
    if cost.bytes > (present := usable_memory()):
        yield f"Only {present / 1e9:.1f} GB can be used here, so the run would be refused."
    if timed and not chain.ess and 2 * cost.seconds_for_ess < cost.seconds:
        yield f"With --ess {ADVISED_ESS}, roughly {between(cost.seconds_for_ess, True)}."


def _iteration_seconds(model: Model) -> float:
    n_loci, following = len(model.loci), 0.5 if model.clock.relaxed else 1
    entries = ENTRIES_PER_NODE * (1.2 if model.clock.inherited else 1 if model.clock.relaxed else 0.5)
    per_node = PER_MOVE * (1 + n_loci) + entries * (PER_AGE + n_loci * piece_seconds(model, following))
    per_node *= 1 + 0.3 * bool(model.time_prior.parameters) + 0.8 * bool(model.lineage_variances)
    return model.tree.n_nodes * per_node


def _autocorrelation_time(model: Model) -> float:
    """Of the slowest column, in iterations. Ages mix slowly where the data leave them to the prior."""
    n_tips, n_loci = model.tree.n_tips, len(model.loci)
    present = sum(locus.tree.tree.n_tips for locus in model.loci) / (n_tips * n_loci)
    time = 8 * max(n_tips / 40, 1) ** 0.5 * (4 if model.likelihood == Likelihood.NONE else 1 + 6 * (1 - present))
    if model.clock.inherited or model.lineage_variances:
        time *= 1.5
    if model.constraints.tip_ages is not None:
        time *= 2
    elif model.time_prior.conditional:
        time *= 1 + len(model.calibrations) / (25 * n_loci)  # the conditional prior jumps at each calibrated age
    return time


def _bytes(model: Model, chain: ChainSettings, threads: int, corrected: bool) -> float:
    n_pieces = model.tree.n_nodes * len(model.loci)
    squares = sum(locus.tree.n_branches**2 for locus in model.loci) * (model.likelihood != Likelihood.NONE)
    per_chain = n_pieces * (layout.PIECE.itemsize + layout.COORDINATE.itemsize + 2 * MOVE.itemsize)
    shared, partials = 16 * squares, [_partials_bytes(model, locus) for locus in model.loci]
    if model.likelihood == Likelihood.EXACT:
        shared = sum(map(_surrogate_bytes, model.loci))
        shared += sum(min(each, 16 * GRADIENT_BLOCK) for each in sorted(partials)[-threads:])
    if corrected:
        per_chain = 2 * per_chain + sum(partials)
    n_columns = model.parameters.size if chain.branch_rates else model.parameters.size_without_rates
    draws = 24 * n_columns * (chain.chains * most_draws(chain.ess, chain.chains) if chain.ess else chain.nsample)
    return START_UP_BYTES + shared + (1 + min(threads, chain.chains)) * per_chain + draws


def _surrogate_bytes(locus: Locus) -> int:
    return locus.tree.n_branches * (SPARSE_BYTES if is_sparse(locus) else DENSE_BYTES * locus.tree.n_branches)


def _partials_bytes(model: Model, locus: Locus) -> int:
    """Twice over, for undoing a move; subtrees share about half of their patterns."""
    classes = model.substitution.n_classes if model.substitution else 1
    data = locus.data
    return 8 * classes * data.alphabet.n_states * data.patterns.size // 2 if isinstance(data, Alignment) else 0
