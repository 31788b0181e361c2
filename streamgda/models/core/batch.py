"""Batches in the caller's types: arrays, frames and lists, with their labels and weights."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import MAX_CLASSES
from streamgda.data.table import MISSING, Coded, RawColumn, Reasons, Table, cells, encode
from streamgda.data.values import ValueRule, check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.models.core.running import as_kernel_array
from streamgda.models.core.schema import Schema

if TYPE_CHECKING:
    from streamgda.data.frames import Frame


@dataclass
class Renamed:
    """An array or a frame whose columns go by these names. Answers about it are arrays."""

    data: Any
    names: Sequence[Hashable] | None = None  # by default, their positions


class Batch:
    """The caller's rows as a table, and answers about them in the caller's type.

    The range of plain numbers is left for `checked`, as kernels see it without a further pass.
    """

    def __init__(self, data: Any, schema: Schema) -> None:
        self._frame: Frame | None = None
        self.width = 0  # of a plain array
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            self.table, reasons = Table.from_rows(data, schema.rule)
        elif isinstance(data, np.ndarray | list | tuple | Renamed):
            given = data if isinstance(data, Renamed) else Renamed(_as_matrix(data))
            data, names = given.data, given.names
            if names is None:
                names, self.width = schema.name_columns(data.shape[1]), data.shape[1]
            self.table, reasons = _read_renamed(data, names, schema.rule)
        else:
            self._frame = frame = _frames().Frame(data)
            schema.check_not_positional(frame.names)
            self.table, reasons = frame.read(frame.names, schema.rule)
        _raise_first(reasons)

    def checked(self) -> Table:
        _raise_first(self.table.out_of_range())
        return self.table

    def series(self, values: NDArray[Any]) -> Any:
        return self._frame.series(values) if self._frame else values

    def matrix(self, values: Floats, columns: Sequence[Hashable]) -> Any:
        return self._frame.matrix(values, columns) if self._frame else values

    def labels(self, classes: Sequence[Any], best: Integers) -> Any:
        """The classes at those positions, with None at -1."""
        kinds, options = {*map(type, classes)}, np.fromiter([*classes, None], object)
        natural = len(kinds) == 1 and isinstance(classes[0], int | float | np.number | np.bool_)
        if natural and not (best < 0).any() and (plain := np.array(classes)).tolist() == [*classes]:
            options = plain
        return self._frame.picked(options, best) if self._frame else options[best]


def _frames() -> Any:
    from streamgda.data import frames  # slow to import, and the commands rarely need it

    return frames


def _raise_first(reasons: Reasons) -> None:
    if reasons:
        raise BadValueError(f"row {min(reasons)}: {reasons[min(reasons)]}")


def _as_matrix(data: Any) -> NDArray[Any]:
    # A list may mix numbers, booleans and text, which NumPy would cast to one type.
    matrix = np.asarray(data) if isinstance(data, np.ndarray) else np.array(data, object)
    if matrix.ndim != 2:
        raise BadValueError(
            f"a batch needs rows of equal length, but this one has the shape {matrix.shape}"
        )
    if np.ma.isMaskedArray(data):
        return np.where(np.ma.getmaskarray(data), np.array(None), matrix)
    return matrix


def _read_renamed(data: Any, names: Sequence[Hashable], rule: ValueRule) -> tuple[Table, Reasons]:
    if not isinstance(data, np.ndarray):
        read: tuple[Table, Reasons] = _frames().Frame(data).read(names, rule)
        return read
    if data.dtype.kind in "fiu" and (rule.categorical | rule.text).isdisjoint(names):
        return Table.from_numbers(names, rule.blank(data).astype(np.float64, copy=False)), {}
    return Table.from_columns(dict(zip(names, data.T, strict=True)), len(data), rule)


def _one_for_each_row(data: Any, size: int, what: str) -> RawColumn:
    """An array is numeric."""
    values: Any = data if isinstance(data, np.ndarray | list) else _frames().read_if_series(data)
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise BadValueError(f"the {what} have the shape {values.shape}; give one for each row")
        if values.dtype.kind not in "fiu" or np.ma.isMaskedArray(values):
            values = list(values) if values.dtype.kind in "mM" else values.tolist()
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif hasattr(values, "tolist") and np.ndim(values) == 1:  # pandas' arrays and indexes
        values = values.tolist()
    elif not isinstance(values, Sequence) or isinstance(values, str):
        raise BadValueError(f"the {what} are a {type(data).__name__}; give a list, array or Series")
    if (given := len(values.codes if isinstance(values, Coded) else values)) != size:
        raise BadValueError(f"there are {size:,} rows, but {given:,} {what}")
    column: RawColumn = values
    return column


def read_labels(data: Any, size: int) -> tuple[Integers, list[Any]]:
    """Each row's index into a list of labels, which may hold some that no row has."""
    labels: Any = _one_for_each_row(data, size, "labels")
    whole = size and isinstance(labels, np.ndarray) and labels.dtype.kind in "iu"
    if whole and labels.min() >= 0 and (most := int(labels.max())) < MAX_CLASSES:
        return labels.astype(np.int64, copy=False), list(range(most + 1))
    try:
        codes, classes, _ = encode(labels)
    except TypeError:
        for label in labels:
            check_label(label)
        raise
    for label in [None] if (codes == MISSING).any() else classes:
        check_label(label)
    return codes.astype(np.int64, copy=False), list(classes)


def read_weights(data: Any, size: int) -> Floats:
    if data is None or np.isscalar(data):
        return np.full(size, 1.0 if data is None else check_weight(data))
    weights = _one_for_each_row(data, size, "weights")
    if not isinstance(weights, np.ndarray):
        return np.array([*map(check_weight, cells(weights))], np.float64)
    for extreme in (weights.min(initial=0), weights.max(initial=0)):
        check_weight(extreme.item())
    return as_kernel_array(weights, np.float64)
