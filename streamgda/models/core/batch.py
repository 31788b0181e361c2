"""Batches in the caller's types: NumPy, and through narwhals pandas, Polars and Arrow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from streamgda.data.frames import all_numbers, read_frame, read_series
from streamgda.data.table import Coded, Reasons, Table, cells, encode
from streamgda.data.values import ValueRule, check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.models.core.schema import Schema


class Batch:
    """The caller's rows as a table, and answers about them in the caller's type.

    The range of plain numbers is left for `checked`, as BLAS paths see it without a further pass.
    """

    def __init__(self, data: Any, schema: Schema) -> None:
        self._frame: nw.DataFrame[Any] | None = None
        self.width = 0  # of a plain array
        reasons: Reasons = {}
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            self.table, reasons = Table.from_rows(data, schema.rule)
        elif isinstance(data, np.ndarray | list | tuple):
            self.table, reasons = _read_array(data, schema)
            self.width = len(data[0]) if len(data) else 0
        else:
            self._frame = _as_frame(data)
            self.table, reasons = _read_frame(self._frame, schema)
        _raise_first(reasons)

    def checked(self) -> Table:
        _raise_first(self.table.out_of_range())
        return self.table

    def series(self, values: NDArray[Any]) -> Any:
        frame = self._frame
        if frame is None:
            return values
        if frame.implementation.is_pandas_like():
            native = frame.to_native()
            return nw.get_native_namespace(frame).Series(
                values, native.index, values.dtype, copy=False
            )
        if values.dtype == object:
            listed = values.tolist()
            kinds = {type(value) for value in listed if value is not None}
            if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
                if frame.implementation.is_polars():
                    return nw.new_series("", listed, nw.Object, backend="polars").to_native()
                listed = [None if value is None else str(value) for value in listed]
            return nw.new_series("", listed, backend=frame.implementation).to_native()
        return nw.new_series("", values, backend=frame.implementation).to_native()

    def matrix(self, values: Floats, columns: Sequence[Hashable]) -> Any:
        frame = self._frame
        if frame is None:
            return values
        if frame.implementation.is_pandas_like():
            pandas, index = nw.get_native_namespace(frame), frame.to_native().index
            names = pandas.Index(columns, tupleize_cols=False)
            return pandas.DataFrame(values, index=index, columns=names, copy=False)
        spell = str if len({*map(str, columns)}) == len(columns) else repr
        named = dict(zip(map(spell, columns), values.T, strict=True))
        return nw.from_dict(named, backend=frame.implementation).to_native()

    def labels(self, classes: Sequence[Any], best: Integers) -> Any:
        """The classes at those positions, with None at -1."""
        kinds = {*map(type, classes)}
        natural = len(kinds) == 1 and isinstance(classes[0], int | float | np.number | np.bool_)
        if natural and not (best < 0).any() and (plain := np.array(classes)).tolist() == [*classes]:
            return self.series(plain[best])
        return self.series(np.fromiter([*classes, None], object)[best])


def _raise_first(reasons: Reasons) -> None:
    if reasons:
        raise BadValueError(f"row {min(reasons)}: {reasons[min(reasons)]}")


def _read_array(data: Any, schema: Schema) -> tuple[Table, Reasons]:
    # A list may mix numbers, booleans and text, which NumPy would cast to one type.
    matrix = np.asarray(data) if isinstance(data, np.ndarray) else np.array(data, object)
    if np.ma.isMaskedArray(data):
        matrix = np.where(np.ma.getmaskarray(data), np.array(None), matrix)
    if matrix.ndim != 2:
        raise BadValueError(
            f"a batch needs rows of equal length, but this one has the shape {matrix.shape}"
        )
    names = schema.name_columns(matrix.shape[1])
    if matrix.dtype.kind in "fiu" and _takes_matrix(schema.rule, names):
        numbers = schema.rule.blank(matrix).astype(np.float64, copy=False)
        return Table.from_numbers(names, numbers), {}
    return Table.from_columns(dict(enumerate(matrix.T)), len(matrix), schema.rule)


def _as_frame(data: Any) -> nw.DataFrame[Any]:
    try:
        frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise BadValueError(f"the batch has two columns of one name: {error}") from None
    except TypeError:
        raise BadValueError(
            f"the batch is a {type(data).__name__}; give a NumPy array, a pandas or Polars "
            "DataFrame, an Arrow table or a list of dicts"
        ) from None
    return frame


def _read_frame(frame: nw.DataFrame[Any], schema: Schema) -> tuple[Table, Reasons]:
    names, rule = frame.columns, schema.rule
    schema.check_not_positional(names)
    numbers = all_numbers(frame) if _takes_matrix(rule, names) and not rule.missing else None
    if numbers is not None:
        return Table.from_numbers(names, numbers), {}
    return Table.from_columns(read_frame(frame), len(frame), rule)


def _takes_matrix(rule: ValueRule, names: Sequence[Hashable]) -> bool:
    return (rule.categorical | rule.text).isdisjoint(names)


def _one_dimensional(data: Any, size: int, what: str) -> Any:
    """A numeric array, or else a list."""
    series = nw.from_native(data, series_only=True, pass_through=True)
    values: Any = read_series(series) if isinstance(series, nw.Series) else data
    if isinstance(values, Coded):
        values = cells(values)
    elif isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise BadValueError(f"the {what} have the shape {values.shape}; give one for each row")
        if values.dtype.kind not in "fiu" or np.ma.isMaskedArray(values):
            values = list(values) if values.dtype.kind in "mM" else values.tolist()
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif hasattr(values, "tolist") and np.ndim(values) == 1:  # pandas' arrays and indexes
        values = values.tolist()
    elif isinstance(values, Sequence) and not isinstance(values, str):
        values = list(values)
    else:
        raise BadValueError(f"the {what} are a {type(data).__name__}; give a list, array or Series")
    if len(values) != size:
        raise BadValueError(f"there are {size:,} rows, but {len(values):,} {what}")
    return values


def read_labels(data: Any, size: int) -> tuple[Integers, list[Any]]:
    """Each row's index into a list of labels, which may hold some that no row has."""
    labels = _one_dimensional(data, size, "labels")
    whole = size and isinstance(labels, np.ndarray) and labels.dtype.kind in "iu"
    if whole and 0 <= labels.min() <= labels.max() < 4096:
        return labels.astype(np.int64, copy=False), list(range(int(labels.max()) + 1))
    try:
        codes, classes, _ = encode(labels)
    except TypeError:
        for label in labels:
            check_label(label)
        raise
    for label in classes:
        check_label(label)
    return codes.astype(np.int64, copy=False), list(classes)


def read_weights(data: Any, size: int) -> Floats:
    if data is None or np.isscalar(data):
        return np.full(size, 1.0 if data is None else check_weight(data))
    weights = _one_dimensional(data, size, "weights")
    if isinstance(weights, list):
        return np.array([*map(check_weight, weights)], np.float64)
    for extreme in (weights.min(initial=0), weights.max(initial=0)):
        check_weight(extreme.item())
    return np.ascontiguousarray(weights, np.float64)
