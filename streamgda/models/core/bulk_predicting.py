"""Predicting a batch: complete numeric rows in tiles, and the rest one by one."""

from __future__ import annotations

import math
import os
from functools import partial
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.kernels import upkeep
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable, aligned
from streamgda.kernels.state import PER_CLASS
from streamgda.kernels.steps import LABELS
from streamgda.kernels.tiles import STRIP, Tile, predict_tiles
from streamgda.models.core import running
from streamgda.models.core.batch import Batch
from streamgda.models.core.state import ModelState

TILE_CELLS = 2**11  # stays in the processor's nearest cache
THREAD_WORK = 2**24  # multiplications, which repay the start of a thread


def predict(state: ModelState, batch: Batch, wanted: int) -> tuple[list[Any], NDArray[Any]]:
    """The classes, and each row's probabilities, their logarithms or the index of its label."""

    def by_row(part: Table) -> NDArray[Any]:
        found = running.predict(state, part, wanted)
        return found.best if wanted == LABELS else found.probabilities

    classes, table = list(state.schema.names.classes), batch.table
    slots = running.slots_of(state.schema.numeric, table.numeric)
    if not _fits_tiles(state, table, slots, wanted):
        return classes, by_row(batch.checked())
    answers, left = _by_tile(state, table.numbers, slots, wanted)
    if left:  # rows with gaps, wild values, numbers out of range or ties
        rows = np.flatnonzero(answers < 0 if wanted == LABELS else np.isnan(answers[:, 0]))
        if (part := table.take(rows)).out_of_range():
            batch.checked()  # names the row
        answers[rows] = by_row(part)
    return classes, answers


def _fits_tiles(state: ModelState, table: Table, slots: Integers, wanted: int) -> bool:
    recipe, statistics = state.recipe, state.statistics
    return not (
        recipe.voters
        or statistics.gaussians[0].tails < math.inf
        or table.textual
        or statistics.factors.levels
        or not len(slots) == len(state.schema.numeric) > 0
        or slots.min() < 0
        or (wanted == LABELS and (recipe.costs or recipe.has_thresholds))
    )


def _by_tile(
    state: ModelState, numbers: Floats, slots: Integers, wanted: int
) -> tuple[NDArray[Any], int]:
    """The answers, and how many rows are left without one."""
    upkeep.invert(state.arena)
    (size, width), classes = numbers.shape, len(state.schema.class_slots)
    cells, by_column = running.as_it_lies(numbers)
    best = np.empty(size if wanted == LABELS else 0, np.int64)
    figures = np.empty((classes, size - len(best)))
    per_class = state.statistics.gaussians[0].shape == PER_CLASS
    model_cells = classes * width * (1 + width // 2 * per_class)
    # A tile reads all of the model, and a run of each column, so large ones need more rows.
    fewest = 128 if by_column else 64 if model_cells > 2**16 else 32
    strips = math.ceil(min(max(TILE_CELLS // (width + classes), fewest), size + 1) / STRIP)
    shares = size * (model_cells + 16 * (width + 2 * classes)) // THREAD_WORK
    parts = max(min(shares, _threads()), 1) if shares > 1 else 1
    calls = []
    for part in range(parts):
        scratch = aligned(width + classes + 2, strips * STRIP)
        tile = AddressTable(
            Tile,
            numbers=cells,
            by_column=by_column,
            slots=slots,
            wanted=wanted,
            best=best,
            figures=figures,
            columns=scratch[:width],
            strips=aligned(strips + 1, padded(width), STRIP),
            scores=scratch[width:-2],
            intercepts=np.empty(classes),
            tops=scratch[-2],
            totals=scratch[-1],
        )
        rows = size * part // parts, size * (part + 1) // parts
        calls.append(partial(predict_tiles, state.arena, tile, *rows, release_gil=shares > 0))
    return best if wanted == LABELS else figures.T, _sum_in_threads(calls)


def _sum_in_threads(calls: list[partial[int]]) -> int:
    """Plain threads, since an executor refuses work once the main thread has ended."""
    results: dict[int, int] = {}

    def call(index: int) -> None:
        results[index] = calls[index]()

    helpers = [Thread(target=call, args=[index]) for index in range(1, len(calls))]
    for helper in helpers:
        helper.start()
    call(0)
    for helper in helpers:
        helper.join()
    return sum(results[index] for index in range(len(calls)))


def _threads() -> int:
    """As many as BLAS would use. Joblib sets this variable for its workers."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
