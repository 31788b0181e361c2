"""Learning a batch. A table of numbers has a kernel of its own, and others go row by row."""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.steps import Steps
from streamgda.data.table import Table, first_rows
from streamgda.kernels import batches
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import LANES, Integers
from streamgda.kernels.runtime.structs import AddressTable, aligned
from streamgda.kernels.steps import LABELS
from streamgda.models.core import growth, running
from streamgda.models.core.batch import Batch
from streamgda.models.core.running import as_it_lies, as_kernel_array, slots_of
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState

FEWEST_ROWS = 48
QUEUED_ROWS = 32  # that share one pass through a scatter matrix
FEWEST_SORTED = 200  # rows; fewer do little harm, and may well be a stretch of a stream


def learn(state: ModelState, batch: Batch, steps: Steps) -> None:
    if _is_numeric(state, batch.table, steps) and _learn_numbers(state, batch, steps):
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


def _is_numeric(state: ModelState, table: Table, steps: Steps) -> bool:
    """Whether the table is all that a single Gaussian without a half-life has to learn from."""
    schema = state.schema
    return not (
        len(table) < FEWEST_ROWS
        or state.recipe.voters
        or state.statistics.memories[0].half_life < math.inf
        or table.textual
        or schema.categorical
        or not schema.numeric.keys() <= set(table.numeric)
        or np.isnan(table.numbers[:, np.isnan(table.numbers[0])]).all(axis=0).any()  # no feature
        or steps.weights.min() == 0
    )


def _learn_numbers(state: ModelState, batch: Batch, steps: Steps) -> bool:
    """False, with nothing learnt, where the kernel gives up."""
    schema, table = state.schema, batch.table
    codes, _ = first_rows(steps.labels, len(steps.classes))
    names = Names([steps.classes[code] for code in codes], list(table.numeric), width=batch.width)
    growth.admit(state, names)
    slots = slots_of(schema.numeric, names.numeric)
    if (slots < 0).any():
        return False
    arena, (numbers, by_column) = state.aside(), as_it_lies(table.numbers)
    groups = max(len(arena.root.gaussians[0].own), 1)
    width = padded(len(slots)) + LANES  # rows a power of two apart would share cache lines
    rows = AddressTable(
        batches.NumericRows,
        numbers=numbers,
        by_column=by_column,
        slots=slots,
        in_order=names.numeric == schema.names.numeric,
        labels=as_kernel_array(steps.labels, np.int64),
        classes=slots_of(schema.class_slots, steps.classes),
        weights=steps.weights,
        chunk=aligned(batches.CHUNK * by_column, width),
        queues=aligned(groups, QUEUED_ROWS, width),
        queued=np.zeros(groups, np.int64),
    )
    if not batches.learn_numbers(arena, rows):
        return False
    state.switch(arena)
    return True
