"""Where a worker's tasks come from and go to, when it learns and when it only predicts."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from consumers.errors import StateError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Cluster
from consumers.state.formats import Routing, Snapshot
from consumers.state.replicas import Replicas
from consumers.state.settings import KeptModels
from consumers.state.store import Checkpoint, Restored, SnapshotChain, Store, WritableStore
from consumers.worker import routing
from consumers.worker.job import Job
from consumers.worker.origin import Proposal
from consumers.worker.survey import survey
from consumers.worker.task import InputTopics, Task
from streamgda.models.base import Model
from streamgda.stream.partition import Partition
from streamgda.stream.results import Reject


class Checkpointer(ABC):
    """Also keeps the processor, whose models follow those of the group."""

    def __init__(self, job: Job, models: Mapping[str, Model]) -> None:
        self._job = job
        self.serving = models  # those whose predictions are written
        self._models = self._wanted = models  # the processor's, and those that it should have
        self.processor = job.new_processor(models)
        self.tasks: dict[int, Task] = {}

    @abstractmethod
    def restore(self, topics: InputTopics, numbers: Sequence[int]) -> None:
        """Take these tasks, in place of the present ones."""

    def reconcile(self) -> dict[int, list[Reject]]:
        """The dead letters that other tasks' progress has made certain, by task."""
        return {}

    @abstractmethod
    def save(self) -> None:
        """Store the tasks that have changed, and hear from the other workers."""

    @abstractmethod
    def serve(self, force: bool = False) -> None:
        """Bring the models that predict up to date with what `save` has heard."""

    def outdated(self) -> bool:
        """Whether the tasks must be restored again, since the group has changed."""
        return self._wanted is not self._models

    @abstractmethod
    def everyone(self) -> list[Partition]:
        """The partitions of this worker's whole group, as far as it knows them."""

    @abstractmethod
    def others_reached(self, goal: Mapping[TopicPartition, int]) -> bool: ...

    def _want(self, models: Mapping[str, Model]) -> None:
        self._wanted = self._models if _recipe(models) == _recipe(self._models) else models

    def _renew_processor(self) -> None:
        if self._wanted is not self._models:
            self._models, self.processor = self._wanted, self._job.new_processor(self._wanted)


def _recipe(models: Mapping[str, Model]) -> list[Any]:
    return [(name, m.settings, m.metadata.get("fields")) for name, m in models.items()]


class SnapshotCheckpointer(Checkpointer):
    def __init__(
        self, job: Job, store: WritableStore, topics: InputTopics, models: Mapping[str, Model]
    ) -> None:
        self._proposal = Proposal(job, store, topics, models)
        super().__init__(job, self._proposal.settle())
        self._store, self._started = store, time.time()
        self._kept = KeptModels(self.serving)
        self._replicas = Replicas(store)
        self._chains: dict[int, SnapshotChain] = {}

    def restore(self, topics: InputTopics, numbers: Sequence[int]) -> None:
        self._topics, self.tasks = topics, {}
        self._store.catch_up()
        restored = self._store.restore(numbers) if numbers else {}
        self._replicas = Replicas(self._store)  # anew, since `everyone` changes their models
        self._origin = self._proposal.check(self._replicas)
        self._want(self._kept.update(self._replicas))
        self._renew_processor()
        self._chains = {number: found.chain for number, found in restored.items()}
        states = {number: self._load(number, found) for number, found in restored.items()}
        self._shares_labels = self._must_share({n: (p, s.routing) for n, (p, s) in states.items()})
        for number, (partition, snapshot) in states.items():
            self.tasks[number] = task = Task(
                number,
                partition,
                self._offsets(number, snapshot),
                topics.own(number),
                self._shares_labels,
                self._origin,
                snapshot.routing,
            )
            if snapshot.routing.waiting is not None and not self._shares_labels:
                routing.stop_sharing(task)

    def _load(self, number: int, found: Restored) -> tuple[Partition, Snapshot]:
        snapshot = found.snapshot or self._origin.snapshot()
        if not found.snapshot and number:
            return self.processor.new_partition(), snapshot
        partition = Partition.from_bytes(snapshot.state)
        partition.waiting.restore(found.waiting)
        partition.configure(self._models)
        return partition, snapshot

    def _offsets(self, number: int, snapshot: Snapshot) -> dict[TopicPartition, int]:
        """Another task's labels are read from the first that no task is known to have joined."""
        saved, own = snapshot.next_offsets(number), self._topics.own(number)
        unclaimed = dict(
            pair for r in self._replicas.values() for pair in r.snapshot.routing.unclaimed_from
        )
        tps = self._topics.read(number, self._shares_labels)
        offsets = {tp: saved.get(tp, unclaimed.get(tp, self._origin.start(tp))) for tp in tps}
        new = [tp for tp in tps if tp not in saved and tp not in own]
        beginnings = self._store.cluster.beginnings(new)
        return offsets | {tp: max(offsets[tp], at) for tp, at in beginnings.items()}

    def _must_share(self, own: Mapping[int, tuple[Partition, Routing]]) -> bool:
        others = {n: (r.partition, r.snapshot.routing) for n, r in self._replicas.items()}
        has_default = self.processor.rules.default_label is not None
        return routing.must_share(self._topics, (others | dict(own)).values(), has_default)

    def outdated(self) -> bool:
        own = {number: (task.partition, task.routing) for number, task in self.tasks.items()}
        begun_again = self._store.origin is not self._origin
        return super().outdated() or begun_again or self._must_share(own) != self._shares_labels

    def reconcile(self) -> dict[int, list[Reject]]:
        return routing.reconcile(self.tasks, self._replicas, self._topics.widest.partitions)

    def save(self) -> None:
        topic = self._store.topic
        if self._store.cluster.topic(topic.name).id != topic.id:
            raise StateError(f"the state topic {topic.name} was deleted and made again")
        checkpoints = [self._checkpoint(task) for task in self.tasks.values() if task.changed]
        self._store.save(checkpoints)
        self._store.prune(checkpoint.chain for checkpoint in checkpoints)

    def _checkpoint(self, task: Task) -> Checkpoint:
        chain, task.changed = self._chains[task.number], False
        waiting, whole = task.partition.waiting.checkpoint(whole=chain.needs_whole)
        snapshot = Snapshot(
            origin=chain.origin.id,
            offsets={
                tp.topic: at for tp, at in task.offsets.items() if tp.partition == task.number
            },
            state=task.partition.to_bytes(),
            waiting=[],
            started=self._started,
            models=list(self.serving),
            asked=self._kept.asked,
            routing=task.routing,
        )
        return Checkpoint(chain, snapshot, waiting, whole)

    def serve(self, force: bool = False) -> None:
        if heard := self._replicas.refresh(self.tasks):
            self._proposal.check(self._replicas)
        self._want(self._kept.update(self._replicas))
        if (heard or force) and self.tasks:
            self.processor.serve(self.everyone())

    def everyone(self) -> list[Partition]:
        own = {number: task.partition for number, task in self.tasks.items()}
        return [p for _, p in sorted((self._replicas.partitions(self._models) | own).items())]

    def others_reached(self, goal: Mapping[TopicPartition, int]) -> bool:
        for number in set(range(self._topics.widest.partitions)) - self.tasks.keys():
            replica = self._replicas.get(number)
            saved = replica.snapshot.next_offsets(number) if replica else {}
            for tp in self._topics.read(number, self._shares_labels):
                if saved.get(tp, self._origin.start(tp)) < goal.get(tp, 0):
                    return False
        return True


class OffsetCheckpointer(Checkpointer):
    """Keeps no state, so the group's committed offsets say where to go on."""

    def __init__(
        self,
        job: Job,
        cluster: Cluster,
        topics: InputTopics,
        models: Mapping[str, Model],
        followed: Store | None,
    ) -> None:
        self._replicas = Replicas(followed) if followed else None
        models = self._replicas.serving() if self._replicas else models
        super().__init__(job, models)
        is_new = not cluster.committed(job.group, topics.topic_partitions)
        starts = cluster.offsets_at(topics.topic_partitions, job.start if is_new else "earliest")
        if is_new:
            survey(job, cluster, models, starts)
        self._cluster, self._followed, self._starts = cluster, followed, starts
        self._partitions: dict[int, Partition] = {}
        self._saved: dict[TopicPartition, int] = {}  # which the next commit may not have reached

    def restore(self, topics: InputTopics, numbers: Sequence[int]) -> None:
        self.save()
        if self._followed:
            self._replicas = Replicas(self._followed)
            self._want(self._replicas.serving())
            self._renew_processor()
            self.serving = self._models
        offsets, self.tasks = self._offsets(topics.topic_partitions), {}
        for number in numbers:
            partition = self._partitions.setdefault(number, self.processor.new_partition())
            partition.configure(self._models)
            own = topics.own(number)
            self.tasks[number] = Task(
                number, partition, {tp: offsets.get(tp, 0) for tp in own}, own
            )

    def save(self) -> None:
        for task in self.tasks.values():
            self._saved |= task.offsets
        if self._followed:
            self._followed.catch_up()

    def serve(self, force: bool = False) -> None:
        if self._replicas is not None and (self._replicas.refresh() or force):
            self._want(self._replicas.serving())
            if not self.outdated():
                self.processor.serve([*self._replicas.partitions(self._models).values()])

    def everyone(self) -> list[Partition]:
        return list(self._partitions.values())

    def others_reached(self, goal: Mapping[TopicPartition, int]) -> bool:
        others = [tp for tp in goal if tp.partition not in self.tasks]
        offsets = self._offsets(others) if others else {}
        return all(offsets.get(tp, 0) >= goal[tp] for tp in others)

    def _offsets(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        known = self._starts | self._cluster.committed(self._job.group, tps)
        return known | {tp: max(at, known.get(tp, 0)) for tp, at in self._saved.items()}
