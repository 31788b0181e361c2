"""Bringing a label to its sample when the two are in partitions of different numbers.

Every task then reads every label, so each still learns from records alone and any whole snapshot
is right. A label that finds no sample waits, as an early one does. Snapshots list such labels,
so one that another task has read and does not list has found its sample there, and can go.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from consumers.kafka.clients import TopicPartition
from consumers.state.formats import MissedLabel, Routing
from consumers.state.replicas import Replicas
from consumers.worker.task import InputTopics, Task
from streamgda.events.blocks import Record
from streamgda.events.events import Position
from streamgda.stream.partition import Partition
from streamgda.stream.results import Reject

PROOF = 1000  # joins within a partition, and none across, after which keys are taken to agree
MAX_MISSED = 100_000
NO_SAMPLE = "no_sample"
_NEWEST = 200


class _Held(NamedTuple):
    """The labels that have found no sample in one task."""

    ids: list[str]
    tps: list[TopicPartition]
    offsets: list[int]
    checksums: NDArray[np.uint32]


class _Peer(NamedTuple):
    offsets: Mapping[TopicPartition, int]
    checksums: NDArray[np.uint32]  # sorted
    missed: Collection[str]


def must_share(
    topics: InputTopics, states: Iterable[tuple[Partition, Routing]], has_default: bool
) -> bool:
    """Labels are shared until the keys have been seen to agree, and for good once they differ."""
    if topics.widest.partitions == 1:
        return False
    # With a default label, others are rare, and one that is noticed too late cannot be made good.
    if topics.labels_topic and (has_default or len({t.partitions for t in topics.all}) > 1):
        return True
    joined, expects_labels = 0, bool(topics.labels_topic) or has_default
    for partition, routing in states:
        counters = partition.counters
        if routing.apart or counters.joined_across:
            return True
        joined += counters.joined
        strays = routing.newest or partition.waiting.labels or counters.early_labels
        expects_labels = expects_labels or bool(strays)
    return expects_labels and joined < PROOF


def withhold(task: Task, rejects: list[Reject]) -> list[Reject]:
    """The rejects that are certain. A label with no sample here may have one elsewhere."""
    if not task.shares_labels:
        return rejects
    certain = []
    for reject in rejects:
        if reject.kind != NO_SAMPLE or reject.id is None or (record := reject.record) is None:
            certain.append(reject)
            continue
        _count(task, -1)
        task.routing.missed[reject.id] = (
            MissedLabel(record, reject.reason)
            if task.owns(record)
            else MissedLabel(Record(record.topic, record.partition, record.offset, 0, None, None))
        )
    excess = len(task.routing.missed) - MAX_MISSED
    return certain + _give_up(task, [*islice(task.routing.missed, max(0, excess))])


def reconcile(tasks: Mapping[int, Task], replicas: Replicas, count: int) -> dict[int, list[Reject]]:
    """Drop the labels that were joined elsewhere. Return those that all `count` tasks missed."""
    held = {number: _held(task) for number, task in tasks.items() if task.shares_labels}
    peers = {
        n: _Peer(tasks[n].offsets, np.sort(labels.checksums), set(tasks[n].routing.missed))
        for n, labels in held.items()
    }
    for number, replica in replicas.items():
        if (routing := replica.snapshot.routing).waiting is not None:
            checksums = np.sort(np.frombuffer(routing.waiting, "<u4"))
            peers[number] = _Peer(replica.snapshot.next_offsets(number), checksums, routing.missed)
    unmatched = {}
    for number, task in tasks.items():
        others = [peer for other, peer in peers.items() if other != number]
        if task.shares_labels:
            _drop(task, _joined_elsewhere(held[number], others))
        lost = [key for key, label in task.routing.missed.items() if task.owns(label.record)]
        if task.shares_labels:
            lost = [key for key in lost if sum(key in peer.missed for peer in others) == count - 1]
        unmatched[number] = _give_up(task, lost)
        _publish(task)
    _notice_strays(tasks, replicas)
    return unmatched


def _notice_strays(tasks: Mapping[int, Task], replicas: Replicas) -> None:
    routings = [r.snapshot.routing for r in replicas.values()] + [t.routing for t in tasks.values()]
    newest = [key for routing in routings for key in routing.newest]
    for task in tasks.values():
        samples = task.partition.waiting.samples.entries
        if not task.shares_labels and any(key in samples for key in newest):
            task.routing.apart = task.changed = True


def stop_sharing(task: Task) -> None:
    """Forget the labels of other tasks, which still hold them."""
    held = _held(task)
    _drop(task, [key for key, tp in zip(held.ids, held.tps, strict=True) if tp not in task.own])


def _labels(task: Task) -> Iterator[tuple[str, TopicPartition, int]]:
    for key, label in task.routing.missed.items():
        yield key, TopicPartition(label.record.topic, label.record.partition), label.record.offset
    for key, entry in task.partition.waiting.labels.entries.items():
        number = task.number if entry.partition is None else entry.partition
        yield key, TopicPartition(entry.topic or "", number), entry.offset or 0


def _held(task: Task) -> _Held:
    ids, tps, offsets = [*map(list, zip(*_labels(task), strict=True))] or ([], [], [])
    checksums = [crc32(key.encode(errors="replace")) for key in ids]
    return _Held(ids, tps, offsets, np.array(checksums, "<u4"))


def _joined_elsewhere(held: _Held, others: Iterable[_Peer]) -> list[str]:
    """Two ids with one checksum only make a label wait longer."""
    codes = {tp: code for code, tp in enumerate(dict.fromkeys(held.tps))}
    sources, offsets = np.array([codes[tp] for tp in held.tps], np.intp), np.array(held.offsets)
    joined = np.zeros(len(offsets), bool)
    for peer in others:
        reached = np.array([peer.offsets.get(tp, 0) for tp in codes])[sources]
        find = peer.checksums.searchsorted  # np.isin would sort them again for every task
        joined |= (offsets < reached) & (find(held.checksums) == find(held.checksums, "right"))
    return [held.ids[row] for row in np.flatnonzero(joined).tolist()]


def _drop(task: Task, ids: list[str]) -> None:
    for key in ids:
        task.partition.waiting.labels.pop(key)
        task.routing.missed.pop(key, None)
        task.changed = True


def _give_up(task: Task, ids: list[str]) -> list[Reject]:
    rejects = []
    for key in ids:
        label, task.changed = task.routing.missed.pop(key), True
        if task.owns(record := label.record):
            _count(task, 1)
            position = Position(None, record.topic, record.partition, record.offset)
            rejects.append(Reject(position, NO_SAMPLE, label.reason, record))
    return rejects


def _count(task: Task, change: int) -> None:
    task.partition.counters.reject(NO_SAMPLE, change)
    task.partition.counters.unmatched_labels += change


def _publish(task: Task) -> None:
    routing, unclaimed = task.routing, {tp: task.offsets[tp] for tp in task.own}
    routing.offsets = [(tp, at) for tp, at in task.offsets.items() if tp.partition != task.number]
    routing.newest = [*islice(reversed(task.partition.waiting.labels.entries), _NEWEST)]
    routing.waiting = _held(task).checksums.tobytes() if task.shares_labels else None
    # Labels wait in the order of their arrival, so without sharing the first few tell enough.
    for _, tp, offset in islice(_labels(task), None if task.shares_labels else _NEWEST):
        if tp in unclaimed:
            unclaimed[tp] = min(unclaimed[tp], offset)
    routing.unclaimed_from = list(unclaimed.items())
