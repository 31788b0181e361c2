"""Small symmetric linear algebra. A `width` is a multiple of four, padded with zeros."""

from __future__ import annotations

import math

import numba
import numpy as np

from streamgda.kernels.compile import kernel, summing
from streamgda.kernels.state import Floats

# From here on LAPACK repays the cost of a call through Python.
LAPACK_SIZE = 72
CACHED_ROWS = 32


@kernel
def padded(size: int) -> int:
    return (size + 3) & ~3


@summing
def dot(left: Floats, right: Floats, width: int) -> float:
    total = 0.0
    for i in range(width):
        total += left[i] * right[i]
    return total


@summing
def multiply(matrices: Floats, g: int, vector: Floats, width: int, out: Floats) -> None:
    """out = matrices[g] @ vector"""
    for block in range(width >> 2):
        j = 4 * block
        first = second = third = fourth = 0.0
        for i in range(width):
            first += vector[i] * matrices[g, j, i]
            second += vector[i] * matrices[g, j + 1, i]
            third += vector[i] * matrices[g, j + 2, i]
            fourth += vector[i] * matrices[g, j + 3, i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = first, second, third, fourth


@summing
def quadratic_form(matrices: Floats, g: int, vector: Floats, width: int) -> float:
    """vector @ matrices[g] @ vector, reading only half of a symmetric matrix."""
    total = 0.0
    for block in range(width >> 2):
        j = 4 * block
        first, second, third, fourth = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        for i in range(j + 4):
            pair = first * matrices[g, j, i] + second * matrices[g, j + 1, i]
            column = pair + third * matrices[g, j + 2, i] + fourth * matrices[g, j + 3, i]
            total += column * vector[i] * (2.0 if i < j else 1.0)
    return total


@kernel
def add_outer(matrices: Floats, g: int, vector: Floats, sign: float, width: int) -> None:
    """matrices[g] += sign * outer(vector, vector), which stays exactly symmetric if sign is ±1."""
    for j in range(width):
        factor = sign * vector[j]
        for i in range(width):
            matrices[g, j, i] += factor * vector[i]


@kernel
def add_products(
    matrix: Floats, rows: int, left: Floats, right: Floats, count: int, width: int
) -> None:
    """matrix[:rows] += left[:count].T @ right[:count], in one pass through memory."""
    for start in range(0, rows, CACHED_ROWS):
        stop = min(start + CACHED_ROWS, rows)
        for block in range(count >> 2):
            a = 4 * block
            for j in range(start, stop):
                first, second = left[a, j], left[a + 1, j]
                third, fourth = left[a + 2, j], left[a + 3, j]
                for i in range(width):
                    pair = first * right[a, i] + second * right[a + 1, i]
                    matrix[j, i] += pair + third * right[a + 2, i] + fourth * right[a + 3, i]
        for a in range(count & ~3, count):
            for j in range(start, stop):
                factor = left[a, j]
                for i in range(width):
                    matrix[j, i] += factor * right[a, i]


@kernel
def multiply_in_logs(log: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log) * product by a factor, taking a logarithm only when range demands it."""
    if 1e-100 < factor < 1e100 and 1e-100 < product < 1e100:
        return log, product * factor
    return log + math.log(product) + math.log(factor), 1.0


@kernel
def new_block(size: int) -> Floats:
    """Room for `invert`: a matrix at [0], with two more rows to work in."""
    return np.empty((1, padded(size) + 2, padded(size)))


@kernel
def invert(block: Floats, size: int) -> tuple[float, float]:
    """Invert a positive definite block in place.

    Returns its log determinant, and the least share of a variable's variance that the variables
    before it leave unexplained: near zero, the matrix is singular and the rest is meaningless.
    """
    if size >= LAPACK_SIZE:
        with numba.objmode(log_det="float64", least="float64"):
            log_det, least = _invert_with_lapack(block, size)
        return log_det, least
    return _sweep(block, size)


def _invert_with_lapack(block: Floats, size: int) -> tuple[float, float]:
    from scipy.linalg import lapack

    matrix = block[0, :size, :size]
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return 0.0, 0.0
    pivots = factor.diagonal() ** 2
    least = (pivots / matrix.diagonal()).min()
    lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    np.add(lower, lower.T, out=matrix)
    np.fill_diagonal(matrix, lower.diagonal())
    return np.log(pivots).sum(), least


@kernel
def _sweep(block: Floats, size: int) -> tuple[float, float]:
    """Beaton's sweep operator: one rank-one update for each variable leaves minus the inverse."""
    width = block.shape[2]
    column, diagonal = block[0, width], block[0, width + 1]
    for j in range(width):
        diagonal[j] = block[0, j, j]
        for i in range(size if j < size else 0, width):
            block[0, j, i] = 0.0
    log_det, product, least = 0.0, 1.0, 1.0
    for j in range(size):
        pivot = block[0, j, j]
        if not pivot > 2.0**-52 * diagonal[j]:
            pivot = 2.0**-52 * diagonal[j]
        least = min(least, pivot / diagonal[j])
        log_det, product = multiply_in_logs(log_det, product, pivot)
        root = 1.0 / math.sqrt(pivot)
        for i in range(width):
            column[i] = block[0, j, i] * root
        add_outer(block, 0, column, -1.0, width)
        for i in range(size):
            block[0, i, j] = block[0, j, i] = column[i] * root
        block[0, j, j] = -1.0 / pivot
    for j in range(size):
        for i in range(width):
            block[0, j, i] = -block[0, j, i]
    return log_det + math.log(product), least


@kernel
def largest(values: Floats, size: int) -> int:
    best, top = 0, values[0]
    for k in range(1, size):
        if values[k] > top:
            best, top = k, values[k]
    return best


@kernel
def softmax(scores: Floats, size: int, out: Floats) -> None:
    top, total = scores[largest(scores, size)], 0.0
    for k in range(size):
        out[k] = math.exp(scores[k] - top)
        total += out[k]
    for k in range(size):
        out[k] /= total
