"""Sending a file's records to topics."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record
from streamgda.files.base import FileError, FileReader

_SHORTEST_SLEEP = 0.002

log = logging.getLogger(__name__)


class Pace:
    """Waits for each record's turn: by its timestamp, at a fixed rate, or not at all."""

    def __init__(self, speed: float | None, rate: float | None) -> None:
        if speed is not None and rate is not None:
            raise SettingsError("give --pace or --rate, not both")
        if not all(value is None or value > 0 for value in (speed, rate)):
            raise SettingsError("--pace and --rate must be above zero")
        self._speed, self._rate = speed, rate
        self._origin: float | None = None
        self._count = 0

    def wait_for(self, record: Record) -> None:
        if self._rate:
            due = self._count / self._rate
            self._count += 1
        elif not self._speed:
            return
        elif record.timestamp < 0:
            raise SettingsError("--pace needs timestamps, which this file lacks: use --rate")
        else:
            due = record.timestamp / 1000 / self._speed
        if self._origin is None:
            self._origin = time.monotonic() - due
        if (early := self._origin + due - time.monotonic()) > _SHORTEST_SLEEP:
            time.sleep(early)


@dataclass(frozen=True)
class Sending:
    topic: str
    labels_topic: str | None
    key: str | None
    partitions: int  # of a topic that has to be created
    new_timestamps: bool
    pace: Pace


def play(source: FileReader, cluster: Cluster, sending: Sending) -> None:
    """Send every record. Nothing is created or sent if the file's start does not fit."""
    if source.labels_topic and not sending.labels_topic:
        raise SettingsError("the recording has a topic of labels: name one with --labels-topic")
    batches = _keyed_batches(source, sending.key)
    first = next(batches, [])
    names = list(filter(None, [sending.topic, sending.labels_topic]))
    labels_topic = source.labels_topic or sending.labels_topic
    if labels_topic and not source.labels_topic and not (first and first[0].topic):
        log.warning("this file names no topics, so all of it goes to %s", sending.topic)
        del names[1:]
    topics = [cluster.ensure(name, sending.partitions) for name in names]
    if not sending.new_timestamps:
        _warn_of_retention(cluster, topics[0], first)
    size_limit = min(map(cluster.size_limit, names))
    sent = 0
    with contextlib.closing(open_producer(cluster.connection, size_limit)) as producer:
        try:
            for record in chain(first, chain.from_iterable(batches)):
                sending.pace.wait_for(record)
                if sending.new_timestamps:
                    record.timestamp = -1
                topic = topics[-1 if record.topic == labels_topic else 0]
                recorded = record.topic and not sending.key
                partition = record.partition % topic.partitions if recorded else None
                producer.send_record(topic.name, partition, record)
                sent += 1
        except FileError as error:
            producer.flush()
            raise FileError(f"{error}. The first {sent:,} records were sent") from None
        producer.flush()
    for note in source.notes:
        log.info("%s", note)
    for name in source.categorical:
        log.warning("%s is text that holds numbers too: consume it with --categorical", name)
    if source.sparse:
        log.warning("an absent feature is zero in this file: consume it with --sparse")
    log.info("sent %s records to %s", f"{sent:,}", " and ".join(names))


def _keyed_batches(source: FileReader, key: str | None) -> Iterator[Sequence[Record]]:
    keyed = unkeyed = 0
    for records, broken in source.records():
        for line, reason in broken.items():
            log.warning("left out line %d: %s", line, reason)
        if key and records:
            found = sum(_set_key(record, key) for record in records)
            keyed, unkeyed = keyed + found, unkeyed + len(records) - found
            if not keyed:
                fields = ", ".join(_decode(records[0].value)) or "none"
                raise SettingsError(f"--key: no field is called {key!r}; the first has {fields}")
        if records:
            yield records
    if unkeyed:
        log.warning("%s records have no field %r to key them by", f"{unkeyed:,}", key)


def _set_key(record: Record, path: str) -> bool:
    """The ids 7, 7.0 and "7" get one key, so that a label lands beside its sample."""
    value = _field(_decode(record.value), path)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None:
        record.key = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
    return value is not None


def _decode(document: bytes | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(document or b"", type=dict)
    except (ValueError, RecursionError):
        return {}


def _field(value: Any, path: str) -> Any:
    while isinstance(value, dict):
        if path in value:
            return value[path]
        name, _, path = path.partition(".")
        value = value.get(name)
    return None


def _warn_of_retention(cluster: Cluster, topic: Topic, records: Sequence[Record]) -> None:
    oldest = min((record.timestamp for record in records if record.timestamp >= 0), default=None)
    retention = int(cluster.configs(topic.name).get("retention.ms", -1))
    if oldest is not None and 0 <= retention < time.time() * 1000 - oldest:
        log.warning(
            "these records are older than the retention of %s, so Kafka will soon delete them; "
            "--new-timestamps avoids that",
            topic.name,
        )
