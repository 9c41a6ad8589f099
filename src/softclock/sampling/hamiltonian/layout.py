"""A model, laid out for trajectories."""

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.model.parameters import Parameter, Role
from softclock.model.priors import Gamma
from softclock.model.specification import Model
from softclock.sampling.hamiltonian import state as types
from softclock.sampling.hamiltonian.priors import N_CELLS
from softclock.sampling.hamiltonian.rate_tree import rate_tree
from softclock.sampling.hamiltonian.scope import by_quantiles
from softclock.sampling.hamiltonian.state import Hamiltonian
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target

# A standard normal coordinate forgets its start in a quarter turn, 1.6. By quantiles, the other moves and the new
# quantiles between trajectories do as much as a longer one would.
DURATION, QUANTILES_DURATION, MOST_STEPS = 2.8, 1.8, 50
LEAST_POWER = 0.25
FAST_AGE = 2.5  # standard deviations of the speed; such an age takes two substeps to cross a ramp
# A metric's rows. Each later one is a direction, which ends in its stretch.
SCALE, SPREAD, SLOPE, BY_PARENT, BY_OWN, FIRST_DIRECTION = range(6)


def _numbers(model: Model) -> tuple[Ints, Floats]:
    """Their places in a position, and their powers."""
    table = model.parameters
    rows = (*table.with_role(Role.CLOCK), *model.hyperparameters)
    powers = np.repeat([_power(model, row) for row in rows], [row.size for row in rows])
    return np.r_[tuple(table.places[row.name] for row in rows)], powers


def _power(model: Model, row: Parameter) -> float:
    """A variance that may vanish has a long tail in its log. In this power of it, its prior is flat near 0."""
    is_variance = row in model.lineage_variances or (row.name == "sigma2" and row.size == 1)
    if is_variance and isinstance(row.prior, Gamma) and row.prior.shape < 1:
        return max(row.prior.shape, LEAST_POWER)
    return 0.0


def metric_width(model: Model) -> int:
    """A column for each coordinate but the noise, and one for the stretches."""
    n_quantiles = len(model.calibrations) - 1 if by_quantiles(model) else 0
    return len(_numbers(model)[0]) + len(model.free_ages.groups) + n_quantiles + 1


def unit_metric(model: Model) -> Floats:
    metric = np.zeros((FIRST_DIRECTION, metric_width(model)))
    metric[[SCALE, SPREAD]] = 1
    return metric


def new_hamiltonian(target: Target, state: State, centre: Floats, metric: Floats) -> Hamiltonian:
    """`state` is tuned to `centre`."""
    model, (places, powers), ages = target.model, _numbers(target.model), target.ages(centre)
    vertices, n_informed, pieces, branches = rate_tree(target, state, centre, places)
    nodes = np.zeros(model.tree.n_nodes, types.NODE)
    intervals = _quantile_intervals(model, nodes) if by_quantiles(model) else _age_intervals(model, ages, nodes)
    intervals["spread"] = metric[SPREAD, len(places) : -1]
    knots = _knots(model, intervals, nodes)
    size, n_rows = metric.shape[1] - 1, len(state.coordinates)
    return Hamiltonian(
        vertices=vertices,
        pieces=pieces,
        branches=branches,
        intervals=intervals,
        slots=np.zeros(len(model.calibrations), types.SLOT),
        knots=knots,
        nodes=nodes,
        links=links_of(metric, intervals),
        **{name: np.zeros(size) for name in ("point", "gradient", "velocity", "work")},
        **{name: np.zeros(len(places)) for name in ("logs", "exponentials")},
        **{name: np.zeros(len(vertices)) for name in ("noise", "noise_gradient", "noise_momentum")},
        z=np.zeros(n_rows, np.float32),
        product=np.zeros(n_rows),
        grid=np.zeros((2, N_CELLS + 1)),
        backup=np.zeros(len(state.memory)),
        numbers=state.addresses[places],
        powers=powers,
        n_loci=len(model.loci),
        first_sigma2=len(model.loci) + model.rate_prior.iid,
        n_informed=n_informed,
        by_quantiles=by_quantiles(model),
        duration=QUANTILES_DURATION if by_quantiles(model) else DURATION,
        most_steps=MOST_STEPS,
        speed=FAST_AGE * _speed_past_knots(intervals, ages) if len(knots) > 2 else 0.0,
        scales=metric[SCALE, :-1].copy(),
        directions=metric[FIRST_DIRECTION:, :-1].copy(),
        stretches=metric[FIRST_DIRECTION:, -1].copy(),
    )


def links_of(metric: Floats, intervals: Records) -> Records:
    """That of mu, and one for each interval that has a slope or lies above one."""
    first, parents = metric.shape[1] - 1 - len(intervals), intervals["high"].tolist()
    needed = (metric[SLOPE, first:-1] != 0).tolist()
    for index in reversed(range(len(parents))):
        needed[parents[index]] |= needed[index] and parents[index] >= 0
    kept = np.flatnonzero(needed)
    links = np.zeros(1 + len(kept), types.LINK)
    links["parent"][1:] = np.append(np.cumsum(needed), 0)[intervals["high"][kept]]
    links["coordinate"][1:] = first + kept
    for name, row in (("slope", SLOPE), ("by_parent", BY_PARENT), ("by_own", BY_OWN)):
        links[name][1:] = metric[row, first + kept]
    return links


def _knots(model: Model, intervals: Records, nodes: Records) -> Records:
    """The present and the calibrated ages, if a trajectory must pass their jumps."""
    if not model.time_prior.conditional or by_quantiles(model):
        return np.zeros(0, types.KNOT)
    knots = np.zeros(len(model.calibrations) + 1, types.KNOT)
    knots["interval"][1:] = nodes["interval"][list(model.calibrations)]
    intervals["is_knot"][knots["interval"][1:]] = True
    return knots


def _speed_past_knots(intervals: Records, ages: Floats) -> float:
    """The standard deviation of an age's log less a knot's, over the pairs that meet."""
    own, is_knot = ages[intervals["node"][1:]], intervals["is_knot"][1:]
    spreads, log_ages = intervals["spread"][1:] / own, np.log(own)
    speeds = np.hypot.outer(spreads[is_knot], spreads[~is_knot]) + 1e-12
    crossings = np.exp(-((np.subtract.outer(log_ages[is_knot], log_ages[~is_knot]) / speeds) ** 2) / 2)
    return float(np.sqrt((crossings * speeds**2).sum() / (crossings.sum() + 1e-300)))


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
