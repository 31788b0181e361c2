"""Reading a group's state from outside the group."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from consumers.errors import StateError
from consumers.kafka.clients import TopicPartition
from consumers.kafka.cluster import Cluster
from consumers.state.formats import Origin, Snapshot
from consumers.state.replicas import Replicas
from consumers.state.store import Store
from streamgda.models.base import Model
from streamgda.stream.labels.waiting import Waiting
from streamgda.stream.partition import Partition, merge_parts
from streamgda.stream.positions import POSITIONS, Positions

EXPORTED_FROM = "origin"  # the key, in an exported model's metadata, of its origin's id


@contextlib.contextmanager
def open_group(cluster: Cluster, group: str, state_topic: str) -> Iterator[Store]:
    topic = cluster.find(state_topic)
    if topic is None:
        raise StateError(
            f"the group {group!r} has no state in the topic {state_topic}, which does not exist. "
            "Check the group and --state-topic"
        )
    with contextlib.closing(Store(cluster, topic, group)) as store:
        store.catch_up()
        yield store


class GroupState(NamedTuple):
    partitions: list[Partition]  # without their waiting tables
    positions: dict[str, Positions]  # from which a new group would go on, by topic
    models: dict[str, Model]  # of all partitions, and with those positions


def read_group(cluster: Cluster, group: str, state_topic: str) -> GroupState:
    with open_group(cluster, group, state_topic) as store:
        replicas = Replicas(store)
        restored = store.restore(sorted(replicas))
    origin, serving, partitions = store.origin, replicas.serving(), []
    offsets: dict[TopicPartition, int] = {}
    waiting: defaultdict[TopicPartition, set[int]] = defaultdict(set)
    for number, found in restored.items():
        snapshot = found.snapshot or origin.snapshot()
        partitions.append(partition := Partition.from_bytes(snapshot.state))
        partition.configure(serving)
        table = Waiting()
        table.restore(found.waiting)
        reached = snapshot.next_offsets(number)
        own = [tp for tp in reached if tp.partition == number]
        own += [tp for tp, _ in snapshot.routing.unclaimed_from]
        offsets |= {tp: reached[tp] for tp in own}
        for tp, offset in _unjoined(number, table, snapshot):
            waiting[tp].add(offset)
    positions = {topic: _positions(origin, topic, offsets, waiting) for topic in origin.starts}
    models = merge_parts(partitions)
    for model in models.values():
        model.metadata |= {POSITIONS: msgspec.to_builtins(positions), EXPORTED_FROM: origin.id}
    return GroupState(partitions, positions, models)


def _unjoined(
    number: int, table: Waiting, snapshot: Snapshot
) -> Iterator[tuple[TopicPartition, int]]:
    for topic, partition, offset in table.positions():
        yield TopicPartition(topic, number if partition is None else partition), offset
    for label in snapshot.routing.missed.values():
        yield TopicPartition(label.record.topic, label.record.partition), label.record.offset


def _positions(
    origin: Origin,
    topic: str,
    offsets: Mapping[TopicPartition, int],
    waiting: Mapping[TopicPartition, set[int]],
) -> Positions:
    started = origin.starts[topic]
    count = max([len(started.offsets), *(tp.partition + 1 for tp in offsets if tp.topic == topic)])
    positions = Positions(started.topic_id, [], [])
    for tp in (TopicPartition(topic, number) for number in range(count)):
        # The group may not have got past the offsets of its own starting model yet.
        (start, again), reached = started.of(tp.partition), offsets.get(tp, 0)
        positions.offsets.append(max(start, reached))
        unjoined = {at for at in waiting[tp] if at < max(start, reached)}
        positions.waiting.append(sorted(unjoined | {at for at in again if at >= reached}))
    return positions
