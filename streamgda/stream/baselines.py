"""Two answers that need no model, to judge an accuracy by."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.tallies import Leaders, follow_majority

BASELINES = ("majority", "last label")


@dataclass
class Baselines:
    """Both see a label when the models do, so a delay costs them too."""

    counts: list[int] = field(default_factory=list)  # by class
    majority: int = NO_LABEL  # on a tie, the class that got there first
    last: int = NO_LABEL

    def run(self, labels: NDArray[np.int64], seen: NDArray[np.int64]) -> NDArray[np.int64]:
        """Learn `labels`. Answer (2, predictions), each made after `seen` of them."""
        counts = np.zeros(max(len(self.counts), labels.max(initial=self.majority) + 1), np.int64)
        counts[: len(self.counts)] = self.counts
        guesses = np.empty((2, 1 + len(labels)), np.int64)
        guesses[:, 0], guesses[1, 1:] = (self.majority, self.last), labels
        job = AddressTable(Leaders, labels=guesses[1, 1:], counts=counts, leaders=guesses[0, 1:])
        follow_majority(job, self.majority)
        self.counts, (self.majority, self.last) = counts.tolist(), guesses[:, -1].tolist()
        return guesses.take(seen, axis=1)
