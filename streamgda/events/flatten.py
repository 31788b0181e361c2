"""Objects and lists inside an event become dotted names."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from streamgda.events.codecs import UnusableError

MAX_DEPTH = 32
MAX_PATH = 500  # characters, which the name of everything nested in a field repeats
_MAX_CACHED = 4096  # names of one object or list
_PLAIN = frozenset({float, int, str, bool, type(None)})
_NESTED = (dict, Mapping, list, tuple, set, np.ndarray)

Row = dict[Any, Any]


def any_nested(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, _NESTED) for kind in {*map(type, values)} - _PLAIN)


def flatten(event: Row, single: Collection[Any] = ()) -> Row:
    """The fields named in `single`, which are the target and the id, may not be nested.

    >>> flatten({"user": {"age": 31}, "at": [4, 5]})
    {'user.age': 31, 'at.0': 4, 'at.1': 5}
    """
    flat: Row = {}
    if _put(flat, event, event.values(), single, 0) != len(flat):
        dotted = ", ".join(str(name) for name in flat if "." in str(name))
        raise UnusableError("bad_value", f"two fields flatten to one name among {dotted:.300}")
    return flat


def _put(
    flat: Row, names: Iterable[Any], values: Collection[Any], single: Collection[Any], depth: int
) -> int:
    """Add fields and all that is nested in them, and say how many that made."""
    if _PLAIN.issuperset(map(type, values)):
        flat.update(zip(names, values, strict=False))
        return len(values)
    if depth == MAX_DEPTH:
        raise UnusableError("too_deep", f"the event is nested more than {MAX_DEPTH} levels deep")
    count = 0
    for name, value in zip(names, values, strict=False):
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value.item()
        if type(value) in _PLAIN or not issubclass(type(value), _NESTED):
            flat[name] = value
            count += 1
            continue
        if len(str(name)) > MAX_PATH:
            raise UnusableError("too_deep", f"a nested field's path is over {MAX_PATH} characters")
        keyed = hasattr(value, "keys")
        if name in single and len(value):
            kind = "an object" if keyed else "a list"
            raise UnusableError("bad_label", f"{name!r} must be a single value, not {kind}")
        keys = tuple(value) if keyed else range(len(value))
        dotted = _dotted if len(keys) <= _MAX_CACHED else _dotted.__wrapped__
        inner = value.values() if keyed else value
        count += _put(flat, dotted(name, keys), inner, single, depth + 1)
    return count


@lru_cache(128)
def _dotted(parent: Any, keys: Iterable[Any]) -> list[str]:
    return [f"{parent}.{key}" for key in keys]
