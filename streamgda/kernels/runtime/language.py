"""What kernels are written with. Importing it compiles nothing, and does not import Numba.

A kernel is a function in Numba's subset of Python. It allocates nothing and runs no Python code,
so no interrupt, `MemoryError` or other thread can stop it half-way. Its arrays take integer indices
that are not negative, `len` and `shape`; fewer indices than axes give a view.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = TypeVar("Kind")
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Lanes = NDArray[np.float64]  # LANES floats in one register, with + - * / between them and floats
Values = TypeVar("Values", float, Lanes)
CInt = NewType("CInt", int)

LANES = 8
KERNELS: dict[Callable[..., Any], set[str]] = {}  # each with LLVM's fast-math flags
EXTERNALS: list[Callable[..., Any]] = []
POINTERS: dict[Callable[..., Any], type] = {}


def kernel(function: Function) -> Function:
    """A function that other kernels call."""
    KERNELS[function] = {"contract"}
    return function


def summing(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise.

    Use it sparingly: it may also turn `small + (large - large)` into zero.
    """
    KERNELS[function] = {"reassoc", "contract", "nsz"}
    return function


def external(function: Function) -> Function:
    """A C function of this name. An `int` stands for a pointer or a 64-bit integer."""
    EXTERNALS.append(function)
    return function


def pointer_to(struct: type[Kind]) -> Callable[[int], Kind]:
    """A function with which a kernel takes an address for a struct."""

    def at(address: int) -> Kind:
        raise NotImplementedError

    POINTERS[at] = struct
    return at


def _primitive(name: str) -> Any:
    def primitive(*_: Any) -> Any:
        raise TypeError(f"{name} exists only in compiled kernels")

    primitive.__name__ = primitive.__qualname__ = name
    return primitive


# `lowering` gives these their machine code.
load: Callable[[Floats, int], Lanes] = _primitive("load")  # vector[start : start + LANES]
load_rest: Callable[[Floats, int], Lanes] = _primitive("load_rest")  # with zeros past its end
store: Callable[[Floats, int, Lanes], None] = _primitive("store")
store_rest: Callable[[Floats, int, Lanes], None] = _primitive("store_rest")  # as far as it goes
prefetch: Callable[[Floats, int], None] = _primitive("prefetch")  # even past its end
unzip: Callable[[Lanes, Lanes], tuple[Lanes, Lanes]] = _primitive("unzip")  # even and odd lanes
spread: Callable[[float], Lanes] = _primitive("spread")  # one value in every lane
total: Callable[[Lanes], float] = _primitive("total")
# A comparison gives a bit for each lane in which it holds.
below: Callable[[Lanes | float, Lanes | float], int] = _primitive("below")
equal: Callable[[Lanes | float, Lanes | float], int] = _primitive("equal")
# The first value in the lanes whose bits are set, and the second in the others.
choose: Callable[[int, Lanes | float, Lanes | float], Lanes] = _primitive("choose")
lowest_bit: Callable[[int], int] = _primitive("lowest_bit")  # its position
float_bits: Callable[[float], int] = _primitive("float_bits")
from_bits: Callable[[int], float] = _primitive("from_bits")
word_at: Callable[[int], int] = _primitive("word_at")
address_of: Callable[[NDArray[Any]], int] = _primitive("address_of")
