"""Watching the labels, and the errors that they show."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.kernels.tallies import BLOCK
from streamgda.stream.drift.alarms import Alarm, Change
from streamgda.stream.drift.rates import Rates

_FIRST_LABELS = 1000
# Labels have stopped after a wait of this many samples, and this many times the longest so far.
_LEAST_WAIT, _LONGER = 200, 5
_LEAST_LABELS = 20


class OutcomeWatch:
    def __init__(self) -> None:
        self.rates = Rates([True])
        self.wrong = np.zeros(0, bool)  # the scored predictions that do not fill a block yet
        self.labels = self.arrivals = self.wait = self.longest_wait = 0
        self.classes: list[int] = []  # the first two

    def errors(self, events: NDArray[np.int64], wrong: NDArray[np.bool_]) -> Iterator[Alarm]:
        """Take predictions that were scored at those events."""
        held, wrong = len(self.wrong), np.concatenate([self.wrong, wrong])
        whole = len(wrong) // BLOCK * BLOCK
        counts = wrong[:whole].reshape(-1, 1, 1, BLOCK).sum(axis=3, dtype=np.uint8)
        self.wrong, at = wrong[whole:], 0
        while at < len(counts):
            taken, finding = self.rates.advance(counts[at:])
            at += taken
            if finding:
                recent = self.rates.history[-int(finding.windows[0]) // BLOCK :]
                before, after = finding.before.item(), float(recent.mean()) / BLOCK
                if after > before:
                    change = Change("errors", None, before, after, after - before)
                    yield Alarm(int(events[at * BLOCK - 1 - held]), [change])

    def one_class(
        self,
        events: NDArray[np.int64],
        labels: NDArray[np.int64],
        classes: Sequence[Hashable],
        default: int,
    ) -> Iterator[Alarm]:
        due, self.labels = _FIRST_LABELS - self.labels, self.labels + len(labels)
        self.classes = sorted({*self.classes, *labels[: max(due, 0)].tolist()})[:2]
        if 0 < due <= len(labels) and len({*self.classes, default} - {NO_LABEL}) == 1:
            only = str(classes[self.classes[0]])
            change = Change("one_class", None, 0, _FIRST_LABELS, _FIRST_LABELS, only)
            yield Alarm(int(events[due - 1]), [change])

    def stops(
        self, first: int, samples: NDArray[np.int64], arrived: NDArray[np.bool_]
    ) -> Iterator[Alarm]:
        """A wait is a run of samples between two labels. Row 0 is event `first`."""
        unlabelled, rows = samples[~arrived[samples]], np.flatnonzero(arrived)
        earlier, self.arrivals = self.arrivals, self.arrivals + len(rows)
        if not (len(unlabelled) or self.wait):
            return
        starts = np.concatenate([[-self.wait], np.searchsorted(unlabelled, rows)])
        waits = np.diff(starts, append=len(unlabelled))
        longest = np.maximum.accumulate(np.concatenate([[self.longest_wait], waits[:-1]]))
        limits = np.maximum(_LONGER * longest, _LEAST_WAIT)
        for n in np.flatnonzero((waits >= limits) & (starts + limits > 0)).tolist():
            if earlier + n >= _LEAST_LABELS:
                before, after = int(longest[n]), int(limits[n])
                change = Change("labels_stopped", None, before, after, after - before)
                yield Alarm(first + int(unlabelled[starts[n] + after - 1]), [change])
        self.wait, self.longest_wait = int(waits[-1]), int(longest[-1])
