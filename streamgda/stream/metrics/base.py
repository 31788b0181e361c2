"""What every metric is: an array of sums with update, merge and value."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = dict[str, Any]  # by figure: a number, or an array along the classes


class Scored(NamedTuple):
    """Predictions that met their label. Classes are numbered."""

    labels: NDArray[np.int64]  # (n,)
    best: NDArray[np.int64]  # (n,)
    probabilities: NDArray[np.float64] | None  # (n, classes); a baseline has none


class Figure(NamedTuple):
    title: str
    style: str = ".3f"
    is_loss: bool = False  # whether less is better

    def show(self, value: float) -> str:
        return format(value, self.style) if value == value else ""


class Metric:
    shape: ClassVar[tuple[int | None, ...]]  # of `sums`; None is an axis along the classes
    dtype: ClassVar[str] = "<i8"
    figures: ClassVar[dict[str, Figure]] = {}  # those of its values that reports show
    class_figures: ClassVar[dict[str, Figure]] = {}  # likewise, for each class

    def __init__(self) -> None:
        self.sums: NDArray[Any] = np.zeros([size or 0 for size in self.shape], self.dtype)

    def update(self, scored: Scored) -> None:
        raise NotImplementedError

    def value(self) -> Values:
        """NaN stands for a figure that is not known yet."""
        raise NotImplementedError

    def merge(self, other: Metric, numbers: NDArray[np.int64]) -> None:
        """Add `other`, whose classes have these `numbers` here."""
        cells = np.nonzero(other.sums)
        moved = (at if size else numbers[at] for at, size in zip(cells, self.shape, strict=True))
        self.sums[tuple(moved)] += other.sums[cells]

    def reserve(self, classes: int) -> None:
        if None in self.shape and classes > self.sums.shape[self.shape.index(None)]:
            room = classes + classes // 8
            grown = np.zeros([size or room for size in self.shape], self.dtype)
            grown[tuple(map(slice, self.sums.shape))] = self.sums
            self.sums = grown


def ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, np.nan)
