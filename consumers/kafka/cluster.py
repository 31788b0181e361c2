"""Questions to the cluster about topics, offsets and groups, asked until they are answered."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

from consumers.errors import BrokerError, UnavailableError
from consumers.kafka.clients import (
    EARLIEST,
    LATEST,
    Admin,
    Consumer,
    TopicPartition,
    open_admin,
    open_consumer,
)
from consumers.kafka.connection import Connection, Start
from consumers.kafka.seeking import seek_time
from streamgda.events.blocks import Record

_RETRY_SECONDS = 0.1
_RECONNECT_SECONDS = 3
_PROBE_SECONDS = 2
_POLL_SECONDS = 0.05
_DEFAULT_SIZE_LIMIT = 1_000_000

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    name: str
    id: str | None  # changes when the topic is deleted and made again
    partitions: int

    @property
    def topic_partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, partition) for partition in range(self.partitions)]


class Cluster:
    """Retries for the connection's timeout, or for ever once `patient` is set."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.patient = False
        self._configs: dict[str, dict[str, str]] = {}
        if connection.token:
            connection.token()  # here a failure can still be reported, and in a client it cannot
        self._admin = open_admin(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()

    def is_reachable(self) -> bool:
        """Whether a new connection succeeds within two seconds. Any thread may ask."""
        try:
            open_admin(replace(self.connection, timeout=_PROBE_SECONDS)).close()
        except BrokerError:
            return False
        return True

    def find(self, name: str) -> Topic | None:
        found = self._ask(f"look up the topic {name!r}", lambda admin: admin.describe(name))
        return Topic(name, *found) if found else None

    def topic(self, name: str, seconds: float = 1) -> Topic:
        # A broker that has just started, or just been told of the topic, may not know it yet.
        for _ in range(round(seconds / _RETRY_SECONDS)):
            if topic := self.find(name):
                return topic
            time.sleep(_RETRY_SECONDS)
        raise BrokerError(f"the topic {name!r} does not exist at {self.connection.servers}")

    def ensure(self, name: str, partitions: int, configs: Mapping[str, str] | None = None) -> Topic:
        """Create the topic, with the cluster's own replication factor, unless it exists."""
        if topic := self.find(name):
            return topic
        self._ask(
            f"create the topic {name!r}",
            lambda admin: admin.create(name, partitions, configs or {}),
        )
        topic = self.topic(name, max(1, self.connection.timeout))
        self.ends(topic.topic_partitions)  # until each partition has a leader
        return topic

    def configs(self, name: str) -> dict[str, str]:
        """Empty if the user may not know them, or the broker lacks the call. Asked once."""
        if name not in self._configs:
            action = f"read the settings of {name!r}"
            self._configs[name] = self._ask(action, lambda admin: admin.configs(name))
        return self._configs[name]

    def size_limit(self, name: str) -> int:
        return int(self.configs(name).get("max.message.bytes", _DEFAULT_SIZE_LIMIT))

    def is_compacted(self, name: str) -> bool:
        return "compact" in self.configs(name).get("cleanup.policy", "")

    def beginnings(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(tps, EARLIEST)

    def ends(self, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(tps, LATEST)

    def offsets_at(self, tps: Iterable[TopicPartition], when: Start) -> dict[TopicPartition, int]:
        """For a time, the offset at which each partition reaches it, or else the end."""
        if isinstance(when, str):
            return self.beginnings(tps) if when == "earliest" else self.ends(tps)
        ends = self.ends(tps)
        found = self._offsets(ends, max(when, 0))
        with contextlib.closing(open_consumer(self.connection)) as consumer:

            def read(tp: TopicPartition, offset: int) -> Iterator[Record]:
                consumer.start({tp: offset})
                for _, records in self.read_to(consumer, {tp: ends[tp]}):
                    yield from records

            return {
                tp: seek_time(partial(read, tp), when, at, ends[tp]) if at >= 0 else ends[tp]
                for tp, at in found.items()
            }

    def read_to(
        self, consumer: Consumer, ends: Mapping[TopicPartition, int]
    ) -> Iterator[tuple[TopicPartition, list[Record]]]:
        """Poll until the consumer has reached these offsets. It may read past them."""
        heard = time.monotonic()
        while any(consumer.position(tp) < end for tp, end in ends.items()):
            yield from (polled := consumer.poll(_POLL_SECONDS)).items()
            if polled:
                heard = time.monotonic()
            elif time.monotonic() - heard > _RECONNECT_SECONDS:
                self.ends(ends)  # raises if the wait is hopeless
                heard = time.monotonic()

    def committed(self, group: str, tps: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        action, wanted = f"read the offsets of the group {group!r}", list(tps)
        found = self._ask(action, lambda admin: admin.committed(group, wanted))
        return {tp: offset for tp, offset in found.items() if offset >= 0}

    def _offsets(self, tps: Iterable[TopicPartition], when: int) -> dict[TopicPartition, int]:
        wanted = list(tps)

        def request(admin: Admin) -> dict[TopicPartition, int]:
            try:
                found = admin.offsets(wanted, when)
                # After a broker's restart, librdkafka may answer with no offset and no error.
                if any(found.get(tp, -2) < (0 if when < 0 else -1) for tp in wanted):
                    raise UnavailableError("a partition's leader gave no offset")
                return found
            except UnavailableError:
                for name in {tp.topic for tp in wanted}:
                    self.topic(name)  # a deleted topic is no outage
                raise

        return self._ask("read offsets", request) if wanted else {}

    def _ask(self, action: str, request: Callable[[Admin], T]) -> T:
        started = connected = time.monotonic()
        warned = False
        while True:
            try:
                answer = request(self._admin)
            except UnavailableError as error:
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
            except BrokerError as error:
                raise type(error)(f"cannot {action}: {error}") from None
            else:
                if warned:
                    log.info("Kafka answers again")
                return answer

    def _reconnect(self) -> None:
        """A client may never forget a group's coordinator, even one that is gone."""
        with contextlib.suppress(BrokerError):
            stale, self._admin = self._admin, open_admin(self.connection)
            stale.close()
