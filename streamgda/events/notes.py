"""What a decoder has noticed about its events, which their owner should know."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any

from streamgda.data.limits import MAX_CLASSES, MAX_FEATURES
from streamgda.data.table import Table

_MOST = 100
_ENOUGH = 12  # different values that show what a field holds
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/][A-Za-z0-9+/=])")


class Notes:
    def __init__(self) -> None:
        self._notes: dict[Hashable, str] = {}
        self.timestamps: set[Hashable] = set()  # the fields that were left out for being so
        self._told = 0
        self._spellings: dict[Hashable, str] = {}
        self._undecided: dict[Hashable, set[Any] | None] = {}

    def listed(self) -> list[str]:
        return list(self._notes.values())

    def untold(self) -> list[str]:
        """The notes that have come since the last call."""
        notes, self._told = self.listed()[self._told :], len(self._notes)
        return notes

    def see_times(self, names: Iterable[Hashable]) -> None:
        for name in names:
            if len(self.timestamps) < MAX_FEATURES:
                self.timestamps.add(name)
            self._add(
                name,
                f"{name!r} is a timestamp, and is left out. To learn from its hour and weekday, "
                f"give --calendar {name}; to use it as it is, name it in --field or --categorical",
            )

    def see_label(self, target: str, text: str, label: Hashable) -> None:
        """Text that was read as a number."""
        if len(self._spellings) < MAX_CLASSES:
            first = self._spellings.setdefault(label, text)
            if first != text:
                self._add(
                    target,
                    f"the labels {first!r} and {text!r} are one number, and so one class. "
                    f"If they are different codes, give --categorical {target}",
                )

    def see_missing_label(self, target: str, text: str) -> None:
        """A region or a blood test may really be NA."""
        if text.isalpha() and text.lower() != "nan":
            self._add(
                (target, "missing"),
                f"the label {text!r} counts as missing, so its samples are not learnt. "
                f"If it is a class, give --categorical {target}",
            )

    def see_categories(self, table: Table) -> None:
        """Without its schema, a decimal from Kafka Connect is short base64 text."""
        for name, values in zip(table.textual, table.categories, strict=True):
            if (seen := self._undecided.setdefault(name, set())) is None:
                continue
            seen.update(values[: 4 * _ENOUGH])
            fits = all(isinstance(value, str) and _BASE64.fullmatch(value) for value in seen)
            if fits and len(seen) >= _ENOUGH and _are_numbers(seen):
                self._add(
                    name,
                    f"{name!r} looks like decimals in base64, such as {min(seen)!r}, and each is "
                    "learnt as a category. Set decimal.handling.mode=double in Debezium, or "
                    "value.converter.decimal.format=NUMERIC or "
                    "value.converter.schemas.enable=true in any connector",
                )
            if not fits or len(seen) >= 4 * _ENOUGH:
                self._undecided[name] = None
        if len(self._undecided) > 2**15:
            self._undecided.clear()

    def _add(self, name: Hashable, note: str) -> None:
        if len(self._notes) < _MOST:
            self._notes.setdefault(name, note)


def _are_numbers(values: set[str]) -> bool:
    """Words and codes of four letters are base64 too, but have no padding, and one case."""
    text = "".join(value[1:] for value in values)
    mixed = all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", "[0-9+/]"))
    return mixed and ("=" in text or {*map(len, values)} == {4})
