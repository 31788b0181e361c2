"""The rows of a database table that have been learnt, in eight bytes each."""

from __future__ import annotations

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

MAX_ROWS = 2**24
_UNSORTED = 2**16  # rows that gather in a set before they are sorted in


class LearntRow(NamedTuple):
    defaulted: bool


class LearntRows:
    """A row is a 62-bit hash of its key, and a last bit for whether it got the default label."""

    def __init__(self) -> None:
        self._sorted = np.zeros(0, "<i8")
        self._recent: set[int] = set()
        self._unsaved: list[int] | None = None  # kept once there is a checkpoint

    def __len__(self) -> int:
        return len(self._sorted) + len(self._recent)

    @property
    def size(self) -> int:
        return 8 * len(self)

    @property
    def is_full(self) -> bool:
        return len(self) >= MAX_ROWS

    def add(self, key: str, defaulted: bool) -> None:
        if self.is_full:
            return
        self._recent.add(code := _hash(key) | defaulted)
        if self._unsaved is not None:
            self._unsaved.append(code)
        if len(self._recent) >= _UNSORTED:
            self._sort()

    def find(self, key: str) -> LearntRow | None:
        if not len(self):
            return None
        code = _hash(key)
        at = self._sorted.searchsorted(code)
        nearest = self._sorted.item(at) if at < len(self._sorted) else None
        for defaulted in (False, True):
            if code | defaulted == nearest or code | defaulted in self._recent:
                return LearntRow(defaulted)
        return None

    def checkpoint(self, whole: bool) -> bytes:
        """All the rows, or those that have come since the last call."""
        unsaved, self._unsaved = self._unsaved, []
        if whole:
            self._sort()
        return (self._sorted if whole else np.array(unsaved, "<i8")).tobytes()

    def restore(self, data: bytes) -> None:
        self._sorted, self._unsaved = np.sort(np.frombuffer(data, "<i8")), []

    def _sort(self) -> None:
        new = np.sort(np.fromiter(self._recent, "<i8"))
        self._sorted = np.insert(self._sorted, self._sorted.searchsorted(new), new)
        self._recent = set()


def _hash(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=8).digest()) >> 2 << 1
