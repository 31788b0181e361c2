"""How each column of a file was read, gathered batch by batch in bounded memory."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.steps import NO_LABEL
from streamgda.data.table import MISSING, Table
from streamgda.data.values import Category
from streamgda.events.events import SAMPLE, Events
from streamgda.events.fields import Fields
from streamgda.models.base import Model
from streamgda.playback import advice

_LEADING_ROWS = 500
_VALUES_KEPT = 1000


class Column(NamedTuple):
    name: str
    kind: str  # "number", "category", "text", "mixed", "empty", or a role such as "target"
    missing: float | None  # the share of samples without a value; None where it was not read
    detail: str


@dataclass
class _Tally:
    numbers: int = 0
    low: float = np.inf
    high: float = -np.inf
    texts: int = 0
    values: dict[Category, None] = field(default_factory=dict)  # the first few distinct ones

    def describe(self) -> tuple[str, str]:
        span = f"{self.low:.6g} to {self.high:.6g}"
        if self.numbers and self.texts:
            return "mixed", f"{span}, and {self.texts:,} as text: {_examples(self.values)}"
        if self.numbers:
            return "number", span if self.low < self.high else f"always {self.low:.6g}"
        return ("category", _counted(self.values, "values")) if self.texts else ("empty", "")


class ColumnSummary:
    def __init__(
        self, fields: Fields, text: Collection[Hashable], timestamps: Collection[Hashable]
    ) -> None:
        self._fields, self._text, self._timestamps = fields, text, timestamps
        self._tallies: dict[str, _Tally] = {}
        self._samples = 0
        self._leading: list[Table] = []
        self._labels: Counter[Hashable] = Counter()
        self._runs = 0
        self._last_label: Hashable = None

    def add(self, events: Events) -> Events:
        """Returns the events, to pass them on."""
        self._add_labels(events)
        rows = np.flatnonzero(events.kinds == SAMPLE)
        if not len(rows):
            return events
        for name in events.names:
            if name not in self._tallies and len(self._tallies) < 2 * MAX_FEATURES:
                self._tallies[name] = _Tally()
        table = events.table if len(rows) == len(events) else events.table.take(rows)
        if self._samples < _LEADING_ROWS:
            self._leading.append(table.take(slice(_LEADING_ROWS - self._samples)))
        self._samples += len(rows)
        self._add_features(table)
        return events

    def columns(self) -> list[Column]:
        """Every column, in the file's order."""
        columns = []
        for name, tally in self._tallies.items():
            role, present = self._fields.role(name), tally.numbers + tally.texts
            if role == "feature" and name in self._timestamps and not present:
                role = "time"
            if name in self._text and role == "feature":
                kind, detail = "text", _examples(tally.values)
            elif role == "feature":
                kind, detail = tally.describe()
            elif name == self._fields.target:
                kind, detail = role, _counted(self._labels, "classes")
                present = self._labels.total()
            else:
                columns.append(Column(name, role, None, ""))
                continue
            columns.append(Column(name, kind, max(1 - present / self._samples, 0), detail))
        return columns

    def advice(self) -> list[str]:
        """What would mislead, a sentence or two each."""
        found = [
            *advice.about_order(self._labels, self._runs),
            *advice.about_spelling("The labels", self._labels),
            *advice.about_features(Table.concat(self._leading), self._text),
        ]
        for name, tally in self._tallies.items():
            if len(tally.values) < _VALUES_KEPT and name not in self._text:
                found += advice.about_spelling(f"In {name!r}, the values", tally.values)
        return found

    def unlearnt(self, model: Model) -> list[str]:
        """Notes on the text that a model has never learnt, and so predicts without."""
        learnt = {name: set[Category]() for name in model.features}
        learnt |= {name: set(values) for name, values in model.categories.items()}
        learnt = {name: values for name, values in learnt.items() if name not in self._text}
        return [
            f"In {name!r}, values that the model has not learnt count as missing: {_examples(new)}"
            for name, tally in self._tallies.items()
            if name in learnt and (new := [v for v in tally.values if v not in learnt[name]])
        ]

    def _add_labels(self, events: Events) -> None:
        labels = events.labels[events.labels != NO_LABEL]
        if len(labels):
            counts = zip(events.classes, np.bincount(labels).tolist(), strict=False)
            self._labels.update({label: count for label, count in counts if count})
            self._runs += int(np.count_nonzero(labels[1:] != labels[:-1]))
            self._runs += events.classes[labels[0]] != self._last_label
            self._last_label = events.classes[labels[-1]]

    def _add_features(self, table: Table) -> None:
        numbers, counts = table.numbers, [len(table)] * len(table.numeric)
        lows, highs = numbers.min(axis=0), np.fmax.reduce(numbers).tolist()
        if np.isnan(lows).any():
            lows, counts = np.fmin.reduce(numbers), (numbers == numbers).sum(axis=0).tolist()
        for name, count, low, high in zip(table.numeric, counts, lows.tolist(), highs, strict=True):
            if count and (tally := self._tallies.get(str(name))):
                tally.numbers += count
                tally.low, tally.high = min(tally.low, low), max(tally.high, high)
        for name, codes, values in zip(table.textual, table.codes.T, table.categories, strict=True):
            if tally := self._tallies.get(str(name)):
                tally.texts += int(np.count_nonzero(codes != MISSING))
                if len(tally.values) < _VALUES_KEPT:
                    tally.values |= dict.fromkeys(values[:_VALUES_KEPT])


def _counted(values: Collection[Hashable], noun: str) -> str:
    if len(values) == 1:
        return f"always {_examples(values)}"
    count = f"{_VALUES_KEPT:,} or more" if len(values) >= _VALUES_KEPT else len(values)
    return f"{count} {noun}: {_examples(values)}" if values else ""


def _examples(values: Collection[Hashable]) -> str:
    texts = [str(value) for value in islice(values, 3)]
    short = [text if len(text) <= 20 else text[:19] + "…" for text in texts]
    return ", ".join(short + ["…"] * (len(values) > 3))
