"""From the bytes of JSON events to flat dicts."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamgda.events.events import Problem
from streamgda.events.fields import Fields

MAX_DEPTH = 32
MAX_PATH = 500  # characters, which the name of everything nested in a field repeats
_FRAME_SIZE = 5  # Schema Registry puts a zero byte and a schema's id before the body
_MAX_CACHED = 4096  # names of one object or list
_PLAIN = frozenset({float, int, str, bool, type(None)})
_NESTED = (dict, Mapping, list, tuple, set, np.ndarray)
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
    root = fields.root.split(".") if fields.root else []
    for value in values:
        try:
            event = _decode_object(value if value[0] else value[_FRAME_SIZE:])
            for step in root:
                event = event[step]
            if type(event) is dict:
                rows.append(event)
                continue
        except (ValueError, TypeError, LookupError, RecursionError, msgspec.DecodeError):
            pass
        # Anything but a JSON object at the root is read again with care, to see what it is.
        try:
            event = _event_in(_parse(value), root, fields.target, len(rows) in label_rows)
        except _UnusableError as error:
            event, unusable[len(rows)] = {}, Problem(*error.args)
        if event is None:
            unusable[len(rows)] = None
        rows.append(dict(event or {}))
    if not _PLAIN.issuperset(map(type, chain.from_iterable(map(dict.values, rows)))):
        for index, row in enumerate(rows):
            try:
                rows[index] = _flatten(row)
            except _UnusableError as error:
                rows[index], unusable[index] = {}, Problem(*error.args)
    return rows, unusable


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


def _event_in(document: Any, root: list[str], target: str, is_label: bool) -> Any:
    event = document
    for step in root:
        if event is None:
            break
        if not isinstance(event, Mapping) or step not in event:
            if not is_label:
                raise _UnusableError("no_root", _no_root(".".join(root), event))
            event = document
            break
        event = event[step]
    if event is None or isinstance(event, Mapping):
        return event
    if is_label:
        return {target: event}
    kind = {list: "a list", str: "text", bool: "a boolean"}.get(type(event), "a single value")
    raise _UnusableError("not_object", f"an event must be an object with fields, not {kind}")


def _no_root(root: str, found: Any) -> str:
    there = f"; found {listed(found)}" if isinstance(found, Mapping) and found else ""
    return f"nothing at the root {root!r}{there}"


def listed(names: Collection[Any], most: int = 30) -> str:
    """Names for a message, cut short."""
    shown = ", ".join(str(name)[:60] for name, _ in zip(names, range(most), strict=False))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _flatten(event: Row) -> Row:
    flat: Row = {}
    if _put(flat, event, event.values(), 0) != len(flat):
        dotted = [name for name in flat if "." in str(name)]
        raise _UnusableError("bad_value", f"two fields flatten to one name among {listed(dotted)}")
    return flat


def _put(flat: Row, names: Iterable[Any], values: Collection[Any], depth: int) -> int:
    """Add fields and all that is nested in them, and say how many that made."""
    if _PLAIN.issuperset(map(type, values)):
        flat.update(zip(names, values, strict=False))
        return len(values)
    if depth == MAX_DEPTH:
        raise _too_deep()
    count = 0
    for name, value in zip(names, values, strict=False):
        if type(value) in _PLAIN or not issubclass(type(value), _NESTED):
            flat[name] = value
            count += 1
            continue
        if len(str(name)) > MAX_PATH:
            raise _UnusableError("too_deep", f"a nested field's path is over {MAX_PATH} characters")
        keyed = hasattr(value, "keys")
        keys = tuple(value) if keyed else range(len(value))
        dotted = _dotted if len(keys) <= _MAX_CACHED else _dotted.__wrapped__
        count += _put(flat, dotted(name, keys), value.values() if keyed else value, depth + 1)
    return count


@lru_cache(128)
def _dotted(parent: Any, keys: Iterable[Any]) -> list[str]:
    return [f"{parent}.{key}" for key in keys]


def _too_deep() -> _UnusableError:
    return _UnusableError("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep")
