"""The rules by which a label finds its sample, one event at a time."""

from __future__ import annotations

from zlib import crc32

import msgspec

from streamgda.data.steps import NO_LABEL
from streamgda.events.blocks import Record
from streamgda.events.events import Position, Problem
from streamgda.stream.labels import waiting as limits
from streamgda.stream.labels.waiting import JoinEntry
from streamgda.stream.partition import Partition
from streamgda.stream.results import Reject
from streamgda.stream.rules import Rules

# Samples that are learnt together are unpacked together. So with a default label, only so many
# cells' worth of waits end in one turn, which is a fixed number of records.
MAX_RECALLED_CELLS = 2**23
TURN = 256

_DOUBTED = "\0doubted"  # the id under which a sample in doubt waits, and its record is held
_OWN_LABEL = "\0labelled "  # begins the id under which a labelled sample waits
_LEARNT = "learnt"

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

    def __init__(self, partition: Partition, rules: Rules, default: int) -> None:
        self._partition = partition
        self.waiting, self._counters = partition.waiting, partition.counters
        self._quota = max(2 * TURN, MAX_RECALLED_CELLS // (len(partition.guard.features) + 64))
        self._default, self._most = default, rules.max_waiting
        self._room = self.waiting.room()
        self.wait = 1000 * rules.max_wait
        self.row = 0  # of the event at hand
        self.now = -1
        self.shares_labels = False  # then an early label may be meant for another partition
        self.joined: list[tuple[int, JoinEntry, int, float]] = []  # row, sample, label, weight
        self.rejects: list[tuple[int, Reject]] = []  # each with the row that led to it

    def knows(self, key: str) -> bool:
        waiting = self.waiting
        return key in waiting.samples.entries or bool(self._learnt(key) or waiting.rows.find(key))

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

    def take_labelled(self, key: str | None, sample: JoinEntry, label: JoinEntry) -> None:
        """A sample that has its own label, and could not be learnt with its prediction."""
        if key and self._default != NO_LABEL:
            key = key if sample.is_row else f"{_OWN_LABEL}{sample.serial}"  # ids may be shared
            self.waiting.held.put(key, label)
            self.take_sample(key, sample)
        else:
            self._learn(key if sample.is_row else None, sample, label.number, label.weight)

    def doubt(self, key: str | None, sample: JoinEntry, record: JoinEntry) -> None:
        """Put a sample aside until the guard's verdict. `record` holds its label, if it has one."""
        sample.on_hold, record.cause = True, key
        self.waiting.samples.put(_DOUBTED, sample)
        self.waiting.held.put(_DOUBTED, record)

    def end_doubt(self, problem: Problem | None) -> None:
        """Let the sample in doubt go on, or reject it."""
        sample, record = self.waiting.samples.pop(_DOUBTED), self.waiting.held.pop(_DOUBTED)
        if not (sample and record):
            return
        key, record.cause, sample.on_hold = record.cause, None, False
        if problem:
            self.rejects.append((self.row, _reject(record, problem)))
        elif record.number != NO_LABEL:
            self.take_labelled(key, sample, record)
        elif key:
            self.take_sample(key, sample)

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
        sample = waiting.samples.entries.get(key)
        if sample and (held := waiting.held.entries.get(key)):
            # A table's column often starts out as the default.
            if sample.is_row and held.number == self._default != label.number:
                waiting.held.pop(key)
                waiting.held.put(key, label)
            else:
                counters.duplicate_labels += 1
        elif sample:
            self._count_join(sample, label.partition)
            if self._default != NO_LABEL:
                waiting.held.put(key, label)
            else:
                waiting.samples.pop(key)
                self._learn(key, sample, label.number, label.weight)
        elif fate := self._fate(key):
            if fate == _LEARNT or (fate == "defaulted" and label.number == self._default):
                counters.duplicate_labels += 1
            else:
                self._unmatched(key, label, fate)
        elif key in waiting.labels.entries:
            counters.duplicate_labels += not self.shares_labels
        else:
            labels = waiting.labels
            labels.put(key, label)
            while len(labels.entries) > self._most or labels.size > limits.MAX_BYTES // 2:
                self._unmatched(*labels.pop_oldest(), "unseen")

    def _count_join(self, sample: JoinEntry, partition: int | None) -> None:
        self._counters.joined += 1
        if partition != sample.partition and None not in (partition, sample.partition):
            self._counters.joined_across += 1

    def begin_turn(self) -> None:
        self._partition.ended = 0

    def expire(self) -> None:
        """End the waits that are over by now."""
        limit, waiting, partition = self.now - self.wait, self.waiting, self._partition
        counts = self._default != NO_LABEL
        while not (counts and partition.ended >= self._quota):
            if not (ended := waiting.samples.pop_before(limit)):
                break
            partition.ended += counts
            self._end_wait(*ended)
        while waiting.labels.entries and (ended := waiting.labels.pop_before(limit)):
            self._unmatched(*ended, "unseen")

    def finish(self, ends_waits: bool) -> None:
        """At the end of a stream, no label's sample can come any more."""
        self.begin_turn()
        self.expire()
        while ends_waits and self.waiting.samples and len(self.joined) < self._quota:
            self._end_wait(*self.waiting.samples.pop_oldest())
        while self.waiting.labels:
            self._unmatched(*self.waiting.labels.pop_oldest(), "unseen")

    def _learnt(self, key: str) -> JoinEntry | None:
        """After `max_wait`, an id may be used again."""
        entry = self.waiting.learnt.entries.get(key)
        return entry if entry and entry.time >= self.now - self.wait else None

    def _fate(self, key: str) -> str | None:
        """What became of a sample that no longer waits, if that is known."""
        waiting = self.waiting
        if gone := waiting.learnt.entries.get(key) or waiting.dropped.entries.get(key):
            return gone.cause or (_LEARNT if self._learnt(key) else None)
        row = waiting.rows.find(key)
        return row and ("defaulted" if row.defaulted else _LEARNT)

    def _learn(
        self,
        key: str | None,
        sample: JoinEntry,
        label: int,
        weight: float,
        cause: str | None = None,
    ) -> None:
        self.joined.append((self.row, sample, label, weight if weight == weight else sample.weight))
        if key and sample.is_row:
            self.waiting.rows.add(key, defaulted=bool(cause))
        elif key:
            checksum = crc32(sample.data)
            entry = JoinEntry(self.now, None, None, 1.0, checksum, b"", b"", None, -1, cause)
            self.waiting.learnt.remember(key, entry)

    def _end_wait(self, key: str, sample: JoinEntry) -> None:
        if label := self.waiting.held.pop(key):
            self._learn(key, sample, label.number, label.weight)
        elif self._default != NO_LABEL:
            self._counters.defaulted += 1
            self._learn(key, sample, self._default, sample.weight, "defaulted")
        else:
            self._counters.expired += 1
            self._drop(key, sample, "expired")

    def _drop(self, key: str, sample: JoinEntry, cause: str) -> None:
        self.waiting.dropped.remember(key, JoinEntry(sample.time, cause=cause))
        if label := self.waiting.held.pop(key):
            self._unmatched(key, label, cause)

    def _unmatched(self, key: str, label: JoinEntry, cause: str) -> None:
        kind, fate = _CAUSES[cause]
        self._counters.unmatched_labels += 1
        whose = "" if key.startswith(_OWN_LABEL) else f" with the id {key!r:.80}"
        reject = _reject(label, Problem(kind, f"the sample{whose} {fate}"))
        self.rejects.append((self.row, reject._replace(id=key)))


def _reject(entry: JoinEntry, problem: Problem) -> Reject:
    if entry.topic is None or entry.offset is None:
        return Reject(Position(entry.offset), *problem)
    record = Record(entry.topic, entry.partition or 0, entry.offset, entry.time, None, None)
    if entry.data:  # format 1 kept no records
        record = msgspec.msgpack.decode(entry.data, type=Record)
    return Reject(Position(None, record.topic, record.partition, record.offset), *problem, record)
