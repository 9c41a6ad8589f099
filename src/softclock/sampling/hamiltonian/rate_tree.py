"""A clock as a tree of Gaussian steps, with the branch lengths' estimates as observations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from softclock.arrays import Floats, Ints, Records
from softclock.model.specification import Model
from softclock.sampling.hamiltonian import state as types
from softclock.sampling.posterior.state import State
from softclock.sampling.target import Target


def rate_tree(target: Target, state: State, centre: Floats, places: Ints) -> tuple[Records, int, Records, Records]:
    """The vertices, how many are informed, the pieces and the branches. `places` are the numbers', in a position."""
    model = target.model
    vertices, of_pieces = _Vertices(model, state.addresses, places.tolist()).laid_out()
    durations = model.tree.durations(target.ages(centre))
    durations[model.tree.root] = 2
    vertices["variance"] = np.exp(centre[places])[vertices["scale"]] * durations[vertices["node"]] / 2
    pieces, branches = _observations(state, of_pieces, np.exp(target.log_lengths(centre)).ravel())
    vertices, n_informed = _informed_first(vertices, pieces)
    _contract_sums(vertices, n_informed, pieces, branches)
    return vertices, n_informed, pieces, branches


@dataclass
class _Vertices:
    """Makes them a layer at a time. A layer has one for each node's branch, and the root's entry is vertex 0."""

    model: Model
    addresses: Ints
    places: list[int]  # of the numbers
    layers: list[Records] = field(default_factory=lambda: [np.zeros(1, types.VERTEX)])
    count: int = 1

    def laid_out(self) -> tuple[Records, Ints]:
        """The vertices, and that of each piece."""
        model = self.model
        shared, n_loci = np.zeros(model.tree.n_nodes, np.int64), len(model.loci)
        if model.lineage_variances:
            shared = self._inherited("sigma2_inherited", "inherited" if n_loci > 1 else "lineages", 0, -1)
        if len(model.lineage_variances) > 1:
            shared = self._independent("sigma2_independent", "lineages", 0, -1, shared)
        of_pieces = [
            self._inherited("sigma2", "rates", locus, locus)
            if model.clock.inherited
            else self._independent("sigma2", "rates", locus, locus, shared)
            for locus in range(n_loci * model.clock.relaxed)
        ]
        return np.concatenate(self.layers), np.ravel(of_pieces).astype(np.int64)

    def _layer(self, variance: str, values: str, locus: int, mu: int) -> tuple[Records, Ints]:
        table, tree = self.model.parameters, self.model.tree
        layer, first = np.zeros(tree.n_nodes - 1, types.VERTEX), table.places[values].start + locus * (tree.n_nodes - 1)
        layer["address"], layer["mu"] = self.addresses[first : first + len(layer)], mu
        layer["scale"], layer["node"] = self.places.index(table.places[variance].start) + locus, tree.root
        self.layers.append(layer)
        self.count += len(layer)
        return layer, np.insert(np.arange(self.count - len(layer), self.count), tree.root, 0)

    def _independent(self, variance: str, values: str, locus: int, mu: int, parents: Ints) -> Ints:
        layer, numbers = self._layer(variance, values, locus, mu)
        layer["parent"] = np.delete(parents, self.model.tree.root)
        return numbers

    def _inherited(self, variance: str, values: str, locus: int, mu: int) -> Ints:
        tree, (layer, numbers) = self.model.tree, self._layer(variance, values, locus, mu)
        layer["node"] = np.delete(np.arange(tree.n_nodes), tree.root)
        splits, above = layer[tree.root :].copy(), tree.parent[layer["node"]] - tree.root
        splits["parent"], splits["address"] = numbers[tree.root + 1 :], -1
        layer["parent"] = np.where(above > 0, self.count + above - 1, 0)
        self.layers.append(splits)
        self.count += len(splits)
        return numbers


def _observations(state: State, of_pieces: Ints, lengths: Floats) -> tuple[Records, Records]:
    """A compound branch's precision is divided as its length is, and `length` holds each piece's share."""
    seen = np.flatnonzero(state.pieces["branch"] >= 0)
    seen = seen[np.argsort(state.pieces["branch"][seen], kind="stable")]
    tuned, rows = state.pieces[seen], np.arange(len(state.coordinates))
    pieces, branches = np.zeros(len(seen), types.PIECE), np.zeros(len(rows), types.BRANCH)
    pieces["length"] = lengths[seen] / np.bincount(tuned["branch"], lengths[seen])[tuned["branch"]]
    pieces["precision"], pieces["node"] = tuned["precision"] * pieces["length"], tuned["node"]
    pieces["vertex"], branches["estimate"][tuned["branch"]] = of_pieces[seen], tuned["estimate"]
    branches["start"], branches["stop"] = (np.searchsorted(tuned["branch"], rows, side) for side in ("left", "right"))
    branches["mu"], branches["contraction"] = state.coordinates["locus"], 1
    return pieces, branches


def _informed_first(vertices: Records, pieces: Records) -> tuple[Records, int]:
    """And each part by depth: then parents come first, and a pass seldom waits for the vertex before."""
    informed, parent = np.zeros(len(vertices), dtype=bool), vertices["parent"].astype(int)
    informed[0] = informed[pieces["vertex"]] = True
    depth, above = np.sign(np.arange(len(vertices))), parent
    while above.any():  # by doubling
        informed[above[informed]] = True
        depth, above = depth + depth[above], above[above]
    order = np.lexsort((vertices["node"], depth, ~informed))
    rank, vertices = np.argsort(order), vertices[order]
    vertices["parent"], pieces["vertex"] = rank[vertices["parent"]], rank[pieces["vertex"]]
    return vertices, int(informed.sum())


def _contract_sums(vertices: Records, n_informed: int, pieces: Records, branches: Records) -> None:
    """For those that the data measure more closely than the clock would let a shift move them."""
    parent, variance = vertices["parent"].tolist(), vertices["variance"].tolist()
    children: list[list[int]] = [[] for _ in range(n_informed)]
    for index in range(1, n_informed):
        children[parent[index]].append(index)
    for row in np.flatnonzero(branches["stop"] > branches["start"] + 1):
        own = pieces[branches["start"][row] : branches["stop"][row]]
        weights = dict(_weights(own["vertex"].tolist(), parent, children, variance))
        mean = own["length"] @ [weights[index] for index in own["vertex"].tolist()]
        strained = {*weights, *(child for index in weights for child in children[index])}
        strain = sum((weights.get(each, 0) - weights.get(parent[each], 0)) ** 2 / variance[each] for each in strained)
        precision, of_clock = own["precision"].sum(), strain / mean**2
        if precision > of_clock:
            loose = 1 / (1 / precision + 1 / of_clock)
            own["precision"] *= loose / precision
            branches["contraction"][row] = math.sqrt((loose + of_clock / 2) / (precision + of_clock / 2))
            vertices["weight"][list(weights)] = np.array(list(weights.values())) / mean


def _weights(
    of_pieces: list[int], parent: list[int], children: list[list[int]], variance: list[float]
) -> Iterator[tuple[int, float]]:
    """For the pieces and the splits between them: the variance of the steps to the nearest vertex that stays."""
    members = sorted({*of_pieces, *(parent[each] for each in of_pieces if parent[parent[each]] in of_pieces)})
    above: dict[int, float] = {}
    below: dict[int, float] = {}
    for index in members:
        above[index] = variance[index] + above.get(parent[index], 0)
    for index in reversed(members):
        below[index] = min((variance[child] + below.get(child, 0) for child in children[index]), default=math.inf)
        yield index, min(above[index], below[index])
