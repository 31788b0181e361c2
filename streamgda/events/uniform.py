"""A shortcut for the commonest batch of JSON: flat objects that all have the same fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, compress, cycle
from typing import Any

import msgspec
import numpy as np

_MOST_FIELDS = 1024
_CACHED_CELLS = 2048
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
        columns = _columns(values, _parser(tuple(first), numeric), numeric)
    except (ValueError, TypeError, IndexError, RecursionError):
        return None
    return dict(zip(first, columns, strict=True))


def _columns(
    values: Sequence[Any], parse: Callable[[Any], Any], numeric: tuple[bool, ...]
) -> list[Any]:
    """A few rows at a time, so that their floats are made and freed in the processor's cache."""
    width, count = len(numeric), sum(numeric)
    numbers, step = np.empty((len(values), count)), 1 + _CACHED_CELLS // width
    others: dict[int, list[Any]] = {n: [] for n in range(width) if not numeric[n]}
    for start in range(0, len(values), step):
        rows = map(msgspec.structs.astuple, map(parse, values[start : start + step]))
        cells, block = list(chain.from_iterable(rows)), numbers[start : start + step].ravel()
        block[:] = np.fromiter(compress(cells, cycle(numeric)), np.float64, len(block))
        for n, column in others.items():
            column += cells[n::width]
    measured = iter(numbers.T)
    return [others[n] if n in others else next(measured) for n in range(width)]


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
