"""Joining labels to their samples by id, within one batch and across batches."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from itertools import compress
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table
from streamgda.events.decoder import Decoder
from streamgda.events.events import LABEL, SAMPLE, Events, presence, read_id
from streamgda.stream.partition import Partition
from streamgda.stream.plan import Plan, Said
from streamgda.stream.rules import Rules
from streamgda.stream.waiting import MAX_SETTLED, Entry

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


@dataclass(frozen=True)
class Arrivals:
    """A batch after the gate. Joining rewrites the arrays, which hold one step for each event."""

    events: Events
    kinds: NDArray[np.int8]
    labels: NDArray[np.int64]  # among the partition's classes
    weights: NDArray[np.float64]


class Join:
    """One batch's pass over a partition's waiting table. Events are taken strictly in order."""

    def __init__(self, batch: Arrivals, partition: Partition, rules: Rules, decoder: Decoder):
        self._batch, self._rules, self._decoder = batch, rules, decoder
        self._partition, self._counters = partition, partition.counters
        self._waiting = partition.waiting
        self._sources = np.arange(len(batch.kinds))  # the event whose features each step takes
        self._fresh: dict[str, int] = {}  # the rows of this batch's samples that wait
        self._recalled: list[Entry] = []  # earlier samples; numbered on from the batch's rows
        self._oldest = -np.inf  # nothing that waits is older

    def match(self) -> None:
        """Give each label's step its sample, and shelve whatever has to wait."""
        batch, events = self._batch, self._batch.events
        unlabelled = (batch.kinds == SAMPLE) & (batch.labels == NO_LABEL)
        takes_part = unlabelled | (batch.kinds == LABEL)
        times = self._clock()
        if self._decoder.fields.id and (self._waiting or takes_part.any()):
            takes_part |= batch.kinds == SAMPLE  # a whole row may bring a waiting sample's label
        rows = np.flatnonzero(takes_part)
        keys = [] if events.ids is None else list(map(read_id, events.ids[rows]))
        rows, keys = rows[np.flatnonzero(list(map(bool, keys)))], list(filter(None, keys))
        shelved = rows[unlabelled[rows]]
        self._counters.anonymous += int(unlabelled.sum()) - len(shelved)
        if keys:
            packed = iter(_pack(events.table.take(shelved), self._decoder.sparse))
            columns = rows, times[rows], batch.kinds[rows], batch.labels[rows]
            for key, row, time, kind, label in zip(
                keys, *(c.tolist() for c in columns), strict=True
            ):
                self._expire(time)
                if label == NO_LABEL:
                    self._take_sample(row, key, time, next(packed))
                elif kind == LABEL or self._waiting.has_seen_sample(key):
                    self._take_label(row, key, time, label)
        self._expire(self._partition.time)

    def missed_any(self) -> bool:
        """Whether, in a stream with no joins, a labelled sample has the id of one that waits."""
        batch, waiting = self._batch, self._waiting.samples.entries
        if self._counters.joined or not waiting or batch.events.ids is None:
            return False
        rows = np.flatnonzero((batch.kinds == SAMPLE) & (batch.labels != NO_LABEL))
        return any(read_id(value) in waiting for value in batch.events.ids[rows[:100]])

    def plan(self, answers: int, slots: int) -> tuple[Plan, NDArray[np.int64]]:
        """The steps to take, and which events are the new rows of their table."""
        batch, size = self._batch, len(self._batch.kinds)
        is_sample = batch.kinds == SAMPLE
        samples = np.flatnonzero(is_sample)
        table = batch.events.table if len(samples) == size else batch.events.table.take(samples)
        recalled = []
        if self._recalled:
            earlier, _ = self._decoder.table([_decode(e.features) for e in self._recalled])
            table = Table.concat([table, earlier], self._decoder.sparse)
            recalled.append(Said.unpack([entry.said for entry in self._recalled], answers, slots))
        table_rows = np.concatenate([is_sample, np.ones(len(self._recalled), bool)]).cumsum() - 1
        steps = np.flatnonzero(is_sample | ((batch.kinds == LABEL) & (batch.labels != NO_LABEL)))
        rows, weights = table_rows[self._sources[steps]], batch.weights[steps]
        weights[np.isnan(weights)] = 1.0
        return Plan(table, recalled, rows, is_sample[steps], batch.labels[steps], weights), samples

    def keep(self, samples: NDArray[np.int64], said: Said) -> None:
        """Store what was said about the samples that now wait."""
        entries = self._waiting.samples.entries
        waits = {key: row for key, row in self._fresh.items() if key in entries}
        if waits:
            packed = said.take(np.searchsorted(samples, list(waits.values()))).pack()
            for key, data in zip(waits, packed, strict=True):
                entries[key].said = data

    def _clock(self) -> NDArray[np.int64]:
        """The latest record time at each event."""
        times, partition = self._batch.events.times, self._partition
        if times is None or not len(times):
            return np.full(len(self._sources), partition.time)
        times = np.maximum(np.maximum.accumulate(times), partition.time)
        partition.time = int(times[-1])
        return times

    def _expire(self, now: int) -> None:
        limit, waiting = now - 1000 * self._rules.max_wait, self._waiting
        if self._oldest < limit:
            self._counters.expired += waiting.samples.drop_older(limit)
            self._counters.unmatched_labels += waiting.labels.drop_older(limit)
            waiting.settled.drop_older(limit)
            shelves = waiting.samples, waiting.labels, waiting.settled
            self._oldest = min(now, *(shelf.oldest_time() for shelf in shelves))

    def _take_sample(self, row: int, key: str, time: int, features: bytes) -> None:
        waiting, counters = self._waiting, self._counters
        if settled := waiting.settled.entries.get(key):
            if settled.number == crc32(features):
                counters.duplicate_samples += 1
                return
            waiting.settled.pop(key)  # the id is in use again, for another sample
        if key in waiting.labels.entries and (early := waiting.labels.pop(key)):
            counters.early_labels += 1
            self._batch.labels[row] = early.number
            if early.weight == early.weight:
                self._batch.weights[row] = early.weight
            self._settle(key, time, features)
            return
        if key in waiting.samples.entries:
            waiting.samples.pop(key)
            counters.duplicate_samples += 1
        waiting.samples.put(key, self._entry(row, time, 0, features))
        self._fresh[key] = row
        counters.evicted += waiting.samples.drop_excess(self._rules.max_waiting)

    def _take_label(self, row: int, key: str, time: int, label: int) -> None:
        batch, waiting = self._batch, self._waiting
        batch.kinds[row] = LABEL
        if sample := waiting.samples.pop(key):
            if key in self._fresh:
                self._sources[row] = self._fresh.pop(key)
            else:
                self._sources[row] = len(self._sources) + len(self._recalled)
                self._recalled.append(sample)
            if batch.weights[row] != batch.weights[row]:
                batch.weights[row] = sample.weight
            self._settle(key, time, sample.features)
            return
        batch.labels[row] = NO_LABEL
        if key in waiting.settled.entries or key in waiting.labels.entries:
            self._counters.duplicate_labels += 1
        else:
            waiting.labels.put(key, self._entry(row, time, label, b""))
            self._counters.unmatched_labels += waiting.labels.drop_excess(self._rules.max_waiting)

    def _entry(self, row: int, time: int, label: int, features: bytes) -> Entry:
        records, weight = self._batch.events.records, self._batch.weights.item(row)
        if records is None:
            return Entry(time, None, None, weight, label, features)
        record = records[row]
        return Entry(time, sys.intern(record.topic), record.offset, weight, label, features)

    def _settle(self, key: str, time: int, features: bytes) -> None:
        self._counters.joined += 1
        self._waiting.settled.put(key, Entry(time, number=crc32(features)))
        self._waiting.settled.drop_excess(MAX_SETTLED)


def _pack(table: Table, sparse: bool) -> list[bytes]:
    """Each row's features as bytes, which do not depend on the other rows of its batch."""
    names = [*table.numeric, *table.textual]
    columns: list[list[Any]] = table.numbers.T.tolist()
    for values, codes in zip(table.categories, table.codes.T.tolist(), strict=True):
        columns.append(list(map([*values, None].__getitem__, codes)))
    kept = presence(table, sparse)
    if sparse:  # where absence means zero, a gap has to be written down
        kept[:, : len(table.numeric)] |= np.isnan(table.numbers)
    order = sorted(range(len(names)), key=lambda column: str(names[column]))
    names, kept = [names[column] for column in order], kept[:, order]
    rows = zip(*(columns[column] for column in order), strict=True) if names else [()] * len(table)
    if kept.all():
        return [_encode(dict(zip(names, row, strict=True))) for row in rows]
    return [
        _encode(dict(compress(zip(names, row, strict=True), keep)))
        for row, keep in zip(rows, kept.tolist(), strict=True)
    ]
