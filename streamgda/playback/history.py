"""The course of a replay, in bounded memory, for the report."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.kernels.runtime.language import Floats
from streamgda.models.base import Model
from streamgda.stream.metrics.base import ratio
from streamgda.stream.results import Result

POINTS = 512
SAMPLE_SIZE = 2000
CONFIDENCE_BINS = 10
_SAMPLE_CELLS = 2**22


class History:
    """Curves over the labelled samples. Intervals double whenever there would be too many."""

    def __init__(self, sparse: bool = False) -> None:
        self.sample = Table.from_rows([])[0]  # labelled rows, drawn evenly from the whole stream
        self.sample_labels: list[Hashable] = []
        self._sparse = sparse
        self._width = 1
        self._count = self._events = 0
        self._reached = np.zeros(POINTS, np.int64)  # the number of each interval's last event
        self._tallies: dict[str, Floats] = {}  # (answered and right, POINTS)
        self._bins: dict[str, Floats] = {}  # (count, confidence and right, bins)
        self._weights: dict[str, dict[str, Floats]] = {}  # by model and member, (POINTS,) sums
        self._lots = np.empty(0)
        self._random = np.random.default_rng(0)

    def stride(self, models: Mapping[str, Model]) -> int | None:
        """The most events to add at a time, if there are weights to be seen often enough."""
        has_weights = any(hasattr(model, "weights") for model in models.values())
        return max(16, 4 * self._width) if has_weights else None

    def add(self, result: Result, models: Mapping[str, Model]) -> None:
        labelled, events = result.labelled, self._events + 1 + result.scored_at
        self._events += len(result.events)
        if not len(labelled.rows):
            return
        numbers = self._count + np.arange(len(labelled.rows))
        self._count += len(labelled.rows)
        while self._count > POINTS * self._width:
            self._widen()
        intervals = numbers // self._width
        np.maximum.at(self._reached, intervals, events)
        for name, scored in result.scored.items():
            tally = self._tallies.setdefault(name, np.zeros((2, POINTS)))
            tally[0] += np.bincount(intervals, scored.best != NO_LABEL, POINTS)
            tally[1] += np.bincount(intervals, scored.best == labelled.labels, POINTS)
        for name, model in models.items():
            self._calibrate(name, result.scored[name], labelled)
            for member, weight in getattr(model, "weights", {}).items():
                sums = self._weights.setdefault(name, {}).setdefault(member, np.zeros(POINTS))
                sums += weight * np.bincount(intervals, minlength=POINTS)
        self._draw(result.table, labelled)

    @property
    def ends(self) -> NDArray[np.int64]:
        """How many labelled samples there had been at the end of each interval."""
        return np.minimum(np.arange(0, self._count, self._width) + self._width, self._count)

    def labelled_by(self, event: int) -> float:
        """About how many samples had been labelled by that event."""
        return float(np.interp(event, self._reached[: len(self.ends)], self.ends))

    @property
    def accuracy(self) -> dict[str, Floats]:
        """Within each interval, for models and baselines; NaN where there was no answer."""
        size = len(self.ends)
        return {name: ratio(t[1, :size], t[0, :size]) for name, t in self._tallies.items()}

    @property
    def cumulative(self) -> dict[str, Floats]:
        sums = {name: t[:, : len(self.ends)].cumsum(axis=1) for name, t in self._tallies.items()}
        return {name: ratio(right, answered) for name, (answered, right) in sums.items()}

    @property
    def calibration(self) -> dict[str, tuple[Floats, Floats, Floats]]:
        """For each tenth of confidence: the count, the mean confidence and the accuracy."""
        return {
            name: (count, ratio(confidence, count), ratio(right, count))
            for name, (count, confidence, right) in self._bins.items()
        }

    @property
    def weights(self) -> dict[str, dict[str, Floats]]:
        """The mean weight of each member of each adaptive model, within each interval."""
        sizes = np.diff(self.ends, prepend=0)
        return {
            name: {member: sums[: len(sizes)] / sizes for member, sums in members.items()}
            for name, members in self._weights.items()
        }

    def _widen(self) -> None:
        self._width *= 2
        self._reached = np.pad(self._reached.reshape(-1, 2).max(axis=1), (0, POINTS // 2))
        for sums in chain(*self._tallies.values(), *map(dict.values, self._weights.values())):
            sums[:] = np.pad(sums.reshape(-1, 2).sum(axis=1), (0, POINTS // 2))

    def _calibrate(self, name: str, scored: Predictions, labelled: Steps) -> None:
        answered = scored.best != NO_LABEL
        best = scored.best[answered]
        confidence = scored.probabilities[answered, best]
        bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.int64)
        totals = self._bins.setdefault(name, np.zeros((3, CONFIDENCE_BINS)))
        for total, values in zip(
            totals, (None, confidence, best == labelled.labels[answered]), strict=True
        ):
            total += np.bincount(bins, values, CONFIDENCE_BINS)

    def _draw(self, table: Table, labelled: Steps) -> None:
        """Each row draws a lot, and the lowest lots stay."""
        width = len({*self.sample.numeric, *table.numeric}) or 1
        size = min(SAMPLE_SIZE, _SAMPLE_CELLS // width)
        lots = self._random.random(len(labelled.rows))
        drawn = np.flatnonzero(lots < (self._lots.max() if len(self._lots) >= size else 1))
        if not len(drawn):
            return
        table = Table.concat([self.sample, table.take(labelled.rows[drawn])], self._sparse)
        labels = self.sample_labels + [labelled.classes[code] for code in labelled.labels[drawn]]
        lots = np.concatenate([self._lots, lots[drawn]])
        kept = np.sort(np.argsort(lots)[:size])
        self.sample, self._lots = table.take(kept), lots[kept]
        self.sample_labels = [labels[row] for row in kept.tolist()]
