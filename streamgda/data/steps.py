"""What a model is told to do with a table's rows, and what it answers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_LABEL = -1


@dataclass(frozen=True)
class Steps:
    """Steps to take in order. Each predicts one row, learns it, or predicts and then learns it.

    A late label is two steps on one row: one that predicts and a later one that learns.
    """

    rows: NDArray[np.int64]  # (steps,) the table row of each step
    predict: NDArray[np.bool_]  # (steps,)
    labels: NDArray[np.int64]  # (steps,) an index into `classes`, or NO_LABEL to learn nothing
    weights: NDArray[np.float64]  # (steps,)
    classes: Sequence[Hashable]
    # (rows, voters, classes) the `votes` of rows that an earlier run predicted, and zero elsewhere.
    # It may stop short along its last two axes.
    votes: NDArray[np.float64] | None = None

    def take(self, chosen: NDArray[Any] | slice) -> Steps:
        rest = self.labels[chosen], self.weights[chosen], self.classes, self.votes
        return Steps(self.rows[chosen], self.predict[chosen], *rest)

    def without_labels(self, chosen: slice | list[int] = slice(None)) -> Steps:
        labels = self.labels.copy()
        labels[chosen] = NO_LABEL
        return replace(self, labels=labels)


@dataclass(frozen=True)
class Predictions:
    """One model's predictions, by table row."""

    classes: Sequence[Hashable]  # the model's classes after the run, in the order first learnt
    probabilities: NDArray[np.float64]  # (rows, classes)
    best: NDArray[np.int64]  # (rows,) an index into `classes`; NO_LABEL where there is no answer
    known: NDArray[np.int64]  # (rows,) only `classes[:known]` had been learnt at that step
    votes: NDArray[np.float64]  # (rows, voters, classes); only a mix of members has voters

    def take(self, rows: NDArray[Any] | slice) -> Predictions:
        rest = self.best[rows], self.known[rows], self.votes[rows]
        return Predictions(self.classes, self.probabilities[rows], *rest)

    def labels(self) -> list[Hashable | None]:
        return list(map([*self.classes, None].__getitem__, self.best.tolist()))

    def distributions(self) -> list[dict[Hashable, float]]:
        return [
            dict(zip(self.classes, row[:known], strict=False))
            for row, known in zip(self.probabilities.tolist(), self.known.tolist(), strict=True)
        ]
