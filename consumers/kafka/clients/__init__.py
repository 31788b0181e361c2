"""Reading, writing and asking the cluster, the same way through either Kafka client."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from consumers.kafka.connection import Connection
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record

POLL_RECORDS = 2000
FETCH_BYTES = 8 << 20
FETCH_WAIT_MS = 100
METADATA_AGE_MS = 10_000  # how soon added partitions are noticed
BATCH_BYTES = 512 << 10
LINGER_MS = 2
LARGEST_RECORD = 64 << 20  # above any usual topic's limit, so that the broker decides
IN_FLIGHT_RECORDS = 20_000
IN_FLIGHT_BYTES = 16 << 20
EARLIEST, LATEST = -2, -1  # in place of a time, as Kafka's protocol has them

Pair = tuple[bytes | None, bytes | None]  # a key and a value
Headers = Sequence[tuple[str, bytes | None]]


class TopicPartition(NamedTuple):
    """One partition of one topic."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"partition {self.partition} of {self.topic}"


class Membership(NamedTuple):
    """How a consumer takes part in a consumer group.

    `on_rebalance` gets None when the partitions are taken away, and then the new ones, of which
    none is read before `start`. It runs inside `poll`, perhaps on another thread, and must not
    use the consumer.
    """

    group: str
    topics: Sequence[str]
    session_timeout: float
    on_rebalance: Callable[[list[TopicPartition] | None], None]

    @property
    def heartbeat_ms(self) -> int:
        return int(min(1.0, self.session_timeout / 4) * 1000)


class Consumer(Protocol):
    """Reads committed records from the offsets it is given. It never chooses one itself."""

    def start(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Read these partitions, from these offsets."""

    def poll(self, timeout: float) -> dict[TopicPartition, list[Record]]:
        """Return as soon as there are records. Raises OutOfRangeError or BrokerError."""

    def position(self, tp: TopicPartition) -> int:
        """The offset before which everything was returned. Offsets can have gaps."""

    def pause(self, tp: TopicPartition) -> None: ...

    def resume(self, tp: TopicPartition) -> None: ...

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Tell the group in the background. A commit that fails is dropped."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Writes in the background, in order, with bounded memory. Keys are hashed as Java does."""

    def send(
        self,
        topic: str,
        partition: int | None,
        pairs: Sequence[Pair],
        headers: Sequence[Headers] = (),
        timestamp: int = -1,
    ) -> None:
        """Queue records, each with its headers if any are given. -1 stamps them now."""

    def flush(self) -> None:
        """Wait for every record. Raises BrokerError if any was ever not delivered."""

    def close(self) -> None:
        """Drop what has not been delivered."""


class Admin(Protocol):
    """Asks once. Raises UnavailableError if that is worth repeating, or another BrokerError."""

    def describe(self, topic: str) -> tuple[str | None, int] | None:
        """The topic's id as a UUID, and its number of partitions. None if it does not exist."""

    def create(self, topic: str, partitions: int, configs: Mapping[str, str]) -> None:
        """A topic that exists already is no error."""

    def configs(self, topic: str) -> dict[str, str]:
        """Empty if the user may not know them, or the broker lacks the call."""

    def offsets(self, tps: Sequence[TopicPartition], time: int) -> dict[TopicPartition, int]:
        """The first committed offset at or after a time, or -1."""

    def committed(self, group: str, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """Negative where the group has committed nothing."""

    def close(self) -> None: ...


def open_admin(connection: Connection) -> Admin:
    """Connect and log in, within the connection's timeout."""
    admin: Admin = _adapter(connection, "_admin").Admin(connection)
    return admin


def open_consumer(
    connection: Connection, membership: Membership | None = None, group: str | None = None
) -> Consumer:
    """`group` is one that the user may describe. Without a membership, it is never joined."""
    consumer: Consumer = _adapter(connection).Consumer(connection, membership, group)
    return consumer


def open_producer(connection: Connection, size_limit: int, patient: bool = False) -> Producer:
    """`size_limit` is the topics' largest message. A patient producer waits out any outage."""
    batch_bytes = min(BATCH_BYTES, size_limit // 2)
    producer: Producer = _adapter(connection).Producer(connection, patient, batch_bytes)
    return producer


def _adapter(connection: Connection, part: str = "") -> Any:
    """Only the chosen client is ever imported."""
    try:
        return importlib.import_module(f"{__name__}.{connection.client.replace('-', '_')}{part}")
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"--client {connection.client} needs the module {error.name}: "
            "install streamgda with its `confluent` extra"
        ) from None
