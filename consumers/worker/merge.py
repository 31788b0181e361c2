"""Records of several partitions, merged in timestamp order."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from consumers.kafka.clients import POLL_RECORDS, Consumer, TopicPartition
from streamgda.events.blocks import Record
from streamgda.stream.labels.clock import LOOKAHEAD, sorting_times

BUFFER_BYTES = 32 << 20  # for all partitions of a consumer together
_RECORD_BYTES = 250  # what a record costs beside its value
BURST = 5000  # records that are read ahead, so that a run of wrong timestamps shows its end


class Room(NamedTuple):
    """Sooner than overflow the samples or the labels that wait, the other side is read ahead."""

    labels_topic: str
    free: tuple[int, int]  # how many more samples, and labels, may wait
    reach: tuple[float, float]  # in milliseconds, when the samples are full, and the labels


@dataclass
class _Queue:
    tp: TopicPartition
    fetched: int  # the offset after everything that was added
    records: list[Record] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # rising, whatever the timestamps
    size: int = 0
    paused: bool = False

    def add(self, records: list[Record]) -> None:
        final = max(0, len(self.times) - BURST)
        self.records += records
        stamps = [record.timestamp for record in self.records[final:]]
        self.times[final:] = sorting_times(stamps, self.times[final - 1] if final else -1)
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
            if len(queue.records) <= BURST and queue.fetched < ends[tp]:
                queue.fetched = max(queue.fetched, self._consumer.position(tp))

    def release(self, ends: Mapping[TopicPartition, int], room: Room | None = None) -> list[Record]:
        """The next records. `ends` tells which partitions have more to come."""
        queues = list(self._queues.values())
        if len(queues) == 1:
            records, queues[0].records = queues[0].records, []
            return records
        self.pass_gaps(ends)
        counts = _in_order(queues, ends)
        if room:
            counts = _within_room(queues, counts, room)
        times: list[int] = []
        records = []
        for queue, count in zip(queues, counts, strict=True):
            their_times, their_records = queue.take(count)
            times += their_times
            records += their_records
            self._throttle(queue)
        return [records[index] for index in sorted(range(len(times)), key=times.__getitem__)]

    def _throttle(self, queue: _Queue) -> None:
        decidable = len(queue.records) > LOOKAHEAD
        if not queue.paused and queue.size > self._buffer_bytes and decidable:
            self._consumer.pause(queue.tp)
            queue.paused = True
        elif queue.paused and (queue.size <= self._buffer_bytes // 2 or not decidable):
            self._consumer.resume(queue.tp)
            queue.paused = False


def _in_order(queues: list[_Queue], ends: Mapping[TopicPartition, int]) -> list[int]:
    horizon = math.inf
    for queue in queues:
        more = queue.fetched < ends[queue.tp]
        final = len(queue.times) - (LOOKAHEAD if queue.paused else BURST) * more
        if more or final > POLL_RECORDS:
            last = queue.times[min(final, POLL_RECORDS) - 1] if final > 0 else -math.inf
            horizon = min(horizon, last)
    return [min(bisect_right(queue.times, horizon), POLL_RECORDS) for queue in queues]


def _within_room(queues: list[_Queue], counts: list[int], room: Room) -> list[int]:
    sides = [int(queue.tp.topic == room.labels_topic) for queue in queues]
    rows = [
        (queue, side, count, math.ceil(room.free[side] / sides.count(side)))
        for queue, side, count in zip(queues, sides, counts, strict=True)
    ]
    for full in (0, 1):
        held = [
            queue.times[0] for queue, side, count, free in rows if side == full and count > free
        ]
        if not held:
            continue
        horizon = min(held) + room.reach[full]
        ahead = [
            min(count if side == full else bisect_right(queue.times, horizon), free, POLL_RECORDS)
            for queue, side, count, free in rows
        ]
        if any(count for count, side in zip(ahead, sides, strict=True) if side != full):
            return ahead
    return counts
