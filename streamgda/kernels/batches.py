"""The loops between BLAS calls, for batches of complete numeric rows."""

from __future__ import annotations

import math

import numpy as np

from streamgda.kernels.ranges import (
    add_value,
    count_outside,
    follow_range,
    has_news,
    is_news,
    is_wild,
    isolated,
    range_of,
)
from streamgda.kernels.runtime.language import Floats, Integers, float_bits, from_bits, kernel
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant
from streamgda.kernels.state import Statistics

LOG_2 = math.log(2)
LEAST_EXPONENT = -1022  # of a normal float
ROUNDER = 1.5 * 2.0**52  # added to a float, it leaves the nearest whole number in the low bits
# Taylor's series of 2**x. It is within 1e-14 for |x| <= 1/2.
_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11 = (LOG_2**n / math.factorial(n) for n in range(1, 12))


class Chunk(Struct):
    numbers: Floats = array("rd", keep="constant")
    slots: Integers = array("d", np.int64, "constant")  # every feature of the model, once
    in_order: int = constant(int)
    labels: Integers = array("r", np.int64, "constant")
    weights: Floats = array("r", keep="constant")
    totals: Floats = array("3kd")  # each class's origin, sums and squares
    residuals: Floats = array("sd")  # empty, or for each residual times the root of its weight


@Entry
def sum_residuals(chunk: Chunk) -> None:
    for row in range(len(chunk.numbers)):
        k, weight, values = chunk.labels[row], chunk.weights[row], chunk.numbers[row]
        origin, sums, squares = chunk.totals[0, k], chunk.totals[1, k], chunk.totals[2, k]
        if len(chunk.residuals):
            root, residuals = math.sqrt(weight), chunk.residuals[row]
            for j in range(len(values)):
                residuals[j] = root * (values[j] - origin[j])
        for j in range(len(values)):
            residual = values[j] - origin[j]
            sums[j] += weight * residual
            squares[j] += weight * residual * residual


@Entry
def screen_chunk(statistics: Statistics, chunk: Chunk) -> bool:
    """Follow the ranges through the rows. False at the first value that may be wild."""
    ranges, size = statistics.ranges, chunk.numbers.shape[1]
    ranges.settled = True
    for row in range(len(chunk.numbers)):
        values = chunk.numbers[row] if chunk.in_order else statistics.sample.values
        for column in range(0 if chunk.in_order else size):
            values[chunk.slots[column]] = chunk.numbers[row, column]
        for j in range(size if has_news(ranges, values, size) else 0):
            if is_news(ranges, j, values[j]):
                usual = not (ranges.alert[j] or is_wild(range_of(ranges, j), values[j]))
                if add_value(ranges, j, values[j]) and usual:
                    start, stop = isolated(ranges, j)
                    usual = stop - start == ranges.distinct[j]
                if ranges.guarding and not usual:
                    return False
                follow_range(statistics, j)
    return True


class Slab(Struct):
    """Some rows of a matrix that is laid out by row or by column."""

    cells: Floats = array("ab", keep="constant")
    by_column: int = constant(int)
    start: int = constant(int)
    low: Floats = array("d", keep="constant")
    high: Floats = array("d", keep="constant")
    unusual: Floats = array("r")


@Entry
def flag_unusual(slab: Slab) -> None:
    """Count the values of each row that lie outside their bounds."""
    cells, low, high, unusual = slab.cells, slab.low, slab.high, slab.unusual
    for row in range(len(unusual)):
        by_row = not slab.by_column
        unusual[row] = count_outside(cells[slab.start + row], low, high, len(low)) if by_row else 0
    for j in range(len(low) if slab.by_column else 0):
        column, least, most = cells[j], low[j], high[j]
        for row in range(len(unusual)):
            value = column[slab.start + row]
            unusual[row] += 1.0 if (value < least) | (value > most) else 0.0


class Transposition(Struct):
    columns: Floats = array("dn", keep="constant")
    start: int = constant(int)
    out: Floats = array("rd")


@Entry
def copy_transposed(job: Transposition) -> None:
    """out = columns[:, start:].T, eight columns at a time so that each cache line fills at once."""
    columns, out = job.columns, job.out
    for top in range(0, len(out), 256):
        for first in range(0, len(columns), 8):
            for row in range(top, min(top + 256, len(out))):
                for j in range(first, min(first + 8, len(columns))):
                    out[row, j] = columns[j, job.start + row]


class Whitened(Struct):
    values: Floats = array("kar", keep="constant")
    offsets: Floats = array("ka", keep="constant")
    scores: Floats = array("kr")


@Entry
def subtract_squares(job: Whitened) -> None:
    """scores[k, row] -= the sum over axes of (values[k, axis, row] - offsets[k, axis])²"""
    for k in range(len(job.scores)):
        for axis in range(job.offsets.shape[1]):
            offset, values, scores = job.offsets[k, axis], job.values[k, axis], job.scores[k]
            for row in range(len(scores)):
                scores[row] -= (values[row] - offset) * (values[row] - offset)


class Scores(Struct):
    scores: Floats = array("kr")
    intercepts: Floats = array("k", keep="constant")
    out: Floats = array("kn")
    start: int = constant(int)
    tops: Floats = array("r")
    totals: Floats = array("r")


@Entry
def normalise(job: Scores) -> None:
    """out[:, start:] = the softmax of each column of scores + intercepts. Overwrites `scores`.

    A column's total is NaN unless its scores are numbers and the best is finite.
    """
    tops, totals = job.tops, job.totals
    for row in range(len(tops)):
        tops[row], totals[row] = -math.inf, 0.0
    for k in range(len(job.out)):
        scores, intercept = job.scores[k], job.intercepts[k]
        for row in range(len(tops)):
            score = scores[row] + intercept
            tops[row] = score if score > tops[row] else tops[row]
    for k in range(len(job.out)):
        scores, intercept = job.scores[k], job.intercepts[k]
        for row in range(len(tops)):
            scores[row] = share = _exp(scores[row] + intercept - tops[row])
            totals[row] += share
    for row in range(len(tops)):
        tops[row] = 1 / totals[row]
    for k in range(len(job.out)):
        scores, shares = job.scores[k], job.out[k]
        for row in range(len(tops)):
            shares[job.start + row] = scores[row] * tops[row]


@kernel
def _exp(x: float) -> float:
    """For x <= 0. Unlike `math.exp` it vectorises."""
    exponent = x * (1 / LOG_2)
    rounded = exponent + ROUNDER
    rest = exponent - (rounded - ROUNDER)
    square = rest * rest  # two short chains are quicker than one long one
    odd = _1 + square * (_3 + square * (_5 + square * (_7 + square * (_9 + square * _11))))
    even = 1 + square * (_2 + square * (_4 + square * (_6 + square * (_8 + square * _10))))
    power = (odd * rest + even) * from_bits(float_bits(rounded) + 1023 << 52)
    return 0.0 if exponent < LEAST_EXPONENT else power
