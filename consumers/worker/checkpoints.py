"""Where a worker's partitions come from and go to, when it learns and when it only predicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from consumers.errors import StateError
from consumers.kafka.clients import Pair, TopicPartition
from consumers.kafka.cluster import Cluster, Topic
from consumers.state.formats import Origin
from consumers.state.origin import check_fit
from consumers.state.replicas import Replicas
from consumers.state.store import Checkpoint, Restored, SnapshotChain, Store
from consumers.worker.job import Job
from streamgda.events.blocks import Record
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor


@dataclass
class Task:
    """One partition number of the input topics, while this worker has it."""

    number: int
    partition: Partition
    offsets: dict[TopicPartition, int]  # as restored, or as last saved
    is_saved: bool = True  # whether `offsets` may be committed
    held_letters: list[Pair] = field(default_factory=list)
    # By topic: before this offset, a starting model has learnt all records but these.
    learnt_before: dict[str, tuple[int, set[int]]] = field(default_factory=dict)

    def unlearnt(self, records: list[Record]) -> list[Record]:
        if not self.learnt_before:
            return records
        before = self.learnt_before
        return [
            record
            for record in records
            if record.offset >= before[record.topic][0] or record.offset in before[record.topic][1]
        ]


class Checkpointer(Protocol):
    def restore(self, numbers: Sequence[int]) -> list[Task]: ...

    def save(self, tasks: Sequence[Task]) -> None:
        """Store these tasks as they are at their `offsets`, and hear from the other workers."""

    def serve(self, tasks: Mapping[int, Task], force: bool = False) -> None:
        """Bring the models that predict up to date with what `save` has heard."""

    def everyone(self, tasks: Mapping[int, Task]) -> list[Partition]:
        """The partitions of this worker's whole group, as far as it knows them."""

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """How far the group has safely read."""


class SnapshotCheckpointer:
    def __init__(
        self, job: Job, cluster: Cluster, store: Store, processor: Processor, proposed: Origin
    ) -> None:
        self._job, self._cluster, self._store = job, cluster, store
        self._processor, self._proposed = processor, proposed
        self._replicas = Replicas(store)
        self._chains: dict[int, SnapshotChain] = {}

    def restore(self, numbers: Sequence[int]) -> list[Task]:
        restored = self._store.restore(numbers) if numbers else {}
        self._store.catch_up()
        origin = check_fit(self._store, self._proposed)
        self._chains = {number: found.chain for number, found in restored.items()}
        return [self._task(number, found, origin) for number, found in restored.items()]

    def _task(self, number: int, found: Restored, origin: Origin) -> Task:
        if found.snapshot:
            partition, offsets = Partition.from_bytes(found.snapshot.state), found.snapshot.offsets
            partition.waiting.restore(found.waiting)
        elif number == 0:
            partition, offsets = Partition.from_bytes(origin.first_state), origin.offsets(0)
        else:
            partition, offsets = self._processor.new_partition(), origin.offsets(number)
        tps = {TopicPartition(topic, number): offsets[topic] for topic in self._job.inputs}
        task = Task(number, partition, tps, is_saved=found.snapshot is not None)
        starts = {topic: positions.of(number) for topic, positions in origin.starts.items()}
        if any(offsets[topic] < at for topic, (at, _) in starts.items()):
            task.learnt_before = {topic: (at, set(again)) for topic, (at, again) in starts.items()}
        return task

    def save(self, tasks: Sequence[Task]) -> None:
        self._check_state_topic()
        if not (tasks and self._store.latest()):
            self._store.catch_up()
            check_fit(self._store, self._proposed)
        if tasks:
            checkpoints = [self._checkpoint(task) for task in tasks]
            self._store.save(checkpoints)
            self._store.prune(checkpoint.chain for checkpoint in checkpoints)

    def _check_state_topic(self) -> None:
        topic = self._store.topic
        if self._cluster.topic(topic.name).id != topic.id:
            raise StateError(f"the state topic {topic.name} was deleted and made again")

    def _checkpoint(self, task: Task) -> Checkpoint:
        chain = self._chains[task.number]
        waiting, whole = task.partition.waiting.checkpoint(whole=chain.needs_whole)
        offsets = {tp.topic: offset for tp, offset in task.offsets.items()}
        return Checkpoint(chain, offsets, task.partition.to_bytes(), waiting, whole)

    def serve(self, tasks: Mapping[int, Task], force: bool = False) -> None:
        if (self._replicas.refresh(tasks) or force) and tasks:
            self._processor.serve(self.everyone(tasks))

    def everyone(self, tasks: Mapping[int, Task]) -> list[Partition]:
        partitions = self._replicas.partitions | {
            number: s.partition for number, s in tasks.items()
        }
        return [partitions[number] for number in sorted(partitions)]

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        origin, saved = check_fit(self._store, self._proposed), self._replicas.offsets
        return {p: (saved.get(p.partition) or origin.offsets(p.partition))[p.topic] for p in tps}


class OffsetCheckpointer:
    """Keeps no state, so the group's committed offsets say where to go on."""

    def __init__(
        self, job: Job, cluster: Cluster, store: Store | None, processor: Processor, topic: Topic
    ) -> None:
        self._job, self._cluster, self._store, self._processor = job, cluster, store, processor
        self._replicas = store and Replicas(store)
        self._partitions: dict[int, Partition] = {}
        is_new = not any(tp.topic == topic.name for tp in cluster.committed(job.group))
        self._starts = cluster.offsets_at(
            topic.topic_partitions, job.start if is_new else "earliest"
        )

    def restore(self, numbers: Sequence[int]) -> list[Task]:
        self.save([])
        offsets = self.progress(TopicPartition(self._job.topic, number) for number in numbers)
        for number in numbers:
            self._partitions.setdefault(number, self._processor.new_partition())
        return [Task(p.partition, self._partitions[p.partition], {p: offsets[p]}) for p in offsets]

    def save(self, tasks: Sequence[Task]) -> None:
        if self._store:
            self._store.catch_up()

    def serve(self, tasks: Mapping[int, Task], force: bool = False) -> None:
        if self._replicas and self._replicas.refresh():
            partitions = self._replicas.partitions
            self._processor.serve([partitions[number] for number in sorted(partitions)])

    def everyone(self, tasks: Mapping[int, Task]) -> list[Partition]:
        return list(self._partitions.values())

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        known = self._starts | self._cluster.committed(self._job.group)
        return {tp: known.get(tp, 0) for tp in tps}
