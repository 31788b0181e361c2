"""The columns of pandas, Polars and Arrow frames, in the forms that a table is made from."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np

from streamgda.data.table import MISSING, Coded, RawColumn, encode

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
        listed: list[Any] = native.to_numpy(object, na_value=None).tolist()  # it has four nulls
        return listed
    if not (declared or dtype == nw.String):
        return series.to_list()
    if series.implementation.is_polars():
        return encode(series.cast(nw.String).to_native())._replace(declared=declared)
    plain = native.cast(native.type.value_type) if declared else native
    coded = plain.dictionary_encode().combine_chunks()
    return Coded(
        coded.indices.fill_null(MISSING).to_numpy(), coded.dictionary.to_pylist(), declared
    )


def all_numbers(frame: nw.DataFrame[Any]) -> Any:
    """A frame of nothing but numbers as one matrix, which is far quicker than column by column."""
    native = frame.to_native()
    if frame.implementation.is_pandas_like():
        plain = all(dtype.kind in "fiu" for dtype in set(native.dtypes))
        return native.to_numpy(np.float64) if plain else None
    if frame.implementation.is_polars() and frame.columns:
        dtypes, double = set(native.dtypes), nw.get_native_namespace(frame).Float64
        if all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
            return (native if dtypes == {double} else native.cast(double)).to_numpy()
    return None
