"""Joining labels to their samples by id, within one batch and across batches."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.events.decoder import Decoder
from streamgda.events.events import LABEL, SAMPLE, Events, read_id
from streamgda.stream.packing import Packed, from_rows, pack, pack_features, to_rows
from streamgda.stream.partition import Partition
from streamgda.stream.rules import Rules
from streamgda.stream.waiting import MAX_SETTLED, Entry

_decode = msgspec.msgpack.Decoder().decode


class Join:
    """One batch's pass over a partition's waiting table. Events are taken strictly in order.

    The events are its own copy, whose kinds, labels and weights it rewrites into steps.
    """

    def __init__(self, events: Events, partition: Partition, rules: Rules, decoder: Decoder):
        self._events, self._rules, self._decoder = events, rules, decoder
        self._partition, self._counters = partition, partition.counters
        self._waiting = partition.waiting
        self._sources = np.arange(len(events))  # the event whose features each step takes
        self._fresh: dict[str, int] = {}  # the rows of this batch's samples that wait
        self._recalled: list[Entry] = []  # earlier samples; numbered on from the batch's rows
        self._oldest = -np.inf  # nothing that waits is older

    def match(self) -> None:
        """Give each label's step its sample, and buffer whatever has to wait."""
        events = self._events
        unlabelled = (events.kinds == SAMPLE) & (events.labels == NO_LABEL)
        takes_part = unlabelled | (events.kinds == LABEL)
        times = self._clock()
        if self._decoder.fields.id and (self._waiting or takes_part.any()):
            takes_part |= events.kinds == SAMPLE  # a whole row may bring a waiting sample's label
        rows = np.flatnonzero(takes_part)
        keys = [] if events.ids is None else list(map(read_id, events.ids[rows]))
        rows, keys = rows[np.flatnonzero(list(map(bool, keys)))], list(filter(None, keys))
        buffered = rows[unlabelled[rows]]
        self._counters.anonymous += int(unlabelled.sum()) - len(buffered)
        if keys:
            packed = iter(pack_features(events.table.take(buffered), self._decoder.sparse))
            columns = rows, times[rows], events.kinds[rows], events.labels[rows]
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
        events, waiting = self._events, self._waiting.samples.entries
        if self._counters.joined or not waiting or events.ids is None:
            return False
        rows = np.flatnonzero((events.kinds == SAMPLE) & (events.labels != NO_LABEL))
        return any(read_id(value) in waiting for value in events.ids[rows[:100]])

    def steps(self) -> tuple[Table, Steps, list[Packed], NDArray[np.int64]]:
        """The new samples and then the recalled ones, the steps over them, what was predicted for
        the recalled ones, and the event of each step.
        """
        events, recalled = self._events, self._recalled
        is_sample = events.kinds == SAMPLE
        table = events.table if is_sample.all() else events.table.take(np.flatnonzero(is_sample))
        if recalled:
            earlier, _ = self._decoder.table([_decode(entry.features) for entry in recalled])
            table = Table.concat([table, earlier], self._decoder.sparse)
        table_rows = np.concatenate([is_sample, np.ones(len(recalled), bool)]).cumsum() - 1
        at = np.flatnonzero(is_sample | (events.labels != NO_LABEL))
        rows, weights = table_rows[self._sources[at]], events.weights[at]
        weights[np.isnan(weights)] = 1.0
        steps = Steps(rows, is_sample[at], events.labels[at], weights, events.classes)
        return table, steps, [from_rows([e.predictions for e in recalled])] if recalled else [], at

    def keep(self, samples: NDArray[np.int64], predictions: Mapping[str, Predictions]) -> None:
        """Store what was predicted for the samples that now wait."""
        entries = self._waiting.samples.entries
        if waits := {key: row for key, row in self._fresh.items() if key in entries}:
            rows = np.searchsorted(samples, list(waits.values()))
            packed = pack(predictions, rows, self._partition.layout)
            for key, data in zip(waits, to_rows(packed), strict=True):
                entries[key].predictions = data

    def _clock(self) -> NDArray[np.int64]:
        """The latest record time at each event."""
        times, partition = self._events.times, self._partition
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
            buffers = waiting.samples, waiting.labels, waiting.settled
            self._oldest = min(now, *(buffer.oldest_time() for buffer in buffers))

    def _take_sample(self, row: int, key: str, time: int, features: bytes) -> None:
        waiting, counters = self._waiting, self._counters
        if settled := waiting.settled.entries.get(key):
            if settled.number == crc32(features):
                counters.duplicate_samples += 1
                return
            waiting.settled.pop(key)  # the id is in use again, for another sample
        if key in waiting.labels.entries and (early := waiting.labels.pop(key)):
            counters.early_labels += 1
            self._events.labels[row] = early.number
            if early.weight == early.weight:
                self._events.weights[row] = early.weight
            self._settle(key, time, features)
            return
        if key in waiting.samples.entries:
            waiting.samples.pop(key)
            counters.duplicate_samples += 1
        waiting.samples.put(key, self._entry(row, time, 0, features))
        self._fresh[key] = row
        counters.evicted += waiting.samples.drop_excess(self._rules.max_waiting)

    def _take_label(self, row: int, key: str, time: int, label: int) -> None:
        events, waiting = self._events, self._waiting
        events.kinds[row] = LABEL
        if sample := waiting.samples.pop(key):
            if key in self._fresh:
                self._sources[row] = self._fresh.pop(key)
            else:
                self._sources[row] = len(self._sources) + len(self._recalled)
                self._recalled.append(sample)
            if events.weights[row] != events.weights[row]:
                events.weights[row] = sample.weight
            self._settle(key, time, sample.features)
            return
        events.labels[row] = NO_LABEL
        if key in waiting.settled.entries or key in waiting.labels.entries:
            self._counters.duplicate_labels += 1
        else:
            waiting.labels.put(key, self._entry(row, time, label, b""))
            self._counters.unmatched_labels += waiting.labels.drop_excess(self._rules.max_waiting)

    def _entry(self, row: int, time: int, label: int, features: bytes) -> Entry:
        records, weight = self._events.records, self._events.weights.item(row)
        if records is None:
            return Entry(time, None, None, weight, label, features)
        record = records[row]
        return Entry(time, sys.intern(record.topic), record.offset, weight, label, features)

    def _settle(self, key: str, time: int, features: bytes) -> None:
        self._counters.joined += 1
        self._waiting.settled.put(key, Entry(time, number=crc32(features)))
        self._waiting.settled.drop_excess(MAX_SETTLED)
