"""Finding a time in a partition, where a few records have wrong timestamps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from statistics import median_high

from consumers.kafka.clients import POLL_RECORDS
from streamgda.events.blocks import Record
from streamgda.stream.labels.clock import LOOKAHEAD, sorting_times

_JITTER_MS = 60_000  # by which honest producers' records may be out of order


def seek_time(read: Callable[[int], Iterator[Record]], when: int, found: int, end: int) -> int:
    """The offset at which a partition reaches `when`. `read` gives its records from an offset on.

    `found` is the broker's answer: the first record stamped that late, however far out of line.
    """

    def stamps(offset: int) -> list[int]:
        return [record.timestamp for record in islice(read(offset), LOOKAHEAD + 1)] or [when]

    first = stamps(found)
    if first[0] - median_high(first) <= _JITTER_MS:
        return found
    low, high = found, end
    while high - low > POLL_RECORDS:
        middle = (low + high) // 2
        low, high = (middle, high) if median_high(stamps(middle)) < when else (low, middle)
    records = list(islice(read(low), POLL_RECORDS + 3 * LOOKAHEAD))
    times = sorting_times([record.timestamp for record in records])
    return next((r.offset for r, time in zip(records, times, strict=True) if time >= when), high)
