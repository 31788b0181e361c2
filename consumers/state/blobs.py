"""Values of any size on a compacted topic, in chunks whose keys are never reused."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from consumers.errors import OutOfRangeError, StateError
from consumers.kafka.clients import Producer, TopicPartition, open_consumer
from consumers.kafka.cluster import Cluster
from streamgda.events.blocks import Record

CHUNK_BYTES = 512 << 10
EPOCH_RANKS = 10**15  # above any sum of offsets
_QUICK_READ_SECONDS = 1.0


class Revision(NamedTuple):
    """Orders one partition's snapshots: the one that has read the most is the highest."""

    rank: int  # the epoch's first rank, plus the sum of the next offsets
    writer: str  # new each time a worker takes the partition
    serial: int

    @property
    def epoch(self) -> int:
        return self.rank // EPOCH_RANKS


class BlobId(NamedTuple):
    kind: str
    partition: int  # of the input
    revision: Revision
    chunks: int

    def key(self, group: str, chunk: int) -> bytes:
        parts = (group, self.kind, self.partition, *self.revision, self.chunks, chunk)
        return "/".join(map(str, parts)).encode()


def _read_key(key: bytes | None, group: str) -> tuple[BlobId, int] | None:
    """None for another group's key, since groups may share a topic."""
    try:
        owner, kind, partition, rank, writer, serial, chunks, chunk = (
            (key or b"").decode().rsplit("/", 7)
        )
        blob = BlobId(kind, int(partition), Revision(int(rank), writer, int(serial)), int(chunks))
        return (blob, int(chunk)) if owner == group else None
    except ValueError:
        return None


class BlobWriter:
    """Queues chunks and tombstones. `to` is a partition of the topic. `flush` makes them safe."""

    def __init__(self, producer: Producer, topic: str, group: str, size_limit: int) -> None:
        self._producer, self._topic, self._group = producer, topic, group
        self._chunk_bytes = min(CHUNK_BYTES, size_limit // 2)

    def put(self, to: int, kind: str, partition: int, revision: Revision, data: bytes) -> BlobId:
        starts = range(0, len(data), self._chunk_bytes)
        blob = BlobId(kind, partition, revision, len(starts))
        for chunk, start in enumerate(starts):
            self._send(to, blob, chunk, data[start : start + self._chunk_bytes])
        return blob

    def delete(self, to: int, blob: BlobId) -> None:
        for chunk in range(blob.chunks):
            self._send(to, blob, chunk, None)

    def flush(self) -> None:
        self._producer.flush()

    def _send(self, to: int, blob: BlobId, chunk: int, data: bytes | None) -> None:
        self._producer.send(self._topic, to, [(blob.key(self._group, chunk), data)])


class BlobReader:
    """Holds the wanted blobs of some partitions of the topic, as last read."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        group: str,
        partitions: Iterable[int],
        wanted: Callable[[BlobId], bool],
    ) -> None:
        self._cluster, self._topic, self._group, self._wanted = cluster, topic, group, wanted
        self._tps = [TopicPartition(topic, n) for n in partitions]
        self._chunks: dict[BlobId, dict[int, bytes]] = {}
        self._consumer = open_consumer(cluster.connection, group=group)
        self._consumer.start(cluster.beginnings(self._tps))

    def catch_up(self) -> None:
        """Read everything that was written before this call."""
        # During a slow read, compaction may remove a blob whose successor lies past the end.
        while True:
            started = time.monotonic()
            self._read_to_end()
            if time.monotonic() - started < _QUICK_READ_SECONDS:
                return

    def _read_to_end(self) -> None:
        try:
            for _, records in self._cluster.read_to(self._consumer, self._cluster.ends(self._tps)):
                for record in records:
                    self._note(record)
        except OutOfRangeError:
            raise StateError(f"records were deleted from the state topic {self._topic}") from None

    def _note(self, record: Record) -> None:
        found = _read_key(record.key, self._group)
        if not found or not self._wanted(found[0]):
            return
        blob, chunk = found
        chunks = self._chunks.pop(blob, {})
        if record.value is None:
            chunks.pop(chunk, None)
        else:
            chunks[chunk] = record.value
        if chunks:
            self._chunks[blob] = chunks

    @property
    def present(self) -> list[BlobId]:
        """Whole and partial blobs, in the order of their last chunks."""
        return list(self._chunks)

    def is_whole(self, blob: BlobId) -> bool:
        return len(self._chunks.get(blob, ())) == blob.chunks

    def get(self, blob: BlobId) -> bytes:
        return b"".join(self._chunks[blob][chunk] for chunk in range(blob.chunks))

    def close(self) -> None:
        self._consumer.close()
