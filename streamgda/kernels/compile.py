"""How kernels are compiled and cached, and how Python hands them their state."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, dataclass_transform

import numba
from numba.experimental import structref
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Numba's cache watches a kernel's own file, but not the files of the kernels that it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk with all that it calls."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(**_OPTIONS)(function))


def without_dispatch(function: Function, *example: Any) -> Function:
    """The entry for arguments like these, minus a type look-up that costs more than most steps."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, example))))


@structref.register
class StructType(numba.types.StructRef):  # type: ignore[misc]
    pass


class Handle(structref.StructRefProxy):  # type: ignore[misc]
    """A struct as kernels see it: one pointer, however many arrays it holds."""


structref.define_boxing(StructType, Handle)
_CONSTRUCTORS: dict[type, Callable[..., Handle]] = {}


@dataclass_transform()
def struct(cls: Class) -> Class:
    """Make a dataclass of arrays and constants that `link` can pass to kernels."""
    fields = dataclasses.fields(dataclasses.dataclass(eq=False)(cls))
    structref.define_constructor(cls, StructType, [field.name for field in fields])
    _CONSTRUCTORS[cls] = entry(lambda values: cls(*values))
    return cls


def link(value: Any, linked: dict[int, Any]) -> Any:
    """The kernels' view of a struct. It shares the arrays, so link again after replacing one."""
    if isinstance(value, tuple):
        return tuple(link(item, linked) for item in value)
    if type(value) not in _CONSTRUCTORS:
        return value
    if id(value) not in linked:
        linked[id(value)] = _CONSTRUCTORS[type(value)](link(tuple(vars(value).values()), linked))
    return linked[id(value)]
