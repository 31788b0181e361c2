"""From a batch of events to the steps that models take, by way of the join."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from itertools import count, repeat
from math import inf
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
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
from streamgda.stream.clock import WINDOW
from streamgda.stream.join import DOUBTED, OWN_LABEL, Join
from streamgda.stream.partition import Partition
from streamgda.stream.rules import Rules
from streamgda.stream.waiting import Entry

MAX_RECALLED_CELLS = (
    2**23
)  # of the samples whose wait ends in one batch; the rest wait for the next

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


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
        self._most = max(len(events), MAX_RECALLED_CELLS // (len(partition.guard.features) + 64))
        self._fresh: dict[int, Entry] = {}  # by row, this batch's samples that may wait
        self._doubted = -1  # the row of a sample that the guard doubts
        timed = events.times is not None and (events.records is not None or default != NO_LABEL)
        self._stamps: Any = events.times if timed else np.full(len(events), -1)

    def match(self, earlier_problem: Problem | None) -> None:
        """Take the events through the join. The problem is that of a sample that was in doubt."""
        events, join, clocks = self._events, self.join, self._partition.clocks
        is_sample, is_label = events.kinds == SAMPLE, events.kinds == LABEL
        waits = is_sample & ((events.labels == NO_LABEL) | (self._default != NO_LABEL))
        doubted = self._partition.guard.doubted
        if doubted and is_sample.any():  # a doubt lasts until the next sample
            self._doubted = int(np.flatnonzero(is_sample)[-1])
            waits[self._doubted] = True
        if DOUBTED in self._waiting.held.entries and (self._doubted >= 0 or not doubted):
            join.resolve_doubt(earlier_problem)
        takes_part = waits | is_label
        if not (self._waiting or events.changes is not None or takes_part.any()):
            clocks[SAMPLE].skip(self._stamps[is_sample])
            return
        keys = self._keys(takes_part, is_sample)
        self._prepare(np.flatnonzero(waits), keys)
        self._walk(np.flatnonzero(is_sample | is_label), keys)
        for buffer, clock in zip(
            (self._waiting.samples, self._waiting.labels), clocks, strict=True
        ):
            if join.now >= 0:
                buffer.pass_over(join.now + join.wait, clock.count - 2 * WINDOW, len(events))

    def missed_any(self) -> bool:
        """Whether, in a stream with no joins, a labelled sample has the id of one that waits."""
        events, waiting = self._events, self._waiting.samples.entries
        if self._partition.counters.joined or not waiting or events.ids is None:
            return False
        rows = np.flatnonzero((events.kinds == SAMPLE) & (events.labels != NO_LABEL))
        return any(read_id(value) in waiting for value in events.ids[rows[:100]])

    def _keys(self, needed: NDArray[np.bool_], is_sample: NDArray[np.bool_]) -> list[str | None]:
        """By row, the id of each event that may have a part in the join."""
        events = self._events
        if events.ids is None:
            return [None] * len(events)
        if self._decoder.fields.id or events.changes is not None:
            needed = needed | is_sample  # a whole row may bring a waiting sample's label
        ids = events.ids.copy()
        ids[~needed] = None
        return list(map(read_id, ids.tolist()))

    def _prepare(self, rows: NDArray[np.int64], keys: list[str | None]) -> None:
        """Make an entry for each sample that may wait, and settle those that have no id."""
        events, partition, listed = self._events, self._partition, rows.tolist()
        if anonymous := [row for row in listed if keys[row] is None]:
            unlabelled = np.array(anonymous)[events.labels[anonymous] == NO_LABEL]
            if self._default != NO_LABEL and self._decoder.labels_topic is None:
                events.labels[unlabelled] = self._default  # no label could ever find them
                partition.counters.defaulted += len(unlabelled)
            else:
                partition.counters.anonymous += len(unlabelled)
            listed = [row for row in listed if keys[row] is not None or row == self._doubted]
        if listed:
            features = packing.pack_features(events.table.take(listed), self._decoder.sparse)
            blank = packing.blank_row(partition.layout, len(partition.classes.labels))
            topics, partitions, offsets = self._positions(listed)
            times, weights = self._stamps[listed].tolist(), events.weights[listed].tolist()
            columns = (
                times,
                topics,
                offsets,
                weights,
                repeat(0),
                features,
                repeat(blank),
                partitions,
            )
            self._fresh = dict(zip(listed, map(Entry, *columns), strict=True))

    def _positions(self, rows: list[int]) -> tuple[list[Any], list[Any], list[Any]]:
        events = self._events
        if events.records is None:
            assert events.lines is not None
            return [None] * len(rows), [None] * len(rows), events.lines[rows].tolist()
        records = list(map(events.records.__getitem__, rows))
        topics = [sys.intern(record.topic) for record in records]
        return topics, [r.partition for r in records], [r.offset for r in records]

    def _walk(self, rows: NDArray[np.int64], keys: list[str | None]) -> None:
        events, join, fresh = self._events, self.join, self._fresh
        buffers, clocks = (self._waiting.samples, self._waiting.labels), self._partition.clocks
        latest, ticks, corrections = [clock.time for clock in clocks], [], []
        for kind, clock in enumerate(clocks):
            serials = count(clock.count)
            times, found = clock.advance(self._stamps[events.kinds == kind], join.wait / 100)
            ticks.append(zip(times, serials, strict=False))
            corrections.append(found)
        records = events.records
        plain = events.changes is None and self._doubted < 0
        columns = (
            events.kinds[rows].tolist(),
            events.labels[rows].tolist(),
            events.weights[rows].tolist(),
        )
        for row, kind, label, weight in zip(rows.tolist(), *columns, strict=True):
            latest[kind], serial = next(ticks[kind])
            join.row, join.now, key = row, (now := max(latest)), keys[row]
            if serial in corrections[kind]:
                for wrong, time in corrections[kind][serial]:
                    buffers[kind].restamp(wrong, time)
                join.due = -inf
            if now > join.due:
                join.expire(now - join.wait, self._most)
            if events.changes is not None:
                join.of_rows = bool(events.changes[row] != NO_CHANGE)
            if sample := fresh.get(row):
                sample.time, sample.serial = max(sample.time, now), serial
            if kind == LABEL:
                source = records[row].partition if records else None
                if key and not join.join_at_once(key, label, weight, source):
                    join.take_label(key, self._label(row, label, serial))
            elif plain and label == NO_LABEL:
                if key and sample:
                    join.take_sample(key, sample)
            elif key or sample:
                self._take_any_sample(row, key, label, serial)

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

    def _label(self, row: int, label: int, serial: int = -1) -> Entry:
        """An entry that keeps the record, in case it becomes a dead letter."""
        events, time = self._events, max(self._stamps.item(row), self.join.now)
        [topic], [partition], [offset] = self._positions([row])
        data = b"" if events.records is None else _encode(events.records[row])
        weight = events.weights.item(row)
        return Entry(time, topic, offset, weight, label, data, b"", partition, serial)

    def finish(self) -> None:
        """End the stream. Where events have no times, that is the end of every wait."""
        if self._default != NO_LABEL and self._partition.clocks[SAMPLE].is_stopped:
            self.join.expire(inf, self._most)
        self.join.expire_labels(inf)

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
            sources = np.fromiter(
                map(own.get, map(id, samples), repeat(-1)), np.int64, len(samples)
            )
            earlier = [samples[n] for n in np.flatnonzero(sources < 0).tolist()]
            late_rows = np.searchsorted(at, sources)
            late_rows[sources < 0] = new + np.arange(len(earlier))
            if earlier:
                table = Table.concat([table, self._recall(earlier)], self._decoder.sparse)
                recalled.append(packing.from_rows([entry.predictions for entry in earlier]))
            # A label comes before the prediction of its event, unless that is its own sample.
            order = np.argsort(
                np.concatenate([2 * at + 1, 2 * np.array(when) + 2 * (sources == when)]),
                kind="stable",
            )
            at, rows = np.concatenate([at, when])[order], np.concatenate([rows, late_rows])[order]
            labels = np.concatenate([labels, late_labels])[order]
            weights, predict = np.concatenate([weights, late_weights])[order], order < new
        weights = np.where(weights == weights, weights, 1.0)
        return table, Steps(rows, predict, labels, weights, events.classes), recalled, at

    def _recall(self, samples: list[Entry]) -> Table:
        rows, fields = [_decode(entry.data) for entry in samples], self._decoder.fields
        if fields.ignore or fields.only:  # they may have changed while the samples waited
            for name in [n for n in set().union(*rows) if fields.role(str(n)) == "ignored"]:
                for row in rows:
                    row.pop(name, None)
        return self._decoder.table(rows)[0]

    def keep(self, samples: NDArray[np.int64], predictions: Mapping[str, Predictions]) -> None:
        """Store what was predicted for the samples that may wait."""
        if len(self._fresh) and len(samples):
            rows = np.searchsorted(samples[:-1], list(self._fresh))
            packed = packing.pack(predictions, rows, self._partition.layout)
            for entry, data in zip(self._fresh.values(), packing.to_rows(packed), strict=True):
                entry.predictions = data


def mark_updates(events: Events) -> int:
    """Make each update of a row that has a label into that label, as its features may betray it.

    Updates that name no row are left out, and counted.
    """
    rows = np.flatnonzero((events.changes == UPDATE) & (events.kinds == SAMPLE))
    events.kinds[rows[events.labels[rows] != NO_LABEL]] = LABEL
    ids = events.ids
    unnamed = [row for row in rows.tolist() if ids is None or read_id(ids[row]) is None]
    events.kinds[unnamed], events.labels[unnamed] = REJECTED, NO_LABEL
    return len(unnamed)
