"""A model laid out for the sampler, and the way from its positions back to MCMCtree's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.likelihood.approximation import Quadratic
from softclock.model.birth_death import kernel_shape
from softclock.model.loci import Alignment
from softclock.model.specification import Clock, Gamma, Likelihood, Model
from softclock.model.substitution import parameter_names, parameter_priors
from softclock.sampling.draws import age_column
from softclock.sampling.moves.jumps import anchors_of
from softclock.sampling.posterior import state as layout
from softclock.sampling.posterior.position import FOSSIL_ERROR, LOG_LIKELIHOOD, LOG_MU_BAR, LOG_SIGMA2_BAR, Fields
from softclock.sampling.posterior.state import Records, State

LEAST_GIVE = 0.2


@dataclass(frozen=True, eq=False)
class Target:
    model: Model

    @property
    def relaxed(self) -> bool:
        return self.model.clock != Clock.STRICT

    @cached_property
    def groups(self) -> list[tuple[int, ...]]:
        """The internal nodes by free age; the root's comes first."""
        braces = self.model.braces or ()
        braced = {node for group in braces for node in group}
        return sorted([*braces, *((node,) for node in self.model.tree.internal if node not in braced)])

    @cached_property
    def group_of(self) -> Ints:
        """-1 for tips."""
        group_of = np.full(self.model.tree.n_nodes, -1)
        for index, group in enumerate(self.groups):
            group_of[list(group)] = index
        return group_of

    @cached_property
    def leaders(self) -> Ints:
        return np.array([group[0] for group in self.groups])

    @cached_property
    def floors(self) -> Floats:
        """The age of the oldest tip below each node, or below any node that shares its age."""
        tree, tip_ages = self.model.tree, self.model.tip_ages
        if tip_ages is None:
            return np.zeros(tree.n_nodes)
        floors = np.array([tip_ages[first:end].max() for first, end in tree.tip_range], dtype=float)
        for group in self.model.braces or ():
            floors[list(group)] = floors[list(group)].max()
        return floors

    @cached_property
    def anchors(self) -> Records:
        return anchors_of(self.model, self.floors)

    @cached_property
    def parameters(self) -> list[dict[str, Gamma]]:
        """Each locus's sampled substitution parameters, with their priors."""
        substitution = self.model.substitution
        if self.model.likelihood != Likelihood.EXACT or substitution is None:
            return [{} for _ in self.model.loci]
        priors = dict(zip(parameter_names(substitution), parameter_priors(substitution), strict=True))
        return [priors if isinstance(locus.data, Alignment) else {} for locus in self.model.loci]

    @cached_property
    def fields(self) -> Fields:
        model, n_parameters = self.model, sum(map(len, self.parameters))
        return Fields.of(model.tree.n_tips, len(model.loci), n_parameters, bool(model.birth_death.birth_prior))

    def by_locus(self, parameters: Floats) -> list[Floats]:
        return np.split(parameters, np.cumsum([len(own) for own in self.parameters])[:-1], axis=-1)

    def all_ages(self, internal: Floats) -> Floats:
        tips = np.broadcast_to(self.floors[: self.model.tree.n_tips], (*internal.shape[:-1], self.model.tree.n_tips))
        return np.concatenate([tips, internal], axis=-1)

    def log_durations(self, position: Floats) -> Floats:
        """0 for the root."""
        durations = self.model.tree.durations(self.all_ages(position[self.fields.ages]))
        durations[self.model.tree.root] = 1
        return np.log(durations)

    def log_lengths(self, position: Floats) -> Floats:
        """Of the pieces, by locus and node."""
        return position[self.fields.log_rates].reshape(len(self.model.loci), -1) + self.log_durations(position)

    def coordinates(self, position: Floats) -> list[Floats]:
        """Each locus's branch lengths, and then its parameters."""
        parameters = self.by_locus(np.exp(position[self.fields.log_parameters]))
        return [
            np.concatenate([locus.tree.branch_lengths(pieces), own])
            for locus, pieces, own in zip(self.model.loci, np.exp(self.log_lengths(position)), parameters, strict=True)
        ]

    def columns(self, branch_rates: bool = False) -> dict[str, int]:
        """The columns of `mcmcfile`, and where each lies in a position."""
        model, fields, tree = self.model, self.fields, self.model.tree
        tags = [str(locus + 1) for locus in range(len(model.loci))] if len(model.loci) > 1 else [""]
        columns = {age_column(node): fields.ages.start + node - tree.root for node in tree.internal}
        columns |= {f"mu{tag}": fields.log_mu.start + locus for locus, tag in enumerate(tags)}
        columns |= {"mu_bar": LOG_MU_BAR} if model.rate_prior.iid else {}
        if self.relaxed:
            columns |= {f"sigma2_{tag}".rstrip("_"): fields.log_sigma2.start + locus for locus, tag in enumerate(tags)}
            columns |= {"sigma2_bar": LOG_SIGMA2_BAR} if model.sigma2_prior and model.sigma2_prior.iid else {}
        if self.relaxed and branch_rates:
            for locus, tag in enumerate(tags):
                prefix, start = f"r_g{tag}_n" if tag else "r_n", fields.log_rates.start + locus * tree.n_nodes
                columns |= {f"{prefix}{node + 1}": start + node for node in range(tree.n_nodes) if node != tree.root}
        flat = [(name, tag) for own, tag in zip(self.parameters, tags, strict=True) for name in own]
        for wanted in max(self.parameters, key=len):
            for index, (name, tag) in enumerate(flat, fields.log_parameters.start):
                columns |= {f"{name}_{tag}".rstrip("_"): index} if name == wanted else {}
        columns |= {"birth": fields.log_birth.start} if model.birth_death.birth_prior else {}
        columns |= {"pFossilErr": FOSSIL_ERROR} if model.fossil_error else {}
        return columns | ({"lnL": LOG_LIKELIHOOD} if self.has_likelihood else {})

    def values(self, positions: Floats, columns: dict[str, int]) -> Floats:
        places = np.fromiter(columns.values(), dtype=np.int64)
        values = positions[..., places]
        logged = (places >= self.fields.log_mu.start) | (places == LOG_MU_BAR) | (places == LOG_SIGMA2_BAR)
        return np.exp(values, out=values, where=logged)

    @property
    def has_likelihood(self) -> bool:
        return self.model.likelihood in (Likelihood.EXACT, Likelihood.APPROXIMATE)

    def state(self, quadratics: Sequence[Quadratic]) -> State:
        """With a quadratic for each locus, or none at all for the prior. `go_to` must fill it in."""
        model, nodes = self.model, self._nodes()
        densities = [*model.calibrations.values(), *([model.root_age] if model.root_age else [])]
        pieces, branches, loci = self._loci(quadratics)
        over_loci = np.zeros(2, layout.OVER_LOCI)
        for row, prior in zip(over_loci, (model.rate_prior, model.sigma2_prior or model.rate_prior), strict=True):
            for name in ("shape", "rate", "concentration", "iid", "relative"):
                row[name] = getattr(prior, name)
        matrices = [quadratic.curvature.ravel() for quadratic in quadratics]
        return State(
            self._whole(),
            nodes,
            np.zeros(len(model.calibrations) + 1, layout.KNOT),
            pieces,
            branches,
            loci,
            over_loci,
            np.zeros(len(nodes)),
            np.zeros(len(branches)),
            np.zeros(len(branches)),
            np.zeros(len(nodes), dtype=np.int64),
            np.zeros(len(pieces), dtype=np.int64),
            np.zeros(len(branches), dtype=np.int64),
            np.array([density.row for density in densities]),
            self.anchors,
            np.cumsum(np.log(np.arange(len(nodes)).clip(1))),
            np.concatenate([np.zeros(0), *(quadratic.slope for quadratic in quadratics)]),
            matrices[0] if len(matrices) == 1 else np.concatenate([np.zeros(0, np.float32), *matrices]),
        )

    @property
    def _serial(self) -> bool:
        """MCMCtree takes the dated tips' prior for a tree without any fossil, too."""
        model = self.model
        no_fossil = len(model.calibrations) == 1 and model.calibrations[model.tree.root] is model.root_age
        return model.tip_ages is not None or no_fossil

    def _whole(self) -> Records:
        model, whole = self.model, np.zeros(1, layout.WHOLE)
        if model.tip_ages is None and model.braces is not None:
            whole["construction"] = layout.NO_KERNEL
        elif self._serial or model.birth_death.multiplicative:
            whole["construction"] = layout.MULTIPLICATIVE
        whole["growth"], whole["crowding"] = kernel_shape(model.birth_death, self._serial)
        if prior := model.birth_death.birth_prior:
            whole["samples_birth"], whole["birth_prior_shape"], whole["birth_prior_rate"] = (
                True,
                prior.shape,
                prior.rate,
            )
            whole["growth_per_birth"] = whole["growth"] / model.birth_death.birth
            whole["crowding_per_birth"] = whole["crowding"] / model.birth_death.birth
        whole["root"], whole["clock"], whole["power"] = model.tree.root, model.clock, model.power
        whole["least_give"] = LEAST_GIVE
        return whole

    def _nodes(self) -> Records:
        model, tree = self.model, self.model.tree
        nodes = np.zeros(tree.n_nodes, layout.NODE)
        nodes["parent"], (nodes["left"], nodes["right"]) = tree.parent, tree.child_pairs.T
        nodes["age"], nodes["floor"], nodes["span"] = self.floors, self.floors, 1.0
        nodes["calibration"] = self.calibration_rows
        if model.tip_ages is not None and model.birth_death.serial_sampling > 0:
            nodes["neighbour"] = tree.flanking_ages(model.tip_ages)
        return nodes

    @cached_property
    def calibration_rows(self) -> Ints:
        rows = np.full(self.model.tree.n_nodes, -1)
        rows[list(self.model.calibrations)] = np.arange(len(self.model.calibrations))
        return rows

    def _loci(self, quadratics: Sequence[Quadratic]) -> tuple[Records, Records, Records]:
        n_loci, n_nodes = len(self.model.loci), self.model.tree.n_nodes
        pieces, loci = np.zeros(n_loci * n_nodes, layout.PIECE), np.zeros(n_loci, layout.LOCUS)
        pieces["node"], pieces["sibling"] = np.tile(np.arange(n_nodes), n_loci), np.arange(len(pieces))
        pieces["branch"] = -1
        branches = np.zeros(sum(len(quadratic.centre) for quadratic in quadratics), layout.BRANCH)
        first = curvature = 0
        for index, quadratic in enumerate(quadratics):
            locus_tree, size = self.model.loci[index].tree, len(quadratic.centre)
            own, n_branches = branches[first : first + size], locus_tree.n_branches
            own["locus"], own["transform"], own["constant"] = index, quadratic.transform, quadratic.constant
            own["centre"], own["log_weight"] = quadratic.transformed(quadratic.centre), quadratic.log_weight
            for parameter, prior in zip(own[n_branches:], self.parameters[index].values(), strict=True):
                parameter["shape"], parameter["rate"] = prior.shape, prior.rate
            loci[index]["first_branch"], loci[index]["end_branch"] = first, first + size
            loci[index]["first_parameter"], loci[index]["curvature"] = first + n_branches, curvature

            seen = np.flatnonzero(locus_tree.branch_of_piece >= 0)
            seen = seen[np.argsort(locus_tree.branch_of_piece[seen], kind="stable")]
            members, starts = index * n_nodes + seen, np.unique(locus_tree.branch_of_piece[seen], return_index=True)[1]
            pieces["branch"][members] = first + locus_tree.branch_of_piece[seen]
            pieces["sibling"][members] = np.roll(members, -1)
            pieces["sibling"][members[np.roll(starts, -1) - 1]] = own["piece"][:n_branches] = members[starts]
            first, curvature = first + size, curvature + size * size
        return pieces, branches, loci
