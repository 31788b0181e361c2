"""Where a worker's partitions come from and go to, when it learns and when it only predicts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from consumers.errors import StateError
from consumers.kafka.clients import Pair, TopicPartition
from consumers.kafka.cluster import Cluster, Topic
from consumers.state.followed import Followed
from consumers.state.formats import Origin
from consumers.state.origin import check_fit, check_not_lost
from consumers.state.store import Draft, Lineage, Restored, Store
from consumers.worker.job import Job
from streamgda.events.blocks import Record
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor


@dataclass
class Share:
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


class Role(Protocol):
    def restore(self, numbers: Sequence[int]) -> list[Share]: ...

    def save(self, shares: Sequence[Share]) -> None:
        """Store these shares as they are at their `offsets`, and hear from the other workers."""

    def serve(self, shares: Mapping[int, Share], force: bool = False) -> None:
        """Bring the models that predict up to date with what `save` has heard."""

    def everyone(self, shares: Mapping[int, Share]) -> list[Partition]:
        """The partitions of this worker's whole group, as far as it knows them."""

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """How far the group has safely read."""


class Learner:
    def __init__(
        self, job: Job, cluster: Cluster, store: Store, processor: Processor, proposed: Origin
    ) -> None:
        self._job, self._cluster, self._store = job, cluster, store
        self._processor, self._proposed = processor, proposed
        self._followed = Followed(store)
        self._lineages: dict[int, Lineage] = {}

    def restore(self, numbers: Sequence[int]) -> list[Share]:
        committed = self._cluster.committed(self._job.group)
        restored = self._store.restore(numbers) if numbers else {}
        self._store.catch_up()
        check_not_lost(self._store, [p for p in committed if p.topic in self._job.inputs])
        origin = check_fit(self._store, self._proposed)
        self._lineages = {number: found.lineage for number, found in restored.items()}
        return [self._share(number, found, origin) for number, found in restored.items()]

    def _share(self, number: int, found: Restored, origin: Origin) -> Share:
        if found.snapshot:
            partition, offsets = Partition.from_bytes(found.snapshot.part), found.snapshot.offsets
            partition.waiting.restore(found.waiting)
        elif number == 0:
            partition, offsets = Partition.from_bytes(origin.first_part), origin.offsets(0)
        else:
            partition, offsets = self._processor.new_partition(), origin.offsets(number)
        tps = {TopicPartition(topic, number): offsets[topic] for topic in self._job.inputs}
        share = Share(number, partition, tps, is_saved=found.snapshot is not None)
        starts = {topic: positions.of(number) for topic, positions in origin.starts.items()}
        if any(offsets[topic] < at for topic, (at, _) in starts.items()):
            share.learnt_before = {topic: (at, set(again)) for topic, (at, again) in starts.items()}
        return share

    def save(self, shares: Sequence[Share]) -> None:
        self._check_state_topic()
        if not (shares and self._store.settled):
            self._store.catch_up()
            check_fit(self._store, self._proposed)
        if shares:
            drafts = [self._draft(share) for share in shares]
            self._store.save(drafts)
            self._store.prune(draft.lineage for draft in drafts)

    def _check_state_topic(self) -> None:
        topic = self._store.topic
        if self._cluster.topic(topic.name).id != topic.id:
            raise StateError(f"the state topic {topic.name} was deleted and made again")

    def _draft(self, share: Share) -> Draft:
        lineage = self._lineages[share.number]
        waiting, whole = share.partition.waiting.checkpoint(whole=lineage.needs_whole)
        offsets = {tp.topic: offset for tp, offset in share.offsets.items()}
        return Draft(lineage, offsets, share.partition.to_bytes(), waiting, whole)

    def serve(self, shares: Mapping[int, Share], force: bool = False) -> None:
        if (self._followed.refresh(shares) or force) and shares:
            self._processor.serve(self.everyone(shares))

    def everyone(self, shares: Mapping[int, Share]) -> list[Partition]:
        parts = self._followed.parts | {number: s.partition for number, s in shares.items()}
        return [parts[number] for number in sorted(parts)]

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        origin, saved = check_fit(self._store, self._proposed), self._followed.offsets
        return {p: (saved.get(p.partition) or origin.offsets(p.partition))[p.topic] for p in tps}


class Predictor:
    """Keeps no state, so the group's committed offsets say where to go on."""

    def __init__(
        self, job: Job, cluster: Cluster, store: Store | None, processor: Processor, topic: Topic
    ) -> None:
        self._job, self._cluster, self._store, self._processor = job, cluster, store, processor
        self._followed = store and Followed(store)
        self._partitions: dict[int, Partition] = {}
        is_new = not any(tp.topic == topic.name for tp in cluster.committed(job.group))
        self._starts = cluster.offsets_at(
            topic.topic_partitions, job.start if is_new else "earliest"
        )

    def restore(self, numbers: Sequence[int]) -> list[Share]:
        self.save([])
        offsets = self.progress(TopicPartition(self._job.topic, number) for number in numbers)
        for number in numbers:
            self._partitions.setdefault(number, self._processor.new_partition())
        return [Share(p.partition, self._partitions[p.partition], {p: offsets[p]}) for p in offsets]

    def save(self, shares: Sequence[Share]) -> None:
        if self._store:
            self._store.catch_up()

    def serve(self, shares: Mapping[int, Share], force: bool = False) -> None:
        if self._followed and self._followed.refresh():
            parts = self._followed.parts
            self._processor.serve([parts[number] for number in sorted(parts)])

    def everyone(self, shares: Mapping[int, Share]) -> list[Partition]:
        return list(self._partitions.values())

    def progress(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        known = self._starts | self._cluster.committed(self._job.group)
        return {tp: known.get(tp, 0) for tp in tps}
