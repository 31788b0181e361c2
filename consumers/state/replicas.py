"""The latest saved state of the partitions that other workers read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from consumers.state.blobs import BlobId
from consumers.state.formats import Snapshot
from consumers.state.store import Store
from streamgda.models.base import Model
from streamgda.stream.partition import Partition


class Replica(NamedTuple):
    source: BlobId | str  # the origin's id, while partition 0 has no snapshot
    snapshot: Snapshot  # without its state
    partition: Partition  # without its waiting table
    serving: dict[str, Model]  # the models that its worker was started with


class Replicas(dict[int, Replica]):
    def __init__(self, store: Store) -> None:
        self._store = store
        self.refresh()

    def refresh(self, own: Collection[int] = ()) -> bool:
        """Replace those that the store has newer ones of, and tell if there were any."""
        origin = self._store.origin
        latest: dict[int, BlobId | str] = {0: origin.id, **self._store.latest()}
        for number in [n for n in self if n in own or self[n].source != latest.get(n)]:
            del self[number]
        changed = {n: source for n, source in latest.items() if n not in own and n not in self}
        for number, source in changed.items():
            snapshot = self._store.read(source) if isinstance(source, BlobId) else origin.snapshot()
            partition, snapshot.state = Partition.from_bytes(snapshot.state), b""
            serving = {name: partition.models[name] for name in snapshot.models or partition.models}
            self[number] = Replica(source, snapshot, partition, serving)
        return bool(changed)

    def serving(self) -> dict[str, Model]:
        """The models of the worker that started last, whose settings count as the group's."""
        return max(self.values(), key=lambda replica: replica.snapshot.started).serving

    def partitions(self, models: Mapping[str, Model]) -> dict[int, Partition]:
        """With these models and their settings, so that they can be merged."""
        for replica in self.values():
            replica.partition.configure(models)
        return {number: self[number].partition for number in sorted(self)}
