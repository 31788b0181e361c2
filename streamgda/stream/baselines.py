"""Two answers that need no model, to judge an accuracy by."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL

BASELINES = ("majority", "last label")


@dataclass
class Baselines:
    """Both see a label when the models do, so a delay costs them too."""

    counts: list[int] = field(default_factory=list)  # by class
    majority: int = NO_LABEL  # on a tie, the class that got there first
    last: int = NO_LABEL

    def run(self, labels: NDArray[np.int64], seen: NDArray[np.int64]) -> NDArray[np.int64]:
        """Learn `labels`. Answer (2, predictions), each made after `seen` of them."""
        added = np.bincount(labels, minlength=len(self.counts))
        before = np.zeros_like(added)
        before[: len(self.counts)] = self.counts
        # Sorted by class, a label's rank within its class is how often it has come so far.
        order = np.argsort(labels.astype(np.min_scalar_type(len(added))), kind="stable")
        running = np.empty_like(labels)
        running[order] = np.arange(len(labels)) + np.repeat(before + added - added.cumsum(), added)
        most = np.maximum.accumulate(np.concatenate([[before.max(initial=0)], running + 1]))
        leaders = np.concatenate([[self.majority], labels[most[1:] > most[:-1]]])
        majority = leaders[most - most[0]]
        last = np.concatenate([[self.last], labels])
        self.counts = (before + added).tolist()
        self.majority, self.last = int(majority[-1]), int(last[-1])
        return np.array([majority[seen], last[seen]])
