"""Plain data and arrays as compressed bytes, for the parts of a snapshot that only report."""

from __future__ import annotations

import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.errors import ModelFileError


def compress(content: Any) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(content, enc_hook=_store_array), 1)


def expand(data: bytes, kind: Any, name: str) -> Any:
    try:
        return msgspec.msgpack.decode(zlib.decompress(data), type=kind, ext_hook=_load_array)
    except (msgspec.DecodeError, zlib.error, ValueError, TypeError) as error:
        raise ModelFileError(f"a stored {name} is damaged: {error}") from None


def hashable(values: list[Any]) -> tuple[Any, ...]:
    """Tuples are stored as lists."""
    return tuple([hashable(value) if isinstance(value, list) else value for value in values])


def _store_array(array: NDArray[Any]) -> msgspec.msgpack.Ext:
    """All first bytes, then all second ones and so on, since the high bytes of numbers repeat."""
    planes = np.ravel(array).view(np.uint8).reshape(-1, array.itemsize).T.tobytes()
    return msgspec.msgpack.Ext(0, msgspec.msgpack.encode((array.dtype.str, array.shape, planes)))


def _load_array(_: int, data: memoryview) -> NDArray[Any]:
    dtype, shape, planes = msgspec.msgpack.decode(data)
    cells = np.frombuffer(planes, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.copy()
    array: NDArray[Any] = cells.view(dtype).reshape(shape)
    return array
