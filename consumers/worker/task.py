"""The input topics, cut into tasks: one for each partition number."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Topic
from consumers.state.formats import Origin, Routing
from streamgda.data.steps import NO_LABEL
from streamgda.events.blocks import Record
from streamgda.events.events import LABEL, TOMBSTONE, Events
from streamgda.stream.partition import Partition


class InputTopics(NamedTuple):
    all: Sequence[Topic]
    labels_topic: str | None

    @property
    def widest(self) -> Topic:
        """The topic of samples that has a partition for every task."""
        samples = [topic for topic in self.all if topic.name != self.labels_topic]
        return max(samples, key=lambda topic: topic.partitions)

    @property
    def topic_partitions(self) -> list[TopicPartition]:
        return [tp for topic in self.all for tp in topic.topic_partitions]

    def own(self, number: int) -> list[TopicPartition]:
        """The partitions whose records a task counts, predicts and rejects."""
        count = self.widest.partitions
        return [tp for topic in self.all for tp in topic.topic_partitions[number::count]]

    def read(self, number: int, shares_labels: bool) -> list[TopicPartition]:
        labels = [t for t in self.all if shares_labels and self.labels_topic in (None, t.name)]
        others = [tp for topic in labels for tp in topic.topic_partitions]
        return list(dict.fromkeys(self.own(number) + others))


@dataclass
class Task:
    number: int
    partition: Partition
    offsets: dict[TopicPartition, int]  # the next, in all that it reads
    own: list[TopicPartition]
    shares_labels: bool = False  # whether every task reads the labels of all partitions
    origin: Origin | None = None  # if it learns
    routing: Routing = field(default_factory=Routing)
    changed: bool = True  # since it was saved. The first snapshot records the worker's settings

    def __post_init__(self) -> None:
        # Before these offsets, the starting model has learnt all records but the listed ones.
        starts = self.origin.starts if self.origin else {}
        found = {tp: starts[tp.topic].of(tp.partition) for tp in self.offsets if starts}
        self._starts: dict[Any, tuple[int, set[int]]] = {
            tp: (at, set(again)) for tp, (at, again) in found.items()
        }

    def unread(self, records: list[Record]) -> list[Record]:
        """Those of the records that are new to it."""
        offsets: dict[Any, int] = self.offsets
        starts = self._starts
        if not self.shares_labels and all(offsets[tp] >= at for tp, (at, _) in starts.items()):
            return records
        return [
            record
            for record in records
            if record.offset >= offsets[tp := (record.topic, record.partition)]
            and (record.offset >= starts[tp][0] or record.offset in starts[tp][1])
        ]

    def owns(self, record: Record) -> bool:
        return (record.topic, record.partition) in self.own

    def foreign(self, events: Events) -> NDArray[np.bool_] | None:
        """Which events are another task's, and of interest here only as labels."""
        if not self.shares_labels:
            return None
        own = self.own
        return np.array([(r.topic, r.partition) not in own for r in events.records or ()], bool)

    def without_skipped_labels(self, events: Events) -> Events:
        """A sample that loses its label stays, and waits for another."""
        if not (self.origin and self.origin.skipped_labels and events.records):
            return events
        first, last = self.origin.skipped_labels
        labels, kinds, counters = events.labels.copy(), events.kinds.copy(), self.partition.counters
        for row, record in enumerate(events.records):
            if first <= record.timestamp < last and labels[row] != NO_LABEL:
                if record.offset < self._starts[record.topic, record.partition][0]:
                    continue  # it was waiting for its sample when the model was exported
                labels[row] = NO_LABEL
                counters.skipped_labels += self.owns(record)
                if kinds[row] == LABEL:
                    kinds[row] = TOMBSTONE  # which the processor passes over, but counts
                    counters.tombstones -= self.owns(record)
        return replace(events, labels=labels, kinds=kinds)

    def answered(self, records: Iterable[Record]) -> bool:
        """Whether the group had predicted them all before it was rolled back."""
        offsets = self.origin and self.origin.answered.get(self.number)
        own = (record for record in records if record.partition == self.number)
        return bool(offsets and all(record.offset < offsets.get(record.topic, 0) for record in own))
