"""A model, laid out for trajectories."""

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.model.parameters import Role
from softclock.model.specification import Model
from softclock.sampling.hamiltonian import state as types
from softclock.sampling.hamiltonian.priors import N_CELLS
from softclock.sampling.hamiltonian.rate_tree import rate_tree
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target

# A standard normal coordinate forgets its start in a quarter turn, 1.6. Under the conditional prior, the other moves
# and the new quantiles between trajectories do as much as a longer one would.
DURATION, CONDITIONAL_DURATION, MOST_STEPS = 2.8, 1.8, 50


def _number_places(model: Model) -> Ints:
    table = model.parameters
    rows = (*table.with_role(Role.CLOCK), *model.hyperparameters)
    return np.r_[tuple(table.places[row.name] for row in rows)]


def metric_width(model: Model) -> int:
    """A column for each coordinate but the noise, and one for the gains."""
    n_quantiles = len(model.calibrations) - 1 if model.time_prior.conditional else 0
    return len(_number_places(model)) + len(model.free_ages.groups) + n_quantiles + 1


def new_hamiltonian(target: Target, state: State, centre: Floats, metric: Floats) -> Hamiltonian:
    """`state` is tuned to `centre`. The rows of `metric` are scales, spreads, and each direction and its gain."""
    model, places = target.model, _number_places(target.model)
    vertices, n_informed, pieces, branches = rate_tree(target, state, centre, places)
    nodes = np.zeros(model.tree.n_nodes, types.NODE)
    conditional = model.time_prior.conditional
    intervals = _quantile_intervals(model, nodes) if conditional else _age_intervals(model, target.ages(centre), nodes)
    intervals["spread"] = metric[1, len(places) : -1]
    size, n_rows = metric_width(model) - 1, len(state.coordinates)
    return Hamiltonian(
        vertices=vertices,
        pieces=pieces,
        branches=branches,
        intervals=intervals,
        slots=np.zeros(len(model.calibrations), types.SLOT),
        nodes=nodes,
        **{name: np.zeros(size) for name in ("point", "gradient", "momentum", "work")},
        exponentials=np.zeros(len(places)),
        **{name: np.zeros(len(vertices)) for name in ("noise", "noise_gradient", "noise_momentum")},
        z=np.zeros(n_rows, np.float32),
        product=np.zeros(n_rows),
        grid=np.zeros((2, N_CELLS + 1)),
        backup=np.zeros(len(state.memory)),
        numbers=state.addresses[places],
        first_sigma2=len(model.loci) + model.rate_prior.iid,
        n_informed=n_informed,
        duration=CONDITIONAL_DURATION if conditional else DURATION,
        most_steps=MOST_STEPS,
        scales=metric[0, :-1].copy(),
        directions=metric[2:, :-1].copy(),
        gains=metric[2:, -1].copy(),
    )


def _age_intervals(model: Model, usual_ages: Floats, nodes: Records) -> Records:
    """An age that several nodes share lies below the parent that is usually youngest; the others can only reject."""
    free_ages = model.free_ages
    intervals, rank = np.zeros(len(free_ages.order), types.INTERVAL), np.argsort(free_ages.order)
    low, high = free_ages.bounds({node: each.hard_limits for node, each in model.calibrations.items()})
    intervals["floor"][rank], intervals["ceiling"][rank], intervals["node"][rank] = low, high, free_ages.leaders
    intervals["low"], intervals["high"][rank] = -1, np.append(rank, -1)[free_ages.nearest_parents(usual_ages)]
    nodes["interval"] = nodes["age_interval"] = rank[free_ages.group_of]
    return intervals


def _quantile_intervals(model: Model, nodes: Records) -> Records:
    """Tight calibrations come first, so that their coordinates do not depend on where the wide ones lie."""
    tree, calibrations = model.tree, model.calibrations
    widths = {node: np.ptp(np.log(each.quantile([0.1, 0.9]))) for node, each in calibrations.items()}
    knots = sorted(calibrations, key=lambda node: (node != tree.root, widths[node]))
    others = [node for node in tree.internal if node not in calibrations]
    intervals = np.zeros(2 * len(knots) - 1 + len(others), types.INTERVAL)
    intervals["node"] = [*knots, *knots[1:], *others]
    intervals["low"], intervals["high"], intervals["ceiling"] = -1, -1, 1
    ages, uncalibrated = intervals[: len(knots)], intervals[2 * len(knots) - 1 :]
    ages["floor"], ages["ceiling"] = np.array([calibrations[node].hard_limits for node in knots]).T
    nodes["age_interval"][knots], nodes["interval"] = np.arange(len(knots)), -1
    nodes["interval"][[*knots[1:], *others]] = np.arange(len(knots), len(intervals))
    uncalibrated["high"] = nodes["interval"][tree.parent[others]]
    return intervals
