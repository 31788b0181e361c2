"""The three shapes in which topics and files hand over their input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Record(msgspec.Struct, gc=False):
    """One Kafka record."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds since 1970; -1 if unknown
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


@dataclass(frozen=True)
class Documents:
    """JSON texts, or the dicts that they stand for."""

    values: Sequence[bytes | Mapping[Any, Any] | None]
    lines: NDArray[np.int64]  # (values,) counted from 1


@dataclass(frozen=True)
class Columns:
    """Rows of a table. A column is anything that `Table.from_columns` takes."""

    columns: Mapping[str, Any]
    lines: NDArray[np.int64]  # (rows,) counted from 1, rising
    broken: Mapping[int, str] = field(default_factory=dict)  # line: why it is not among the rows


Block: TypeAlias = Sequence[Record] | Documents | Columns
