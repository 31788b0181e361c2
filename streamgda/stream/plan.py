"""What is to be done with a batch, and what was said about samples whose label comes later."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table


@dataclass(frozen=True)
class Said:
    """Predictions, over a partition's classes. That list only grows, so old ones stay valid."""

    best: NDArray[np.int64]  # (n, models and then baselines)
    chances: NDArray[np.float64]  # (n, classes, each model followed by its members)

    def __len__(self) -> int:
        return len(self.best)

    def take(self, rows: NDArray[np.int64]) -> Said:
        return Said(self.best[rows], self.chances[rows])

    @staticmethod
    def concat(parts: Sequence[Said], classes: int) -> Said:
        if len(parts) == 1 and parts[0].chances.shape[1] == classes:
            return parts[0]
        chances = np.zeros((sum(map(len, parts)), classes, parts[0].chances.shape[2]))
        start = 0
        for part in parts:
            chances[start : start + len(part), : part.chances.shape[1]] = part.chances
            start += len(part)
        return Said(np.concatenate([part.best for part in parts]), chances)

    def pack(self) -> list[bytes]:
        """Each row as bytes."""
        flat = np.hstack([self.best, self.chances.reshape(len(self), -1)]).astype("<f8", order="C")
        packed: list[bytes] = flat.view(f"V{8 * flat.shape[1]}").ravel().tolist()
        return packed

    @staticmethod
    def unpack(rows: Sequence[bytes], answers: int, slots: int) -> Said:
        size = max(map(len, rows))
        data = b"".join([row.ljust(size, b"\0") for row in rows])
        flat = np.frombuffer(data, "<f8").reshape(len(rows), -1)
        classes = (flat.shape[1] - answers) // slots
        chances = flat[:, answers:].reshape(len(rows), classes, slots)
        return Said(flat[:, :answers].astype(np.int64), chances)


@dataclass(frozen=True)
class Plan:
    """Steps over a table whose first rows are new samples, each predicted once and in order.

    The other rows were predicted in earlier batches, and `recalled` holds what was said then.
    """

    table: Table
    recalled: list[Said]
    rows: NDArray[np.int64]  # (steps,)
    predict: NDArray[np.bool_]  # (steps,)
    labels: NDArray[np.int64]  # (steps,) among the partition's classes, or NO_LABEL
    weights: NDArray[np.float64]  # (steps,)
