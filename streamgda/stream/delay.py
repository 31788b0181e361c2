"""Holding every label back for a fixed number of predictions."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table
from streamgda.stream.plan import Plan, Said


@dataclass(frozen=True)
class _Held:
    table: Table
    said: Said
    labels: NDArray[np.int64]
    weights: NDArray[np.float64]
    due: NDArray[np.int64]  # rising: how many predictions come before each label

    def take(self, chosen: NDArray[np.bool_]) -> _Held:
        rows = np.flatnonzero(chosen)
        rest = self.labels[rows], self.weights[rows], self.due[rows]
        return _Held(self.table.take(rows), self.said.take(rows), *rest)


class Delay:
    """A label is learnt once `length` more samples have been predicted."""

    def __init__(self, length: int, sparse: bool) -> None:
        self._length = length
        self._sparse = sparse
        self._predicted = 0
        self._held: deque[_Held] = deque()

    def reorder(self, plan: Plan, last: bool) -> Plan:
        """Move the plan's labels back, and bring in those that fall due: all of them if `last`."""
        learns = plan.labels != NO_LABEL
        due = self._due(plan)[learns]
        new = int(plan.predict.sum())
        horizon = self._predicted + new + (self._length if last else 0)
        now = np.flatnonzero(learns)[due <= horizon]
        old = self._release(horizon)
        recalled = sum(len(held.due) for held in old)
        when = [self._predicted + 1 + np.arange(new), *(h.due for h in old), due[due <= horizon]]
        rows = [np.arange(new), len(plan.table) + np.arange(recalled), plan.rows[now]]
        labels = [np.full(new, NO_LABEL), *(held.labels for held in old), plan.labels[now]]
        weights = [np.ones(new), *(held.weights for held in old), plan.weights[now]]
        order = np.argsort(np.concatenate(when), kind="stable")
        return replace(
            plan,
            table=Table.concat([plan.table, *(held.table for held in old)], self._sparse),
            recalled=[*plan.recalled, *(held.said for held in old)],
            rows=np.concatenate(rows)[order],
            predict=order < new,
            labels=np.concatenate(labels)[order],
            weights=np.concatenate(weights)[order],
        )

    def keep(self, plan: Plan, said: Said) -> None:
        """Hold the labels that `reorder` left out of this plan, now that it has run."""
        due = self._due(plan)
        self._predicted += int(plan.predict.sum())
        late = (plan.labels != NO_LABEL) & (due > self._predicted)
        if late.any():
            rows, rest = plan.rows[late], (plan.labels[late], plan.weights[late], due[late])
            self._held.append(_Held(plan.table.take(rows), said.take(rows), *rest))

    def _due(self, plan: Plan) -> NDArray[np.int64]:
        return np.cumsum(plan.predict, dtype=np.int64) + (self._predicted + self._length)

    def _release(self, horizon: int) -> list[_Held]:
        released = []
        while self._held and self._held[0].due[0] <= horizon:
            held = self._held.popleft()
            if held.due[-1] > horizon:
                self._held.appendleft(held.take(held.due > horizon))
                held = held.take(held.due <= horizon)
            released.append(held)
        return released
