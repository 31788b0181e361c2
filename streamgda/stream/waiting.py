"""The samples that wait for a label and the labels that wait for a sample, and their storage."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

import msgspec

from streamgda.errors import ModelFileError
from streamgda.stream.clock import WINDOW
from streamgda.stream.packing import PackedLayout, from_rows, repack, to_rows

MAX_BYTES = 2**30  # of a partition's whole table
MAX_REMEMBERED = 100_000  # ids of samples that were learnt, and as many of those that were dropped
_ENTRY_BYTES = 420  # what Python spends on an entry, beside its id and its data


class JoinEntry(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored by position, so a new field goes last and has a default."""

    time: int  # when its wait began
    topic: str | None = None
    offset: int | None = None  # or a file's line
    weight: float = 1.0
    number: int = 0  # a label's class, or the checksum of a learnt sample's features
    data: bytes = b""  # a sample's features, or a label's record
    predictions: bytes = b""
    partition: int | None = None
    serial: int = -1  # its number on the clock of its kind
    cause: str | None = None  # why a label can no longer join this sample


class Buffer:
    """Entries by id, oldest first."""

    def __init__(self) -> None:
        self.entries: OrderedDict[str, JoinEntry] = OrderedDict()
        self.size = 0  # in bytes
        self.changes: dict[str, JoinEntry | None] | None = None  # kept once there is a checkpoint

    def __len__(self) -> int:
        return len(self.entries)

    def put(self, key: str, entry: JoinEntry) -> None:
        """Add an entry whose id is not in the buffer."""
        self.entries[key] = entry
        self.size += _ENTRY_BYTES + len(key) + len(entry.data) + len(entry.predictions)
        if self.changes is not None:
            self.changes.pop(key, None)  # so that changes keep the buffer's order
            self.changes[key] = entry

    def pop(self, key: str) -> JoinEntry | None:
        entry = self.entries.pop(key, None)
        if entry is not None:
            self.size -= _ENTRY_BYTES + len(key) + len(entry.data) + len(entry.predictions)
            if self.changes is not None:
                self.changes[key] = None
        return entry

    def pop_oldest(self) -> tuple[str, JoinEntry]:
        key, entry = next(iter(self.entries.items()))
        self.pop(key)
        return key, entry

    def oldest_time(self) -> float:
        return next(iter(self.entries.values())).time if self.entries else inf

    def remember(self, key: str, entry: JoinEntry, most: float) -> None:
        """Add or replace an entry, and forget the oldest ones past the bounds."""
        if key in self.entries:
            self.pop(key)
        self.put(key, entry)
        while len(self.entries) > most or self.size > MAX_BYTES // 8:
            self.pop_oldest()

    def restamp(self, serial: int, time: int) -> None:
        """Correct the time of a recent entry, if it is still here."""
        recent = list(islice(reversed(self.entries.items()), 2 * WINDOW))
        for key, entry in reversed(recent):  # all of them, so that the journal keeps their order
            if entry.serial == serial:
                entry.time = time
            self.pop(key)
            self.put(key, entry)

    def pass_over(self, time: float, serial: int, most: int) -> None:
        """Move entries that are later than `time` from the front, where nothing could pass them."""
        for _ in range(min(most, len(self.entries))):
            oldest = next(iter(self.entries.values()))
            if oldest.time <= time or oldest.serial >= serial:
                return
            self.put(*self.pop_oldest())


class Waiting:
    """Stored as a journal: a whole copy, then what changed at each checkpoint."""

    def __init__(self) -> None:
        self.samples = Buffer()
        self.labels = Buffer()  # that came before their sample
        self.learnt = Buffer()  # ids alone, to tell a repeat
        self.dropped = Buffer()  # ids alone, to tell a label why it finds no sample
        self.held = Buffer()  # labels that have found a sample which must wait on
        # Stored by position, so a new buffer goes last.
        self._buffers = self.samples, self.labels, self.learnt, self.dropped, self.held
        self._journal_size = 0

    def __bool__(self) -> bool:
        return any(self._buffers)

    def room(self) -> int:
        """How many bytes the samples may take."""
        others = self.labels.size + self.learnt.size + self.dropped.size + self.held.size
        return max(0, MAX_BYTES - others)

    def positions(self) -> Iterator[tuple[str, int | None, int]]:
        """The topic, partition and offset of each record that still waits."""
        entries = (e for b in (self.samples, self.labels, self.held) for e in b.entries.values())
        found = (
            (e.topic, e.partition, e.offset) for e in entries if e.topic and e.offset is not None
        )
        return iter(dict.fromkeys(found))

    def change_layout(self, old: PackedLayout, new: PackedLayout) -> None:
        """Rewrite the samples' predictions for other models."""
        entries = iter(self.samples.entries.values())
        while some := list(islice(entries, 1024)):
            rows = to_rows(repack(from_rows([entry.predictions for entry in some]), old, new))
            for entry, row in zip(some, rows, strict=True):
                self.samples.size += len(row) - len(entry.predictions)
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
                stored = msgspec.msgpack.decode(piece, type=list[dict[str, JoinEntry | None]])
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
