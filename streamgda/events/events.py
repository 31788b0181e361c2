"""A batch of decoded events, in columns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.data.values import is_missing_text, is_null
from streamgda.events.blocks import Record

# What an event is. A sample has features and may have a label; a label has only an id.
SAMPLE, LABEL, TOMBSTONE, REJECTED = range(4)
# What a change event did to the row of a database that its id names.
NO_CHANGE, INSERT, UPDATE, DELETE = range(4)


class Problem(NamedTuple):
    kind: str  # one of a few fixed words
    reason: str


class Position(NamedTuple):
    """Where an event came from: a line of a file, or an offset of a topic."""

    line: int | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None

    def __str__(self) -> str:
        if self.line is not None:
            return f"line {self.line}"
        return f"{self.topic}[{self.partition}] offset {self.offset}"


@dataclass(frozen=True)
class Events:
    """One row for each input, whether or not it can be used."""

    table: Table
    kinds: NDArray[np.int8]
    labels: NDArray[np.int64]  # an index into `classes`, or NO_LABEL
    classes: Sequence[Hashable]
    weights: NDArray[np.float64]  # NaN where none is given
    ids: NDArray[np.object_] | None  # as they were written
    problems: dict[int, Problem]  # by row
    names: Sequence[str]  # every field that was seen
    lines: NDArray[np.int64] | None = None
    records: Sequence[Record] | None = None
    times: NDArray[np.int64] | None = None  # of the records, in milliseconds
    changes: NDArray[np.int8] | None = None  # None if there are no change events

    def __len__(self) -> int:
        return len(self.kinds)

    def position(self, row: int) -> Position:
        if self.records is not None:
            record = self.records[row]
            return Position(None, record.topic, record.partition, record.offset)
        assert self.lines is not None
        return Position(int(self.lines[row]))

    def between(self, start: int, stop: int) -> Events:
        if start == 0 and stop >= len(self):
            return self

        def cut(column: Any) -> Any:
            return None if column is None else column[start:stop]

        return Events(
            table=self.table.take(slice(start, stop)),
            kinds=cut(self.kinds),
            labels=cut(self.labels),
            classes=self.classes,
            weights=cut(self.weights),
            ids=cut(self.ids),
            problems={row - start: p for row, p in self.problems.items() if start <= row < stop},
            names=self.names,
            lines=cut(self.lines),
            records=cut(self.records),
            times=cut(self.times),
            changes=cut(self.changes),
        )


def read_id(raw: Any) -> str | None:
    """The text by which an id is matched, so that a field's 7 and a key's "7" are the same."""
    if isinstance(raw, str):
        return None if is_missing_text(raw) else raw
    if raw is None or (type(raw) is not int and is_null(raw)):
        return None
    return str(int(raw) if isinstance(raw, float) and raw.is_integer() else raw)


def read_ids(ids: NDArray[np.object_]) -> list[str | None]:
    # No text that ends in a digit means missing, and most ids do.
    return [x if type(x) is str and x[-1:].isdigit() else read_id(x) for x in ids.tolist()]


def presence(table: Table, sparse: bool) -> NDArray[np.bool_]:
    """Which cells hold a value: (rows, numeric columns and then textual ones)."""
    numbers = ~np.isnan(table.numbers)
    if sparse:
        numbers &= table.numbers != 0
    return np.hstack([numbers, table.codes >= 0])
