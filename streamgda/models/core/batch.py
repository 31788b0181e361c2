"""Batches in the caller's types: NumPy, and through narwhals pandas, Polars and Arrow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from streamgda.data.frames import all_numbers, read_frame, read_series
from streamgda.data.limits import MAX_CLASSES
from streamgda.data.table import MISSING, Coded, RawColumn, Reasons, Table, cells, encode
from streamgda.data.values import ValueRule, check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.models.core.running import as_kernel_array
from streamgda.models.core.schema import Schema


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
        self._frame: nw.DataFrame[Any] | None = None
        self.width = 0  # of a plain array
        if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
            self.table, reasons = Table.from_rows(data, schema.rule)
        elif isinstance(data, np.ndarray | list | tuple | Renamed):
            given = data if isinstance(data, Renamed) else Renamed(_as_matrix(data))
            data, names = given.data, given.names
            if names is None:
                names, self.width = schema.name_columns(data.shape[1]), data.shape[1]
            source = data if isinstance(data, np.ndarray) else _as_frame(data)
            self.table, reasons = _read_columns(source, names, schema.rule)
        else:
            self._frame = frame = _as_frame(data)
            schema.check_not_positional(frame.columns)
            self.table, reasons = _read_columns(frame, frame.columns, schema.rule)
        _raise_first(reasons)

    def checked(self) -> Table:
        _raise_first(self.table.out_of_range())
        return self.table

    def series(self, values: NDArray[Any]) -> Any:
        frame = self._frame
        if frame is None:
            return values
        if frame.implementation.is_pandas_like():
            pandas, index = nw.get_native_namespace(frame), frame.to_native().index
            return pandas.Series(values, index, values.dtype, copy=False)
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
        frame, kinds = self._frame, {*map(type, classes)}
        natural = len(kinds) == 1 and isinstance(classes[0], int | float | np.number | np.bool_)
        if natural and not (best < 0).any() and (plain := np.array(classes)).tolist() == [*classes]:
            return self.series(plain[best])
        if frame is None or frame.implementation.is_pandas_like():
            return self.series(np.fromiter([*classes, None], object)[best])
        dtype = None
        if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
            if frame.implementation.is_polars():
                dtype = nw.Object
            else:
                classes = [*map(str, classes)]
        options = nw.new_series("", [None, *classes], dtype, backend=frame.implementation)
        return options[best + 1].to_native()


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


def _read_columns(
    source: NDArray[Any] | nw.DataFrame[Any], names: Sequence[Hashable], rule: ValueRule
) -> tuple[Table, Reasons]:
    all_measured = (rule.categorical | rule.text).isdisjoint(names)
    if isinstance(source, np.ndarray):
        if all_measured and source.dtype.kind in "fiu":
            return Table.from_numbers(names, rule.blank(source).astype(np.float64, copy=False)), {}
        return Table.from_columns(dict(zip(names, source.T, strict=True)), len(source), rule)
    if all_measured and not rule.missing and (numbers := all_numbers(source)) is not None:
        return Table.from_numbers(names, numbers), {}
    renamed = dict(zip(source.columns, names, strict=True))
    columns = {renamed[name]: column for name, column in read_frame(source).items()}
    return Table.from_columns(columns, len(source), rule)


def _one_for_each_row(data: Any, size: int, what: str) -> RawColumn:
    """An array is numeric."""
    plain = isinstance(data, np.ndarray | list)
    series = data if plain else nw.from_native(data, series_only=True, pass_through=True)
    values: Any = read_series(series) if isinstance(series, nw.Series) else data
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


def as_it_lies(numbers: Floats) -> tuple[Floats, bool]:
    """A matrix for kernels that read either layout, and whether it has a row for each column."""
    by_column = not numbers.flags.c_contiguous and numbers.strides[0] < numbers.strides[1]
    return as_kernel_array(numbers.T if by_column else numbers, np.float64), by_column
