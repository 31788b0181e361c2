"""Structs of numbers and arrays that Python and kernels both read, through one address.

A struct is a table of 64-bit words: a number, or for an array its offset from the struct and its
shape. Offsets are relative, so an `Arena` that holds many structs is copied as plain bytes.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.runtime.language import LANES, Floats

Root = TypeVar("Root", bound="Struct")
_CACHE_LINE = 64  # vector loads that straddle two take up to twice as long
_FIXED_LENGTHS = {str(length): length for length in range(10)}
_FLOAT = np.dtype(np.float64)
_word_at = ctypes.c_int64.from_address


def _data(values: NDArray[Any]) -> int:
    """`values.ctypes.data`, read where NumPy's C interface has it, in a tenth of the time."""
    return _word_at(id(values) + object.__basicsize__).value


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line."""
    raw = np.zeros(math.prod(shape) + _CACHE_LINE // 8)
    return np.ndarray(shape, np.float64, raw, -_data(raw) % _CACHE_LINE)


@dataclass
class Field:
    """`keep` is "stored" in files, "cached" through growth, "scratch", or a "constant"."""

    keep: str
    dtype: np.dtype[Any]
    axes: str = ""
    blank: float = 0
    target: type[Struct] | None = None  # of a link; a list of links has the axis "*"
    name: str = ""
    word: int = 0

    def __get__(self, struct: Struct, _: type) -> Any:
        buffer, at = struct.buffer, struct.start + self.word
        words = struct.words
        if self.target is not None:
            start = struct.start + words[at] // 8
            if self.axes:
                links = range(start, start + words[at + 1])
                found: Any = [self.target(buffer, link + words[link] // 8) for link in links]
            else:
                found = self.target(buffer, start)
        else:
            shape = tuple(words[at + 1 : at + 1 + len(self.axes)])
            found = np.ndarray(shape, self.dtype, buffer, 8 * struct.start + words[at])
        struct.__dict__[self.name] = found
        return found


class Number(Field):
    def __get__(self, struct: Struct, _: type) -> Any:
        cells = struct.floats if self.dtype is _FLOAT else struct.words
        return cells[struct.start + self.word]

    def __set__(self, struct: Struct, value: Any) -> None:
        cells = struct.floats if self.dtype is _FLOAT else struct.words
        cells[struct.start + self.word] = value


def array(axes: str, dtype: Any = np.float64, keep: str = "cached", blank: float = 0) -> Any:
    """An array with a letter or a digit for each axis. `blank` is what it starts with."""
    return Field(keep, np.dtype(dtype), axes, blank)


def number(kind: type, keep: str = "cached", blank: float = 0) -> Any:
    return Number(keep, _FLOAT if kind is float else np.dtype(np.int64), blank=blank)


def constant(kind: type) -> Any:
    return number(kind, "constant")


def link(target: type[Struct], many: bool = False) -> Any:
    return Field("constant", np.dtype(np.int64), "*" * many, target=target)


class Struct:
    """Python's view of a struct."""

    fields: ClassVar[dict[str, Field]]
    size: ClassVar[int]  # in words

    def __init_subclass__(cls) -> None:
        cls.fields, cls.size = {}, 0
        for name, field in vars(cls).items():
            if isinstance(field, Field):
                field.name, field.word = name, cls.size
                cls.fields[name] = field
                cls.size += 1 + len(field.axes)

    def __init__(self, buffer: NDArray[np.int64], start: int) -> None:
        self.buffer, self.start = buffer, start
        self.words: Any = buffer.data
        self.floats: Any = self.words.cast("B").cast("d")

    @property
    def address(self) -> int:
        return _data(self.buffer) + 8 * self.start


@dataclass(frozen=True)
class Region:
    """Where an array or a number lies in an arena."""

    keep: str
    dtype: np.dtype[Any]
    blank: float
    word: int
    shape: tuple[int, ...]
    axes: tuple[str | int, ...]


class Layout:
    """Structs and their arrays, one after another. The last struct added is the root."""

    def __init__(self, lengths: Mapping[str | int, int]) -> None:
        self.regions: dict[str, Region] = {}
        self.size = self.root = 0  # in words
        self.lengths = lengths
        self._words: dict[int, int] = {}

    def add(
        self, kind: type[Struct], name: str, axes: Mapping[str, str | int] = {}, **given: Any
    ) -> int:
        """`axes` gives some letters a length or another letter. Returns a value for links."""
        start = self.root = self.size
        self.size += kind.size
        for field in kind.fields.values():
            at, path = start + field.word, f"{name}.{field.name}"
            traits = field.keep, field.dtype, field.blank
            if field.target is not None and not field.axes:
                words = [8 * (given[field.name] - start)]
            elif field.target is not None:
                words = [8 * (self.size - start), len(given[field.name])]
                for target in given[field.name]:
                    self._words[self.size] = 8 * (target - self.size)
                    self.size += 1
            elif isinstance(field, Number):
                value = given[field.name] if field.keep == "constant" else field.blank
                words = [np.array(value, field.dtype).view(np.int64).item()]
                if field.keep != "constant":
                    self.regions[path] = Region(*traits, at, (), ())
            else:
                letters = tuple(int(a) if a.isdigit() else axes.get(a, a) for a in field.axes)
                shape = tuple(self.lengths[a] if isinstance(a, str) else a for a in letters)
                length = -(-math.prod(shape) * field.dtype.itemsize // 8)
                self.size += -self.size % LANES if length >= LANES else 0
                self.regions[path] = Region(*traits, self.size, shape, letters)
                words = [8 * (self.size - start), *shape]
                self.size += length
            self._words.update(enumerate(words, at))
        return start

    def finish(self) -> None:
        """Prepare what each new arena needs, since a model's first samples wait for that."""
        self.table = np.array(list(self._words)), np.array(list(self._words.values()))
        self.numbers = np.array([r.word for r in self.regions.values() if not r.shape], np.int64)
        filled = {name: r for name, r in self.regions.items() if r.shape and all(r.shape)}
        self.blanked = [name for name, region in filled.items() if region.blank]
        self.kept = [name for name, region in filled.items() if region.keep != "scratch"]


class Arena(Generic[Root]):
    """One allocation that holds a layout's structs and arrays."""

    def __init__(self, kind: type[Root], layout: Layout) -> None:
        self.layout, self.buffer = layout, aligned(layout.size).view(np.int64)
        self.buffer[layout.table[0]] = layout.table[1]
        self.root = kind(self.buffer, layout.root)
        self.address = self.root.address
        for name in layout.blanked:
            self.view(name).fill(layout.regions[name].blank)

    def view(self, name: str) -> NDArray[Any]:
        region = self.layout.regions[name]
        return np.ndarray(region.shape, region.dtype, self.buffer, 8 * region.word)

    def stored(self, lengths: Mapping[str | int, int]) -> dict[str, NDArray[Any]]:
        """Views of the stored arrays and numbers, cut to these lengths of their axes."""
        return {
            name: self.view(name)[(*(slice(lengths.get(axis)) for axis in region.axes), ...)]
            for name, region in self.layout.regions.items()
            if region.keep == "stored"
        }

    def copy(self, layout: Layout | None = None) -> Arena[Root]:
        """The same contents, perhaps in a layout with other lengths or fewer structs."""
        twin = Arena(type(self.root), layout or self.layout)
        if twin.layout is self.layout:
            twin.buffer[:] = self.buffer
            return twin
        if twin.layout.regions.keys() == self.layout.regions.keys():
            twin.buffer[twin.layout.numbers] = self.buffer[self.layout.numbers]
            names = self.layout.kept
        else:
            names = [name for name, one in twin.layout.regions.items() if one.keep != "scratch"]
        for name in names:
            old, new = self.view(name), twin.view(name)
            corner: Any = (*map(slice, map(min, old.shape, new.shape)), ...)
            new[corner] = old[corner]
        return twin


class AddressTable:
    """A struct over arrays that exist already. It refuses any that a kernel would misread."""

    def __init__(self, kind: type[Struct], **given: Any) -> None:
        self._given, self._words = given, np.empty(kind.size, np.int64)
        self.address = address = _data(self._words)
        words: list[Any] = []
        lengths = _FIXED_LENGTHS.copy()
        for name, field in kind.fields.items():
            value = given[name]
            if field.target is not None:
                words.append(value.address - address)
            elif field.axes:
                shape, flags = value.shape, value.flags
                usable = flags.carray or (
                    field.keep == "constant" and flags.c_contiguous and flags.aligned
                )
                if not (usable and value.dtype == field.dtype and len(shape) == len(field.axes)):
                    raise TypeError(
                        f"{kind.__name__}.{name} needs {len(field.axes)} axes of {field.dtype}, "
                        "aligned, laid out by row and, if written, writeable"
                    )
                if shape != tuple(map(lengths.setdefault, field.axes, shape)):
                    raise TypeError(
                        f"{kind.__name__}.{name}'s shape {shape} does not fit the others"
                    )
                words += _data(value) - address, *shape
            else:
                words.append(np.float64(value).view(np.int64) if field.dtype.kind == "f" else value)
        self._words[:] = words
