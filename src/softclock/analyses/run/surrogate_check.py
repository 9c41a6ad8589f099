"""Would the exact likelihood give the same posterior as its surrogate?

The two posteriors differ by a weight exp(e), where e is the residual in lnL. To first order the mean of a standardised
column x then moves by Cov(x, e), and its variance by Cov(x squared, e). Estimated directly those drown in the noise of
e. But the surrogate's coordinates z are nearly Gaussian, so Stein's identity turns them into E[d] and Cov(x, d), where
d = grad(e) . Cov(z, x). That leaves out all of e that has no bearing on x, and needs few exact evaluations.
"""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softclock.analyses.run.approximation_check import LARGE_SHIFT, other_shifts
from softclock.arrays import Floats
from softclock.model.parameters import age_column
from softclock.runs.verdict import Approximation
from softclock.sampling.adaptation.residuals import Residuals
from softclock.sampling.chains import Chains

N_SCORED, SPACING = 32, 4  # draws that are scored in each round, and how far apart they are
N_BATCHES, BATCH = 5, 100  # and the round's other draws, for Cov(z, x)
MOST_ROUNDS = 8
LARGEST_SHIFT, LARGEST_WIDENING = 1 / 3, 0.15  # of an age's mean and of its spread, in standard deviations
# Past these the first order says too little: the spread of d, and that of e over the root of the number of branches.
LARGEST_ROUGHNESS, LARGEST_RESIDUAL = 0.8, 0.3


class Effects(NamedTuple):
    """Of going from the surrogate to the exact likelihood, on each of `columns`, in its standard deviations."""

    columns: list[str]
    shifts: Floats
    widenings: Floats
    roughness: Floats  # the standard deviation of d
    residual: float  # that of e
    n_scored: int


def effects(chains: Chains) -> Iterator[Effects]:
    """Of ever more draws. `chains` are uncorrected, and have finished their burn-in."""
    target, quadratics = chains.target, chains.quadratics.loci
    columns = {name: place for name, place in chains.tuned_columns.items() if name != "lnL"}
    # The data hold z, so it mixes far faster than the slowest age.
    thinning = 1 + int(chains.progress.autocorrelation_time / 20)
    batches = chains.further_positions(cycle([N_SCORED * SPACING, *[BATCH] * N_BATCHES]), thinning)
    covariance, scored, residuals = _Covariance(), [], []
    while True:
        positions = next(batches)[::SPACING]
        scored.append(target.values(positions, columns))
        residuals.append(Residuals.at(target, quadratics, positions, chains.executor))
        for positions in islice(batches, N_BATCHES):
            loci = zip(quadratics, zip(*map(target.coordinates, positions), strict=True), strict=True)
            z = np.hstack([list(map(quadratic.transformed, points)) for quadratic, points in loci])
            covariance.add(z, target.values(positions, columns))
        values, gradients = map(np.concatenate, zip(*residuals, strict=True))
        with np.errstate(all="ignore"):
            d, x = covariance.projected(gradients), covariance.standardised(np.vstack(scored))
            shifts = d.mean(axis=0)
            found = shifts, (x * (d - shifts)).mean(axis=0) / 2, d.std(axis=0), float(values.std())
        yield Effects(list(columns), *found, len(values))


class _Covariance:
    """Of z with x. A large tree has no room for their matrix of products, and many loci none for every draw of z."""

    def __init__(self) -> None:
        self._x: list[Floats] = []
        self._waiting: list[tuple[NDArray[np.float32], Floats]] = []  # draws that are not yet in `_products`
        self._z = self._origin = np.zeros(())
        self._products: Floats | None = None

    def add(self, z: Floats, x: Floats) -> None:
        if not self._x:
            self._origin = z[0].copy()  # so that single precision is enough
        shifted = (z - self._origin).astype(np.float32)
        self._x.append(x)
        self._waiting.append((shifted, x))
        self._z = self._z + shifted.sum(axis=0, dtype=float)
        if sum(map(len, self._x)) > 2 * x.shape[1]:  # the matrix is now the smaller
            self._products = np.zeros((z.shape[1], x.shape[1])) if self._products is None else self._products
            while self._waiting:
                shifted, x = self._waiting.pop()
                self._products += shifted.T @ (x - self._x[0][0])

    def standardised(self, x: Floats) -> Floats:
        drawn = np.vstack(self._x)
        return (x - drawn.mean(axis=0)) / drawn.std(axis=0)

    def projected(self, gradients: Floats) -> Floats:
        """Each of them times Cov(z, standardised x)."""
        drawn = np.vstack(self._x) - self._x[0][0]
        products = -np.outer(gradients @ self._z, drawn.mean(axis=0))
        if self._products is not None:
            products += gradients @ self._products
        for z, x in self._waiting:
            products += gradients @ z.T @ (x - self._x[0][0])
        return products / len(drawn) / drawn.std(axis=0)


def check_surrogate(chains: Chains) -> Approximation:
    """Nothing short of the exact sampler could show more, so doubt counts against every age."""
    model = chains.target.model
    ages = [age_column(node) for node in model.tree.internal]
    largest_residual = LARGEST_RESIDUAL * math.sqrt(sum(locus.tree.n_branches for locus in model.loci))
    for number, found in enumerate(islice(effects(chains), MOST_ROUNDS), 1):
        shift, widening, roughness = (
            float(abs(each[: len(ages)]).max()) for each in (found.shifts, found.widenings, found.roughness)
        )
        rough = np.max([roughness / LARGEST_ROUGHNESS, found.residual / largest_residual])
        worst = np.max([shift / LARGEST_SHIFT, widening / LARGEST_WIDENING, rough])  # NaN if any is
        margin = (MOST_ROUNDS / number) ** 0.25  # few draws settle only a clear case
        if not 1 / margin < worst < margin**2:
            break
    text = (
        f"The likelihood's expansion at the posterior's centre was checked at {found.n_scored} draws against the exact "
        "likelihood, which "
    )
    if not rough < 1:
        return Approximation(f"{text}has another shape.", ages)
    text += f"would move an age's mean by up to {shift:.2f} standard deviations, and its spread by {widening:.0%}."
    if not worst < 1:
        return Approximation(text, ages)
    others = {name: each for name, each in zip(found.columns, found.shifts, strict=True) if abs(each) > LARGE_SHIFT}
    return Approximation(text + other_shifts(others), others=list(others))
