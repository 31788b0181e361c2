"""Learning a batch of complete numeric rows: the statistics in one pass, and then the caches."""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.steps import Steps
from streamgda.data.table import first_rows
from streamgda.kernels import batches, upkeep
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import LANES, Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable, Arena, aligned
from streamgda.kernels.state import PER_CLASS, Statistics
from streamgda.kernels.steps import LABELS
from streamgda.models.core import growth, running
from streamgda.models.core.batch import Batch
from streamgda.models.core.merging import as_slice
from streamgda.models.core.running import as_kernel_array, by_row, slots_of
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState

FEWEST_ROWS = 48
CHUNK_CELLS = 2**16  # stays in the processor's cache while it is laid out by row
QUEUED_ROWS = 32  # that share one pass through a scatter matrix


def learn(state: ModelState, batch: Batch, steps: Steps) -> None:
    if _may_be_plain(state, batch, steps) and _learn_plain(state, batch, steps):
        return
    state.recover()
    running.run(state, batch.checked(), steps, LABELS, batch.width)


def _may_be_plain(state: ModelState, batch: Batch, steps: Steps) -> bool:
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


def _learn_plain(state: ModelState, batch: Batch, steps: Steps) -> bool:
    """False, with nothing learnt, at a gap or at a number that may be wild or out of range."""
    schema, table = state.schema, batch.table
    codes, _ = first_rows(steps.labels, len(steps.classes))
    names = Names([steps.classes[code] for code in codes], list(table.numeric), width=batch.width)
    growth.admit(state, names)
    slots, classes = (
        slots_of(schema.numeric, names.numeric),
        slots_of(schema.class_slots, steps.classes),
    )
    if (slots < 0).any():
        return False
    arena = state.aside()
    if not _add_rows(arena, table.numbers, slots, classes, steps):
        return False
    member, memory = arena.root.gaussians[0], arena.root.memories[0]
    if member.shape == PER_CLASS and len(member.pooled):
        member.own.sum(axis=0, out=member.pooled[0])
    learnt = classes[codes]
    memory.recent.count[learnt, : len(slots)] = memory.recent.weight[learnt, None]
    memory.lost[learnt] = 1.0
    arena.root.samples += len(table)
    upkeep.refresh(arena, False)
    state.switch(arena)
    return True


def _add_rows(
    arena: Arena[Statistics], numbers: Floats, slots: Integers, classes: Integers, steps: Steps
) -> bool:
    (size, width), shape = numbers.shape, arena.root.gaussians[0].shape
    groups = arena.root.classes if shape == PER_CLASS else 1
    step = size if numbers.flags.c_contiguous else max(CHUNK_CELLS // max(width, 1), LANES)
    buffer = np.empty((min(step, size), width))
    shared = {
        "slots": slots,
        "in_order": isinstance(as_slice(slots), slice),
        "classes": classes,
        "queues": aligned(groups, QUEUED_ROWS, padded(width) + LANES),
        "queued": np.zeros(groups, np.int64),
    }
    for start in range(0, size, step):
        chunk = AddressTable(
            batches.Chunk,
            numbers=by_row(numbers, start, buffer[: size - start]),
            labels=as_kernel_array(steps.labels[start : start + step], np.int64),
            weights=as_kernel_array(steps.weights[start : start + step], np.float64),
            last=start + step >= size,
            **shared,
        )
        if not batches.learn_chunk(arena, chunk):
            return False
    return True
