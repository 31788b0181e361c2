"""Accuracy and log loss over the latest predictions of each partition."""

import numpy as np
from numpy.typing import NDArray

from streamgda.stream.metrics.base import Metric, Scored, Values, ratio
from streamgda.stream.metrics.log_loss import losses

RECENT = 1000


class Recent(Metric):
    shape, dtype = (0, 2), "<f4"  # a row for each prediction: whether it was right, and its loss

    def update(self, scored: Scored) -> None:
        labels, best = scored.labels[-RECENT:], scored.best[-RECENT:]
        loss = np.full(len(labels), np.nan)
        if scored.probabilities is not None:
            loss = losses(labels, scored.probabilities[-RECENT:])
        rows = np.array([labels == best, loss], self.dtype).T
        self.sums = np.concatenate([self.sums, rows])[-RECENT:]

    def merge(self, other: Metric, numbers: NDArray[np.int64]) -> None:
        self.sums = np.vstack([self.sums, other.sums])

    def value(self) -> Values:
        accuracy, loss = ratio(self.sums.sum(axis=0, dtype=float), len(self.sums)).tolist()
        return {"recent_accuracy": accuracy, "recent_log_loss": loss}
