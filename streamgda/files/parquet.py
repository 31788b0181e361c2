"""Parquet files. A row's number, counted from 1, stands in for its line."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.table import PANDAS_INDEX, Coded
from streamgda.events.blocks import Columns
from streamgda.files.base import FileError, Reader
from streamgda.files.frames import encode
from streamgda.files.spelling import SAMPLE_ROWS, classify

_CELLS_IN_BLOCK = 1 << 19
_BLOCKS_IN_READ = 8
_TEXT = pl.String, pl.Categorical, pl.Enum


class Parquet(Reader):
    kind = "parquet"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._scan = pl.scan_parquet(file).drop(pl.selectors.starts_with(PANDAS_INDEX))
        self._rows, self._done = _collect(self._scan.select(pl.len())).item(), 0
        if not self._rows:
            raise FileError("the file has no rows")
        self.progress = lambda: self._done / self._rows
        sample = [
            leaf for part in _collect(self._scan.head(SAMPLE_ROWS)) for leaf in _flatten(part)
        ]
        texts = {c.name: c.cast(pl.String) for c in sample if isinstance(c.dtype, _TEXT)}
        self._width, self.categorical = len(sample), classify(texts, {})[1]

    def _blocks(self, exact: Callable[[str], bool] | None) -> Iterator[Columns]:
        size = min(max(_CELLS_IN_BLOCK // max(self._width, 1), 256), 1 << 15)
        # Slices, because Polars's own batches read ahead by as much as they like.
        for start in range(0, self._rows, size * _BLOCKS_IN_READ):
            for frame in _collect(self._scan.slice(start, size * _BLOCKS_IN_READ)).iter_slices(
                size
            ):
                columns = {
                    leaf.name: _column(leaf, exact is None or exact(leaf.name))
                    for column in frame
                    for leaf in _flatten(column)
                }
                lines = self._done + 1 + np.arange(frame.height)
                self._done += frame.height
                yield Columns(columns, lines)


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FileError(f"the Parquet file is damaged: {str(error).splitlines()[0]}") from None


def _flatten(column: pl.Series) -> Iterator[pl.Series]:
    """Structs and lists become dotted names, as in JSON events."""
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.Struct):
        parts = {part.name: part for part in column.struct.unnest()}
    elif isinstance(column.dtype, pl.List):
        longest = column.list.len().fill_null(0).to_numpy().max()
        if longest > MAX_FEATURES:
            raise FileError(
                f"column {column.name!r} has a list of {longest:,} values,"
                f" and a model takes {MAX_FEATURES:,} features"
            )
        parts = {str(i): column.list.get(i, null_on_oob=True) for i in range(longest)}
    else:
        yield column
        return
    for name, part in parts.items():
        yield from _flatten(part.rename(f"{column.name}.{name}"))


def _column(cells: pl.Series, exact: bool) -> Any:
    if cells.dtype.is_integer() and exact:
        codes, values = encode(cells.cast(pl.String))
        return Coded(codes, values.cast(cells.dtype).to_list())
    if cells.dtype.is_decimal() and exact:
        cells = cells.cast(pl.String)
    if isinstance(cells.dtype, pl.Duration):
        cells = cells.dt.total_seconds(fractional=True)
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    if cells.dtype == pl.Boolean:
        return Coded(cells.cast(pl.Int32).fill_null(-1).to_numpy(), [False, True])
    if cells.dtype == pl.Binary:  # some writers do not mark their text as such
        cells = pl.Series([v.decode(errors="backslashreplace") if v else None for v in cells])
    codes, values = encode(cells.cast(pl.String))
    return Coded(codes, values.to_list())
