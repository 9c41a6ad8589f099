"""Log rates as white noise: Laplace's approximation to their posterior given the ages and all else.

This takes out what no fixed Gaussian could follow: the rates narrow with sigma2, and move against the durations. It is
only a change of coordinates, so a clock or a likelihood that it describes badly costs precision and adds no bias.
"""

from collections.abc import Callable
from functools import reduce
from operator import mul

import numpy as np

from softclock.analyses.evidence.gaussians import Gaussians
from softclock.arrays import Floats
from softclock.likelihood.hessian import gradient_and_hessian
from softclock.likelihood.surface import surface_of
from softclock.model.specification import Model
from softclock.model.tree import Tree
from softclock.parallel import stop_if_asked
from softclock.sampling.posterior.rates import LEAST_SIGMA2
from softclock.sampling.target import Target

LONGEST = 3.0  # a log length, above the centre's, at which the likelihood is expanded
BATCH_NUMBERS, FEW_LOCI = 2**21, 16  # in a batch of matrices for every locus; one locus's should fit the cache
CENTRE_DRAWS = 200

Settle = Callable[[Gaussians, Floats], Floats]  # gives values to a part of the positions, from its Gaussians


class _Data:
    """A locus's likelihood, with the exact derivatives at a centre and a Poisson count's shape in each length."""

    def __init__(self, model: Model, index: int, centre: Floats) -> None:
        locus, n_branches = model.loci[index], model.loci[index].tree.n_branches
        gradient, curvature = gradient_and_hessian(surface_of(locus, model.substitution), centre)
        hessian = curvature.block(np.arange(len(centre)))
        self.log_centre, self.slope = np.log(centre), model.power * gradient * centre
        values, vectors = np.linalg.eigh(-model.power * hessian * np.outer(centre, centre) - np.diag(self.slope))
        information = (vectors * values.clip(0)) @ vectors.T
        self.own, self.shared = information.diagonal(), information - np.diag(information.diagonal())
        branch = np.delete(locus.tree.branch_of_piece, model.tree.root)
        self.members = (branch[:, None] == np.arange(n_branches)).astype(float)  # piece x branch
        self.by_pieces = self.members @ information[:n_branches, :n_branches] @ self.members.T


class _Locus:
    """Its branches in a batch of draws. A deviation is a piece's log rate less log mu."""

    def __init__(self, data: _Data, durations: Floats, log_mu: Floats, log_parameters: Floats) -> None:
        self.data, self.log_mu, spans = data, log_mu[:, None], durations @ data.members
        self.shares = durations * ((1 / spans) @ data.members.T)
        self.offsets = np.hstack([np.log(spans) + self.log_mu, log_parameters]) - data.log_centre

    def bend(self, deviations: Floats) -> Floats:
        """Added to the deviations, this makes a branch's log length linear in them. It has a Jacobian of 1."""
        members = self.data.members
        linear = (self.shares * deviations) @ members
        return np.log((self.shares * np.exp(deviations - linear @ members.T)) @ members) @ members.T

    def likelihood(self, near: Floats | None) -> Gaussians:
        """Of the deviations, expanded near those or else at the centre's lengths."""
        data, n_branches = self.data, self.data.members.shape[1]
        point = self.offsets.copy()
        point[:, :n_branches] = 0 if near is None else point[:, :n_branches] + (self.shares * near) @ data.members
        point = point.clip(None, LONGEST)
        roots = np.exp(point / 2)
        slope = data.slope - data.own * np.expm1(point) - roots * (2 * (roots - 1) @ data.shared)
        slope, roots, mean = (each[:, :n_branches] @ data.members.T for each in (slope, roots, point - self.offsets))
        scale = self.shares * roots
        precision = data.by_pieces * scale[:, :, None]
        precision *= scale[:, None]
        return Gaussians(precision, self.shares * slope).shifted(mean)


class RateNoise:
    """The noise is laid out as the rates are, at the end of a position."""

    def __init__(self, target: Target, positions: Floats) -> None:
        self.target, model = target, target.model
        points = zip(*map(target.coordinates, positions[:: 1 + len(positions) // CENTRE_DRAWS]), strict=True)
        self.data = [_Data(model, index, np.mean(own, axis=0).clip(1e-9)) for index, own in enumerate(points)]

    def convert(self, positions: Floats, to_noise: bool) -> Floats:
        """In place, between rates and noise. Returns the log Jacobians of the rates by the noise."""
        size = 1 + BATCH_NUMBERS // (self.target.model.tree.n_nodes**2 * max(len(self.data), FEW_LOCI))
        batches = (positions[start : start + size] for start in range(0, len(positions), size))
        return np.concatenate([_Batch(self.target, self.data, batch, to_noise).convert() for batch in batches])


class _Batch:
    """Positions that are being converted. All that the Gaussians depend on is the same on both sides."""

    def __init__(self, target: Target, data: list[_Data], positions: Floats, to_noise: bool) -> None:
        model, self.tree, self.ages = target.model, target.model.tree, target.ages(positions)
        assert model.clock.sigma2_prior
        self.parts, self.to_noise, self.log_jacobian = (
            model.parameters.split(positions),
            to_noise,
            np.zeros(len(positions)),
        )
        durations = np.delete(self.tree.durations(self.ages), self.tree.root, axis=1)
        self.loci = [
            _Locus(own, durations, log_mu, positions[:, places])
            for own, log_mu, places in zip(data, self.parts["mu"].T, target.substitution_places, strict=True)
        ]
        self.sigma2 = np.exp(self.parts["sigma2"].T).clip(LEAST_SIGMA2 * model.clock.sigma2_prior.mean)
        self.priors = [_clock(self.tree, self.ages, each, model.clock.inherited) for each in self.sigma2]
        self.lineage_variances = [np.exp(self.parts[row.name][:, 0]) for row in model.lineage_variances]

    def convert(self) -> Floats:
        """One step of Newton's method finds where to expand the likelihood."""
        stop_if_asked()
        rough = self._conditionals([locus.likelihood(None) for locus in self.loci], lambda own, _: own.mean)
        likelihoods = [locus.likelihood(own.mean) for locus, own in zip(self.loci, rough, strict=True)]
        found = self._conditionals(likelihoods, self._exchange)
        for locus, own, rates in zip(self.loci, found, np.split(self.parts["rates"], len(found), axis=1), strict=True):
            if self.to_noise:
                rates += locus.bend(rates) - locus.log_mu
            self._exchange(own, rates)
            if not self.to_noise:
                rates += locus.log_mu - locus.bend(rates)
        return self.log_jacobian

    def _exchange(self, gaussians: Gaussians, stored: Floats) -> Floats:
        """Values for noise, or noise for values. Returns the values either way."""
        values = stored.copy() if self.to_noise else gaussians.from_noise(stored)
        stored[:] = gaussians.to_noise(values) if self.to_noise else values
        self.log_jacobian += gaussians.log_jacobian
        return values

    def _conditionals(self, likelihoods: list[Gaussians], settle: Settle) -> list[Gaussians]:
        priors = self.priors
        if self.lineage_variances:
            pairs = zip(likelihoods, self.sigma2, strict=True)
            seen = (own.blurred(sigma2).shifted(sigma2[:, None] / 2) for own, sigma2 in pairs)
            effects = self._lineages(reduce(mul, seen), settle)
            priors = [prior.shifted(effects) for prior in priors]
        return list(map(mul, priors, likelihoods))

    def _lineages(self, seen: Gaussians, settle: Settle) -> Floats:
        """Settles the mixed clock's effects, of which the loci have `seen` so much, and then their inherited part."""
        inherited = _clock(self.tree, self.ages, self.lineage_variances[0], True)
        if len(self.lineage_variances) == 1:
            return settle(inherited * seen, self.parts["lineages"])
        variance = self.lineage_variances[1]
        drift = -variance[:, None] / 2
        effects = settle(inherited.blurred(variance).shifted(drift) * seen, self.parts["lineages"])
        rest = Gaussians.about(effects - drift, np.eye(effects.shape[1]) / variance[:, None, None])
        settle(inherited * rest, self.parts["inherited"])
        return effects


def _clock(tree: Tree, ages: Floats, sigma2: Floats, inherited: bool) -> Gaussians:
    """The prior of the deviations under a log-normal clock."""
    size = tree.n_nodes - 1
    if not inherited:
        return Gaussians(np.eye(size) / sigma2[:, None, None], np.full((len(ages), size), -0.5))
    durations, stems = tree.durations(ages), np.arange(tree.root, tree.n_nodes)
    trio = np.array([stems, *tree.child_pairs[stems].T])
    stem, left, right = times = durations[:, trio].swapaxes(0, 1)
    weights = 2 * times / (sigma2[:, None] * (left * right + stem * (left + right)))
    # Each two of a stem and its daughters are held together in proportion to the duration of the third.
    links = np.zeros((len(ages), tree.n_nodes, tree.n_nodes))
    for first, second, weight in zip(np.roll(trio, 1, axis=0), np.roll(trio, 2, axis=0), weights, strict=True):
        links[:, first, second] = links[:, second, first] = -weight
    links[:, range(tree.n_nodes), range(tree.n_nodes)] = -links.sum(axis=2)
    drift = -sigma2[:, None] * (ages[:, [tree.root]] - ages - durations / 2) / 2
    return Gaussians.about(np.delete(drift, tree.root, 1), np.delete(np.delete(links, tree.root, 1), tree.root, 2))
