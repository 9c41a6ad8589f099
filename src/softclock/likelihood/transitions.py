"""Transition matrices inside kernels: the compiled twin of `Process.spectrum` and `Process.transition_matrices`."""

import math

from softclock.arrays import Floats
from softclock.jit import bare_kernel, inline_kernel
from softclock.likelihood.simd import apply, load, load_matrix, magnitude, store

# A spectrum is four square matrices. RIGHT has an eigenvector in each row, and LEFT in each column. VALUES has the
# eigenvalues in its first row.
RIGHT, LEFT, IDENTITY, VALUES = range(4)


@bare_kernel
def decompose(frequencies: Floats, terms: Floats, parameters: Floats, spectrum: Floats) -> None:
    n_states = len(frequencies)
    vectors, symmetric = spectrum[RIGHT], spectrum[LEFT]
    mean_rate = 0.0
    for x in range(n_states):
        leaving = 0.0
        for y in range(n_states):
            exchange = terms[0, x, y]
            for term in range(1, len(terms)):
                exchange += parameters[term - 1] * terms[term, x, y]
            symmetric[x, y] = exchange * math.sqrt(frequencies[x] * frequencies[y])
            leaving += exchange * frequencies[y]
            vectors[x, y] = spectrum[IDENTITY, x, y] = x == y
        symmetric[x, x] = -leaving
        mean_rate += leaving * frequencies[x]
    _diagonalise(symmetric, vectors)

    stationary = 0
    for x in range(n_states):
        spectrum[VALUES, 0, x] = -abs(symmetric[x, x]) / mean_rate
        if symmetric[x, x] > symmetric[stationary, stationary]:
            stationary = x
    spectrum[VALUES, 0, stationary] = 0.0
    for x in range(n_states):
        root = math.sqrt(frequencies[x])
        for mode in range(n_states):
            spectrum[LEFT, x, mode] = vectors[mode, x] * root
            spectrum[RIGHT, mode, x] = vectors[mode, x] / root


@inline_kernel
def _diagonalise(matrix: Floats, vectors: Floats) -> None:
    """Jacobi's rotations. LAPACK would cost SciPy's import, and more time than this on a 4 x 4 matrix."""
    size = len(matrix)
    for _ in range(30):
        rotated = False
        for p in range(size):
            for q in range(p):
                off = matrix[p, q]
                if not abs(off) > 1e-17 * (abs(matrix[p, p]) + abs(matrix[q, q])):
                    continue
                rotated = True
                gap = (matrix[q, q] - matrix[p, p]) / (2 * off)
                tangent = math.copysign(1.0, gap) / (abs(gap) + math.sqrt(gap * gap + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                sine = tangent * cosine
                first, second = matrix[p, p] - tangent * off, matrix[q, q] + tangent * off
                for x in range(size):
                    a, b = matrix[p, x], matrix[q, x]
                    matrix[p, x] = matrix[x, p] = cosine * a - sine * b
                    matrix[q, x] = matrix[x, q] = sine * a + cosine * b
                    a, b = vectors[p, x], vectors[q, x]
                    vectors[p, x], vectors[q, x] = cosine * a - sine * b, sine * a + cosine * b
                matrix[p, p], matrix[q, q], matrix[p, q], matrix[q, p] = first, second, 0.0, 0.0
        if not rotated:
            return


@inline_kernel
def fill_transitions(states: tuple[int, ...], spectrum: Floats, rates: Floats, length: float, out: Floats) -> None:
    """For each rate class, the columns of P(from, to) one after another."""
    n_states = len(states)
    area = n_states * n_states
    for rate_class in range(len(rates)):
        for mode in range(n_states):
            out[rate_class, 0, mode] = math.expm1(spectrum[VALUES, 0, mode] * rates[rate_class] * length)
    right = load_matrix(states, spectrum, RIGHT * area)
    for rate_class in range(len(rates)):
        decay = load(states, out, rate_class * area)
        for column in range(0, area, n_states):
            change = apply(right, decay * load(states, spectrum, LEFT * area + column))
            # Rounding can push a probability that is all but 0 below it.
            store(out, rate_class * area + column, magnitude(change + load(states, spectrum, IDENTITY * area + column)))
