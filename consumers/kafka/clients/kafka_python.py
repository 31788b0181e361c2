"""The consumer and producer on kafka-python."""

from __future__ import annotations

import codecs
import contextlib
import inspect
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import kafka
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, OffsetAndMetadata
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaError, KafkaTimeoutError, OffsetOutOfRangeError, RetriableError
from kafka.net.sasl.oauth import AbstractTokenProvider

from consumers.errors import BrokerError, InvalidRecordError, OutOfRangeError
from consumers.kafka import clients
from consumers.kafka.clients import Headers, Membership, Pair, TopicPartition
from consumers.kafka.connection import Connection, tls_context
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record

_YEAR_MS = 365 * 86_400_000
_JOIN_POLL_SECONDS = 0.5
_STUCK_JOIN_SECONDS = 60
_NO_KEY = object()  # passes the client's check that a record has a key or a value


def _lenient_for_header_names(error: UnicodeError) -> tuple[str | bytes, int]:
    """The client decodes header names strictly, and cannot read past one that is not UTF-8.

    It has no setting for this. So there alone, such bytes become U+FFFD, as in Java's client.
    """
    frame = inspect.currentframe()
    caller = frame and frame.f_back
    if caller and caller.f_globals.get("__name__") == "kafka.record.default_records":
        return codecs.replace_errors(error)
    raise error


codecs.register_error("strict", _lenient_for_header_names)


class _KeySerializer(kafka.Serializer):  # type: ignore[misc]
    def serialize(self, topic: str, headers: Any, key: Any) -> Any:
        return None if key is _NO_KEY else key


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, token: Callable[[], str], extensions: Mapping[str, str]) -> None:
        self._token, self._extensions = token, extensions

    def token(self) -> str:
        return self._token()

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def connect(kind: Any, connection: Connection, settings: dict[str, Any]) -> Any:
    shared: dict[str, Any] = {
        "bootstrap_servers": connection.server_list,
        "client_id": "streamgda",
        "bootstrap_timeout_ms": connection.timeout * 1000,
        "reconnect_backoff_max_ms": 1000,
        "metadata_max_age_ms": clients.METADATA_AGE_MS,
        "security_protocol": connection.protocol,
        "sasl_mechanism": connection.mechanism,
        "sasl_plain_username": connection.sasl_username,
        "sasl_plain_password": connection.sasl_password,
    }
    properties = dict(map(_read_property, connection.properties.items()))
    if connection.token:
        provider = _TokenProvider(connection.token, connection.token_extensions)
        shared["sasl_oauth_token_provider"] = provider
    if connection.protocol.endswith("SSL"):
        files = connection.ssl_ca, connection.ssl_certificate, connection.ssl_key
        shared["ssl_context"] = tls = tls_context(*files, connection.ssl_key_password)
        tls.check_hostname = properties.get("ssl_check_hostname", True)
    own = {name: value for name, value in properties.items() if name in kind.DEFAULT_CONFIG}
    try:
        return kind(**shared | settings | own)
    except (AssertionError, TypeError, ValueError, kafka.errors.KafkaConfigurationError) as error:
        raise SettingsError(f"the client refuses its settings: {error}") from None


def _read_property(given: tuple[str, str]) -> tuple[str, Any]:
    """The client's name for a property, and its value in the type of the client's default."""
    name, text = given[0].replace(".", "_"), given[1]
    defaults = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
    if name.startswith("ssl_") and name != "ssl_check_hostname":
        raise SettingsError(f"kafka-python would ignore {given[0]}: use the --ssl options")
    if name not in defaults or not isinstance(defaults[name], str | int | float | None):
        raise SettingsError(f"kafka-python has no property {given[0]} that text can set")
    try:
        if isinstance(defaults[name], bool):
            return name, {"true": True, "false": False}[text.lower()]
        is_number = isinstance(defaults[name], int | float) or name.endswith("_bytes")
        return name, int(text) if is_number else text
    except (KeyError, ValueError):
        raise SettingsError(f"{given[0]} takes a value such as {defaults[name] or 0}") from None


@contextlib.contextmanager
def _reported(action: str) -> Iterator[None]:
    try:
        yield
    except OffsetOutOfRangeError as error:
        raise OutOfRangeError(f"cannot {action}: {error}") from None
    except kafka.errors.InvalidRecordError as error:
        raise InvalidRecordError(f"cannot {action}: {error}") from None
    except KafkaError as error:
        raise BrokerError(f"cannot {action}: {error}") from None


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, connection: Connection, membership: Membership | None, group: str | None
    ) -> None:
        self._membership = membership
        self._joining_since: float | None = None
        self._failure: Exception | None = None
        settings: dict[str, Any] = {
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "allow_auto_create_topics": False,
            "isolation_level": "read_committed",
            "fetch_max_bytes": clients.FETCH_BYTES,
            "fetch_max_wait_ms": clients.FETCH_WAIT_MS,
            "metrics_enabled": False,
        }
        if membership:
            settings |= {
                "group_id": membership.group,
                "session_timeout_ms": int(membership.session_timeout * 1000),
                "heartbeat_interval_ms": membership.heartbeat_ms,
                "partition_assignment_strategy": [RangePartitionAssignor],
            }
        with _reported("connect to Kafka"):
            self._consumer = connect(KafkaConsumer, connection, settings)
            if membership:
                self._join(membership)
                # Unless it learns the partitions after subscribing, it soon joins a second time.
                for topic in membership.topics:
                    self._consumer.partitions_for_topic(topic)

    def _join(self, membership: Membership) -> None:
        self._joining_since = time.monotonic()
        self._consumer.subscribe(list(membership.topics), listener=self)

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._joining_since = time.monotonic()
        self._announce(None)

    def on_partitions_assigned(self, assigned: Any) -> None:
        for tp in assigned:
            self._consumer.pause(tp)
            self._consumer.seek(tp, 0)  # else the client looks for a committed offset
        self._announce([TopicPartition(*tp) for tp in assigned])
        self._joining_since = None

    def _announce(self, assignment: list[TopicPartition] | None) -> None:
        assert self._membership
        try:
            self._membership.on_rebalance(assignment)
        except Exception as error:
            self._failure = error  # the client would hide it behind an error of its own

    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        if not self._membership:
            self._consumer.assign([kafka.TopicPartition(*tp) for tp in offsets])
        for tp, offset in offsets.items():
            self._consumer.seek(kafka.TopicPartition(*tp), offset)
            self.resume(tp)

    def poll(self, timeout: float) -> dict[TopicPartition, list[Record]]:
        polled = self._poll(timeout)
        if self._membership and self._joining_since is not None:
            # A join that ends between two polls is thrown away, so poll again at once and for
            # longer. If only new partitions caused that join, the client never tries another.
            polled = self._poll(_JOIN_POLL_SECONDS)
            patience = _STUCK_JOIN_SECONDS + self._membership.session_timeout
            if self._joining_since and time.monotonic() - self._joining_since > patience:
                self._consumer.unsubscribe()
                self._join(self._membership)
        # The client's records have every attribute of ours, and copying them costs time.
        return {TopicPartition(*tp): records for tp, records in polled.items()}

    def _poll(self, timeout: float) -> Any:
        polled = {}
        with _reported("read from Kafka"), contextlib.suppress(RetriableError):
            polled = self._consumer.poll(timeout * 1000, clients.POLL_RECORDS)
        if self._failure:
            raise self._failure
        return polled

    def position(self, tp: TopicPartition) -> int:
        with _reported("read from Kafka"):
            return int(self._consumer.position(kafka.TopicPartition(*tp), timeout_ms=0) or 0)

    def pause(self, tp: TopicPartition) -> None:
        self._consumer.pause(kafka.TopicPartition(*tp))

    def resume(self, tp: TopicPartition) -> None:
        self._consumer.resume(kafka.TopicPartition(*tp))

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        marks = {kafka.TopicPartition(*tp): OffsetAndMetadata(at) for tp, at in offsets.items()}
        with contextlib.suppress(KafkaError):
            self._consumer.commit_async(marks)

    def close(self) -> None:
        with contextlib.suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)


class Producer:
    def __init__(self, connection: Connection, patient: bool, batch_bytes: int) -> None:
        settings = {
            "allow_auto_create_topics": False,
            "batch_size": batch_bytes,
            "key_serializer": _KeySerializer(),
            "linger_ms": clients.LINGER_MS,
            "max_request_size": clients.LARGEST_RECORD,
            "metrics_enabled": False,
        }
        if patient:
            settings |= {"delivery_timeout_ms": _YEAR_MS, "max_block_ms": _YEAR_MS}
        with _reported("connect to Kafka"):
            self._producer = connect(KafkaProducer, connection, settings)
        # The client has no back pressure, and its flush does not raise for a lost record.
        self._pending: deque[tuple[str, list[Any], int]] = deque()
        self._records = self._bytes = 0

    def send(
        self,
        topic: str,
        partition: int | None,
        pairs: Sequence[Pair],
        headers: Sequence[Headers] = (),
        timestamp: int = -1,
    ) -> None:
        send, stamp = self._producer.send, int(time.time() * 1000) if timestamp < 0 else timestamp
        filled = [[(name, value or b"") for name, value in own] for own in headers]  # not null
        with _reported(f"write to {topic}"):
            futures = [
                send(topic, value, _NO_KEY if key is None else key, own, partition, stamp)
                for (key, value), own in zip(pairs, filled or repeat(None), strict=False)
            ]
        size = sum([len(value) for _, value in chain(pairs, *filled) if value])
        self._pending.append((topic, futures, size))
        self._records += len(futures)
        self._bytes += size
        while self._pending and (
            self._records > clients.IN_FLIGHT_RECORDS
            or self._bytes > clients.IN_FLIGHT_BYTES
            or all(future.is_done for future in self._pending[0][1][-1:])
        ):
            self._confirm_oldest()

    def _confirm_oldest(self) -> None:
        topic, futures, size = self._pending[0]
        with _reported(f"write to {topic}"):
            for future in futures:
                if not future.is_done or future.exception:
                    future.get()
        self._pending.popleft()
        self._records -= len(futures)
        self._bytes -= size

    def flush(self) -> None:
        while self._pending:
            self._confirm_oldest()

    def close(self) -> None:
        with contextlib.suppress(KafkaTimeoutError):
            self._producer.close(timeout=1)
