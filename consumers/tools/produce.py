"""Sending a file's records to topics."""

from __future__ import annotations

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import msgspec

from consumers.kafka.clients import open_producer
from consumers.kafka.cluster import Cluster, Topic
from consumers.kafka.registry import Registry
from streamgda.data.values import plain
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record
from streamgda.events.codecs import Schemas, UnusableError
from streamgda.events.codecs.connect import Envelopes
from streamgda.events.codecs.framing import KEY_HEADER, VALUE_HEADER, Codecs, frame, unframe
from streamgda.files.base import FileError, FileReader
from streamgda.stream.labels.clock import sorting_times

_SHORTEST_SLEEP = 0.002
_LONGEST_GAP = 3_600_000  # milliseconds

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

    def wait_for(self, timestamp: int) -> None:
        if self._rate:
            due = self._count / self._rate
            self._count += 1
        elif not self._speed:
            return
        elif timestamp < 0:
            raise SettingsError("--pace needs timestamps, which this file lacks: use --rate")
        else:
            due = timestamp / 1000 / self._speed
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
    registry: Registry | None = None  # takes a recording's schemas


def rehearse(source: FileReader, sending: Sending) -> None:
    """Read the whole file and register its schemas, so that any fault shows before sending."""
    registers = source.schemas is not None and sending.registry is not None
    deque(_batches(source, replace(sending, key=None)) if registers else source.blocks(), maxlen=0)


def play(source: FileReader, cluster: Cluster, sending: Sending) -> None:
    """Send every record. Nothing is created or sent if the file's start does not fit."""
    batches = _batches(source, sending)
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
            for record, turn in _in_turn(chain([first], batches)):
                sending.pace.wait_for(turn)
                stamp = -1 if sending.new_timestamps else record.timestamp
                topic = topics[-1 if record.topic == labels_topic else 0]
                recorded = record.topic and not sending.key
                partition = record.partition % topic.partitions if recorded else None
                pair = record.key, record.value
                producer.send(topic.name, partition, [pair], [record.headers], stamp)
                sent += 1
        except FileError as error:
            producer.flush()
            raise FileError(f"{error}. The first {sent:,} records were sent") from None
        producer.flush()
    if source.schemas and sending.registry is None:
        log.warning(
            "the records keep their schema ids: for another registry, give --schema-registry"
        )
    for note in source.notes:
        log.info("%s", note)
    for name in source.categorical:
        log.warning("%s is text that holds numbers too: consume it with --categorical", name)
    if source.index:
        log.warning("%s only names the rows: consume it with --ignore", source.index)
    if source.sparse:
        log.warning("an absent feature is zero in this file: consume it with --sparse")
    log.info("sent %s records to %s", f"{sent:,}", " and ".join(names))


def _in_turn(batches: Iterable[Sequence[Record]]) -> Iterator[tuple[Record, int]]:
    """Each record with a time to pace it by, which no single wrong timestamp can move."""
    latest = -1
    for batch in batches:
        times = sorting_times([record.timestamp for record in batch], latest)
        if len(times) > 1 and times[-1] - times[-2] > max(times[-2] - times[0], _LONGEST_GAP):
            times[-1] = times[-2]  # no later record bears the last one out
        yield from zip(batch, times, strict=True)
        latest = max(times, default=latest)


def _batches(source: FileReader, sending: Sending) -> Iterator[Sequence[Record]]:
    """The file's records, with the keys and the schema ids that they are sent with."""
    if source.labels_topic and not sending.labels_topic:
        raise SettingsError("the recording has a topic of labels: name one with --labels-topic")
    key, codecs = sending.key, Codecs(source.schemas)
    keyed = unkeyed = 0
    for records, broken in source.records():
        for line, reason in broken.items():
            log.warning("left out line %d: %s", line, reason)
        if key and records:
            found = sum(_set_key(record, key, codecs) for record in records)
            keyed, unkeyed = keyed + found, unkeyed + len(records) - found
            if not keyed:
                fields = ", ".join(_decode(records[0], codecs)) or "none"
                raise SettingsError(f"--key: no field is called {key!r}; the first has {fields}")
        if source.schemas is not None and sending.registry is not None:
            for record in records:
                topic = sending.labels_topic if record.topic == source.labels_topic else None
                _reframe(record, topic or sending.topic, source.schemas, sending.registry)
        if records:
            yield records
    if unkeyed:
        log.warning("%s records have no field %r to key them by", f"{unkeyed:,}", key)


def _reframe(record: Record, topic: str, schemas: Schemas, registry: Registry) -> None:
    """Name the record's schemas by their ids in this registry, in the frame and not in a header."""
    for part, header in (("key", KEY_HEADER), ("value", VALUE_HEADER)):
        if (data := getattr(record, part)) is not None:
            schema_id, body = unframe(data, record.headers, header)
            if schema_id and schema_id in schemas:
                new_id = registry.register(f"{topic}-{part}", schemas[schema_id])
            elif schema_id and part == "value":
                new_id = 0  # which no registry has: its own id could mean another schema here
            else:
                continue
            setattr(record, part, frame(new_id, body))
            record.headers = [pair for pair in record.headers if pair[0] != header]


def _set_key(record: Record, path: str, codecs: Codecs) -> bool:
    """The ids 7, 7.0 and "7" get one key, so that a label lands beside its sample."""
    document = _decode(record, codecs)
    value = _field(document, path)
    if value is None and Envelopes.is_one(document):
        value = _field(document["payload"], path)
    if isinstance(value := plain(value), float) and value.is_integer():
        value = int(value)
    if value is not None:
        record.key = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        record.headers = [pair for pair in record.headers if pair[0] != KEY_HEADER]
    return value is not None


def _decode(record: Record, codecs: Codecs) -> dict[str, Any]:
    try:
        document = codecs.decode(record.value or b"", record.headers)
    except UnusableError:
        return {}
    return document if isinstance(document, dict) else {}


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
