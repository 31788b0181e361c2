"""What is stored: a group's origin, and snapshots of each partition."""

from __future__ import annotations

from typing import TypeVar

import msgspec

from consumers.errors import StateError
from consumers.kafka.clients import TopicPartition
from consumers.state.blobs import BlobId
from streamgda.events.blocks import Record
from streamgda.stream.positions import Positions

VERSION = 2  # adds fields to version 1, and so reads it with their defaults


class _Versioned(msgspec.Struct, kw_only=True):
    version: int = VERSION


class Origin(_Versioned, kw_only=True):
    """How a group began. Every worker must agree with it."""

    id: str
    epoch: int = 0  # one more each time the group begins again, which voids all earlier snapshots
    settings: dict[str, str]
    starts: dict[str, Positions]  # by topic
    state_partitions: int = msgspec.field(name="lanes")
    first_state: bytes = msgspec.field(name="first_part")  # of partition 0: the starting models
    model_digest: str | None  # of the starting models' files
    skipped_labels: tuple[int, int] | None = None  # from one timestamp up to another
    answered: dict[int, dict[str, int]] = {}  # the offsets that it had reached before a rollback

    def start(self, tp: TopicPartition) -> int:
        """Where reading begins: at the first record that the starting model has not learnt."""
        offset, waiting = self.starts[tp.topic].of(tp.partition)
        return min(waiting, default=offset)

    def snapshot(self) -> Snapshot:
        """What stands for the first snapshot of partition 0."""
        return Snapshot(origin=self.id, offsets={}, state=self.first_state, waiting=[])


class MissedLabel(msgspec.Struct, array_like=True, gc=False):
    record: Record
    reason: str = ""


class Routing(msgspec.Struct):
    """What a partition tells the others about the labels that found no sample in it."""

    offsets: list[tuple[TopicPartition, int]] = []  # the next, in partitions of other numbers
    unclaimed_from: list[tuple[TopicPartition, int]] = []  # in the partitions that it answers for
    waiting: bytes | None = None  # the checksums of the ids, if it reads every partition's labels
    newest: list[str] = []  # a few of those ids
    missed: dict[str, MissedLabel] = {}  # by id, those that have waited in vain
    apart: bool = False  # whether it has the sample of a label that waits in another partition


class Snapshot(_Versioned, kw_only=True):
    """One partition's state after every record before its offsets, and none after."""

    origin: str  # its id
    offsets: dict[str, int]  # by topic, in the partition of its own number
    state: bytes = msgspec.field(name="part")
    waiting: list[BlobId]  # the waiting table: a whole copy, and then the changes to it
    started: float = 0  # when its worker started
    models: list[str] = []  # those that its worker was started with, in their order
    asked: dict[str, float] = {}  # when a worker last asked for each of its other models
    routing: Routing = msgspec.field(default_factory=Routing)

    def next_offsets(self, partition: int) -> dict[TopicPartition, int]:
        own = {TopicPartition(topic, partition): at for topic, at in self.offsets.items()}
        return own | dict(self.routing.offsets)


Stored = TypeVar("Stored", bound=_Versioned)


def encode(stored: _Versioned) -> bytes:
    return msgspec.msgpack.encode(stored)


def decode(data: bytes, kind: type[Stored]) -> Stored:
    try:
        version = msgspec.msgpack.decode(data, type=_Versioned).version
        if version > VERSION:
            raise StateError(
                f"the stored state has format {version}, and this streamgda reads up to "
                f"{VERSION}: upgrade it"
            )
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise StateError(f"the stored state is damaged: {error}") from None
