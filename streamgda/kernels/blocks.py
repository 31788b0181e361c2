"""The loops between BLAS calls, for batches of complete numeric rows."""

from __future__ import annotations

import math

from streamgda.kernels.compile import entry
from streamgda.kernels.state import Floats, Integers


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
