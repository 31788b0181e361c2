"""From a batch of events to the steps that models take, by way of the join."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress, count, repeat
from math import inf
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.events.blocks import Record
from streamgda.events.decoder import Decoder
from streamgda.events.events import (
    LABEL,
    NO_CHANGE,
    REJECTED,
    SAMPLE,
    UPDATE,
    Events,
    Problem,
    read_id,
)
from streamgda.stream import packing
from streamgda.stream.clock import WINDOW, Clock
from streamgda.stream.join import DOUBTED, OWN_LABEL, Join
from streamgda.stream.partition import Partition
from streamgda.stream.rules import Rules
from streamgda.stream.waiting import Buffer, JoinEntry

# Of the samples whose wait ends in one batch. Any others wait for the next.
MAX_RECALLED_CELLS = 2**23

_encode = msgspec.msgpack.Encoder().encode
_parts = attrgetter(*Record.__struct_fields__)  # a client's own records have the same attributes
_Corrections = Mapping[int, list[tuple[Buffer, int, int]]]  # by row: where, which entry, its time


class Planner:
    """One batch's pass over a partition's waiting table. Events are taken strictly in order.

    The events are its own copy, whose kinds and labels it rewrites.
    """

    def __init__(
        self, events: Events, partition: Partition, rules: Rules, decoder: Decoder, default: int
    ) -> None:
        self._events, self._partition, self._decoder = events, partition, decoder
        self._waiting, self._default = partition.waiting, default
        self.join = Join(partition.waiting, partition.counters, rules, default)
        self._most = max(len(events), 1, MAX_RECALLED_CELLS // (len(partition.guard.features) + 64))
        self._fresh: dict[int, JoinEntry] = {}  # by row, this batch's samples that may wait
        self._doubted = -1  # the row of a sample that the guard doubts
        timed = events.times is not None and (events.records is not None or default != NO_LABEL)
        self._stamps: Any = events.times if timed else np.full(len(events), -1)

    def match(self, earlier_problem: Problem | None, last: bool) -> None:
        """Take the events through the join. The problem is that of a sample that was in doubt."""
        events, join, clock = self._events, self.join, self._partition.clocks[SAMPLE]
        is_sample, doubted = events.kinds == SAMPLE, self._partition.guard.doubted
        waits = is_sample & ((events.labels == NO_LABEL) | (self._default != NO_LABEL))
        if doubted and is_sample.any():  # a doubt lasts until the next sample
            self._doubted = int(np.flatnonzero(is_sample)[-1])
            waits[self._doubted] = True
        if DOUBTED in self._waiting.held.entries and (self._doubted >= 0 or not doubted):
            join.resolve_doubt(earlier_problem)
        takes_part = waits | (events.kinds == LABEL)
        if self._waiting or events.changes is not None or takes_part.any():
            if self._decoder.fields.id or events.changes is not None:
                takes_part |= is_sample  # a whole row may bring a waiting sample's label
            self._walk(_keys(events, takes_part), waits)
        else:
            clock.skip(self._stamps[is_sample])
        if last:
            endless = self._default != NO_LABEL and clock.is_stopped  # no other end would come
            join.expire(inf if endless else join.now - join.wait, self._most)
            join.expire_labels(inf)

    def missed_any(self) -> bool:
        """Whether, in a stream with no joins, a labelled sample has the id of one that waits."""
        events, waiting = self._events, self._waiting.samples.entries
        if self._partition.counters.joined or not waiting or events.ids is None:
            return False
        rows = np.flatnonzero((events.kinds == SAMPLE) & (events.labels != NO_LABEL))
        return any(read_id(value) in waiting for value in events.ids[rows[:100]])

    def _walk(self, keys: list[str | None], waits: NDArray[np.bool_]) -> None:
        events, join, records = self._events, self.join, self._events.records
        nows, serials, corrections = self._advance_clocks()
        self._make_entries(np.flatnonzero(waits).tolist(), keys, nows, serials)
        fresh, changes = self._fresh, None if events.changes is None else events.changes.tolist()
        plain = changes is None and self._doubted < 0
        columns = (
            column.tolist() for column in (nows, events.kinds, events.labels, events.weights)
        )
        for row, key, now, kind, label, weight in zip(count(), keys, *columns):
            for buffer, serial, time in corrections.get(row, ()):
                buffer.restamp(serial, time)
            join.row = row
            if now != join.now:
                join.now = now
                join.expire(now - join.wait, self._most)
            if changes:
                join.of_rows = changes[row] != NO_CHANGE
            if kind == LABEL:
                source = records[row].partition if records else None
                if key and not join.join_at_once(key, label, weight, source):
                    join.take_label(key, self._label(row, label, serials.item(row)))
            elif plain and label == NO_LABEL:
                if key:
                    join.take_sample(key, fresh[row])
            elif key or row in fresh:
                self._take_any_sample(row, key, label, serials.item(row))
        for buffer, clock in self._timed_buffers() if join.now >= 0 else ():
            buffer.pass_over(join.now + join.wait, clock.count - 2 * WINDOW, len(events))

    def _timed_buffers(self) -> Iterator[tuple[Buffer, Clock]]:
        """In the order of the kinds SAMPLE and LABEL."""
        buffers = self._waiting.samples, self._waiting.labels
        return zip(buffers, self._partition.clocks, strict=True)

    def _advance_clocks(self) -> tuple[NDArray[np.int64], NDArray[np.int64], _Corrections]:
        """By row: the time, the number on the clock of its kind, and the corrections it brings."""
        size = len(self._events)
        nows, serials, corrections = np.full(size, -1), np.zeros(size, np.int64), defaultdict(list)
        for kind, (buffer, clock) in enumerate(self._timed_buffers()):
            mine, first = self._events.kinds == kind, clock.count
            rows, passed = mine.nonzero()[0], mine.cumsum()
            times, found = clock.advance(self._stamps[rows], self.join.wait / 100)
            nows, serials[rows] = np.maximum(nows, times[passed]), np.arange(first, clock.count)
            self.join.now = max(self.join.now, times.item(0))
            for shown_by, wrong, time in found:
                corrections[rows.item(shown_by - first)].append((buffer, wrong, time))
        return nows, serials, corrections

    def _make_entries(
        self,
        rows: list[int],
        keys: list[str | None],
        nows: NDArray[np.int64],
        serials: NDArray[np.int64],
    ) -> None:
        """Make an entry for each sample that may wait, and settle those that have no id."""
        events, partition = self._events, self._partition
        if anonymous := [row for row in rows if keys[row] is None]:
            unlabelled = np.array(anonymous)[events.labels[anonymous] == NO_LABEL]
            if self._default != NO_LABEL and self._decoder.labels_topic is None:
                events.labels[unlabelled] = self._default  # no label could ever find them
                partition.counters.defaulted += len(unlabelled)
            else:
                partition.counters.anonymous += len(unlabelled)
            rows = [row for row in rows if keys[row] is not None or row == self._doubted]
        if rows:
            at, (topics, partitions, offsets) = np.array(rows), self._positions(rows)
            times, weights = (
                np.maximum(self._stamps, nows)[at].tolist(),
                events.weights[at].tolist(),
            )
            data = packing.pack_features(events.table, at, self._decoder.rule.sparse)
            blank = repeat(packing.blank_row(partition.layout, len(partition.classes.labels)))
            rest = repeat(0), data, blank, partitions, serials[at].tolist()
            entries = map(JoinEntry, times, topics, offsets, weights, *rest)
            self._fresh = dict(zip(rows, entries, strict=True))

    def _positions(self, rows: list[int]) -> tuple[list[Any], list[Any], list[Any]]:
        events = self._events
        if events.records is None:
            assert events.lines is not None
            return [None] * len(rows), [None] * len(rows), events.lines[rows].tolist()
        records = list(map(events.records.__getitem__, rows))
        topics = [sys.intern(record.topic) for record in records]
        return topics, [r.partition for r in records], [r.offset for r in records]

    def _take_any_sample(self, row: int, key: str | None, label: int, serial: int) -> None:
        """A sample that has a label, is a change event or is in doubt."""
        events, join, sample = self._events, self.join, self._fresh.get(row)
        is_update = events.changes is not None and events.changes[row] == UPDATE
        known = bool(key and join.knows(key) and (join.of_rows or self._decoder.fields.id))
        if key and known and label != NO_LABEL:
            events.kinds[row] = LABEL
            join.take_label(key, self._label(row, label))
        elif (known and join.of_rows) or (is_update and self._default != NO_LABEL):
            events.kinds[row] = REJECTED  # with a default, a row that is forgotten has been learnt
            self._partition.counters.updates += 1
        elif sample:
            if label != NO_LABEL:
                key = key if key and join.of_rows else f"{OWN_LABEL}{serial}"  # ids may be shared
                events.labels[row] = NO_LABEL
                self._waiting.held.put(key, self._label(row, label))
            if row == self._doubted:
                self._waiting.held.put(DOUBTED, replace(self._label(row, NO_LABEL), cause=key))
            if key:
                join.take_sample(key, sample)
        elif key and join.of_rows:
            join.remember(key)

    def _label(self, row: int, label: int, serial: int = -1) -> JoinEntry:
        """An entry that keeps the record, in case it becomes a dead letter."""
        events, time = self._events, max(self._stamps.item(row), self.join.now)
        [topic], [partition], [offset] = self._positions([row])
        data = b"" if events.records is None else _encode(Record(*_parts(events.records[row])))
        weight = events.weights.item(row)
        return JoinEntry(time, topic, offset, weight, label, data, b"", partition, serial)

    def steps(self) -> tuple[Table, Steps, list[packing.Packed], NDArray[np.int64]]:
        """The new samples and then the recalled ones, the steps over them, what was predicted for
        the recalled ones, and the event of each step.
        """
        events = self._events
        at = np.flatnonzero(events.kinds == SAMPLE)
        new, table, labels, weights = len(at), events.table, events.labels, events.weights
        if new < len(events):
            table, labels, weights = table.take(at), labels[at], weights[at]
        rows, predict, recalled = np.arange(new), np.ones(new, bool), []
        if self.join.joined:
            when, samples, late_labels, late_weights = zip(*self.join.joined, strict=True)
            own = dict(zip(map(id, self._fresh.values()), self._fresh, strict=True))
            sources = np.array([own.get(id(sample), -1) for sample in samples])
            late_rows = at.searchsorted(sources)
            if earlier := list(compress(samples, (sources < 0).tolist())):
                late_rows[sources < 0] = np.arange(new, new + len(earlier))
                data, rule = [entry.data for entry in earlier], self._decoder.rule
                tables = [table, packing.unpack_features(data, rule, self._decoder.ignores)]
                table = Table.concat(tables, rule.sparse)
                recalled.append(packing.from_rows([entry.predictions for entry in earlier]))
            late_at = np.array(when)
            # A label comes before the prediction of its event, unless that is its own sample.
            order = np.append(at + 0.5, late_at + (sources == late_at)).argsort(kind="stable")
            at, rows = np.append(at, late_at)[order], np.append(rows, late_rows)[order]
            labels = np.append(labels, late_labels)[order]
            weights, predict = np.append(weights, late_weights)[order], order < new
        weights = np.where(weights == weights, weights, 1.0)
        return table, Steps(rows, predict, labels, weights, events.classes), recalled, at

    def keep(self, samples: NDArray[np.int64], predictions: Mapping[str, Predictions]) -> None:
        """Store what was predicted for the samples that may wait."""
        if len(self._fresh) and len(samples):
            rows = np.searchsorted(samples[:-1], list(self._fresh))
            packed = packing.pack(predictions, rows, self._partition.layout)
            for entry, data in zip(self._fresh.values(), packing.to_rows(packed), strict=True):
                entry.predictions = data


def _keys(events: Events, needed: NDArray[np.bool_]) -> list[str | None]:
    """By row, the id of each event that may have a part in the join."""
    if events.ids is None:
        return [None] * len(events)
    ids = events.ids.copy()
    ids[~needed] = None
    # No text that ends in a digit means missing, and most ids do.
    return [x if type(x) is str and x[-1:].isdigit() else read_id(x) for x in ids.tolist()]
