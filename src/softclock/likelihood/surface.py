"""A locus's log likelihood over its branch lengths and parameters, with its gradient and the sites' scores."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.likelihood.adjoint import Derivatives, pass_down
from softclock.likelihood.brownian import character_scores, contrast_log_likelihood
from softclock.likelihood.incremental import Workspace, propose, workspace
from softclock.likelihood.layout import ExactData, Skeleton, pack_sites
from softclock.likelihood.pairs import Pairs
from softclock.likelihood.probes import probe_lengths
from softclock.likelihood.second_derivatives import Scratch, add_second_derivatives, subtract_products
from softclock.model.discrete_gamma import class_rates
from softclock.model.loci import Alignment, Characters, Locus, LocusTree
from softclock.model.substitution import Process, Substitution, parameter_names, state_counts
from softclock.parallel import stop_if_asked

# Patterns are taken in blocks whose messages hold at most this many numbers, so that memory does not grow with them.
GRADIENT_BLOCK, _SCORE_BLOCK = 2**25, 2**20
_FEWEST_PATTERNS = 48
_HOPED_SHARING = 8  # patterns to a row; wide blocks share more, and are narrowed if they turn out too large


class Surface(Protocol):
    n_parameters: int
    n_sites: float

    def value_and_gradient(self, lengths: Floats, parameters: Floats) -> tuple[float, Floats]:
        """The log likelihood, and its derivatives by the lengths and then the parameters."""

    def scores(self, lengths: Floats, parameters: Floats) -> Iterator[Floats]:
        """Blocks (branch x pattern) of each pattern's derivatives by the lengths, times the root of its weight."""


def surface_of(locus: Locus, substitution: Substitution | None) -> Surface:
    if isinstance(locus.data, Characters):
        return CharacterSurface(locus.tree, locus.data)
    assert locus.data is not None and substitution is not None
    return SequenceSurface(locus.tree, locus.data, substitution)


class CharacterSurface:
    def __init__(self, locus_tree: LocusTree, characters: Characters) -> None:
        self._locus = locus_tree, characters
        self.n_parameters = 0
        self.n_sites = float(characters.values.shape[1])

    def value_and_gradient(self, lengths: Floats, parameters: Floats) -> tuple[float, Floats]:
        (scores,) = self.scores(lengths, parameters)
        return float(contrast_log_likelihood(*self._locus, lengths)), scores.sum(axis=1)

    def scores(self, lengths: Floats, parameters: Floats) -> Iterator[Floats]:
        yield character_scores(*self._locus, lengths)


class SequenceSurface:
    def __init__(self, locus_tree: LocusTree, alignment: Alignment, substitution: Substitution) -> None:
        self.n_parameters = len(parameter_names(substitution))
        self.n_sites = alignment.n_sites
        self._alignment, self._substitution = alignment, substitution
        self._process = Process.of(substitution, state_counts(alignment))
        self._skeleton = Skeleton.of(locus_tree)
        self._node_of_branch = 1 + np.argsort(self._skeleton.nodes["branch"][1:])
        self._blocks = list(self._pack(GRADIENT_BLOCK, share_rows=True))
        # The blocks take turns in one workspace, which is harmless as long as nothing is accepted.
        self._work = workspace(max(self._blocks, key=lambda block: len(block.rows)))

    def _pack(self, size: int, share_rows: bool) -> Iterator[ExactData]:
        alignment, substitution = self._alignment, self._substitution
        per_pattern = len(self._skeleton.nodes) * substitution.n_classes * alignment.alphabet.n_states
        start, width = 0, max(_FEWEST_PATTERNS, size * (_HOPED_SHARING if share_rows else 1) // per_pattern)
        while start < len(alignment.weights):
            chosen = slice(start, start + width)
            block = replace(alignment, patterns=alignment.patterns[:, chosen], weights=alignment.weights[chosen])
            packed = pack_sites(self._skeleton, block, self._process, substitution, share_rows=share_rows)
            if packed.nodes["size"][1:].sum() > size and width > _FEWEST_PATTERNS:
                width = max(_FEWEST_PATTERNS, len(block.weights) // 2)
            else:
                start += width
                yield packed

    def _flux(self, parameters: Floats) -> Floats:
        return self._process.frequencies[:, None] * self._process.rate_matrix(parameters)

    def value(self, lengths: Floats, parameters: Floats) -> float:
        lengths, parameters = np.array(lengths, dtype=float), np.array(parameters, dtype=float)
        return sum(propose(block, self._work, 0, lengths, parameters) for block in self._blocks)

    def value_and_gradient(self, lengths: Floats, parameters: Floats) -> tuple[float, Floats]:
        lengths, parameters = np.array(lengths, dtype=float), np.array(parameters, dtype=float)
        flux, found, n_classes = self._flux(parameters), _derivatives_for(self._work), self._substitution.n_classes
        log_likelihood, by_distance, by_matrix = 0.0, np.zeros(()), np.zeros(())
        for block in self._blocks:
            log_likelihood += propose(block, self._work, 0, lengths, parameters)
            if log_likelihood == -np.inf:
                return log_likelihood, np.full(len(lengths) + self.n_parameters, np.nan)
            pass_down(block, self._work, flux, found)
            by_distance = by_distance + found.by_distance[self._node_of_branch]
            if self._process.n_exchange_parameters:
                by_matrix = by_matrix + found.by_matrix[self._node_of_branch]

        rates = self._work.rates[0]
        gradients = [by_distance @ rates]
        if self._process.n_exchange_parameters:
            gradients.append(_exchange_gradient(self._process, parameters, np.outer(lengths, rates).ravel(), by_matrix))
        if n_classes > 1:
            step = 1e-4 * parameters[-1]
            lower, upper = class_rates(n_classes, parameters[-1] + np.array([[-step], [step]]))
            gradients.append([lengths @ by_distance @ (upper - lower) / (2 * step)])
        return log_likelihood, np.concatenate(gradients)

    def scores(self, lengths: Floats, parameters: Floats) -> Iterator[Floats]:
        return (scores for _, _, scores in self._scored_blocks(lengths, parameters))

    def length_hessian(self, lengths: Floats, parameters: Floats, reach: float) -> tuple[Ints, Ints, Floats]:
        """The pairs of branches that are within reach, and the log likelihood's second derivative by each."""
        columns, scratch = np.ascontiguousarray(self._process.rate_matrix(parameters).T), None
        pairs, branches = Pairs.within(reach, self._skeleton, self._alignment), self._skeleton.nodes["branch"]
        first, second, values = branches[pairs.first], branches[pairs.second], np.zeros(len(pairs.near))
        for block, work, scores in self._scored_blocks(lengths, parameters):
            scratch = scratch or Scratch.of(block, pairs.below)
            add_second_derivatives(block, work, columns, scratch, values)
            subtract_products(scores, first, second, values)
        return first[pairs.near], second[pairs.near], values[pairs.near]

    def falls(self, lengths: Floats, parameters: Floats, probed: Floats) -> Floats:
        """How far the log likelihood falls when each branch alone takes its `probed` length."""
        by_node = np.zeros(len(lengths))
        for block, work, scores in self._scored_blocks(lengths, parameters):
            weighted, weights = np.zeros(scores.shape), block.weights[: scores.shape[1]]
            probe_lengths(block, work, probed, weighted.ravel())
            by_node -= np.log(weighted[:, weights > 0] / weights[weights > 0]) @ weights[weights > 0]
        return by_node[self._node_of_branch - 1]

    def _scored_blocks(self, lengths: Floats, parameters: Floats) -> Iterator[tuple[ExactData, Workspace, Floats]]:
        lengths, parameters = np.array(lengths, dtype=float), np.array(parameters, dtype=float)
        flux, work = self._flux(parameters), None
        for block in self._pack(_SCORE_BLOCK, share_rows=False):
            stop_if_asked()
            work = work or workspace(block)  # the first block is the largest
            found = _derivatives_for(work)
            propose(block, work, 0, lengths, parameters)
            pass_down(block, work, flux, found)
            weighted = found.by_row[: len(block.rows)].reshape(len(lengths), -1)
            weights = block.weights[: weighted.shape[1]]
            yield block, work, weighted[self._node_of_branch - 1] / np.sqrt(np.where(weights > 0, weights, 1))


def _derivatives_for(work: Workspace) -> Derivatives:
    shape = work.matrices[:, 0].shape
    return Derivatives(np.empty(len(work.scales)), np.empty(shape[:2]), np.empty(shape))


def _exchange_gradient(process: Process, parameters: Floats, distances: Floats, by_matrix: Floats) -> Floats:
    """The chain rule, from each transition matrix exp(Q distance) to Q and on to its parameters."""
    eigenvalues, right, left = process.spectrum(parameters)
    # In the eigenvectors' basis the first step is a table of divided differences of the exponential.
    larger = np.maximum(eigenvalues[:, None], eigenvalues).reshape(-1, 1)
    gaps = np.maximum(np.abs(eigenvalues[:, None] - eigenvalues).reshape(-1, 1), 1e-30)
    divided = np.exp(larger * distances) * np.expm1(-gaps * distances) / -gaps
    by_pair = np.einsum("ly,jx->jlyx", left, left).reshape(left.size, -1) @ by_matrix.reshape(-1, left.size).T
    by_q = left.T @ np.vecdot(by_pair, divided).reshape(left.shape) @ right.T
    matrix, mean_rate = process.unscaled(process.exchangeabilities(parameters))
    term_matrices, term_rates = process.unscaled(process.terms[1:])
    return (by_q * (term_matrices - matrix * term_rates / mean_rate) / mean_rate).sum(axis=(1, 2))
