"""The latest saved state of the partitions that other workers read."""

from __future__ import annotations

from collections.abc import Collection

from consumers.state.blobs import BlobId
from consumers.state.store import Store
from streamgda.stream.partition import Partition


class Replicas:
    def __init__(self, store: Store) -> None:
        self.partitions: dict[int, Partition] = {}
        self.offsets: dict[int, dict[str, int]] = {}
        self._store = store
        self._sources: dict[int, BlobId | str] = {}

    def refresh(self, own: Collection[int] = ()) -> bool:
        """Replace the partitions that the store has newer ones of, and tell if there were any."""
        origin = self._store.origin()
        assert origin
        latest: dict[int, BlobId | str] = {0: origin.id, **self._store.latest()}
        sources = {number: source for number, source in latest.items() if number not in own}
        changed = {n: source for n, source in sources.items() if self._sources.get(n) != source}
        for number, source in changed.items():
            if isinstance(source, BlobId):
                snapshot = self._store.read(source)
                state, self.offsets[number] = snapshot.state, snapshot.offsets
            else:
                state, self.offsets[number] = origin.first_state, origin.offsets(0)
            self.partitions[number] = Partition.from_bytes(state)
        for number in self._sources.keys() - sources.keys():
            del self.partitions[number], self.offsets[number]
        self._sources = sources
        return bool(changed)
