"""The part of CPython's stable C interface with which kernels read dicts and vectors.

An object is its address. None of these runs Python code for the built-in types that they are given.
"""

from __future__ import annotations

from streamgda.kernels.runtime.language import CInt, external, from_bits, kernel, word_at

_TYPE_OFFSET = object.__basicsize__ - 8
_FLOAT_OFFSET = float.__basicsize__ - 8
STRIDES_AND_FORMAT = CInt(0x1C)
# The words of a Py_buffer.
BUFFER_WORDS, DATA, FLAGS_AND_AXES, FORMAT, SHAPE, STRIDES = 10, 0, 4, 5, 6, 7


@kernel
def type_of(value: int) -> int:
    return word_at(value + _TYPE_OFFSET)


@kernel
def float_in(value: int) -> float:
    """Of a float, or of its subclass in NumPy."""
    return from_bits(word_at(value + _FLOAT_OFFSET))


@kernel
def look_up(mapping: int, key: int) -> int:
    """The value, or zero."""
    found = PyDict_GetItemWithError(mapping, key)
    if not found:
        PyErr_Clear()
    return found


@kernel
def new_reference(value: int) -> int:
    Py_IncRef(value)
    return value


# fmt: off
@external
def Py_IncRef(value: int) -> None: ...
@external
def Py_DecRef(value: int) -> None: ...
@external
def PyErr_Clear() -> None: ...
@external
def PyBuffer_Release(view: int) -> None: ...
@external
def PyObject_GetBuffer(value: int, view: int, flags: CInt) -> CInt: raise NotImplementedError
@external
def PyDict_GetItemWithError(mapping: int, key: int) -> int: raise NotImplementedError
@external
def PyDict_Next(mapping: int, cursor: int, key: int, value: int) -> CInt: raise NotImplementedError
@external
def PyFloat_AsDouble(value: int) -> float: raise NotImplementedError
@external
def PyFloat_FromDouble(value: float) -> int: raise NotImplementedError
@external
def PyList_New(size: int) -> int: raise NotImplementedError
@external
def PyList_Size(items: int) -> int: raise NotImplementedError
@external
def PyList_GetItem(items: int, index: int) -> int: raise NotImplementedError
@external
def PyList_SetItem(items: int, index: int, value: int) -> CInt: raise NotImplementedError
@external
def PyLong_AsSsize_t(value: int) -> int: raise NotImplementedError
@external
def PyLong_AsLongLongAndOverflow(value: int, overflow: int) -> int: raise NotImplementedError
@external
def PyTuple_GetItem(items: int, index: int) -> int: raise NotImplementedError
# fmt: on
