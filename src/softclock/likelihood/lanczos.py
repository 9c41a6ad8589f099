"""A symmetric matrix's extreme directions, from a few of its products (Lanczos 1950)."""

from collections.abc import Callable

import numpy as np

from softclock.arrays import Floats


def krylov_projection(times: Callable[[Floats], Floats], start: Floats, n_products: int) -> tuple[Floats, Floats]:
    """Orthonormal rows that span `start` and its repeated products, and the matrix in that basis."""
    basis, products, vector = np.zeros((0, len(start))), [], start
    for _ in range(n_products):
        size = np.linalg.norm(vector)
        for _ in range(2):  # once leaves rounding errors that grow
            vector = vector - (basis @ vector) @ basis
        if not np.linalg.norm(vector) > 1e-8 * size:
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        products.append(vector := times(basis[-1]))
    projected = basis @ np.transpose(products)
    return basis, (projected + projected.T) / 2
