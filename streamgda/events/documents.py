"""From the values of records, or the lines of a file, to flat dicts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec

from streamgda.data.limits import MAX_LABEL_LENGTH
from streamgda.data.values import plain
from streamgda.events.blocks import Record
from streamgda.events.codecs import UnusableError
from streamgda.events.codecs.connect import Envelopes
from streamgda.events.codecs.framing import KEY_HEADER, VALUE_HEADER, Codecs, Headers, unframe
from streamgda.events.events import DELETE, INSERT, NO_CHANGE, UPDATE, Problem
from streamgda.events.fields import Fields
from streamgda.events.flatten import Row, any_nested, flatten

_CHANGES = {"c": INSERT, "r": INSERT, "u": UPDATE, "d": DELETE}
_decode_object = msgspec.json.Decoder(dict).decode

Unusable = dict[int, Problem | None]  # by row; None stands for a tombstone


@dataclass
class FlatEvents:
    """One new flat dict for each value, and by row, what else is known of it."""

    dicts: list[Row] = field(default_factory=list)
    unusable: Unusable = field(default_factory=dict)
    changes: dict[int, int] = field(default_factory=dict)
    row_keys: dict[int, Any] = field(default_factory=dict)  # of change events

    def between(self, start: int, stop: int) -> FlatEvents:
        marks: list[dict[int, Any]] = [self.unusable, self.changes, self.row_keys]
        cut = ({n - start: it for n, it in mark.items() if start <= n < stop} for mark in marks)
        return FlatEvents(self.dicts[start:stop], *cut)


class DocumentReader:
    """Takes an event out of its encoding, its envelopes and the root."""

    def __init__(self, fields: Fields, codecs: Codecs, learnt: Collection[Any] = ()) -> None:
        """Numbers that a model has `learnt` stay features, even if they are times or keys."""
        self._fields, self._codecs, self._learnt = fields, codecs, learnt
        self._root = fields.root.split(".") if fields.root else []
        self._envelopes = Envelopes(learnt)

    def read(
        self, values: Sequence[Any], records: Sequence[Record] | None, label_rows: Collection[int]
    ) -> FlatEvents:
        """`label_rows` come from a topic of labels: there, a value may be the label alone."""
        rows, rooted = FlatEvents(), bool(self._root)
        for row, value in enumerate(values):
            record = records[row] if records else None
            try:
                event = self._parse(value, record.headers if record else (), row in label_rows)
                bare = type(event) is dict and "payload" not in event and "op" not in event
                if rooted or not bare:
                    event = self._open(event, record, row in label_rows, rows)
                elif event is value:
                    event = dict(event)
            except UnusableError as error:
                event, rows.unusable[row] = {}, Problem(*error.args)
            rows.dicts.append(event)
        if any_nested(chain.from_iterable(map(dict.values, rows.dicts))):
            single = self._fields.target, self._fields.id_field
            for row, event in enumerate(rows.dicts):
                try:
                    rows.dicts[row] = flatten(event, single)
                except UnusableError as error:
                    rows.dicts[row], rows.unusable[row] = {}, Problem(*error.args)
        return rows

    def ids(self, given: Iterable[Any], records: Sequence[Record]) -> list[Any]:
        """Where no id is given, the record's key is one: its text, unless it has a schema."""
        return [
            raw
            if raw is not None or not (key := record.key)
            else self._key_id(record, key)
            if key[0] in b"\0{" or record.headers
            else key.decode("utf-8", "backslashreplace")
            for raw, record in zip(given, records, strict=False)
        ]

    def _key_id(self, record: Record, key: bytes) -> Any:
        document, has_schema = self._parse_key(record)
        return _as_id(document) if has_schema else key.decode(errors="backslashreplace")

    def _parse(self, value: Any, headers: Headers, is_label: bool) -> Any:
        if type(value) is not bytes:
            return (
                self._parse(bytes(value), headers, is_label) if type(value) is bytearray else value
            )
        if not headers and value[:1] == b"{":
            try:
                return _decode_object(value)
            except (ValueError, RecursionError):
                pass  # the codec reads more, and says what is wrong
        if is_label and unframe(value, headers, VALUE_HEADER)[0] is None:
            text = value.decode("utf-8-sig", errors="surrogateescape").strip()
            is_json = text[:1] in '{["' or text == "null"
            if not is_json and text.isprintable() and len(text) <= MAX_LABEL_LENGTH:
                return text
        return self._codecs.decode(value, headers)

    def _parse_key(self, record: Record) -> tuple[Any, bool]:
        key = record.key or b""
        framed = unframe(key, record.headers, KEY_HEADER)[0] is not None
        try:
            if framed or key[:1] == b"{":
                document = self._codecs.decode(key, record.headers, KEY_HEADER)
                if Envelopes.is_one(document):
                    return self._envelopes.payload(document), True
                return document, framed
        except UnusableError:
            pass  # any bytes make a key, such as a long integer's that begin with a zero
        return None, False

    def _open(self, document: Any, record: Record | None, is_label: bool, rows: FlatEvents) -> Row:
        """The event in the next row's document. An envelope shows the root, if none is given."""
        row, content, path = len(rows.dicts), document, []
        if Envelopes.is_one(document):
            content, path = self._envelopes.payload(document), ["payload"]
            document = {**document, "payload": content}
        if is_change := _is_change(content):
            path.append("after")
        named_in_full = path and self._fields.target.startswith(f"{path[0]}.")
        root = self._root or ([] if named_in_full else path)
        if is_change and root == path:
            rows.changes[row] = change = _CHANGES.get(content["op"], NO_CHANGE)
            event = _event_in(content.get("before" if change == DELETE else "after"), [])
            if change == DELETE or event is None:
                rows.unusable[row] = None
            return self._with_row_key(event or {}, record, rows)
        event = _event_in(document, root, self._fields.target if is_label else None, path)
        if event is None:
            rows.unusable[row] = None
        return event or {}

    def _with_row_key(self, event: Row, record: Record | None, rows: FlatEvents) -> Row:
        """A change event's key is its row's primary key, which is an id and not a feature."""
        fields, key = self._fields, record and self._parse_key(record)[0]
        if fields.id or not isinstance(key, dict) or not key:
            return event
        name, *others = key
        if others or fields.id_field not in event:
            rows.row_keys[len(rows.dicts)] = _as_id(key)
        asked = name in fields.only or name in self._learnt
        if not others and not asked and fields.id_field not in event:
            return {k: v for k, v in event.items() if k != name or fields.role(k) != "feature"}
        return event


def _is_change(document: Any) -> bool:
    """Whether Debezium wrote this."""
    if not isinstance(document, dict) or not isinstance(document.get("op"), str):
        return False
    source = document.get("source")
    return isinstance(source, dict) and "connector" in source and "ts_ms" in source


def _as_id(key: Any) -> Any:
    if isinstance(key, dict) and len(key) == 1:
        [key] = key.values()
    if isinstance(key, dict | list):
        return msgspec.json.encode(key, order="sorted").decode()
    return plain(key)


def _event_in(
    document: Any, root: list[str], target: str | None = None, otherwise: Sequence[str] = ()
) -> Row | None:
    """With a `target` the document is a label, which may be a single value, and lack the root."""
    event = document
    for depth, step in enumerate(root):
        if event is None:
            break
        if isinstance(event, Mapping) and step in event:
            event = event[step]
        elif below := _dotted_below(event, ".".join([*root[depth:], ""])):
            return below
        elif target:
            return _event_in(document, list(otherwise), target)
        else:
            there = f"; found {listed(event)}" if isinstance(event, Mapping) and event else ""
            raise UnusableError("no_root", f"nothing at the root {'.'.join(root)!r}{there}")
    if event is None:
        return None
    if isinstance(event, Mapping):
        return dict(event)
    if target:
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
