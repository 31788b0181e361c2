"""Batches of complete numeric rows: learning them, and the loops around BLAS that predict them."""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.limits import LARGEST
from streamgda.kernels.linalg import add_products
from streamgda.kernels.moments import join
from streamgda.kernels.ranges import (
    add_value,
    is_wild,
    isolated,
    news_among,
    outside,
    range_of,
    set_quiet_bounds,
)
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    Integers,
    equal,
    float_bits,
    from_bits,
    kernel,
    load,
    load_rest,
    lowest_bit,
    spread,
    store,
    total,
)
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant
from streamgda.kernels.state import PER_CLASS, Ranges, Statistics

ALL_LANES = 2**LANES - 1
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
    classes: Integers = array("l", np.int64, "constant")  # the slot of each label
    weights: Floats = array("r", keep="constant")
    queues: Floats = array("gqe")  # residuals that each scatter matrix is still owed
    queued: Integers = array("g", np.int64)
    last: int = constant(int)


@Entry
def learn_chunk(statistics: Statistics, chunk: Chunk) -> bool:
    """Follow the ranges, moments and scatters, but no cache. False at a row that is not plain."""
    ranges, member, queued = statistics.ranges, statistics.gaussians[0], chunk.queued
    moments, size = member.memory.recent, chunk.numbers.shape[1]
    scatters = member.own if member.shape == PER_CLASS else member.pooled
    ranges.settled = True
    for row in range(len(chunk.numbers)):
        values = chunk.numbers[row] if chunk.in_order else statistics.sample.values
        for column in range(0 if chunk.in_order else size):
            values[chunk.slots[column]] = chunk.numbers[row, column]
        k, weight = chunk.classes[chunk.labels[row]], chunk.weights[row]
        g, had = k if member.shape == PER_CLASS else 0, moments.weight[k]
        mean, squares, residual = moments.mean[k], moments.squares[k], chunk.queues[g, queued[g]]
        moments.weight[k] = had + weight
        for start in range(0, size, LANES):
            lanes = load_rest(values, start)
            news = news_among(ranges, lanes, start) | equal(lanes, lanes) ^ ALL_LANES
            while news:
                j, news = start + lowest_bit(news), news & news - 1
                if not _admit_plain(ranges, j, values[j]):
                    return False
            moved, scaled = join(had, load(mean, start), weight, lanes)
            store(mean, start, moved)
            store(squares, start, load(squares, start) + scaled * scaled)
            store(residual, start, scaled)
        if len(scatters):
            queued[g] += 1
            if queued[g] == chunk.queues.shape[1]:
                add_products(scatters[g], chunk.queues[g], chunk.queues[g], queued[g], size)
                queued[g] = 0
    for g in range(len(queued) if chunk.last else 0):
        if queued[g]:
            add_products(scatters[g], chunk.queues[g], chunk.queues[g], queued[g], size)
    return True


@kernel
def _admit_plain(ranges: Ranges, j: int, value: float) -> bool:
    """False for a gap, and for a number that is out of range or may be wild."""
    usual = not (ranges.alert[j] or is_wild(range_of(ranges, j), value))
    if add_value(ranges, j, value) and usual:
        start, stop = isolated(ranges, j)
        usual = stop - start == ranges.distinct[j]
    set_quiet_bounds(ranges, j)
    return abs(value) <= LARGEST and (usual or not ranges.guarding)


class Slab(Struct):
    """A matrix as one run of cells or a run for each column, and room for some of its rows."""

    cells: Floats = array("ab", keep="constant")
    row_cells: int = constant(int)  # how many cells of a run are one row's
    # The lows, centres and highs of the features, in whole lanes that repeat along a run.
    marks: Floats = array("3ap", keep="constant")
    centred: Floats = array("aq")
    totals: Floats = array("r")


@Entry
def centre_rows(slab: Slab, first: int, size: int) -> None:
    """Take the centre from these rows. A row's total is NaN if it is out of bounds, or else 0."""
    for row in range(size):
        slab.totals[row] = 0.0
    for run in range(len(slab.cells)):
        low, centre, high = slab.marks[0, run], slab.marks[1, run], slab.marks[2, run]
        cells, centred, phase = slab.cells[run], slab.centred[run], 0
        for start in range(0, size * slab.row_cells, LANES):
            lanes = load_rest(cells, first * slab.row_cells + start)
            store(centred, start, lanes - load(centre, phase))
            found = outside(lanes, low, high, phase)
            while found:
                cell, found = start + lowest_bit(found), found & found - 1
                slab.totals[cell // slab.row_cells] = math.nan
            phase = phase + LANES if phase + LANES < len(low) else 0


class Product(Struct):
    slopes: Floats = array("ke", keep="constant")  # in whole lanes
    cells: Floats = array("n", keep="constant")  # row after row, and a spare lane
    width: int = constant(int)
    scores: Floats = array("kr")


@Entry
def multiply_rows(job: Product) -> None:
    """scores = slopes @ rows.T. BLAS would first copy the rows, which few slopes do not repay."""
    cells, width = job.cells, job.width
    for row in range(0, job.scores.shape[1], 4):
        for k in range(len(job.scores)):
            p = q = r = s = spread(0.0)
            for j in range(0, width, LANES):
                slope, at = load(job.slopes[k], j), row * width + j
                p, q = p + slope * load(cells, at), q + slope * load(cells, at + width)
                r, s = (
                    r + slope * load(cells, at + 2 * width),
                    s + slope * load(cells, at + 3 * width),
                )
            out = job.scores[k]
            out[row], out[row + 1], out[row + 2], out[row + 3] = (
                total(p),
                total(q),
                total(r),
                total(s),
            )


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
    tops: Floats = array("r")
    totals: Floats = array("r")


@Entry
def normalise(job: Scores, first: int, size: int) -> None:
    """out[:, first:] = the softmax of each column of scores + intercepts. Overwrites `scores`.

    A column's total stays finite only if its scores are numbers and the best is finite.
    """
    tops, totals = job.tops, job.totals
    for row in range(size):
        tops[row] = -math.inf
    for k in range(len(job.out)):
        scores, intercept = job.scores[k], job.intercepts[k]
        for row in range(size):
            score = scores[row] + intercept
            tops[row] = score if score > tops[row] else tops[row]
    for k in range(len(job.out)):
        scores, intercept = job.scores[k], job.intercepts[k]
        for row in range(size):
            scores[row] = share = _exp(scores[row] + intercept - tops[row])
            totals[row] += share
    for row in range(size):
        tops[row] = 1 / totals[row]
    for k in range(len(job.out)):
        scores, shares = job.scores[k], job.out[k]
        for row in range(size):
            shares[first + row] = scores[row] * tops[row]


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
