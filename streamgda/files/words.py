"""Lines cut into words, all at once, for the formats whose rows differ in length."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.files.lines import Lines

MOST_CELLS = 1 << 22  # in one block, once its zeros are written out


class Words(NamedTuple):
    """The words of the lines that have any, end to end."""

    texts: pl.Series
    rows: NDArray[np.int64]  # (words,) an index into `lines`
    places: NDArray[np.int64]  # (words,) within the row
    lines: NDArray[np.int64]  # (rows,)


def line_series(block: Lines) -> pl.Series:
    return pl.Series(block.utf8().splitlines(), dtype=pl.Binary).cast(pl.String)


def find_words(lines: pl.Series, pattern: str, first_line: int) -> Words:
    lists = lines.str.extract_all(pattern)
    counts = lists.list.len().to_numpy().astype(np.int64)
    used = np.flatnonzero(counts)
    rows = np.repeat(np.arange(len(used)), counts[used])
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[used][rows]
    return Words(lists.explode(empty_as_null=False), rows, places, first_line + used)
