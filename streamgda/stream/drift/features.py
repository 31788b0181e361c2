"""Watching the features: eight yes-or-no questions about each value."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.events.events import presence
from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.tallies import BLOCK, Questions, count_answers
from streamgda.stream.drift import alarms
from streamgda.stream.drift.alarms import Change
from streamgda.stream.drift.rates import SETTLING, Finding, Rates

MAX_COLUMNS = 1024
_KEPT = SETTLING * BLOCK  # the latest samples, which set the questions and describe a change
_BUFFER_CELLS, _BUFFER_ROWS = 2**20, 2**15
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.7, 0.9, 0.98])
_MISSING = 7  # the last question

Found = tuple[int, int, list[Change]]  # the event, how many events show the changes, and those


class FeatureWatch:
    """A column is a feature's numbers, or its categories as checksums.

    Column 0 is never present. A new column starts as its copy, and so as missing all along.
    """

    def __init__(self) -> None:
        self.rates = Rates([True] * _MISSING + [False])
        self.names, self.textual = [""], [False]
        self.texts: dict[int, str] = {}  # by checksum
        self.marks = np.full((1, len(_QUANTILES)), np.nan)  # what each column is compared with
        # The samples that the marks came from: categories whole, and numbers by two moments.
        self.usual, self.moments = np.full((1, _KEPT), np.nan), np.full((1, 2), np.nan)
        self.values = np.full((1, _KEPT), np.nan)  # the kept samples, and then those to be tested
        self.events = np.zeros(_KEPT, np.int64)
        self.filled = _KEPT
        self._layout: tuple[object, list[int]] = (None, [])

    def add(
        self, table: Table, rows: NDArray[np.int64], first: int, sparse: bool
    ) -> Iterator[Found]:
        """Take those rows, which rise. Row 0 is event `first`. They are tested when many wait."""
        slots, split = self._slots(table, rows, sparse), len(table.numeric)
        while len(rows):
            if self.filled == len(self.events):
                yield from self.test()
                self._make_room()
            size = len(self.events) - self.filled
            part, rows = rows[:size], rows[size:]
            chosen = slice(part[0], part[-1] + 1) if part[-1] - part[0] < len(part) else part
            into = slice(self.filled, self.filled + len(part))
            self.events[into], self.filled = first + part, into.stop
            if len({0, *slots}) < len(self.values):
                self.values[:, into] = np.nan
            numbers = table.numbers[chosen].T
            numbers = np.where(numbers, numbers, np.nan) if sparse else numbers
            self.values[slots[:split], into] = numbers
            for n, slot in enumerate(slots[split:]):
                self.values[slot, into] = self._checksums(table, n)[table.codes[chosen, n]]
            self.values[0, into] = np.nan

    def test(self) -> Iterator[Found]:
        """Test every whole block that waits."""
        at, stop = _KEPT, self.filled // BLOCK * BLOCK
        counts = self._counts(np.arange(len(self.names)), at, stop)
        while at < stop:
            taken, finding = self.rates.advance(counts)
            at, counts = at + taken * BLOCK, counts[taken:]
            latest = self.values[:, at - _KEPT : at]
            if finding:
                window = int(finding.windows[finding.evidence.any(axis=1)].min())
                yield int(self.events[at - 1]), window, self._describe(finding, latest)
            if (starting := self.rates.starting).any():
                self._ask_anew(starting, latest)
                counts[:, starting] = self._counts(np.flatnonzero(starting), at, stop)
        left = slice(at - _KEPT, self.filled)
        self.filled -= left.start
        self.values[:, : self.filled] = self.values[:, left]
        self.events[: self.filled] = self.events[left]
        if len(self.texts) > 4 * _KEPT * sum(self.textual):
            held = np.hstack([self.usual[self.textual], self.values[self.textual, : self.filled]])
            self.texts = {code: self.texts[code] for code in map(int, np.unique(held[held >= 0]))}

    def missing_rates(self) -> dict[str, float]:
        """Over the latest thousand samples or so."""
        latest = self.rates.history[-self.rates.block :, :, _MISSING]
        rates: dict[str, float] = {}
        for name, rate in zip(self.names[1:], latest.mean(axis=0)[1:] / BLOCK, strict=True):
            rates[name] = rates.get(name, 1) + rate - 1
        return rates if self.rates.block else {}

    def trim(self) -> None:
        """Give up the room for samples to come."""
        self.values, self.events = self.values[:, : self.filled].copy(), self.events[: self.filled]

    def _make_room(self) -> None:
        size = _KEPT + min(_BUFFER_ROWS, _BUFFER_CELLS // len(self.values) // BLOCK * BLOCK)
        if (more := size - len(self.events)) > 0:
            self.values = np.hstack([self.values, np.empty((len(self.values), more))])
            self.events = np.pad(self.events, (0, more))

    def _slots(self, table: Table, rows: NDArray[np.int64], sparse: bool) -> list[int]:
        """Where the table's columns go. One that only other rows have, such as rejects, gets 0."""
        if self._layout[0] == (table.numeric, table.textual):
            return self._layout[1]
        known = len(self.names)
        slots = {key: n for n, key in enumerate(zip(self.names, self.textual, strict=True)) if n}
        keys = [(str(name), False) for name in table.numeric]
        keys += [(str(name), True) for name in table.textual]
        if known <= MAX_COLUMNS and not slots.keys() >= set(keys):
            used = compress(keys, np.ravel(presence(table, sparse)[rows].any(axis=0)))
            for key in [key for key in used if key not in slots][: MAX_COLUMNS + 1 - known]:
                slots[key] = len(self.names)
                self.names.append(key[0])
                self.textual.append(key[1])
        if len(self.names) > known:
            self.trim()
            sources = np.pad(np.arange(known), (0, len(self.names) - known))
            self.values, self.usual = self.values[sources], self.usual[sources]
            self.marks, self.moments = self.marks[sources], self.moments[sources]
            self.rates.copy_columns(sources)
        found = [slots.get(key, 0) for key in keys]
        self._layout = (table.numeric, table.textual) if all(found) else None, found
        return found

    def _checksums(self, table: Table, column: int) -> NDArray[np.float64]:
        texts = [str(value).encode(errors="replace") for value in table.categories[column]]
        # A plain CRC is linear, so its bits would come in runs for ids that count up.
        codes = [crc32(text) * 0x9E3779B1 % 2**32 for text in texts]
        for code, text in zip(codes, texts, strict=True):
            if code not in self.texts:
                self.texts[code] = text[:80].decode(errors="ignore")
        return np.array([*codes, np.nan])

    def _counts(self, columns: NDArray[np.int64], start: int, stop: int) -> NDArray[np.uint8]:
        """How often each question's answer is yes: (blocks, columns, questions)."""
        counts = np.empty(((stop - start) // BLOCK, len(columns)), "<i8")
        given = {"values": self.values, "marks": self.marks, "textual": np.array(self.textual, int)}
        job = AddressTable(Questions, **given, columns=columns, start=start, counts=counts)
        count_answers(job, release_gil=True)
        return counts[..., None].view(np.uint8)

    def _ask_anew(self, columns: NDArray[np.bool_], latest: NDArray[np.float64]) -> None:
        """Numbers are compared with their quantiles, and categories with the commonest."""
        ordered = np.sort(latest[columns], axis=1)
        self.moments[columns] = [alarms.moments(row[row == row]) for row in ordered]
        places = np.outer(np.count_nonzero(ordered == ordered, axis=1), _QUANTILES).astype(np.int64)
        marks = np.take_along_axis(ordered, places, axis=1)
        marks[:, [0, -1]] += np.outer(marks[:, -1] - marks[:, 0], [-0.5, 0.5])
        # With few values, as a flag has, none may lie beyond a quantile. Then count it as beyond.
        for mark, end, inwards in ((2, np.fmin, np.inf), (3, np.fmax, -np.inf)):
            tied = marks[:, mark] == end.reduce(ordered, axis=1)
            marks[tied, mark] = np.nextafter(marks[tied, mark], inwards)
        self.marks[columns] = marks
        for column in np.flatnonzero(columns & self.textual):
            self.usual[column] = np.sort(latest[column])
            codes, counts = np.unique(_present(latest[column]), return_counts=True)
            common = np.append(codes[np.argsort(-counts, kind="stable")], _QUANTILES * np.nan)
            self.marks[column] = common[: len(_QUANTILES)]

    def _describe(self, finding: Finding, latest: NDArray[np.float64]) -> list[Change]:
        """The clearest change first."""
        described, strength = [], finding.evidence.max(axis=1)
        for column in sorted(np.flatnonzero(strength), key=lambda n: (-strength[n], self.names[n])):
            name, recent = self.names[column], latest[column, -finding.windows[column] // 2 :]
            (mean, deviation), after = self.moments[column].tolist(), _present(recent)
            if finding.evidence[column, _MISSING] or mean != mean or not len(after):
                was = float(finding.before[column, _MISSING])
                change = alarms.of_presence(name, was, 1 - len(after) / len(recent))
            elif self.textual[column]:
                change = alarms.of_categories(name, _present(self.usual[column]), after, self.texts)
            else:
                change = alarms.of_numbers(name, mean, deviation, after)
            described.append((change, (mean, deviation), after))
        alarms.find_renames(described)
        return [change for change, _, _ in described]


def _present(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]
