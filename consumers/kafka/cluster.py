"""Questions to the cluster about topics, offsets and groups.

They are rare, so they go through kafka-python whichever client moves the records.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import kafka
from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, errors
from kafka.admin import ConfigResource

from consumers.errors import BrokerError
from consumers.kafka.clients import TopicPartition, adapter
from consumers.kafka.clients.kafka_python import client_settings
from consumers.kafka.connection import Connection, Start

_RETRY_SECONDS = 0.1
_RECONNECT_SECONDS = 3
_DEFAULT_SIZE_LIMIT = 1_000_000
_REFUSALS = errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    name: str
    id: str | None  # changes when the topic is deleted and made again
    partitions: int

    @property
    def topic_partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, partition) for partition in range(self.partitions)]


class _LastFailure(logging.Handler):
    """The client reports a failed connection as a timeout, and only logs the cause."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        causes = [arg for arg in record.args or () if isinstance(arg, Exception)]
        if causes and not isinstance(causes[0], errors.KafkaTimeoutError | errors.Cancelled):
            self.cause = self.cause if isinstance(self.cause, _REFUSALS) else causes[0]


class Cluster:
    """Retries for the connection's timeout, or for ever once `patient` is set."""

    def __init__(self, connection: Connection) -> None:
        adapter(connection)  # a missing client is reported before anything is created
        self.connection = connection
        self.patient = False
        self._admin = self._connect()

    def _connect(self) -> Any:
        """In attempts of growing length: within one, the client repeats even a refused login."""
        connection, failure = self.connection, _LastFailure()
        deadline, attempt = time.monotonic() + connection.timeout, 1.0
        client_log = logging.getLogger("kafka.net")
        client_log.addHandler(failure)
        try:
            while (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(errors.KafkaError):
                    patience = {"bootstrap_timeout_ms": min(attempt, left) * 1000}
                    return KafkaAdminClient(**client_settings(connection) | patience)
                if isinstance(failure.cause, _REFUSALS):
                    raise BrokerError(
                        f"Kafka at {connection.servers} refused the credentials of "
                        f"{connection.sasl_username}: {failure.cause}"
                    )
                time.sleep(_RETRY_SECONDS)
                attempt *= 2
        finally:
            client_log.removeHandler(failure)
        raise BrokerError(
            f"cannot reach Kafka at {connection.servers} over {connection.protocol}: "
            f"{failure.cause or 'no answer'}"
        )

    def _reconnect(self) -> None:
        """The client never forgets a group's coordinator, even one that is gone."""
        with contextlib.suppress(BrokerError):
            stale, self._admin = self._admin, self._connect()
            stale.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()

    def find(self, name: str) -> Topic | None:
        def describe() -> Topic | None:
            (topic,) = self._admin.describe_topics([name])
            error = errors.for_code(topic["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error
            return Topic(name, topic.get("topic_id"), len(topic["partitions"]))

        found: Topic | None = self._ask(f"look up the topic {name!r}", describe)
        return found

    def topic(self, name: str) -> Topic:
        # A broker that has just started, or just been told of the topic, may not know it yet.
        for _ in range(10):
            if topic := self.find(name):
                return topic
            time.sleep(_RETRY_SECONDS)
        raise BrokerError(f"the topic {name!r} does not exist at {self.connection.servers}")

    def ensure(self, name: str, partitions: int, configs: Mapping[str, str] | None = None) -> Topic:
        """Create the topic, with the cluster's own replication factor, unless it exists."""

        def create() -> None:
            wanted = {name: {"num_partitions": partitions, "configs": configs or {}}}
            (result,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(result["error_message"])
            self._admin.wait_for_topics([name])

        if not self.find(name):
            self._ask(f"create the topic {name!r}", create)
        return self.topic(name)

    def configs(self, name: str) -> dict[str, str]:
        """Empty without the right to describe the topic's configuration."""
        resource = [ConfigResource("TOPIC", name)]
        found = self._ask(
            f"read the settings of {name!r}",
            lambda: self._admin.describe_configs(resource, config_filter="all"),
        )
        return {key: entry["value"] for key, entry in found["topic"][name].items()}

    def size_limit(self, name: str) -> int:
        return int(self.configs(name).get("max.message.bytes", _DEFAULT_SIZE_LIMIT))

    def beginnings(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(tps, OffsetSpec.EARLIEST)

    def ends(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(tps, OffsetSpec.LATEST)

    def offsets_at(self, tps: Iterable[TopicPartition], when: Start) -> dict[TopicPartition, int]:
        """For a time, the first offset at or after it, or else the end."""
        if isinstance(when, str):
            return self.beginnings(tps) if when == "earliest" else self.ends(tps)
        ends = self.ends(tps)
        found = self._offsets(ends, max(when, 0))
        return {tp: at if at >= 0 else ends[tp] for tp, at in found.items()}

    def committed(self, group: str) -> dict[TopicPartition, int]:
        found = self._ask(
            f"read the offsets of the group {group!r}",
            lambda: self._admin.list_group_offsets({group: None}),
        )
        return {TopicPartition(*tp): at.offset for tp, at in found[group].items() if at.offset >= 0}

    def _offsets(self, tps: Iterable[TopicPartition], which: Any) -> dict[TopicPartition, int]:
        wanted = {kafka.TopicPartition(*tp): which for tp in tps}

        def ask() -> Any:
            try:
                return self._admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
            except errors.UnknownTopicOrPartitionError:
                for name in {tp.topic for tp in wanted}:
                    self.topic(name)  # a deleted topic is no outage
                raise

        return {TopicPartition(*tp): at.offset for tp, at in self._ask("read offsets", ask).items()}

    def _ask(self, action: str, request: Callable[[], Any]) -> Any:
        started = connected = time.monotonic()
        warned = False
        while True:
            try:
                answer = request()
            except (errors.RetriableError, errors.UnknownBrokerIdError) as error:
                late = time.monotonic() - started > self.connection.timeout
                if late and not self.patient:
                    raise BrokerError(f"cannot {action}: {error}") from None
                if late and not warned:
                    log.warning("Kafka does not answer (%s); waiting for it", error)
                    warned = True
                if time.monotonic() - connected > _RECONNECT_SECONDS:
                    self._reconnect()
                    connected = time.monotonic()
                time.sleep(_RETRY_SECONDS)
            except errors.KafkaError as error:
                raise BrokerError(f"cannot {action}: {error}") from None
            else:
                if warned:
                    log.info("Kafka answers again")
                return answer
