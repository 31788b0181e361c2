"""One partition's monitor: it gathers what is found into one alarm for each episode."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.drift.features import FeatureWatch
from streamgda.stream.drift.outcomes import OutcomeWatch
from streamgda.stream.storage import compress, expand

_KEPT_ALARMS = 1000
_BROAD = 3  # features
_PENDING_CELLS = 2**18
_ERROR_DELAY = 128  # events that a rise in errors waits for a feature to explain it
_AFTERMATH = 2000  # events after a change of features in which more errors are no news


class Traffic(NamedTuple):
    """A batch of events. Rows count from its start, and rise."""

    table: Table
    samples: NDArray[np.int64]  # the rows that were predicted
    arrived: NDArray[np.bool_]  # whether each event brought a label
    scored_at: NDArray[np.int64]  # the rows at which a sample met its label
    labels: NDArray[np.int64]  # along `scored_at`, an index into `classes`
    best: NDArray[np.int64]  # likewise what had been predicted, or NO_LABEL
    classes: Sequence[Hashable]  # only grows
    sparse: bool = False
    position: Callable[[int], object] | None = None  # of a row
    default: int = NO_LABEL  # the class of samples that get no label
    is_ignored: Callable[[str], bool] | None = None  # of a field, which then goes unnoticed


class Monitor:
    """Small batches wait until `alarms` is read, which changes no alarm."""

    def __init__(self, events: int = 0) -> None:
        self.events = events
        self.features, self._outcomes = FeatureWatch(), OutcomeWatch()
        self._alarms: list[Alarm] = []
        self._rises: list[Alarm] = []  # of errors, each with the event at which it is due
        self._pending: list[tuple[int, Traffic]] = []  # each with the number of its first event
        self._pending_cells = 0
        self._is_ignored: Callable[[str], bool] | None = None

    def observe(self, traffic: Traffic) -> None:
        self._is_ignored = traffic.is_ignored
        self._pending.append((self.events + 1, traffic))
        self.events += len(traffic.arrived)
        self._pending_cells += (len(traffic.arrived) + 4) * (len(traffic.table.numeric) + 64)
        if self._pending_cells >= _PENDING_CELLS:
            self._test()

    @property
    def alarms(self) -> list[Alarm]:
        """The latest thousand. An alarm gains changes for as long as its episode lasts."""
        self._test()
        return self._alarms

    def missing_rates(self) -> dict[str, float]:
        rates = self.features.missing_rates()
        return {name: rate for name, rate in rates.items() if self._is_watched(name)}

    def _is_watched(self, name: str | None) -> bool:
        return not (name and self._is_ignored and self._is_ignored(name))

    def _test(self) -> None:
        pending, self._pending, self._pending_cells = self._pending, [], 0
        if not pending:
            return
        firsts, batches = zip(*pending, strict=True)
        add = self.features.add
        found = [x for first, t in pending for x in add(t.table, t.samples, first, t.sparse)]
        new: list[Alarm] = []
        for event, window, every in [*found, *self.features.test()]:
            if not (changes := [change for change in every if self._is_watched(change.feature)]):
                continue
            last = next((alarm for alarm in reversed(self._alarms + new) if alarm.features), None)
            # It may have begun with the last one, and be fainter. A broad change has many such.
            if last and event - last.event <= window * (8 if len(last.changes) > _BROAD else 2):
                last.changes += changes
            else:
                new.append(Alarm(event, changes))
        samples = np.concatenate([first - firsts[0] + t.samples for first, t in pending])
        arrived = np.concatenate([t.arrived for t in batches])
        new += self._outcomes.stops(firsts[0], samples, arrived)
        scored = [(first + t.scored_at, t.labels, t.best) for first, t in pending]
        events, labels, best = map(np.concatenate, zip(*scored, strict=True))
        new += self._outcomes.one_class(events, labels, batches[-1].classes, batches[-1].default)
        answered = best != NO_LABEL
        due, wrong = events[answered] + _ERROR_DELAY, (best != labels)[answered]
        self._rises += self._outcomes.errors(due, wrong)
        while self._rises and self._rises[0].event <= self.events:
            rise = self._rises.pop(0)
            since = [rise.event - alarm.event for alarm in self._alarms + new if alarm.features]
            if not any(0 <= events <= _AFTERMATH for events in since):
                new.append(rise)
        for alarm in sorted(new, key=lambda alarm: alarm.event):
            first, traffic = pending[bisect_right(firsts, alarm.event) - 1]
            alarm.position = (
                str(traffic.position(alarm.event - first)) if traffic.position else None
            )
            self._alarms = [*self._alarms[1 - _KEPT_ALARMS :], alarm]

    def _parts(self) -> list[Any]:
        return [self.features, self.features.rates, self._outcomes, self._outcomes.rates]

    def to_bytes(self) -> bytes:
        alarms = self.alarms
        self.features.trim()
        parts = [
            {name: x for name, x in vars(part).items() if name != "rates" and name[0] != "_"}
            for part in self._parts()
        ]
        return compress((self.events, alarms, self._rises, parts))

    @classmethod
    def from_bytes(cls, data: bytes) -> Monitor:
        monitor, kind = cls(), tuple[int, list[Alarm], list[Alarm], list[dict[str, Any]]]
        monitor.events, monitor._alarms, monitor._rises, parts = expand(data, kind, "monitor")
        for part, attributes in zip(monitor._parts(), parts, strict=True):
            vars(part).update(attributes)
        return monitor
