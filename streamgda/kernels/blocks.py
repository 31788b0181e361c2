"""The loops between BLAS calls, for batches of complete numeric rows."""

from __future__ import annotations

import math

import numpy as np

from streamgda.kernels.compile import entry, kernel
from streamgda.kernels.state import Floats, Integers

LOG_2 = math.log(2)
LEAST_EXPONENT = -1022  # of a normal float
# Taylor's series of 2**x, highest power first. It is within 1e-14 for |x| <= 1/2.
POWER_SERIES = tuple(LOG_2**n / math.factorial(n) for n in range(11, -1, -1))


@entry
def sum_residuals(
    numbers: Floats, labels: Integers, weights: Floats, totals: Floats, residuals: Floats
) -> None:
    """Add rows to their class's sums about its origin. `totals` is origins, sums and squares.

    If `residuals` has room, it gets each row's residual times the root of its weight.
    """
    origins, sums, squares = totals[0], totals[1], totals[2]
    for row in range(len(numbers)):
        k, weight = labels[row], weights[row]
        if len(residuals):
            root = math.sqrt(weight)
            for j in range(numbers.shape[1]):
                residuals[row, j] = root * (numbers[row, j] - origins[k, j])
        for j in range(numbers.shape[1]):
            residual = numbers[row, j] - origins[k, j]
            sums[k, j] += weight * residual
            squares[k, j] += weight * residual * residual


@entry
def copy_transposed(columns: Floats, start: int, out: Floats) -> None:
    """out = columns[:, start:].T, eight columns at a time so that each cache line fills at once."""
    width = len(columns)
    for block in range(width >> 3):
        for row in range(len(out)):
            for j in range(8):
                out[row, 8 * block + j] = columns[8 * block + j, start + row]
    for j in range(width & ~7, width):
        for row in range(len(out)):
            out[row, j] = columns[j, start + row]


@entry
def subtract_squares(whitened: Floats, offsets: Floats, scores: Floats) -> None:
    """scores[k, row] -= the sum over axes of (whitened[k, axis, row] - offsets[k, axis])²"""
    for k in range(len(scores)):
        for axis in range(offsets.shape[1]):
            offset = offsets[k, axis]
            for row in range(scores.shape[1]):
                scores[k, row] -= (whitened[k, axis, row] - offset) ** 2


@entry
def normalise(scores: Floats, intercepts: Floats, out: Floats, start: int, totals: Floats) -> None:
    """out[:, start:] = the softmax of each column of scores + intercepts.

    A column's total is NaN unless its best score is finite. Overwrites `scores`.
    """
    size = scores.shape[1]
    tops = np.empty(size)
    for row in range(size):
        tops[row], totals[row] = -math.inf, 0.0
    for k in range(len(out)):
        for row in range(size):
            score = scores[k, row] + intercepts[k]
            scores[k, row] = score
            tops[row] = np.maximum(score, tops[row])
    for k in range(len(out)):
        for row in range(size):
            scores[k, row] = share = _exp(scores[k, row] - tops[row])
            totals[row] += share
    for row in range(size):
        tops[row] = 1 / totals[row]
    for k in range(len(out)):
        shares = out[k, start:]
        for row in range(size):
            shares[row] = scores[k, row] * tops[row]


@kernel
def _exp(x: float) -> float:
    """For x <= 0. Unlike `math.exp` it vectorises."""
    exponent = x * (1 / LOG_2)
    whole = np.rint(exponent if exponent > LEAST_EXPONENT else LEAST_EXPONENT)
    rest, odd, even = exponent - whole, 0.0, 0.0
    for n in range(0, len(POWER_SERIES), 2):  # two short chains are quicker than one long one
        odd = odd * (rest * rest) + POWER_SERIES[n]
        even = even * (rest * rest) + POWER_SERIES[n + 1]
    scale = np.int64(np.int64(np.int32(whole)) + 1023 << 52).view(np.float64)
    return 0.0 if exponent < LEAST_EXPONENT else float((odd * rest + even) * scale)
