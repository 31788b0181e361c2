"""Avro, through fastavro."""

from __future__ import annotations

import json
from io import BytesIO
from typing import Any

import fastavro

from streamgda.events.codecs import Codec, RegisteredSchema
from streamgda.events.codecs.connect import LOGICAL_TYPES, Convert


def make_codec(schema: RegisteredSchema) -> Codec:
    named: dict[str, Any] = {}
    _define_references(schema, named, set())
    written = _load(schema)
    wrapped = not (isinstance(written, dict) and written["type"] == "record")
    if wrapped:  # only a record carries its named types along once it is parsed
        written = {"type": "record", "name": "_", "fields": [{"name": "value", "type": written}]}
    parsed = fastavro.parse_schema(written, named)

    def decode(body: bytes) -> Any:
        stream = BytesIO(body)
        document: Any = fastavro.schemaless_reader(stream, parsed, None)
        if stream.tell() != len(body):
            raise ValueError("bytes are left over")
        return document["value"] if wrapped else document

    return decode


def _define_references(schema: RegisteredSchema, named: dict[str, Any], done: set[str]) -> None:
    for reference in schema.references:
        if reference.name not in done:
            done.add(reference.name)
            _define_references(reference.schema, named, done)
            fastavro.parse_schema(_load(reference.schema), named)


def _load(schema: RegisteredSchema) -> Any:
    return json.loads(schema.text, object_hook=_for_reading)


def _for_reading(node: dict[str, Any]) -> dict[str, Any]:
    """Debezium names its types in an attribute of Connect's. Defaults play no part in reading."""
    if node.get("connect.name") in LOGICAL_TYPES:
        node.setdefault("logicalType", node["connect.name"])
    node.pop("default", None)
    return node


def _register(name: str, convert: Convert) -> None:
    for kind in ("int", "long", "record"):
        fastavro.read.LOGICAL_READERS[f"{kind}-{name}"] = lambda value, *_: convert(value)


for _name, _convert in LOGICAL_TYPES.items():
    _register(_name, _convert)
