"""Holding every label back for a fixed number of predictions."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.stream.labels.packing import Packed, PackedLayout, pack


@dataclass(frozen=True)
class _Delayed:
    table: Table
    predictions: Packed
    steps: Steps  # one for each row
    due: NDArray[np.int64]  # rising: how many predictions come before each label

    def take(self, chosen: NDArray[np.bool_]) -> _Delayed:
        rows = np.flatnonzero(chosen)
        rest = self.predictions[rows], self.steps.take(rows), self.due[rows]
        return _Delayed(self.table.take(rows), *rest)


class Delay:
    """A label is learnt once `length` more samples have been predicted."""

    def __init__(self, length: int, sparse: bool) -> None:
        self._length = length
        self._sparse = sparse
        self._predicted = 0
        self._held: deque[_Delayed] = deque()

    def reorder(self, table: Table, steps: Steps, last: bool) -> tuple[Table, Steps, list[Packed]]:
        """Move the labels back, and bring in those that fall due: all of them if `last`.

        Their samples are added to the table, and the list holds what was predicted for them.
        """
        due, new = self._due(steps), int(steps.predict.sum())
        horizon = self._predicted + new + (self._length if last else 0)
        now = (steps.labels != NO_LABEL) & (due <= horizon)
        old = self._release(horizon)
        recalled = sum(len(held.due) for held in old)
        when = [self._predicted + 1 + np.arange(new), *(held.due for held in old), due[now]]
        rows = [np.arange(new), len(table) + np.arange(recalled), steps.rows[now]]
        labels = [np.full(new, NO_LABEL), *(held.steps.labels for held in old), steps.labels[now]]
        weights = [np.ones(new), *(held.steps.weights for held in old), steps.weights[now]]
        order = np.argsort(np.concatenate(when), kind="stable")
        row, label = np.concatenate(rows)[order], np.concatenate(labels)[order]
        return (
            Table.concat([table, *(held.table for held in old)], self._sparse),
            Steps(row, order < new, label, np.concatenate(weights)[order], steps.classes),
            [held.predictions for held in old],
        )

    def keep(
        self,
        table: Table,
        steps: Steps,
        predictions: Mapping[str, Predictions],
        layout: PackedLayout,
    ) -> None:
        """Hold the labels that `reorder` left out of these steps, now that they have run."""
        due = self._due(steps)
        self._predicted += int(steps.predict.sum())
        late = (steps.labels != NO_LABEL) & (due > self._predicted)
        if late.any():
            held = steps.take(late)
            packed = pack(predictions, held.rows, layout)
            self._held.append(_Delayed(table.take(held.rows), packed, held, due[late]))

    def _due(self, steps: Steps) -> NDArray[np.int64]:
        return np.cumsum(steps.predict, dtype=np.int64) + (self._predicted + self._length)

    def _release(self, horizon: int) -> list[_Delayed]:
        released = []
        while self._held and self._held[0].due[0] <= horizon:
            held = self._held.popleft()
            if held.due[-1] > horizon:
                self._held.appendleft(held.take(held.due > horizon))
                held = held.take(held.due <= horizon)
            released.append(held)
        return released
