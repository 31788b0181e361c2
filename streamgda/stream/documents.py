"""From the bytes of JSON events to flat dicts."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamgda.stream.events import Problem
from streamgda.stream.fields import Fields

MAX_DEPTH = 32
_FRAME_SIZE = 5  # Schema Registry puts a zero byte and a schema's id before the body
_NESTED = (Mapping, list, tuple, set, np.ndarray)
_decode_object = msgspec.json.Decoder(dict).decode

Row = dict[Any, Any]


class _UnusableError(Exception):
    """Carries a problem's kind and reason."""


def read_documents(
    values: Sequence[Any], fields: Fields, label_rows: Collection[int] = ()
) -> tuple[list[Row], dict[int, Problem | None]]:
    """One new flat dict for each value, and why some are empty: None stands for a tombstone.

    `label_rows` come from a topic of labels, where the root is optional and a value may be
    the label alone.
    """
    rows: list[Any] = []
    unusable: dict[int, Problem | None] = {}
    for value in values:
        try:
            rows.append(_decode_object(value))
        except (ValueError, TypeError, RecursionError, msgspec.DecodeError):
            rows.append(_Unparsed(value))
    if not fields.root and _Unparsed not in map(type, rows) and not _any_nested(rows):
        return rows, unusable
    for index, row in enumerate(rows):
        try:
            document = _parse(row.value) if isinstance(row, _Unparsed) else row
            event = _event_in(document, fields, index in label_rows)
            if event is None:
                unusable[index] = None
            rows[index] = _flatten(event or {})
        except _UnusableError as error:
            rows[index], unusable[index] = {}, Problem(*error.args)
    return rows, unusable


class _Unparsed(msgspec.Struct, gc=False):
    value: Any


def _parse(value: Any) -> Any:
    if not isinstance(value, bytes | bytearray):
        return value
    framed = value[:1] == b"\0" and len(value) >= _FRAME_SIZE
    body = value[_FRAME_SIZE:] if framed else value
    try:
        return _parse_json(body)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        if framed and body.lstrip()[:1] != b"{":
            schema = int.from_bytes(value[1:_FRAME_SIZE])
            reason = f"Schema Registry schema {schema} has an Avro or Protobuf body, not JSON"
            raise _UnusableError("not_json", reason) from None
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise _UnusableError("not_json", f"the value is not JSON: {cause}") from None


def _parse_json(body: bytes | bytearray) -> Any:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        # Python's own encoder writes NaN and Infinity, which only its own decoder reads.
        document = json.loads(body.decode("utf-8-sig"))
        msgspec.json.encode(document)  # it also lets through text that cannot be stored
        return document


def _event_in(document: Any, fields: Fields, is_label: bool) -> Mapping[Any, Any] | None:
    event = document
    for step in fields.root.split(".") if fields.root else ():
        if event is None:
            break
        if not isinstance(event, dict | Mapping) or step not in event:
            if not is_label:
                raise _UnusableError("no_root", _no_root(fields, event))
            event = document
            break
        event = event[step]
    if event is None or isinstance(event, dict | Mapping):
        return event
    if is_label:
        return {fields.target: event}
    kind = {list: "a list", str: "text", bool: "a boolean"}.get(type(event), "a single value")
    raise _UnusableError("not_object", f"an event must be an object with fields, not {kind}")


def _no_root(fields: Fields, found: Any) -> str:
    there = f"; found {listed(found)}" if isinstance(found, Mapping) and found else ""
    return f"nothing at the root {fields.root!r}{there}"


def listed(names: Collection[Any], most: int = 30) -> str:
    """Names for a message, cut short."""
    shown = ", ".join(str(name)[:60] for name, _ in zip(names, range(most), strict=False))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _any_nested(rows: Iterable[Row]) -> bool:
    kinds = set(map(type, chain.from_iterable(map(dict.values, rows))))
    return any(issubclass(kind, _NESTED) for kind in kinds)


_PLAIN = frozenset({float, int, str, bool, type(None)})


def _flatten(event: Mapping[Any, Any]) -> Row:
    if _PLAIN.issuperset(map(type, event.values())):
        return dict(event)
    flat: Row = {}
    for name, value in event.items():
        _put(flat, name, value, 0)
    return flat


def _put(flat: Row, name: Any, value: Any, depth: int) -> None:
    if type(value) in _PLAIN or not isinstance(value, _NESTED):
        if name in flat:
            raise _UnusableError("bad_value", f"two fields flatten to the name {name!r}")
        flat[name] = value
        return
    if depth == MAX_DEPTH:
        raise _too_deep()
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        _put(flat, f"{name}.{key}", inner, depth + 1)


def _too_deep() -> _UnusableError:
    return _UnusableError("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep")
