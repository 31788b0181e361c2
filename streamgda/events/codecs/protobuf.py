"""Protobuf, through Google's library and, for schemas that are .proto text, its compiler."""

from __future__ import annotations

import base64
import binascii
import datetime
import subprocess
import sys
import tempfile
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import grpc_tools  # noqa: F401  (runs in a process of its own, but must be there)
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.type import date_pb2

from streamgda.events.codecs import Codec, RegisteredSchema
from streamgda.events.codecs.connect import Convert, read_decimal

Files = dict[str, Any]  # file descriptors by name, each after those that it imports

# Registries take these for granted, as they do Google's own. Only what reading needs is here.
_CONFLUENT = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/type/variant.proto": """syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta { string doc = 1; map<string, string> params = 2;
            repeated string tags = 3; repeated Rule rules = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}
_GOOGLE = "any api duration empty field_mask source_context struct timestamp type wrappers"
_WRAPPED = "Double Float Int64 UInt64 Int32 UInt32 Bool String Bytes"
_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda it: it.ToDatetime(datetime.UTC),
    "google.protobuf.Duration": lambda it: it.seconds + it.nanos / 1e9,
    "google.type.Date": lambda it: datetime.date(it.year or 1, it.month or 1, it.day or 1),
    "google.type.Decimal": lambda it: Decimal(it.value or 0),
    "confluent.type.Decimal": lambda it: read_decimal(it.value, it.scale),
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED.split()},
    **{f"google.protobuf.{n}": json_format.MessageToDict for n in ("Struct", "Value", "ListValue")},
}


def make_codec(schema: RegisteredSchema) -> Codec:
    files = dict(_built_in())
    _add_file("", schema, files)
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)

    @cache
    def reader(indexes: tuple[int, ...]) -> Codec:
        """The indexes lead from the file to a message, and on to those nested in it."""
        path, messages = [files[""].package], files[""].message_type
        for index in indexes:
            path.append(messages[index].name)
            messages = messages[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, path)))
        parse, convert = message_factory.GetMessageClass(descriptor).FromString, _reader(descriptor)
        return lambda body: convert(parse(body))

    def decode(body: bytes) -> Any:
        indexes, start = _message_indexes(body) if body[0] else ((0,), 1)
        return reader(indexes)(body[start:])

    return decode


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """A count and that many indexes, each a zigzag varint; and where the message starts."""
    numbers, number, shift = [], 0, 0
    for position, byte in enumerate(body[:100], 1):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), position
    raise ValueError("its message indexes are cut off")


@lru_cache(4096)
def _reader(descriptor: Any) -> Convert:
    """What turns a message into a dict. An absent field is its zero, unless it tracks presence."""
    if descriptor.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[descriptor.full_name]
    names = [field.name for field in descriptor.fields]
    optional = [field.name for field in descriptor.fields if field.has_presence]
    converters = {f.name: convert for f in descriptor.fields if (convert := _converter(f))}

    def read(message: Any) -> dict[str, Any]:
        row = {name: getattr(message, name) for name in names}
        for name in optional:
            if not message.HasField(name):
                row[name] = None
        for name, convert in converters.items():
            if row[name] is not None:
                row[name] = convert(row[name])
        return row

    return read


def _converter(field: Any) -> Convert | None:
    nested = field.message_type
    if nested and nested.GetOptions().map_entry:
        value = _converter(nested.fields_by_name["value"])
        return (lambda items: {key: value(items[key]) for key in items}) if value else dict
    one: Callable[[Any], Any] | None = None
    if nested:
        one = lambda message: _reader(nested)(message)  # noqa: E731  (late, as it may recur)
    elif field.enum_type:
        words = {value.number: value.name for value in reversed(field.enum_type.values)}
        one = lambda number: words.get(number) or f"#{number}"  # noqa: E731
    if field.is_repeated:
        return (lambda items: [*map(one, items)]) if one else list
    return one


def _add_file(name: str, schema: RegisteredSchema, files: Files) -> None:
    for reference in schema.references:
        if reference.name not in files:
            _add_file(reference.name, reference.schema, files)
    try:  # Confluent's Python serializer registers a descriptor, and Java's the text
        file = descriptor_pb2.FileDescriptorProto.FromString(
            base64.b64decode(schema.text, validate=True)
        )
    except (binascii.Error, ValueError):
        known = descriptor_pb2.FileDescriptorSet(file=files.values()).SerializeToString()
        sources = {"_schema.proto": schema.text.encode(), "known": known}
        file = _compile(sources, "--descriptor_set_in=known", "_schema.proto")["_schema.proto"]
    file.name = name or "_main.proto"
    files[name] = file


@cache
def _built_in() -> Files:
    types = Path(date_pb2.__file__).parent
    names = [f"google/protobuf/{name}.proto" for name in _GOOGLE.split()]
    sources = {name: text.encode() for name, text in _CONFLUENT.items()}
    sources |= {f"google/type/{path.name}": path.read_bytes() for path in types.glob("*.proto")}
    try:
        return _compile(sources, "--include_imports", *names, *sources)
    except ValueError as error:
        raise OSError(f"the Protobuf compiler does not work: {error}") from None


def _compile(sources: dict[str, bytes], *arguments: str) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in sources.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "-oout", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, start_new_session=True)
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace").strip()[:300])
        compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes())
    return {file.name: file for file in compiled.file}
