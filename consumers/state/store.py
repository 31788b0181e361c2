"""Which snapshot is restored, and when an older one may be deleted.

Any whole snapshot is right, even one from an evicted worker, so no worker is ever fenced. The
only danger is to delete the last one that can be restored.
"""

from __future__ import annotations

import contextlib
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from consumers.errors import StateError
from consumers.kafka.cluster import Cluster, Topic
from consumers.state.blobs import BlobId, BlobReader, BlobWriter, Stamp
from consumers.state.formats import Origin, Snapshot, decode, encode

ORIGIN, SNAPSHOT, WAITING = "origin", "snapshot", "waiting"
MAIN_LANE = 0  # origins and snapshots share one lane, so that all workers see them in one order
_RESTORE_ATTEMPTS = 3

# The active segment is never compacted and tombstones linger, and a restart reads both.
TOPIC_CONFIGS = {
    "cleanup.policy": "compact",
    "segment.bytes": str(16 << 20),
    "segment.ms": "60000",
    "delete.retention.ms": "120000",
    "min.cleanable.dirty.ratio": "0.1",
}


@dataclass
class Lineage:
    """The snapshots that one worker writes of one partition, from taking it to losing it.

    They share pieces of the waiting table with each other, and never with another lineage.
    """

    partition: int
    writer: str = field(default_factory=lambda: secrets.token_hex(8))
    serial: int = 0
    last: BlobId | None = None
    pieces: list[BlobId] = field(default_factory=list)
    stale_pieces: set[BlobId] = field(default_factory=set)  # any lineage's, to be deleted
    needs_whole: bool = True  # the next snapshot must not rely on earlier pieces


@dataclass(frozen=True)
class Draft:
    lineage: Lineage
    offsets: dict[str, int]
    part: bytes
    waiting: bytes
    whole: bool  # whether `waiting` is the whole table, or the changes since the last draft


@dataclass(frozen=True)
class Restored:
    lineage: Lineage
    snapshot: Snapshot | None
    waiting: list[bytes]


class Store:
    """Follows a group's origin and snapshots. With a writer, it adds to them."""

    def __init__(
        self, cluster: Cluster, topic: Topic, group: str, writer: BlobWriter | None = None
    ) -> None:
        self.topic, self.group = topic, group
        self._cluster, self._writer = cluster, writer
        self._main = BlobReader(
            cluster, topic.name, group, [MAIN_LANE], lambda blob: blob.kind != WAITING
        )
        self._origin: Origin | None = None
        self.settled = False  # whether a snapshot has made the origin final

    def close(self) -> None:
        self._main.close()

    def catch_up(self) -> None:
        self._main.catch_up()

    def origin(self) -> Origin | None:
        """The one that the snapshots come from. Until there is a snapshot, the newest."""
        if self.settled:
            return self._origin
        origins = {
            blob.stamp.writer: blob
            for blob in self._main.present
            if blob.kind == ORIGIN and self._main.is_whole(blob)
        }
        latest = self.latest()
        wanted = self.read(latest[min(latest)]).origin if latest else next(reversed(origins), None)
        if wanted is None:
            return None
        if wanted not in origins:
            raise StateError(f"the group's first record is gone from the topic {self.topic.name}")
        if not self._origin or self._origin.id != wanted:
            self._origin = decode(self._main.get(origins[wanted]), Origin)
        self.settled = bool(latest)
        return self._origin

    def begin(self, origin: Origin) -> None:
        assert self._writer
        self._writer.put(MAIN_LANE, ORIGIN, 0, Stamp(0, origin.id, 0), encode(origin))
        self._writer.flush()
        self.catch_up()

    def latest(self) -> dict[int, BlobId]:
        """Each partition's highest whole snapshot."""
        highest = {p: self._whole(blobs)[:1] for p, blobs in self._snapshots().items()}
        return {partition: blobs[0] for partition, blobs in highest.items() if blobs}

    def read(self, blob: BlobId) -> Snapshot:
        return decode(self._main.get(blob), Snapshot)

    def restore(self, partitions: Sequence[int]) -> dict[int, Restored]:
        """The highest snapshot of each partition that still has all of its waiting table."""
        lanes = {self._lane(partition) for partition in partitions}

        def wanted(blob: BlobId) -> bool:
            return blob.kind == WAITING and blob.partition in partitions

        with contextlib.closing(
            BlobReader(self._cluster, self.topic.name, self.group, lanes, wanted)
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
        lineage = Lineage(partition, stale_pieces=stale)
        candidates = self._whole(self._snapshots()[partition])
        for snapshot in map(self.read, candidates):
            if all(map(pieces.is_whole, snapshot.waiting)):
                return Restored(lineage, snapshot, [pieces.get(blob) for blob in snapshot.waiting])
        return None if candidates else Restored(lineage, None, [])

    def save(self, drafts: Sequence[Draft]) -> None:
        """Write pieces of waiting tables, and once they are safe the snapshots that name them."""
        assert self._writer
        assert self._origin
        stamps = [self._save_waiting(self._writer, draft) for draft in drafts]
        self._writer.flush()
        for draft, stamp in zip(drafts, stamps, strict=True):
            lineage = draft.lineage
            stored = Snapshot(
                origin=self._origin.id,
                offsets=draft.offsets,
                part=draft.part,
                waiting=lineage.pieces,
            )
            lineage.last = self._writer.put(
                MAIN_LANE, SNAPSHOT, lineage.partition, stamp, encode(stored)
            )
        self._writer.flush()

    def _save_waiting(self, writer: BlobWriter, draft: Draft) -> Stamp:
        lineage = draft.lineage
        assert draft.whole or not lineage.needs_whole
        lineage.serial += 1
        stamp = Stamp(sum(draft.offsets.values()), lineage.writer, lineage.serial)
        if draft.whole:
            lineage.stale_pieces.update(lineage.pieces)
            lineage.pieces = []
        if draft.waiting:
            lane = self._lane(lineage.partition)
            lineage.pieces.append(
                writer.put(lane, WAITING, lineage.partition, stamp, draft.waiting)
            )
        return stamp

    def prune(self, lineages: Iterable[Lineage]) -> None:
        """Read back what was just saved, and delete what it has safely replaced."""
        self.catch_up()
        snapshots = self._snapshots()
        for lineage in lineages:
            assert lineage.last
            present, stamp = snapshots[lineage.partition], lineage.last.stamp
            rivals = [blob for blob in present if blob.stamp.writer != lineage.writer]
            # A rival may be deleting our earlier pieces, having outranked their snapshots.
            sound = not rivals or all(piece.stamp == stamp for piece in lineage.pieces)
            supersedes = sound and self._whole(present)[:1] == [lineage.last]
            lineage.needs_whole = not supersedes or any(blob.stamp > stamp for blob in rivals)
            if supersedes:
                self._delete_below(lineage, stamp, present)

    def _delete_below(self, lineage: Lineage, stamp: Stamp, present: list[BlobId]) -> None:
        assert self._writer
        for blob in present:
            if blob.stamp < stamp:
                if blob.stamp.writer != lineage.writer and self._main.is_whole(blob):
                    lineage.stale_pieces.update(self.read(blob).waiting)
                self._writer.delete(MAIN_LANE, blob)
        lower = {blob for blob in lineage.stale_pieces if blob.stamp < stamp}
        for blob in lower:
            self._writer.delete(self._lane(lineage.partition), blob)
        lineage.stale_pieces -= lower

    def _snapshots(self) -> defaultdict[int, list[BlobId]]:
        snapshots = defaultdict(list)
        for blob in self._main.present:
            if blob.kind == SNAPSHOT:
                snapshots[blob.partition].append(blob)
        return snapshots

    def _whole(self, blobs: Iterable[BlobId]) -> list[BlobId]:
        return sorted(filter(self._main.is_whole, blobs), reverse=True)

    def _lane(self, partition: int) -> int:
        """Waiting tables stay out of the main lane, which every worker reads all the time."""
        assert self._origin
        lanes = self._origin.lanes
        return 1 + partition % (lanes - 1) if lanes > 1 else MAIN_LANE
