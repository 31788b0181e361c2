"""From a batch of events to the steps that models take, by way of the join."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress, count, repeat
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import MAX_NAME_LENGTH
from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.data.values import shortened
from streamgda.events.blocks import Record
from streamgda.events.decoder import Decoder
from streamgda.events.events import (
    LABEL,
    NO_CHANGE,
    REJECTED,
    SAMPLE,
    UPDATE,
    Events,
    read_ids,
)
from streamgda.stream.guard import Rulings
from streamgda.stream.labels import packing
from streamgda.stream.labels.join import TURN, Join
from streamgda.stream.labels.waiting import JoinEntry
from streamgda.stream.partition import Partition
from streamgda.stream.rules import Rules

_encode = msgspec.msgpack.Encoder().encode
_parts = attrgetter(*Record.__struct_fields__)  # a client's own records have the same attributes


class Planner:
    """One batch's pass over a partition's waiting table. Events are taken strictly in order.

    The events are its own copy, whose kinds and labels it rewrites.
    """

    def __init__(
        self, events: Events, partition: Partition, rules: Rules, decoder: Decoder, default: int
    ) -> None:
        self._events, self._partition, self._decoder = events, partition, decoder
        self._waiting, self._default = partition.waiting, default
        self.join = Join(partition, rules, default)
        self._fresh: dict[int, JoinEntry] = {}  # by row, this batch's samples that may wait
        self._due: dict[int, list[Callable[[], None]]] = defaultdict(list)  # before a row's event
        # By row: its number on the clock of its kind, and whether its timestamp is in doubt.
        self._serials, self._behind = np.zeros(len(events), np.int64), np.zeros(len(events), bool)
        self._stamps = np.full(len(events), -1) if events.times is None else events.times

    def match(self, rulings: Rulings, last: bool) -> None:
        """Take the events through the join."""
        events, join, clock = self._events, self.join, self._partition.clocks[SAMPLE]
        is_sample = events.kinds == SAMPLE
        waits = is_sample & ((events.labels == NO_LABEL) | (self._default != NO_LABEL))
        waits[rulings.doubted] = True
        for row, problem in rulings.verdicts.items():
            self._due[row].append(partial(join.end_doubt, problem))
        takes_part = waits | (events.kinds == LABEL)
        if self._waiting or events.changes is not None or takes_part.any():
            if self._decoder.fields.id or events.changes is not None:
                takes_part |= is_sample  # a whole row may bring a waiting sample's label
            self._walk(_keys(events, takes_part), waits, rulings.doubted)
        else:
            clock.skip(self._stamps[is_sample])
        if last:
            for action in self._due[len(events)]:
                action()
            # Without timestamps, a default label would never be given.
            join.finish(ends_waits=self._default != NO_LABEL and clock.is_stopped)

    def missed_any(self) -> bool:
        """Whether, in a stream with no joins, a labelled sample has the id of one that waits."""
        events, waiting = self._events, self._waiting.samples.entries
        if self._partition.counters.joined or not waiting or events.ids is None:
            return False
        rows = np.flatnonzero((events.kinds == SAMPLE) & (events.labels != NO_LABEL))
        return any(key in waiting for key in read_ids(events.ids[rows[:100]]))

    def _walk(self, keys: list[str | None], waits: NDArray[np.bool_], doubted: list[int]) -> None:
        events, join, records = self._events, self.join, self._events.records
        nows = self._advance_clocks()
        self._make_entries(np.flatnonzero(waits).tolist(), keys, nows, doubted)
        fresh, plain = self._fresh, events.changes is None and not doubted
        columns = nows, self._ticks(nows), events.kinds, events.labels, events.weights
        rows = zip(count(), keys, *(column.tolist() for column in columns))
        for row, key, now, ticks, kind, label, weight in rows:
            join.row, join.now = row, now
            if ticks:
                for action in self._due.get(row, ()):
                    action()
                join.expire()
            if kind == LABEL:
                source = records[row].partition if records else None
                if key and not join.join_at_once(key, label, weight, source):
                    join.take_label(key, self._label(row, label))
            elif plain and label == NO_LABEL:
                if key:
                    join.take_sample(key, fresh[row])
            elif key or row in fresh:
                self._take_any_sample(row, key, label, row in doubted)

    def _ticks(self, nows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """The rows at which a wait may end, or something else is due."""
        ticks = np.ones(len(nows), bool)
        ticks[1:] = nows[1:] != nows[:-1]
        if self._due:
            ticks[[row for row in self._due if row < len(nows)]] = True
        elif len(nows):
            buffers = self._waiting.samples, self._waiting.labels
            ticks &= nows - self.join.wait > min(nows.min(), *(one.earliest for one in buffers))
        return ticks

    def _advance_clocks(self) -> NDArray[np.int64]:
        """The time at each row."""
        nows = np.full(len(self._events), -1)
        buffers = self._waiting.samples, self._waiting.labels
        for kind in (SAMPLE, LABEL):
            buffer, clock = buffers[kind], self._partition.clocks[kind]
            mine, first = self._events.kinds == kind, clock.count
            rows = mine.nonzero()[0]
            times, behind, corrections = clock.advance(self._stamps[rows], self.join.wait / 10)
            self._serials[rows], self._behind[rows] = np.arange(first, clock.count), behind
            nows = np.maximum(nows, times[mine.cumsum()])
            self.join.now = max(self.join.now, times.item(0))
            for one in corrections:
                self._due[rows.item(one.shown_by)].append(partial(buffer.correct, one))
            for row in rows[-first % TURN :: TURN].tolist() if self._default != NO_LABEL else ():
                self._due[row].append(self.join.begin_turn)
        return nows

    def _make_entries(
        self, rows: list[int], keys: list[str | None], nows: NDArray[np.int64], doubted: list[int]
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
            rows = [row for row in rows if keys[row] is not None or row in doubted]
        if rows:
            at, (topics, partitions, offsets) = np.array(rows), self._positions(rows)
            times = np.maximum(self._stamps, nows)[at].tolist()
            weights = events.weights[at].tolist()
            data = packing.pack_features(events.table, at, self._decoder.rule.sparse)
            blank = repeat(packing.blank_row(partition.layout, len(partition.classes.labels)))
            clocked = self._serials[at].tolist(), repeat(None), self._behind[at].tolist()
            rest = repeat(0), data, blank, partitions, *clocked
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

    def _take_any_sample(self, row: int, key: str | None, label: int, doubted: bool) -> None:
        """A sample that has a label, is a change event or is in doubt."""
        events, join, sample = self._events, self.join, self._fresh.get(row)
        change = NO_CHANGE if events.changes is None else events.changes.item(row)
        known = bool(key and (change or self._decoder.fields.id) and join.knows(key))
        # Then a row may have been learnt though it is not remembered, so only an insert is new.
        may_be_learnt = self._default != NO_LABEL or self._waiting.rows.is_full
        if key and known and label != NO_LABEL:
            events.kinds[row] = LABEL
            join.take_label(key, self._label(row, label))
        elif (change and known) or (change == UPDATE and may_be_learnt):
            events.kinds[row] = REJECTED
            self._partition.counters.updates += 1
        elif sample:
            sample.is_row, events.labels[row] = change != NO_CHANGE, NO_LABEL
            if doubted:
                join.doubt(key, sample, self._label(row, label))
            elif label != NO_LABEL:
                join.take_labelled(key, sample, self._label(row, label))
            elif key:
                join.take_sample(key, sample)
        elif key and change:
            self._waiting.rows.add(key, defaulted=False)

    def _label(self, row: int, label: int) -> JoinEntry:
        """An entry that keeps the record, in case it becomes a dead letter."""
        events, time = self._events, max(self._stamps.item(row), self.join.now)
        [topic], [partition], [offset] = self._positions([row])
        data = b"" if events.records is None else _encode(Record(*_parts(events.records[row])))
        rest = data, b"", partition, self._serials.item(row), None, self._behind.item(row)
        return JoinEntry(time, topic, offset, events.weights.item(row), label, *rest)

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
    keys = read_ids(np.where(needed, events.ids, np.array(None)))
    if max(map(len, filter(None, keys)), default=0) > MAX_NAME_LENGTH:
        return [key and shortened(key) for key in keys]
    return keys
