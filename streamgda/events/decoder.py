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
from streamgda.data.table import Coded, Table
from streamgda.data.values import LARGEST_WEIGHT, ValueRule, check_weight
from streamgda.errors import BadValueError
from streamgda.events.blocks import Block, Columns, Documents, Record
from streamgda.events.documents import Row, read_documents
from streamgda.events.events import (
    LABEL,
    REJECTED,
    SAMPLE,
    TOMBSTONE,
    Events,
    Problem,
    presence,
    read_id,
    read_label,
)
from streamgda.events.fields import Fields
from streamgda.events.uniform import read_uniform

MAX_CELLS = 2**22  # in one table: a single wide event widens every row beside it

Unusable = dict[int, Problem | None]  # by row; None stands for a tombstone


class Decoder:
    """Applies the field options and the value rule. No event affects how another is read."""

    def __init__(self, fields: Fields, rule: ValueRule, labels_topic: str | None) -> None:
        self.fields = fields
        self.rule = rule
        self.categorical = rule.categorical
        self.sparse = rule.sparse
        self.labels_topic = labels_topic
        self._role = lru_cache(2 * MAX_FEATURES)(lambda name: fields.role(str(name)))

    def decode(self, block: Block) -> Iterator[Events]:
        """The block's events in order: one batch, or several if they are very wide."""
        if isinstance(block, Columns):
            events = replace(
                self._from_columns(self._below_root(block), len(block.lines)), lines=block.lines
            )
            yield _with_broken_lines(events, block.broken) if block.broken else events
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
            yield _placed(
                self._from_rows(rows[run], names, mine, records and records[run]), block, run
            )

    def table(self, rows: Sequence[Row]) -> tuple[Table, dict[int, str]]:
        return Table.from_rows(rows, self.rule)

    def _label_rows(self, records: Sequence[Record]) -> list[int]:
        if self.labels_topic is None:
            return []
        return [row for row, record in enumerate(records) if record.topic == self.labels_topic]

    def _is_measured(self, name: str) -> bool:
        return self._role(name) == "feature" and name not in self.categorical

    def _below_root(self, block: Columns) -> Mapping[str, Any]:
        """A table need not have the root: one that lacks it is taken to be flat already."""
        prefix = f"{self.fields.root}."
        below = {k[len(prefix) :]: v for k, v in block.columns.items() if k.startswith(prefix)}
        return below if self.fields.root and below else block.columns

    def _from_columns(
        self, columns: Mapping[str, Any], size: int, records: Sequence[Record] | None = None
    ) -> Events:
        features = {k: v for k, v in columns.items() if self._role(k) == "feature"}
        others = {k: v for k, v in columns.items() if k not in features}
        table, reasons = Table.from_columns(features, size, self.rule)
        bare = np.asarray(~presence(table, sparse=False).any(axis=1))
        return replace(self._assemble(table, reasons, bare, others, {}, records), names=[*columns])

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
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        for row in np.flatnonzero(sizes > MAX_FEATURES).tolist():
            reason = f"{sizes[row]:,} features are past the limit of {MAX_FEATURES:,}"
            rows[row], unusable[row] = {}, Problem("too_wide", f"{reason}; use --field or --ignore")
        table, reasons = self.table(rows)
        filled = sizes if self.sparse else presence(table, sparse=False).sum(axis=1)
        bare = filled == 0
        if records is not None and self.fields.target in others:
            # A label often repeats its key in a field, which does not make it a sample.
            for row in np.flatnonzero(filled == 1).tolist():
                key, labelled = records[row].key, others[self.fields.target][row] is not None
                if (
                    key
                    and labelled
                    and key.decode(errors="replace") in map(read_id, rows[row].values())
                ):
                    bare[row] = True
        events = self._assemble(table, reasons, bare, others, unusable, records)
        return replace(events, names=[*map(str, names)])

    def _assemble(
        self,
        table: Table,
        reasons: Mapping[int, str],
        bare: NDArray[np.bool_],
        others: Mapping[Any, Any],
        unusable: Unusable,
        records: Sequence[Record] | None,
    ) -> Events:
        """Add labels, ids and weights to the features, and settle what each row is."""
        size, fields = len(bare), self.fields
        found: Unusable = {row: Problem("bad_value", reason) for row, reason in reasons.items()}
        labels, classes = _read_labels(others.get(fields.target), size, fields.target, found)
        weights = _read_weights(others.get(fields.weight), size, fields.weight, found)
        ids = _read_ids(others.get(fields.id_field), records)
        for name, column in others.items():
            if (role := self._role(name)) in ("target", "id"):
                _reject_nested(name, column, getattr(fields, role) or fields.id_field, found)
        found |= unusable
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
        return Events(table, kinds, labels, classes, weights, ids, problems, ())


def _placed(events: Events, block: Documents | Sequence[Record], run: slice) -> Events:
    """The events with where they came from."""
    if isinstance(block, Documents):
        return replace(events, lines=block.lines[run])
    records = block[run]
    return replace(
        events, records=records, times=np.array([r.timestamp for r in records], np.int64)
    )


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


def _coded(column: Any) -> tuple[NDArray[Any], Sequence[Any]]:
    """Each row's index among the column's distinct values, or -1; and those values."""
    if isinstance(column, Coded):
        return column.codes, column.values
    if isinstance(column, np.ndarray) and column.dtype != object:
        values, codes = np.unique(column, return_inverse=True)
        return codes, values.tolist()
    index = {value: code for code, value in enumerate(dict.fromkeys(column))}
    return np.fromiter(map(index.__getitem__, column), np.int64, len(column)), list(index)


def _read_labels(
    column: Any, size: int, name: str, found: Unusable
) -> tuple[NDArray[np.int64], list[Hashable]]:
    if column is None:
        return np.full(size, NO_LABEL), []
    codes, values = _coded(column)
    classes: dict[Hashable, int] = {}
    lookup = np.full(len(values) + 1, NO_LABEL)  # the last entry answers the code -1
    bad: dict[int, Problem] = {}
    for code, value in enumerate(values):
        try:
            if (label := read_label(value, name)) is not None:
                lookup[code] = classes.setdefault(label, len(classes))
        except BadValueError as error:
            bad[code] = Problem("bad_label", str(error))
    if bad:
        for row in np.flatnonzero(np.isin(codes, list(bad))).tolist():
            found[row] = bad[codes[row]]
    return lookup[codes], list(classes)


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
    if isinstance(column, Coded):
        column = np.array([*column.values, None], object)[column.codes]
    return np.array(column, object)


def _reject_nested(name: Any, column: Any, expected: str | None, found: Unusable) -> None:
    if name == expected:
        return
    codes, values = _coded(column)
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
