"""From a block of records, documents or table rows to a batch of events."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import repeat, zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import MAX_FEATURES, MAX_NAME_LENGTH
from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Coded, Table, cells, columns_of, declared_columns, names_in
from streamgda.data.values import ValueRule, is_unicode, read_number
from streamgda.events import times
from streamgda.events.blocks import Block, Columns, Documents, Record
from streamgda.events.codecs import Schemas
from streamgda.events.codecs.framing import VALUE_HEADER, Codecs
from streamgda.events.documents import DocumentReader, FlatEvents, Unusable
from streamgda.events.events import (
    LABEL,
    NO_CHANGE,
    REJECTED,
    SAMPLE,
    TOMBSTONE,
    UPDATE,
    Events,
    Problem,
    read_ids,
)
from streamgda.events.fields import DEFAULT_WEIGHT, Fields
from streamgda.events.flatten import Row, any_nested
from streamgda.events.notes import Notes
from streamgda.events.roles import read_classes, read_weight_column, reject_present
from streamgda.events.uniform import read_uniform

if TYPE_CHECKING:
    from streamgda.models.base import Model

MAX_CELLS = 2**22  # in one table: a single wide event widens every row beside it

_NO_ID = Problem(
    "no_id",
    "the event has a label but no usable feature. A label that comes by itself"
    " needs an id or a key to find its sample",
)

Records = Sequence[Record] | None


class Decoder:
    """Applies the field options and the value rule. No event affects how another is read."""

    def __init__(
        self,
        fields: Fields,
        rule: ValueRule,
        labels_topic: str | None,
        schemas: Schemas | None = None,
    ) -> None:
        self.fields, self.rule, self.labels_topic = fields, rule, labels_topic
        self.notes = Notes()
        self._role = lru_cache(2 * MAX_FEATURES)(
            lambda name: fields.role(str(name)) if _is_storable(str(name)) else "unreadable"
        )
        self.schemas, self._codecs = schemas, Codecs(schemas)
        self._documents = DocumentReader(fields, self._codecs)
        self.reads_times = False  # whether rows that have no record get the time in their field
        self._learnt: set[Hashable] = set()

    def read_for(self, models: Collection[Model]) -> None:
        """From now on read events as these models have learnt them."""
        # Beside a model of format 1, a new one gets codes in the old spelling too.
        self.rule = min((model.value_rule for model in models), key=attrgetter("exact_codes"))
        self._learnt = times.learnt_times(models)
        numeric = {name for model in models for name in model.features}
        self._documents = DocumentReader(self.fields, self._codecs, numeric)

    def decode(self, block: Block) -> Iterator[Events]:
        """The block's events in order: one batch, or several if they are very wide."""
        if isinstance(block, Columns):
            yield from self._decode_table(block)
            return
        values = block.values if isinstance(block, Documents) else [r.value for r in block]
        records = None if isinstance(block, Documents) else block
        label_rows = self._label_rows(records or ())
        may_be_uniform = not label_rows and not self.fields.root
        if records and self.schemas is not None:
            self.schemas.fetch(records)
            may_be_uniform &= all(name != VALUE_HEADER for r in records for name, _ in r.headers)
        if may_be_uniform and (columns := read_uniform(values, self._is_measured)):
            yield self._events(columns, block, slice(None), FlatEvents())
        else:
            rows = self._documents.read(values, records, label_rows)
            yield from self._from_rows(rows, block, label_rows)

    def ignores(self, name: Hashable) -> bool:
        return self._role(name) == "ignored"

    def _decode_table(self, block: Columns) -> Iterator[Events]:
        block, broken = _with_broken_lines(block) if block.broken else (block, {})
        columns, prefix, size = block.columns, f"{self.fields.root}.", len(block.lines)
        typed = declared_columns(columns, self.rule)
        declared = frozenset(n.removeprefix(prefix) if isinstance(n, str) else n for n in typed)
        if not declared <= self.rule.categorical:
            self.rule = replace(self.rule, categorical=self.rule.categorical | declared)
        if self.fields.root or any(any_nested(c) for c in columns.values() if type(c) is list):
            values = zip(*map(cells, columns.values()), strict=True) if columns else [()] * size
            dicts = [dict(zip(columns, row, strict=True)) for row in values]
            rows = self._documents.read(dicts, None, ())
            rows.unusable |= broken
            batches = self._from_rows(rows, block, set())
        else:
            batches = iter([self._events(columns, block, slice(size), FlatEvents(unusable=broken))])
        for events in batches:
            yield replace(events, table=replace(events.table, declared=declared))

    def _from_rows(self, rows: FlatEvents, block: Block, label_rows: set[int]) -> Iterator[Events]:
        self._drop_features(rows, label_rows)
        for start, stop, names in _narrow_runs(rows.dicts, 0, len(rows.dicts)):
            mine = rows.between(start, stop)
            yield self._events(columns_of(mine.dicts, names), block, slice(start, stop), mine)

    def _label_rows(self, records: Sequence[Record]) -> set[int]:
        if self.labels_topic is None:
            return set()
        return {row for row, record in enumerate(records) if record.topic == self.labels_topic}

    def _is_measured(self, name: str) -> bool:
        return self._role(name) == "feature" and self.rule.measures(name)

    def _drop_features(self, rows: FlatEvents, label_rows: set[int]) -> None:
        """Those of records on the labels topic, and of events that no model could hold."""
        sizes = np.fromiter(map(len, rows.dicts), np.int64, len(rows.dicts))
        for row in label_rows.union(np.flatnonzero(sizes > MAX_FEATURES).tolist()):
            event = rows.dicts[row]
            others = {name: it for name, it in event.items() if self._role(name) != "feature"}
            if row in label_rows:
                rows.dicts[row] = others
            elif (count := len(event) - len(others)) > MAX_FEATURES:
                reason = f"{count:,} features are past the limit of {MAX_FEATURES:,}"
                rows.dicts[row] = others
                rows.unusable[row] = Problem("too_wide", f"{reason}; use --field or --ignore")

    def _events(
        self, columns: Mapping[Any, Any], block: Block, run: slice, rows: FlatEvents
    ) -> Events:
        """Read a run of the block from its columns."""
        fields, lines, records, stamps, changes = self.fields, None, None, None, None
        if isinstance(block, Columns | Documents):
            size = len(lines := block.lines[run])
        else:
            size = len(records := block[run])
            stamps = np.array([record.timestamp for record in records], np.int64)
        if self.reads_times and fields.time in columns and (stamps is None or stamps.min() < 0):
            written = times.milliseconds(str(fields.time), columns[fields.time])
            stamps = written if stamps is None else np.where(stamps < 0, written, stamps)
        if rows.changes:
            changes = np.array([rows.changes.get(row, NO_CHANGE) for row in range(size)], np.int8)
        table, filled, found = self._features(columns, size, rows)
        target, weight = columns.get(fields.target), columns.get(fields.weight or DEFAULT_WEIGHT)
        labels, classes = read_classes(target, size, fields.target, self.rule, found, self.notes)
        weights = read_weight_column(weight, size, fields.weight, found)
        ids = self._ids(columns.get(fields.id_field), records, rows)
        for name in (name for name in columns if self._role(name) == "unreadable"):
            reason = f"the name {name!r:.60} has a lone surrogate or is too long"
            reject_present(columns[name], Problem("bad_value", reason), found)
        names = [name[:MAX_NAME_LENGTH] for name in map(str, [*columns, *table.textual])]
        read = table, np.full(size, SAMPLE, np.int8), labels, classes, weights, ids
        events = Events(*read, {}, [*dict.fromkeys(names)], lines, records, stamps, changes)
        self._settle(events, filled, found | rows.unusable)
        return events

    def _settle(self, events: Events, filled: NDArray[np.int64], found: Unusable) -> None:
        """Say which events are not samples. `filled` is how many features each has."""
        labels, records, ids, bare = events.labels, events.records, events.ids, filled == 0
        if events.changes is not None:  # the other columns of such an update may give it away
            bare |= (events.changes == UPDATE) & (labels != NO_LABEL)
        # A label often repeats its key in a field, which does not make it a sample.
        for row in np.flatnonzero((filled == 1) & (labels != NO_LABEL)).tolist():
            if records and (key := records[row].key):
                text = key.decode(errors="replace")
                bare[row] |= _holds(events.table.row(row), text, self.rule.sparse)
        if len(rows := np.flatnonzero(bare)):
            empty = f"the event has no features, and no label in {self.fields.target!r}"
            named = [] if ids is None else read_ids(ids[rows])
            for row, label, name in zip_longest(rows.tolist(), labels[rows].tolist(), named):
                if label == NO_LABEL or name is None:
                    found.setdefault(row, Problem("empty", empty) if label == NO_LABEL else _NO_ID)
        events.kinds[bare] = LABEL
        for row, why in found.items():
            events.kinds[row], labels[row] = REJECTED if why else TOMBSTONE, NO_LABEL
        events.problems.update((row, why) for row, why in found.items() if why)

    def _features(
        self, columns: Mapping[Any, Any], size: int, rows: FlatEvents
    ) -> tuple[Table, NDArray[np.int64], Unusable]:
        """The table, how many features each row was written with, and the rows with bad values."""
        rule, reasons = self.rule, dict[int, str]()
        as_they_are = {*self._learnt, *self.fields.only, *rule.categorical, *rule.text}
        features = {k: v for k, v in columns.items() if self._role(k) == "feature"}
        dates = [k for k, v in features.items() if times.all_times(v) and k not in as_they_are]
        derived: dict[str, Coded] = {}
        for name in dates:
            del features[name]
        for name in self.fields.calendar:
            if name in columns:
                parts, unreadable = times.calendar(name, columns[name])
                derived |= parts
                reasons |= unreadable
        table, bad = Table.from_columns(features | derived, size, rule)
        table, timestamps = times.without_times(table, as_they_are)
        self.notes.see_times(dates + timestamps)
        self.notes.see_categories(table)
        # A label with a time is still a label.
        written = [slot for slot, name in enumerate(table.textual) if name not in derived]
        filled = len(table.numeric) + (table.codes[:, written] >= 0).sum(axis=1)
        if (gaps := np.isnan(table.numbers)).any():
            filled -= gaps.sum(axis=1)
        if rule.sparse and rows.dicts:
            table.zero_absent(rows.dicts)
        return table, filled, {n: Problem("bad_value", why) for n, why in (reasons | bad).items()}

    def _ids(self, column: Any, records: Records, rows: FlatEvents) -> NDArray[np.object_] | None:
        if records is not None:
            column = self._documents.ids(repeat(None) if column is None else column, records)
            for row, key in rows.row_keys.items():
                column[row] = key
        if column is None:
            return None
        return np.array(cells(column) if isinstance(column, Coded) else column, object)


def _is_storable(name: str) -> bool:
    return len(name) <= MAX_NAME_LENGTH and is_unicode(name)


def _holds(features: Row, key: str, sparse: bool) -> bool:
    number = read_number(key)
    return any(v in (key, number) for v in features.values() if v or not sparse)


def _narrow_runs(rows: list[Row], start: int, stop: int) -> Iterator[tuple[int, int, list[Any]]]:
    """Runs of rows that make a table of bounded size, each with the names that it has."""
    names = [n.item() if isinstance(n, np.generic) else n for n in names_in(rows[start:stop])]
    if len(names) * (stop - start) <= MAX_CELLS or stop - start == 1:
        yield start, stop, names
    else:
        yield from _narrow_runs(rows, start, (start + stop) // 2)
        yield from _narrow_runs(rows, (start + stop) // 2, stop)


def _with_broken_lines(block: Columns) -> tuple[Columns, Unusable]:
    """Give each line that a reader could not split a row of its own: a copy of the first."""
    size = len(block.lines)
    lines = np.concatenate([block.lines, np.array(list(block.broken), np.int64)])
    order = np.argsort(lines, kind="stable")
    sources, places = np.where(order < size, order, 0), np.flatnonzero(order >= size).tolist()
    columns = {name: _take(column, sources) for name, column in block.columns.items() if size}
    reasons = {row: block.broken[lines[order[row]]] for row in places}
    return Columns(columns, lines[order]), {n: Problem("bad_row", it) for n, it in reasons.items()}


def _take(column: Any, rows: NDArray[np.int64]) -> Any:
    if isinstance(column, Coded):
        return column._replace(codes=column.codes[rows])
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]
