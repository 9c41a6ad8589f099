"""The list of moves that make one iteration."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.model.specification import Clock
from softclock.sampling.adaptation.directions import AgeRegression, directions, smooth_pace
from softclock.sampling.moves.ages import (
    ENTRY,
    LEAP,
    LENGTH,
    MOVE,
    RATE,
    RIDGE,
    SCALE,
    SLIDE,
    SPREAD,
    SQUEEZE,
    STRETCH,
    SWAP,
    WARP,
)
from softclock.sampling.posterior.state import Records, State
from softclock.sampling.target import Target

# What each move is for, with its kind and first step. A role's place here is part of the keys in checkpoints.
ROLES = {
    "age": (SLIDE, 0.5),
    "followers": (STRETCH, 0.05),
    "clade": (STRETCH, 0.05),
    "slice": (WARP, 0.3),
    "leap": (LEAP, 1.0),
    "clade leap": (LEAP, 1.0),
    "tree leap": (LEAP, 1.0),
    "squeeze": (SQUEEZE, 0.2),
    "whole tree": (STRETCH, 0.05),
    "pace": (STRETCH, 0.05),
    "length": (LENGTH, 2.0),
    "ridge": (RIDGE, 2.0),
    "rate": (RATE, 1.0),
    "mu": (SCALE, 0.2),
    "all rates": (SCALE, 0.02),
    "sigma2": (SCALE, 0.3),
    "spread": (SPREAD, 0.3),
    "every mu": (SCALE, 0.1),
    "every sigma2": (SPREAD, 0.2),
    "mu_bar": (SCALE, 0.5),
    "sigma2_bar": (SCALE, 0.5),
    "parameter": (SCALE, 0.2),
    "swap": (SWAP, 1.2),
}
FOLLOWED = 0.5  # the give above which a branch's rate is worth moving with its clade's
CHEAP_CLADE = 8  # a move that reaches more branches runs less often
SLICE_NODES, FEW_CHANGES, MANY_KNOTS, LARGE_TREE = 4, 3, 20, 100


def carried(keys: Ints, values: Floats, moves: Records, defaults: Floats) -> Floats:
    """What was tuned for the moves with these keys, laid out for a new schedule."""
    _, old, new = np.intersect1d(keys, moves["key"], assume_unique=True, return_indices=True)
    found = defaults.copy()
    found[new] = values[old]
    return found


class Schedule:
    """Moves on the same loci stand together and in preorder, so that a block of them stays in one part of the tree."""

    def __init__(self, target: Target) -> None:
        self.target, self.tree, self.n_loci = target, target.model.tree, len(target.model.loci)
        self.correlated = target.model.clock == Clock.CORRELATED
        self.rank = np.argsort(self.tree.preorder)
        self.clade_size = 2 * np.ptp(self.tree.tip_range, axis=1) - 1
        self._moves: list[Records] = []
        self._entries: list[Records] = []
        self._n_entries = 0
        self.every_node = self._for_ages(dict.fromkeys(range(len(target.groups)), 1.0))

    @property
    def moves(self) -> Records:
        return np.concatenate(self._moves)

    @property
    def entries(self) -> Records:
        return np.concatenate(self._entries)

    def _append(self, nodes: Ints, weights: Floats) -> tuple[Records, dict[str, int]]:
        entries = np.zeros(len(nodes), ENTRY)
        entries["node"], entries["weight"] = nodes, weights
        self._entries.append(entries)
        self._n_entries += len(nodes)
        return entries, {"start": self._n_entries - len(nodes), "stop": self._n_entries}

    def _for_ages(self, weights: dict[int, float]) -> dict[str, int]:
        """Entries for these free ages, and for the branches whose durations they change."""
        moved = {node: weight for group, weight in weights.items() for node in self.target.groups[group]}
        concerned = {child: 0.0 for node in moved for child in self.tree.children[node]} | moved
        nodes = np.array(sorted(concerned, key=self.rank.__getitem__))
        entries, span = self._append(nodes, np.array([concerned[node] for node in nodes.tolist()]))
        entries["leader"] = self.target.leaders[self.target.group_of[nodes]] == nodes
        entries["clade_size"] = self.clade_size[nodes]
        return span

    def _for_clade(self, nodes: Any) -> dict[str, Any]:
        return {"start": self.rank[nodes], "stop": self.rank[nodes] + self.clade_size[nodes]}

    def _made(self, role: str, index: Any = 0, locus: int | None = None, **fields: Any) -> Records:
        moves, (kind, step) = np.zeros(np.size(index), MOVE), ROLES[role]
        first, end = (0, self.n_loci) if locus is None else (locus, locus + 1)
        key = (list(ROLES).index(role) << 48) + (first << 24) + index
        defaults = {"kind": kind, "step": step, "first_locus": first, "end_locus": end, "branch": -1}
        for name, value in ({"period": 1, "repeats": 1} | defaults | fields | {"key": key}).items():
            moves[name] = value
        return moves

    def _add(self, role: str, index: int = 0, **fields: Any) -> None:
        self._moves.append(self._made(role, index, **fields))

    def add_ages(self, ages: Floats, regression: AgeRegression | None, efforts: Floats) -> None:
        """`efforts` is how many times over each free age is to be moved."""
        target, tree = self.target, self.tree
        followers = dict(directions(regression)) if regression else {}
        depth = [0] * tree.n_nodes
        for node in tree.internal[1:]:
            depth[node] = depth[tree.parent[node]] + 1
        tries = np.append(efforts.round(), 1)[target.group_of]  # by node
        for group, node in enumerate(target.leaders.tolist()):
            calibration = target.model.calibrations.get(node)
            # Bounds, and the conditional prior's jumps, keep a calibrated node's steps short.
            self._add("age", group, repeats=tries[node] + bool(calibration), **self._for_ages({group: 1.0}))
            if len(weights := followers.get(group, {})) > 1:
                self._add("followers", group, repeats=tries[node], **self._for_ages(weights))
            if self.clade_size[node] > 3:
                # Slices of 4, 8, 16... nodes at every 1, 2, 4... levels cover even a ladder at every scale.
                effort = tries[[node, *tree.children[node]]].max() * (2 if calibration else 1)
                self._add_clade(group, ages, SLICE_NODES * (depth[node] & -depth[node]), effort)
            if calibration:
                self._add_leaps(group)

    def _clade(self, node: int) -> tuple[dict[str, int], bool]:
        """Its entries, and whether it has braced nodes, whose partners elsewhere must go along."""
        target, groups = self.target, self.target.group_of[node : node + self.clade_size[node] // 2]
        if target.model.braces and any(len(target.groups[group]) > 1 for group in groups):
            return self._for_ages(dict.fromkeys(groups.tolist(), 1.0)), True
        return self._for_clade(node), False

    def _add_clade(self, group: int, ages: Floats, slice_nodes: int, effort: float) -> None:
        node = self.target.leaders[group]
        span, braced = self._clade(node)
        self._add(
            "clade", group, period=_period((span["stop"] - span["start"]) / (2 * effort - 1)), together=True, **span
        )
        if node != self.tree.root and not braced:
            floor = self.target.floors[node]
            heights = np.sort(ages[node : node + self.clade_size[node] // 2]) - floor
            lowest = max(heights[-slice_nodes - 1], 0) if slice_nodes < len(heights) else 0
            how_often = {"repeats": effort // 2} if effort > 1 else {"period": 2}
            cut = lowest / (ages[self.tree.parent[node]] - floor)
            self._add("slice", group, cut=cut, together=True, **how_often, **span)

    def _add_leaps(self, group: int) -> None:
        node = self.target.leaders[group]
        first, end = np.searchsorted(self.target.anchors["node"], [node, node + self.clade_size[node] // 2])
        leap = {"fixed": True, "first_anchor": first}
        self._add("leap", group, end_anchor=first + 1, period=2, **leap, **self._for_ages({group: 1.0}))
        if self.clade_size[node] > 3:
            span = self._clade(node)[0]
            period = 4 * _period(span["stop"] - span["start"])
            self._add("clade leap", group, end_anchor=end, period=period, together=True, **leap, **span)

    @property
    def _whole_tree(self) -> dict[str, Any]:
        """Time scaled one way and the rates the other, so that no branch length changes."""
        return {"mu_weight": -1, "sigma2_weight": -self.correlated, "bars": True, **self.every_node}

    def add_squeezes(self, changes: Floats) -> None:
        """They pay where few `changes` on the branches leave the ages free, and where many knots leave narrow slots."""
        nodes = np.array(list(self.target.model.calibrations))
        period = 1 if np.median(changes) < FEW_CHANGES else 2 if len(nodes) > MANY_KNOTS else 8
        self._moves.append(self._made("squeeze", nodes, node=nodes, period=period, **self.every_node))
        inner = nodes[nodes != self.tree.root]
        if len(inner) > 1:
            self._moves.append(self._made("swap", inner, node=inner, period=2, fixed=True, **self.every_node))

    def add_whole_tree(self, regression: AgeRegression | None) -> None:
        model, whole = self.target.model, self.every_node
        tries = 3 if self.tree.n_tips > LARGE_TREE else 1  # there the scale is the slowest mode, and these cost little
        self._add("whole tree", repeats=tries, **self._whole_tree)
        self._add("tree leap", end_anchor=len(model.calibrations), period=2, fixed=True, **self._whole_tree)
        if regression:
            calibrated = set(self.target.group_of[list(model.calibrations)].tolist())
            pace = smooth_pace(regression, calibrated) if model.tip_ages is None else regression.pace
            self._add("pace", repeats=tries, mu_weight=1, bars=True, **self._for_ages(dict(enumerate(pace.tolist()))))
        if self.n_loci > 1 or model.rate_prior.iid:
            self._add("every mu", mu_weight=1, together=True, bars=True, period=2, **whole)
            if self.target.relaxed:
                self._add("every sigma2", sigma2_weight=1, bars=True, period=2, **whole)
        if model.rate_prior.iid:
            self._add("mu_bar", mu_weight=1, bars=True, end_locus=0)
        if self.target.relaxed and model.sigma2_prior and model.sigma2_prior.iid:
            self._add("sigma2_bar", sigma2_weight=1, bars=True, end_locus=0)

    def add_rates(self, locus: int, state: State, gives: Floats, ridges: Iterable[tuple[int, Ints, Floats]]) -> None:
        nodes, own = self.tree.preorder[1:], state.loci[locus]
        places = locus * self.tree.n_nodes + nodes
        pieces = state.pieces[places]
        seen = pieces["branch"] >= 0
        leads = np.isin(places, state.branches["piece"][own["first_branch"] : own["first_parameter"]])
        reach = self._reach(gives)[nodes] if self.correlated else np.ones(len(nodes), dtype=np.int64)
        free = ~seen | (pieces["sibling"] != places) | ((reach > 1) & (gives[nodes] > FOLLOWED))
        span = self._for_clade(nodes) | ({} if self.correlated else {"stop": self.rank[nodes] + 1})
        moves = [
            self._made("length", nodes, locus, branch=pieces["branch"])[leads & self.target.has_likelihood],
            self._made("rate", nodes, locus, period=_period(reach), together=True, **span)[free],
        ]
        for branch, members, weights in ridges:
            node = state.pieces[state.branches[own["first_branch"] + branch]["piece"]]["node"]
            moves.append(self._made("ridge", node, locus, **self._append(own["first_branch"] + members, weights)[1]))
        joined = np.concatenate(moves)
        self._moves.append(joined[np.argsort(self.rank[joined["key"] % (1 << 24)], kind="stable")])

    def _reach(self, gives: Floats) -> Ints:
        """How many pieces follow each node's rate."""
        reach, follows, parent = [1] * self.tree.n_nodes, (gives > FOLLOWED).tolist(), self.tree.parent.tolist()
        for node in self.tree.upward:
            reach[parent[node]] += reach[node] * follows[node]
        return np.array(reach)

    def add_locus(self, locus: int, state: State, couplings: Floats) -> None:
        """`couplings` is how far all log rates go with each log parameter."""
        whole = self.every_node
        self._add("mu", locus=locus, mu_weight=1, together=True, **whole)
        if self.target.relaxed:
            self._add("sigma2", locus=locus, sigma2_weight=1, **whole)
            self._add("spread", locus=locus, sigma2_weight=1, **whole)
            if self.target.has_likelihood:
                self._add("all rates", locus=locus, mu_weight=1, loose=True, period=4, **whole)
        for index, coupling in enumerate(couplings):
            branch = state.loci[locus]["first_parameter"] + index
            self._add("parameter", index, locus=locus, branch=branch, mu_weight=coupling, loose=True, **whole)


def _period(reach: Any) -> Any:
    return 2 ** np.log2(reach / CHEAP_CLADE).clip(0).astype(np.int64)
