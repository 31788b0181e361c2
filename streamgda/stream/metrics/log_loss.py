"""The mean of -ln p, where p is the probability that the true class was given."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from streamgda.stream.metrics.base import Figure, Metric, Scored, Values, ratio

_LEAST_PROBABILITY = 1e-15  # a new class has had no probability at all


def losses(labels: NDArray[np.int64], probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    given = probabilities[np.arange(len(labels)), labels]
    return -np.log(np.maximum(given, _LEAST_PROBABILITY))


class LogLoss(Metric):
    shape, dtype = (2,), "<f8"  # the sum and the count
    figures: ClassVar = {"log_loss": Figure("log loss", is_loss=True)}

    def update(self, scored: Scored) -> None:
        if scored.probabilities is not None:
            self.sums += losses(scored.labels, scored.probabilities).sum(), len(scored.labels)

    def value(self) -> Values:
        return {"log_loss": float(ratio(*self.sums))}
