"""How kernels are compiled and cached."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache watches a kernel's own file, but not the files of the kernels that it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def summing(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise.

    Use it sparingly: it may also turn `small + (large - large)` into zero.
    """
    options = _OPTIONS | {"fastmath": {"reassoc", "contract", "nsz"}}
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """A kernel that mostly calls others. Each level of calls would optimise them all once more."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: Function, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache it on disk with all that it calls."""
    name = f"{function.__name__}_{nogil:d}_{_SOURCES:08x}"
    twin = FunctionType(function.__code__, function.__globals__, name)
    twin.__qualname__ = name  # which names the cache file
    try:
        return cast(Function, numba.njit(cache=True, nogil=nogil, **_OPTIONS)(twin))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, numba.njit(nogil=nogil, **_OPTIONS)(twin))


def without_dispatch(function: Function, *example: Any) -> Function:
    """The entry for arguments like these, minus a type look-up that costs more than most steps."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, example))))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A caller's array may be read-only or not, and Numba would compile a kernel for each."""
    view = array.view()
    view.flags.writeable = False
    return view
