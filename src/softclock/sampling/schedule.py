"""The list of moves that make one iteration. Retuning changes their weights and periods, never their order."""

import os
from typing import Any

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.model.specification import Clock, Likelihood
from softclock.sampling.directions import AgeRegression, directions
from softclock.sampling.moves import ENTRY, LENGTH, MOVE, RATE, SCALE, SLIDE, SPREAD, STRETCH
from softclock.sampling.state import Records, State
from softclock.sampling.target import Target

FIRST_STEPS = {SLIDE: 0.5, STRETCH: 0.05, LENGTH: 2.0, RATE: 1.0, SCALE: 0.2, SPREAD: 0.3}
FOLLOWED = 0.5  # the give above which a branch's rate is worth moving with its clade's
CHEAP_CLADE = 16  # a rate move that reaches more pieces runs less often


def schedule(
    target: Target, state: State, gives: Floats, regression: AgeRegression | None, ridges: Floats
) -> tuple[Records, Records]:
    """The moves and their entries.

    `gives` is by locus and node. `ridges` is how far all log rates of a locus go with each log parameter."""
    builder = _Builder(target)
    if target.relaxed or target.model.likelihood != Likelihood.FIXED:
        builder.add_ages(regression)
    builder.add_whole_tree(regression)
    for locus, locus_ridges in enumerate(target.by_locus(ridges)):
        if target.relaxed:
            builder.add_rates(locus, state, gives[locus])
        builder.add_locus(locus, state, gives[locus], locus_ridges)
    return np.concatenate(builder.moves), np.concatenate(builder.entries)


class _Builder:
    def __init__(self, target: Target) -> None:
        self.target, self.tree, self.n_loci = target, target.model.tree, len(target.model.loci)
        self.correlated = target.model.clock == Clock.CORRELATED
        self.rank = np.argsort(self.tree.preorder)
        self.clade_size = 2 * np.ptp(self.tree.tip_range, axis=1) - 1
        self.moves: list[Records] = []
        self.entries: list[Records] = []
        self.n_entries = 0
        self.every_node = self._entries(dict.fromkeys(range(len(target.groups)), 1.0))

    def _entries(self, weights: dict[int, float]) -> dict[str, int]:
        """For these free ages, and the branches whose durations they change."""
        moved = {node: weight for group, weight in weights.items() for node in self.target.groups[group]}
        concerned = {child: 0.0 for node in moved for child in self.tree.children[node]} | moved
        nodes = np.array(list(concerned))
        order = np.argsort(self.rank[nodes])
        entries, nodes = np.zeros(len(nodes), ENTRY), nodes[order]
        entries["node"], entries["weight"] = nodes, np.array(list(concerned.values()))[order]
        entries["leader"] = self.target.leaders[self.target.group_of[nodes]] == nodes
        entries["clade_size"] = self.clade_size[nodes]
        self.entries.append(entries)
        self.n_entries += len(nodes)
        return {"start": self.n_entries - len(nodes), "stop": self.n_entries}

    def _moves(self, kind: int, count: int = 1, locus: int | None = None, **fields: Any) -> Records:
        moves = np.zeros(count, MOVE)
        first, end = (0, self.n_loci) if locus is None else (locus, locus + 1)
        defaults = {"step": FIRST_STEPS[kind], "first_locus": first, "end_locus": end, "branch": -1, "period": 1}
        for name, value in (defaults | fields | {"kind": kind}).items():
            moves[name] = value
        return moves

    def _add(self, kind: int, **fields: Any) -> None:
        self.moves.append(self._moves(kind, **fields))

    def add_ages(self, regression: AgeRegression | None) -> None:
        followers = dict(directions(regression)) if regression else {}
        for group in range(len(self.target.groups)):
            alone = self._entries({group: 1.0})
            self._add(SLIDE, **alone)
            if len(followers.get(group, ())) > 1:
                self._add(STRETCH, **self._entries(followers[group]))
            else:
                self._add(STRETCH, period=0, **alone)
            if os.environ.get("CL"):
                node = self.target.leaders[group]
                k = (self.clade_size[node] - 1) // 2
                self._add(
                    STRETCH,
                    period=0 if k < 2 else 2 ** int(max(0, np.log2(k / int(os.environ["CL"])))),
                    **self._entries({g: 1.0 for g in self.target.group_of[node : node + k].tolist()}),
                )

    def add_whole_tree(self, regression: AgeRegression | None) -> None:
        model = self.target.model
        self._add(STRETCH, mu_weight=-1, sigma2_weight=-self.correlated, bars=True, **self.every_node)
        if not self.target.relaxed and model.likelihood == Likelihood.FIXED:
            return
        paced = self._entries(dict(enumerate(regression.pace.tolist()))) if regression else self.every_node
        self._add(STRETCH, mu_weight=1, bars=True, period=regression is not None, **paced)
        if self.n_loci > 1 or model.rate_prior.iid:
            self._add(SCALE, mu_weight=1, bars=True, **self.every_node)
            if self.target.relaxed:
                self._add(SPREAD, sigma2_weight=1, bars=True, **self.every_node)
        if model.rate_prior.iid:
            self._add(SCALE, mu_weight=1, bars=True, end_locus=0)
        if self.target.relaxed and model.sigma2_prior and model.sigma2_prior.iid:
            self._add(SCALE, sigma2_weight=1, bars=True, end_locus=0)

    def add_rates(self, locus: int, state: State, gives: Floats) -> None:
        """In preorder, so that a block of moves stays in one part of the tree."""
        nodes = self.tree.preorder[1:]
        places = locus * self.tree.n_nodes + nodes
        pieces = state.pieces[places]
        seen = pieces["branch"] >= 0
        leads = seen & np.isin(places, state.branches["piece"]) & self.target.has_likelihood
        reach = self._reach(gives)[nodes] if self.correlated else np.ones(len(nodes), dtype=np.int64)
        useful = ~seen | (pieces["sibling"] != places) | ((reach > 1) & (gives[nodes] > FOLLOWED))
        starts = self.every_node["start"] + self.rank[nodes]
        stops = starts + (self.clade_size[nodes] if self.correlated else 1)
        periods = useful * 2 ** np.log2(reach / CHEAP_CLADE).clip(0).astype(np.int64)
        lengths = self._moves(LENGTH, len(nodes), locus, branch=pieces["branch"], period=leads)
        rates = self._moves(RATE, len(nodes), locus, start=starts, stop=stops, period=periods)
        possible = np.column_stack([leads, useful | self.correlated])
        self.moves.append(np.column_stack([lengths, rates])[possible])

    def _reach(self, gives: Floats) -> Ints:
        """How many pieces follow each node's rate."""
        reach, follows, parent = [1] * self.tree.n_nodes, (gives > FOLLOWED).tolist(), self.tree.parent.tolist()
        for node in self.tree.upward:
            reach[parent[node]] += reach[node] * follows[node]
        return np.array(reach)

    def add_locus(self, locus: int, state: State, gives: Floats, ridges: Floats) -> None:
        model, whole = self.target.model, self.every_node
        if self.target.relaxed or model.likelihood != Likelihood.FIXED:
            self._add(SCALE, locus=locus, mu_weight=1, **whole)
        if self.target.relaxed:
            self._add(SCALE, locus=locus, sigma2_weight=1, **whole)
            self._add(SPREAD, locus=locus, sigma2_weight=1, **whole)
            self._add(
                SCALE, locus=locus, mu_weight=1, loose=True, step=0.02, period=self.target.has_likelihood, **whole
            )
        for branch, ridge in enumerate(ridges, state.loci[locus]["first_parameter"]):
            self._add(SCALE, locus=locus, branch=branch, mu_weight=ridge, loose=True, **whole)
