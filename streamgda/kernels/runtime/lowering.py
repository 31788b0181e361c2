"""Teaching Numba our structs, arrays and lanes.

Numba's own arrays count references and wrap negative indices. That took longer than the arithmetic
of a small model, and most of the time to compile.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from streamgda.kernels.runtime import language
from streamgda.kernels.runtime.structs import Field, Number, Struct

WORD, DOUBLE, BYTES = ir.IntType(64), ir.DoubleType(), ir.IntType(8).as_pointer()
VECTOR = ir.VectorType(DOUBLE, language.LANES)
_LANE = ir.IntType(32)


class StructType(types.Type):  # type: ignore[misc]
    machine = BYTES

    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(struct.__name__)


class ArrayType(types.Type):  # type: ignore[misc]
    """The address of the first item, and the shape."""

    def __init__(self, item: Any, ndim: int) -> None:
        self.item, self.ndim = item, ndim
        self.machine = ir.LiteralStructType([BYTES, *[WORD] * ndim])
        super().__init__(f"{item}[{ndim}]")

    def after(self, index: Any) -> Any:
        """The type of an item or a view, or None if this is no index."""
        parts = index.types if isinstance(index, types.BaseTuple) else [index]
        left = self.ndim - len(parts)
        if left < 0 or not all(isinstance(part, types.Integer) for part in parts):
            return None
        return ArrayType(self.item, left) if left else self.item


class LanesType(types.Type):  # type: ignore[misc]
    machine = VECTOR


LANES_TYPE, _FLOATS = LanesType("lanes"), ArrayType(types.float64, 1)

for _kind in (StructType, ArrayType, LanesType):

    @extending.register_model(_kind)
    class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, models: Any, kind: Any) -> None:
            super().__init__(models, kind, kind.machine)


def define(function: Any, typer: Callable[..., Any], *kinds: Any) -> Callable[[Any], Any]:
    """Decorate the code for a function. `typer` gives a call's signature, or None to decline."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return typer(*map(types.unliteral, arguments))

    templates.infer_global(function, types.Function(Template))
    register: Callable[[Any], Any] = extending.lower_builtin(
        function, *(kinds or [types.VarArg(types.Any)])
    )
    return register


def _primitive(function: Any, result: Any, *arguments: Any) -> Callable[[Any], Any]:
    """Decorate code that takes the builder and the arguments."""
    register = define(function, lambda *_: result(*arguments))
    return lambda code: register(lambda context, builder, _, values: code(builder, *values))


# Structs


def _type_of(struct: type[Struct], name: str) -> Any:
    field = struct.fields[name]
    item = StructType(field.target) if field.target else numba.from_dtype(field.dtype)
    return ArrayType(item, len(field.axes)) if field.axes else item


@extending.infer_getattr
class _StructAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return _type_of(kind.struct, name) if name in kind.struct.fields else None


def _word(builder: Any, struct: Any, word: int, kind: Any = WORD) -> Any:
    return builder.gep(builder.bitcast(struct, kind.as_pointer()), [WORD(word)], inbounds=True)


def _fixed(builder: Any, pointer: Any) -> Any:
    """Load what no kernel writes, so that loops need not read it again after each store."""
    value = builder.load(pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _number_at(builder: Any, struct: Any, field: Field) -> Any:
    return _word(builder, struct, field.word, DOUBLE if field.dtype.kind == "f" else WORD)


@extending.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field = kind.struct.fields[name]
    if isinstance(field, Number):
        pointer = _number_at(builder, struct, field)
        return _fixed(builder, pointer) if field.keep == "constant" else builder.load(pointer)
    words = range(field.word, field.word + 1 + len(field.axes))
    offset, *shape = (_fixed(builder, _word(builder, struct, word)) for word in words)
    start = builder.gep(struct, [offset])
    return cgutils.make_anonymous_struct(builder, [start, *shape]) if shape else start


@extending.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _write_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct = signature.args[0].struct
    field = struct.fields[name]
    assert isinstance(field, Number), name
    assert field.keep != "constant", name
    value = context.cast(builder, values[1], signature.args[1], _type_of(struct, name))
    builder.store(value, _number_at(builder, values[0], field))


# Arrays


@extending.infer_getattr
class _ArrayAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = ArrayType

    def resolve_shape(self, kind: ArrayType) -> Any:
        return types.UniTuple(types.int64, kind.ndim)


@extending.lower_getattr(ArrayType, "shape")  # type: ignore[untyped-decorator]
def _shape(context: Any, builder: Any, kind: ArrayType, array: Any) -> Any:
    return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, array, 1 + kind.ndim)[1:])


@define(len, lambda *a: types.int64(*a) if isinstance(a[0], ArrayType) else None, ArrayType)
def _length(context: Any, builder: Any, _: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


def _check_bounds(context: Any, builder: Any, index: Any, length: Any) -> None:
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_unsigned(">=", index, length), likely=False):
            context.call_conv.return_user_exc(builder, IndexError)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """A pointer to the item at an index, and the lengths of the axes that it leaves."""
    kind, index = signature.args[:2]
    start, *shape = cgutils.unpack_tuple(builder, values[0], 1 + kind.ndim)
    several = isinstance(index, types.BaseTuple)
    parts = cgutils.unpack_tuple(builder, values[1], len(index)) if several else [values[1]]
    position = None
    for axis, length in enumerate(shape):
        if position is not None:
            position = builder.mul(position, length, flags=["nsw"])
        if axis < len(parts):
            part = context.cast(builder, parts[axis], index[axis] if several else index, types.intp)
            _check_bounds(context, builder, part, length)
            position = part if position is None else builder.add(position, part, flags=["nsw"])
    item = WORD if isinstance(kind.item, StructType) else context.get_data_type(kind.item)
    first = builder.bitcast(start, item.as_pointer())
    return builder.gep(first, [position], inbounds=True), shape[len(parts) :]


def _type_read(array: Any, index: Any) -> Any:
    found = array.after(index) if isinstance(array, ArrayType) else None
    return None if found is None else found(array, index)


def _type_write(array: Any, index: Any, _: Any) -> Any:
    found = array.after(index) if isinstance(array, ArrayType) else None
    return (
        types.none(array, index, found) if isinstance(found, types.Number | types.Boolean) else None
    )


@define(operator.getitem, _type_read, ArrayType, types.Any)
def _read_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, shape = _locate(context, builder, signature, values)
    if shape:
        return cgutils.make_anonymous_struct(builder, [builder.bitcast(pointer, BYTES), *shape])
    if isinstance(signature.return_type, StructType):
        return builder.gep(builder.bitcast(pointer, BYTES), [_fixed(builder, pointer)])
    return context.unpack_value(builder, signature.return_type, pointer)


@define(operator.setitem, _type_write, ArrayType, types.Any, types.Any)
def _write_item(context: Any, builder: Any, signature: Any, values: Any) -> None:
    pointer, _ = _locate(context, builder, signature, values)
    context.pack_value(builder, signature.args[2], values[2], pointer)


# Lanes


def _intrinsic(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    callee = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(callee, values, **options)


def _lanes_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    last = builder.add(values[1], WORD(language.LANES - 1))
    _check_bounds(context, builder, last, builder.extract_value(values[0], 1))
    return builder.bitcast(_locate(context, builder, signature, values)[0], VECTOR.as_pointer())


@define(language.load, lambda *_: LANES_TYPE(_FLOATS, types.int64))
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_lanes_at(context, builder, signature, values), align=8)


def _rest(builder: Any, vector: Any, start: Any) -> tuple[Any, Any]:
    """A pointer to the item at `start`, and which lanes from there lie inside the vector."""
    first, length = cgutils.unpack_tuple(builder, vector, 2)
    left = _spread(builder, builder.sub(length, start))
    inside = builder.icmp_signed("<", left.type(list(range(language.LANES))), left)
    return builder.gep(builder.bitcast(first, DOUBLE.as_pointer()), [start]), inside


@_primitive(language.load_rest, LANES_TYPE, _FLOATS, types.int64)
def _load_rest(builder: Any, vector: Any, start: Any) -> Any:
    at, inside = _rest(builder, vector, start)
    arguments = builder.bitcast(at, VECTOR.as_pointer()), _LANE(8), inside, VECTOR(None)
    return _intrinsic(builder, f"masked.load.v{language.LANES}f64.p0", VECTOR, *arguments)


@_primitive(language.store_rest, types.int64, _FLOATS, types.int64, LANES_TYPE)
def _store_rest(builder: Any, vector: Any, start: Any, lanes: Any) -> Any:
    at, inside = _rest(builder, vector, start)
    arguments = lanes, builder.bitcast(at, VECTOR.as_pointer()), _LANE(8), inside
    _intrinsic(builder, f"masked.store.v{language.LANES}f64.p0", ir.VoidType(), *arguments)
    return start


@_primitive(language.prefetch, types.int64, _FLOATS, types.int64)
def _prefetch(builder: Any, vector: Any, start: Any) -> Any:
    at = builder.bitcast(_rest(builder, vector, start)[0], BYTES)
    _intrinsic(builder, "prefetch.p0", ir.VoidType(), at, _LANE(0), _LANE(2), _LANE(1))
    return start


@_primitive(language.unzip, types.UniTuple(LANES_TYPE, 2), LANES_TYPE, LANES_TYPE)
def _unzip(builder: Any, left: Any, right: Any) -> Any:
    picks = ir.VectorType(_LANE, language.LANES)
    halves = (picks([*range(first, 2 * language.LANES, 2)]) for first in (0, 1))
    return cgutils.pack_array(builder, [builder.shuffle_vector(left, right, h) for h in halves])


@define(language.store, lambda *_: types.none(_FLOATS, types.int64, LANES_TYPE))
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _lanes_at(context, builder, signature, values), align=8)
    return context.get_dummy_value()


def _spread(builder: Any, value: Any) -> Any:
    if value.type == VECTOR:
        return value
    blank = ir.VectorType(value.type, language.LANES)(ir.Undefined)
    first = builder.insert_element(blank, value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, language.LANES)(None))


@_primitive(language.total, types.float64, LANES_TYPE)
def _total(builder: Any, lanes: Any) -> Any:
    name = f"vector.reduce.fadd.v{language.LANES}f64"
    return _intrinsic(builder, name, DOUBLE, DOUBLE(-0.0), lanes, fastmath=["reassoc"])


def _type_arithmetic(*operands: Any, result: Any = LANES_TYPE) -> Any:
    kinds = [LANES_TYPE if one == LANES_TYPE else types.float64 for one in operands]
    return result(*kinds) if LANES_TYPE in operands else None


def _type_choice(_: Any, *values: Any) -> Any:
    return LANES_TYPE(types.int64, *(one if one == LANES_TYPE else types.float64 for one in values))


@define(language.choose, _type_choice)
def _choose(context: Any, builder: Any, _: Any, values: Any) -> Any:
    bits = builder.trunc(values[0], ir.IntType(language.LANES))
    chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), language.LANES))
    return builder.select(chosen, _spread(builder, values[1]), _spread(builder, values[2]))


def _define_comparison(function: Callable[..., int], sign: str) -> None:
    @define(function, lambda *operands: _type_arithmetic(*operands, result=types.int64))
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        holds = builder.fcmp_ordered(sign, *(_spread(builder, value) for value in values))
        return builder.zext(builder.bitcast(holds, ir.IntType(language.LANES)), WORD)


def _define_arithmetic(name: str, instruction: str) -> None:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values))

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        define(function, _type_arithmetic, LanesType, types.Any)(code)
        extending.lower_builtin(function, types.Float, LanesType)(code)


def _define_external(function: Callable[..., Any]) -> None:
    names = {"int": types.int64, "float": types.float64, "CInt": types.int32, "None": types.none}
    *arguments, result = map(names.__getitem__, function.__annotations__.values())

    @define(function, lambda *_: result(*arguments))
    def call(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(result), [value.type for value in values])
        callee = cgutils.get_or_insert_function(builder.module, kind, function.__name__)
        return builder.call(callee, values)


def define_all() -> None:
    """Call it once, after the kernels' modules were imported."""
    for names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
        _define_arithmetic(*names)
    _define_comparison(language.below, "<")
    _define_comparison(language.equal, "==")
    _primitive(language.lowest_bit, types.int64, types.int64)(
        lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
    )
    for function in language.EXTERNALS:
        _define_external(function)
    for function, struct in language.POINTERS.items():
        _primitive(function, StructType(struct), types.int64)(lambda b, at: b.inttoptr(at, BYTES))
    _primitive(language.spread, LANES_TYPE, types.float64)(_spread)
    _primitive(language.float_bits, types.int64, types.float64)(lambda b, x: b.bitcast(x, WORD))
    _primitive(language.from_bits, types.float64, types.int64)(lambda b, x: b.bitcast(x, DOUBLE))
    _primitive(language.word_at, types.int64, types.int64)(
        lambda builder, at: builder.load(builder.inttoptr(at, WORD.as_pointer()))
    )
    define(language.address_of, types.int64)(
        lambda _, builder, __, values: builder.ptrtoint(builder.extract_value(values[0], 0), WORD)
    )
