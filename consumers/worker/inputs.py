"""A worker's input: the partitions that the group gives it, each merged with its labels."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from consumers.errors import StateError
from consumers.kafka.clients import Membership, TopicPartition, open_consumer
from consumers.kafka.cluster import Cluster, Topic
from consumers.state.origin import ANEW
from consumers.worker.checkpoints import Task
from consumers.worker.job import Job
from consumers.worker.merge import BUFFER_BYTES, TimestampMerge
from streamgda.events.blocks import Record
from streamgda.stream.rules import Rules

_POLL_SECONDS = 0.1
_ENDS_SECONDS = 0.5
_BURST_RECORDS = 200

log = logging.getLogger(__name__)


class Inputs:
    def __init__(
        self,
        job: Job,
        rules: Rules,
        cluster: Cluster,
        topics: Sequence[Topic],
        on_revoke: Callable[[], None],
    ) -> None:
        self._job, self._rules, self._cluster, self._topics = job, rules, cluster, topics
        self._merges: dict[int, TimestampMerge] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._ends_time = 0.0
        membership = Membership(job.group, job.inputs, job.session_timeout, on_revoke)
        self.consumer = open_consumer(cluster.connection, membership)

    def check_topics(self) -> list[Topic]:
        """The input topics as they are now, which must be the ones that the worker began with."""
        now = [self._cluster.topic(topic.name) for topic in self._topics]
        for before, topic in zip(self._topics, now, strict=True):
            if before.id != topic.id:
                raise StateError(f"the topic {topic.name} was deleted and made again. {ANEW}")
        return now

    def numbers(self, assignment: Sequence[TopicPartition]) -> list[int]:
        """The partitions that came with their labels. Others come once the topics match again."""
        numbers = sorted({tp.partition for tp in assignment})
        paired = [
            n for n in numbers if all(TopicPartition(t, n) in assignment for t in self._job.inputs)
        ]
        if paired != numbers:
            log.warning(
                "waiting for %s to have equally many partitions", " and ".join(self._job.inputs)
            )
        return paired

    def start(self, tasks: Sequence[Task]) -> None:
        offsets = {tp: at for task in tasks for tp, at in task.offsets.items()}
        self._merges, self._ends = {}, {}
        if not offsets:
            return
        beginnings = self._cluster.beginnings(offsets)
        self._ends = self._cluster.ends(offsets)
        offsets = {p: self._checked(p, at, beginnings[p]) for p, at in offsets.items()}
        self.consumer.start(offsets)
        for task in tasks:
            own = {tp: offsets[tp] for tp in task.offsets}
            self._merges[task.number] = TimestampMerge(
                self.consumer, own, BUFFER_BYTES // len(tasks)
            )

    def stop(self) -> None:
        self._merges, self._ends = {}, {}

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
        polled = self.consumer.poll(_POLL_SECONDS)
        for tp, records in polled.items():
            if tp in self._ends:
                self._merges[tp.partition].add(tp, records)
        if self._ends and self._ends_are_stale(polled):
            self._ends, self._ends_time = self._cluster.ends(self._ends), time.monotonic()
            for merge in self._merges.values():
                merge.pass_gaps(self._ends)

    def _ends_are_stale(self, polled: Mapping[TopicPartition, list[Record]]) -> bool:
        """In a burst, an old end would let samples run ahead of labels that are there by now."""
        burst = self._job.labels_topic and sum(map(len, polled.values())) > _BURST_RECORDS
        if burst and any(
            records[-1].offset >= self._ends.get(p, 0) for p, records in polled.items()
        ):
            return True
        return time.monotonic() - self._ends_time > _ENDS_SECONDS

    def batches(self, task: Task) -> Iterator[list[Record]]:
        """What is ready. Each batch must be processed before the next is asked for."""
        merge, waiting = self._merges[task.number], task.partition.waiting
        limit, reach = self._rules.max_waiting, self._rules.max_wait * 1000
        while True:
            room = [max(0, limit - len(side)) for side in (waiting.samples, waiting.labels)]
            if not (records := merge.release(self._ends, room, reach)):
                return
            if records := task.unlearnt(records):
                yield records

    def offsets(self, task: Task) -> dict[TopicPartition, int]:
        return self._merges[task.number].offsets

    def lags(self, ends: Mapping[TopicPartition, int] | None = None) -> dict[TopicPartition, int]:
        """How many offsets each partition is short of `ends`, which are by default its own."""
        ends = self._ends if ends is None else ends
        return {
            tp: max(0, ends.get(tp, 0) - offset)
            for merge in self._merges.values()
            for tp, offset in merge.offsets.items()
        }
