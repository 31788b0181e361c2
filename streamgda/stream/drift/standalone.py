"""The monitor for a Python loop."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table
from streamgda.data.values import PLAIN_RULE
from streamgda.events.codecs import UnusableError
from streamgda.events.flatten import flatten
from streamgda.kernels.tallies import BLOCK
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.drift.monitor import Monitor, Traffic

if TYPE_CHECKING:
    from streamgda.models.base import Model


class DriftMonitor:
    """Says what changed in a stream. It reads values as `model` does, if one is given."""

    def __init__(self, model: Model | None = None) -> None:
        self._rule = PLAIN_RULE if model is None else model.value_rule
        self._monitor = Monitor()
        self._classes: dict[Hashable, int] = {}
        self._waiting: list[tuple[dict[Any, Any], list[int]]] = []

    def update(
        self, x: Mapping[Any, Any], y: Hashable | None = None, y_pred: Hashable | None = None
    ) -> list[Alarm]:
        """Watch a sample, with its label and prediction if known. Return the new alarms."""
        known = self._classes
        pair = [NO_LABEL if c is None else known.setdefault(c, len(known)) for c in (y, y_pred)]
        row = dict(x)
        with suppress(UnusableError):  # then it is left out, as any unusable sample is
            row = flatten(row)
        self._waiting.append((row, pair))
        if len(self._waiting) < BLOCK:
            return []
        (rows, pairs), self._waiting = zip(*self._waiting, strict=True), []
        table, unusable = Table.from_rows(rows, self._rule)
        samples, first = np.delete(np.arange(BLOCK), list(unusable)), self._monitor.events + 1
        labels, best = np.transpose(pairs)
        arrived = labels != NO_LABEL
        scored = np.flatnonzero(arrived), labels[arrived], best[arrived], list(known)
        self._monitor.observe(Traffic(table, samples, arrived, *scored, self._rule.sparse))
        return [alarm for alarm in self.alarms if alarm.event >= first]

    @property
    def alarms(self) -> list[Alarm]:
        return self._monitor.alarms
