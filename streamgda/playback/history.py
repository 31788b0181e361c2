"""The course of a replay, in bounded memory, for the report."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.models.base import Model
from streamgda.stream.results import Result

POINTS = 512
SAMPLE_SIZE = 2000
CONFIDENCE_BINS = 10
_SAMPLE_CELLS = 2**22

Curve = NDArray[np.float64]


class History:
    """Curves over the labelled samples. Intervals double whenever there would be too many."""

    def __init__(self, sparse: bool = False) -> None:
        self.sample = Table.from_rows([])[0]  # labelled rows, drawn evenly from the whole stream
        self.sample_labels: list[Hashable] = []
        self.weight_ends: list[int] = []
        self._sparse = sparse
        self._width = 1
        self._count = self._events = 0
        self._reached = np.zeros(POINTS, np.int64)  # the number of each interval's last event
        self._tallies: dict[str, NDArray[np.float64]] = {}  # (answered and right, POINTS)
        self._bins: dict[str, NDArray[np.float64]] = {}  # (count, confidence and right, bins)
        self._weights: dict[str, list[dict[str, float]]] = {}
        self._lots = np.empty(0)
        self._random = np.random.default_rng(0)

    @property
    def stride(self) -> int:
        """How many events to add at a time, so that the weights are seen often enough."""
        return 2 * self._width

    def add(self, result: Result, models: Mapping[str, Model]) -> None:
        labelled, events = result.labelled, self._events + 1 + result.scored_at
        self._events += len(result.events)
        if not len(labelled.rows):
            return
        numbers = self._count + np.arange(len(labelled.rows))
        self._count += len(labelled.rows)
        while self._count > POINTS * self._width:
            self._widen()
        np.maximum.at(self._reached, numbers // self._width, events)
        for name, scored in result.scored.items():
            best = scored.best
            tally = self._tallies.setdefault(name, np.zeros((2, POINTS)))
            tally[0] += np.bincount(numbers // self._width, best != NO_LABEL, POINTS)
            tally[1] += np.bincount(numbers // self._width, best == labelled.labels, POINTS)
        for name in models:
            self._calibrate(name, result.scored[name], labelled)
        self._note_weights(models)
        self._draw(result.table, labelled)

    @property
    def ends(self) -> NDArray[np.int64]:
        """How many labelled samples there had been at the end of each interval."""
        return np.minimum(np.arange(0, self._count, self._width) + self._width, self._count)

    def labelled_by(self, event: int) -> float:
        """About how many samples had been labelled by that event."""
        return float(np.interp(event, self._reached[: len(self.ends)], self.ends))

    @property
    def accuracy(self) -> dict[str, Curve]:
        """Within each interval, for models and baselines; NaN where there was no answer."""
        size = len(self.ends)
        return {name: _share(t[1, :size], t[0, :size]) for name, t in self._tallies.items()}

    @property
    def cumulative(self) -> dict[str, Curve]:
        sums = {name: t[:, : len(self.ends)].cumsum(axis=1) for name, t in self._tallies.items()}
        return {name: _share(right, answered) for name, (answered, right) in sums.items()}

    @property
    def calibration(self) -> dict[str, tuple[Curve, Curve, Curve]]:
        """For each tenth of confidence: the count, the mean confidence and the accuracy."""
        return {
            name: (count, _share(confidence, count), _share(right, count))
            for name, (count, confidence, right) in self._bins.items()
        }

    @property
    def weights(self) -> dict[str, dict[str, Curve]]:
        """The weight of each member of each adaptive model, along `weight_ends`."""
        return {
            name: {member: np.array([point[member] for point in points]) for member in points[0]}
            for name, points in self._weights.items()
        }

    def _widen(self) -> None:
        self._width *= 2
        self._reached = np.pad(self._reached.reshape(-1, 2).max(axis=1), (0, POINTS // 2))
        for tally in self._tallies.values():
            tally[:, : POINTS // 2] = tally.reshape(2, -1, 2).sum(axis=2)
            tally[:, POINTS // 2 :] = 0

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

    def _note_weights(self, models: Mapping[str, Model]) -> None:
        if self.weight_ends and self._count - self.weight_ends[-1] < self._width:
            return
        if len(self.weight_ends) == POINTS:
            # Points are as far apart as intervals were at the time: thin them to today's width.
            kept = np.unique(np.array(self.weight_ends) // (2 * self._width), return_index=True)[1]
            self.weight_ends = [self.weight_ends[n] for n in kept]
            self._weights = {name: [row[n] for n in kept] for name, row in self._weights.items()}
        self.weight_ends.append(self._count)
        for name, model in models.items():
            if weights := getattr(model, "weights", None):
                self._weights.setdefault(name, []).append(weights)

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


def _share(part: Curve, whole: Curve) -> Curve:
    return part / np.where(whole > 0, whole, np.nan)
