"""How a stream went: what became of its events, and how good the predictions were."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL

RECENT = 1000  # predictions in the rolling figures
LEAST_PROBABILITY = 1e-15  # in the log loss: a new class has had no probability at all


@dataclass
class Counters:
    events: int = 0
    predicted: int = 0
    unanswered: int = 0  # predictions made before anything was learnt
    labels: int = 0  # usable events that carried a label
    learned: int = 0
    rejected: int = 0
    tombstones: int = 0
    anonymous: int = 0  # samples with neither label nor id, which can never be learnt
    joined: int = 0  # samples that found their label by id
    early_labels: int = 0  # those of them whose label came first
    duplicate_labels: int = 0
    duplicate_samples: int = 0
    unmatched_labels: int = 0  # dropped without having found a sample
    expired: int = 0  # samples that waited too long
    evicted: int = 0  # samples that made room for newer ones
    never_labelled: int = 0  # samples that were still waiting when a replay ended
    reasons: dict[str, int] = field(default_factory=dict)  # rejects by kind

    def __add__(self, other: Counters) -> Counters:
        totals = {k: v + getattr(other, k) for k, v in vars(self).items() if k != "reasons"}
        return Counters(**totals, reasons=dict(Counter(self.reasons) + Counter(other.reasons)))


@dataclass
class Score:
    """The predictions of one model that met their label. Figures are NaN until there is one."""

    confusion: dict[tuple[Hashable, Hashable], int] = field(default_factory=dict)  # true, predicted
    loss: float = 0.0
    recent_hits: list[bool] = field(default_factory=list)
    recent_losses: list[float] = field(default_factory=list)

    def add(
        self,
        classes: Sequence[Hashable],
        labels: NDArray[np.int64],
        best: NDArray[np.int64],
        chances: NDArray[np.float64] | None = None,
    ) -> None:
        """Count predictions. `chances` is the probability that each gave to the true label."""
        answered = best != NO_LABEL
        if not answered.all():
            labels, best = labels[answered], best[answered]
            chances = None if chances is None else chances[answered]
        cells, counts = _tally(labels * len(classes) + best, len(classes) ** 2)
        true, said = (map(classes.__getitem__, n.tolist()) for n in divmod(cells, len(classes)))
        for pair, count in zip(zip(true, said, strict=True), counts.tolist(), strict=True):
            self.confusion[pair] = self.confusion.get(pair, 0) + count
        self.recent_hits += (labels[-RECENT:] == best[-RECENT:]).tolist()
        if chances is not None:
            losses = -np.log(np.maximum(chances, LEAST_PROBABILITY))
            self.loss += float(losses.sum())
            self.recent_losses += losses[-RECENT:].tolist()
        del self.recent_hits[:-RECENT], self.recent_losses[:-RECENT]

    def __add__(self, other: Score) -> Score:
        return Score(
            dict(Counter(self.confusion) + Counter(other.confusion)),
            self.loss + other.loss,
            self.recent_hits + other.recent_hits,
            self.recent_losses + other.recent_losses,
        )

    @property
    def scored(self) -> int:
        return sum(self.confusion.values())

    @property
    def accuracy(self) -> float:
        hits = sum(count for (true, said), count in self.confusion.items() if true == said)
        return _ratio(hits, self.scored)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that occurred or were predicted."""
        mentions: Counter[Hashable] = Counter()
        for (true, said), count in self.confusion.items():
            mentions[true] += count
            mentions[said] += count
        each = [2 * self.confusion.get((label, label), 0) / n for label, n in mentions.items()]
        return _ratio(sum(sorted(each)), len(each))

    @property
    def log_loss(self) -> float:
        return _ratio(self.loss, self.scored if self.recent_losses else 0)

    @property
    def recent_accuracy(self) -> float:
        return _ratio(sum(self.recent_hits), len(self.recent_hits))

    @property
    def recent_log_loss(self) -> float:
        return _ratio(sum(self.recent_losses), len(self.recent_losses))

    @property
    def labels(self) -> list[Hashable]:
        return sorted_labels({label for pair in self.confusion for label in pair})

    def matrix(self) -> NDArray[np.int64]:
        """Counts by true label (rows) and predicted label, in the order of `labels`."""
        index = {label: n for n, label in enumerate(self.labels)}
        matrix = np.zeros((len(index), len(index)), np.int64)
        for (true, said), count in self.confusion.items():
            matrix[index[true], index[said]] = count
        return matrix


def sorted_labels(labels: Iterable[Hashable]) -> list[Hashable]:
    """Numbers by size, then the others by name."""
    return sorted(
        labels, key=lambda x: (0, x, "") if isinstance(x, int | float) else (1, 0, str(x))
    )


def _tally(codes: NDArray[np.int64], size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct codes below `size`, and how often each occurs."""
    if size > len(codes):
        return np.unique(codes, return_counts=True)
    counts = np.bincount(codes)
    return np.flatnonzero(counts), counts[counts > 0]


def _ratio(total: float, count: int) -> float:
    return total / count if count else float("nan")
