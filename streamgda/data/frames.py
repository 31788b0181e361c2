"""The frames of pandas, Polars and Arrow, through narwhals: reading them, and answering in kind."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import MISSING, Coded, RawColumn, Reasons, Table, encode
from streamgda.data.values import ValueRule
from streamgda.errors import BadValueError

_PANDAS_INDEX = "__index_level_"  # begins the name of an index that pandas wrote as a column


def read_frame(data: Any) -> dict[Any, RawColumn]:
    columns = nw.from_native(data, eager_only=True).iter_columns()
    return {c.name: read_series(c) for c in columns if not str(c.name).startswith(_PANDAS_INDEX)}


def read_series(series: nw.Series[Any]) -> RawColumn:
    """Whole numbers stay exact, since they may be ids or codes."""
    dtype, native = series.dtype, series.to_native()
    whole = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if dtype.is_float() or (whole and not series.null_count()):
        return series.to_numpy()
    declared = dtype in (nw.Categorical, nw.Enum)
    if series.implementation.is_pandas_like():
        if declared or (dtype == nw.String and native.dtype != object):
            codes, values = native.factorize()
            return Coded(codes, values.tolist(), declared)
        return _from_pandas(native)
    if not (declared or dtype == nw.String):
        return _from_arrow(native) if series.implementation.is_pyarrow() else series.to_list()
    if series.implementation.is_polars():
        return encode(series.cast(nw.String).to_native())._replace(declared=declared)
    coded = native.dictionary_encode().combine_chunks()
    codes = coded.indices.cast("int32").fill_null(MISSING).to_numpy()
    return Coded(codes, _from_arrow(coded.dictionary), declared)


def _from_arrow(column: Any) -> list[Any]:
    if getattr(column.type, "extension_name", "").startswith("pandas."):  # intervals and periods
        return _from_pandas(column.to_pandas())
    return list(column.to_pylist())


def _from_pandas(column: Any) -> list[Any]:
    return list(column.to_numpy(object, na_value=None))  # it has four kinds of null


def read_if_series(data: Any) -> Any:
    series = nw.from_native(data, series_only=True, pass_through=True)
    return read_series(series) if isinstance(series, nw.Series) else data


class Frame:
    """A caller's frame, and answers about its rows in the same library's types."""

    def __init__(self, data: Any) -> None:
        try:
            self._frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise BadValueError(f"the batch has two columns of one name: {error}") from None
        except TypeError:
            raise BadValueError(
                f"the batch is a {type(data).__name__}; give a NumPy array, a pandas or Polars "
                "DataFrame, an Arrow table or a list of dicts"
            ) from None
        self.names = self._frame.columns
        self._native, self._backend = self._frame.to_native(), self._frame.implementation
        self._library = self._backend.to_native_namespace()

    def read(self, names: Sequence[Hashable], rule: ValueRule) -> tuple[Table, Reasons]:
        """With its columns under these names."""
        plain = not rule.missing and (rule.categorical | rule.text).isdisjoint(names)
        if plain and (cells := self._numbers()) is not None:
            return Table.from_numbers(names, cells), {}
        renamed = dict(zip(self.names, names, strict=True))
        columns = {renamed[name]: column for name, column in read_frame(self._frame).items()}
        return Table.from_columns(columns, len(self._frame), rule)

    def _numbers(self) -> Any:
        """Nothing but numbers as one matrix, which is far quicker than column by column."""
        native = self._native
        if self._backend.is_pandas_like():
            plain = all(dtype.kind in "fiu" for dtype in set(native.dtypes))
            return native.to_numpy(np.float64) if plain else None
        if self._backend.is_polars() and self.names:
            dtypes, double = set(native.dtypes), self._library.Float64
            if all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
                return (native if dtypes == {double} else native.cast(double)).to_numpy()
        return None

    def series(self, values: NDArray[Any]) -> Any:
        if self._backend.is_pandas_like():
            return self._library.Series(values, self._native.index, values.dtype, copy=False)
        return nw.new_series("", values, backend=self._backend).to_native()

    def picked(self, options: NDArray[Any], picks: NDArray[Any]) -> Any:
        """`options[picks]`. Arrow has no type for objects, so it gets them as text."""
        if options.dtype != object or self._backend.is_pandas_like():
            return self.series(options[picks])
        listed = options.tolist()
        kinds = {type(value) for value in listed if value is not None}
        if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
            if self._backend.is_polars():  # by its first item, it would read enums as their values
                objects = self._library.Series("", [object(), *listed], self._library.Object)
                return objects[1:][picks % len(listed)]
            listed = [None if value is None else str(value) for value in listed]
        return nw.new_series("", listed, backend=self._backend)[picks % len(listed)].to_native()

    def matrix(self, values: NDArray[Any], columns: Sequence[Hashable]) -> Any:
        if self._backend.is_pandas_like():
            names = self._library.Index(columns, tupleize_cols=False)
            return self._library.DataFrame(values, self._native.index, names, copy=False)
        spell = str if len({*map(str, columns)}) == len(columns) else repr
        named = dict(zip(map(spell, columns), values.T, strict=True))
        return nw.from_dict(named, backend=self._backend).to_native()
