"""Parquet files. A row's number, counted from 1, stands in for its line."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from streamgda.data.frames import read_frame
from streamgda.events.blocks import Columns
from streamgda.files.base import Expected, FileError, FileReader
from streamgda.files.tables.spelling import SAMPLE_ROWS, classify

_CELLS_IN_BLOCK = 1 << 19
_BLOCKS_IN_READ = 8


class Parquet(FileReader):
    kind = "parquet"

    def __init__(self, file: BinaryIO, expected: Expected) -> None:
        super().__init__()
        self._scan = pl.scan_parquet(file)
        self._rows, self._done = _collect(self._scan.select(pl.len())).item(), 0
        if not self._rows:
            raise FileError("the file has no rows")
        self.share_read = lambda: self._done / self._rows
        codes = pl.selectors.by_name(_pandas_categories(file), require_all=False)
        self._scan = self._scan.cast({codes & pl.selectors.integer(): pl.String})
        self._scan = self._scan.cast({codes & pl.selectors.string(): pl.Categorical})
        sample = _collect(self._scan.head(SAMPLE_ROWS))
        self._width = int(sample.estimated_size()) // (8 * sample.height)  # nested cells count too
        texts = sample.select(pl.selectors.string()).to_dict()
        self.categorical = classify(texts, Expected(missing=expected.missing), ",")[1]

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        size = min(max(_CELLS_IN_BLOCK // max(self._width, 1), 256), 1 << 15)
        # Slices, because Polars's own batches read ahead by as much as they like.
        for start in range(0, self._rows, size * _BLOCKS_IN_READ):
            part = _collect(self._scan.slice(start, size * _BLOCKS_IN_READ))
            for frame in part.iter_slices(size):
                lines = self._done + 1 + np.arange(frame.height)
                self._done += frame.height
                yield Columns(read_frame(frame), lines)


def _pandas_categories(file: BinaryIO) -> list[str]:
    """Only pandas' own metadata tells that a column of whole numbers was a category."""
    try:
        columns = json.loads(pl.read_parquet_metadata(file)["pandas"])["columns"]
        return [c["field_name"] for c in columns if c["pandas_type"] == "categorical"]
    except (LookupError, TypeError, ValueError):
        return []


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FileError(f"the Parquet file is damaged: {str(error).splitlines()[0]}") from None
