"""Learning a batch of numeric rows, and laying a matrix out the other way."""

from __future__ import annotations

import numpy as np

from streamgda.data.limits import LARGEST
from streamgda.kernels.gaussian.covariance import complete_scatter
from streamgda.kernels.linalg import add_products
from streamgda.kernels.moments import join, welford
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
    below,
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
from streamgda.kernels.sample import learn
from streamgda.kernels.state import DIAGONAL, PER_CLASS, Gaussian, Ranges, Statistics
from streamgda.kernels.steps import count_gaps
from streamgda.kernels.upkeep import derive_caches

ALL_LANES = 2**LANES - 1
READ_AHEAD = 512  # floats
CHUNK = 128  # rows
PLAIN, ODD, REFUSED = range(3)


class NumericRows(Struct):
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
def learn_numbers(statistics: Statistics, rows: NumericRows) -> bool:
    """A plain row moves only the ranges, moments and scatters. Others take the usual path.

    Catching up on the caches for that path is dear, so it is then kept for a while. Returns False
    at a number that is out of range, or that shows earlier ones to be wild.
    """
    sample, size, row = statistics.sample, len(rows.labels), 0
    patience = 32 + 2 * statistics.classes + len(rows.slots)
    while row < size:
        row, verdict = _add_plain_rows(statistics, rows, row)
        if verdict == REFUSED:
            return False
        _catch_up(statistics, rows)
        until = row + patience
        while row < min(until, size):
            if not _load_sample(statistics, _values(rows, row, sample.values)):
                return False
            learn(statistics, rows.classes[rows.labels[row]], rows.weights[row])
            row, until = row + 1, row + patience if sample.gaps else until
    return True


@kernel
def _add_plain_rows(statistics: Statistics, rows: NumericRows, start: int) -> tuple[int, int]:
    """Returns the first row that is not plain, and why."""
    for j in range(len(rows.slots)):
        if statistics.ranges.shifts[j]:  # every row is watched for a return to the former level
            return start, ODD
    as_given = rows.in_order and not rows.by_column
    for row in range(start, len(rows.labels)):
        values = rows.numbers[row] if as_given else _values(rows, row, statistics.sample.values)
        verdict = _screen(statistics, values)
        if verdict != PLAIN:
            return row, verdict
        _add_row(statistics, rows, values, rows.classes[rows.labels[row]], rows.weights[row])
    return len(rows.labels), PLAIN


@kernel
def _values(rows: NumericRows, row: int, room: Floats) -> Floats:
    """The row's numbers by slot. Memory is slow, so later rows are sent for meanwhile."""
    size, place = len(rows.slots), row % CHUNK
    if rows.by_column:
        if place == 0:
            transpose(rows.numbers, 0, row, rows.chunk)
        for cell in range(place * size, (place + 1) * size, LANES):
            prefetch(rows.numbers[cell // CHUNK], row - place + CHUNK + cell % CHUNK)
    values: Floats = rows.chunk[place] if rows.by_column else rows.numbers[row]
    if not rows.in_order:
        for column in range(size):
            room[rows.slots[column]] = values[column]
    return values if rows.in_order else room


@kernel
def _screen(statistics: Statistics, values: Floats) -> int:
    """Note the values in their ranges, up to the first that is a gap or may be wild."""
    ranges, features = statistics.ranges, statistics.sample.features
    ranges.samples = statistics.samples
    if ranges.samples == RIPE and ranges.guarding:
        for j in range(features):
            if _has_isolated(ranges, j):
                return ODD
    for start in range(0, features, LANES):
        prefetch(values, start + READ_AHEAD)
        lanes = load_rest(values, start)
        news = news_among(ranges, lanes, start) | equal(lanes, lanes) ^ ALL_LANES
        while news:
            j, news = start + lowest_bit(news), news & news - 1
            suspect = ranges.guarding and (
                ranges.alert[j] or is_wild(range_of(ranges, j), values[j])
            )
            if suspect or not abs(values[j]) <= LARGEST:
                return ODD
            if add_value(ranges, j, values[j]) and ranges.guarding and _has_isolated(ranges, j):
                return REFUSED
            set_quiet_bounds(ranges, j)
    return PLAIN


@kernel
def _has_isolated(ranges: Ranges, j: int) -> bool:
    start, stop = isolated(ranges, j)
    return bool(stop - start < ranges.distinct[j])


@kernel
def _load_sample(statistics: Statistics, values: Floats) -> bool:
    """False if a number is out of range."""
    sample, too_large, gaps = statistics.sample, 0, 0
    for start in range(0, sample.width, LANES):
        lanes = load_rest(values, start)
        store(sample.values, start, lanes)
        too_large |= below(lanes, -LARGEST) | below(LARGEST, lanes)
        gaps |= equal(lanes, lanes) ^ ALL_LANES
    sample.gaps = 0
    if gaps:
        count_gaps(statistics)
    return not too_large


@kernel
def _add_row(
    statistics: Statistics, rows: NumericRows, values: Floats, k: int, weight: float
) -> None:
    member, memory, width = statistics.gaussians[0], statistics.memories[0], statistics.sample.width
    moments, g = memory.recent, k if member.shape == PER_CLASS else 0
    residual = rows.queues[g, rows.queued[g]]
    if k == memory.classes:
        memory.classes, memory.lost[k] = k + 1, 1.0
    statistics.samples += 1
    if memory.uneven:
        _load_sample(statistics, values)
        welford(moments, k, statistics.sample.values, weight, width, residual)
    else:  # every count is the class's weight, which saves a division and a root for each number
        had, mean, squares = moments.weight[k], moments.mean[k], moments.squares[k]
        moments.weight[k] = had + weight
        for start in range(0, width, LANES):
            moved, scaled = join(had, load(mean, start), weight, load_rest(values, start))
            store(mean, start, moved)
            store(squares, start, load(squares, start) + scaled * scaled)
            store(residual, start, scaled)
    if member.shape != DIAGONAL:
        rows.queued[g] += 1
        if rows.queued[g] == rows.queues.shape[1]:
            _add_queue(member, rows, g)


@kernel
def _add_queue(member: Gaussian, rows: NumericRows, g: int) -> None:
    queue, size = rows.queues[g], len(rows.slots)
    if len(member.own):
        add_products(member.own[g], queue, queue, rows.queued[g], size)
    if len(member.pooled):
        add_products(member.pooled[0], queue, queue, rows.queued[g], size)
    rows.queued[g] = 0


@kernel
def _catch_up(statistics: Statistics, rows: NumericRows) -> None:
    member, memory = statistics.gaussians[0], statistics.memories[0]
    complete_scatter(member)
    for g in range(len(rows.queued)):
        if rows.queued[g]:
            _add_queue(member, rows, g)
    if not memory.uneven:
        for k in range(memory.classes):
            for j in range(len(rows.slots)):
                memory.recent.count[k, j] = memory.recent.weight[k]
    derive_caches(statistics, False)


class Transposition(Struct):
    columns: Floats = array("dr", keep="constant")
    out: Floats = array("rd")


@Entry
def copy_transposed(job: Transposition) -> None:
    transpose(job.columns, 0, 0, job.out)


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
