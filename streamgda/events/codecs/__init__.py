"""A codec turns the bytes of a key or value into a document: a mapping, or a single value.

To add a kind of registered schema, write a module with `make_codec` and name it in `framing`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec

from streamgda.events.blocks import Record

Codec: TypeAlias = Callable[[bytes], Any]


class UnusableError(Exception):
    """An event cannot be read. Its arguments are the reject's kind and reason."""


class RegisteredSchema(msgspec.Struct, frozen=True, omit_defaults=True):
    """A schema as its registry gave it, with all that it refers to."""

    type: str  # AVRO, PROTOBUF or JSON
    text: str
    references: tuple[Reference, ...] = ()


class Reference(msgspec.Struct, frozen=True):
    name: str  # by which the referring schema knows it
    subject: str
    schema: RegisteredSchema


class Schemas(dict[str, RegisteredSchema]):
    """By id or GUID."""

    def fetch(self, records: Sequence[Record]) -> None:
        """Add those that the records need, if there is a registry to ask."""
