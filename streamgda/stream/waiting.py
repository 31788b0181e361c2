"""The samples that wait for a label and the labels that wait for a sample, and their storage."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

import msgspec

from streamgda.errors import ModelFileError
from streamgda.stream.packing import Layout, from_rows, repack, to_rows

MAX_FEATURE_BYTES = 2**30  # of all waiting samples: wide ones reach this before `max_waiting`
MAX_SETTLED = 100_000  # ids that are remembered after their join, to tell a repeat


class Entry(msgspec.Struct, array_like=True, gc=False):
    """Stored by position, so a new field goes last and has a default."""

    time: int  # the partition's record time when it arrived
    topic: str | None = None
    offset: int | None = None
    weight: float = 1.0
    number: int = 0  # a label's class, or the checksum of a settled sample's features
    features: bytes = b""
    predictions: bytes = b""


class Buffer:
    """Entries by id, oldest first."""

    def __init__(self) -> None:
        self.entries: OrderedDict[str, Entry] = OrderedDict()
        self.feature_bytes = 0
        self.changes: dict[str, Entry | None] | None = None  # kept once there is a checkpoint

    def __len__(self) -> int:
        return len(self.entries)

    def put(self, key: str, entry: Entry) -> None:
        """Add an entry whose id is not in the buffer."""
        self.entries[key] = entry
        self.feature_bytes += len(entry.features)
        if self.changes is not None:
            self.changes.pop(key, None)  # so that changes keep the buffer's order
            self.changes[key] = entry

    def pop(self, key: str) -> Entry | None:
        entry = self.entries.pop(key, None)
        if entry is not None:
            self.feature_bytes -= len(entry.features)
            if self.changes is not None:
                self.changes[key] = None
        return entry

    def oldest_time(self) -> float:
        return next(iter(self.entries.values())).time if self.entries else inf

    def drop_older(self, time: float) -> int:
        before = len(self.entries)
        while self.oldest_time() < time:
            self.pop(next(iter(self.entries)))
        return before - len(self.entries)

    def drop_excess(self, most: int) -> int:
        dropped = 0
        while len(self.entries) > most or self.feature_bytes > MAX_FEATURE_BYTES:
            self.pop(next(iter(self.entries)))
            dropped += 1
        return dropped


class Waiting:
    """Stored as a journal: a whole copy, then what changed at each checkpoint."""

    def __init__(self) -> None:
        self.samples, self.labels, self.settled = self._buffers = Buffer(), Buffer(), Buffer()
        self._journal_size = 0

    def __bool__(self) -> bool:
        return any(self._buffers)

    def has_seen_sample(self, key: str) -> bool:
        return key in self.samples.entries or key in self.settled.entries

    def positions(self) -> Iterator[tuple[str, int]]:
        """The topic and offset of each record that still waits."""
        for buffer in (self.samples, self.labels):
            for entry in buffer.entries.values():
                if entry.topic is not None and entry.offset is not None:
                    yield entry.topic, entry.offset

    def change_layout(self, old: Layout, new: Layout) -> None:
        """Rewrite the samples' predictions for other models."""
        entries = iter(self.samples.entries.values())
        while some := list(islice(entries, 1024)):
            rows = to_rows(repack(from_rows([entry.predictions for entry in some]), old, new))
            for entry, row in zip(some, rows, strict=True):
                entry.predictions = row
        self.samples.changes = None  # so that the next checkpoint is whole

    def checkpoint(self, whole: bool = False) -> tuple[bytes, bool]:
        """The journal's next piece, and whether it is whole and so replaces all earlier ones.

        It is whole once the journal is well over twice the table, which bounds both the cost of
        each entry and the time to restore. A piece with nothing in it is empty.
        """
        changes = [buffer.changes or {} for buffer in self._buffers]
        size = sum(map(len, self._buffers))
        self._journal_size += sum(map(len, changes))
        whole = whole or self.samples.changes is None or self._journal_size > 3 * size
        if whole:
            self._journal_size = size
        piece = [buffer.entries for buffer in self._buffers] if whole else changes
        for buffer in self._buffers:
            buffer.changes = {}
        return msgspec.msgpack.encode(piece) if any(piece) else b"", whole

    def restore(self, pieces: Iterable[bytes]) -> None:
        """Fill an empty table from its last whole piece and those after it."""
        for piece in filter(None, pieces):
            try:
                stored = msgspec.msgpack.decode(piece, type=list[dict[str, Entry | None]])
            except msgspec.DecodeError as error:
                raise ModelFileError(f"the stored waiting samples are damaged: {error}") from None
            for buffer, changes in zip(self._buffers, stored, strict=False):
                self._journal_size += len(changes)
                for key, entry in changes.items():
                    buffer.pop(key)
                    if entry is not None:
                        buffer.put(key, entry)
        for buffer in self._buffers:
            buffer.changes = {}
