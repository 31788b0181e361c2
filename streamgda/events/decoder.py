"""From a block of records, documents or table rows to a batch of events."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Coded, Table, cells, declared_columns, encode
from streamgda.data.values import LARGEST_WEIGHT, ValueRule, check_weight, read_number
from streamgda.errors import BadValueError
from streamgda.events.blocks import Block, Columns, Documents, Record
from streamgda.events.documents import Unusable, read_documents
from streamgda.events.events import (
    LABEL,
    REJECTED,
    SAMPLE,
    TOMBSTONE,
    Events,
    Problem,
    presence,
    read_id,
)
from streamgda.events.fields import Fields
from streamgda.events.flatten import Row, any_nested
from streamgda.events.uniform import read_uniform

MAX_CELLS = 2**22  # in one table: a single wide event widens every row beside it


class Decoder:
    """Applies the field options and the value rule. No event affects how another is read."""

    def __init__(self, fields: Fields, rule: ValueRule, labels_topic: str | None) -> None:
        self.fields, self.rule, self.labels_topic = fields, rule, labels_topic
        self.sparse = rule.sparse
        self._role = lru_cache(2 * MAX_FEATURES)(lambda name: fields.role(str(name)))

    @property
    def categorical(self) -> frozenset[Hashable]:
        return self.rule.categorical

    def decode(self, block: Block) -> Iterator[Events]:
        """The block's events in order: one batch, or several if they are very wide."""
        if isinstance(block, Columns):
            yield from self._decode_table(block)
            return
        values = block.values if isinstance(block, Documents) else [r.value for r in block]
        records = None if isinstance(block, Documents) else block
        label_rows = set(self._label_rows(records or ()))
        may_be_uniform = not label_rows and not self.fields.root
        if may_be_uniform and (columns := read_uniform(values, self._is_measured)):
            yield _placed(self._from_columns(columns, len(values), records), block, slice(None))
            return
        rows, unusable = read_documents(values, self.fields, label_rows)
        for start, stop, names in _narrow_runs(rows, 0, len(rows)):
            run = slice(start, stop)
            mine = {row - start: why for row, why in unusable.items() if start <= row < stop}
            events = self._from_rows(rows[run], names, mine, records and records[run])
            yield _placed(events, block, run)

    def table(self, rows: Sequence[Row]) -> tuple[Table, dict[int, str]]:
        return Table.from_rows(rows, self.rule)

    def _decode_table(self, block: Columns) -> Iterator[Events]:
        columns, prefix = block.columns, f"{self.fields.root}."
        typed = declared_columns(columns, self.rule)
        declared = frozenset(n.removeprefix(prefix) if isinstance(n, str) else n for n in typed)
        if not declared <= self.categorical:
            self.rule = replace(self.rule, categorical=self.categorical | declared)
        if self.fields.root or any(any_nested(c) for c in columns.values() if type(c) is list):
            rows = zip(*map(cells, columns.values()), strict=True)
            documents = [dict(zip(columns, row, strict=True)) for row in rows]
            *batches, last = self.decode(Documents(documents, block.lines))
        else:
            batches = []
            last = replace(self._from_columns(columns, len(block.lines)), lines=block.lines)
        for events in (*batches, _with_broken_lines(last, block.broken) if block.broken else last):
            yield replace(events, table=replace(events.table, declared=declared))

    def _label_rows(self, records: Sequence[Record]) -> list[int]:
        if self.labels_topic is None:
            return []
        return [row for row, record in enumerate(records) if record.topic == self.labels_topic]

    def _is_measured(self, name: str) -> bool:
        return self._role(name) == "feature" and self.rule.measures(name)

    def _from_columns(
        self, columns: Mapping[str, Any], size: int, records: Sequence[Record] | None = None
    ) -> Events:
        features = {k: v for k, v in columns.items() if self._role(k) == "feature"}
        others = {k: v for k, v in columns.items() if k not in features}
        table, reasons = Table.from_columns(features, size, self.rule)
        return self._assemble(table, reasons, others, [*columns], {}, records)

    def _from_rows(
        self,
        rows: list[Row],
        names: list[Any],
        unusable: Unusable,
        records: Sequence[Record] | None,
    ) -> Events:
        others = {
            name: list(map(dict.pop, rows, repeat(name), repeat(None)))
            for name in names
            if self._role(name) != "feature"
        }
        for row in self._label_rows(records or ()):
            rows[row] = {}
        for row, features in enumerate(rows if len(names) > MAX_FEATURES else ()):
            if len(features) > MAX_FEATURES:
                reason = f"{len(features):,} features are past the limit of {MAX_FEATURES:,}"
                rows[row] = {}
                unusable[row] = Problem("too_wide", f"{reason}; use --field or --ignore")
        table, reasons = self.table(rows)
        return self._assemble(table, reasons, others, names, unusable, records, rows)

    def _assemble(
        self,
        table: Table,
        reasons: Mapping[int, str],
        others: Mapping[Any, Any],
        names: list[Any],
        unusable: Unusable,
        records: Sequence[Record] | None,
        rows: Sequence[Row] = (),
    ) -> Events:
        """Add labels, ids and weights to the features, and settle what each row is."""
        size, fields = len(table), self.fields
        found: Unusable = {row: Problem("bad_value", reason) for row, reason in reasons.items()}
        labels, classes = self._read_labels(others.get(fields.target), size, found)
        weights = _read_weights(others.get(fields.weight), size, fields.weight, found)
        ids = _read_ids(others.get(fields.id_field), records)
        for name, column in others.items():
            if (role := self._role(name)) in ("target", "id"):
                _reject_nested(name, column, getattr(fields, role) or fields.id_field, found)
        found |= unusable
        filled = presence(table, sparse=False).sum(axis=1)
        if self.sparse and rows:  # the zeros that stand for absent fields were not written
            numeric = set(table.numeric)
            filled -= np.array([len(numeric) - len(numeric.intersection(row)) for row in rows])
        bare = filled == 0
        for row in np.flatnonzero((filled == 1) & (labels != NO_LABEL)).tolist() if records else ():
            # A label often repeats its key in a field, which does not make it a sample.
            if records and (key := records[row].key):
                bare[row] = _holds(table.row(row), key.decode(errors="replace"), self.sparse)
        for row in np.flatnonzero(bare).tolist():
            if labels[row] == NO_LABEL:
                reason = f"the event has no features, and no label in {fields.target!r}"
                found.setdefault(row, Problem("empty", reason))
            elif ids is None or read_id(ids[row]) is None:
                reason = "a label with no features needs an id or a key to find its sample"
                found.setdefault(row, Problem("no_id", reason))
        kinds = np.where(bare, LABEL, SAMPLE).astype(np.int8)
        kinds[list(found)] = [REJECTED if why else TOMBSTONE for why in found.values()]
        labels[list(found)] = NO_LABEL
        problems = {row: why for row, why in found.items() if why}
        return Events(table, kinds, labels, classes, weights, ids, problems, [*map(str, names)])

    def _read_labels(
        self, column: Any, size: int, found: Unusable
    ) -> tuple[NDArray[np.int64], list[Hashable]]:
        if column is None:
            return np.full(size, NO_LABEL), []
        codes, values, _ = encode(column)
        classes: dict[Hashable, int] = {}
        lookup = np.full(len(values) + 1, NO_LABEL)  # the last entry answers the code -1
        bad: dict[int, Problem] = {}
        for code, value in enumerate(values):
            try:
                if (label := self.rule.label(self.fields.target, value)) is not None:
                    lookup[code] = classes.setdefault(label, len(classes))
            except BadValueError as error:
                bad[code] = Problem("bad_label", str(error))
        if bad:
            for row in np.flatnonzero(np.isin(codes, list(bad))).tolist():
                found[row] = bad[codes[row]]
        return lookup[codes], list(classes)


def _holds(features: Row, key: str, sparse: bool) -> bool:
    number = read_number(key)
    return any(v in (key, number) for v in features.values() if v or not sparse)


def _placed(events: Events, block: Documents | Sequence[Record], run: slice) -> Events:
    """The events with where they came from."""
    if isinstance(block, Documents):
        return replace(events, lines=block.lines[run])
    records = block[run]
    times = np.array([record.timestamp for record in records], np.int64)
    return replace(events, records=records, times=times)


def _narrow_runs(rows: list[Row], start: int, stop: int) -> Iterator[tuple[int, int, list[Any]]]:
    """Runs of rows that make a table of bounded size, each with the names that it has."""
    names: Row = {}
    for row in rows[start:stop]:
        names |= row
    if len(names) * (stop - start) <= MAX_CELLS or stop - start == 1:
        yield start, stop, list(names)
    else:
        yield from _narrow_runs(rows, start, (start + stop) // 2)
        yield from _narrow_runs(rows, (start + stop) // 2, stop)


def _read_weights(column: Any, size: int, name: Any, found: Unusable) -> NDArray[np.float64]:
    if column is None:
        return np.full(size, np.nan)
    table, reasons = Table.from_columns({name: column}, size)
    weights = table.numbers[:, 0].copy() if table.numeric else np.full(size, np.nan)
    for row in np.flatnonzero((table.codes >= 0).any(axis=1)).tolist():
        reasons[row] = f"the weight {table.row(row)[name]!r:.60} is not a number"
    for row in np.flatnonzero((weights < 0) | (weights > LARGEST_WEIGHT)).tolist():
        try:
            check_weight(float(weights[row]))
        except BadValueError as error:
            reasons[row] = str(error)
    found.update((row, Problem("bad_weight", reason)) for row, reason in reasons.items())
    return weights


def _read_ids(column: Any, records: Sequence[Record] | None) -> NDArray[np.object_] | None:
    if records is not None:
        given = repeat(None) if column is None else column
        column = [
            record.key.decode(errors="backslashreplace") if raw is None and record.key else raw
            for raw, record in zip(given, records, strict=False)
        ]
    if column is None:
        return None
    return np.array(cells(column) if isinstance(column, Coded) else column, object)


def _reject_nested(name: Any, column: Any, expected: str | None, found: Unusable) -> None:
    if name == expected:
        return
    codes, values, _ = encode(column)
    present = np.array([*(read_id(value) is not None for value in values), False])
    problem = Problem("bad_label", f"{expected!r} must be a single value, but holds {name!r}")
    found.update(dict.fromkeys(np.flatnonzero(present[codes]).tolist(), problem))


def _with_broken_lines(events: Events, broken: Mapping[int, str]) -> Events:
    """Give each line that a reader could not split a row of its own, in the file's order."""
    assert events.lines is not None
    size, extra = len(events), len(broken)
    lines = np.concatenate([events.lines, np.array(list(broken), np.int64)])
    order = np.argsort(lines, kind="stable")
    place = np.argsort(order).tolist()
    problems = events.problems | {
        size + n: Problem("bad_row", reason) for n, reason in enumerate(broken.values())
    }

    def padded(column: NDArray[Any], filler: Any) -> NDArray[Any]:
        return np.concatenate([column, np.full(extra, filler, column.dtype)])[order]

    return replace(
        events,
        table=Table.concat([events.table, Table.from_columns({}, extra)[0]]).take(order),
        kinds=padded(events.kinds, REJECTED),
        labels=padded(events.labels, NO_LABEL),
        weights=padded(events.weights, np.nan),
        ids=None if events.ids is None else padded(events.ids, None),
        problems={place[row]: problem for row, problem in problems.items()},
        lines=lines[order],
    )
