"""The samples that wait for a label and the labels that wait for a sample, and their storage."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import islice, takewhile
from math import inf
from typing import Any

import msgspec

from streamgda.errors import ModelFileError
from streamgda.stream.labels.clock import Correction
from streamgda.stream.labels.learnt_rows import LearntRows
from streamgda.stream.labels.packing import PackedLayout, from_rows, repack, to_rows

MAX_BYTES = 2**30  # of a partition's whole table
MAX_REMEMBERED = 100_000  # ids of samples that were learnt, and as many of those that were dropped
_ROWS_AN_ENTRY = 16  # learnt rows that take as much of the journal as one entry
_ENTRY_BYTES = 460  # what Python spends on an entry, beside its id and its data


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
    on_hold: bool = False  # its wait cannot end, since its timestamp or its width is in doubt
    is_row: bool = False  # a sample whose id names a row of a database, and so is never reused


class Buffer:
    """Entries by id, in the order of their arrival.

    Their waits end in the order of their times, so one with a wrong time holds up no other.
    """

    def __init__(self) -> None:
        self.entries: OrderedDict[str, JoinEntry] = OrderedDict()
        self.size = 0  # in bytes
        self.changes: dict[str, JoinEntry | None] | None = None  # kept once there is a checkpoint
        # A heap of time, serial and id for the entries before the horizon, which are next to end.
        # Most are joined before they get there.
        self._soon: list[tuple[int, int, str]] = []
        self._horizon = -inf

    def __len__(self) -> int:
        return len(self.entries)

    def put(self, key: str, entry: JoinEntry) -> None:
        """Add an entry whose id is not in the buffer."""
        self.entries[key] = entry
        self.size += _ENTRY_BYTES + len(key) + len(entry.data) + len(entry.predictions)
        if self.changes is not None:
            self.changes.pop(key, None)  # so that changes keep the buffer's order
            self.changes[key] = entry
        if entry.time < self._horizon:
            heappush(self._soon, (entry.time, entry.serial, key))
            if len(self._soon) > 2 * len(self.entries):  # most have left, so start again
                self._soon, self._horizon = [], -inf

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

    def remember(self, key: str, entry: JoinEntry) -> None:
        """Add or replace an entry, and forget the oldest ones past the bounds."""
        if key in self.entries:
            self.pop(key)
        self.put(key, entry)
        while len(self.entries) > MAX_REMEMBERED or self.size > MAX_BYTES // 8:
            self.pop_oldest()

    @property
    def earliest(self) -> float:
        """No entry's wait began before this."""
        return (self._soon[0][0] if self._soon else self._horizon) if self.entries else inf

    def pop_before(self, limit: float) -> tuple[str, JoinEntry] | None:
        """The entry whose wait began first, if that was before `limit`."""
        if limit > self._horizon and self.entries:
            times = sorted([entry.time for entry in self.entries.values()])
            self._horizon = horizon = max(limit, times[len(times) // 4])
            self._soon = [
                (e.time, e.serial, k) for k, e in self.entries.items() if e.time < horizon
            ]
            heapify(self._soon)
        while self._soon and self._soon[0][0] < limit:
            time, serial, key = heappop(self._soon)
            entry = self.entries.get(key)
            if entry and entry.time == time and entry.serial == serial and not entry.on_hold:
                self.pop(key)
                return key, entry
        return None

    def correct(self, correction: Correction) -> None:
        """Settle the time of a recent entry, if it is still here."""
        _, serial, time, was_ahead = correction
        recent = [*takewhile(lambda it: it[1].serial >= serial, reversed(self.entries.items()))]
        if recent and (entry := recent[-1][1]).serial == serial:
            entry.time = min(entry.time, time) if was_ahead else max(entry.time, time)
            entry.on_hold = False
            for key, entry in reversed(recent):  # all of them, so that the journal keeps the order
                self.pop(key)
                self.put(key, entry)


class Waiting:
    """Stored as a journal: a whole copy, then what changed at each checkpoint."""

    def __init__(self) -> None:
        self.samples = Buffer()
        self.labels = Buffer()  # that came before their sample
        self.learnt = Buffer()  # ids alone, to tell a repeat
        self.dropped = Buffer()  # ids alone, to tell a label why it finds no sample
        self.held = Buffer()  # labels that have found a sample which must wait on
        self.rows = LearntRows()
        # Stored by position, and followed by the rows.
        self._buffers = self.samples, self.labels, self.learnt, self.dropped, self.held
        self._journal_size = 0

    def __bool__(self) -> bool:
        return any(self._buffers) or bool(self.rows)

    def room(self) -> int:
        """How many bytes the samples may take."""
        others = self.labels.size + self.learnt.size + self.dropped.size + self.held.size
        return max(0, MAX_BYTES - others - self.rows.size)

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
        size = sum(map(len, self._buffers)) + len(self.rows) // _ROWS_AN_ENTRY
        self._journal_size += sum(map(len, changes))
        whole = whole or self.samples.changes is None or self._journal_size > 3 * size
        if whole:
            self._journal_size = size
        piece: list[Any] = [buffer.entries for buffer in self._buffers] if whole else changes
        if rows := self.rows.checkpoint(whole):
            piece = [*piece, {"": JoinEntry(0, data=rows)}]
        for buffer in self._buffers:
            buffer.changes = {}
        return msgspec.msgpack.encode(piece) if any(piece) else b"", whole

    def restore(self, pieces: Iterable[bytes]) -> None:
        """Fill an empty table from its last whole piece and those after it."""
        rows = []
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
            rows += [entry.data for rest in stored[5:] for entry in rest.values() if entry]
        self.rows.restore(b"".join(rows))
        for buffer in self._buffers:
            buffer.changes = {}
