"""Learning a batch. Complete numeric rows move the statistics in one pass, and then the caches."""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.steps import Steps
from streamgda.data.table import first_rows
from streamgda.kernels import batches, upkeep
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import LANES, Integers
from streamgda.kernels.runtime.structs import AddressTable, aligned
from streamgda.kernels.state import PER_CLASS
from streamgda.kernels.steps import LABELS
from streamgda.models.core import growth, running
from streamgda.models.core.batch import Batch, as_it_lies
from streamgda.models.core.running import as_kernel_array, slots_of
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState

FEWEST_ROWS = 48
QUEUED_ROWS = 32  # that share one pass through a scatter matrix
FEWEST_SORTED = 200  # rows; fewer do little harm, and may well be a stretch of a stream


def learn(state: ModelState, batch: Batch, steps: Steps) -> None:
    if _may_be_plain(state, batch, steps) and _learn_plain(state, batch, steps):
        return
    state.recover()
    order = learning_order(state, steps.labels)
    running.run(state, batch.checked(), steps.take(order), LABELS, batch.width)


def learning_order(state: ModelState, labels: Integers) -> Integers | slice:
    """Rows sorted by class are a table and no stream, so a mixture takes them shuffled.

    They count as sorted if the runs are long and each class has few, as when sorted files are
    joined. Under a half-life, the order is the rows' age.
    """
    forgets = state.statistics.memories[0].half_life < math.inf
    if forgets or not state.recipe.voters or len(labels) < FEWEST_SORTED:
        return slice(None)
    shares = np.bincount(labels) / len(labels)
    changes, by_chance = np.sum(labels[1:] != labels[:-1]), len(labels) * (1 - shares @ shares)
    if not 0 < changes < min(4 * np.count_nonzero(shares), by_chance / 12):
        return slice(None)
    _, firsts = first_rows(labels, len(shares))  # they lead, so that the classes keep their order
    rest = np.delete(np.arange(len(labels)), firsts)
    return np.concatenate([firsts, np.random.default_rng(0).permutation(rest)])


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
    slots = slots_of(schema.numeric, names.numeric)
    if (slots < 0).any():
        return False
    arena, classes = state.aside(), slots_of(schema.class_slots, steps.classes)
    member, memory = arena.root.gaussians[0], arena.root.memories[0]
    numbers, by_column = as_it_lies(table.numbers)
    groups = arena.root.classes if member.shape == PER_CLASS else 1
    width = padded(len(slots)) + LANES  # rows a power of two apart would share cache lines
    rows = AddressTable(
        batches.PlainRows,
        numbers=numbers,
        by_column=by_column,
        slots=slots,
        in_order=names.numeric == schema.names.numeric,
        labels=as_kernel_array(steps.labels, np.int64),
        classes=classes,
        weights=steps.weights,
        chunk=aligned(batches.CHUNK * by_column, width),
        queues=aligned(groups, QUEUED_ROWS, width),
        queued=np.zeros(groups, np.int64),
    )
    if not batches.learn_plain(arena, rows):
        return False
    if member.shape == PER_CLASS and len(member.pooled):
        member.own.sum(axis=0, out=member.pooled[0])
    learnt = classes[codes]
    memory.recent.count[learnt, : len(slots)] = memory.recent.weight[learnt, None]
    memory.lost[learnt] = 1.0
    upkeep.refresh(arena, False)
    state.switch(arena)
    return True
