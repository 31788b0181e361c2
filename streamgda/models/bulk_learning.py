"""Learning a batch of complete numeric rows as one part: its statistics by BLAS, then a merge."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from streamgda.data.steps import Steps
from streamgda.data.table import Table, first_rows
from streamgda.data.values import LARGEST
from streamgda.kernels.blocks import copy_transposed, sum_residuals
from streamgda.kernels.compile import read_only
from streamgda.kernels.state import DIAGONAL, PER_CLASS, Floats, Integers
from streamgda.models.core.schema import Names
from streamgda.models.learnt import Learnt
from streamgda.models.merging import Part, as_slice, join_moments, join_owed, square
from streamgda.models.running import by_row, slots_of

FEWEST_ROWS = 48
CHUNK_CELLS = 2**15  # stays in the processor's cache between the kernel and BLAS
# Sums about a poor origin cancel. If more than this factor was lost, sum again about the mean.
MOST_CANCELLATION = 1e3


def learn(learnt: Learnt, table: Table, steps: Steps, width: int) -> bool:
    """Returns False, having changed nothing, if the rows must be taken one by one."""
    schema, core = learnt.schema, learnt.engine.core
    member, memory = core.members[0], core.memories[0]
    new_features = sum(name not in schema.numeric for name in table.numeric)
    if (
        len(table) < FEWEST_ROWS
        or len(core.members) > 1
        or memory.half_life < math.inf
        or memory.status["uneven"]
        or table.textual
        or len(table.numeric) - new_features < len(schema.numeric)
        or (new_features and schema.class_slots and not schema.sparse)
        or not steps.weights.all()
    ):
        return False
    codes, firsts = first_rows(steps.labels, len(steps.classes))
    names = Names([steps.classes[code] for code in codes], list(table.numeric), width=width)
    learnt.check(names)
    labels = np.zeros(len(steps.classes), np.int64)
    labels[codes] = range(len(codes))
    labels = labels[steps.labels]
    weight = np.bincount(labels, steps.weights).astype(np.float64)
    origins = table.numbers[firsts]
    for _ in range(2):
        totals, scatters = _sum(table.numbers, labels, steps.weights, origins, member.shape)
        _, sums, squares = totals
        bound = LARGEST / 2
        if not (
            np.abs(origins).max(initial=0) < bound
            and squares.max(initial=0) < bound**2 * steps.weights.min()
        ):
            return False  # a gap, or a number that may be out of range
        excess = sums / np.sqrt(weight)[:, None]
        origins = origins + sums / weight[:, None]
        centred = np.maximum(squares - excess**2, 0)
        if (squares <= MOST_CANCELLATION * centred).all():
            break

    learnt.admit(names)
    classes, slots = (
        slots_of(schema.class_slots, names.classes),
        slots_of(schema.numeric, names.numeric),
    )
    cells, columns = square(slots), as_slice(np.argsort(slots))
    for k, scatter, rows in zip(
        classes, scatters, excess if member.shape == PER_CLASS else [excess], strict=False
    ):
        scatter -= np.atleast_2d(rows).T @ np.atleast_2d(rows)
        if member.shape == PER_CLASS:
            member.own[k][cells] += scatter
        if len(member.pooled):
            member.pooled[0][cells] += scatter
    count = np.repeat(weight[:, None], len(slots), axis=1)
    part = Part(weight, count, origins[:, columns], centred[:, columns])
    join_owed(member, classes, join_moments(memory.recent, classes, part))
    memory.lost[classes] = 1.0
    core.samples += len(table)
    learnt.engine.refresh()
    learnt.report()
    return True


def _sum(
    numbers: Floats, labels: Integers, weights: Floats, origins: Floats, shape: int
) -> tuple[Floats, Floats]:
    """Each class's origin, sums and squares; and no scatter matrix, one, or one for each class."""
    classes, width = origins.shape
    totals = np.zeros((3, classes, width))
    totals[0] = origins
    scatters = np.zeros(({DIAGONAL: 0, PER_CLASS: classes}.get(shape, 1), width, width))
    # BLAS reads the whole matrix for each chunk, so a wide one needs more rows to repay that.
    size = max(CHUNK_CELLS // max(width, 1), 4 * width if len(scatters) else 8)
    size = min(size, len(numbers))
    residuals = np.empty((size if len(scatters) else 0, width))
    chunks = _by_class(numbers, labels, size) if shape == PER_CLASS else _in_order(numbers, size)
    with np.errstate(all="ignore"):
        for group, rows, chunk in chunks:
            sum_residuals(
                read_only(chunk), labels[rows], read_only(weights[rows]), totals, residuals
            )
            if len(scatters):
                filled = residuals[: len(chunk)]
                scatters[group] += filled.T @ filled
    return totals, scatters


def _in_order(numbers: Floats, size: int) -> Iterator[tuple[int, slice, Floats]]:
    by_column = numbers.flags.f_contiguous and not numbers.flags.c_contiguous  # as in DataFrames
    buffer = np.empty((size, numbers.shape[1]))
    for start in range(0, len(numbers), size):
        rows = slice(start, start + size)
        if by_column:
            chunk = buffer[: len(numbers) - start]
            copy_transposed(read_only(numbers.T), start, chunk)
        else:
            chunk = np.ascontiguousarray(numbers[rows])
        yield 0, rows, chunk


def _by_class(
    numbers: Floats, labels: Integers, size: int
) -> Iterator[tuple[int, Integers, Floats]]:
    numbers = by_row(numbers)
    order = np.argsort(labels.astype(np.int16), kind="stable")  # a radix sort at this width
    for k, rows in enumerate(np.split(order, np.bincount(labels).cumsum()[:-1])):
        for start in range(0, len(rows), size):
            chosen = rows[start : start + size]
            yield k, chosen, numbers.take(chosen, axis=0)
