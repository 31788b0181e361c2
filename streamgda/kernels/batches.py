"""Learning a batch of complete numeric rows, and laying a matrix out the other way."""

from __future__ import annotations

import numpy as np

from streamgda.data.limits import LARGEST
from streamgda.kernels.linalg import add_products
from streamgda.kernels.moments import join
from streamgda.kernels.ranges import (
    RIPE,
    add_value,
    is_wild,
    isolated,
    news_among,
    range_of,
    set_quiet_bounds,
)
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    Integers,
    Lanes,
    equal,
    kernel,
    load,
    load_rest,
    lowest_bit,
    prefetch,
    spread,
    store,
    store_rest,
    unzip,
)
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant
from streamgda.kernels.state import PER_CLASS, Ranges, Statistics

ALL_LANES = 2**LANES - 1
READ_AHEAD = 512  # floats
CHUNK = 128  # rows


class PlainRows(Struct):
    numbers: Floats = array("ab", keep="constant")
    by_column: int = constant(int)  # then `numbers` has a row for each feature
    slots: Integers = array("d", np.int64, "constant")  # every feature of the model, once
    in_order: int = constant(int)
    labels: Integers = array("r", np.int64, "constant")
    classes: Integers = array("l", np.int64, "constant")  # the slot of each label
    weights: Floats = array("r", keep="constant")
    chunk: Floats = array("ce")  # room to lay out CHUNK rows that came by column
    queues: Floats = array("gqe")  # residuals that each scatter matrix is still owed
    queued: Integers = array("g", np.int64)


@Entry
def learn_plain(statistics: Statistics, rows: PlainRows) -> bool:
    """Follow the ranges, moments and scatters, but no cache. False at a row that is not plain."""
    member, queued, size = statistics.gaussians[0], rows.queued, len(rows.slots)
    scatters = member.own if member.shape == PER_CLASS else member.pooled
    for row in range(len(rows.labels)):
        k = rows.classes[rows.labels[row]]
        g = k if member.shape == PER_CLASS else 0
        values, queue = _values(rows, row, statistics.sample.values), rows.queues[g]
        if not _add_row(statistics, values, k, rows.weights[row], queue[queued[g]]):
            return False
        queued[g] += len(scatters) > 0
        if queued[g] == len(queue):
            add_products(scatters[g], queue, queue, queued[g], size)
            queued[g] = 0
    for g in range(len(queued)):
        if queued[g]:
            add_products(scatters[g], rows.queues[g], rows.queues[g], queued[g], size)
    return True


@kernel
def _values(rows: PlainRows, row: int, room: Floats) -> Floats:
    """The row's numbers by slot. Memory is slow, so later rows are sent for meanwhile."""
    size, place = len(rows.slots), row % CHUNK
    if rows.by_column:
        if place == 0:
            transpose(rows.numbers, 0, row, rows.chunk)
        for cell in range(place * size, (place + 1) * size, LANES):
            prefetch(rows.numbers[cell // CHUNK], row - place + CHUNK + cell % CHUNK)
    else:
        for start in range(0, size, LANES):
            prefetch(rows.numbers[row], start + READ_AHEAD)
    values: Floats = rows.chunk[place] if rows.by_column else rows.numbers[row]
    for column in range(0 if rows.in_order else size):
        room[rows.slots[column]] = values[column]
    return values if rows.in_order else room


@kernel
def _add_row(
    statistics: Statistics, values: Floats, k: int, weight: float, residual: Floats
) -> bool:
    ranges, moments = statistics.ranges, statistics.memories[0].recent
    had, mean, squares = moments.weight[k], moments.mean[k], moments.squares[k]
    moments.weight[k], ranges.samples = had + weight, statistics.samples
    statistics.samples += 1
    for j in range(statistics.sample.features if ranges.samples == RIPE and ranges.guarding else 0):
        if _has_isolated(ranges, j):
            return False
    for start in range(0, statistics.sample.features, LANES):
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
    return True


@kernel
def _admit_plain(ranges: Ranges, j: int, value: float) -> bool:
    """False for a gap, and for a number that is out of range or may be wild."""
    usual = not (ranges.alert[j] or is_wild(range_of(ranges, j), value))
    if add_value(ranges, j, value) and usual:
        usual = not _has_isolated(ranges, j)
    set_quiet_bounds(ranges, j)
    return abs(value) <= LARGEST and (usual or not ranges.guarding)


@kernel
def _has_isolated(ranges: Ranges, j: int) -> bool:
    start, stop = isolated(ranges, j)
    return bool(stop - start < ranges.distinct[j])


class Transposition(Struct):
    columns: Floats = array("dn", keep="constant")
    start: int = constant(int)
    out: Floats = array("rd")


@Entry
def copy_transposed(job: Transposition) -> None:
    transpose(job.columns, 0, job.start, job.out)


@kernel
def transpose(source: Floats, top: int, left: int, out: Floats) -> None:
    """out = source[top:, left:].T, in blocks of eight by eight. Past the source it is zero."""
    last = len(out) - 1
    for first in range(0, len(out), 512):  # so that the rows being written stay in the cache
        for i in range(0, out.shape[1], LANES):
            for j in range(first, min(first + 512, len(out)), LANES):
                row, at = top + i, left + j
                a, b = _read(source, row, at), _read(source, row + 1, at)
                c, d = _read(source, row + 2, at), _read(source, row + 3, at)
                e, f = _read(source, row + 4, at), _read(source, row + 5, at)
                g, h = _read(source, row + 6, at), _read(source, row + 7, at)
                a, b, c, d, e, f, g, h = _deal(_deal(_deal((a, b, c, d, e, f, g, h))))
                # Backwards, so that the last row's own lanes replace those of rows past it.
                store_rest(out[min(j + 7, last)], i, h)
                store_rest(out[min(j + 6, last)], i, g)
                store_rest(out[min(j + 5, last)], i, f)
                store_rest(out[min(j + 4, last)], i, e)
                store_rest(out[min(j + 3, last)], i, d)
                store_rest(out[min(j + 2, last)], i, c)
                store_rest(out[min(j + 1, last)], i, b)
                store_rest(out[j], i, a)


@kernel
def _read(source: Floats, row: int, at: int) -> Lanes:
    return load_rest(source[row], at) if row < len(source) else spread(0.0)


@kernel
def _deal(block: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """The even cells and then the odd ones. Done three times, that transposes the block."""
    (a, e), (b, f) = unzip(block[0], block[1]), unzip(block[2], block[3])
    (c, g), (d, h) = unzip(block[4], block[5]), unzip(block[6], block[7])
    return a, b, c, d, e, f, g, h
