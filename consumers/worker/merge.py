"""Records of several partitions, merged in timestamp order."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from consumers.kafka.clients import POLL_RECORDS, Consumer, TopicPartition
from streamgda.events.blocks import Record

BUFFER_BYTES = 32 << 20  # for all partitions of a consumer together
_RECORD_BYTES = 250  # what a record costs beside its value


@dataclass
class _Queue:
    tp: TopicPartition
    fetched: int  # the offset after everything that was added
    records: list[Record] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # running maxima, so that they are sorted
    size: int = 0
    paused: bool = False

    def add(self, records: list[Record]) -> None:
        stamps = [record.timestamp for record in records]
        stamps[0] = max(stamps[0], *self.times[-1:], -1)
        self.times += accumulate(stamps, max)
        self.records += records
        self.size += _size(records)

    def take(self, count: int) -> tuple[list[int], list[Record]]:
        taken = self.times[:count], self.records[:count]
        del self.times[:count], self.records[:count]
        self.size -= _size(taken[1])
        return taken


def _size(records: list[Record]) -> int:
    return sum([len(record.value or b"") for record in records]) + _RECORD_BYTES * len(records)


class TimestampMerge:
    """Holds a partition's records back until no other partition can still bring an earlier one.

    Each partition keeps its own order. A partition that has run far ahead is paused.
    """

    def __init__(
        self, consumer: Consumer, offsets: Mapping[TopicPartition, int], buffer_bytes: int
    ) -> None:
        self._consumer, self._buffer_bytes = consumer, buffer_bytes
        self._queues = {tp: _Queue(tp, offset) for tp, offset in offsets.items()}

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """For each partition, the offset after everything that was released."""
        return {
            tp: queue.records[0].offset if queue.records else queue.fetched
            for tp, queue in self._queues.items()
        }

    def add(self, tp: TopicPartition, records: list[Record]) -> None:
        queue = self._queues[tp]
        queue.fetched = records[-1].offset + 1
        if len(self._queues) == 1:
            queue.records += records
        else:
            queue.add(records)

    def pass_gaps(self, ends: Mapping[TopicPartition, int]) -> None:
        """Move past offsets that hold no record, such as a transaction's marker."""
        for tp, queue in self._queues.items():
            if not queue.records and queue.fetched < ends[tp]:
                queue.fetched = max(queue.fetched, self._consumer.position(tp))

    def release(
        self, ends: Mapping[TopicPartition, int], room: Sequence[int] = (), reach: float = 0
    ) -> list[Record]:
        """The next records. `ends` tells which partitions have more to come.

        For samples and labels, `room` is how many more of each may wait for the other. Sooner
        than overflow one side, the other is read ahead, by at most `reach` milliseconds.
        """
        queues = list(self._queues.values())
        if len(queues) == 1:
            records, queues[0].records = queues[0].records, []
            return records
        self.pass_gaps(ends)
        counts = _in_order(queues, ends)
        if room:
            counts = _within_room(queues, counts, room, reach)
        times: list[int] = []
        records = []
        for queue, count in zip(queues, counts, strict=True):
            their_times, their_records = queue.take(count)
            times += their_times
            records += their_records
            self._throttle(queue)
        return [records[index] for index in sorted(range(len(times)), key=times.__getitem__)]

    def _throttle(self, queue: _Queue) -> None:
        if not queue.paused and queue.size > self._buffer_bytes:
            self._consumer.pause(queue.tp)
            queue.paused = True
        elif queue.paused and queue.size <= self._buffer_bytes // 2:
            self._consumer.resume(queue.tp)
            queue.paused = False


def _in_order(queues: list[_Queue], ends: Mapping[TopicPartition, int]) -> list[int]:
    horizon = math.inf
    for queue in queues:
        if len(queue.times) > POLL_RECORDS:
            horizon = min(horizon, queue.times[POLL_RECORDS - 1])
        elif queue.fetched < ends[queue.tp]:
            horizon = min(horizon, queue.times[-1] if queue.times else -math.inf)
    return [min(bisect_right(queue.times, horizon), POLL_RECORDS) for queue in queues]


def _within_room(
    queues: list[_Queue], counts: list[int], room: Sequence[int], reach: float
) -> list[int]:
    for full, other in ((0, 1), (1, 0)):
        if counts[full] <= room[full]:
            continue
        reachable = bisect_right(queues[other].times, queues[full].times[0] + reach)
        if ahead := min(reachable, room[other], POLL_RECORDS):
            counts = [0, 0]
            counts[full], counts[other] = room[full], ahead
            break
    return counts
