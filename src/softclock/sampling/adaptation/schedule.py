"""The list of moves that make one iteration."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.model.time_priors import AgeRatios, EstimatedBirthDeath
from softclock.sampling.adaptation.directions import Regression, directions, smooth_mu_slopes
from softclock.sampling.adaptation.roles import ROLES, how_often, periods_beside_trajectories
from softclock.sampling.hamiltonian.scope import by_quantiles
from softclock.sampling.moves import kinds
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target

FOLLOWED = 0.5  # the shrinkage above which a branch's rate is worth moving with its clade's
HELD = 4  # a rate's prior variance over the data's, from which the data hold it
CHEAP_CLADE = 8  # a move that reaches more branches runs less often
WIDER = 3  # the factor between the reaches of squeezes
RANK_TRIES = 1.6
KNOT_TRIES = 24  # beside trajectories, which seldom carry a knot from one cluster of ages to another
SLICE_NODES, FEW_CHANGES, MANY_KNOTS, LARGE_TREE = 4, 3, 20, 100


class Schedule:
    """Moves on the same loci stand together and in preorder, so that a block of them stays in one part of the tree."""

    def __init__(self, target: Target, repeats: Floats, with_trajectory: bool = False) -> None:
        """`repeats` is how many times over each free age is to be moved."""
        self.model, self.histograms = target.model, target.histograms
        self.tree, self.clock, self.free_ages = self.model.tree, self.model.clock, self.model.free_ages
        self.rank = np.argsort(self.tree.preorder)
        self.clade_size = 2 * np.ptp(self.tree.tip_range, axis=1) - 1
        self._moves: list[Records] = []
        self._entries: list[Records] = []
        self._n_entries, self._on_ridges = 0, set[int]()
        self._tries, self._rarer = np.append(repeats, 0)[self.free_ages.group_of], np.ones(len(ROLES))
        if with_trajectory:
            self._rarer = periods_beside_trajectories(by_quantiles=by_quantiles(self.model))
            if self.model.time_prior.conditional and self.model.uses_data:
                self._tries = np.sqrt(self._tries)  # slow ages wait on the knots, and gain little by their own tries
                self._tries[list(self.model.calibrations.keys() - {self.tree.root})] *= KNOT_TRIES
        self.every_node = self._for_ages(dict.fromkeys(range(len(self.free_ages.groups)), 1.0))

    @property
    def moves(self) -> Records:
        moves = _joined(self._moves)
        frequencies = moves["repeats"] / (moves["period"] * self._rarer[moves["key"] >> 48])
        for name, values in how_often(frequencies).items():
            moves[name] = values
        return moves

    @property
    def entries(self) -> Records:
        return _joined(self._entries)

    def _append(self, nodes: Ints, weights: Floats) -> tuple[Records, dict[str, int]]:
        entries = np.zeros(len(nodes), kinds.ENTRY)
        entries["node"], entries["weight"] = nodes, weights
        self._entries.append(entries)
        self._n_entries += len(nodes)
        return entries, {"start": self._n_entries - len(nodes), "stop": self._n_entries}

    def _for_ages(self, weights: dict[int, float]) -> dict[str, int]:
        """Entries for these free ages, and for the branches whose durations they change."""
        moved = {node: weight for group, weight in weights.items() for node in self.free_ages.groups[group]}
        concerned = {child: 0.0 for node in moved for child in self.tree.children[node]} | moved
        nodes = np.array(sorted(concerned, key=self.rank.__getitem__))
        entries, span = self._append(nodes, np.array([concerned[node] for node in nodes.tolist()]))
        entries["clade_size"] = self.clade_size[nodes]
        return span

    def _for_clade(self, nodes: Any) -> dict[str, Any]:
        return {"start": self.rank[nodes], "stop": self.rank[nodes] + self.clade_size[nodes]}

    def _made(self, role: str, number: Any = 0, locus: int | None = None, **fields: Any) -> Records:
        moves, (kind, step) = np.zeros(np.size(number), kinds.MOVE), ROLES[role]
        first, end = (0, len(self.model.loci)) if locus is None else (locus, locus + 1)
        key = (list(ROLES).index(role) << 48) + (first << 24) + number
        defaults = {"kind": kind, "step": step, "first_locus": first, "end_locus": end}
        for name, value in ({"period": 1, "repeats": 1} | defaults | fields | {"key": key}).items():
            moves[name] = value
        return moves

    def _add(self, role: str, number: int = 0, **fields: Any) -> None:
        self._moves.append(self._made(role, number, **fields))

    def add_ages(self, ages: Floats, regression: Regression | None) -> None:
        tree, tries = self.tree, self._tries
        followers = dict(directions(regression)) if regression else {}
        depth = [0] * tree.n_nodes
        for node in tree.internal[1:]:
            depth[node] = depth[tree.parent[node]] + 1
        for group, node in enumerate(self.free_ages.leaders.tolist()):
            calibration = self.model.calibrations.get(node)
            # Bounds, and the conditional prior's discontinuities, keep a calibrated node's steps short.
            often = 2 if calibration else 1
            self._add("age", group, **how_often(often * tries[node]), **self._for_ages({group: 1.0}))
            if len(weights := followers.get(group, {})) > 1:
                self._add("followers", group, **how_often(tries[node]), **self._for_ages(weights))
            if self.clade_size[node] > 3:
                # Slices of 4, 8, 16... nodes at every 1, 2, 4... levels cover even a ladder at every scale.
                most = tries[[node, *tree.children[node]]].max() * often
                self._add_clade(group, ages, SLICE_NODES * (depth[node] & -depth[node]), most)
            if calibration:
                self._add_jumps(group)

    def _clade(self, node: int) -> tuple[dict[str, int], bool]:
        """Its entries, and whether it has braced nodes, whose partners elsewhere must go along."""
        groups = self.free_ages.group_of[node : node + self.clade_size[node] // 2]
        if self.model.constraints.braces and any(len(self.free_ages.groups[group]) > 1 for group in groups):
            return self._for_ages(dict.fromkeys(groups.tolist(), 1.0)), True
        return self._for_clade(node), False

    def _add_clade(self, group: int, ages: Floats, slice_nodes: int, repeats: float) -> None:
        node = self.free_ages.leaders[group]
        span, braced = self._clade(node)
        self._add("clade", group, together=True, **how_often(repeats / _period(span["stop"] - span["start"])), **span)
        if node != self.tree.root and not braced:
            floor = self.free_ages.floors[node]
            heights = np.sort(ages[node : node + self.clade_size[node] // 2]) - floor
            lowest = max(heights[-slice_nodes - 1], 0) if slice_nodes < len(heights) else 0
            cut = lowest / (ages[self.tree.parent[node]] - floor)
            self._add("slice", group, cut=cut, together=True, **how_often(repeats / 2), **span)

    def add_oldest_slices(self, ages: Floats) -> None:
        """Where young calibrations hold the rest of a large tree, its oldest nodes can only move together."""
        heights = np.sort(ages)[::-1] - self.free_ages.floors[self.tree.root]
        for size in SLICE_NODES ** np.arange(2, np.log(self.tree.n_tips) / np.log(SLICE_NODES), dtype=np.int64):
            often = how_often(self._tries[self.tree.root])
            self._add("oldest slice", size, cut=max(heights[size], 0), together=True, **often, **self.every_node)

    def _add_jumps(self, group: int) -> None:
        node = self.free_ages.leaders[group]
        first, end = np.searchsorted(self.histograms["node"], [node, node + self.clade_size[node] // 2])
        jump = {"untuned": True, "first_histogram": first}
        often = how_often(self._tries[node] / 2)
        self._add("jump", group, end_histogram=first + 1, **often, **jump, **self._for_ages({group: 1.0}))
        if self.clade_size[node] > 3:
            span = self._clade(node)[0]
            often = how_often(self._tries[node] / (4 * _period(span["stop"] - span["start"])))
            self._add("clade jump", group, end_histogram=end, together=True, **often, **jump, **span)

    @property
    def _whole_tree(self) -> dict[str, Any]:
        """Time scaled one way and the rates the other, so that no branch length changes."""
        weights = {"mu_weight": -1, "sigma2_weight": -self.clock.inherited, "time_weight": 1}
        return {**weights, "with_means": True, **self.every_node}

    def add_squeezes(self, ages: Floats, changes: Floats) -> None:
        """They pay where few `changes` on the branches or shared rates leave the ages free, or slots are narrow."""
        nodes = np.array(sorted(self.model.calibrations, key=ages.__getitem__))
        often = len(nodes) > MANY_KNOTS or self.model.lineage_variances
        period = 1 if np.median(changes) < FEW_CHANGES else 2 if often else 8
        self._moves.append(self._made("squeeze", nodes, index=nodes, reach=1, **how_often(self._tries[nodes] / period)))
        for reach in WIDER ** np.arange(1, np.log(len(nodes)) / np.log(WIDER), dtype=np.int64):
            middles = nodes[reach - 1 :: reach]
            numbers = len(nodes) * reach + np.arange(len(middles))
            self._moves.append(self._made("wide squeeze", numbers, index=middles, reach=reach, period=2 * period))
        if len(inner := nodes[nodes != self.tree.root]) > 1:
            crowding = max(len(nodes) / MANY_KNOTS, 1)
            fields = how_often(self._tries[inner] * min(crowding, 4) / 2) | {"reach": round(crowding**0.5)}
            self._moves.append(self._made("swap", inner, index=inner, untuned=True, **fields))

    def add_ranks(self, groups: list[list[int]]) -> None:
        """For nodes that the conditional prior's jumps hinder. A group's step is harder, and matters more."""
        for members in groups:
            span = self._for_ages(dict.fromkeys(self.free_ages.group_of[members].tolist(), 1.0))
            often = how_often(self._tries[members].max() * min(len(members), 2) * RANK_TRIES)
            self._add("ranks", members[0], reach=self.tree.n_tips // 10 + 1, **often, **span)

    def add_whole_tree(self, regression: Regression | None) -> None:
        model = self.model
        large = self.tree.n_tips > LARGE_TREE  # there the scale is the slowest direction, and these cost little
        with_knots, tries = large and model.time_prior.conditional, 3 if large else 1
        self._add("whole tree", repeats=tries - with_knots, **self._whole_tree)
        self._add("tree jump", end_histogram=len(model.calibrations), period=2, untuned=True, **self._whole_tree)
        if regression and not (with_knots and len(model.calibrations) > MANY_KNOTS):  # narrow slots would stop these
            calibrated = set(self.free_ages.group_of[list(model.calibrations)].tolist())
            dated = model.constraints.tip_ages is not None
            slopes = regression.on_mu if dated else smooth_mu_slopes(regression, calibrated)
            span = self._for_ages(dict(enumerate(slopes.tolist())))
            self._add("ages with mu", repeats=tries - 2 * with_knots, mu_weight=1, with_means=True, **span)
            if with_knots:
                self._add("knots with mu", repeats=2, mu_weight=1, with_means=True, **span)
        if len(model.loci) > 1 or model.rate_prior.iid:
            self._add("every mu", mu_weight=1, together=True, with_means=True, period=2)
            if self.clock.relaxed:
                self._add("every sigma2", sigma2_weight=1, with_means=True, period=2)
        for row, name in enumerate(("mu_bar", "sigma2_bar")):
            if name in model.parameters.rows:
                self._add(name, index=row, end_locus=0)

    def _for_hyperparameters(self, weights: dict[int, float]) -> dict[str, int]:
        return self._append(np.array(list(weights), dtype=np.int64), np.array(list(weights.values())))[1]

    def add_time_prior(self, changes: Floats) -> None:
        """Where many `changes` on the branches hold the ages, its parameters move best without them."""
        process, held = self.model.time_prior, np.median(changes) >= FEW_CHANGES
        ways: list[dict[str, Any]] = [
            self._for_hyperparameters({index: 1.0}) for index in range(len(process.parameters))
        ]
        estimated = isinstance(process, EstimatedBirthDeath | AgeRatios)
        if isinstance(process, EstimatedBirthDeath):  # at high turnover, the first keeps the birth rate
            ways.append(self._for_hyperparameters({0: 1.0, 1: -1.0}) if process.sampling else {"keeps_peak": True})
        repeats = (2 if len(self.model.loci) == 1 else 4) if held else 1
        for number, way in enumerate(ways):
            self._add("time prior", number, end_locus=0, repeats=repeats, **way)
            if estimated:
                self._add("time prior with ages", number, together=True, period=4 if held else 1, **way)

    def add_lineages(self, state: State, variances: Floats) -> None:
        """`variances` are the loci's typical sigma2."""
        nodes, first = self.tree.preorder[1:], len(self.model.time_prior.parameters)
        # Where the data hold the rates, a new draw of all effects given those is enough.
        own = state.lineages[nodes]
        loose = (own["precision"] * variances.mean() / own["n_loci"] < HELD) | (
            self.tree.parent[nodes] == self.tree.root
        )
        periods, clades = np.where(loose, 1, 4), self.clade_size[nodes]
        moves = [
            self._made("lineage", nodes, period=periods, start=self.rank[nodes], stop=self.rank[nodes] + 1),
            self._made(
                "clade lineage", nodes, period=2 * periods * _period(clades), together=True, **self._for_clade(nodes)
            )[clades > 1],
        ]
        self._moves.append(self._in_preorder(moves))
        self._add("new effects", effects=kinds.REDRAWN, untuned=True)
        given_rates = {"effects": kinds.GIVEN_RATES, "with_means": True}
        self._add("mu with effects", mu_weight=1, **given_rates)
        self._add("variance with effects", sigma2_weight=1, **given_rates)
        given_data, every = {"effects": kinds.GIVEN_DATA, "with_means": True, "period": 2}, {}
        for number in range(len(self.model.lineage_variances)):
            span, every[first + number] = self._for_hyperparameters({first + number: 1.0}), 1.0
            self._add("variance with effects", 1 + number, **given_rates, **span)
            self._add("variance with rates", 1 + number, **given_data, **span)
        self._add("variance with rates", sigma2_weight=1, **given_data, **self._for_hyperparameters(every))

    def _in_preorder(self, moves: list[Records]) -> Records:
        joined = np.concatenate(moves)
        return joined[np.argsort(self.rank[joined["key"] % (1 << 24)], kind="stable")]

    def add_rates(
        self, locus: int, state: State, shrinkages: Floats, ridges: Iterable[tuple[int, Ints, Floats]]
    ) -> None:
        nodes, own = self.tree.preorder[1:], state.loci[locus]
        places = locus * self.tree.n_nodes + nodes
        pieces = state.pieces[places]
        seen = pieces["branch"] >= 0
        leads = np.isin(places, state.coordinates["piece"][own["first_branch"] : own["first_parameter"]])
        reach = self._reach(shrinkages)[nodes] if self.clock.inherited else np.ones(len(nodes), dtype=np.int64)
        free = ~seen | (pieces["sibling"] != places) | ((reach > 1) & (shrinkages[nodes] > FOLLOWED))
        span = self._for_clade(nodes) | ({} if self.clock.inherited else {"stop": self.rank[nodes] + 1})
        moves = [
            self._made("length", nodes, locus, index=pieces["branch"])[leads & self.model.has_likelihood],
            self._made("rate", nodes, locus, period=_period(reach), together=True, **span)[free],
        ]
        for branch, members, weights in ridges:
            node = state.pieces[state.coordinates[own["first_branch"] + branch]["piece"]]["node"]
            below = state.pieces["node"][state.coordinates["piece"][own["first_branch"] + members]]
            self._on_ridges.update(self.free_ages.group_of[np.intersect1d(below, self.tree.parent[below])].tolist())
            moves.append(self._made("ridge", node, locus, **self._append(own["first_branch"] + members, weights)[1]))
        self._moves.append(self._in_preorder(moves))

    def add_trajectory(self) -> None:
        """These must come last."""
        self._add("ramp", repeats=0)
        self._add("trajectory", repeats=0)

    def add_ridge_ages(self) -> None:
        """Where only the sum of the lengths above and below a node is known, its age moves best at fixed rates."""
        for group in sorted(self._on_ridges):
            self._add("age on a ridge", group, non_centred=True, **self._for_ages({group: 1.0}))

    def _reach(self, shrinkages: Floats) -> Ints:
        """How many pieces follow each node's rate."""
        reach, follows, parent = [1] * self.tree.n_nodes, (shrinkages > FOLLOWED).tolist(), self.tree.parent.tolist()
        for node in self.tree.upward:
            reach[parent[node]] += reach[node] * follows[node]
        return np.array(reach)

    def add_locus(self, locus: int, state: State, couplings: Floats) -> None:
        """`couplings` is how far all log rates go with each log parameter."""
        self._add("mu", locus=locus, mu_weight=1, together=True)
        if self.clock.relaxed:
            self._add("sigma2", locus=locus, sigma2_weight=1)
            self._add("spread", locus=locus, sigma2_weight=1)
            if self.model.has_likelihood:
                self._add("all rates", locus=locus, mu_weight=1, non_centred=True, period=4)
        for number, coupling in enumerate(couplings):
            row = state.loci[locus]["first_parameter"] + number
            self._add("substitution", number, locus=locus, index=row, mu_weight=coupling, non_centred=True)


def _joined(parts: list[Records]) -> Records:
    """np.concatenate would compare every part's fields, at a greater cost than making them."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), parts[0].dtype)


def _period(reach: Any) -> Any:
    return 2 ** np.log2(reach / CHEAP_CLADE).clip(0).astype(np.int64)
