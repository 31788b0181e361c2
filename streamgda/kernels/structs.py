"""Dataclasses of NumPy arrays that kernels can read through one address.

Python owns the arrays and keeps a table of their addresses and shapes. A call then passes one
number instead of sixty arrays, and kernels count no references: with Numba's own `structref`,
that counting took longer than the arithmetic of a small model.
"""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast, dataclass_transform

import numba
import numpy as np
from numba import extending, types
from numba.core.typing.templates import AttributeTemplate

Struct = TypeVar("Struct")

# For each struct and field: the first of its words in the table, and its type in kernels.
_FIELDS: dict[str, dict[str, tuple[int, Any]]] = {}


class StructType(types.Type):  # type: ignore[misc]
    """The address of a struct's words."""


def array(axes: str, dtype: Any = np.float64, stored: bool = False, blank: float = 0) -> Any:
    """Declare an array field. `blank` is what its spare room holds."""
    return dataclasses.field(
        default_factory=lambda: np.zeros([0] * len(axes), dtype),
        metadata={"axes": axes, "dtype": np.dtype(dtype), "stored": stored, "blank": blank},
    )


@dataclass_transform()
def struct(cls: type[Struct]) -> type[Struct]:
    """Declare a struct of ints, floats, arrays, other structs and lists of them."""
    hints, word = typing.get_type_hints(cls), 0
    fields = _FIELDS[cls.__name__] = {}
    for field in dataclasses.fields(cast(Any, dataclasses.dataclass(eq=False)(cls))):
        hint = hints[field.name]
        if field.metadata:
            kind = types.Array(
                numba.from_dtype(field.metadata["dtype"]), len(field.metadata["axes"]), "C"
            )
        elif typing.get_origin(hint) is list:
            kind = types.Array(StructType(typing.get_args(hint)[0].__name__), 1, "C")
        else:
            kind = {int: types.int64, float: types.float64}.get(hint) or StructType(hint.__name__)
        fields[field.name] = word, kind
        word += 1 + getattr(kind, "ndim", 0)
    return cls


class AddressTable:
    """The words of a struct and of all that it refers to. `address` is for `pointer_to`."""

    def __init__(self, root: Any) -> None:
        self._parts = [root]  # structs and lists of them, in the order of their words
        self._starts = {id(root): 0}
        size = sum(map(_word_count, _values(root)))
        for part in self._parts:
            for value in _values(part):
                if (
                    not isinstance(value, np.ndarray | int | float)
                    and id(value) not in self._starts
                ):
                    self._parts.append(value)
                    self._starts[id(value)] = size
                    size += sum(map(_word_count, _values(value)))
        self._words = np.zeros(size, np.int64)
        # A float holds any address exactly, and Numba reads one faster than a large integer.
        self.address = float(self._words.ctypes.data)
        self.update()

    def update(self) -> None:
        """Follow changed fields. Until then, kernels see the old ones, which are kept alive."""
        values = [value for part in self._parts for value in _values(part)]
        words = np.array([word for value in values for word in self._spell(value)])
        self._words[:] = words  # atomic under the GIL
        self._held = values

    def _spell(self, value: Any) -> list[int]:
        if isinstance(value, np.ndarray):
            return [value.ctypes.data, *value.shape]
        if isinstance(value, int | float):
            return [value if isinstance(value, int) else np.float64(value).view(np.int64).item()]
        address = int(self.address) + 8 * self._starts[id(value)]
        return [address, len(value)] if isinstance(value, list) else [address]


def _values(part: Any) -> Iterable[Any]:
    return part if isinstance(part, list) else vars(part).values()


def _word_count(value: Any) -> int:
    return 1 + (value.ndim if isinstance(value, np.ndarray) else isinstance(value, list))


def pointer_to(cls: type[Struct]) -> Callable[[float], Struct]:
    """A function with which a kernel turns a table's address into its root struct."""

    def typer(_: Any, address: Any) -> Any:
        return StructType(cls.__name__)(types.int64), lambda context, builder, _, args: args[0]

    return cast(Callable[[float], Struct], extending.intrinsic(typer))


@extending.register_model(StructType)
class _StructModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, kind: StructType) -> None:
        super().__init__(models, kind, models[types.int64].get_value_type())


@extending.infer_getattr
class _StructAttributes(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return _FIELDS[kind.name][name][1]


@extending.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, owner: StructType, address: Any, name: str) -> Any:
    first, kind = _FIELDS[owner.name][name]

    def read(word: int, as_type: Any) -> Any:
        place = builder.add(address, context.get_constant(types.int64, 8 * (first + word)))
        value = builder.load(
            builder.inttoptr(place, context.get_value_type(types.CPointer(as_type)))
        )
        # Kernels never write to the table, so loops need not read it again after each store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(kind, types.Array):
        return read(0, kind)
    shape = [read(1 + axis, types.intp) for axis in range(kind.ndim)]
    itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [context.get_constant(types.intp, itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    view = context.make_array(kind)(context, builder)
    data = read(0, types.CPointer(kind.dtype))
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return view._getvalue()
