"""Directions in which a locus's branch lengths are far less certain than one at a time.

With missing data only the sum of two neighbouring branches may be known, and moves on single branches crawl.
"""

from collections.abc import Iterator

import numpy as np

from softclock.arrays import Floats, Ints
from softclock.likelihood.approximation import Quadratic

LEAST_CORRELATION, MOST_PARTNERS = 0.2, 5
LEAST_GAIN = 2.0  # in variance, over moving the branch alone


def ridges(quadratic: Quadratic, point: Floats, prior_precision: Floats) -> Iterator[tuple[int, Ints, Floats]]:
    """For each branch that gains by it: the branches that go with it, and their changes in length for a typical step.

    `prior_precision` is that of the log lengths, as a share of the likelihood's power.
    """
    n_branches = len(prior_precision)
    precision = quadratic.near(point)[1][:n_branches] + prior_precision
    scale = quadratic.stretch(point)[:n_branches] / np.sqrt(precision)
    taken = np.zeros(n_branches, dtype=bool)
    for branch in np.argsort(precision).tolist():
        if taken[branch]:
            continue
        columns, entries = quadratic.curvature.row(branch)
        partners = (columns != branch) & (columns < n_branches)
        columns, row = columns[partners], abs(entries[partners] * scale[columns[partners]]) * scale[branch]
        columns, row = columns[row > LEAST_CORRELATION], row[row > LEAST_CORRELATION]
        if row.sum() ** 2 < 1 - 1 / LEAST_GAIN:  # too weak to gain that much
            continue
        members = np.append(branch, columns[np.argsort(-row)[:MOST_PARTNERS]])
        local = -quadratic.curvature.block(members) * np.outer(scale[members], scale[members])
        np.fill_diagonal(local, 1)
        covariances = np.linalg.pinv(local, hermitian=True)[0]
        if covariances[0] > LEAST_GAIN:
            taken[members[abs(covariances) > 0.8 * covariances[0]]] = True
            yield branch, members, covariances / np.sqrt(covariances[0] * precision[members]) * point[members]
