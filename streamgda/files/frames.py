"""Dictionary encoding of a Polars column."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def encode(cells: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
    """Each text cell's index among the distinct values, -1 for null, and those values."""
    values = cells.drop_nulls().unique(maintain_order=True)
    codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1)
    return codes.to_numpy(), values
