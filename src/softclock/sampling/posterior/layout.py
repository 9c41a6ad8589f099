"""A model, laid out as a state."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from softclock.arrays import Floats, Records
from softclock.likelihood.approximation import Quadratic
from softclock.likelihood.curvature import ENTRY, Packed
from softclock.model.clocks import CLOCKS
from softclock.model.parameters import Role
from softclock.model.priors import Beta, Gamma
from softclock.model.specification import Model
from softclock.model.time_priors import TIME_PRIORS, AgeRatios
from softclock.sampling.posterior import state as types
from softclock.sampling.posterior.state import MU, SIGMA2, State


def new_state(model: Model, quadratics: Sequence[Quadratic], histograms: Records) -> State:
    """With a quadratic for each locus, or none at all for the prior. `evaluate_at` must fill it in."""
    n_nodes, sizes = model.tree.n_nodes, [len(quadratic.centre) for quadratic in quadratics]
    densities = [*model.calibrations.values(), *([model.root_age] if model.root_age else [])]
    curvatures = [quadratic.curvature.packed() for quadratic in quadratics]
    matrices = [curvature.rows.ravel() for curvature in curvatures]
    over_loci = list(filter(None, (model.rate_prior, model.clock.sigma2_prior)))
    state = State(
        memory=np.zeros(0),
        scalars=np.zeros(1, types.SCALARS),
        nodes=np.zeros(n_nodes, types.NODE),
        knots=np.zeros(len(model.calibrations) + 1, types.KNOT),
        pieces=np.zeros(len(model.loci) * n_nodes, types.PIECE),
        coordinates=np.zeros(sum(sizes), types.COORDINATE),
        loci=np.zeros(len(model.loci), types.LOCUS),
        over_loci=np.zeros(len(over_loci), types.OVER_LOCI),
        hyperparameters=np.zeros(len(model.hyperparameters), types.HYPERPARAMETER),
        lineages=np.zeros(n_nodes if model.lineage_variances else 0, types.LINEAGE),
        counted_ages=np.zeros(n_nodes),
        gradient=np.zeros(sum(sizes) + sum(curvature.rank for curvature in curvatures)),
        shift=np.zeros(sum(sizes)),
        touched_nodes=np.zeros(n_nodes, np.int64),
        touched_pieces=np.zeros(len(model.loci) * n_nodes, np.int64),
        touched_coordinates=np.zeros(sum(sizes), np.int64),
        addresses=np.zeros(model.parameters.size, np.int64),
        preorder=model.tree.preorder,
        calibrations=np.array([density.row for density in densities]),
        histograms=histograms,
        time_constants=model.time_prior.constants(model.tree, model.free_ages),
        log_factorial=np.cumsum(np.log(np.arange(n_nodes).clip(1))),
        slope=np.concatenate([np.zeros(0), *(quadratic.slope for quadratic in quadratics)]),
        curvature=matrices[0] if len(matrices) == 1 else np.concatenate([np.zeros(0, np.float32), *matrices]),
        near_entries=np.concatenate([np.zeros(0, ENTRY), *(curvature.entries for curvature in curvatures)]),
    )
    size = sum(array.nbytes for array in state[: State._fields.index("addresses")]) // 8
    state = state.on(np.zeros(size))
    _fill_scalars(state.scalars, model)
    _fill_nodes(state.nodes, model)
    _fill_loci(state, model, quadratics)
    _fill_curvatures(state, curvatures)
    for row, prior in zip(state.over_loci, over_loci, strict=True):
        for name in ("shape", "rate", "concentration", "iid", "relative"):
            row[name] = getattr(prior, name)
    for row, parameter in zip(state.hyperparameters, model.hyperparameters, strict=True):
        assert parameter.prior
        (row["first"], row["second"]), row["is_share"] = astuple(parameter.prior), isinstance(parameter.prior, Beta)
        row["time_power"], row["relative"] = parameter.time_power, parameter.relative
    state.lineages["span"] = state.lineages["n_loci"] = 1.0
    for name, addresses in _fields(state.on(np.arange(size, dtype=float)), model, state.loci):
        if name in model.parameters.places:
            state.addresses[model.parameters.places[name]] = np.ravel(addresses)
    return state


def _fields(state: State, model: Model, loci: Records) -> Iterator[tuple[str, Floats]]:
    """Where a state keeps each row of the table of parameters."""
    root, log_rates = model.tree.root, state.pieces["log_rate"].reshape(len(loci), -1)
    yield from {"ages": state.nodes["age"][root:], "wrong": state.nodes["wrong"][root:]}.items()
    yield from {"mu": log_rates[:, root], "rates": np.delete(log_rates, root, axis=1)}.items()
    yield from {"mu_bar": state.over_loci["log_bar"][MU], "sigma2_bar": state.over_loci["log_bar"][SIGMA2:]}.items()
    yield from {"fossil_error": state.scalars["fossil_error"], "lnL": state.scalars["log_likelihood"]}.items()
    yield "sigma2", state.loci["log_sigma2"]
    for index, row in enumerate(model.parameters.with_role(Role.SUBSTITUTION)):
        yield row.name, state.coordinates["log_value"][loci["first_parameter"][np.array(row.axes[0]) - 1] + index]
    yield from zip((row.name for row in model.hyperparameters), state.hyperparameters["log_value"], strict=True)
    if model.lineage_variances:
        yield "lineages", np.delete(state.lineages["effect"], root)
        yield "inherited", np.delete(state.lineages["inherited"], root)


def _fill_scalars(scalars: Records, model: Model) -> None:
    clock, time_prior = model.clock, model.time_prior
    scalars["root"], scalars["power"] = model.tree.root, model.power
    scalars["clock"], scalars["relaxed"], scalars["inherited"] = (
        CLOCKS.index(type(clock)),
        clock.relaxed,
        clock.inherited,
    )
    scalars["time_prior"], scalars["conditional"] = TIME_PRIORS.index(type(time_prior)), time_prior.conditional
    scalars["n_time_parameters"], scalars["of_ratios"] = len(time_prior.parameters), isinstance(time_prior, AgeRatios)


def _fill_nodes(nodes: Records, model: Model) -> None:
    tree, free_ages = model.tree, model.free_ages
    nodes["parent"], (nodes["left"], nodes["right"]) = tree.parent, tree.child_pairs.T
    nodes["age"], nodes["floor"], nodes["span"] = free_ages.floors, free_ages.floors, 1.0
    nodes["calibration"] = nodes["fallback"] = -1
    nodes["calibration"][list(model.calibrations)] = np.arange(len(model.calibrations))
    nodes["fallback"][tree.root], nodes["leader"][free_ages.leaders] = len(model.calibrations), True
    # A clade's inner nodes are consecutive.
    clades = tree.internal, tree.internal + np.ptp(tree.tip_range[tree.root :], axis=1) - 1
    nodes["holds_calibration"][tree.root :] = np.ptp(np.searchsorted(sorted(model.calibrations), clades), axis=0) > 0


def _fill_loci(state: State, model: Model, quadratics: Sequence[Quadratic]) -> None:
    pieces, n_nodes, first = state.pieces, model.tree.n_nodes, 0
    pieces["node"], pieces["sibling"] = np.tile(np.arange(n_nodes), len(model.loci)), np.arange(len(pieces))
    pieces["branch"] = -1
    for index, (quadratic, locus) in enumerate(zip(quadratics, state.loci, strict=False)):
        tree, size = model.loci[index].tree, len(quadratic.centre)
        locus["first_branch"], locus["first_parameter"], locus["end"] = first, first + tree.n_branches, first + size
        own = state.coordinates[first : first + size]
        own["locus"], own["transform"], own["constant"] = index, quadratic.transform, quadratic.constant
        own["centre"], own["log_weight"] = quadratic.transformed(quadratic.centre), quadratic.log_weight
        for parameter, row in zip(own[tree.n_branches :], model.parameters.with_role(Role.SUBSTITUTION), strict=False):
            assert isinstance(row.prior, Gamma)
            parameter["shape"], parameter["rate"] = row.prior.shape, row.prior.rate

        seen = np.flatnonzero(tree.branch_of_piece >= 0)
        seen = seen[np.argsort(tree.branch_of_piece[seen], kind="stable")]
        members, starts = index * n_nodes + seen, np.unique(tree.branch_of_piece[seen], return_index=True)[1]
        pieces["branch"][members] = first + tree.branch_of_piece[seen]
        pieces["sibling"][members] = np.roll(members, -1)
        pieces["sibling"][members[np.roll(starts, -1) - 1]] = own["piece"][: tree.n_branches] = members[starts]
        first += size


def _fill_curvatures(state: State, curvatures: Sequence[Packed]) -> None:
    start, entry, factor = 0, 0, len(state.coordinates)
    for curvature, locus in zip(curvatures, state.loci, strict=False):
        locus["curvature"], locus["n_rising"] = start, curvature.n_rising
        locus["first_factor"], locus["end_factor"] = factor, factor + curvature.rank
        if curvature.starts is not None:
            own, locus["sparse"] = state.coordinates[locus["first_branch"] : locus["end"]], True
            own["first_entry"], own["end_entry"] = entry + curvature.starts[:-1], entry + curvature.starts[1:]
            state.near_entries["column"][entry : entry + len(curvature.entries)] += int(locus["first_branch"])
        start, entry, factor = start + curvature.rows.size, entry + len(curvature.entries), factor + curvature.rank
