"""The rules by which a label finds its sample, one event at a time."""

from __future__ import annotations

from math import inf
from zlib import crc32

import msgspec

from streamgda.data.steps import NO_LABEL
from streamgda.events.blocks import Record
from streamgda.events.events import Position, Problem
from streamgda.stream import waiting as limits
from streamgda.stream.counters import Counters
from streamgda.stream.results import Reject
from streamgda.stream.rules import Rules
from streamgda.stream.waiting import JoinEntry, Waiting

DOUBTED = "\0doubted"  # among the held labels: the record and the id of the sample in doubt
OWN_LABEL = "\0labelled "  # begins the id under which a labelled sample waits

_CAUSES = {
    "expired": Problem("late_label", "was dropped: it had waited longer than --max-wait"),
    "defaulted": Problem("late_label", "was given the default label at the end of --max-wait"),
    "evicted": Problem("evicted_sample", "was dropped for lack of room: see --max-waiting"),
    "unseen": Problem("no_sample", "never came, was rejected, or has another id: see --id"),
}


class Join:
    """Works on a partition's waiting table, and collects what is to be learnt and rejected.

    With a default label, every sample is learnt when its wait ends, whatever its label and however
    soon that came. Otherwise the classes whose labels come first would seem commoner than they are.
    """

    def __init__(self, waiting: Waiting, counters: Counters, rules: Rules, default: int) -> None:
        self.waiting, self._counters = waiting, counters
        self._default, self._most = default, rules.max_waiting
        self._room = waiting.room()
        self.wait = 1000 * rules.max_wait
        self.row = 0  # of the event at hand
        self.now = -1
        self.of_rows = False  # whether ids name the rows of a database, and so are never reused
        self.shares_labels = False  # then an early label may be meant for another partition
        self.joined: list[tuple[int, JoinEntry, int, float]] = []  # row, sample, label, weight
        self.rejects: list[tuple[int, Reject]] = []  # each with the row that led to it

    def knows(self, key: str) -> bool:
        return key in self.waiting.samples.entries or self._learnt(key) is not None

    def _is_doubted(self, key: str) -> bool:
        doubted = self.waiting.held.entries.get(DOUBTED)
        return doubted is not None and doubted.cause == key

    def take_sample(self, key: str, sample: JoinEntry) -> None:
        waiting, samples = self.waiting, self.waiting.samples
        if key in waiting.learnt.entries or key in samples.entries:
            if self._is_repeat(key, sample):
                self._counters.duplicate_samples += 1
                return
        elif key in waiting.dropped.entries:
            waiting.dropped.pop(key)
        samples.put(key, sample)
        if key in waiting.labels.entries and (label := waiting.labels.pop(key)):
            self._counters.early_labels += 1
            self.take_label(key, label)
        while len(samples.entries) > self._most or samples.size > self._room:
            self._counters.evicted += 1
            self._drop(*samples.pop_oldest(), "evicted")
            self._room = waiting.room()

    def _is_repeat(self, key: str, sample: JoinEntry) -> bool:
        """If not, the sample takes the place of the earlier one with its id."""
        waiting = self.waiting
        if learnt := self._learnt(key):
            if learnt.number == crc32(sample.data):
                return True
        elif earlier := waiting.samples.entries.get(key):
            if key not in waiting.held.entries:
                self._counters.duplicate_samples += 1
            elif earlier.data == sample.data:
                return True
            else:
                self._end_wait(key, earlier)
            waiting.samples.pop(key)
        waiting.learnt.pop(key)
        return False

    def join_at_once(self, key: str, label: int, weight: float, partition: int | None) -> bool:
        """The usual case, which needs no entry for the label. If False, use `take_label`."""
        if self._default != NO_LABEL or self.waiting.held.entries:
            return False
        if sample := self.waiting.samples.pop(key):
            self._count_join(sample, partition)
            self._learn(key, sample, label, weight)
        return sample is not None

    def take_label(self, key: str, label: JoinEntry) -> None:
        waiting, counters = self.waiting, self._counters
        gone = waiting.learnt.entries.get(key) or waiting.dropped.entries.get(key)
        gone = gone if gone and gone.cause else self._learnt(key)
        if held := waiting.held.entries.get(key):
            # A table's column often starts out as the default.
            if self.of_rows and held.number == self._default != label.number:
                waiting.held.pop(key)
                waiting.held.put(key, label)
            else:
                counters.duplicate_labels += 1
        elif sample := waiting.samples.entries.get(key):
            self._count_join(sample, label.partition)
            if self._default != NO_LABEL or self._is_doubted(key):
                waiting.held.put(key, label)
            else:
                waiting.samples.pop(key)
                self._learn(key, sample, label.number, label.weight)
        elif gone and gone.cause and (gone.cause, label.number) != ("defaulted", self._default):
            self._unmatched(key, label, gone.cause)
        elif gone or key in waiting.labels.entries:
            counters.duplicate_labels += bool(gone or not self.shares_labels)
        else:
            labels = waiting.labels
            labels.put(key, label)
            while len(labels.entries) > self._most or labels.size > limits.MAX_BYTES // 2:
                self._unmatched(*labels.pop_oldest(), "unseen")

    def _count_join(self, sample: JoinEntry, partition: int | None) -> None:
        self._counters.joined += 1
        if partition != sample.partition and None not in (partition, sample.partition):
            self._counters.joined_across += 1

    def expire(self, limit: float, most: int) -> None:
        """End the waits that began before `limit`, until `most` samples are to be learnt."""
        samples = self.waiting.samples
        while samples.oldest_time() < limit and len(self.joined) < most:
            self._end_wait(*samples.pop_oldest())
        if self.waiting.labels.entries:
            self.expire_labels(limit)

    def expire_labels(self, limit: float) -> None:
        while self.waiting.labels.oldest_time() < limit:
            self._unmatched(*self.waiting.labels.pop_oldest(), "unseen")

    def resolve_doubt(self, problem: Problem | None) -> None:
        """Let the sample in doubt go on, or reject it."""
        samples, held = self.waiting.samples, self.waiting.held
        record = held.pop(DOUBTED)
        assert record
        key = record.cause or ""
        if problem:
            self.rejects.append((self.row, _reject(record, problem)))
            samples.pop(key)
            if (label := held.pop(key)) and not key.startswith(OWN_LABEL):
                self._unmatched(key, label, "unseen")
        elif self._default == NO_LABEL and key in held.entries and (sample := samples.pop(key)):
            self._end_wait(key, sample)

    def _learnt(self, key: str) -> JoinEntry | None:
        entry = self.waiting.learnt.entries.get(key)
        may_be_reused = entry and not self.of_rows and entry.time < self.now - self.wait
        return None if may_be_reused else entry

    def _learn(
        self, key: str, sample: JoinEntry, label: int, weight: float, cause: str | None = None
    ) -> None:
        self.joined.append((self.row, sample, label, weight if weight == weight else sample.weight))
        self.remember(key, crc32(sample.data), cause)

    def remember(self, key: str, checksum: int = 0, cause: str | None = None) -> None:
        entry = JoinEntry(self.now, None, None, 1.0, checksum, b"", b"", None, -1, cause)
        self.waiting.learnt.remember(key, entry, inf if self.of_rows else limits.MAX_REMEMBERED)

    def _end_wait(self, key: str, sample: JoinEntry) -> None:
        may_learn = not self._is_doubted(key)
        if may_learn and (label := self.waiting.held.pop(key)):
            self._learn(key, sample, label.number, label.weight)
        elif may_learn and self._default != NO_LABEL:
            self._counters.defaulted += 1
            self._learn(key, sample, self._default, sample.weight, "defaulted")
        else:
            self._counters.expired += 1
            self._drop(key, sample, "expired")

    def _drop(self, key: str, sample: JoinEntry, cause: str) -> None:
        self.waiting.dropped.remember(
            key, JoinEntry(sample.time, cause=cause), limits.MAX_REMEMBERED
        )
        if label := self.waiting.held.pop(key):
            self._unmatched(key, label, cause)

    def _unmatched(self, key: str, label: JoinEntry, cause: str) -> None:
        kind, fate = _CAUSES[cause]
        self._counters.unmatched_labels += 1
        whose = "" if key.startswith(OWN_LABEL) else f" with the id {key!r:.80}"
        reject = _reject(label, Problem(kind, f"the sample{whose} {fate}"))
        self.rejects.append((self.row, reject._replace(id=key)))


def _reject(entry: JoinEntry, problem: Problem) -> Reject:
    if entry.topic is None or entry.offset is None:
        return Reject(Position(entry.offset), *problem)
    record = Record(entry.topic, entry.partition or 0, entry.offset, entry.time, None, None)
    if entry.data:  # format 1 kept no records
        record = msgspec.msgpack.decode(entry.data, type=Record)
    return Reject(Position(None, record.topic, record.partition, record.offset), *problem, record)
