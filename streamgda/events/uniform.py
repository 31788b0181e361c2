"""A shortcut for the commonest batch of JSON: flat objects that all have the same fields."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

_MOST_FIELDS = 1024
_CACHED_CELLS = 4096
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
        numeric = [k for k, v in first.items() if type(v) in (int, float) and is_measured(k)]
        names = tuple(dict.fromkeys([*numeric, *first]))
        columns = _columns(values, _parser(names, len(numeric)), len(numeric), len(names))
    except (ValueError, TypeError, IndexError, RecursionError):
        return None
    return first | dict(zip(names, columns, strict=True))


def _columns(
    values: Sequence[Any], parse: Callable[[Any], Any], numeric: int, width: int
) -> list[Any]:
    """A few rows at a time, so that their floats are made and freed in the processor's cache."""
    numbers, step = np.empty((numeric, len(values))), 1 + _CACHED_CELLS // width
    others: dict[str, list[Any]] = {f"f{n}": [] for n in range(numeric, width)}
    # `struct` is the quickest way from floats to an array. Its "?" takes any other value.
    pack = struct.Struct(f"{numeric}d{width - numeric}?0d").pack
    for start in range(0, len(values), step):
        rows = [*map(parse, values[start : start + step])]
        for slot, column in others.items():
            column += map(attrgetter(slot), rows)
        try:
            block = np.frombuffer(b"".join(starmap(pack, map(astuple, rows))))
        except struct.error:  # a null
            block = np.array([astuple(row)[:numeric] for row in rows], float)
        numbers[:, start : start + step] = block.reshape(len(rows), -1)[:, :numeric].T
    return [*numbers, *others.values()]


@lru_cache(16)
def _parser(names: tuple[str, ...], numeric: int) -> Callable[[Any], Any]:
    slots: list[Any] = [(f"f{n}", _NUMBER if n < numeric else _SCALAR) for n in range(len(names))]
    rename = {slot: name for (slot, _), name in zip(slots, names, strict=True)}
    shape = msgspec.defstruct("Shape", slots, rename=rename, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(shape).decode
