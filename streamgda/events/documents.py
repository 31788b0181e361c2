"""From the values of records, or the lines of a file, to flat dicts."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from streamgda.events.codecs import UnusableError
from streamgda.events.codecs.json import decode_json
from streamgda.events.events import Problem
from streamgda.events.fields import Fields
from streamgda.events.flatten import Row, any_nested, flatten

_FRAME_SIZE = 5  # Schema Registry puts a zero byte and a schema's id before the body

Unusable = dict[int, Problem | None]  # by row; None stands for a tombstone


def read_documents(
    values: Sequence[Any], fields: Fields, label_rows: Collection[int] = ()
) -> tuple[list[Row], Unusable]:
    """One new flat dict for each value, and why some are empty.

    `label_rows` come from a topic of labels, where the root is optional and a value may be
    the label alone.
    """
    rows: list[Any] = []
    unusable: Unusable = {}
    root = fields.root.split(".") if fields.root else []
    for row, value in enumerate(values):
        try:
            event = _parse(value) if isinstance(value, bytes | bytearray) else value
            if root or type(event) is not dict or event is value:
                event = _event_in(event, root, fields.target, row in label_rows)
        except UnusableError as error:
            event, unusable[row] = {}, Problem(*error.args)
        if event is None:
            event, unusable[row] = {}, None
        rows.append(event)
    if any_nested(chain.from_iterable(map(dict.values, rows))):
        for row, event in enumerate(rows):
            try:
                rows[row] = flatten(event)
            except UnusableError as error:
                rows[row], unusable[row] = {}, Problem(*error.args)
    return rows, unusable


def _parse(value: Any) -> Any:
    if value[:1] != b"\0" or len(value) < _FRAME_SIZE:
        return decode_json(value)
    if value[_FRAME_SIZE:].lstrip()[:1] not in (b"{", b'"'):
        schema = int.from_bytes(value[1:_FRAME_SIZE])
        reason = f"Schema Registry schema {schema} has an Avro or Protobuf body, not JSON"
        raise UnusableError("not_json", reason)
    return decode_json(value[_FRAME_SIZE:])


def _event_in(document: Any, root: list[str], target: str, is_label: bool) -> Row | None:
    event = document
    for depth, step in enumerate(root):
        if event is None:
            break
        if isinstance(event, Mapping) and step in event:
            event = event[step]
        elif below := _dotted_below(event, ".".join([*root[depth:], ""])):
            return below
        elif is_label:
            event = document
            break
        else:
            there = f"; found {listed(event)}" if isinstance(event, Mapping) and event else ""
            raise UnusableError("no_root", f"nothing at the root {'.'.join(root)!r}{there}")
    if event is None:
        return None
    if isinstance(event, Mapping):
        return dict(event)
    if is_label:
        return {target: event}
    kind = {list: "a list", str: "text", bool: "a boolean"}.get(type(event), "a single value")
    raise UnusableError("not_object", f"an event must be an object with fields, not {kind}")


def _dotted_below(event: Any, prefix: str) -> Row:
    """A table has its nesting in the names of its columns."""
    items = event.items() if isinstance(event, Mapping) else ()
    return {k.removeprefix(prefix): v for k, v in items if str(k).startswith(prefix)}


def listed(names: Collection[Any], most: int = 30) -> str:
    """Names for a message, cut short."""
    shown = ", ".join(str(name)[:60] for name, _ in zip(names, range(most), strict=False))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
