"""A worker's input: the partitions that its tasks read, with samples and labels merged by time."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from consumers.errors import StateError
from consumers.kafka.clients import Membership, TopicPartition, open_consumer
from consumers.kafka.cluster import Cluster
from consumers.worker.job import Job
from consumers.worker.merge import BUFFER_BYTES, Room, TimestampMerge
from consumers.worker.origin import ANEW
from consumers.worker.task import InputTopics, Task
from streamgda.events.blocks import Record
from streamgda.stream.rules import Rules

_POLL_SECONDS = 0.1
_MEMBER_POLL_SECONDS = 0.002
_ENDS_SECONDS = 0.5
_BURST_RECORDS = 200

log = logging.getLogger(__name__)


class Inputs:
    """Reads as the group's member, or beside it if that was not given all that the tasks need."""

    def __init__(
        self,
        job: Job,
        rules: Rules,
        cluster: Cluster,
        topics: InputTopics,
        on_rebalance: Callable[[list[TopicPartition] | None], None],
    ) -> None:
        self._job, self._rules, self._cluster, self.topics = job, rules, cluster, topics
        self._merges: list[tuple[TimestampMerge, list[Task]]] = []
        self._merge_of: dict[TopicPartition, TimestampMerge] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._ends_time = self._member_time = 0.0
        membership = Membership(job.group, job.inputs, job.session_timeout, on_rebalance)
        self.member = self._consumer = open_consumer(cluster.connection, membership)

    def check_topics(self) -> bool:
        """They must be the ones that the worker began with. Tell if they gained partitions."""
        before, now = self.topics.all, [self._cluster.topic(name) for name in self._job.inputs]
        for old, topic in zip(before, now, strict=True):
            if old.id != topic.id:
                raise StateError(f"the topic {topic.name} was deleted and made again. {ANEW}")
        self.topics = InputTopics(now, self._job.labels_topic)
        return now != before

    def numbers(self, assignment: Sequence[TopicPartition]) -> list[int]:
        widest = self.topics.widest
        return [tp.partition for tp in widest.topic_partitions if tp in assignment]

    def start(self, tasks: Collection[Task], assignment: Sequence[TopicPartition]) -> None:
        self.stop()
        self._close_second()
        tps = {tp for task in tasks for tp in task.offsets}
        if not tps:
            return
        beginnings, self._ends = self._cluster.beginnings(tps), self._cluster.ends(tps)
        offsets = dict(self._ends)
        for task in tasks:
            for tp, offset in task.offsets.items():
                offsets[tp] = min(offsets[tp], self._checked(tp, offset, beginnings[tp]))
        if not tps.issubset(assignment):
            for tp in assignment:
                self.member.pause(tp)
            self._consumer = open_consumer(self._cluster.connection, group=self._job.group)
        self._consumer.start(offsets)
        shared = any(task.shares_labels for task in tasks)
        for together in (batches := [list(tasks)] if shared else [[task] for task in tasks]):
            theirs = {tp: offsets[tp] for task in together for tp in task.offsets}
            size = BUFFER_BYTES // len(batches) // (len(theirs) if shared else 1)
            merge = TimestampMerge(self._consumer, theirs, size)
            self._merges.append((merge, together))
            self._merge_of |= dict.fromkeys(theirs, merge)

    def stop(self) -> None:
        self._merges, self._merge_of, self._ends = [], {}, {}

    def close(self) -> None:
        self._close_second()
        self.member.close()

    def _close_second(self) -> None:
        if self._consumer is not self.member:
            self._consumer.close()
        self._consumer = self.member

    def _checked(self, tp: TopicPartition, offset: int, beginning: int) -> int:
        if offset > self._ends[tp]:
            raise StateError(
                f"the group has read {tp} up to offset {offset}, but it ends at "
                f"{self._ends[tp]}: the topic was cut short, or deleted and made again. {ANEW}"
            )
        if offset < beginning:
            gap = f"offsets {offset} to {beginning - 1} of {tp} were deleted before they were read"
            if not self._job.skip_gaps:
                raise StateError(f"{gap}. To go on from {beginning} without them, use --skip-gaps")
            log.warning("%s; skipping the gap", gap)
        return max(offset, beginning)

    def poll(self) -> None:
        consumer = self._consumer if self._merges else self.member
        if consumer is not self.member and time.monotonic() - self._member_time > _POLL_SECONDS:
            self.member.poll(_MEMBER_POLL_SECONDS)
            self._member_time = time.monotonic()
        polled = consumer.poll(_POLL_SECONDS)
        for tp, records in polled.items():
            if merge := self._merge_of.get(tp):
                merge.add(tp, records)
        if self._ends and self._ends_are_stale(polled):
            self._ends, self._ends_time = self._cluster.ends(self._ends), time.monotonic()
            for merge, _ in self._merges:
                merge.pass_gaps(self._ends)

    def _ends_are_stale(self, polled: Mapping[TopicPartition, list[Record]]) -> bool:
        """In a burst, an old end would let samples run ahead of labels that are there by now."""
        merging = len(self._ends) > len(self._merges)
        burst = merging and sum(map(len, polled.values())) > _BURST_RECORDS
        if burst and any(
            records[-1].offset >= self._ends.get(p, 0) for p, records in polled.items()
        ):
            return True
        return time.monotonic() - self._ends_time > _ENDS_SECONDS

    def batches(self) -> Iterator[list[tuple[Task, list[Record]]]]:
        """What is ready, for each task. It must all be processed before more is asked for."""
        for merge, tasks in self._merges:
            while records := merge.release(self._ends, self._room(tasks)):
                dealt = zip(tasks, _deal(records, tasks), strict=True)
                yield [(task, unread) for task, own in dealt if (unread := task.unread(own))]

    def _room(self, tasks: list[Task]) -> Room | None:
        # With a default label, a sample keeps its place until its wait ends, labelled or not.
        if self._job.labels_topic is None or self._rules.default_label is not None:
            return None
        limit, reach = self._rules.max_waiting, self._rules.max_wait * 1000
        samples = max(0, limit - max(len(task.partition.waiting.samples) for task in tasks))
        if tasks[0].shares_labels:  # most labels that wait are then for other tasks' samples
            return Room(self._job.labels_topic, (samples, limit), (reach, 0))
        labels = max(0, limit - len(tasks[0].partition.waiting.labels))
        return Room(self._job.labels_topic, (samples, labels), (reach, reach))

    def advance(self) -> None:
        """Move the tasks' offsets past all that was processed."""
        for merge, tasks in self._merges:
            reached = merge.offsets
            for task in tasks:
                offsets = {tp: max(at, reached[tp]) for tp, at in task.offsets.items()}
                task.changed, task.offsets = task.changed or offsets != task.offsets, offsets

    def lags(self, ends: Mapping[TopicPartition, int] | None = None) -> dict[TopicPartition, int]:
        """How many offsets each partition is short of `ends`, which are by default its own."""
        ends = self._ends if ends is None else ends
        return {
            tp: max(0, ends.get(tp, 0) - offset)
            for merge, _ in self._merges
            for tp, offset in merge.offsets.items()
        }


def _deal(records: list[Record], tasks: list[Task]) -> list[list[Record]]:
    """For each task, the records of the partitions that it reads."""
    if len(tasks) == 1:
        return [records]
    hands: list[list[Record]] = [[] for _ in tasks]
    readers: dict[tuple[str, int], list[list[Record]]] = defaultdict(list)
    for task, hand in zip(tasks, hands, strict=True):
        for tp in task.offsets:
            readers[tp].append(hand)
    for record in records:
        for hand in readers[record.topic, record.partition]:
            hand.append(record)
    return hands
