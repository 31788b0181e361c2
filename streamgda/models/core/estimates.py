"""The statistics as users read them. An adaptive model shows those of its first member."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from streamgda.data.values import Category
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.state import DIAGONAL, POOLED
from streamgda.models.core.state import ModelState


def symmetric(matrix: Floats) -> Floats:
    """The whole of a matrix of which kernels keep up only the lower triangle."""
    cells = matrix[:, : len(matrix)]  # its rows may be padded
    return np.where(np.tri(len(cells), dtype=bool), cells, cells.T)


def numeric_columns(state: ModelState) -> Integers:
    """Where the first member keeps each numeric feature."""
    statistics, size = state.statistics, len(state.schema.numeric)
    has_factors = statistics.memories[0].has_factors
    return statistics.factors.feature_column[:size].copy() if has_factors else np.arange(size)


def counts(state: ModelState) -> dict[Any, float]:
    memory = state.statistics.memories[0]
    weights = memory.recent.weight / memory.unit
    return dict(zip(state.schema.class_slots, weights.tolist(), strict=False))


def means(state: ModelState) -> dict[Any, Floats]:
    mean = state.statistics.memories[0].recent.mean[:, numeric_columns(state)]
    return dict(zip(state.schema.class_slots, mean, strict=False))


def component_means(state: ModelState) -> dict[Any, Floats]:
    mixture = state.statistics.mixtures[0]
    components = mixture.components
    labels = components.labels[: components.filled]
    found = components.means[: components.filled, : len(state.schema.numeric)]
    found = np.where(np.isnan(found), mixture.absent, found)
    return {label: found[labels == k] for label, k in state.schema.class_slots.items()}


def categories(state: ModelState) -> dict[Hashable, list[Category]]:
    return {name: list(values) for name, values in state.schema.categories.items()}


def wild_values(state: ModelState) -> dict[Hashable, int]:
    found = zip(state.schema.numeric, state.statistics.ranges.wild_count.tolist(), strict=False)
    return {name: int(count) for name, count in found if count}


def category_probabilities(state: ModelState) -> dict[Hashable, dict[Any, dict[Category, float]]]:
    memory, labels = state.statistics.memories[0], state.schema.class_slots
    unit = 2.0 ** (memory.tally_elapsed / memory.half_life)
    tables = {}
    for name, codes in state.schema.categories.items():
        tally = memory.tally[list(codes.values()), : len(labels)].T / unit
        tally[~tally.any(axis=1)] = tally.sum(axis=0)
        tally += memory.alpha
        chances = (tally / tally.sum(axis=1, keepdims=True)).tolist()
        tables[name] = {y: dict(zip(codes, chances[k], strict=True)) for y, k in labels.items()}
    return tables


class Covariances(Mapping[Any, Floats]):
    """A copy of the statistics that makes each class's matrix on demand.

    A thousand classes with 2,048 features each would otherwise take 31 GiB.
    """

    def __init__(self, state: ModelState) -> None:
        member, columns = state.statistics.gaussians[0], numeric_columns(state)
        memory, classes = member.memory, len(state.schema.class_slots)
        self._slots = dict(state.schema.class_slots)
        self._shape = member.shape
        count, squares = (
            cells[:classes, columns] for cells in (memory.recent.count, memory.recent.squares)
        )
        freedom = np.maximum(count - memory.ddof * memory.lost[:classes, None], 0)
        pooled = _ratio(squares.sum(0), freedom.sum(0), count.sum(0))
        own = _ratio(squares, freedom, count)
        self._variances = np.where((count > 0) & (member.shape != POOLED), own, pooled)
        self._scatter = (member.pooled if member.shape == POOLED else member.own)[:classes].copy()
        self._cells = np.ix_(columns, columns)
        weight = memory.recent.weight[:classes]
        degrees = np.maximum(weight - memory.ddof * memory.lost[:classes], 0)
        self._freedom = degrees.sum(keepdims=True) if member.shape == POOLED else degrees

    def __getitem__(self, label: Any) -> Floats:
        k = self._slots[label]
        variances = self._variances[k]
        if self._shape == DIAGONAL:
            return np.diag(variances)
        g = 0 if self._shape == POOLED else k
        scatter = symmetric(self._scatter[g])[self._cells]
        # With gaps, correlations come from the scatter, and variances from the values present.
        divisor = np.maximum(_ratio(scatter.diagonal(), variances, variances), self._freedom[g])
        root = np.sqrt(_ratio(np.ones_like(divisor), divisor, divisor))
        matrix: Floats = scatter * np.outer(root, root)
        np.fill_diagonal(matrix, variances)
        return matrix

    def __iter__(self) -> Iterator[Any]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return repr(dict(self)) if len(self) <= 32 else f"<covariances of {len(self)} classes>"


def _ratio(top: Floats, bottom: Floats, otherwise: Floats) -> Floats:
    """top / bottom, or top / otherwise where bottom is zero, or zero where both are."""
    bottom = np.where(bottom > 0, bottom, otherwise)
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 0)
