"""The conditional prior with many calibrations: its counts, and the moves and effort that it gets."""

import numpy as np
import pytest
from small_models import assert_mean, draw_ages, model_of

from softclock.formats.newick import format_newick
from softclock.model.tree_shapes import shaped_tree
from softclock.parallel import Executor
from softclock.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from softclock.sampling.adaptation.directions import Regression
from softclock.sampling.adaptation.roles import ROLES, how_often
from softclock.sampling.adaptation.slots import hindered_groups
from softclock.sampling.chains import Chains
from softclock.sampling.iterations import Round, iterate
from softclock.sampling.posterior.update import evaluate_at, write_position
from softclock.sampling.progress import Stage
from softclock.sampling.sample import finished_chains
from softclock.sampling.settings import ChainSettings


def crowded(n_tips=16, seed=1):
    """Four calibrations below the root, all alike, in any order that the tree allows."""
    rng = np.random.default_rng(seed)
    tree = shaped_tree("random", n_tips, rng)[0]
    inner = rng.choice(tree.internal[1:], 4, replace=False).tolist()
    return model_of(format_newick(tree), {n_tips + 1: ("G", 400, 400)} | {node + 1: ("G", 8, 16) for node in inner})


def test_chains_give_the_means_of_exact_draws():
    model, rng = crowded(), np.random.default_rng(2)
    chains = finished_chains(model, ChainSettings(1, ess=2000))
    used = {list(ROLES)[key >> 48] for key in chains.sampler.moves["key"]}
    assert {"ranks", "wide squeeze", "swap"} <= used
    exact = np.array([draw_ages(model, rng)[model.tree.root :] for _ in range(400)])
    for drawn, known in zip(np.moveaxis(chains.draws.ages, 2, 0), exact.T, strict=True):
        assert_mean(drawn, known.mean(), slack=4 * known.std() / np.sqrt(len(known)))


@pytest.mark.parametrize("seed", range(4))
def test_the_running_counts_and_prior_are_those_of_a_fresh_state(seed):
    chains, rng = finished_chains(crowded(24, seed), ChainSettings(1, ess=20)), np.random.default_rng(seed)
    sampler, position, nothing = chains.sampler, chains.progress.chains[0].position, np.zeros((0, 1))
    state, fresh = sampler.state.copy(), sampler.state.copy()
    evaluate_at(state, position)
    for number in range(100):
        plan = Round(number, 1, 1000, 0.0)
        iterate(state, sampler.moves, sampler.entries, None, None, None, plan, rng, nothing, np.zeros(0))
        write_position(state, False, position)
        assert state.scalars["log_prior"][0] == pytest.approx(evaluate_at(fresh, position), abs=1e-8)
        assert np.array_equal(state.knots["count"], fresh.knots["count"])


def test_only_ages_among_several_knots_are_grouped_with_their_close_parents():
    model = model_of(
        "(((((a,b),c),d),(e,f)),(((g,h),(i,j)),(k,l)));", dict.fromkeys((13, 18, 21, 22, 23), ("G", 8, 16))
    )
    ages = np.array([0] * 12 + [1, 0.58, 0.57, 0.45, 0.05, 0.5, 0.9, 0.56, 0.52, 0.54, 0.48])
    regression = Regression(np.full(11, -1), np.zeros(11), np.full(11, 0.01), np.zeros(11))
    assert hindered_groups(model, ages, regression) == [[13, 14], [15], [19]]


@pytest.mark.parametrize(("wanted", "fields"), [(0, (0, 1)), (0.13, (1, 8)), (0.6, (1, 2)), (1, (1, 1)), (6.8, (7, 1))])
def test_a_frequency_is_whole_repeats_or_a_period_of_a_power_of_two(wanted, fields):
    assert tuple(how_often(wanted).values()) == fields


def test_effort_shifts_while_sampling_and_the_run_still_resumes_to_the_bit(tmp_path, monkeypatch):
    monkeypatch.setattr("softclock.sampling.chains.FAR_FROM_END", 1)
    model, settings, path = crowded(), ChainSettings(3, ess=3000), tmp_path / "checkpoint.npz"
    whole = Chains(model, settings, Executor(1))
    while whole.progress.stage != Stage.SAMPLING:
        whole.advance()
    tuned = whole.progress.repeats
    while not whole.reviewed_at:
        whole.advance()
    assert not whole.finished and (whole.progress.repeats != tuned).any()
    write_checkpoint(path, Checkpoint("", 3000, False, whole.progress))
    resumed = Chains(model, settings, Executor(1), read_checkpoint(path).progress)
    for chains in (whole, resumed):
        while not chains.finished:
            chains.advance()
    assert np.array_equal(resumed.draws.values, whole.draws.values)
