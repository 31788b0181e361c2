"""Learning a batch of complete numeric rows as one part: its statistics by BLAS, then a merge."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from streamgda.data.limits import LARGEST
from streamgda.data.steps import Steps
from streamgda.data.table import first_rows
from streamgda.kernels import batches, upkeep
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable, Arena
from streamgda.kernels.state import DIAGONAL, PER_CLASS, Statistics
from streamgda.kernels.steps import LABELS
from streamgda.models.core import growth, running
from streamgda.models.core.batch import Batch
from streamgda.models.core.merging import as_slice, join_moments, join_owed, square
from streamgda.models.core.running import by_row, slots_of
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState

FEWEST_ROWS = 48
CHUNK_CELLS = 2**15  # stays in the processor's cache between the kernel and BLAS
# Sums about a poor origin cancel. If more than this factor was lost, sum again about the mean.
MOST_CANCELLATION = 1e3


def learn(state: ModelState, batch: Batch, steps: Steps) -> None:
    if _may_be_summed(state, batch, steps) and _sum_and_join(state, batch, steps):
        return
    state.recover()
    running.run(state, batch.checked(), steps, LABELS, batch.width)


def _may_be_summed(state: ModelState, batch: Batch, steps: Steps) -> bool:
    schema, table, memory = state.schema, batch.table, state.statistics.memories[0]
    new_features = sum(name not in schema.numeric for name in table.numeric)
    return not (
        len(table) < FEWEST_ROWS
        or state.recipe.voters
        or memory.half_life < math.inf
        or memory.uneven
        or table.textual
        or schema.categorical
        or len(table.numeric) - new_features < len(schema.numeric)
        or (new_features and schema.class_slots and not schema.rule.sparse)
        or not steps.weights.all()
    )


def _sum_and_join(state: ModelState, batch: Batch, steps: Steps) -> bool:
    """False, with nothing learnt, at a gap or at a number that may be wild or out of range."""
    schema, table = state.schema, batch.table
    codes, firsts = first_rows(steps.labels, len(steps.classes))
    names = Names([steps.classes[code] for code in codes], list(table.numeric), width=batch.width)
    growth.admit(state, names)
    classes, slots = (
        slots_of(schema.class_slots, names.classes),
        slots_of(schema.numeric, names.numeric),
    )
    if (slots < 0).any():
        return False
    labels = np.zeros(len(steps.classes), np.int64)
    labels[codes] = range(len(codes))
    arena = state.aside()
    part = _Part(arena, table.numbers, slots, labels[steps.labels], steps.weights)
    weight = np.bincount(part.labels, steps.weights).astype(np.float64)
    origins = table.numbers[firsts]
    for attempt in range(2):
        if not part.add_up(origins, screen=not attempt):
            return False
        _, sums, squares = part.totals
        bound = LARGEST / 2
        in_range = squares.max(initial=0) < bound**2 * steps.weights.min()
        if not (in_range and np.abs(origins).max(initial=0) < bound):
            return False
        excess = sums / np.sqrt(weight)[:, None]
        origins = origins + sums / weight[:, None]
        centred = np.maximum(squares - excess**2, 0)
        if (squares <= MOST_CANCELLATION * centred).all():
            break

    member, memory = arena.root.gaussians[0], arena.root.memories[0]
    cells, columns = square(slots), as_slice(np.argsort(slots))
    each = excess[:, None] if member.shape == PER_CLASS else [excess]
    for k, scatter, rows in zip(classes, part.scatters, each, strict=False):
        scatter -= rows.T @ rows
        if member.shape == PER_CLASS:
            member.own[k][cells] += scatter
        if len(member.pooled):
            member.pooled[0][cells] += scatter
    count = np.repeat(weight[:, None], len(slots), axis=1)
    owed = join_moments(
        memory.recent, classes, weight, count, origins[:, columns], centred[:, columns]
    )
    join_owed(member, classes, owed)
    memory.lost[classes] = 1.0
    arena.root.samples += len(table)
    upkeep.refresh(arena, False)
    state.switch(arena)
    return True


class _Part:
    """Each class's origin, sums and squares; and no scatter matrix, one, or one for each class."""

    def __init__(
        self,
        arena: Arena[Statistics],
        numbers: Floats,
        slots: Integers,
        labels: Integers,
        weights: Floats,
    ) -> None:
        self._arena, self._shape, self._slots = arena, arena.root.gaussians[0].shape, slots
        self._numbers = by_row(numbers) if self._shape == PER_CLASS else numbers
        self.labels, self._weights = labels, running.as_kernel_array(weights, np.float64)
        width = len(slots)
        # BLAS reads the whole matrix for each chunk, so a wide one needs more rows to repay that.
        size = max(CHUNK_CELLS // max(width, 1), 8 if self._shape == DIAGONAL else 4 * width)
        self._size = min(size, len(numbers))

    def add_up(self, origins: Floats, screen: bool) -> bool:
        """With `screen`, the ranges follow the rows, and the answer is whether all were usual."""
        classes, width = origins.shape
        self.totals = np.zeros((3, classes, width))
        self.totals[0] = origins
        groups = {DIAGONAL: 0, PER_CLASS: classes}.get(self._shape, 1)
        self.scatters = np.zeros((groups, width, width))
        self._residuals = np.empty((self._size if groups else 0, width))
        by_class = self._shape == PER_CLASS
        if (
            screen
            and by_class
            and not batches.screen_chunk(self._arena, self._chunk(slice(None), self._numbers))
        ):
            return False
        with np.errstate(all="ignore"):
            for group, rows, numbers in self._by_class() if by_class else self._in_order():
                chunk = self._chunk(rows, numbers)
                if screen and not by_class and not batches.screen_chunk(self._arena, chunk):
                    return False
                batches.sum_residuals(chunk)
                if groups:
                    filled = self._residuals[: len(numbers)]
                    self.scatters[group] += filled.T @ filled
        return True

    def _chunk(self, rows: slice | Integers, numbers: Floats) -> AddressTable:
        return AddressTable(
            batches.Chunk,
            numbers=numbers,
            slots=self._slots,
            in_order=isinstance(as_slice(self._slots), slice),
            labels=self.labels[rows],
            weights=self._weights[rows],
            totals=self.totals,
            residuals=self._residuals,
        )

    def _in_order(self) -> Iterator[tuple[int, slice, Floats]]:
        numbers, size = self._numbers, self._size
        buffer = np.empty((size, numbers.shape[1]))
        for start in range(0, len(numbers), size):
            yield (
                0,
                slice(start, start + size),
                by_row(numbers, start, buffer[: len(numbers) - start]),
            )

    def _by_class(self) -> Iterator[tuple[int, Integers, Floats]]:
        order = np.argsort(
            self.labels.astype(np.int16), kind="stable"
        )  # a radix sort at this width
        for k, rows in enumerate(np.split(order, np.bincount(self.labels).cumsum()[:-1])):
            for start in range(0, len(rows), self._size):
                chosen = rows[start : start + self._size]
                yield k, chosen, self._numbers.take(chosen, axis=0)
