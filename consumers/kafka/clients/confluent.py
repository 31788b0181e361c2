"""The consumer and producer on confluent-kafka."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse, groupby, repeat
from operator import attrgetter, itemgetter
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message

from consumers.errors import BrokerError, InvalidRecordError, OutOfRangeError
from consumers.kafka import clients
from consumers.kafka.clients import Headers, Membership, Pair, TopicPartition
from consumers.kafka.connection import Connection
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record

_WAIT_SECONDS = 0.1
_TOKEN_SECONDS = 2  # how soon the client asks for the token again
_POLL_INTERVAL_MS = 300_000
# The client retries after any other error, and so waits out an outage.
_READ_FAILURES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._FATAL,
}

log = logging.getLogger("kafka.confluent")
log.setLevel(logging.DEBUG)  # the property `debug` decides
log.addHandler(logging.NullHandler())


def connect(kind: Any, connection: Connection, settings: dict[str, Any]) -> Any:
    shared: dict[str, Any] = {
        "bootstrap.servers": ",".join(connection.server_list),
        "client.id": "streamgda",
        "logger": log,
        "error_cb": lambda error: log.debug("%s", error),
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "topic.metadata.refresh.interval.ms": clients.METADATA_AGE_MS,
        "security.protocol": connection.protocol,
        "sasl.mechanism": connection.mechanism,
        "sasl.username": connection.sasl_username,
        "sasl.password": connection.sasl_password,
        "ssl.ca.location": connection.ssl_ca,
        "ssl.certificate.location": connection.ssl_certificate,
        "ssl.key.location": connection.ssl_key or connection.ssl_certificate,
        "ssl.key.password": connection.ssl_key_password,
    }
    if token := connection.token:
        extensions = dict(connection.token_extensions)
        shared["oauth_cb"] = lambda _: (token(), time.time() + _TOKEN_SECONDS, "", extensions)
    given = {key: value for key, value in shared.items() if value is not None}
    try:
        return kind(given | settings | dict(connection.properties))
    except KafkaException as error:
        raise SettingsError(f"the client refuses its settings: {error.args[0].str()}") from None
    except (TypeError, ValueError) as error:
        raise SettingsError(f"the client refuses a --client-property: {error}") from None


def _with_offsets(offsets: Mapping[TopicPartition, int]) -> list[Any]:
    return [confluent_kafka.TopicPartition(*tp, at) for tp, at in offsets.items()]


def _records(messages: list[Any]) -> Iterator[Record]:
    """Column by column, which runs no Python for a record."""
    where = (map(get, messages) for get in (Message.topic, Message.partition, Message.offset))
    timestamps = map(itemgetter(1), map(Message.timestamp, messages))
    keys, values = map(Message.key, messages), map(Message.value, messages)
    columns: list[Any] = [*where, timestamps, keys, values, _headers(messages)]
    return map(Record, *columns)


def _headers(messages: list[Any]) -> list[Any]:
    """A message with a name that is not UTF-8 gets none.

    The client then leaves a broken list behind, which a second call would return. A direct call
    may return it too, since an optimised one is not checked for a pending error; `map` is.
    """
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found += remaining
        except (SystemError, UnicodeDecodeError):
            found.append(None)
    return [headers or () for headers in found]


class Consumer:
    def __init__(
        self, connection: Connection, membership: Membership | None, group: str | None
    ) -> None:
        self._membership = membership
        self._positions: dict[TopicPartition, int] = {}
        self._paused: set[TopicPartition] = set()
        settings: dict[str, Any] = {
            "group.id": group or "streamgda",  # required, and looked up, though not joined
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,  # gives the position after a gap in the offsets
            "isolation.level": "read_committed",
            "check.crcs": True,
            "fetch.max.bytes": clients.FETCH_BYTES,
            "fetch.wait.max.ms": clients.FETCH_WAIT_MS,
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": clients.FETCH_BYTES >> 10,
            "queued.min.messages": 5 * clients.POLL_RECORDS,
        }
        if membership:
            session_ms = int(membership.session_timeout * 1000)
            settings |= {
                "group.id": membership.group,
                "session.timeout.ms": session_ms,
                "max.poll.interval.ms": max(_POLL_INTERVAL_MS, session_ms),
                "heartbeat.interval.ms": membership.heartbeat_ms,
                "partition.assignment.strategy": "range",
            }
        self._consumer = connect(confluent_kafka.Consumer, connection, settings)
        if membership:
            self._consumer.subscribe(list(membership.topics), self._assigned, self._revoked)

    def _revoked(self, consumer: Any, revoked: Any) -> None:
        assert self._membership
        self._positions = {}
        self._membership.on_rebalance(None)

    def _assigned(self, consumer: Any, assigned: Any) -> None:
        assert self._membership
        consumer.assign([])  # nothing is fetched until `start`
        self._membership.on_rebalance([TopicPartition(tp.topic, tp.partition) for tp in assigned])

    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._positions = dict(offsets)
        for tp in list(self._paused):  # a pause outlives its assignment
            self.resume(tp)
        self._consumer.assign(_with_offsets(offsets))

    def poll(self, timeout: float) -> dict[TopicPartition, list[Record]]:
        # `consume` waits for a full batch, so only `poll` is allowed to wait.
        first = self._consumer.poll(timeout)
        if first is None:
            return {}
        messages = [first, *self._consumer.consume(clients.POLL_RECORDS - 1, 0)]
        if notices := list(filter(Message.error, messages)):
            messages = list(filterfalse(Message.error, messages))
        for notice in notices:
            self._note(notice)
        polled: dict[tuple[str, int], list[Record]] = {}
        for tp, run in groupby(_records(messages), attrgetter("topic", "partition")):
            polled.setdefault(tp, []).extend(run)
        kept = {TopicPartition(*tp): polled[tp] for tp in polled if tp in self._positions}
        for tp, records in kept.items():
            self._advance(tp, records[-1].offset + 1)
        return kept

    def _note(self, message: Any) -> None:
        error = message.error()
        if error.code() == KafkaError._PARTITION_EOF:
            self._advance(TopicPartition(message.topic(), message.partition()), message.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise OutOfRangeError(f"cannot read from Kafka: {error.str()}")
        elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            if self._membership:  # others read without their group's coordinator
                raise BrokerError(
                    f"cannot join the group {self._membership.group!r}: {error.str()}"
                )
        elif error.fatal() or error.code() in _READ_FAILURES:
            raise BrokerError(f"cannot read from Kafka: {error.str()}")

    def _advance(self, tp: TopicPartition, offset: int) -> None:
        if tp in self._positions:
            self._positions[tp] = max(self._positions[tp], offset)

    def position(self, tp: TopicPartition) -> int:
        return self._positions[tp]

    def pause(self, tp: TopicPartition) -> None:
        self._paused.add(tp)
        self._consumer.pause([confluent_kafka.TopicPartition(*tp)])

    def resume(self, tp: TopicPartition) -> None:
        self._paused.discard(tp)
        self._consumer.resume([confluent_kafka.TopicPartition(*tp)])

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        with contextlib.suppress(KafkaException):
            self._consumer.commit(offsets=_with_offsets(offsets), asynchronous=True)

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
            self._consumer.close()
        del self._consumer  # it holds some of the process's 1,024 thread keys until it is freed


class Producer:
    def __init__(self, connection: Connection, patient: bool, batch_bytes: int) -> None:
        self._failure: BrokerError | None = None
        settings = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "batch.size": batch_bytes,
            "linger.ms": clients.LINGER_MS,
            "message.max.bytes": clients.LARGEST_RECORD,
            "message.timeout.ms": 0 if patient else 120_000,
            "queue.buffering.max.messages": 5 * clients.IN_FLIGHT_RECORDS,
            "queue.buffering.max.kbytes": clients.LARGEST_RECORD >> 10,
            "delivery.report.only.error": True,
            "on_delivery": self._delivered,
        }
        self._producer = connect(confluent_kafka.Producer, connection, settings)

    def _delivered(self, error: Any, message: Any) -> None:
        if error and not self._failure:
            kind = InvalidRecordError if error.code() == KafkaError.INVALID_RECORD else BrokerError
            self._failure = kind(f"cannot write to {message.topic()}: {error.str()}")

    def send(
        self,
        topic: str,
        partition: int | None,
        pairs: Sequence[Pair],
        headers: Sequence[Headers] = (),
        timestamp: int = -1,
    ) -> None:
        produce, target = self._producer.produce, -1 if partition is None else partition
        stamp = 0 if timestamp < 0 else max(timestamp, 1)  # 0 means now
        for (key, value), own in zip(pairs, headers or repeat(()), strict=False):
            while True:
                try:
                    if own or stamp:
                        produce(topic, value, key, target, headers=list(own), timestamp=stamp)
                    else:  # keywords are slow
                        produce(topic, value, key, target)
                    break
                except BufferError:
                    self._check(_WAIT_SECONDS)
                except KafkaException as error:
                    raise BrokerError(f"cannot write to {topic}: {error.args[0].str()}") from None
        self._check(0)

    def _check(self, timeout: float) -> None:
        try:
            self._producer.poll(timeout)
        except KafkaException as error:
            self._failure = self._failure or BrokerError(f"cannot write: {error.args[0].str()}")
        if self._failure:
            raise self._failure

    def flush(self) -> None:
        while len(self._producer):
            self._check(0.001)
        self._check(0)

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
            self._producer.purge()
            self._producer.flush(1)
            self._producer.close()
        del self._producer
