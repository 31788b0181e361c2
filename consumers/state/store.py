"""Which snapshot is restored, and when an older one may be deleted.

Any whole snapshot is right, even one from an evicted worker, so no worker is ever fenced. The
only danger is to delete the last one that can be restored.
"""

from __future__ import annotations

import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from consumers.errors import StateError
from consumers.kafka.clients import Producer
from consumers.kafka.cluster import Cluster, Topic
from consumers.state.blobs import EPOCH_RANKS, BlobId, BlobReader, BlobWriter, Revision
from consumers.state.formats import Origin, Snapshot, decode, encode

ORIGIN, SNAPSHOT, WAITING = "origin", "snapshot", "waiting"
SNAPSHOT_PARTITION = 0  # and the origin's, so that all workers see them in one order
_RESTORE_ATTEMPTS = 3


@dataclass
class SnapshotChain:
    """The snapshots that one worker writes of one partition, from taking it to losing it.

    They share pieces of the waiting table with each other, and never with another chain.
    """

    origin: Origin
    partition: int
    # Of two snapshots at the same offsets, the later owner's wins: it has the newer settings.
    writer: str = field(default_factory=lambda: f"t{time.time_ns():x}{secrets.token_hex(4)}")
    serial: int = 0
    last: BlobId | None = None
    pieces: list[BlobId] = field(default_factory=list)
    stale_pieces: set[BlobId] = field(default_factory=set)  # any chain's, to be deleted
    needs_whole: bool = True  # the next snapshot must not rely on earlier pieces


@dataclass(frozen=True)
class Checkpoint:
    chain: SnapshotChain
    snapshot: Snapshot  # which does not yet name its waiting pieces
    waiting: bytes
    whole: bool  # whether `waiting` is the whole table, or the changes since the last checkpoint


@dataclass(frozen=True)
class Restored:
    chain: SnapshotChain
    snapshot: Snapshot | None
    waiting: list[bytes]


class Store:
    """Follows a group's origin and snapshots."""

    def __init__(self, cluster: Cluster, topic: Topic, group: str) -> None:
        self.cluster, self.topic, self.group = cluster, topic, group
        self._main = BlobReader(
            cluster, topic.name, group, [SNAPSHOT_PARTITION], lambda blob: blob.kind != WAITING
        )
        self._origin: Origin | None = None

    def close(self) -> None:
        self._main.close()

    @property
    def has_begun(self) -> bool:
        return self._origin is not None

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            raise StateError(
                f"the group {self.group!r} has no state in the topic {self.topic.name}"
            )
        return self._origin

    def _find_origin(self) -> Origin | None:
        """The first that was written in the latest epoch."""
        whole = [b for b in self._main.present if b.kind == ORIGIN and self._main.is_whole(b)]
        epoch = max((blob.revision.epoch for blob in whole), default=0)
        origins = {blob.revision.writer: blob for blob in whole if blob.revision.epoch == epoch}
        if self._origin and self._origin.id in origins:
            return self._origin
        wanted = next(iter(origins), None)
        if not epoch and (latest := self.latest()):  # in version 1, the snapshots decide
            wanted = self.read(latest[min(latest)]).origin
        if wanted is None and self._origin is None:
            return None
        if wanted not in origins:
            raise StateError(f"the group's first record is gone from the topic {self.topic.name}")
        return decode(self._main.get(origins[wanted]), Origin)

    def catch_up(self) -> None:
        self._main.catch_up()
        self._origin = self._find_origin()

    def latest(self) -> dict[int, BlobId]:
        """Each partition's highest whole snapshot."""
        highest = {p: self._restorable(blobs)[:1] for p, blobs in self._snapshots().items()}
        return {partition: blobs[0] for partition, blobs in highest.items() if blobs}

    def read(self, blob: BlobId) -> Snapshot:
        return decode(self._main.get(blob), Snapshot)

    def restore(self, partitions: Sequence[int]) -> dict[int, Restored]:
        """The highest snapshot of each partition that still has all of its waiting table."""
        holders = {_waiting_partition(self.origin, partition) for partition in partitions}

        def wanted(blob: BlobId) -> bool:
            return blob.kind == WAITING and blob.partition in partitions

        with contextlib.closing(
            BlobReader(self.cluster, self.topic.name, self.group, holders, wanted)
        ) as pieces:
            for _ in range(_RESTORE_ATTEMPTS):  # the last owner may be replacing what we read
                self.catch_up()
                pieces.catch_up()
                found = {p: self._restore_one(p, pieces) for p in partitions}
                if all(found.values()):
                    return {p: restored for p, restored in found.items() if restored}
        raise StateError(f"the waiting samples are gone from the state topic {self.topic.name}")

    def _restore_one(self, partition: int, pieces: BlobReader) -> Restored | None:
        stale = {blob for blob in pieces.present if blob.partition == partition}
        chain = SnapshotChain(self.origin, partition, stale_pieces=stale)
        candidates = self._restorable(self._snapshots()[partition])
        for snapshot in map(self.read, candidates):
            if all(map(pieces.is_whole, snapshot.waiting)):
                return Restored(chain, snapshot, [pieces.get(blob) for blob in snapshot.waiting])
        return None if candidates else Restored(chain, None, [])

    def _snapshots(self) -> defaultdict[int, list[BlobId]]:
        snapshots = defaultdict(list)
        for blob in self._main.present:
            if blob.kind == SNAPSHOT:
                snapshots[blob.partition].append(blob)
        return snapshots

    def _whole(self, blobs: Iterable[BlobId]) -> list[BlobId]:
        return sorted(filter(self._main.is_whole, blobs), reverse=True)

    def _restorable(self, blobs: Iterable[BlobId]) -> list[BlobId]:
        epoch = self._origin.epoch if self._origin else 0
        return self._whole(blob for blob in blobs if blob.revision.epoch >= epoch)


class WritableStore(Store):
    """Also adds to them, and deletes those that are replaced."""

    def __init__(
        self, cluster: Cluster, topic: Topic, group: str, producer: Producer, size_limit: int
    ) -> None:
        super().__init__(cluster, topic, group)
        self._writer = BlobWriter(producer, topic.name, group, size_limit)

    def begin(self, origin: Origin) -> None:
        """Start the next epoch, unless another worker has just done so."""
        earlier = [blob for blob in self._main.present if blob.kind == ORIGIN]
        origin.epoch = 1 + (self._origin.epoch if self._origin else 0)
        revision = Revision(origin.epoch * EPOCH_RANKS, origin.id, 0)
        self._writer.put(SNAPSHOT_PARTITION, ORIGIN, 0, revision, encode(origin))
        self._writer.flush()
        for blob in earlier:
            if blob.revision.epoch < origin.epoch:
                self._writer.delete(SNAPSHOT_PARTITION, blob)
        self.catch_up()

    def save(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Write pieces of waiting tables, and once they are safe the snapshots that name them."""
        revisions = [self._save_waiting(checkpoint) for checkpoint in checkpoints]
        self._writer.flush()
        for checkpoint, revision in zip(checkpoints, revisions, strict=True):
            chain = checkpoint.chain
            stored = msgspec.structs.replace(checkpoint.snapshot, waiting=chain.pieces)
            chain.last = self._writer.put(
                SNAPSHOT_PARTITION, SNAPSHOT, chain.partition, revision, encode(stored)
            )
        self._writer.flush()

    def _save_waiting(self, checkpoint: Checkpoint) -> Revision:
        chain = checkpoint.chain
        assert checkpoint.whole or not chain.needs_whole
        chain.serial += 1
        rank = chain.origin.epoch * EPOCH_RANKS + sum(checkpoint.snapshot.offsets.values())
        revision = Revision(rank, chain.writer, chain.serial)
        if checkpoint.whole:
            chain.stale_pieces.update(chain.pieces)
            chain.pieces = []
        if checkpoint.waiting:
            to = _waiting_partition(chain.origin, chain.partition)
            chain.pieces.append(
                self._writer.put(to, WAITING, chain.partition, revision, checkpoint.waiting)
            )
        return revision

    def prune(self, chains: Iterable[SnapshotChain]) -> None:
        """Read back what was just saved, and delete what it has safely replaced."""
        self.catch_up()
        snapshots = self._snapshots()
        for chain in chains:
            assert chain.last
            present, revision = snapshots[chain.partition], chain.last.revision
            rivals = [blob for blob in present if blob.revision.writer != chain.writer]
            # A rival may be deleting our earlier pieces, having outranked their snapshots.
            sound = not rivals or all(piece.revision == revision for piece in chain.pieces)
            supersedes = sound and self._whole(present)[:1] == [chain.last]
            chain.needs_whole = not supersedes or any(blob.revision > revision for blob in rivals)
            if supersedes:
                self._delete_below(chain, revision, present)

    def _delete_below(
        self, chain: SnapshotChain, revision: Revision, present: list[BlobId]
    ) -> None:
        for blob in present:
            if blob.revision < revision:
                if blob.revision.writer != chain.writer and self._main.is_whole(blob):
                    chain.stale_pieces.update(self.read(blob).waiting)
                self._writer.delete(SNAPSHOT_PARTITION, blob)
        lower = {blob for blob in chain.stale_pieces if blob.revision < revision}
        for blob in lower:
            self._writer.delete(_waiting_partition(chain.origin, chain.partition), blob)
        chain.stale_pieces -= lower


def _waiting_partition(origin: Origin, partition: int) -> int:
    """Waiting tables stay apart from the snapshots, which every worker reads all the time."""
    others = origin.state_partitions - 1
    return 1 + partition % others if others else SNAPSHOT_PARTITION
