"""The model file: a marker, a version, a checksum, and one MessagePack map of plain data."""

from __future__ import annotations

import datetime
import struct
import zlib
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.errors import ModelFileError
from streamgda.kernels.state import LEVELS
from streamgda.models.core.members import Member
from streamgda.models.core.schema import Names
from streamgda.models.core.state import ModelState

MARKER = b"streamgda model\n"
VERSION = 2
_HEADER = struct.Struct(f"<{len(MARKER)}sII")

# Types of labels and feature names that MessagePack would lose, each with its way back from text.
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    int: int,
    Decimal: Decimal,
    datetime.date: datetime.date.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
}
_TEXT_TYPES = {kind.__name__: read for kind, read in _FROM_TEXT.items()}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, "list": list}
_SIGNED: tuple[str, ...] = ("mean", "curvature", "pull", "levels", "last", "last_wild")
_SIGNED += ("own", "pooled", "centre", "means", "codes", "bias", "heights", "slopes", "effects")
_MATRICES = ("own", "pooled")


class Document(msgspec.Struct):
    kind: str
    settings: dict[str, Any]
    classes: list[Any]
    numeric: list[Any]
    textual: list[Any]
    values: list[tuple[int, str | bool]]  # an index into `textual`, and the category
    width: int
    notes: list[str]
    metadata: dict[str, Any]
    arrays: dict[str, memoryview]  # little-endian; a stack of matrices as its lower triangles
    members: tuple[Member, ...] = ()  # empty in format 1
    columns: list[int] = []
    declared: list[Any] = []
    exact_codes: bool = False


def encode(state: ModelState, kind: str, metadata: dict[str, Any]) -> bytes:
    names, statistics, notes = state.contents()
    textual = {name: None for name, _ in names.values}
    slots = {name: slot for slot, name in enumerate(textual)}
    document = Document(
        kind,
        {name: _tag(value) for name, value in state.settings.items()},
        [*map(_tag, names.classes)],
        [*map(_tag, names.numeric)],
        [*map(_tag, textual)],
        [(slots[name], value) for name, value in names.values],
        names.width,
        notes,
        metadata,
        {name: _cells(name, array) for name, array in statistics.items() if array.size},
        state.recipe.members,
        names.columns,
        [*map(_tag, names.declared)],
        state.rule.exact_codes,
    )
    try:
        body = msgspec.msgpack.encode(document)
    except (TypeError, UnicodeError, OverflowError) as error:
        raise ModelFileError(f"the model cannot be saved: {error}") from None
    return _HEADER.pack(MARKER, VERSION, zlib.crc32(body)) + body


def decode(data: bytes) -> Document:
    if not data.startswith(MARKER):
        raise ModelFileError("this is not a streamgda model, or its beginning is damaged")
    if len(data) < _HEADER.size:
        raise ModelFileError("the model is damaged: it was cut short")
    _, version, checksum = _HEADER.unpack_from(data)
    if version > VERSION:
        raise ModelFileError(
            f"the model has format version {version}, which is newer than the version {VERSION} "
            "that this streamgda reads; upgrade streamgda"
        )
    body = memoryview(data)[_HEADER.size :]
    if version < 1 or zlib.crc32(body) != checksum:
        raise ModelFileError("the model is damaged or was cut short: its checksum does not match")
    return msgspec.msgpack.decode(body, type=Document)


def read_settings(document: Document) -> dict[str, Any]:
    return {name: _untag(value) for name, value in document.settings.items()}


def read_names(document: Document) -> Names:
    textual = [*map(_untag, document.textual)]
    names = Names(
        [*map(_untag, document.classes)],
        [*map(_untag, document.numeric)],
        [(textual[slot], value) for slot, value in document.values],
        document.columns,
        [*map(_untag, document.declared)],
        document.width,
    )
    groups = names.classes, names.numeric, names.values, names.columns
    if any(len(set(group)) < len(group) for group in groups):
        raise ValueError("a name is there twice")
    return names


def read_arrays(arrays: dict[str, memoryview], views: dict[str, NDArray[Any]]) -> None:
    """Fill an empty model's statistics."""
    for name, view in views.items():
        if not view.size:
            continue
        cells = np.frombuffer(arrays[name], view.dtype.newbyteorder("<"))
        signed = name.endswith(_SIGNED)
        finite = ~np.isinf(cells) if name.endswith("means") else np.isfinite(cells)
        most = LEVELS if name == "ranges.distinct" else np.inf  # kernels index by it
        if not finite.all() or not (signed or ((cells >= 0) & (cells <= most)).all()):
            raise ValueError(f"{name} holds an impossible number")
        if name.endswith(_MATRICES):
            lower = np.tri(view.shape[1], dtype=bool)
            for matrix, triangle in zip(view, cells.reshape(len(view), -1), strict=True):
                matrix[lower] = matrix.T[lower] = triangle
        else:
            view[...] = cells.reshape(view.shape)


def check_components(state: ModelState) -> None:
    """Kernels index by these."""
    sizes = state.schema.sizes
    for mixture in state.statistics.mixtures:
        labels, codes = mixture.components.labels, mixture.components.codes
        filled = mixture.components.filled <= len(labels) and mixture.hand < len(labels)
        known = ((codes >= -1) & (codes < sizes.values)).all() and labels.max() < sizes.classes
        if not (filled and known):
            raise ValueError("the components do not fit the classes and values")


def _cells(name: str, array: NDArray[Any]) -> memoryview:
    if name.endswith(_MATRICES):
        lower = np.tri(array.shape[1], dtype=bool)
        array = np.array([matrix[lower] for matrix in array])
    return np.ascontiguousarray(array.ravel(), array.dtype.newbyteorder("<")).data.cast("B")


def _tag(value: Any) -> Any:
    """The value itself where MessagePack keeps its type, and otherwise [type, contents]."""
    kind = type(value)
    if value is None or kind in (str, bool, float, bytes) or (kind is int and abs(value) < 2**63):
        return value
    if kind in _FROM_TEXT:
        return [kind.__name__, str(value)]
    if kind in _CONTAINERS.values():
        return [kind.__name__, [*map(_tag, value)]]
    if kind is dict:
        return ["dict", [*map(_tag, value.items())]]
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        return ["numpy", [value.dtype.str, value.item()]]
    raise ModelFileError(
        f"the model cannot be saved: {value!r} is a {kind.__name__}, and a model file holds only "
        "plain data; use text, numbers, dates or tuples of them as labels and feature names"
    )


def _untag(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, contents = value
    if kind == "numpy":
        return np.dtype(contents[0]).type(contents[1])
    if kind in _TEXT_TYPES:
        return _TEXT_TYPES[kind](contents)
    return (dict if kind == "dict" else _CONTAINERS[kind])(map(_untag, contents))
