"""A shortcut for the commonest batch of JSON: flat objects that all have the same fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

_MOST_FIELDS = 1024
_NUMBER = float | None
_SCALAR = int | float | str | bool | None


def read_uniform(
    values: Sequence[Any], is_measured: Callable[[str], bool]
) -> dict[str, Any] | None:
    """The values by column, or None unless all are like the first.

    Parsing against that one shape checks names and types on the way and makes no dicts.
    `is_measured` tells the fields whose numbers may be rounded to floats.
    """
    try:
        first = msgspec.json.decode(values[0], type=dict[str, _SCALAR])
        if len(first) > _MOST_FIELDS or all(value is None for value in first.values()):
            return None
        numeric = tuple(type(v) in (int, float) and is_measured(k) for k, v in first.items())
        rows = list(map(_parser(tuple(first), numeric), values))
    except (ValueError, TypeError, IndexError, RecursionError):
        return None
    columns = (map(attrgetter(f"f{n}"), rows) for n in range(len(first)))
    return {
        name: np.fromiter(column, np.float64, len(rows)) if is_number else list(column)
        for name, is_number, column in zip(first, numeric, columns, strict=True)
    }


@lru_cache(16)
def _parser(names: tuple[str, ...], numeric: tuple[bool, ...]) -> Callable[[Any], Any]:
    slots: list[Any] = [(f"f{n}", _NUMBER if it else _SCALAR) for n, it in enumerate(numeric)]
    shape = msgspec.defstruct(
        "Shape",
        slots,
        rename={slot: name for (slot, _), name in zip(slots, names, strict=True)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(shape).decode
