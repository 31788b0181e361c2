"""A shortcut for the commonest batch of JSON: flat objects that all have the same fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

_MOST_FIELDS = 256
_SCALAR = int | float | str | bool | None


def read_uniform(
    values: Sequence[Any], is_measured: Callable[[str], bool]
) -> dict[str, Any] | None:
    """The values by column, or None unless all are like the first, with two or more numbers.

    Parsing against that one shape checks names and types on the way and makes no dicts.
    `is_measured` tells the fields whose numbers may be rounded to floats.
    """
    try:
        first = msgspec.json.decode(values[0], type=dict)
        numeric = tuple(type(v) in (int, float) and is_measured(k) for k, v in first.items())
        if sum(numeric) < 2 or len(first) > _MOST_FIELDS:
            return None
        rows = list(map(_parser(tuple(first), numeric), values))
    except (ValueError, TypeError, IndexError, RecursionError, msgspec.DecodeError):
        return None
    columns = (map(attrgetter(f"f{n}"), rows) for n in range(len(first)))
    return {
        name: np.fromiter(column, np.float64, len(rows)) if is_number else list(column)
        for name, is_number, column in zip(first, numeric, columns, strict=True)
    }


@lru_cache(16)
def _parser(names: tuple[str, ...], numeric: tuple[bool, ...]) -> Callable[[Any], Any]:
    slots: list[Any] = [(f"f{n}", float if number else _SCALAR) for n, number in enumerate(numeric)]
    shape = msgspec.defstruct(
        "Shape",
        slots,
        rename={slot: name for (slot, _), name in zip(slots, names, strict=True)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(shape).decode
