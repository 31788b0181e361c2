"""Which of a batch's events may go on to the join, and as what."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.data.table import first_rows
from streamgda.events.events import (
    LABEL,
    REJECTED,
    SAMPLE,
    TOMBSTONE,
    UPDATE,
    Events,
    read_id,
)
from streamgda.stream.guard import Policy, Rulings
from streamgda.stream.partition import Partition


def admit(
    events: Events,
    partition: Partition,
    policy: Policy,
    last: bool,
    foreign: NDArray[np.bool_] | None,
) -> tuple[Events, Rulings]:
    """A copy of the events in the partition's classes, and why some cannot be used."""
    kinds, codes, counters = events.kinds.copy(), events.labels.copy(), partition.counters
    own = slice(None) if foreign is None else ~foreign
    if events.changes is not None:
        updates = np.flatnonzero((events.changes == UPDATE) & (kinds == SAMPLE)).tolist()
        unnamed = [row for row in updates if events.ids is None or not read_id(events.ids[row])]
        kinds[unnamed] = REJECTED
        counters.updates += len(unnamed)
    if foreign is not None:
        kinds[foreign & (kinds != LABEL)] = REJECTED
    codes[kinds == REJECTED] = NO_LABEL
    admitted = replace(events, kinds=kinds, labels=codes)
    rulings = partition.guard.admit(admitted, policy, last)
    for row in rulings.refused:
        kinds[row], codes[row] = REJECTED, NO_LABEL
    rulings.refused |= events.problems
    if foreign is not None:
        rulings.refused = {row: why for row, why in rulings.refused.items() if not foreign[row]}
    numbers = np.array([*map(partition.classes.find, events.classes), NO_LABEL])
    if NO_LABEL in numbers[:-1]:
        used, _ = first_rows(codes, len(events.classes))
        numbers[used] = partition.classes.number(map(events.classes.__getitem__, used))
    counters.events += len(kinds[own])
    counters.labels += int(np.count_nonzero(codes[own] != NO_LABEL))
    counters.tombstones += int(np.count_nonzero(kinds == TOMBSTONE))
    return replace(admitted, labels=numbers[codes], classes=partition.classes.labels), rulings
