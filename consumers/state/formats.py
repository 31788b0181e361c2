"""What is stored: a group's origin, and snapshots of each partition."""

from __future__ import annotations

from typing import TypeVar

import msgspec

from consumers.errors import StateError
from consumers.state.blobs import BlobId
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

    def offsets(self, partition: int) -> dict[str, int]:
        """Where a partition that has no snapshot is read from, by topic."""
        starts = {topic: positions.of(partition) for topic, positions in self.starts.items()}
        return {topic: min(waiting, default=at) for topic, (at, waiting) in starts.items()}


class Snapshot(_Versioned, kw_only=True):
    """One partition's state after every record before `offsets`, and none after."""

    origin: str  # its id
    offsets: dict[str, int]  # by topic
    state: bytes = msgspec.field(name="part")
    waiting: list[BlobId]  # the waiting table: a whole copy, and then the changes to it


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
