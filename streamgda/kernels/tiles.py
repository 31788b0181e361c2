"""Predicting many complete numeric rows with one Gaussian member, a tile of rows at a time.

The row kernels put a sample's features in the lanes. Here the lanes hold rows, so each number that
is read from the model serves many samples. A tile is cut into strips of two lanes of rows.
"""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.limits import LARGEST, MAX_CLASSES
from streamgda.kernels.batches import transpose
from streamgda.kernels.elementary import exp
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    Integers,
    Lanes,
    below,
    kernel,
    load,
    load_rest,
    lowest_bit,
    prefetch,
    spread,
    store,
    summing,
)
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant
from streamgda.kernels.state import DIAGONAL, POOLED, Gaussian, Statistics
from streamgda.kernels.steps import LABELS, SCORES

STRIP = 2 * LANES
# Multiplied out, LDA's score is a difference of large terms. Past this size it would lose digits.
LARGEST_TERM = 1e5
NEAR_TIE = 1e-7  # rounding could give a label other than the row kernels'
ONE_LEADER = float(MAX_CLASSES)


class Tile(Struct):
    """A batch, room for its answers, and one thread's room for a tile of t rows."""

    numbers: Floats = array("ab", keep="constant")
    by_column: int = constant(int)  # then `numbers` has a row for each feature
    slots: Integers = array("d", np.int64, "constant")  # every feature of the model, once
    wanted: int = constant(int)
    best: Integers = array("r", np.int64)  # for LABELS
    figures: Floats = array("kn")  # for the rest
    columns: Floats = array("dt")
    strips: Floats = array("swl")  # by slot, in whole lanes. The last is QDA's scratch
    scores: Floats = array("kt")
    intercepts: Floats = array("k")
    tops: Floats = array("t")
    totals: Floats = array("t")  # NaN for a row that is left to the row kernels


@Entry
def predict_tiles(statistics: Statistics, tile: Tile, start: int, stop: int) -> int:
    """Answer these rows, with fresh inverses. Returns how many it left, as -1 or NaN."""
    member, left = statistics.gaussians[0], 0
    blank = 0.0 if _set_intercepts(member, tile.intercepts) else math.nan
    for first in range(start, stop, len(tile.tops)):
        size = min(len(tile.tops), stop - first)
        for row in range(size):
            tile.tops[row], tile.totals[row] = -math.inf, blank
        if not tile.by_column:
            transpose(tile.numbers, first, 0, tile.columns)
        _fill_strips(statistics, tile, first, size)
        if member.shape == POOLED:
            _score_pooled(member, tile, size)
        elif member.shape == DIAGONAL:
            _score_diagonal(member, tile, size)
        else:
            _score_per_class(member, tile, size)
        for k in range(len(tile.scores)):
            for row in range(size):
                score, top = tile.scores[k, row], tile.tops[row]
                tile.tops[row] = score if score > top else top
        left += _label(tile, first, size) if tile.wanted == LABELS else _weigh(tile, first, size)
    return left


@summing
def _set_intercepts(member: Gaussian, intercepts: Floats) -> bool:
    """The part of each score that no row changes. False if LDA's would lose digits."""
    memory, exact = member.memory, True
    for k in range(len(intercepts)):
        constant = size = 0.0
        if member.shape == POOLED:
            for j in range(memory.sample.features):
                term = member.projected[k, j] * (memory.recent.mean[k, j] - member.centre[j])
                constant, size = constant + term, size + abs(term)
            constant *= member.divisor[0]
            exact &= size * member.divisor[0] < LARGEST_TERM
        else:
            constant = member.log_det[k]
            if member.shape != DIAGONAL:
                constant += member.rounding[k] - memory.active * member.log_divisor[k]
        prior = math.log(memory.recent.weight[k] + memory.alpha * memory.unit)
        intercepts[k] = (memory.log_prior[k] if memory.fixed_priors else prior) - 0.5 * constant
    return exact


@kernel
def _fill_strips(statistics: Statistics, tile: Tile, first: int, size: int) -> None:
    """Also leave out the rows with a value that may be wild or out of range."""
    ranges, member = statistics.ranges, statistics.gaussians[0]
    columns, start = (tile.numbers, first) if tile.by_column else (tile.columns, 0)
    for column in range(len(columns)):
        j = tile.slots[column]
        low, high = max(ranges.safe_low[j], -LARGEST), min(ranges.safe_high[j], LARGEST)
        centre = member.centre[j] if member.shape == POOLED else 0.0
        for row in range(0, size, LANES):
            if tile.by_column:  # meanwhile, the next tile comes from memory
                prefetch(columns[column], start + size + row)
            else:
                prefetch(tile.numbers[first], (len(columns) + column) * size + row)
            lanes = load_rest(columns[column], start + row)
            store(tile.strips[row // STRIP, j], row % STRIP, lanes - centre)
            unsafe = below(lanes, low) | below(high, lanes)
            while unsafe:
                tile.totals[row + lowest_bit(unsafe)], unsafe = math.nan, unsafe & unsafe - 1


@kernel
def _multiply(matrix: Floats, i: int, strip: Floats, start: int, stop: int) -> tuple[Lanes, ...]:
    """matrix[i : i + 4, start:stop] @ strip[start:stop]. Its last row fills up the four."""
    last = len(matrix) - 1
    first, second = matrix[i], matrix[min(i + 1, last)]
    third, fourth = matrix[min(i + 2, last)], matrix[min(i + 3, last)]
    a = b = c = d = e = f = g = h = spread(0.0)
    for j in range(start, stop):
        x, y = load(strip[j], 0), load(strip[j], LANES)
        a, b, c, d = a + first[j] * x, b + first[j] * y, c + second[j] * x, d + second[j] * y
        e, f, g, h = e + third[j] * x, f + third[j] * y, g + fourth[j] * x, h + fourth[j] * y
    return a, b, c, d, e, f, g, h


@kernel
def _put(tile: Tile, k: int, row: int, factor: float, x: Lanes, y: Lanes) -> None:
    if k < len(tile.scores):
        store(tile.scores[k], row, tile.intercepts[k] + factor * x)
        store(tile.scores[k], row + LANES, tile.intercepts[k] + factor * y)


@kernel
def _score_pooled(member: Gaussian, tile: Tile, size: int) -> None:
    features, divisor = len(tile.slots), member.divisor[0]
    for k in range(0, len(tile.scores), 4):
        for row in range(0, size, STRIP):
            strip = tile.strips[row // STRIP]
            a, b, c, d, e, f, g, h = _multiply(member.projected, k, strip, 0, features)
            _put(tile, k, row, divisor, a, b)
            _put(tile, k + 1, row, divisor, c, d)
            _put(tile, k + 2, row, divisor, e, f)
            _put(tile, k + 3, row, divisor, g, h)


@kernel
def _score_diagonal(member: Gaussian, tile: Tile, size: int) -> None:
    mean, inverse = member.memory.recent.mean, member.inverse_variance
    for k in range(0, len(tile.scores), 2):
        other = min(k + 1, len(tile.scores) - 1)
        for row in range(0, size, STRIP):
            strip = tile.strips[row // STRIP]
            a = b = c = d = spread(0.0)
            for j in range(len(tile.slots)):
                x, y = load(strip[j], 0), load(strip[j], LANES)
                p, q = x - mean[k, j], y - mean[k, j]
                r, s = x - mean[other, j], y - mean[other, j]
                a, b = a + p * inverse[k, j] * p, b + q * inverse[k, j] * q
                c, d = c + r * inverse[other, j] * r, d + s * inverse[other, j] * s
            _put(tile, k, row, -0.5, a, b)
            _put(tile, k + 1, row, -0.5, c, d)


@kernel
def _score_per_class(member: Gaussian, tile: Tile, size: int) -> None:
    features, delta = len(tile.slots), tile.strips[len(tile.strips) - 1]
    for k in range(len(tile.scores)):
        mean, precision = member.memory.recent.mean[k], member.precision[k]
        for row in range(0, size, STRIP):
            strip = tile.strips[row // STRIP]
            for j in range(features):
                store(delta[j], 0, load(strip[j], 0) - mean[j])
                store(delta[j], LANES, load(strip[j], LANES) - mean[j])
            x = y = spread(0.0)
            for i in range(0, features, 4):  # what lies left of the diagonal counts twice
                p, q = _close(_multiply(precision, i, delta, 0, i), delta, i)
                r, s = _close(_multiply(precision, i, delta, i, i + 4), delta, i)
                x, y = x + 2.0 * p + r, y + 2.0 * q + s
            _put(tile, k, row, -0.5 * member.divisor[k], x, y)


@kernel
def _close(products: tuple[Lanes, ...], strip: Floats, i: int) -> tuple[Lanes, Lanes]:
    """The sum of the four products, each times its feature of the strip."""
    a, b, c, d, e, f, g, h = products
    p, q, r, s = strip[i], strip[i + 1], strip[i + 2], strip[i + 3]
    x = a * load(p, 0) + c * load(q, 0) + e * load(r, 0) + g * load(s, 0)
    return x, b * load(p, LANES) + d * load(q, LANES) + f * load(r, LANES) + h * load(s, LANES)


@kernel
def _label(tile: Tile, first: int, size: int) -> int:
    """Each class that leads adds its slot and ONE_LEADER. Unlike a branch, that vectorises."""
    tops, totals, left = tile.tops, tile.totals, 0
    for k in range(len(tile.scores)):
        for row in range(size):
            behind = tops[row] - tile.scores[k, row]
            totals[row] += (ONE_LEADER + k) * (not behind > NEAR_TIE + 1e-13 * abs(tops[row]))
    for row in range(size):
        clear = totals[row] < 2 * ONE_LEADER
        tile.best[first + row] = int((totals[row] if clear else ONE_LEADER - 1) - ONE_LEADER)
        left += not clear
    return left


@kernel
def _weigh(tile: Tile, first: int, size: int) -> int:
    """The softmax or its logarithm. A total is NaN unless the best score is finite and none NaN."""
    tops, totals, logs, left = tile.tops, tile.totals, tile.wanted == SCORES, 0
    for k in range(len(tile.scores)):
        for row in range(size):
            behind = tile.scores[k, row] - tops[row]
            share = exp(behind)
            tile.scores[k, row] = behind if logs else share
            totals[row] += share
    for row in range(size):
        left += totals[row] != totals[row]
        tops[row] = 1 / totals[row]
    if logs:
        for row in range(size):
            tops[row] = -math.log(totals[row])
    for k in range(len(tile.scores)):
        for row in range(size):
            score = tile.scores[k, row]
            tile.figures[k, first + row] = score + tops[row] if logs else score * tops[row]
    return left
